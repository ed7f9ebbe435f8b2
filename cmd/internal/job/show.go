package job

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/arrowconv"
	"github.com/ch-arrow/charrow/cmd/internal/export"
	"github.com/ch-arrow/charrow/cmd/internal/formats"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

// printTable escapes whatever in a cell could act on a terminal.
func (j *Job) printTable(rows [][]string) error {
	unsafe := func(r rune) bool { return !unicode.IsGraphic(r) || r == unicode.ReplacementChar }
	table := tabwriter.NewWriter(j.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			if strings.ContainsFunc(cell, unsafe) {
				row[i] = strconv.QuoteToGraphic(cell)
			}
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

// openHead returns a reader of at least the first n rows.
func (j *Job) openHead(ctx context.Context, n int) (array.RecordReader, error) {
	if err := j.CheckSource(); err != nil {
		return nil, err
	}
	j.glance = true
	return j.open(ctx, func(ctx context.Context, s *export.Source) (array.RecordReader, error) {
		return s.Head(ctx, n)
	})
}

// Schema shows the columns of the source.
func (j *Job) Schema(ctx context.Context) error {
	src, err := j.openHead(ctx, 0)
	if err != nil {
		return err
	}
	defer src.Release()
	rows := [][]string{{"NAME", "CLICKHOUSE", "ARROW"}}
	for _, field := range src.Schema().Fields() {
		t, err := typemap.Infer(field)
		if err != nil {
			return wire.InColumn(field.Name, err)
		}
		rows = append(rows, []string{field.Name, t.Text(), field.Type.String()})
	}
	return j.printTable(rows)
}

// Head shows the first rows of the source.
func (j *Job) Head(ctx context.Context) error {
	if j.HeadRows < 0 {
		return Misusef("--rows cannot be negative")
	}
	j.Config.Mapping.Defaults = formats.Native.Defaults() // they refuse no value
	src, err := j.openHead(ctx, j.HeadRows)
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
	for len(rows) <= j.HeadRows && src.Next() {
		rows, err = appendRows(rows, src.RecordBatch(), j.HeadRows+1-len(rows))
		if err != nil {
			return err
		}
	}
	if err := src.Err(); err != nil {
		return err
	}
	return j.printTable(rows)
}

func appendRows(rows [][]string, batch arrow.RecordBatch, most int) ([][]string, error) {
	batch = batch.NewSlice(0, min(batch.NumRows(), int64(most)))
	defer batch.Release()
	columns, err := arrowconv.Text(batch)
	if err != nil {
		return nil, err
	}
	for i := range columns[0] {
		var row []string
		for _, texts := range columns {
			row = append(row, unquoted(texts[i]))
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// unquoted drops the quotes of a string that reads the same without them.
func unquoted(json string) string {
	text, isString := strings.CutPrefix(json, `"`)
	text = strings.TrimSuffix(text, `"`)
	if !isString || text == "" || text == "null" || strings.Contains(text, `\`) || strings.TrimSpace(text) != text {
		return json
	}
	return text
}
