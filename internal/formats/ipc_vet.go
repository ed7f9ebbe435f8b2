package formats

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"

	flatbuffers "github.com/google/flatbuffers/go"
)

// arrow-go allocates whatever the vectors of a schema claim, and follows its fields in circles.
// Either ends the process, so the schema is walked here first. Other damage makes it panic, which is caught.

// Slots of Arrow's flatbuffer tables.
const (
	messageHeader, footerSchema                        = 8, 6
	schemaFields, schemaMetadata                       = 6, 8
	fieldKind, fieldType, fieldChildren, fieldMetadata = 8, 10, 14, 16
	unionKind, unionTypeIDs                            = 14, 6
)

var errSchema = errors.New("its schema is corrupt")

// schemaWalk counts down the elements that a flatbuffer of its size could hold.
type schemaWalk struct{ room int }

func tableIn(parent flatbuffers.Table, slot flatbuffers.VOffsetT) flatbuffers.Table {
	parent.Union(&parent, flatbuffers.UOffsetT(parent.Offset(slot)))
	return parent
}

func (w *schemaWalk) length(t flatbuffers.Table, slot flatbuffers.VOffsetT) int {
	if t.Offset(slot) == 0 || w.room < 0 {
		return 0
	}
	n := min(uint(t.VectorLen(flatbuffers.UOffsetT(t.Offset(slot)))), uint(w.room+1))
	w.room -= int(n)
	return int(n)
}

func (w *schemaWalk) fields(parent flatbuffers.Table, slot flatbuffers.VOffsetT, depth int) {
	for i := range w.length(parent, slot) {
		if depth == 0 || w.room < 0 {
			w.room = -1
			return
		}
		start := parent.Vector(flatbuffers.UOffsetT(parent.Offset(slot)))
		field := flatbuffers.Table{Bytes: parent.Bytes, Pos: parent.Indirect(start + 4*flatbuffers.UOffsetT(i))}
		if w.length(field, fieldMetadata); field.GetByteSlot(fieldKind, 0) == unionKind {
			w.length(tableIn(field, fieldType), unionTypeIDs)
		}
		w.fields(field, fieldChildren, depth-1)
	}
}

// vetSchema checks the schema in the given slot of a flatbuffer's root.
func vetSchema(buffer []byte, slot flatbuffers.VOffsetT) error {
	const maxDepth = 2000
	schema := tableIn(flatbuffers.Table{Bytes: buffer, Pos: flatbuffers.GetUOffsetT(buffer)}, slot)
	w := schemaWalk{room: len(buffer) / 4}
	w.length(schema, schemaMetadata)
	if w.fields(schema, schemaFields, maxDepth); w.room < 0 {
		return errSchema
	}
	return nil
}

// vetStream checks the schema that a stream starts with, and returns the whole stream again.
func vetStream(src io.Reader) (io.Reader, error) {
	const continuation, maxSchema = 1<<32 - 1, 64 << 20
	r := bufio.NewReader(src)
	head, err := r.Peek(8)
	if err != nil {
		return nil, err
	}
	start := 4
	if binary.LittleEndian.Uint32(head) == continuation {
		start = 8
	}
	size := binary.LittleEndian.Uint32(head[start-4:])
	if size > maxSchema {
		return nil, errSchema
	}
	r = bufio.NewReaderSize(r, start+int(size))
	if head, err = r.Peek(start + int(size)); err != nil {
		return nil, io.ErrUnexpectedEOF
	}
	return r, vetSchema(head[start:], messageHeader)
}

// vetFile checks the schema in a file's footer. It leaves a file without one for arrow-go to refuse.
func vetFile(src io.ReaderAt, size int64) error {
	var tail [10]byte
	if n, _ := src.ReadAt(tail[:], max(size-int64(len(tail)), 0)); string(tail[4:max(n, 4)]) != "ARROW1" {
		return nil
	}
	length := min(int64(binary.LittleEndian.Uint32(tail[:])), size-int64(len(tail)))
	footer, err := io.ReadAll(io.NewSectionReader(src, size-int64(len(tail))-length, length))
	if err != nil {
		return err
	}
	return vetSchema(footer, footerSchema)
}
