package zframe

import (
	"encoding/binary"
	"slices"

	"github.com/klauspost/compress/fse"
)

// code is a Huffman code for bytes (RFC 8878, section 4.2). Package huff0 takes three times as long to use one.
type code struct {
	values  [256]uint64
	lengths [256]uint32 // or noCode
	// description is what the decoder makes the code from. It is empty if the format cannot describe it.
	description []byte
	weights     fse.Scratch
}

const (
	longestCode = 11
	noCode      = 1 << 8
)

// build makes the code for counts of at least two bytes, and returns how many bits they take in it.
func (c *code) build(counts *[256]uint32) (bits int) {
	sorted, total := make([]uint32, 0, 256), uint32(0)
	for b, n := range counts {
		c.lengths[b], total = noCode, total+n
		if n > 0 {
			sorted = append(sorted, n<<8|uint32(b))
		}
	}
	sorted = sortByCount(sorted, make([]uint32, len(sorted), 256))

	// Taking the rarest bytes for more frequent than they are keeps their codes short enough.
	var depths [2 * 256]uint8
	for least := total >> longestCode; depths[0] == 0 || depths[0] > longestCode; least += 1 + least/4 {
		findDepths(&depths, sorted, least)
	}
	var next [longestCode + 1]uint64
	for i, entry := range sorted {
		c.lengths[byte(entry)] = uint32(depths[i])
		next[depths[i]]++
		bits += int(depths[i]) * int(entry>>8)
	}

	// Values count up from the longest codes to the shortest: the lengths 3, 3, 2, 1 get 000, 001, 01, 1.
	value := uint64(0)
	for length := longestCode; length > 0; length-- {
		next[length], value = value, (value+next[length])/2
	}
	weights := make([]byte, 256)
	last := 0
	for b, length := range &c.lengths {
		if length != noCode {
			c.values[b], weights[b], last = next[length], depths[0]+1-uint8(length), b
			next[length]++
		}
	}
	c.describe(weights[:last]) // the last one follows from the others
	return bits
}

// sortByCount goes by six of a count's 18 bits at a time. Comparisons would mostly be guessed wrong.
func sortByCount(entries, spare []uint32) []uint32 {
	for shift := 8; shift < 8+18; shift += 6 {
		var places [64 + 1]uint16
		for _, entry := range entries {
			places[entry>>shift&63+1]++
		}
		for i := range 64 {
			places[i+1] += places[i]
		}
		for _, entry := range entries {
			spare[places[entry>>shift&63]] = entry
			places[entry>>shift&63]++
		}
		entries, spare = spare, entries
	}
	return entries
}

// findDepths sets the depth in Huffman's tree of each count in sorted, or of least if that is more.
//
// The nodes are the leaves, and then their parents as they are made. Both kinds are in ascending order,
// so the two lightest nodes are always at the front of one or the other.
func findDepths(depths *[2 * 256]uint8, sorted []uint32, least uint32) {
	var weights [len(depths)]uint32
	var parents [len(depths)]uint16
	for i, entry := range sorted {
		weights[i] = max(entry>>8, least)
	}
	leaves := len(sorted)
	leaf, inner, root := 0, leaves, 2*leaves-2
	for parent := leaves; parent <= root; parent++ {
		for range 2 {
			child := inner
			if leaf < leaves && (inner == parent || weights[leaf] <= weights[inner]) {
				child = leaf
				leaf++
			} else {
				inner++
			}
			weights[parent], parents[child] = weights[parent]+weights[child], uint16(parent)
		}
	}
	depths[root] = 0
	for node := root - 1; node >= 0; node-- {
		depths[node] = depths[parents[node]] + 1
	}
}

// describe compresses the weights, or else gives each four bits.
func (c *code) describe(weights []byte) {
	const mostPlain = 128
	c.description = c.description[:0]
	c.weights.TableLog, c.weights.MaxSymbolValue = 6, longestCode
	packed, err := fse.Compress(weights, &c.weights)
	switch {
	case err == nil && len(packed) < len(weights)/2:
		c.description = append(append(c.description, byte(len(packed))), packed...)
	case len(weights) <= mostPlain:
		c.description = append(c.description, byte(mostPlain-1+len(weights)))
		for pair := range slices.Chunk(append(weights, 0)[:(len(weights)+1)/2*2], 2) {
			c.description = append(c.description, pair[0]<<4|pair[1])
		}
	}
}

// appendStream appends the codes of src, from the last to the first. It reports whether all its bytes had one.
func (c *code) appendStream(dst, src []byte) (_ []byte, complete bool) {
	w := bitWriter{end: len(dst)}
	dst = slices.Grow(dst, len(src)*longestCode/8+16)
	dst = dst[:cap(dst)]
	rest := len(src) % groupSize
	if !writeGroups(&w, dst, src[rest:], c) {
		return nil, false
	}
	for _, b := range slices.Backward(src[:rest]) {
		if c.lengths[b] == noCode {
			return nil, false
		}
		w = w.addWord(c.values[b], uint8(c.lengths[b]))
	}
	return w.add(1, 1).finish(dst), true
}

// groupSize codes fit a word, with the bits that a flush leaves.
const groupSize = 5

// writeGroupsGo joins the codes of each group by themselves, so that only the last step waits for the group before.
func writeGroupsGo(w *bitWriter, dst, src []byte, c *code) (complete bool) {
	word, count, end := w.word, w.count, w.end
	for i := len(src); i >= groupSize; i -= groupSize {
		g := (*[groupSize]byte)(src[i-groupSize : i])
		n1, n2, n3, n4 := c.lengths[g[1]], c.lengths[g[2]], c.lengths[g[3]], c.lengths[g[4]]
		n := c.lengths[g[0]] + n1 + n2 + n3 + n4
		if n >= noCode {
			return false
		}
		codes := (c.values[g[0]]<<(n1&63)|c.values[g[1]])<<(n2&63) | c.values[g[2]]
		codes = (codes<<(n3&63)|c.values[g[3]])<<(n4&63) | c.values[g[4]]
		word, count = word|codes<<(count&63), count+uint(n)
		binary.LittleEndian.PutUint64(dst[end:], word)
		word, count, end = word>>(count&56), count&7, end+int(count>>3)
	}
	*w = bitWriter{word, count, end}
	return true
}
