package convert

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/layout"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

// isDynamicStruct reports whether dt is the default form of Dynamic: {type, value, exact}.
func isDynamicStruct(dt arrow.DataType) bool {
	group, ok := dt.(*arrow.StructType)
	return ok && slices.Equal(fieldNames(group.Fields()), []string{"type", "value", "exact"}) &&
		!slices.ContainsFunc(group.Fields(), func(f arrow.Field) bool { return !isString(f.Type) })
}

func (p *decodePlan) dynamic(dt arrow.DataType) (conversion, error) {
	if !isDynamicStruct(dt) {
		return p.declaredVariant(dt)
	}
	printer := newPrinter(p.zone)
	return func(a *column.Arena, c *column.Column, _ scope) (*column.Column, error) {
		names := make([]string, len(c.Types))
		prints := make([]printFunc, len(c.Types))
		for i, t := range c.Types {
			if c.Children[i].Len > 0 {
				names[i], prints[i] = t.Text(), printer.of(t)
			}
		}
		if used := slices.IndexFunc(names, func(name string) bool { return name != "" }); used >= 0 {
			for i := range names {
				if names[i] == "" {
					names[i] = names[used]
				}
			}
		}
		named, valid := nameMembers(a, c, names)

		lossless := a.Scratch(c.Len)
		values, err := a.Build(c.Len, func(dst []byte, i int) ([]byte, error) {
			if printer.lossy, lossless[i] = false, 1; c.Codes[i] >= 0 {
				dst = prints[c.Codes[i]](dst, c.Children[c.Codes[i]], int(c.Index[i]))
			}
			if printer.lossy {
				lossless[i] = 0
			}
			return dst, printer.err
		})
		if err != nil {
			return nil, err
		}
		exact, err := p.exactValues(a, c, lossless)
		return column.NewStruct(c.Len, named, values, exact).WithValid(valid), err
	}, nil
}

// exactValues returns the RowBinary of each value that its text does not restore.
func (p *decodePlan) exactValues(a *column.Arena, c *column.Column, lossless []byte) (*column.Column, error) {
	w := &layout.Writer{Output: wire.NewOutput(nil), Arena: a}
	layouts := make([]layout.Layout, len(c.Types))
	exact, err := a.Build(c.Len, func(dst []byte, i int) (_ []byte, err error) {
		if lossless[i] != 0 {
			return dst, nil
		}
		code, index := c.Codes[i], int(c.Index[i])
		if layouts[code] == nil {
			if layouts[code], err = layout.New(c.Types[code], layout.Options{Limits: p.layout.Limits}); err != nil {
				return nil, err
			}
		}
		return layouts[code].Append(w, dst, c.Children[code], index, index+1), nil
	})
	if err != nil {
		return nil, err
	}
	return exact.WithValid(a.ValidFromMask(lossless)), w.Flush()
}

// declaredVariant converts a Dynamic into the union that the user declared for it.
func (p *decodePlan) declaredVariant(dt arrow.DataType) (conversion, error) {
	var types []*typemap.Type
	codeOf := map[string]int{}
	members, _ := asFlatUnion(dt)
	for code, member := range members {
		types, codeOf[member.Name] = append(types, memberType(member)), code
	}
	empty, err := emptyColumns(types, p.layout)
	if err != nil {
		return nil, err
	}
	regroup := conversion(func(a *column.Arena, c *column.Column, at scope) (*column.Column, error) {
		targets := make([]int, len(c.Types))
		for i, t := range c.Types {
			code, declared := codeOf[t.Text()]
			if targets[i] = code; declared {
				continue
			}
			targets[i] = -1
			member := at.inside(c, i)
			for j := range c.Children[i].Len {
				cause := func() error { return fmt.Errorf("a value has the type %s; add that to the declared Variant", t) }
				if err := member.refuse(c.Children[i], j, cause); err != nil {
					return nil, err
				}
			}
		}
		return a.Regroup(c, targets, len(types), func(target int) *column.Column { return empty(a, target) }), nil
	})
	convert, err := p.variant(types, dt)
	return regroup.then(convert), err
}

// emptyColumns returns a function that makes a column of types[i] with no values.
func emptyColumns(types []*typemap.Type, options layout.Options) (func(a *column.Arena, i int) *column.Column, error) {
	layouts := make([]layout.Layout, len(types))
	for i, t := range types {
		var err error
		if layouts[i], err = layout.New(t, options); err != nil {
			return nil, err
		}
	}
	return func(a *column.Arena, i int) *column.Column { return layouts[i].Flush(a) }, nil
}

func (p *encodePlan) dynamic(dt arrow.DataType, t *typemap.Type) (conversion, error) {
	if isDynamicStruct(dt) {
		return p.restoreDynamic(t), nil
	}
	members, flat := asFlatUnion(dt)
	types, conversions := make([]*typemap.Type, len(members)), make([]conversion, len(members))
	for i, member := range members {
		var err error
		if types[i], err = ownType(member); err != nil {
			return nil, err
		}
		if conversions[i], err = p.encode(member.Type, types[i]); err != nil {
			return nil, err
		}
	}
	return flat.then(children(conversions...)).then(always(func(_ *column.Arena, c *column.Column) *column.Column {
		c.Types = types
		return c
	})), nil
}

func (p *encodePlan) restoreDynamic(t *typemap.Type) conversion {
	reader := newJSONReader(textRules{zone: p.zone, lenient: true}, p.layout.Limits.Depth)
	return scanEach(t, p.layout, func(dst []byte, c *column.Column, i int) ([]byte, error) {
		if c == nil || c.Children[0].IsNull(i) {
			return append(dst, 0), nil
		}
		member, err := reader.member(c.Children[0].Value(i))
		if err != nil {
			return nil, err
		}
		dst = append(dst, member.encoding...)
		if exact := c.Children[2]; !exact.IsNull(i) {
			return append(dst, exact.Value(i)...), nil
		}
		if c.Children[1].IsNull(i) {
			return nil, fmt.Errorf("a value of type %s has neither text nor exact bytes", c.Children[0].Value(i))
		}
		return reader.transcode(dst, c.Children[1].Value(i), member.read)
	})
}

// scanEach makes a column of type t from the RowBinary that write appends for each value.
// For what is not a value, write is given a nil column.
func scanEach(t *typemap.Type, options layout.Options, write func(dst []byte, c *column.Column, i int) ([]byte, error)) conversion {
	options.JSONAsString = false
	return func(a *column.Arena, c *column.Column, at scope) (*column.Column, error) {
		l, err := layout.New(t, options)
		if err != nil {
			return nil, err
		}
		s := layout.Scanner{Budget: layout.Budget{Arena: a, Limits: &options.Limits}}
		var buffer []byte
		scan := func(c *column.Column, i int) error {
			value, err := write(buffer[:0], c, i)
			if err != nil {
				return err
			}
			buffer = value
			return s.ScanWhole(l, value)
		}
		for i := range c.Len {
			if !c.IsNull(i) {
				cause := scan(c, i)
				if cause == nil {
					continue
				}
				if err := at.refuse(c, i, func() error { return cause }); err != nil {
					return nil, err
				}
				l.Truncate(i)
			}
			if err := scan(nil, i); err != nil {
				return nil, err
			}
		}
		out := a.Narrow(l.Flush(a))
		if out.Shape != column.Union {
			out.Valid = c.Valid
		}
		return out, nil
	}
}
