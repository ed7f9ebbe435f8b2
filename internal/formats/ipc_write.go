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

// arrowStreamWriter guards against arrow-go's writer, which leaves out a dictionary that is only
// approximately equal to the one before it: 1e-7 for 2e-7, or "b" for "b\x00".
type arrowStreamWriter struct {
	ipc  *ipc.Writer
	out  *bufio.Writer
	last []arrow.Array
}

func newArrowStreamWriter(dst io.Writer, schema *arrow.Schema) *arrowStreamWriter {
	out := bufio.NewWriter(dst)
	return &arrowStreamWriter{ipc: ipc.NewWriter(out, ipc.WithSchema(schema)), out: out}
}

func (w *arrowStreamWriter) Write(batch arrow.RecordBatch) error {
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
		builder := array.NewRecordBuilder(memory.DefaultAllocator, batch.Schema())
		defer builder.Release()
		empty := builder.NewRecordBatch()
		defer empty.Release()
		if err := w.ipc.Write(empty); err != nil {
			return err
		}
	}
	return cmp.Or(w.ipc.Write(batch), w.out.Flush())
}

func (w *arrowStreamWriter) Close() error {
	for _, last := range w.last {
		last.Release()
	}
	w.last = nil
	return cmp.Or(w.ipc.Close(), w.out.Flush())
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
	var arena column.Arena
	defer arena.Release()
	return bytes.Equal(arena.Import(a.Data(), 0, a.Len()).Data, arena.Import(b.Data(), 0, b.Len()).Data)
}

// arrowFileWriter writes dictionaries as plain values, since a file allows only one for each field.
// An Enum's never changes, and stays.
type arrowFileWriter struct {
	ipc    *ipc.FileWriter
	out    *bufio.Writer
	schema *arrow.Schema
}

func newArrowFileWriter(dst io.Writer, schema *arrow.Schema) (Writer, error) {
	fields := schema.Fields()
	for i, field := range fields {
		origin, trusted := typemap.OriginOf(field)
		trusted = trusted && origin.Fits(field.Type)
		if !holdsDictionary(field.Type) || trusted && origin.Type.NotNull().Labels != nil {
			continue
		}
		if fields[i] = plainField(field); trusted {
			origin.Overrides = append(origin.Overrides, typemap.Override{Name: "LowCardinality", Form: "plain"})
			origin.Overrides = slices.Insert(origin.Overrides, 0, typemap.Override{Name: "Enum", Form: "plain"})
			fields[i] = origin.Record(fields[i])
		}
	}
	metadata := schema.Metadata()
	w := &arrowFileWriter{out: bufio.NewWriter(dst), schema: arrow.NewSchema(fields, &metadata)}
	var err error
	w.ipc, err = ipc.NewFileWriter(w.out, ipc.WithSchema(w.schema))
	return w, err
}

func holdsDictionary(dt arrow.DataType) bool {
	nested, ok := column.Storage(dt).(arrow.NestedType)
	return column.Storage(dt).ID() == arrow.DICTIONARY ||
		ok && slices.ContainsFunc(nested.Fields(), func(f arrow.Field) bool { return holdsDictionary(f.Type) })
}

// plainField returns field without dictionaries, and in types that a Column exports.
func plainField(field arrow.Field) arrow.Field {
	if _, known := typemap.ExtensionKind(field.Type); known {
		return field
	}
	var fields []arrow.Field
	if nested, ok := column.Storage(field.Type).(arrow.NestedType); ok {
		for _, child := range nested.Fields() {
			fields = append(fields, plainField(child))
		}
	}
	switch dt := column.Storage(field.Type).(type) {
	case *arrow.DictionaryType:
		field.Type = plainField(arrow.Field{Type: dt.ValueType}).Type
	case *arrow.RunEndEncodedType:
		field.Type, field.Nullable = fields[1].Type, true
	case *arrow.StructType:
		field.Type = arrow.StructOf(fields...)
	case arrow.UnionType:
		field.Type = arrow.DenseUnionOf(fields, dt.TypeCodes())
	case *arrow.MapType:
		entry := fields[0].Type.(*arrow.StructType)
		field.Type = arrow.MapOfFields(arrow.Field{Type: entry.Field(0).Type}, entry.Field(1))
	case *arrow.FixedSizeListType:
		field.Type = arrow.FixedSizeListOfField(dt.Len(), fields[0])
	case *arrow.ListType:
		field.Type = arrow.ListOfField(fields[0])
	case arrow.ListLikeType:
		field.Type = arrow.LargeListOfField(fields[0])
	}
	return field
}

func (w *arrowFileWriter) Write(batch arrow.RecordBatch) error {
	batches, err := relabel(batch, w.schema)
	for _, plain := range batches {
		if err == nil {
			err = w.ipc.Write(plain)
		}
		plain.Release()
	}
	return err
}

func (w *arrowFileWriter) Close() error { return cmp.Or(w.ipc.Close(), w.out.Flush()) }

// relabel returns the values of batch with the types of schema, which differ in layout or name only.
func relabel(batch arrow.RecordBatch, schema *arrow.Schema) ([]arrow.RecordBatch, error) {
	var arena column.Arena
	defer arena.Release()
	pieces, err := column.Pieces(&arena, 0, int(batch.NumRows()), func(lo, hi int) (arrow.RecordBatch, error) {
		arrays := make([]arrow.Array, batch.NumCols())
		for i, values := range batch.Columns() {
			if field := schema.Field(i); arrow.TypeEqual(field.Type, values.DataType()) {
				arrays[i] = array.NewSlice(values, int64(lo), int64(hi))
			} else {
				arrays[i] = arena.Export(field, arena.Import(values.Data(), lo, hi))
			}
			defer arrays[i].Release()
		}
		if arena.Overflow {
			return nil, nil
		}
		return array.NewRecordBatch(schema, arrays, int64(hi-lo)), nil
	})
	return pieces, err
}
