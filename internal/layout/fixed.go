package layout

import "github.com/ch-arrow/charrow/internal/column"

// fixed is values of one width, back to back in both formats.
type fixed struct {
	noPrefix
	width int
	data  column.Buffer[byte]
}

func (f *fixed) Read(r *Reader, n int) (*column.Column, error) {
	data, err := r.values(n, f.width, f.data.Temporary)
	return column.NewFixed(data, f.width), err
}

func (f *fixed) Write(w *Writer, c *column.Column) { w.Bytes(c.Data) }

func (f *fixed) Scan(s *Scanner, p, n int) int {
	end := s.skip(p, n, f.width)
	if end >= 0 {
		copy(f.data.Extend(s.Arena, end-p), s.Src[p:])
	}
	return end
}

func (f *fixed) pad(s *Scanner) {
	s.Filler += f.width
	clear(f.data.Extend(s.Arena, f.width))
}

func (f *fixed) Truncate(n int) { f.data.Items = f.data.Items[:n*f.width] }

func (f *fixed) Flush(*column.Arena) *column.Column { return column.NewFixed(f.data.Flush(), f.width) }

func (f *fixed) Append(_ *Writer, dst []byte, c *column.Column, lo, hi int) []byte {
	return append(dst, c.Data[lo*f.width:hi*f.width]...)
}
