package load

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"golang.org/x/sync/errgroup"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/sqltext"
	"github.com/ch-arrow/charrow/internal/stream"
	"github.com/ch-arrow/charrow/typemap"
)

const tokenSetting = "insert_deduplication_token"

// queue hands the files out in their order.
type queue struct {
	mutex sync.Mutex
	left  []*input
}

// take returns the next file, unless there is none or it is not of the given shape. Nil stands for any shape.
func (q *queue) take(s *shape) *input {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if len(q.left) == 0 || s != nil && q.left[0].shape != s {
		return nil
	}
	in := q.left[0]
	q.left = q.left[1:]
	return in
}

// run is files of one shape that go through one insert, in which the server joins their rows into large parts.
// It takes files from the queue for as long as they fit.
type run struct {
	queue    *queue
	maxFiles int
	maxRows  int64 // after which it takes no more files; 0 for no limit

	// A cancelled insert may return while the last Next still runs.
	mutex   sync.Mutex
	files   []*input // the last is being read
	rows    int64
	before  int64 // the rows of the other files
	current array.RecordReader
}

// inParallel calls store with one run after another, on as many goroutines as were asked for.
func (l *loader) inParallel(ctx context.Context, inputs []*input, store func(context.Context, *run) error) error {
	q, maxFiles := &queue{left: inputs}, l.maxRunFiles()
	tasks, ctx := errgroup.WithContext(ctx)
	for range max(1, l.Parallel) {
		tasks.Go(func() error {
			for in := q.take(nil); in != nil; in = q.take(nil) {
				if err := store(ctx, &run{queue: q, maxFiles: maxFiles, files: []*input{in}}); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return tasks.Wait()
}

// next returns the next batch of the run, or nil at its end.
func (r *run) next() (arrow.RecordBatch, error) {
	for {
		if r.current == nil {
			src, err := r.files[len(r.files)-1].open()
			if err != nil {
				return nil, err
			}
			r.current = src
		}
		if r.current.Next() {
			return r.current.RecordBatch(), nil
		}
		if err := r.current.Err(); err != nil {
			return nil, err
		}
		r.close()
		if !r.extend() {
			return nil, nil
		}
	}
}

func (r *run) extend() bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if len(r.files) == r.maxFiles || r.maxRows > 0 && r.rows >= r.maxRows {
		return false
	}
	in := r.queue.take(r.files[0].shape)
	if in != nil {
		r.files, r.before = append(r.files, in), r.rows
	}
	return in != nil
}

func (r *run) close() {
	if r.current != nil {
		r.current.Release()
		r.current = nil
	}
}

// readError is the failure of a file, which names it.
type readError struct{ error }

func (e readError) Unwrap() error { return e.error }

// insert sends the rows of a run to a table. Its error does not say how many may have arrived: l.sent does, for all.
func (l *loader) insert(ctx context.Context, table sqltext.Table, r *run) error {
	src := column.NewReader(r.shape().schema, func() ([]arrow.RecordBatch, error) {
		batch, err := r.next()
		if err != nil {
			return nil, readError{err}
		}
		if batch == nil {
			return nil, nil
		}
		r.mutex.Lock()
		defer r.mutex.Unlock()
		r.rows += batch.NumRows()
		l.Rows.Add(batch.NumRows())
		batch.Retain()
		return []arrow.RecordBatch{batch}, nil
	}, r.close)
	defer src.Release()
	if l.relay == nil {
		return l.send(ctx, table, r, src, 0)
	}
	return l.relay.run(ctx, src, func(ctx context.Context, g *leg) error {
		return l.send(ctx, table, r, g.batches, g.firstRow, g.options...)
	})
}

// send inserts batches of a run, from one of its rows on, with one statement.
func (l *loader) send(
	ctx context.Context, table sqltext.Table, r *run, src array.RecordReader, firstRow int64, more ...client.Option,
) error {
	options := append(l.insertOptions(r.shape()), more...)
	if n := l.statements.Add(1); n > 1 && l.profile.Given(tokenSetting) { // or the table would drop it as a repeat
		options = append(options, client.WithSetting(tokenSetting, fmt.Sprint(l.profile.Value(tokenSetting), "-", n)))
	}
	rows, err := l.client.Insert(ctx, table.String(), src, options...)
	if failure, ok := errors.AsType[*client.InsertError](err); ok {
		rows, err = failure.RowsSent, r.locate(failure.Err, firstRow)
	}
	l.sent.Add(rows)
	return err
}

func (r *run) shape() *shape {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.files[0].shape
}

// locate names the file of a value that could not be cast, and counts its row from the start of that file.
func (r *run) locate(err error, firstRow int64) error {
	position, ofValue := errors.AsType[*typemap.Error](err)
	if _, named := errors.AsType[readError](err); named || !ofValue {
		return err
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	inFile := *position
	if inFile.Row > 0 {
		inFile.Row = max(0, firstRow+inFile.Row-r.before)
	}
	return fmt.Errorf("%s: %w", r.files[len(r.files)-1].Name, &inFile)
}

func (l *loader) insertOptions(s *shape) []client.Option {
	read := l.Read.Config
	casts := stream.Config{
		Exclude: s.leftOut, Round: read.Round, NullAsEmpty: read.NullAsEmpty, NullAsDefault: read.NullAsDefault,
	}
	casts.Layout.Limits = read.Layout.Limits
	options := []client.Option{
		client.WithNative(casts.Apply), client.WithNotices(l.Notify), client.WithMaterializedColumns(),
		client.WithComputedColumnsSkipped(func(name string) {
			l.noticef("column %q is left out, as the table computes it", name)
		}),
	}
	if l.restores { // or a block's rows of one key would be merged before they are stored
		options = append(options, l.prefer("optimize_on_insert", "0")...)
	}
	return slices.Concat(options, l.partOptions, l.Client)
}
