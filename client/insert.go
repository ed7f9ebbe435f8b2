package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/layout"
	"github.com/ch-arrow/charrow/internal/sqltext"
	"github.com/ch-arrow/charrow/internal/stream"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/typemap"
)

// InsertError is the failure of an insert. ClickHouse commits an insert block by
// block, so any of the first RowsSent rows may be in the table; none after them is.
type InsertError struct {
	RowsSent int64
	Err      error
}

func (e *InsertError) Error() string {
	if e.RowsSent == 0 {
		return e.Err.Error() + "; nothing was written"
	}
	return fmt.Sprintf("%v; up to %d rows may already have been written, and inserting them again would repeat them", e.Err, e.RowsSent)
}

func (e *InsertError) Unwrap() error { return e.Err }

// blockSink writes batches as a protocol's blocks.
type blockSink struct {
	*stream.Sink
	writeBlock func(rows *column.Column)
}

type openSink func(schema *arrow.Schema, target []typemap.Column) (*blockSink, error)

func (r *request) newSink(dst io.Writer, schema *arrow.Schema, target []typemap.Column, revision int, compress bool) (*stream.Sink, error) {
	config, err := r.config("", revision)
	if err != nil {
		return nil, err
	}
	if config.Structure = target; compress {
		config.Frames = wire.LZ4
	}
	return config.NewSink(dst, schema)
}

// Insert writes the batches of src to a table, whose name is spelled as in SQL,
// and returns how many rows they had.
//
// Columns match by name, and are cast to the table's types here, with checks.
// Those that src lacks get their DEFAULT. Nothing is retried. Any error is an [*InsertError].
func (c *Client) Insert(ctx context.Context, table string, src array.RecordReader, options ...Option) (int64, error) {
	in := &insertion{src: src}
	if err := c.insert(ctx, table, in, options); err != nil {
		return 0, &InsertError{in.rowsSent, err}
	}
	return in.rowsSent, nil
}

func (c *Client) insert(ctx context.Context, table string, in *insertion, options []Option) error {
	name, err := sqltext.ParseTable(table)
	if err != nil {
		return err
	}
	columns, zone, err := c.describeTable(ctx, name, options)
	if err != nil {
		return err
	}
	r := c.newRequest("", options)
	r.format = slices.Insert(r.format, 0, native.WithTimeZone(zone))
	if err := in.match(columns, r.notify); err != nil {
		return err
	}
	r.sql = in.statement(name)
	if _, err := c.applyProfile(ctx, r); err != nil {
		return err
	}
	// A schema that cannot be cast is refused before the server hears of the insert.
	if _, err := r.newSink(io.Discard, in.schema, in.target, 0, false); err != nil {
		return err
	}
	return c.transport.insert(ctx, r, func(open openSink) error { return in.send(ctx, open) })
}

// insertion is the batches of one insert.
type insertion struct {
	src      array.RecordReader
	kept     []int // the fields of src that are sent
	schema   *arrow.Schema
	declared []typemap.Column // as the table has them
	target   []typemap.Column // as they are sent
	rowsSent int64
}

func (in *insertion) match(table []TableColumn, skipped func(string)) error {
	var fields []arrow.Field
	for i, field := range in.src.Schema().Fields() {
		at := slices.IndexFunc(table, func(c TableColumn) bool { return c.Name == field.Name })
		switch {
		case at < 0:
			hint := "rename or drop it"
			if at = slices.IndexFunc(table, func(c TableColumn) bool { return strings.EqualFold(c.Name, field.Name) }); at >= 0 {
				hint = fmt.Sprintf("names are case-sensitive, and it has %q", table[at].Name)
			}
			return wire.InColumn(field.Name, errors.New("the table has no such column; "+hint))
		case table[at].Default != "MATERIALIZED" && table[at].Default != "ALIAS":
			sent := typemap.Column{Name: field.Name, Type: layout.Carrier(table[at].Type)}
			in.kept, fields = append(in.kept, i), append(fields, field)
			in.declared, in.target = append(in.declared, table[at].Column), append(in.target, sent)
		case skipped == nil:
			return wire.InColumn(field.Name, fmt.Errorf("the table computes it (%s); drop it", table[at].Default))
		default:
			skipped(field.Name)
		}
	}
	in.schema = arrow.NewSchema(fields, nil)
	return nil
}

// statement has the server cast the states that are sent as strings.
func (in *insertion) statement(table sqltext.Table) string {
	names, values := make([]string, len(in.target)), make([]string, len(in.target))
	for i, c := range in.declared {
		if names[i], values[i] = sqltext.Name(c.Name), sqltext.Name(c.Name); c.Type != in.target[i].Type {
			values[i] = fmt.Sprintf("CAST(%s, %s)", names[i], sqltext.String(c.Type.String()))
		}
	}
	statement := fmt.Sprintf("INSERT INTO %s (%s)", table, strings.Join(names, ", "))
	if slices.Equal(names, values) {
		return statement
	}
	return fmt.Sprintf("%s SELECT %s FROM input(%s)", statement, strings.Join(values, ", "), sqltext.String(sqltext.Columns(in.target)))
}

func (in *insertion) send(ctx context.Context, open openSink) error {
	sink, err := open(in.schema, in.target)
	if err != nil {
		return err
	}
	for ctx.Err() == nil && in.src.Next() {
		if err := in.sendBatch(sink, in.src.RecordBatch()); err != nil {
			return err
		}
	}
	if err := cmp.Or(ctx.Err(), in.src.Err()); err != nil {
		return err
	}
	return sink.Close(func() {})
}

func (in *insertion) sendBatch(sink *blockSink, batch arrow.RecordBatch) error {
	if len(in.kept) < in.src.Schema().NumFields() {
		arrays := make([]arrow.Array, len(in.kept))
		for i, at := range in.kept {
			arrays[i] = batch.Column(at)
		}
		batch = array.NewRecordBatch(in.schema, arrays, batch.NumRows())
		defer batch.Release()
	}
	return sink.Write(batch, func(rows *column.Column) {
		in.rowsSent += int64(rows.Len)
		sink.writeBlock(rows)
	})
}
