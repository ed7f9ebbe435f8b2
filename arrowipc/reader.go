package arrowipc

import (
	"bytes"
	"errors"
	"io"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/arrowfile"
	"github.com/ch-arrow/charrow/internal/column"
)

// Reader is an array.RecordReader of a stream or a file. It validates each batch.
type Reader struct{ batches *column.Reader }

// NewReader returns a Reader of a stream or a file, whichever src holds.
//
// It reads to the end of src, so that a decompressor there reaches its checksum. Streams with the same schema may
// follow one another; any other bytes after a stream are an error. A file has its index at its end, so it is first
// copied into memory. [NewFileReader] avoids that.
func NewReader(src io.Reader, options ...Option) (*Reader, error) {
	head := make([]byte, len(arrowfile.Magic))
	n, err := io.ReadFull(src, head)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	src = io.MultiReader(bytes.NewReader(head[:n]), src)
	if string(head) != arrowfile.Magic {
		return newReader(arrowfile.NewStreamReader(src, newConfig(options).Stream))
	}
	file, err := io.ReadAll(src)
	if err != nil {
		return nil, err
	}
	return NewFileReader(bytes.NewReader(file), int64(len(file)), options...)
}

// NewFileReader returns a Reader of a file of the given size.
func NewFileReader(src io.ReaderAt, size int64, options ...Option) (*Reader, error) {
	return newReader(arrowfile.NewFileReader(src, size, newConfig(options).Stream))
}

func newReader(batches *column.Reader, err error) (*Reader, error) {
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
