package wire

import (
	"encoding/binary"
	"io"
	"slices"
)

const (
	directSize = 32 << 10 // a write this large goes to the destination as it is
	bufferSize = 128 << 10
)

// Output gathers small writes and passes large ones on. Its first error sticks.
type Output struct {
	// Buffer holds what is not written yet. Append to it, then call Spill.
	Buffer []byte

	dst io.Writer
	err error
}

// NewOutput returns an Output to dst.
func NewOutput(dst io.Writer) *Output { return &Output{dst: dst} }

// Bytes writes b.
func (o *Output) Bytes(b []byte) {
	if len(b) < directSize {
		o.Buffer = append(o.Buffer, b...)
		o.Spill()
	} else if o.Flush() == nil {
		_, o.err = o.dst.Write(b)
	}
}

// Uint64 writes a little-endian number.
func (o *Output) Uint64(n int) { o.Buffer = binary.LittleEndian.AppendUint64(o.Buffer, uint64(n)) }

// Uvarint writes a number of variable length.
func (o *Output) Uvarint(n int) { o.Buffer = binary.AppendUvarint(o.Buffer, uint64(n)) }

// String writes s with its length in front.
func (o *Output) String(s string) { o.Buffer = AppendString(o.Buffer, s) }

// AppendString appends s with its length in front.
func AppendString[S string | []byte](dst []byte, s S) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(s))), s...)
}

// Room returns about n bytes after Buffer, fewer if n is large, to fill and then Advance over.
func (o *Output) Room(n int) []byte {
	o.Spill()
	n = min(n, bufferSize)
	o.Buffer = slices.Grow(o.Buffer, n)
	return o.Buffer[len(o.Buffer):][:n]
}

// Advance adds n bytes of Room to Buffer.
func (o *Output) Advance(n int) { o.Buffer = o.Buffer[:len(o.Buffer)+n] }

// Spill writes Buffer if it is full.
func (o *Output) Spill() {
	if len(o.Buffer) >= bufferSize/2 {
		_ = o.Flush() // the error sticks
	}
}

// Fail makes err the output's error, unless it has one.
func (o *Output) Fail(err error) {
	if o.err == nil {
		o.err = err
	}
}

// Flush writes Buffer, and returns the first error.
func (o *Output) Flush() error {
	if o.err == nil && len(o.Buffer) > 0 {
		_, o.err = o.dst.Write(o.Buffer)
	}
	o.Buffer = o.Buffer[:0]
	return o.err
}
