package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/arrowconv"
	"github.com/ch-arrow/charrow/cmd/internal/export"
	"github.com/ch-arrow/charrow/cmd/internal/formats"
	"github.com/ch-arrow/charrow/typemap"
)

// printTable escapes whatever in a cell could act on a terminal.
func (a *app) printTable(rows [][]string) error {
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			if quoted := strconv.QuoteToGraphic(cell); strings.ContainsFunc(cell, func(r rune) bool { return !unicode.IsGraphic(r) || r == unicode.ReplacementChar }) {
				row[i] = quoted
			}
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

func (a *app) schema(ctx context.Context, args []string) error {
	src, err := a.open(ctx, args, func(s *export.Source) (array.RecordReader, error) { return s.Head(ctx, 0) })
	if err != nil {
		return err
	}
	defer src.Release()
	rows := [][]string{{"NAME", "CLICKHOUSE", "ARROW"}}
	for _, field := range src.Schema().Fields() {
		t, err := typemap.Infer(field)
		if err != nil {
			return fmt.Errorf("column %q: %w", field.Name, err)
		}
		rows = append(rows, []string{field.Name, t.Text(), field.Type.String()})
	}
	return a.printTable(rows)
}

func (a *app) head(ctx context.Context, args []string) error {
	if a.headRows < 0 {
		return misusef("--rows cannot be negative")
	}
	a.read.Config.Mapping.Defaults = formats.Native.Defaults()
	src, err := a.open(ctx, args, func(s *export.Source) (array.RecordReader, error) { return s.Head(ctx, a.headRows) })
	if err != nil {
		return err
	}
	defer src.Release()
	if src.Schema().NumFields() == 0 {
		return nil
	}
	rows := [][]string{nil}
	for _, field := range src.Schema().Fields() {
		rows[0] = append(rows[0], field.Name)
	}
	for len(rows) <= a.headRows && src.Next() {
		batch := src.RecordBatch()
		batch = batch.NewSlice(0, min(batch.NumRows(), int64(a.headRows+1-len(rows))))
		columns, err := arrowconv.Text(batch)
		if batch.Release(); err != nil {
			return err
		}
		for i := range columns[0] {
			var row []string
			for _, texts := range columns {
				row = append(row, unquoted(texts[i]))
			}
			rows = append(rows, row)
		}
	}
	if err := src.Err(); err != nil {
		return err
	}
	return a.printTable(rows)
}

// unquoted drops the quotes of a string that reads the same without them.
func unquoted(json string) string {
	text, ok := strings.CutPrefix(json, `"`)
	if text = strings.TrimSuffix(text, `"`); !ok || text == "" || text == "null" || strings.Contains(text, `\`) || strings.TrimSpace(text) != text {
		return json
	}
	return text
}
