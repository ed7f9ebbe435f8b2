package layout

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/ch-arrow/charrow/internal/wire"
)

// Scanner is the state of gathering RowBinary values from bytes in memory.
type Scanner struct {
	Budget
	Src []byte

	// After a failure, Err is the cause and At its position in Src.
	// Err is io.ErrUnexpectedEOF if more bytes might help.
	Err error
	At  int
	// Field is the field of the outermost tuple that failed.
	Field int
}

func (s *Scanner) fail(p int, err error) int {
	s.Err, s.At = err, p
	return -1
}

func (s *Scanner) short() int { return s.fail(len(s.Src), io.ErrUnexpectedEOF) }

// uvarint returns the number at p, and the position after it or -1.
func (s *Scanner) uvarint(p int) (uint64, int) {
	if p < len(s.Src) && s.Src[p] < 0x80 {
		return uint64(s.Src[p]), p + 1
	}
	value, n := binary.Uvarint(s.Src[p:])
	switch {
	case n == 0:
		return 0, s.short()
	case n < 0:
		return 0, s.fail(p, wire.ErrVarint)
	}
	return value, p + n
}

// count is uvarint for a number of values.
func (s *Scanner) count(p int) (int, int) {
	n, next := s.uvarint(p)
	if n > maxCount {
		return 0, s.fail(p, fmt.Errorf("the input claims %d values", n))
	}
	return int(n), next
}

// skip returns the position after count values of a fixed width, or -1.
func (s *Scanner) skip(p, count, width int) int {
	if p < 0 {
		return -1
	}
	if rest := len(s.Src) - p; count > rest || int64(count)*int64(width) > int64(rest) {
		return s.short()
	}
	return p + count*width
}

// text returns the string with a length in front at p, and the position after it or -1.
func (s *Scanner) text(p int) ([]byte, int) {
	claim, start := s.uvarint(p)
	size, err := wire.Check(claim, "StringSize", s.Limits.StringSize)
	if err != nil {
		return nil, s.fail(p, err)
	}
	end := s.skip(start, size, 1)
	if end < 0 {
		return nil, -1
	}
	return s.Src[start:end], end
}

// ScanWhole gathers the one value that src holds.
func (s *Scanner) ScanWhole(l Layout, src []byte) error {
	s.Src = src
	switch end := l.Scan(s, 0, 1); {
	case end == len(src):
		return nil
	case end >= 0:
		return fmt.Errorf("a value is followed by %d stray bytes", len(src)-end)
	case errors.Is(s.Err, io.ErrUnexpectedEOF):
		return errors.New("a value is shorter than its type needs")
	}
	return s.Err
}
