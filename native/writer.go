package native

import (
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/stream"
	"github.com/ch-arrow/charrow/typemap"
)

// Writer writes record batches as Native blocks.
type Writer struct{ sink *stream.Sink }

// NewWriter returns a Writer to dst of batches with the given schema.
// Their types come from [WithStructure], or else from [typemap.Infer].
func NewWriter(dst io.Writer, schema *arrow.Schema, options ...Option) (*Writer, error) {
	c, err := stream.New(options)
	if err != nil {
		return nil, err
	}
	sink, err := c.NewSink(dst, schema)
	if err != nil {
		return nil, err
	}
	return &Writer{sink}, nil
}

// Columns returns the columns that are written, in their order.
func (w *Writer) Columns() []typemap.Column { return w.sink.Columns }

// Write writes batch as one block, or as several if a column passes 2 GiB.
// If a value does not fit, nothing of the batch is written, and the Writer can go on.
func (w *Writer) Write(batch arrow.RecordBatch) error { return w.sink.Write(batch, w.sink.WriteBlock) }

// Close writes a block without rows if there was no other, so that the output has a schema.
// It does not close the destination.
func (w *Writer) Close() error {
	return w.sink.Close(func() {
		if w.sink.Rows() == 0 {
			w.sink.WriteBlock(&column.Column{})
		}
	})
}
