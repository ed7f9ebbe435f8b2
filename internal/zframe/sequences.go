package zframe

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/ch-arrow/charrow/internal/kernel"
)

// lengthCodes gives a length a symbol, after which its low bits are written as they are.
// A symbol stands for 2^extra lengths, which follow those of the symbol before.
type lengthCodes struct {
	extra   [64]uint8
	ofSmall [128]uint8
}

func newLengthCodes(plain int, extra ...uint8) *lengthCodes {
	c := &lengthCodes{}
	copy(c.extra[plain:], extra)
	symbol := uint8(0)
	for length := 0; length < len(c.ofSmall); symbol++ {
		kernel.Fill(c.ofSmall[length:][:1<<c.extra[symbol]], symbol)
		length += 1 << c.extra[symbol]
	}
	return c
}

var (
	literalCodes = newLengthCodes(16, 1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16)
	matchCodes   = newLengthCodes(32, 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16)
)

// symbol counts on from the last small length, as from there each doubling has a symbol.
func (c *lengthCodes) symbol(length uint32) uint8 {
	doublings := bits.Len32(length >> 7)
	small := length | uint32(-doublings>>8)
	return c.ofSmall[small&127] + uint8(doublings)
}

// codedSequence is a sequence as three symbols, and all their extra bits.
type codedSequence struct {
	extra                               uint64
	extraBits, literals, offset, length uint8
}

// sequenceCoder writes the sequences of a block.
type sequenceCoder struct {
	coded                      []codedSequence
	literals, offsets, lengths table
}

func (c *sequenceCoder) append(dst []byte, sequences []kernel.Sequence) []byte {
	switch n := len(sequences); {
	case n == 0:
		return append(dst, 0)
	case n < 0x80:
		dst = append(dst, byte(n))
	case n < 0x7f00:
		dst = append(dst, byte(n>>8)|0x80, byte(n))
	default:
		dst = binary.LittleEndian.AppendUint16(append(dst, 0xff), uint16(n-0x7f00))
	}
	c.findSymbols(sequences)
	modes := c.literals.build(len(sequences), 9)<<6 | c.offsets.build(len(sequences), 8)<<4 |
		c.lengths.build(len(sequences), 9)<<2
	dst = c.lengths.describe(c.offsets.describe(c.literals.describe(append(dst, modes))))
	return c.appendBits(dst)
}

func (c *sequenceCoder) findSymbols(sequences []kernel.Sequence) {
	const shortestMatch, sameOffset, repeatCodes = 3, 1, 3
	c.coded = kernel.WithLen(c.coded, len(sequences))
	c.literals.counts, c.offsets.counts, c.lengths.counts = [64]int32{}, [64]int32{}, [64]int32{}
	var previous uint32
	for i, s := range sequences {
		length, offset := s.Length-shortestMatch, s.Offset+repeatCodes
		if s.Offset^previous|(s.Literals-1)>>31 == 0 { // the same, after some literals
			offset = sameOffset
		}
		previous = s.Offset
		ofLiterals, ofLength := literalCodes.symbol(s.Literals)&63, matchCodes.symbol(length)&63
		ofOffset := uint8(bits.Len32(offset)-1) & 63
		c.literals.counts[ofLiterals]++
		c.lengths.counts[ofLength]++
		c.offsets.counts[ofOffset]++
		var extra bitWriter
		extra = extra.add(s.Literals, literalCodes.extra[ofLiterals])
		extra = extra.add(length, matchCodes.extra[ofLength]).add(offset, ofOffset)
		c.coded[i] = codedSequence{extra.word, uint8(extra.count), ofLiterals, ofOffset, ofLength}
	}
}

// appendBits writes the sequences from the last to the first, as the decoder reads the bits from their end.
func (c *sequenceCoder) appendBits(dst []byte) []byte {
	const mostBytes = 11
	w := bitWriter{end: len(dst)}
	dst = slices.Grow(dst, mostBytes*len(c.coded)+16)
	dst = dst[:cap(dst)]
	last := c.coded[len(c.coded)-1]
	literals, length := c.literals.start(last.literals), c.lengths.start(last.length)
	offset := c.offsets.start(last.offset)
	w = w.addWord(last.extra, last.extraBits).flush(dst)
	for i := len(c.coded) - 2; i >= 0; i-- {
		s := &c.coded[i]
		next, shed := c.offsets.step(offset, s.offset)
		w, offset = w.add(offset, shed), next
		next, shed = c.lengths.step(length, s.length)
		w, length = w.add(length, shed), next
		next, shed = c.literals.step(literals, s.literals)
		w, literals = w.add(literals, shed).flush(dst), next
		w = w.addWord(s.extra, s.extraBits).flush(dst)
	}
	w = w.add(length, c.lengths.log).add(offset, c.offsets.log).add(literals, c.literals.log)
	return w.add(1, 1).finish(dst)
}

// bitWriter gathers bits, the first lowest, for the bytes from end on. It is passed by value to stay in registers.
type bitWriter struct {
	word  uint64
	count uint
	end   int
}

// add takes the low n bits of value.
func (w bitWriter) add(value uint32, n uint8) bitWriter {
	return w.addWord(uint64(value&(1<<(n&31)-1)), n)
}

func (w bitWriter) addWord(word uint64, n uint8) bitWriter {
	return bitWriter{w.word | word<<(w.count&63), w.count + uint(n), w.end}
}

// flush leaves fewer than 8 bits.
func (w bitWriter) flush(dst []byte) bitWriter {
	binary.LittleEndian.PutUint64(dst[w.end:], w.word)
	return bitWriter{w.word >> (w.count & 56), w.count & 7, w.end + int(w.count>>3)}
}

func (w bitWriter) finish(dst []byte) []byte {
	w.flush(dst)
	return dst[:w.end+int(w.count+7)/8]
}
