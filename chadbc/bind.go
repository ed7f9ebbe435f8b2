package chadbc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-adbc/go/adbc"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/convert"
	"github.com/ch-arrow/charrow/typemap"
)

// binding turns rows of one schema into the parameters of a query.
// Values never enter the SQL: a ? becomes a {name:Type} with the type of its field, which the server fills.
// A ? that is a whole value in the rows of an INSERT has the type of its column.
type binding struct {
	sql        string
	parameters []parameter
	zone       string // of the types that name none
}

// parameter is a name with one of the types that the SQL gives it.
type parameter struct {
	name  string
	field int
	typ   *typemap.Type // what the value is cast to here; the server would wrap one that does not fit
}

func (c *connection) newBinding(ctx context.Context, sql string, schema *arrow.Schema) (*binding, error) {
	placeholders := findPlaceholders(sql)
	fields, err := assign(distinct(placeholders), schema)
	if err != nil {
		return nil, err
	}
	cellTypes, err := c.cellTypes(ctx, sql)
	if err != nil {
		return nil, err
	}
	b := &binding{}
	var rewritten strings.Builder
	copied := 0
	for _, at := range placeholders {
		p := parameter{name: at.name, field: fields[placeholder{name: at.name, at: at.at}]}
		p.typ = cellTypes[at.at]
		if p.typ == nil {
			p.typ, err = typeOf(at, schema.Field(p.field))
		}
		if err != nil {
			return nil, withStatus(adbc.StatusInvalidArgument, fmt.Errorf("parameter %d: %w", p.field+1, err))
		}
		if at.name == "" {
			p.name = nameOf(p.field)
			fmt.Fprintf(&rewritten, "%s{%s:%s}", sql[copied:at.at], p.name, p.typ.Text())
			copied = at.at + 1
		}
		if contains(p.typ, func(t *typemap.Type) bool { return t.Kind.IsDateTime() && t.Zone == "" }) {
			b.zone, err = c.timeZone(ctx)
			if err != nil {
				return nil, err
			}
		}
		b.parameters = append(b.parameters, p)
	}
	b.sql = asExpressions(rewritten.String() + sql[copied:])
	return b, nil
}

// assign returns the field of each parameter, under a key without its type. If any field has the name of
// a parameter, all names must match, and each ? takes the next of the other fields. Otherwise all go by position.
func assign(parameters []placeholder, schema *arrow.Schema) (map[placeholder]int, error) {
	if len(parameters) != schema.NumFields() {
		return nil, errorf(adbc.StatusInvalidArgument, "the query has %d parameters, and %d are bound",
			len(parameters), schema.NumFields())
	}
	fields, taken := map[placeholder]int{}, map[int]bool{}
	for _, p := range parameters {
		if p.name != "" && schema.HasField(p.name) {
			i := schema.FieldIndices(p.name)[0]
			fields[placeholder{name: p.name}], taken[i] = i, true
		}
	}
	next := 0
	for _, p := range parameters {
		key := placeholder{name: p.name, at: p.at}
		if _, done := fields[key]; done {
			continue
		}
		if p.name != "" && len(taken) > 0 {
			return nil, errorf(adbc.StatusInvalidArgument, "no field is bound for the parameter %q", p.name)
		}
		for taken[next] {
			next++
		}
		fields[key] = next
		next++
	}
	return fields, nil
}

var stringType = &typemap.Type{Kind: typemap.String}

// typeOf returns the type that a field is cast to for a placeholder.
func typeOf(p placeholder, field arrow.Field) (*typemap.Type, error) {
	own, err := typemap.Infer(field)
	if err != nil {
		return nil, err
	}
	t := own
	switch {
	case p.typeName == "Identifier":
		return stringType, nil
	case p.name != "":
		t, err = typemap.Parse(p.typeName)
	}
	switch {
	case err != nil:
		return nil, err
	case p.name != "" && own.NotNull().Kind == typemap.String && !core(t).Kind.IsScalar():
		return own, nil // the caller has written the literal
	case contains(t, lacksLiteral):
		return nil, fmt.Errorf("a %s has no text that restores its values; bind a value of one plain type", t)
	}
	return t, nil
}

func contains(t *typemap.Type, is func(*typemap.Type) bool) bool {
	t = t.Underlying()
	within := func(elem *typemap.Type) bool { return contains(elem, is) }
	return is(t) || t.Kind != typemap.JSON && slices.ContainsFunc(t.Elems, within)
}

// over returns a function that gives the parameters of each row in turn, and then nil.
func (b *binding) over(rows array.RecordReader) func() ([]client.Option, error) {
	var next, end int64
	return func() ([]client.Option, error) {
		for next == end {
			if !rows.Next() {
				return nil, rows.Err()
			}
			next, end = 0, rows.RecordBatch().NumRows()
		}
		next++
		return b.options(rows.RecordBatch(), next-1)
	}
}

// options returns the parameters in one row of batch.
func (b *binding) options(batch arrow.RecordBatch, row int64) ([]client.Option, error) {
	options, texts := []client.Option{}, map[string]*string{}
	for _, p := range b.parameters {
		value := array.NewSlice(batch.Column(p.field), row, row+1)
		text, err := b.text(p, batch.Schema().Field(p.field), value, false)
		value.Release()
		if refused, ok := errors.AsType[*typemap.ValueError](err); ok && has[typemap.Hint](refused) {
			// No option applies to a parameter, so the advice goes.
			err = &typemap.ValueError{Value: refused.Value, Type: refused.Type, Reason: refused.Reason}
		}
		if err != nil {
			return nil, withStatus(adbc.StatusInvalidData, fmt.Errorf("parameter %d: %w", p.field+1, err))
		}
		if other, seen := texts[p.name]; seen && other != text && (other == nil || text == nil || *other != *text) {
			return nil, errorf(adbc.StatusInvalidArgument, "the types of the parameter %q need different texts", p.name)
		}
		texts[p.name] = text
		options = append(options, p.option(text))
	}
	return options, nil
}

// sample returns the parameters in the first row of batch, or without one the default value of each type.
func (b *binding) sample(batch arrow.RecordBatch) (options []client.Option, err error) {
	if batch != nil && batch.NumRows() > 0 {
		return b.options(batch, 0)
	}
	null := array.NewNull(1)
	defer null.Release()
	for _, p := range b.parameters {
		if core(p.typ).Kind != typemap.Nothing {
			p.typ = p.typ.NotNull() // NULL is no LIMIT
		}
		text, err := b.text(p, arrow.Field{Name: p.name, Type: arrow.Null, Nullable: true}, null, true)
		if err != nil {
			return nil, err
		}
		options = append(options, p.option(text))
	}
	return options, nil
}

func (p parameter) option(text *string) client.Option {
	if text == nil {
		return client.WithNullParameter(p.name)
	}
	return client.WithParameter(p.name, *text)
}

// text casts an array of one value to the type of p, and returns its text, or nil for NULL.
func (b *binding) text(
	p parameter, field arrow.Field, value arrow.Array, nullAsDefault bool,
) (text *string, err error) {
	field.Name = p.name
	batch := array.NewRecordBatch(arrow.NewSchema([]arrow.Field{field}, nil), []arrow.Array{value}, 1)
	defer batch.Release()
	src := readerOf(batch)
	defer src.Release()
	mapping := typemap.Mapping{Zone: b.zone, Defaults: inForm("bytes", "String")}
	options := convert.EncodeOptions{NullAsDefault: nullAsDefault}
	cast, err := convert.Recast(src, []typemap.Column{{Name: p.name, Type: p.typ}}, mapping, nil, options)
	if err != nil {
		return nil, err
	}
	defer cast.Release()
	if !cast.Next() {
		return nil, cast.Err()
	}
	values := cast.RecordBatch().Column(0)
	err = convert.Inspect(cast.Schema().Field(0), values, 0, 1, func(c *column.Column, _ typemap.Origin) error {
		if c.IsNull(0) && !p.typ.HoldsNull() {
			return &typemap.ValueError{Value: "NULL", Reason: "does not fit", Type: p.typ.String()}
		}
		if c.IsNull(0) {
			return nil
		}
		printer := printer{zone: b.zone}
		text = new(printer.bare(p.typ, c, 0))
		return printer.err
	})
	return text, err
}
