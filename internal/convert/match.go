package convert

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

// Pairing is a column of a target, and where its values come from.
type Pairing struct {
	Column typemap.Column
	// Field is the position of the source's field.
	Field int
	// Part is -1, or for a column such as n.a, the position of a in the structs that the field n lists.
	Part int
}

// Match pairs each field of schema with the column of target that has its name, and returns the pairs in the
// target's order. Columns without a field are left out. A field without a column is a typemap.UnknownColumnError.
//
// A name matches in any letter case, unless two could be meant. A list of structs matches the columns of a
// flattened Nested, and the other way round. Fields that repeat a name match columns that repeat it, in order.
func Match(schema *arrow.Schema, target []typemap.Column) ([]Pairing, error) {
	fields := newNameIndex(fieldNames(schema.Fields()))
	target = flattenNested(target, func(name string) bool { return !fields.hasLike(name) })
	names := make([]string, len(target))
	for i, c := range target {
		names[i] = c.Name
	}
	columns := newNameIndex(names)

	var sources []Pairing
	var wanted []string
	for i, field := range schema.Fields() {
		parts := nestedParts(field, columns)
		if parts == nil {
			sources, wanted = append(sources, Pairing{Field: i, Part: -1}), append(wanted, field.Name)
		}
		for j, name := range parts {
			sources, wanted = append(sources, Pairing{Field: i, Part: j}), append(wanted, name)
		}
	}
	sourceOf, err := columns.match(wanted, "the target")
	if err != nil {
		return nil, err
	}
	var pairs []Pairing
	for i, source := range sourceOf {
		if source >= 0 {
			sources[source].Column = target[i]
			pairs = append(pairs, sources[source])
		}
	}
	return pairs, nil
}

// nestedParts returns n.a, n.b and so on for a list of structs n, if those are what the columns have in its place.
func nestedParts(field arrow.Field, columns *nameIndex) (names []string) {
	list, ok := column.Storage(field.Type).(arrow.ListLikeType)
	if !ok || columns.hasLike(field.Name) {
		return nil
	}
	if group, ok := list.Elem().(*arrow.StructType); ok {
		for _, part := range group.Fields() {
			names = append(names, field.Name+"."+part.Name)
		}
	}
	if !slices.ContainsFunc(names, columns.hasLike) {
		return nil
	}
	return names
}

// FlattenNested returns columns as ClickHouse takes them in a structure or a new table:
// n Nested(a T, b U) is the two columns n.a Array(T) and n.b Array(U).
func FlattenNested(columns []typemap.Column) []typemap.Column {
	return flattenNested(columns, func(string) bool { return true })
}

func flattenNested(columns []typemap.Column, wanted func(name string) bool) (flat []typemap.Column) {
	for _, c := range columns {
		if c.Type == nil || c.Type.Kind != typemap.Nested || !wanted(c.Name) {
			flat = append(flat, c)
			continue
		}
		for i, elem := range c.Type.Elems {
			flat = append(flat, typemap.Column{Name: c.Name + "." + c.Type.Names[i], Type: wrap(typemap.Array, elem)})
		}
	}
	return flat
}

func wrap(k typemap.Kind, elems ...*typemap.Type) *typemap.Type {
	return &typemap.Type{Kind: k, Elems: elems}
}

// nameIndex finds the columns of a target, or the fields of a Tuple.
type nameIndex struct {
	names  []string
	folded map[string][]int // the positions of each name in lower case
}

func newNameIndex(names []string) *nameIndex {
	index := &nameIndex{names: names, folded: make(map[string][]int, len(names))}
	for i, name := range names {
		key := strings.ToLower(name)
		index.folded[key] = append(index.folded[key], i)
	}
	return index
}

func (index *nameIndex) like(name string) []int   { return index.folded[strings.ToLower(name)] }
func (index *nameIndex) hasLike(name string) bool { return index.like(name) != nil }

// match returns, for each name of the index, its position among wanted or -1. Exact names have the first pick.
func (index *nameIndex) match(wanted []string, where string) ([]int, error) {
	sourceOf := slices.Repeat([]int{-1}, len(index.names))
	var inexact []int
	for i, name := range wanted {
		candidates := index.like(name)
		at := slices.IndexFunc(candidates, func(c int) bool { return sourceOf[c] < 0 && index.names[c] == name })
		if at < 0 {
			inexact = append(inexact, i)
		} else {
			sourceOf[candidates[at]] = i
		}
	}
	for _, i := range inexact {
		candidates := index.like(wanted[i])
		if len(candidates) != 1 || sourceOf[candidates[0]] >= 0 {
			return nil, index.unmatched(wanted[i], where)
		}
		sourceOf[candidates[0]] = i
	}
	return sourceOf, nil
}

func (index *nameIndex) unmatched(name, where string) error {
	unknown := &typemap.UnknownColumnError{Name: name, Where: where}
	advice := errors.New("rename or drop it")
	switch candidates := index.like(name); {
	case len(candidates) == 1:
		advice = fmt.Errorf("another of the input is meant for %q, so rename or drop it", index.names[candidates[0]])
	case len(candidates) > 1:
		one, other := index.names[candidates[0]], index.names[candidates[1]]
		advice = fmt.Errorf("it could mean %q or %q, so rename it", one, other)
	}
	return wire.InColumn(name, fmt.Errorf("%w; %w", unknown, advice))
}
