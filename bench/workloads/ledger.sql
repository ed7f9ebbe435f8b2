-- A token ledger: hashes, hex addresses, and amounts of 128 and 256 bits. 1.2M rows.
WITH
    cityHash64(number) AS h,
    intDiv(number, 150) AS block,
    toUInt64(pow((h % 1000003) / 1000003, 3) * 200000) AS payer,
    toUInt64(pow((cityHash64(h, 1) % 1000003) / 1000003, 5) * 500000) AS payee
SELECT
    18000000 + block AS block_number,
    toDateTime(1700000000 + block * 12, 'UTC') AS block_time,
    SHA256(toString(block)) AS block_hash,
    SHA256(toString(intDiv(number * 2, 3) + 1000000000)) AS tx_hash,
    toUInt16(number % 150) AS log_index,
    concat('0x', lower(hex(SHA1(toString(payer))))) AS sender,
    concat('0x', lower(hex(SHA1(toString(payee + 7))))) AS receiver,
    toLowCardinality(concat('0x', lower(hex(SHA1(toString(-toInt64(payee % 300))))))) AS token,
    if(h % 4 = 0, toUInt256(h % 97 * 1000) * 1000000000000000, toUInt256(cityHash64(h, 2)) * (cityHash64(h, 3) % 100000)) AS amount,
    toUInt128(21000 + cityHash64(h, 4) % 40 * 1500) * (20000000000 + cityHash64(block) % 9000000000) AS fee,
    toInt128(cityHash64(h, 5) % 2000000000000) * 1000003 - 1000000000000000000 AS balance_change,
    toDecimal128(cityHash64(block, payee % 300) % 100000000, 18) / 10000 AS price,
    CAST(1 + (h % 50 = 0), 'Enum8(\'ok\' = 1, \'reverted\' = 2)') AS status
FROM numbers(1200000)
