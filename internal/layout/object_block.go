package layout

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
)

// objectBlock is the state of one Native block of JSON. The prefix lists the
// dynamic paths. The data is the typed paths, a Dynamic column for each dynamic
// path, and a Map(String, String) of all others, which FLATTENED lacks.
type objectBlock struct {
	version  uint64
	names    []string
	dynamics []*dynamic
	shared   array

	planned []*column.Column // for writing: the dynamic paths, then the shared data
}

const (
	objectV1        = 0
	objectText      = 1
	objectFlattened = 3
	objectV3        = 4
)

func (o *object) ReadPrefix(r *Reader) (err error) {
	o.version, err = r.Uint64()
	if err != nil || o.version == objectText {
		return err
	}
	if o.version > objectV3 {
		return fmt.Errorf("unknown JSON version %d", o.version)
	}
	if err := o.readNames(r); err != nil {
		return err
	}
	for _, l := range o.typed {
		if err := l.ReadPrefix(r); err != nil {
			return err
		}
	}
	for i := range o.names {
		if err := o.path(i).ReadPrefix(r); err != nil {
			return err
		}
	}
	return nil
}

func (o *object) readNames(r *Reader) error {
	if o.version == objectV1 {
		if _, err := r.Uvarint(); err != nil {
			return err
		}
	}
	count, err := r.Count("Columns", r.Limits.Columns)
	if err != nil {
		return err
	}
	o.names = o.names[:0]
	for range count {
		name, err := r.Name(r.Limits)
		if err != nil {
			return err
		}
		o.names = append(o.names, string(name))
	}
	if o.version != objectV3 {
		return nil
	}
	sharedLayout, err := r.Uvarint()
	if err == nil && sharedLayout != 0 {
		err = fmt.Errorf("JSON shared data in buckets (layout %d) is not supported", sharedLayout)
	}
	return err
}

// path returns the layout of dynamic path i.
func (o *object) path(i int) *dynamic {
	for i >= len(o.dynamics) {
		o.dynamics = append(o.dynamics, o.dynamic(o.t.MaxTypes))
	}
	return o.dynamics[i]
}

func (o *object) sharedData() Layout {
	if o.shared.elems == nil {
		o.shared.elems = newTuple([]Layout{&stringLayout{}, &stringLayout{}})
	}
	return &o.shared
}

// pathValues are some entries of a JSON column, in the order of their rows.
type pathValues struct {
	rows   []int32
	names  []int32 // one for all entries, or one for each
	values *column.Column
}

func (o *object) Read(r *Reader, n int) (*column.Column, error) {
	if o.version == objectText {
		return o.text.Read(r, n)
	}
	if n > math.MaxInt32 {
		return nil, fmt.Errorf("the input claims %d JSON values", n)
	}
	c := column.NewStruct(n)
	for _, l := range o.typed {
		values, err := l.Read(r, n)
		if err != nil {
			return nil, err
		}
		c.Children = append(c.Children, values)
	}
	parts := make([]pathValues, len(o.names))
	for i := range parts {
		values, rows, err := o.path(i).read(r, n, true)
		if err != nil {
			return nil, fmt.Errorf("JSON path %.80q: %w", o.names[i], err)
		}
		parts[i] = pathValues{rows, []int32{int32(i)}, values}
	}
	names := r.Arena.Strings(o.names)
	if o.version != objectFlattened {
		shared, sharedNames, err := o.readShared(r, n)
		if err != nil {
			return nil, err
		}
		parts, names = append(parts, shared), r.Arena.Concat([]*column.Column{names, sharedNames})
	} else if len(parts)+len(o.typed) == 0 {
		if err := r.spend(n, emptyCost); err != nil {
			return nil, err
		}
	}
	c.Children = append(c.Children, interleave(r.Arena, n, parts, names))
	return c, nil
}

func (o *object) readShared(r *Reader, n int) (part pathValues, names *column.Column, err error) {
	list, err := o.sharedData().Read(r, n)
	if err != nil {
		return part, nil, err
	}
	entries := list.Children[0]
	if entries.Children[0].Offsets == nil || entries.Len > math.MaxInt32 {
		return part, nil, errors.New("the JSON paths of one block pass 2 GiB; lower max_block_size")
	}
	part.values, err = o.values.scanStrings(r, entries.Children[1])
	if err != nil {
		return part, nil, err
	}
	paths := r.Arena.Index(entries.Children[0])
	part.names, part.rows = paths.Index, column.MakeScratch[int32](r.Arena, entries.Len)
	for i := range part.names {
		part.names[i] += int32(len(o.names))
	}
	for row := range n {
		for i := list.Spans[row]; i < list.Spans[row+1]; i++ {
			part.rows[i] = int32(row)
		}
	}
	return part, paths.Children[0], nil
}

// interleave puts the entries of all parts in the order of their rows. No value is copied.
//
// It is a counting sort. If the path a is in rows 0 and 2, and b in row 2, the rows have 1, 0 and 2 entries.
// Counted two places to the right and summed, next is 0 0 1 1 3, so next[row+1] is where a row's next entry goes.
// Placing the entries moves each of those to its row's end, which leaves the spans: 0 1 1 3.
func interleave(a *column.Arena, n int, parts []pathValues, names *column.Column) *column.Column {
	next := kernel.View[int64](a.Zeros(8 * (n + 2)))
	for _, part := range parts {
		for i, row := range part.rows {
			if part.values.Codes[i] >= 0 {
				next[row+2]++
			}
		}
	}
	for row := range n {
		next[row+2] += next[row+1]
	}
	total := int(next[n+1])
	index := column.MakeScratch[int32](a, total)
	values := &column.Column{Shape: column.Union, Len: total}
	values.Codes, values.Index = column.MakeScratch[int32](a, total), column.MakeScratch[int32](a, total)
	for _, part := range parts {
		first := int32(len(values.Children))
		for i, row := range part.rows {
			if code := part.values.Codes[i]; code >= 0 {
				at := next[row+1]
				next[row+1]++
				index[at] = part.names[min(i, len(part.names)-1)]
				values.Codes[at], values.Index[at] = first+code, part.values.Index[i]
			}
		}
		values.Types = append(values.Types, part.values.Types...)
		values.Children = append(values.Children, part.values.Children...)
	}
	return SortPaths(a, next[:n+1], column.NewDictionary(index, names), values)
}

func (o *object) WritePrefix(w *Writer, c *column.Column) {
	o.plan(w, c)
	w.Uint64(objectV1)
	w.Uvarint(len(o.names))
	w.Uvarint(len(o.names))
	for _, name := range o.names {
		w.String(name)
	}
	for i, l := range o.typed {
		l.WritePrefix(w, c.Children[i])
	}
	for i := range o.names {
		o.path(i).WritePrefix(w, o.planned[i])
	}
}

func (o *object) Write(w *Writer, c *column.Column) {
	for i, l := range o.typed {
		l.Write(w, c.Children[i])
	}
	for i := range o.names {
		o.path(i).Write(w, o.planned[i])
	}
	o.sharedData().Write(w, o.planned[len(o.names)])
	o.planned = nil
}

// rarePath is how many rows a dynamic path may lack for each that has it. A rarer path is smaller as shared data.
const rarePath = 32

// plan gives the frequent paths of c a column each, and makes shared data of the others.
func (o *object) plan(w *Writer, c *column.Column) {
	a := w.Arena
	list, paths, values := untypedPaths(c)
	_, counts := a.Positions(paths.Index, paths.Children[0].Len)
	isRare := func(path int32) bool { return int(counts[path]) <= c.Len/rarePath }
	chosen := slices.DeleteFunc(a.Sequence(0, len(counts)), isRare)
	slices.SortStableFunc(chosen, func(x, y int32) int { return cmp.Compare(counts[y], counts[x]) })
	chosen = chosen[:min(len(chosen), o.t.MaxPaths)]
	slices.Sort(chosen)

	entryByRow := make([][]int32, len(counts))
	o.names = o.names[:0]
	for _, path := range chosen {
		o.names = append(o.names, string(paths.Children[0].Value(int(path))))
		entryByRow[path] = column.MakeScratch[int32](a, c.Len)
		kernel.Fill(entryByRow[path], -1)
	}
	var shared []int32
	spans := append(column.Make[int64](a, c.Len+1)[:0], 0)
	for row := range c.Len {
		for i := int32(list.Spans[row]); i < int32(list.Spans[row+1]); i++ {
			if entries := entryByRow[paths.Index[i]]; entries != nil {
				entries[row] = i
			} else {
				shared = append(shared, i)
			}
		}
		spans = append(spans, int64(len(shared)))
	}

	o.planned = nil
	for _, path := range chosen {
		o.planned = append(o.planned, a.Take(values, entryByRow[path]))
	}
	sharedPaths := a.Flatten(a.Take(paths, shared))
	entries := column.NewStruct(len(shared), sharedPaths, o.values.appendStrings(w, values, shared))
	o.planned = append(o.planned, column.NewList(spans, entries))
}
