package formats

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/ch-arrow/charrow/internal/column"
)

// groupCache serves a Parquet file, with one row group from memory, which takes one request on S3.
type groupCache struct {
	file        io.ReaderAt
	size, start int64
	data        []byte
}

func (c *groupCache) ReadAt(dst []byte, offset int64) (int, error) {
	if at := offset - c.start; at >= 0 && at+int64(len(dst)) <= int64(len(c.data)) {
		return copy(dst, c.data[at:]), nil
	}
	return c.file.ReadAt(dst, offset)
}

func (c *groupCache) free() {
	column.Recycler.Free(c.data)
	c.data = nil
}

func (c *groupCache) load(group *format.RowGroup) error {
	first, last := c.size, int64(0)
	for i := range group.Columns {
		chunk := &group.Columns[i].MetaData
		if offset := chunk.DictionaryPageOffset; offset < 0 || chunk.DataPageOffset > 0 && offset > chunk.DataPageOffset {
			chunk.DictionaryPageOffset = 0 // some writers leave rubbish there
		}
		start := startOf(chunk)
		if start < 0 || chunk.TotalCompressedSize < 0 || chunk.TotalCompressedSize > c.size-start {
			return errors.New("a column lies outside the file")
		}
		first, last = min(first, start), max(last, start+chunk.TotalCompressedSize)
	}
	if last <= first {
		return nil
	}
	c.start, c.data = first, column.Recycler.Allocate(int(last-first))
	if n, err := c.file.ReadAt(c.data, first); n < len(c.data) {
		return err
	}
	for i := range group.Columns {
		chunk := &group.Columns[i].MetaData
		chunk.TotalCompressedSize = int64(len(withoutEmptyPages(c.data[startOf(chunk)-first:][:chunk.TotalCompressedSize])))
	}
	return nil
}

func startOf(chunk *format.ColumnMetaData) int64 {
	return cmp.Or(chunk.DictionaryPageOffset, chunk.DataPageOffset)
}

// withoutEmptyPages drops the version 2 pages without values that pyarrow writes, on which parquet-go fails.
func withoutEmptyPages(chunk []byte) []byte {
	for at := 0; at < len(chunk); {
		var header format.PageHeader
		r := bytes.NewReader(chunk[at:])
		err := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(r)).Decode(&header)
		if size := int(header.CompressedPageSize); err != nil || header.Type == format.DataPage || size < 0 || size > r.Len() {
			break
		}
		if end := len(chunk) - r.Len() + int(header.CompressedPageSize); header.Type == format.DataPageV2 && header.DataPageHeaderV2.V.NumValues == 0 {
			chunk = slices.Delete(chunk, at, end)
		} else {
			at = end
		}
	}
	return chunk
}
