package chadbc

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/ch-arrow/charrow/internal/sqltext"
	"github.com/ch-arrow/charrow/typemap"
)

// cell is one value in the rows of INSERT ... VALUES.
type cell struct {
	start, end int // in the SQL
	place      int // in its row
}

// findCells returns those of an INSERT, in their order.
//
//	VALUES (?, f(1, ?)), (NULL, [?])        has four, at the places 0, 1, 0 and 1
func findCells(sql string) (cells []cell) {
	if !sqltext.StartsWith(sql, "INSERT") {
		return nil
	}
	var depth int
	var inRows bool
	var current cell
	for t := range typemap.Tokens(sql) {
		switch {
		case !inRows && sqltext.Is(t, "SELECT"):
			return nil
		case depth == 0 && sqltext.Is(t, "VALUES"):
			inRows = true
		case depth == 0 || !inRows:
			current = cell{}
		case depth == 1 && (sqltext.Is(t, ",") || sqltext.Is(t, ")")):
			cells = append(cells, current)
			current = cell{place: current.place + 1}
		default:
			current.start, current.end = cmp.Or(current.start, t.Start), t.End
		}
		switch {
		case sqltext.Is(t, "("), sqltext.Is(t, "["), sqltext.Is(t, "{"):
			depth++
		case sqltext.Is(t, ")"), sqltext.Is(t, "]"), sqltext.Is(t, "}"):
			depth--
		}
	}
	return cells
}

// asExpressions puts each cell that has a {name:Type} into identity().
// The server first tries a cell as a literal, and for a Dynamic it would store the placeholder's own text.
func asExpressions(sql string) string {
	var rewritten strings.Builder
	copied := 0
	for _, c := range findCells(sql) {
		if text := sql[c.start:c.end]; len(findPlaceholders(text)) > 0 {
			rewritten.WriteString(sql[copied:c.start] + "identity(" + text + ")")
			copied = c.end
		}
	}
	return rewritten.String() + sql[copied:]
}

// cellTypes returns the type of its column for each ? that is a whole cell, by where it stands.
// With the type of its field, the server would wrap a value that does not fit the column.
func (c *connection) cellTypes(ctx context.Context, sql string) (map[int]*typemap.Type, error) {
	insert, ok := parseInsert(sql)
	if !ok || insert.hasMatcher {
		return nil, nil
	}
	cells := slices.DeleteFunc(findCells(sql), func(c cell) bool { return sql[c.start:c.end] != "?" })
	if len(cells) == 0 {
		return nil, nil
	}
	described, err := c.columnsOf(ctx, insert.table)
	if err != nil {
		return nil, err
	}
	byName := map[string]*typemap.Type{}
	for _, r := range described {
		t, err := typemap.Parse(r["type"])
		if err != nil || contains(t, lacksLiteral) { // the server casts to it
			continue
		}
		byName[r["name"]] = core(t)
		if t.Underlying().HoldsNull() {
			byName[r["name"]] = core(t).OrNull()
		}
	}
	names, types := insert.namesIn(described), map[int]*typemap.Type{}
	for _, cell := range cells {
		if cell.place < len(names) {
			types[cell.start] = byName[names[cell.place]]
		}
	}
	return types, nil
}
