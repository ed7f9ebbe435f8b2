package kernel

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

// allAlike reports whether the first 32 levels are the same.
func allAlike(levels []byte) bool { return string(levels[:31]) == string(levels[1:32]) }

// SpansOfLevels writes to spans, which is longer than def, where each list starts among its elements,
// and where the last ends.
func SpansOfLevels(spans []int64, def, rep []byte, lists, slot, present byte) []int64 {
	n, elements := 0, 0
	for len(def) > 0 {
		size := min(len(def), 32)
		if size == 32 && allAlike(rep) && allAlike(def) && rep[0] == lists+1 && def[0] > present { // in a long list
			elements += size
		} else {
			for i, level := range def[:size] {
				spans[n] = int64(elements)
				n += atLeast(lists, rep[i]) & atLeast(level, slot)
				elements += atLeast(lists+1, rep[i]) & atLeast(level, present+1)
			}
		}
		def, rep = def[size:], rep[size:]
	}
	spans[n] = int64(elements)
	return spans[:n+1]
}
