package kernel

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSpansOfLongLists(t *testing.T) {
	var def, rep []byte
	want := []int64{0}
	for _, size := range []int{100, 0, 0, 31, 32, 33, 1, 64, 500, 0, 97} {
		def = append(def, bytes.Repeat([]byte{byte(min(size, 1))}, max(size, 1))...)
		rep = append(append(rep, 0), bytes.Repeat([]byte{1}, max(size-1, 0))...)
		want = append(want, want[len(want)-1]+int64(size))
	}
	assert.Equal(t, want, SpansOfLevels(make([]int64, len(def)+1), def, rep, 0, 0, 0))
}

func TestSpansOfAnyLevels(t *testing.T) {
	each(t, func(r *rand.Rand, n int) {
		lowest := byte(r.IntN(3) * 125) // so that levels lie on both sides of 128
		lists, slot := lowest+byte(r.IntN(2)), lowest+byte(r.IntN(3))
		present := slot + byte(r.IntN(2))
		def, rep := make([]byte, n), make([]byte, n)
		var want []int64
		var elements int64
		for i := range n {
			def[i], rep[i] = lowest+byte(r.IntN(5)), lowest+byte(r.IntN(4))
			if rep[i] <= lists && def[i] >= slot {
				want = append(want, elements)
			}
			if rep[i] <= lists+1 && def[i] > present {
				elements++
			}
		}
		assert.Equal(t, append(want, elements), SpansOfLevels(make([]int64, n+1), def, rep, lists, slot, present))
	})
}
