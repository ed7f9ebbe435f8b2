package column

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/kernel"
)

// newRecycler returns one that ages only when the test says so.
func newRecycler() *recycler { return &recycler{ageing: true} }

func TestRecycledBuffersNeverOverlap(t *testing.T) {
	r, random := newRecycler(), rand.New(rand.NewPCG(1, 2))
	var held [][]byte
	free := func(i int) {
		b := held[i][:cap(held[i])]
		require.Equal(t, len(b), bytes.Count(b, b[:1]))
		r.Free(held[i])
		held = slices.Delete(held, i, i+1)
	}
	for i := range 3000 {
		if len(held) > random.IntN(200) {
			free(random.IntN(len(held)))
		}
		n := 1 + random.IntN(1<<random.IntN(19))
		b := r.Allocate(n)
		require.Len(t, b, n)
		require.Zero(t, kernel.Address(b)%64)
		kernel.Fill(b[:cap(b)], byte(i))
		held = append(held, b)
	}
	for len(held) > 0 {
		free(0)
	}
	require.NotEmpty(t, r.slabs)
	for _, s := range r.slabs {
		assert.Equal(t, []gap{{0, len(s.bytes)}}, s.free)
	}
}

func TestFreedNeighboursServeALargerBuffer(t *testing.T) {
	r := newRecycler()
	first, second, third := r.Allocate(8<<10), r.Allocate(16<<10), r.Allocate(8<<10)
	r.Allocate(8 << 10)
	for _, b := range [][]byte{first, third, make([]byte, 8<<10), second} {
		r.Free(b)
	}
	assert.Equal(t, kernel.Address(first), kernel.Address(r.Allocate(32<<10)))
}

func TestAnIdleSlabIsKeptOnlyForItsGaps(t *testing.T) {
	for held, kept := range map[int]int{0: 0, 1: 1, 8: 0} {
		r := newRecycler()
		r.Free(r.Allocate(leastSlab / 8))
		for range held {
			r.Allocate(leastSlab / 8)
		}
		r.age()
		require.Len(t, r.slabs, 1)
		r.age()
		assert.Len(t, r.slabs, kept, held)
	}
}

func TestFewSmallBuffersAreKept(t *testing.T) {
	r := newRecycler()
	for range 2 * smallKept {
		r.Free(make([]byte, minClassSize))
	}
	class, _ := classOf(minClassSize)
	assert.Len(t, r.fresh[class], smallKept)
}
