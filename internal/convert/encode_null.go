package convert

import (
	"fmt"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/jsonform"
	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/internal/number"
	"github.com/ch-arrow/charrow/typemap"
)

var (
	errUseNullAsEmpty   = fmt.Errorf("to write it as an empty one, use %w", typemap.Hint{Option: "WithNullAsEmpty"})
	errUseNullAsDefault = fmt.Errorf("make the column Nullable, or use %w", typemap.Hint{Option: "WithNullAsDefault"})
)

// encode is values, and deals with the NULLs that t cannot hold.
func (p *encodePlan) encode(from source, t *typemap.Type) (conversion, error) {
	convert, err := p.values(from, t.NotNull())
	if err != nil || t.HoldsNull() || p.inspects {
		return convert, err
	}
	if p.NullAsDefault || p.NullAsEmpty && jsonform.IsCompound(t) {
		return withDefaults(convert, t), nil
	}
	refused := number.Refusal("NULL", number.ErrRange, t)
	refused.Advice = errUseNullAsDefault
	if jsonform.IsCompound(t) {
		refused.Advice = errUseNullAsEmpty
	}
	return refuseNulls(refused).then(blankEntries).then(convert).then(dropNulls), nil
}

// withDefaults gives each NULL the default of t. Zeros and empty values convert to just that, but for an Enum.
func withDefaults(convert conversion, t *typemap.Type) conversion {
	convert = always((*column.Arena).Blank).then(blankEntries).then(convert).then(blankEntries)
	if u := t.Underlying(); u.Kind.IsEnum() {
		convert = convert.then(firstLabelForNulls(u))
	}
	return convert.then(dropNulls)
}

var dropNulls = always(func(_ *column.Arena, c *column.Column) *column.Column { return c.WithValid(nil) })

// blankEntries gives the NULLs of a Dictionary an empty value, and not its first entry.
var blankEntries = always(func(a *column.Arena, c *column.Column) *column.Column {
	if c.Valid == nil {
		return c
	}
	return a.Flatten(c)
})

func refuseNulls(cause error) conversion {
	return func(_ *column.Arena, c *column.Column, at scope) (*column.Column, error) {
		for i := 0; i < c.Len && (c.Valid != nil || c.Shape == column.Null); i++ {
			if !c.IsNull(i) {
				continue
			}
			if row, live := at(i); live {
				return nil, &typemap.Error{Row: row + 1, Err: cause}
			}
		}
		return c, nil
	}
}

// nulls converts a column of Arrow's null type. It takes NULLs from a column of t without values,
// which gives what must lie under them.
func (p *encodePlan) nulls(t *typemap.Type) (conversion, error) {
	if t.Kind == typemap.Nothing {
		return unchanged, nil
	}
	empty, err := emptyColumns([]*typemap.Type{t}, p.Layout)
	if err != nil {
		return nil, err
	}
	plain := *p
	plain.origin = typemap.Origin{Type: t}
	dt, err := plain.origin.ArrowType()
	if err != nil {
		return nil, err
	}
	toArrow, err := newDecodePlan(p.column, "", p.Layout).decode(t, dt)
	if err != nil {
		return nil, err
	}
	back, err := plain.values(source{dt: dt}, t)
	return func(a *column.Arena, c *column.Column, at scope) (*column.Column, error) {
		none, err := toArrow(a, empty(a, 0), at)
		if err != nil {
			return nil, err
		}
		indexes := column.MakeScratch[int32](a, c.Len)
		kernel.Fill(indexes, -1)
		return back(a, a.Take(none, indexes), at)
	}, err
}

// onlyNulls converts to Nothing.
func onlyNulls(t *typemap.Type) conversion {
	cause := func() error { return number.Refusal("a value other than NULL", number.ErrRange, t) }
	return func(_ *column.Arena, c *column.Column, at scope) (*column.Column, error) {
		for i := range c.Len {
			if err := at.refuse(c, i, cause); err != nil {
				return nil, err
			}
		}
		return &column.Column{Len: c.Len}, nil
	}
}
