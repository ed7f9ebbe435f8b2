package parquetconv

import (
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/parquetfile"
)

// Writer writes record batches as one Parquet file. It writes to its destination only during its own calls.
type Writer struct{ file *parquetfile.Writer }

// NewWriter returns a Writer to dst of batches with the given schema.
func NewWriter(dst io.Writer, schema *arrow.Schema, options ...Option) (*Writer, error) {
	file, err := parquetfile.NewWriter(dst, schema, parquetfile.NewConfig(options...))
	if err != nil {
		return nil, err
	}
	return &Writer{file}, nil
}

// Write adds the rows of batch. It retains the batch's memory until they are
// encoded, by Close at the latest, and copies any that counts no references,
// such as that of memory.NewBufferBytes. If a value cannot be stored, nothing of the
// batch is written, and the Writer can go on.
func (w *Writer) Write(batch arrow.RecordBatch) error { return w.file.Write(batch) }

// Flush ends the current row group, and writes it.
func (w *Writer) Flush() error { return w.file.Flush() }

// FooterMemory returns about how many bytes the Writer holds for the footer. They grow with each row group until Close.
func (w *Writer) FooterMemory() int { return w.file.FooterMemory() }

// Close writes the remaining rows and the footer, and frees the Writer's memory,
// even after an error. It does not close the destination.
func (w *Writer) Close() error { return w.file.Close() }

// Abort stops the Writer and frees its memory, without writing more. The output is not a valid file.
func (w *Writer) Abort() { w.file.Abort() }
