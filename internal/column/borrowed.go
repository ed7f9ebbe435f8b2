package column

import (
	"reflect"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/internal/kernel"
)

// allocatorField is where a Buffer keeps its allocator, of which arrow-go has no accessor.
var allocatorField, knowsAllocator = reflect.TypeFor[memory.Buffer]().FieldByName("mem")

// isBorrowed reports whether b wraps somebody's bytes, as memory.NewBufferBytes does.
// Such a buffer counts no references, so retaining it does not keep its owner from using the bytes again.
func isBorrowed(b *memory.Buffer) bool {
	for b.Parent() != nil {
		b = b.Parent()
	}
	return !knowsAllocator || reflect.ValueOf(b).Elem().FieldByIndex(allocatorField.Index).IsNil()
}

// Borrowed returns the memory of an array, at any depth, that retaining it does not keep safe.
func Borrowed(data arrow.ArrayData) (borrowed [][]byte) {
	for _, b := range data.Buffers() {
		if b != nil && b.Len() > 0 && isBorrowed(b) {
			borrowed = append(borrowed, b.Bytes())
		}
	}
	for _, child := range data.Children() {
		borrowed = append(borrowed, Borrowed(child)...)
	}
	if dictionary, _ := data.Dictionary().(*array.Data); dictionary != nil {
		borrowed = append(borrowed, Borrowed(dictionary)...)
	}
	return borrowed
}

// Detach returns c with copies of whatever it has in the borrowed memory.
func (a *Arena) Detach(c *Column, borrowed [][]byte) *Column {
	out := *c
	if c.Shape == Bytes && startsIn(c.Data, borrowed) { // its values may be a small part of Data
		out.Data, out.Offsets = c.Data[c.Offsets[0]:c.Offsets[c.Len]], rebase[int32](a, c.Offsets)
	}
	out.Valid, out.Data = detached(a, out.Valid, borrowed), detached(a, out.Data, borrowed)
	out.Offsets, out.Spans = detached(a, out.Offsets, borrowed), detached(a, out.Spans, borrowed)
	out.Index, out.Codes = detached(a, out.Index, borrowed), detached(a, out.Codes, borrowed)
	out.Children = mapped(c.Children, func(child *Column) *Column { return a.Detach(child, borrowed) })
	return &out
}

func detached[T kernel.Number](a *Arena, values []T, borrowed [][]byte) []T {
	if !startsIn(kernel.View[byte](values), borrowed) {
		return values
	}
	return append(Make[T](a, len(values))[:0], values...)
}

func startsIn(b []byte, regions [][]byte) bool {
	return len(b) > 0 && slices.ContainsFunc(regions, func(region []byte) bool {
		return kernel.Address(b)-kernel.Address(region) < uintptr(len(region))
	})
}
