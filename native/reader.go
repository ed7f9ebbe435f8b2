package native

import (
	"io"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/stream"
	"github.com/ch-arrow/charrow/internal/wire"
)

// ErrEmpty is the error for an input of no bytes without [WithStructure].
// That is how ClickHouse writes a result without rows.
var ErrEmpty = stream.ErrEmpty

// Reader is an array.RecordReader of Native blocks. A batch lasts until the
// next call of Next, unless it is retained. Reader also has
//
//	All() iter.Seq2[arrow.RecordBatch, error]
//
// which yields the remaining batches and then any error.
type Reader struct{ *batchReader }

type batchReader = column.Reader

// NewReader returns a Reader of src. It reads the first block, which holds the schema.
func NewReader(src io.Reader, options ...Option) (*Reader, error) {
	return newReader(wire.NewInput(src), options)
}

// NewBytesReader returns a Reader whose batches point into data, which must not change while they live.
func NewBytesReader(data []byte, options ...Option) (*Reader, error) {
	return newReader(wire.NewBytesInput(data), options)
}

func newReader(in *wire.Input, options []Option) (*Reader, error) {
	c, err := newConfig(options)
	if err != nil {
		return nil, err
	}
	batches, err := c.NewBlocks(c.NewSource(in)).Open()
	if err != nil {
		return nil, err
	}
	return &Reader{batches}, nil
}
