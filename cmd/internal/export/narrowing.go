package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/cmd/internal/digest"
	"github.com/ch-arrow/charrow/internal/convert"
	"github.com/ch-arrow/charrow/internal/lake"
	"github.com/ch-arrow/charrow/internal/layout"
	"github.com/ch-arrow/charrow/typemap"
)

// successor returns the column that one of a copy has become.
func (p *Partitions) successor(was digest.Column) (digest.Column, bool) {
	name := cmp.Or(p.renamed[was.Name], was.Name)
	at := slices.IndexFunc(p.Columns, func(now digest.Column) bool { return now.Name == name })
	if at < 0 {
		return was, false
	}
	return p.Columns[at], true
}

// checkSelection refuses to write fewer columns or digits than a copy has, while the table still has them.
func (p *Partitions) checkSelection(c Copy) error {
	const advice = "give the flags that it was written with, or --shrunk replace once to delete them"
	s := p.source
	for _, was := range c.Columns {
		now, found := p.successor(was)
		switch {
		case !found && s.Table != "" && (s.defined == nil || slices.Contains(s.defined, was.Name)):
			return fmt.Errorf("the archive has values of the column %q, which this run leaves out; %s", was.Name, advice)
		case found && was.Type.String() == now.Type.String() && now.IsCoarse() && !was.IsCoarse():
			return fmt.Errorf("the archive has digits of the column %q that this run would cut; %s", was.Name, advice)
		}
	}
	return nil
}

// readAs returns a copy's column with the type that it has now, and whether its values can be hashed as that.
func readAs(was, now digest.Column) (digest.Column, bool) {
	if was.Type.String() == now.Type.String() {
		return was, true
	}
	read := digest.Column{Name: was.Name, Origin: typemap.Origin{Type: now.Type}}
	plan, err := digest.New([]digest.Column{was, read}, digest.AsStored)
	if err != nil || plan.Fetched() != nil { // those are not cast
		return read, false
	}
	stored, err := was.ArrowType()
	if err != nil {
		return read, false
	}
	schema := arrow.NewSchema([]arrow.Field{was.Record(arrow.Field{Name: was.Name, Type: stored})}, nil)
	target := []typemap.Column{{Name: was.Name, Type: now.Type}}
	_, err = convert.NewEncoder(schema, convert.EncodeOptions{Target: target, Layout: layout.Unlimited})
	return read, err == nil
}

// valuesOf looks through the types that change no value.
func valuesOf(t *typemap.Type) *typemap.Type {
	t = t.Underlying()
	if t.Kind == typemap.LowCardinality || t.Kind == typemap.Nullable {
		return valuesOf(t.Elems[0])
	}
	return t
}

func isText(t *typemap.Type) bool { return t.Kind == typemap.String || t.Kind == typemap.FixedString }

// blurs reports whether a change of type may alter values that our own cast takes without an error:
// by rounding them, parsing them, or leaving out a part.
func blurs(was, now *typemap.Type) bool {
	switch was, now = valuesOf(was), valuesOf(now); {
	case was.String() == now.String(), isText(now):
		return false
	case isText(was):
		return !now.Kind.IsEnum()
	case was.Kind.IsFloat():
		return !now.Kind.IsFloat() || now.Width() < was.Width()
	case was.Kind.IsScalar():
		return now.Kind.IsFloat() && !was.Kind.IsInteger()
	case was.Kind != now.Kind:
		return true
	}
	for i, elem := range was.Elems {
		at := i
		if was.Kind == typemap.Variant {
			at = slices.IndexFunc(now.Elems, func(t *typemap.Type) bool { return t.String() == elem.String() })
		} else if was.Names != nil && now.Names != nil {
			at = slices.Index(now.Names, was.Names[i])
		}
		if at < 0 || at >= len(now.Elems) || blurs(elem, now.Elems[at]) {
			return true
		}
	}
	return slices.ContainsFunc(now.SkipPaths, func(path string) bool { return !slices.Contains(was.SkipPaths, path) }) ||
		!slices.Equal(was.SkipRegexps, now.SkipRegexps)
}

// fits reports whether the columns that have changed their types can hold a copy's values.
// If not, the server has wrapped or cut them.
func (p *Partitions) fits(ctx context.Context, c Copy) (bool, error) {
	var retyped []digest.Column
	for _, was := range c.Columns {
		now, _ := p.successor(was)
		if blurs(was.Type, now.Type) {
			return false, nil
		}
		if read, isComparable := readAs(was, now); isComparable && read.Type != was.Type {
			retyped = append(retyped, read)
		}
	}
	if retyped == nil {
		return true, nil
	}
	plan, err := digest.New(retyped, digest.AsStored)
	if err != nil {
		return false, err
	}
	_, err = c.Digest(ctx, plan)
	switch {
	case errors.Is(err, lake.ErrDamaged):
		return true, nil
	case errors.As(err, new(*typemap.ValueError)):
		return false, nil
	}
	return true, err
}
