// Package layout reads and writes the bytes of ClickHouse's types: in bulk for
// Native, and by value for RowBinary.
//
// It knows widths and offsets, not meanings. Its columns have the wire's shape:
// a Date is two bytes, and a UUID has its halves reversed.
package layout

import (
	"fmt"
	"io"
	"math"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

// Layout is the physical form of one type. It holds state between calls.
type Layout interface {
	// A Native column is the prefixes of its type tree, depth first, and then its data.
	ReadPrefix(r *Reader) error
	Read(r *Reader, n int) (*column.Column, error)
	WritePrefix(w *Writer, c *column.Column)
	Write(w *Writer, c *column.Column)

	// Scan gathers n RowBinary values from s.Src[p:], and returns the position
	// after them. On failure it returns -1, and Truncate must follow.
	Scan(s *Scanner, p, n int) int
	// Truncate keeps the first n of the values gathered.
	Truncate(n int)
	// Flush returns the values gathered, and forgets them.
	Flush(a *column.Arena) *column.Column
	// Append appends values [lo, hi) of c as RowBinary.
	Append(w *Writer, dst []byte, c *column.Column, lo, hi int) []byte

	// pad gathers the value that lies under a NULL.
	pad(s *Scanner)
}

// Options are the choices that change bytes or columns.
type Options struct {
	Limits typemap.Limits
	// BinaryTypes means that Native names types in their binary encoding.
	BinaryTypes bool
	// JSONAsString means that JSON is text. Native input says so itself.
	JSONAsString bool
	// CheckText has Read find out whether strings are UTF-8, while they are in the cache.
	CheckText bool
	// Views lets Read return views of input that is in memory.
	Views bool
	// Temporary reports whether values of a type are converted rather than exported.
	Temporary func(*typemap.Type) bool
}

// Unlimited are the options for types and values that are in memory already, and so claim nothing.
var Unlimited = Options{Limits: typemap.Limits{
	Columns: math.MaxInt32, Rows: math.MaxInt32, StringSize: math.MaxInt32, TypeSize: math.MaxInt32,
	Depth: 1000, FrameSize: math.MaxInt32, Filler: math.MaxInt32,
}}

// New returns the layout of t.
func New(t *typemap.Type, options Options) (Layout, error) { return builder{Options: options}.build(t) }

type builder struct {
	Options
	depth int
}

func (b builder) build(t *typemap.Type) (Layout, error) {
	b.depth++
	if _, err := wire.Check(uint64(b.depth), "Depth", b.Limits.Depth); err != nil {
		return nil, err
	}
	t = t.Underlying()
	switch t.Kind {
	case typemap.Nothing:
		return &empty{shape: column.Null}, nil
	case typemap.String:
		return b.strings(), nil
	case typemap.Dynamic:
		return b.dynamic(t.MaxTypes), nil
	case typemap.AggregateFunction:
		return b.states(t)
	case typemap.LowCardinality:
		return b.dictionary(t)
	case typemap.JSON:
		return b.object(t)
	case typemap.QBit:
		return newPlanes(t), nil
	}
	if t.Width() > 0 {
		return &fixed{width: t.Width(), data: column.Buffer[byte]{Temporary: b.Temporary != nil && b.Temporary(t)}}, nil
	}

	elems, err := b.buildAll(t.Elems)
	switch {
	case err != nil:
		return nil, err
	case t.Kind == typemap.Nullable:
		return &nullable{values: elems[0], mask: column.Buffer[byte]{Temporary: true}}, nil
	case t.Kind == typemap.Array:
		return &array{elems: elems[0]}, nil
	case t.Kind == typemap.Map:
		return &array{elems: newTuple(elems)}, nil
	case t.Kind == typemap.Variant:
		return &variant{members: elems}, nil
	case len(elems) == 0:
		return &empty{shape: column.Struct}, nil
	}
	return newTuple(elems), nil
}

func (b builder) buildAll(types []*typemap.Type) ([]Layout, error) {
	layouts := make([]Layout, len(types))
	for i, t := range types {
		var err error
		layouts[i], err = b.build(t)
		if err != nil {
			return nil, err
		}
	}
	return layouts, nil
}

// withoutViews is for strings that are read again, or converted.
func (b builder) withoutViews() builder {
	b.Views = false
	return b
}

// noPrefix is embedded by the layouts that have none.
type noPrefix struct{}

func (noPrefix) ReadPrefix(*Reader) error            { return nil }
func (noPrefix) WritePrefix(*Writer, *column.Column) {}

// Reader is the state of reading one Native block.
type Reader struct {
	*wire.Input
	Budget
}

// Budget is the memory of one batch.
type Budget struct {
	Arena  *column.Arena
	Limits *typemap.Limits
	// Filler counts the memory that was spent on values without input.
	Filler int
}

func (b *Budget) spend(count, width int) error {
	claim := uint64(b.Filler) + min(uint64(count), uint64(b.Limits.Filler)+1)*uint64(width)
	total, err := wire.Check(claim, "Filler", b.Limits.Filler)
	b.Filler = max(b.Filler, total)
	return err
}

// values reads count values of a fixed width: in place from memory, or else into the arena.
func (r *Reader) values(count, width int, temporary bool) ([]byte, error) {
	size, err := r.Expect(count, width)
	if err != nil {
		return nil, err
	}
	if r.InMemory() != nil {
		return r.Next(size)
	}
	var data []byte
	if temporary {
		data = r.Arena.Scratch(size)
	} else {
		data = r.Arena.Bytes(size)
	}
	return data, r.ReadFull(data)
}

// count reads an 8-byte number of values.
func (r *Reader) count() (int, error) {
	n, err := r.Uint64()
	if err == nil && n > maxCount {
		err = fmt.Errorf("the input claims %d values", n)
	}
	return int(n), err
}

const maxCount = uint64(^uint(0) >> 2)

// Type reads a type as text or in its binary encoding. It also returns its name.
func (r *Reader) Type(binary bool) (*typemap.Type, string, error) {
	if !binary {
		name, err := r.Name(r.Limits)
		if err != nil {
			return nil, "", err
		}
		text := string(name)
		t, err := typemap.Parse(text)
		return t, text, err
	}
	for {
		window := r.Window()
		t, n, err := typemap.ParseBinary(window)
		if err == nil {
			r.Skip(n)
			return t, t.String(), nil
		}
		if err == io.ErrUnexpectedEOF { //nolint:errorlint // returned as it is
			_, err = wire.Check(uint64(len(window)), "TypeSize", r.Limits.TypeSize)
			if err == nil {
				err = r.More()
			}
		}
		if err != nil {
			return nil, "", err
		}
	}
}

// Writer is the state of writing one batch.
type Writer struct {
	*wire.Output
	Arena *column.Arena

	gathered []byte
}

// Type writes a type as text or in its binary encoding.
func (w *Writer) Type(t *typemap.Type, binary bool) {
	if binary {
		w.Buffer = w.appendType(w.Buffer, t)
	} else {
		w.String(t.String())
	}
}

func (w *Writer) appendType(dst []byte, t *typemap.Type) []byte {
	dst, err := t.AppendBinary(dst)
	if err != nil {
		w.Fail(err)
	}
	return dst
}
