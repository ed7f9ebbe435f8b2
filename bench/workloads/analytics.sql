-- Web analytics: 100 columns, mostly small, skewed or empty. 600k rows.
WITH
    cityHash64(intDiv(number, 7)) AS visit,
    cityHash64(number) AS hit,
    toUInt32(pow((hit % 100003) / 100003, 3) * 80000) AS page
SELECT
    hit AS WatchID,
    visit AS UserID,
    toDateTime(1720000000 + intDiv(number, 9) + hit % 30, 'UTC') AS EventTime,
    toDate(EventTime) AS EventDate,
    toIPv4(toUInt32(visit)) AS ClientIP,
    concat('https://shop', toString(page % 37), '.example/catalog/', toString(page), if(hit % 4 = 0, concat('?utm=', hex(toUInt32(hit))), '')) AS URL,
    if(hit % 3 = 0, '', concat('https://search.example/?q=', toString(intDiv(hit, 3) % 20000))) AS Referer,
    concat('Товар ', toString(page), ' — купить в каталоге ', toString(page % 37)) AS Title,
    if(hit % 9 = 0, concat('query ', toString(hit % 50000)), '') AS SearchPhrase,
    ['Chrome', 'Safari', 'Firefox', 'Edge', 'Opera'][visit % 5 + 1]::LowCardinality(String) AS Browser,
    toFixedString(['en', 'ru', 'de', 'ja'][visit % 4 + 1], 2) AS Language,
    cityHash64(URL) AS URLHash,
    {{range $i := 30}}toUInt8(cityHash64(visit, {{$i}}) % ({{$i}} + 2) = 0) AS Flag{{$i}},
    {{end}}{{range $i := 24}}toInt16(pow((cityHash64(visit, {{$i}}, 1) % 1000) / 1000, 4) * 80 * ({{$i}} + 1)) AS Code{{$i}},
    {{end}}{{range $i := 20}}toInt32(if(cityHash64(hit, {{$i}}) % 4 = 0, cityHash64(hit, {{$i}}, 2) % 3000, 0)) AS Timing{{$i}},
    {{end}}{{range $i := 13}}if(cityHash64(visit, {{$i}}, 3) % 20 = 0, concat('campaign-', toString(cityHash64(visit, {{$i}}) % 300)), '') AS Tag{{$i}},
    {{end}}toFloat32(hit % 1000) / 10 AS Score
FROM numbers(600000)
