package convert

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/internal/layout"
	"github.com/ch-arrow/charrow/typemap"
)

// restType is the untyped paths of JSON, as the last field of its struct form has them.
func restType(t *typemap.Type) *typemap.Type {
	path, value := &typemap.Type{Kind: typemap.String}, &typemap.Type{Kind: typemap.Dynamic, MaxTypes: t.MaxTypes}
	return &typemap.Type{Kind: typemap.Map, Elems: []*typemap.Type{path, value}}
}

// objectAsTuple returns the Tuple that has the shape of a JSON column.
func objectAsTuple(t *typemap.Type, restName string) *typemap.Type {
	return &typemap.Type{
		Kind:  typemap.Tuple,
		Elems: append(t.Elems[:len(t.Elems):len(t.Elems)], restType(t)),
		Names: append(t.Names[:len(t.Names):len(t.Names)], restName),
	}
}

// whenShape applies convert to columns of one shape only.
func whenShape(shape column.Shape, convert conversion) conversion {
	return func(a *column.Arena, c *column.Column, at scope) (*column.Column, error) {
		if c.Shape != shape {
			return c, nil
		}
		return convert(a, c, at)
	}
}

func (p *decodePlan) object(t *typemap.Type, dt arrow.DataType) (conversion, error) {
	if dt.ID() != arrow.STRUCT {
		p.layout.CheckText = true
		wayOut := p.wayOut("struct")
		return whenShape(column.Bytes, checkText(wayOut)).then(whenShape(column.Struct, refuseRepeatedPaths(t).then(printEach(t, p.zone, wayOut)))), nil
	}
	parse, err := parseObjects(t, p.textRules, p.layout)
	if err != nil {
		return nil, err
	}
	conversions := make([]conversion, len(t.Elems)+1)
	for i := range conversions {
		conversions[i] = unchanged
	}
	conversions[len(t.Elems)] = children(children(flatten.then(checkText("; no form holds such a path, so select toString of the column, and read that as bytes")), unchanged))
	fields, err := p.decode(objectAsTuple(t, ""), dt)
	return whenShape(column.Bytes, parse).then(refuseRepeatedPaths(t)).then(children(conversions...)).then(fields), err
}

// printEach turns a column of type t into JSON text.
func printEach(t *typemap.Type, zone, wayOut string) conversion {
	printer := newPrinter(zone)
	printValue := printer.of(t)
	return eachBytes(func(dst []byte, c *column.Column, i int) ([]byte, error) {
		printer.damaged = false
		if dst = printValue(dst, c, i); printer.damaged {
			return nil, errors.New("JSON text cannot hold a string that is not UTF-8, or an Enum value without a label" + wayOut)
		}
		return dst, printer.err
	})
}

// parseObjects turns JSON text into a column of the JSON type t.
func parseObjects(t *typemap.Type, rules textRules, options layout.Options) (conversion, error) {
	reader := newJSONReader(rules, options.Limits.Depth)
	read, err := reader.of(t)
	return scanEach(t, options, func(dst []byte, c *column.Column, i int) ([]byte, error) {
		if c == nil {
			return read(dst, nil)
		}
		return reader.transcode(dst, c.Value(i), read)
	}), err
}

func (p *encodePlan) object(dt arrow.DataType, t *typemap.Type) (conversion, error) {
	toText := conversion(unchanged)
	if group, ok := dt.(*arrow.StructType); ok && isObjectStruct(group) {
		fields, err := p.values(dt, objectAsTuple(t, group.Field(group.NumFields()-1).Name))
		if fields = fields.then(always(sortRest)).then(refuseRepeatedPaths(t)); !p.layout.JSONAsString || err != nil {
			return fields, err
		}
		toText = fields.then(printEach(t, p.zone, ""))
	} else if id := column.Storage(dt).ID(); id == arrow.STRUCT || id == arrow.MAP {
		own, err := typemap.Infer(arrow.Field{Type: dt})
		if err != nil {
			return nil, err
		}
		fields, err := p.values(dt, own)
		if err != nil {
			return nil, err
		}
		toText = fields.then(printEach(own, p.zone, ""))
	} else if !isString(dt) {
		return nil, noCast(dt, t)
	}
	if p.layout.JSONAsString {
		return toText.then(orEmptyObject), nil
	}
	parse, err := parseObjects(t, p.textRules, p.layout)
	return toText.then(parse), err
}

// orEmptyObject gives ClickHouse's parser something to read under NULLs.
func orEmptyObject(a *column.Arena, c *column.Column, at scope) (*column.Column, error) {
	out, err := a.Build(c.Len, func(dst []byte, i int) ([]byte, error) {
		if _, live := at.skippingNulls(c)(i); !live {
			return append(dst, "{}"...), nil
		}
		return c.Value(i), nil
	})
	return out.WithValid(c.Valid), err
}

func isObjectStruct(dt *arrow.StructType) bool {
	if dt.NumFields() == 0 {
		return false
	}
	last := dt.Field(dt.NumFields() - 1)
	return last.Type.ID() == arrow.MAP && strings.HasPrefix(last.Name, "_") && strings.TrimLeft(last.Name, "_") == "rest"
}

// sortRest puts the untyped paths of each row in order.
func sortRest(a *column.Arena, c *column.Column) *column.Column {
	last := len(c.Children) - 1
	pairs := c.Children[last].Children[0]
	return c.WithChildren(append(c.Children[:last:last], layout.SortPaths(a, c.Children[last].Spans, pairs.Children[0], pairs.Children[1]))...)
}

// refuseRepeatedPaths takes a column whose untyped paths are in order.
func refuseRepeatedPaths(t *typemap.Type) conversion {
	return func(a *column.Arena, c *column.Column, at scope) (*column.Column, error) {
		rest := c.Children[len(c.Children)-1]
		paths := rest.Children[0].Children[0]
		typed := column.MakeScratch[bool](a, paths.Children[0].Len)
		for i := range typed {
			_, typed[i] = slices.BinarySearch(t.Names, kernel.String(paths.Children[0].Value(i)))
		}
		for row := range c.Len {
			lo, hi := rest.Span(row)
			for i := lo; i < hi; i++ {
				if i > lo && paths.Index[i] == paths.Index[i-1] || typed[paths.Index[i]] {
					if err := at.refuse(c, row, func() error { return repeatedPath(string(paths.Value(i))) }); err != nil {
						return nil, err
					}
				}
			}
		}
		return c, nil
	}
}

func repeatedPath(path string) error { return fmt.Errorf("the JSON path %.80q appears twice", path) }
