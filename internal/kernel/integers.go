package kernel

import (
	"math"
	"math/bits"
)

type integer interface {
	~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// Resize converts integers of one width to another, extending or cutting them.
// Widths are powers of two up to 32 bytes.
func Resize(dst []byte, dstWidth int, src []byte, srcWidth int, signed bool) {
	done := resizeBlocks(dst, dstWidth, src, srcWidth, signed)
	dst, src = dst[done*dstWidth:], src[done*srcWidth:]
	switch {
	case srcWidth > 8:
		resizeWide(dst, dstWidth, View[uint64](src), srcWidth/8, signed)
	case srcWidth == 1 && signed:
		resize(dst, dstWidth, View[int8](src))
	case srcWidth == 1:
		resize(dst, dstWidth, src)
	case srcWidth == 2 && signed:
		resize(dst, dstWidth, View[int16](src))
	case srcWidth == 2:
		resize(dst, dstWidth, View[uint16](src))
	case srcWidth == 4 && signed:
		resize(dst, dstWidth, View[int32](src))
	case srcWidth == 4:
		resize(dst, dstWidth, View[uint32](src))
	case signed:
		resize(dst, dstWidth, View[int64](src))
	default:
		resize(dst, dstWidth, View[uint64](src))
	}
}

func resize[S integer](dst []byte, width int, src []S) {
	switch width {
	case 1:
		Convert(dst, src)
	case 2:
		Convert(View[uint16](dst), src)
	case 4:
		Convert(View[uint32](dst), src)
	case 8:
		Convert(View[uint64](dst), src)
	case 16:
		out := View[Bytes16](dst)[:len(src)]
		for i, v := range src {
			out[i] = Bytes16{uint64(v), signOf(v)}
		}
	default:
		out := View[Bytes32](dst)[:len(src)]
		for i, v := range src {
			sign := signOf(v)
			out[i] = Bytes32{Bytes16{uint64(v), sign}, Bytes16{sign, sign}}
		}
	}
}

func signOf[S integer](v S) uint64 { return uint64(v >> (8 * Size[S]())) }

func resizeWide(dst []byte, width int, src []uint64, words int, signed bool) {
	n := len(src) / words
	switch width {
	case 1:
		stride(dst[:n], src, words)
	case 2:
		stride(View[uint16](dst)[:n], src, words)
	case 4:
		stride(View[uint32](dst)[:n], src, words)
	case 8:
		stride(View[uint64](dst)[:n], src, words)
	default:
		out := View[uint64](dst)
		for i := range n {
			to, from := out[i*width/8:][:width/8], src[i*words:][:words]
			var sign uint64
			if signed {
				sign = signOf(int64(from[words-1]))
			}
			for j := copy(to, from); j < len(to); j++ {
				to[j] = sign
			}
		}
	}
}

func stride[D integer](dst []D, src []uint64, words int) {
	for i := range dst {
		dst[i] = D(src[i*words])
	}
}

// Convert converts each number as Go does.
func Convert[D, S Number](dst []D, src []S) {
	dst = dst[:len(src)]
	for i, v := range src {
		dst[i] = D(v)
	}
}

// Range is the integers from Low to Low+Span, as little-endian words.
// Arithmetic wraps at the width of the values, so one test serves signed and unsigned ones.
type Range struct{ Low, Span [4]uint64 }

// Outside returns the index of the first integer of data that is not in r, or -1.
func (r *Range) Outside(data []byte, width int) int {
	// Most wide decimals have a range that 64 bits hold.
	low, high := int64(r.Low[0]), int64(r.Low[0]+r.Span[0])
	narrow := width == 16 && r.Low[1] == signOf(low) && r.Span[1] == 0 && low <= high
	// Blocks grow, so that a caller that goes from one fault to the next does not read the rest each time.
	for start, size := 0, 64; start*width < len(data); start, size = start+size, min(4*size, 1<<16) {
		block := data[start*width : min((start+size)*width, len(data))]
		if width <= 8 && highest(block, width, 0, -r.Low[0]) <= r.Span[0] || narrow && blocksFit64(block, low, high) {
			continue
		}
		if i := r.outside(block, width); i >= 0 {
			return start + i
		}
	}
	return -1
}

// highest returns the greatest (value ^ flip) + shift of unsigned integers, where flip is all zeros or all ones.
func highest(data []byte, width int, flip, shift uint64) uint64 {
	most, done := highestOfBlocks(data, width, flip, shift)
	return max(most, highestGo(data[done*width:], width, flip, shift))
}

func highestGo(data []byte, width int, flip, shift uint64) uint64 {
	switch width {
	case 1:
		return highestOf(data, uint8(flip), uint8(shift))
	case 2:
		return highestOf(View[uint16](data), uint16(flip), uint16(shift))
	case 4:
		return highestOf(View[uint32](data), uint32(flip), uint32(shift))
	}
	return highestOf(View[uint64](data), flip, shift)
}

func highestOf[U uint8 | uint16 | uint32 | uint64](values []U, flip, shift U) (most uint64) {
	for _, v := range values {
		most = max(most, uint64(v^flip+shift))
	}
	return most
}

func (r *Range) outside(data []byte, width int) int {
	switch width {
	case 1:
		return outside(data, r)
	case 2:
		return outside(View[uint16](data), r)
	case 4:
		return outside(View[uint32](data), r)
	case 8:
		return outside(View[uint64](data), r)
	case 16:
		for i, v := range View[Bytes16](data) {
			low, borrow := bits.Sub64(v.Low, r.Low[0], 0)
			high, _ := bits.Sub64(v.High, r.Low[1], borrow)
			_, borrow = bits.Sub64(r.Span[0], low, 0)
			_, borrow = bits.Sub64(r.Span[1], high, borrow)
			if borrow != 0 {
				return i
			}
		}
		return -1
	}
	for i, v := range View[[4]uint64](data) {
		var borrow, beyond, distance uint64
		for j := range v {
			distance, borrow = bits.Sub64(v[j], r.Low[j], borrow)
			_, beyond = bits.Sub64(r.Span[j], distance, beyond)
		}
		if beyond != 0 {
			return i
		}
	}
	return -1
}

func outside[U uint8 | uint16 | uint32 | uint64](values []U, r *Range) int {
	low, span := U(r.Low[0]), U(r.Span[0])
	for i, v := range values {
		if v-low > span {
			return i
		}
	}
	return -1
}

// Descent returns the first index whose value is below the one before it, or -1.
func Descent(values []int64) int {
	for i := 1; i < len(values); i++ {
		if values[i] < values[i-1] {
			return i
		}
	}
	return -1
}

// Subtract sets each byte of dst to that of src less n.
func Subtract(dst, src []byte, n byte) {
	words, all := View[uint64](dst), uint64(n)*lowBits
	for i, word := range View[uint64](src)[:len(words)] {
		words[i] = ((word | highBits) - all&^highBits) ^ (word^^all)&highBits
	}
	for i := 8 * len(words); i < len(dst); i++ {
		dst[i] = src[i] - n
	}
}

// Swap64 reverses each 8 bytes of src into dst, which may be src.
func Swap64(dst, src []byte) {
	done := swapBlocks(dst, src)
	out := View[uint64](dst[done:])
	for i, word := range View[uint64](src[done:]) {
		out[i] = bits.ReverseBytes64(word)
	}
}

// Gather copies the values of src at the given indexes to dst. An index of -1 gives zeros.
func Gather(dst, src []byte, width int, indexes []int32) {
	switch width {
	case 1:
		gather(dst, src, indexes)
	case 2:
		gather(View[uint16](dst), View[uint16](src), indexes)
	case 4:
		gather(View[uint32](dst), View[uint32](src), indexes)
	case 8:
		gather(View[uint64](dst), View[uint64](src), indexes)
	case 16:
		gather(View[Bytes16](dst), View[Bytes16](src), indexes)
	case 32:
		gather(View[Bytes32](dst), View[Bytes32](src), indexes)
	default:
		for i, index := range indexes {
			if to := dst[i*width:][:width]; index < 0 {
				clear(to)
			} else {
				copy(to, src[int(index)*width:])
			}
		}
	}
}

// allBelow reports whether there are indexes, and each is one of n elements. That takes one vector pass.
func allBelow(indexes []int32, n int) bool {
	return len(indexes) > 0 && uint64(Max(View[uint32](indexes))) < uint64(min(n, math.MaxInt32))
}

func gather[T any](dst, src []T, indexes []int32) {
	dst = dst[:len(indexes)]
	if allBelow(indexes, len(src)) {
		for ; len(indexes) >= 8; dst, indexes = dst[8:], indexes[8:] {
			to, from := (*[8]T)(dst), (*[8]int32)(indexes)
			to[0], to[1], to[2], to[3] = nth(src, from[0]), nth(src, from[1]), nth(src, from[2]), nth(src, from[3])
			to[4], to[5], to[6], to[7] = nth(src, from[4]), nth(src, from[5]), nth(src, from[6]), nth(src, from[7])
		}
	}
	for i, index := range indexes {
		if uint(index) < uint(len(src)) {
			dst[i] = src[index]
		} else {
			dst[i] = *new(T)
		}
	}
}

// Place copies the values of src to those of dst whose bit is set, for each of which it has one.
func Place(dst, src []byte, width int, bitmap []byte) {
	switch width {
	case 1:
		place(dst, src, bitmap)
	case 2:
		place(View[uint16](dst), View[uint16](src), bitmap)
	case 4:
		place(View[uint32](dst), View[uint32](src), bitmap)
	case 8:
		place(View[uint64](dst), View[uint64](src), bitmap)
	case 16:
		place(View[Bytes16](dst), View[Bytes16](src), bitmap)
	default:
		for i := range len(dst) / width {
			if bitmap[i/8]>>(i%8)&1 != 0 {
				src = src[copy(dst[i*width:][:width], src):]
			}
		}
	}
}

func place[T any](dst, src []T, bitmap []byte) {
	next, whole := 0, len(dst)/64
	for i, word := range View[uint64](bitmap)[:whole] {
		for block := (*[64]T)(dst[64*i:]); word != 0; word &= word - 1 {
			block[bits.TrailingZeros64(word)&63] = src[next]
			next++
		}
	}
	for i := 64 * whole; i < len(dst); i++ {
		if bitmap[i/8]>>(i%8)&1 != 0 {
			dst[i] = src[next]
			next++
		}
	}
}

// SpreadOffsets gives the strings of src to the set bits of valid, and empty ones to the others.
func SpreadOffsets(dst, src []int32, valid []byte) {
	next := 0
	for i := range dst[1:] {
		dst[i] = src[next]
		next += int(valid[uint(i)/8] >> (uint(i) % 8) & 1)
	}
	dst[len(dst)-1] = src[next]
}
