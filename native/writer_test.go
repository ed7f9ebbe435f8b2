package native_test

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/arrowconv"
	"github.com/ch-arrow/charrow/internal/kernel"
	. "github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/native"
)

func write(t *testing.T, batches []arrow.RecordBatch, options ...native.Option) ([]byte, error) {
	t.Helper()
	var out bytes.Buffer
	w, err := native.NewWriter(&out, batches[0].Schema(), append(options, native.WithAllocator(Allocator(t)))...)
	err = WriteAll(w, err, batches...)
	return out.Bytes(), err
}

func mustWrite(t *testing.T, batches []arrow.RecordBatch, options ...native.Option) []byte {
	t.Helper()
	data, err := write(t, batches, options...)
	require.NoError(t, err)
	return data
}

func TestBytesEqualTheEngines(t *testing.T) {
	data := Golden(t, "scalars.native")
	assert.Equal(t, data, mustWrite(t, mustRead(t, data)))
	assert.Equal(
		t,
		data,
		mustWrite(
			t,
			mustRead(t, data, as(t, "Decimal=text", "Int256=text", "DateTime64=text", "UUID=text", "Enum=integer",
				"Array=list32"))))
	typed := Golden(t, "scalars.binary-types.native")
	assert.Equal(t, typed, mustWrite(t, mustRead(t, typed, native.WithBinaryTypes()), native.WithBinaryTypes()))
}

func TestOverridesCarryWhatTheDefaultRefuses(t *testing.T) {
	for override, block := range map[string][]byte{
		"c=bytes":       Block("String", 1, Text("a\xffb")),
		"c=text":        Block("Decimal(9, 2)", 1, "fe933577"),
		"c=decimal(10)": Block("Decimal(9, 2)", 1, "fe933577"),
		"c=integer":     Block("Enum8('a' = 1)", 2, "01 02"),
	} {
		assert.Equal(t, block, mustWrite(t, mustRead(t, block, as(t, override))), override)
	}
}

func TestSlicesAtEveryDepth(t *testing.T) {
	for _, name := range goldens {
		for _, batch := range mustRead(t, Golden(t, name+".native")) {
			whole, err := arrowconv.Text(batch)
			require.NoError(t, err)
			for row := range int64(2) {
				slice := batch.NewSlice(row, row+1)
				got, err := arrowconv.Text(mustRead(t, mustWrite(t, []arrow.RecordBatch{slice}))[0])
				slice.Release()
				require.NoError(t, err)
				for i := range whole {
					assert.Equal(t, whole[i][row], got[i][0], batch.ColumnName(i))
				}
			}
		}
	}
}

func TestCasts(t *testing.T) {
	text, long, double := arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int64, arrow.PrimitiveTypes.Float64
	cents, millis := &arrow.Decimal128Type{Precision: 20, Scale: 3}, arrow.FixedWidthTypes.Timestamp_ms
	pair := arrow.StructOf(arrow.Field{Name: "b", Type: long, Nullable: true}, arrow.Field{Name: "a", Type: text})
	for _, c := range []struct {
		from           arrow.DataType
		values, target string
		want           any // the column's bytes, or a part of the error
	}{
		{long, `[255, 0]`, "UInt8", Bytes("ff 00")},
		{long, `[1, 300]`, "UInt8", `column "c", row 2: 300 does not fit UInt8`},
		{long, `[-1]`, "UInt256", "-1 does not fit"},
		{long, `[-2]`, "Int128", Bytes(-2, -1)},
		{long, `[null]`, "Int32", "row 1: NULL does not fit Int32"},
		{long, `[null, 1]`, "Nullable(Int8)", Bytes("01 00 00 01")},
		{long, `[2]`, "Bool", "2 does not fit Bool"},
		{long, `[3]`, "Decimal(38, 20)", Bytes("00003029881a5643 1000000000000000")},
		{long, `[1000]`, "Decimal(5, 2)", "1000 does not fit"},
		{long, `[16777216]`, "Float32", Bytes("0000804b")},
		{long, `[16777217]`, "Float32", "too precise"},
		{long, `[1700000000123]`, "DateTime64(3)", "the unit of the numbers is unknown"},
		{long, `[5]`, "Enum8('a' = 5)", Bytes("05")},
		{long, `[6]`, "Enum8('a' = 5)", "6 is not a value"},
		{long, `[7]`, "Variant(String, UInt8)", Bytes(0, "01 07")},
		{long, `[7]`, "Variant(Int8, UInt8)", "fits 2 members"},
		{long, `[7, null]`, "Dynamic", Bytes(1, "01 01", Text("Int64"), 0, "00 ff", 7)},
		{long, `[7]`, "String", Bytes(Text("7"))},
		{double, `[2]`, "UInt8", Bytes("02")},
		{double, `[1.9]`, "UInt8", "1.9 is too precise for UInt8"},
		{double, `["NaN"]`, "Int64", "nan is not a valid Int64"},
		{double, `[0.1]`, "Float32", Bytes("cdcccc3d")},
		{double, `[0.123456789012]`, "Float32", Bytes("ead6fc3d")},
		{double, `[1e300]`, "Float32", "does not fit"},
		{double, `[1.23]`, "Decimal(9, 2)", Bytes("7b000000")},
		{double, `[1.25]`, "BFloat16", Bytes("a03f")},
		{cents, `["1.230"]`, "Decimal(9, 2)", Bytes("7b000000")},
		{cents, `["1.239"]`, "Decimal(9, 2)", "1.239 is too precise for Decimal(9, 2)"},
		{cents, `["-1.5"]`, "Float64", Bytes("000000000000f8bf")},
		{arrow.FixedWidthTypes.Date32, `["1960-01-01"]`, "Date", "1960-01-01 does not fit Date"},
		{millis, `[2000]`, "DateTime", Bytes("02000000")},
		{millis, `[2001]`, "DateTime", "1970-01-01 00:00:02.001 UTC is too precise"},
		{millis, `[-1]`, "DateTime64(6)", Bytes(-1000)},
		{millis, `[253402300799999]`, "DateTime64(9)", "9999-12-31 23:59:59.999 UTC does not fit"},
		{arrow.FixedWidthTypes.Date32, `["2020-01-01"]`, "DateTime('Asia/Tokyo')", Bytes("70620b5e")},
		{arrow.FixedWidthTypes.Duration_s, `[120]`, "IntervalMinute", Bytes(2)},
		{text, `["2001:db8:1:2::12"]`, "IPv6", Bytes("20010db8000100020000000000000012")},
		{text, `["127.0.0.1"]`, "IPv4", Bytes("0100007f")},
		{text, `["::1"]`, "IPv4", `"::1" is not a valid IPv4`},
		{text, `["61F0C404-5cb3-11e7-907b-a6006ad3dba0"]`, "UUID", Bytes("e711b35c04c4f061 a0dbd36a00a67b90")},
		{text, `["b", null]`, "Nullable(Enum8('a' = 1, 'b' = 2))", Bytes("00 01 02 01")},
		{text, `["c"]`, "Enum8('a' = 1)", `"c" is not a valid Enum8`},
		{text, `["-1.5e1"]`, "Decimal(9, 2)", Bytes("24faffff")},
		{text, `["x"]`, "Nullable(Int8)", `"x" is not a valid Int8`},
		{text, `["170141183460469231731687303715884105728"]`, "Int128", "does not fit Int128"},
		{text, `["2024-01-15"]`, "Date", Bytes("194d")},
		{text, `["2023-02-29"]`, "Date", "not a valid Date"},
		{text, `["2024-01-15 19:30:00", "2024-01-15T11:30:00+01:00"]`, "DateTime('Asia/Tokyo')",
			Bytes("2809a565 2809a565")},
		{text, `["2024-03-31 02:30:00"]`, "DateTime('Europe/Berlin')", "not a valid DateTime"},
		{text, `["hi"]`, "FixedString(3)", Bytes("686900")},
		{text, `["four"]`, "FixedString(3)", "does not fit FixedString(3)"},
		{text, `["a", "a"]`, "LowCardinality(String)", Bytes(1, 0x600, 1, Text("a"), 2, "00 00")},
		{text, `["{\"a\": 1} x"]`, "JSON", "is not JSON"},
		{text, `["{\"a\": 1, \"a\": 2}"]`, "JSON", `path "a" appears twice`},
		{text, `["{\"a\": 300}"]`, "JSON(a UInt8)", `path "a": "300" does not fit UInt8`},
		{text, `["12345"]`, "AggregateFunction(sum, UInt8)", "shorter than its type needs"},
		{pair, `[{"a": "x", "b": 1}]`, "Tuple(a String, b UInt8)", Bytes(Text("x"), "01")},
		{pair, `[{"a": "x", "b": 1}]`, "Tuple(a String, B UInt8)", Bytes(Text("x"), "01")},
		{pair, `[{"a": "x", "b": null}]`, "Tuple(a String, b UInt8)", `row 1: field "b": NULL does not fit UInt8`},
		{pair, `[null]`, "Tuple(a String, b UInt8)", "WithNullAsEmpty"},
		{pair, `[null]`, "Nullable(Tuple(a Enum8('e' = 4), b UInt8))", Bytes("01 04 00")},
		{arrow.ListOf(long), `[[1], [], [2, 300]]`, "Array(UInt8)", "row 3: 300"},
		{arrow.ListOf(long), `[[1], null]`, "Array(UInt8)", "row 2: NULL does not fit Array(UInt8)"},
		{arrow.ListOf(long), `[[1]]`, "QBit(Int8, 2)", "1 elements do not fit"},
		{arrow.Null, `[null]`, "Nullable(UUID)", Bytes("01", 0, 0)},
		{arrow.Null, `[null]`, "Variant(UInt8)", Bytes(0, "ff")},
	} {
		values := Array(t, c.from, c.values)
		got, err := write(t, []arrow.RecordBatch{Batch(values, true)},
			native.WithStructure(Structure(t, "c "+c.target)))
		if message, fails := c.want.(string); fails {
			assert.ErrorContains(t, err, message, "%s as %s", c.values, c.target)
		} else if assert.NoError(t, err) {
			assert.Equal(t, Block(c.target, values.Len(), c.want), got, "%s as %s", c.values, c.target)
		}
	}
}

func TestColumnsMatchByName(t *testing.T) {
	batch := Batch(Array(t, arrow.PrimitiveTypes.Int8, `[1]`), false)
	assert.Equal(t, Block("Int16", 1, "0100"),
		mustWrite(t, []arrow.RecordBatch{batch}, native.WithStructure(Structure(t, "b String, c Int16"))))
	_, err := write(t, []arrow.RecordBatch{batch}, native.WithStructure(Structure(t, "d Int16")))
	require.ErrorContains(t, err, `column "c": the target has no such column`)
	_, err = write(t, []arrow.RecordBatch{batch, Batch(Array(t, arrow.PrimitiveTypes.Int16, `[1]`), false)})
	assert.ErrorContains(t, err, "column 1 of the batch")
}

func TestNullAsEmpty(t *testing.T) {
	labels := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String}
	dt := arrow.StructOf(arrow.Field{Name: "l", Type: arrow.FixedSizeListOfNonNullable(1, arrow.PrimitiveTypes.Int8),
		Nullable: true}, arrow.Field{Name: "d", Type: labels})
	batch := Batch(Array(t, dt, `[{"l": [1], "d": "x"}, null, {"l": null, "d": "y"}]`), true)
	got := mustRead(t, mustWrite(t, []arrow.RecordBatch{batch}, native.WithNullAsEmpty()))
	assert.JSONEq(t, `[{"l": [1], "d": "x"}, {"l": [], "d": ""}, {"l": [], "d": "y"}]`, JSON(t, got, "c"))
}

func TestARefusedBatchLeavesNoBytes(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{{Name: "a", Type: arrow.BinaryTypes.String},
		{Name: "b", Type: arrow.PrimitiveTypes.Int16}}, nil)
	batch := func(b string) arrow.RecordBatch {
		large := Array(t, arrow.BinaryTypes.String, `["`+strings.Repeat("x", 1<<20)+`"]`)
		return array.NewRecordBatch(schema, []arrow.Array{large, Array(t, arrow.PrimitiveTypes.Int16, b)}, 1)
	}
	var out bytes.Buffer
	w, err := native.NewWriter(&out, schema, native.WithStructure(Structure(t, "a String, b UInt8")))
	require.NoError(t, err)
	require.Error(t, w.Write(batch(`[300]`)))
	assert.Zero(t, out.Len())
	require.NoError(t, WriteAll(w, nil, batch(`[44]`)))
	assert.Equal(t, `[44]`, JSON(t, mustRead(t, out.Bytes()), "b"))
	assert.ErrorContains(t, w.Write(batch(`[1]`)), "closed")
}

func TestNoRowsStillHaveASchema(t *testing.T) {
	assert.Equal(t, Block("Int8", 0),
		mustWrite(t, []arrow.RecordBatch{Batch(Array(t, arrow.PrimitiveTypes.Int8, `[]`), false)}))
}

func TestFailingDestination(t *testing.T) {
	batches, full := mustRead(t, Golden(t, "scalars.native")), errors.New("full")
	for room := 0; room < len(Golden(t, "scalars.native")); room += 500 {
		w, err := native.NewWriter(&FailingWriter{Room: room, Err: full}, batches[0].Schema(),
			native.WithAllocator(Allocator(t)))
		require.ErrorIs(t, WriteAll(w, err, batches...), full)
		require.ErrorIs(t, w.Close(), full)
	}
}

type writerFunc func([]byte)

func (f writerFunc) Write(b []byte) (int, error) {
	f(b)
	return len(b), nil
}

func TestMatchingBuffersAreNotStaged(t *testing.T) {
	batches := mustRead(t, Block("UInt64", 1<<16, make([]byte, 1<<19)))
	var addresses []uintptr
	w, err := native.NewWriter(writerFunc(func(b []byte) { addresses = append(addresses, kernel.Address(b)) }),
		batches[0].Schema())
	require.NoError(t, WriteAll(w, err, batches...))
	assert.Contains(t, addresses, kernel.Address(batches[0].Column(0).Data().Buffers()[1].Bytes()))
}

func TestAllocationsDoNotGrowWithRows(t *testing.T) {
	allocations := func(rows int) float64 {
		data := Repeated(t, "sparse.native", rows)
		return testing.AllocsPerRun(5, func() {
			r, err := native.NewReader(bytes.NewReader(data), native.WithReuse())
			require.NoError(t, err)
			defer r.Release()
			w, err := native.NewWriter(io.Discard, r.Schema())
			require.True(t, r.Next())
			require.NoError(t, WriteAll(w, err, r.RecordBatch()))
		})
	}
	assert.Less(t, allocations(40000)-allocations(4000), 500.0)
}

func FuzzTextForms(f *testing.F) {
	targets := strings.Split(
		"Int8|UInt256|Decimal(9, 2)|Decimal(76, 20)|Float32|BFloat16|Bool|Date|Date32|DateTime('Europe/Berlin')|"+
			"DateTime64(9)|Time64(3)|"+
			"UUID|IPv4|IPv6|Enum8('a' = 1)|FixedString(2)|JSON|JSON(a Map(Array(Int8), Variant(Date, Int8)), b "+
			"Tuple(x Nullable(Float64)), SKIP c)",
		"|",
	)
	for i, seed := range []string{"-1.5e1", "2024-01-15T10:30:00.5+01:00", "-100:00:00.1", "::1.2.3.4",
		`{"a":{"[1]":1},"b":{"x":"nan"},"d":[{"e":[1,"2020-01-01"]}]}`} {
		f.Add(uint8(4*i+2), seed)
	}
	f.Fuzz(func(t *testing.T, target uint8, text string) {
		builder := array.NewStringBuilder(Allocator(t))
		defer builder.Release()
		builder.Append(strings.ToValidUTF8(text, "?"))
		values := builder.NewArray()
		defer values.Release()
		batch := Batch(values, false)
		defer batch.Release()
		data, err := write(t, []arrow.RecordBatch{batch},
			native.WithStructure(Structure(t, "c "+targets[int(target)%len(targets)])))
		if err == nil {
			batches := mustRead(t, data, as(t, "JSON=struct"))
			RequireSameValues(t, batches, mustRead(t, mustWrite(t, batches), as(t, "JSON=struct")))
		}
	})
}
