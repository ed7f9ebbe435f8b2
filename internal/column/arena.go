package column

import (
	"cmp"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/internal/kernel"
)

// Arena owns the memory of Columns until Release. What Export handed out lives on.
type Arena struct {
	// Memory provides Bytes. The default is the Recycler.
	Memory memory.Allocator
	// AnyAlignment lets Export alias values that are not aligned.
	AnyAlignment bool
	// Overflow is set when a column outgrows 32-bit offsets. Columns made
	// after that are safe to use but wrong; Pieces starts over with fewer rows.
	Overflow bool

	regions []region
	sorted  int // regions[:sorted] are in the order of their addresses
	scratch [][]byte
}

// region is memory that Export may alias.
type region struct {
	bytes  []byte
	owned  bool
	buffer *memory.Buffer // holds one reference, once there is one
}

func (a *Arena) allocator() memory.Allocator {
	if a.Memory == nil {
		return Recycler
	}
	return a.Memory
}

// Bytes returns n bytes of any content.
func (a *Arena) Bytes(n int) []byte {
	if n == 0 {
		return []byte{}
	}
	b := a.allocator().Allocate(n)
	a.regions = append(a.regions, region{bytes: b, owned: true})
	return b[:n:n]
}

// Zeros returns n zero bytes.
func (a *Arena) Zeros(n int) []byte {
	b := a.Bytes(n)
	clear(b)
	return b
}

// Scratch is Bytes for memory that is unlikely to be exported, and copied if it is.
func (a *Arena) Scratch(n int) []byte {
	if n == 0 {
		return []byte{}
	}
	b := Recycler.Allocate(n)
	a.scratch = append(a.scratch, b)
	return b[:n:n]
}

// Make returns n elements of any content.
func Make[T any](a *Arena, n int) []T { return kernel.View[T](a.Bytes(n * kernel.Size[T]())) }

// MakeScratch is Make from Scratch.
func MakeScratch[T any](a *Arena, n int) []T { return kernel.View[T](a.Scratch(n * kernel.Size[T]())) }

// Borrow lets Export alias b, which outlives what is exported and never changes.
func (a *Arena) Borrow(b []byte) { a.regions = append(a.regions, region{bytes: b}) }

// BorrowAll borrows every buffer of c.
func (a *Arena) BorrowAll(c *Column) {
	for _, b := range c.Buffers() {
		a.Borrow(b)
	}
	for _, child := range c.Children {
		a.BorrowAll(child)
	}
}

// hold keeps buffer alive, and lets Export alias it.
func (a *Arena) hold(buffer *memory.Buffer) []byte {
	if buffer == nil {
		return nil
	}
	buffer.Retain()
	a.regions = append(a.regions, region{bytes: buffer.Bytes(), buffer: buffer})
	return buffer.Bytes()
}

// Release ends the life of every Column in a, which can then be used again.
func (a *Arena) Release() {
	for _, r := range a.regions {
		if r.buffer != nil {
			r.buffer.Release()
		} else if r.owned {
			a.allocator().Free(r.bytes)
		}
	}
	for _, b := range a.scratch {
		Recycler.Free(b)
	}
	clear(a.regions)
	clear(a.scratch)
	a.regions, a.scratch, a.sorted, a.Overflow = a.regions[:0], a.scratch[:0], 0, false
}

// buffer returns b with a reference for the caller: in place if a knows its memory, else copied.
func (a *Arena) buffer(b []byte, alignment int) *memory.Buffer {
	if len(b) == 0 {
		return memory.NewBufferBytes(nil)
	}
	r := a.find(b)
	if r == nil || !a.AnyAlignment && kernel.Address(b)%uintptr(alignment) != 0 {
		return memory.NewBufferWithAllocator(append(a.allocator().Allocate(len(b))[:0], b...), a.allocator())
	}
	if r.buffer == nil && !r.owned {
		return memory.NewBufferBytes(b)
	}
	if r.buffer == nil {
		r.buffer = memory.NewBufferWithAllocator(r.bytes, a.allocator())
	}
	if len(b) == len(r.bytes) {
		r.buffer.Retain()
		return r.buffer
	}
	return memory.SliceBuffer(r.buffer, int(kernel.Address(b)-kernel.Address(r.bytes)), len(b))
}

func (a *Arena) find(b []byte) *region {
	start := kernel.Address(b)
	if len(a.regions)-a.sorted > 16+a.sorted/16 {
		slices.SortFunc(a.regions, func(x, y region) int { return cmp.Compare(kernel.Address(x.bytes), kernel.Address(y.bytes)) })
		a.sorted = len(a.regions)
	}
	holds := func(r *region) bool {
		base := kernel.Address(r.bytes)
		return base <= start && start+uintptr(len(b)) <= base+uintptr(len(r.bytes))
	}
	after, _ := slices.BinarySearchFunc(a.regions[:a.sorted], start+1, func(r region, address uintptr) int {
		return cmp.Compare(kernel.Address(r.bytes), address)
	})
	if after > 0 && holds(&a.regions[after-1]) {
		return &a.regions[after-1]
	}
	for i := len(a.regions) - 1; i >= a.sorted; i-- {
		if holds(&a.regions[i]) {
			return &a.regions[i]
		}
	}
	return nil
}

// ErrRowTooLarge is the error for a row that no batch can hold.
var ErrRowTooLarge = errors.New("one row holds more than 2 GiB of text, or 2^31 elements, in one column")

// Pieces converts rows [lo, hi) in one piece, or in halves where that overflows.
func Pieces[T any](a *Arena, lo, hi int, convert func(lo, hi int) (T, error)) ([]T, error) {
	if !a.Overflow {
		if piece, err := convert(lo, hi); !a.Overflow {
			return []T{piece}, err
		}
	}
	if a.Overflow = false; hi-lo <= 1 {
		return nil, ErrRowTooLarge
	}
	middle := lo + (hi-lo)/2
	first, err := Pieces(a, lo, middle, convert)
	if err != nil {
		return nil, err
	}
	second, err := Pieces(a, middle, hi, convert)
	return append(first, second...), err
}
