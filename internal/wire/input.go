package wire

import (
	"encoding/binary"
	"errors"
	"io"
	"math"

	"github.com/ch-arrow/charrow/internal/ahead"
	"github.com/ch-arrow/charrow/typemap"
)

const (
	// A claim up to trustedSize is believed at once. A larger one is believed
	// when one part in trustFactor has arrived, or if half as much came true before.
	trustedSize = 4 << 20
	trustFactor = 16

	smallRead = 16 << 10  // ahead of values that are better read in place
	largeRead = 256 << 10 // for values that are parsed in the window
)

// Input is a window on a stream, or on bytes in memory.
// It reads from a stream only when it lacks a byte that it was asked for.
//
// Small values are parsed in the window, and large ones are read past it, straight into their
// final memory. Say that a stream has given 10 bytes, of which 4 are consumed:
//
//	                   buffer         base  pos  Offset
//	at first           abcd[efghij]      0    4       4
//	Next(2) = ef       abcdef[ghij]      0    6       6
//	Fill(6)            [ghijklmn]        6    0       6   the window moves to the front, and one Read adds to it
//	ReadFull(20,000)   ghijklmn[]   19,998    8  20,006   8 bytes are copied, and the rest never touches the buffer
type Input struct {
	src    io.Reader // nil for bytes in memory
	buffer []byte
	pos    int   // buffer[pos:] is the window
	base   int64 // the offset of buffer[0]
	proven int   // the largest claim that was believed
	err    error // what src gave after the window's last byte

	start int64 // where MoveTo went
	// Fence, unless it is 0, is the offset past which Expect refuses claims with ErrFence.
	Fence int64
}

// NewInput returns an Input on a stream.
func NewInput(src io.Reader) *Input { return &Input{src: src} }

// NewBytesInput returns an Input on data, all of which is its window.
func NewBytesInput(data []byte) *Input { return &Input{buffer: data, err: io.EOF} }

// InMemory returns the whole input, or nil for a stream, whose window is overwritten as it moves.
func (in *Input) InMemory() []byte {
	if in.src != nil {
		return nil
	}
	return in.buffer
}

// Offset returns how many bytes have been consumed.
func (in *Input) Offset() int64 { return in.base + int64(in.pos) }

// Window returns the bytes that have arrived and are not consumed.
func (in *Input) Window() []byte { return in.buffer[in.pos:] }

// Skip consumes n bytes of the window.
func (in *Input) Skip(n int) { in.pos += n }

// AtEnd reports whether the input has ended cleanly.
func (in *Input) AtEnd() (bool, error) {
	err := in.Fill(1)
	if err != nil && in.err == io.EOF { //nolint:errorlint // a wrapped EOF is not a clean end
		return true, nil
	}
	return false, err
}

// Fill makes the window at least n bytes long.
func (in *Input) Fill(n int) error {
	if len(in.buffer)-in.pos >= n {
		return nil
	}
	return in.fill(n, smallRead)
}

// More makes the window longer, by much if that much has arrived.
func (in *Input) More() error { return in.fill(len(in.Window())+1, largeRead) }

// Double makes the window twice as long, or as long as the input allows,
// for a parser that starts over each time.
func (in *Input) Double() error {
	had := len(in.Window())
	err := in.fill(2*had+1, largeRead)
	if len(in.Window()) == had {
		return err
	}
	return nil
}

// fill reads until the window has n bytes, and asks for up to readSize at a time.
func (in *Input) fill(n, readSize int) error {
	if in.err == nil && in.pos > 0 {
		in.base += int64(in.pos)
		in.buffer, in.pos = in.buffer[:copy(in.buffer, in.Window())], 0
	}
	for len(in.buffer)-in.pos < n {
		if in.err != nil {
			return in.failure()
		}
		have := len(in.buffer)
		// Reads grow with what has been consumed, so that a short input takes little memory.
		extra := min(readSize, max(smallRead, int(min(in.base-in.start, largeRead))))
		want := max(n, have+extra)
		nearlyFull := cap(in.buffer)-have < min(want-have, smallRead)
		if nearlyFull || cap(in.buffer) < min(want, 2*largeRead) {
			// n may be a false claim, so the buffer grows to no more than four times what has arrived.
			size := min(want+smallRead, max(4*have, 2*largeRead))
			in.buffer = append(make([]byte, 0, size), in.buffer...)
		}
		got := in.read(in.buffer[have:min(want, cap(in.buffer))])
		in.buffer = in.buffer[:have+got]
	}
	return nil
}

func (in *Input) read(dst []byte) (n int) {
	if in.err == nil {
		n, in.err = ahead.ReadSome(in.src, dst)
	}
	return n
}

func (in *Input) failure() error {
	if errors.Is(in.err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return in.err
}

// ErrFence is the error for a claim that reaches past an Input's Fence.
var ErrFence = errors.New("the values reach past the fence")

// Expect vets the claim that count values of at least width bytes follow,
// before memory is allocated for them, and returns their size. A claim of 1 GiB
// on a stream, for instance, is believed once 64 MiB have arrived in the window.
func (in *Input) Expect(count, width int) (int, error) {
	if width > 0 && count > math.MaxInt/64/width {
		return 0, io.ErrUnexpectedEOF
	}
	size := count * width
	var err error
	switch {
	case in.Fence > 0 && int64(size) > in.Fence-in.Offset():
		return 0, ErrFence
	case in.src == nil:
		err = in.Fill(size)
	case size > max(trustedSize, 2*in.proven):
		err = in.Fill(size / trustFactor)
	}
	in.proven = max(in.proven, size)
	return size, err
}

// ReadFull fills dst, reading past the window where it can.
func (in *Input) ReadFull(dst []byte) error {
	if len(dst) < smallRead {
		if err := in.Fill(len(dst)); err != nil {
			return err
		}
	}
	n := copy(dst, in.Window())
	in.pos += n
	for dst = dst[n:]; len(dst) > 0; dst = dst[n:] {
		if in.err != nil {
			return in.failure()
		}
		n = in.read(dst)
		in.base += int64(n)
	}
	return nil
}

// Next consumes n bytes, which last until the next call.
func (in *Input) Next(n int) ([]byte, error) {
	if err := in.Fill(n); err != nil {
		return nil, err
	}
	in.pos += n
	return in.buffer[in.pos-n : in.pos], nil
}

// Byte reads one byte.
func (in *Input) Byte() (byte, error) {
	b, err := in.Next(1)
	if err != nil {
		return 0, err
	}
	return b[0], nil
}

// Uint64 reads a little-endian number.
func (in *Input) Uint64() (uint64, error) {
	b, err := in.Next(8)
	if err != nil {
		return 0, err
	}
	return binary.LittleEndian.Uint64(b), nil
}

// ErrVarint is the error for a number of variable length that does not end.
var ErrVarint = errors.New("a length has more than 64 bits")

// Uvarint reads a number of variable length.
func (in *Input) Uvarint() (uint64, error) {
	for {
		value, n := binary.Uvarint(in.Window())
		if n > 0 {
			in.pos += n
			return value, nil
		}
		if n < 0 {
			return 0, ErrVarint
		}
		if err := in.Fill(len(in.Window()) + 1); err != nil {
			return 0, err
		}
	}
}

// Count reads a number of variable length, and checks it against the named limit.
func (in *Input) Count(name string, limit int) (int, error) {
	claim, err := in.Uvarint()
	if err != nil {
		return 0, err
	}
	return Check(claim, name, limit)
}

// Name reads a name or a type with its length in front. It lasts until the next call.
func (in *Input) Name(limits *typemap.Limits) ([]byte, error) {
	n, err := in.Count("TypeSize", limits.TypeSize)
	if err != nil {
		return nil, err
	}
	return in.Next(n)
}
