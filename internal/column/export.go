package column

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/internal/kernel"
)

// Export returns c as an array of the field's type, which the caller releases.
func (o *Owner) Export(field arrow.Field, c *Column) (arrow.Array, error) {
	var data *array.Data
	err := o.Do(func(a *Arena) error {
		data = a.export(field, a.Narrow(c))
		return nil
	})
	defer data.Release()
	if err != nil {
		return nil, err
	}
	return array.MakeFromData(data), nil
}

// ExportBatch returns the children of a Struct column as a batch, which the caller releases.
func (o *Owner) ExportBatch(schema *arrow.Schema, rows *Column) (arrow.RecordBatch, error) {
	arrays := make([]arrow.Array, 0, len(rows.Children))
	defer func() { releaseAll(arrays) }()
	err := o.Do(func(a *Arena) error {
		for i := 0; i < len(rows.Children) && !a.overflow; i++ {
			data := a.export(schema.Field(i), a.Narrow(rows.Children[i]))
			if !a.overflow {
				arrays = append(arrays, array.MakeFromData(data))
			}
			data.Release()
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return array.NewRecordBatch(schema, arrays, int64(rows.Len)), nil
}

// ExportBatches exports what Pieces returned.
func (o *Owner) ExportBatches(schema *arrow.Schema, pieces []*Column, err error) ([]arrow.RecordBatch, error) {
	if err != nil {
		return nil, err
	}
	batches := make([]arrow.RecordBatch, 0, len(pieces))
	for _, piece := range pieces {
		batch, err := o.ExportBatch(schema, piece)
		if err != nil {
			releaseAll(batches)
			return nil, err
		}
		batches = append(batches, batch)
	}
	return batches, nil
}

func releaseAll[T interface{ Release() }](all []T) {
	for _, item := range all {
		item.Release()
	}
}

// ImportBatch returns rows [lo, hi) of a batch as a Struct column.
func (a *Arena) ImportBatch(batch arrow.RecordBatch, lo, hi int) *Column {
	rows := NewStruct(hi-lo, make([]*Column, batch.NumCols())...)
	for i, values := range batch.Columns() {
		rows.Children[i] = a.Import(values.Data(), lo, hi)
	}
	return rows
}

// export lays c out as the field's type asks, whose dictionaries have int32 indexes.
// A union's NULLs go to one more child, which the type has and c lacks.
func (a *Arena) export(field arrow.Field, c *Column) *array.Data {
	out := exporter{Arena: a, buffers: make([]*memory.Buffer, 1, 3)}
	storage := Storage(field.Type)
	if storage.ID() != arrow.DICTIONARY {
		c = a.Flatten(c)
	} else {
		c = a.Index(c)
		if c.Children[0].Len == 0 && c.Len > 0 && !field.Nullable {
			c = c.WithChildren(a.Take(c.Children[0], []int32{-1})) // its rows lie under NULLs, but need an entry
		}
	}

	nulls := 0
	if c.Valid != nil && field.Nullable && storage.ID() != arrow.NULL {
		nulls = c.Len - bitutil.CountSetBits(c.Valid, 0, c.Len)
		out.buffers[0] = a.owner.buffer(c.Valid, 1)
	}
	switch dt := storage.(type) {
	case *arrow.NullType:
		nulls = c.Len
	case *arrow.BooleanType:
		bits := a.Bytes((c.Len + 7) / 8)
		kernel.Pack(bits, c.Data, false)
		out.add(bits, 1)
	case arrow.BinaryViewDataType:
		out.views(c)
	case *arrow.LargeStringType, *arrow.LargeBinaryType:
		addNumbers(&out, rebase[int64](a, c.Offsets))
		out.add(c.Data[c.Offsets[0]:c.Offsets[c.Len]], 1)
	case arrow.BinaryDataType:
		addNumbers(&out, c.Offsets)
		out.add(c.Data[:c.Offsets[c.Len]], 1)
	case *arrow.FixedSizeListType:
		out.child(dt.ElemField(), a.EvenElements(c, int(dt.Len())))
	case *arrow.LargeListType:
		addNumbers(&out, c.Spans)
		out.child(dt.ElemField(), c.Children[0])
	case arrow.ListLikeType:
		addNumbers(&out, rebase[int32](a, c.Spans))
		out.child(dt.ElemField(), c.Children[0])
	case *arrow.StructType:
		for i, child := range c.Children {
			out.child(dt.Field(i), child)
		}
	case *arrow.DenseUnionType:
		out.union(dt, c)
	case *arrow.DictionaryType:
		addNumbers(&out, c.Index)
		out.child(arrow.Field{Type: dt.ValueType}, c.Children[0])
	case *arrow.FixedSizeBinaryType:
		out.fixedBytes(field.Type, c)
	default:
		out.add(c.Data, min(c.Width, 16))
	}
	return out.finish(field.Type, c.Len, nulls)
}

type exporter struct {
	*Arena
	buffers  []*memory.Buffer
	children []arrow.ArrayData
}

func (e *exporter) add(b []byte, alignment int) {
	e.buffers = append(e.buffers, e.owner.buffer(b, alignment))
}

func addNumbers[T kernel.Number](e *exporter, numbers []T) {
	e.add(kernel.View[byte](numbers), kernel.Size[T]())
}

func (e *exporter) child(field arrow.Field, c *Column) {
	e.children = append(e.children, e.export(field, c))
}

func (e *exporter) finish(dt arrow.DataType, n, nulls int) (data *array.Data) {
	if Storage(dt).ID() == arrow.DICTIONARY {
		data = array.NewDataWithDictionary(dt, n, e.buffers, nulls, 0, e.children[0].(*array.Data))
	} else {
		data = array.NewData(dt, n, e.buffers, e.children, nulls, 0)
	}
	for _, buffer := range e.buffers {
		if buffer != nil {
			buffer.Release()
		}
	}
	for _, child := range e.children {
		child.Release()
	}
	return data
}

func (e *exporter) fixedBytes(dt arrow.DataType, c *Column) {
	if bytes, ok := wrappedBytes(dt); ok {
		e.child(bytes, c)
		return
	}
	if e.buffers[0] == nil { // arrow-go's casts of fixed_size_binary crash without a bitmap
		valid := e.Bytes((c.Len + 7) / 8)
		kernel.Fill(valid, 0xff)
		e.buffers[0] = e.owner.buffer(valid, 1)
	}
	e.add(c.Data, 1)
}

func (e *exporter) views(c *Column) {
	if c.Shape == Views {
		e.add(c.Data, 16)
		e.add(c.Children[0].Data, 1)
		return
	}
	views := Make[kernel.Bytes16](e.Arena, c.Len)
	kernel.Views(views, c.Data, c.Offsets)
	e.add(kernel.View[byte](views), 16)
	e.add(c.Data[:c.Offsets[c.Len]], 1)
}

// EvenElements returns the elements of lists that have the given size or none, with zeros for the latter.
func (a *Arena) EvenElements(c *Column, size int) *Column {
	if c.Children[0].Len == c.Len*size {
		return c.Children[0]
	}
	indexes := MakeScratch[int32](a, c.Len*size)
	kernel.Fill(indexes, -1)
	for i := range c.Len {
		lo, hi := c.Span(i)
		for j := range min(hi-lo, size) {
			indexes[i*size+j] = int32(lo + j)
		}
	}
	return a.Take(c.Children[0], indexes)
}

func (e *exporter) union(dt *arrow.DenseUnionType, c *Column) {
	fields, typeCodes, members := dt.Fields(), dt.TypeCodes(), c.Children
	codes, index := e.Bytes(c.Len), Make[int32](e.Arena, c.Len)
	nulls := int32(0)
	for i, code := range c.Codes {
		index[i] = c.Index[i]
		if code < 0 {
			code, index[i] = int32(len(fields)-1), nulls
			nulls++
		}
		codes[i] = byte(typeCodes[code])
	}
	if len(members) < len(fields) {
		members = append(slices.Clip(members), &Column{Len: int(nulls)})
	}
	e.add(codes, 1)
	addNumbers(e, index)
	for i, member := range members {
		e.child(fields[i], member)
	}
}
