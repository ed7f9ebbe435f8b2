package convert

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/typemap"
)

func TestCommonType(t *testing.T) {
	for _, c := range [][3]string{
		{"Int32", "Nullable(Int64)", "Nullable(Int64)"},
		{"UInt32", "Int8", "Int64"},
		{"UInt64", "Int64", "Int128"},
		{"UInt256", "Int8", ""},
		{"Int64", "Float32", "Float64"},
		{"Int64", "Decimal(9, 2)", "Decimal(21, 2)"},
		{"Decimal(5, 4)", "Decimal(9, 2)", "Decimal(11, 4)"},
		{"Nullable(Nothing)", "LowCardinality(String)", "LowCardinality(Nullable(String))"},
		{"LowCardinality(String)", "FixedString(2)", "String"},
		{"Date", "Date32", "Date32"},
		{"Date32", "DateTime64(3, 'UTC')", "DateTime64(3, 'UTC')"},
		{"Time", "Time64(6)", "Time64(6)"},
		{"IntervalSecond", "IntervalMicrosecond", "IntervalMicrosecond"},
		{"Array(Nullable(Nothing))", "Array(Int8)", "Array(Nullable(Int8))"},
		{"Map(String, Int8)", "Map(String, Int16)", "Map(String, Int16)"},
		{"Tuple(a Int8)", "Tuple(a Int16, b String)", "Tuple(a Int16, b Nullable(String))"},
		{"Tuple(a Int8)", "Tuple(a String)", ""},
		{"Array(Int8)", "Array(String)", ""},
	} {
		a, err := typemap.Parse(c[0])
		require.NoError(t, err)
		b, err := typemap.Parse(c[1])
		require.NoError(t, err)
		for _, got := range []*typemap.Type{CommonType(a, b), CommonType(b, a)} {
			if c[2] == "" {
				assert.Nil(t, got, "%q", c)
			} else {
				assert.Equal(t, c[2], got.String(), "%q", c)
			}
		}
	}
}
