package kernel

import "math/bits"

// Sequence is some literal bytes and then a copy of earlier ones, as zstd codes that (RFC 8878, section 3.1.1.3.2).
// The count of literals, the offset and the length each have a symbol, and low bits that are written as they are.
type Sequence struct {
	Extra                               uint64 // those bits: first of the literals, then the length, then the offset
	ExtraBits, Literals, Offset, Length uint8
}

// SymbolCounts has how often each symbol occurs in some sequences.
type SymbolCounts struct{ Literals, Offsets, Lengths [64]int32 }

// lengthCodes has the code of each length below smallLength, and then of the others by their leading zeros.
type lengthCodes [smallLength + 32]struct{ extraBits, symbol uint8 }

const (
	smallLength   = 128
	shortestMatch = 3
	// Offsets are counted on from the codes that stand for earlier ones. The first of those is for the last.
	sameOffset, repeatCodes = 1, 3
)

// newLengthCodes takes the extra bits of the symbols that have any and are small. A symbol stands
// for 2^extra lengths, which follow those of the symbol before. From smallLength on, each doubling has one.
func newLengthCodes(plain int, extra ...uint8) (codes lengthCodes) {
	extra = append(make([]uint8, plain), extra...)
	length := 0
	for symbol, n := range extra {
		for range 1 << n {
			codes[length].extraBits, codes[length].symbol = n, uint8(symbol)
			length++
		}
	}
	for symbol := len(extra); length <= MatchBlock; symbol, length = symbol+1, 2*length {
		code := &codes[smallLength+bits.LeadingZeros32(uint32(length))]
		code.extraBits, code.symbol = uint8(bits.Len(uint(length))-1), uint8(symbol)
	}
	return codes
}

var (
	literalCodes = newLengthCodes(16, 1, 1, 1, 1, 2, 2, 3, 3, 4, 6)
	matchCodes   = newLengthCodes(32, 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5)
)

// of returns the symbol of a length, and its extra bits with their count.
func (codes *lengthCodes) of(length int) (symbol uint8, extra uint64, n uint8) {
	i := length
	if length >= smallLength {
		i = smallLength + bits.LeadingZeros32(uint32(length))
	}
	n = codes[i].extraBits & 63
	return codes[i].symbol & 63, uint64(length) & (1<<n - 1), n
}

// Set sets a sequence, and counts it. previous is the offset of the one before, or 0 if that is not known.
func (c *SymbolCounts) Set(s *Sequence, literals, length, offset, previous int) {
	value := offset + repeatCodes
	if offset == previous && literals > 0 {
		value = sameOffset
	}
	offsetBits := uint8(bits.Len(uint(value))-1) & 63
	lengthSymbol, lengthExtra, lengthBits := matchCodes.of(length - shortestMatch)
	literalSymbol, literalExtra, literalBits := literalCodes.of(literals)
	s.Extra = (uint64(value)&^(1<<offsetBits)<<lengthBits|lengthExtra)<<literalBits | literalExtra
	s.ExtraBits = offsetBits + lengthBits + literalBits
	s.Literals, s.Offset, s.Length = literalSymbol, offsetBits, lengthSymbol
	c.Literals[literalSymbol]++
	c.Offsets[offsetBits]++
	c.Lengths[lengthSymbol]++
}
