package chadbc

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/jsonform"
	"github.com/ch-arrow/charrow/internal/sqltext"
	"github.com/ch-arrow/charrow/internal/textform"
	"github.com/ch-arrow/charrow/typemap"
)

// printer writes values in the wire's shape as the server parses a parameter. It keeps its first error.
type printer struct {
	zone string
	err  error
}

// lacksLiteral reports whether the server would have to guess at the type of a value of t from its text.
func lacksLiteral(t *typemap.Type) bool {
	return t.Kind == typemap.Variant || t.Kind == typemap.Dynamic || t.Kind == typemap.AggregateFunction
}

// core returns t without its other names, Nullable and LowCardinality.
func core(t *typemap.Type) *typemap.Type {
	t = t.Underlying()
	if t.Kind == typemap.Nullable || t.Kind == typemap.LowCardinality {
		return core(t.Elems[0])
	}
	return t
}

// bare returns a value that is not NULL, without quotes around it.
func (p *printer) bare(t *typemap.Type, c *column.Column, i int) string {
	var parts []string
	t = core(t)
	switch t.Kind {
	case typemap.Array, typemap.QBit:
		for j, end := c.Span(i); j < end; j++ {
			parts = append(parts, p.element(t.Elems[0], c.Children[0], j))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case typemap.Map:
		keys, values := c.Children[0].Children[0], c.Children[0].Children[1]
		for j, end := c.Span(i); j < end; j++ {
			parts = append(parts, p.element(t.Elems[0], keys, j)+":"+p.element(t.Elems[1], values, j))
		}
		return "{" + strings.Join(parts, ",") + "}"
	case typemap.Tuple:
		for j, elem := range t.Elems {
			parts = append(parts, p.element(elem, c.Children[j], i))
		}
		return "(" + strings.Join(parts, ",") + ")"
	case typemap.JSON:
		json := jsonform.NewPrinter(textform.Rules{Zone: p.zone})
		text := json.Of(t)(nil, c, i)
		p.err = cmp.Or(p.err, json.Err)
		return string(text)
	case typemap.String, typemap.FixedString:
		return string(c.Value(i))
	}
	return p.scalar(t, c.Value(i))
}

// element returns a value as it stands inside another.
func (p *printer) element(t *typemap.Type, c *column.Column, i int) string {
	if c.IsNull(i) {
		return "NULL"
	}
	text := p.bare(t, c, i)
	k := core(t).Kind
	isNumber := k.IsInteger() || k.IsFloat() || k.IsInterval() || k == typemap.Decimal || k == typemap.Bool
	if isNumber || !k.IsScalar() && k != typemap.JSON {
		return text
	}
	return sqltext.String(text)
}

func (p *printer) scalar(t *typemap.Type, value []byte) string {
	// An instant goes as seconds since 1970, as its local time may occur twice. The server takes
	// fewer than five digits for a year, many without a point for milliseconds, and -0.5 for 0.5.
	if t.Kind.IsDateTime() {
		seconds := string(textform.FormatDecimal(t.Signed(), t.Scale)(nil, value))
		digits, negative := strings.CutPrefix(seconds, "-")
		whole, fraction, _ := strings.Cut(digits, ".")
		switch {
		case t.Kind == typemap.DateTime:
			return fmt.Sprintf("%010s", whole)
		case !negative:
			return fmt.Sprintf("%010s.%s", whole, cmp.Or(fraction, "0"))
		case whole != "0":
			return fmt.Sprintf("-%010s.%s", whole, cmp.Or(fraction, "0"))
		}
	}
	format, _, err := textform.Rules{Zone: p.zone}.Of(t)
	if err != nil {
		p.err = cmp.Or(p.err, err)
		return ""
	}
	return string(format(nil, value))
}
