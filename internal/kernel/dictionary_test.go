package kernel

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func joined(values ...[]byte) (data []byte, offsets []int32) {
	offsets = []int32{0}
	for _, value := range values {
		data = append(data, value...)
		offsets = append(offsets, int32(len(data)))
	}
	return slices.Clip(data), offsets
}

// The values differ in one byte or in their size alone, and come in several calls while the table grows.
func TestDictionaryTellsSimilarStringsApart(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, longest := range []int{4, 9, 70, 300} {
		values := make([][]byte, 20000)
		for i := range values {
			values[i] = make([]byte, r.IntN(longest))
			if len(values[i]) > 0 {
				values[i][r.IntN(len(values[i]))] = byte(r.IntN(3))
			}
		}
		var d Dictionary
		d.Reset(0)
		var numbers []int32
		for some := range slices.Chunk(values, 777) {
			data, offsets := joined(some...)
			numbers = append(numbers, make([]int32, len(some))...)
			d.AddStrings(numbers[len(numbers)-len(some):], data, offsets)
		}
		require.Equal(t, firstAppearances(values), numbers)
		for i, n := range numbers {
			require.True(t, bytes.Equal(values[i], d.Data[d.Offsets[n]:d.Offsets[n+1]]))
		}
	}
}

// The values start close together, around 0 too, and then some stray further and further.
func TestDictionaryKeepsItsNumbersWhenIntegersSpread(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var d Dictionary
	for range 100 {
		width, centre, spread := 4<<r.IntN(2), int64(r.Uint64())>>r.IntN(64), 1+r.Int64N(1<<r.IntN(12))
		values := make([][]byte, 3000)
		for i := range values {
			if r.IntN(1000) == 0 {
				spread *= 3
			}
			values[i] = binary.LittleEndian.AppendUint64(nil, uint64(centre+r.Int64N(2*spread)-spread))[:width]
		}
		d.Reset(r.IntN(1 << r.IntN(12)))
		var numbers []int32
		for some := range slices.Chunk(values, 777) {
			numbers = append(numbers, make([]int32, len(some))...)
			d.AddFixed(numbers[len(numbers)-len(some):], slices.Concat(some...), width)
		}
		require.Equal(t, firstAppearances(values), numbers)
		require.Len(t, d.Data, d.Len*width)
		for i, n := range numbers {
			require.True(t, bytes.Equal(values[i], d.Data[int(n)*width:][:width]))
		}
	}
}

func TestDictionaryTakesTheKeysThatFreeSlotsHave(t *testing.T) {
	const far = 1 << 40
	for _, values := range [][]uint64{{far, 0, 1, 0, 1}, {far, 1, 0, 1, 0}} {
		var d Dictionary
		numbers := make([]int32, len(values))
		d.Reset(0)
		d.AddFixed(numbers, View[byte](values), 8)
		require.Equal(t, []int32{0, 1, 2, 1, 2}, numbers)
	}
}

// Changing an entry makes it a string that only shares its hash with the one that comes next.
func TestStringsThatShareAHashGetTheirOwnEntries(t *testing.T) {
	for _, size := range []int{8, 32, 64, 65, 254, 255, 256, 300} {
		for changed := range size {
			value, numbers := bytes.Repeat([]byte("a"), size), make([]int32, 2)
			data, offsets := joined(value, make([]byte, 400))
			var d Dictionary
			d.Reset(0)
			d.AddStrings(numbers, data, offsets)
			d.Data[changed] = 'b'
			d.AddStrings(numbers, data, offsets)
			require.Equal(t, []any{[]int32{2, 1}, 3, value}, []any{numbers, d.Len, d.Data[d.Offsets[2]:]})
		}
	}
}
