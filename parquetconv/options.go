// Package parquetconv writes Arrow record batches as Parquet.
//
// It takes every Arrow type. Those that Parquet or its common readers lack are
// stored in forms that convert back; docs/types.md lists them. It chooses each
// column's encoding from a sample, uses every core, and gives the same bytes
// whatever their number.
package parquetconv

import (
	"errors"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/typemap"
)

// Error is a failure with its position: the fields Row and Column, each zero
// if it is not known, and the cause in Err.
type Error = typemap.Error

// The defaults of [WithRowGroupSize].
const (
	DefaultRowGroupRows  = 1 << 20
	DefaultRowGroupBytes = 48 << 20
)

// Option configures a Writer.
type Option func(*config)

type codec struct {
	compression Compression
	level       int
}

type config struct {
	codec
	splitFloats           bool
	groupRows, groupBytes int
	concurrency           int
	memory                memory.Allocator
	bloomColumns          []string
	fieldIDs              bool
	metadata              map[string]string
	notify                func(string)
}

func newConfig(options []Option) (*config, error) {
	c := &config{
		codec: codec{compression: Zstd}, splitFloats: true, groupRows: DefaultRowGroupRows, groupBytes: DefaultRowGroupBytes,
		concurrency: runtime.GOMAXPROCS(0), notify: func(string) {},
	}
	for _, option := range options {
		option(c)
	}
	if c.groupRows < 1 || c.groupBytes < 1 || c.groupBytes > 1<<30 {
		return nil, errors.New("a row group needs at least 1 row, and 1 byte to 1 GiB")
	}
	if c.concurrency < 1 {
		return nil, errors.New("the concurrency must be at least 1")
	}
	return c, c.compression.check(c.level)
}

// WithCompression sets the codec. The default is [Zstd].
func WithCompression(codec Compression) Option { return func(c *config) { c.compression = codec } }

// WithCompressionLevel sets the level: 1 to 22 for zstd, 1 to 9 for gzip. The default, 0, is the fastest.
func WithCompressionLevel(level int) Option { return func(c *config) { c.level = level } }

// WithRowGroupSize ends a row group at this many rows, or this many bytes of Arrow data.
// A Writer holds about three row groups in memory.
func WithRowGroupSize(rows, bytes int) Option {
	return func(c *config) { c.groupRows, c.groupBytes = rows, bytes }
}

// WithConcurrency bounds the goroutines that encode at once. With 1 there are none. The default is GOMAXPROCS.
func WithConcurrency(n int) Option { return func(c *config) { c.concurrency = n } }

// WithAllocator takes the memory of converted columns and encoded pages from mem. By default it is recycled.
func WithAllocator(mem memory.Allocator) Option { return func(c *config) { c.memory = mem } }

// WithBloomFilters writes a bloom filter, with about 1% false positives, for each part of the named columns.
func WithBloomFilters(columns ...string) Option {
	return func(c *config) { c.bloomColumns = append(c.bloomColumns, columns...) }
}

// WithPlainFloats does without the encoding BYTE_STREAM_SPLIT, which Spark cannot read.
func WithPlainFloats() Option { return func(c *config) { c.splitFloats = false } }

// WithFieldIDs numbers the fields: the columns from 1, then what is inside them.
// By default a field has an id only if its metadata has PARQUET:field_id.
func WithFieldIDs() Option { return func(c *config) { c.fieldIDs = true } }

// WithMetadata adds keys and values to the file's metadata, beside the schema's own.
func WithMetadata(metadata map[string]string) Option {
	return func(c *config) { c.metadata = metadata }
}

// WithNotices calls notify, from the caller's goroutine, when a column is renamed or stored as bytes instead of text.
func WithNotices(notify func(message string)) Option { return func(c *config) { c.notify = notify } }
