package formats

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"github.com/ch-arrow/charrow/internal/column"
)

const arrowSchemaKey = "ARROW:schema"

type parquetOptions struct {
	narrowDecimals bool // as decimal32 and decimal64, where they fit
	checkText      bool
	filler         int // the limit of that name
}

// parquetPlan maps a file's schema to Arrow's, meeting its leaves in order.
type parquetPlan struct {
	parquetOptions
	leaves    []*parquetLeaf
	int96Unit arrow.TimeUnit
}

func (r *parquetReader) plan(options parquetOptions) (*arrow.Schema, error) {
	metadata := map[string]string{}
	for _, pair := range r.file.Metadata().KeyValueMetadata {
		metadata[pair.Key] = pair.Value
	}
	stored, hints := r.file.Root().Columns(), describedFields(metadata[arrowSchemaKey])
	if delete(metadata, arrowSchemaKey); len(hints) != len(stored) {
		hints = make([]arrow.Field, len(stored))
	}
	p := &parquetPlan{parquetOptions: options, int96Unit: arrow.Nanosecond}
	if metadata["org.apache.spark.sql.parquet.row.metadata"] != "" { // it has microseconds, and years that nanoseconds lack
		p.int96Unit = arrow.Microsecond
	}
	fields := make([]arrow.Field, len(stored))
	for i, c := range stored {
		n, err := p.field(c, hints[i].Type, place{})
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", c.Name(), err)
		}
		if hint := hints[i].Type; hint != nil && hint.ID() == arrow.DICTIONARY && arrow.IsBinaryLike(n.Type.ID()) {
			n.Type = &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: n.Type}
		}
		n.Metadata = hints[i].Metadata
		r.columns, fields[i] = append(r.columns, n), n.Field
	}
	if r.leaves = p.leaves; len(fields) == 0 {
		return nil, errors.New("the file has no columns")
	}
	kept := arrow.MetadataFrom(metadata)
	return arrow.NewSchema(fields, &kept), nil
}

// describedFields returns nil for a schema that cannot be read, as it is only a hint.
func describedFields(encoded string) []arrow.Field {
	message, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
	r, err := openStream(&endWatcher{Reader: bytes.NewReader(message)}, 1)
	if err != nil {
		return nil
	}
	defer r.Release()
	return r.Schema().Fields()
}

// hintInside returns the type of child i of n, if the hint has that many.
func hintInside(hint arrow.DataType, i, n int) arrow.DataType {
	if nested, ok := column.Storage(hint).(arrow.NestedType); ok && nested.NumFields() == n {
		return nested.Fields()[i].Type
	}
	return nil
}

func (p *parquetPlan) field(c *parquet.Column, hint arrow.DataType, at place) (*parquetNode, error) {
	if c.Repeated() {
		elem, err := p.value(c, hintInside(hint, 0, 1), at.inList())
		if err != nil {
			return nil, err
		}
		return newListNode(c.Name(), at, elem), nil
	}
	if c.Optional() {
		at.present++
	}
	n, err := p.value(c, hint, at)
	if err == nil {
		n.Nullable = c.Optional() || n.Type.ID() == arrow.NULL
	}
	return n, err
}

func newListNode(name string, at place, elem *parquetNode) *parquetNode {
	return &parquetNode{Field: arrow.Field{Name: name, Type: arrow.LargeListOfField(elem.Field)}, place: at, leaf: elem.leaf, children: []*parquetNode{elem}}
}

// value plans one value of c, whether or not c repeats or may be NULL.
func (p *parquetPlan) value(c *parquet.Column, hint arrow.DataType, at place) (*parquetNode, error) {
	n := &parquetNode{Field: arrow.Field{Name: c.Name()}, place: at}
	var logical format.LogicalTypeValue
	if annotation := c.Type().LogicalType(); annotation != nil {
		logical = annotation.Value
	}
	children := c.Columns()
	switch {
	case c.Leaf():
		n.leaf = &parquetLeaf{pageDecoder: pageDecoder{stored: c.Type(), maxDef: at.present, maxRep: at.lists, filler: p.filler}}
		n.Type, p.leaves = p.leafType(c.Type(), logical, hint), append(p.leaves, n.leaf)
		return n, n.leaf.setType(n.Type, p.checkText)
	case len(children) == 0:
		return nil, errors.New("a group has no fields")
	case len(children) == 1 && children[0].Repeated():
		switch logical.(type) {
		case *format.ListType, *format.MapType:
			return p.list(c, logical, hint, at)
		}
	}
	fields := make([]arrow.Field, len(children))
	for i, child := range children {
		field, err := p.field(child, hintInside(hint, i, len(children)), at)
		if err != nil {
			return nil, err
		}
		n.children, fields[i] = append(n.children, field), field.Field
	}
	n.Type, n.leaf = arrow.StructOf(fields...), n.children[0].leaf
	return n, nil
}

// list follows the format's rules for the lists of old writers, whose repeated field is the element itself.
func (p *parquetPlan) list(c *parquet.Column, logical format.LogicalTypeValue, hint arrow.DataType, at place) (*parquetNode, error) {
	repeated, plan := c.Columns()[0], p.value
	if inner := repeated.Columns(); len(inner) == 1 && !inner[0].Repeated() && repeated.Name() != "array" && repeated.Name() != c.Name()+"_tuple" {
		repeated, plan = inner[0], p.field
	}
	elem, err := plan(repeated, hintInside(hint, 0, 1), at.inList())
	if err != nil {
		return nil, err
	}
	n := newListNode(c.Name(), at, elem)
	if _, isMap := logical.(*format.MapType); isMap && len(c.Columns()[0].Columns()) == 2 {
		n.Type = arrow.MapOfFields(arrow.Field{Type: elem.children[0].Type}, elem.children[1].Field)
	}
	return n, nil
}

func timeUnit(unit format.TimeUnit) arrow.TimeUnit {
	switch unit.Value.(type) {
	case *format.MilliSeconds:
		return arrow.Millisecond
	case *format.MicroSeconds:
		return arrow.Microsecond
	}
	return arrow.Nanosecond
}

var (
	integerTypes = map[format.IntType]arrow.DataType{
		{BitWidth: 8}: arrow.PrimitiveTypes.Uint8, {BitWidth: 8, IsSigned: true}: arrow.PrimitiveTypes.Int8,
		{BitWidth: 16}: arrow.PrimitiveTypes.Uint16, {BitWidth: 16, IsSigned: true}: arrow.PrimitiveTypes.Int16,
		{BitWidth: 32}: arrow.PrimitiveTypes.Uint32, {BitWidth: 64}: arrow.PrimitiveTypes.Uint64,
	}
	physicalTypes = map[parquet.Kind]arrow.DataType{
		parquet.Boolean: arrow.FixedWidthTypes.Boolean, parquet.Int32: arrow.PrimitiveTypes.Int32, parquet.Int64: arrow.PrimitiveTypes.Int64,
		parquet.Float: arrow.PrimitiveTypes.Float32, parquet.Double: arrow.PrimitiveTypes.Float64, parquet.ByteArray: arrow.BinaryTypes.Binary,
	}
)

// leafType takes from the hint what Parquet cannot say: a zone, and that integers are durations.
func (p *parquetPlan) leafType(t parquet.Type, logical format.LogicalTypeValue, hint arrow.DataType) arrow.DataType {
	if dictionary, ok := hint.(*arrow.DictionaryType); ok {
		hint = dictionary.ValueType
	}
	described, _ := hint.(*arrow.TimestampType)
	switch logical := logical.(type) {
	case *format.NullType:
		return arrow.Null
	case *format.StringType, *format.EnumType:
		return arrow.BinaryTypes.String
	case *format.JsonType:
		json, _ := extensions.NewJSONType(arrow.BinaryTypes.String) // the storage is valid
		return json
	case *format.UUIDType:
		return extensions.NewUUIDType()
	case *format.Float16Type:
		return arrow.FixedWidthTypes.Float16
	case *format.DecimalType:
		return p.decimalType(logical)
	case *format.DateType:
		return arrow.FixedWidthTypes.Date32
	case *format.TimeType:
		if unit := timeUnit(logical.Unit); unit != arrow.Millisecond {
			return &arrow.Time64Type{Unit: unit}
		}
		return arrow.FixedWidthTypes.Time32ms
	case *format.TimestampType:
		dt := &arrow.TimestampType{Unit: timeUnit(logical.Unit)}
		if described != nil {
			dt.TimeZone = described.TimeZone
		} else if logical.IsAdjustedToUTC {
			dt.TimeZone = "UTC"
		}
		return dt
	case *format.IntType:
		if dt := integerTypes[*logical]; dt != nil {
			return dt
		}
	}
	switch converted := t.ConvertedType(); {
	case converted != nil && *converted == deprecated.Interval:
		return arrow.FixedWidthTypes.MonthDayNanoInterval
	case t.Kind() == parquet.Int96:
		return cmp.Or(described, &arrow.TimestampType{Unit: p.int96Unit})
	case t.Kind() == parquet.Int64 && hint != nil && hint.ID() == arrow.DURATION:
		return hint
	}
	return cmp.Or[arrow.DataType](physicalTypes[t.Kind()], &arrow.FixedSizeBinaryType{ByteWidth: t.Length()})
}

func (p *parquetPlan) decimalType(d *format.DecimalType) arrow.DataType {
	switch {
	case d.Precision > 38:
		return &arrow.Decimal256Type{Precision: d.Precision, Scale: d.Scale}
	case d.Precision > 18 || !p.narrowDecimals:
		return &arrow.Decimal128Type{Precision: d.Precision, Scale: d.Scale}
	case d.Precision > 9:
		return &arrow.Decimal64Type{Precision: d.Precision, Scale: d.Scale}
	}
	return &arrow.Decimal32Type{Precision: d.Precision, Scale: d.Scale}
}
