package column

import (
	"cmp"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/internal/kernel"
)

// Owner owns the memory of Columns until Release. What Export handed out lives on.
// Its zero value is ready for use.
type Owner struct {
	// Memory provides Bytes. The default is the Recycler.
	Memory memory.Allocator
	// AnyAlignment lets Export alias values that are not aligned.
	AnyAlignment bool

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

func (o *Owner) allocator() memory.Allocator {
	if o.Memory == nil {
		return Recycler
	}
	return o.Memory
}

// Bytes returns n bytes of any content.
func (o *Owner) Bytes(n int) []byte {
	if n == 0 {
		return []byte{}
	}
	b := o.allocator().Allocate(n)
	o.regions = append(o.regions, region{bytes: b, owned: true})
	return b[:n:n]
}

// Scratch is Bytes for memory that is unlikely to be exported, and copied if it is.
func (o *Owner) Scratch(n int) []byte {
	if n == 0 {
		return []byte{}
	}
	b := Recycler.Allocate(n)
	o.scratch = append(o.scratch, b)
	return b[:n:n]
}

// Borrow lets Export alias b, which outlives what is exported and never changes.
func (o *Owner) Borrow(b []byte) { o.regions = append(o.regions, region{bytes: b}) }

// BorrowAll borrows every buffer of c.
func (o *Owner) BorrowAll(c *Column) {
	for _, b := range c.Buffers() {
		o.Borrow(b)
	}
	for _, child := range c.Children {
		o.BorrowAll(child)
	}
}

// Size returns the bytes that o has handed out.
func (o *Owner) Size() (size int) {
	for _, r := range o.regions {
		size += len(r.bytes)
	}
	return size
}

// Share makes the Columns of other last until o is released too.
func (o *Owner) Share(other *Owner) {
	for _, b := range other.scratch {
		other.regions = append(other.regions, region{bytes: b, buffer: memory.NewBufferWithAllocator(b, Recycler)})
	}
	other.scratch = nil
	for i := range other.regions {
		r := &other.regions[i]
		if r.buffer == nil && r.owned {
			r.buffer = memory.NewBufferWithAllocator(r.bytes, other.allocator())
		}
		o.hold(r.buffer)
	}
}

// hold keeps buffer alive, and lets Export alias it.
func (o *Owner) hold(buffer *memory.Buffer) []byte {
	if buffer == nil {
		return nil
	}
	buffer.Retain()
	o.regions = append(o.regions, region{bytes: buffer.Bytes(), buffer: buffer})
	return buffer.Bytes()
}

// Release ends the life of every Column of o, which can then be used again.
func (o *Owner) Release() {
	for _, r := range o.regions {
		if r.buffer != nil {
			r.buffer.Release()
		} else if r.owned {
			o.allocator().Free(r.bytes)
		}
	}
	for _, b := range o.scratch {
		Recycler.Free(b)
	}
	clear(o.regions)
	clear(o.scratch)
	o.regions, o.scratch, o.sorted = o.regions[:0], o.scratch[:0], 0
}

// buffer returns b with a reference for the caller: in place if o knows its memory, else copied.
func (o *Owner) buffer(b []byte, alignment int) *memory.Buffer {
	if len(b) == 0 {
		return memory.NewBufferBytes(nil)
	}
	r := o.find(b)
	if r == nil || !o.AnyAlignment && kernel.Address(b)%uintptr(alignment) != 0 {
		return memory.NewBufferWithAllocator(append(o.allocator().Allocate(len(b))[:0], b...), o.allocator())
	}
	if r.buffer == nil && !r.owned {
		return memory.NewBufferBytes(b)
	}
	if r.buffer == nil {
		r.buffer = memory.NewBufferWithAllocator(r.bytes, o.allocator())
	}
	if len(b) == len(r.bytes) {
		r.buffer.Retain()
		return r.buffer
	}
	return memory.SliceBuffer(r.buffer, int(kernel.Address(b)-kernel.Address(r.bytes)), len(b))
}

// find returns the region that holds b, or nil. It searches the sorted regions by halves, and the few
// newer ones in turn, so that a table of many columns does not take quadratic time.
func (o *Owner) find(b []byte) *region {
	byAddress := func(r region, address uintptr) int { return cmp.Compare(kernel.Address(r.bytes), address) }
	if len(o.regions)-o.sorted > 16+o.sorted/16 {
		slices.SortFunc(o.regions, func(x, y region) int { return byAddress(x, kernel.Address(y.bytes)) })
		o.sorted = len(o.regions)
	}
	start := kernel.Address(b)
	holds := func(r *region) bool {
		base := kernel.Address(r.bytes)
		return base <= start && start+uintptr(len(b)) <= base+uintptr(len(r.bytes))
	}
	after, _ := slices.BinarySearchFunc(o.regions[:o.sorted], start+1, byAddress)
	if after > 0 && holds(&o.regions[after-1]) {
		return &o.regions[after-1]
	}
	for i := len(o.regions) - 1; i >= o.sorted; i-- {
		if holds(&o.regions[i]) {
			return &o.regions[i]
		}
	}
	return nil
}
