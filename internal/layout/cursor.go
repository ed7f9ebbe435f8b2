package layout

import (
	"sort"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
)

// Cursor goes through a column that Locate has passed.
type Cursor struct {
	// Read reads the next n values. It moves r to wherever they are.
	Read func(r *Reader, n int) (*column.Column, error)
	// Size returns about how many bytes Read would take from the input for the values [lo, hi) of the column.
	Size func(lo, hi int) int64
}

// Locate is Read for a column of a file that is too large to hold. It only notes where the column's values lie:
//
//	Array(Nullable(UInt8))    2 3 | 0 1 0 | 7 0 9    the ends are held, and the mask and the values each get a cursor
//
// The values of other layouts, such as dictionaries and unions, are held too. What is held is in r's arena,
// which must outlast what the Cursor returns.
func (r *Reader) Locate(l Layout, n int) (Cursor, error) {
	start := r.Offset()
	switch l := l.(type) {
	case *fixed:
		size := func(lo, hi int) int64 { return int64(hi-lo) * int64(l.width) }
		return Cursor{readAt(start, l), size}, r.Pass(n, l.width)
	case *stringLayout:
		passed, err := r.passStrings(n)
		measured := &stringLayout{checkText: l.checkText, lastCount: n, lastSize: int(r.Offset() - start)}
		size := func(lo, hi int) int64 { return passed.offset(hi) - passed.offset(lo) }
		return Cursor{readAt(start, measured), size}, err
	case *nullable:
		return r.locateNullable(l, n)
	case *array:
		return r.locateArray(l, n)
	case *tuple:
		return r.locateTuple(l, n)
	}
	whole, err := l.Read(r, n)
	done := 0
	read := func(r *Reader, n int) (*column.Column, error) {
		done += n
		return r.Arena.Slice(whole, done-n, done), nil
	}
	return Cursor{read, func(int, int) int64 { return 0 }}, err
}

func readAt(offset int64, l Layout) func(*Reader, int) (*column.Column, error) {
	return func(r *Reader, n int) (*column.Column, error) {
		r.SeekTo(offset)
		c, err := l.Read(r, n)
		offset = r.Offset()
		return c, err
	}
}

// milestones are where some of a column's strings start, from the first to the end of the last.
type milestones []milestone

type milestone struct {
	value  int
	offset int64
}

// offset returns about where a string starts, taking those between two milestones to be of one size.
func (m milestones) offset(value int) int64 {
	i := sort.Search(len(m), func(i int) bool { return m[i].value >= value })
	if m[i].value == value {
		return m[i].offset
	}
	before, after := m[i-1], m[i]
	return before.offset + (after.offset-before.offset)*int64(value-before.value)/int64(after.value-before.value)
}

func (r *Reader) passStrings(n int) (milestones, error) {
	const spacing = 64 << 10
	var passed milestones
	for done := 0; done < n; done++ {
		if passed == nil || r.Offset()-passed[len(passed)-1].offset >= spacing {
			passed = append(passed, milestone{done, r.Offset()})
		}
		count, read := kernel.SkipStrings(r.Window(), n-done)
		r.Skip(read)
		done += count
		if done == n {
			break
		}
		size, err := r.Count("StringSize", r.Limits.StringSize)
		if err != nil {
			return nil, err
		}
		if size > largeString {
			err = r.Pass(size, 1)
		} else {
			_ = r.More() // a failure comes up again, if the bytes are needed
			_, err = r.Next(size)
		}
		if err != nil {
			return nil, err
		}
	}
	return append(passed, milestone{n, r.Offset()}), nil
}

// largeString is the size from which a jump is cheaper than a read.
const largeString = 32 << 10

func (r *Reader) locateNullable(l *nullable, n int) (Cursor, error) {
	masks, err := r.Locate(&fixed{width: 1, data: column.Buffer[byte]{Temporary: true}}, n)
	if err != nil {
		return Cursor{}, err
	}
	values, err := r.Locate(l.values, n)
	read := func(r *Reader, n int) (*column.Column, error) {
		mask, err := masks.Read(r, n)
		if err != nil {
			return nil, err
		}
		c, err := values.Read(r, n)
		if err != nil {
			return nil, err
		}
		return c.WithValid(r.Arena.ValidFromMask(mask.Data)), nil
	}
	return Cursor{read, func(lo, hi int) int64 { return masks.Size(lo, hi) + values.Size(lo, hi) }}, err
}

func (r *Reader) locateArray(l *array, n int) (Cursor, error) {
	all, err := r.spans(n)
	if err != nil {
		return Cursor{}, err
	}
	elems, err := r.Locate(l.elems, int(all[n]))
	rest := all
	read := func(r *Reader, n int) (*column.Column, error) {
		spans := column.Make[int64](r.Arena, n+1)
		for i := range spans {
			spans[i] = rest[i] - rest[0]
		}
		rest = rest[n:]
		c, err := elems.Read(r, int(spans[n]))
		return column.NewList(spans, c), err
	}
	return Cursor{read, func(lo, hi int) int64 { return elems.Size(int(all[lo]), int(all[hi])) }}, err
}

func (r *Reader) locateTuple(t *tuple, n int) (Cursor, error) {
	fields := make([]Cursor, len(t.fields))
	for i, field := range t.fields {
		var err error
		fields[i], err = r.Locate(field, n)
		if err != nil {
			return Cursor{}, err
		}
	}
	read := func(r *Reader, n int) (*column.Column, error) {
		c := column.NewStruct(n, make([]*column.Column, len(fields))...)
		for i, field := range fields {
			var err error
			c.Children[i], err = field.Read(r, n)
			if err != nil {
				return nil, err
			}
		}
		return c, nil
	}
	return Cursor{read, func(lo, hi int) int64 { return SizeOf(fields, lo, hi) }}, nil
}

// SizeOf returns the sum of the cursors' sizes for the values [lo, hi).
func SizeOf(cursors []Cursor, lo, hi int) (size int64) {
	for _, c := range cursors {
		size += c.Size(lo, hi)
	}
	return size
}
