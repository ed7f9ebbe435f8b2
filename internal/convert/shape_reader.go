package convert

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/internal/column"
)

// Reader returns the batches of src in this shape, and releases src in the end.
// Converted columns take their memory from mem, or from the recycler if that is nil.
func (s *Shape) Reader(src array.RecordReader, mem memory.Allocator) *column.Reader {
	var rows int64
	return column.NewReader(s.Schema, func() ([]arrow.RecordBatch, error) {
		if !src.Next() {
			return nil, src.Err()
		}
		batch, firstRow := src.RecordBatch(), rows
		rows += batch.NumRows()
		owner := column.Owner{Memory: mem}
		defer owner.Release()
		convert := func(a *column.Arena, lo, hi int) (*column.Column, error) {
			return s.convertRows(a, batch, lo, hi, firstRow)
		}
		pieces, err := column.Pieces(&owner, 0, int(batch.NumRows()), convert)
		if err != nil {
			return nil, err
		}
		return s.export(&owner, batch, pieces)
	}, src.Release)
}

// convertRows returns a Struct that has nil for the columns that stay the same.
func (s *Shape) convertRows(
	a *column.Arena, batch arrow.RecordBatch, lo, hi int, firstRow int64,
) (*column.Column, error) {
	rows := column.NewStruct(hi-lo, make([]*column.Column, len(s.Columns))...)
	for i, c := range s.Columns {
		if c.same {
			continue
		}
		values := &column.Column{Len: hi - lo}
		if c.Source >= 0 {
			values = a.Import(batch.Column(c.Source).Data(), lo, hi)
		}
		var err error
		rows.Children[i], err = c.Convert(a, values, firstRow+int64(lo))
		if err != nil {
			return nil, err
		}
	}
	return rows, nil
}

func (s *Shape) export(o *column.Owner, batch arrow.RecordBatch, pieces []*column.Column) ([]arrow.RecordBatch, error) {
	var arrays []arrow.Array // of each piece in turn
	defer func() {
		for _, values := range arrays {
			values.Release()
		}
	}()
	var lo int64
	for _, piece := range pieces {
		hi := lo + int64(piece.Len)
		for i, c := range s.Columns {
			if c.same {
				arrays = append(arrays, array.NewSlice(batch.Column(c.Source), lo, hi))
				continue
			}
			values, err := o.Export(s.Schema.Field(i), piece.Children[i])
			if err != nil {
				return nil, err
			}
			arrays = append(arrays, values)
		}
		lo = hi
	}
	batches := make([]arrow.RecordBatch, len(pieces))
	for i, piece := range pieces {
		batches[i] = array.NewRecordBatch(s.Schema, arrays[i*len(s.Columns):][:len(s.Columns)], int64(piece.Len))
	}
	return batches, nil
}
