package native

import (
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/stream"
	"github.com/ch-arrow/charrow/typemap"
)

// Writer writes record batches as Native blocks.
type Writer struct {
	config *config
	sink   *stream.Sink
}

// NewWriter returns a Writer to dst of batches with the given schema.
// Their types come from [WithStructure], or else from [typemap.Infer].
func NewWriter(dst io.Writer, schema *arrow.Schema, options ...Option) (*Writer, error) {
	c, err := newConfig(options)
	if err != nil {
		return nil, err
	}
	sink, err := c.NewSink(dst, schema)
	if err != nil {
		return nil, err
	}
	return &Writer{c, sink}, nil
}

// Columns returns the columns that are written, in their order.
func (w *Writer) Columns() []typemap.Column { return w.sink.Columns }

// Write writes batch as one block, or as several if a column passes 2 GiB.
// If a value does not fit, nothing of the batch is written, and the Writer can go on.
func (w *Writer) Write(batch arrow.RecordBatch) error { return w.sink.Write(batch, w.writeBlock) }

// Close writes a block without rows if there was no other, so that the output has a schema.
// It does not close the destination.
func (w *Writer) Close() error {
	return w.sink.Close(func() {
		if w.sink.Rows() == 0 {
			w.writeBlock(&column.Column{})
		}
	})
}

// plainBlockInfo says that a block is not an overflow and is in no bucket.
const plainBlockInfo = "\x01\x00\x02\xff\xff\xff\xff\x00"

func (w *Writer) writeBlock(rows *column.Column) {
	out := &w.sink.Writer
	if w.config.revision > 0 {
		out.Buffer = append(out.Buffer, plainBlockInfo...)
	}
	out.Uvarint(len(w.sink.Columns))
	out.Uvarint(rows.Len)
	for i, c := range w.sink.Columns {
		out.String(c.Name)
		out.Type(c.Type, w.config.Layout.BinaryTypes)
		if w.config.revision >= revisionWithKinds {
			out.Buffer = append(out.Buffer, 0)
		}
		if rows.Len > 0 {
			w.sink.Layouts[i].WritePrefix(out, rows.Children[i])
			w.sink.Layouts[i].Write(out, rows.Children[i])
		}
	}
}
