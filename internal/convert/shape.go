package convert

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/pandas"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

// ShapeOptions say which schema a reader of Parquet or Arrow is to give.
type ShapeOptions struct {
	Mapping typemap.Mapping
	// Cast has the structure as its Target, if there is one.
	Cast EncodeOptions
	// Ordered keeps the order of the fields, which is otherwise the structure's.
	Ordered bool
	// Raw means that the columns come straight from Parquet's pages: text is unchecked, and decimals are narrow.
	Raw bool
	// Stored means that a Storer made the columns, so their metadata holds whatever their Arrow types.
	Stored bool

	name string // of the column that is being planned
}

// Shape turns the columns of a file into those that its reader was asked for.
//
// A column has a ClickHouse type if the structure or its own metadata gives it one. It then comes as a Native
// reader would give it, in the strongest of three forms: the mapping's Defaults, those that the metadata records,
// and the mapping's Overrides. Any other column stays as it is, unless one of the Overrides applies to it.
type Shape struct {
	Schema  *arrow.Schema
	Columns []ShapedColumn
}

// ShapedColumn is where one column of a Shape comes from.
type ShapedColumn struct {
	// Source is the position of a field of the file, or -1 for a column of NULLs.
	Source  int
	convert conversion
	same    bool // the file's array will do
}

// Convert makes the column from the values of its source. Errors count rows from firstRow.
func (s ShapedColumn) Convert(a *column.Arena, values *column.Column, firstRow int64) (*column.Column, error) {
	return s.convert(a, values, rowsFrom(firstRow))
}

// NewShape returns the Shape of a file with the given schema.
func NewShape(from *arrow.Schema, o ShapeOptions) (*Shape, error) {
	fields := from.Fields()
	sources, types, err := o.match(fields)
	if err != nil {
		return nil, err
	}
	names := map[string]bool{}
	for _, field := range fields {
		names[field.Name] = true
	}
	shape := &Shape{}
	shaped := make([]arrow.Field, len(sources))
	for i, source := range sources {
		field, own := fields[source], o
		own.Mapping.Overrides = slices.DeleteFunc(slices.Clone(o.Mapping.Overrides), func(other typemap.Override) bool {
			return names[other.Name] && other.Name != field.Name
		})
		own.name = field.Name
		var c ShapedColumn
		if shaped[i], c, err = own.column(field, types[i]); err != nil {
			return nil, wire.InColumn(field.Name, err)
		}
		c.Source, c.convert = source, inColumn(field.Name, c.convert)
		shape.Columns = append(shape.Columns, c)
	}
	metadata := from.Metadata()
	shape.Schema = arrow.NewSchema(shaped, &metadata)
	return shape, nil
}

// match returns the fields to give, in their order, and the type that the structure has for each, if there is one.
func (o ShapeOptions) match(fields []arrow.Field) (sources []int, types []*typemap.Type, _ error) {
	var names []string
	positions := map[string]int{}
	for i, c := range o.Cast.Target {
		names, positions[c.Name] = append(names, c.Name), i
	}
	for i, field := range fields {
		_, known := positions[field.Name]
		switch {
		case known || o.Cast.Target == nil:
			sources = append(sources, i)
		case !pandas.IsUnnamedIndex(field.Name):
			return nil, nil, wire.NoSuchColumn(field.Name, "the structure", names)
		}
	}
	types = make([]*typemap.Type, len(sources))
	if o.Cast.Target == nil {
		return sources, types, nil
	}
	if !o.Ordered {
		slices.SortStableFunc(sources, func(a, b int) int { return positions[fields[a].Name] - positions[fields[b].Name] })
	}
	for i, source := range sources {
		types[i] = o.Cast.Target[positions[fields[source].Name]].Type
	}
	return sources, types, nil
}

// column plans one field. The type t is the structure's, or nil.
func (o ShapeOptions) column(from arrow.Field, t *typemap.Type) (arrow.Field, ShapedColumn, error) {
	recorded, trusted := o.originOf(from)
	mapping := typemap.Mapping{Defaults: o.Mapping.Defaults, Overrides: o.Mapping.Overrides, Zone: o.Mapping.Zone}
	foreign := t == nil && !trusted
	switch {
	case trusted && (t == nil || t.String() == recorded.Type.String()):
		t = recorded.Type
		mapping.Zone = cmp.Or(recorded.Zone, mapping.Zone)
		mapping.Defaults = slices.Concat(mapping.Defaults, recorded.Mapping(from.Name).Defaults)
	case foreign && len(mapping.Overrides) == 0:
		return o.untouched(from)
	case foreign:
		var err error
		if t, err = typemap.Infer(from); err != nil {
			return from, ShapedColumn{}, err
		}
		mapping.Defaults = nil
	}
	schema, err := mapping.Schema([]typemap.Column{{Name: from.Name, Type: t}})
	if err != nil {
		return from, ShapedColumn{}, err
	}
	to := schema.Field(0)
	origin, _ := typemap.OriginOf(to)
	if foreign && len(origin.Overrides) == 0 {
		return o.untouched(from)
	}
	to.Metadata = origin.Record(from).Metadata
	c, err := o.cast(from, to)
	return to, c, err
}

// originOf returns the origin of a field, if it can be trusted.
func (o ShapeOptions) originOf(field arrow.Field) (typemap.Origin, bool) {
	origin, ok := typemap.OriginOf(field)
	if !ok || o.Stored {
		return origin, ok
	}
	if !origin.Fits(field.Type) {
		return origin, false
	}
	if field.Nullable {
		origin.Type = origin.Type.OrNull()
	}
	// Another tool may have put NULLs where the type has no room for them.
	schema, err := origin.Mapping(field.Name).Schema([]typemap.Column{{Name: field.Name, Type: origin.Type}})
	return origin, err == nil && o.relabel(field, schema.Field(0)) != nil
}

func (o ShapeOptions) untouched(from arrow.Field) (arrow.Field, ShapedColumn, error) {
	if !o.Raw {
		return from, ShapedColumn{convert: unchanged, same: true}, nil
	}
	to := withWideDecimals(from)
	return to, ShapedColumn{convert: o.relabel(from, to)}, nil
}

// withWideDecimals replaces decimal32 and decimal64, which few of Arrow's tools take.
func withWideDecimals(field arrow.Field) arrow.Field {
	switch dt := field.Type.(type) {
	case *arrow.Decimal32Type:
		field.Type = &arrow.Decimal128Type{Precision: dt.Precision, Scale: dt.Scale}
	case *arrow.Decimal64Type:
		field.Type = &arrow.Decimal128Type{Precision: dt.Precision, Scale: dt.Scale}
	case *arrow.MapType:
		field.Type = arrow.MapOfFields(withWideDecimals(dt.KeyField()), withWideDecimals(dt.ItemField()))
	case *arrow.ListType:
		field.Type = arrow.ListOfField(withWideDecimals(dt.ElemField()))
	case *arrow.LargeListType:
		field.Type = arrow.LargeListOfField(withWideDecimals(dt.ElemField()))
	case *arrow.StructType:
		fields := dt.Fields()
		for i := range fields {
			fields[i] = withWideDecimals(fields[i])
		}
		field.Type = arrow.StructOf(fields...)
	}
	return field
}

// cast plans the way to a field that a Mapping made. That leads through the wire's shape,
// unless the values are already as they would come out.
func (o ShapeOptions) cast(from, to arrow.Field) (ShapedColumn, error) {
	origin, _ := typemap.OriginOf(to)
	recorded, trusted := o.originOf(from)
	if trusted && recorded.Zone == origin.Zone && recorded.Type.String() == origin.Type.String() {
		if !o.Raw && sameField(from, to) {
			return ShapedColumn{convert: unchanged, same: true}, nil
		}
		// An Enum's dictionary is all of its labels, whereas a file's is those in use.
		if convert := o.relabel(from, to); convert != nil && !holdsEnum(origin.Type) {
			return ShapedColumn{convert: convert}, nil
		}
	}
	options := o.Cast
	options.Zone = origin.Zone
	encode, err := encodeColumn(from, Pairing{Column: typemap.Column{Name: to.Name, Type: origin.Type}, Part: -1}, options)
	if err != nil {
		return ShapedColumn{}, err
	}
	decode, err := newDecodePlan(to.Name, origin.Zone, options.Layout).decode(origin.Type, to.Type)
	return ShapedColumn{convert: encode.then(decode)}, err
}

func sameField(from, to arrow.Field) bool {
	return arrow.TypeEqual(from.Type, to.Type) && (to.Nullable || !from.Nullable)
}

func holdsEnum(t *typemap.Type) bool {
	return t.Labels != nil || slices.ContainsFunc(t.Elems, holdsEnum)
}

type decimalType interface {
	arrow.DecimalType
	BitWidth() int
}

// relabel returns the conversion between two fields whose values differ at most in how they are laid out, or nil.
func (o ShapeOptions) relabel(from, to arrow.Field) conversion {
	if from.Nullable && !to.Nullable {
		return nil
	}
	if dictionary, ok := from.Type.(*arrow.DictionaryType); ok {
		from.Type = dictionary.ValueType
		if convert := o.relabel(from, to); convert != nil {
			return entries(convert)
		}
		return nil
	}
	source := column.Storage(from.Type)
	switch target := column.Storage(to.Type).(type) {
	case *arrow.DictionaryType:
		to.Type = target.ValueType
		return o.relabel(from, to)
	case arrow.BinaryDataType:
		return o.relabelStrings(from, to)
	case decimalType:
		d, ok := source.(decimalType)
		if ok && d.GetPrecision() == target.GetPrecision() && d.GetScale() == target.GetScale() &&
			d.BitWidth() <= target.BitWidth() {
			return always(func(a *column.Arena, c *column.Column) *column.Column { return a.Resize(c, target.BitWidth()/8, true) })
		}
	case *arrow.TimestampType:
		if timestamp, ok := source.(*arrow.TimestampType); ok && timestamp.Unit == target.Unit {
			return unchanged
		}
	case *arrow.ListType, *arrow.LargeListType, *arrow.MapType, *arrow.StructType:
		return o.relabelInside(source, target.(arrow.NestedType))
	}
	if arrow.TypeEqual(from.Type, to.Type) || sameWideInteger(from.Type, to.Type) {
		return unchanged
	}
	return nil
}

// sameWideInteger reports whether two types differ only in storage, as those of version 0.1's Arrow files do.
func sameWideInteger(from, to arrow.DataType) bool {
	have, _ := typemap.ExtensionKind(from)
	want, _ := typemap.ExtensionKind(to)
	return have.IsInteger() && have == want
}

func (o ShapeOptions) relabelStrings(from, to arrow.Field) conversion {
	if _, ok := column.Storage(from.Type).(arrow.BinaryDataType); !ok {
		return nil
	}
	// A writer that prefers a form for String takes any bytes, or checks them itself.
	takesBytes := slices.ContainsFunc(o.Mapping.Defaults, func(d typemap.Override) bool { return d.Name == "type:String" })
	if !isUTF8(to.Type) || isUTF8(from.Type) && (!o.Raw || takesBytes) {
		return unchanged
	}
	return checkText(newDecodePlan(o.name, "", o.Cast.Layout).wayOut("bytes"))
}

func (o ShapeOptions) relabelInside(source arrow.DataType, target arrow.NestedType) conversion {
	nested, ok := source.(arrow.NestedType)
	_, fromList := source.(arrow.ListLikeType)
	isList := target.ID() != arrow.STRUCT
	if !ok || fromList != isList || arrow.IsUnion(source.ID()) || nested.NumFields() != target.NumFields() {
		return nil
	}
	fields, conversions := nested.Fields(), make([]conversion, target.NumFields())
	for i, to := range target.Fields() {
		conversions[i] = o.relabel(fields[i], to)
		if conversions[i] == nil || !isList && fields[i].Name != to.Name {
			return nil
		}
	}
	return children(conversions...)
}

// Conform returns the Shape that gives one reader's batches the schema of another's. Columns match by name,
// and must have the same ClickHouse types. If fill is set, a Nullable column that from lacks is all NULL.
func Conform(from, to *arrow.Schema, cast EncodeOptions, fill bool) (*Shape, error) {
	shape := &Shape{Schema: to}
	taken := map[string]int{}
	for _, field := range to.Fields() {
		source, sources := -1, from.FieldIndices(field.Name)
		have := arrow.Field{Name: field.Name, Type: arrow.Null, Nullable: true}
		if taken[field.Name] < len(sources) {
			source = sources[taken[field.Name]]
			have = from.Field(source)
			taken[field.Name]++
		} else if !fill || !field.Nullable {
			return nil, fmt.Errorf("it lacks the column %.100q", field.Name)
		}
		c, err := ShapeOptions{Cast: cast, name: field.Name}.conform(have, field, source < 0)
		if err != nil {
			return nil, err
		}
		c.Source, c.convert = source, inColumn(field.Name, c.convert)
		shape.Columns = append(shape.Columns, c)
	}
	for _, field := range from.Fields() {
		if taken[field.Name] < len(from.FieldIndices(field.Name)) {
			return nil, fmt.Errorf("it has another column, %.100q", field.Name)
		}
	}
	return shape, nil
}

func (o ShapeOptions) conform(from, to arrow.Field, absent bool) (ShapedColumn, error) {
	have, want := describeField(from), describeField(to)
	_, mapped := o.originOf(to)
	switch {
	case mapped && (absent || have == want):
		return o.cast(from, to)
	case have == want && sameField(from, to):
		return ShapedColumn{convert: unchanged, same: true}, nil
	case have == want:
		have, want = from.Type.String(), to.Type.String()
	}
	return ShapedColumn{}, fmt.Errorf("column %.100q is %.200s, not %.200s", to.Name, have, want)
}

func describeField(field arrow.Field) string {
	if t, err := typemap.Infer(field); err == nil {
		return t.String()
	}
	return field.Type.String()
}
