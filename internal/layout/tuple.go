package layout

import "github.com/ch-arrow/charrow/internal/column"

// tuple has its fields one after another: whole columns in Native, single values in RowBinary.
type tuple struct{ fields []Layout }

func newTuple(fields []Layout) *tuple { return &tuple{fields} }

func (t *tuple) ReadPrefix(r *Reader) error {
	for _, f := range t.fields {
		if err := f.ReadPrefix(r); err != nil {
			return err
		}
	}
	return nil
}

func (t *tuple) Read(r *Reader, n int) (*column.Column, error) {
	c := column.NewStruct(n, make([]*column.Column, len(t.fields))...)
	for i, f := range t.fields {
		var err error
		c.Children[i], err = f.Read(r, n)
		if err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (t *tuple) WritePrefix(w *Writer, c *column.Column) {
	for i, f := range t.fields {
		f.WritePrefix(w, c.Children[i])
	}
}

func (t *tuple) Write(w *Writer, c *column.Column) {
	for i, f := range t.fields {
		f.Write(w, c.Children[i])
	}
}

func (t *tuple) Scan(s *Scanner, p, n int) int {
	for range n {
		for i, f := range t.fields {
			p = f.Scan(s, p, 1)
			if p < 0 {
				s.Field = i
				return -1
			}
		}
	}
	return p
}

func (t *tuple) pad(s *Scanner) {
	s.Filler += len(t.fields)
	for _, f := range t.fields {
		f.pad(s)
	}
}

func (t *tuple) Truncate(n int) {
	for _, f := range t.fields {
		f.Truncate(n)
	}
}

func (t *tuple) Flush(a *column.Arena) *column.Column {
	c := column.NewStruct(0, make([]*column.Column, len(t.fields))...)
	for i, f := range t.fields {
		c.Children[i] = f.Flush(a)
		c.Len = c.Children[i].Len
	}
	return c
}

func (t *tuple) Append(w *Writer, dst []byte, c *column.Column, lo, hi int) []byte {
	for row := lo; row < hi; row++ {
		for i, f := range t.fields {
			dst = f.Append(w, dst, c.Children[i], row, row+1)
		}
	}
	return dst
}
