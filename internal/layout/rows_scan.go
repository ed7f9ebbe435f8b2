package layout

import (
	"encoding/binary"
	"math"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
)

// Rows is the layout of whole RowBinary rows, with bulk paths beside the tuple's own.
//
// Reading walks a tile of rows only to find where its values are, passing a run
// of fixed fields in one step, and then copies column by column. Whatever is
// not a scalar, a tuple or an array is left to its own layout.
//
// The rows (a UInt8, b UInt8, s String), for instance, take two steps: a run of 2 bytes, and a text.
// Walking 01 02 02 68 69  03 04 00 notes the positions 0 2 and 5 7. Then a is gathered from 0 and 5,
// b from one byte further, and the strings from 2 and 7.
type Rows struct {
	Layout
	plan    *plan
	width   int
	scratch []int32
}

// NewRows returns the layout of rows with the given cells.
func NewRows(cells []Layout) *Rows {
	row := newTuple(cells)
	return &Rows{Layout: row, plan: newPlan(row), width: len(cells)}
}

// plan is the steps through a row, or through an element of an array.
type plan struct {
	steps     []step
	positions []int32 // of each step, for each row or element of the tile
	assembly
}

type stepKind uint8

const (
	fixedRun stepKind = iota
	nullableFixed
	text
	nullableText
	fixedArray
	plannedArray
	other
)

func (k stepKind) isFixed() bool { return k == fixedRun || k == nullableFixed }

type step struct {
	kind  stepKind
	size  int    // of the run, the value or the element
	parts []part // one, or those of the run
	elems *plan
	ready int // for writing: how many parts of the cell still hold
}

// part is a layout that a step covers.
type part struct {
	Layout       // as the row has it
	path   []int // from the row's column to its own
	mask   *column.Buffer[byte]
	fixed  *fixed
	text   *stringLayout
	array  *array
}

// maxNullableWidth leaves wide values to the path that counts the memory under NULLs.
const maxNullableWidth = 64

func newPlan(l Layout) *plan {
	p := &plan{}
	p.add(l, nil)
	return p
}

func (p *plan) add(l Layout, path []int) {
	if t, ok := l.(*tuple); ok {
		for i, field := range t.fields {
			p.add(field, append(path[:len(path):len(path)], i))
		}
		return
	}
	it := part{Layout: l, path: path}
	if d, ok := l.(*dictionary); ok {
		l = d.Layout
	}
	if n, ok := l.(*nullable); ok {
		l, it.mask = n.values, &n.mask
	}
	it.fixed, _ = l.(*fixed)
	it.text, _ = l.(*stringLayout)
	it.array, _ = l.(*array)

	s := step{kind: other, parts: []part{it}}
	switch {
	case it.fixed != nil && it.mask == nil:
		if last := len(p.steps) - 1; last >= 0 && p.steps[last].kind == fixedRun {
			p.steps[last].size += it.fixed.width
			p.steps[last].parts = append(p.steps[last].parts, it)
			return
		}
		s.kind, s.size = fixedRun, it.fixed.width
	case it.fixed != nil && it.fixed.width <= maxNullableWidth:
		s.kind, s.size = nullableFixed, it.fixed.width
	case it.text != nil && it.mask == nil:
		s.kind = text
	case it.text != nil:
		s.kind = nullableText
	case it.array != nil:
		if elements, ok := it.array.elems.(*fixed); ok {
			s.kind, s.size = fixedArray, elements.width
		} else {
			s.kind, s.elems = plannedArray, newPlan(it.array.elems)
		}
	}
	p.steps = append(p.steps, s)
}

// A tile is small enough to stay in the cache between the walk and the copies.
const (
	tileRows  = 1024
	tileBytes = 24 << 10
	cellBytes = 256 // a tile of many cells is larger, to spread what each costs
)

// ScanTile gathers some of the next rows from s.Src[p:], at most limit and none that starts at stop or later,
// and returns how many and the position after them. have is how many were gathered before.
// It stops short of a row that is faulty or near the end of s.Src, which Scan can then take.
func (r *Rows) ScanTile(s *Scanner, p, limit, stop, have int) (count, end int) {
	if s.Limits.StringSize < 0x80 {
		return 0, p
	}
	w := walker{s: s, src: s.Src[:min(len(s.Src), math.MaxInt32)]}
	w.last, w.stop = len(w.src)-kernel.Slack, min(stop, p+max(tileBytes, cellBytes*r.width))
	r.plan.reset()
	filler := s.Filler
	count, end = w.walk(r.plan, p, min(limit, tileRows), true)
	r.gather(s, r.plan, count)
	if w.failed {
		r.Truncate(have + count)
		if count == 0 {
			s.Filler = filler
		}
	}
	return count, end
}

func (p *plan) reset() {
	p.positions = p.positions[:0]
	for i := range p.steps {
		if p.steps[i].elems != nil {
			p.steps[i].elems.reset()
		}
	}
}

type walker struct {
	s          *Scanner
	src        []byte
	last, stop int // no value may start after last
	failed     bool
}

// walk notes the positions of up to n rows or elements, and returns how many it passed whole and where they end.
func (w *walker) walk(plan *plan, p, n int, top bool) (done, end int) {
	src, last, steps, positions := w.src, w.last, plan.steps, plan.positions
	filler := w.s.Filler
	for end = p; done < n; done, end = done+1, p {
		if top && (p >= w.stop || w.s.Filler-filler > tileBytes) {
			break
		}
		for i := 0; i < len(steps) && p <= last; i++ {
			positions = append(positions, int32(p))
			switch s := &steps[i]; s.kind {
			case fixedRun:
				p += s.size
			case nullableFixed:
				p++
				if src[p-1] == 0 {
					p += s.size
				}
			case nullableText:
				p++
				if src[p-1] != 0 {
					break
				}
				fallthrough
			case text:
				if size := int(src[p]); size < 0x80 {
					p += 1 + size
				} else {
					p = w.pass(p, 1, w.s.Limits.StringSize)
				}
			default:
				p = w.nested(s, p)
			}
		}
		if p > last || p == end {
			w.failed = true
			break
		}
	}
	plan.positions = positions
	return done, end
}

// beyond is the position after a failure.
const beyond = math.MaxInt32

// pass passes a count up to limit, and that many values of the given width.
func (w *walker) pass(p, width, limit int) int {
	count, start := w.count(p, limit)
	return int(min(int64(start)+int64(count)*int64(width), beyond))
}

func (w *walker) count(p, limit int) (count, next int) {
	if w.src[p] < 0x80 {
		return int(w.src[p]), p + 1
	}
	claim, n := binary.Uvarint(w.src[p:])
	if n <= 0 || claim > uint64(limit) {
		return 0, beyond
	}
	return int(claim), p + n
}

func (w *walker) nested(s *step, p int) int {
	switch s.kind {
	case fixedArray:
		return w.pass(p, s.size, len(w.src))
	case plannedArray:
		count, start := w.count(p, len(w.src))
		if len(s.elems.steps) == 1 && s.elems.steps[0].kind == text {
			count, start = w.passShort(s.elems, start, count)
		}
		if count == 0 {
			return start
		}
		if done, end := w.walk(s.elems, start, count, false); done == count {
			return end
		}
		return beyond
	}
	p = s.parts[0].Scan(w.s, p, 1)
	if p < 0 {
		return beyond
	}
	return p
}

// passShort is walk for as many of n strings as have a length of one byte. It returns how many are left.
func (w *walker) passShort(plan *plan, p, n int) (left, end int) {
	src, last, positions := w.src, w.last, plan.positions
	for ; n > 0 && p <= last && src[p] < 0x80; n-- {
		positions = append(positions, int32(p))
		p += 1 + int(src[p])
	}
	plan.positions = positions
	return n, p
}

// gather copies the values of the first n rows or elements that were walked.
func (r *Rows) gather(s *Scanner, plan *plan, n int) {
	for i := 0; i < len(plan.steps) && n > 0; i++ {
		step, where := &plan.steps[i], kernel.Strided{Positions: plan.positions[i:], Stride: len(plan.steps)}
		it := &step.parts[0]
		var mask []byte
		if step.kind == nullableFixed || step.kind == nullableText {
			mask = it.mask.Extend(s.Arena, n)
			kernel.GatherAt(mask, s.Src, where, 0, 1)
		}
		switch step.kind {
		case fixedRun:
			offset := 0
			for _, it := range step.parts {
				kernel.GatherAt(it.fixed.data.Extend(s.Arena, n*it.fixed.width), s.Src, where, offset, it.fixed.width)
				offset += it.fixed.width
			}
		case nullableFixed:
			data := it.fixed.data.Extend(s.Arena, n*step.size)
			kernel.GatherAt(data, s.Src, where, 1, step.size)
			kernel.ClearMasked(data, mask, step.size)
		case text, nullableText:
			r.gatherText(s, it.text, where, mask, n)
		case fixedArray, plannedArray:
			r.gatherArrays(s, step, where, n)
		case other:
		}
	}
}

func (r *Rows) gatherText(s *Scanner, l *stringLayout, where kernel.Strided, mask []byte, n int) {
	if len(l.Offsets.Items) == 0 {
		l.Offsets.Add(s.Arena, 0)
	}
	starts, offsets := r.measure(s, where, mask, n)
	base := int32(len(l.Data.Items))
	copyRanges(s, &l.Data, starts, offsets)
	for i, ends := 0, l.Offsets.Extend(s.Arena, n); i < len(ends); i++ {
		ends[i] = base + offsets[i+1]
	}
	l.check()
}

func (r *Rows) gatherArrays(s *Scanner, step *step, where kernel.Strided, n int) {
	l := step.parts[0].array
	starts, offsets := r.measure(s, where, nil, n) // a count is written as a length is
	if len(l.spans.Items) == 0 {
		l.spans.Add(s.Arena, 0)
	}
	base := l.spans.Items[len(l.spans.Items)-1]
	for i, spans := 0, l.spans.Extend(s.Arena, n); i < len(spans); i++ {
		spans[i] = base + int64(offsets[i+1])
	}
	if step.elems != nil {
		r.gather(s, step.elems, int(offsets[n]))
		return
	}
	for i := range offsets {
		offsets[i] *= int32(step.size)
	}
	copyRanges(s, &l.elems.(*fixed).data, starts, offsets)
}

// measure returns where the bytes after each length start, and the sums of the lengths. Both last until the next call.
func (r *Rows) measure(s *Scanner, where kernel.Strided, mask []byte, n int) (starts, offsets []int32) {
	r.scratch = kernel.WithLen(r.scratch, 2*n+1)
	starts, offsets = r.scratch[:n], r.scratch[n:]
	offsets[0] = 0
	kernel.MeasureAt(starts, offsets, s.Src, where, mask)
	return starts, offsets
}

func copyRanges(s *Scanner, dst *column.Buffer[byte], starts, offsets []int32) {
	size := int(offsets[len(starts)])
	dst.Reserve(s.Arena, size+kernel.Slack)
	kernel.CopyStrings(dst.Extend(s.Arena, size), offsets, s.Src, starts)
}
