package typemap_test

import (
	"io"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/typemap"
)

// spellings are types as they may be typed, and as ClickHouse 26.7 prints them.
var spellings = map[string]string{
	"Decimal":           "Decimal(10, 0)",
	"numeric(5)":        "Decimal(5, 0)",
	"decimal32(2)":      "Decimal(9, 2)",
	"DateTime64":        "DateTime64(3)",
	"DateTime(3,'UTC')": "DateTime64(3, 'UTC')",
	"DateTime(0)":       "DateTime",
	"DateTime32('UTC')": "DateTime('UTC')",
	"TIMESTAMP(6)":      "DateTime64(6)",
	"Time(3)":           "Time64(3)",
	"Enum('a','b')":     "Enum8('a' = 1, 'b' = 2)",
	"Enum('a'=300,'b')": "Enum16('a' = 300, 'b' = 301)",
	`Enum8('a''b\x41\q\%\"\N\/' = +1, ''=-1)`: `Enum8('' = -1, 'a\'bA\\q\\%"/' = 1)`,
	"VARCHAR(255)":                  "String",
	"national character varying(3)": "String",
	"INT(11) UNSIGNED":              "UInt32",
	"DOUBLE PRECISION":              "Float64",
	"BINARY(3)":                     "FixedString(3)",
	"Tuple":                         "Tuple()",
	"Tuple(a UInt8,)":               "Tuple(a UInt8)",
	"Tuple(String Int8)":            "Tuple(String Int8)",
	"Tuple(\"a b\" bool, `1` Date, `select` Int8, `é` Int8, `q\\`` Int8)": "" +
		"Tuple(`a b` Bool, `1` Date, `select` Int8, `é` Int8, `q\\`` Int8)",
	"Array( /* note */\n\tInt8 )": "Array(Int8)",
	"Variant(UUID,UInt8,UInt16,Int8,Int128,IPv4,IPv4,Nothing)": "" +
		"Variant(IPv4, Int128, Int8, UInt16, UInt8, UUID)",
	"Dynamic(max_types = 32)": "Dynamic",
	"Dynamic(max_types = 3)":  "Dynamic(max_types=3)",
	"json()":                  "JSON",
	"JSON(z Int8, a.b UInt8, SKIP x.y, SKIP REGEXP '^a\\\\d', " +
		"max_dynamic_paths=5, max_dynamic_paths UInt8, `skip` Int8)": "" +
		"JSON(max_dynamic_paths=5, `a.b` UInt8, max_dynamic_paths UInt8, `skip` Int8, z Int8, " +
		"SKIP `x.y`, SKIP REGEXP '^a\\\\d')",
	"QBit(Float32,16,16)": "QBit(Float32, 16)",
	"QBit(Float32,16,8)":  "QBit(Float32, 16, 8)",
	"GEOMETRY":            "Geometry",
	"SimpleAggregateFunction(groupUniqArrayArray(10),Array(String))": "" +
		"SimpleAggregateFunction(groupUniqArrayArray(10), Array(String))",
	"AggregateFunction(1,sumMapFiltered([1,-2]),Array(Int8),Array(UInt8))": "" +
		"AggregateFunction(1, sumMapFiltered([1, -2]), Array(Int8), Array(UInt8))",
	"AggregateFunction(f(0.5,'x',true,NULL))": "AggregateFunction(f(0.5, 'x', true, NULL))",
}

func TestSpellings(t *testing.T) {
	for typed, canonical := range spellings {
		parsed, err := typemap.Parse(typed)
		require.NoError(t, err)
		assert.Equal(t, canonical, parsed.String())

		encoded, err := parsed.AppendBinary(nil)
		require.NoError(t, err)
		decoded, n, err := typemap.ParseBinary(append(encoded, 0xff))
		require.NoError(t, err)
		assert.Equal(t, canonical, decoded.String())
		assert.Len(t, encoded, n)
		for cut := range encoded {
			_, _, err := typemap.ParseBinary(encoded[:cut])
			assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
		}
	}
}

func TestBadTypes(t *testing.T) {
	for typed, message := range map[string]string{
		"":                            "expected a type",
		"string":                      "ClickHouse spells it String",
		"Array(Int8":                  `at the end: expected ")"`,
		"Array(Nope)":                 "at position 7",
		"Int8 x":                      "expected the end",
		"Enum8('a":                    "not closed",
		"Enum8('a'=300)":              "does not fit Enum8",
		"Enum8('a'=1,'b'=1)":          "appears twice",
		"Decimal(77,0)":               "precision of 1 to 76",
		"FixedString(0)":              "size of 1",
		"Time64(3,'UTC')":             "no time zone",
		"Nullable(Array(Int8))":       "Nullable needs",
		"LowCardinality(Decimal)":     "LowCardinality needs",
		"Map(Nullable(String),UInt8)": "not Nullable",
		"Variant(Nullable(String))":   "cannot hold",
		"Tuple(a UInt8, String)":      "a name for every field",
		"Tuple(a UInt8, a String)":    "appears twice",
		"QBit(Float32,12,4)":          "multiple of 8",
		strings.Repeat("Array(", 1e6): "nest more than 1000",
	} {
		_, err := typemap.Parse(typed)
		assert.ErrorContains(t, err, message, "%.40s", typed)
	}
}

const showCreate = "CREATE TABLE db.`my (t)`\n(\n    `id` UInt64 CODEC(Delta(8), ZSTD(1)),\n" +
	"    `a b` Nullable(String) DEFAULT concat('),', 'x') COMMENT 'it\\'s' TTL d + toIntervalDay(1),\n" +
	"    `twice` UInt64 MATERIALIZED id * 2,\n    `n.k` Array(Date) DEFAULT [],\n    index Int8,\n" +
	"    INDEX date id TYPE minmax GRANULARITY 1,\n" +
	"    PROJECTION p\n    (\n        SELECT id, count()\n        GROUP BY id\n    ),\n" +
	"    CONSTRAINT c CHECK id > 0\n)\nENGINE = MergeTree\nORDER BY id"

func TestStructuresAsPeoplePasteThem(t *testing.T) {
	want := Structure(t, "id UInt64, `a b` Nullable(String), `n.k` Array(Date), index Int8")
	require.Len(t, want, 4)
	list := showCreate[strings.Index(showCreate, "\n("):strings.LastIndex(showCreate, "\nENGINE")]
	for _, pasted := range []string{
		showCreate, list, strings.Trim(list, "\n()"),
		strings.ReplaceAll(showCreate, "\n", "\r\n"),
		strings.NewReplacer("\n", `\n`, `\`, `\\`, "'", `\'`).Replace(showCreate) + "\n",
		"\uFEFF id\u00a0BIGINT UNSIGNED NOT NULL, -- the key\n \"a b\" text NULL,n.k Array( date ),index TINYINT,",
	} {
		assert.Equal(t, want, Structure(t, pasted), pasted)
	}
	for pasted, message := range map[string]string{
		"": "expected columns", "id": "expected a type", "a Int8 b Int8": "expected a comma", "(a Int8": `expected ")"`,
	} {
		_, err := typemap.ParseStructure(pasted)
		assert.ErrorContains(t, err, message)
	}
}

func fieldOf(t *testing.T, typeName string, overrides ...string) (arrow.Field, error) {
	t.Helper()
	schema, err := typemap.Mapping{Overrides: Overrides(t, overrides...)}.Schema(Structure(t, "c "+typeName))
	if err != nil {
		return arrow.Field{}, err
	}
	return schema.Field(0), nil
}

func TestMapping(t *testing.T) {
	for _, c := range [][]string{
		{"BFloat16", "float32"},
		{"Int128", "extension<clickhouse.int128>"},
		{"Decimal(9, 2)", "decimal(9, 2)"},
		{"Decimal(39, 2)", "decimal256(39, 2)"},
		{"Date", "date32"},
		{"DateTime", "timestamp[s, tz=UTC]"},
		{"DateTime64(4, 'Fixed/UTC+03:00:00')", "timestamp[us, tz=+03:00]"},
		{"Time64(1)", "duration[ms]"},
		{"IntervalWeek", "duration[s]"},
		{"IntervalYear", "month_day_nano_interval"},
		{"Enum8('a' = 1)", "dictionary<values=utf8, indices=int32, ordered=false>"},
		{`Enum8('\xff' = 1)`, "dictionary<values=binary, indices=int32, ordered=false>"},
		{"Nested(a Int8)", "large_list<item: struct<a: int8>>"},
		{"Tuple(Int8, Nullable(Int8))", "struct<1: int8, 2: int8 nullable>"},
		{"Map(Nothing, Int8)", "large_list<item: struct<key: null nullable, value: int8>>"},
		{"QBit(Int8, 3)", "fixed_size_list<item: int8>[3]"},
		{"Ring", "extension<geoarrow.linestring>"},
		{"Array(String)", "list<item: binary>", "c=bytes", "Array=list32"},
		{"String", "utf8", "c=text", "String=bytes"},
		{"DateTime64(7)", "timestamp[us, tz=UTC]", " DateTime64 = US "},
		{"UInt128", "decimal(38, 0)", "c=decimal(38)"},
		{"LowCardinality(String)", "utf8", "type:LowCardinality=plain", "UUID=text"},
		{"Dynamic", "dense_union<Enum8('=' = 1): type=dictionary<values=utf8, indices=int32, ordered=false>=0, " +
			"NULL: type=null, nullable=1>", "c=Variant(Enum8('='=1))"},
	} {
		field, err := fieldOf(t, c[0], c[2:]...)
		require.NoError(t, err)
		assert.Equal(t, c[1], field.Type.String())
		back, err := typemap.Infer(field)
		require.NoError(t, err)
		assert.Equal(t, Structure(t, "c "+c[0])[0].Type, back)
	}
}

func TestBadOverrides(t *testing.T) {
	for override, message := range map[string]string{
		"x=bytes": "no column or type family", "c=bytes": "Int8 has no such form",
		"Int8=text": "has no such form", "string=bytes": "spells it String",
	} {
		_, err := fieldOf(t, "Int8", override)
		require.ErrorContains(t, err, message)
	}
	for override, message := range map[string]string{
		"c": "NAME=FORM", "c=blob": "the forms are", "c=decimal(9,2)": "one precision",
	} {
		_, err := typemap.ParseOverride(override)
		assert.ErrorContains(t, err, message)
	}
}

func TestStaleMetadataIsNotTrusted(t *testing.T) {
	for _, c := range []struct {
		was      string
		now      arrow.DataType
		nullable bool
		want     string
	}{
		{"UInt8", arrow.PrimitiveTypes.Int64, false, "Int64"},
		{"IPv4", arrow.BinaryTypes.String, false, "String"},
		{"Enum8('a' = 1)", arrow.BinaryTypes.String, false, "String"},
		{"DateTime('UTC')", arrow.FixedWidthTypes.Timestamp_ms, false, "DateTime64(3, 'UTC')"},
		{"Date", arrow.FixedWidthTypes.Date32, true, "Nullable(Date)"},
		{"Array(Date)", arrow.ListOf(arrow.FixedWidthTypes.Date32), true, "Array(Date)"},
	} {
		field, err := fieldOf(t, c.was)
		require.NoError(t, err)
		field.Type, field.Nullable = c.now, c.nullable
		inferred, err := typemap.Infer(field)
		require.NoError(t, err)
		assert.Equal(t, c.want, inferred.String())
	}
}

func requireStable(t *testing.T, parsed *typemap.Type) {
	t.Helper()
	again, err := typemap.Parse(parsed.Text())
	require.NoError(t, err)
	require.Equal(t, parsed.String(), again.String())
	_, err = typemap.Mapping{}.Schema([]typemap.Column{{Name: "c", Type: parsed}})
	require.NoError(t, err)
}

func FuzzParse(f *testing.F) {
	f.Add("AggregateFunction(f(1,,))")
	f.Add("AggregateFunction(f(`\xff`))")
	f.Add("AggregateFunction(f('a' 'b'))")
	for typed := range spellings {
		f.Add(typed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		if parsed, err := typemap.Parse(s); err == nil {
			requireStable(t, parsed)
			_, _ = parsed.AppendBinary(nil)
		}
	})
}

func FuzzParseStructure(f *testing.F) {
	f.Add(showCreate)
	f.Add("a Int8 NULL, b.c Tuple(x String)")
	f.Fuzz(func(t *testing.T, s string) {
		columns, _ := typemap.ParseStructure(s)
		for _, c := range columns {
			requireStable(t, c.Type)
		}
	})
}

func FuzzParseBinary(f *testing.F) {
	for _, canonical := range spellings {
		encoded, err := Structure(f, "c "+canonical)[0].Type.AppendBinary(nil)
		require.NoError(f, err)
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if parsed, _, err := typemap.ParseBinary(data); err == nil {
			requireStable(t, parsed)
		}
	})
}
