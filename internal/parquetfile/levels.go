package parquetfile

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/parquet-go/parquet-go/encoding/rle"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
)

// selection is the values of a column that a page holds: those in picks, or else all in [lo, hi).
type selection struct {
	*column.Column
	lo, hi int
	picks  []int32
}

func (s selection) count() int {
	if s.picks != nil {
		return len(s.picks)
	}
	return s.hi - s.lo
}

func (s selection) at(i int) int {
	if s.picks != nil {
		return int(s.picks[i])
	}
	return s.lo + i
}

// levels are the definition and repetition levels of a page.
//
// While a row is walked down to a leaf, an entry that still stands for a
// selected value has the leaf's highest definition level. It gets its own when
// it meets a NULL or an empty list, so steps that meet neither cost nothing.
// For an optional list of optional numbers, with the rows [7, NULL], [] and NULL:
//
//	step       def       rep       selected
//	start      3 3 3     0 0 0     3 rows
//	pastNulls  3 3 0     0 0 0     2 lists
//	intoList   3 3 1 0   0 1 0 0   2 elements
//	pastNulls  3 2 1 0   0 1 0 0   the 7
type levels struct {
	def, rep []byte
	spare    [2][]byte
	picks    [2][]int32
	encoded  []byte
}

func extended(s []byte, n int, value byte) []byte {
	s = slices.Grow(s, n)[:len(s)+n]
	kernel.Fill(s[len(s)-n:], value)
	return s
}

// shred appends the levels of some rows, and returns the leaf's values in them.
func (v *levels) shred(l *leaf, rows selection) selection {
	start, alive := len(v.def), byte(l.maxDef)
	if l.maxDef > 0 {
		v.def = extended(v.def, rows.count(), alive)
	}
	if l.maxRep > 0 {
		v.rep = extended(v.rep, rows.count(), 0)
	}
	var def, rep byte
	for _, step := range l.steps {
		switch step.kind {
		case intoField:
			rows.Column = rows.Children[step.child]
		case pastNulls:
			rows = v.pastNulls(rows, v.def[start:], alive, def)
			def++
		case intoList:
			rep++
			rows = v.intoList(rows, start, alive, def, rep)
			def++
		}
	}
	return rows
}

// newPicks returns room for n indexes, apart from the room returned last.
func (v *levels) newPicks(n int) []int32 {
	v.picks[0], v.picks[1] = kernel.WithLen(v.picks[1], n+1), v.picks[0]
	return v.picks[0]
}

func (v *levels) pastNulls(s selection, def []byte, alive, null byte) selection {
	n := s.count()
	if s.Shape != column.Null && (s.Valid == nil || s.picks == nil && bitutil.CountSetBits(s.Valid, s.lo, n) == n) {
		return s
	}
	picks := v.newPicks(n)
	if s.Shape != column.Null && s.picks == nil && len(def) == n {
		skip := s.lo % 8
		v.spare[0] = kernel.WithLen(v.spare[0], skip+n)
		kernel.Unpack(v.spare[0], s.Valid[s.lo/8:], false)
		copy(def, v.spare[0][skip:])
		if alive != 1 {
			for i, valid := range def {
				def[i] = null + valid*(alive-null)
			}
		}
		s.picks = kernel.SetBits(picks, s.Valid, s.lo, s.hi)
		return s
	}
	next, kept := 0, 0
	for i, level := range def {
		if level != alive {
			continue
		}
		if index := s.at(next); s.IsNull(index) {
			def[i] = null
		} else {
			picks[kept] = int32(index)
			kept++
		}
		next++
	}
	s.picks = picks[:kept]
	return s
}

func (v *levels) intoList(s selection, start int, alive, empty, repeat byte) selection {
	elements := selection{Column: s.Children[0]}
	if n := s.count(); n > 0 {
		elements.lo, elements.hi = int(s.Spans[s.at(0)]), int(s.Spans[s.at(n-1)+1])
	}
	def, rep := append(v.spare[0][:0], v.def[start:]...), append(v.spare[1][:0], v.rep[start:]...)
	v.spare = [2][]byte{def, rep}
	room := len(def) + elements.count()
	v.def, v.rep = extended(v.def[:start], room, alive), extended(v.rep[:start], room, repeat)

	end, next, total := start, 0, 0
	for i, level := range def {
		size := 0
		if level == alive {
			lo, hi := s.Span(s.at(next))
			size = hi - lo
			if size == 0 {
				level = empty
			}
			next++
		}
		v.def[end], v.rep[end] = level, rep[i]
		end, total = end+max(size, 1), total+size
	}
	v.def, v.rep = v.def[:end], v.rep[:end]

	if total < elements.count() { // some lists under NULLs have elements
		picks := v.newPicks(total)[:0]
		for i := range s.count() {
			for j, hi := s.Span(s.at(i)); j < hi; j++ {
				picks = append(picks, int32(j))
			}
		}
		elements.picks = picks
	}
	return elements
}

// appendLevels appends levels as a data page starts with them.
func (v *levels) appendLevels(dst, levels []byte, highest int) []byte {
	if highest == 0 {
		return dst
	}
	if highest != 1 || !v.packIfMixed(levels) {
		encoding := rle.Encoding{BitWidth: bits.Len(uint(highest))}
		v.encoded, _ = encoding.EncodeLevels(v.encoded, levels) // the width is valid
	}
	return append(binary.LittleEndian.AppendUint32(dst, uint32(len(v.encoded))), v.encoded...)
}

// packIfMixed encodes one-bit levels as a single packed run, if they change too often for runs of equal ones to pay.
func (v *levels) packIfMixed(levels []byte) bool {
	size := (len(levels) + 7) / 8
	header := binary.AppendUvarint(v.encoded[:0], uint64(size)<<1|1)
	v.encoded = slices.Grow(header, size)[:len(header)+size]
	packed := v.encoded[len(header):]
	kernel.Pack(packed, levels, false)
	mixed := 0
	for _, word := range kernel.View[uint64](packed) {
		if word+1 > 1 {
			mixed += 8
		}
	}
	return 2*mixed > size
}
