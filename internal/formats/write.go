package formats

import (
	"cmp"
	"fmt"
	"io"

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

// For returns o with the format and compression that an output of this name gets.
func (o WriteOptions) For(name string) (WriteOptions, error) {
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

// Abort frees a Writer whose output is not wanted.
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
	case ArrowStream:
		return newArrowStreamWriter(dst, schema), nil
	case Arrow:
		return newArrowFileWriter(dst, schema)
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
