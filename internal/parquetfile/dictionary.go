package parquetfile

import (
	"slices"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
)

// dictionary is the dictionary of one column chunk.
type dictionary struct {
	kernel.Dictionary
	numbers []int32 // of the values added last
	page    []int32 // of the values of a page

	// source is the Arrow dictionary met last, and renumbered has the number of each of its entries, or -1.
	source     *column.Column
	renumbered []int32
	fresh      []int32
	used       []bool
}

func (d *dictionary) reset(entries int) {
	d.Reset(entries)
	d.source = nil
}

func (d *dictionary) values(l *leaf) values {
	if l.physical == format.ByteArray {
		return values{d.Len, d.Data, d.Offsets}
	}
	return values{d.Len, d.Data, nil}
}

func (d *dictionary) add(l *leaf, v values) []int32 {
	d.numbers = kernel.WithLen(d.numbers, v.n)
	if v.offsets != nil {
		d.AddStrings(d.numbers, v.data, v.offsets)
	} else {
		d.AddFixed(d.numbers, v.data, l.width)
	}
	return d.numbers
}

// addIndexed appends the numbers of strings to those of the page. Of an Arrow
// dictionary it hashes only the entries that are in use, once each.
func (w *worker) addIndexed(l *leaf, s selection) {
	d := &w.dictionary
	w.clearValues(l)
	if s.Shape != column.Dictionary {
		w.gather(l, s)
		d.page = append(d.page, d.add(l, w.gathered)...)
		return
	}
	if entries := s.Children[0]; d.source != entries {
		d.source, d.renumbered = entries, kernel.WithLen(d.renumbered, entries.Len)
		kernel.Fill(d.renumbered, -1)
	}
	w.indexes = w.keysOf(w.indexes, s)
	d.fresh = d.fresh[:0]
	for _, key := range w.indexes {
		if d.renumbered[key] < 0 {
			d.renumbered[key], d.fresh = 0, append(d.fresh, key)
		}
	}
	if len(d.fresh) > 0 {
		w.gather(l, selection{Column: d.source, picks: d.fresh})
		for i, number := range d.add(l, w.gathered) {
			d.renumbered[d.fresh[i]] = number
		}
	}
	start := len(d.page)
	d.page = slices.Grow(d.page, len(w.indexes))[:start+len(w.indexes)]
	kernel.Gather(kernel.View[byte](d.page[start:]), kernel.View[byte](d.renumbered), 4, w.indexes)
}

// boundsOf looks at each entry that the numbers name once.
func (d *dictionary) boundsOf(numbers []int32) bounds {
	d.used = kernel.WithLen(d.used, d.Len)
	clear(d.used)
	for _, number := range numbers {
		d.used[number] = true
	}
	var b kernel.Bounds
	for i, used := range d.used {
		if used {
			b.Add(d.Data, int(d.Offsets[i]), int(d.Offsets[i+1]))
		}
	}
	return stringBounds(b)
}

// encodeIndexed encodes a chunk with a dictionary. If it is not forced, it gives up
// when the dictionary is on its way to holding most of the values. It revises its forecast
// of the entries each time the values that it has seen have doubled.
func (w *worker) encodeIndexed(c *chunk, chosen choice, forced bool) (done bool, err error) {
	l, d := c.leaf, &w.dictionary
	d.reset(min(chosen.entries, 4*pageRows))
	var seen, seenBefore, entriesBefore int
	for _, p := range c.pages {
		var numbers []int32
		if forced {
			d.page = d.page[:0]
			w.load(l, p, func(s selection) { w.addIndexed(l, s) })
			numbers = d.page
			p.bounds = d.boundsOf(numbers)
		} else {
			v := w.loadValues(l, p)
			numbers = d.add(l, v)
			if v.offsets != nil && d.Len < v.n/2 {
				p.bounds = d.boundsOf(numbers)
			} else {
				p.bounds = l.boundsOf(v)
			}
		}
		seen += len(numbers)
		if !forced && seen > 0 && seen >= 2*seenBefore {
			if seenBefore > 0 {
				added := int(float64(d.Len-entriesBefore) * float64(seenBefore) / float64(seen-seenBefore))
				stretches := float64(chosen.values) / float64(seenBefore)
				chosen.entries = extrapolate(entriesBefore, entriesBefore+added, stretches)
			}
			seenBefore, entriesBefore = seen, d.Len
		}
		if !forced && tooManyEntries(max(chosen.entries, d.Len), max(chosen.values, seen)) {
			return false, nil
		}
		if err := w.finishData(l, p, format.RLEDictionary, w.encodeNumbers(numbers, d.Len)); err != nil {
			return false, err
		}
	}
	c.dictionary, w.codedRatio = &page{}, 0
	w.inspect(l, c.dictionary, d.values(l))
	return true, w.finish(c.dictionary, w.encode(l, format.Plain, d.values(l)), format.PageHeader{
		Type:                 format.DictionaryPage,
		DictionaryPageHeader: thrift.New(format.DictionaryPageHeader{NumValues: int32(d.Len), Encoding: format.Plain}),
	})
}
