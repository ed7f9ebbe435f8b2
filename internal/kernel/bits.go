package kernel

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// Pack sets bit i of dst to whether src[i] is not zero, or with invert to whether it is.
// It clears the spare bits of the last byte, and returns how many bytes of src are not zero.
func Pack(dst, src []byte, invert bool) (nonzero int) {
	var flip uint64
	if invert {
		flip = ^flip
	}
	done, nonzero := packBlocks(dst, src, flip)
	for i := done; i < len(src); i += 8 {
		var word uint64
		keep := uint64(0xff)
		if rest := src[i:]; len(rest) >= 8 {
			word = binary.LittleEndian.Uint64(rest)
		} else {
			var last [8]byte
			keep >>= 8 - copy(last[:], rest)
			word = binary.LittleEndian.Uint64(last[:])
		}
		set := (word | (word&^highBits + ^uint64(highBits))) & highBits
		nonzero += bits.OnesCount64(set)
		dst[i/8] = byte((set*0x0002040810204081>>56 ^ flip) & keep)
	}
	return nonzero
}

var spread = func() (table [256]uint64) {
	for b := range table {
		for bit := range 8 {
			table[b] |= uint64(b>>bit&1) << (8 * bit)
		}
	}
	return table
}()

// Unpack sets dst[i] to bit i of src, or with invert to its opposite.
func Unpack(dst, src []byte, invert bool) {
	var flip byte
	if invert {
		flip = 0xff
	}
	done := unpackBlocks(dst, src, flip)
	dst, src = dst[done:], src[done/8:]
	words := View[uint64](dst)
	for i, b := range src[:len(words)] {
		words[i] = spread[b^flip]
	}
	for i := 8 * len(words); i < len(dst); i++ {
		dst[i] = (src[i/8] ^ flip) >> (i % 8) & 1
	}
}

// SetBits writes the position of each set bit of bitmap in [lo, hi) to dst,
// which has room for hi-lo, and returns them.
func SetBits(dst []int32, bitmap []byte, lo, hi int) []int32 {
	n := 0
	for i := lo; i < hi; {
		if i%8 != 0 || i+64 > hi {
			dst[n] = int32(i)
			n += int(bitmap[i/8] >> (i % 8) & 1)
			i++
			continue
		}
		for word := binary.LittleEndian.Uint64(bitmap[i/8:]); word != 0; word &= word - 1 {
			dst[n] = int32(i + bits.TrailingZeros64(word))
			n++
		}
		i += 64
	}
	return dst[:n]
}

// FillUnset sets the values whose bit is not set.
func FillUnset[T any](values []T, bitmap []byte, to T) {
	whole := len(values) / 64
	for i, word := range View[uint64](bitmap)[:whole] {
		for word = ^word; word != 0; word &= word - 1 {
			values[64*i+bits.TrailingZeros64(word)] = to
		}
	}
	for i := 64 * whole; i < len(values); i++ {
		if bitmap[i/8]>>(i%8)&1 == 0 {
			values[i] = to
		}
	}
}

// Transpose8 mirrors a matrix of 8 by 8 bits: bit j of byte i becomes bit i of byte j.
func Transpose8(x uint64) uint64 {
	t := (x ^ x>>7) & 0x00aa00aa00aa00aa
	x ^= t ^ t<<7
	t = (x ^ x>>14) & 0x0000cccc0000cccc
	x ^= t ^ t<<14
	t = (x ^ x>>28) & 0x00000000f0f0f0f0
	return x ^ t ^ t<<28
}

// WithLen returns n elements of any content, in the memory of s if they fit.
func WithLen[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// Fill sets every element of s to v.
func Fill[T any](s []T, v T) {
	if len(s) == 0 {
		return
	}
	s[0] = v
	for done := 1; done < len(s); {
		done += copy(s[done:], s[:min(done, 4096)])
	}
}
