package layout

import (
	"slices"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
)

// assembly is the scratch memory for writing a tile of a plan. Each step first
// becomes a cell, column by column, and one loop then interleaves the cells.
//
// A cell has some bytes, and a part for each row: a head of up to seven bytes, and then a range of those bytes.
// Take two rows of (a UInt8, b UInt8, s Nullable(String), l Array(UInt8)):
//
//	(1, 2, 'hi', [7, 8])
//	(3, 4, NULL, [])
//
//	step        bytes         part of row 0       part of row 1
//	a and b     01 02 03 04   no head, [0:2]      no head, [2:4]
//	s           68 69         head 00 02, [0:2]   head 01, no range
//	l           07 08         head 02, [0:2]      head 00, no range
//
// Only the run of a and b is copied beforehand; the other cells point into their columns.
// Reading the table down each column of parts gives the rows:
//
//	01 02  00 02 68 69  02 07 08
//	03 04  01           00
type assembly struct {
	cells   []kernel.Cell
	scratch [][]byte // by step
	ends    []uint32
}

// maxTileSize keeps a tile within 32-bit positions. Larger rows go value by value.
const maxTileSize = 1 << 30

// AppendTile is Append in bulk.
func (r *Rows) AppendTile(w *Writer, dst []byte, c *column.Column, lo, hi int) []byte {
	if out, ok := r.plan.assemble(w, dst, c, lo, hi); ok {
		return out
	}
	return r.Append(w, dst, c, lo, hi)
}

// assemble appends values [lo, hi) of c, and sets ends to where each ends, from the first.
// It fails if they are too large.
func (p *plan) assemble(w *Writer, dst []byte, c *column.Column, lo, hi int) (_ []byte, ok bool) {
	if p.cells == nil {
		p.cells, p.scratch = make([]kernel.Cell, len(p.steps)), make([][]byte, len(p.steps))
	}
	n, bound := hi-lo, 0
	if n > maxTileSize/64/len(p.steps) {
		return nil, false
	}
	for i := range p.steps {
		p.cells[i].Parts = kernel.WithLen(p.cells[i].Parts, n)
		size, ok := p.fill(w, i, c, lo, hi)
		bound += size + 8*n
		if !ok || size > maxTileSize || bound > maxTileSize {
			return nil, false
		}
		p.cells[i].Narrow = 32
		if size > 20*n && !p.steps[i].kind.isFixed() {
			p.cells[i].Narrow = -1
		}
	}
	p.ends = kernel.WithLen(p.ends, n+1)
	p.ends[0], dst = 0, slices.Grow(dst, bound+kernel.Slack)
	kernel.Interleave(dst[len(dst):cap(dst)], p.ends[1:], p.cells)
	return dst[:len(dst)+int(p.ends[n])], true
}

func (it *part) columnIn(c *column.Column) *column.Column {
	for _, i := range it.path {
		c = c.Children[i]
	}
	return c
}

// fill makes the cell of step i, and returns at least the bytes of its ranges.
func (p *plan) fill(w *Writer, i int, row *column.Column, lo, hi int) (size int, ok bool) {
	s, cell, scratch := &p.steps[i], &p.cells[i], &p.scratch[i]
	c := s.parts[0].columnIn(row)
	switch s.kind {
	case fixedRun, nullableFixed:
		size = (hi - lo) * s.size
		if hi-lo > maxTileSize/s.size {
			return 0, false
		}
		cell.Data = s.joinFixed(w, scratch, row, lo, hi)
		if c.Valid == nil && len(cell.Parts) <= s.ready { // without NULLs, the parts are the same from tile to tile
			return size, true
		}
		width := uint32(s.size)
		for j := range cell.Parts {
			cell.Parts[j] = kernel.Part{Start: uint32(j) * width, Size: width}
		}
		s.ready = 0
		if c.Valid == nil {
			s.ready = len(cell.Parts)
		}
	case text, nullableText:
		size = textParts(cell, c, lo, hi)
	case fixedArray, plannedArray:
		return p.arrayParts(w, i, c, lo, hi)
	case other:
		data := (*scratch)[:0]
		for j := range cell.Parts {
			start := len(data)
			data = s.parts[0].Append(w, data, c, lo+j, lo+j+1)
			cell.Parts[j] = kernel.Part{Start: uint32(start), Size: uint32(len(data) - start)}
		}
		cell.Data, *scratch = data, data
		return len(data), true
	}
	if s.parts[0].mask != nil {
		addNullFlags(cell.Parts, c.Valid, lo)
	}
	return size, true
}

// joinFixed returns the fields of a run, row after row.
func (s *step) joinFixed(w *Writer, scratch *[]byte, row *column.Column, lo, hi int) []byte {
	offset := 0
	for i := range s.parts {
		c, width := s.parts[i].columnIn(row), s.parts[i].fixed.width
		var data []byte
		if c.Shape == column.Dictionary {
			w.gathered = kernel.WithLen(w.gathered, (hi-lo)*width)
			data = w.gathered
			kernel.Gather(data, c.Children[0].Data[:c.Children[0].Len*width], width, c.Index[lo:hi])
		} else {
			data = c.Data[lo*width : hi*width]
			if len(s.parts) == 1 {
				return data
			}
		}
		if offset == 0 {
			*scratch = slices.Grow((*scratch)[:0], (hi-lo)*s.size+kernel.Slack)[:(hi-lo)*s.size]
		}
		if len(data) > 0 {
			kernel.Scatter((*scratch)[offset:], data, width, s.size)
		}
		offset += width
	}
	return *scratch
}

func textParts(cell *kernel.Cell, c *column.Column, lo, hi int) (size int) {
	parts := cell.Parts
	if c.Shape != column.Dictionary {
		cell.Data = c.Data
		start := c.Offsets[lo]
		for j, end := range c.Offsets[lo+1 : hi+1][:len(parts)] {
			length := uint32(end - start)
			parts[j] = kernel.Part{Head: kernel.Head(uint64(length)), Start: uint32(start), Size: length}
			start = end
		}
		return int(start - c.Offsets[lo])
	}
	entries := c.Children[0]
	cell.Data = entries.Data
	if entries.Len == 0 { // all are NULL
		clear(cell.Parts)
		return 0
	}
	var total int64
	for j, key := range c.Index[lo:hi][:len(parts)] {
		start, end := entries.Offsets[key], entries.Offsets[key+1]
		length := uint32(end - start)
		parts[j] = kernel.Part{Head: kernel.Head(uint64(length)), Start: uint32(start), Size: length}
		total += int64(end - start)
	}
	return int(min(total, maxTileSize+1))
}

// addNullFlags puts the byte 0 before the head of each value, and makes the part of each NULL the byte 1 alone.
// A head has its bytes from the lowest up, and its length in the highest.
func addNullFlags(parts []kernel.Part, valid []byte, lo int) {
	const flagSize, null = 1 << 56, 1<<56 | 1
	for j := range parts {
		part := &parts[j]
		head := part.Head<<8 | part.Head&^(flagSize-1) + flagSize
		if row := uint(lo + j); valid != nil {
			present := -uint64(valid[row/8] >> (row % 8) & 1)
			head, part.Size = head&present|null&^present, part.Size&uint32(present)
		}
		part.Head = head
	}
}

// arrayParts is fill for an array. Elements that are not of one width are assembled first, by their own plan.
func (p *plan) arrayParts(w *Writer, i int, c *column.Column, lo, hi int) (size int, ok bool) {
	s, cell := &p.steps[i], &p.cells[i]
	first, last := int(c.Spans[lo]), int(c.Spans[hi])
	if s.elems == nil {
		cell.Data = c.Children[0].Data[first*s.size : last*s.size]
	} else {
		elements, ok := s.elems.assemble(w, p.scratch[i][:0], c.Children[0], first, last)
		if !ok {
			return 0, false
		}
		cell.Data, p.scratch[i] = elements, elements
	}
	start := 0
	for j := range cell.Parts {
		from, to := c.Span(lo + j)
		end := (to - first) * s.size
		if s.elems != nil {
			end = int(s.elems.ends[to-first])
		}
		count := kernel.Head(uint64(to - from))
		cell.Parts[j] = kernel.Part{Head: count, Start: uint32(start), Size: uint32(end - start)}
		start = end
	}
	return len(cell.Data), true
}
