-- An exchange's trades: symbols, prices that wander, order ids and flags. 3M rows.
WITH cityHash64(number, 11) AS h, toUInt32(pow((h % 10007) / 10007, 3) * 4000) AS listing
SELECT
    toDateTime64(1715000000, 9, 'UTC') + toIntervalNanosecond(number * 5100000 + h % 5000000) AS time,
    toLowCardinality(arrayStringConcat(arrayMap(i -> char(65 + cityHash64(listing, i) % 26), range(3 + listing % 2)))) AS symbol,
    CAST(1 + h % 2, 'Enum8(\'buy\' = 1, \'sell\' = 2)') AS side,
    toDecimal64(cityHash64(listing) % 50000 + 500 + cityHash64(listing, intDiv(number, 20000)) % 40 + h % 3, 4) / 100 AS price,
    toUInt32(if(h % 3 = 0, cityHash64(h, 1) % 1000, 100 * (1 + h % 10))) AS quantity,
    concat('ORD-', toString(20240506 + intDiv(number, 1000000)), '-', leftPad(toString(number * 3 + h % 3), 9, '0')) AS order_id,
    if(h % 8 = 0, NULL, concat('ACC', toString(cityHash64(h, 2) % 30000))) AS account,
    toFixedString(['XNAS', 'XNYS', 'BATS', 'IEXG', 'ARCX'][cityHash64(h, 3) % 5 + 1], 4) AS venue,
    arrayMap(i -> toUInt8(cityHash64(h, i) % 12), range(cityHash64(h, 4) % 3)) AS conditions,
    toFloat64(price) * quantity * 0.0003 AS fee
FROM numbers(3000000)
