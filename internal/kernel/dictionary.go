package kernel

import (
	"bytes"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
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

	// A slot has a value's number plus 1, which is where keys has its key, or else 0.
	// An integer is its own key, and so is a short string with its length. A longer one has its hash for a key.
	slots      []int32
	keys       []uint64
	multiplier uint64
	shift      uint
}

const (
	probeBatch = 256
	// goldenRatio spreads runs of integers with hardly a collision.
	goldenRatio = 0x9e3779b97f4a7c15
	hashed      = 1 << 63 // set in the key of a string that is not short
	shortString = 7
)

// The seeds and the multiplier change where values lie in the table, never their numbers.
var (
	hashSeed  = maphash.MakeSeed()
	wordSeeds = Bytes16{rand.Uint64(), rand.Uint64()}
)

// Reset empties d, and makes room for about n values.
func (d *Dictionary) Reset(n int) {
	d.Data, d.Len, d.multiplier = d.Data[:0], 0, goldenRatio
	d.Offsets = append(Reserve(d.Memory, d.Offsets[:0], 1), 0)
	d.keys = append(Reserve(d.Memory, d.keys[:0], n+1), 0)
	d.rehash(slotsFor(n))
}

// Free gives d's memory back. It needs a Reset before it is used again.
func (d *Dictionary) Free() {
	Release(d.Memory, d.Data)
	Release(d.Memory, d.Offsets)
	Release(d.Memory, d.slots)
	Release(d.Memory, d.keys)
	*d = Dictionary{Memory: d.Memory}
}

// Size returns the bytes that d uses.
func (d *Dictionary) Size() int {
	return len(d.Data) + 4*len(d.Offsets) + 4*len(d.slots) + 8*len(d.keys)
}

// slotsFor keeps a table at most half full, and one that fits the cache anyway much emptier.
func slotsFor(n int) int { return 1 << bits.Len(uint(max(2*(n+probeBatch), min(8*n, 1<<17))-1)) }

// rehash places the oldest values first. They tend to be the most frequent, and so get their first slot.
func (d *Dictionary) rehash(size int) {
	d.slots, d.shift = Reserve(d.Memory, d.slots[:0], size)[:size], uint(64-bits.Len(uint(size-1)))
	clear(d.slots)
	for n, key := range d.keys[1:] {
		i := key * d.multiplier >> (d.shift & 63)
		for d.slots[i] != 0 {
			i = (i + 1) & uint64(size-1)
		}
		d.slots[i] = int32(n + 1)
	}
}

// probe is the scratch memory for one batch.
type probe struct {
	keys, differences [probeBatch]uint64
	places            [probeBatch]int32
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

func addIntegers[T uint32 | uint64](d *Dictionary, numbers []int32, values []T) {
	var p probe
	for i := 0; i < len(numbers); i += probeBatch {
		end := min(i+probeBatch, len(numbers))
		batch := values[i:end]
		fresh := number(d, &p, numbers[i:end], batch)
		entries := Reserve(d.Memory, View[T](d.Data), len(fresh))
		for _, j := range fresh {
			entries = append(entries, batch[j])
		}
		d.Data = View[byte](entries)
	}
}

// number sets the numbers of a batch of keys, and returns where those are that it had not met.
func number[T uint32 | uint64](d *Dictionary, p *probe, numbers []int32, keys []T) (fresh []int32) {
	if lookUp(d, p, numbers, keys) {
		return nil
	}
	misses := 0
	for i, difference := range p.differences[:len(keys)] {
		p.places[uint8(misses)] = int32(i)
		misses += isNotZero(difference)
	}

	known, slots, steps := Reserve(d.Memory, d.keys, misses), d.slots, 0
	fresh = p.places[:0]
	for _, i := range p.places[:misses] {
		key := uint64(keys[i])
		slot := key * d.multiplier >> (d.shift & 63)
		for slots[slot] != 0 && known[slots[slot]] != key {
			slot = (slot + 1) & uint64(len(slots)-1)
			steps++
		}
		if slots[slot] == 0 {
			slots[slot] = int32(len(known))
			known, fresh = append(known, key), append(fresh, i)
		}
		numbers[i] = slots[slot] - 1
	}
	d.keys, d.Len = known, len(known)-1

	crowded := steps > 8*probeBatch
	if crowded { // these keys and this multiplier do not get on
		d.multiplier = rand.Uint64() | 1
	}
	if size := slotsFor(d.Len); crowded || size > len(slots) {
		d.rehash(max(size, len(slots)))
	}
	return fresh
}

// lookUp numbers the keys that lie in their first slot, and gives each other a difference that is not 0.
func lookUp[T uint32 | uint64](d *Dictionary, p *probe, numbers []int32, keys []T) (foundAll bool) {
	slots, known, multiplier, shift := View[byte](d.slots), View[byte](d.keys), d.multiplier, d.shift&63
	var all uint64
	for i, key := range keys[:len(numbers)] {
		n := *at[int32](slots, int(uint64(key)*multiplier>>shift)*4) - 1
		difference := *at[uint64](known, int(n)*8+8) ^ uint64(key) | uint64(n>>31)
		numbers[i], p.differences[uint8(i)] = n, difference
		all |= difference
	}
	return all == 0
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
	var room [probeBatch]uint8
	long := room[:shortKeys(p, &room, data, offsets[:len(numbers)+1])]
	for _, i := range long {
		p.keys[i] = hash(data[offsets[i]:offsets[int(i)+1]]) | hashed
	}
	for _, i := range number(d, p, numbers, p.keys[:len(numbers)]) {
		d.appendString(data[offsets[i]:offsets[i+1]])
	}
	d.verify(numbers, data, offsets, long)
}

// verify compares the strings that have a hash for their key with their entries.
func (d *Dictionary) verify(numbers []int32, data []byte, offsets []int32, long []uint8) {
	var bounds [2 * probeBatch]int32
	for j, i := range long {
		bounds[2*j], bounds[2*j+1] = d.Offsets[numbers[i]], d.Offsets[numbers[i]+1]
	}
	if len(d.Data) > 1<<18 {
		prefetch(d.Data, bounds[:2*len(long)])
	}
	for j, i := range long {
		value := data[offsets[i]:offsets[int(i)+1]]
		if !bytes.Equal(value, d.Data[bounds[2*j]:bounds[2*j+1]]) {
			// It only shares its hash with another, so it gets an entry of its own.
			d.appendString(value)
			d.keys = append(Reserve(d.Memory, d.keys, 1), rand.Uint64()|hashed)
			numbers[i] = int32(d.Len)
			d.Len++
		}
	}
}

// shortKeys sets the keys of the short strings, lists the others in long, and returns their count.
func shortKeys(p *probe, long *[probeBatch]uint8, data []byte, offsets []int32) (count int) {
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
		long[uint8(count)] = uint8(i)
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

// hash takes a value of at least 8 bytes.
func hash(value []byte) uint64 {
	if len(value) > 16 {
		return maphash.Bytes(hashSeed, value)
	}
	high, low := bits.Mul64(*at[uint64](value, 0)^wordSeeds.Low, *at[uint64](value, len(value)-8)^wordSeeds.High)
	return high ^ low + uint64(len(value))
}

func (d *Dictionary) appendString(value []byte) {
	d.Data = append(Reserve(d.Memory, d.Data, len(value)), value...)
	d.Offsets = append(Reserve(d.Memory, d.Offsets, 1), int32(len(d.Data)))
}
