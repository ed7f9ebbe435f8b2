package layout

import (
	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
)

// Cursor reads the next n values of a column that Locate has passed. It moves r to wherever they are.
type Cursor func(r *Reader, n int) (*column.Column, error)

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
		return cursorAt(start, l), r.Pass(n, l.width)
	case *stringLayout:
		err := r.passStrings(n)
		measured := &stringLayout{checkText: l.checkText, lastCount: n, lastSize: int(r.Offset() - start)}
		return cursorAt(start, measured), err
	case *nullable:
		return r.locateNullable(l, n)
	case *array:
		return r.locateArray(l, n)
	case *tuple:
		return r.locateTuple(l, n)
	}
	whole, err := l.Read(r, n)
	done := 0
	return func(r *Reader, n int) (*column.Column, error) {
		done += n
		return r.Arena.Slice(whole, done-n, done), nil
	}, err
}

func cursorAt(offset int64, l Layout) Cursor {
	return func(r *Reader, n int) (*column.Column, error) {
		r.SeekTo(offset)
		c, err := l.Read(r, n)
		offset = r.Offset()
		return c, err
	}
}

func (r *Reader) passStrings(n int) error {
	for n > 0 {
		count, read := kernel.SkipStrings(r.Window(), n)
		r.Skip(read)
		n -= count
		if n == 0 {
			break
		}
		size, err := r.Count("StringSize", r.Limits.StringSize)
		if err != nil {
			return err
		}
		if size > largeString {
			err = r.Pass(size, 1)
		} else {
			_ = r.More() // a failure comes up again, if the bytes are needed
			_, err = r.Next(size)
		}
		if err != nil {
			return err
		}
		n--
	}
	return nil
}

// largeString is the size from which a jump is cheaper than a read.
const largeString = 32 << 10

func (r *Reader) locateNullable(l *nullable, n int) (Cursor, error) {
	masks, err := r.Locate(&fixed{width: 1, data: column.Buffer[byte]{Temporary: true}}, n)
	if err != nil {
		return nil, err
	}
	values, err := r.Locate(l.values, n)
	return func(r *Reader, n int) (*column.Column, error) {
		mask, err := masks(r, n)
		if err != nil {
			return nil, err
		}
		c, err := values(r, n)
		if err != nil {
			return nil, err
		}
		return c.WithValid(r.Arena.ValidFromMask(mask.Data)), nil
	}, err
}

func (r *Reader) locateArray(l *array, n int) (Cursor, error) {
	rest, err := r.spans(n)
	if err != nil {
		return nil, err
	}
	elems, err := r.Locate(l.elems, int(rest[n]))
	return func(r *Reader, n int) (*column.Column, error) {
		spans := column.Make[int64](r.Arena, n+1)
		for i := range spans {
			spans[i] = rest[i] - rest[0]
		}
		rest = rest[n:]
		c, err := elems(r, int(spans[n]))
		return column.NewList(spans, c), err
	}, err
}

func (r *Reader) locateTuple(t *tuple, n int) (Cursor, error) {
	fields := make([]Cursor, len(t.fields))
	for i, field := range t.fields {
		var err error
		fields[i], err = r.Locate(field, n)
		if err != nil {
			return nil, err
		}
	}
	return func(r *Reader, n int) (*column.Column, error) {
		c := column.NewStruct(n, make([]*column.Column, len(fields))...)
		for i, field := range fields {
			var err error
			c.Children[i], err = field(r, n)
			if err != nil {
				return nil, err
			}
		}
		return c, nil
	}, nil
}
