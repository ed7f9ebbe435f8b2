-- Dynamic and JSON, whose members change from block to block.
WITH number + 1 AS n
SELECT
    [NULL, 7::UInt8::Dynamic, 'x'::String::Dynamic, [1, 2]::Array(Int8)::Dynamic][n] AS dynamic,
    [toFloat64('nan')::Dynamic, (0 / 0)::Dynamic, unhex('61FF62')::Dynamic, toFloat64(1)::Dynamic][n] AS odd,
    [1::UInt8::Dynamic, 1::Int64::Dynamic, toDate('2020-01-01')::Dynamic, '2020-01-01'::String::Dynamic]::Dynamic AS mixed,
    [toDateTime(1698539400, 'Europe/Berlin')::Dynamic, toDateTime(1698543000, 'Europe/Berlin')::Dynamic, map(1, 'a')::Dynamic, CAST((1, NULL), 'Tuple(a Int128, b Nullable(UUID))')::Dynamic][n] AS rich,
    CAST([toLowCardinality('a')::Dynamic, toDecimal64(1.5, 3)::Dynamic, NULL, (1, 2)::Point::Dynamic][n], 'Dynamic(max_types=0)') AS shared,
    map(dynamic, n) AS keys,
    ['{}', '{"a":1.0,"b":{"c":"x","d":[1,null]}}', '{"a":"text","e":18446744073709551615}', '{"list":[{"k":1},{"k":true,"m":{"z":"2020-01-01"}}]}'][n]::JSON AS json,
    '{"a":1,"b":"x","c":[2]}'::JSON(max_dynamic_paths = 1) AS few,
    ['{"t":"nan","u":{"v":5}}', '{"t":1,"u":{"w":"y"}}', '{"d":"2024-01-01 00:00:00.5"}', '{"n":"12345678901234567890.123"}'][n]::JSON(t Float64, u.v Nullable(Int8), d DateTime64(3, 'Asia/Tokyo'), n Decimal(38, 3), SKIP gone) AS typed,
    [json, json] AS jsons,
    if(n = 2, NULL, '{"a":1}')::Nullable(JSON) AS maybe
FROM numbers(4)
