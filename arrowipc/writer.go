package arrowipc

import (
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/arrowfile"
)

// Writer writes record batches as a stream or a file.
//
// A file allows only one dictionary for a field, so there a dictionary is written as its values, unless it is
// the labels of an Enum. In a stream that happens only to a dictionary of an extension type.
type Writer struct{ file *arrowfile.Writer }

// NewWriter returns a Writer to dst of batches with the given schema. It writes a stream, but for [WithFileFormat].
func NewWriter(dst io.Writer, schema *arrow.Schema, options ...Option) (*Writer, error) {
	file, err := arrowfile.NewWriter(dst, schema, newConfig(options))
	if err != nil {
		return nil, err
	}
	return &Writer{file}, nil
}

// Write writes batch, all of which has reached the destination when it returns.
func (w *Writer) Write(batch arrow.RecordBatch) error { return w.file.Write(batch) }

// Close ends the stream or the file, and frees the Writer's memory, even after an error.
// It does not close the destination.
func (w *Writer) Close() error { return w.file.Close() }

// Abort frees the Writer's memory, without writing more. A file is then invalid, whereas a stream reads as if it
// had ended there.
func (w *Writer) Abort() { w.file.Abort() }
