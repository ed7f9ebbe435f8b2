// Package formats opens every format that the commands read as record batches, and writes them as any other.
package formats

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/internal/arrowfile"
	"github.com/ch-arrow/charrow/internal/stream"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/rowbinary"
	"github.com/ch-arrow/charrow/typemap"
)

// Format is a file format, by ClickHouse's name for it.
type Format string

// The formats besides those of package rowbinary.
const (
	Native      Format = "Native"
	Parquet     Format = "Parquet"
	Arrow       Format = "Arrow"
	ArrowStream Format = "ArrowStream"
)

// row is all that the commands know of a format.
type row struct {
	name       Format
	extensions []string
	magic      string // that its files start with, if there is one
	// clickHouse marks ClickHouse's own formats, which may come in its frames.
	clickHouse bool
	open       func(*input, stream.Config) (array.RecordReader, error)
	create     func(io.Writer, *arrow.Schema, WriteOptions) (Writer, error)
	// forms are those that its writer takes with the least work, and that lose nothing on the way.
	forms []string
}

var table = []row{
	{Native, []string{".native"}, "", true, openNative, createNative, wireForms},
	{Parquet, []string{".parquet"}, "PAR1", false, openParquet, createParquet, parquetForms},
	{Arrow, []string{".arrow", ".feather"}, arrowfile.Magic, false, openArrow, createArrow, nil},
	{ArrowStream, []string{".arrows"}, "\xff\xff\xff\xff", false, openArrow, createArrow, nil},
	rowBinary(rowbinary.Plain),
	rowBinary(rowbinary.Names),
	rowBinary(rowbinary.NamesAndTypes, ".rowbinary"),
	rowBinary(rowbinary.Defaults),
	rowBinary(rowbinary.NamesAndTypesAndDefaults),
}

func rowBinary(name rowbinary.Format, extensions ...string) row {
	return row{Format(name), extensions, "", true, openRowBinary, createRowBinary, wireForms}
}

var (
	parquetForms = []string{"String=text-if-valid", "Decimal=narrow"}
	wireForms    = []string{
		"String=bytes", "Decimal=bytes", "JSON=struct", "Enum=integer", "Interval=integer",
		"Date=integer", "DateTime=integer", "DateTime64=integer", "Time=integer", "Time64=integer",
	}
)

// find returns the first row that matches, or the zero row.
func find(matches func(row) bool) row {
	if i := slices.IndexFunc(table, matches); i >= 0 {
		return table[i]
	}
	return row{}
}

func (f Format) row() row { return find(func(r row) bool { return r.name == f }) }

// Names lists every format.
func Names() (names []string) {
	for _, r := range table {
		names = append(names, string(r.name))
	}
	return names
}

// Parse reads the name of a format, in any letter case.
func Parse(name string) (Format, error) {
	f := find(func(r row) bool { return strings.EqualFold(name, string(r.name)) }).name
	if f == "" {
		return "", fmt.Errorf("unknown format %q; the formats are %s", name, strings.Join(Names(), " "))
	}
	return f, nil
}

// Detect returns the format and the compression that a file's name shows. Either may be empty.
func Detect(name string) (Format, Compression) {
	name = strings.ToLower(name)
	compression := compressionOf(filepath.Ext(name))
	if compression != "" {
		name = strings.TrimSuffix(name, filepath.Ext(name))
	}
	return find(func(r row) bool { return slices.Contains(r.extensions, filepath.Ext(name)) }).name, compression
}

// formatOf returns the format that a file's first bytes show, or "".
func formatOf(head []byte) Format {
	return find(func(r row) bool { return r.magic != "" && strings.HasPrefix(string(head), r.magic) }).name
}

// IsClickHouse reports whether f is Native or one of the RowBinary formats.
func (f Format) IsClickHouse() bool { return f.row().clickHouse }

// Defaults returns the forms that a writer of f prefers, for the Defaults of its source's mapping.
func (f Format) Defaults() (defaults []typemap.Override) {
	for _, form := range f.row().forms {
		family, form, _ := strings.Cut(form, "=")
		defaults = append(defaults, typemap.Override{Name: "type:" + family, Form: form})
	}
	return defaults
}

// Dialect is what may differ between two files that hold the same rows.
type Dialect struct {
	Format       Format      // by default from the name, or else from the content
	Compression  Compression // likewise
	BinaryTypes  bool
	JSONAsString bool
}

// apply returns c with the options that d stands for.
func (d Dialect) apply(c stream.Config) stream.Config {
	c.Layout.BinaryTypes = c.Layout.BinaryTypes || d.BinaryTypes
	c.Layout.JSONAsString = c.Layout.JSONAsString || d.JSONAsString
	if d.Compression == Frames {
		c.Frames = wire.LZ4
	}
	return c
}
