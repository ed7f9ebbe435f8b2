package kernel

import (
	"bytes"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"runtime"
)

// Dictionary numbers distinct values in the order of their first appearance.
// Between two calls of Reset it takes either strings or values of one width.
//
// It works on batches, in passes without branches, so that the cache misses of many values overlap.
type Dictionary struct {
	// Memory provides all its slices. The default is Go's heap.
	Memory Allocator
	// Data holds the distinct values. For strings, Offsets holds their bounds.
	Data    []byte
	Offsets []int32
	Len     int

	table      []uint64 // the memory of the slots; it is empty until the first value shows their size
	expected   int
	multiplier uint64
	shift      uint
	// While integers lie near the first, the table has no slots, but an entry for each from base on.
	near bool
	base uint64
}

// slot has all that is needed to know a value, or to find its bytes, so that a value costs one cache miss or two.
//
// An integer is its own key. A string's key has its size, up to 255, in the top byte. Below that is the string
// itself if it is short, and otherwise its hash.
type slot[K uint32 | uint64] struct {
	key K
	// entry is the value's number plus 1, or 0 in a free slot. A string's has its start in Data in the upper half.
	entry K
}

const (
	probeBatch = 256
	// goldenRatio spreads runs of integers with hardly a collision.
	goldenRatio = 0x9e3779b97f4a7c15
	shortString = 7
	longestSize = 255
	cachedBytes = 512 << 10
)

// The seeds and the multiplier change where values lie in the table, never their numbers.
var hashSeed = maphash.MakeSeed()

// Reset empties d, and makes room for about n values.
func (d *Dictionary) Reset(n int) {
	d.Data, d.Len, d.table, d.expected, d.multiplier = d.Data[:0], 0, d.table[:0], n, goldenRatio
	d.Offsets, d.near = append(Reserve(d.Memory, d.Offsets[:0], 1), 0), false
}

// Free gives d's memory back. It needs a Reset before it is used again.
func (d *Dictionary) Free() {
	Release(d.Memory, d.Data)
	Release(d.Memory, d.Offsets)
	Release(d.Memory, d.table)
	*d = Dictionary{Memory: d.Memory}
}

// TableSize returns the bytes that d uses besides Data and Offsets.
func (d *Dictionary) TableSize() int { return 8 * len(d.table) }

// Warm reads a table of the cache's size in order, ahead of n values that would miss most of it at random.
// That pays when many dictionaries take turns, as those of a wide table or of many partitions do.
func (d *Dictionary) Warm(n int) {
	const line = 64
	table := View[byte](d.table)
	if size := len(table) + len(d.Data); size <= 2*cachedBytes && size/line <= 2*n {
		var all byte
		for _, b := range [][]byte{d.Data, table} {
			for i := 0; i < len(b); i += line {
				all |= b[i]
			}
		}
		runtime.KeepAlive(all)
	}
}

// slotsFor keeps a table at most two thirds full, and one that fits the cache anyway much emptier.
func slotsFor[K uint32 | uint64](n int) int {
	return 1 << bits.Len(uint(max((n+probeBatch)/2*3, min(4*n, cachedBytes/2/Size[slot[K]]()))-1))
}

// rehash moves the values to a table with so many slots.
func rehash[K uint32 | uint64](d *Dictionary, size int) {
	old, words := d.table, size*Size[slot[K]]()/8
	if len(old) > 0 {
		d.table = nil
		defer Release(d.Memory, old)
	}
	d.table, d.shift = Reserve(d.Memory, d.table, words)[:words], uint(64-bits.Len(uint(size-1)))
	clear(d.table)
	slots := View[slot[K]](d.table)
	slots[0].key = 1 // or the key 0 would find itself here, whereas 1 belongs in the upper half

	// Gathering the used slots first spares a branch that cannot be foreseen.
	used, n := View[slot[K]](old), 0
	for _, s := range used {
		used[n] = s
		n += isNotZero(uint64(s.entry))
	}
	for _, s := range used[:n] {
		i := uint64(s.key) * d.multiplier >> (d.shift & 63)
		for slots[i].entry != 0 {
			i = (i + 1) & uint64(size-1)
		}
		slots[i] = s
	}
}

// probe is the scratch memory for one batch.
type probe struct {
	keys, entries [probeBatch]uint64
	// These list some of the batch's values.
	long, missed [probeBatch]uint8
}

// AddFixed sets numbers[i] to the number of value i of data.
func (d *Dictionary) AddFixed(numbers []int32, data []byte, width int) {
	switch width {
	case 4:
		addIntegers(d, numbers, View[uint32](data))
		return
	case 8:
		addIntegers(d, numbers, View[uint64](data))
		return
	}
	batch := max(1, min(probeBatch, 1<<30/max(width, 1)))
	var offsets [probeBatch + 1]int32
	for i := range min(len(numbers), batch) + 1 {
		offsets[i] = int32(i * width)
	}
	var p probe
	for i := 0; i < len(numbers); i += batch {
		d.addStrings(&p, numbers[i:min(i+batch, len(numbers))], data[i*width:], offsets[:])
	}
}

// number sets the numbers and entries of a batch of keys, and returns where those are that it had not met.
// The caller appends these to Data. offsets are nil unless the keys are of strings.
func number[K uint32 | uint64](d *Dictionary, p *probe, numbers []int32, keys []K, offsets []int32) (fresh []uint8) {
	if len(d.table) == 0 {
		rehash[K](d, slotsFor[K](d.expected))
	}
	misses := lookUp(d, p, numbers, keys)
	if misses == 0 {
		return nil
	}
	slots, start, steps := View[slot[K]](d.table), uint64(len(d.Data)), 0
	fresh = p.missed[:0]
	for _, i := range p.missed[:misses] {
		key := keys[i]
		place := uint64(key) * d.multiplier >> (d.shift & 63)
		for slots[place].entry != 0 && slots[place].key != key {
			place = (place + 1) & uint64(len(slots)-1)
			steps++
		}
		s := &slots[place]
		if s.entry == 0 {
			d.Len++
			*s, fresh = slot[K]{key, K(start<<32 | uint64(d.Len))}, append(fresh, i)
			if offsets != nil {
				start += uint64(offsets[int(i)+1] - offsets[i])
			}
		}
		numbers[i], p.entries[i] = int32(s.entry)-1, uint64(s.entry)
	}

	crowded := steps > 16*probeBatch
	if crowded { // these keys and this multiplier do not get on
		d.multiplier = rand.Uint64() | 1<<63 | 1
	}
	if size := slotsFor[K](d.Len); crowded || size > len(slots) {
		rehash[K](d, max(size, len(slots)))
	}
	return fresh
}

// lookUpGo numbers the keys that lie in their first slot, lists the others as missed, and returns their count.
func lookUpGo[K uint32 | uint64](d *Dictionary, p *probe, numbers []int32, keys []K) (misses int) {
	slots, multiplier, shift := View[slot[K]](d.table), d.multiplier, d.shift&63
	for i, key := range keys[:len(numbers)] {
		s := slots[uint64(key)*multiplier>>shift]
		numbers[i], p.entries[uint8(i)], p.missed[uint8(misses)] = int32(s.entry)-1, uint64(s.entry), uint8(i)
		misses += isNotZero(uint64(s.key ^ key))
	}
	return misses
}

func isNotZero(x uint64) int {
	if x != 0 {
		return 1
	}
	return 0
}

// AddStrings sets numbers[i] to the number of data[offsets[i]:offsets[i+1]].
func (d *Dictionary) AddStrings(numbers []int32, data []byte, offsets []int32) {
	var p probe
	for i := 0; i < len(numbers); i += probeBatch {
		d.addStrings(&p, numbers[i:min(i+probeBatch, len(numbers))], data, offsets[i:])
	}
}

func (d *Dictionary) addStrings(p *probe, numbers []int32, data []byte, offsets []int32) {
	offsets = offsets[:len(numbers)+1]
	long := p.long[:shortKeys(p, data, offsets)]
	hashKeys(d, p, long, data, offsets)
	fresh := number(d, p, numbers, p.keys[:len(numbers)], offsets)
	if len(d.Data) > cachedBytes {
		prefetch(p, long, d.Data)
	}
	d.appendStrings(fresh, data, offsets)

	for len(long) > 0 {
		long = long[countEqual(p, long, data, offsets, d.Data):]
		if len(long) == 0 {
			break
		}
		i := int(long[0])
		if !bytes.Equal(data[offsets[i]:offsets[i+1]], d.Data[d.Offsets[numbers[i]]:d.Offsets[numbers[i]+1]]) {
			// It only shares its hash with another, so it gets an entry of its own.
			d.appendStrings(long[:1], data, offsets)
			numbers[i] = int32(d.Len)
			d.Len++
		}
		long = long[1:]
	}
}

// shortKeysGo sets the keys of the short strings, lists the others as long, and returns their count.
func shortKeysGo(p *probe, data []byte, offsets []int32) (count int) {
	start := int(offsets[0])
	for i, end := range offsets[1:] {
		var word uint64
		if uint(start)+8 <= uint(len(data)) {
			word = *at[uint64](data, start)
		} else {
			word = lastWord(data[start:])
		}
		size := uint64(int(end) - start)
		p.keys[uint8(i)] = word&keep[size&shortString].Low | size<<56
		p.long[uint8(count)] = uint8(i)
		count += isNotZero(size &^ shortString)
		start = int(end)
	}
	return count
}

func lastWord(rest []byte) (word uint64) {
	for i, b := range rest {
		word |= uint64(b) << (8 * i)
	}
	return word
}

// hashKeysGo sets the keys of the long strings. Its twin has another hash, so a process keeps to one of them.
func hashKeysGo(p *probe, long []uint8, data []byte, offsets []int32) {
	for _, i := range long {
		value := data[offsets[i]:offsets[int(i)+1]]
		p.keys[i] = maphash.Bytes(hashSeed, value)>>8 | uint64(min(len(value), longestSize))<<56
	}
}

// countEqualGo returns how many of the long strings, from the first on, are plainly those that their entries name.
// It stops at one whose key does not have its whole size, and its twin also near the end of data or known.
func countEqualGo(p *probe, long []uint8, data []byte, offsets []int32, known []byte) int {
	for n, i := range long {
		value := data[offsets[i]:offsets[int(i)+1]]
		if len(value) >= longestSize || !bytes.Equal(value, known[p.entries[i]>>32:][:len(value)]) {
			return n
		}
	}
	return len(long)
}

// appendStrings appends some of a batch's strings.
func (d *Dictionary) appendStrings(some []uint8, data []byte, offsets []int32) {
	if len(some) == 0 {
		return
	}
	var starts [probeBatch]int32
	first, end := len(d.Offsets)-1, len(d.Data)
	d.Offsets = Reserve(d.Memory, d.Offsets, len(some))
	for j, i := range some {
		end += int(offsets[int(i)+1] - offsets[i])
		starts[j], d.Offsets = offsets[i], append(d.Offsets, int32(end))
	}
	d.Data = Reserve(d.Memory, d.Data, end-len(d.Data))[:end]
	CopyStrings(d.Data, d.Offsets[first:], data, starts[:len(some)])
}
