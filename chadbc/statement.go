package chadbc

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-adbc/go/adbc"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/internal/sqltext"
	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/typemap"
)

// statement is a query or an ingest, whichever was set last.
type statement struct {
	typedOptions
	conn   *connection
	sql    string
	values map[string]string // the options
	closed bool

	bound array.RecordReader // nil once it has been executed
	batch arrow.RecordBatch  // of bound, if it came from Bind
}

// unknownCount is ADBC's number of rows where there is none to tell.
const unknownCount = -1

var errStatementClosed = errorf(adbc.StatusInvalidState, "the statement is closed")

func (s *statement) Close() error {
	if s.closed {
		return errStatementClosed
	}
	s.bind(nil, nil)
	s.closed = !s.conn.forSQL // sqldriver closes a prepared statement with each of its results
	return nil
}

func (s *statement) SetOption(key, value string) error {
	if s.closed {
		return errStatementClosed
	}
	if err := checkOption(key, value); err != nil {
		return err
	}
	if key == adbc.OptionKeyIngestTargetTable {
		s.sql = ""
	}
	s.values[key] = value
	return nil
}

func checkOption(key, value string) error {
	valid := true
	switch key {
	case adbc.OptionKeyIngestTargetTable:
		valid = value != ""
	case adbc.OptionKeyIngestMode:
		valid = ingestModes[value] != nil
	case adbc.OptionValueIngestTemporary:
		valid = value == adbc.OptionValueEnabled || value == adbc.OptionValueDisabled
	case adbc.OptionValueIngestTargetCatalog:
		return checkCatalog(value)
	case adbc.OptionValueIngestTargetDBSchema, OptionKeyIngestEngine:
	default:
		if strings.HasPrefix(key, OptionPrefixOverride) {
			_, err := typemap.ParseOverride(key + "=" + value)
			valid = err == nil
		} else if !strings.HasPrefix(key, OptionPrefixSetting) {
			return unknownOption(key)
		}
	}
	if !valid {
		return badValue(key, value)
	}
	return nil
}

func (s *statement) GetOption(key string) (string, error) {
	if value, given := s.values[key]; given {
		return value, nil
	}
	return "", unreadableOption(key)
}

func (s *statement) settings() (options []client.Option) {
	for key, value := range s.values {
		if name, ok := strings.CutPrefix(key, OptionPrefixSetting); ok {
			options = append(options, client.WithSetting(name, value))
		}
	}
	return options
}

func (s *statement) overrides() (overrides []typemap.Override) {
	for _, key := range slices.Sorted(maps.Keys(s.values)) { // so that Decimal64 beats Decimal
		if name, ok := strings.CutPrefix(key, OptionPrefixOverride); ok {
			overrides = append(overrides, typemap.Override{Name: name, Form: s.values[key]})
		}
	}
	return overrides
}

func (s *statement) queryOptions() []client.Option {
	return append(s.settings(), client.WithNative(native.WithOverrides(s.overrides()...)))
}

func (s *statement) SetSqlQuery(sql string) error { //nolint:revive // ADBC's name
	if s.closed {
		return errStatementClosed
	}
	if sqltext.IsEmpty(sql) {
		return errorf(adbc.StatusInvalidArgument, "the query is empty")
	}
	s.sql = sql
	delete(s.values, adbc.OptionKeyIngestTargetTable)
	return nil
}

func (s *statement) SetSubstraitPlan([]byte) error {
	return errorf(adbc.StatusNotImplemented, "ClickHouse does not take Substrait plans")
}

func (s *statement) ExecutePartitions(context.Context) (*arrow.Schema, adbc.Partitions, int64, error) {
	return nil, adbc.Partitions{}, unknownCount, errNoPartitions
}

// Prepare has nothing to send, as ClickHouse keeps no prepared statements.
func (s *statement) Prepare(context.Context) error { return s.checkQuery() }

func (s *statement) checkQuery() error {
	if s.closed {
		return errStatementClosed
	}
	if s.sql == "" {
		return errorf(adbc.StatusInvalidState, "the statement has no query")
	}
	return nil
}

func (s *statement) isIngest() bool {
	return s.values[adbc.OptionKeyIngestTargetTable] != "" && !s.closed
}

func (s *statement) Bind(_ context.Context, batch arrow.RecordBatch) error {
	if s.closed {
		return errStatementClosed
	}
	if batch == nil {
		s.bind(nil, nil)
		return nil
	}
	s.bind(readerOf(batch), batch)
	return nil
}

func (s *statement) BindStream(_ context.Context, stream array.RecordReader) error {
	if s.closed {
		return errStatementClosed
	}
	if stream != nil {
		stream.Retain()
	}
	s.bind(stream, nil)
	return nil
}

// bind takes over a reference to rows.
func (s *statement) bind(rows array.RecordReader, batch arrow.RecordBatch) {
	if s.bound != nil {
		s.bound.Release()
	}
	s.bound, s.batch = rows, batch
}

// takeBound hands the bound rows, or nil, to the caller.
func (s *statement) takeBound() array.RecordReader {
	rows := s.bound
	s.bound, s.batch = nil, nil
	return rows
}

func (s *statement) GetParameterSchema() (*arrow.Schema, error) {
	if err := s.checkQuery(); err != nil {
		return nil, err
	}
	if s.conn.forSQL { // with a schema, sqldriver refuses even an int for an Int64
		return nil, errorf(adbc.StatusNotImplemented, "parameters have no schema under database/sql")
	}
	return parameterSchema(s.sql), nil
}

func (s *statement) ExecuteQuery(ctx context.Context) (array.RecordReader, int64, error) {
	if s.isIngest() || sqltext.StartsWith(s.sql, "INSERT") {
		count, err := s.ExecuteUpdate(ctx)
		if err != nil {
			return nil, unknownCount, err
		}
		return noRows(arrow.NewSchema(nil, nil)), count, nil
	}
	if err := s.checkQuery(); err != nil {
		return nil, unknownCount, err
	}
	result, err := s.query(ctx)
	if err == nil {
		result, err = s.conn.present(result)
	}
	if err != nil {
		return nil, unknownCount, describe(err)
	}
	return result, unknownCount, nil
}

func (s *statement) ExecuteUpdate(ctx context.Context) (count int64, err error) {
	if s.isIngest() {
		count, err = s.ingest(ctx)
	} else {
		count, err = s.update(ctx)
	}
	if err != nil {
		return unknownCount, describe(err)
	}
	return count, nil
}

// ExecuteSchema leaves what is bound for an execution.
func (s *statement) ExecuteSchema(ctx context.Context) (*arrow.Schema, error) {
	if err := s.checkQuery(); err != nil {
		return nil, err
	}
	var bound *arrow.Schema
	if s.bound != nil {
		bound = s.bound.Schema()
	}
	schema, err := s.resultSchema(ctx, bound, s.batch)
	return schema, describe(err)
}
