// Package arrowipc reads and writes Arrow's IPC streams and files, of which Feather is another name.
//
// It builds on arrow-go's ipc package, and guards against its traps. That package's writer leaves out a dictionary
// that only resembles the one before it, and its file writer refuses one that changes. Its reader trusts the sizes
// and offsets in its input, and stops at the end of the first stream, whatever follows.
package arrowipc

import (
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/internal/arrowfile"
	"github.com/ch-arrow/charrow/typemap"
)

// Option configures a Reader or a Writer. Each ignores the options that are only for the other.
type Option func(*config)

type config = arrowfile.Config

func newConfig(options []Option) (c config) {
	for _, option := range options {
		option(&c)
	}
	return c
}

// WithFileFormat writes a file, which can be read in any order. The default is a stream.
func WithFileFormat() Option { return func(c *config) { c.File = true } }

// WithAllocator takes the memory of batches from mem, and frees it there. The default is Go's heap.
func WithAllocator(mem memory.Allocator) Option { return func(c *config) { c.Stream.Memory = mem } }

// WithNotices calls notify when a Reader passes over something that is no error. By default nobody is told.
func WithNotices(notify func(message string)) Option {
	return func(c *config) { c.Stream.Notify = notify }
}

// WithBatchSize slices large batches and joins small ones, so that one has at most this many rows, and about
// this many bytes. A zero stands for 65,536 rows or 32 MiB, unless both are zero. The default is the input's batches.
func WithBatchSize(rows, bytes int) Option {
	return func(c *config) { c.Stream.BatchRows, c.Stream.BatchBytes = rows, bytes }
}

// WithColumns reads only the named columns, in that order. The others are neither converted nor validated.
// A name that the input lacks is a [typemap.UnknownColumnError]. The default is every column.
func WithColumns(names ...string) Option {
	return func(c *config) { c.Stream.Columns = append(c.Stream.Columns, names...) }
}

// WithoutColumns leaves the named columns out, as [WithColumns] does with those that it does not name.
func WithoutColumns(names ...string) Option {
	return func(c *config) { c.Stream.Exclude = append(c.Stream.Exclude, names...) }
}

// WithOverrides reads columns or type families in other Arrow forms.
// The default is the forms that were written.
func WithOverrides(overrides ...typemap.Override) Option {
	return func(c *config) { c.Stream.Mapping.Overrides = append(c.Stream.Mapping.Overrides, overrides...) }
}

// WithStructure casts the columns that are read to the given types, with checks. They match by name,
// and those that the input lacks are left out. By default, columns keep the types that they have.
func WithStructure(columns []typemap.Column) Option {
	return func(c *config) { c.Stream.Structure = columns }
}

// WithNullAsEmpty casts a NULL list, map or struct to an empty one, for [WithStructure]. The default is an error.
func WithNullAsEmpty() Option { return func(c *config) { c.Stream.NullAsEmpty = true } }

// WithNullAsDefault casts any NULL that its type in [WithStructure] cannot hold to that type's default,
// such as 0 or "". The default is an error.
func WithNullAsDefault() Option { return func(c *config) { c.Stream.NullAsDefault = true } }

// WithRound rounds a number to the scale of its type in [WithStructure], and cuts a time to that type's precision.
// By default, a value that would lose digits is an error.
func WithRound() Option { return func(c *config) { c.Stream.Round = true } }

// WithTimeZone sets the zone of DateTime and DateTime64 types that name none, where the input records none either.
// The default is UTC.
func WithTimeZone(zone string) Option { return func(c *config) { c.Stream.Mapping.Zone = zone } }

// WithLimits changes the limits on input. [typemap.Limits] has their defaults.
func WithLimits(limits typemap.Limits) Option {
	return func(c *config) { c.Stream.Layout.Limits = limits }
}
