package column

import (
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/internal/kernel"
)

// Recycler is an allocator that hands out freed memory again, without clearing it.
//
// It is not a sync.Pool, which keeps an item per processor out of the others'
// reach: with blocks of hundreds of megabytes that doubles the peak.
var Recycler memory.Allocator = &recycler{}

const (
	idleTime        = 5 * time.Second // memory unused for one to two of these goes to the collector
	classesPerPower = 4
	minClassSize    = 256
	// Buffers from smallSize to largeSize are cut from slabs, in whole units. Others are kept by their class.
	smallSize, largeSize, unit = 4 << 10, 8 << 20, 256
	// Slabs grow with the need. They have huge pages, which their buffers share.
	leastSlab, mostSlab = 1 << 20, 32 << 20
	// A small buffer is cheap to make, so only smallKept of each class are kept. A wide table frees so many
	// that they would crowd out the classes that it needs next.
	smallKept = 1 << 10
)

type freeLists [bits.UintSize * classesPerPower][][]byte

type recycler struct {
	mutex       sync.Mutex
	fresh, idle *freeLists
	slabs       []*slab
	ageing      bool
}

func isCut(size int) bool { return size > smallSize && size <= largeSize }

// classOf returns the smallest size class that holds n bytes. There are four for each power of two,
// such as 1,280, 1,536, 1,792 and 2,048, so at most a fifth of a buffer is wasted.
func classOf(n int) (class, size int) {
	n = max(n, minClassSize) - 1
	shift := bits.Len(uint(n)) - 3
	steps := n >> shift
	return shift*classesPerPower + steps - classesPerPower, (steps + 1) << shift
}

func (r *recycler) Allocate(n int) []byte {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if isCut(n) {
		return r.cut((n + unit - 1) &^ (unit - 1))[:n]
	}
	class, size := classOf(n)
	if b := r.take(class); b != nil {
		return b[:n]
	}
	if size > largeSize {
		return kernel.Large(size)[:n]
	}
	return memory.NewGoAllocator().Allocate(size)[:n]
}

func (r *recycler) cut(size int) []byte {
	total := 0
	for _, s := range r.slabs {
		if b := s.cut(size); b != nil {
			return b
		}
		total += len(s.bytes)
	}
	s := newSlab(min(max(leastSlab, 4*size, 4*total), mostSlab))
	r.slabs = append(r.slabs, s)
	r.startAgeing()
	return s.cut(size)
}

func (r *recycler) take(class int) []byte {
	for c := class; c <= class+classesPerPower; c++ {
		for _, lists := range [...]*freeLists{r.fresh, r.idle} {
			if lists == nil || len(lists[c]) == 0 {
				continue
			}
			last := len(lists[c]) - 1
			b := lists[c][last]
			lists[c][last], lists[c] = nil, lists[c][:last]
			return b
		}
	}
	return nil
}

func (r *recycler) Reallocate(n int, b []byte) []byte {
	grown := r.Allocate(n)
	copy(grown, b)
	r.Free(b)
	return grown
}

func (r *recycler) Free(b []byte) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.startAgeing()
	if isCut(cap(b)) {
		for _, s := range r.slabs {
			if s.takeBack(b) {
				break
			}
		}
		return
	}
	class, size := classOf(cap(b))
	if r.fresh == nil {
		r.fresh = new(freeLists)
	}
	if size == cap(b) && (size > largeSize || len(r.fresh[class]) < smallKept) {
		r.fresh[class] = append(r.fresh[class], b)
	}
}

func (r *recycler) startAgeing() {
	if !r.ageing {
		r.ageing = true
		time.AfterFunc(idleTime, r.age)
	}
}

func (r *recycler) age() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.fresh, r.idle, r.ageing = nil, r.fresh, false
	r.slabs = slices.DeleteFunc(r.slabs, (*slab).isSpent)
	if r.idle != nil || slices.ContainsFunc(r.slabs, func(s *slab) bool { return !s.idle }) {
		r.startAgeing()
	}
	for _, s := range r.slabs {
		s.idle = true
	}
}
