package native_test

import (
	"bytes"
	"errors"
	"io"
	"math/big"
	"net/netip"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/kernel"
	. "github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/typemap"
)

var goldens = []string{"scalars", "sparse", "dynamic"}

func read(t *testing.T, src io.Reader, options ...native.Option) ([]arrow.RecordBatch, error) {
	t.Helper()
	r, err := native.NewReader(src, append(options, native.WithAllocator(Allocator(t)))...)
	return Collect(t, r, err)
}

func readBytes(t *testing.T, data []byte, options ...native.Option) ([]arrow.RecordBatch, error) {
	t.Helper()
	r, err := native.NewBytesReader(data, append(options, native.WithAllocator(Allocator(t)))...)
	return Collect(t, r, err)
}

func mustRead(t *testing.T, data []byte, options ...native.Option) []arrow.RecordBatch {
	t.Helper()
	batches, err := read(t, bytes.NewReader(data), options...)
	require.NoError(t, err)
	return batches
}

func as(t *testing.T, overrides ...string) native.Option {
	t.Helper()
	return native.WithOverrides(Overrides(t, overrides...)...)
}

// The bodies are the examples of ClickHouse's format pages, and what the engine sends or takes besides.
func TestWireExamples(t *testing.T) {
	const variant = `[[1,0],[0,"hello"],[2,null],[1,3],[0,"hello"]]`
	dynamic := func(name, value string) string { return `{"type":"` + name + `","value":"` + value + `","exact":null}` }
	number, hello := func(n string) string { return dynamic("UInt32", n) }, dynamic("String", `\"hello\"`)
	three := "[" + dynamic("UInt8", "7") + "," + dynamic("Array(Int8)", "[1]") + ",null]"
	const document, typed = `["{\"a\":\"x\",\"b\":true,\"t\":5}"]`, "JSON(max_dynamic_paths=1, t UInt8)"
	for _, c := range []struct {
		block []byte
		want  string
	}{
		{Block("Nullable(UInt64)", 5, "00 01 00 01 00", 0, 1, 2, 3, 4), `[0,null,2,null,4]`},
		{Block("Nullable(String)", 5, "00 01 00 01 00 0130 00 0132 00 0134"), `["0",null,"2",null,"4"]`},
		{Block("Nullable(String)", 2, "07 00", Text("\xff"), Text("é")), `[null,"é"]`},
		{Block("LowCardinality(String)", 5, 1, 0x600, 4, Text(""), Text("foo"), Text("bar"), Text("baz"), 5,
			"01 02 03 01 02"), `["foo","bar","baz","foo","bar"]`},
		{Block("LowCardinality(Nullable(String))", 5, 1, 0x600, 3, "00 00", Text("yes"), 5, "02 00 02 00 02"),
			`["yes",null,"yes",null,"yes"]`},
		{Block("LowCardinality(Nullable(String))", 2, 1, 0x603, 3, Text("x"), Text("\xff"), Text("a"), 2, 0, 2),
			`[null,"a"]`},
		{Block("Array(LowCardinality(String))", 1, 1, 0), `[[]]`},
		{Block("Array(UInt32)", 3, 2, 4, 6, "00000000 0a000000 01000000 0b000000 02000000 0c000000"),
			`[[0,10],[1,11],[2,12]]`},
		{Block("Array(String)", 4, 0, 1, 3, 6, "0130 0130 0131 0130 0131 0132"), `[[],["0"],["0","1"],["0","1","2"]]`},
		{Block("Map(String, UInt64)", 2, 2, 4, "0161 0162 0161 0162", 0, 10, 1, 11),
			`[[{"key":"a","value":0},{"key":"b","value":10}],[{"key":"a","value":1},{"key":"b","value":11}]]`},
		{Block("Variant(String, UInt32)", 5, 0, "01 00 ff 01 00", Text("hello"), Text("hello"), "00000000 03000000"),
			variant},
		{Block("Variant(UInt32, String)", 5, 1, "01 01 01  04 00 00 ff 01 00", Text("hello"), Text("hello"),
			"00000000 03000000"), variant},
		{
			Block("Dynamic", 5, 1, "02 02", Text("String"), Text("UInt32"), 0, "02 01 ff 02 01", Text("hello"),
				Text("hello"), "00000000 03000000"),
			"[" + number("0") + "," + hello + ",null," + number("3") + "," + hello + "]",
		},
		{Block("Dynamic", 3, 2, "02", Text("Array(Int8)"), Text("UInt8"), 0, "02 00 ff", 1, "01 07"), three},
		{Block("Dynamic", 3, 3, "02", Text("Array(Int8)"), Text("UInt8"), "01 00 02", 1, "01 07"), three},
		{Block("Dynamic", 3, 4, "02 1e07 01", 0, "02 00 ff", 1, "01 07"), three},
		{Block("Dynamic(max_types=0)", 1, 1, "00 00", 0, "00 02 01 07"), "[" + dynamic("UInt8", "7") + "]"},
		{Block(typed, 1, 0, "01 01", Text("a"), 1, "01 01", Text("String"), 0, "05 01", Text("x"), 1, Text("b"),
			"02 2d 01"), document},
		{Block(typed, 1, 4, "01", Text("a"), "00", 4, "01 15", 0, "05 01", Text("x"), 1, Text("b"), "02 2d 01"),
			document},
		{Block(typed, 1, 3, "02", Text("a"), Text("b"), 3, "01", Text("String"), 3, "01", Text("Bool"), "05 00",
			Text("x"), "00 01"), document},
		{Block("JSON", 2, 3, "00"), `["{}","{}"]`},
		{Block("JSON", 1, 2, "00", 3, Text("a.b"), Text("b"), Text("a"), "022d01 0100 020107"),
			`["{\"a\":7,\"a\":{\"b\":true}}"]`},
		{Block("Array(JSON)", 1, 1, 1, Text(`{"a":1}`)), `[["{\"a\":1}"]]`},
		{Block("QBit(Int8, 2)", 1, "02 00 00 00 00 00 00 01"), `[[1,-128]]`},
		{Block("Geometry", 2, 0, "ff 06", 1, "000000000000f03f 0000000000000040"), `[[7,null],[6,[{"x":1,"y":2}]]]`},
		{Block("Nullable(Tuple(Enum8('a' = 1), Decimal(2, 0), String))", 1, "01 09 ffffff7f", Text("\xff")), `[null]`},
		{Block("Bool", 3, "00 01 07"), `[false,true,true]`},
		{Block("AggregateFunction(sum, UInt64)", 1, 7), `["BwAAAAAAAAA="]`},
	} {
		batches := mustRead(t, c.block, as(t, "JSON=text"))
		assert.JSONEq(t, c.want, JSON(t, batches, "c"), "%q", c.block)
	}

	two := Bytes("02 01", Text("number"), Text("UInt64"), 0, Text("str"), Text("String"), Text("0"), "02 01",
		Text("number"), Text("UInt64"), 1, Text("str"), Text("String"), Text("1"))
	assert.Equal(t, `[0,1] ["0","1"]`, JSON(t, mustRead(t, two), "number")+" "+JSON(t, mustRead(t, two), "str"))
	assert.Equal(
		t,
		`[1]`,
		JSON(t, mustRead(t, Bytes("01 00 02 ffffffff 03 00 00", Block("UInt8", 1, "00 01")),
			native.WithRevision(54480)), "c"))
	framed := Bytes("a2b32a54d93184a1b8d5110d4ec1e0cb 82 15000000 0b000000 b0 01 01 01 31 05 55 49 6e 74 38 01")
	assert.Equal(t, `[1]`, JSON(t, mustRead(t, framed, native.WithFrames(native.LZ4)), "1"))
}

func TestValuesKeepTheirMeaning(t *testing.T) {
	batches := mustRead(t, Golden(t, "scalars.native"))
	for name, want := range map[string]string{
		"i128": `[0,-1,170141183460469231731687303715884105727,-170141183460469231731687303715884105728]`,
		"d32":  `["0","-0.01","9999999.99","-9999999.99"]`,
		"date": `["1970-01-01","2024-02-29","2149-06-06","2000-01-01"]`,
		"zoned": `[["1970-01-01T09:00:00+09:00"],["1970-01-01T09:00:01+09:00"],["2023-11-15T07:13:20+09:00"],` +
			`["2040-01-01T09:00:00+09:00"]]`,
		"dt3": `["1970-01-01T00:00:00Z","1969-12-31T23:59:59.999Z","9999-12-31T23:59:59.999Z",` +
			`"2023-11-14T22:13:20.123Z"]`,
		"time3": `["0ms","-360000123ms","3599999999ms","-1ms"]`,
		"iweek": `["-604800s","0s","604800s","1209600s"]`,
		"enum8": `["neg","","top","neg"]`,
		"ipv6":  `["::","2a02:aa08:e000:3100::2","::ffff:1.2.3.4","::102:304"]`,
		"qbit8": `[[1,-128,3],[2,-128,3],[3,-128,3],[4,-128,3]]`,
		"nested": `[[],[{"a":"0","b":0}],[{"a":"0","b":0},{"a":"1","b":1}],[{"a":"0","b":0},{"a":"1","b":1},` +
			`{"a":"2","b":2}]]`,
	} {
		assert.Equal(t, want, JSON(t, batches, name), name)
	}
	column := func(name string) arrow.Array { return batches[0].Column(batches[0].Schema().FieldIndices(name)[0]) }
	assert.Equal(t, big.NewInt(-1), column("i256").(*typemap.BigIntArray).Value(1))
	assert.Equal(t, netip.MustParseAddr("127.0.0.1"), column("ipv4").(*typemap.IPArray).Value(1))
	assert.Equal(t, "61f0c404-5cb3-11e7-907b-a6006ad3dba0", column("uuid").(*extensions.UUIDArray).Value(1).String())
	assert.Equal(t, arrow.MonthDayNanoInterval{Months: -12}, column("iyear").(*array.MonthDayNanoInterval).Value(0))
	assert.Contains(t, JSON(t, batches, "named"), `"p, q":"it's (x), = 2"`)

	batches = mustRead(t, Golden(t, "dynamic.native"), as(t, "JSON=text"))
	assert.JSONEq(t, `[{"type":"Float64","value":"\"nan\"","exact":null},{"type":"Float64","value":"\"nan\"",`+
		`"exact":"AAAAAAAA+P8="}, {"type":"String","value":"\"a\ufffdb\"","exact":"A2H/Yg=="},{"type":"Float64",`+
		`"value":"1.0","exact":null}]`, JSON(t, batches, "odd"))
	assert.Contains(t, JSON(t, batches, "typed"), `\"n\":12345678901234567890.123`)
	assert.Contains(t, JSON(t, batches, "few"), `{\"a\":1,\"b\":\"x\",\"c\":[2]}`)
}

func TestEveryWayOfReadingAgrees(t *testing.T) {
	for _, name := range goldens {
		data := Golden(t, name+".native")
		want := AsRows(t, mustRead(t, data))
		for way, reading := range map[string]func() ([]arrow.RecordBatch, error){
			"one byte at a time": func() ([]arrow.RecordBatch,
				error) {
				return read(t, iotest.OneByteReader(bytes.NewReader(data)))
			},
			"with the last data": func() ([]arrow.RecordBatch,
				error) {
				return read(t, iotest.DataErrReader(bytes.NewReader(data)))
			},
			"in memory": func() ([]arrow.RecordBatch, error) { return readBytes(t, data) },
			"zero copy": func() ([]arrow.RecordBatch,
				error) {
				return readBytes(t, data, native.WithZeroCopy())
			},
			"zero copy stream": func() ([]arrow.RecordBatch,
				error) {
				return read(t, bytes.NewReader(data), native.WithZeroCopy())
			},
			"views of bytes": func() ([]arrow.RecordBatch, error) {
				return readBytes(t, data, native.WithZeroCopy(), as(t, "String=bytes"))
			},
			"reuse": func() ([]arrow.RecordBatch, error) {
				r, err := native.NewBytesReader(data, native.WithReuse())
				return Collect(t, r, err)
			},
			"binary types": func() ([]arrow.RecordBatch, error) {
				return readBytes(t, Golden(t, name+".binary-types.native"), native.WithBinaryTypes())
			},
		} {
			batches, err := reading()
			require.NoError(t, err, way)
			assert.Equal(t, want, AsRows(t, batches), "%s, %s", name, way)
		}
		assert.Equal(t, Golden(t, name+".native"), data, "the input was changed")
	}
	assert.Equal(t, AsRows(t, mustRead(t, Golden(t, "dynamic.native"))),
		AsRows(t, mustRead(t, Golden(t, "dynamic.flattened.native"))))
	assert.JSONEq(t, JSON(t, mustRead(t, Golden(t, "dynamic.native")), "jsons"),
		JSON(t, mustRead(t, Golden(t, "dynamic.text.native")), "jsons"))
}

func pointsInto(data, part []byte) bool {
	return kernel.Address(part) >= kernel.Address(data) &&
		kernel.Address(part) < kernel.Address(data)+uintptr(len(data))
}

// placed returns a copy of block whose last size bytes start shift bytes past an aligned address.
func placed(block []byte, size, shift int) []byte {
	room := make([]byte, 2*len(block)+64)
	start := int(-(kernel.Address(room)+uintptr(len(block)-size))%16) + shift
	return room[start:][:copy(room[start:], block)]
}

func TestCopyRules(t *testing.T) {
	buffer := func(data []byte, i int, options ...native.Option) []byte {
		batches, err := readBytes(t, data, options...)
		require.NoError(t, err)
		return batches[0].Column(0).Data().Buffers()[i].Bytes()
	}
	numbers := Block("Nullable(UInt64)", 2, "00 00", 1, 2)
	aligned, shifted := placed(numbers, 16, 0), placed(numbers, 16, 1)
	assert.True(t, pointsInto(aligned, buffer(aligned, 1)))
	assert.False(t, pointsInto(shifted, buffer(shifted, 1)))
	assert.Zero(t, kernel.Address(buffer(shifted, 1))%8)
	assert.True(t, pointsInto(shifted, buffer(shifted, 1, native.WithZeroCopy())))
	assert.Nil(t, mustRead(t, numbers)[0].Column(0).Data().Buffers()[0], "a bitmap without NULLs")

	decimals, text := Block("Decimal(18, 2)", 1, 7), Block("String", 1, Text("more than twelve bytes"))
	assert.True(t, pointsInto(decimals, buffer(decimals, 1, native.WithZeroCopy())))
	assert.True(t, pointsInto(text, buffer(text, 2, native.WithZeroCopy())))

	// From a stream, all but the first bytes of a large column are read into their final place.
	src := &recordingReader{Reader: bytes.NewReader(Block("Array(UInt64)", 1, 1<<17, make([]byte, 1<<20)))}
	batches, err := read(t, src)
	require.NoError(t, err)
	assert.True(t, pointsInto(batches[0].Column(0).Data().Children()[0].Buffers()[1].Bytes(), src.largest))
	assert.Greater(t, len(src.largest), 900<<10)
}

type recordingReader struct {
	io.Reader
	largest []byte
}

func (r *recordingReader) Read(dst []byte) (int, error) {
	if len(dst) > len(r.largest) {
		r.largest = dst
	}
	return r.Reader.Read(dst)
}

type recordingAllocator struct {
	memory.Allocator
	given [][]byte
}

func (r *recordingAllocator) Allocate(n int) []byte {
	r.given = append(r.given, r.Allocator.Allocate(n))
	return r.given[len(r.given)-1]
}

// C may keep a batch only if none of it is in Go's heap.
func TestEveryBufferComesFromTheAllocator(t *testing.T) {
	mem := &recordingAllocator{Allocator: Allocator(t)}
	var check func(name string, data arrow.ArrayData)
	check = func(name string, data arrow.ArrayData) {
		for _, b := range data.Buffers() {
			if b != nil && b.Len() > 0 {
				assert.True(t,
					slices.ContainsFunc(mem.given,
						func(given []byte) bool { return pointsInto(given, b.Bytes()) }), name)
			}
		}
		for _, child := range data.Children() {
			check(name, child)
		}
		if data.DataType().ID() == arrow.DICTIONARY {
			check(name, data.Dictionary())
		}
	}
	for _, name := range goldens {
		r, err := native.NewReader(bytes.NewReader(Golden(t, name+".native")), native.WithAllocator(mem))
		batches, err := Collect(t, r, err)
		require.NoError(t, err)
		for i, values := range batches[1].Columns() {
			check(batches[1].ColumnName(i), values.Data())
		}
	}
}

func TestMemoryIsRecycledOnlyOnRequest(t *testing.T) {
	var data []byte
	for _, letter := range "abcdefgh" {
		data = append(data, Block("String", 1, Text(strings.Repeat(string(letter), 5000)))...)
	}
	keep := func(options ...native.Option) (kept []string, places map[uintptr]bool) {
		r, err := native.NewReader(bytes.NewReader(data), options...)
		require.NoError(t, err)
		defer r.Release()
		places = map[uintptr]bool{}
		for batch, err := range r.All() {
			require.NoError(t, err)
			values := batch.Column(0).(*array.String)
			kept, places[kernel.Address(values.ValueBytes())] = append(kept, values.Value(0)[:1]), true
		}
		return kept, places
	}
	kept, _ := keep()
	assert.Equal(t, "abcdefgh", strings.Join(kept, ""))
	_, places := keep(native.WithReuse())
	assert.LessOrEqual(t, len(places), 3)
}

func TestFailingSource(t *testing.T) {
	data, broken := Golden(t, "sparse.native"), errors.New("broken")
	for cut := 0; cut <= len(data); cut += 43 {
		_, err := read(t, io.MultiReader(bytes.NewReader(data[:cut]), iotest.ErrReader(broken)))
		require.ErrorIs(t, err, broken)
	}
}

func TestErrorsSayWhereAndWhatToDo(t *testing.T) {
	one := Block("UInt8", 1, "01")
	const trailer = "\r\n__exception__\r\nabcdefghijklmnop\r\nCode: 395. DB::Exception: Boom.\n32 " +
		"abcdefghijklmnop\r\n__exception__\r\n"
	for _, c := range []struct {
		data    []byte
		want    string
		options []native.Option
	}{
		{nil, "give its structure", nil},
		{Bytes(Block("String", 1, Text("a")), Block("String", 2, Text("b"), Text("a\xffb"))),
			`block 2, column "c", row 3: "a\xffb" is not UTF-8, so it does not fit utf8; read it with ` +
				`WithOverrides("c=bytes")`, nil},
		{Block("String", 2, Text("\xc3"), Text("\xa9")), `row 1: "\xc3" is not UTF-8`, nil},
		{Block("String", 2, Text("\xc3"), Text("\xa9")), `row 1: "\xc3" is not UTF-8`,
			[]native.Option{native.WithZeroCopy()}},
		{Block("Array(Tuple(a LowCardinality(String)))", 2, 1, 0, 1, 0x600, 1, Text("\xff"), 1, "00"),
			`row 2: field "a": "\xff" is not UTF-8`, nil},
		{Block("Decimal(9, 2)", 1, "fe933577"),
			`row 1: 19999999.98 does not fit decimal(9, 2); read it with WithOverrides("c=text")`, nil},
		{Block("DateTime64(7)", 1, "87d632d7c3f87101"),
			`does not fit timestamp[ns, tz=UTC]; read it with WithOverrides("c=us")`, nil},
		{Block("Enum8('a' = 1)", 2, "01 02"),
			`row 2: 2 is not a value of Enum8('a' = 1); read it with WithOverrides("c=integer")`, nil},
		{Block("IntervalYear", 1, "0000001000000000"), `months does not fit`, nil},
		{Block("Dynamic", 1, 3, "01", Text("UInt8"), "00 07"),
			`row 1: a value of type UInt8 does not fit Variant(String); add that`,
			[]native.Option{as(t, "c=Variant(String)")}},
		{Block("JSON(s String)", 1, 3, "00", Text("\xff")), `"c=struct"`, nil},
		{Block("AggregateFunction(quantile(0.5), UInt8)", 1), `quantile(0.5), UInt8) is not known`, nil},
		{Bytes(one, Block("UInt8", 2, "01")), `block 2, column "c", byte 21: the input is cut off`, nil},
		{Bytes(one, Block("Int8", 1, "01")),
			`block 2, column "c", byte 20: the schema changes: the type is now "Int8"`, nil},
		{Bytes(one, "02 01"), "from 1 columns to 2", nil},
		{Bytes(one, make([]byte, 100)), "no columns", nil},
		{Bytes(one, []byte(trailer)), "ends in the server's error: Code: 395. DB::Exception: Boom.", nil},
		{Block("Array(UInt8)", 2, 2, 1, "0101"), "ends at element 1, before it starts at 2", nil},
		{Block("LowCardinality(String)", 1, 1, 0x600, 1, "00", 1, "01"), "past the 1 entries", nil},
		{Block("LowCardinality(String)", 1, 1, 0x700), "flags 0x700", nil},
		{Block("Variant(UInt8)", 1, 0, "01"), "discriminator 1", nil},
		{Block("String", 1, Text("abc")), "over the StringSize limit of 2",
			[]native.Option{native.WithLimits(native.Limits{StringSize: 2})}},
		{one, "the input has UInt8, and the structure Int8",
			[]native.Option{native.WithStructure(Structure(t, "c Int8"))}},
		{one, "revision 54492 is not supported", []native.Option{native.WithRevision(54492)}},
		{Bytes("01 00 02 ffffffff 00", Block("UInt8", 1, "01 01")), "sparse serialization is not supported",
			[]native.Option{native.WithRevision(54465)}},
		{Bytes("01 00 02 ffffffff 00", one), "client_protocol_version", nil},
		{Bytes("a2b32a54d93184a1b8d5110d4ec1e0cb 82 15000000 0b000000 b0 01 01 01 31 05 55 49 6e 74 38 01"),
			"in compressed frames", nil},
		{Bytes("a2b32a54d93184a1b8d5110d4ec1e0cb 82 15000000 0b000000 b0 01 01 01 31 05 55 49 6e 74 38 02"),
			"checksum", []native.Option{native.WithFrames(native.LZ4)}},
		{Golden(t, "scalars.tsv"), "seems to be text, such as TSV", nil},
		{[]byte("1\t2\n"), "seems to be text", nil},
		{[]byte(`{"meta": []}`), "seems to be JSON", nil},
		{[]byte("<html><body>502</body></html>"), "HTML page", nil},
		{[]byte("Code: 60. DB::Exception: Unknown table."), "an error from the server: Code: 60", nil},
		{Golden(t, "scalars.rowbinary"), "RowBinary with a header", nil},
		{Bytes("01", Text("c"), Text("UInt8"), "01"), "RowBinary with a header", nil},
	} {
		_, err := read(t, bytes.NewReader(c.data), c.options...)
		require.ErrorContains(t, err, c.want)
		_, err = readBytes(t, c.data, c.options...)
		require.ErrorContains(t, err, c.want)
	}

	_, err := readBytes(t, Block("Enum8('a' = 1)", 2, "01 02"))
	located, ok := errors.AsType[*native.Error](err)
	require.True(t, ok)
	assert.Equal(t, native.Error{Block: 1, Row: 2, Column: "c", Err: located.Err}, *located)
}

func TestEmptyInputHasTheGivenSchema(t *testing.T) {
	r, err := native.NewBytesReader(nil, native.WithStructure(Structure(t, "a Date")))
	require.NoError(t, err)
	defer r.Release()
	assert.Equal(t, "a", r.Schema().Field(0).Name)
	assert.False(t, r.Next())
	assert.NoError(t, r.Err())
}

func TestHugeClaimsTakeLittleMemory(t *testing.T) {
	for _, data := range HugeClaims() {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := read(t, bytes.NewReader(data))
		runtime.ReadMemStats(&after)
		require.Error(t, err, "%.60q", data)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(32<<20), "%.60q", data)
	}
}

func TestFormatsLinkNoNetworkOrParquetCode(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", ".", "../rowbinary").Output()
	require.NoError(t, err)
	assert.NotRegexp(t, `(?m)^net(/http)?$|parquet|cobra|grpc`, string(out))
}

func FuzzNative(f *testing.F) {
	for _, name := range []string{"scalars", "sparse", "dynamic", "dynamic.flattened", "dynamic.text"} {
		r, err := native.NewBytesReader(Golden(f, name+".native"))
		batches, err := Collect(f, r, err)
		require.NoError(f, err)
		for i := range int(batches[1].NumCols()) { // a seed for each type, small enough to mutate well
			var seed bytes.Buffer
			batch := Only(batches[1], i)
			w, err := native.NewWriter(&seed, batch.Schema())
			require.NoError(f, WriteAll(w, err, batch))
			f.Add(seed.Bytes())
		}
	}
	f.Add(Block("JSON", 1, 3, "01", Text("a"), 3, "01", Text("Bool"), "00 01"))
	f.Add(Block("Variant(UInt8)", 2, 1, "02 01 00 07 08"))
	f.Add(Block("SimpleAggregateFunction(ma\xf8, UInt8)", 1, "07"))
	f.Add(Block("DateTime('No/Such_Zone')", 1, "01 00 00 00"))
	// It starts like a RowBinary header with the longest name that is looked at.
	f.Add(Bytes("01 fe", make([]byte, 300)))
	f.Fuzz(func(t *testing.T, data []byte) {
		limits := native.WithLimits(native.Limits{Filler: 1 << 20})
		_, _ = readBytes(t, data, limits, native.WithZeroCopy())
		batches, err := read(t, bytes.NewReader(data), limits, as(t, "type:JSON=struct"))
		if err == nil && len(batches) > 0 {
			RequireSameValuesInAnyZone(t, batches, mustRead(t, mustWrite(t, batches), as(t, "type:JSON=struct")))
		}
	})
}

func FuzzFrames(f *testing.F) {
	for _, method := range []native.Compression{native.Uncompressed, native.LZ4, native.Zstd} {
		var seed bytes.Buffer
		batch := Batch(Array(f, arrow.BinaryTypes.String, `["aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"]`), false)
		w, err := native.NewWriter(&seed, batch.Schema(), native.WithFrames(method))
		require.NoError(f, WriteAll(w, err, batch))
		f.Add(seed.Bytes()[16:])
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		_, _ = readBytes(t, WithChecksum(frame), native.WithFrames(native.LZ4),
			native.WithLimits(native.Limits{Filler: 1 << 20}))
	})
}
