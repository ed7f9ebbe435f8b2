package parquetfile

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/parquet-go/parquet-go/format"

	"github.com/ch-arrow/charrow/internal/ahead"
	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/convert"
	"github.com/ch-arrow/charrow/internal/pandas"
	"github.com/ch-arrow/charrow/internal/stream"
	"github.com/ch-arrow/charrow/internal/wire"
)

// reader makes batches of a file. Each column is decoded and converted by itself, so they share the cores.
type reader struct {
	src    io.ReaderAt
	config Config
	footer *footer
	groups []int   // those that are left to read
	starts []int64 // the first row of each group of the file

	shape  *convert.Shape
	tasks  []columnTask
	leaves []*leafReader // of the tasks, in the order of the file
	index  *pandas.Range
	help   chan func() // work for the caller, while it waits

	// The row group that is being read.
	group     int
	data      [][]byte
	row, left int64
	batchRows int64
}

// columnTask makes some columns of a batch from one of the file.
type columnTask struct {
	node    *node // nil for pandas' index
	targets []int
}

// NewReader returns the batches of a file of the given size. It reads the footer, and no rows before the first batch.
func NewReader(src io.ReaderAt, size int64, c Config) (*column.Reader, error) {
	if err := cmp.Or(c.Check(), c.Stream.Finish()); err != nil {
		return nil, err
	}
	f, err := readFooter(src, size, c.Stream.Layout.Limits)
	if err != nil {
		return nil, err
	}
	r := &reader{src: src, config: c, footer: f}
	if err := r.chooseGroups(); err != nil {
		return nil, err
	}
	if err := r.plan(); err != nil {
		return nil, err
	}
	if c.Concurrency == 1 {
		return column.NewReader(r.shape.Schema, r.next, r.closeGroup), nil
	}
	return r.readAhead(), nil
}

func (r *reader) chooseGroups() error {
	var row int64
	for i := range r.footer.RowGroups {
		r.groups, r.starts = append(r.groups, i), append(r.starts, row)
		row += r.footer.RowGroups[i].NumRows
	}
	if r.config.RowGroups != nil {
		r.groups = slices.Clone(r.config.RowGroups)
	}
	for _, group := range r.groups {
		if group < 0 || group >= len(r.starts) {
			return fmt.Errorf("there is no row group %d: the file has %d, counted from 0", group, len(r.starts))
		}
	}
	r.groups = slices.DeleteFunc(r.groups, func(i int) bool { return r.footer.RowGroups[i].NumRows == 0 })
	return nil
}

// plan chooses the columns, and finds the way from their pages to the schema that was asked for.
func (r *reader) plan() error {
	options := &r.config.Stream
	p := newPlanner(r)
	metadata := p.metadata()
	var names []string
	for _, e := range r.footer.columns {
		names = append(names, e.Name)
	}
	r.index = pandas.RangeOf(metadata, names)
	if r.index != nil && r.index.Len == r.footer.rows {
		names, metadata = append(names, r.index.Name), r.index.Metadata
	} else if r.index != nil {
		options.Noticef("%s", r.index.Stale())
	}
	chosen, err := options.Choose(names)
	if err != nil {
		return err
	}

	fields, tasks := make([]arrow.Field, len(chosen)), make([]columnTask, len(chosen))
	for i, at := range chosen {
		if at == len(r.footer.columns) {
			fields[i] = r.index.Field()
			continue
		}
		tasks[i].node, err = p.column(at)
		if err != nil {
			return wire.InColumn(names[at], err)
		}
		fields[i] = tasks[i].node.Field
	}
	shaping := options.ShapeOptions(names, chosen)
	shaping.Raw, shaping.Stored = true, r.footer.own
	r.shape, err = convert.NewShape(arrow.NewSchema(fields, &metadata), shaping)
	if err != nil {
		return err
	}
	for i, c := range r.shape.Columns {
		tasks[c.Source].targets = append(tasks[c.Source].targets, i)
	}
	r.tasks = slices.DeleteFunc(tasks, func(t columnTask) bool { return t.targets == nil })
	for _, t := range r.tasks {
		if t.node != nil {
			r.leaves = append(r.leaves, t.node.leaves...)
		}
	}
	slices.SortFunc(r.leaves, func(a, b *leafReader) int { return a.element.leaf - b.element.leaf })
	return nil
}

// readAhead decodes batches while the one before them is used.
//
// The caller counts as one of the workers, and joins them only while it has to wait. So a caller that is the
// slowest stage, such as a writer in a system call, never has to win its core back from them.
func (r *reader) readAhead() *column.Reader {
	// A few batches bridge the start of a row group. Of those of full size, there is room for one besides that in use.
	_, batchBytes := r.config.Stream.BatchSize()
	limit := ahead.Limit{Tasks: 3, Bytes: min(batchBytes, math.MaxInt/5) * 5 / 2}
	r.help = make(chan func(), 1)
	decode := func() (task ahead.Task[[]arrow.RecordBatch], err error) {
		task.Done, err = r.next()
		if task.Done == nil {
			return task, cmp.Or(err, io.EOF)
		}
		task.Size = int(stream.SizeOf(task.Done[0]))
		return task, nil
	}
	var queue *ahead.Queue[[]arrow.RecordBatch]
	return column.NewReader(r.shape.Schema, func() ([]arrow.RecordBatch, error) {
		if queue == nil {
			queue = ahead.Start(limit, decode)
		}
		batches, err := queue.NextHelping(r.help)
		if err == io.EOF { //nolint:errorlint // decode's own
			return nil, nil
		}
		return batches, err
	}, func() {
		if queue != nil {
			queue.Drain(stream.ReleaseAll)
		}
		r.closeGroup()
	})
}

// inParallel calls do with each index below n, and returns the error of the lowest one that failed.
func (r *reader) inParallel(n int, do func(i int) error) error {
	errs := make([]error, n)
	var taken atomic.Int64
	var left sync.WaitGroup
	left.Add(n)
	work := func() {
		for i := int(taken.Add(1)) - 1; i < n; i = int(taken.Add(1)) - 1 {
			errs[i] = do(i)
			left.Done()
		}
	}
	for range min(n, r.config.Concurrency-1) - 1 {
		go work()
	}
	if r.help != nil && n > 1 {
		r.help <- work
	}
	work()
	select {
	case <-r.help: // the caller has not come for it
	default:
	}
	left.Wait()
	return cmp.Or(errs...)
}

func (r *reader) closeGroup() {
	for _, l := range r.leaves {
		l.close()
	}
	for _, data := range r.data {
		column.Recycler.Free(data)
	}
	r.data = nil
}

// load reads the chunks of the chosen leaves. Neighbours are read together, as each read is a request on S3.
func (r *reader) load(group *format.RowGroup) ([][]byte, error) {
	const mostPadding = 64 << 10 // some writers put metadata between chunks
	extent := func(i int) (start, end int64) {
		meta := &group.Columns[r.leaves[i].element.leaf].MetaData
		return startOf(meta), startOf(meta) + meta.TotalCompressedSize
	}
	chunks := make([][]byte, 0, len(r.leaves))
	for len(chunks) < len(r.leaves) {
		first, last := extent(len(chunks))
		next := len(chunks) + 1
		for ; next < len(r.leaves); next++ {
			start, end := extent(next)
			isNeighbour := r.leaves[next].element.leaf == r.leaves[next-1].element.leaf+1
			if !isNeighbour || start < first || start > last+mostPadding {
				break
			}
			last = max(last, end)
		}
		data := column.Recycler.Allocate(int(last - first))
		r.data = append(r.data, data)
		if err := wire.ReadAt(r.src, data, first); err != nil {
			return nil, err
		}
		for len(chunks) < next {
			start, end := extent(len(chunks))
			chunks = append(chunks, data[start-first:end-first])
		}
	}
	return chunks, nil
}

func (r *reader) openGroup() error {
	group := &r.footer.RowGroups[r.group]
	r.row, r.left = r.starts[r.group], group.NumRows
	chunks, err := r.load(group)
	if err != nil {
		return err
	}
	sizes := make([]float64, len(r.leaves))
	if err := r.inParallel(len(r.leaves), func(i int) error {
		l := r.leaves[i]
		meta := &group.Columns[l.element.leaf].MetaData
		if err := l.open(chunks[i], meta); err != nil {
			return wire.InColumn(l.element.path, err)
		}
		sizes[i] = max(float64(meta.TotalUncompressedSize), 0) + float64(meta.NumValues)*l.valueSize()
		return nil
	}); err != nil {
		return err
	}
	rowSize := 1.0
	for _, size := range sizes {
		rowSize += size / float64(r.left)
	}
	rows, bytes := r.config.Stream.BatchSize()
	r.batchRows = int64(min(float64(rows), 1+float64(bytes)/rowSize))
	if r.config.SmallBatches {
		const cachedBytes, fewestRows = 8 << 20, 4096 // with fewer, the cost of each column outweighs the cache
		r.batchRows = min(r.batchRows, max(fewestRows, int64(cachedBytes/rowSize)))
	}
	return nil
}

func (r *reader) next() ([]arrow.RecordBatch, error) {
	var err error
	if r.left == 0 {
		r.closeGroup()
		if len(r.groups) == 0 {
			return nil, nil
		}
		r.group, r.groups = r.groups[0], r.groups[1:]
		err = r.openGroup()
	}
	var batch arrow.RecordBatch
	if err == nil {
		batch, err = r.readBatch(min(r.left, r.batchRows))
	}
	if err != nil {
		return nil, fmt.Errorf("row group %d: %w", r.group+1, err)
	}
	return []arrow.RecordBatch{batch}, nil
}

func (r *reader) readBatch(rows int64) (arrow.RecordBatch, error) {
	arrays := make([]arrow.Array, len(r.shape.Columns))
	defer func() {
		for _, values := range arrays {
			if values != nil {
				values.Release()
			}
		}
	}()
	run := func(i int) error { return r.run(r.tasks[i], int(rows), arrays) }
	if err := r.inParallel(len(r.tasks), run); err != nil {
		return nil, err
	}
	r.row, r.left = r.row+rows, r.left-rows
	return array.NewRecordBatch(r.shape.Schema, arrays, rows), nil
}

// run reads the next rows of one column, and sets the arrays that are made of it.
func (r *reader) run(t columnTask, rows int, arrays []arrow.Array) error {
	owner := column.Owner{Memory: r.config.Stream.Allocator()}
	defer owner.Release()
	var values *column.Column
	if t.node == nil {
		values = r.index.Values(&owner, r.row, rows)
	} else {
		defer t.node.releasePages()
		var err error
		values, err = t.node.readRows(&owner, rows, int64(rows) == r.left)
		if err != nil {
			return wire.InColumn(t.node.Name, err)
		}
	}
	for _, i := range t.targets {
		field := r.shape.Schema.Field(i)
		c, err := column.Try(&owner, func(a *column.Arena) (*column.Column, error) {
			return r.shape.Columns[i].Convert(a, values, r.row)
		})
		if err == nil {
			arrays[i], err = owner.Export(field, c)
		}
		if err != nil {
			return wire.InColumn(field.Name, err)
		}
	}
	return nil
}
