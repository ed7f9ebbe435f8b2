package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/stream"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

const (
	clientName = "charrow"
	maxIdle    = 16
	// A connection that was idle for longer is pinged before it is used.
	trustedIdleTime = time.Second
)

// tcpTransport speaks the native protocol with ch-go's packets. ch-go's own
// client would not do: it hands totals over as rows, and fails on extremes.
type tcpTransport struct {
	*endpoint
	mutex  sync.Mutex
	idle   []*conn
	closed bool
}

func (t *tcpTransport) close() {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, c := range t.idle {
		_ = c.Close()
	}
	t.idle, t.closed = nil, true
}

func (t *tcpTransport) takeIdle() *conn {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if len(t.idle) == 0 {
		return nil
	}
	c := t.idle[len(t.idle)-1]
	t.idle = t.idle[:len(t.idle)-1]
	return c
}

func (t *tcpTransport) putIdle(c *conn) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if c.idleSince, c.src = time.Now(), nil; t.closed || len(t.idle) == maxIdle {
		_ = c.Close()
	} else {
		t.idle = append(t.idle, c)
	}
}

func (t *tcpTransport) connect(ctx context.Context) (*conn, error) {
	for c := t.takeIdle(); c != nil; c = t.takeIdle() {
		if time.Since(c.idleSince) < trustedIdleTime || c.within(ctx, t.dialTimeout, c.ping) == nil {
			return c, nil
		}
		_ = c.Close()
	}
	socket, err := t.dial(ctx)
	if err != nil {
		return nil, err
	}
	c := newConn(socket, t.endpoint)
	if err := c.within(ctx, t.dialTimeout, c.hello); err != nil {
		_ = c.Close()
		if _, refused := errors.AsType[*Exception](err); !refused {
			err = fmt.Errorf("%s does not greet as ClickHouse's native protocol does; check the port, and whether it needs TLS or is for HTTP: %w", t.address(), err)
		}
		return nil, explain(ctx, err)
	}
	return c, nil
}

func isDialError(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "dial"
}

// begin sends a query. finish returns the connection to the pool, or else ends it with hangUp, as the end of ctx does.
func (t *tcpTransport) begin(ctx context.Context, r *request, hangUp func(*conn)) (*conn, *stream.Config, func(error) error, error) {
	if err := ctx.Err(); err != nil {
		return nil, nil, nil, err
	}
	c, err := t.connect(ctx)
	if err != nil {
		return nil, nil, nil, err
	}
	end := sync.OnceFunc(func() { hangUp(c) })
	stop := context.AfterFunc(ctx, end)
	finish := func(err error) error {
		if stop() && c.ended {
			t.putIdle(c)
		} else {
			end()
		}
		return explain(ctx, err)
	}
	config, err := r.config(cmp.Or(r.settings["session_timezone"], c.zone), c.revision)
	if err == nil {
		err = c.sendQuery(r, config)
	}
	if err != nil {
		return nil, nil, nil, finish(err)
	}
	return c, config, finish, nil
}

func (t *tcpTransport) query(ctx context.Context, r *request) (*column.Reader, error) {
	c, config, finish, err := t.begin(ctx, r, (*conn).cancel)
	if err != nil {
		return nil, err
	}
	blocks := config.NewBlocks(c.src)
	blocks.Seek = c.seekData
	result, err := readBlocks(blocks, finish)
	if errors.Is(err, stream.ErrEmpty) {
		return noColumns(), nil
	}
	return result, err
}

func (t *tcpTransport) insert(ctx context.Context, r *request, write func(openSink) error) error {
	r.sql += " FORMAT Native"
	c, config, finish, err := t.begin(ctx, r, func(c *conn) { _ = c.Close() }) // a Cancel could land inside a block
	if err != nil {
		return err
	}
	blocks := config.NewBlocks(c.src)
	blocks.Seek = c.seekData
	expected, err := blocks.Skip()
	if err != nil {
		return finish(err)
	}

	// The server may send logs or an error at any time, and must not be left waiting to.
	answered := make(chan error, 1)
	go func() {
		var err error
		for more := true; more && err == nil; {
			if more, err = c.seekData(); more {
				err = c.skipBlock()
			}
		}
		if err != nil {
			_ = c.SetWriteDeadline(time.Now())
		}
		answered <- err
	}()
	out := &watchedWriter{Writer: c}
	err = write(func(schema *arrow.Schema, target []typemap.Column) (*blockSink, error) {
		return c.openSink(out, r, schema, target, expected)
	})
	if err == nil {
		_, err = out.Write(c.endOfData(nil))
	}
	if err != nil && !out.failed { // without the end of the data, the server drops what it has not yet written
		_ = c.Close()
		<-answered
		c.ended = false
		return finish(err)
	}
	if err != nil {
		_ = c.SetReadDeadline(time.Now().Add(t.dialTimeout))
	}
	return finish(cmp.Or(<-answered, err))
}

type watchedWriter struct {
	io.Writer
	failed bool
}

func (w *watchedWriter) Write(b []byte) (int, error) {
	n, err := w.Writer.Write(b)
	w.failed = w.failed || err != nil
	return n, err
}

func (c *conn) openSink(out io.Writer, r *request, schema *arrow.Schema, target, expected []typemap.Column) (*blockSink, error) {
	for i, column := range target {
		if i >= len(expected) || column.String() != expected[i].String() {
			return nil, wire.InColumn(column.Name, errors.New("the table has just been changed; try again"))
		}
	}
	sink, err := r.newSink(out, schema, target, c.revision, *c.compress)
	return &blockSink{sink, func(rows *column.Column) {
		sink.EndFrame() // the start of a packet is not in a frame
		_, err := out.Write(dataPacket)
		sink.Fail(err)
		sink.WriteBlock(rows)
	}}, err
}

// dataPacket is the start of a block, of the table without a name.
var dataPacket = []byte{byte(proto.ClientCodeData), 0}
