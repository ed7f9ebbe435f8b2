package export

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ch-arrow/charrow/internal/sqltext"
)

// Computed is a column that the server adds to the rows, for their files to be partitioned by.
type Computed struct{ Name, Expression string }

// ParseComputed reads "EXPRESSION AS name". Anything else is not a computed column.
func ParseComputed(text string) (c Computed, ok bool) {
	tokens := slices.Collect(sqltext.Outermost(text))
	if len(tokens) < 3 {
		return c, false
	}
	as, name := tokens[len(tokens)-2], tokens[len(tokens)-1]
	return Computed{name.Text, strings.TrimSpace(text[:as.Start])}, sqltext.Is(as, "AS") && name.Quote != '\''
}

// computedList continues a list of columns.
func (s *Source) computedList() (list string) {
	for _, c := range s.Computed {
		list += ", " + sqltext.Expression(c.Expression) + " AS " + sqltext.Name(c.Name)
	}
	return list
}

func (s *Source) computedNames() (names []string) {
	for _, c := range s.Computed {
		names = append(names, c.Name)
	}
	return names
}

// computedText is the same however the expressions are spaced.
func (s *Source) computedText() string { return strings.Join(sqltext.Lexemes(s.computedList()), " ") }

// checkComputed refuses a column that would change the rows, or put the same row in another place next time.
func (s *Source) checkComputed(ctx context.Context) error {
	if len(s.Computed) == 0 {
		return nil
	}
	taken, err := s.sourceNames(ctx)
	if err != nil {
		return err
	}
	for _, c := range s.Computed {
		for _, name := range append(aliasesIn(c.Expression), c.Name) {
			if slices.Contains(taken, name) || name == partitionID {
				return fmt.Errorf("the name %q would stand in for a column of the source; choose another", name)
			}
		}
		if err := s.checkRepeatable(ctx, c); err != nil {
			return fmt.Errorf("the expression for %q: %w", c.Name, err)
		}
	}
	return nil
}

// sourceNames returns all columns of the source, be they chosen or not.
func (s *Source) sourceNames(ctx context.Context) (names []string, _ error) {
	if s.Table != "" {
		described, err := s.describe(ctx)
		for _, c := range described {
			names = append(names, c.Name)
		}
		return names, err
	}
	rows, err := s.askRows(ctx, "DESCRIBE (SELECT *"+s.from()+")")
	for _, row := range rows {
		names = append(names, row.Named("name"))
	}
	return names, err
}

// placeOfRow are the virtual columns that tell where a MergeTree keeps a row for now.
var placeOfRow = []string{
	"_part", "_part_index", "_part_uuid", "_part_offset", "_part_starting_offset", "_part_data_version",
	"_part_granule_offset", "_block_number", "_block_offset", "_disk_name",
}

func (s *Source) checkRepeatable(ctx context.Context, c Computed) error {
	a := &audit{Source: s, tables: map[string]table{}}
	tree, err := a.explain(ctx, "SELECT "+sqltext.Expression(c.Expression)+s.from())
	if err != nil {
		return err
	}
	value := tree.section("PROJECTION")
	for n := range value.all() {
		if name := n.attribute("function_name"); name == "arrayJoin" || n.attribute("function_type") == "aggregate" {
			a.doubtf("it uses %s()", name)
		}
		if n.kind() == "QUERY" || n.kind() == "TABLE" {
			a.doubtf("it reads other rows")
		}
		if name := n.attribute("column_name"); s.facts.isMergeTree() && slices.Contains(placeOfRow, name) {
			a.doubtf("merges change %s", name)
		}
	}
	if err := a.tree(ctx, value); err != nil || a.doubt == "" {
		return err
	}
	return fmt.Errorf("it must give each row one value, and always the same, but %s", a.doubt)
}
