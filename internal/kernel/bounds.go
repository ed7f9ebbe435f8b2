package kernel

import (
	"bytes"
	"math/bits"
)

// MinMax returns the least and the greatest of some integers.
func MinMax[T int32 | int64 | uint32 | uint64](values []T) (least, greatest T) {
	least, greatest = values[0], values[0]
	for _, v := range minMaxBlocks(values, &least, &greatest) {
		least, greatest = min(least, v), max(greatest, v)
	}
	return least, greatest
}

// Bounds finds the least and the greatest of strings, compared as unsigned bytes.
type Bounds struct {
	Min, Max         []byte // nil before the first string
	minHead, maxHead uint64
}

// head returns the first 8 bytes of data[start:end] as a number that sorts as they do.
func head(data []byte, start, end int) uint64 {
	if start+8 <= len(data) {
		return bits.ReverseBytes64(*at[uint64](data, start) & keep[min(uint(end-start), 8)].Low)
	}
	var word [1]uint64
	copy(View[byte](word[:]), data[start:end])
	return bits.ReverseBytes64(word[0])
}

// Add takes in data[start:end], which must not change while b is in use.
func (b *Bounds) Add(data []byte, start, end int) {
	if h := head(data, start, end); h <= b.minHead || h >= b.maxHead {
		b.compare(data[start:end], h)
	}
}

func (b *Bounds) compare(value []byte, h uint64) {
	if value == nil {
		value = []byte{}
	}
	if b.Min == nil || h <= b.minHead && bytes.Compare(value, b.Min) < 0 {
		b.Min, b.minHead = value, h
	}
	if b.Max == nil || h >= b.maxHead && bytes.Compare(value, b.Max) > 0 {
		b.Max, b.maxHead = value, h
	}
}
