package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
)

// Inserter takes batches as they come, and inserts them in large statements, in their order.
// It is safe for concurrent use, and must be closed.
//
// It holds rows until they reach [WithFlushSize] or have waited for [WithFlushInterval], and then
// flushes them in the background while it takes more. A flush that fails for a passing reason is tried
// again if none of it was sent, or if the table is known to drop the repeat by its deduplication token.
// Any other failure ends the Inserter: each call then returns an [*InsertError] that says which rows are stored.
type Inserter struct {
	client  *Client
	target  *target
	limits  callOptions
	ctx     context.Context // of the flushes
	cancel  context.CancelFunc
	writing chan struct{} // one goroutine at a time has the fields below

	plan       *insertPlan // from the first batch
	repeatable bool        // the table drops a flush that it has had
	blocks     *blockWriter
	held       bytes.Buffer
	heldRows   int64
	timer      *time.Timer
	flight     *flight // the last flush that was started
	closed     bool

	mutex        sync.Mutex
	acknowledged int64
	failure      error
}

// flight is one flush.
type flight struct {
	blocks  []byte
	rows    int64
	done    chan struct{}
	awaited bool // a goroutine will start the next
}

// NewInserter returns an Inserter into a table, whose name is spelled as in SQL. ctx is only for this call.
// The first batch sets the schema of all, whose columns match and are cast as in [Client.Insert].
func (c *Client) NewInserter(ctx context.Context, table string, options ...Option) (*Inserter, error) {
	r := c.newRequest("", options)
	if _, given := r.settings[tokenSetting]; given {
		return nil, errors.New("an Inserter gives each flush a deduplication token of its own, so it cannot take one")
	}
	target, err := c.findTarget(ctx, table, options, inInserter)
	if err != nil {
		return nil, err
	}
	in := &Inserter{client: c, target: target, limits: r.callOptions, writing: make(chan struct{}, 1)}
	in.ctx, in.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return in, nil
}

// Write takes a copy of the rows of batch. It waits only if a full flush is held while the last still runs.
//
// With an error, none of the rows was taken. The Inserter goes on unless that is an [*InsertError]:
// after a value that does not fit, for instance, or the end of ctx.
func (in *Inserter) Write(ctx context.Context, batch arrow.RecordBatch) error {
	if err := in.lock(ctx); err != nil {
		return err
	}
	defer in.unlock()
	if in.closed {
		return errors.New("the inserter is closed")
	}
	if in.isFull() {
		if err := in.launch(ctx); err != nil {
			return err
		}
	}
	if err := in.err(); err != nil {
		return err
	}
	if in.plan == nil {
		if err := in.prepare(ctx, batch.Schema()); err != nil {
			return err
		}
	}
	if err := in.plan.write(in.blocks, batch); err != nil {
		return err
	}
	if in.heldRows == 0 && batch.NumRows() > 0 && in.limits.flushInterval > 0 {
		last := in.flight
		in.timer = time.AfterFunc(in.limits.flushInterval, func() { in.launchAfter(last) })
	}
	in.heldRows += batch.NumRows()
	if in.isFull() {
		in.launchSoon()
	}
	return nil
}

// Flush returns when the server has acknowledged every row that was written before.
// If ctx ends first, the rows stay on their way.
func (in *Inserter) Flush(ctx context.Context) error {
	if err := in.lock(ctx); err != nil {
		return err
	}
	err := in.launch(ctx)
	last := in.flight
	in.unlock()
	if err != nil {
		return err
	}
	return in.await(ctx, last)
}

// Close flushes, and ends the Inserter. If ctx ends first it gives up the flush, with an [*InsertError].
func (in *Inserter) Close(ctx context.Context) error {
	defer in.cancel()
	defer context.AfterFunc(ctx, in.cancel)()
	always := context.WithoutCancel(ctx) // whatever we wait for ends with in.ctx
	_ = in.lock(always)
	defer in.unlock()
	in.closed = true
	if err := in.launch(always); err != nil {
		return in.blame(ctx, err)
	}
	return in.blame(ctx, in.await(always, in.flight))
}

// blame names the end of ctx as the cause of a flush that was given up for it.
func (in *Inserter) blame(ctx context.Context, err error) error {
	if failure, ok := errors.AsType[*InsertError](err); ok && ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return &InsertError{failure.RowsSent, ctx.Err(), failure.RowsAcknowledged}
	}
	return err
}

// Acknowledged returns how many rows the server has stored. They are the first that Write took.
func (in *Inserter) Acknowledged() int64 {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	return in.acknowledged
}

func (in *Inserter) err() error {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	return in.failure
}

func (in *Inserter) lock(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case in.writing <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (in *Inserter) unlock() { <-in.writing }

func (in *Inserter) isFull() bool {
	return in.heldRows >= int64(in.limits.flushRows) || in.held.Len() >= in.limits.flushBytes
}

func (in *Inserter) prepare(ctx context.Context, schema *arrow.Schema) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(in.ctx, cancel)() // Close may be waiting
	plan, err := in.client.planInsert(ctx, in.target, schema)
	if err != nil {
		return err
	}
	in.repeatable, err = in.client.dropsRepeats(ctx, plan)
	if err != nil {
		return fmt.Errorf("asking whether the table deduplicates: %w", err)
	}
	in.blocks, err = newBlockWriter(&in.held, plan.config, plan.schema, "")
	if err == nil {
		in.plan = plan
	}
	return err
}

// await waits for a flush, if there is one, and returns the failure of the Inserter.
func (in *Inserter) await(ctx context.Context, f *flight) error {
	if f != nil {
		select {
		case <-f.done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return in.err()
}

// launch waits for the last flush, and starts one of what is held.
func (in *Inserter) launch(ctx context.Context) error {
	if in.heldRows == 0 {
		return nil
	}
	if err := in.await(ctx, in.flight); err != nil {
		return err
	}
	if in.timer != nil {
		in.timer.Stop()
	}
	var spare []byte
	if in.flight != nil {
		spare = in.flight.blocks[:0]
	}
	in.flight = &flight{blocks: in.held.Bytes(), rows: in.heldRows, done: make(chan struct{})}
	in.held, in.heldRows = *bytes.NewBuffer(spare), 0
	go in.fly(in.flight)
	return nil
}

// launchSoon is launch without the wait.
func (in *Inserter) launchSoon() {
	last := in.flight
	if last == nil || last.isDone() {
		_ = in.launch(context.Background()) // the failure stays
		return
	}
	if !last.awaited {
		last.awaited = true
		go func() {
			<-last.done
			in.launchAfter(last)
		}()
	}
}

func (f *flight) isDone() bool {
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}

// launchAfter starts a flush of the rows that were held while last was the latest, unless they have left.
func (in *Inserter) launchAfter(last *flight) {
	if err := in.lock(in.ctx); err != nil {
		return
	}
	defer in.unlock()
	if in.flight == last {
		in.launchSoon()
	}
}
