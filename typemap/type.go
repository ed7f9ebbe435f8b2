// Package typemap describes ClickHouse types and their Arrow counterparts.
//
// [Parse] turns a type string into a [Type], which prints back as ClickHouse
// would print it. [Mapping] gives the Arrow schema of a list of columns, under
// any [Override]; [Infer] goes the other way.
package typemap

import "slices"

// Kind is the family of a ClickHouse type, without its parameters.
type Kind uint8

// The kinds, named as in ClickHouse.
const (
	Nothing Kind = iota
	UInt8
	UInt16
	UInt32
	UInt64
	UInt128
	UInt256
	Int8
	Int16
	Int32
	Int64
	Int128
	Int256
	Float32
	Float64
	BFloat16
	Bool
	Decimal
	String
	FixedString
	Date
	Date32
	DateTime
	DateTime64
	Time
	Time64
	IntervalNanosecond
	IntervalMicrosecond
	IntervalMillisecond
	IntervalSecond
	IntervalMinute
	IntervalHour
	IntervalDay
	IntervalWeek
	IntervalMonth
	IntervalQuarter
	IntervalYear
	Enum8
	Enum16
	UUID
	IPv4
	IPv6
	Nullable
	LowCardinality
	Array
	Tuple
	Map
	Nested
	Variant
	Dynamic
	JSON
	Point
	Ring
	LineString
	MultiLineString
	Polygon
	MultiPolygon
	MultiPoint
	Geometry
	QBit
	SimpleAggregateFunction
	AggregateFunction
)

var kinds = [...]struct {
	name  string
	width int  // bytes per value, where the kind alone decides it
	tag   byte // first byte of the binary encoding
}{
	Nothing:                 {"Nothing", 0, 0x00},
	UInt8:                   {"UInt8", 1, 0x01},
	UInt16:                  {"UInt16", 2, 0x02},
	UInt32:                  {"UInt32", 4, 0x03},
	UInt64:                  {"UInt64", 8, 0x04},
	UInt128:                 {"UInt128", 16, 0x05},
	UInt256:                 {"UInt256", 32, 0x06},
	Int8:                    {"Int8", 1, 0x07},
	Int16:                   {"Int16", 2, 0x08},
	Int32:                   {"Int32", 4, 0x09},
	Int64:                   {"Int64", 8, 0x0a},
	Int128:                  {"Int128", 16, 0x0b},
	Int256:                  {"Int256", 32, 0x0c},
	Float32:                 {"Float32", 4, 0x0d},
	Float64:                 {"Float64", 8, 0x0e},
	BFloat16:                {"BFloat16", 2, 0x31},
	Bool:                    {"Bool", 1, 0x2d},
	Decimal:                 {"Decimal", 0, tagDecimal32},
	String:                  {"String", 0, 0x15},
	FixedString:             {"FixedString", 0, 0x16},
	Date:                    {"Date", 2, 0x0f},
	Date32:                  {"Date32", 4, 0x10},
	DateTime:                {"DateTime", 4, 0x11},
	DateTime64:              {"DateTime64", 8, 0x13},
	Time:                    {"Time", 4, 0x32},
	Time64:                  {"Time64", 8, 0x34},
	IntervalNanosecond:      {"IntervalNanosecond", 8, tagInterval},
	IntervalMicrosecond:     {"IntervalMicrosecond", 8, tagInterval},
	IntervalMillisecond:     {"IntervalMillisecond", 8, tagInterval},
	IntervalSecond:          {"IntervalSecond", 8, tagInterval},
	IntervalMinute:          {"IntervalMinute", 8, tagInterval},
	IntervalHour:            {"IntervalHour", 8, tagInterval},
	IntervalDay:             {"IntervalDay", 8, tagInterval},
	IntervalWeek:            {"IntervalWeek", 8, tagInterval},
	IntervalMonth:           {"IntervalMonth", 8, tagInterval},
	IntervalQuarter:         {"IntervalQuarter", 8, tagInterval},
	IntervalYear:            {"IntervalYear", 8, tagInterval},
	Enum8:                   {"Enum8", 1, 0x17},
	Enum16:                  {"Enum16", 2, 0x18},
	UUID:                    {"UUID", 16, 0x1d},
	IPv4:                    {"IPv4", 4, 0x28},
	IPv6:                    {"IPv6", 16, 0x29},
	Nullable:                {"Nullable", 0, 0x23},
	LowCardinality:          {"LowCardinality", 0, 0x26},
	Array:                   {"Array", 0, 0x1e},
	Tuple:                   {"Tuple", 0, 0x1f},
	Map:                     {"Map", 0, 0x27},
	Nested:                  {"Nested", 0, 0x2f},
	Variant:                 {"Variant", 0, 0x2a},
	Dynamic:                 {"Dynamic", 0, 0x2b},
	JSON:                    {"JSON", 0, 0x30},
	Point:                   {"Point", 0, tagNamed},
	Ring:                    {"Ring", 0, tagNamed},
	LineString:              {"LineString", 0, tagNamed},
	MultiLineString:         {"MultiLineString", 0, tagNamed},
	Polygon:                 {"Polygon", 0, tagNamed},
	MultiPolygon:            {"MultiPolygon", 0, tagNamed},
	MultiPoint:              {"MultiPoint", 0, tagNamed},
	Geometry:                {"Geometry", 0, tagNamed},
	QBit:                    {"QBit", 0, 0x36},
	SimpleAggregateFunction: {"SimpleAggregateFunction", 0, 0x2e},
	AggregateFunction:       {"AggregateFunction", 0, 0x25},
}

func (k Kind) String() string { return kinds[k].name }

// IsInteger reports whether k is one of UInt8 to Int256.
func (k Kind) IsInteger() bool { return UInt8 <= k && k <= Int256 }

// IsFloat reports whether k is Float32, Float64 or BFloat16.
func (k Kind) IsFloat() bool { return Float32 <= k && k <= BFloat16 }

// IsInterval reports whether k is one of the Interval kinds.
func (k Kind) IsInterval() bool { return IntervalNanosecond <= k && k <= IntervalYear }

// IsGeo reports whether k is Geometry or one of its members.
func (k Kind) IsGeo() bool { return Point <= k && k <= Geometry }

// Type is a ClickHouse type. Get one from [Parse], and do not change it.
type Type struct {
	Kind Kind

	// Elems are the types inside this one: elements, members, key and value,
	// a function's arguments, or JSON's typed paths in the order of their names.
	Elems []*Type
	// Names name the Elems of a named Tuple, of Nested and of JSON.
	Names []string

	Size      int     // bytes of a FixedString, dimension of a QBit
	Stride    int     // QBit
	Precision int     // Decimal
	Scale     int     // digits after the point in Decimal, DateTime64 and Time64
	Zone      string  // DateTime and DateTime64; empty for the server's
	Labels    []Label // Enum8 and Enum16, in the order of their values

	MaxTypes    int      // Dynamic and JSON
	MaxPaths    int      // JSON
	SkipPaths   []string // JSON
	SkipRegexps []string // JSON

	Function string   // AggregateFunction and SimpleAggregateFunction
	Params   []string // the function's parameters, as SQL literals
	Version  int      // the version of the function's state
}

// Label is one member of an Enum.
type Label struct {
	Name  string
	Value int
}

// Column is a named type: one column of a table.
type Column struct {
	Name string
	Type *Type
}

// Width returns the bytes of one value, or 0 if t is not a scalar of fixed width.
func (t *Type) Width() int {
	switch t.Kind {
	case FixedString:
		return t.Size
	case Decimal:
		return 4 << decimalClass(t.Precision)
	}
	return kinds[t.Kind].width
}

var decimalDigits = []int{9, 18, 38, 76}

func decimalClass(precision int) int {
	class, _ := slices.BinarySearch(decimalDigits, precision)
	return class
}

// Signed reports whether t is stored as a two's complement integer.
func (t *Type) Signed() bool {
	k := t.Kind
	return Int8 <= k && k <= Int256 || k == Decimal || k == Date32 || DateTime64 <= k && k <= Enum16
}

// Underlying returns the type that t is another name for: Array(Tuple) for
// Nested, T for SimpleAggregateFunction, and the parts of a geo type.
// Any other type is its own.
func (t *Type) Underlying() *Type {
	switch {
	case t.Kind == SimpleAggregateFunction:
		return t.Elems[0].Underlying()
	case t.Kind == Nested:
		return of(Array, &Type{Kind: Tuple, Elems: t.Elems, Names: t.Names})
	case t.Kind.IsGeo():
		return geoParts[t.Kind]
	}
	return t
}

var geoParts = map[Kind]*Type{
	Point:           of(Tuple, of(Float64), of(Float64)),
	Ring:            of(Array, of(Point)),
	LineString:      of(Array, of(Point)),
	MultiPoint:      of(Array, of(Point)),
	MultiLineString: of(Array, of(LineString)),
	Polygon:         of(Array, of(Ring)),
	MultiPolygon:    of(Array, of(Polygon)),
	Geometry: of(Variant,
		of(LineString), of(MultiLineString), of(MultiPolygon), of(Point), of(Polygon), of(Ring), of(MultiPoint)),
}

func of(k Kind, elems ...*Type) *Type { return &Type{Kind: k, Elems: elems} }

// HoldsNull reports whether a value of t can be NULL.
func (t *Type) HoldsNull() bool {
	switch t = t.Underlying(); t.Kind {
	case Nullable, Variant, Dynamic, Nothing:
		return true
	case LowCardinality:
		return t.Elems[0].HoldsNull()
	}
	return false
}

// OrNull returns t made Nullable, or t itself where ClickHouse's default
// settings allow no such type.
func (t *Type) OrNull() *Type {
	u := t.Underlying()
	switch {
	case u.Kind == LowCardinality:
		return of(LowCardinality, u.Elems[0].OrNull())
	case u.Kind == Tuple || !u.fitsInNullable():
		return t
	}
	return of(Nullable, t)
}

func (t *Type) fitsInNullable() bool {
	k := t.Underlying().Kind
	return k < Nullable || k == Tuple || k == JSON || k == QBit
}

func (t *Type) fitsInLowCardinality() bool {
	if t = t.Underlying(); t.Kind == Nullable {
		t = t.Elems[0].Underlying()
	}
	return t.Kind < Nullable && !slices.Contains([]Kind{Nothing, Decimal, DateTime64, Time64, Enum8, Enum16}, t.Kind)
}

// Depth returns how deeply types nest in t. A scalar has depth 1.
func (t *Type) Depth() int {
	depth := 0
	for _, e := range t.Elems {
		depth = max(depth, e.Depth())
	}
	return depth + 1
}
