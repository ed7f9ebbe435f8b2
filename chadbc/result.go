package chadbc

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/stream"
)

// headRows is how many rows of a result are read before it is handed out. A smaller result
// is therefore one batch, however the server has cut it, and leaves its connection free at once.
const headRows = 1024

// present takes over src, and returns it as our user gets it.
func (c *connection) present(src *column.Reader) (*column.Reader, error) {
	next := func() ([]arrow.RecordBatch, error) {
		if !src.Next() {
			return nil, describe(src.Err())
		}
		src.RecordBatch().Retain()
		return []arrow.RecordBatch{src.RecordBatch()}, nil
	}
	var small, large []arrow.RecordBatch
	for rows := int64(0); rows < headRows; {
		batches, err := next()
		if err != nil && small == nil {
			src.Release()
			return nil, err
		}
		if batches == nil { // next will repeat any error
			break
		}
		rows += batches[0].NumRows()
		if batches[0].NumRows() >= headRows {
			large = batches
		} else {
			small = append(small, batches...)
		}
	}
	head, err := c.join(src.Schema(), small)
	head = append(head, large...)
	result := column.NewReader(src.Schema(), func() ([]arrow.RecordBatch, error) {
		if len(head) == 0 {
			return next()
		}
		defer func() { head = nil }()
		return head, nil
	}, func() {
		releaseAll(head)
		src.Release()
	})
	if err != nil {
		result.Release()
		return nil, err
	}
	if c.forSQL {
		return scannable(result, c.mem), nil
	}
	return result, nil
}

// join takes over small batches, and returns them as one, unless their rows are very wide.
func (c *connection) join(schema *arrow.Schema, batches []arrow.RecordBatch) (joined []arrow.RecordBatch, err error) {
	if len(batches) < 2 {
		return batches, nil
	}
	config := stream.Config{BatchRows: 2 * headRows, Memory: c.mem}
	resized := config.Resize(column.NewReader(schema, func() ([]arrow.RecordBatch, error) {
		defer func() { batches = nil }()
		return batches, nil
	}, nil))
	defer resized.Release()
	for resized.Next() {
		resized.RecordBatch().Retain()
		joined = append(joined, resized.RecordBatch())
	}
	return joined, resized.Err()
}

func releaseAll(batches []arrow.RecordBatch) {
	for _, batch := range batches {
		batch.Release()
	}
}

func noRows(schema *arrow.Schema) *column.Reader { return column.NewReader(schema, nil, nil) }

func readerOf(batch arrow.RecordBatch) array.RecordReader {
	reader, _ := array.NewRecordReader(batch.Schema(), []arrow.RecordBatch{batch}) // it fails only for another schema
	return reader
}
