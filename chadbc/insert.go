package chadbc

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/arrow-adbc/go/adbc"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/sqltext"
	"github.com/ch-arrow/charrow/typemap"
)

// insertInto is what we know of an INSERT.
type insertInto struct {
	table   sqltext.Table
	columns []string // nil for all
	values  int      // if it is VALUES (?, ?) and no more, how many there are
	// hasMatcher means that it chooses its columns in a way that we do not follow, such as * EXCEPT.
	hasMatcher bool
}

// The shape of a statement has a character for each token: n for a name, v for VALUES, or its symbol.
var (
	targetShape = regexp.MustCompile(`^n(\.n)?`)
	listShape   = regexp.MustCompile(`^\([nv]([,.][nv])*\)`)
	valuesShape = regexp.MustCompile(`^v\(\?(,\?)*\);*$`)
)

// maxInsertTokens stops the search in an INSERT that has its rows in the SQL. It allows for 25,000 columns.
const maxInsertTokens = 100_000

// parseInsert reports whether sql is an INSERT into a table with a plain name.
func parseInsert(sql string) (insert insertInto, ok bool) {
	intoFunction := sqltext.StartsWith(sql, "INSERT INTO FUNCTION", "INSERT INTO TABLE FUNCTION")
	if intoFunction || !sqltext.StartsWith(sql, "INSERT INTO") {
		return insert, false
	}
	var tokens []typemap.Token
	for t := range typemap.Tokens(sql) {
		tokens = append(tokens, t)
		if t.Quote == '\'' || len(tokens) == maxInsertTokens {
			break
		}
	}
	tokens = tokens[2:]
	if sqltext.StartsWith(sql, "INSERT INTO TABLE") {
		tokens = tokens[1:]
	}
	shape := make([]byte, len(tokens))
	for i, t := range tokens {
		shape[i] = shapeOf(t)
	}
	length := len(targetShape.Find(shape))
	if length == 0 || length < len(shape) && shape[length] == '.' {
		return insert, false
	}
	insert.table.Name = tokens[length-1].Text
	if length > 1 {
		insert.table.Database = tokens[0].Text
	}
	list := listShape.Find(shape[length:])
	for i := 1; i < len(list); i += 2 {
		name := tokens[length+i].Text
		if list[i-1] == '.' { // a column of a Nested
			insert.columns[len(insert.columns)-1] += "." + name
		} else {
			insert.columns = append(insert.columns, name)
		}
	}
	rest := string(shape[length+len(list):])
	insert.hasMatcher = strings.HasPrefix(rest, "(")
	if valuesShape.MatchString(rest) {
		insert.values = strings.Count(rest, "?")
	}
	return insert, true
}

// namesIn returns the columns that the insert fills, in a table that has those described.
func (insert insertInto) namesIn(described []row) (names []string) {
	if insert.columns != nil {
		return insert.columns
	}
	for _, c := range described {
		if c["default_kind"] == "" || c["default_kind"] == "DEFAULT" {
			names = append(names, c["name"])
		}
	}
	return names
}

func shapeOf(t typemap.Token) byte {
	switch {
	case t.Quote == '\'':
		return '\''
	case sqltext.Is(t, "VALUES"):
		return 'v'
	case t.Quote == 0 && len(t.Text) == 1 && strings.Contains("(),.;?*{", t.Text):
		return t.Text[0]
	}
	return 'n'
}

// insertValues sends all the rows of INSERT ... VALUES (?, ?) as blocks, in one statement, with checked casts.
// Row by row, each would make a part of its own, and the server would wrap a value that does not fit.
func (s *statement) insertValues(ctx context.Context, insert insertInto, rows array.RecordReader) (int64, error) {
	described, err := s.conn.columnsOf(ctx, insert.table)
	if err != nil {
		return 0, err
	}
	names := insert.namesIn(described)
	fields := rows.Schema().Fields()
	if len(fields) != insert.values || len(names) != insert.values {
		return 0, errorf(adbc.StatusInvalidArgument, "the INSERT has %d columns and %d parameters, and %d are bound",
			len(names), insert.values, len(fields))
	}
	for i := range fields {
		fields[i].Name = names[i]
	}
	schema := arrow.NewSchema(fields, nil)
	rows.Retain() // a cancelled insert may still be in its Next
	renamed := column.NewReader(schema, func() ([]arrow.RecordBatch, error) {
		if !rows.Next() {
			return nil, rows.Err()
		}
		batch := rows.RecordBatch()
		return []arrow.RecordBatch{array.NewRecordBatch(schema, batch.Columns(), batch.NumRows())}, nil
	}, rows.Release)
	defer renamed.Release()
	return s.insert(ctx, insert.table, renamed)
}

func (s *statement) insert(ctx context.Context, table sqltext.Table, rows array.RecordReader) (count int64, err error) {
	err = s.conn.use(ctx, func(session *client.Session) error {
		count, err = session.Insert(ctx, table.String(), rows, s.settings()...)
		return err
	})
	return count, err
}

// countsExactly reports whether the server's count of written rows is that of the rows of an insert.
// It also counts what materialized views write, and may count nothing for rows that it has queued.
func (c *connection) countsExactly(ctx context.Context, insert insertInto, count int64) bool {
	if count == 0 {
		return false
	}
	tables, err := c.rows(ctx, "SELECT engine, length(dependencies_table) AS views FROM system.tables WHERE "+
		isTable(insert.table, "name"))
	mayPassOn := func(table row) bool {
		return table["views"] != "0" || slices.Contains(forwardingEngines, table["engine"])
	}
	return err == nil && len(tables) > 0 && !slices.ContainsFunc(tables, mayPassOn)
}

// forwardingEngines write to other tables.
var forwardingEngines = []string{"Distributed", "Buffer", "Alias", "MaterializedView"}
