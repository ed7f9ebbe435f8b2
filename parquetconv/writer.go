package parquetconv

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go/format"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/convert"
	"github.com/ch-arrow/charrow/internal/wire"
)

// Writer writes record batches as one Parquet file. It writes to its destination only during its own calls.
type Writer struct {
	config  *config
	storer  *convert.Storer
	leaves  []*leaf
	workers *workers
	file    file

	small    []*heldBatch // waiting to be joined
	filling  *rowGroup
	encoding []*rowGroup // oldest first
	rows     int64
	err      error
}

// heldBatch is stored columns, and the memory that they keep alive.
type heldBatch struct {
	arena  column.Arena
	pieces []*column.Column
	size   int
	users  int
}

func (b *heldBatch) release() {
	if b.users--; b.users == 0 {
		b.arena.Release()
	}
}

// Batches this small are joined, so that their overhead neither fills memory nor slows pages.
const (
	smallRows    = 1024
	smallBytes   = 256 << 10
	smallBatches = 64
)

var errClosed = errors.New("the writer is closed")

// NewWriter returns a Writer to dst of batches with the given schema.
func NewWriter(dst io.Writer, schema *arrow.Schema, options ...Option) (*Writer, error) {
	c, err := newConfig(options)
	if err != nil {
		return nil, err
	}
	if schema.NumFields() == 0 {
		return nil, errors.New("the schema has no columns")
	}
	w := &Writer{config: c, workers: newWorkers(c), filling: &rowGroup{}}
	if w.storer, err = convert.NewStorer(schema); err != nil {
		return nil, err
	}
	layout, err := newFileSchema(w.storer.Schema(), c.fieldIDs, nil)
	if err != nil {
		return nil, err
	}
	w.leaves = layout.leaves
	for _, name := range c.bloomColumns {
		if !w.storer.Schema().HasField(name) {
			return nil, fmt.Errorf("there is no column %q for a bloom filter", name)
		}
	}
	for _, l := range w.leaves {
		l.bloom = l.physical != format.Boolean && slices.Contains(c.bloomColumns, l.path[0])
		if l.candidates = candidates[l.physical]; l.order == floatOrder && !c.splitFloats {
			l.candidates = []format.Encoding{format.Plain}
		}
	}
	for i, field := range w.storer.Schema().Fields() {
		if name := schema.Field(i).Name; name != field.Name {
			c.notify(fmt.Sprintf("the name %q is repeated, so column %d is written as %q", name, i+1, field.Name))
		}
	}
	w.file = file{out: wire.NewOutput(dst), codec: codecs[c.compression].id, size: int64(len(magic)), notText: map[int]bool{}}
	w.file.out.Buffer = []byte(magic)
	return w, nil
}

// Write adds the rows of batch. It retains the batch's memory until they are
// encoded, by Close at the latest. If a value cannot be stored, nothing of the
// batch is written, and the Writer can go on.
func (w *Writer) Write(batch arrow.RecordBatch) error {
	if w.err != nil {
		return w.err
	}
	b := w.newBatch()
	var err error
	if b.pieces, err = w.storer.Store(&b.arena, batch, w.rows); err != nil || batch.NumRows() == 0 {
		b.release()
		return err
	}
	w.rows += batch.NumRows()
	for _, piece := range b.pieces {
		b.size += piece.Size()
	}
	if batch.NumRows() >= smallRows || b.size >= smallBytes {
		w.joinSmall()
		w.add(b)
	} else if w.small = append(w.small, b); len(w.small) == smallBatches {
		w.joinSmall()
	}
	return w.err
}

func (w *Writer) newBatch() *heldBatch {
	return &heldBatch{arena: column.Arena{Memory: w.config.memory}, users: 1}
}

func (w *Writer) joinSmall() {
	batches := w.small
	if w.small = nil; len(batches) > 1 {
		joined := w.newBatch()
		for _, b := range batches {
			joined.pieces, joined.size = append(joined.pieces, b.pieces...), joined.size+b.size
		}
		joined.pieces = []*column.Column{joined.arena.Concat(joined.pieces)}
		spent := []*heldBatch{joined}
		if !joined.arena.Overflow {
			batches, spent = spent, batches
		}
		for _, b := range spent {
			b.release()
		}
	}
	for _, b := range batches {
		w.add(b)
	}
}

// add deals a batch out to row groups, and gives up the caller's use of it.
func (w *Writer) add(b *heldBatch) {
	defer b.release()
	for _, piece := range b.pieces {
		rowSize := 1 + piece.Size()/piece.Len
		for lo := 0; lo < piece.Len && w.err == nil; {
			g := w.filling
			n := min(piece.Len-lo, w.config.groupRows-g.rows, 1+(w.config.groupBytes-g.bytes-1)/rowSize)
			g.parts, g.batches = append(g.parts, selection{Column: piece, lo: lo, hi: lo + n}), append(g.batches, b)
			g.rows, g.bytes, lo = g.rows+n, g.bytes+n*rowSize, lo+n
			b.users++
			if g.rows == w.config.groupRows || g.bytes >= w.config.groupBytes {
				w.endGroup(1 + w.config.concurrency/8)
			}
		}
	}
	if b.size > w.config.groupBytes { // let go of it before the caller makes the next
		w.endGroup(0)
	}
}

// endGroup starts encoding the rows so far, and writes row groups until at most keep are left encoding.
func (w *Writer) endGroup(keep int) {
	if g := w.filling; g.rows > 0 {
		if w.err == nil {
			w.workers.encode(g, w.leaves)
		}
		w.filling, w.encoding = &rowGroup{}, append(w.encoding, g)
	}
	for len(w.encoding) > keep {
		g := w.encoding[0]
		w.encoding = slices.Delete(w.encoding, 0, 1)
		g.tasks.Wait()
		for _, b := range g.batches {
			b.release()
		}
		if w.err = cmp.Or(w.err, g.err); w.err == nil {
			w.err = w.file.writeGroup(g)
		}
		for _, c := range g.chunks {
			for _, p := range c.allPages() {
				p.free(w.workers.memory)
			}
		}
	}
}

// Flush ends the current row group, and writes it.
func (w *Writer) Flush() error {
	w.joinSmall()
	w.endGroup(0)
	w.workers.rest()
	return w.err
}

// FooterMemory returns about how many bytes the Writer holds for the footer. They grow with each row group until Close.
func (w *Writer) FooterMemory() int {
	const perChunk = 1 << 10
	return len(w.file.groups) * len(w.leaves) * perChunk
}

// Close writes the remaining rows and the footer, and frees the Writer's memory,
// even after an error. It does not close the destination.
func (w *Writer) Close() error {
	if err := w.Flush(); errors.Is(err, errClosed) {
		return nil
	} else if err != nil {
		return err
	}
	w.err = errClosed
	schema, err := newFileSchema(w.storer.Schema(), w.config.fieldIDs, w.file.notText)
	if err != nil {
		return err
	}
	for _, l := range schema.leaves {
		if l.notText {
			w.config.notify(fmt.Sprintf("column %q holds strings that are not UTF-8, so it is written as bytes", strings.Join(l.path, ".")))
		}
	}
	metadata := w.storer.Schema().Metadata().ToMap()
	maps.Copy(metadata, w.config.metadata)
	if err := w.file.finish(schema, metadata); err != nil {
		w.err = err
		return err
	}
	return nil
}

// Abort stops the Writer and frees its memory, without writing more. The output is not a valid file.
func (w *Writer) Abort() {
	w.err = cmp.Or(w.err, errors.New("the writer was aborted"))
	_ = w.Flush() // it returns that error
}
