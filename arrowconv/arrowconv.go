// Package arrowconv casts Arrow batches to ClickHouse's types, and gives their values as text.
package arrowconv

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/internal/convert"
	"github.com/ch-arrow/charrow/typemap"
)

// Recast returns the batches of src as a Native reader would give them, had they
// been written with the given columns' types and read with mapping. There is one
// column for each field of src, in its order; one with a nil Type stays as it is.
//
// A field whose metadata records that same type keeps its recorded overrides,
// beneath those of mapping. The caller releases the result, and then src.
func Recast(src array.RecordReader, columns []typemap.Column, mapping typemap.Mapping, mem memory.Allocator) (array.RecordReader, error) {
	return convert.Recast(src, columns, mapping, mem)
}

// Text returns each value of batch as JSON text, by column, for people to read.
func Text(batch arrow.RecordBatch) ([][]string, error) { return convert.Text(batch) }
