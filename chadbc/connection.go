package chadbc

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync"

	"github.com/apache/arrow-adbc/go/adbc"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/sqltext"
	"github.com/ch-arrow/charrow/internal/textrows"
)

// connection is a session. Until a statement leaves state in it, one session is as good as another, so the
// connection then replaces one that is lost, and leaves one that is busy to the result that is being read.
type connection struct {
	typedOptions
	client *client.Client
	mem    memory.Allocator
	forSQL bool

	mutex    sync.Mutex
	session  *client.Session // nil if the next statement must open one
	busy     bool
	stateful bool
	closed   bool
	zone     string // the session's, once it has been asked for
}

var (
	errConnectionClosed = errorf(adbc.StatusInvalidState, "the connection is closed")
	errAutoCommit       = errorf(adbc.StatusInvalidState, "there is no transaction, as each statement commits itself")
	errNoPartitions     = errorf(adbc.StatusNotImplemented, "ClickHouse does not split a result into partitions")
)

// acquire returns a session for one statement, which must go to release.
func (c *connection) acquire(ctx context.Context) (*client.Session, error) {
	c.mutex.Lock()
	s, closed, stuck := c.session, c.closed, c.busy && c.stateful
	if c.busy {
		s = nil
	}
	c.busy = c.session != nil
	c.mutex.Unlock()
	switch {
	case closed:
		return nil, errConnectionClosed
	case stuck:
		return nil, errorf(adbc.StatusInvalidState, "after SET, USE or a temporary table, "+
			"a connection runs one statement at a time; release the last result first")
	case s != nil:
		return s, nil
	}
	s, err := c.client.NewSession(ctx)
	if err != nil {
		return nil, err
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if !c.busy && c.session != nil { // its result has ended meanwhile
		_ = c.session.Close()
	}
	c.session, c.busy = s, true
	return s, nil
}

// release closes a session that the connection has left behind.
func (c *connection) release(s *client.Session) {
	c.mutex.Lock()
	kept := s == c.session
	c.busy = c.busy && !kept
	c.mutex.Unlock()
	if !kept {
		_ = s.Close()
	}
}

// start calls run with a session, which the caller must release unless there is an error.
func (c *connection) start(ctx context.Context, run func(*client.Session) error) (*client.Session, error) {
	for again := true; ; again = false {
		s, err := c.acquire(ctx)
		if err != nil {
			return nil, err
		}
		err = run(s)
		if err == nil {
			return s, nil
		}
		lost := errors.Is(err, client.ErrSessionLost)
		replaceable := lost && c.forget()
		c.release(s)
		switch {
		case !lost || has[*client.InsertError](err): // an insert has taken rows from its source
			return nil, err
		case !replaceable && c.forSQL: // or the pool would hand the connection out for ever
			return nil, fmt.Errorf("%w: %w", driver.ErrBadConn, err)
		case !replaceable || !again:
			return nil, err
		}
	}
}

// forget lets go of the session, unless it has state.
func (c *connection) forget() bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if !c.stateful {
		c.session, c.busy = nil, false
	}
	return !c.stateful
}

func (c *connection) isStateful() bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.stateful
}

// use is start for what has ended when run returns.
func (c *connection) use(ctx context.Context, run func(*client.Session) error) error {
	s, err := c.start(ctx, run)
	if err == nil {
		c.release(s)
	}
	return err
}

// query runs a statement. The session is free again as soon as the result has ended.
func (c *connection) query(ctx context.Context, sql string, options ...client.Option) (*column.Reader, error) {
	ctx, cancel := context.WithCancel(ctx)
	var result client.Result
	s, err := c.start(ctx, func(s *client.Session) (err error) {
		result, err = s.Query(ctx, sql, options...)
		return err
	})
	if err != nil {
		cancel()
		return nil, err
	}
	if sqltext.LeavesState(sql) {
		c.mutex.Lock()
		c.stateful, c.zone = true, ""
		c.mutex.Unlock()
	}
	end := sync.OnceFunc(func() {
		if !c.isStateful() { // a new session is quicker than waiting for the end of this result
			cancel()
		}
		result.Release()
		cancel()
		c.release(s)
	})
	return column.NewReader(result.Schema(), func() ([]arrow.RecordBatch, error) {
		if result.Next() {
			result.RecordBatch().Retain()
			return []arrow.RecordBatch{result.RecordBatch()}, nil
		}
		defer end()
		return nil, result.Err()
	}, end), nil
}

func drain(r array.RecordReader) error {
	for r.Next() {
		continue
	}
	return r.Err()
}

func (c *connection) exec(ctx context.Context, sql string, options ...client.Option) error {
	result, err := c.query(ctx, sql, options...)
	if err != nil {
		return err
	}
	defer result.Release()
	return drain(result)
}

// row is a row of one of our own queries, as text, by the names of its columns.
type row map[string]string

func (c *connection) rows(ctx context.Context, sql string, options ...client.Option) ([]row, error) {
	result, err := c.query(ctx, sql, append(options, client.WithNative(textrows.AnyBytes))...)
	if err != nil {
		return nil, err
	}
	defer result.Release()
	var rows []row
	for result.Next() {
		batch := result.RecordBatch()
		for i := range int(batch.NumRows()) {
			r := row{}
			for at, values := range batch.Columns() {
				r[batch.ColumnName(at)] = textrows.At(values, i)
			}
			rows = append(rows, r)
		}
	}
	return rows, result.Err()
}

// value returns an expression's value as text.
func (c *connection) value(ctx context.Context, expression string) (string, error) {
	rows, err := c.rows(ctx, "SELECT "+expression+" AS value")
	if err != nil {
		return "", err
	}
	if len(rows) != 1 {
		return "", fmt.Errorf("the server gave %d rows for SELECT %s", len(rows), expression)
	}
	return rows[0]["value"], nil
}

// timeZone returns the zone of the types that name none.
func (c *connection) timeZone(ctx context.Context) (zone string, err error) {
	if c.zone == "" {
		c.zone, err = c.value(ctx, "timezone()")
	}
	return c.zone, err
}

func (c *connection) NewStatement() (adbc.Statement, error) {
	if c.closed {
		return nil, errConnectionClosed
	}
	s := &statement{conn: c, values: map[string]string{
		adbc.OptionKeyIngestMode:        adbc.OptionValueIngestModeCreate,
		adbc.OptionValueIngestTemporary: adbc.OptionValueDisabled,
	}}
	s.typedOptions = typedOptions{s}
	return s, nil
}

// Close lets a result that is being read go on.
func (c *connection) Close() error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.closed {
		return errConnectionClosed
	}
	s := c.session
	c.closed, c.stateful, c.session = true, false, nil
	if s == nil || c.busy {
		return nil
	}
	return describe(s.Close())
}

func (c *connection) Commit(context.Context) error { return errAutoCommit }

func (c *connection) Rollback(context.Context) error { return errAutoCommit }

func (c *connection) ReadPartition(context.Context, []byte) (array.RecordReader, error) {
	return nil, errNoPartitions
}

func (c *connection) SetOption(key, value string) error {
	switch {
	case key == adbc.OptionKeyCurrentCatalog:
		return checkCatalog(value)
	case key == adbc.OptionKeyCurrentDbSchema:
		return describe(c.exec(context.Background(), "USE "+sqltext.Name(value)))
	case key != adbc.OptionKeyAutoCommit:
		return unknownOption(key)
	case value == adbc.OptionValueDisabled:
		return errorf(adbc.StatusNotImplemented, "ClickHouse has no transactions, but for an experiment")
	case value != adbc.OptionValueEnabled:
		return badValue(key, value)
	}
	return nil
}

func (c *connection) GetOption(key string) (string, error) {
	switch key {
	case adbc.OptionKeyAutoCommit:
		return adbc.OptionValueEnabled, nil
	case adbc.OptionKeyCurrentCatalog:
		return "", nil
	case adbc.OptionKeyCurrentDbSchema:
		name, err := c.value(context.Background(), "currentDatabase()")
		return name, describe(err)
	}
	return "", unreadableOption(key)
}
