package layout

import (
	"fmt"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/typemap"
)

// defaultable is a cell of RowBinaryWithDefaults: a byte that is not zero to
// ask for the column's DEFAULT, or else zero and the value.
type defaultable struct {
	nullable
	asNull bool
}

// WithDefaultFlag returns the layout of cells that may ask for their DEFAULT.
// Reading one gives NULL if asNull is set, and otherwise an error. If l is nil, every cell written asks for it.
func WithDefaultFlag(l Layout, asNull bool) Layout { return &defaultable{nullable{values: l}, asNull} }

var errDefault = fmt.Errorf("the cell asks for its column's DEFAULT, which only the server knows; "+
	"to read it as NULL, use %w", typemap.Hint{Option: "WithDefaultAsNull"})

func (l *defaultable) Scan(s *Scanner, p, n int) int {
	for ; n > 0 && p >= 0; n-- {
		if !l.asNull && p < len(s.Src) && s.Src[p] != 0 {
			return s.fail(p, errDefault)
		}
		p = l.nullable.Scan(s, p, 1)
	}
	return p
}

func (l *defaultable) Flush(a *column.Arena) *column.Column {
	c := l.values.Flush(a)
	if valid := a.ValidFromMask(l.mask.Flush()); c.Shape != column.Union {
		c.Valid = a.BothValid(c.Valid, valid, c.Len)
	}
	return c
}

func (l *defaultable) Append(w *Writer, dst []byte, c *column.Column, lo, hi int) []byte {
	for i := lo; i < hi; i++ {
		if l.values == nil {
			dst = append(dst, 1)
		} else {
			dst = l.values.Append(w, append(dst, 0), c, i, i+1)
		}
	}
	return dst
}
