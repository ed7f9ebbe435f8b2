package formats

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/typemap"
)

// guarded turns the panics with which arrow-go meets a corrupt file into errors.
func guarded[T any](read func() (T, error)) (value T, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the file is corrupt: %v", cause)
		}
	}()
	return read()
}

// validated reads batches until read gives nil, and checks each, as our conversions trust their offsets.
func validated(schema *arrow.Schema, read func() (arrow.RecordBatch, error), cleanup func()) array.RecordReader {
	return column.NewReader(schema, func() ([]arrow.RecordBatch, error) {
		return guarded(func() ([]arrow.RecordBatch, error) {
			batch, err := read()
			if batch == nil || err != nil {
				return nil, err
			}
			for _, values := range batch.Columns() {
				completeNulls(values.Data())
			}
			if err := array.ValidateRecordFull(batch); err != nil {
				batch.Release()
				return nil, err
			}
			return []arrow.RecordBatch{batch}, nil
		})
	}, cleanup)
}

// completeNulls gives arrays of the null type the one buffer that arrow-go's reader omits and its validation demands.
func completeNulls(data arrow.ArrayData) {
	if data.DataType().ID() == arrow.NULL {
		data.(*array.Data).Reset(data.DataType(), data.Len(), make([]*memory.Buffer, 1), nil, data.Len(), 0)
	}
	for _, child := range data.Children() {
		completeNulls(child)
	}
}

// endWatcher notes whether its reader ran dry. A whole stream ends at its end marker, before that.
type endWatcher struct {
	io.Reader
	dry bool
}

func (w *endWatcher) Read(dst []byte) (int, error) {
	n, err := w.Reader.Read(dst)
	w.dry = n == 0 && errors.Is(err, io.EOF)
	return n, err
}

func openStream(src *endWatcher, maxBatch int) (*ipc.Reader, error) {
	return guarded(func() (_ *ipc.Reader, err error) {
		if src.Reader, err = vetStream(src.Reader); err != nil {
			return nil, err
		}
		return ipc.NewReader(src, ipc.WithBodySizeLimit(int64(maxBatch)))
	})
}

func readArrowStream(src io.Reader, limits typemap.Limits) (array.RecordReader, error) {
	watcher := &endWatcher{Reader: src}
	r, err := openStream(watcher, limits.FrameSize)
	if err != nil {
		return nil, fmt.Errorf("the input is not an Arrow stream: %w", err)
	}
	return validated(r.Schema(), func() (arrow.RecordBatch, error) {
		switch {
		case r.Next():
			r.RecordBatch().Retain()
			return r.RecordBatch(), nil
		case watcher.dry:
			return nil, fmt.Errorf("the Arrow stream lacks its end marker, so it may be cut off: %w", io.ErrUnexpectedEOF)
		case r.Err() != nil && strings.Contains(r.Err().Error(), "body length"): // arrow-go has no type for it
			return nil, fmt.Errorf("%w; unless the stream is corrupt, raise the FrameSize limit", r.Err())
		}
		return nil, r.Err()
	}, r.Release), nil
}

func readArrowFile(src randomAccess) (array.RecordReader, error) {
	size, err := src.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	r, err := guarded(func() (*ipc.FileReader, error) {
		if err := vetFile(src, size); err != nil {
			return nil, err
		}
		return ipc.NewFileReader(src, ipc.WithBodySizeLimit(size))
	})
	if err != nil {
		return nil, fmt.Errorf("the input is not an Arrow file (for a stream, use the format ArrowStream): %w", err)
	}
	next := 0
	return validated(r.Schema(), func() (arrow.RecordBatch, error) {
		if next++; next > r.NumRecords() {
			return nil, nil
		}
		return r.RecordBatchAt(next - 1)
	}, func() { _ = r.Close() }), nil
}
