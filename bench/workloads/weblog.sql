-- A web server's log: IPv4 and IPv6 addresses, UUIDs and URLs. 1.5M rows.
WITH
    cityHash64(number) AS h,
    toUInt64(pow((cityHash64(intDiv(number, 3)) % 1000003) / 1000003, 3) * 150000) AS visitor,
    toUInt64(pow((h % 1000003) / 1000003, 5) * 100000) AS page,
    ['products', 'blog', 'api/v2/orders', 'static/img', 'account', 'search', 'docs'] AS sections
SELECT
    toDateTime64(1720000000, 3, 'UTC') + toIntervalMillisecond(number * 7 + h % 7) AS time,
    toIPv4(toUInt32(cityHash64(visitor))) AS client_v4,
    CAST(toFixedString(if(visitor % 3 = 0, concat(unhex('00000000000000000000ffff'), substring(sipHash128(visitor), 1, 4)),
        concat(unhex('2a02'), substring(sipHash128(visitor), 1, 4), unhex('0000'), substring(sipHash128(visitor), 9, 8))), 16), 'IPv6') AS client_v6,
    toIPv4(toUInt32(167772160 + h % 48)) AS upstream,
    reinterpretAsUUID(sipHash128(number)) AS request_id,
    reinterpretAsUUID(sipHash128(visitor, 1)) AS session_id,
    toLowCardinality(['GET', 'GET', 'GET', 'GET', 'POST', 'PUT', 'HEAD'][h % 7 + 1]) AS method,
    concat('https://www.shop.example/', sections[page % 7 + 1], '/', toString(cityHash64(page) % 10000000),
        if(h % 3 = 0, concat('?utm_source=mail&click=', lower(hex(toUInt32(cityHash64(h, 1))))), '')) AS url,
    if(h % 5 < 2, '', concat('https://www.shop.example/', sections[intDiv(h, 5) % 7 + 1], '/', toString(intDiv(page, 40)))) AS referer,
    concat('Mozilla/5.0 (', ['Windows NT 10.0; Win64; x64', 'Macintosh; Intel Mac OS X 10_15_7', 'Linux; Android 14'][visitor % 3 + 1],
        ') AppleWebKit/537.36 (KHTML, like Gecko) Chrome/', toString(100 + visitor % 29), '.0.', toString(visitor % 17 * 311), ' Safari/537.36') AS user_agent,
    toUInt16([200, 200, 200, 200, 200, 200, 304, 301, 404, 500][intDiv(h, 7) % 10 + 1]) AS status,
    toUInt32(cityHash64(page, 2) % 200000) AS bytes,
    toFloat32(cityHash64(h, 3) % 3000) / 1000 AS seconds
FROM numbers(1500000)
