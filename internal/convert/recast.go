package convert

import (
	"cmp"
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
// column for each field of src, in its order; one with a nil Type stays as it is.
//
// A field whose metadata records that same type keeps its recorded overrides,
// beneath those of mapping. The caller releases the result, and then src.
func Recast(src array.RecordReader, columns []typemap.Column, mapping typemap.Mapping, mem memory.Allocator) (array.RecordReader, error) {
	from := src.Schema()
	if len(columns) != from.NumFields() {
		return nil, fmt.Errorf("%d columns were given for %d fields", len(columns), from.NumFields())
	}
	r := &recaster{src: src, arena: column.Owner{Memory: mem}}
	var typed []typemap.Column
	for i, c := range columns {
		if c.Type != nil {
			typed, r.positions = append(typed, c), append(r.positions, i)
		}
	}
	asked, err := mapping.Schema(typed)
	if err != nil {
		return nil, err
	}
	fields, before, after, conversions := from.Fields(), asked.Fields(), asked.Fields(), make([]conversion, len(typed))
	for i, at := range r.positions {
		before[i] = fields[at]
		if after[i], conversions[i], err = recastColumn(before[i], after[i], mapping.ZeroCopy); err != nil {
			return nil, wire.InColumn(typed[i].Name, err)
		}
		fields[at], conversions[i] = after[i], inColumn(typed[i].Name, conversions[i])
	}
	metadata := from.Metadata()
	r.before, r.after, r.schema = arrow.NewSchema(before, nil), arrow.NewSchema(after, nil), arrow.NewSchema(fields, &metadata)
	r.convert = children(conversions...)
	return column.NewReader(r.schema, r.next, nil), nil
}

type recaster struct {
	src           array.RecordReader
	schema        *arrow.Schema
	positions     []int // of the columns that change
	before, after *arrow.Schema
	convert       conversion
	arena         column.Owner
	rows          int64
}

func (r *recaster) next() ([]arrow.RecordBatch, error) {
	if !r.src.Next() {
		return nil, r.src.Err()
	}
	defer r.arena.Release()
	whole := r.src.RecordBatch()
	changing := make([]arrow.Array, len(r.positions))
	for i, at := range r.positions {
		changing[i] = whole.Column(at)
	}
	input := array.NewRecordBatch(r.before, changing, whole.NumRows())
	defer input.Release()
	pieces, err := convertBatch(&r.arena, r.before, input, r.rows, r.convert)
	r.rows += whole.NumRows()
	batches, err := r.arena.ExportBatches(r.after, pieces, err)

	var lo int64
	for i, changed := range batches {
		same := whole.NewSlice(lo, lo+changed.NumRows())
		arrays := slices.Clone(same.Columns())
		for j, at := range r.positions {
			arrays[at] = changed.Column(j)
		}
		batches[i], lo = array.NewRecordBatch(r.schema, arrays, changed.NumRows()), lo+changed.NumRows()
		same.Release()
		changed.Release()
	}
	return batches, err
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
	limits := wire.DefaultLimits
	options := layout.Options{Limits: limits}
	encode, err := newEncodePlan(from, origin.Type, EncodeOptions{Layout: options, Zone: origin.Zone}).encode(from.Type, origin.Type)
	if err != nil {
		return to, nil, err
	}
	decode, err := newDecodePlan(to.Name, origin.Zone, options).decode(origin.Type, to.Type)
	return to, encode.then(decode), err
}

// Text returns each value of batch as JSON text, by column, for people to read.
func Text(batch arrow.RecordBatch) ([][]string, error) {
	limits := wire.DefaultLimits
	encoder, err := NewEncoder(batch.Schema(), EncodeOptions{NullAsEmpty: true, Layout: layout.Options{Limits: limits}})
	if err != nil {
		return nil, err
	}
	var arena column.Owner
	defer arena.Release()
	pieces, err := encoder.Encode(&arena, batch, 0)
	texts := make([][]string, batch.NumCols())
	for i, c := range encoder.Columns() {
		origin, _ := typemap.OriginOf(batch.Schema().Field(i))
		printer := newPrinter(origin.Zone)
		printValue := printer.of(&typemap.Type{Kind: typemap.Nullable, Elems: []*typemap.Type{c.Type}})
		for _, piece := range pieces {
			for row := range piece.Len {
				texts[i] = append(texts[i], string(printValue(nil, piece.Children[i], row)))
			}
		}
		err = cmp.Or(err, printer.err)
	}
	return texts, err
}
