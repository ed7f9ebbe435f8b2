-- The columns and value ranges of TPC-H's lineitem, without its generator. 3M rows.
WITH
    cityHash64(number) AS h,
    toDate('1992-01-01') + cityHash64(intDiv(number, 4)) % 2406 AS ordered,
    ['furiously', 'quickly', 'carefully', 'blithely', 'slyly', 'final', 'regular', 'express', 'pending', 'ironic', 'special', 'bold',
     'deposits', 'requests', 'packages', 'accounts', 'foxes', 'ideas', 'theodolites', 'sleep', 'wake', 'haggle', 'nag', 'above', 'the'] AS words
SELECT
    toInt64(intDiv(number, 32) * 32 + intDiv(number, 4) % 8 + 1) AS l_orderkey,
    toInt32(h % 100000 + 1) AS l_partkey,
    toInt32(cityHash64(h, 1) % 5000 + 1) AS l_suppkey,
    toInt32(number % 4 + 1) AS l_linenumber,
    (cityHash64(h, 2) % 50 + 1)::Decimal(15, 2) AS l_quantity,
    (l_quantity * (90000 + l_partkey % 20001) / 100)::Decimal(15, 2) AS l_extendedprice,
    (cityHash64(h, 3) % 11)::Decimal(15, 2) / 100 AS l_discount,
    (cityHash64(h, 4) % 9)::Decimal(15, 2) / 100 AS l_tax,
    if(l_receiptdate > '1995-06-17', 'N', ['R', 'A'][h % 2 + 1]) AS l_returnflag,
    if(l_shipdate > '1995-06-17', 'O', 'F') AS l_linestatus,
    ordered + cityHash64(h, 5) % 121 + 1 AS l_shipdate,
    ordered + cityHash64(h, 6) % 61 + 30 AS l_commitdate,
    l_shipdate + cityHash64(h, 7) % 30 + 1 AS l_receiptdate,
    ['DELIVER IN PERSON', 'COLLECT COD', 'NONE', 'TAKE BACK RETURN'][cityHash64(h, 8) % 4 + 1] AS l_shipinstruct,
    ['REG AIR', 'AIR', 'RAIL', 'SHIP', 'TRUCK', 'MAIL', 'FOB'][cityHash64(h, 9) % 7 + 1] AS l_shipmode,
    substring(arrayStringConcat(arrayMap(i -> words[cityHash64(h, i) % 25 + 1], range(10, 18)), ' '), h % 5 + 1, cityHash64(h, 20) % 34 + 10) AS l_comment
FROM numbers(3000000)
