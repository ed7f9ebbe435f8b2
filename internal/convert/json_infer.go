package convert

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-faster/jx"

	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

// This file flattens JSON objects into paths, and infers their types as
// ClickHouse does. Where its choice would change a value, as for [1, true] or
// "2020-02-30", the value stays what it is.

// nestedJSON returns the type of objects in arrays inside t.
func nestedJSON(t *typemap.Type) string {
	return (&typemap.Type{Kind: typemap.JSON, MaxTypes: t.MaxTypes / 2, MaxPaths: t.MaxPaths / 4}).String()
}

// inferred reads any value as a Dynamic.
func (r *jsonReader) inferred(objectType string) readFunc {
	return func(dst []byte, n *node) ([]byte, error) {
		if n.isNull() {
			return append(dst, 0), nil
		}
		name := r.infer([]*node{n}, objectType)
		m, err := r.member([]byte(name))
		if err != nil {
			return nil, err
		}
		return m.read(append(dst, m.encoding...), n)
	}
}

// infer names the one type of values that are not null.
func (r *jsonReader) infer(values []*node, objectType string) string {
	if len(values) == 0 {
		return "String"
	}
	if slices.ContainsFunc(values, func(n *node) bool { return n.kind != values[0].kind }) {
		return "Dynamic"
	}
	switch values[0].kind {
	case jx.Bool:
		return "Bool"
	case jx.Number:
		return inferNumbers(values)
	case jx.String:
		return r.inferStrings(values)
	case jx.Object:
		return objectType
	}
	return r.inferArrays(values, objectType)
}

func (r *jsonReader) inferArrays(arrays []*node, objectType string) string {
	var items []*node
	var hasNull, mixedWithin bool
	for _, array := range arrays {
		first := len(items)
		for i := range array.items {
			if item := &array.items[i]; item.isNull() {
				hasNull = true
			} else {
				items = append(items, item)
				mixedWithin = mixedWithin || item.kind != items[first].kind
			}
		}
	}
	switch elem := r.infer(items, objectType); {
	case elem == "Dynamic" && len(arrays) > 1 && !mixedWithin:
		return elem
	case elem == "Dynamic" || hasNull && strings.HasPrefix(elem, "Array"):
		return "Array(Dynamic)"
	case strings.HasPrefix(elem, "Array") || elem == objectType && !hasNull:
		return "Array(" + elem + ")"
	default:
		return "Array(Nullable(" + elem + "))"
	}
}

func inferNumbers(values []*node) string {
	var fraction, negative, large, inexact bool
	for _, n := range values {
		text := kernel.String(n.text)
		if strings.ContainsAny(text, ".eE") {
			fraction = true
		} else if v, err := strconv.ParseInt(text, 10, 64); err == nil {
			negative, inexact = negative || v < 0, inexact || v > 1<<53 || v < -1<<53
		} else if _, err := strconv.ParseUint(text, 10, 64); err == nil {
			large, inexact = true, true
		} else if len(values) > 1 {
			return "Dynamic"
		} else if text[0] == '-' {
			return "Int256"
		} else {
			return "UInt256"
		}
	}
	switch {
	case fraction && inexact, large && negative:
		return "Dynamic"
	case fraction:
		return "Float64"
	case large:
		return "UInt64"
	}
	return "Int64"
}

var (
	dateTypes    = []string{"Date", "DateTime", "DateTime64(9)"}
	printedDates = []string{"0000-00-00", "0000-00-00 00:00:00", "0000-00-00 00:00:00.000000000"}
)

func (r *jsonReader) inferStrings(values []*node) string {
	need := 0
	for _, n := range values {
		switch m, ok := parseMoment(n.text); {
		case !ok:
			return "String"
		case len(m.fraction) > 0 || !m.hasTime && m.wall > math.MaxUint16*secondsPerDay:
			need = 2
		case m.hasTime:
			need = max(need, 1)
		}
	}
	for i := need; i < len(dateTypes); i++ {
		m, err := r.member([]byte(dateTypes[i]))
		unfit := func(n *node) bool {
			// In our own text, any other spelling was a String, and must stay as it is.
			if r.rules.printed && !hasDigitsAs(n.text, printedDates[i]) {
				return true
			}
			_, err := m.read(nil, n)
			return err != nil
		}
		if err == nil && !slices.ContainsFunc(values, unfit) {
			return dateTypes[i]
		}
	}
	return "String"
}

func hasDigitsAs(text []byte, pattern string) bool {
	return slices.EqualFunc(text, []byte(pattern), func(c, want byte) bool { return c == want || want == '0' && c-'0' <= 9 })
}

// objectReader reads the rows of one JSON type.
type objectReader struct {
	t       *typemap.Type
	typed   []readFunc
	untyped readFunc
	skips   []*regexp.Regexp
}

// objectRow is one row in the making.
type objectRow struct {
	body  []byte
	paths map[string]bool
}

func (r *jsonReader) object(t *typemap.Type, typed []readFunc) (readFunc, error) {
	o := &objectReader{t: t, typed: typed, untyped: r.inferred(nestedJSON(t))}
	for _, pattern := range t.SkipRegexps {
		skip, err := regexp.Compile(pattern)
		if err != nil {
			return nil, fmt.Errorf("SKIP REGEXP: %w", err)
		}
		o.skips = append(o.skips, skip)
	}
	return o.read, nil
}

func (o *objectReader) read(dst []byte, n *node) (_ []byte, err error) {
	row := objectRow{body: dst, paths: map[string]bool{}}
	if n != nil {
		if n.kind != jx.Object {
			return nil, mismatch(n, o.t)
		}
		if err := o.addMembers(&row, nil, n); err != nil {
			return nil, err
		}
	}
	for i, path := range o.t.Names {
		if !row.paths[path] {
			if err := row.add([]byte(path), o.typed[i], nil); err != nil {
				return nil, err
			}
		}
	}
	var count [binary.MaxVarintLen64]byte
	return slices.Insert(row.body, len(dst), binary.AppendUvarint(count[:0], uint64(len(row.paths)))...), nil
}

func (o *objectReader) addMembers(row *objectRow, prefix []byte, object *node) (err error) {
	for i := 0; i < len(object.items) && err == nil; i++ {
		n := &object.items[i]
		path := append(prefix, n.key...) //nolint:gocritic // each key overwrites the last
		typed, isTyped := slices.BinarySearch(o.t.Names, kernel.String(path))
		switch {
		case n.isNull(): // absent, or a typed path's default
		case isTyped && (n.kind != jx.Object || takesObject(o.t.Elems[typed])):
			err = row.add(path, o.typed[typed], n)
		case o.skipped(path):
		case n.kind == jx.Object:
			err = o.addMembers(row, append(path, '.'), n)
		default:
			err = row.add(path, o.untyped, n)
		}
	}
	return err
}

func takesObject(t *typemap.Type) bool {
	return slices.Contains([]typemap.Kind{typemap.Map, typemap.Tuple, typemap.JSON, typemap.Variant, typemap.Dynamic}, t.NotNull().Underlying().Kind)
}

func (o *objectReader) skipped(path []byte) bool {
	return slices.ContainsFunc(o.t.SkipPaths, func(skip string) bool {
		rest, ok := bytes.CutPrefix(path, []byte(skip))
		return ok && (len(rest) == 0 || rest[0] == '.')
	}) || slices.ContainsFunc(o.skips, func(skip *regexp.Regexp) bool { return skip.Match(path) })
}

func (row *objectRow) add(path []byte, read readFunc, n *node) (err error) {
	if row.paths[string(path)] {
		return repeatedPath(string(path))
	}
	row.paths[string(path)] = true
	if row.body, err = read(wire.AppendString(row.body, path), n); err != nil {
		return fmt.Errorf("path %.80q: %w", path, err)
	}
	return nil
}
