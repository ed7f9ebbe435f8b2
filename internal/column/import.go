package column

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/typemap"
)

// Storage returns the type whose buffers a Column of type dt has.
func Storage(dt arrow.DataType) arrow.DataType {
	if bytes, ok := wrappedBytes(dt); ok {
		return bytes.Type
	}
	if e, ok := dt.(arrow.ExtensionType); ok {
		return Storage(e.StorageType())
	}
	return dt
}

// wrappedBytes returns the one field of the struct that stores a wide integer. A Column has only that field.
func wrappedBytes(dt arrow.DataType) (arrow.Field, bool) {
	if kind, _ := typemap.ExtensionKind(dt); kind.IsInteger() {
		if wrapper, ok := dt.(arrow.ExtensionType).StorageType().(*arrow.StructType); ok {
			return wrapper.Field(0), true
		}
	}
	return arrow.Field{}, false
}

// Import returns values [lo, hi) of a valid array. Every kind of list becomes a
// List, every kind of string Bytes, and a run-end array a Dictionary.
func (a *Arena) Import(data arrow.ArrayData, lo, hi int) *Column {
	in := importer{Arena: a, data: data, lo: data.Offset() + lo, hi: data.Offset() + hi}
	if _, ok := wrappedBytes(data.DataType()); ok {
		return a.Import(data.Children()[0], in.lo, in.hi).WithValid(in.valid())
	}
	n := hi - lo
	var c *Column
	switch dt := Storage(data.DataType()).(type) {
	case *arrow.NullType:
		return &Column{Len: n}
	case arrow.UnionType:
		return in.union(dt)
	case *arrow.RunEndEncodedType:
		return in.runs()
	case *arrow.DictionaryType:
		return in.dictionary(dt)
	case *arrow.BooleanType:
		c = in.booleans()
	case *arrow.StringType, *arrow.BinaryType:
		c = &Column{Shape: Bytes, Len: n, Offsets: offsets[int32](in), Data: in.buffer(2)}
	case *arrow.LargeStringType, *arrow.LargeBinaryType:
		c = a.narrowBytes(in.buffer(2), offsets[int64](in))
	case arrow.BinaryViewDataType:
		c = in.views()
	case *arrow.ListType, *arrow.MapType:
		c = importList(in, offsets[int32](in))
	case *arrow.LargeListType:
		c = importList(in, offsets[int64](in))
	case *arrow.ListViewType:
		c = importListView[int32](in)
	case *arrow.LargeListViewType:
		c = importListView[int64](in)
	case *arrow.FixedSizeListType:
		size := int(dt.Len())
		c = NewList(a.EvenSpans(n, size), in.elements(in.lo*size, in.hi*size))
	case *arrow.StructType:
		c = NewStruct(n)
		for _, child := range data.Children() {
			c.Children = append(c.Children, a.Import(child, in.lo, in.hi))
		}
	default:
		width := dt.(arrow.FixedWidthDataType).Bytes()
		c = &Column{Shape: Fixed, Len: n, Width: width, Data: in.fixed(1, width)}
	}
	c.Valid = in.valid()
	return c
}

// importer reads [lo, hi) of an array's buffers.
type importer struct {
	*Arena
	data   arrow.ArrayData
	lo, hi int
}

func (in importer) buffer(i int) []byte {
	if i >= len(in.data.Buffers()) {
		return nil
	}
	return in.owner.hold(in.data.Buffers()[i])
}

func (in importer) fixed(i, width int) []byte {
	if in.lo == in.hi {
		return nil
	}
	return in.buffer(i)[in.lo*width : in.hi*width]
}

func (in importer) valid() []byte {
	if in.data.NullN() == 0 || in.lo == in.hi {
		return nil
	}
	if bitmap := in.buffer(0); len(bitmap) > 0 {
		return in.sliceBits(bitmap, in.lo, in.hi)
	}
	return nil
}

func offsets[T int32 | int64](in importer) []T {
	if in.lo == in.hi {
		return []T{0}
	}
	return kernel.View[T](in.buffer(1))[in.lo : in.hi+1]
}

func (in importer) elements(lo, hi int) *Column {
	in.overflow = in.overflow || hi-lo > math.MaxInt32
	return in.Import(in.data.Children()[0], lo, hi)
}

func (in importer) booleans() *Column {
	skip := in.lo % 8
	bytes := in.Scratch(skip + in.hi - in.lo)
	if in.lo < in.hi {
		kernel.Unpack(bytes, in.buffer(1)[in.lo/8:], false)
	}
	return NewFixed(bytes[skip:], 1)
}

func (in importer) views() *Column {
	views := kernel.View[arrow.ViewHeader](in.fixed(1, arrow.ViewHeaderSizeBytes))
	nulls := Column{Shape: Bytes, Valid: in.valid()}
	buffers := in.data.Buffers()
	c, _ := in.Build(len(views), func(dst []byte, i int) ([]byte, error) {
		switch view := &views[i]; {
		case nulls.IsNull(i):
			return dst, nil
		case view.IsInline():
			return view.InlineBytes(), nil
		default:
			return buffers[2+view.BufferIndex()].Bytes()[view.BufferOffset():][:view.Len()], nil
		}
	})
	return c
}

func importList[T int32 | int64](in importer, offsets []T) *Column {
	return NewList(rebase[int64](in.Arena, offsets), in.elements(int(offsets[0]), int(offsets[len(offsets)-1])))
}

func importListView[T int32 | int64](in importer) *Column {
	starts, sizes := kernel.View[T](in.fixed(1, kernel.Size[T]())), kernel.View[T](in.fixed(2, kernel.Size[T]()))
	nulls := Column{Shape: List, Valid: in.valid()}
	first, last := math.MaxInt, 0
	for i, size := range sizes {
		if size > 0 && !nulls.IsNull(i) {
			first, last = min(first, int(starts[i])), max(last, int(starts[i]+size))
		}
	}
	first = min(first, last)
	return in.TakeRanges(in.elements(first, last), len(sizes), func(i int) (lo, hi int) {
		if sizes[i] == 0 || nulls.IsNull(i) {
			return 0, 0
		}
		return int(starts[i]) - first, int(starts[i]+sizes[i]) - first
	})
}

func (in importer) dictionary(dt *arrow.DictionaryType) *Column {
	width := dt.IndexType.(arrow.FixedWidthDataType).Bytes()
	index, valid := in.fixed(1, width), in.valid()
	if width != 4 || valid != nil {
		wide := in.Bytes(4 * (in.hi - in.lo))
		kernel.Resize(wide, 4, index, width, false)
		index = wide
	}
	values := in.data.Dictionary()
	if values.(*array.Data) == nil {
		none := array.MakeArrayOfNull(in.owner.allocator(), dt.ValueType, 0)
		defer none.Release()
		values = none.Data()
	}
	c := NewDictionary(kernel.View[int32](index), in.Import(values, 0, values.Len()))
	c.Valid = valid
	c.zeroNullIndexes()
	return in.liftNulls(c)
}

func (c *Column) zeroNullIndexes() {
	if c.Valid != nil {
		kernel.FillUnset(c.Index, c.Valid, 0)
	}
}

// liftNulls makes the rows of a Dictionary NULL where their values are.
func (a *Arena) liftNulls(c *Column) *Column {
	values := c.Children[0]
	if values.Valid == nil && values.Shape != Null {
		return c
	}
	c.Valid = a.ValidWhere(c.Len, func(i int) bool { return !c.IsNull(i) && !values.IsNull(int(c.Index[i])) })
	c.Index = append(Make[int32](a, c.Len)[:0], c.Index...)
	c.zeroNullIndexes()
	return c
}

func (in importer) runs() *Column {
	children := in.data.Children()
	narrow := in.Import(children[0], 0, children[0].Len())
	ends := MakeScratch[int64](in.Arena, narrow.Len)
	kernel.Resize(kernel.View[byte](ends), 8, narrow.Data, narrow.Width, true)

	index := Make[int32](in.Arena, in.hi-in.lo)
	first, last := 0, 0
	for i, run := 0, 0; i < len(index); i++ {
		for ends[run] <= int64(in.lo+i) {
			run++
		}
		if i == 0 {
			first = run
		}
		index[i], last = int32(run-first), run+1
	}
	return in.liftNulls(NewDictionary(index, in.Import(children[1], first, last)))
}

func (in importer) union(dt arrow.UnionType) *Column {
	n := in.hi - in.lo
	c := in.MakeUnion(n)
	childOf := dt.ChildIDs()
	for i, code := range in.fixed(1, 1) {
		c.Codes[i], c.Index[i] = int32(childOf[code]), int32(in.lo+i)
	}
	if dt.Mode() == arrow.DenseMode {
		copy(c.Index, kernel.View[int32](in.fixed(2, 4)))
	}

	children := in.data.Children()
	first, last := make([]int32, len(children)), make([]int32, len(children))
	for i, code := range c.Codes {
		if last[code] == 0 || c.Index[i] < first[code] {
			first[code] = c.Index[i]
		}
		last[code] = max(last[code], c.Index[i]+1)
	}
	for i, code := range c.Codes {
		c.Index[i] -= first[code]
	}
	for code, child := range children {
		c.Children = append(c.Children, in.Import(child, int(first[code]), int(last[code])))
	}
	return in.Tighten(c)
}
