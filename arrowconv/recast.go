package arrowconv

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/layout"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

// Recast returns the batches of src as a Native reader would give them, had they
// been written with the given columns' types and read with mapping. There is one
// column for each field of src, in its order.
//
// A field whose metadata records that same type keeps its recorded overrides,
// beneath those of mapping. The caller releases the result, and then src.
func Recast(src array.RecordReader, columns []typemap.Column, mapping typemap.Mapping, mem memory.Allocator) (array.RecordReader, error) {
	from := src.Schema()
	if len(columns) != from.NumFields() {
		return nil, fmt.Errorf("%d columns were given for %d fields", len(columns), from.NumFields())
	}
	asked, err := mapping.Schema(columns)
	if err != nil {
		return nil, err
	}
	fields, conversions := asked.Fields(), make([]conversion, len(columns))
	for i, c := range columns {
		if fields[i], conversions[i], err = recastColumn(from.Field(i), fields[i], mapping.ZeroCopy); err != nil {
			return nil, wire.InColumn(c.Name, err)
		}
		conversions[i] = inColumn(c.Name, conversions[i])
	}
	schema, convert := arrow.NewSchema(fields, nil), children(conversions...)

	var rows int64
	arena := column.Arena{Memory: mem}
	return column.NewReader(schema, func() ([]arrow.RecordBatch, error) {
		if !src.Next() {
			return nil, src.Err()
		}
		defer arena.Release()
		pieces, err := convertBatch(&arena, from, src.RecordBatch(), rows, convert)
		rows += src.RecordBatch().NumRows()
		return arena.ExportBatches(schema, pieces, err)
	}, nil), nil
}

func recastColumn(from, to arrow.Field, zeroCopy bool) (arrow.Field, conversion, error) {
	origin, _ := typemap.OriginOf(to)
	if recorded, ok := typemap.OriginOf(from); ok && recorded.Type.String() == origin.Type.String() {
		origin.Overrides, origin.Zone = slices.Concat(recorded.Overrides, origin.Overrides), recorded.Zone
		mapping := origin.Mapping(to.Name)
		mapping.ZeroCopy = zeroCopy
		schema, err := mapping.Schema([]typemap.Column{{Name: to.Name, Type: origin.Type}})
		if err != nil {
			return to, nil, err
		}
		to = schema.Field(0)
	}
	limits, _ := wire.Limits{}.WithDefaults()
	options := layout.Options{Limits: limits}
	encode, err := newEncodePlan(from, origin.Type, EncodeOptions{Layout: options, Zone: origin.Zone}).encode(from.Type, origin.Type)
	if err != nil {
		return to, nil, err
	}
	decode, err := newDecodePlan(to.Name, origin.Zone, options).decode(origin.Type, to.Type)
	return to, encode.then(decode), err
}
