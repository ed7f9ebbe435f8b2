package kernel

import (
	"bytes"
	"math/bits"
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
	Min, Max         []byte // nil before the first string
	minHead, maxHead [2]uint64
}

// head returns the first 16 bytes of data[start:end] as two numbers that sort as they do.
func head(data []byte, start, end int) (first, second uint64) {
	if start+16 > len(data) {
		data, start, end = append(make([]byte, 0, 32), data[start:end]...)[:32], 0, end-start
	}
	word, mask := at[Bytes16](data, start), &keep[min(uint(end-start), 16)]
	return bits.ReverseBytes64(word.Low & mask.Low), bits.ReverseBytes64(word.High & mask.High)
}

// reaches reports whether a string with this head may be at or beyond each bound.
func (b *Bounds) reaches(first, second uint64) (notAbove, notBelow uint64) {
	_, notAbove = bits.Sub64(second, b.minHead[1], 1)
	_, notAbove = bits.Sub64(first, b.minHead[0], notAbove)
	_, notBelow = bits.Sub64(b.maxHead[1], second, 1)
	_, notBelow = bits.Sub64(b.maxHead[0], first, notBelow)
	return notAbove, notBelow
}

// Add takes in data[start:end], which must not change while b is in use, or until Detach.
func (b *Bounds) Add(data []byte, start, end int) {
	first, second := head(data, start, end)
	notAbove, notBelow := b.reaches(first, second)
	if notAbove|notBelow == 0 {
		return
	}
	value := data[start:end]
	if value == nil {
		value = []byte{}
	}
	if b.Min == nil || notAbove != 0 && bytes.Compare(value, b.Min) < 0 {
		b.Min, b.minHead = value, [2]uint64{first, second}
	}
	if b.Max == nil || notBelow != 0 && bytes.Compare(value, b.Max) > 0 {
		b.Max, b.maxHead = value, [2]uint64{first, second}
	}
}

// Detach gives b copies of its bounds.
func (b *Bounds) Detach() { b.Min, b.Max = bytes.Clone(b.Min), bytes.Clone(b.Max) }

// Surround reports whether data[start:end] is above Min and below Max.
func (b *Bounds) Surround(data []byte, start, end int) bool {
	notAbove, notBelow := b.reaches(head(data, start, end))
	value := data[start:end]
	return (notAbove == 0 || bytes.Compare(value, b.Min) > 0) && (notBelow == 0 || bytes.Compare(value, b.Max) < 0)
}

// Covers reports whether b has bounds, and they are at or beyond those of other.
func (b *Bounds) Covers(other *Bounds) bool {
	return b.Min != nil && bytes.Compare(b.Min, other.Min) <= 0 && bytes.Compare(b.Max, other.Max) >= 0
}
