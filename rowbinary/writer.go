package rowbinary

import (
	"errors"
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/layout"
	"github.com/ch-arrow/charrow/internal/stream"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

// Writer writes record batches as RowBinary rows.
type Writer struct {
	sink *stream.Sink
	row  *layout.Rows
	// sources has the column of the sink for each cell of a row, or -1 for a DEFAULT.
	sources []int
	step    int // rows that fill about stepBytes
}

const stepBytes = 32 << 10

// NewWriter returns a Writer to dst of batches with the given schema.
// Their types come from [WithStructure], or else from [typemap.Infer].
func NewWriter(dst io.Writer, schema *arrow.Schema, options ...Option) (*Writer, error) {
	c, err := newDialect(options)
	if err != nil {
		return nil, err
	}
	sink, err := c.NewSink(dst, schema)
	if err != nil {
		return nil, err
	}
	w := &Writer{sink: sink, step: 1}
	if err := w.planRow(c); err != nil {
		return nil, err
	}
	if c.names {
		sink.Uvarint(len(sink.Columns))
		for _, column := range sink.Columns {
			sink.String(column.Name)
		}
	}
	for i := 0; i < len(sink.Columns) && c.types; i++ {
		sink.Type(sink.Columns[i].Type, c.Layout.BinaryTypes)
	}
	return w, nil
}

func (w *Writer) planRow(c dialect) error {
	columns := w.sink.Columns
	if !c.names && c.Structure != nil {
		columns = c.Structure
	}
	cells := make([]layout.Layout, len(columns))
	next := 0
	for i, column := range columns {
		w.sources = append(w.sources, -1)
		if next < len(w.sink.Columns) && w.sink.Columns[next].Name == column.Name {
			w.sources[i], cells[i] = next, w.sink.Layouts[next]
			next++
		} else if !c.defaults {
			err := errors.New("the batches lack it, and RowBinary needs every column; " +
				"use a format with names or defaults")
			return wire.InColumn(column.Name, err)
		}
		if c.defaults {
			cells[i] = layout.WithDefaultFlag(cells[i], false)
		}
	}
	w.row = layout.NewRows(cells)
	return nil
}

// Columns returns the columns that are written from the batches, in their order.
func (w *Writer) Columns() []typemap.Column { return w.sink.Columns }

// Write writes the rows of batch.
// If a value does not fit, nothing of the batch is written, and the Writer can go on.
func (w *Writer) Write(batch arrow.RecordBatch) error { return w.sink.Write(batch, w.writeRows) }

// Close writes the header if no batch did. It does not close the destination.
func (w *Writer) Close() error { return w.sink.Close(func() {}) }

func (w *Writer) writeRows(columns *column.Column) {
	cells := column.NewStruct(columns.Len, make([]*column.Column, len(w.sources))...)
	for i, source := range w.sources {
		cells.Children[i] = cells // a DEFAULT looks at no column
		if source >= 0 {
			cells.Children[i] = columns.Children[source]
		}
	}
	out := &w.sink.Writer
	for lo := 0; lo < cells.Len; {
		hi, before := min(lo+w.step, cells.Len), len(out.Buffer)
		out.Buffer = w.row.AppendTile(out, out.Buffer, cells, lo, hi)
		rowSize := 1 + (len(out.Buffer)-before)/(hi-lo)
		w.step = min(2*w.step, max(stepBytes/rowSize, min(32, 1+(1<<20)/rowSize)), 512)
		lo = hi
		out.Spill()
	}
}
