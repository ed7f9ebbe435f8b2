package column

import (
	"cmp"
	"math"
	"slices"

	"github.com/ch-arrow/charrow/internal/kernel"
)

// slab is memory that buffers of any size are cut from. Freed neighbours are joined, so that what a growing
// dictionary has left behind can serve a page or a column.
type slab struct {
	bytes []byte
	free  []gap // in order, and never adjacent
	// tooLarge is a size that is known not to fit, which spares a search of many small gaps.
	tooLarge int
	idle     bool // nothing has been freed since the recycler last aged
}

type gap struct{ start, end int }

func newSlab(size int) *slab {
	return &slab{bytes: kernel.Large(size), free: []gap{{0, size}}, tooLarge: math.MaxInt}
}

// cut returns the first free bytes of a size, or nil. So the end of the slab is touched as late as can be.
func (s *slab) cut(size int) []byte {
	if size >= s.tooLarge {
		return nil
	}
	for i, g := range s.free {
		if g.end-g.start < size {
			continue
		}
		s.free[i].start += size
		if g.start+size == g.end {
			s.free = slices.Delete(s.free, i, i+1)
		}
		return s.bytes[g.start:][:size:size]
	}
	s.tooLarge = size
	return nil
}

// takeBack reports whether b was cut from s, and if so frees it.
func (s *slab) takeBack(b []byte) bool {
	offset := kernel.Address(b) - kernel.Address(s.bytes)
	if offset >= uintptr(len(s.bytes)) {
		return false
	}
	freed := gap{int(offset), int(offset) + cap(b)}
	byEnd := func(g gap, start int) int { return cmp.Compare(g.end, start) }
	from, _ := slices.BinarySearchFunc(s.free, freed.start, byEnd)
	to := from
	for ; to < len(s.free) && s.free[to].start <= freed.end; to++ {
		freed = gap{min(freed.start, s.free[to].start), max(freed.end, s.free[to].end)}
	}
	s.free = slices.Replace(s.free, from, to, freed)
	s.tooLarge, s.idle = max(s.tooLarge, freed.end-freed.start+1), false
	return true
}

// isSpent reports whether s is better left to the collector: it is idle, and either unused or mostly held by users
// who may never free it. The gaps of any other slab would only be lost, as its buffers keep it alive.
func (s *slab) isSpent() bool {
	free := 0
	for _, g := range s.free {
		free += g.end - g.start
	}
	return s.idle && (free == len(s.bytes) || free < len(s.bytes)/4)
}
