package arrowfile

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

// streams reads one stream after another, as cat joins them.
//
// It cuts the input into messages itself, for arrow-go to decode. So it knows a clean end from a cut,
// vets each schema, and reads to the end of the input, where a compressed one has its checksum.
//
//	message  ffffffff (but before Arrow 0.15), the size of the metadata, the metadata, the body
//	end      ffffffff 00000000, or just the end of the input
type streams struct {
	in     *bufio.Reader
	memory memory.Allocator
	limits typemap.Limits

	schema  *arrow.Schema
	decoder *ipc.Reader
	message *ipc.Message
	failure error // of ours, which arrow-go might take for the end
}

// ParseSchema reads a schema's message.
func ParseSchema(message []byte) (*arrow.Schema, error) {
	s := &streams{in: bufio.NewReader(bytes.NewReader(message)), memory: memory.DefaultAllocator}
	defer s.close()
	err := s.open()
	return s.schema, err
}

// open reads the schema that a stream starts with.
func (s *streams) open() error {
	s.close()
	decoder, err := ipc.NewReaderFromMessageReader(s, ipc.WithAllocator(s.memory), ipc.WithEnsureNativeEndian(true))
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("it has no schema: %w", io.ErrUnexpectedEOF)
	}
	if err != nil {
		return cmp.Or(s.failure, err)
	}
	s.decoder = decoder
	s.schema = cmp.Or(s.schema, decoder.Schema())
	return nil
}

func (s *streams) next() (arrow.RecordBatch, error) {
	for !s.decoder.Next() {
		if err := cmp.Or(s.failure, s.decoder.Err()); err != nil {
			return nil, err
		}
		if _, err := s.in.Peek(1); err == io.EOF {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		if err := s.open(); err != nil {
			return nil, fmt.Errorf("the Arrow stream is followed by bytes that are not another: %w", err)
		}
		if !s.decoder.Schema().Equal(s.schema) {
			return nil, errors.New("the Arrow stream is followed by another with other columns; read them one by one")
		}
	}
	s.decoder.RecordBatch().Retain()
	return s.decoder.RecordBatch(), nil
}

func (s *streams) close() {
	if s.decoder != nil {
		s.decoder.Release()
		s.decoder = nil
	}
	s.Release()
}

// Retain is for ipc.MessageReader.
func (s *streams) Retain() {}

// Release frees the last message.
func (s *streams) Release() {
	if s.message != nil {
		s.message.Release()
		s.message = nil
	}
}

// Message returns the next message, which lasts until the one after it, or io.EOF at the end of a stream.
func (s *streams) Message() (*ipc.Message, error) {
	s.Release()
	s.message, s.failure = s.read()
	if s.failure == io.EOF || s.failure == io.ErrUnexpectedEOF { //nolint:errorlint // a wrapped one has its own words
		s.failure = fmt.Errorf("the input is cut off inside a message: %w", io.ErrUnexpectedEOF)
	}
	if s.message == nil {
		return nil, cmp.Or(s.failure, io.EOF)
	}
	return s.message, nil
}

// read returns nil at the end of a stream.
func (s *streams) read() (*ipc.Message, error) {
	const continuation, maxMetadata = 1<<32 - 1, 64 << 20
	if _, err := s.in.Peek(1); err == io.EOF {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var size uint32
	err := binary.Read(s.in, binary.LittleEndian, &size)
	if err == nil && size == continuation {
		err = binary.Read(s.in, binary.LittleEndian, &size)
	}
	if err != nil || size == 0 {
		return nil, err
	}
	if size > maxMetadata {
		return nil, errMetadata
	}
	metadata := make([]byte, size)
	if _, err := io.ReadFull(s.in, metadata); err != nil {
		return nil, err
	}
	claim, err := vetMessage(metadata)
	if err != nil {
		return nil, err
	}
	length, err := wire.Check(uint64(claim), "FrameSize", s.limits.FrameSize)
	if err != nil {
		return nil, err
	}
	body := memory.NewResizableBuffer(s.memory)
	defer body.Release()
	body.Resize(length)
	if _, err := io.ReadFull(s.in, body.Bytes()); err != nil {
		return nil, err
	}
	return ipc.NewMessage(memory.NewBufferBytes(metadata), body), nil
}
