-- The README's sample.
SELECT
    number + 1 AS id,
    toDateTime64('2025-03-01 09:00:00', 3, 'Asia/Tokyo') + toIntervalSecond(number * 37) AS time,
    ['view', 'click', 'buy'][number % 3 + 1]::Enum8('view' = 1, 'click' = 2, 'buy' = 3) AS action,
    toIPv4(3232235521 + number % 40) AS client,
    if(number % 3 = 2, toDecimal64(number * 7 % 500, 2) / 4, NULL) AS price,
    if(number % 2 = 0, toInt64(number)::Variant(Int64, String), concat('sku-', toString(number))::Variant(Int64, String)) AS item
FROM numbers(100)
