package kernel

import (
	"math/bits"
	"slices"
)

const (
	// MatchWindow is the most bytes in which a Matcher finds repeats.
	MatchWindow = 1 << 22
	// MatchBlock is the most bytes for one call of Find.
	MatchBlock = 128 << 10
	// matchMargin is the bytes at the end in which no match starts, so that loads may go too far.
	matchMargin = 40
	// The step grows by one for each 2^patience bytes without a match. Sooner, far repeats of noisy bytes are missed.
	patience = 7
)

// Matcher finds the repeats in some bytes, greedily and with one candidate for each hash.
//
// Its time goes by the number of matches rather than of bytes, as each costs a mispredicted branch or two.
// So it is fastest when it takes no short ones. It codes each match at once, while it waits for memory anyway.
type Matcher struct {
	// An entry has a position, and above that some more bits of its hash, which spare most looks at the bytes.
	table [1 << 16]uint32
	// Counts are those of the sequences that Find returned last.
	Counts SymbolCounts
	shift  uint
	least  int
	step   int    // from one pair of positions to the next, at first
	mask   uint64 // of so many bytes

	// offset is that of the last match, and so is previous, but only within one call of Find.
	offset, previous int
	// anchor is where that ended. Before it, Find has found count sequences, and written their literals.
	anchor, count, written int
}

// Reset prepares m for n new bytes, at most MatchWindow, and matches of at least 4 bytes or more.
// Asking for more than 8 makes it pass over some positions, and so miss some of the shorter ones.
// One at the offset of the match before may always be as short as 4.
func (m *Matcher) Reset(n, least int) {
	size := min(max(bits.Len(uint(n))-2, 8), 16)
	clear(m.table[:1<<size])
	m.least, m.step = min(least, 8), max(least-6, 2)
	m.shift, m.mask, m.offset = uint(64-size), keep[m.least].Low, 1
}

// Find overwrites sequences with those of src[start:], and literals with theirs and the bytes after the last match.
// It has been given src[:start] before.
func (m *Matcher) Find(sequences []Sequence, literals, src []byte, start int) ([]Sequence, []byte) {
	sequences = slices.Grow(sequences[:0], (len(src)-start)/4+1)
	literals = slices.Grow(literals[:0], len(src)-start+matchMargin)
	m.begin(start)
	findMatches(m, sequences[:cap(sequences)], literals[:cap(literals)], src)
	return sequences[:m.count], append(literals[:m.written], src[m.anchor:]...)
}

func (m *Matcher) begin(start int) {
	m.Counts, m.previous, m.anchor, m.count, m.written = SymbolCounts{}, 0, start, 0, 0
}

func findMatchesGo(m *Matcher, sequences []Sequence, literals, src []byte) {
	for {
		position, end, offset := m.next(src)
		if offset == 0 {
			return
		}
		for back := 8; back == 8 && position-offset >= 8; position -= back {
			difference := *at[uint64](src, position-8) ^ *at[uint64](src, position-offset-8)
			back = min(bits.LeadingZeros64(difference)/8, position-m.anchor)
		}
		m.written += copy(literals[m.written:], src[m.anchor:position])
		m.Counts.Set(&sequences[m.count], position-m.anchor, end-position, offset, m.previous)
		m.anchor, m.offset, m.previous, m.count = end, offset, offset, m.count+1
		if end < len(src)-matchMargin {
			m.enter(src, position+2)
			m.enter(src, end-2)
		}
	}
}

// next returns the first match that it meets, or the offset 0. The longer it finds none, the more it skips.
func (m *Matcher) next(src []byte) (position, end, offset int) {
	for i := max(m.anchor, 1); i < len(src)-matchMargin; i += m.step + (i-m.anchor)>>patience {
		position = i
		earlier, ofSecond := m.enter(src, i), m.enter(src, i+1)
		if earlier >= uint32(i) {
			position, earlier = i+1, ofSecond
		}
		if earlier >= uint32(position) {
			if *at[uint32](src, position) == *at[uint32](src, position-m.offset) {
				return position, matchEnd(src, position, m.offset), m.offset
			}
			continue
		}
		offset = position - int(earlier)
		if end := matchEnd(src, position, offset); end-position >= m.least {
			return position, end, offset
		}
	}
	return 0, 0, 0
}

// enter puts a position in the table, and returns the one that it had for the same hash, or at least MatchWindow.
func (m *Matcher) enter(src []byte, position int) uint32 {
	hash := (*at[uint64](src, position) & m.mask) * goldenRatio
	slot, tag := &m.table[uint16(hash>>(m.shift&63))], uint32(hash>>16)&^(MatchWindow-1)
	earlier := *slot ^ tag
	*slot = tag | uint32(position)
	return earlier
}

// matchEnd returns where the bytes from position on stop being those at an offset before them,
// or have fewer than 32 left.
func matchEnd(src []byte, position, offset int) int {
	for position+32 <= len(src) {
		for range 4 {
			if difference := *at[uint64](src, position) ^ *at[uint64](src, position-offset); difference != 0 {
				return position + bits.TrailingZeros64(difference)/8
			}
			position += 8
		}
	}
	return position
}
