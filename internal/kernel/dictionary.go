package kernel

import (
	"bytes"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"slices"
)

// Dictionary numbers distinct values in the order of their first appearance.
// Between two calls of Reset it takes either strings or values of one width.
//
// It works on batches, in passes without branches, so that the cache misses of many values overlap.
type Dictionary struct {
	// Data holds the distinct values. For strings, Offsets holds their bounds.
	Data    []byte
	Offsets []int32
	Len     int

	slots, spare []slot
	multiplier   uint64
	shift        uint

	keys           [probeBatch]uint64
	bounds, misses [probeBatch + 1]int32
}

// A value of up to 8 bytes is its own key. A longer one has its hash for a key.
type slot struct {
	key    uint64
	size   int32 // plus 1, so 0 in an empty slot
	number int32
}

const (
	probeBatch = 256
	// goldenRatio spreads runs of integers with hardly a collision.
	goldenRatio = 0x9e3779b97f4a7c15
)

// The seed and the multiplier change where values lie in the table, never their numbers.
var hashSeed = maphash.MakeSeed()

// Reset empties d, and makes room for about n values.
func (d *Dictionary) Reset(n int) {
	d.Data, d.Offsets, d.Len = d.Data[:0], append(d.Offsets[:0], 0), 0
	d.multiplier = goldenRatio
	if cap(d.slots) > cap(d.spare) {
		d.slots, d.spare = d.spare, d.slots
	}
	d.slots = d.slots[:0]
	d.rehash(slotsFor(n))
}

// slotsFor keeps a table at most half full, and one that fits the cache anyway much emptier.
func slotsFor(n int) int { return 1 << bits.Len(uint(max(2*(n+probeBatch), min(8*n, 1<<13))-1)) }

func (d *Dictionary) rehash(size int) {
	old := d.slots
	d.slots = d.spare
	if cap(d.slots) < size {
		d.slots = View[slot](Large(size * Size[slot]()))
	}
	d.slots, d.spare, d.shift = d.slots[:size], old, uint(64-bits.Len(uint(size-1)))
	clear(d.slots)
	for _, s := range old {
		if s.size != 0 {
			free, _ := d.find(s.key, s.size)
			*free = s
		}
	}
}

func (d *Dictionary) find(key uint64, size int32) (_ *slot, steps int) {
	for i := key * d.multiplier >> (d.shift & 63); ; i, steps = i+1, steps+1 {
		if s := &d.slots[i&uint64(len(d.slots)-1)]; s.key == key && s.size == size || s.size == 0 {
			return s, steps
		}
	}
}

func (d *Dictionary) add(value []byte) int32 {
	if cap(d.Data)-len(d.Data) < len(value) {
		d.Data = append(Large(2*len(d.Data) + len(value))[:0], d.Data...)
	}
	if len(d.Offsets) == cap(d.Offsets) {
		d.Offsets = slices.Grow(d.Offsets, len(d.Offsets))
	}
	d.Data = append(d.Data, value...)
	d.Offsets = append(d.Offsets, int32(len(d.Data)))
	d.Len++
	return int32(d.Len - 1)
}

// AddFixed sets numbers[i] to the number of value i of data.
func (d *Dictionary) AddFixed(numbers []int32, data []byte, width int) {
	batch := max(1, min(probeBatch, 1<<30/max(width, 1)))
	var offsets [probeBatch + 1]int32
	for i := range min(len(numbers), batch) + 1 {
		offsets[i] = int32(i * width)
	}
	for i := 0; i < len(numbers); i += batch {
		n := min(batch, len(numbers)-i)
		values := data[i*width:]
		switch width {
		case 4:
			d.insert(numbers[i:i+n], values, offsets[:], lookUpFixed(d, numbers[i:i+n], View[uint32](values)))
		case 8:
			d.insert(numbers[i:i+n], values, offsets[:], lookUpFixed(d, numbers[i:i+n], View[uint64](values)))
		default:
			d.AddStrings(numbers[i:i+n], values, offsets[:])
		}
	}
}

// lookUpFixed numbers the values that lie in their first slot, and returns where the others are.
func lookUpFixed[T uint32 | uint64](d *Dictionary, numbers []int32, values []T) (misses []int32) {
	slots, multiplier, shift := View[byte](d.slots), d.multiplier, d.shift&63
	count := 0
	for i, value := range values[:len(numbers)] {
		key := uint64(value)
		s := at[slot](slots, int(key*multiplier>>shift)*Size[slot]())
		numbers[i], d.keys[uint8(i)], d.misses[uint8(count)] = s.number, key, int32(i)
		count += isNotZero(s.key ^ key | uint64(int(s.size)^(Size[T]()+1)))
	}
	return d.misses[:count]
}

func isNotZero(x uint64) int {
	if x != 0 {
		return 1
	}
	return 0
}

// AddStrings sets numbers[i] to the number of data[offsets[i]:offsets[i+1]].
func (d *Dictionary) AddStrings(numbers []int32, data []byte, offsets []int32) {
	for i := 0; i < len(numbers); i += probeBatch {
		batch := numbers[i:min(i+probeBatch, len(numbers))]
		bounds := offsets[i:][:len(batch)+1]
		hashed := makeKeys(d.keys[:len(batch)], data, bounds)
		d.insert(batch, data, bounds, d.lookUp(batch, bounds))
		if hashed {
			d.verify(batch, data, bounds)
		}
	}
}

func makeKeys(keys []uint64, data []byte, offsets []int32) (hashed bool) {
	start := int(offsets[0])
	for i, end := range offsets[1:][:len(keys)] {
		switch size := uint(int(end) - start); {
		case size > 8:
			keys[i], hashed = maphash.Bytes(hashSeed, data[start:end]), true
		case uint(start)+8 <= uint(len(data)):
			keys[i] = *at[uint64](data, start) & keep[size].Low
		default:
			keys[i] = 0
			copy(View[byte](keys[i:i+1]), data[start:end])
		}
		start = int(end)
	}
	return hashed
}

// lookUp is lookUpFixed for the keys of strings.
func (d *Dictionary) lookUp(numbers, offsets []int32) (misses []int32) {
	slots, multiplier, shift := View[byte](d.slots), d.multiplier, d.shift&63
	count, start := 0, offsets[0]
	for i, end := range offsets[1:][:len(numbers)] {
		key := d.keys[uint8(i)]
		s := at[slot](slots, int(key*multiplier>>shift)*Size[slot]())
		numbers[i], d.misses[uint8(count)] = s.number, int32(i)
		count += isNotZero(s.key ^ key | uint64(s.size^(end-start+1)))
		start = end
	}
	return d.misses[:count]
}

// insert numbers the values that were not in their first slot, and makes room for another batch.
func (d *Dictionary) insert(numbers []int32, data []byte, offsets, misses []int32) {
	total := 0
	for _, i := range misses {
		size := offsets[i+1] - offsets[i] + 1
		s, steps := d.find(d.keys[i], size)
		total += steps
		if s.size == 0 {
			*s = slot{d.keys[i], size, d.add(data[offsets[i]:offsets[i+1]])}
		}
		numbers[i] = s.number
	}
	crowded := total > 8*probeBatch
	if crowded { // these keys and this multiplier do not get on
		d.multiplier = rand.Uint64() | 1
	}
	if size := slotsFor(d.Len); crowded || size > len(d.slots) {
		d.rehash(max(size, len(d.slots)))
	}
}

// verify gives a value that only shares its hash with another an entry of its own.
func (d *Dictionary) verify(numbers []int32, data []byte, offsets []int32) {
	starts := d.bounds[:len(numbers)]
	gather(starts, d.Offsets, numbers)
	if len(d.Data) > 1<<18 {
		prefetch(d.Data, starts)
	}
	for i, start := range starts {
		if value := data[offsets[i]:offsets[i+1]]; len(value) > 8 && !bytes.Equal(value, d.Data[start:][:len(value)]) {
			numbers[i] = d.add(value)
		}
	}
}
