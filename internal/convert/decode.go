package convert

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/internal/layout"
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
		if conversions[i], err = p.decode(c.Type, schema.Field(i).Type); err != nil {
			return nil, wire.InColumn(c.Name, err)
		}
		conversions[i] = inColumn(c.Name, conversions[i])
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
	textRules
	column    string
	layout    layout.Options
	converted map[*typemap.Type]bool
}

func newDecodePlan(name, zone string, options layout.Options) *decodePlan {
	p := &decodePlan{textRules: textRules{zone: zone}, column: name, layout: options, converted: map[*typemap.Type]bool{}}
	p.layout.Temporary = func(t *typemap.Type) bool { return p.converted[t] }
	return p
}

func (p *decodePlan) wayOut(form string) string {
	return fmt.Sprintf("; read it with the override %.120q (--as in ch2parquet)", p.column+"="+form)
}

func (p *decodePlan) decode(t *typemap.Type, dt arrow.DataType) (conversion, error) {
	switch t = t.Underlying(); t.Kind {
	case typemap.Nullable:
		return p.decode(t.Elems[0], dt)
	case typemap.LowCardinality:
		return p.dictionary(t.Elems[0], dt)
	case typemap.Array, typemap.QBit, typemap.Map:
		elem := t.Elems[0]
		if t.Kind == typemap.Map {
			elem = &typemap.Type{Kind: typemap.Tuple, Elems: t.Elems}
		}
		convert, err := p.decode(elem, column.Storage(dt).(arrow.ListLikeType).Elem())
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

func isUTF8(dt arrow.DataType) bool {
	text, ok := column.Storage(dt).(arrow.BinaryDataType)
	return ok && text.IsUtf8()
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
	from, to := wireNumber(t), declaredArrowNumber(dt)
	switch k := t.Kind; {
	case (k == typemap.Enum8 || k == typemap.Enum16) && to.dimension == 0:
		labels := newEnum(t).toLabels(p.wayOut("integer"))
		if dt.ID() != arrow.DICTIONARY {
			labels = labels.then(flatten)
		}
		return labels, nil
	case isUTF8(dt):
		format, _, err := p.scalarText(t)
		if k == typemap.FixedString {
			return toText(format).then(checkText(p.wayOut("bytes"))), err
		}
		return toText(format), err
	case k == typemap.BFloat16:
		return always(widenBFloat16), nil
	case k == typemap.UUID:
		return always(swapUUID), nil
	case dt.ID() == arrow.INTERVAL_MONTH_DAY_NANO:
		to = newNumber(months, scaleUnit(0), 4, true)
		return rescale(from, to, false, dt.String()+p.wayOut("integer")).then(always(padMonths)), nil
	case from.dimension == 0 || from.dimension != to.dimension:
		return unchanged, nil
	case from.dimension == plain:
		return rescale(from, to, false, dt.String()+p.wayOut("text")), nil
	case to.unit.Cmp(scaleUnit(9)) == 0:
		return rescale(from, to, true, dt.String()+p.wayOut("us")), nil
	}
	return rescale(from, to, true, dt.String()+p.wayOut("integer")), nil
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

func checkText(wayOut string) conversion {
	oneByOne := eachBytes(func(dst []byte, c *column.Column, i int) ([]byte, error) {
		if value := c.Value(i); !utf8.Valid(value) {
			return nil, fmt.Errorf("%q is not UTF-8%s", aroundInvalid(value), wayOut)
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
