package layout

import (
	"fmt"
	"math"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/typemap"
)

// dictionary is LowCardinality. In Native its prefix is a version, and its data
// is flags, a count and the keys, then a count and the indexes. If it is
// Nullable, index 0 is NULL. RowBinary has only the values.
type dictionary struct {
	Layout // of the values
	keys   Layout
	// firstKey is 1 if index 0 is NULL.
	firstKey int
}

const (
	dictionaryVersion = 1
	widthBits         = 0xff
	ownKeysFlags      = 0x600
)

func (b builder) dictionary(t *typemap.Type) (Layout, error) {
	values, err := b.withoutViews().build(t.Elems[0])
	d := &dictionary{Layout: values, keys: values}
	if n, ok := values.(*nullable); ok {
		d.keys, d.firstKey = n.values, 1
	}
	return d, err
}

func (d *dictionary) ReadPrefix(r *Reader) error {
	version, err := r.Uint64()
	if err == nil && version != dictionaryVersion {
		err = fmt.Errorf("unknown LowCardinality version %d", version)
	}
	return err
}

func (d *dictionary) WritePrefix(w *Writer, _ *column.Column) { w.Uint64(dictionaryVersion) }

func (d *dictionary) Read(r *Reader, n int) (*column.Column, error) {
	if n == 0 {
		return column.NewDictionary(nil, d.keys.Flush(r.Arena)), nil
	}
	flags, err := r.Uint64()
	if err != nil {
		return nil, err
	}
	if flags&widthBits > 3 || flags&^(widthBits|ownKeysFlags) != 0 || flags&0x200 == 0 {
		return nil, fmt.Errorf("LowCardinality flags 0x%x are not those of the Native format", flags)
	}
	keyCount, err := r.count()
	if err != nil {
		return nil, err
	}
	if keyCount == 0 || keyCount > math.MaxInt32 {
		return nil, fmt.Errorf("LowCardinality claims %d keys", keyCount)
	}
	keys, err := d.keys.Read(r, keyCount)
	if err != nil {
		return nil, err
	}
	count, err := r.count()
	if err != nil {
		return nil, err
	}
	if count != n {
		return nil, fmt.Errorf("LowCardinality has %d indexes for %d values", count, n)
	}
	width := 1 << (flags & widthBits)
	raw, err := r.indexBytes(n, width, keyCount)
	if err != nil {
		return nil, err
	}
	c := column.NewDictionary(widenIndexes(r.Arena, raw, width), keys)
	if d.firstKey == 1 {
		dropNullKey(r.Arena, c)
	}
	return c, nil
}

// indexBytes reads n numbers of the given width, each below limit.
func (r *Reader) indexBytes(n, width, limit int) ([]byte, error) {
	raw, err := r.values(n, width, true)
	if err != nil {
		return nil, err
	}
	allowed := kernel.Range{Span: [4]uint64{min(uint64(limit-1), math.MaxUint64>>(64-8*width))}}
	if i := allowed.Outside(raw, width); i >= 0 {
		return nil, fmt.Errorf("index %d of the block is past the %d entries that it refers to", i+1, limit)
	}
	return raw, nil
}

func widenIndexes(a *column.Arena, raw []byte, width int) []int32 {
	index := column.Make[int32](a, len(raw)/width)
	kernel.Resize(kernel.View[byte](index), 4, raw, width, false)
	return index
}

func dropNullKey(a *column.Arena, c *column.Column) {
	mask := a.Scratch(c.Len)
	for i, index := range c.Index {
		null := int32(uint32(index-1) >> 31)
		mask[i], c.Index[i] = byte(null), index-1+null
	}
	c.Valid = a.ValidFromMask(mask)
	keys := *c.Children[0]
	keys.Len--
	if keys.Shape == column.Fixed {
		keys.Data = keys.Data[keys.Width:]
	} else if keys.Offsets != nil {
		keys.Offsets = keys.Offsets[1:]
	} else {
		keys.Spans = keys.Spans[1:]
	}
	c.Children[0] = &keys
}

func (d *dictionary) Write(w *Writer, c *column.Column) {
	if c.Len == 0 {
		return
	}
	c = w.Arena.Index(c)
	keys := c.Children[0]
	padding := max(d.firstKey, 1-keys.Len)
	order := indexOrder(padding + keys.Len)
	w.Uint64(ownKeysFlags | order)
	w.Uint64(padding + keys.Len)
	if padding > 0 {
		d.keys.Write(w, w.Arena.Take(keys, []int32{-1}))
	}
	d.keys.Write(w, keys)

	index := c.Index
	if d.firstKey == 1 {
		index = column.MakeScratch[int32](w.Arena, c.Len)
		for i, key := range c.Index {
			index[i] = key + 1
			if c.Valid != nil {
				index[i] = key + int32(c.Valid[i/8]>>(i%8)&1)
			}
		}
	}
	w.Uint64(c.Len)
	narrow := w.Arena.Scratch(c.Len << order)
	kernel.Resize(narrow, 1<<order, kernel.View[byte](index), 4, false)
	w.Bytes(narrow)
}

// indexOrder returns the logarithm of the width that ClickHouse gives the indexes of n entries.
func indexOrder(n int) int {
	switch {
	case n <= math.MaxUint8:
		return 0
	case n <= math.MaxUint16:
		return 1
	}
	return 2
}

func (d *dictionary) Append(w *Writer, dst []byte, c *column.Column, lo, hi int) []byte {
	if c.Shape != column.Dictionary {
		return d.Layout.Append(w, dst, c, lo, hi)
	}
	for i := lo; i < hi; i++ {
		if d.firstKey == 1 {
			if c.IsNull(i) {
				dst = append(dst, 1)
				continue
			}
			dst = append(dst, 0)
		}
		dst = d.keys.Append(w, dst, c.Children[0], int(c.Index[i]), int(c.Index[i])+1)
	}
	return dst
}
