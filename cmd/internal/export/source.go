// Package export reads a table or a query from a server, whole or in units, and loads a table.
package export

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/layout"
	"github.com/ch-arrow/charrow/internal/sqltext"
	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/typemap"
)

// Selection is the rows to read: a Query, or a Table with the fields after it.
type Selection struct {
	Query   string
	Table   string
	Columns []string
	Where   string
	Final   bool
	// Key is an expression whose ranges split the rows.
	Key        string
	Parameters map[string]string
	Settings   map[string]string
}

// Source is a Selection on a server.
type Source struct {
	Selection
	client  *client.Client
	options []client.Option
	format  []native.Option

	table   sqltext.Table
	columns []typemap.Column
	facts   tableFacts
}

// tableFacts are what system.tables knows. All are zero for a query.
type tableFacts struct {
	uuid, engine, partitionKey, primaryKey string
	rows, bytes                            int64 // bytes are uncompressed
}

// Options returns the parameters and settings of s.
func (s Selection) Options() (options []client.Option) {
	for name, text := range s.Parameters {
		options = append(options, client.WithParameter(name, text))
	}
	for name, value := range s.Settings {
		options = append(options, client.WithSetting(name, value))
	}
	return options
}

// NewSource looks a table up. format has the options for the batches.
func NewSource(ctx context.Context, c *client.Client, selection Selection, format []native.Option) (_ *Source, err error) {
	s := &Source{Selection: selection, client: c, options: selection.Options(), format: format}
	if s.Query = sqltext.Statement(s.Query); s.Table == "" {
		return s, nil
	}
	if s.table, err = sqltext.ParseTable(s.Table); err != nil {
		return nil, err
	}
	described, err := c.Describe(ctx, s.Table, s.options...)
	if err != nil {
		return nil, err
	}
	for _, name := range s.Columns {
		name = strings.Trim(strings.TrimSpace(name), "`")
		at := slices.IndexFunc(described, func(c client.TableColumn) bool { return c.Name == name })
		if at < 0 {
			return nil, fmt.Errorf("the table has no column %q; for expressions, use --query", name)
		}
		s.columns = append(s.columns, described[at].Column)
	}
	for _, c := range described {
		if s.Columns == nil && c.Default != "ALIAS" && c.Default != "EPHEMERAL" {
			s.columns = append(s.columns, c.Column)
		}
	}
	return s, s.lookUp(ctx)
}

func (s *Source) lookUp(ctx context.Context) error {
	database := "currentDatabase()"
	if s.table.Database != "" {
		database = sqltext.String(s.table.Database)
	}
	rows, err := s.texts(ctx, fmt.Sprintf("SELECT toString(uuid), engine, partition_key, primary_key, total_rows, total_bytes_uncompressed "+
		"FROM system.tables WHERE database = %s AND name = %s", database, sqltext.String(s.table.Name)))
	if _, refused := errors.AsType[*client.Exception](err); refused || len(rows) == 0 && err == nil {
		return nil // the facts only make plans and estimates better
	} else if err != nil {
		return err
	}
	row := rows[0]
	s.facts = tableFacts{uuid: row[0], engine: row[1], partitionKey: row[2], primaryKey: row[3]}
	s.facts.rows, _ = strconv.ParseInt(row[4], 10, 64) // NULL is unknown
	s.facts.bytes, _ = strconv.ParseInt(row[5], 10, 64)
	return nil
}

// texts returns the rows of a small result.
func (s *Source) texts(ctx context.Context, sql string) (rows [][]string, _ error) {
	result, err := s.client.Query(ctx, sql, s.options...)
	if err != nil {
		return nil, err
	}
	defer result.Release()
	for result.Next() {
		for i := range int(result.RecordBatch().NumRows()) {
			var row []string
			for _, values := range result.RecordBatch().Columns() {
				row = append(row, values.ValueStr(i))
			}
			rows = append(rows, row)
		}
	}
	return rows, result.Err()
}

// Rows returns how many rows to expect, or 0 if that is not known.
func (s *Source) Rows() int64 {
	if s.Where != "" {
		return 0
	}
	return s.facts.rows
}

// from returns the FROM and WHERE clauses.
func (s *Source) from(conditions ...string) string {
	from := " FROM (" + s.Query + "\n)"
	if s.Table != "" {
		from = " FROM " + s.table.String()
	}
	if s.Final {
		from += " FINAL"
	}
	if s.Where != "" {
		conditions = append(conditions, sqltext.Expression(s.Where))
	}
	if len(conditions) > 0 {
		from += " WHERE " + strings.Join(conditions, " AND ")
	}
	return from
}

// sql has the server cast the states that no format can delimit to strings.
func (s *Source) sql(conditions []string, limit string) string {
	if s.Table == "" && conditions == nil && (limit == "" || !selectStatement.MatchString(s.Query)) {
		return s.Query
	} else if s.Table == "" {
		return "SELECT *" + s.from(conditions...) + limit
	}
	names, values := make([]string, len(s.columns)), make([]string, len(s.columns))
	for i, c := range s.columns {
		names[i], values[i] = sqltext.Name(c.Name), sqltext.Name(c.Name)
		if carrier := layout.Carrier(c.Type); carrier != c.Type {
			values[i] = fmt.Sprintf("CAST(%s, %s) AS %s", names[i], sqltext.String(carrier.String()), names[i])
		}
	}
	sql := "SELECT " + strings.Join(names, ", ") + s.from(conditions...) + limit
	if slices.Equal(names, values) {
		return sql
	}
	return "SELECT " + strings.Join(values, ", ") + " FROM (" + sql + ")"
}

var selectStatement = regexp.MustCompile(`(?is)^(\s|--[^\n]*\n|/\*.*?\*/)*(SELECT|WITH|FROM|\()`)

// Open returns all rows. More options may be given.
func (s *Source) Open(ctx context.Context, options ...client.Option) (array.RecordReader, error) {
	return s.open(ctx, s.sql(nil, ""), options...)
}

// Head returns at least the first n rows.
func (s *Source) Head(ctx context.Context, n int) (array.RecordReader, error) {
	if s.Table == "" && n > 0 { // as a subquery, it could lose its order
		return s.Open(ctx)
	}
	return s.open(ctx, s.sql(nil, " LIMIT "+strconv.Itoa(n)))
}

func (s *Source) open(ctx context.Context, sql string, options ...client.Option) (array.RecordReader, error) {
	format := slices.Clone(s.format)
	var carried []int
	for i, c := range s.columns {
		if layout.Carrier(c.Type) != c.Type {
			format, carried = append(format, native.WithOverrides(typemap.Override{Name: c.Name, Form: "bytes"})), append(carried, i)
		}
	}
	result, err := s.client.Query(ctx, sql, slices.Concat(s.options, options, []client.Option{client.WithNative(format...)})...)
	if err != nil || carried == nil {
		return result, err
	}
	fields := result.Schema().Fields()
	for _, i := range carried {
		origin, _ := typemap.OriginOf(fields[i])
		if origin.Type = s.columns[i].Type; !origin.Fits(fields[i].Type) { // it has no strings of its own for the override
			origin.Overrides = slices.DeleteFunc(origin.Overrides, func(o typemap.Override) bool { return o.Name == "" && o.Form == "bytes" })
		}
		fields[i] = origin.Record(fields[i])
	}
	schema := arrow.NewSchema(fields, nil)
	return column.NewReader(schema, func() ([]arrow.RecordBatch, error) {
		if !result.Next() {
			return nil, result.Err()
		}
		return []arrow.RecordBatch{array.NewRecordBatch(schema, result.RecordBatch().Columns(), result.RecordBatch().NumRows())}, nil
	}, result.Release), nil
}

// FitBlocks asks the server for blocks of about size bytes, if its own might be larger.
// Otherwise it sends no setting, which a read-only user may not change.
func (s *Source) FitBlocks(ctx context.Context, size int) {
	const defaultBlockRows = 65409
	rowSize := 0
	if s.facts.rows > 0 {
		rowSize = int(s.facts.bytes / s.facts.rows)
	}
	if rowSize == 0 && (s.Table != "" || selectStatement.MatchString(s.Query)) {
		if empty, err := s.Head(ctx, 0); err == nil { // the query itself will report any fault
			rowSize = guessRowSize(empty.Schema().Fields())
			empty.Release()
		}
	}
	if _, given := s.Settings["max_block_size"]; !given && rowSize > size/defaultBlockRows {
		s.options = append(s.options, client.WithSetting("max_block_size", strconv.Itoa(1+size/rowSize)))
	}
}

func guessRowSize(fields []arrow.Field) (size int) {
	for _, field := range fields {
		if fixed, ok := column.Storage(field.Type).(arrow.FixedWidthDataType); ok {
			size += fixed.Bytes()
		} else {
			size += 64
		}
	}
	return size
}
