package arrowfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/ch-arrow/charrow/internal/wire"
)

// arrow-go allocates whatever the vectors of a schema claim, and follows its fields in circles.
// Either ends the process, so the schema is walked here first. Other damage makes it panic, which is caught.

// Slots of Arrow's flatbuffer tables, and values of two of their unions.
const (
	messageKind, messageHeader, messageBodyLength      = 6, 8, 10
	footerSchema, footerDictionaries, footerBatches    = 6, 8, 10
	schemaFields, schemaMetadata                       = 6, 8
	fieldKind, fieldType, fieldChildren, fieldMetadata = 8, 10, 14, 16
	unionTypeIDs                                       = 6
	schemaKind, unionKind                              = 1, 14
)

var errMetadata = errors.New("its metadata is corrupt")

// walk visits a flatbuffer, and counts down the elements that one of its size could hold.
// The count turns negative for good at any damage.
type walk struct{ room int }

// read calls the flatbuffers package, which panics at an offset outside the buffer.
func read[T any](w *walk, get func() T) (value T) {
	err := wire.Guard(func() error {
		value = get()
		return nil
	})
	if err != nil {
		w.room = -1
	}
	return value
}

func newWalk(buffer []byte) (*walk, flatbuffers.Table) {
	w := &walk{room: len(buffer) / 4}
	root := read(w, func() flatbuffers.UOffsetT { return flatbuffers.GetUOffsetT(buffer) })
	return w, flatbuffers.Table{Bytes: buffer, Pos: root}
}

func (w *walk) err() error {
	if w.room < 0 {
		return errMetadata
	}
	return nil
}

func (w *walk) offset(t flatbuffers.Table, slot flatbuffers.VOffsetT) flatbuffers.UOffsetT {
	return flatbuffers.UOffsetT(read(w, func() flatbuffers.VOffsetT { return t.Offset(slot) }))
}

// follow returns the table that the offset at a position leads to.
func (w *walk) follow(t flatbuffers.Table, at flatbuffers.UOffsetT) flatbuffers.Table {
	t.Pos = read(w, func() flatbuffers.UOffsetT { return t.Indirect(at) })
	return t
}

func (w *walk) child(t flatbuffers.Table, slot flatbuffers.VOffsetT) flatbuffers.Table {
	return w.follow(t, t.Pos+w.offset(t, slot))
}

// vector returns where the elements in a slot start, and how many there are.
func (w *walk) vector(t flatbuffers.Table, slot flatbuffers.VOffsetT) (start flatbuffers.UOffsetT, n int) {
	offset := w.offset(t, slot)
	if offset == 0 || w.room < 0 {
		return 0, 0
	}
	claim := read(w, func() int { return t.VectorLen(offset) })
	n = int(min(uint(claim), uint(w.room+1)))
	w.room -= n
	return read(w, func() flatbuffers.UOffsetT { return t.Vector(offset) }), n
}

func (w *walk) fields(parent flatbuffers.Table, slot flatbuffers.VOffsetT, depth int) {
	start, n := w.vector(parent, slot)
	if n > 0 && depth == 0 {
		w.room = -1
	}
	for i := 0; i < n && w.room >= 0; i++ {
		field := w.follow(parent, start+4*flatbuffers.UOffsetT(i))
		w.vector(field, fieldMetadata)
		if read(w, func() byte { return field.GetByteSlot(fieldKind, 0) }) == unionKind {
			w.vector(w.child(field, fieldType), unionTypeIDs)
		}
		w.fields(field, fieldChildren, depth-1)
	}
}

func (w *walk) schema(t flatbuffers.Table) {
	const maxDepth = 2000
	w.vector(t, schemaMetadata)
	w.fields(t, schemaFields, maxDepth)
}

// vetMessage checks the metadata of a stream's message, and returns the length of its body.
func vetMessage(metadata []byte) (int64, error) {
	w, message := newWalk(metadata)
	if read(w, func() byte { return message.GetByteSlot(messageKind, 0) }) == schemaKind {
		w.schema(w.child(message, messageHeader))
	}
	length := read(w, func() int64 { return message.GetInt64Slot(messageBodyLength, 0) })
	return length, w.err()
}

// vetFile checks a file's footer.
func vetFile(src io.ReaderAt, size int64) error {
	const tailSize = 4 + int64(len(Magic))
	tail := make([]byte, min(size, tailSize))
	if err := wire.ReadAt(src, tail, size-int64(len(tail))); err != nil {
		return err
	}
	if size < tailSize || string(tail[4:]) != Magic {
		return fmt.Errorf("it has no footer at its end: %w", io.ErrUnexpectedEOF)
	}
	length := int64(int32(binary.LittleEndian.Uint32(tail)))
	start := size - tailSize - length
	if length < 0 || start < 0 {
		return errMetadata
	}
	encoded := make([]byte, length)
	if err := wire.ReadAt(src, encoded, start); err != nil {
		return err
	}
	w, footer := newWalk(encoded)
	w.schema(w.child(footer, footerSchema))
	end := max(w.endOfBlocks(footer, footerDictionaries), w.endOfBlocks(footer, footerBatches))
	if err := w.err(); err != nil {
		return err
	}
	return wire.CheckOneFile(src, start-end, Magic)
}

// endOfBlocks returns where the last message of a footer's list ends.
// An entry is the message's offset, the length of its metadata, padding, and the length of its body.
func (w *walk) endOfBlocks(footer flatbuffers.Table, slot flatbuffers.VOffsetT) (end int64) {
	start, n := w.vector(footer, slot)
	for i := range n {
		at := start + 24*flatbuffers.UOffsetT(i)
		end = max(end, read(w, func() int64 {
			return footer.GetInt64(at) + int64(footer.GetInt32(at+8)) + footer.GetInt64(at+16)
		}))
	}
	return end
}
