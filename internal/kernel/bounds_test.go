package kernel

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// The values share a start of any length, and then differ in few bytes, among them the 0 that fills up a glance.
func TestBoundsOfSimilarValues(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		shared, values, fixed := randomBytes(r, r.IntN(40)), make([][]byte, 1+r.IntN(60)), r.IntN(2) == 0
		for i := range values {
			values[i] = slices.Clone(shared)
			for range 4 {
				values[i] = append(values[i], []byte{0, 1, 31, 32, 0x80, 0xff}[r.IntN(6)])
			}
			if !fixed {
				values[i] = values[i][:len(shared)+r.IntN(5)]
			}
		}
		var b Bounds
		data, offsets := joined(values...)
		if fixed {
			b.AddFixed(data, len(values[0]))
		} else {
			b.AddAll(data, offsets)
		}
		require.Equal(t, string(slices.MinFunc(values, bytes.Compare)), string(b.Min))
		require.Equal(t, string(slices.MaxFunc(values, bytes.Compare)), string(b.Max))
	}
}
