package layout

import (
	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
)

// empty is Nothing and Tuple(): the byte '0' for each value in Native, and no bytes in RowBinary.
type empty struct {
	noPrefix
	shape column.Shape
	n     int
}

// emptyCost is the memory that one value without bytes may take further on.
const emptyCost = 8

func (e *empty) Read(r *Reader, n int) (*column.Column, error) {
	_, err := r.values(n, 1, true)
	return &column.Column{Shape: e.shape, Len: n}, err
}

func (e *empty) Write(w *Writer, c *column.Column) { w.repeat('0', c.Len) }

func (w *Writer) repeat(b byte, n int) {
	for n > 0 {
		room := w.Room(n)
		kernel.Fill(room, b)
		w.Advance(len(room))
		n -= len(room)
	}
}

func (e *empty) Scan(s *Scanner, p, n int) int {
	if err := s.spend(n, emptyCost); err != nil {
		return s.fail(p, err)
	}
	e.n += n
	return p
}

func (e *empty) pad(*Scanner)   { e.n++ }
func (e *empty) Truncate(n int) { e.n = n }

func (e *empty) Flush(*column.Arena) *column.Column {
	defer e.Truncate(0)
	return &column.Column{Shape: e.shape, Len: e.n}
}

func (e *empty) Append(_ *Writer, dst []byte, _ *column.Column, _, _ int) []byte { return dst }
