package layout

import (
	"encoding/binary"
	"fmt"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
)

// array is Array and Map. Native has the end of each array in 8 bytes, then
// all elements. RowBinary has a count before each array's elements.
type array struct {
	elems Layout
	spans spanBuilder
}

func (l *array) ReadPrefix(r *Reader) error              { return l.elems.ReadPrefix(r) }
func (l *array) WritePrefix(w *Writer, c *column.Column) { l.elems.WritePrefix(w, c.Children[0]) }

func (l *array) Read(r *Reader, n int) (*column.Column, error) {
	spans, err := r.spans(n)
	if err != nil {
		return nil, err
	}
	elems, err := l.elems.Read(r, int(spans[n]))
	return column.NewList(spans, elems), err
}

// spans reads the ends of n arrays.
func (r *Reader) spans(n int) ([]int64, error) {
	if _, err := r.Expect(n, 8); err != nil {
		return nil, err
	}
	spans := column.Make[int64](r.Arena, n+1)
	spans[0] = 0
	if err := r.ReadFull(kernel.View[byte](spans[1:])); err != nil {
		return nil, err
	}
	if i := kernel.Descent(spans); i >= 0 {
		return nil, fmt.Errorf("array %d of the block ends at element %d, before it starts at %d",
			i, spans[i], spans[i-1])
	}
	if uint64(spans[n]) > maxCount {
		return nil, fmt.Errorf("the input claims %d elements", spans[n])
	}
	return spans, nil
}

func (l *array) Write(w *Writer, c *column.Column) {
	w.Bytes(kernel.View[byte](c.Spans[1:]))
	l.elems.Write(w, c.Children[0])
}

func (l *array) Scan(s *Scanner, p, n int) int {
	for ; n > 0 && p >= 0; n-- {
		var count int
		count, p = s.count(p)
		if p < 0 {
			break
		}
		l.spans.add(s.Arena, count)
		p = l.elems.Scan(s, p, count)
	}
	return p
}

func (l *array) pad(s *Scanner) { l.spans.add(s.Arena, 0) }
func (l *array) Truncate(n int) { l.elems.Truncate(l.spans.truncate(n)) }

func (l *array) Flush(a *column.Arena) *column.Column {
	return column.NewList(l.spans.flush(a), l.elems.Flush(a))
}

func (l *array) Append(w *Writer, dst []byte, c *column.Column, lo, hi int) []byte {
	for i := lo; i < hi; i++ {
		start, end := c.Span(i)
		dst = l.elems.Append(w, binary.AppendUvarint(dst, uint64(end-start)), c.Children[0], start, end)
	}
	return dst
}

// spanBuilder gathers the spans of a List column.
type spanBuilder struct{ column.Buffer[int64] }

func (b *spanBuilder) add(a *column.Arena, count int) {
	if len(b.Items) == 0 {
		b.Add(a, 0)
	}
	b.Add(a, b.Items[len(b.Items)-1]+int64(count))
}

// truncate keeps n lists, and returns how many elements they have.
func (b *spanBuilder) truncate(n int) int {
	if len(b.Items) == 0 {
		return 0
	}
	b.Items = b.Items[:n+1]
	return int(b.Items[n])
}

func (b *spanBuilder) flush(a *column.Arena) []int64 {
	if len(b.Items) == 0 {
		b.Add(a, 0)
	}
	return b.Flush()
}
