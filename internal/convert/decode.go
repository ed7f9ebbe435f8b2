package convert

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/internal/layout"
	"github.com/ch-arrow/charrow/internal/number"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

// Decoder turns columns in the wire's shape into those of an Arrow schema.
type Decoder struct {
	schema  *arrow.Schema
	convert conversion
	layouts []layout.Options
}

// NewDecoder returns a Decoder of the given columns.
func NewDecoder(columns []typemap.Column, mapping typemap.Mapping, options layout.Options) (*Decoder, error) {
	schema, err := mapping.Schema(columns)
	if err != nil {
		return nil, err
	}
	d := &Decoder{schema: schema}
	conversions := make([]conversion, len(columns))
	for i, c := range columns {
		p := newDecodePlan(c.Name, mapping.Zone, options)
		convert, err := p.decode(c.Type, schema.Field(i).Type)
		if err != nil {
			return nil, wire.InColumn(c.Name, err)
		}
		conversions[i] = inColumn(c.Name, convert)
		d.layouts = append(d.layouts, p.layout)
	}
	d.convert = children(conversions...)
	return d, nil
}

// Schema returns the schema that Decode's columns are for.
func (d *Decoder) Schema() *arrow.Schema { return d.schema }

// AllowNulls makes every field of the schema nullable.
func (d *Decoder) AllowNulls() {
	fields := d.schema.Fields()
	for i := range fields {
		fields[i].Nullable = true
	}
	d.schema = arrow.NewSchema(fields, nil)
}

// LayoutOptions says how column i is best read for Decode.
func (d *Decoder) LayoutOptions(i int) layout.Options { return d.layouts[i] }

// Decode converts a Struct of all columns into batches: one, unless a column
// passes 2 GiB. Errors count rows from firstRow.
func (d *Decoder) Decode(o *column.Owner, rows *column.Column, firstRow int64) ([]arrow.RecordBatch, error) {
	pieces, err := column.Pieces(o, 0, rows.Len, func(a *column.Arena, lo, hi int) (*column.Column, error) {
		piece := rows
		if hi-lo < rows.Len {
			piece = a.Slice(rows, lo, hi)
		}
		return d.convert(a, a.Narrow(piece), rowsFrom(firstRow+int64(lo)))
	})
	return o.ExportBatches(d.schema, pieces, err)
}

// decodePlan builds the conversion of one column. The Arrow type says which form is wanted.
type decodePlan struct {
	zone      string
	column    string
	layout    layout.Options
	converted map[*typemap.Type]bool
}

func newDecodePlan(name, zone string, options layout.Options) *decodePlan {
	p := &decodePlan{zone: zone, column: name, layout: options, converted: map[*typemap.Type]bool{}}
	p.layout.Temporary = func(t *typemap.Type) bool { return p.converted[t] }
	return p
}

// wayOut advises another form for the column.
func (p *decodePlan) wayOut(form string) error {
	return fmt.Errorf("read it with %w", typemap.Hint{Option: "WithOverrides", Argument: p.column + "=" + form})
}

func (p *decodePlan) decode(t *typemap.Type, dt arrow.DataType) (conversion, error) {
	t = t.Underlying()
	switch t.Kind {
	case typemap.Nullable:
		return p.decode(t.Elems[0], dt)
	case typemap.LowCardinality:
		return p.dictionary(t.Elems[0], dt)
	case typemap.Array, typemap.QBit, typemap.Map:
		convert, err := p.decode(elemOf(t), column.Storage(dt).(arrow.ListLikeType).Elem())
		return children(convert), err
	case typemap.Tuple:
		conversions, err := p.fields(t.Elems, column.Storage(dt).(*arrow.StructType).Fields())
		return children(conversions...), err
	case typemap.Variant:
		return p.variant(t.Elems, dt)
	case typemap.Dynamic:
		return p.dynamic(dt)
	case typemap.JSON:
		return p.object(t, dt)
	case typemap.String:
		p.layout.Views = p.layout.Views || dt.ID() == arrow.STRING_VIEW || dt.ID() == arrow.BINARY_VIEW
		if !isUTF8(dt) {
			return unchanged, nil
		}
		p.layout.CheckText = true
		return checkText(p.wayOut("bytes")), nil
	case typemap.Nothing, typemap.AggregateFunction:
		return unchanged, nil
	}
	fixed, isFixed := column.Storage(dt).(arrow.FixedWidthDataType)
	p.converted[t] = !isFixed || fixed.BitWidth() != 8*t.Width() || t.Kind == typemap.UUID
	return p.scalar(t, dt)
}

func (p *decodePlan) fields(types []*typemap.Type, fields []arrow.Field) ([]conversion, error) {
	conversions := make([]conversion, len(types))
	for i, t := range types {
		convert, err := p.decode(t, fields[i].Type)
		if err != nil {
			return nil, err
		}
		conversions[i] = inField(fields[i].Name, convert)
	}
	return conversions, nil
}

func (p *decodePlan) dictionary(t *typemap.Type, dt arrow.DataType) (conversion, error) {
	dictionary, ok := dt.(*arrow.DictionaryType)
	if !ok {
		convert, err := p.decode(t, dt)
		return entries(convert).then(flatten), err
	}
	convert, err := p.decode(t, dictionary.ValueType)
	return always((*column.Arena).Index).then(children(convert)), err
}

func (p *decodePlan) scalar(t *typemap.Type, dt arrow.DataType) (conversion, error) {
	from, to := number.Wire(t), number.DeclaredArrow(dt)
	orAs := func(form string) refusal { return refusedWith(dt.String(), p.wayOut(form)) }
	switch k := t.Kind; {
	case k.IsEnum() && dt.ID() == arrow.DICTIONARY:
		return toLabels(t, p.wayOut("integer")), nil
	case k.IsEnum() && isString(dt):
		return toLabels(t, p.wayOut("integer")).then(flatten), nil
	case isUTF8(dt):
		format, _, err := printedIn(p.zone).Of(t)
		if k == typemap.FixedString {
			return toText(format).then(checkText(p.wayOut("bytes"))), err
		}
		return toText(format), err
	case k == typemap.BFloat16:
		return always(widenBFloat16), nil
	case k == typemap.UUID:
		return always(swapUUID), nil
	case dt.ID() == arrow.INTERVAL_MONTH_DAY_NANO:
		to = number.New(number.Months, number.ScaleUnit(0), 4, true)
		return rescale(from, to, exactly, orAs("integer")).then(always(padMonths)), nil
	case from.Dimension == number.None || from.Dimension != to.Dimension:
		return unchanged, nil
	case from.Dimension == number.Plain:
		return rescale(from, to, exactly, orAs("text")), nil
	case to.Unit.Cmp(number.ScaleUnit(9)) == 0:
		return rescale(from, to, downward, orAs("us")), nil
	}
	return rescale(from, to, downward, orAs("integer")), nil
}

func widenBFloat16(a *column.Arena, c *column.Column) *column.Column {
	out := column.Make[uint32](a, c.Len)
	for i, v := range kernel.View[uint16](c.Data) {
		out[i] = uint32(v) << 16
	}
	return column.NewFixed(kernel.View[byte](out), 4).WithValid(c.Valid)
}

// swapUUID goes between the standard order of a UUID's bytes and ClickHouse's.
func swapUUID(a *column.Arena, c *column.Column) *column.Column {
	out := a.Bytes(len(c.Data))
	kernel.Swap64(out, c.Data)
	return column.NewFixed(out, 16).WithValid(c.Valid)
}

// padMonths adds no days and no nanoseconds to each number of months.
func padMonths(a *column.Arena, c *column.Column) *column.Column {
	return a.Resize(c, arrow.MonthDayNanoIntervalSizeBytes, false)
}

var errNotText = errors.New("is not UTF-8, so it does not fit")

func checkText(advice error) conversion {
	oneByOne := eachBytes(func(dst []byte, c *column.Column, i int) ([]byte, error) {
		if value := c.Value(i); !utf8.Valid(value) {
			return nil, refusedWith("utf8", advice)(fmt.Sprintf("%q", aroundInvalid(value)), errNotText)
		}
		return c.Value(i), nil
	})
	return func(a *column.Arena, c *column.Column, at scope) (*column.Column, error) {
		if c.IsText || c.Offsets != nil && kernel.IsText(c.Data[c.Offsets[0]:], c.Offsets) {
			return c, nil
		}
		return oneByOne(a, c, at)
	}
}

// aroundInvalid returns the part of value near its first byte that is not UTF-8.
func aroundInvalid(value []byte) []byte {
	const context = 30
	first := bytes.IndexRune(value, utf8.RuneError)
	return value[max(0, first-context):min(len(value), first+context)]
}
