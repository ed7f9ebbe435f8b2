// Package rowbinary reads and writes ClickHouse's RowBinary formats as Arrow record batches.
//
// It mirrors package native, with the same types and the same checks.
// The default format is RowBinaryWithNamesAndTypes.
package rowbinary

import (
	"cmp"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/internal/convert"
	"github.com/ch-arrow/charrow/internal/stream"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/typemap"
)

type (
	// Error is a failure with its position: the fields Row, Column and Offset,
	// each zero if it is not known, and the cause in Err.
	Error = typemap.Error
	// Limits bound what an input may claim: the fields Columns, StringSize,
	// TypeSize, Depth, FrameSize and Filler. docs/limits.md has their defaults.
	Limits = typemap.Limits
	// Compression is the method of compressed frames.
	Compression = native.Compression
)

// The methods of compressed frames.
const (
	Uncompressed Compression = native.Uncompressed // checksums only
	LZ4          Compression = native.LZ4
	Zstd         Compression = native.Zstd
)

// Format is one of the RowBinary formats, by ClickHouse's name for it.
type Format string

// The formats. Reading one without types needs [WithStructure].
const (
	Plain                    Format = "RowBinary"
	Names                    Format = "RowBinaryWithNames"
	NamesAndTypes            Format = "RowBinaryWithNamesAndTypes"
	Defaults                 Format = "RowBinaryWithDefaults"
	NamesAndTypesAndDefaults Format = "RowBinaryWithNamesAndTypesAndDefaults"
)

type features struct{ names, types, defaults bool }

var formats = map[Format]features{
	Plain: {}, Names: {names: true}, NamesAndTypes: {names: true, types: true},
	Defaults: {defaults: true}, NamesAndTypesAndDefaults: {true, true, true},
}

// Option configures a Reader or a Writer. Each ignores the options that are only for the other.
type Option func(*config)

type config = stream.Config

// dialect is a config with what its format has.
type dialect struct {
	*config
	features
}

func newDialect(options []Option) (dialect, error) {
	c, err := stream.New(options)
	if err != nil {
		return dialect{}, err
	}
	c.RowFormat = cmp.Or(c.RowFormat, string(NamesAndTypes))
	has, known := formats[Format(c.RowFormat)]
	if !known {
		return dialect{}, fmt.Errorf("unknown format %q", c.RowFormat)
	}
	if !has.names { // the bytes of a Nested depend on whether it is flattened, and ClickHouse takes it to be
		c.Structure = convert.FlattenNested(c.Structure)
	}
	return dialect{c, has}, nil
}

// WithFormat sets the format. The default is [NamesAndTypes].
func WithFormat(format Format) Option { return func(c *config) { c.RowFormat = string(format) } }

// WithColumns reads only the named columns, in that order. The others are passed over, neither converted
// nor validated. A name that the input lacks is a [typemap.UnknownColumnError]. The default is every column.
func WithColumns(names ...string) Option {
	return func(c *config) { c.Columns = append(c.Columns, names...) }
}

// WithoutColumns passes over the named columns, as [WithColumns] does with those that it does not name.
func WithoutColumns(names ...string) Option {
	return func(c *config) { c.Exclude = append(c.Exclude, names...) }
}

// WithStructure gives a Reader the columns of a format without types; a header must agree with it.
// It gives a Writer the types to cast to, by name. Columns that a batch lacks are left
// out of a header, ask for their DEFAULT in [Defaults], and are an error in [Plain].
func WithStructure(columns []typemap.Column) Option { return func(c *config) { c.Structure = columns } }

// WithBatchSize ends a batch at this many rows, or at the row that reaches this many bytes.
// The defaults, for which a zero stands, are 65,536 rows and 32 MiB.
func WithBatchSize(rows, bytes int) Option {
	return func(c *config) { c.BatchRows, c.BatchBytes = rows, bytes }
}

// WithDefaultAsNull reads a cell that asks for its DEFAULT as NULL, and makes every field nullable.
// The default is an error.
func WithDefaultAsNull() Option { return func(c *config) { c.DefaultAsNull = true } }

// WithConcurrency lets a Reader work on up to n batches ahead, and about 256 MiB of them: one goroutine scans rows,
// and others decompress frames, validate and convert. The default is 1, which starts no goroutines.
// The rules of [native.WithConcurrency] hold for the source and the allocator.
func WithConcurrency(n int) Option { return func(c *config) { c.Concurrency = n } }

// WithAllocator takes the memory of batches from mem, and frees it there. The default is Go's heap.
func WithAllocator(mem memory.Allocator) Option { return func(c *config) { c.Memory = mem } }

// WithReuse recycles the memory of released batches, unless [WithAllocator] is given.
// Nothing taken from a batch, not even a string, may then be used after its release.
func WithReuse() Option { return func(c *config) { c.Reuse = true } }

// WithOverrides reads columns or type families in other Arrow forms than the default.
func WithOverrides(overrides ...typemap.Override) Option {
	return func(c *config) { c.Mapping.Overrides = append(c.Mapping.Overrides, overrides...) }
}

// WithTimeZone sets the zone of DateTime and DateTime64 types that name none. The default is UTC.
func WithTimeZone(zone string) Option { return func(c *config) { c.Mapping.Zone = zone } }

// WithNullAsEmpty writes a NULL list, map or struct as an empty one. The default is an error.
func WithNullAsEmpty() Option { return func(c *config) { c.NullAsEmpty = true } }

// WithNullAsDefault writes any NULL that its target cannot hold as the default of that type, such as 0 or "".
// In an insert the column's own DEFAULT takes its place. The default is an error.
func WithNullAsDefault() Option { return func(c *config) { c.NullAsDefault = true } }

// WithRound lets a Writer round a number to the scale of its target, and cut a time to the target's precision.
// The default is an error. A value that is out of range stays one.
func WithRound() Option { return func(c *config) { c.Round = true } }

// WithNotices calls notify with what a Writer does unasked, such as filling in a field that a Tuple's source lacks.
// By default nobody is told.
func WithNotices(notify func(notice string)) Option { return func(c *config) { c.Notify = notify } }

// WithLimits changes the limits on input. [Limits] has their defaults.
func WithLimits(limits Limits) Option { return func(c *config) { c.Layout.Limits = limits } }

// WithFrames reads or writes the compressed frames of compress=1 and decompress=1.
// A Reader takes every method, whichever is given. The default is no frames.
func WithFrames(method Compression) Option { return func(c *config) { c.Frames = wire.Method(method) } }

// WithBinaryTypes reads or writes the header's types in their binary encoding, as
// output_format_binary_encode_types_in_binary_format does.
func WithBinaryTypes() Option { return func(c *config) { c.Layout.BinaryTypes = true } }

// WithJSONAsString reads or writes JSON values as text, as output_format_binary_write_json_as_string does.
func WithJSONAsString() Option { return func(c *config) { c.Layout.JSONAsString = true } }
