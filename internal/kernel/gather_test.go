package kernel

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
)

var valueWidths = []int{1, 2, 3, 4, 8, 16, 32}

func TestGatherAndMeasure(t *testing.T) {
	each(t, func(r *rand.Rand, n int) {
		const entries = 20
		values, _, offsets, _ := randomStrings(r, entries)
		for _, lowest := range []int32{0, -1} {
			indexes := make([]int32, n)
			for i := range indexes {
				indexes[i] = lowest + r.Int32N(entries-lowest)
			}
			for _, width := range valueWidths {
				src, got := append(make([]byte, width), randomBytes(r, entries*width)...), randomBytes(r, n*width)
				Gather(got, src[width:], width, indexes)
				want := []byte{}
				for _, index := range indexes {
					want = append(want, src[int(index+1)*width:][:width]...)
				}
				assert.Equal(t, want, got)
			}

			starts, ends := make([]int32, n), make([]int32, n)
			size, want := MeasureStrings(starts, ends, offsets, indexes), 0
			for i, index := range indexes {
				if index >= 0 {
					want += len(values[index])
					assert.Equal(t, offsets[index], starts[i])
				}
				assert.EqualValues(t, want, ends[i])
			}
			assert.EqualValues(t, want, size)
		}
	})
}

func TestPlace(t *testing.T) {
	each(t, func(r *rand.Rand, n int) {
		for _, width := range valueWidths {
			bitmap, want := randomBytes(r, (n+7)/8), make([]byte, n*width)
			var src []byte
			for i := range n {
				if bitmap[i/8]>>(i%8)&1 != 0 {
					src = append(src, randomBytes(r, width)...)
					copy(want[i*width:], src[len(src)-width:])
				}
			}
			got := make([]byte, n*width)
			Place(got, src, width, bitmap)
			assert.Equal(t, want, got)
		}
	})
}
