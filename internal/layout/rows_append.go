package layout

import (
	"slices"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
)

// assembly is the scratch memory for writing a tile of a plan. Each step first
// becomes a cell, column by column, and one loop then interleaves the cells.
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

// assemble appends values [lo, hi) of c, and sets ends to where each ends, from the first. It fails if they are too large.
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
		if bound += size + 8*n; !ok || size > maxTileSize || bound > maxTileSize {
			return nil, false
		}
		if p.cells[i].Narrow = 32; size > 20*n && p.steps[i].kind > nullableFixed {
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
		if size = (hi - lo) * s.size; hi-lo > maxTileSize/s.size {
			return 0, false
		}
		cell.Data = s.joinFixed(w, scratch, row, lo, hi)
		// Without NULLs, the parts are the same from tile to tile.
		if parts, width := cell.Parts, uint32(s.size); c.Valid != nil || len(parts) > s.ready {
			for j := range parts {
				parts[j] = kernel.Part{Start: uint32(j) * width, Size: width}
			}
			if s.ready = 0; c.Valid == nil {
				s.ready = len(parts)
			}
		} else {
			return size, true
		}
	case text, nullableText:
		size = textParts(cell, c, lo, hi)
	case fixedArray, plannedArray:
		return s.arrayParts(w, cell, scratch, c, lo, hi)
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
		} else if data = c.Data[lo*width : hi*width]; len(s.parts) == 1 {
			return data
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
			parts[j] = kernel.Part{Head: kernel.Head(uint64(end - start)), Start: uint32(start), Size: uint32(end - start)}
			start = end
		}
		return int(start - c.Offsets[lo])
	}
	entries := c.Children[0]
	if cell.Data = entries.Data; entries.Len == 0 { // all are NULL
		clear(cell.Parts)
		return 0
	}
	var total int64
	for j, key := range c.Index[lo:hi][:len(parts)] {
		start, end := entries.Offsets[key], entries.Offsets[key+1]
		parts[j] = kernel.Part{Head: kernel.Head(uint64(end - start)), Start: uint32(start), Size: uint32(end - start)}
		total += int64(end - start)
	}
	return int(min(total, maxTileSize+1))
}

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

func (s *step) arrayParts(w *Writer, cell *kernel.Cell, scratch *[]byte, c *column.Column, lo, hi int) (size int, ok bool) {
	first, last := int(c.Spans[lo]), int(c.Spans[hi])
	if s.elems == nil {
		cell.Data = c.Children[0].Data[first*s.size : last*s.size]
	} else if cell.Data, ok = s.elems.assemble(w, (*scratch)[:0], c.Children[0], first, last); ok {
		*scratch = cell.Data
	} else {
		return 0, false
	}
	start := 0
	for j := range cell.Parts {
		from, to := c.Span(lo + j)
		end := (to - first) * s.size
		if s.elems != nil {
			end = int(s.elems.ends[to-first])
		}
		cell.Parts[j] = kernel.Part{Head: kernel.Head(uint64(to - from)), Start: uint32(start), Size: uint32(end - start)}
		start = end
	}
	return len(cell.Data), true
}
