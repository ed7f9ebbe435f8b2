package export

import (
	"context"
	"fmt"

	"github.com/ch-arrow/charrow/cmd/internal/definition"
	"github.com/ch-arrow/charrow/internal/lake"
)

// Definition returns that of the table. It is nil for a query, and for a user who may not see it.
func (s *Source) Definition(ctx context.Context) (*lake.Table, error) {
	if s.facts.engine == "" {
		return nil, nil
	}
	statement, err := s.createStatement(ctx)
	if err != nil || statement == "" {
		return nil, err
	}
	table, err := definition.Parse(statement, s.facts.engine)
	if err != nil && s.Notify != nil {
		s.Notify(fmt.Sprintf("the table's definition is not stored with its rows, as %v", err))
	}
	return table, nil
}

// createStatement returns the table's, which need not be UTF-8, or "" if the server refuses to tell.
func (s *Source) createStatement(ctx context.Context) (string, error) {
	return s.askValue(ctx, "SELECT create_table_query FROM system.tables WHERE "+isTable(s.facts.Table))
}
