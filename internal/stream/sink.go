package stream

import (
	"errors"
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/convert"
	"github.com/ch-arrow/charrow/internal/layout"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

// Sink converts batches and hands them to a format's writer.
type Sink struct {
	layout.Writer
	Columns []typemap.Column
	Layouts []layout.Layout

	config  *Config
	owner   column.Owner
	encoder *convert.Encoder
	frames  *wire.FrameWriter
	rows    int64
	closed  bool
}

// NewSink returns a Sink of batches with the given schema to dst.
func (c *Config) NewSink(dst io.Writer, schema *arrow.Schema) (s *Sink, err error) {
	if schema.NumFields() == 0 {
		return nil, errors.New("the schema has no columns")
	}
	s = &Sink{config: c, owner: column.Owner{Memory: c.Memory}}
	s.encoder, err = convert.NewEncoder(schema, c.CastOptions())
	if err != nil {
		return nil, err
	}
	s.Columns = s.encoder.Columns()
	s.Layouts, err = newLayouts(s.Columns, func(int) layout.Options { return c.Layout })
	if err != nil {
		return nil, err
	}
	if c.Frames != 0 {
		s.frames, err = wire.NewFrameWriter(dst, c.Frames)
		if err != nil {
			return nil, err
		}
		dst = s.frames
	}
	s.Writer = layout.Writer{Output: wire.NewOutput(dst)}
	return s, nil
}

// Rows returns how many rows have been written.
func (s *Sink) Rows() int64 { return s.rows }

// Write converts a whole batch, and only then calls write with each piece of it.
func (s *Sink) Write(batch arrow.RecordBatch, write func(rows *column.Column)) error {
	if s.closed {
		return errors.New("the writer is closed")
	}
	defer s.owner.Release()
	pieces, err := s.encoder.Encode(&s.owner, batch, s.rows)
	if err != nil {
		return err
	}
	for _, piece := range pieces {
		if piece.Len > 0 {
			s.do(func() { write(piece) })
		}
	}
	s.rows += batch.NumRows()
	return s.flush()
}

// do calls write while the Sink has an Arena.
func (s *Sink) do(write func()) {
	s.Fail(s.owner.Do(func(a *column.Arena) error {
		s.Arena = a
		write()
		return nil
	}))
}

// EndFrame writes all that is buffered.
func (s *Sink) EndFrame() error { return s.flush() }

func (s *Sink) flush() error {
	if err := s.Flush(); err == nil && s.frames != nil {
		s.Fail(s.frames.Flush())
	}
	return s.Flush()
}

// Close calls finish, unless the Sink is closed already, and writes what is left.
func (s *Sink) Close(finish func()) error {
	if !s.closed {
		s.closed = true
		s.do(finish)
		s.owner.Release()
	}
	return s.flush()
}

// PlainBlockInfo says that a block is not an overflow and is in no bucket.
const PlainBlockInfo = "\x01\x00\x02\xff\xff\xff\xff\x00"

// WriteBlock writes rows as a Native block.
func (s *Sink) WriteBlock(rows *column.Column) {
	if s.config.Revision > 0 {
		s.Buffer = append(s.Buffer, PlainBlockInfo...)
	}
	s.Uvarint(len(s.Columns))
	s.Uvarint(rows.Len)
	for i, c := range s.Columns {
		s.String(c.Name)
		s.Type(c.Type, s.config.Layout.BinaryTypes)
		if s.config.Revision >= revisionWithKinds {
			s.Buffer = append(s.Buffer, 0)
		}
		if rows.Len > 0 {
			s.Layouts[i].WritePrefix(&s.Writer, rows.Children[i])
			s.Layouts[i].Write(&s.Writer, rows.Children[i])
		}
	}
}
