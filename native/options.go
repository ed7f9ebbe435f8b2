// Package native reads and writes ClickHouse's Native format as Arrow record batches.
//
// A [Reader] gives one batch for each block, with the types of
// [typemap.Mapping]. A [Writer] takes such batches back with their exact types,
// and any other batch with types that it infers or is given. A value that its
// target cannot hold is an [Error], never a different value.
package native

import (
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/internal/stream"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

type (
	// Error is a failure with its position: the fields Block, Row, Column and
	// Offset, each zero if it is not known, and the cause in Err.
	Error = typemap.Error
	// Limits bound what an input may claim: the fields Columns, Rows, StringSize,
	// TypeSize, Depth, FrameSize and Filler. docs/limits.md has their defaults.
	Limits = typemap.Limits
)

// Compression is the method of compressed frames.
type Compression byte

// The methods of compressed frames, by their bytes on the wire.
const (
	Uncompressed Compression = 0x02 // checksums only
	LZ4          Compression = 0x82
	Zstd         Compression = 0x90
)

// Option configures a Reader or a Writer. Each ignores the options that are only for the other.
type Option func(*config)

type config = stream.Config

// WithColumns reads only the named columns, in that order. The others are passed over, neither converted
// nor validated. A name that the input lacks is a [typemap.UnknownColumnError]. The default is every column.
func WithColumns(names ...string) Option {
	return func(c *config) { c.Columns = append(c.Columns, names...) }
}

// WithoutColumns passes over the named columns, as [WithColumns] does with those that it does not name.
func WithoutColumns(names ...string) Option {
	return func(c *config) { c.Exclude = append(c.Exclude, names...) }
}

// WithBatchSize slices large blocks and joins small ones, so that a batch has at most this many rows,
// and about this many bytes. A zero stands for 65,536 rows or 32 MiB, unless both are zero.
// The default is one batch for each block.
func WithBatchSize(rows, bytes int) Option {
	return func(c *config) { c.BatchRows, c.BatchBytes = rows, bytes }
}

// WithConcurrency lets a Reader work on up to n blocks ahead, and about 256 MiB of them, on other goroutines.
// Batches and errors are the same, and in the same order. The default is 1, which starts no goroutines.
//
// Bytes, a *bytes.Reader and a regular *os.File are read in several places at once. Any other source is read in
// order, and if a Read of it is blocked, Release returns without waiting for that. The allocator must be safe for
// concurrent use, and the source's position afterwards is not defined.
func WithConcurrency(n int) Option { return func(c *config) { c.Concurrency = n } }

// WithAllocator takes the memory of batches from mem, and frees it there. The default is Go's heap.
func WithAllocator(mem memory.Allocator) Option { return func(c *config) { c.Memory = mem } }

// WithReuse recycles the memory of released batches, unless [WithAllocator] is given.
// Nothing taken from a batch, not even a string, may then be used after its release.
func WithReuse() Option { return func(c *config) { c.Reuse = true } }

// WithZeroCopy reads String as views and narrow decimals as decimal32 and decimal64,
// and lets [NewBytesReader] alias values at any alignment. Not all of arrow-go's
// kernels, nor all C consumers, take such arrays.
func WithZeroCopy() Option { return func(c *config) { c.Mapping.ZeroCopy = true } }

// WithOverrides reads columns or type families in other Arrow forms than the default.
func WithOverrides(overrides ...typemap.Override) Option {
	return func(c *config) { c.Mapping.Overrides = append(c.Mapping.Overrides, overrides...) }
}

// WithTimeZone sets the zone of DateTime and DateTime64 types that name none. The default is UTC.
func WithTimeZone(zone string) Option { return func(c *config) { c.Mapping.Zone = zone } }

// WithStructure gives a Writer the types to cast to; columns match by name, and
// those that a batch lacks are left out. For a Reader it is the schema of an
// empty input, and other input must agree with it.
func WithStructure(columns []typemap.Column) Option {
	return func(c *config) { c.Structure = columns }
}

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

// WithRevision sets the protocol revision, for a dump taken with client_protocol_version.
// The default is 0, the revision of files and of everything that HTTP takes in.
func WithRevision(revision int) Option { return func(c *config) { c.Revision = revision } }

// WithFrames reads or writes the compressed frames of compress=1 and decompress=1.
// A Reader takes every method, whichever is given. The default is no frames.
func WithFrames(method Compression) Option { return func(c *config) { c.Frames = wire.Method(method) } }

// WithBinaryTypes reads or writes types in their binary encoding, as
// output_format_native_encode_types_in_binary_format does.
func WithBinaryTypes() Option { return func(c *config) { c.Layout.BinaryTypes = true } }

// WithJSONAsString writes JSON columns as text, for the server to parse. A Reader takes either form.
func WithJSONAsString() Option { return func(c *config) { c.Layout.JSONAsString = true } }
