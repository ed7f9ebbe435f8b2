package layout

import (
	"slices"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
)

// tuple has its fields one after another: whole columns in Native, single
// values in RowBinary. A RowBinary row is a tuple, so Scan and Append handle
// scalars in line, and call a field's layout only for the rest.
type tuple struct{ fields []field }

type field struct {
	Layout
	// The parts of a scalar field, seen through LowCardinality. At most one of fixed and text is set.
	mask  *column.Buffer[byte]
	fixed *fixed
	text  *stringLayout
}

// NewRow returns the layout of a RowBinary row.
func NewRow(columns []Layout) Layout { return newTuple(columns) }

func newTuple(layouts []Layout) *tuple {
	t := &tuple{fields: make([]field, len(layouts))}
	for i, l := range layouts {
		f := field{Layout: l}
		if d, ok := l.(*dictionary); ok {
			l = d.Layout
		}
		if n, ok := l.(*nullable); ok {
			l, f.mask = n.values, &n.mask
		}
		if l, ok := l.(*fixed); ok && l.width <= 16 {
			f.fixed = l
		}
		f.text, _ = l.(*stringLayout)
		t.fields[i] = f
	}
	return t
}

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
		if c.Children[i], err = f.Read(r, n); err != nil {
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

// inlineRoom covers a null flag, a one-byte length and a short copy.
const inlineRoom = 2 + kernel.Slack

func (t *tuple) Scan(s *Scanner, p, n int) int {
	src := s.Src
	last := len(src) - inlineRoom
	shortest := uint(min(s.Limits.StringSize, 0x7f))
	for range n {
		for i := range t.fields {
			f := &t.fields[i]
			// present is all ones before a value and zero for a NULL, which is too random to branch on.
			at, present, mask := p, -1, f.mask
			switch {
			case p > last:
				goto slow
			case mask != nil:
				if len(mask.Items) == cap(mask.Items) {
					goto slow
				}
				at, present = p+1, (int(src[p])-1)>>8
			}
			if l := f.fixed; l != nil {
				used := len(l.data.Items)
				if cap(l.data.Items)-used < 16 {
					goto slow
				}
				kernel.Move16(l.data.Items, used, src, at, uint64(present))
				l.data.Items = l.data.Items[:used+l.width]
				at += l.width & present
			} else if l := f.text; l != nil {
				size, used, count := int(src[at])&present, len(l.Data.Items), len(l.Offsets.Items)
				if uint(size) > shortest || cap(l.Data.Items)-used < kernel.Slack || count == cap(l.Offsets.Items) {
					goto slow
				}
				kernel.MoveShort(l.Data.Items, used, src, at+1, size)
				l.Data.Items = l.Data.Items[:used+size]
				l.Offsets.Items = l.Offsets.Items[:count+1]
				l.Offsets.Items[count] = int32(used + size)
				at += (size + 1) & present
			} else {
				goto slow
			}
			if mask != nil {
				count := len(mask.Items)
				mask.Items = mask.Items[:count+1]
				mask.Items[count] = src[p]
			}
			p = at
			continue
		slow:
			if p = f.Scan(s, p, 1); p < 0 {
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
	children := c.Children[:len(t.fields)]
	for row := lo; row < hi; row++ {
		for i := range t.fields {
			f, values := &t.fields[i], children[i]
			if cap(dst)-len(dst) < inlineRoom {
				dst = slices.Grow(dst, max(len(dst), inlineRoom))
			}
			at, present, index := len(dst), -1, row
			room := dst[:cap(dst)]
			if f.mask != nil {
				if values.Valid != nil {
					present = -int(values.Valid[uint(row)/8] >> (uint(row) % 8) & 1)
				}
				room[at] = byte(present + 1)
				at++
			}
			if values.Shape == column.Dictionary {
				index, values = int(values.Index[row]), values.Children[0]
			}
			if l := f.fixed; l != nil && index*l.width+16 <= len(values.Data) {
				kernel.Move16(room, at, values.Data, index*l.width, ^uint64(0))
				dst = room[:at+l.width&present]
				continue
			}
			if f.text != nil && index+1 < len(values.Offsets) {
				start := int(values.Offsets[index])
				if size := int(values.Offsets[index+1]) - start; uint(size) < 0x80 && start+kernel.Slack <= len(values.Data) {
					room[at] = byte(size)
					kernel.MoveShort(room, at+1, values.Data, start, size)
					dst = room[:at+(size+1)&present]
					continue
				}
			}
			dst = f.Append(w, dst, children[i], row, row+1)
		}
	}
	return dst
}
