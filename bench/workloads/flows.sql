-- Network flows: addresses that mostly differ, ports, counters and host names. 2M rows.
WITH cityHash64(number, 21) AS h, toUInt32(pow((h % 100003) / 100003, 4) * 60000) AS service
SELECT
    toDateTime(1725000000 + intDiv(number, 400), 'UTC') AS start,
    toIPv4(toUInt32(3232235520 + cityHash64(h, 1) % 9000)) AS source,
    toIPv4(toUInt32(if(h % 4 = 0, cityHash64(h, 2), cityHash64(service)))) AS destination,
    if(h % 3 = 0, toIPv6(concat('2001:db8:', hex(toUInt16(service)), '::', hex(toUInt16(cityHash64(h, 3) % 20)))), NULL) AS next_hop,
    toUInt16(32768 + cityHash64(h, 4) % 28000) AS source_port,
    toUInt16([443, 443, 443, 80, 53, 22, 8080][service % 7 + 1]) AS destination_port,
    toLowCardinality(if(destination_port = 53, 'udp', 'tcp')) AS protocol,
    toUInt64(pow(2, (cityHash64(h, 5) % 2000) / 100)) AS packets,
    packets * (60 + cityHash64(h, 6) % 1400) AS bytes,
    concat(['cdn', 'api', 'mail', 'www'][service % 4 + 1], toString(service % 90), '.', lower(hex(toUInt32(cityHash64(service, 1)))), '.example') AS host,
    toFixedString(substring(sipHash128(cityHash64(h, 1) % 9000), 1, 6), 6) AS mac
FROM numbers(2000000)
