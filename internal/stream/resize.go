package stream

import (
	"cmp"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/internal/column"
)

// BatchSize returns the rows and bytes of a batch, with their defaults.
func (c *Config) BatchSize() (rows, bytes int) {
	return cmp.Or(c.BatchRows, 65536), cmp.Or(c.BatchBytes, 32<<20)
}

// Resize returns the batches of src within the batch size, or src itself if none is set. The result owns src.
//
// Large batches are sliced, and small ones are copied together. With a size of 1,000 rows:
//
//	in   2,300, 300, 300, 300, 700, 1
//	out  1,000, 1,000, 900, 300, 700, 1
//
// A batch of more than half the size is never copied.
func (c *Config) Resize(src *column.Reader) *column.Reader {
	if c.BatchRows == 0 && c.BatchBytes == 0 {
		return src
	}
	r := &resizer{src: src, owner: column.Owner{Memory: c.Allocator()}}
	rows, bytes := c.BatchSize()
	r.limit = extent{int64(rows), int64(bytes)}
	return column.NewReader(src.Schema(), r.next, r.release)
}

type extent struct{ rows, bytes int64 }

func (e extent) plus(other extent) extent { return extent{e.rows + other.rows, e.bytes + other.bytes} }

func (e extent) exceeds(limit extent) bool { return e.rows > limit.rows || e.bytes > limit.bytes }

type resizer struct {
	src   array.RecordReader
	limit extent
	owner column.Owner

	rest extent // of the current batch of src

	held    []arrow.RecordBatch // to be joined
	settled int                 // held[:settled] come from earlier joins
	size    extent              // of held
}

// joinEvery bounds the tiny batches that are held, as each takes far more memory than its rows.
const joinEvery = 128

func (r *resizer) next() ([]arrow.RecordBatch, error) {
	for r.advance() {
		step := r.step()
		alone := step.plus(step).exceeds(r.limit)
		if len(r.held) > 0 && (alone || r.size.plus(step).exceeds(r.limit)) {
			break
		}
		parts, err := r.take(step.rows)
		if err != nil {
			return nil, err
		}
		r.held = append(r.held, parts...)
		r.size = r.size.plus(step)
		r.rest = extent{r.rest.rows - step.rows, r.rest.bytes - step.bytes}
		if alone || r.size.rows == r.limit.rows {
			break
		}
		if len(r.held)-r.settled >= joinEvery {
			joined, err := r.join(r.held[r.settled:])
			r.held = append(r.held[:r.settled], joined...)
			r.settled = len(r.held)
			if err != nil {
				return nil, err
			}
		}
	}
	if len(r.held) == 0 {
		return nil, r.src.Err()
	}
	held := r.held
	r.held, r.settled, r.size = nil, 0, extent{}
	return r.join(held)
}

// advance reports whether src has rows left, in its current batch.
func (r *resizer) advance() bool {
	for r.rest.rows == 0 {
		if !r.src.Next() {
			return false
		}
		r.rest = extent{r.src.RecordBatch().NumRows(), SizeOf(r.src.RecordBatch())}
	}
	return true
}

// take returns the next rows of the current batch. A part gets arrays of its own over the same memory,
// as some kernels of arrow-go overlook the offset of a slice.
func (r *resizer) take(rows int64) ([]arrow.RecordBatch, error) {
	batch := r.src.RecordBatch()
	if rows == batch.NumRows() {
		batch.Retain()
		return []arrow.RecordBatch{batch}, nil
	}
	defer r.owner.Release()
	start := int(batch.NumRows() - r.rest.rows)
	part := func(a *column.Arena, lo, hi int) (*column.Column, error) { return a.ImportBatch(batch, lo, hi), nil }
	pieces, err := column.Pieces(&r.owner, start, start+int(rows), part)
	return r.owner.ExportBatches(r.src.Schema(), pieces, err)
}

// SizeOf returns the bytes of the buffers of batch.
func SizeOf(batch arrow.RecordBatch) (size int64) {
	for _, values := range batch.Columns() {
		size += int64(values.Data().SizeInBytes())
	}
	return size
}

// step returns as much of the rest as fits one batch, taking its rows to be of one size.
func (r *resizer) step() extent {
	if !r.rest.exceeds(r.limit) {
		return r.rest
	}
	rowSize := max(1, r.rest.bytes/r.rest.rows)
	rows := max(1, min(r.rest.rows, r.limit.rows, r.limit.bytes/rowSize))
	return extent{rows, rows * rowSize}
}

// join takes over batches, and returns them as one, unless that would pass 2 GiB in a column.
func (r *resizer) join(batches []arrow.RecordBatch) ([]arrow.RecordBatch, error) {
	if len(batches) == 1 {
		return batches, nil
	}
	defer ReleaseAll(batches)
	defer r.owner.Release()
	pieces, err := column.Pieces(&r.owner, 0, len(batches), func(a *column.Arena, lo, hi int) (*column.Column, error) {
		parts := make([]*column.Column, hi-lo)
		for i, batch := range batches[lo:hi] {
			parts[i] = a.ImportBatch(batch, 0, int(batch.NumRows()))
		}
		return withoutRepeats(a, a.Concat(parts)), nil
	})
	return r.owner.ExportBatches(r.src.Schema(), pieces, err)
}

// withoutRepeats drops the entries that joining repeats in dictionaries, which pandas refuses.
func withoutRepeats(a *column.Arena, c *column.Column) *column.Column {
	if c.Shape != column.Dictionary {
		children := make([]*column.Column, len(c.Children))
		for i, child := range c.Children {
			children[i] = withoutRepeats(a, child)
		}
		return c.WithChildren(children...)
	}
	entries := c.Children[0]
	if entries.Len == 0 || entries.Valid != nil || entries.Shape != column.Fixed && entries.Shape != column.Bytes {
		return c
	}
	distinct := a.Index(entries)
	return column.NewDictionary(a.Lookup(distinct.Index, c.Index), distinct.Children[0]).WithValid(c.Valid)
}

func (r *resizer) release() {
	ReleaseAll(r.held)
	r.src.Release()
}

// ReleaseAll releases each of the batches.
func ReleaseAll(batches []arrow.RecordBatch) {
	for _, batch := range batches {
		batch.Release()
	}
}
