package convert_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/convert"
	"github.com/ch-arrow/charrow/internal/layout"
	. "github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/typemap"
)

func TestRecordedOverridesLieBetweenDefaultsAndOverrides(t *testing.T) {
	const pair = "Tuple(d Date, i IPv4, u Int128)"
	batch := typed(t, pair, `["2024-03-05", "1.2.3.4", 7]`, "", "c=text", "Date=text")
	formsOf := func(batch arrow.RecordBatch, defaults, overrides []typemap.Override) string {
		got, err := recast(t, batch, pair, typemap.Mapping{Defaults: defaults, Overrides: overrides}, options{})
		require.NoError(t, err)
		check(t, got, pair, "{d:2024-03-05,i:1.2.3.4,u:7}", options{})
		origin, _ := typemap.OriginOf(got.Schema().Field(0))
		assert.True(t, origin.Fits(got.Column(0).DataType()))
		return got.Column(0).DataType().String()
	}
	assert.Equal(t, "struct<d: utf8, i: utf8, u: utf8>", formsOf(batch, Overrides(t, "c=integer"), nil))
	assert.Equal(t, "struct<d: utf8, i: uint32, u: utf8>", formsOf(batch, nil, Overrides(t, "IPv4=integer")))

	batch = typed(t, pair, `["2024-03-05", "1.2.3.4", 7]`, "", "Date=text")
	assert.Equal(t, "struct<d: utf8, i: uint32, u: utf8>",
		formsOf(batch, Overrides(t, "c=integer", "Int128=bytes"), Overrides(t, "Int128=text")))
}

func TestRecastToWhatAColumnIsCostsNothing(t *testing.T) {
	for _, c := range [][]string{
		{"JSON", `{"a":1}`}, {"Date", "2024-03-05"}, {"Int128", "7", "c=text"}, {"Array(Decimal(9, 2))", "[1.5]"},
		{"Enum8('a' = 1)", "a", "c=integer"}, {"LowCardinality(String)", "a"},
	} {
		batch := typed(t, c[0], c[1], "Asia/Tokyo", c[2:]...)
		got, err := recast(t, batch, c[0], typemap.Mapping{}, options{})
		require.NoError(t, err)
		assert.Same(t, lastBuffer(batch.Column(0).Data()), lastBuffer(got.Column(0).Data()), c[0])
	}
}

func lastBuffer(data arrow.ArrayData) *memory.Buffer {
	if children := data.Children(); len(children) > 0 {
		return lastBuffer(children[0])
	}
	return data.Buffers()[len(data.Buffers())-1]
}

func TestRecastKeepsStringsByDefault(t *testing.T) {
	var batches []arrow.RecordBatch
	for _, json := range []string{`[11111]`, `[22222]`, `[33333]`} {
		batches = append(batches, Batch(Array(t, long, json), false))
	}
	src, err := array.NewRecordReader(batches[0].Schema(), batches)
	require.NoError(t, err)
	r, err := convert.Recast(src, Structure(t, "c String"), typemap.Mapping{}, nil, options{})
	require.NoError(t, err)
	defer r.Release()
	var kept []string
	for r.Next() {
		kept = append(kept, r.RecordBatch().Column(0).(*array.String).Value(0))
	}
	assert.Equal(t, []string{"11111", "22222", "33333"}, kept)
}

func TestDepthLimitHoldsInCasts(t *testing.T) {
	deep := strings.Repeat("Array(", 250) + "UInt8" + strings.Repeat(")", 250)
	value := strings.Repeat("[", 250) + "1" + strings.Repeat("]", 250)
	batch := Batch(Array(t, text, `["`+value+`"]`), false)
	_, err := cast(t, batch, deep, options{})
	require.ErrorAs(t, err, new(*typemap.LimitError))
	check(t, batch, deep, value, options{Layout: layout.Options{Limits: typemap.Limits{Depth: 300}}})
}

func schemaOf(t *testing.T, structure string) *arrow.Schema {
	t.Helper()
	schema, err := typemap.Mapping{}.Schema(Structure(t, structure))
	require.NoError(t, err)
	return schema
}

func TestMatch(t *testing.T) {
	for _, c := range [][3]string{
		{"B Int8, ID Int8", "id Int8, absent Int8, b Int8", "id<ID b<B"},
		{"id Int8, ID Int8", "ID Int8, id Int8", "ID<ID id<id"},
		{"ID Int8", "id Int8, Id Int8", `!it could mean "id" or "Id"`},
		{"ID Int8, id Int8", "id Int8", `!column "ID": the target has no such column; another of the input is meant`},
		{"x Int8", "id Int8", `!column "x": the target has no such column`},
		{"N Array(Tuple(b Int8, a Int8))", "n.a Array(Int8), n.b Array(Int8), n.c Array(Int8)", "n.a<N.a n.b<N.b"},
		{"n Array(Tuple(a Int8, x Int8))", "`n.a` Array(Int8)", `!column "n.x": the target has no such column`},
		{"n Array(Tuple(a Int8))", "n Nested(a Int8), `n.a` Array(Int8)", "n<n"},
		{"`n.b` Array(Int8), `n.a` Array(Int8)", "n Nested(a Int8, b Int8)", "n.a<n.a n.b<n.b"},
	} {
		schema := schemaOf(t, c[0])
		pairs, err := convert.Match(schema, Structure(t, c[1]))
		if message, fails := strings.CutPrefix(c[2], "!"); fails {
			require.ErrorAs(t, err, new(*typemap.UnknownColumnError))
			require.ErrorContains(t, err, message)
			continue
		}
		require.NoError(t, err)
		var got []string
		for _, pair := range pairs {
			field := schema.Field(pair.Field)
			if pair.Part >= 0 {
				field.Name += "." + field.Type.(arrow.ListLikeType).Elem().(*arrow.StructType).Field(pair.Part).Name
			}
			got = append(got, pair.Column.Name+"<"+field.Name)
		}
		assert.Equal(t, c[2], strings.Join(got, " "))
	}
}

func TestAListOfStructsFillsAFlattenedNested(t *testing.T) {
	batch := typed(t, "Array(Tuple(a Date, b UInt8))", `[["1970-01-02", 7], ["1970-01-03", 8]]`, "", "c=integer")
	var out bytes.Buffer
	w, err := native.NewWriter(&out, batch.Schema(),
		native.WithStructure(convert.FlattenNested(Structure(t, "c Nested(b Int8, a DateTime)"))))
	require.NoError(t, WriteAll(w, err, batch))
	assert.Equal(t, Bytes("02 01",
		Text("c.b"), Text("Array(Int8)"), 2, "07 08",
		Text("c.a"), Text("Array(DateTime)"), 2, "80510100 00a30200",
	), out.Bytes())
}

func TestKeepNullsMakesColumnsNullable(t *testing.T) {
	schema := schemaOf(t, "a Nullable(Int8), b Int8, c Nullable(String), d Nullable(String), e Nullable(Int8)")
	target := "a Int8, b Int8, c LowCardinality(String), d Array(Int8), e SimpleAggregateFunction(max, Int8)"
	encoder, err := convert.NewEncoder(schema,
		options{Target: Structure(t, target), NullAsDefault: true, KeepNulls: true})
	require.NoError(t, err)
	assert.Equal(t,
		Structure(t, "a Nullable(Int8), b Int8, c LowCardinality(Nullable(String)), d Array(Int8), e Nullable(Int8)"),
		encoder.Columns())
}
