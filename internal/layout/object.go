package layout

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

// object is JSON. Its column is a Struct of the typed paths and then one List
// of {path, Dynamic value} for all others. That list is sorted by path, as is
// the Dictionary of the paths. JSON that travels as text is a Bytes column.
//
// RowBinary has a count for each row, and then each path with its value.
// objectBlock has the Native form.
type object struct {
	objectBlock
	builder
	t     *typemap.Type
	typed []Layout
	text  *stringLayout

	// The rows gathered.
	rows     int
	lastSeen []int // for each typed path, the last row that had it, plus 1
	spans    spanBuilder
	paths    column.Builder
	values   *dynamic
}

func (b builder) object(t *typemap.Type) (Layout, error) {
	b.Views, b.Temporary = false, nil
	typed, err := b.buildAll(t.Elems)
	o := &object{
		builder: b, t: t, typed: typed, text: b.strings(),
		lastSeen: make([]int, len(typed)), values: b.dynamic(t.MaxTypes),
	}
	if b.JSONAsString {
		return textObject{o.text}, err
	}
	return o, err
}

// textObject is JSON that is known to travel as text.
type textObject struct{ *stringLayout }

func (textObject) WritePrefix(w *Writer, _ *column.Column) { w.Uint64(objectText) }

func (o *object) Scan(s *Scanner, p, n int) int {
	for ; n > 0 && p >= 0; n-- {
		var count int
		count, p = s.count(p)
		untyped := 0
		for ; count > 0 && p >= 0; count-- {
			path, at := s.text(p)
			if at < 0 {
				return -1
			}
			i, typed := slices.BinarySearch(o.t.Names, kernel.String(path))
			switch {
			case typed && o.lastSeen[i] > o.rows:
				return s.fail(p, fmt.Errorf("the JSON path %.80q appears twice in one row", path))
			case typed:
				o.lastSeen[i] = o.rows + 1
				p = o.typed[i].Scan(s, at, 1)
			case at < len(s.Src) && s.Src[at] == 0: // NULL, which means absent
				p = at + 1
			default:
				o.paths.Add(s.Arena, path)
				p = o.values.Scan(s, at, 1)
				untyped++
			}
		}
		if p >= 0 {
			o.endRow(s, untyped)
			if err := s.spend(0, 0); err != nil {
				return s.fail(p, err)
			}
		}
	}
	return p
}

func (o *object) endRow(s *Scanner, untyped int) {
	o.rows++
	for i, l := range o.typed {
		if o.lastSeen[i] != o.rows {
			s.Filler++
			l.pad(s)
		}
	}
	o.spans.add(s.Arena, untyped)
}

func (o *object) pad(s *Scanner) { o.endRow(s, 0) }

func (o *object) Truncate(n int) {
	o.rows = n
	clear(o.lastSeen)
	for _, l := range o.typed {
		l.Truncate(n)
	}
	entries := o.spans.truncate(n)
	o.paths.Truncate(entries)
	o.values.Truncate(entries)
}

func (o *object) Flush(a *column.Arena) *column.Column {
	c := column.NewStruct(o.rows)
	for _, l := range o.typed {
		c.Children = append(c.Children, l.Flush(a))
	}
	c.Children = append(c.Children, SortPaths(a, o.spans.flush(a), o.paths.Flush(a), o.values.Flush(a)))
	o.rows = 0
	clear(o.lastSeen)
	return c
}

// SortPaths returns the last child of a JSON column, from its entries in any order within each row.
func SortPaths(a *column.Arena, spans []int64, paths, values *column.Column) *column.Column {
	if paths.Shape == column.Bytes && paths.Offsets == nil { // over 2 GiB
		paths = a.Slice(paths, 0, paths.Len)
	}
	paths = a.Index(paths)
	names := paths.Children[0]
	order := a.Sequence(0, names.Len)
	slices.SortFunc(order, func(x, y int32) int { return bytes.Compare(names.Value(int(x)), names.Value(int(y))) })
	ranks := make([]int32, len(order))
	for rank, name := range order {
		ranks[name] = int32(rank)
	}
	index := a.Lookup(ranks, paths.Index)

	var moved []int32
	for row := range len(spans) - 1 {
		if lo, hi := spans[row], spans[row+1]; !slices.IsSorted(index[lo:hi]) {
			if moved == nil {
				moved = a.Sequence(0, len(index))
			}
			sortTogether(index[lo:hi], moved[lo:hi])
		}
	}
	if moved != nil {
		values = a.Take(values, moved)
	}
	entries := column.NewStruct(len(index), column.NewDictionary(index, a.Take(names, order)), a.Tighten(values))
	return column.NewList(spans, entries)
}

func sortTogether(keys, items []int32) {
	var short [32]uint64
	pairs := short[:0]
	for i, key := range keys {
		pairs = append(pairs, uint64(key)<<32|uint64(items[i]))
	}
	slices.Sort(pairs)
	for i, pair := range pairs {
		keys[i], items[i] = int32(pair>>32), int32(pair)
	}
}

func untypedPaths(c *column.Column) (list, paths, values *column.Column) {
	list = c.Children[len(c.Children)-1]
	return list, list.Children[0].Children[0], list.Children[0].Children[1]
}

func (o *object) Append(w *Writer, dst []byte, c *column.Column, lo, hi int) []byte {
	if c.Shape == column.Bytes {
		w.Fail(errors.New("JSON that arrived as text has no binary form here; " +
			"read it without output_format_native_write_json_as_string"))
		return dst
	}
	list, paths, values := untypedPaths(c)
	for row := lo; row < hi; row++ {
		start, end := list.Span(row)
		dst = binary.AppendUvarint(dst, uint64(len(o.typed)+end-start))
		for i, l := range o.typed {
			dst = l.Append(w, wire.AppendString(dst, o.t.Names[i]), c.Children[i], row, row+1)
		}
		for i := start; i < end; i++ {
			dst = o.values.Append(w, wire.AppendString(dst, paths.Value(i)), values, i, i+1)
		}
	}
	return dst
}
