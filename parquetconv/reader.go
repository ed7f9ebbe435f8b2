package parquetconv

import (
	"io"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/parquetfile"
)

// Reader is an array.RecordReader of one Parquet file.
//
// A column that came from ClickHouse has the Arrow type that it had when a [Writer] took it, whatever form the
// file stores it in. Any other has the type that its annotation names; docs/types.md lists them.
// Checksums of pages are verified, and so are the counts of rows and values in the footer.
type Reader struct{ batches *column.Reader }

// NewReader returns a Reader of a file of the given size. It reads the footer, which holds the schema.
// Until the Reader is released, it may call src from another goroutine, though from one at a time
// unless src is an *os.File.
func NewReader(src io.ReaderAt, size int64, options ...Option) (*Reader, error) {
	batches, err := parquetfile.NewReader(src, size, parquetfile.NewConfig(options...))
	if err != nil {
		return nil, err
	}
	return &Reader{batches}, nil
}

// Schema returns the schema of every batch.
func (r *Reader) Schema() *arrow.Schema { return r.batches.Schema() }

// Next releases the current batch and moves to the next. It returns false at the end and after an error.
func (r *Reader) Next() bool { return r.batches.Next() }

// RecordBatch returns the current batch. Retain it to keep it past the next call of Next.
func (r *Reader) RecordBatch() arrow.RecordBatch { return r.batches.RecordBatch() }

// Record is RecordBatch, under the name that array.RecordReader still asks for.
func (r *Reader) Record() arrow.RecordBatch { return r.batches.RecordBatch() }

// Err returns the error that stopped Next, or nil at a clean end.
func (r *Reader) Err() error { return r.batches.Err() }

// All yields the remaining batches, and then any error. Each batch lasts until the next, unless it is retained.
func (r *Reader) All() iter.Seq2[arrow.RecordBatch, error] { return r.batches.All() }

// Retain adds a reference to the reader.
func (r *Reader) Retain() { r.batches.Retain() }

// Release drops a reference. The last one releases the reader's batches. It does not close the input.
func (r *Reader) Release() { r.batches.Release() }
