package layout

import (
	"fmt"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/typemap"
)

// planes is QBit, which RowBinary has as an array. Native has, for each group
// of stride elements, a column for each bit of the element, the highest first.
// A row of it is a big-endian number whose bit i belongs to element i.
//
// So the Int8 vector [1, 3, -128] has 0b100 in the first plane, 0b010 in the seventh and 0b011 in the last.
type planes struct {
	array
	elements     *fixed
	size, stride int
}

func newPlanes(t *typemap.Type) *planes {
	elements := &fixed{width: t.Elems[0].Width()}
	return &planes{array: array{elems: elements}, elements: elements, size: t.Size, stride: t.Stride}
}

// rowSize is the bytes of one vector in Native.
func (l *planes) rowSize() int {
	return l.size / l.stride * ((l.stride + 7) / 8) * 8 * l.elements.width
}

func (l *planes) Read(r *Reader, n int) (*column.Column, error) {
	bits, err := r.values(n, l.rowSize(), true)
	if err != nil {
		return nil, err
	}
	data := r.Arena.Bytes(n * l.size * l.elements.width)
	l.transpose(data, bits, n, false)
	return column.NewList(r.Arena.EvenSpans(n, l.size), column.NewFixed(data, l.elements.width)), nil
}

func (l *planes) Write(w *Writer, c *column.Column) {
	bits := w.Arena.Scratch(c.Len * l.rowSize())
	l.transpose(c.Children[0].Data, bits, c.Len, true)
	w.Bytes(bits)
}

// transpose moves one byte of 8 elements at a time, to or from one byte of 8 planes.
func (l *planes) transpose(data, bits []byte, rows int, toBits bool) {
	width, octets := l.elements.width, (l.stride+7)/8
	plane := rows * octets
	for group := range l.size / l.stride {
		for row := range rows {
			for b := range width {
				lowest := ((group+1)*8*width-1-8*b)*plane + (row+1)*octets - 1
				for octet := range octets {
					elements := data[(row*l.size+group*l.stride+8*octet)*width+b:]
					count := min(8, l.stride-8*octet)
					if toBits {
						scatter(bits, lowest-octet, -plane, 8, kernel.Transpose8(collect(elements, 0, width, count)))
					} else {
						scatter(elements, 0, width, count, kernel.Transpose8(collect(bits, lowest-octet, -plane, 8)))
					}
				}
			}
		}
	}
}

func collect(src []byte, at, step, count int) (word uint64) {
	for i := range count {
		word |= uint64(src[at+i*step]) << (8 * i & 63)
	}
	return word
}

func scatter(dst []byte, at, step, count int, word uint64) {
	for i := range count {
		dst[at+i*step] = byte(word)
		word >>= 8
	}
}

func (l *planes) Scan(s *Scanner, p, n int) int {
	for ; n > 0 && p >= 0; n-- {
		if count, next := s.count(p); next >= 0 && count != l.size {
			return s.fail(p, fmt.Errorf("a QBit of dimension %d has %d elements", l.size, count))
		}
		p = l.array.Scan(s, p, 1)
	}
	return p
}

func (l *planes) pad(s *Scanner) {
	size := l.size * l.elements.width
	s.Filler += size
	if s.Filler > s.Limits.Filler {
		l.array.pad(s) // the batch is refused
		return
	}
	l.spans.add(s.Arena, l.size)
	clear(l.elements.data.Extend(s.Arena, size))
}
