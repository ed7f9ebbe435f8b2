package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/go-faster/city"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// A frame is a CityHash128 of the rest, a method byte, the size without the
// checksum, the size of the data, and the compressed data.
const (
	checksumSize = 16
	headerSize   = checksumSize + 9
	frameData    = 1 << 20 // ClickHouse's own size
	maxLZ4Ratio  = 255
)

// Method is the compression of a frame.
type Method byte

// The methods, by their bytes.
const (
	None Method = 0x02
	LZ4  Method = 0x82
	Zstd Method = 0x90
)

func (m Method) known() bool { return m == None || m == LZ4 || m == Zstd }

func checksum(frame []byte) (sum [checksumSize]byte) {
	hash := city.CH128(frame[checksumSize:])
	binary.LittleEndian.PutUint64(sum[:], hash.Low)
	binary.LittleEndian.PutUint64(sum[8:], hash.High)
	return sum
}

type frameReader struct {
	in     *Input
	limit  int
	buffer []byte
	unread []byte
	zstd   *zstd.Decoder
}

// NewFrameReader returns the data in ClickHouse's compressed frames, each of at most limit bytes.
func NewFrameReader(in *Input, limit int) io.Reader { return &frameReader{in: in, limit: limit} }

func (r *frameReader) Read(dst []byte) (int, error) {
	for len(r.unread) == 0 {
		if end, err := r.in.AtEnd(); end {
			return 0, io.EOF
		} else if err != nil {
			return 0, err
		}
		start := r.in.Offset()
		if err := r.next(); err != nil {
			r.unread = nil
			return 0, fmt.Errorf("compressed frame at byte %d: %w", start, err)
		}
	}
	n := copy(dst, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *frameReader) next() error {
	if err := r.in.Fill(headerSize); err != nil {
		return err
	}
	header := r.in.Window()[checksumSize:]
	method := Method(header[0])
	if !method.known() {
		return fmt.Errorf("unknown method 0x%02x; is the input compressed as compress=1 does?", header[0])
	}
	size, err := Check(uint64(binary.LittleEndian.Uint32(header[1:])), "FrameSize", r.limit)
	if err != nil {
		return err
	}
	dataSize, err := Check(uint64(binary.LittleEndian.Uint32(header[5:])), "FrameSize", r.limit)
	if err != nil {
		return err
	}
	frame, err := r.in.Next(max(headerSize, checksumSize+size))
	if err != nil {
		return err
	}
	if checksum(frame) != [checksumSize]byte(frame) {
		return errors.New("the checksum does not match, so the data is corrupt")
	}
	r.unread, err = r.decompress(method, frame[headerSize:], dataSize)
	if err == nil && len(r.unread) != dataSize {
		return fmt.Errorf("it claims %d bytes and holds %d", dataSize, len(r.unread))
	}
	return err
}

func (r *frameReader) decompress(method Method, payload []byte, size int) (_ []byte, err error) {
	switch method {
	case None:
		return payload, nil
	case LZ4:
		r.buffer = slices.Grow(r.buffer[:0], (min(size/maxLZ4Ratio, len(payload))+1)*maxLZ4Ratio)
		n, err := lz4.UncompressBlock(payload, r.buffer[:cap(r.buffer)])
		return r.buffer[:n], err
	}
	if r.zstd == nil {
		r.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
	}
	// As a stream, so that memory grows with the data and not with its claim.
	if err := r.zstd.Reset(bytes.NewReader(payload)); err != nil {
		return nil, err
	}
	data := bytes.NewBuffer(r.buffer[:0])
	_, err = data.ReadFrom(io.LimitReader(r.zstd, int64(size)+1))
	r.buffer = data.Bytes()
	return r.buffer, err
}

// FrameWriter writes ClickHouse's compressed frames.
type FrameWriter struct {
	dst         io.Writer
	method      Method
	data, frame []byte
}

// NewFrameWriter returns a FrameWriter to dst.
func NewFrameWriter(dst io.Writer, method Method) (*FrameWriter, error) {
	if !method.known() {
		return nil, fmt.Errorf("unknown compression method 0x%02x", byte(method))
	}
	return &FrameWriter{dst: dst, method: method}, nil
}

func (w *FrameWriter) Write(b []byte) (int, error) {
	for rest := b; len(rest) > 0; {
		n := min(len(rest), frameData-len(w.data))
		w.data, rest = append(w.data, rest[:n]...), rest[n:]
		if len(w.data) == frameData {
			if err := w.Flush(); err != nil {
				return 0, err
			}
		}
	}
	return len(b), nil
}

var zstdEncoder = sync.OnceValue(func() *zstd.Encoder {
	// The options are valid.
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false))
	return encoder
})

// Flush ends the current frame.
func (w *FrameWriter) Flush() error {
	if len(w.data) == 0 {
		return nil
	}
	frame := slices.Grow(w.frame[:0], headerSize+lz4.CompressBlockBound(len(w.data)))[:headerSize]
	switch w.method {
	case LZ4:
		n, err := lz4.CompressBlock(w.data, frame[headerSize:cap(frame)], nil)
		if err != nil {
			return err
		}
		frame = frame[:headerSize+n]
	case Zstd:
		frame = zstdEncoder().EncodeAll(w.data, frame)
	default:
		frame = append(frame, w.data...)
	}
	frame[checksumSize] = byte(w.method)
	binary.LittleEndian.PutUint32(frame[checksumSize+1:], uint32(len(frame)-checksumSize))
	binary.LittleEndian.PutUint32(frame[checksumSize+5:], uint32(len(w.data)))
	*(*[checksumSize]byte)(frame) = checksum(frame)
	w.frame, w.data = frame, w.data[:0]
	_, err := w.dst.Write(frame)
	return err
}

// AppendFrames appends data in frames of a known method.
func AppendFrames(dst, data []byte, method Method) []byte {
	out := bytes.NewBuffer(dst)
	frames := FrameWriter{dst: out, method: method}
	_, _ = frames.Write(data) // a write to memory cannot fail
	_ = frames.Flush()
	return out.Bytes()
}
