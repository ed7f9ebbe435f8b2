// Package formats opens every format that the command reads as record batches, and writes them as any other.
package formats

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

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

// All lists every format.
var All = []Format{
	Native, Parquet, Arrow, ArrowStream, Format(rowbinary.Plain), Format(rowbinary.Names), Format(rowbinary.NamesAndTypes),
	Format(rowbinary.Defaults), Format(rowbinary.NamesAndTypesAndDefaults),
}

var byExtension = map[string]Format{
	".native": Native, ".parquet": Parquet, ".arrow": Arrow, ".feather": Arrow, ".arrows": ArrowStream, ".rowbinary": Format(rowbinary.NamesAndTypes),
}

// Parse reads the name of a format, in any letter case.
func Parse(name string) (Format, error) {
	i := slices.IndexFunc(All, func(f Format) bool { return strings.EqualFold(name, string(f)) })
	if i < 0 {
		return "", fmt.Errorf("unknown format %q; the formats are %s", name, strings.Trim(fmt.Sprint(All), "[]"))
	}
	return All[i], nil
}

// Detect returns the format and the compression that a file's name shows. Either may be empty.
func Detect(name string) (Format, Compression) {
	name = strings.ToLower(name)
	compression := compressionOf(filepath.Ext(name))
	if compression != "" {
		name = strings.TrimSuffix(name, filepath.Ext(name))
	}
	return byExtension[filepath.Ext(name)], compression
}

// IsClickHouse reports whether f is Native or one of the RowBinary formats.
func (f Format) IsClickHouse() bool { return f != Parquet && f != Arrow && f != ArrowStream }

// Overrides returns the forms that a writer of f takes with the least work, and that lose nothing on the way.
func (f Format) Overrides() (overrides []typemap.Override) {
	var forms []string
	switch {
	case f == Parquet:
		forms = []string{"String=text-if-valid", "Decimal=narrow"}
	case f.IsClickHouse():
		forms = []string{
			"String=bytes", "Decimal=bytes", "JSON=struct", "Enum=integer", "Interval=integer",
			"Date=integer", "DateTime=integer", "DateTime64=integer", "Time=integer", "Time64=integer",
		}
	}
	for _, form := range forms {
		family, form, _ := strings.Cut(form, "=")
		overrides = append(overrides, typemap.Override{Name: "type:" + family, Form: form})
	}
	return overrides
}
