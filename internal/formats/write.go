package formats

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/parquetconv"
	"github.com/ch-arrow/charrow/rowbinary"
	"github.com/ch-arrow/charrow/typemap"
)

// WriteOptions say how to write an output.
type WriteOptions struct {
	Dialect
	NullAsEmpty bool
	Zone        string
	Parquet     []parquetconv.Option
}

// otherFormats are the names that would get Parquet by default, but ask for something else.
var otherFormats = regexp.MustCompile(`(?i)\.(csv|tsv|json|jsonl|ndjson|orc|avro|xlsx)$`)

// For returns o with the format and compression that an output of this name gets.
func (o WriteOptions) For(name string) (WriteOptions, error) {
	if extension := otherFormats.FindStringSubmatch(name); extension != nil && o.Format == "" {
		return o, fmt.Errorf("%s cannot be written; end the name in .parquet, .native, .rowbinary, .arrow or .arrows, or give --output-format", extension[1])
	}
	switch o.Dialect = o.of(name, Parquet); {
	case o.Compression != Uncompressed && o.Format == Parquet:
		return o, fmt.Errorf("a Parquet file compresses its own pages; use --compression, not %s around it", o.Compression)
	case o.Compression == Frames && !o.Format.IsClickHouse():
		return o, fmt.Errorf("frames are for Native and RowBinary, not %s", o.Format)
	case o.Compression.isCodec() && codecs[o.Compression].writer == nil:
		return o, fmt.Errorf("%s can be read but not written; use zstd", o.Compression)
	}
	return o, nil
}

// Writer writes batches in one format.
type Writer interface {
	Write(arrow.RecordBatch) error
	Close() error
}

// Abort frees a Writer that may not have been closed.
func Abort(w Writer) {
	if parquet, ok := w.(*parquetconv.Writer); ok {
		parquet.Abort()
	}
}

// NewWriter returns a Writer to dst of the batches of src. The options come from [WriteOptions.For].
func NewWriter(dst io.Writer, schema *arrow.Schema, columns []typemap.Column, o WriteOptions) (Writer, error) {
	if o.Compression.isCodec() {
		compressor, err := codecs[o.Compression].writer(dst)
		if err != nil {
			return nil, err
		}
		o.Compression = Uncompressed
		w, err := NewWriter(compressor, schema, columns, o)
		return compressedWriter{w, compressor}, err
	}
	switch o.Format {
	case Parquet:
		return parquetconv.NewWriter(dst, schema, o.Parquet...)
	case ArrowStream, Arrow:
		return newArrowWriter(dst, schema, o.Format)
	case Native:
		options := append(o.native(), native.WithStructure(columns), native.WithTimeZone(o.Zone))
		return native.NewWriter(dst, schema, appendIf(options, o.NullAsEmpty, native.WithNullAsEmpty())...)
	}
	options := append(o.rowBinary(), rowbinary.WithStructure(columns), rowbinary.WithTimeZone(o.Zone))
	return rowbinary.NewWriter(dst, schema, appendIf(options, o.NullAsEmpty, rowbinary.WithNullAsEmpty())...)
}

type compressedWriter struct {
	Writer
	compressor io.Closer
}

func (w compressedWriter) Close() error { return cmp.Or(w.Writer.Close(), w.compressor.Close()) }

// Copy writes all of src to dst, and adds its rows to a count as they go.
func (o WriteOptions) Copy(ctx context.Context, dst io.Writer, src *Source, rows *atomic.Int64) error {
	w, err := NewWriter(dst, src.Schema(), src.Columns, o)
	if err != nil {
		return err
	}
	defer Abort(w)
	for ctx.Err() == nil && src.Next() {
		if err := w.Write(src.RecordBatch()); err != nil {
			return err
		}
		rows.Add(src.RecordBatch().NumRows())
	}
	// An interrupt may also end the program that feeds us, which looks like the end of the input.
	if err := cmp.Or(ctx.Err(), src.Err()); err != nil {
		return err
	}
	return w.Close()
}
