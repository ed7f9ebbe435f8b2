package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/ch-arrow/charrow/cmd/internal/dataset"
	"github.com/ch-arrow/charrow/cmd/internal/formats"
	"github.com/ch-arrow/charrow/cmd/internal/progress"
	"github.com/ch-arrow/charrow/internal/store"
	"github.com/ch-arrow/charrow/parquetconv"
	"github.com/ch-arrow/charrow/typemap"
)

// app is one run of the command.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	meter          *progress.Meter

	read     formats.ReadOptions
	write    formats.WriteOptions
	parquet  parquetFlags
	s3       store.Options
	server   serverFlags
	dataset  dataset.Options
	memory   int
	compat   string
	headRows int

	output    string
	overwrite bool

	quiet   bool
	style   progress.Style
	summary string
}

type parquetFlags struct {
	compression           parquetconv.Compression
	level                 int
	groupRows, groupBytes int
	concurrency           int
	bloom                 []string
	fieldIDs              bool
	metadata              map[string]string
}

// parsed is a flag with a function for a parser.
type parsed struct {
	kind, text string
	parse      func(string) error
}

func (p *parsed) Type() string          { return p.kind }
func (p *parsed) String() string        { return p.text }
func (p *parsed) Set(text string) error { return p.parse(text) }

func valueOf[T any](dst *T, kind string, parse func(string) (T, error)) *parsed {
	return &parsed{kind: kind, parse: func(text string) (err error) {
		*dst, err = parse(text)
		return err
	}}
}

func sizeOf(dst *int, standard int) *parsed {
	p := valueOf(dst, "size", parseSize)
	if *dst = standard; standard > 0 {
		p.text = strings.ReplaceAll(strings.Replace(humanize.IBytes(uint64(standard)), ".0", "", 1), " ", "")
	}
	return p
}

func parseSize(text string) (int, error) {
	size, err := humanize.ParseBytes(text)
	if err != nil || size == 0 || size > math.MaxInt {
		return 0, errors.New("expected a size such as 512MB or 1GiB")
	}
	return int(size), nil
}

func oneOf[T ~string](dst *T, standard T, choices ...T) *parsed {
	p := valueOf(dst, "name", func(text string) (T, error) {
		if choice := T(strings.ToLower(text)); slices.Contains(choices, choice) {
			return choice, nil
		}
		return "", fmt.Errorf("expected one of %v", choices)
	})
	*dst, p.text = standard, string(standard)
	return p
}

// pairs is a flag of NAME=VALUE that may be repeated. The value may hold commas.
func pairs(dst *map[string]string) *parsed {
	*dst = map[string]string{}
	return &parsed{kind: "name=value", parse: func(text string) error {
		name, value, ok := strings.Cut(text, "=")
		if !ok || name == "" {
			return errors.New("expected NAME=VALUE")
		}
		(*dst)[name] = value
		return nil
	}}
}

func dialectFlags(command *cobra.Command, side string, d *formats.Dialect) {
	flags := command.Flags()
	flags.Var(valueOf(&d.Format, "name", formats.Parse), side+"-format", "Native, Parquet, Arrow, ArrowStream, RowBinary, RowBinaryWithNamesAndTypes, ...")
	flags.Var(valueOf(&d.Compression, "name", formats.ParseCompression), side+"-compression",
		"of the whole file: gzip, zstd, lz4, br, frames (compress=1) or none; for input also xz or bz2")
	flags.BoolVar(&d.BinaryTypes, side+"-binary-types", false, "types are in their binary encoding")
	flags.BoolVar(&d.JSONAsString, side+"-json-as-string", false, "JSON values are text")
	names := formats.Names()
	_ = command.RegisterFlagCompletionFunc(side+"-format", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}

func (a *app) inputFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.Var(&parsed{kind: "name=form", parse: func(text string) error {
		override, err := typemap.ParseOverride(text)
		a.read.Config.Mapping.Overrides = append(a.read.Config.Mapping.Overrides, override)
		return err
	}}, "as", "give a column or type family another form, such as payload=bytes or DateTime64=us; may be repeated")
	flags.VarP(valueOf(&a.read.Config.Structure, "columns", typemap.ParseStructure), "structure", "S",
		"the columns of RowBinary or of an empty dump, or the types to cast Arrow or Parquet to")
	dialectFlags(command, "input", &a.read.Dialect)
	flags.IntVar(&a.read.Config.Revision, "revision", 0, "the client_protocol_version that a Native dump was taken with")
	flags.BoolVar(&a.read.Config.DefaultAsNull, "default-as-null", false, "read a cell of RowBinaryWithDefaults that asks for its DEFAULT as NULL")
	flags.StringVar(&a.read.Config.Mapping.Zone, "timezone", "", "the zone of DateTime columns in a dump that name none (default UTC)")
	flags.Var(&parsed{kind: "name=value", parse: a.setLimit}, "limit", "change a limit on input: Columns, Rows, StringSize, TypeSize, Depth, FrameSize or Filler")
	flags.Var(sizeOf(&a.memory, defaultMemory), "memory", "the memory of the whole run")
	flags.StringVar(&a.read.TempDir, "temp-dir", "", "where temporary files go (default the system's)")
	flags.StringVar(&a.s3.Endpoint, "s3-endpoint", "", "the URL of an S3-compatible store (default $AWS_ENDPOINT_URL)")
	flags.StringVar(&a.s3.Region, "s3-region", "", "the bucket's region (default $AWS_REGION)")
}

func (a *app) setLimit(text string) (err error) {
	l := &a.read.Config.Layout.Limits
	name, value, _ := strings.Cut(text, "=")
	limit := map[string]*int{
		"columns": &l.Columns, "rows": &l.Rows, "stringsize": &l.StringSize, "typesize": &l.TypeSize,
		"depth": &l.Depth, "framesize": &l.FrameSize, "filler": &l.Filler,
	}[strings.ToLower(name)]
	if limit == nil {
		return errors.New("expected a limit and its value, such as StringSize=1.5GiB")
	}
	if *limit, err = parseSize(value); err == nil {
		_, err = l.WithDefaults()
	}
	return err
}

func (a *app) outputFlags(command *cobra.Command) {
	flags, p := command.Flags(), &a.parquet
	flags.StringVarP(&a.output, "output", "o", "", `a file, an s3:// URL, "-", or a dataset's directory with "/" at the end`)
	flags.BoolVar(&a.overwrite, "overwrite", false, "replace an existing output")
	dialectFlags(command, "output", &a.write.Dialect)
	flags.BoolVar(&a.read.Config.NullAsEmpty, "null-as-empty", false, "write a NULL list, map or struct to ClickHouse's formats as an empty one")
	flags.Var(oneOf(&p.compression, parquetconv.Zstd, parquetconv.Zstd, parquetconv.Snappy, parquetconv.LZ4Raw, parquetconv.Gzip, parquetconv.None),
		"compression", "of Parquet's pages: zstd, snappy, lz4_raw, gzip or none")
	flags.IntVar(&p.level, "compression-level", 0, "1 to 22 for zstd, 1 to 9 for gzip (default the fastest)")
	flags.IntVar(&p.groupRows, "row-group-size", parquetconv.DefaultRowGroupRows, "the most rows in a row group")
	flags.Var(sizeOf(&p.groupBytes, parquetconv.DefaultRowGroupBytes), "row-group-size-bytes", "the most data in a row group, before it is encoded")
	flags.StringSliceVar(&p.bloom, "bloom-filter", nil, "the `columns` to write bloom filters for")
	flags.BoolVar(&p.fieldIDs, "field-ids", false, "number Parquet's fields")
	flags.Var(pairs(&p.metadata), "metadata", "add to Parquet's key-value metadata; may be repeated")
	flags.Var(oneOf(&a.compat, "", "spark"), "compat", "spark: avoid the types and encodings that Spark refuses")
}

func (p *parquetFlags) options(notify func(string)) []parquetconv.Option {
	options := []parquetconv.Option{
		parquetconv.WithCompression(p.compression), parquetconv.WithCompressionLevel(p.level), parquetconv.WithRowGroupSize(p.groupRows, p.groupBytes),
		parquetconv.WithConcurrency(p.concurrency), parquetconv.WithMetadata(p.metadata), parquetconv.WithNotices(notify),
	}
	if p.fieldIDs {
		options = append(options, parquetconv.WithFieldIDs())
	}
	return options
}

func (a *app) reportFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.BoolVar(&a.quiet, "quiet", false, "show no progress and no notices")
	flags.Var(oneOf(&a.style, "", progress.Bar, progress.Lines, progress.None), "progress", "bar, lines (for logs) or none (default bar on a terminal)")
	flags.StringVar(&a.summary, "summary", "", "write the outcome as JSON to this `file`, or to standard error with \"-\"")
}
