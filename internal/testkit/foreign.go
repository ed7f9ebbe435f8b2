package testkit

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/stretchr/testify/require"
)

// ForeignArray is an Arrow array of a kind that our readers do not make.
type ForeignArray struct {
	Values   arrow.Array
	Nullable bool
	// Type and Text are the ClickHouse type and the TSV, with | between rows, that it stands for.
	Type, Text string
}

// ForeignArrays returns three rows of every Arrow type that our readers do not make.
func ForeignArrays(t testing.TB) []ForeignArray {
	t.Helper()
	text, small, fixed := arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int8, arrow.FixedWidthTypes
	members := []arrow.Field{
		{Name: "n", Type: small, Nullable: true}, {Name: "s", Type: text}, {Name: "m", Type: small},
	}
	dictionary := func(index, values arrow.DataType, indexes, entries string) arrow.Array {
		dt := &arrow.DictionaryType{IndexType: index, ValueType: values}
		return array.NewDictionaryArray(dt, Array(t, index, indexes), Array(t, values, entries))
	}
	json, err := extensions.NewJSONType(arrow.BinaryTypes.LargeString)
	require.NoError(t, err)
	opaque := extensions.NewOpaqueType(small, "name", "vendor")
	inner := array.NewSlice(Array(t, arrow.ListOfNonNullable(text), `[["x"], ["a"], [], ["b", "c"]]`), 1, 4)
	fields := []arrow.Field{{Name: "l", Type: inner.DataType()}}
	slicedInside, err := array.NewStructArrayWithFields([]arrow.Array{inner}, fields)
	require.NoError(t, err)
	const unions, long = `[[9, "a"], [5, null], [3, 7]]`, "more than twelve bytes"

	return []ForeignArray{
		{Array(t, arrow.Null, `[null, null, null]`), true, "Nullable(Nothing)", `\N|\N|\N`},
		{Array(t, fixed.Boolean, `[true, null, false]`), true, "Nullable(Bool)", `true|\N|false`},
		{Array(t, fixed.Float16, `[1.5, -2, 0]`), false, "Float32", `1.5|-2|0`},
		{Array(t, arrow.BinaryTypes.LargeString, `["a", "", "é"]`), false, "String", `a||é`},
		{Array(t, arrow.BinaryTypes.LargeBinary, `["YQ==", null, ""]`), true, "Nullable(String)", `a|\N|`},
		{Array(t, arrow.BinaryTypes.StringView, `["a", null, "`+long+`"]`), true, "Nullable(String)", `a|\N|` + long},
		{Array(t, arrow.BinaryTypes.BinaryView, `["YQ==", "", "Yg=="]`), false, "String", `a||b`},
		{
			Array(t, &arrow.Decimal32Type{Precision: 5, Scale: 2}, `["1.5", "-0.01", "0"]`),
			false, "Decimal(5, 2)", `1.5|-0.01|0`,
		},
		{
			Array(t, &arrow.Decimal64Type{Precision: 5, Scale: 2}, `["1.5", "-0.01", "0"]`),
			false, "Decimal(5, 2)", `1.5|-0.01|0`,
		},
		{
			Array(t, &arrow.Decimal128Type{Precision: 3, Scale: -2}, `["1500", "-100", "0"]`),
			false, "Decimal(5, 0)", `1500|-100|0`,
		},
		{
			Array(t, &arrow.Decimal256Type{Precision: 20, Scale: 1}, `["1.5", "-0.1", "0"]`),
			false, "Decimal(20, 1)", `1.5|-0.1|0`,
		},
		{
			Array(t, fixed.Date64, `["1960-01-01", "2024-02-29", "1970-01-01"]`),
			false, "Date32", `1960-01-01|2024-02-29|1970-01-01`,
		},
		{Array(t, fixed.Time32s, `[1, 60, 3600]`), false, "Time", `00:00:01|00:01:00|01:00:00`},
		{Array(t, fixed.Time32ms, `[1, 60, 3600]`), false, "Time64(3)", `00:00:00.001|00:00:00.060|00:00:03.600`},
		{
			Array(t, fixed.Time64ns, `[1, 0, 0]`),
			false, "Time64(9)", `00:00:00.000000001|00:00:00.000000000|00:00:00.000000000`,
		},
		{
			Array(t, &arrow.TimestampType{Unit: arrow.Second}, `[0, 1, -1]`),
			false, "DateTime64(0, 'UTC')", `1970-01-01 00:00:00|1970-01-01 00:00:01|1969-12-31 23:59:59`,
		},
		{
			Array(t, &arrow.TimestampType{TimeZone: "+05:30"}, `[0, 0, 0]`),
			false, "DateTime64(0, 'Fixed/UTC+05:30:00')",
			`1970-01-01 05:30:00|1970-01-01 05:30:00|1970-01-01 05:30:00`,
		},
		{Array(t, fixed.Duration_us, `[1, -2, 3]`), false, "IntervalMicrosecond", `1|-2|3`},
		{
			Array(t, fixed.MonthInterval, `[{"months": 1}, {"months": -2}, null]`),
			true, "Nullable(IntervalMonth)", `1|-2|\N`,
		},
		{
			Array(t, fixed.DayTimeInterval, `[{"days": 1, "milliseconds": 2}, {}, {"days": -1}]`),
			false, "Tuple(days Int32, milliseconds Int32)", `(1,2)|(0,0)|(-1,0)`,
		},
		{
			Array(t, fixed.MonthDayNanoInterval, `[{"months": 1, "days": 2, "nanoseconds": 3}, {}, {}]`),
			false, "Tuple(months Int32, days Int32, nanoseconds Int64)", `(1,2,3)|(0,0,0)|(0,0,0)`,
		},
		{Array(t, arrow.ListOf(small), `[[1, null], [], [2]]`), true, "Array(Nullable(Int8))", `[1,NULL]|[]|[2]`},
		{
			Array(t, arrow.ListViewOfNonNullable(text), `[["a"], [], ["b", "c"]]`),
			false, "Array(String)", `['a']|[]|['b','c']`,
		},
		{
			Array(t, arrow.LargeListViewOf(fixed.Boolean), `[[true], [null], [false]]`),
			false, "Array(Nullable(Bool))", `[true]|[NULL]|[false]`,
		},
		{
			Array(t, arrow.FixedSizeListOfNonNullable(2, small), `[[1, 2], [3, 4], [5, 6]]`),
			false, "Array(Int8)", `[1,2]|[3,4]|[5,6]`,
		},
		{
			Array(t, arrow.MapOf(text, small), `[[{"key": "a", "value": 1}], [], [{"key": "b", "value": null}]]`),
			true, "Map(String, Nullable(Int8))", `{'a':1}|{}|{'b':NULL}`,
		},
		{slicedInside, true, "Tuple(l Array(String))", `(['a'])|([])|(['b','c'])`},
		{Array(t, arrow.StructOf(), `[{}, {}, {}]`), false, "Tuple()", `()|()|()`},
		{
			Array(t, arrow.SparseUnionOf(members, []arrow.UnionTypeCode{5, 9, 3}), unions),
			false, "Variant(Int8, String)", `a|\N|7`,
		},
		{
			Array(t, arrow.DenseUnionOf(members, []arrow.UnionTypeCode{5, 9, 3}), unions),
			false, "Variant(Int8, String)", `a|\N|7`,
		},
		{
			Array(t, arrow.RunEndEncodedOf(arrow.PrimitiveTypes.Int16, text), `["a", "a", null]`),
			true, "Nullable(String)", `a|a|\N`,
		},
		{
			dictionary(arrow.PrimitiveTypes.Uint8, text, `[2, 0, 3]`, `["a", "unused", "a", "b"]`),
			false, "LowCardinality(String)", `a|a|b`,
		},
		{
			dictionary(arrow.PrimitiveTypes.Int64, text, `[1, null, 0]`, `["a", null]`),
			true, "LowCardinality(Nullable(String))", `\N|\N|a`,
		},
		{dictionary(arrow.PrimitiveTypes.Int16, small, `[1, 0, 1]`, `[5, 6]`), false, "Int8", `6|5|6`},
		{
			dictionary(small, arrow.ListOfNonNullable(small), `[1, 0, 1]`, `[[5], []]`),
			false, "Array(Int8)", `[]|[5]|[]`,
		},
		{
			Array(t, extensions.NewUUIDType(), `["61f0c404-5cb3-11e7-907b-a6006ad3dba0", null, null]`),
			true, "Nullable(UUID)", `61f0c404-5cb3-11e7-907b-a6006ad3dba0|\N|\N`,
		},
		{
			array.NewExtensionArrayWithStorage(extensions.NewBool8Type(), Array(t, small, `[0, 1, -7]`)),
			false, "Bool", `false|true|true`,
		},
		{
			array.NewExtensionArrayWithStorage(json, Array(t, json.Storage,
				`["{\"a\": 1}", "{}", " {\"b\": [\"x\"]} "]`)),
			false, "JSON", `{"a":1}|{}|{"b":["x"]}`,
		},
		{array.NewExtensionArrayWithStorage(opaque, Array(t, small, `[1, 2, 3]`)), false, "Int8", `1|2|3`},
	}
}
