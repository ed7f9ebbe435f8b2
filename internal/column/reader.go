package column

import (
	"errors"
	"iter"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
)

// Reader is an array.RecordReader over a function that makes batches.
type Reader struct {
	references atomic.Int64
	schema     *arrow.Schema
	produce    func() ([]arrow.RecordBatch, error) // nil once it has ended
	cleanup    func()
	current    arrow.RecordBatch
	queued     []arrow.RecordBatch
	err        error
	released   bool
}

// ErrReleased is the error of a reader that is read after its last Release. It must not pass for an empty one.
var ErrReleased = errors.New("the reader has been released")

// NewReader returns a Reader that calls produce until it returns no batches.
// The last Release calls cleanup, if there is one.
func NewReader(schema *arrow.Schema, produce func() ([]arrow.RecordBatch, error), cleanup func()) *Reader {
	r := &Reader{schema: schema, produce: produce, cleanup: cleanup}
	r.references.Store(1)
	return r
}

// Schema returns the schema of every batch.
func (r *Reader) Schema() *arrow.Schema { return r.schema }

// Next releases the current batch and moves to the next. It returns false at the end and after an error.
func (r *Reader) Next() bool {
	if r.current != nil {
		r.current.Release()
		r.current = nil
	}
	if r.released && r.err == nil {
		r.err = ErrReleased
	}
	if len(r.queued) == 0 && r.produce != nil {
		r.queued, r.err = r.produce()
	}
	if len(r.queued) == 0 {
		r.produce = nil
		return false
	}
	r.current, r.queued = r.queued[0], r.queued[1:]
	return true
}

// RecordBatch returns the current batch. Retain it to keep it past the next call of Next.
func (r *Reader) RecordBatch() arrow.RecordBatch { return r.current }

// Record is RecordBatch, under the name that array.RecordReader still asks for.
func (r *Reader) Record() arrow.RecordBatch { return r.current }

// Err returns the error that stopped Next, or nil at a clean end.
func (r *Reader) Err() error { return r.err }

// All yields the remaining batches, and then any error. Each batch lasts until the next, unless it is retained.
func (r *Reader) All() iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		for r.Next() {
			if !yield(r.current, nil) {
				return
			}
		}
		if r.err != nil {
			yield(nil, r.err)
		}
	}
}

// Retain adds a reference to the reader.
func (r *Reader) Retain() { r.references.Add(1) }

// Release drops a reference. The last one releases the reader's batches.
func (r *Reader) Release() {
	if r.references.Add(-1) != 0 {
		return
	}
	r.produce = nil
	for r.Next() { //nolint:revive // Next releases
	}
	r.released = true
	if r.cleanup != nil {
		r.cleanup()
	}
}
