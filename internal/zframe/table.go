package zframe

import (
	"math/bits"
	"slices"
)

// table is a finite state entropy code (RFC 8878, section 4.1).
//
// Its 2^log states are shared among the symbols by how often they occur, and are numbered from 2^log. To take a symbol
// that has n of them, a state sheds low bits until it is from n to 2n-1, which picks one of those n as the next.
// With 64 states and n = 3, the state 100 sheds 5 bits and becomes 3, which picks the symbol's first state.
type table struct {
	counts [64]int32
	shares []int32 // up to the last symbol that occurs
	log    uint8
	// symbols has, for each, what gives the bits to shed, and where its states are, less n.
	symbols [64]struct{ shed, states int32 }
	states  [512]uint16
	state   uint32
}

// build makes the code for the counts, which add up to total, and returns its mode.
func (t *table) build(total, mostLog int) byte {
	const oneSymbol, described = 1, 2
	mode := byte(described)
	t.log = uint8(min(max(bits.Len(uint(total))-2, 6), mostLog))
	if int(slices.Max(t.counts[:])) == total {
		mode, t.log = oneSymbol, 0
	}
	size := 1 << t.log
	t.share(total, size)

	var symbolAt [len(t.states)]uint8
	var next [len(t.counts)]int32
	position, first := 0, int32(0)
	for symbol, n := range t.shares {
		for range n {
			symbolAt[position] = uint8(symbol)
			position = (position + size>>1 + size>>3 + 3) & (size - 1)
		}
		if n > 0 {
			most := int32(t.log) + 1 - int32(bits.Len32(uint32(n-1)))
			t.symbols[symbol].shed, t.symbols[symbol].states = most<<16-n<<most, first-n
		}
		next[symbol] = first
		first += n
	}
	for i, symbol := range symbolAt[:size] {
		t.states[next[symbol]] = uint16(size + i)
		next[symbol]++
	}
	return mode
}

// share gives each symbol that occurs at least one state. The most frequent make up for the rounding.
func (t *table) share(total, size int) {
	t.shares = t.shares[:0]
	left := int32(size)
	for _, count := range t.counts {
		n := int32((int(count)*size + total/2) / total)
		n = max(n, min(count, 1))
		t.shares, left = append(t.shares, n), left-n
	}
	for t.shares[len(t.shares)-1] == 0 {
		t.shares = t.shares[:len(t.shares)-1]
	}
	for left != 0 {
		most := slices.Max(t.shares)
		change := max(left, -max(most/4, 1))
		t.shares[slices.Index(t.shares, most)] += change
		left -= change
	}
}

// describe appends the shares. Each takes the bits that the states still left need, or one less if it is small.
func (t *table) describe(dst []byte) []byte {
	if t.log == 0 {
		return append(dst, byte(len(t.shares)-1))
	}
	w := bitWriter{end: len(dst)}.add(uint32(t.log-5), 4)
	dst = slices.Grow(dst, 2*len(t.counts)+16)
	dst = dst[:cap(dst)]
	highest := uint32(1)<<t.log + 1
	for i := 0; i < len(t.shares); i++ {
		value, width := uint32(t.shares[i])+1, uint8(bits.Len32(highest))
		switch spare := 1<<width - 1 - highest; {
		case value < spare:
			w = w.add(value, width-1)
		case value < 1<<(width-1):
			w = w.add(value, width)
		default:
			w = w.add(value+spare, width)
		}
		highest -= value - 1
		if t.shares[i] == 0 { // then how many more have none, by threes
			zeros := slices.IndexFunc(t.shares[i+1:], func(n int32) bool { return n != 0 })
			for range zeros / 3 {
				w = w.add(3, 2).flush(dst)
			}
			w = w.add(uint32(zeros%3), 2)
			i += zeros
		}
		w = w.flush(dst)
	}
	return w.finish(dst)
}

// start takes a state of the symbol.
func (t *table) start(symbol uint8) {
	t.state = uint32(t.states[t.symbols[symbol].states+t.shares[symbol]])
}

// step returns the state after a symbol, and how many bits the one before sheds.
func (t *table) step(state uint32, symbol uint8) (next uint32, shed uint8) {
	s := t.symbols[symbol&63]
	shed = uint8((int32(state) + s.shed) >> 16)
	return uint32(t.states[(int32(state>>(shed&31))+s.states)&511]), shed
}
