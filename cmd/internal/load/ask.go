package load

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/internal/sqltext"
	"github.com/ch-arrow/charrow/internal/textrows"
)

// ClickHouse's codes.
const (
	codeTableExists      = 57
	codeUnknownTable     = 60
	codeSyntax           = 62
	codeUnknownDatabase  = 81
	codeReadOnly         = 164
	codeQueryIsRunning   = 216
	codeInvalidPartition = 248
	codeTooLargeToDrop   = 359
	codeConstraint       = 469
	codeAccessDenied     = 497
)

func hasCode(err error, codes ...int) bool {
	exception, ok := errors.AsType[*client.Exception](err)
	return ok && slices.Contains(codes, exception.Code)
}

func (l *loader) exec(ctx context.Context, sql string, options ...client.Option) error {
	return l.client.Exec(ctx, sql, append(slices.Concat(l.Client, options), client.WithNative(textrows.AnyBytes))...)
}

// distorting are settings for the user's own queries, which ours turn off.
var distorting = []string{
	"use_query_cache", "force_primary_key", "force_index_by_date", "limit", "offset", "final",
	"empty_result_for_aggregation_by_empty_set",
}

// ask returns the rows of a small result as text. They are fresh, and all of them, whatever the settings of the load.
func (l *loader) ask(ctx context.Context, sql string, options ...client.Option) (rows [][]string, _ error) {
	options = append(slices.Concat(l.Client, options), client.WithNative(textrows.AnyBytes))
	for _, name := range distorting {
		if l.profile.Value(name) != "" && l.profile.Allows(name) {
			options = append(options, client.WithSetting(name, "0"))
		}
	}
	result, err := l.client.Query(ctx, sql, options...)
	if err != nil {
		return nil, err
	}
	read, err := textrows.Read(result)
	for _, row := range read {
		rows = append(rows, row.Values)
	}
	return rows, err
}

// inSystemTables returns the condition that finds a table there.
func inSystemTables(t sqltext.Table) string {
	database := "currentDatabase()"
	if t.Database != "" {
		database = sqltext.String(t.Database)
	}
	return "database = " + database + " AND name = " + sqltext.String(t.Name)
}

// arrayOf returns a literal.
func arrayOf(texts []string) string {
	literals := make([]string, len(texts))
	for i, text := range texts {
		literals[i] = sqltext.String(text)
	}
	return "[" + strings.Join(literals, ", ") + "]"
}
