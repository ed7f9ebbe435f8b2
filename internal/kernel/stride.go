package kernel

import (
	"crypto/subtle"
	"math/bits"
	"slices"
)

// StrideMatcher finds the bytes that repeat those a fixed distance before, as the upper bytes of numbers do.
// It finds less than a Matcher, but several times as fast, since no match waits for the one before.
//
//	bytes   07 01 00 00  08 01 00 00  09 02 00 00
//	same     -  -  -  -   0  1  1  1   0  0  1  1
//	edges                    ^         ^            as runs of fewer than 3 do not count
type StrideMatcher struct {
	difference []byte
	same       []uint64
	edges      []int32
}

// Find is Matcher.Find for matches that have the offset stride. It overwrites counts too.
func (m *StrideMatcher) Find(
	sequences []Sequence, counts *SymbolCounts, literals, src []byte, start, stride int,
) ([]Sequence, []byte) {
	first := min(max(start, stride), len(src))
	edges := m.findEdges(src[first:], src[max(first-stride, 0):])
	sequences, literals = WithLen(sequences, len(edges)/2), WithLen(literals, len(src)-start+Size[Bytes16]())
	*counts = SymbolCounts{}
	anchor, written, previous := start, 0, 0
	for i := range sequences {
		position, end := first+int(edges[2*i]), first+int(edges[2*i+1])
		if position-anchor <= Size[Bytes16]() && anchor+Size[Bytes16]() <= len(src) {
			*at[Bytes16](literals, written) = *at[Bytes16](src, anchor)
		} else {
			copy(literals[written:], src[anchor:position])
		}
		counts.Set(&sequences[i], position-anchor, end-position, stride, previous)
		anchor, written, previous = end, written+position-anchor, stride
	}
	return sequences, append(literals[:written], src[anchor:]...)
}

// findEdges returns the start and the end of each run of at least shortestMatch bytes that a has in common with b.
func (m *StrideMatcher) findEdges(a, b []byte) []int32 {
	m.difference, m.same = WithLen(m.difference, len(a)), WithLen(m.same, len(a)/64+2)
	subtle.XORBytes(m.difference, a, b)
	clear(m.same[len(a)/64:])
	Pack(View[byte](m.same), m.difference, true)

	edges := slices.Grow(m.edges[:0], len(a)/2+2)
	var starts, covered uint64 // of the word before
	for i, same := range m.same[:len(m.same)-1] {
		next, startsBefore, coveredBefore := m.same[i+1], starts, covered
		starts = same & (same>>1 | next<<63) & (same>>2 | next<<62)
		covered = starts | starts<<1 | startsBefore>>63 | starts<<2 | startsBefore>>62
		for set := covered ^ (covered<<1 | coveredBefore>>63); set != 0; set &= set - 1 {
			edges = append(edges, int32(64*i+bits.TrailingZeros64(set)))
		}
	}
	m.edges = edges
	return edges
}
