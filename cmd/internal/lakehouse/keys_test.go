package lakehouse

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/testkit"
)

// sample is a value as JSON, and as iceberg-go has it.
type sample struct {
	json    string
	literal iceberg.Literal
}

func TestKeysAreThoseOfIcebergGo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 7))
	number := func(bits int) int64 { return (random.Int64() - math.MaxInt64/2) >> (64 - bits + random.IntN(bits)) }
	for dt, next := range map[arrow.DataType]func() sample{
		arrow.PrimitiveTypes.Int16: func() sample {
			n := number(16)
			return sample{fmt.Sprint(n), iceberg.Int32Literal(n)}
		},
		arrow.PrimitiveTypes.Uint32: func() sample {
			n := random.Uint32() >> random.IntN(32)
			return sample{fmt.Sprint(n), iceberg.Int64Literal(n)}
		},
		arrow.PrimitiveTypes.Uint64: func() sample {
			n := random.Uint64() >> random.IntN(64)
			return sample{fmt.Sprintf(`"%d"`, n), iceberg.DecimalLiteral{Val: decimal128.FromU64(n)}}
		},
		&arrow.Decimal128Type{Precision: 12, Scale: 2}: func() sample {
			value := decimal128.FromI64(number(38))
			return sample{`"` + value.ToString(2) + `"`, iceberg.DecimalLiteral{Val: value, Scale: 2}}
		},
		arrow.FixedWidthTypes.Date32: func() sample {
			n := number(18)
			return sample{fmt.Sprint(n), iceberg.DateLiteral(n)}
		},
		arrow.FixedWidthTypes.Timestamp_ms: func() sample {
			n := number(44)
			return sample{fmt.Sprint(n), iceberg.TimestampLiteral(n * 1000)}
		},
		arrow.BinaryTypes.String: func() sample {
			text := strings.Repeat([]string{"a", "é", "日本"}[random.IntN(3)], random.IntN(5))
			text += fmt.Sprint(number(6))[1:]
			return sample{`"` + text + `"`, iceberg.StringLiteral(text)}
		},
	} {
		samples, texts := []sample{{"null", nil}}, []string{"null"}
		for range 500 {
			samples = append(samples, next())
			texts = append(texts, samples[len(samples)-1].json)
		}
		batch := testkit.Batch(testkit.Array(t, dt, "["+strings.Join(texts, ",")+"]"), true)
		for _, name := range []string{"identity", "year", "month", "day", "hour", "bucket[7]", "truncate[3]"} {
			transform, err := iceberg.ParseTransform(name)
			require.NoError(t, err)
			requireKeys(t, batch, transform, samples)
		}
	}
}

func requireKeys(t *testing.T, batch arrow.RecordBatch, transform iceberg.Transform, samples []sample) {
	t.Helper()
	stored, err := storedSchema(batch.Schema())
	require.NoError(t, err)
	_, fields, err := new(evolution).fields("", nil, icebergFields(stored.Fields()))
	require.NoError(t, err)
	spec, err := newSpec(iceberg.NewSchema(0, fields...), []term{{fields[0].Name, transform}})
	if !transform.CanTransform(fields[0].Type) {
		require.ErrorContains(t, err, "cannot partition a table")
		return
	}
	require.NoError(t, err)
	keys, err := newKeys(spec, stored, fields)
	require.NoError(t, err)
	src, err := array.NewRecordReader(batch.Schema(), []arrow.RecordBatch{batch})
	require.NoError(t, err)
	defer src.Release()
	keyed, err := withKeys(src, keys)
	require.NoError(t, err)
	defer keyed.Release()
	require.True(t, keyed.Next(), keyed.Err())
	for row, s := range samples {
		got, err := keys[0].literal(keyed.RecordBatch().Column(1), row, keys[0].result)
		require.NoError(t, err)
		want := transform.Apply(iceberg.Optional[iceberg.Literal]{Val: s.literal, Valid: s.literal != nil})
		require.Equal(t, fmt.Sprint(want.Val), fmt.Sprint(got), "%s of the %s %s", transform, fields[0].Type, s.json)
	}
}

func TestTerms(t *testing.T) {
	for text, want := range map[string]string{
		"day": "day", "a b": "a b", "Days(ts)": "day(ts)", "bucket(16, id)": "bucket(16, id)",
		"bucket( id,16 )": "bucket(16, id)", "truncate(2, `a, 3`)": "truncate(2, a, 3)", `hour ("x y")`: "hour(x y)",
		"identity(id)": "id", "toDate(ts)": "", "bucket(id)": "", "bucket(0, id)": "", "day(3, ts)": "", "void(x)": "",
		"bucket(1, x, 2)": "", "day()": "",
	} {
		got, err := parseTerm(text)
		if want == "" {
			require.ErrorContains(t, err, "is none of those", text)
			continue
		}
		require.NoError(t, err, text)
		assert.Equal(t, want, got.String())
	}
}

func TestSpecsThatCannotBeWrittenAreRefused(t *testing.T) {
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "a", Type: iceberg.DecimalTypeOf(20, 0)},
		iceberg.NestedField{ID: 2, Name: "b", Type: iceberg.DecimalTypeOf(9, 2)})
	_, err := newSpec(schema, []term{{"a", iceberg.IdentityTransform{}}, {"b", iceberg.IdentityTransform{}}})
	require.ErrorContains(t, err, "use bucket(N, b)")
	_, err = newSpec(schema, []term{{"A", iceberg.IdentityTransform{}}})
	require.ErrorContains(t, err, `"A"`)
}
