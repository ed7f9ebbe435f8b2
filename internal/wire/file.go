package wire

import (
	"bytes"
	"io"
	"math"
	"os"

	"github.com/ch-arrow/charrow/internal/ahead"
)

// File is a source that several goroutines may read at any offsets, cheaply, and that never blocks for long.
type File struct{ *io.SectionReader }

// NewFile returns the File of src from start to its end.
func NewFile(src io.ReaderAt, start int64) File {
	return File{io.NewSectionReader(src, start, math.MaxInt64-start)}
}

// asFile goes by concrete types, as a wrapper's ReadAt may be a request, or give other bytes than its Read.
func asFile(src io.Reader) (File, bool) {
	switch src := src.(type) {
	case File:
		return src, true
	case *bytes.Reader:
		return NewFile(src, src.Size()-int64(src.Len())), true
	case *os.File:
		if info, err := src.Stat(); err == nil && info.Mode().IsRegular() {
			start, err := src.Seek(0, io.SeekCurrent)
			return NewFile(src, start), err == nil
		}
	}
	return File{}, false
}

// Ahead prepares an Input that has not been read for use by other goroutines. A file can then be read with MoveTo.
// Any other stream is read ahead, by the Reader that is returned.
func (in *Input) Ahead() *ahead.Reader {
	if in.src == nil {
		return nil
	}
	if file, ok := asFile(in.src); ok {
		in.src = file
		return nil
	}
	reader := ahead.Read(in.src)
	in.src = reader
	return reader
}

// InAnyOrder reports whether MoveTo can take the input.
func (in *Input) InAnyOrder() bool {
	_, isFile := in.src.(File)
	return isFile || in.src == nil
}

// MoveTo makes in read the bytes of whole from an offset. It keeps its buffer, and does not disturb whole.
func (in *Input) MoveTo(whole *Input, offset int64) {
	if whole.src == nil {
		*in = Input{buffer: whole.buffer, pos: int(min(offset, int64(len(whole.buffer)))), err: io.EOF}
		return
	}
	file := File{io.NewSectionReader(whole.src.(File).Outer())}
	_, _ = file.Seek(offset, io.SeekStart) // which fails only below 0
	*in = Input{src: file, buffer: in.buffer[:0], base: offset, start: offset, proven: in.proven}
}

// SeekTo moves to another offset of a file, within the window if it can.
func (in *Input) SeekTo(offset int64) {
	if distance := offset - in.Offset(); distance >= 0 && distance <= int64(len(in.Window())) {
		in.Skip(int(distance))
	} else {
		in.MoveTo(in, offset)
	}
}

// Pass consumes count values of a fixed width from a file. It reads only the last byte, to know that they are there.
func (in *Input) Pass(count, width int) error {
	if int64(count) > (math.MaxInt64/2-in.Offset())/int64(width) {
		return io.ErrUnexpectedEOF
	}
	size := int64(count) * int64(width)
	if size == 0 {
		return nil
	}
	in.SeekTo(in.Offset() + size - 1)
	_, err := in.Byte()
	return err
}
