package partition

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/internal/store"
	"github.com/ch-arrow/charrow/typemap"
)

// spill keeps columns in a temporary file, as the bytes that they have in memory.
type spill struct {
	dir    string
	file   store.ScratchFile
	size   int64
	buffer []byte
}

type segment struct {
	offset int64
	size   int
}

func (s *spill) write(c *column.Column) (at segment, err error) {
	if s.file.File == nil {
		s.file, err = store.NewScratchFile(s.dir)
	}
	if err == nil {
		s.buffer = appendColumn(s.buffer[:0], c)
		_, err = s.file.Write(s.buffer)
	}
	if err != nil {
		return at, fmt.Errorf("spilling partitions (see %w): %w", typemap.Hint{Option: "WithTempDir"}, err)
	}
	s.size += int64(len(s.buffer))
	return segment{s.size - int64(len(s.buffer)), len(s.buffer)}, nil
}

// read may run beside another read.
func (s *spill) read(memory *column.Owner, at segment) (*column.Column, error) {
	data := memory.Bytes(at.size)
	if _, err := s.file.ReadAt(data, at.offset); err != nil {
		return nil, err
	}
	c, _ := parseColumn(data)
	return c, nil
}

func (s *spill) close() {
	if s.file.File != nil {
		_ = s.file.Close()
	}
}

// A column is 10 words (shape, length, width, children and six sizes), its buffers padded to words, and its children.
const headerWords = 10

func padded(size int) int { return (size + 7) &^ 7 }

func appendColumn(dst []byte, c *column.Column) []byte {
	buffers := c.Buffers()
	if c.Offsets != nil {
		buffers[1] = c.Data[c.Offsets[0]:c.Offsets[c.Len]]
	}
	for _, n := range []int{int(c.Shape), c.Len, c.Width, len(c.Children)} {
		dst = binary.LittleEndian.AppendUint64(dst, uint64(n))
	}
	for _, b := range buffers {
		dst = binary.LittleEndian.AppendUint64(dst, uint64(len(b)))
	}
	for _, b := range buffers {
		dst = append(append(dst, b...), make([]byte, padded(len(b))-len(b))...)
	}
	for _, child := range c.Children {
		dst = appendColumn(dst, child)
	}
	return dst
}

func parseColumn(src []byte) (c *column.Column, rest []byte) {
	header, rest := kernel.View[int64](src)[:headerWords], src[8*headerWords:]
	var buffers [6][]byte
	for i, size := range header[4:] {
		if size > 0 {
			buffers[i], rest = rest[:size:size], rest[padded(int(size)):]
		}
	}
	c = &column.Column{
		Shape: column.Shape(header[0]), Len: int(header[1]), Width: int(header[2]),
		Children: make([]*column.Column, header[3]), Valid: buffers[0], Data: buffers[1],
		Offsets: kernel.View[int32](buffers[2]), Spans: kernel.View[int64](buffers[3]),
		Index: kernel.View[int32](buffers[4]), Codes: kernel.View[int32](buffers[5]),
	}
	for i := range slices.Backward(c.Offsets) {
		c.Offsets[i] -= c.Offsets[0]
	}
	for i := range c.Children {
		c.Children[i], rest = parseColumn(rest)
	}
	return c, rest
}
