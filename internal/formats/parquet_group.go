package formats

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// groupCache serves a Parquet file, with one row group from memory. That takes
// one request on S3, and lets us check the pages' CRCs, which arrow-go does not.
type groupCache struct {
	randomAccess
	start int64
	data  []byte
}

func (c *groupCache) ReadAt(dst []byte, offset int64) (int, error) {
	if at := offset - c.start; at >= 0 && at+int64(len(dst)) <= int64(len(c.data)) {
		return copy(dst, c.data[at:]), nil
	}
	return c.randomAccess.ReadAt(dst, offset)
}

func (c *groupCache) load(group *metadata.RowGroupMetaData) error {
	size, err := c.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	first, last := size, int64(0)
	chunks := make([][2]int64, group.NumColumns())
	for i := range chunks {
		chunk, err := group.ColumnChunk(i)
		if err != nil {
			return err
		}
		start := chunk.DataPageOffset()
		if offset := chunk.DictionaryPageOffset(); offset > 0 && offset < start {
			start = offset
		}
		if start < 0 || chunk.TotalCompressedSize() < 0 || chunk.TotalCompressedSize() > size-start {
			return errors.New("a column lies outside the file")
		}
		chunks[i] = [2]int64{start, start + chunk.TotalCompressedSize()}
		first, last = min(first, start), max(last, chunks[i][1])
	}
	c.start, c.data = first, slices.Grow(c.data[:0], int(last-first))[:last-first]
	if n, err := c.randomAccess.ReadAt(c.data, first); n < len(c.data) {
		return err
	}
	for i, chunk := range chunks {
		if err := checkPages(c.data[chunk[0]-first : chunk[1]-first]); err != nil {
			return fmt.Errorf("column %q: %w", group.Schema.Column(i).Path(), err)
		}
	}
	return nil
}

func checkPages(chunk []byte) error {
	for len(chunk) > 0 {
		var header format.PageHeader
		r := bytes.NewReader(chunk)
		if err := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(r)).Decode(&header); err != nil {
			return fmt.Errorf("a page header is corrupt: %w", err)
		}
		chunk = chunk[len(chunk)-r.Len():]
		size := int(header.CompressedPageSize)
		if size < 0 || size > len(chunk) || header.CRC != 0 && header.CRC != int32(crc32.ChecksumIEEE(chunk[:size])) {
			return errors.New("a page does not match its checksum, so the file is corrupt")
		}
		chunk = chunk[size:]
	}
	return nil
}
