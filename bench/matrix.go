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
	t := newTable("Times faster than the fastest peer, by type and shape",
		"Native read", "vs. copy", "Native write", "RowBinary read", "RowBinary write", "to Parquet", "file size", "from Parquet")
	for _, w := range matrixCells() {
		data, rows := w.bytes("Native"), w.bytes(withTypes)
		all := loadBatches(data)
		back := output("back.native")
		ms := race(plainCopy(data), chGoDecode(data), driverDecode(data), readNative(data, native.WithReuse()),
			chGoEncode(data), all.writeNative(),
			clickHouseReadsRowBinary(w), readRowBinary(rows, rowbinary.WithReuse()), clickHouseWritesRowBinary(w), all.writeRowBinary(),
			inServer(fmt.Sprintf("INSERT INTO FUNCTION file('%s', Parquet) SELECT * FROM %s SETTINGS output_format_parquet_write_bloom_filter = 0", theirs, w.table("Native"))),
			ch2parquet(ours, w.file("Native")),
			inServer(fmt.Sprintf("INSERT INTO FUNCTION file('%s', Native) SELECT * FROM file('%s', Parquet)", back, theirs)), ch2parquet(back, ours))
		t.row(w.name, ratio(fastest(ms[1], ms[2])/ms[3]), ratio(ms[0]/ms[3]), ratio(ms[4]/ms[5]), ratio(ms[6]/ms[7]), ratio(ms[8]/ms[9]),
			ratio(ms[10]/ms[11]), ratio(megabytes(ours)/megabytes(theirs)), ratio(ms[12]/ms[13]))
	}
	t.mean()
}
