package kernel

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
)

// Max returns the greatest of some integers.
func Max[T int32 | int64 | uint32 | uint64](values []T) T { return extreme(values, 0) }

// Min returns the least of some integers.
func Min[T int32 | int64 | uint32 | uint64](values []T) T { return ^extreme(values, 1<<64-1) }

func extreme[T int32 | int64 | uint32 | uint64](values []T, flip uint64) T {
	var shift uint64
	if ^T(0) < 0 { // signed integers sort as unsigned ones once half their range is added
		shift = 1 << (8*Size[T]() - 1)
	}
	return T(highest(View[byte](values), Size[T](), flip, shift) - shift)
}

// Bounds finds the least and the greatest of strings, compared as unsigned bytes.
type Bounds struct {
	Min, Max             []byte // nil before the first string
	minGlance, maxGlance glance
}

// Add takes in a value, which must not change while b is in use, or until Detach.
func (b *Bounds) Add(value []byte) {
	if value == nil {
		value = []byte{}
	}
	if b.Min == nil || bytes.Compare(value, b.Min) < 0 {
		b.Min, b.minGlance = value, glanceAt(value)
	}
	if b.Max == nil || bytes.Compare(value, b.Max) > 0 {
		b.Max, b.maxGlance = value, glanceAt(value)
	}
}

// Detach gives b copies of its bounds.
func (b *Bounds) Detach() { b.Min, b.Max = bytes.Clone(b.Min), bytes.Clone(b.Max) }

// Holds reports whether a value is neither below Min nor above Max.
func (b *Bounds) Holds(value []byte) bool {
	return bytes.Compare(value, b.Min) >= 0 && bytes.Compare(value, b.Max) <= 0
}

// Covers reports whether b has bounds, and they are at or beyond those of other.
func (b *Bounds) Covers(other *Bounds) bool {
	return b.Min != nil && bytes.Compare(b.Min, other.Min) <= 0 && bytes.Compare(b.Max, other.Max) >= 0
}

// AddAll is Add for each string.
func (b *Bounds) AddAll(data []byte, offsets []int32) {
	for len(offsets) > 1 {
		b.Add(data[offsets[0]:offsets[1]])
		offsets = offsets[1:]
		offsets = offsets[b.CountWithin(data, offsets):]
	}
}

// AddFixed is Add for each value of a width up to 1 MiB.
func (b *Bounds) AddFixed(data []byte, width int) {
	var offsets [1024 + 1]int32
	for i := range offsets {
		offsets[i] = int32(i * width)
	}
	for some := range slices.Chunk(data, (len(offsets)-1)*width) {
		b.AddAll(some, offsets[:len(some)/width+1])
	}
}

// CountWithin returns how many strings, from the first on, are known at a glance to be neither below Min nor above Max.
// The next one may be so too.
func (b *Bounds) CountWithin(data []byte, offsets []int32) int {
	if b.Min == nil {
		return 0
	}
	return countWithin(data, offsets, &b.minGlance, &b.maxGlance)
}

// glance is the first 31 bytes of a string, filled up with zeros, and then its size up to 32.
// Glances sort as their strings do, but that those of long strings may be equal when the strings are not.
type glance [32]byte

func glanceAt(value []byte) (g glance) {
	copy(g[:], value)
	g[len(g)-1] = byte(min(len(value), len(g)))
	return g
}

// countWithinGo goes by the first 8 bytes alone.
func countWithinGo(data []byte, offsets []int32, low, high *glance) int {
	least, greatest := binary.BigEndian.Uint64(low[:]), binary.BigEndian.Uint64(high[:])
	for i, end := range offsets[1:] {
		start := int(offsets[i])
		if start+8 > len(data) {
			return i
		}
		head := bits.ReverseBytes64(*at[uint64](data, start) & keep[min(int(end)-start, 8)].Low)
		if head <= least || head >= greatest {
			return i
		}
	}
	return len(offsets) - 1
}
