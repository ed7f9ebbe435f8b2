-- A shop's orders: people, addresses, nested items and a JSON payload as text. 700k rows.
WITH
    cityHash64(number, 31) AS h,
    cityHash64(h, 1) % 250000 AS customer,
    arrayMap(w -> arrayStringConcat(arrayMap(i -> ['an', 'be', 'ri', 'ko', 'ma', 'lé', 'su', 'ton', 'el', 'dø'][cityHash64(w, i) % 10 + 1], range(2 + w % 3))), range(2000)) AS names
SELECT
    reinterpretAsUUID(sipHash128(number, 31)) AS id,
    toDate('2024-01-01') + intDiv(number, 2000) AS day,
    concat(names[customer % 500 + 1], ' ', names[cityHash64(customer) % 2000 + 1]) AS name,
    concat(names[customer % 500 + 1], toString(customer), '@', names[customer % 30 + 1], '.example') AS email,
    CAST((concat(toString(customer % 180 + 1), ' ', names[cityHash64(customer, 1) % 2000 + 1], ' Street'), names[customer % 700 + 1], toUInt32(10000 + customer % 700 * 97)),
        'Tuple(street String, city String, zip UInt32)') AS address,
    CAST(arrayMap(i -> (concat('SKU-', toString(cityHash64(h, i) % 12000)), toUInt8(1 + cityHash64(h, i, 1) % 3), toDecimal32(cityHash64(cityHash64(h, i) % 12000) % 20000, 2) / 100), range(1 + h % 4)),
        'Array(Tuple(sku String, count UInt8, price Decimal(9, 2)))') AS items,
    concat('{"channel":"', ['web', 'app', 'store'][h % 3 + 1], '","payment":{"method":"', ['card', 'invoice', 'wallet'][customer % 3 + 1], '","reference":"', lower(hex(cityHash64(h, 2))),
        '"},"gift":', if(h % 20 = 0, 'true', 'false'), ',"points":', toString(h % 900), '}') AS payload,
    if(h % 10 = 0, concat('Leave it with ', names[h % 2000 + 1], ' next door'), NULL) AS note
FROM numbers(700000)
