// Package typemap describes ClickHouse types and their Arrow counterparts.
//
// [Parse] turns a type string into a [Type], which prints back as ClickHouse
// would print it. [Mapping] gives the Arrow schema of a list of columns, under
// any [Override]; [Infer] goes the other way.
package typemap

import "slices"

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
func (t *Type) Signed() bool { return t.Kind.has(signed) }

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
	t = t.Underlying()
	switch t.Kind {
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

func (t *Type) fitsInNullable() bool { return t.Underlying().Kind.has(inNullable) }

func (t *Type) fitsInLowCardinality() bool {
	u := t.Underlying()
	if u.Kind == Nullable {
		u = u.Elems[0].Underlying()
	}
	return u.Kind.has(inDictionary)
}

// Depth returns how deeply types nest in t. A scalar has depth 1.
func (t *Type) Depth() int {
	depth := 0
	for _, e := range t.Elems {
		depth = max(depth, e.Depth())
	}
	return depth + 1
}
