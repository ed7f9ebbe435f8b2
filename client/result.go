package client

import (
	"cmp"
	"errors"
	"iter"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/stream"
)

// Result is the batches of a query: an array.RecordReader that must be released.
type Result interface {
	array.RecordReader
	// All yields the remaining batches, and then any error.
	All() iter.Seq2[arrow.RecordBatch, error]
	// QueryID returns the id under which the server's system tables list the query.
	QueryID() string
	// Progress returns the last that the server has reported, as [WithProgress] does.
	Progress() Progress
}

type result struct {
	*column.Reader
	request *request
}

func (r *result) QueryID() string { return r.Progress().QueryID }

func (r *result) Progress() Progress { return r.request.tracker.latest(r.request.id) }

// noColumns is the result of a statement that has none.
func noColumns() *column.Reader { return column.NewReader(arrow.NewSchema(nil, nil), nil, nil) }

var errAbandoned = errors.New("the result was released")

// readBlocks returns the batches of blocks. end is called once, with the error
// that ended them or with errAbandoned, and returns the error to report.
func (c *call) readBlocks(blocks *stream.Blocks, end func(error) error) (*column.Reader, error) {
	blocks.Source().Interrupt = func() {
		c.unwatch() // so that the connection is not also put back
		c.abandon()
	}
	inner, err := blocks.Open()
	if err != nil {
		return nil, end(err)
	}
	c.keepServerSending()
	ended := false
	next := func() ([]arrow.RecordBatch, error) {
		if c.ctx.Err() == nil && inner.Next() {
			inner.RecordBatch().Retain()
			return []arrow.RecordBatch{inner.RecordBatch()}, nil
		}
		ended = true
		err := cmp.Or(inner.Err(), c.ctx.Err())
		inner.Release() // which stops any reading ahead
		return nil, end(err)
	}
	release := func() {
		if ended {
			return
		}
		outcome := errAbandoned
		if c.awaitEnd(inner) {
			outcome = nil
		}
		inner.Release()
		_ = end(outcome)
	}
	return column.NewReader(inner.Schema(), next, release), nil
}

// endTime is how long a released result may take to end by itself.
const endTime = 20 * time.Millisecond

// awaitEnd reports whether a released result ends without being stopped, which would cost its connection.
// A caller who wants one row has seldom read the end. A session's only connection is worth more rows and time.
func (c *call) awaitEnd(batches *column.Reader) bool {
	precious, limit := c.transport.session != nil && !c.transport.http, endTime
	if precious {
		limit = stopTime
	}
	defer time.AfterFunc(limit, func() { c.cancel(errAbandoned) }).Stop()
	for c.ctx.Err() == nil {
		if !batches.Next() {
			return batches.Err() == nil
		}
		if !precious {
			break
		}
	}
	return false
}
