// Package client queries a ClickHouse server into Arrow, and inserts from Arrow,
// over HTTP or the native TCP protocol, with or without TLS.
package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/sqltext"
	"github.com/ch-arrow/charrow/internal/stream"
	"github.com/ch-arrow/charrow/internal/wire"
)

// Client is a connection pool to one server. It is safe for concurrent use.
type Client struct {
	transport transport
	defaults  []Option
	profiles  profiles
}

// transport is one protocol.
type transport interface {
	query(ctx context.Context, r *request) (*column.Reader, error)
	// insert sends the blocks that write gives to the sink that it makes with open.
	insert(ctx context.Context, r *request, write func(open openSink) error) error
	close()
}

// revision is the protocol revision of both transports: the last before columns could be sparse that ch-go speaks.
const revision = 54460

// New returns a Client of the server at a URL, without connecting yet.
//
//	http://host:8123, https://host:8443
//	clickhouse://host:9000, clickhouses://host:9440
//
// The URL may hold user:password@, a /database, and the keys user, password,
// database, secure, skip_verify, compress and dial_timeout. Any other key is a setting.
// The options apply after it, and to every query.
func New(url string, options ...Option) (*Client, error) {
	e, fromURL, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	c := &Client{defaults: append(fromURL, options...)}
	r := c.newRequest("", nil)
	e.finish(&r.connection)
	if e.http {
		c.transport = newHTTP(e)
	} else {
		c.transport = &tcpTransport{endpoint: e}
	}
	return c, nil
}

// Close closes the idle connections. Queries that are running go on.
func (c *Client) Close() error {
	c.transport.close()
	return nil
}

func (c *Client) newRequest(sql string, options []Option) *request {
	r := &request{sql: sqltext.Statement(sql), id: rand.Text(), settings: map[string]string{}, parameters: map[string]string{}, progress: func(Progress) {}}
	for _, list := range [][]Option{c.defaults, options} {
		for _, option := range list {
			option(r)
		}
	}
	return r
}

// Result is the batches of a query: an array.RecordReader that must be released.
type Result interface {
	array.RecordReader
	// All yields the remaining batches, and then any error.
	All() iter.Seq2[arrow.RecordBatch, error]
}

// Query runs a statement, and returns its rows without totals or extremes.
//
// The server sends only as fast as the result is read. Ending ctx, or releasing
// the result before its end, stops the query on the server.
func (c *Client) Query(ctx context.Context, sql string, options ...Option) (Result, error) {
	r := c.newRequest(sql, options)
	if err := r.check(); err != nil {
		return nil, err
	}
	profile, err := c.applyProfile(ctx, r)
	if err != nil {
		return nil, err
	}
	bounds, err := profile.boundsOf(r.sql)
	if err != nil {
		return nil, err
	}
	result, err := c.transport.query(ctx, r)
	if err != nil {
		return nil, err
	}
	return bounds.watch(result), nil
}

// Exec runs a statement to its end, and drops any rows.
func (c *Client) Exec(ctx context.Context, sql string, options ...Option) error {
	result, err := c.Query(ctx, sql, options...)
	if err != nil {
		return err
	}
	defer result.Release()
	for result.Next() {
		continue
	}
	return result.Err()
}

// Exception is an error that the server reports.
type Exception struct {
	Code    int
	Message string
}

func (e *Exception) Error() string { return fmt.Sprintf("ClickHouse error %d: %s", e.Code, e.Message) }

// noColumns is the result of a statement that has none.
func noColumns() *column.Reader { return column.NewReader(arrow.NewSchema(nil, nil), nil, nil) }

// readBlocks returns the batches of blocks. finish is called once, with the error
// that ended them or with errAbandoned, and returns the error to report.
func readBlocks(blocks *stream.Blocks, finish func(error) error) (*column.Reader, error) {
	inner, err := blocks.Open()
	if err != nil {
		return nil, finish(err)
	}
	finished := false
	return column.NewReader(inner.Schema(), func() ([]arrow.RecordBatch, error) {
		if finished = !inner.Next(); finished {
			return nil, finish(inner.Err())
		}
		inner.RecordBatch().Retain()
		return []arrow.RecordBatch{inner.RecordBatch()}, nil
	}, func() {
		if inner.Release(); !finished {
			_ = finish(errAbandoned)
		}
	}), nil
}

var errAbandoned = errors.New("the result was released")

// explain returns the cause behind a failure to read: the caller's own, or the server's.
func explain(ctx context.Context, err error) error {
	if exception, ok := errors.AsType[*Exception](err); ok && ctx.Err() == nil {
		return exception
	}
	if err == nil {
		return nil
	}
	if errors.Is(err, io.EOF) { // callers would take it for success
		err = fmt.Errorf("%s: %w", err.Error(), io.ErrUnexpectedEOF)
	}
	return cmp.Or(ctx.Err(), err)
}

// newException keeps the password out of a message, whatever a server or proxy echoes.
func (e *endpoint) newException(code int, message string) *Exception {
	return &Exception{code, e.redact(wire.Printable(message))}
}
