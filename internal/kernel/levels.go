package kernel

import (
	"encoding/binary"
	"math/bits"
)

// In Parquet's levels, an entry starts a value of a field if it repeats no deeper than the lists
// around the field, and is defined as far as slot. The value is not NULL from present on.

// atLeast returns 1 if x >= y, and otherwise 0.
func atLeast(x, y byte) int { return int(uint(int(y)-int(x)-1) >> 16 & 1) }

// NullsOfLevels writes to mask, which is longer than def, 1 for each value that is NULL and 0 for any other.
// rep is empty for a leaf outside lists.
func NullsOfLevels(mask, def, rep []byte, lists, slot, present byte) []byte {
	if len(rep) == 0 {
		rep, lists = def, 0xff
	}
	n := 0
	for i, level := range def {
		mask[n] = byte(1 - atLeast(level, present))
		n += atLeast(lists, rep[i]) & atLeast(level, slot)
	}
	return mask[:n]
}

// allAlike reports whether 64 levels are the same.
func allAlike(levels *[64]byte) bool { return string(levels[:63]) == string(levels[1:]) }

// eachAtLeast is atLeast for eight bytes at once, with the results in their high bits.
func eachAtLeast(x, y uint64) uint64 { return (x&^y | ^(x^y)&((x|highBits)-y&^highBits)) & highBits }

// SpansOfLevels writes to spans, which is longer than def, where each list starts among its elements,
// and where the last ends.
func SpansOfLevels(spans []int64, def, rep []byte, lists, slot, present byte) []int64 {
	n, elements := 0, 0
	for ; len(def) >= 64; def, rep = def[64:], rep[64:] {
		defs, reps := (*[64]byte)(def), (*[64]byte)(rep)
		if reps[0] == lists+1 && defs[0] > present && allAlike(reps) && allAlike(defs) { // in a long list
			elements += 64
			continue
		}
		starts, members := marksOfLevels(defs, reps, lists, slot, present)
		for ; starts != 0; starts &= starts - 1 {
			spans[n] = int64(elements + bits.OnesCount64(members&(starts-1)&^starts))
			n++
		}
		elements += bits.OnesCount64(members)
	}
	for i, level := range def {
		spans[n] = int64(elements)
		n += atLeast(lists, rep[i]) & atLeast(level, slot)
		elements += atLeast(lists+1, rep[i]) & atLeast(level, present+1)
	}
	spans[n] = int64(elements)
	return spans[:n+1]
}

// marksOfLevels returns a bit for each entry that starts a list, and one for each that starts an element of it.
func marksOfLevels(def, rep *[64]byte, lists, slot, present byte) (starts, members uint64) {
	const joinHighBits = 0x0002040810204081 // into the top byte
	outer, inner := uint64(lists)*lowBits, uint64(lists+1)*lowBits
	exists, isFilled := uint64(slot)*lowBits, uint64(present+1)*lowBits
	for i := 0; i < 64; i += 8 {
		d, r := binary.LittleEndian.Uint64(def[i:]), binary.LittleEndian.Uint64(rep[i:])
		starts |= (eachAtLeast(outer, r) & eachAtLeast(d, exists)) * joinHighBits >> 56 << i
		members |= (eachAtLeast(inner, r) & eachAtLeast(d, isFilled)) * joinHighBits >> 56 << i
	}
	return starts, members
}
