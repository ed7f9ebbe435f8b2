package chadbc

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/apache/arrow-adbc/go/adbc"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/sqltext"
	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/typemap"
)

// ingestion is one bulk ingest.
type ingestion struct {
	*statement
	rows      array.RecordReader
	table     sqltext.Table // with its database, unless it is temporary, so that neither kind stands in for the other
	temporary bool
}

var ingestModes = map[string]func(*ingestion, context.Context) (int64, error){
	adbc.OptionValueIngestModeCreate:       (*ingestion).create,
	adbc.OptionValueIngestModeAppend:       (*ingestion).append,
	adbc.OptionValueIngestModeCreateAppend: (*ingestion).createOrAppend,
	adbc.OptionValueIngestModeReplace:      (*ingestion).replace,
}

func (s *statement) ingest(ctx context.Context) (_ int64, err error) {
	in := &ingestion{
		statement: s,
		rows:      s.takeBound(),
		table:     sqltext.Table{Database: s.values[adbc.OptionValueIngestTargetDBSchema]},
		temporary: s.values[adbc.OptionValueIngestTemporary] == adbc.OptionValueEnabled,
	}
	if in.rows == nil {
		return 0, errorf(adbc.StatusInvalidState, "an ingest needs rows; give them to Bind or BindStream")
	}
	defer in.rows.Release()
	if in.temporary && in.table.Database != "" {
		return 0, errorf(adbc.StatusInvalidState, "a temporary table cannot have a database")
	}
	// This also finds a lost session before any row is taken.
	current, err := s.conn.value(ctx, "currentDatabase()")
	if err != nil {
		return 0, err
	}
	in.table.Name = s.values[adbc.OptionKeyIngestTargetTable]
	if !in.temporary {
		in.table.Database = cmp.Or(in.table.Database, current)
	}
	return ingestModes[s.values[adbc.OptionKeyIngestMode]](in, ctx)
}

func (in *ingestion) create(ctx context.Context) (int64, error) {
	count, err := in.fill(ctx, in.table)
	if codeOf(err) == codeTableExists { // ADBC's validation suite demands this status
		return 0, withStatus(adbc.StatusInternal, err)
	}
	return count, err
}

func (in *ingestion) append(ctx context.Context) (int64, error) {
	if in.temporary {
		found, err := in.exists(ctx)
		if err != nil {
			return 0, err
		}
		if !found {
			message := "there is no temporary table " + in.table.String()
			return 0, &client.Exception{Code: codeUnknownTable, Message: message}
		}
	}
	return in.insert(ctx, in.table, in.rows)
}

// createOrAppend asks first, so that it needs no right to create a table that is there.
func (in *ingestion) createOrAppend(ctx context.Context) (int64, error) {
	found, err := in.exists(ctx)
	if err == nil && !found {
		err = in.define(ctx, in.table)
	}
	if err != nil && codeOf(err) != codeTableExists {
		return 0, err
	}
	return in.insert(ctx, in.table, in.rows)
}

// replace fills a table of another name, so that the old one stays until every new row is stored.
func (in *ingestion) replace(ctx context.Context) (int64, error) {
	staging := sqltext.Table{Database: in.table.Database, Name: "chadbc_staging_" + rand.Text()}
	count, err := in.fill(ctx, staging)
	if err != nil {
		return 0, err
	}
	if in.temporary {
		return count, in.copyOver(ctx, staging)
	}
	found, err := in.exists(ctx)
	switch {
	case err != nil:
	case !found:
		err = in.run(ctx, "RENAME TABLE %s TO %s", staging, in.table)
	default:
		err = in.run(ctx, "EXCHANGE TABLES %s AND %s", staging, in.table)
	}
	if found && codeOf(err) == codeNotImplemented { // the database or its file system cannot do it in one step
		return count, in.renameOver(ctx, staging)
	}
	return count, in.drop(ctx, staging, err)
}

// renameOver drops nothing if it fails, as the old table may then be under its other name.
func (in *ingestion) renameOver(ctx context.Context, staging sqltext.Table) error {
	old := sqltext.Table{Database: staging.Database, Name: staging.Name + "_old"}
	if err := in.run(ctx, "RENAME TABLE %s TO %s, %s TO %s", in.table, old, staging, in.table); err != nil {
		return fmt.Errorf("%w; the new rows may be in %s, and the old ones in %s", err, staging, old)
	}
	return in.drop(ctx, old, nil)
}

// copyOver serves temporary tables, which cannot be renamed.
func (in *ingestion) copyOver(ctx context.Context, staging sqltext.Table) error {
	err := in.run(ctx, "DROP TEMPORARY TABLE IF EXISTS %s", in.table)
	if err == nil {
		err = in.define(ctx, in.table)
	}
	if err == nil {
		err = in.run(ctx, "INSERT INTO %s SELECT * FROM %s", in.table, staging)
	}
	if err != nil {
		return fmt.Errorf("%w; the new rows are in the temporary table %s", err, staging)
	}
	return in.drop(ctx, staging, nil)
}

// fill makes a table with all the rows, or leaves none.
func (in *ingestion) fill(ctx context.Context, table sqltext.Table) (int64, error) {
	if err := in.define(ctx, table); err != nil {
		return 0, err
	}
	insert := in.insert
	if in.conn.isStateful() {
		insert = in.insertWhatFits
	}
	count, err := insert(ctx, table, in.rows)
	if partial, ok := err.(*client.InsertError); ok { //nolint:errorlint // its rows go with the table
		err = partial.Err
	}
	if err != nil {
		return 0, in.drop(ctx, table, err)
	}
	return count, nil
}

// insertWhatFits ends the insert in good order before the first batch that fails, and then returns that failure.
// Breaking it off would end a session over TCP, and take its temporary tables along.
func (in *ingestion) insertWhatFits(ctx context.Context, table sqltext.Table, rows array.RecordReader) (int64, error) {
	trial, err := native.NewWriter(io.Discard, rows.Schema())
	if err != nil {
		return 0, err
	}
	var refusal error
	rows.Retain() // a cancelled insert may still be in its Next
	fitting := column.NewReader(rows.Schema(), func() ([]arrow.RecordBatch, error) {
		if !rows.Next() {
			refusal = rows.Err()
			return nil, nil
		}
		refusal = trial.Write(rows.RecordBatch())
		if refusal != nil {
			return nil, nil
		}
		rows.RecordBatch().Retain()
		return []arrow.RecordBatch{rows.RecordBatch()}, nil
	}, func() {
		_ = trial.Close() // it has nowhere to write
		rows.Release()
	})
	defer fitting.Release()
	count, err := in.insert(ctx, table, fitting)
	if err != nil {
		return 0, err
	}
	return count, refusal
}

// dropTime bounds dropping a table of ours, which is done even if the caller has cancelled.
const dropTime = 2 * time.Second

// drop drops a table, and returns cause with any failure of its own.
func (in *ingestion) drop(ctx context.Context, table sqltext.Table, cause error) error {
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), dropTime)
		defer cancel()
	}
	err := in.run(ctx, "DROP %s IF EXISTS %s", in.kind(), table)
	switch {
	case err == nil:
		return cause
	case cause == nil:
		return fmt.Errorf("every row is stored, but %s is left to be dropped: %w", table, err)
	}
	return fmt.Errorf("%w; %s is left to be dropped: %s", cause, table, err.Error())
}

func (in *ingestion) kind() string {
	if in.temporary {
		return "TEMPORARY TABLE"
	}
	return "TABLE"
}

func (in *ingestion) run(ctx context.Context, format string, args ...any) error {
	return in.conn.exec(ctx, fmt.Sprintf(format, args...), in.settings()...)
}

func (in *ingestion) exists(ctx context.Context) (bool, error) {
	rows, err := in.conn.rows(ctx, fmt.Sprintf("EXISTS %s %s", in.kind(), in.table))
	return slices.ContainsFunc(rows, func(r row) bool { return r["result"] == "1" }), err
}

// define creates a table for the rows.
func (in *ingestion) define(ctx context.Context, table sqltext.Table) error {
	var columns []typemap.Column
	for _, field := range in.rows.Schema().Fields() {
		t, err := typemap.Infer(field)
		if err != nil {
			return &typemap.Error{Column: field.Name, Err: err}
		}
		columns = append(columns, typemap.Column{Name: field.Name, Type: t})
	}
	engine := "MergeTree ORDER BY tuple()"
	if in.temporary {
		engine = "Memory"
	}
	var options []client.Option
	for setting, value := range sqltext.SettingsToCreate(columns) {
		options = append(options, client.WithSetting(setting, value))
	}
	engine = cmp.Or(in.values[OptionKeyIngestEngine], engine)
	sql := fmt.Sprintf("CREATE %s %s (%s) ENGINE = %s", in.kind(), table, sqltext.Columns(columns), engine)
	return in.conn.exec(ctx, sql, append(options, in.settings()...)...)
}
