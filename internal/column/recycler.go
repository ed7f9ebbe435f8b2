package column

import (
	"math/bits"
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
	slabSize        = 16 << 20
	// A buffer below smallSize is cheap to make, so only smallKept of each class are kept. A wide table frees
	// so many that they would crowd out the classes that it needs next.
	smallSize, smallKept = 4 << 10, 1 << 10
)

type freeLists [bits.UintSize * classesPerPower][][]byte

type recycler struct {
	mutex       sync.Mutex
	fresh, idle *freeLists
	slab        []byte
	made        int64
}

// classOf returns the smallest size class that holds n bytes. There are four for each power of two,
// such as 1,280, 1,536, 1,792 and 2,048, so at most a fifth of a buffer is wasted.
func classOf(n int) (class, size int) {
	n = max(n, minClassSize) - 1
	shift := bits.Len(uint(n)) - 3
	steps := n >> shift
	return shift*classesPerPower + steps - classesPerPower, (steps + 1) << shift
}

func (r *recycler) Allocate(n int) []byte {
	class, size := classOf(n)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if b := r.take(class); b != nil {
		return b[:n]
	}
	// A program that needs much gets it in huge pages, which a slab lets smaller buffers share.
	r.made += int64(size)
	switch {
	case size > slabSize/4:
		return kernel.Large(size)[:n]
	case r.made < slabSize/2 || size < smallSize:
		return memory.NewGoAllocator().Allocate(size)[:n]
	case size > len(r.slab):
		r.slab = kernel.Large(slabSize)
	}
	b := r.slab[:n:size]
	r.slab = r.slab[size:]
	return b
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
	class, size := classOf(cap(b))
	if size != cap(b) {
		return
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.fresh == nil {
		r.fresh = new(freeLists)
		if r.idle == nil {
			time.AfterFunc(idleTime, r.age)
		}
	}
	if size >= smallSize || len(r.fresh[class]) < smallKept {
		r.fresh[class] = append(r.fresh[class], b)
	}
}

func (r *recycler) age() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.fresh, r.idle = nil, r.fresh
	if r.idle != nil {
		time.AfterFunc(idleTime, r.age)
	} else {
		r.slab, r.made = nil, 0
	}
}
