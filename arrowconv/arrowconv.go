// Package arrowconv casts Arrow batches to ClickHouse's types, and moves single values between them and Go.
package arrowconv

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/internal/convert"
	"github.com/ch-arrow/charrow/typemap"
)

// Recast returns the batches of src as a Native reader would give them, had they
// been written with the given columns' types and read with mapping. There is one
// column for each field of src, in its order; one with a nil Type stays as it is.
// docs/types.md lists the casts. A value that its type cannot hold ends the reader with a [typemap.ValueError].
//
// A field whose metadata records that same type keeps its recorded overrides, above the mapping's
// Defaults and beneath its Overrides. If it has the form that this gives, its arrays are passed on untouched.
//
// If mem is nil, memory comes from Go's heap. The caller releases the result, and then src.
func Recast(
	src array.RecordReader, columns []typemap.Column, mapping typemap.Mapping, mem memory.Allocator, options ...Option,
) (array.RecordReader, error) {
	var c config
	for _, option := range options {
		option(&c)
	}
	return convert.Recast(src, columns, mapping, mem, c.encode)
}

// Option is a choice for [Recast].
type Option func(*config)

type config struct{ encode convert.EncodeOptions }

// WithRound rounds numbers to the digits of their type, a half away from zero, and cuts times to its unit.
// By default, a value with too many digits is an error.
func WithRound() Option { return func(c *config) { c.encode.Round = true } }

// WithNullAsEmpty turns a NULL list, map or struct into an empty one. By default it is an error.
func WithNullAsEmpty() Option { return func(c *config) { c.encode.NullAsEmpty = true } }

// WithNullAsDefault turns any NULL that its type cannot hold into that type's default, such as 0.
// By default it is an error.
func WithNullAsDefault() Option { return func(c *config) { c.encode.NullAsDefault = true } }

// WithNotices has notify told of each field of a Tuple that the source lacks. By default nobody is told.
func WithNotices(notify func(notice string)) Option {
	return func(c *config) { c.encode.Notify = notify }
}

// WithLimits bounds how deeply types and JSON text nest. [typemap.Limits] has the defaults.
func WithLimits(limits typemap.Limits) Option {
	return func(c *config) { c.encode.Layout.Limits = limits }
}

// Text returns each value of batch as JSON text, by column, for people to read.
func Text(batch arrow.RecordBatch) ([][]string, error) { return convert.Text(batch) }
