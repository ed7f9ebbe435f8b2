// Package parquetconv writes Arrow record batches as Parquet, and reads them back.
//
// A [Writer] takes every Arrow type. Those that Parquet or its common readers lack are
// stored in forms that convert back; docs/types.md lists them. It chooses each
// column's encoding from a sample, uses every core, and gives the same bytes
// whatever their number.
//
// A [Reader] undoes those forms, and reads the files of other tools too.
package parquetconv

import (
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/internal/parquetfile"
	"github.com/ch-arrow/charrow/typemap"
)

// Error is a failure with its position: the fields Row and Column, each zero
// if it is not known, and the cause in Err.
type Error = typemap.Error

// The defaults of [WithRowGroupSize].
const (
	DefaultRowGroupRows  = parquetfile.DefaultGroupRows
	DefaultRowGroupBytes = parquetfile.DefaultGroupBytes
)

// Compression is a codec for pages.
type Compression string

// The codecs.
const (
	Zstd   Compression = "zstd"
	Snappy Compression = "snappy"
	LZ4Raw Compression = "lz4_raw"
	Gzip   Compression = "gzip"
	None   Compression = "none"
)

// Option configures a Reader or a Writer. Each ignores the options that are only for the other.
type Option func(*config)

type config = parquetfile.Config

// WithCompression sets the codec. The default is [Zstd].
func WithCompression(codec Compression) Option {
	return func(c *config) { c.Compression = string(codec) }
}

// WithCompressionLevel sets the level: 1 to 22 for zstd, 1 to 9 for gzip. The default, 0, is the fastest of gzip.
// With zstd it takes, in each column, the matches that a trial shows to pay.
func WithCompressionLevel(level int) Option { return func(c *config) { c.Level = level } }

// WithRowGroupSize ends a row group at this many rows, or this many bytes of Arrow data.
// By default it also ends when its pages and dictionaries take 44 MiB; with this option only [WithMemory] bounds those.
func WithRowGroupSize(rows, bytes int) Option {
	return func(c *config) { c.GroupRows, c.GroupBytes, c.GroupMemory = rows, bytes, 0 }
}

// WithMemory bounds the bytes that a Writer holds, but for the footer and one batch that is itself too large.
// To keep to it, a Writer ends row groups sooner and encodes fewer pages at once. The default is 1 GiB.
func WithMemory(bytes int) Option { return func(c *config) { c.Memory = bytes } }

// WithConcurrency bounds the goroutines that encode or decode at once. With 1 there are none.
// The default is GOMAXPROCS.
func WithConcurrency(n int) Option { return func(c *config) { c.Concurrency = n } }

// WithAllocator takes the memory of batches, converted columns and encoded pages from mem, which must be safe for
// concurrent use. By default a Reader's batches are on Go's heap, and all else is recycled.
func WithAllocator(mem memory.Allocator) Option { return func(c *config) { c.Stream.Memory = mem } }

// WithBloomFilters writes a bloom filter, with about 1% false positives, for each part of the named columns.
func WithBloomFilters(columns ...string) Option {
	return func(c *config) { c.BloomColumns = append(c.BloomColumns, columns...) }
}

// Compat is a preset for readers that lack some of Parquet. A [Reader] still restores the types that were written.
type Compat string

// The presets.
const (
	// Spark stores UUIDs as text, and timestamps in microseconds, to which it cuts nanoseconds.
	Spark Compat = "spark"
	// Portable is for any engine or table format. It has plain and dictionary pages only, signed integers that are
	// wide enough (a decimal for uint64), and UUIDs and JSON as text. Timestamps are in microseconds, and one that
	// would lose digits is an error.
	Portable Compat = "portable"
)

// WithCompat keeps to what the readers of a preset take. The default is none.
func WithCompat(preset Compat) Option { return func(c *config) { c.Compat = string(preset) } }

// WithSplitFloats uses the encoding BYTE_STREAM_SPLIT where it makes floats smaller. Spark cannot read it.
func WithSplitFloats() Option { return func(c *config) { c.SplitFloats = true } }

// WithPlainFloats undoes [WithSplitFloats]. Plain floats are the default.
func WithPlainFloats() Option { return func(c *config) { c.SplitFloats = false } }

// WithFieldIDs numbers the fields: the columns from 1, then what is inside them.
// By default a field has an id only if its metadata has PARQUET:field_id.
func WithFieldIDs() Option { return func(c *config) { c.FieldIDs = true } }

// WithMetadata adds keys and values to the file's metadata, beside the schema's own.
func WithMetadata(metadata map[string]string) Option {
	return func(c *config) { c.Metadata = metadata }
}

// WithNotices calls notify, from the caller's goroutine, when a column is renamed, is stored as bytes
// instead of text, or is read without its annotation. By default nobody is told.
func WithNotices(notify func(message string)) Option {
	return func(c *config) { c.Stream.Notify = notify }
}
