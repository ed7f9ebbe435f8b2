// Package column holds Arrow arrays while they are worked on.
//
// A Column has Arrow's buffers but no type, no offset and no reference count.
// Its memory belongs to an Owner, which lives as long as one batch is in the
// making, so no conversion has anything to release. Import and Export move
// between Columns and arrow-go's arrays, without copies where layouts match.
package column

import (
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/typemap"
)

// Shape says which fields of a Column are in use.
type Shape uint8

const (
	// Null has only a length.
	Null Shape = iota
	// Fixed has Width bytes a value in Data. A boolean takes a byte.
	Fixed
	// Bytes has value i at Data[Offsets[i]:Offsets[i+1]]. Past 2 GiB, Spans
	// stands in for Offsets until Slice cuts the column down.
	Bytes
	// Views has Arrow's string views in Data, into its one child's Data.
	Views
	// List has its one child's values from Spans[i] to Spans[i+1]. They start at 0 and cover the child.
	List
	// Struct has a child for each field.
	Struct
	// Dictionary has its one child's value at Index[i]. Under a NULL the index is 0.
	Dictionary
	// Union has value Index[i] of child Codes[i], or NULL for the code -1.
	// Each child holds exactly its values, in order.
	Union
)

// Column is an array of values.
type Column struct {
	Shape    Shape
	Len      int
	Valid    []byte // a bitmap, or nil if no value is NULL
	Width    int
	Data     []byte
	Offsets  []int32
	Spans    []int64
	Index    []int32
	Codes    []int32
	Children []*Column

	Types  []*typemap.Type // of the children of a Dynamic
	IsText bool            // every string is known to be UTF-8

	memo *memo
}

// NewFixed returns a Fixed column over data.
func NewFixed(data []byte, width int) *Column {
	return &Column{Shape: Fixed, Len: len(data) / width, Width: width, Data: data}
}

// NewList returns a List column.
func NewList(spans []int64, elems *Column) *Column {
	return &Column{Shape: List, Len: len(spans) - 1, Spans: spans, Children: []*Column{elems}}
}

// NewStruct returns a Struct column of n values.
func NewStruct(n int, fields ...*Column) *Column {
	return &Column{Shape: Struct, Len: n, Children: fields}
}

// NewDictionary returns a Dictionary column.
func NewDictionary(index []int32, values *Column) *Column {
	return &Column{Shape: Dictionary, Len: len(index), Index: index, Children: []*Column{values}}
}

// NewUnion returns a Union column whose children hold their values in order.
func (a *Arena) NewUnion(codes []int32, members []*Column) *Column {
	index, _ := a.Positions(codes, len(members))
	return &Column{Shape: Union, Len: len(codes), Codes: codes, Index: index, Children: members}
}

// MakeUnion returns a Union column of n values, whose codes, indexes and children are yet to be set.
func (a *Arena) MakeUnion(n int) *Column {
	return &Column{Shape: Union, Len: n, Codes: Make[int32](a, n), Index: Make[int32](a, n)}
}

// Positions numbers the values of each member of a union, and counts them.
func (a *Arena) Positions(codes []int32, members int) (index, counts []int32) {
	index, counts = Make[int32](a, len(codes)), make([]int32, members+1)
	for i, code := range codes {
		index[i] = counts[code+1]
		counts[code+1]++
	}
	return index, counts[1:]
}

// EvenSpans returns the spans of n lists of the same size.
func (a *Arena) EvenSpans(n, size int) []int64 {
	spans := Make[int64](a, n+1)
	for i := range spans {
		spans[i] = int64(i) * int64(size)
	}
	return spans
}

// IsNull reports whether value i is NULL.
func (c *Column) IsNull(i int) bool {
	if c.Valid != nil && c.Valid[uint(i)/8]>>(uint(i)%8)&1 == 0 {
		return true
	}
	return c.Shape == Null || c.Shape == Union && c.Codes[i] < 0
}

// Value returns the bytes of value i of a Fixed or Bytes column, or of a Dictionary of one.
func (c *Column) Value(i int) []byte {
	switch {
	case c.Shape == Fixed:
		return c.Data[i*c.Width:][:c.Width]
	case c.Shape == Dictionary:
		return c.Children[0].Value(int(c.Index[i]))
	case c.Offsets == nil:
		return c.Data[c.Spans[i]:c.Spans[i+1]]
	}
	return c.Data[c.Offsets[i]:c.Offsets[i+1]]
}

// Span returns where list i starts and ends in its child.
func (c *Column) Span(i int) (lo, hi int) { return int(c.Spans[i]), int(c.Spans[i+1]) }

// WithValid returns c with another validity bitmap.
func (c *Column) WithValid(valid []byte) *Column {
	if c.Valid == nil && valid == nil {
		return c
	}
	out := *c
	out.Valid = valid
	return &out
}

// WithChildren returns c with other children.
func (c *Column) WithChildren(children ...*Column) *Column {
	out := *c
	out.Children = children
	return &out
}

// Pick returns c with only the given children, in that order.
func (c *Column) Pick(children []int) *Column {
	picked := make([]*Column, len(children))
	for i, child := range children {
		picked[i] = c.Children[child]
	}
	return c.WithChildren(picked...)
}

// Resize returns a Fixed column of integers at another width, extended or cut.
func (a *Arena) Resize(c *Column, width int, signed bool) *Column {
	if width == c.Width {
		return c
	}
	data := a.Bytes(c.Len * width)
	kernel.Resize(data, width, c.Data, c.Width, signed)
	return NewFixed(data, width).WithValid(c.Valid)
}

// ValidFromMask packs a byte a value, not zero for NULL, into a validity bitmap.
func (a *Arena) ValidFromMask(mask []byte) []byte {
	valid := a.Bytes((len(mask) + 7) / 8)
	if kernel.Pack(valid, mask, true) == 0 {
		return nil
	}
	return valid
}

// ValidWhere returns the validity bitmap of n values.
func (a *Arena) ValidWhere(n int, isValid func(i int) bool) []byte {
	mask := a.Scratch(n)
	for i := range mask {
		mask[i] = 1
		if isValid(i) {
			mask[i] = 0
		}
	}
	return a.ValidFromMask(mask)
}

// BothValid returns the intersection of two validity bitmaps.
func (a *Arena) BothValid(x, y []byte, n int) []byte {
	switch {
	case x == nil:
		return y
	case y == nil:
		return x
	}
	both := a.Zeros((n + 7) / 8)
	bitutil.BitmapAnd(x, y, 0, 0, both, 0, int64(n))
	return both
}

// Buffers returns the memory of c, without that of its children.
func (c *Column) Buffers() [6][]byte {
	return [...][]byte{
		c.Valid, c.Data,
		kernel.View[byte](c.Offsets), kernel.View[byte](c.Spans),
		kernel.View[byte](c.Index), kernel.View[byte](c.Codes),
	}
}

// Size returns about how many bytes c takes.
func (c *Column) Size() int {
	size := len(c.Valid) + 4*(len(c.Offsets)+len(c.Index)+len(c.Codes)) + 8*len(c.Spans) + len(c.Data)
	if c.Offsets != nil {
		size += int(c.Offsets[c.Len]-c.Offsets[0]) - len(c.Data)
	}
	for _, child := range c.Children {
		size += child.Size()
	}
	return size
}
