package partition

import (
	"encoding/binary"
	"slices"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
)

// Rows that wait are packed into bytes, because a Column costs hundreds of bytes for each column however few its
// rows. Packing makes no Column, and unpacking appends to one tree of buffers. Each column of a range has a byte
// that says whether it has NULLs, then a byte for each value if it has, and then:
//
//	Fixed    the values
//	Bytes    a varint for each length, and the bytes
//	List     a varint for each length, and the elements as a column
//	Struct   each field as a column
//	Union    a varint for each code plus 1, and each member's values as a column
//
// So the strings "ab" and NULL are 01 00 01 02 00 'a' 'b'. Dictionaries are flattened, as each may be far larger
// than the range.

// pack appends the number of rows, and the rows.
func (p piece) pack(a *column.Arena, dst []byte) []byte {
	return packRange(a, binary.AppendUvarint(dst, uint64(p.hi-p.lo)), p.rows, p.lo, p.hi)
}

func packRange(a *column.Arena, dst []byte, c *column.Column, lo, hi int) []byte {
	if c.Shape == column.Dictionary {
		return packRange(a, dst, a.Flatten(a.Slice(c, lo, hi)), 0, hi-lo)
	}
	dst = packNulls(dst, c, lo, hi)
	switch c.Shape {
	case column.Fixed:
		return append(dst, c.Data[lo*c.Width:hi*c.Width]...)
	case column.Bytes:
		return append(packLengths(dst, c.Offsets[lo:hi+1]), c.Data[c.Offsets[lo]:c.Offsets[hi]]...)
	case column.List:
		return packRange(a, packLengths(dst, c.Spans[lo:hi+1]), c.Children[0], int(c.Spans[lo]), int(c.Spans[hi]))
	case column.Union:
		return packUnion(a, dst, c, lo, hi)
	}
	for _, field := range c.Children {
		dst = packRange(a, dst, field, lo, hi)
	}
	return dst
}

func packNulls(dst []byte, c *column.Column, lo, hi int) []byte {
	if c.Valid == nil {
		return append(dst, 0)
	}
	dst = append(dst, 1)
	for i := lo; i < hi; i++ {
		dst = append(dst, ^c.Valid[i/8]>>(i%8)&1)
	}
	return dst
}

func packLengths[T int32 | int64](dst []byte, bounds []T) []byte {
	for i := 1; i < len(bounds); i++ {
		dst = binary.AppendUvarint(dst, uint64(bounds[i]-bounds[i-1]))
	}
	return dst
}

func packUnion(a *column.Arena, dst []byte, c *column.Column, lo, hi int) []byte {
	ends, counts := make([]int, len(c.Children)), make([]int, len(c.Children))
	for i := lo; i < hi; i++ {
		code := c.Codes[i]
		dst = binary.AppendUvarint(dst, uint64(code+1))
		if code >= 0 {
			ends[code] = int(c.Index[i]) + 1
			counts[code]++
		}
	}
	for code, member := range c.Children {
		dst = packRange(a, dst, member, ends[code]-counts[code], ends[code])
	}
	return dst
}

// unpacked is a column that packed ranges are appended to.
type unpacked struct {
	shape    column.Shape
	width, n int
	nulls    []byte // as far as the last range that had any
	data     []byte
	ends     []int64
	codes    []int32
	children []*unpacked
}

// newUnpacked returns an empty column that has the shape which like has when it is packed.
func newUnpacked(like *column.Column) *unpacked {
	if like.Shape == column.Dictionary {
		return newUnpacked(like.Children[0])
	}
	u := &unpacked{shape: like.Shape, width: like.Width}
	for _, child := range like.Children {
		u.children = append(u.children, newUnpacked(child))
	}
	return u
}

// addPiece appends the first piece in src, and returns the rest.
func (u *unpacked) addPiece(src []byte) []byte {
	n, size := binary.Uvarint(src)
	return u.add(src[size:], int(n))
}

func (u *unpacked) add(src []byte, n int) []byte {
	hasNulls, src := src[0] != 0, src[1:]
	if hasNulls {
		u.padNulls()
		u.nulls, src = append(u.nulls, src[:n]...), src[n:]
	}
	u.n += n
	size := n * u.width
	switch u.shape {
	case column.Bytes:
		size, src = u.addLengths(src, n)
	case column.List:
		size, src = u.addLengths(src, n)
		return u.children[0].add(src, size)
	case column.Union:
		return u.addUnion(src, n)
	case column.Struct, column.Null:
		for _, field := range u.children {
			src = field.add(src, n)
		}
		return src
	}
	u.data = append(u.data, src[:size]...)
	return src[size:]
}

func (u *unpacked) padNulls() { u.nulls = append(u.nulls, make([]byte, u.n-len(u.nulls))...) }

func (u *unpacked) addLengths(src []byte, n int) (sum int, rest []byte) {
	if len(u.ends) == 0 {
		u.ends = append(u.ends, 0)
	}
	u.ends = slices.Grow(u.ends, n)
	start := u.ends[len(u.ends)-1]
	for range n {
		length, size := binary.Uvarint(src)
		sum, src = sum+int(length), src[size:]
		u.ends = append(u.ends, start+int64(sum))
	}
	return sum, src
}

func (u *unpacked) addUnion(src []byte, n int) []byte {
	counts := make([]int, 1+len(u.children))
	for range n {
		code, size := binary.Uvarint(src)
		u.codes, src = append(u.codes, int32(code)-1), src[size:]
		counts[code]++
	}
	for code, member := range u.children {
		src = member.add(src, counts[code+1])
	}
	return src
}

// take copies the column into an arena, and empties it.
func (u *unpacked) take(a *column.Arena) *column.Column {
	c := &column.Column{Shape: u.shape, Len: u.n, Width: u.width}
	for _, child := range u.children {
		c.Children = append(c.Children, child.take(a))
	}
	switch u.shape {
	case column.Fixed:
		c.Data = copyInto(a, u.data)
	case column.Bytes:
		c.Data, c.Offsets = copyInto(a, u.data), column.Make[int32](a, len(u.ends))
		kernel.Resize(kernel.View[byte](c.Offsets), 4, kernel.View[byte](u.ends), 8, true)
	case column.List:
		c.Spans = copyInto(a, u.ends)
	case column.Union:
		c = a.NewUnion(copyInto(a, u.codes), c.Children)
	}
	if len(u.nulls) > 0 {
		u.padNulls()
		c.Valid = a.ValidFromMask(u.nulls)
	}
	u.n, u.nulls, u.data, u.ends, u.codes = 0, u.nulls[:0], u.data[:0], u.ends[:0], u.codes[:0]
	return c
}

func copyInto[T any](a *column.Arena, values []T) []T {
	return append(column.Make[T](a, len(values))[:0], values...)
}
