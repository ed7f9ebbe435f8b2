package convert

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/layout"
	"github.com/ch-arrow/charrow/internal/number"
	"github.com/ch-arrow/charrow/internal/textform"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

// Storer turns batches of any Arrow schema into the forms that Parquet stores,
// which an Encoder turns back. Its schema has only these types:
//
//	null, boolean, integers, float32, float64, decimal32 to decimal128,
//	date32, times, timestamps from milliseconds down, durations,
//	utf8, binary, fixed_size_binary, the extensions for UUID, JSON and text-if-valid,
//	dictionaries of those, and lists, maps and structs.
//
// A field that is not nullable has no NULLs but under other NULLs.
type Storer struct {
	from, schema *arrow.Schema
	convert      conversion
}

// placeholderName is the one field of a struct that would have none.
const placeholderName = "_empty"

// NewStorer returns a Storer for batches of the given schema. Repeated names get a number.
func NewStorer(schema *arrow.Schema) (*Storer, error) {
	fields := schema.Fields()
	conversions := make([]conversion, len(fields))
	for i, field := range fields {
		var err error
		fields[i], conversions[i], err = storeColumn(field)
		if err != nil {
			return nil, wire.InColumn(field.Name, err)
		}
		conversions[i] = inColumn(field.Name, conversions[i])
	}
	metadata := schema.Metadata()
	return &Storer{schema, arrow.NewSchema(distinctNames(fields), &metadata), children(conversions...)}, nil
}

// Schema returns the types of the stored columns. A field keeps its origin only if that fitted it.
func (s *Storer) Schema() *arrow.Schema { return s.schema }

// Store converts a batch into a Struct of all columns, or several if one passes 2 GiB.
// Errors count rows from firstRow.
func (s *Storer) Store(o *column.Owner, batch arrow.RecordBatch, firstRow int64) ([]*column.Column, error) {
	return convertBatch(o, s.from, batch, firstRow, s.convert)
}

// StoreRows is Store for rows that are imported already.
func (s *Storer) StoreRows(o *column.Owner, rows *column.Column, firstRow int64) ([]*column.Column, error) {
	return column.Pieces(o, 0, rows.Len, func(a *column.Arena, lo, hi int) (*column.Column, error) {
		return s.convert(a, a.Slice(rows, lo, hi), rowsFrom(firstRow+int64(lo)))
	})
}

func distinctNames(fields []arrow.Field, reserved ...string) []arrow.Field {
	wanted, given := map[string]bool{}, map[string]int{}
	for _, field := range fields {
		wanted[field.Name] = true
	}
	for _, name := range reserved {
		given[name] = 1
	}
	for i := range fields {
		name := fields[i].Name
		given[name]++
		for given[name] > 1 && wanted[fields[i].Name] {
			fields[i].Name = name + "_" + strconv.Itoa(given[name])
			if wanted[fields[i].Name] {
				given[name]++
			}
		}
		wanted[fields[i].Name] = true
	}
	return fields
}

func storeColumn(field arrow.Field) (arrow.Field, conversion, error) {
	origin, trusted := typemap.OriginOf(field)
	if !trusted || !origin.Fits(field.Type) {
		return storePlan{}.field(typemap.Origin{}.Record(field))
	}
	if field.Nullable {
		origin.Type = origin.Type.OrNull()
	}
	field = origin.Record(field)
	if geo := origin.Type.NotNull(); geo.Kind.IsGeo() {
		p, from := newEncodePlan(field, field.Name, EncodeOptions{Layout: layout.Unlimited})
		convert, err := p.encode(from, origin.Type)
		field.Type, field.Nullable = arrow.BinaryTypes.Binary, origin.Type.HoldsNull()
		return field, convert.then(toWKB(geo)), err
	}
	return storePlan{monthsOnly: true}.field(field)
}

type storePlan struct {
	// monthsOnly means that intervals come from ClickHouse, whose intervals of months have no days.
	monthsOnly bool
}

func (p storePlan) field(field arrow.Field) (arrow.Field, conversion, error) {
	for dt := field.Type; dt != nil; dt = decoded(dt) {
		runs, isRuns := dt.(*arrow.RunEndEncodedType)
		id := column.Storage(dt).ID()
		field.Nullable = field.Nullable || id == arrow.NULL || arrow.IsUnion(id) || isRuns && runs.ValueNullable
	}
	dt, convert, err := p.values(field.Type)
	field.Type = dt
	if !field.Nullable {
		convert = refuseNulls(fmt.Errorf("the field %.80q has a NULL, but is not declared nullable", field.Name)).then(convert)
	}
	return field, convert, err
}

func (p storePlan) fields(fields []arrow.Field) (conversion, error) {
	conversions := make([]conversion, len(fields))
	for i := range fields {
		var err error
		fields[i], conversions[i], err = p.field(fields[i])
		if err != nil {
			return nil, err
		}
	}
	return children(conversions...), nil
}

func (p storePlan) values(dt arrow.DataType) (arrow.DataType, conversion, error) {
	if inner := decoded(dt); inner != nil {
		stored, convert, err := p.values(inner)
		if err != nil || arrow.IsNested(stored.ID()) || stored.ID() == arrow.NULL || stored.ID() == arrow.DICTIONARY {
			return stored, flatten.then(convert), err
		}
		if dt.ID() == arrow.DICTIONARY {
			stored = &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: stored}
		}
		return stored, entries(convert), nil
	}
	if kind, ok := typemap.ExtensionKind(dt); ok {
		return storeExtension(dt, kind)
	}
	if parts, split := intervalParts(dt); parts != nil {
		if p.monthsOnly {
			return arrow.StructOf(parts.Field(0)), split.then(onlyMonths).then(always(asStruct)), nil
		}
		return parts, split, nil
	}
	switch dt := column.Storage(dt).(type) {
	case arrow.UnionType:
		members := distinctNames(unionMembers(dt), "type")
		convert, err := p.fields(members)
		if err != nil {
			return nil, nil, err
		}
		return typemap.MemberStruct(members), always(flattenUnion).then(convert).then(toMemberStruct(fieldNames(members))), nil
	case *arrow.StructType:
		if dt.NumFields() == 0 {
			return arrow.StructOf(arrow.Field{Name: placeholderName, Type: arrow.Null, Nullable: true}), always(addPlaceholder), nil
		}
		fields := distinctNames(dt.Fields())
		convert, err := p.fields(fields)
		if err != nil {
			return nil, nil, err
		}
		return arrow.StructOf(fields...), convert, nil
	case arrow.ListLikeType:
		return p.list(dt)
	default:
		return storeScalar(dt)
	}
}

func asStruct(_ *column.Arena, c *column.Column) *column.Column {
	return column.NewStruct(c.Len, c.WithValid(nil)).WithValid(c.Valid)
}

func addPlaceholder(_ *column.Arena, c *column.Column) *column.Column {
	return c.WithChildren(&column.Column{Len: c.Len})
}

func (p storePlan) list(dt arrow.ListLikeType) (arrow.DataType, conversion, error) {
	elem := dt.ElemField()
	elem.Nullable = elem.Nullable && dt.ID() != arrow.MAP
	elem, convert, err := p.field(elem)
	if err != nil {
		return nil, nil, err
	}
	var stored arrow.DataType = arrow.LargeListOfField(elem)
	switch dt := dt.(type) {
	case *arrow.MapType:
		if entry := elem.Type.(*arrow.StructType); !entry.Field(0).Nullable {
			stored = arrow.MapOfFields(entry.Field(0), entry.Field(1))
		}
	case *arrow.ListType:
		stored = arrow.ListOfField(elem)
	case *arrow.FixedSizeListType:
		if dt.Len() > 0 {
			stored = arrow.FixedSizeListOfField(dt.Len(), elem)
		}
	}
	return stored, children(convert), nil
}

func storeExtension(dt arrow.DataType, kind typemap.Kind) (arrow.DataType, conversion, error) {
	switch kind {
	case typemap.Bool:
		return arrow.FixedWidthTypes.Boolean, unchanged, nil
	case typemap.UUID, typemap.String:
		return dt, unchanged, nil
	case typemap.JSON:
		stored, err := dt.(arrow.ExtensionType).Deserialize(arrow.BinaryTypes.String, "")
		return stored, checkText(nil), err
	}
	format, _, err := textform.Rules{}.Of(&typemap.Type{Kind: kind})
	return arrow.BinaryTypes.String, toText(format), err
}

func storeScalar(dt arrow.DataType) (arrow.DataType, conversion, error) {
	stored := dt
	switch dt := dt.(type) {
	case arrow.BinaryDataType:
		if dt.IsUtf8() {
			return arrow.BinaryTypes.String, checkText(errors.New("make the column binary")), nil
		}
		return arrow.BinaryTypes.Binary, unchanged, nil
	case *arrow.FixedSizeBinaryType:
		if dt.ByteWidth == 0 {
			return arrow.BinaryTypes.Binary, toText(textform.FormatFixedString), nil
		}
	case *arrow.Float16Type:
		return arrow.PrimitiveTypes.Float32, always(widenFloat16), nil
	case arrow.DecimalType:
		return storeDecimal(dt)
	case *arrow.Date64Type:
		stored = arrow.FixedWidthTypes.Date32
	case *arrow.Time32Type:
		stored = arrow.FixedWidthTypes.Time32ms
	case *arrow.TimestampType:
		zone := dt.TimeZone
		if strings.IndexAny(zone, "+-") == 0 && !strings.HasSuffix(zone, ":00") {
			zone = "UTC" // polars fails on an offset that is not whole hours
		}
		stored = &arrow.TimestampType{Unit: max(dt.Unit, arrow.Millisecond), TimeZone: zone}
	}
	if stored == dt {
		return dt, unchanged, nil
	}
	return stored, rescale(number.Arrow(dt), number.Arrow(stored), exactly, refusedWith("Parquet's "+stored.String(), nil)), nil
}

func storeDecimal(dt arrow.DecimalType) (arrow.DataType, conversion, error) {
	t, err := typemap.Infer(arrow.Field{Type: dt})
	if err != nil {
		return nil, nil, err
	}
	stored := arrow.DataType(arrow.BinaryTypes.String)
	convert := rescale(number.Arrow(dt), number.Declared(t), exactly, refusedWith(dt.String(), nil))
	if t.Precision > 38 { // DuckDB would round it to a double, and polars refuse it
		return stored, convert.then(toText(textform.FormatDecimal(true, t.Scale))), nil
	}
	stored, err = arrow.NarrowestDecimalType(int32(t.Precision), int32(t.Scale))
	return stored, convert, err
}
