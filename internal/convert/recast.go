package convert

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

// Recast returns the batches of src as a Native reader would give them, had they
// been written with the given columns' types and read with mapping. There is one
// column for each field of src, in its order; one with a nil Type stays as it is.
//
// A field whose metadata records that same type keeps its recorded overrides, above the mapping's
// Defaults and beneath its Overrides. If it has the form that this gives, its arrays are passed on untouched.
//
// A nil mem is Go's heap; column.Recycler reuses memory. Of the options, Target and KeepNulls play no part,
// and the mapping's Zone beats theirs. The caller releases the result, and then src.
func Recast(
	src array.RecordReader, columns []typemap.Column, mapping typemap.Mapping,
	mem memory.Allocator, options EncodeOptions,
) (array.RecordReader, error) {
	from := src.Schema()
	if len(columns) != from.NumFields() {
		return nil, fmt.Errorf("%d columns were given for %d fields", len(columns), from.NumFields())
	}
	limits, err := options.Layout.Limits.WithDefaults()
	if err != nil {
		return nil, err
	}
	options.Layout.Limits = limits
	mapping.Zone = cmp.Or(mapping.Zone, options.Zone)
	options.Zone = mapping.Zone
	fields, err := recastFields(from, columns, mapping)
	if err != nil {
		return nil, err
	}
	metadata := from.Metadata()
	shape := &Shape{Schema: arrow.NewSchema(fields, &metadata), Columns: make([]ShapedColumn, len(columns))}
	for i, c := range columns {
		convert, err := recastColumn(from.Field(i), fields[i], c, options)
		if err != nil {
			return nil, wire.InColumn(c.Name, err)
		}
		shape.Columns[i] = ShapedColumn{Source: i, convert: inColumn(c.Name, convert), same: convert == nil}
	}
	if mem == nil {
		mem = memory.DefaultAllocator
	}
	src.Retain()
	return shape.Reader(src, mem), nil
}

// recastFields returns the fields that Recast gives.
func recastFields(from *arrow.Schema, columns []typemap.Column, mapping typemap.Mapping) ([]arrow.Field, error) {
	isTyped := make(map[string]bool, len(columns))
	for _, c := range columns {
		isTyped[c.Name] = isTyped[c.Name] || c.Type != nil
	}
	// reaching drops the overrides of all columns but one. One for a column without a type stays, to be refused.
	reaching := func(overrides []typemap.Override, name string) []typemap.Override {
		return slices.DeleteFunc(slices.Clone(overrides), func(o typemap.Override) bool {
			return o.Name != name && isTyped[o.Name]
		})
	}
	defaults := slices.DeleteFunc(slices.Clone(mapping.Defaults), func(o typemap.Override) bool {
		typed, isColumn := isTyped[o.Name]
		return isColumn && !typed
	})
	others := slices.DeleteFunc(slices.Clone(mapping.Overrides), func(o typemap.Override) bool {
		return isTyped[o.Name]
	})
	if _, err := (typemap.Mapping{Overrides: others}).Schema(nil); err != nil {
		return nil, err
	}

	fields := from.Fields()
	for i, c := range columns {
		if c.Type == nil {
			continue
		}
		own := mapping
		own.Defaults, own.Overrides = reaching(defaults, c.Name), reaching(mapping.Overrides, c.Name)
		if recorded, ok := recordedAs(fields[i], c.Type); ok {
			own.Defaults = append(own.Defaults, recorded.Mapping(c.Name).Defaults...)
			own.Zone = recorded.Zone
		}
		schema, err := own.Schema([]typemap.Column{c})
		if err != nil {
			return nil, err
		}
		fields[i] = schema.Field(0)
	}
	return fields, nil
}

// recordedAs returns the origin of field, if that has the type t.
func recordedAs(field arrow.Field, t *typemap.Type) (typemap.Origin, bool) {
	origin, ok := typemap.OriginOf(field)
	return origin, ok && origin.Type.String() == t.String()
}

// recastColumn returns nil if there is nothing to do.
func recastColumn(from, to arrow.Field, c typemap.Column, options EncodeOptions) (conversion, error) {
	if c.Type == nil {
		return nil, nil
	}
	if err := checkDepth(c.Type, options.Layout.Limits); err != nil {
		return nil, err
	}
	if recorded, ok := recordedAs(from, c.Type); ok {
		same := from.Nullable == to.Nullable && arrow.TypeEqual(from.Type, to.Type) && recorded.Fits(from.Type)
		if same && !hasLabels(c.Type, to.Type) {
			return nil, nil
		}
		options.Zone = recorded.Zone
	}
	encode, err := encodeColumn(from, Pairing{Column: c, Part: -1}, options)
	if err != nil {
		return nil, err
	}
	decode, err := newDecodePlan(c.Name, options.Zone, options.Layout).decode(c.Type, to.Type)
	return encode.then(decode), err
}

// hasLabels reports whether a column may have an Enum as a dictionary. That must list all the labels, in their
// order, for every batch to have the same, whereas one from Parquet lists those of a row group.
func hasLabels(t *typemap.Type, dt arrow.DataType) bool {
	return hasDictionary(dt) && contains(t, func(t *typemap.Type) bool { return t.Kind.IsEnum() })
}

func hasDictionary(dt arrow.DataType) bool {
	if nested, ok := column.Storage(dt).(arrow.NestedType); ok {
		return slices.ContainsFunc(nested.Fields(), func(f arrow.Field) bool { return hasDictionary(f.Type) })
	}
	return dt.ID() == arrow.DICTIONARY
}
