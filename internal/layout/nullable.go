package layout

import (
	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
)

// nullable has a byte for each value that is not zero for NULL. Native has all
// of those and then every value, NULL or not. RowBinary has the value only after a zero.
type nullable struct {
	values Layout
	mask   column.Buffer[byte]
}

func (l *nullable) ReadPrefix(r *Reader) error              { return l.values.ReadPrefix(r) }
func (l *nullable) WritePrefix(w *Writer, c *column.Column) { l.values.WritePrefix(w, c) }

func (l *nullable) Read(r *Reader, n int) (*column.Column, error) {
	mask, err := r.values(n, 1, true)
	if err != nil {
		return nil, err
	}
	valid := r.Arena.ValidFromMask(mask)
	c, err := l.values.Read(r, n)
	if err != nil {
		return nil, err
	}
	c.Valid = valid
	return c, nil
}

func (l *nullable) Write(w *Writer, c *column.Column) {
	switch {
	case c.Shape == column.Null:
		w.repeat(1, c.Len)
	case c.Valid == nil:
		w.repeat(0, c.Len)
	default:
		for done := 0; done < c.Len; {
			room := w.Room(c.Len - done) // all, or a multiple of 8
			kernel.Unpack(room, c.Valid[done/8:], true)
			w.Advance(len(room))
			done += len(room)
		}
	}
	l.values.Write(w, c)
}

func (l *nullable) Scan(s *Scanner, p, n int) int {
	for ; n > 0 && p >= 0; n-- {
		if p >= len(s.Src) {
			return s.short()
		}
		l.mask.Add(s.Arena, s.Src[p])
		if s.Src[p] == 0 {
			p = l.values.Scan(s, p+1, 1)
			continue
		}
		l.values.pad(s)
		if err := s.spend(0, 0); err != nil {
			return s.fail(p, err)
		}
		p++
	}
	return p
}

func (l *nullable) pad(s *Scanner) {
	l.mask.Add(s.Arena, 1)
	l.values.pad(s)
}

func (l *nullable) Truncate(n int) {
	l.mask.Items = l.mask.Items[:n]
	l.values.Truncate(n)
}

func (l *nullable) Flush(a *column.Arena) *column.Column {
	c := l.values.Flush(a)
	c.Valid = a.ValidFromMask(l.mask.Flush())
	return c
}

func (l *nullable) Append(w *Writer, dst []byte, c *column.Column, lo, hi int) []byte {
	for i := lo; i < hi; i++ {
		if c.IsNull(i) {
			dst = append(dst, 1)
		} else {
			dst = l.values.Append(w, append(dst, 0), c, i, i+1)
		}
	}
	return dst
}
