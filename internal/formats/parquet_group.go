package formats

import (
	"cmp"
	"errors"
	"io"
	"strings"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/wire"
)

// groupCache serves a Parquet file, with one row group from memory, which takes one request on S3.
type groupCache struct {
	file        io.ReaderAt
	size, start int64
	data        []byte
	filler      int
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
		pages, err := c.vetPages(c.data[startOf(chunk)-first:][:chunk.TotalCompressedSize])
		if err != nil {
			return wire.InColumn(strings.Join(chunk.PathInSchema, "."), err)
		}
		chunk.TotalCompressedSize = int64(len(pages))
	}
	return nil
}

func startOf(chunk *format.ColumnMetaData) int64 {
	return cmp.Or(chunk.DictionaryPageOffset, chunk.DataPageOffset)
}

// vetPages refuses sizes that parquet-go would allocate on trust, and drops
// the version 2 pages without values that pyarrow writes, on which it fails.
func (c *groupCache) vetPages(chunk []byte) ([]byte, error) {
	const mostCompressed = 1 << 15 // zstd's limit
	kept := chunk[:0]
	for len(chunk) > 0 {
		var header format.PageHeader
		r := new(thrift.CompactProtocol).NewReaderFromBytes(chunk)
		err := thrift.NewDecoder(r).Decode(&header)
		size := int(header.CompressedPageSize)
		if err != nil || size < 0 || size > len(chunk)-r.BytesRead() {
			return nil, errors.New("the file is corrupt: a page header is damaged")
		}
		values := max(header.DataPageHeader.V.NumValues, header.DataPageHeaderV2.V.NumValues, header.DictionaryPageHeader.V.NumValues)
		claim := max(int64(header.UncompressedPageSize), 8*int64(values)) - mostCompressed*int64(size)
		if _, err := wire.Check(uint64(max(claim, 0)), "Filler", c.filler); err != nil {
			return nil, err
		}
		page := chunk[:r.BytesRead()+size]
		if chunk = chunk[len(page):]; header.Type != format.DataPageV2 || values > 0 {
			kept = append(kept, page...) // onto itself, until one is dropped
		}
	}
	return kept, nil
}
