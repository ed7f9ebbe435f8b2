package chadbc

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-adbc/go/adbc"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/sqltext"
	"github.com/ch-arrow/charrow/typemap"
)

// query runs the statement once for each bound row, and returns the results as one.
func (s *statement) query(ctx context.Context) (*column.Reader, error) {
	rows := s.takeBound()
	if rows == nil {
		return s.conn.query(ctx, s.sql, s.queryOptions()...)
	}
	b, err := s.conn.newBinding(ctx, s.sql, rows.Schema())
	if err != nil {
		rows.Release()
		return nil, err
	}
	options, next := s.queryOptions(), b.over(rows)
	results := &chain{done: rows.Release, open: func() (*column.Reader, error) {
		parameters, err := next()
		if parameters == nil {
			return nil, err
		}
		return s.conn.query(ctx, b.sql, slices.Concat(options, parameters)...)
	}}
	results.current, err = results.open()
	if results.current != nil {
		results.schema = results.current.Schema()
		return column.NewReader(results.schema, results.next, results.release), nil
	}
	defer rows.Release()
	if err != nil {
		return nil, err
	}
	schema, err := s.resultSchema(ctx, rows.Schema(), nil)
	return noRows(schema), err
}

// chain is the results of one statement with different parameters.
type chain struct {
	schema  *arrow.Schema
	current *column.Reader
	open    func() (*column.Reader, error) // nil after the last
	done    func()
}

func (c *chain) next() ([]arrow.RecordBatch, error) {
	for !c.current.Next() {
		if err := c.current.Err(); err != nil {
			return nil, err
		}
		following, err := c.open()
		if following == nil {
			return nil, err
		}
		c.current.Release()
		c.current = following
		if !slices.EqualFunc(c.schema.Fields(), following.Schema().Fields(), haveOneType) {
			return nil, errorf(adbc.StatusInvalidData, "the rows of parameters give results of different types")
		}
	}
	// The server names a column after its expression, values included, so the first row's names serve for all.
	batch := c.current.RecordBatch()
	return []arrow.RecordBatch{array.NewRecordBatch(c.schema, batch.Columns(), batch.NumRows())}, nil
}

func haveOneType(a, b arrow.Field) bool {
	a.Name = b.Name
	return a.Equal(b)
}

func (c *chain) release() {
	c.current.Release()
	c.done()
}

// update runs the statement once for each bound row, and returns how many rows it has inserted, if that is known.
func (s *statement) update(ctx context.Context) (int64, error) {
	if err := s.checkQuery(); err != nil {
		return 0, err
	}
	insert, inserts := parseInsert(s.sql)
	var count int64
	run := func(sql string, parameters []client.Option) error {
		var written uint64
		options := append(s.queryOptions(), parameters...)
		if inserts {
			options = append(options, client.WithProgress(func(p client.Progress) { written = p.WrittenRows }))
		}
		err := s.conn.exec(ctx, sql, options...)
		count += int64(written)
		return err
	}
	var err error
	if rows := s.takeBound(); rows == nil {
		err = run(s.sql, nil)
	} else {
		defer rows.Release()
		if insert.values > 0 {
			return s.insertValues(ctx, insert, rows)
		}
		err = s.runEach(ctx, rows, run)
	}
	if err != nil || !inserts || !s.conn.countsExactly(ctx, insert, count) {
		return unknownCount, err
	}
	return count, nil
}

func (s *statement) runEach(
	ctx context.Context, rows array.RecordReader, run func(string, []client.Option) error,
) error {
	b, err := s.conn.newBinding(ctx, s.sql, rows.Schema())
	if err != nil {
		return err
	}
	next := b.over(rows)
	for done := 0; ; done++ {
		parameters, err := next()
		if parameters != nil {
			err = run(b.sql, parameters)
		}
		if err != nil && done > 0 {
			return fmt.Errorf("after the first %d rows of parameters were run: %w", done, err)
		}
		if err != nil || parameters == nil {
			return err
		}
	}
}

// resultSchema asks for the schema of the result. The parameters are those in the first row of batch, if there is one.
func (s *statement) resultSchema(
	ctx context.Context, bound *arrow.Schema, batch arrow.RecordBatch,
) (*arrow.Schema, error) {
	if !sqltext.OnlyReads(s.sql) {
		return arrow.NewSchema(nil, nil), nil
	}
	if bound == nil {
		bound = parameterSchema(s.sql)
	}
	b, err := s.conn.newBinding(ctx, s.sql, bound)
	if err != nil {
		return nil, err
	}
	parameters, err := b.sample(batch)
	if err != nil {
		return nil, err
	}
	if sqltext.IsSelect(b.sql) {
		sql := "DESCRIBE " + sqltext.Expression(b.sql)
		described, err := s.conn.rows(ctx, sql, append(s.settings(), parameters...)...)
		if err != nil {
			return nil, err
		}
		described = slices.DeleteFunc(described, func(r row) bool { return r["is_subcolumn"] == "1" })
		return s.conn.schemaOf(ctx, described, s.values[OptionPrefixSetting+"session_timezone"], s.overrides())
	}
	// SHOW and the like cannot be described, but are quick.
	result, err := s.conn.query(ctx, b.sql, append(s.queryOptions(), parameters...)...)
	if err != nil {
		return nil, err
	}
	defer result.Release()
	return result.Schema(), drain(result)
}

// schemaOf returns the schema of a result with these columns, each with a name and a type.
// An empty zone is the session's.
func (c *connection) schemaOf(
	ctx context.Context, described []row, zone string, overrides []typemap.Override,
) (_ *arrow.Schema, err error) {
	if zone == "" {
		zone, err = c.timeZone(ctx)
		if err != nil {
			return nil, err
		}
	}
	columns := make([]typemap.Column, len(described))
	for i, r := range described {
		columns[i].Name = r["name"]
		columns[i].Type, err = typemap.Parse(r["type"])
		if err != nil {
			return nil, &typemap.Error{Column: r["name"], Err: err}
		}
	}
	return typemap.Mapping{Zone: zone, Overrides: overrides}.Schema(columns)
}
