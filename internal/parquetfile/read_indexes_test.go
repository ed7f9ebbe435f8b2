package parquetfile

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/stretchr/testify/require"
)

func TestIndexesAreReadInAnyPieces(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for width := 1; width < 32; width++ {
		var want []int32
		for len(want) < 2000 {
			index := random.Int32N(math.MaxInt32 >> (31 - width))
			want = append(want, slices.Repeat([]int32{index}, 1+random.IntN(8)/7*random.IntN(60))...)
		}
		data, err := (&rle.Encoding{BitWidth: width}).EncodeInt32(nil, want)
		require.NoError(t, err)
		data = slices.Clip(append([]byte{byte(width)}, data...))
		read := func(data []byte, entries int) ([]int32, error) {
			runs, err := newIndexRuns(data, entries)
			got := make([]int32, len(want))
			for rest := got; len(rest) > 0 && err == nil; {
				n := min(len(rest), random.IntN(100))
				err, rest = runs.read(rest[:n]), rest[n:]
			}
			return got, err
		}
		highest := int(slices.Max(want))
		got, err := read(data, highest+1)
		require.NoError(t, err)
		require.Equal(t, want, got)

		_, err = read(data, highest)
		require.ErrorIs(t, err, errPage, "an index is past the dictionary")
		for range 20 {
			_, err = read(data[:random.IntN(len(data)-width)], highest+1)
			require.ErrorIs(t, err, errPage, "the runs are cut off")
		}
	}
}
