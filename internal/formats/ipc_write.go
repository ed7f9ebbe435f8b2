package formats

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/typemap"
)

// arrowWriter writes IPC streams and files, around the traps of their dictionaries.
//
// A file allows one dictionary for each field, so it gets plain values but for
// an Enum. arrow-go cannot read a dictionary of an extension type back, so a
// stream gets those plain too. And arrow-go leaves out a dictionary that is only
// approximately equal to the one before it: 1e-7 for 2e-7, or "b" for "b\x00".
type arrowWriter struct {
	ipc    Writer
	out    *bufio.Writer
	schema *arrow.Schema
	last   []arrow.Array // the dictionaries of the last batch
}

func newArrowWriter(dst io.Writer, schema *arrow.Schema, format Format) (_ Writer, err error) {
	fields := schema.Fields()
	for i, field := range fields {
		origin, trusted := typemap.OriginOf(field)
		trusted = trusted && origin.Fits(field.Type)
		changing := format == Arrow && (!trusted || origin.Type.NotNull().Labels == nil)
		if !holdsDictionary(field.Type, func(values arrow.DataType) bool { return changing || values.ID() == arrow.EXTENSION }) {
			continue
		}
		if fields[i] = column.Exportable(field, false); trusted {
			origin.Overrides = slices.Concat([]typemap.Override{{Name: "Enum", Form: "plain"}, {Name: "LowCardinality", Form: "plain"}}, origin.Overrides)
			fields[i] = origin.Record(fields[i])
		}
	}
	metadata := schema.Metadata()
	w := &arrowWriter{out: bufio.NewWriter(dst), schema: arrow.NewSchema(fields, &metadata)}
	if w.ipc = ipc.NewWriter(w.out, ipc.WithSchema(w.schema)); format == Arrow {
		w.ipc, err = ipc.NewFileWriter(w.out, ipc.WithSchema(w.schema))
	}
	return w, err
}

func (w *arrowWriter) Write(batch arrow.RecordBatch) error {
	batches, err := relabel(batch, w.schema)
	for _, piece := range batches {
		if err == nil {
			err = w.write(piece)
		}
		piece.Release()
	}
	return cmp.Or(err, w.out.Flush())
}

func (w *arrowWriter) write(batch arrow.RecordBatch) error {
	var dictionaries []arrow.Array
	for _, values := range batch.Columns() {
		dictionaries = appendDictionaries(dictionaries, values.Data())
	}
	mistaken := false
	for i, last := range w.last {
		mistaken = mistaken || array.ApproxEqual(last, dictionaries[i], array.WithNaNsEqual(true)) && !identical(last, dictionaries[i])
		last.Release()
	}
	if w.last = dictionaries; mistaken { // a batch with empty dictionaries makes it forget them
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

func (w *arrowWriter) Close() error {
	for _, last := range w.last {
		last.Release()
	}
	w.last = nil
	return cmp.Or(w.ipc.Close(), w.out.Flush())
}

// emptied returns an array like data, with no values at any depth, and no memory to release.
func emptied(data arrow.ArrayData) *array.Data {
	buffers := make([]*memory.Buffer, len(data.Buffers()))
	for i := 1; i < len(buffers); i++ {
		buffers[i] = memory.NewBufferBytes(make([]byte, arrow.Decimal256SizeBytes)) // room for one value or offset of any type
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

// relabel returns the values of batch with the types of schema, which differ in layout or name only.
func relabel(batch arrow.RecordBatch, schema *arrow.Schema) ([]arrow.RecordBatch, error) {
	var owner column.Owner
	defer owner.Release()
	return column.Pieces(&owner, 0, int(batch.NumRows()), func(_ *column.Arena, lo, hi int) (arrow.RecordBatch, error) {
		arrays := make([]arrow.Array, batch.NumCols())
		for i, values := range batch.Columns() {
			if field := schema.Field(i); arrow.TypeEqual(field.Type, values.DataType()) {
				arrays[i] = array.NewSlice(values, int64(lo), int64(hi))
			} else {
				c, err := owner.Make(func(a *column.Arena) *column.Column { return a.Import(values.Data(), lo, hi) })
				if err == nil {
					arrays[i], err = owner.Export(field, c)
				}
				if err != nil {
					return nil, err
				}
			}
			defer arrays[i].Release()
		}
		return array.NewRecordBatch(schema, arrays, int64(hi-lo)), nil
	})
}
