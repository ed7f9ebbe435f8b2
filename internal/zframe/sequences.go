package zframe

import (
	"encoding/binary"
	"slices"

	"github.com/ch-arrow/charrow/internal/kernel"
)

type sequence = kernel.Sequence

// sequenceCoder writes the sequences of a block.
type sequenceCoder struct{ literals, offsets, lengths table }

func (c *sequenceCoder) append(dst []byte, sequences []sequence, counts *kernel.SymbolCounts) []byte {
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
	c.literals.counts, c.offsets.counts, c.lengths.counts = counts.Literals, counts.Offsets, counts.Lengths
	modes := c.literals.build(len(sequences), 9)<<6 | c.offsets.build(len(sequences), 8)<<4 |
		c.lengths.build(len(sequences), 9)<<2
	dst = c.lengths.describe(c.offsets.describe(c.literals.describe(append(dst, modes))))
	return c.appendBits(dst, sequences)
}

// appendBits writes the sequences from the last to the first, as the decoder reads the bits from their end.
func (c *sequenceCoder) appendBits(dst []byte, sequences []sequence) []byte {
	const mostBytes = 11
	w := bitWriter{end: len(dst)}
	dst = slices.Grow(dst, mostBytes*len(sequences)+16)
	dst = dst[:cap(dst)]
	last := sequences[len(sequences)-1]
	c.literals.start(last.Literals)
	c.offsets.start(last.Offset)
	c.lengths.start(last.Length)
	w = w.addWord(last.Extra, last.ExtraBits).flush(dst)
	writeSequences(&w, dst, sequences[:len(sequences)-1], c)
	w = w.add(c.lengths.state, c.lengths.log).add(c.offsets.state, c.offsets.log)
	return w.add(c.literals.state, c.literals.log).add(1, 1).finish(dst)
}

func writeSequencesGo(to *bitWriter, dst []byte, sequences []sequence, c *sequenceCoder) {
	w, literals, offset, length := *to, c.literals.state, c.offsets.state, c.lengths.state
	for i := len(sequences) - 1; i >= 0; i-- {
		s := &sequences[i]
		next, shed := c.offsets.step(offset, s.Offset)
		w, offset = w.add(offset, shed), next
		next, shed = c.lengths.step(length, s.Length)
		w, length = w.add(length, shed), next
		next, shed = c.literals.step(literals, s.Literals)
		w, literals = w.add(literals, shed).flush(dst), next
		w = w.addWord(s.Extra, s.ExtraBits).flush(dst)
	}
	*to, c.literals.state, c.offsets.state, c.lengths.state = w, literals, offset, length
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
