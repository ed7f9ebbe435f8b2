package number

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/typemap"
)

func TestBoundsAsErrorsShowThem(t *testing.T) {
	for name, want := range map[string][2]string{
		"Bool":          {"0", "1"},
		"Int8":          {"-128", "127"},
		"Decimal(5, 2)": {"-999.99", "999.99"},
		"Date":          {"1970-01-01", "2149-06-06"},
		"DateTime":      {"1970-01-01", "2106-02-07 06:28:15 UTC"},
		"DateTime64(9)": {"1677-09-21 00:12:43.145224192 UTC", "2262-04-11 23:47:16.854775807 UTC"},
		"Time":          {"-2147483648 seconds", "2147483647 seconds"},
	} {
		parsed, err := typemap.Parse(name)
		require.NoError(t, err)
		n := Declared(parsed)
		low, high := make([]byte, n.Width), make([]byte, n.Width)
		PutBig(low, n.Low)
		PutBig(high, n.High)
		assert.Equal(t, want, [2]string{n.Describe(low), n.Describe(high)}, name)
	}
	assert.Equal(t, None, Wire(&typemap.Type{Kind: typemap.IPv4}).Dimension)
	assert.Equal(t, None, Arrow(arrow.PrimitiveTypes.Float64).Dimension)
	narrowed := Arrow(arrow.FixedWidthTypes.Timestamp_ms).Between(-1, 2)
	assert.Equal(t, []int64{-1000, 1999}, []int64{narrowed.Low.Int64(), narrowed.High.Int64()})
}

func TestInt64AgreesWithBig(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 5000 {
		value, signed := make([]byte, 1<<r.IntN(6)), r.IntN(2) == 0
		PutBig(value, new(big.Int).Lsh(big.NewInt(int64(r.Uint64())>>r.IntN(64)), uint(r.IntN(9))))
		want := Big(value, signed)
		got, ok := Int64(value, signed)
		require.Equal(t, want.IsInt64(), ok, "%x", value)
		if ok {
			require.Equal(t, want.Int64(), got)
		}
	}
}

func TestPutFloat(t *testing.T) {
	single, half := make([]byte, 4), make([]byte, 2)
	require.NoError(t, PutFloat(single, 1.0/3, false))
	assert.Equal(t, []byte{0xab, 0xaa, 0xaa, 0x3e}, single)
	require.ErrorIs(t, PutFloat(single, 1e39, true), ErrRange)
	require.NoError(t, PutFloat(single, math.Inf(-1), false))

	require.ErrorIs(t, PutFloat(half, 1.0/3, false), ErrPrecision)
	require.ErrorIs(t, PutFloat(half, math.MaxFloat32, true), ErrRange)
	for f, want := range map[float64]byte{1 + 1.0/256: 0x80, 1 + 3.0/256: 0x82, 1 + 1.1/256: 0x81} {
		require.NoError(t, PutFloat(half, f, true))
		assert.Equal(t, []byte{want, 0x3f}, half, f)
	}
}
