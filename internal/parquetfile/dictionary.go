package parquetfile

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
)

// dictionary is the dictionary of one column chunk.
type dictionary struct {
	kernel.Dictionary
	// printed has the text of the entries, if the leaf prints its values.
	printed values
	// Segments have been told of this much memory.
	charged, tableCharged int

	growth growth

	// Strings have no cheap way to their bounds. inner are those of the first innerEntries entries, and outer lists
	// those and any others, of the first sorted, that lie beyond. A page mostly has its bounds among these few.
	inner  kernel.Bounds
	outer  []int32
	sorted int
}

const innerEntries = 64

// reset empties d, which may be new, and keeps its memory.
func (d *dictionary) reset(l *leaf, entries int) {
	*d = dictionary{Dictionary: d.Dictionary, printed: values{0, d.printed.data[:0], d.printed.offsets[:0]}}
	d.Memory = column.Recycler
	d.Reset(min(entries, 2*pageRows))
	if l.print != nil {
		d.printed.offsets = append(kernel.Reserve(d.Memory, d.printed.offsets, 1), 0)
	}
}

// free takes nil too.
func (d *dictionary) free() {
	if d == nil {
		return
	}
	kernel.Release(d.Memory, d.printed.data)
	kernel.Release(d.Memory, d.printed.offsets)
	d.Free()
}

// size leaves out the table. It has half as much again, for the room that slices have to grow.
func (d *dictionary) size() int {
	return (len(d.Data) + len(d.printed.data) + 4*(len(d.Offsets)+len(d.printed.offsets)+len(d.outer))) / 2 * 3
}

// entries returns the values as the file has them.
func (d *dictionary) entries(l *leaf) values {
	if l.print != nil {
		return d.printed
	}
	return entriesOf(&d.Dictionary, l)
}

func entriesOf(d *kernel.Dictionary, l *leaf) values {
	if l.physical == format.ByteArray {
		return values{d.Len, d.Data, d.Offsets}
	}
	return values{d.Len, d.Data, nil}
}

// appendNumbers adds v to a dictionary, and appends their numbers to dst.
func appendNumbers(dst []int32, d *kernel.Dictionary, l *leaf, v values) []int32 {
	start := len(dst)
	dst = slices.Grow(dst, v.n)[:start+v.n]
	if v.offsets != nil {
		d.AddStrings(dst[start:], v.data, v.offsets)
	} else {
		d.AddFixed(dst[start:], v.data, l.width)
	}
	return dst
}

// renumbering has the number in a chunk's dictionary of each entry of the Arrow dictionary met last, or -1.
type renumbering struct {
	source        *column.Column
	numbers       []int32
	fresh, theirs []int32
}

// addIndexed appends the numbers of strings to the worker's. Of an Arrow
// dictionary it hashes only the entries that are in use, once each.
func (w *worker) addIndexed(l *leaf, d *dictionary, s selection) {
	w.clearValues(l)
	if s.Shape != column.Dictionary {
		w.gather(l, s)
		w.numbers = appendNumbers(w.numbers, &d.Dictionary, l, w.gathered)
		return
	}
	r := &w.renumbering
	if entries := s.Children[0]; r.source != entries {
		r.source, r.numbers = entries, kernel.WithLen(r.numbers, entries.Len)
		kernel.Fill(r.numbers, -1)
	}
	w.indexes = w.keysOf(w.indexes, s)
	r.fresh = r.fresh[:0]
	for _, key := range w.indexes {
		if r.numbers[key] < 0 {
			r.numbers[key], r.fresh = 0, append(r.fresh, key)
		}
	}
	if len(r.fresh) > 0 {
		w.gather(l, selection{Column: r.source, picks: r.fresh})
		r.theirs = appendNumbers(r.theirs[:0], &d.Dictionary, l, w.gathered)
		for i, number := range r.theirs {
			r.numbers[r.fresh[i]] = number
		}
	}
	start := len(w.numbers)
	w.numbers = slices.Grow(w.numbers, len(w.indexes))[:start+len(w.indexes)]
	kernel.Gather(kernel.View[byte](w.numbers[start:]), kernel.View[byte](r.numbers), 4, w.indexes)
}

// printNew prints the entries that have no text yet.
func (w *worker) printNew(l *leaf, d *dictionary) {
	p := &d.printed
	if l.print == nil || p.n == d.Len {
		return
	}
	text := w.text(l, values{n: d.Len - p.n, data: d.Data[p.n*l.width:]})
	p.data = kernel.Reserve(d.Memory, p.data, len(text.data))
	p.offsets = kernel.Reserve(d.Memory, p.offsets, text.n)
	p.appendStrings(selection{Column: &column.Column{Data: text.data, Offsets: text.offsets}, hi: text.n})
	p.n = d.Len
}

// boundsOfEntries returns the bounds of the strings that the numbers name.
func (w *worker) boundsOfEntries(d *dictionary, entries values, numbers []int32) bounds {
	for ; d.sorted < min(entries.n, innerEntries); d.sorted++ {
		d.inner.Add(entries.at(d.sorted))
		d.inner.Detach()
		d.outer = append(d.outer, int32(d.sorted))
	}
	for d.sorted < entries.n {
		if !d.inner.Holds(entries.at(d.sorted)) {
			d.outer = append(d.outer, int32(d.sorted))
		}
		d.sorted += 1 + d.inner.CountWithin(entries.data, entries.offsets[d.sorted+1:])
	}
	used := kernel.WithLen(w.marks, entries.n)
	w.marks = used
	clear(used)
	for _, number := range numbers {
		used[number] = 1
	}
	var b kernel.Bounds
	for _, i := range d.outer {
		if used[i] != 0 {
			b.Add(entries.at(int(i)))
		}
	}
	if b.Covers(&d.inner) {
		return stringBounds(b)
	}
	for i, isUsed := range used {
		if isUsed != 0 {
			b.Add(entries.at(i))
		}
	}
	return stringBounds(b)
}

// encodeIndexed encodes a page with the chunk's dictionary. Unless that is forced, it is the last
// such page if the dictionary is on its way to holding most of the values.
func (e *encoder) encodeIndexed(w *worker, s *segment, p *page, forced bool) error {
	if e.dictionary == nil {
		e.dictionary, e.spare = cmp.Or(e.spare, &dictionary{}), nil
		e.dictionary.reset(e.leaf, e.choice.entries)
	}
	l, d := e.leaf, e.dictionary
	w.numbers = w.numbers[:0]
	if forced {
		w.load(l, p, func(s selection) { w.addIndexed(l, d, s) })
	} else {
		v := w.loadValues(l, p)
		d.Warm(v.n)
		w.numbers = appendNumbers(w.numbers, &d.Dictionary, l, v)
		if e.chosen && d.growth.forecast(v, len(d.Data), e.choice.values) > mostNew {
			const chunks = 8
			e.indexing, e.choice.entries, e.shunning = false, 0, chunks
		}
		if l.physical != format.ByteArray {
			p.bounds = l.boundsOf(v)
		}
	}
	if l.physical == format.ByteArray {
		w.printNew(l, d)
		p.bounds = w.boundsOfEntries(d, d.entries(l), w.numbers)
	}
	s.held.Add(int64(d.size() - d.charged))
	s.tables.Add(int64(d.TableSize() - d.tableCharged))
	d.charged, d.tableCharged = d.size(), d.TableSize()
	p.encoding = format.RLEDictionary
	return w.finishData(l, s, p, w.encodeNumbers(w.numbers, d.Len), &e.ofIndexes)
}

// growth follows how a dictionary grows, from one doubling of the values to the next.
type growth struct {
	values, bytes int // so far
	// At the last doubling these were seen, and the dictionary had held bytes. Of the bytes that led there,
	// the share fresh was new.
	valuesBefore, bytesBefore, held int
	fresh                           float64
}

// forecast notes a page, after which the dictionary holds so many bytes. When the values have doubled,
// it returns the share of their bytes that it will hold once they are total. Otherwise it returns 0.
//
// New values get rarer in a way between that of a long tail, by the same factor at each doubling,
// and that of a fixed set, by its square. After 90% and then 72%, it expects 52% and then 31%.
func (g *growth) forecast(page values, held, total int) (share float64) {
	g.values, g.bytes = g.values+page.n, g.bytes+len(page.bytes())
	if g.values < 2*g.valuesBefore || g.bytes == g.bytesBefore {
		return 0
	}
	fresh := float64(held-g.held) / float64(g.bytes-g.bytesBefore)
	decay := min(fresh/g.fresh, 1)
	first := g.fresh == 0
	g.valuesBefore, g.bytesBefore, g.held, g.fresh = g.values, g.bytes, held, fresh
	if first {
		return 0
	}
	entries := float64(g.values) * float64(held) / float64(g.bytes)
	for seen := g.values; seen < total; seen += min(seen, total-seen) {
		decay = math.Pow(decay, 1.5)
		fresh *= decay
		entries += fresh * float64(min(seen, total-seen))
	}
	return entries / float64(max(total, g.values))
}

// prefixLengths turns strings into their plain encoding, in place. Their slice has the capacity.
func prefixLengths(data []byte, offsets []int32) []byte {
	data = data[:len(data)+4*(len(offsets)-1)]
	for i := len(offsets) - 2; i >= 0; i-- {
		start, end := int(offsets[i]), int(offsets[i+1])
		copy(data[start+4*i+4:], data[start:end])
		binary.LittleEndian.PutUint32(data[start+4*i:], uint32(end-start))
	}
	return data
}

// finishDictionary makes the page of a dictionary, which is of no further use.
func (w *worker) finishDictionary(l *leaf, p *page, d *dictionary) error {
	entries := d.entries(l)
	w.inspect(l, p, entries)
	if entries.offsets != nil {
		strings := &d.Data
		if l.print != nil {
			strings = &d.printed.data
		}
		*strings = kernel.Reserve(d.Memory, *strings, 4*entries.n)
		entries.data = prefixLengths(*strings, entries.offsets)
	}
	counts := format.DictionaryPageHeader{NumValues: int32(entries.n), Encoding: format.Plain}
	effort := w.sampleEffort(entries.data)
	isShort := effort.matches == shortMatches || effort.matches == wordMatches
	if entries.offsets != nil && isShort { // the sample had no far repeats to find
		effort.matches = longMatches
	}
	header := format.PageHeader{Type: format.DictionaryPage, DictionaryPageHeader: thrift.New(counts)}
	return w.finish(p, entries.data, &effort, header)
}
