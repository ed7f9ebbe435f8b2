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
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

// EncodeOptions are the choices of an Encoder.
type EncodeOptions struct {
	// Target holds the types to cast to, by name. Without it, types come from [typemap.Infer].
	Target []typemap.Column
	// NullAsEmpty writes a NULL list, map or struct as an empty one.
	NullAsEmpty bool
	// Zone is the zone of text for DateTime types that name none.
	Zone   string
	Layout layout.Options
}

// Encoder turns batches of one Arrow schema into columns in the wire's shape.
type Encoder struct {
	schema  *arrow.Schema
	columns []typemap.Column
	convert conversion
}

// NewEncoder returns an Encoder for batches of the given schema.
func NewEncoder(schema *arrow.Schema, options EncodeOptions) (*Encoder, error) {
	e := &Encoder{schema: schema}
	sources, err := e.match(options.Target)
	if err != nil {
		return nil, err
	}
	conversions := make([]conversion, len(sources))
	for i, c := range e.columns {
		field := schema.Field(sources[i])
		convert, err := newEncodePlan(field, c.Type, options).encode(field.Type, c.Type)
		if err != nil {
			return nil, wire.InColumn(c.Name, err)
		}
		conversions[i] = inColumn(c.Name, convert)
	}
	e.convert = pick(sources).then(children(conversions...))
	return e, nil
}

// match sets the columns, and returns the field that each comes from.
func (e *Encoder) match(target []typemap.Column) (sources []int, err error) {
	if target == nil {
		for i, field := range e.schema.Fields() {
			t, err := typemap.Infer(field)
			if err != nil {
				return nil, wire.InColumn(field.Name, err)
			}
			e.columns, sources = append(e.columns, typemap.Column{Name: field.Name, Type: t}), append(sources, i)
		}
		return sources, nil
	}
	seen, used := map[string]int{}, make([]bool, e.schema.NumFields())
	for _, c := range target {
		if fields := e.schema.FieldIndices(c.Name); seen[c.Name] < len(fields) {
			e.columns, sources = append(e.columns, c), append(sources, fields[seen[c.Name]])
			used[fields[seen[c.Name]]] = true
			seen[c.Name]++
		}
	}
	if i := slices.Index(used, false); i >= 0 {
		name, hint := e.schema.Field(i).Name, "; rename or drop it"
		if j := slices.IndexFunc(target, func(c typemap.Column) bool { return c.Name != name && strings.EqualFold(c.Name, name) }); j >= 0 {
			hint = fmt.Sprintf("; names are case-sensitive, and it has %q", target[j].Name)
		}
		return nil, wire.InColumn(name, errors.New("the target has no such column"+hint))
	}
	return sources, nil
}

// pick keeps the given children of a column, in that order.
func pick(sources []int) conversion {
	return always(func(_ *column.Arena, c *column.Column) *column.Column { return c.Pick(sources) })
}

// Columns returns the columns that Encode makes. With a target, they are those that the schema has, in the target's order.
func (e *Encoder) Columns() []typemap.Column { return e.columns }

// Encode converts a batch into a Struct of all columns, or several if one passes 2 GiB.
// Errors count rows from firstRow.
func (e *Encoder) Encode(o *column.Owner, batch arrow.RecordBatch, firstRow int64) ([]*column.Column, error) {
	return convertBatch(o, e.schema, batch, firstRow, e.convert)
}

func convertBatch(o *column.Owner, schema *arrow.Schema, batch arrow.RecordBatch, firstRow int64, convert conversion) ([]*column.Column, error) {
	if err := checkSchema(schema, batch.Schema()); err != nil {
		return nil, err
	}
	return column.Pieces(o, 0, int(batch.NumRows()), func(a *column.Arena, lo, hi int) (*column.Column, error) {
		return convert(a, a.ImportBatch(batch, lo, hi), rowsFrom(firstRow+int64(lo)))
	})
}

func checkSchema(want, got *arrow.Schema) error {
	if want == got {
		return nil
	}
	if want.NumFields() != got.NumFields() {
		return fmt.Errorf("the batch has %d columns, and the schema %d", got.NumFields(), want.NumFields())
	}
	for i := range want.NumFields() {
		if w, g := want.Field(i), got.Field(i); w.Name != g.Name || !arrow.TypeEqual(w.Type, g.Type) {
			return fmt.Errorf("column %d of the batch is %q %s, and of the schema %q %s", i+1, g.Name, g.Type, w.Name, w.Type)
		}
	}
	return nil
}

// encodePlan builds the conversion of one column.
type encodePlan struct {
	textRules
	layout      layout.Options
	nullAsEmpty bool
	// rawIntegers means that integers are the wire's own, read with the form "integer".
	rawIntegers bool
}

func newEncodePlan(field arrow.Field, t *typemap.Type, options EncodeOptions) *encodePlan {
	p := &encodePlan{textRules: textRules{zone: options.Zone}, layout: options.Layout, nullAsEmpty: options.NullAsEmpty}
	// What was read under an override goes back to its own type as it was, even if that type forbids it.
	if origin, ok := typemap.OriginOf(field); ok {
		p.zone = origin.Zone
		if origin.Type.NotNull().String() == t.NotNull().String() {
			p.lenient, p.printed = len(origin.Overrides) > 0, true
			p.rawIntegers = slices.ContainsFunc(origin.Overrides, func(o typemap.Override) bool { return strings.EqualFold(o.Form, "integer") })
		}
	}
	return p
}

func noCast(dt arrow.DataType, t *typemap.Type) error {
	return fmt.Errorf("the Arrow type %s cannot be written as %.200s", dt, t)
}

// encode is values, and refuses a NULL that t cannot hold.
func (p *encodePlan) encode(dt arrow.DataType, t *typemap.Type) (conversion, error) {
	convert, err := p.values(dt, t.NotNull())
	if err != nil || t.HoldsNull() {
		return convert, err
	}
	convert = convert.then(always(func(_ *column.Arena, c *column.Column) *column.Column { return c.WithValid(nil) }))
	container := t.Underlying().Kind > typemap.LowCardinality && t.Kind != typemap.AggregateFunction
	if container && p.nullAsEmpty {
		return always((*column.Arena).Blank).then(convert), nil
	}
	wayOut := "make it Nullable, or fill in the NULLs"
	if container {
		wayOut = "ask for NULLs to be written as empty (--null-as-empty in ch2parquet)"
	}
	return refuseNulls(fmt.Errorf("NULL does not fit %.200s; %s", t, wayOut)).then(always(blankEntries)).then(convert), nil
}

// blankEntries gives the NULLs of a Dictionary, which lie under other NULLs by now, an empty value and not its first entry.
func blankEntries(a *column.Arena, c *column.Column) *column.Column {
	if c.Valid == nil {
		return c
	}
	return a.Flatten(c)
}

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

// decoded returns the type of the values of a dictionary or run-end array, or nil.
func decoded(dt arrow.DataType) arrow.DataType {
	switch dt := column.Storage(dt).(type) {
	case *arrow.DictionaryType:
		return dt.ValueType
	case *arrow.RunEndEncodedType:
		return dt.Encoded()
	}
	return nil
}

func isString(dt arrow.DataType) bool {
	if values := decoded(dt); values != nil {
		return isString(values)
	}
	_, ok := column.Storage(dt).(arrow.BinaryDataType)
	return ok
}

// values converts what is not NULL to t, which is not Nullable.
func (p *encodePlan) values(dt arrow.DataType, t *typemap.Type) (conversion, error) {
	u := t.Underlying()
	if inner := decoded(dt); inner != nil {
		convert, err := p.values(inner, t)
		switch {
		case u.Kind == typemap.LowCardinality:
			return entries(convert), err
		case u.Kind < typemap.Nullable:
			return entries(convert).then(flatten), err
		}
		return flatten.then(convert), err
	}
	switch {
	case dt.ID() == arrow.NULL:
		return p.nulls(t)
	case t.Kind.IsGeo() && isString(dt) && !isUTF8(dt):
		return fromWKB(t, p.layout), nil
	case u.Kind == typemap.Variant:
		return p.variant(dt, u)
	case u.Kind == typemap.Dynamic:
		return p.dynamic(dt, u)
	}
	if parts, split := intervalParts(dt); parts != nil {
		convert, err := p.values(parts, t)
		return split.then(convert), err
	}
	switch u.Kind {
	case typemap.LowCardinality:
		return p.values(dt, u.Elems[0])
	case typemap.Array, typemap.Map, typemap.QBit:
		return p.list(dt, u)
	case typemap.Tuple:
		return p.tuple(dt, u)
	case typemap.JSON:
		return p.object(dt, u)
	case typemap.AggregateFunction:
		return p.states(dt, u)
	}
	return p.scalar(dt, u)
}

func (p *encodePlan) nulls(t *typemap.Type) (conversion, error) {
	empty, err := emptyColumns([]*typemap.Type{t}, p.layout)
	if err != nil {
		return nil, err
	}
	// An Arrow array of NULLs of the right type gives what must lie under them.
	schema, err := typemap.Mapping{}.Schema([]typemap.Column{{Type: t}})
	if err != nil || t.Kind == typemap.Nothing {
		return unchanged, err
	}
	toArrow, err := newDecodePlan("", "", p.layout).decode(t, schema.Field(0).Type)
	if err != nil {
		return nil, err
	}
	back, err := p.values(schema.Field(0).Type, t)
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

func (p *encodePlan) list(dt arrow.DataType, t *typemap.Type) (conversion, error) {
	list, ok := column.Storage(dt).(arrow.ListLikeType)
	if !ok {
		return nil, noCast(dt, t)
	}
	elem := t.Elems[0]
	if t.Kind == typemap.Map {
		elem = &typemap.Type{Kind: typemap.Tuple, Elems: t.Elems}
	}
	convert, err := p.encode(list.Elem(), elem)
	if t.Kind == typemap.QBit {
		return children(convert).then(checkDimension(t)), err
	}
	return children(convert), err
}

func checkDimension(t *typemap.Type) conversion {
	return func(a *column.Arena, c *column.Column, at scope) (*column.Column, error) {
		even := true
		for i := range c.Len {
			if lo, hi := c.Span(i); hi-lo != t.Size {
				even = false
				if err := at.refuse(c, i, func() error { return fmt.Errorf("%d elements do not fit %s", hi-lo, t) }); err != nil {
					return nil, err
				}
			}
		}
		if even {
			return c, nil
		}
		return column.NewList(a.EvenSpans(c.Len, t.Size), a.EvenElements(c, t.Size)).WithValid(c.Valid), nil
	}
}

func (p *encodePlan) tuple(dt arrow.DataType, t *typemap.Type) (conversion, error) {
	group, ok := column.Storage(dt).(*arrow.StructType)
	if !ok {
		return nil, noCast(dt, t)
	}
	names := fieldNames(group.Fields())
	if len(t.Elems) == 0 && slices.Equal(names, []string{placeholderName}) {
		names = nil
	}
	if len(names) != len(t.Elems) {
		return nil, fmt.Errorf("the fields %q do not match those of %.200s", names, t)
	}
	sources, err := matchFields(names, t)
	if err != nil {
		return nil, err
	}
	conversions := make([]conversion, len(sources))
	for i, source := range sources {
		convert, err := p.encode(group.Field(source).Type, t.Elems[i])
		if err != nil {
			return nil, fmt.Errorf("field %.80q: %w", names[source], err)
		}
		conversions[i] = inField(names[source], convert)
	}
	return pick(sources).then(children(conversions...)), nil
}

// matchFields goes by name, or by position where one side has only numbers for names.
func matchFields(names []string, t *typemap.Type) ([]int, error) {
	byName := map[string]int{}
	numbered := true
	for i, name := range names {
		byName[name], numbered = i, numbered && name == (&typemap.Type{}).FieldName(i)
	}
	aliases := [][]string{{"y", "x"}, {"value", "key"}} // a Point and a Map's entry have no names of their own
	if t.Names == nil && slices.ContainsFunc(aliases, func(swapped []string) bool { return slices.Equal(names, swapped) }) {
		return []int{1, 0}, nil
	}
	sources := make([]int, len(names))
	for i := range sources {
		source, found := byName[t.FieldName(i)]
		if !found && t.Names != nil && !numbered {
			return nil, fmt.Errorf("the fields %q lack %q of %.200s", names, t.Names[i], t)
		}
		if sources[i] = source; !found {
			for j := range sources {
				sources[j] = j
			}
			break
		}
	}
	return sources, nil
}

// states refuses bytes that are not exactly one state, since the format has no lengths to contain the damage.
func (p *encodePlan) states(dt arrow.DataType, t *typemap.Type) (conversion, error) {
	if !isString(dt) {
		return nil, noCast(dt, t)
	}
	if _, err := layout.New(t, p.layout); err != nil {
		return unchanged, nil //nolint:nilerr // only a format needs to know the function, and its writer says so
	}
	return scanEach(t, p.layout, func(dst []byte, c *column.Column, i int) ([]byte, error) {
		if c == nil {
			return emptyState(dst, t, p.layout)
		}
		return append(dst, c.Value(i)...), nil
	}), nil
}

// emptyState appends the shortest state that is all zeros, to lie under a NULL.
func emptyState(dst []byte, t *typemap.Type, options layout.Options) ([]byte, error) {
	l, err := layout.New(t, options)
	if err != nil {
		return nil, err
	}
	var owner column.Owner
	defer owner.Release()
	return column.Try(&owner, func(a *column.Arena) ([]byte, error) {
		s := layout.Scanner{Budget: layout.Budget{Arena: a, Limits: &options.Limits}, Src: make([]byte, 128)}
		end := l.Scan(&s, 0, 1)
		return append(dst, s.Src[:max(end, 0)]...), s.Err
	})
}
