package convert_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/convert"
	. "github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/typemap"
)

var (
	text   = arrow.BinaryTypes.String
	long   = arrow.PrimitiveTypes.Int64
	double = arrow.PrimitiveTypes.Float64
	nanos  = &arrow.TimestampType{Unit: arrow.Nanosecond}
	mills  = &arrow.Decimal128Type{Precision: 20, Scale: 3}
)

type options = convert.EncodeOptions

func recast(
	t *testing.T, batch arrow.RecordBatch, target string, mapping typemap.Mapping, o options,
) (arrow.RecordBatch, error) {
	t.Helper()
	src, err := array.NewRecordReader(batch.Schema(), []arrow.RecordBatch{batch})
	require.NoError(t, err)
	defer src.Release()
	r, err := convert.Recast(src, Structure(t, "c "+target), mapping, Allocator(t), o)
	batches, err := Collect(t, r, err)
	if err != nil {
		return nil, err
	}
	return batches[0], nil
}

// typed returns a column of one value, as a reader in the given zone gives it under the overrides.
func typed(t *testing.T, typeName, value, zone string, overrides ...string) arrow.RecordBatch {
	t.Helper()
	quoted, err := json.Marshal([]string{value})
	require.NoError(t, err)
	mapping := typemap.Mapping{Zone: zone, Overrides: Overrides(t, overrides...)}
	batch, err := recast(t, Batch(Array(t, text, string(quoted)), false), typeName, mapping, options{})
	require.NoError(t, err)
	return batch
}

// cast returns the values as text, with | between them and without quotes.
func cast(t *testing.T, batch arrow.RecordBatch, target string, o options) (string, error) {
	t.Helper()
	result, err := recast(t, batch, target, typemap.Mapping{}, o)
	if err != nil {
		return "", err
	}
	texts, err := convert.Text(result)
	require.NoError(t, err)
	return strings.ReplaceAll(strings.Join(texts[0], "|"), `"`, ""), nil
}

// check takes a want that starts with ! for a part of the error.
func check(t *testing.T, batch arrow.RecordBatch, target, want string, o options) {
	t.Helper()
	got, err := cast(t, batch, target, o)
	if message, fails := strings.CutPrefix(want, "!"); fails {
		assert.ErrorContains(t, err, message, "%s as %s gave %s", batch.Schema().Field(0), target, got)
	} else if assert.NoError(t, err) {
		assert.Equal(t, want, got, "%s as %s", batch.Schema().Field(0), target)
	}
}

func TestTextAndDatesTakeTheTargetsZone(t *testing.T) {
	const noon, midnight = "2024-03-05 12:00:00", "2024-03-05 00:00:00"
	for _, recorded := range []string{"", "America/Lima"} {
		for _, c := range [][]string{
			{"String", noon, "DateTime", noon},
			{"String", noon, "DateTime64(1, 'Europe/Berlin')", noon + ".0"},
			{"String", noon + "Z", "DateTime", "2024-03-05 20:00:00"},
			{"LowCardinality(Nullable(String))", noon, "LowCardinality(Nullable(DateTime))", noon},
			{"Array(String)", `["` + noon + `"]`, "Array(DateTime)", "[" + noon + "]"},
			{"String", `{"a":"` + noon + `"}`, "JSON(a DateTime)", "{a:" + noon + "}"},
			{"Date", "2024-03-05", "DateTime", midnight},
			{"Date", "2024-03-05", "DateTime", midnight, "c=integer"},
			{"Date", "2024-03-05", "DateTime", midnight, "c=text"},
			{"Date32", "2018-11-04", "DateTime64(0, 'America/Sao_Paulo')", "2018-11-04 01:00:00"},
			{"Date32", "1960-01-01", "DateTime", "!does not fit DateTime"},
			{"Map(String, Date)", `{"k":"2024-03-05"}`, "Map(String, Nullable(DateTime))", "{k:" + midnight + "}"},
			{"DateTime", "2024-03-04 16:00:00Z", "Date", "2024-03-05"},
			{"DateTime", "2024-03-04 16:00:00Z", "Date", "2024-03-05", "c=integer"},
			{"DateTime", "2024-03-04 16:00:00Z", "String", midnight},
			{"DateTime", "2024-03-05 00:00:00Z", "Date", "!2024-03-05 08:00:00 CST is too precise for Date"},
			{"DateTime('Asia/Tokyo')", midnight, "Date32", "2024-03-05"},
			{"DateTime('America/Sao_Paulo')", "2018-11-04 01:00:00", "Date", "2018-11-04"},

			// Our own text stands for an instant.
			{"DateTime", noon + "Z", "DateTime('UTC')", noon, "c=text"},
			{"DateTime('Asia/Tokyo')", noon, "DateTime64(0)", "2024-03-05 11:00:00", "c=text"},
			{"Tuple(a DateTime('Asia/Tokyo'))", `["` + noon + `"]`, "JSON", "{a:2024-03-05 11:00:00}"},
			{"JSON(a DateTime)", `{"a":"` + noon + `Z"}`, "JSON(a DateTime('UTC'))", "{a:" + noon + "}"},
		} {
			check(t, typed(t, c[0], c[1], recorded, c[4:]...), c[2], c[3], options{Zone: "Asia/Shanghai"})
		}
	}
}

func TestTheRepeatedHourComesBackFromText(t *testing.T) {
	const second = "2024-10-27 01:30:00" // in UTC; Berlin's clocks show 02:30 again
	check(t, typed(t, "DateTime", second+"Z", "Europe/Berlin", "c=text"), "DateTime('UTC')", second, options{})
	object := typed(t, "JSON(a DateTime)", `{"a":"`+second+`Z","b":"`+second+`Z"}`, "Europe/Berlin")
	check(t, object, "JSON(a DateTime('UTC'))", "{a:"+second+",b:2024-10-27 02:30:00}", options{Zone: "Europe/Berlin"})
}

func TestWireLikeFormsKeepTheirMeaning(t *testing.T) {
	const id, sizes = "61f0c404-5cb3-11e7-907b-a6006ad3dba0", "Enum8('s' = 1, 'l' = 2)"
	for _, c := range [][5]string{
		{"Date", "2024-03-05", "integer", "Date32", "2024-03-05"},
		{"Date", "2024-03-05", "integer", "String", "2024-03-05"},
		{"Date", "2024-03-05", "integer", "Dynamic", "2024-03-05"},
		{"Date", "2024-03-05", "integer", "Variant(Date, UInt16)", "2024-03-05"},
		{"Date", "2024-03-05", "integer", "Float64", "!cannot be written"},
		{"Date", "1970-01-02", "integer", sizes, "!cannot be written"},
		{"Date", "2024-03-05", "integer", "UInt32", "19787"}, // as ClickHouse casts it
		{"DateTime", "2024-03-05 00:00:01", "integer", "DateTime64(3)", "2024-03-05 00:00:01.000"},
		{"DateTime", "2024-03-05 00:00:01", "integer", "IPv4", "!cannot be written"},
		{"DateTime64(3)", "1970-01-01 00:00:01", "integer", "DateTime", "1970-01-01 00:00:01"},
		{"DateTime64(3)", "1970-01-01 00:00:01", "integer", "Int64", "!cannot be written"},
		{"DateTime64(7)", "2290-01-01 00:00:00", "integer", "DateTime64(0)", "2290-01-01 00:00:00"},
		{"IntervalHour", "2", "integer", "IntervalMinute", "120"},
		{"IPv4", "1.2.3.4", "integer", "DateTime", "!cannot be written"},
		{"IPv4", "1.2.3.4", "integer", "IPv6", "::ffff:1.2.3.4"},
		{"IPv4", "1.2.3.4", "integer", "String", "1.2.3.4"},
		{sizes, "s", "integer", "Enum8('l' = 1, 's' = 2)", "s"},
		{sizes, "s", "integer", "Enum8('x' = 1)", `!"s" is not a valid`},
		{sizes, "s", "integer", "LowCardinality(String)", "s"},
		{"Enum8('7' = 1)", "7", "integer", "Int64", "1"},
		{"Enum8('7' = 1)", "7", "plain", "Int64", "1"},
		{"Decimal(38, 2)", "1.5", "bytes", "Decimal(38, 4)", "1.5"},
		{"Decimal(38, 2)", "3", "bytes", "Int128", "3"},
		{"Decimal(38, 2)", "1.5", "bytes", "Float64", "1.5"},
		{"Decimal(38, 2)", "1.5", "bytes", "String", "1.5"},
		{"Decimal(38, 2)", "1.5", "bytes", "UUID", "!cannot be written"},
		{"Decimal(38, 2)", "1.5", "bytes", "FixedString(16)", "!cannot be written"},
		{"Int128", "-1", "bytes", "UInt128", "!-1 does not fit UInt128"},
		{"Int128", "-1", "bytes", "Int8", "-1"},
		{"UUID", id, "bytes", "String", id},
		{"UUID", id, "bytes", "IPv6", "!cannot be written"},
		{"IPv6", "::1", "bytes", "UInt128", "!cannot be written"},
		{"Array(Nullable(Date))", `["2024-03-05",null]`, "integer", "Array(Nullable(Date32))", "[2024-03-05,null]"},
		{"Tuple(a Date, b UInt16)", `["1970-01-02",1]`, "integer", "Tuple(b String, a String)", "{b:1,a:1970-01-02}"},
		{"Tuple(a Date)", `["1970-01-02"]`, "integer", "JSON", "{a:1970-01-02}"},
		{"Map(Date, Date)", `{"1970-01-02":"1970-01-03"}`, "integer", "Map(String, Date32)", "{1970-01-02:1970-01-03}"},
	} {
		check(t, typed(t, c[0], c[1], "", "c="+c[2]), c[3], c[4], options{})
	}
}

func TestCastsOfOtherToolsColumns(t *testing.T) {
	pair := arrow.StructOf(arrow.Field{Name: "B", Type: long, Nullable: true}, arrow.Field{Name: "a", Type: text})
	for _, c := range []struct {
		from                 arrow.DataType
		values, target, want string
	}{
		{double, `[0.3333333333333333, 1e-60]`, "Float32", "0.33333334|0.0"},
		{double, `[1e39]`, "Float32", "!does not fit Float32"},
		{mills, `["1234567.891"]`, "Float32", "1234567.9"},
		{mills, `["0.100", "12345678901234567.891"]`, "Float64", "0.1|12345678901234568.0"},
		{long, `[9007199254740993]`, "Float64", "!WithRound"},
		{double, `[3, -9007199254740994, null]`, "Nullable(Int64)", "3|-9007199254740994|null"},
		{double, `[9223372036854775808]`, "Int64", "!does not fit"},
		{double, `[1, 0]`, "Bool", "true|false"},
		{double, `[2, 1e21, 1e-7]`, "String", "2|1e21|1e-7"},
		{long, `[1700000000]`, "DateTime", "2023-11-14 22:13:20"},
		{long, `[1700000000]`, "DateTime64(3)", "2023-11-14 22:13:20.000"},
		{double, `[1700000000.5]`, "DateTime64(3)", "2023-11-14 22:13:20.500"},
		{long, `[1700000000123]`, "DateTime", "!the unit of the numbers is unknown"},
		{long, `[1700000000123]`, "DateTime64(3)", "!the unit of the numbers is unknown"},
		{long, `[19000]`, "Date32", "2022-01-08"},
		{long, `[20240305]`, "Date32", "!the unit of the numbers is unknown"},
		{long, `[1]`, "Time", "!the unit of the numbers is unknown"},
		{long, `[16909060]`, "IPv4", "1.2.3.4"},
		{text, `["20240305", "2024/03/05"]`, "Date", "2024-03-05|2024-03-05"},
		{text, `["[1, 2]", "[]"]`, "Array(UInt8)", "[1,2]|[]"},
		{text, `["[1]", "[300]"]`, "Array(UInt8)", `!row 2: "300" does not fit UInt8`},
		{text, `[""]`, "Array(UInt8)", "!is not JSON"},
		{text, `["{\"k\": [1]}"]`, "Map(String, Array(UInt8))", "{k:[1]}"},
		{text, `["{\"b\": 1, \"a\": \"x\"}", "[\"y\", 2]"]`, "Tuple(a String, b UInt8)", "{a:x,b:1}|{a:y,b:2}"},
		{pair, `[{"a": "x", "B": 1}]`, "Tuple(A String, b UInt8)", "{A:x,b:1}"},
		{pair, `[{"a": "x", "B": 1}]`, "Tuple(a String)", `!field "B" does not match`},
		{arrow.Null, `[null]`, "Nullable(DateTime)", "null"},
		{arrow.Null, `[null]`, "LowCardinality(Nullable(String))", "null"},
		{arrow.Null, `[null]`, "UInt8", "!WithNullAsDefault"},
		{arrow.ListOf(arrow.Null), `[[]]`, "Array(UInt8)", "[]"},
	} {
		check(t, Batch(Array(t, c.from, c.values), true), c.target, c.want, options{})
	}
}

func TestRound(t *testing.T) {
	huge := &arrow.Decimal256Type{Precision: 60, Scale: 3}
	for _, c := range []struct {
		from                 arrow.DataType
		values, target, want string
	}{
		{double, `[0.30000000000000004, -0.125]`, "Decimal(18, 2)", "0.3|-0.13"},
		{double, `[2.5, -2.5, 2.4]`, "Int8", "3|-3|2"},
		{long, `[16777217]`, "Float32", "16777216.0"},
		{mills, `["0.125", "-0.125", "0.124"]`, "Decimal(5, 2)", "0.13|-0.13|0.12"},
		{mills, `["999.994", "-999.994"]`, "Decimal(5, 2)", "999.99|-999.99"},
		{mills, `["0.001", "999.995"]`, "Decimal(5, 2)", "!999.995 does not fit"},
		{huge, `["0.125", "-0.125", "-0.124"]`, "Decimal(50, 2)", "0.13|-0.13|-0.12"},
		{nanos, `[999999999, -1]`, "DateTime64(3)", "1970-01-01 00:00:00.999|1969-12-31 23:59:59.999"},
		{nanos, `[4294967295999999999]`, "DateTime", "2106-02-07 06:28:15"},
		{&arrow.TimestampType{TimeZone: "+09:00"}, `["2024-03-04T15:00:01Z"]`, "Date", "2024-03-05"},
		{arrow.FixedWidthTypes.Duration_ms, `[1999, -1999]`, "Time", "00:00:01|-00:00:01"},
		{text, `["[1.005]"]`, "Array(Decimal(9, 2))", "[1.01]"},
	} {
		batch := Batch(Array(t, c.from, c.values), true)
		_, err := cast(t, batch, c.target, options{})
		require.ErrorAs(t, err, new(*typemap.ValueError), c.values)
		check(t, batch, c.target, c.want, options{Round: true})
	}
	_, err := cast(t, Batch(Array(t, nanos, `[1]`), true), "DateTime64(3)", options{})
	assert.ErrorIs(t, err, typemap.Hint{Option: "WithRound"})
}

func TestNullAsDefault(t *testing.T) {
	const signs = "Enum8('minus' = -1, 'zero' = 0)"
	labels := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: text}
	pair := arrow.StructOf(arrow.Field{Name: "e", Type: labels}, arrow.Field{Name: "n", Type: long})
	for _, c := range []struct {
		from                 arrow.DataType
		values, target, want string
	}{
		{text, `["a", null]`, "String", "a|"},
		{labels, `["a", null]`, "LowCardinality(String)", "a|"},
		{labels, `["zero", null]`, signs, "zero|minus"},
		{long, `[0, null]`, signs, "zero|minus"},
		{arrow.FixedWidthTypes.Date32, `[null]`, "DateTime('Asia/Tokyo')", "1970-01-01 09:00:00"},
		{arrow.ListOf(long), `[[1, null], null]`, "Array(UInt8)", "[1,0]|[]"},
		{pair, `[{"e": "zero", "n": 1}, null]`, "Tuple(e " + signs + ", n Int8)", "{e:zero,n:1}|{e:minus,n:0}"},
		{text, `[null]`, "JSON(a UInt8)", "{a:0}"},
		{arrow.Null, `[null]`, signs, "minus"},
		{arrow.Null, `[null]`, "LowCardinality(String)", ""},
		{arrow.Null, `[null]`, "Tuple(Map(String, UInt8), Nullable(UUID))", "[{},null]"},
		{arrow.Null, `[null]`, "Tuple(QBit(Int8, 2), Point)", "[[0,0],[0.0,0.0]]"},
	} {
		batch := Batch(Array(t, c.from, c.values), true)
		check(t, batch, c.target, "!NULL does not fit", options{})
		check(t, batch, c.target, c.want, options{NullAsDefault: true})
	}

	// What lies under a NULL is not its default.
	hidden := Array(t, long, `[7]`).Data()
	nulls := Array(t, long, `[null]`).Data()
	buffers := append(nulls.Buffers()[:1:1], hidden.Buffers()[1])
	masked := array.MakeFromData(array.NewData(long, 1, buffers, nil, 1, 0))
	check(t, Batch(masked, true), "Int64", "0", options{NullAsDefault: true})
}

func TestAStructThatLacksAField(t *testing.T) {
	var notices []string
	batch := Batch(Array(t, arrow.StructOf(arrow.Field{Name: "b", Type: long}), `[{"b": 1}]`), false)
	check(t, batch, "Tuple(a Nullable(String), b Int8, z Enum8('x' = 5))", "{a:null,b:1,z:x}",
		options{Notify: func(notice string) { notices = append(notices, notice) }})
	assert.Equal(t, []string{
		`the input lacks the field "a" of column "c", so it gets NULL`,
		`the input lacks the field "z" of column "c", so it gets the default of its type`,
	}, notices)
	check(t, batch, "Tuple(Int8, Int8)", "!do not match", options{})
}

func TestValueErrorHasTheValueAndTheType(t *testing.T) {
	_, err := cast(t, Batch(Array(t, long, `[1, 300]`), false), "UInt8", options{})
	assert.Equal(t, &typemap.Error{
		Column: "c", Row: 2, Err: &typemap.ValueError{Value: "300", Type: "UInt8", Reason: "does not fit"},
	}, err)
}

func TestYearsThatClickHouseLacksAreRefused(t *testing.T) {
	date, micros := arrow.FixedWidthTypes.Date32, &arrow.TimestampType{Unit: arrow.Microsecond}
	const advice = "; ClickHouse's years are 0 to 9999"
	for _, c := range []struct {
		dt                  arrow.DataType
		value, target, want string
	}{
		{date, "2147483647", "Date32", "!infinity does not fit Date32" + advice},
		{date, "-2147483647", "DateTime64(3, 'Asia/Tokyo')", "!-infinity does not fit"},
		{date, "2147483647", "String", "!infinity does not fit"},
		{date, "2932897", "Date32", "!10000-01-01 does not fit"},
		{date, "2932896", "Date32", "9999-12-31"},
		{date, "-719162", "Date32", "0001-01-01"},
		{micros, `"9223372036854775807"`, "DateTime64(6)", "!infinity does not fit DateTime64(6)" + advice},
		{micros, `"-9223372036854775807"`, "DateTime64(3)", "!-infinity does not fit"},
		{micros, `"9223372036854775807"`, "Date32", "!infinity does not fit"},
		{micros, `"9223372036854775807"`, "Dynamic", "!infinity does not fit"},
		{micros, `"253402318799000000"`, "DateTime64(0, 'EST')", "9999-12-31 23:59:59"},
	} {
		counts := Array(t, long, "["+c.value+"]").Data()
		data := array.NewData(c.dt, 1, counts.Buffers(), nil, 0, 0) // a date reads the lower half
		values := array.MakeFromData(data)
		check(t, Batch(values, false), c.target, c.want, options{Round: true})
		values.Release()
		data.Release()
	}
}
