package arrowfile

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/convert"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

// Writer writes IPC streams and files, around the traps of their dictionaries.
//
// A file allows one dictionary for each field, so it gets plain values but for
// an Enum. arrow-go cannot read a dictionary of an extension type back, so a
// stream gets those plain too. And arrow-go leaves out a dictionary that is only
// approximately equal to the one before it: 1e-7 for 2e-7, or "b" for "b\x00".
type Writer struct {
	ipc interface {
		Write(arrow.RecordBatch) error
		Close() error
	}
	out           *bufio.Writer
	memory        memory.Allocator
	given, schema *arrow.Schema
	last          []arrow.Array // the dictionaries of the last batch
	err           error
}

var errClosed = errors.New("the writer is closed")

// NewWriter returns a Writer to dst of batches with the given schema.
func NewWriter(dst io.Writer, schema *arrow.Schema, c Config) (*Writer, error) {
	fields := schema.Fields()
	for i, field := range fields {
		if err := checkDepth(field); err != nil {
			return nil, err
		}
		fields[i] = written(field, c.File)
	}
	metadata := schema.Metadata()
	w := &Writer{out: bufio.NewWriter(dst), memory: c.Stream.Memory, given: schema}
	w.schema = arrow.NewSchema(fields, &metadata)
	// arrow-go keeps to its own allocator, as it would write what another leaves in fresh memory.
	options := []ipc.Option{ipc.WithSchema(w.schema)}
	if !c.File {
		w.ipc = ipc.NewWriter(w.out, options...)
		return w, nil
	}
	var err error
	w.ipc, err = ipc.NewFileWriter(w.out, options...)
	return w, err
}

// maxDepth is how many lists, structs and unions arrow-go takes inside one another. A map counts as two.
const maxDepth = 63

func checkDepth(field arrow.Field) error {
	if depth := depthOf(field.Type); depth > maxDepth {
		err := fmt.Errorf("it nests %d deep, and Arrow's streams and files only %d", depth, maxDepth)
		return wire.InColumn(field.Name, err)
	}
	return nil
}

func depthOf(dt arrow.DataType) (depth int) {
	switch dt := dt.(type) {
	case arrow.ExtensionType:
		return depthOf(dt.StorageType())
	case *arrow.DictionaryType:
		return depthOf(dt.ValueType)
	case arrow.NestedType:
		for _, field := range dt.Fields() {
			depth = max(depth, 1+depthOf(field.Type))
		}
	}
	return depth
}

// written returns field without its dictionaries, if they cannot be written.
func written(field arrow.Field, inFile bool) arrow.Field {
	origin, trusted := typemap.OriginOf(field)
	trusted = trusted && origin.Fits(field.Type)
	changing := inFile && (!trusted || origin.Type.NotNull().Labels == nil)
	unfit := func(values arrow.DataType) bool { return changing || values.ID() == arrow.EXTENSION }
	if !holdsDictionary(field.Type, unfit) {
		return field
	}
	field = column.Exportable(field, false)
	if !trusted {
		return field
	}
	plain := []typemap.Override{{Name: "Enum", Form: "plain"}, {Name: "LowCardinality", Form: "plain"}}
	origin.Overrides = slices.Concat(plain, origin.Overrides)
	return origin.Record(field)
}

// Write writes batch, and passes it on to the destination. An error in that sticks.
func (w *Writer) Write(batch arrow.RecordBatch) error {
	if err := cmp.Or(w.err, convert.CheckSchema(w.given, batch.Schema())); err != nil {
		return err
	}
	w.err = w.writeRows(batch, 0, batch.NumRows())
	w.err = cmp.Or(w.err, w.out.Flush())
	return w.err
}

// writeRows halves the rows if they outgrow a column without their dictionaries.
func (w *Writer) writeRows(batch arrow.RecordBatch, lo, hi int64) error {
	piece, err := w.relabel(batch, lo, hi)
	if errors.Is(err, column.ErrTooLarge) && hi-lo > 1 {
		middle := lo + (hi-lo)/2
		if err := w.writeRows(batch, lo, middle); err != nil {
			return err
		}
		return w.writeRows(batch, middle, hi)
	}
	if err != nil {
		return err
	}
	defer piece.Release()
	return w.write(piece)
}

// relabel returns some rows of batch with the types that are written, which differ in layout only.
func (w *Writer) relabel(batch arrow.RecordBatch, lo, hi int64) (arrow.RecordBatch, error) {
	owner := column.Owner{Memory: w.memory}
	defer owner.Release()
	arrays := make([]arrow.Array, batch.NumCols())
	for i, values := range batch.Columns() {
		field := w.schema.Field(i)
		if arrow.TypeEqual(field.Type, values.DataType()) {
			data := withOwnDictionaries(array.NewSliceData(values.Data(), lo, hi), false)
			arrays[i] = array.MakeFromData(data)
			data.Release()
		} else {
			c, err := owner.Make(func(a *column.Arena) *column.Column {
				return a.Import(values.Data(), int(lo), int(hi))
			})
			if err != nil {
				return nil, err
			}
			arrays[i], err = owner.Export(field, c)
			if err != nil {
				return nil, err
			}
		}
		defer arrays[i].Release()
	}
	return array.NewRecordBatch(w.schema, arrays, hi-lo), nil
}

// withOwnDictionaries copies dictionaries that lie in borrowed memory, as arrow-go keeps each to compare it
// with the next. It takes over the caller's reference to data, and returns one.
func withOwnDictionaries(data arrow.ArrayData, inDictionary bool) arrow.ArrayData {
	anyValues := func(arrow.DataType) bool { return true }
	if !inDictionary && !holdsDictionary(data.DataType(), anyValues) || column.Borrowed(data) == nil {
		return data
	}
	defer data.Release()
	buffers := slices.Clone(data.Buffers())
	for i, b := range buffers {
		if inDictionary && b != nil {
			buffers[i] = memory.NewBufferBytes(bytes.Clone(b.Bytes()))
		}
	}
	var children []arrow.ArrayData
	for _, child := range data.Children() {
		child.Retain()
		child = withOwnDictionaries(child, inDictionary)
		defer child.Release()
		children = append(children, child)
	}
	out := array.NewData(data.DataType(), data.Len(), buffers, children, data.NullN(), data.Offset())
	if values, _ := data.Dictionary().(*array.Data); values != nil {
		values.Retain()
		own := withOwnDictionaries(values, true)
		defer own.Release()
		out.SetDictionary(own)
	}
	return out
}

func (w *Writer) write(batch arrow.RecordBatch) error {
	var dictionaries []arrow.Array
	for _, values := range batch.Columns() {
		dictionaries = appendDictionaries(dictionaries, values.Data())
	}
	mistaken := false
	for i, last := range w.last {
		similar := array.ApproxEqual(last, dictionaries[i], array.WithNaNsEqual(true))
		mistaken = mistaken || similar && !identical(last, dictionaries[i])
		last.Release()
	}
	w.last = dictionaries
	if mistaken { // a batch with empty dictionaries makes it forget them
		empty := make([]arrow.Array, batch.NumCols())
		for i, values := range batch.Columns() {
			empty[i] = array.MakeFromData(emptied(values.Data()))
		}
		if err := w.ipc.Write(array.NewRecordBatch(w.schema, empty, 0)); err != nil {
			return err
		}
	}
	return w.ipc.Write(batch)
}

// Close ends the stream or the file, and frees the Writer's memory, even after an error.
func (w *Writer) Close() error {
	if errors.Is(w.err, errClosed) {
		return nil
	}
	for _, last := range w.last {
		last.Release()
	}
	w.last = nil
	if w.err != nil {
		w.out.Reset(io.Discard) // what lacks rows must not end as if it were whole
	}
	err := cmp.Or(w.err, w.ipc.Close(), w.out.Flush())
	w.err = cmp.Or(err, errClosed)
	return err
}

// Abort frees the Writer's memory, without writing more.
func (w *Writer) Abort() {
	w.err = cmp.Or(w.err, errors.New("the writer was aborted"))
	_ = w.Close() // it returns that error
}

// emptied returns an array like data, with no values at any depth, and no memory to release.
func emptied(data arrow.ArrayData) *array.Data {
	buffers := make([]*memory.Buffer, len(data.Buffers()))
	for i := 1; i < len(buffers); i++ {
		// This is room for one value or offset of any type.
		buffers[i] = memory.NewBufferBytes(make([]byte, arrow.Decimal256SizeBytes))
	}
	if column.Storage(data.DataType()).ID() == arrow.DICTIONARY {
		return array.NewDataWithDictionary(data.DataType(), 0, buffers, 0, 0, emptied(data.Dictionary()))
	}
	var children []arrow.ArrayData
	for _, child := range data.Children() {
		children = append(children, emptied(child))
	}
	return array.NewData(data.DataType(), 0, buffers, children, 0, 0)
}

func appendDictionaries(list []arrow.Array, data arrow.ArrayData) []arrow.Array {
	if column.Storage(data.DataType()).ID() == arrow.DICTIONARY {
		return appendDictionaries(append(list, array.MakeFromData(data.Dictionary())), data.Dictionary())
	}
	for _, child := range data.Children() {
		list = appendDictionaries(list, child)
	}
	return list
}

// identical also tells 0 from -0, and finds NaN equal to itself.
func identical(a, b arrow.Array) bool {
	if !arrow.IsFloating(a.DataType().ID()) {
		return array.Equal(a, b)
	}
	var owner column.Owner
	defer owner.Release()
	same, _ := column.Try(&owner, func(arena *column.Arena) (bool, error) { // floats cannot overflow
		return bytes.Equal(arena.Import(a.Data(), 0, a.Len()).Data, arena.Import(b.Data(), 0, b.Len()).Data), nil
	})
	return same
}

func holdsDictionary(dt arrow.DataType, of func(values arrow.DataType) bool) bool {
	if dictionary, ok := column.Storage(dt).(*arrow.DictionaryType); ok {
		return of(dictionary.ValueType)
	}
	nested, ok := column.Storage(dt).(arrow.NestedType)
	return ok && slices.ContainsFunc(nested.Fields(), func(f arrow.Field) bool { return holdsDictionary(f.Type, of) })
}
