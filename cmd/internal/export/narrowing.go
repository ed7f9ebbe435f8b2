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

// floatWidth returns that of the widest float in a type, or 0.
func floatWidth(t *typemap.Type) (width int) {
	if t.Kind.IsFloat() {
		return t.Width()
	}
	for _, elem := range t.Elems {
		width = max(width, floatWidth(elem))
	}
	return width
}

// fits reports whether the columns that have changed their types can hold a copy's values.
// If not, the server has wrapped or cut them.
func (p *Partitions) fits(ctx context.Context, c Copy) (bool, error) {
	var retyped []digest.Column
	for _, was := range c.Columns {
		now, _ := p.successor(was)
		if width := floatWidth(now.Type); width > 0 && width < floatWidth(was.Type) { // a cast would round too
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
