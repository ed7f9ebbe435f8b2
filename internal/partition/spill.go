package partition

import (
	"bufio"
	"fmt"
	"slices"

	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/internal/store"
	"github.com/ch-arrow/charrow/typemap"
)

// spill keeps packed rows in a temporary file. Each segment starts with the place of the one before it in its
// partition, so a partition remembers only its last.
type spill struct {
	dir    string
	file   store.ScratchFile
	out    *bufio.Writer
	size   int64
	buffer []byte
}

// segment is a place in the file. The zero segment is none.
type segment struct{ offset, size int64 }

const segmentHead = 2 * 8

func (s *spill) write(pieces []piece, previous segment) (at segment, err error) {
	if s.out == nil {
		s.file, err = store.NewScratchFile(s.dir)
		if err != nil {
			return at, spillError(err)
		}
		s.out = bufio.NewWriterSize(s.file, 64<<10)
	}
	head := append(s.buffer[:0], kernel.View[byte]([]int64{previous.offset, previous.size})...)
	s.buffer, err = pack(head, pieces)
	if err != nil {
		return at, err
	}
	at = segment{s.size, int64(len(s.buffer))}
	s.size += at.size
	_, err = s.out.Write(s.buffer)
	return at, spillError(err)
}

func spillError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("spilling partitions (see %w): %w", typemap.Hint{Option: "WithTempDir"}, err)
}

// flush comes between writing and reading. Reads may run beside each other.
func (s *spill) flush() error {
	if s.out == nil {
		return nil
	}
	return spillError(s.out.Flush())
}

// chain returns the segments that end with last, in the order of their writing.
func (s *spill) chain(last segment) (segments []segment, _ error) {
	previous := make([]int64, 2)
	for at := last; at.size > 0; at = (segment{previous[0], previous[1]}) {
		segments = append(segments, at)
		if _, err := s.file.ReadAt(kernel.View[byte](previous), at.offset); err != nil {
			return nil, spillError(err)
		}
	}
	slices.Reverse(segments)
	return segments, nil
}

// read returns a segment's pieces, in dst if they fit.
func (s *spill) read(dst []byte, at segment) ([]byte, error) {
	size := int(at.size - segmentHead)
	dst = slices.Grow(dst[:0], size)[:size]
	_, err := s.file.ReadAt(dst, at.offset+segmentHead)
	return dst, spillError(err)
}

func (s *spill) close() {
	if s.out != nil {
		_ = s.file.Close()
	}
}
