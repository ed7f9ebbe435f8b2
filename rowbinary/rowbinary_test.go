package rowbinary_test

import (
	"bytes"
	"errors"
	"io"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/arrowconv"
	. "github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/rowbinary"
	"github.com/ch-arrow/charrow/typemap"
)

var goldens = []string{"scalars", "sparse", "dynamic"}

func readFrom(t *testing.T, src io.Reader, options ...rowbinary.Option) ([]arrow.RecordBatch, error) {
	t.Helper()
	r, err := rowbinary.NewReader(src, append(options, rowbinary.WithAllocator(Allocator(t)))...)
	return Collect(t, r, err)
}

func read(t *testing.T, data []byte, options ...rowbinary.Option) []arrow.RecordBatch {
	t.Helper()
	batches, err := readFrom(t, bytes.NewReader(data), options...)
	require.NoError(t, err)
	return batches
}

func readNative(t *testing.T, data []byte) []arrow.RecordBatch {
	t.Helper()
	r, err := native.NewBytesReader(data)
	batches, err := Collect(t, r, err)
	require.NoError(t, err)
	return batches
}

func write(t *testing.T, batches []arrow.RecordBatch, options ...rowbinary.Option) []byte {
	t.Helper()
	var out bytes.Buffer
	w, err := rowbinary.NewWriter(&out, batches[0].Schema(), append(options, rowbinary.WithAllocator(Allocator(t)))...)
	require.NoError(t, WriteAll(w, err, batches...))
	return out.Bytes()
}

func in(t *testing.T, format rowbinary.Format, structure string) []rowbinary.Option {
	t.Helper()
	return []rowbinary.Option{rowbinary.WithFormat(format), rowbinary.WithStructure(Structure(t, structure))}
}

func rows(batches []arrow.RecordBatch) (counts []int64) {
	for _, batch := range batches {
		counts = append(counts, batch.NumRows())
	}
	return counts
}

// These are the examples of ClickHouse's RowBinary page, corrected where the engine differs.
func TestWireExamples(t *testing.T) {
	const one, two = "000000000000f03f", "0000000000000040"
	for _, c := range []struct {
		typeName string
		data     []byte
		want     string
	}{
		{"BFloat16", Bytes("a03f"), `1.25`},
		{"String", Bytes("06 666f6f626172"), `"foobar"`},
		{"FixedString(3)", Bytes("000000 686900 626172"), `"\u0000\u0000\u0000" "hi\u0000" "bar"`},
		{"Date", Bytes("194d"), `"2024-01-15"`},
		{"Date32", Bytes("194d0000 219cffff"), `"2024-01-15" "1900-01-01"`},
		{"DateTime('UTC')", Bytes("2809a565"), `"2024-01-15 10:30:00"`},
		{"Time", Bytes("80da0000"), `"15:32:16"`},
		{"Time64(6)", Bytes("40820d060d000000"), `"15:32:16.123456"`},
		{"Tuple(IntervalSecond, IntervalDay, IntervalDay, IntervalYear, IntervalMicrosecond)",
			Bytes(5, 10, -7, 3, 500), `[5,10,-7,3,500]`},
		{`Enum16('f\'' = 1, 'x =' = 2, 'b\'\'' = 3, '\'c=4=' = 42, '4' = 1234)`, Bytes("2a00 0300"), `"'c=4=" "b''"`},
		{"UUID", Bytes("e711b35c04c4f061 a0dbd36a00a67b90", 0, 0),
			`"61f0c404-5cb3-11e7-907b-a6006ad3dba0" "00000000-0000-0000-0000-000000000000"`},
		{"IPv4", Bytes("00000000 0100007f 0100a8c0 ffffffff cce2d4a8"),
			`"0.0.0.0" "127.0.0.1" "192.168.0.1" "255.255.255.255" "168.212.226.204"`},
		{"IPv6", Bytes("2a02aa08e0003100 0000000000000002 200144c801292632 0033000002520002"),
			`"2a02:aa08:e000:3100::2" "2001:44c8:129:2632:33:0:252:2"`},
		{"Nullable(UInt32)", Bytes("00 2a000000 01"), `42 null`},
		{"Array(UInt32)", Bytes("03 01000000 02000000 03000000"), `[1,2,3]`},
		{"Array(String)", Bytes("02", Text("foobar"), Text("qaz")), `["foobar","qaz"]`},
		{"Array(Nullable(String))", Bytes("02 01 00", Text("foo")), `[null,"foo"]`},
		{"Tuple(UInt32, String, Array(UInt8))", Bytes("2a000000", Text("foo"), "02 63 90"), `[42,"foo",[99,144]]`},
		{"Map(String, UInt32)", Bytes("02", Text("foo"), "01000000", Text("bar"), "02000000"), `{"foo":1,"bar":2}`},
		{
			"Variant(Array(Int16), Bool, Date, FixedString(6), Float32, Float64, Int128, Int16, String, UInt8)",
			Bytes("01 01 03 666f6f626172 05 0000000000205940 06", 100, 0, "00 03 010002000300 ff"),
			`true "foobar" 100.5 100 [1,2,3] null`,
		},
		{"Dynamic", Bytes("00 15 02 3432 01 2a 0a", 42, "14 03", Text("America/New_York"), "c06cbe0d8d010000"),
			`null "42" 42 42 "2024-01-15 10:30:00.000"`},
		{"JSON(user_id UInt32, active Bool)", Bytes("03", Text("active"), "01", Text("user_id"), "2a000000",
			Text("name"), "15", Text("Alice")), `{"active":true,"name":"Alice","user_id":42}`},
		{"JSON(score Nullable(Int32))", Bytes("01", Text("score"), "01"), `{"score":null}`},
		{"JSON(name String)", Bytes("01", Text("name"), "00"), `{"name":""}`},
		{"JSON", Bytes("02", Text("user.age"), "0a", 30, Text("user.name"), "15", Text("Bob")),
			`{"user":{"age":30,"name":"Bob"}}`},
		{"Tuple(Point, Ring, MultiPoint)", Bytes(one, two, "01", two, one, "01", one, one),
			`[[1.0,2.0],[[2.0,1.0]],[[1.0,1.0]]]`},
		{"Tuple(Polygon, MultiPolygon, MultiLineString)", Bytes("01 01", one, two, "01 01 00 02 00 00"),
			`[[[[1.0,2.0]]],[[[]]],[[],[]]]`},
		{"Geometry", Bytes("03", one, two, "05 01", two, one, "06 01", one, one), `[1.0,2.0] [[2.0,1.0]] [[1.0,1.0]]`},
		{"Array(Tuple(a String, b Int32))", Bytes("02", Text("foo"), "2a000000", Text("bar"), "90000000"),
			`[{"a":"foo","b":42},{"a":"bar","b":144}]`},
		{"SimpleAggregateFunction(max, UInt32)", Bytes("2a000000"), `42`},
		{"AggregateFunction(count, UInt64)", Bytes("05"), `"\u0005"`},
		{"AggregateFunction(max, UInt32)", Bytes("01 04000000 00"), `"\u0001\u0004\u0000\u0000\u0000" "\u0000"`},
		{"QBit(Float32, 4)", Bytes("04 0000803f 00000040 00004040 00008040"), `[1.0,2.0,3.0,4.0]`},
	} {
		options := in(t, rowbinary.Plain, "c "+c.typeName)
		batches := read(t, c.data, options...)
		text, err := arrowconv.Text(batches[0])
		require.NoError(t, err)
		assert.Equal(t, c.want, strings.Join(text[0], " "))
		assert.Equal(t, c.data, write(t, batches, options...), c.typeName)
	}
}

func TestGoldenFiles(t *testing.T) {
	for _, name := range goldens {
		data, fromNative := Golden(t, name+".rowbinary"), readNative(t, Golden(t, name+".native"))
		for _, src := range []io.Reader{bytes.NewReader(data), iotest.OneByteReader(bytes.NewReader(data))} {
			batches, err := readFrom(t, src, rowbinary.WithBatchSize(2, 1<<20))
			require.NoError(t, err)
			RequireSameValues(t, fromNative, batches)
		}
		if name != "dynamic" { // ClickHouse writes JSON's paths in no particular order
			assert.Equal(t, data, write(t, fromNative), name)
		}
	}
}

// Long inputs take the bulk paths, and have rows that the window cuts.
func TestBulkPathsAgreeWithNative(t *testing.T) {
	for _, name := range goldens {
		batches := readNative(t, Repeated(t, name+".native", 1500))
		var singly []byte
		for row := range int64(20) {
			singly = append(
				singly,
				write(t, []arrow.RecordBatch{batches[0].NewSlice(row, row+1)},
					rowbinary.WithFormat(rowbinary.Plain))...)
		}
		assert.True(t, bytes.HasPrefix(write(t, batches, rowbinary.WithFormat(rowbinary.Plain)), singly))
		RequireSameValues(t, batches, read(t, write(t, batches)))
	}
}

func TestBatchesAreCutByRowsAndBytes(t *testing.T) {
	data, options := bytes.Repeat(Bytes(Text("123456789")), 1000), in(t, rowbinary.Plain, "c String")
	assert.Equal(t, []int64{400, 400, 200},
		rows(read(t, data, append(options, rowbinary.WithBatchSize(400, 1<<20))...)))
	assert.Equal(t, []int64{600, 400}, rows(read(t, data, append(options, rowbinary.WithBatchSize(900, 5995))...)))
	large := Bytes(Text(strings.Repeat("x", 3<<20)), Text("y"))
	assert.Equal(t, []int64{1, 1}, rows(read(t, large, append(options, rowbinary.WithBatchSize(900, 1<<20))...)))
	assert.Len(t, read(t, bytes.Repeat([]byte{1}, 100), in(t, rowbinary.Plain, "c Nullable(FixedString(1000000))")...),
		3, "what lies under NULLs counts")
}

func TestHeadersAndDefaults(t *testing.T) {
	named := read(
		t,
		Bytes("02", Text("b"), Text("a"), Text("x"), "07"),
		in(t, rowbinary.Names, "a UInt8, b String, unused Date")...)
	assert.Equal(t, `[7]["x"]`, JSON(t, named, "a")+JSON(t, named, "b"))
	assert.Equal(t, Bytes("00 07 01 00", Text("x")),
		write(t, named, in(t, rowbinary.Defaults, "a UInt8, absent Date, b String")...))
	assert.Equal(t, Bytes("02", Text("b"), Text("a"), Text("String"), Text("UInt8"), "00", Text("x"), "00 07"),
		write(t, named, rowbinary.WithFormat(rowbinary.NamesAndTypesAndDefaults)))
	_, err := rowbinary.NewWriter(
		io.Discard,
		named[0].Schema(),
		in(t, rowbinary.Plain, "a UInt8, absent Date, b String")...)
	require.ErrorContains(t, err, `column "absent": the batches lack it`)

	cells := Bytes("00 07  00 01  00 01 09", "01  01  01", "00 08  00 00", Text("x"), "00 00")
	options := in(t, rowbinary.Defaults, "a UInt8, b LowCardinality(Nullable(String)), c Array(Enum8('e' = 9))")
	_, err = readFrom(t, bytes.NewReader(cells), options...)
	require.ErrorContains(t, err, `column "a", row 2, byte 7: the cell asks for its column's DEFAULT`)
	batches := read(t, cells, append(options, rowbinary.WithDefaultAsNull())...)
	assert.Equal(t, `[7,null,8][null,null,"x"][["e"],null,[]]`,
		JSON(t, batches, "a")+JSON(t, batches, "b")+JSON(t, batches, "c"))

	asText := append(in(t, rowbinary.Plain, "c JSON"), rowbinary.WithJSONAsString())
	assert.Equal(t, Bytes("01", Text("a"), "0a", 1),
		write(t, read(t, Bytes(Text(`{"a": 1}`)), asText...), rowbinary.WithFormat(rowbinary.Plain)))
}

func TestEveryCutIsAnErrorOrWholeRows(t *testing.T) {
	for _, name := range goldens {
		data := Golden(t, name+".rowbinary")
		var clean []int64
		for cut := 1; cut <= len(data); cut++ {
			r, err := rowbinary.NewReader(bytes.NewReader(data[:cut]))
			var count int64
			if err == nil {
				for r.Next() {
					count += r.RecordBatch().NumRows()
				}
				err = r.Err()
			}
			if err == nil {
				clean = append(clean, count)
				if batches := read(t, data[:cut]); count > 0 {
					first := read(t, data)[0].NewSlice(0, count)
					RequireSameValues(t, []arrow.RecordBatch{first}, batches)
					first.Release()
				}
			} else {
				require.ErrorIs(t, err, io.ErrUnexpectedEOF)
			}
		}
		assert.Equal(t, []int64{0, 1, 2, 3, 4}, clean, name)
	}
}

func TestFailingSourceAndDestination(t *testing.T) {
	data, broken := Golden(t, "sparse.rowbinary"), errors.New("broken")
	batches := read(t, data)
	for cut := 0; cut < len(data); cut += 17 {
		_, err := readFrom(t, io.MultiReader(bytes.NewReader(data[:cut]), iotest.ErrReader(broken)))
		require.ErrorIs(t, err, broken)
		w, err := rowbinary.NewWriter(&FailingWriter{Room: cut, Err: broken}, batches[0].Schema())
		require.ErrorIs(t, WriteAll(w, err, batches...), broken)
	}
}

func TestBadInputIsRefusedWithLittleMemory(t *testing.T) {
	const trailer = "\r\n__exception__\r\nabcdefghijklmnop\r\nCode: 395. Boom.\n17 " +
		"abcdefghijklmnop\r\n__exception__\r\n"
	for _, c := range []struct {
		typeName string
		data     []byte
		want     string
	}{
		{"String", Bytes(Text("a"), "ffffffff0f"),
			`column "c", row 2, byte 2: the input claims 4294967295, over the StringSize limit of 1073741824`},
		{"String", Bytes("ffffffff03 61"), "cut off"},
		{"String", Bytes(Text("a"), Text("\xff")), `column "c", row 2: "\xff" is not UTF-8`},
		{"String", bytes.Repeat([]byte{0xff}, 11), "more than 64 bits"},
		{"Array(UInt256)", Bytes("ffffffffffffff0f"), "cut off"},
		{"Array(Tuple())", Bytes("ffffffffffffff0f"), "Filler limit"},
		{"Array(Array(Nothing))", Bytes("7f", bytes.Repeat(Bytes("ffffff07"), 127)), "Filler limit"},
		{"Tuple()", Bytes("01"), "rows of this structure have no bytes"},
		{"Dynamic", bytes.Repeat(Bytes("1e 2b 20 01"), 100000), "Depth limit"},
		{"Dynamic", Bytes("fe"), "unknown binary type 0xfe"},
		{"QBit(Int8, 2)", Bytes("01 01"), "has 1 elements"},
		{"JSON(a UInt8)", Bytes("02", Text("a"), "01", Text("a"), "02"), "appears twice"},
		{"JSON", Bytes("02", Text("a"), "0101", Text("a"), "0102"), `row 1: the JSON path "a" appears twice`},
		{"UInt8", Bytes("01 02", []byte(trailer)), "ends in the server's error: Code: 395. Boom."},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := readFrom(t, bytes.NewReader(c.data), in(t, rowbinary.Plain, "c "+c.typeName)...)
		runtime.ReadMemStats(&after)
		require.ErrorContains(t, err, c.want)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(32<<20), c.typeName)
	}
	_, err := readFrom(t, bytes.NewReader(Golden(t, "sparse.tsv")))
	require.ErrorContains(t, err, "seems to be text")
	_, err = readFrom(t, bytes.NewReader(nil), rowbinary.WithFormat(rowbinary.Plain))
	assert.ErrorContains(t, err, "give its structure")
}

func TestAllocationsDoNotGrowWithRows(t *testing.T) {
	allocations := func(rows int) float64 {
		data := write(t, readNative(t, Repeated(t, "sparse.native", rows)))
		return testing.AllocsPerRun(5, func() {
			r, err := rowbinary.NewReader(bytes.NewReader(data), rowbinary.WithReuse())
			require.NoError(t, err)
			defer r.Release()
			w, err := rowbinary.NewWriter(io.Discard, r.Schema())
			require.True(t, r.Next())
			require.NoError(t, WriteAll(w, err, r.RecordBatch()))
		})
	}
	assert.Less(t, allocations(40000)-allocations(4000), 1000.0)
}

func FuzzRowBinary(f *testing.F) {
	for _, name := range goldens {
		r, err := native.NewBytesReader(Repeated(f, name+".native", 12))
		batches, err := Collect(f, r, err)
		require.NoError(f, err)
		for i := range int(batches[0].NumCols()) {
			var seed bytes.Buffer
			batch := Only(batches[0], i)
			w, err := rowbinary.NewWriter(&seed, batch.Schema())
			require.NoError(f, WriteAll(w, err, batch))
			f.Add(seed.Bytes())
		}
	}
	f.Add(Bytes("01", Text("c"), Text("Dynamic"), "1e 12", Text("No/Such_Zone"), "00"))
	f.Add(Bytes("01", Text("c"), Text("DateTime('No/Such_Zone')"), "01 00 00 00"))
	f.Add(Bytes("01", Text("c"), Text("Dynamic"), "27 00 01 01 30")) // Map(Nothing, UInt8) with an entry
	f.Fuzz(func(t *testing.T, data []byte) {
		limits := rowbinary.WithLimits(rowbinary.Limits{Filler: 1 << 20})
		paths := rowbinary.WithOverrides(typemap.Override{Name: "type:JSON", Form: "struct"})
		_, _ = readFrom(t, bytes.NewReader(data), limits)
		batches, err := readFrom(t, bytes.NewReader(data), limits, paths)
		if err == nil && len(batches) == 1 {
			RequireSameValuesInAnyZone(t, batches, read(t, write(t, batches), paths))
		}
	})
}
