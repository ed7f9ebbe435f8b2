// Package inspect describes Parquet files from their footers.
package inspect

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/ch-arrow/charrow/cmd/internal/formats"
	"github.com/ch-arrow/charrow/internal/parquetfile"
)

// Report describes some files as a whole. Its JSON is what the command prints.
type Report struct {
	Rows      int64    `json:"rows"`
	RowGroups int      `json:"row_groups"`
	Bytes     int64    `json:"bytes"`
	Columns   []Column `json:"columns"`
	Files     []File   `json:"files"`
}

// Column is a leaf column, over all files that have it with one type.
type Column struct {
	Path              string   `json:"path"`
	Type              string   `json:"type"`
	Bytes             int64    `json:"bytes"`
	UncompressedBytes int64    `json:"uncompressed_bytes"`
	Compression       []string `json:"compression"`
	Encodings         []string `json:"encodings"`
	Values            int64    `json:"values"`
	Nulls             int64    `json:"nulls"`
	// Min and Max are nil unless every row group that has values has bounds.
	Min *string `json:"min"`
	Max *string `json:"max"`
}

// File is one of the files.
type File struct {
	Name      string  `json:"name"`
	Rows      int64   `json:"rows"`
	GroupRows []int64 `json:"row_group_rows"`
	Bytes     int64   `json:"bytes"`
	CreatedBy string  `json:"created_by"`
}

// Files reads the footer of each file. One in another format is an error.
func Files(files []formats.File, o formats.ReadOptions) (*Report, error) {
	r := &Report{}
	var survey parquetfile.Survey
	for _, file := range files {
		err := formats.InAnyOrder(file, formats.Parquet, o, func(src io.ReaderAt, size int64) error {
			found, err := survey.Add(src, size, o.Config.Layout.Limits)
			r.Files = append(r.Files, File{file.Name, found.Rows, found.GroupRows, size, found.CreatedBy})
			r.Rows += found.Rows
			r.RowGroups += len(found.GroupRows)
			r.Bytes += size
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	for _, c := range survey.Columns {
		column := Column{
			Path: c.Path, Type: c.Type, Bytes: c.Size, UncompressedBytes: c.Uncompressed,
			Values: c.Values, Nulls: c.Nulls,
			Compression: append([]string{}, c.Codecs...), Encodings: append([]string{}, c.Encodings...),
		}
		if low, high, known := c.Range(); known {
			column.Min, column.Max = &low, &high
		}
		r.Columns = append(r.Columns, column)
	}
	return r, nil
}

// Totals returns a line such as "3 files, 5 row groups, 1000 rows, 8811 bytes".
func (r *Report) Totals() string {
	return strings.Join([]string{
		count(int64(len(r.Files)), "file"), count(int64(r.RowGroups), "row group"),
		count(r.Rows, "row"), count(r.Bytes, "byte"),
	}, ", ")
}

func count(n int64, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

// Table returns a heading and a row for each column. The cells are text from the files, and are not escaped.
func (r *Report) Table() [][]string {
	rows := [][]string{{"COLUMN", "TYPE", "BYTES", "SHARE", "COMPRESSION", "ENCODING", "NULLS", "MIN", "MAX"}}
	for _, c := range r.Columns {
		rows = append(rows, []string{
			c.Path, c.Type, strconv.FormatInt(c.Bytes, 10),
			fmt.Sprintf("%.1f%%", 100*float64(c.Bytes)/float64(r.Bytes)),
			strings.Join(c.Compression, ","), strings.Join(c.Encodings, ","), strconv.FormatInt(c.Nulls, 10),
			cell(c.Min), cell(c.Max),
		})
	}
	return rows
}

// cell shortens a bound. One that is not known is a dash, so a dash or nothing at all gets quotes.
func cell(bound *string) string {
	const mostCharacters = 36 // a UUID
	if bound == nil {
		return "-"
	}
	if characters := []rune(*bound); len(characters) > mostCharacters {
		return string(characters[:mostCharacters-3]) + "..."
	}
	if *bound == "" || *bound == "-" {
		return strconv.Quote(*bound)
	}
	return *bound
}
