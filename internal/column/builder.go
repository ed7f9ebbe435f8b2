package column

import (
	"math"

	"github.com/ch-arrow/charrow/internal/kernel"
)

// Buffer is a slice that grows in an Arena. It remembers the size that it
// reached, so that in the next batch it need not grow again.
type Buffer[T any] struct {
	Items []T
	// Temporary takes its memory from Scratch.
	Temporary bool
	hint      int
}

// Reserve makes room for n more items.
func (b *Buffer[T]) Reserve(a *Arena, n int) {
	if cap(b.Items)-len(b.Items) < n {
		b.grow(a, n)
	}
}

func (b *Buffer[T]) grow(a *Arena, n int) {
	allocate := Make[T]
	if b.Temporary {
		allocate = MakeScratch[T]
	}
	grown := allocate(a, max(len(b.Items)+n, 2*cap(b.Items), b.hint+b.hint/16+min(n, 256), 16))
	b.Items = grown[:copy(grown, b.Items)]
}

// Add appends one item.
func (b *Buffer[T]) Add(a *Arena, item T) {
	b.Reserve(a, 1)
	b.Items = append(b.Items, item)
}

// Extend appends n items of any content, and returns them.
func (b *Buffer[T]) Extend(a *Arena, n int) []T {
	b.Reserve(a, n)
	b.Items = b.Items[:len(b.Items)+n]
	return b.Items[len(b.Items)-n:]
}

// Flush returns the items, and empties b.
func (b *Buffer[T]) Flush() []T {
	items := b.Items
	b.Items, b.hint = nil, len(items)
	return items
}

// Builder makes a Bytes column value by value.
type Builder struct {
	Data    Buffer[byte]
	Offsets Buffer[int32] // starts with 0 once there is a value; wraps past 2 GiB
}

// Add appends one value.
func (b *Builder) Add(a *Arena, value []byte) {
	copy(b.Data.Extend(a, len(value)), value)
	if len(b.Offsets.Items) == 0 {
		b.Offsets.Add(a, 0)
	}
	b.Offsets.Add(a, int32(len(b.Data.Items)))
}

// Truncate keeps the first n values.
func (b *Builder) Truncate(n int) {
	for ends := b.Offsets.Items; len(ends) > n+1; ends = b.Offsets.Items {
		last := len(ends) - 1
		b.Data.Items = b.Data.Items[:len(b.Data.Items)-int(ends[last]-ends[last-1])]
		b.Offsets.Items = ends[:last]
	}
}

// Flush returns the column, and empties b.
func (b *Builder) Flush(a *Arena) *Column {
	if len(b.Offsets.Items) == 0 {
		b.Offsets.Add(a, 0)
	}
	return a.NewBytes(b.Data.Flush(), b.Offsets.Flush())
}

// NewBytes returns a Bytes column. Its offsets may have wrapped, as each value is under 2 GiB.
// The column is then wide: see [Arena.Narrow].
func (a *Arena) NewBytes(data []byte, offsets []int32) *Column {
	c := &Column{Shape: Bytes, Len: len(offsets) - 1, Data: data, Offsets: offsets}
	if len(data) > math.MaxInt32 {
		c.Offsets, c.Spans = nil, Make[int64](a, len(offsets))
		c.Spans[0] = 0
		for i := range c.Len {
			c.Spans[i+1] = c.Spans[i] + int64(offsets[i+1]-offsets[i])
		}
	}
	return c
}

// Build makes a Bytes column of n values, each of which write appends to dst.
func (a *Arena) Build(n int, write func(dst []byte, i int) ([]byte, error)) (*Column, error) {
	var data Buffer[byte]
	offsets := Make[int32](a, n+1)
	offsets[0] = 0
	for i := range n {
		if i == min(n/2, 64) && len(data.Items) < 1<<16 {
			data.Reserve(a, len(data.Items)/max(i, 1)*(n-i)*9/8)
		}
		data.Reserve(a, 256)
		value, err := write(data.Items[len(data.Items):], i)
		if err != nil {
			return nil, err
		}
		if len(value) > math.MaxInt32-len(data.Items) {
			return a.overflowed(n), nil
		}
		if to := data.Extend(a, len(value)); kernel.Address(to) != kernel.Address(value) {
			copy(to, value)
		}
		offsets[i+1] = int32(len(data.Items))
	}
	return a.NewBytes(data.Items, offsets), nil
}

// Strings returns a Bytes column of the given values.
func (a *Arena) Strings(values []string) *Column {
	c, _ := a.Build(len(values), func(dst []byte, i int) ([]byte, error) { return append(dst, values[i]...), nil })
	return c
}

// overflowed notes an overflow, and returns n empty strings to carry on with.
func (a *Arena) overflowed(n int) *Column {
	a.overflow = true
	return a.NewBytes(nil, kernel.View[int32](a.Zeros(4*(n+1))))
}
