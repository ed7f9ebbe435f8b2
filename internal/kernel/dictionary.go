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
type Dictionary struct {
	// Data holds the distinct values. For strings, Offsets holds their bounds.
	Data    []byte
	Offsets []int32
	Len     int

	slots, spare []slot
	shift        uint
}

// A value of up to 8 bytes is its own key. A longer one has its hash for a key.
type slot struct {
	key  uint64
	size int32
	next int32 // the value's number plus 1; 0 in an empty slot
}

// The seeds change where values lie in the table, never their numbers.
var (
	hashSeed   = maphash.MakeSeed()
	scatterKey = rand.Uint64()
)

const probeBatch = 256

// Reset empties d, and makes room for about n values.
func (d *Dictionary) Reset(n int) {
	d.Data, d.Offsets, d.Len = d.Data[:0], append(d.Offsets[:0], 0), 0
	d.slots = d.slots[:0]
	d.resize(n)
}

func (d *Dictionary) resize(n int) {
	order := bits.Len(uint(2*n + 16))
	old := d.slots
	d.slots = slices.Grow(d.spare[:0], 1<<order)[:1<<order]
	clear(d.slots)
	d.spare, d.shift = old, uint(64-order)
	for _, s := range old {
		if s.next != 0 {
			*d.find(s.key, s.size) = s
		}
	}
}

func (d *Dictionary) home(key uint64) uint64 {
	high, low := bits.Mul64(key^scatterKey, 0x9e3779b97f4a7c15)
	return (high ^ low) * 0xd6e8feb86659fd93 >> (d.shift & 63)
}

func (d *Dictionary) find(key uint64, size int32) *slot {
	for i := d.home(key); ; i = (i + 1) & uint64(len(d.slots)-1) {
		if s := &d.slots[i]; s.key == key && s.size == size || s.next == 0 {
			return s
		}
	}
}

// reserve keeps the table at most half full, and small tables much emptier:
// they stay in the cache anyway, and each collision is a mispredicted branch.
func (d *Dictionary) reserve(n int) {
	if need := d.Len + n; 2*need > len(d.slots) || 16*d.Len > len(d.slots) && len(d.slots) < 1<<14 {
		d.resize(max(need, len(d.slots)))
	}
}

func (d *Dictionary) add(value []byte) int32 {
	if cap(d.Data)-len(d.Data) < len(value) {
		d.Data = slices.Grow(d.Data, len(d.Data)+len(value))
	}
	d.Data = append(d.Data, value...)
	d.Offsets = append(d.Offsets, int32(len(d.Data)))
	d.Len++
	return int32(d.Len)
}

// AddFixed sets numbers[i] to the number of value i of data.
func (d *Dictionary) AddFixed(numbers []int32, data []byte, width int) {
	var offsets [probeBatch + 1]int32
	for i := range min(len(numbers), probeBatch) + 1 {
		offsets[i] = int32(i * width)
	}
	batch := max(1, min(probeBatch, 1<<30/max(width, 1)))
	for ; len(numbers) > batch; numbers, data = numbers[batch:], data[batch*width:] {
		d.probe(numbers[:batch], data, offsets[:])
	}
	d.probe(numbers, data, offsets[:])
}

// AddStrings sets numbers[i] to the number of data[offsets[i]:offsets[i+1]].
func (d *Dictionary) AddStrings(numbers []int32, data []byte, offsets []int32) {
	for i := 0; i < len(numbers); i += probeBatch {
		d.probe(numbers[i:min(i+probeBatch, len(numbers))], data, offsets[i:])
	}
}

// probe works in passes, so that the cache misses of many values overlap.
func (d *Dictionary) probe(numbers []int32, data []byte, offsets []int32) {
	d.reserve(len(numbers))
	offsets = offsets[:len(numbers)+1]
	var keyBuffer [probeBatch]uint64
	keys := keyBuffer[:len(numbers)]
	hashed := false
	for i := range keys {
		start, size := int(offsets[i]), int(offsets[i+1]-offsets[i])
		switch {
		case uint(size) > 8:
			keys[i], hashed = maphash.Bytes(hashSeed, data[start:start+size]), true
		case uint(start)+8 <= uint(len(data)):
			keys[i] = *at[uint64](data, start) & keep[size].Low
		default:
			copy(View[byte](keys[i:i+1]), data[start:start+size])
		}
	}
	if len(d.slots) > 1<<14 {
		for i, key := range keys {
			numbers[i] = d.slots[d.home(key)].next
		}
	}
	for i, key := range keys {
		size := offsets[i+1] - offsets[i]
		s := d.find(key, size)
		if s.next == 0 {
			*s = slot{key, size, d.add(data[offsets[i]:offsets[i+1]])}
		}
		numbers[i] = s.next - 1
	}
	if hashed {
		d.verify(numbers, data, offsets)
	}
}

// verify gives a value that only shares its hash with another an entry of its own.
func (d *Dictionary) verify(numbers []int32, data []byte, offsets []int32) {
	var starts [probeBatch]int32
	for i, number := range numbers {
		starts[i] = d.Offsets[number]
	}
	if len(d.Data) > 1<<18 {
		var touched [probeBatch]byte
		for i, start := range starts[:len(numbers)] {
			touched[i] = d.Data[min(int(start), len(d.Data)-1)]
		}
		keepAlive(touched[:])
	}
	for i := range numbers {
		value := data[offsets[i]:offsets[i+1]]
		if !bytes.Equal(value, d.Data[starts[i]:][:len(value)]) {
			numbers[i] = d.add(value) - 1
		}
	}
}

//go:noinline
func keepAlive([]byte) {}
