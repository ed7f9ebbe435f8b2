package main

import (
	"fmt"
	"strings"

	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/rowbinary"
)

// families are an expression of h, a hash of the row, for each family of types.
var families = [][2]string{
	{"UInt8", "toUInt8(h)"}, {"Int64", "toInt64(h % 1000000)"}, {"Int256", "toInt256(h)"}, {"Float64", "h % 100000 / 7"}, {"Bool", "h % 2 = 0 ? true : false"},
	{"Decimal", "toDecimal64(h % 100000, 2)"}, {"Date", "toDate(h % 20000)"}, {"DateTime", "toDateTime(1700000000 + h % 1000000, 'UTC')"},
	{"Enum", "CAST(h % 3, 'Enum8(''a'' = 0, ''bb'' = 1, ''ccc'' = 2)')"}, {"UUID", "reinterpretAsUUID(sipHash128(h))"}, {"IPv4", "toIPv4(toUInt32(h))"},
	{"FixedString", "toFixedString(hex(toUInt32(h % 100000)), 8)"}, {"String", "concat('value-', toString(h % 1000000))"},
}

func matrixCells() (cells []workload) {
	add := func(name, expression string, rows, blockRows int) {
		if selected(name) {
			query := fmt.Sprintf("SELECT %s FROM (SELECT cityHash64(number) AS h FROM numbers(%d))", expression, rows)
			cells = append(cells, workload{name, query, blockRows})
		}
	}
	for _, f := range families {
		add(f[0], f[1]+" AS v", 4e6, 0)
		add("Nullable("+f[0]+")", "if(intDiv(h, 7) % 10 = 0, NULL, "+f[1]+") AS v", 4e6, 0)
		add("Array("+f[0]+")", "arrayMap(h -> "+f[1]+", arrayMap(i -> cityHash64(h, i), range(h % 9))) AS v", 1e6, 0)
	}
	add("LowCardinality", "toLowCardinality(toString(h % 1000)) AS v", 4e6, 0)
	add("Map", "map('a', h % 100, toString(h % 7), h % 9) AS v", 2e6, 0)
	add("deep nesting", "[[(h % 100, [toString(h % 50)])], []] AS v", 1e6, 0)
	add("1% NULL", "if(h % 100 = 0, NULL, toString(h % 99991)) AS v", 4e6, 0)
	add("99% NULL", "if(h % 100 = 0, toString(h), NULL) AS v", 4e6, 0)
	add("strings of 0 to 3 bytes", "substring(hex(h), 1, h % 4) AS v", 4e6, 0)
	add("unique strings of 100 bytes", "rightPad(hex(sipHash128(h)), 100, ' lorem ipsum') AS v", 1e6, 0)
	add("repeated strings of 100 bytes", "rightPad(hex(sipHash128(h % 500)), 100, ' lorem ipsum') AS v", 1e6, 0)
	add("CJK strings", "concat('東京都の天気は', toString(h % 100000), '晴れ時々曇り') AS v", 2e6, 0)
	add("strings of 1 MB", "arrayStringConcat(arrayMap(i -> hex(cityHash64(h, i % 9000)), range(62500))) AS v", 60, 10)
	const three = "h AS n, toString(h % 1000) AS s, toDate(h % 20000) AS d"
	for _, blocks := range [][2]int{{1, 50_000}, {100, 2e6}, {65_000, 2e6}, {1e6, 2e6}} {
		add(fmt.Sprintf("blocks of %d", blocks[0]), three, blocks[1], blocks[0])
	}
	var wide []string
	for i := range 1000 {
		wide = append(wide, fmt.Sprintf("toUInt32(cityHash64(h, %d) %% %d) AS c%[1]d", i, 2+i*i))
	}
	add("1,000 columns", strings.Join(wide, ", "), 20_000, 0)
	return cells
}

func matrixSuite() {
	jobs := []string{"Native read", "`WithReuse`", "Native write", "RowBinary read", "RowBinary write", "query, HTTP", "query, TCP", "to Parquet", "from Parquet"}
	t, againstCopy := newTable("Times faster than the fastest peer, by type and shape", append(jobs, "file size")...), [][]any{}
	overHTTP, overTCP := clients()
	cells := matrixCells()
	for _, w := range cells {
		data, rows, back := w.bytes("Native"), w.bytes(withTypes), output("back.native")
		all := loadBatches(data)
		var peer, own []float64
		add := func(peers []contender, ours ...contender) {
			ms := race(append(ours, peers...)...)
			for _, time := range ms[:len(ours)] {
				peer, own = append(peer, fastest(ms[len(ours):]...)), append(own, time)
			}
		}
		add([]contender{chGoDecode(data), driverDecode(data)}, readNative(data), readNative(data, native.WithReuse()))
		add([]contender{chGoEncode(data)}, all.writeNative())
		add([]contender{clickHouseReadsRowBinary(w)}, readRowBinary(rows, rowbinary.WithReuse()))
		add([]contender{clickHouseWritesRowBinary(w)}, all.writeRowBinary())
		add([]contender{orNil(queryArrowStream)}, queries(overHTTP, selectAll), queries(overTCP, selectAll))
		add([]contender{clickHouseConverts(w.table("Native"), theirs, "Parquet")}, ch2parquet(ours, w.file("Native")))
		add([]contender{clickHouseConverts(fmt.Sprintf("file('%s', Parquet)", theirs), back, "Native")}, ch2parquet(back, ours))

		plain := race(plainCopy(data))[0]
		ratios, multiples := []any{}, []any{plain}
		for i := range own {
			ratios, multiples = append(ratios, ratio(peer[i]/own[i])), append(multiples, own[i]/plain)
		}
		t.row(w.name, append(ratios, ratio(megabytes(ours)/megabytes(theirs)))...)
		againstCopy = append(againstCopy, multiples)
	}
	t.mean()

	t = newTable("Our time in plain copies of the Native bytes, by type and shape", append([]string{"a copy, ms"}, jobs...)...)
	for i, w := range cells {
		t.row(w.name, againstCopy[i]...)
	}
}
