//go:build !purego

package kernel

import "golang.org/x/sys/cpu"

// The vector kernels do whole blocks and leave the rest to Go.

var hasAVX2 = cpu.X86.HasAVX2 && cpu.X86.HasPOPCNT

func packBlocks(dst, src []byte, flip uint64) (done, nonzero int) {
	done = len(src) &^ 31
	if !hasAVX2 || done == 0 {
		return 0, 0
	}
	return done, packAVX2(dst[:done/8], src[:done], flip)
}

func unpackBlocks(dst, src []byte, flip byte) (done int) {
	done = len(dst) &^ 31
	if !hasAVX2 || done == 0 {
		return 0
	}
	unpackAVX2(dst[:done], src[:done/8], uint64(flip)*lowBits)
	return done
}

func swapBlocks(dst, src []byte) (done int) {
	done = len(src) &^ 31
	if !hasAVX2 || done == 0 {
		return 0
	}
	swap64AVX2(dst[:done], src[:done])
	return done
}

// blocksFit64 reports whether all 16-byte integers are known to lie from low to high.
func blocksFit64(data []byte, low, high int64) bool {
	return hasAVX2 && len(data) > 0 && len(data)%64 == 0 && fit64AVX2(data, low, high)
}

func resizeBlocks(dst []byte, dstWidth int, src []byte, srcWidth int, signed bool) (done int) {
	var kernel func(dst, src []byte)
	switch [2]int{srcWidth, dstWidth} {
	case [2]int{1, 4}:
		kernel = either(signed, extend8To32AVX2, pad8To32AVX2)
	case [2]int{2, 4}:
		kernel = either(signed, extend16To32AVX2, pad16To32AVX2)
	case [2]int{4, 8}:
		kernel = either(signed, extend32To64AVX2, pad32To64AVX2)
	case [2]int{8, 16}:
		kernel = either(signed, extend64To128AVX2, nil)
	case [2]int{16, 8}:
		kernel = cut128To64AVX2
	case [2]int{8, 4}:
		kernel = cut64To32AVX2
	case [2]int{4, 2}:
		kernel = cut32To16AVX2
	case [2]int{4, 1}:
		kernel = cut32To8AVX2
	}
	done = len(src) / srcWidth &^ 31
	if !hasAVX2 || kernel == nil || done == 0 {
		return 0
	}
	kernel(dst[:done*dstWidth], src[:done*srcWidth])
	return done
}

func either(first bool, a, b func(dst, src []byte)) func(dst, src []byte) {
	if first {
		return a
	}
	return b
}

func highestOfBlocks(data []byte, width int, flip, shift uint64) (highest uint64, done int) {
	size := len(data) &^ 127
	if !hasAVX2 || size == 0 {
		return 0, 0
	}
	var lanes [32]byte
	data = data[:size]
	switch width {
	case 1:
		highest8AVX2(&lanes, data, flip, shift)
	case 2:
		highest16AVX2(&lanes, data, flip, shift)
	case 4:
		highest32AVX2(&lanes, data, flip, shift)
	default:
		highest64AVX2(&lanes, data, flip, shift)
	}
	return highestGo(lanes[:], width, 0, 0), size / width
}

func splitShort(dst []byte, ends []int32, src []byte, read, written int, base int32) (int, int, int) {
	if !hasAVX2 {
		return splitShortGo(dst, ends, src, read, written, base)
	}
	return splitShortAVX2(dst, ends, src, read, written, int(base))
}

// evenStep is how to split those strings of one size that lie within 16 bytes. For the size 3, they are four:
//
//	source   3 a b c 3 d e f 3 g h i 3 j k l
//	lengths  has the bits 0, 4, 8 and 12
//	picks    1 2 3 5 6 7 9 10 11 13 14 15
//	ends     3 6 9 12
type evenStep struct {
	picks                   [16]byte
	ends                    [16]int32
	count, written, lengths uint32
}

var evenSteps = func() (steps [16]evenStep) {
	for size := range steps {
		e := &steps[size]
		for start := 0; start+size < len(e.picks); start += 1 + size {
			for i := range size {
				e.picks[e.written] = byte(start + 1 + i)
				e.written++
			}
			e.ends[e.count] = int32(e.written)
			e.lengths |= 1 << start
			e.count++
		}
	}
	return steps
}()

// splitEvenBlocks takes a src and a dst that have room for a string for each of ends, and Slack.
func splitEvenBlocks(dst []byte, ends []int32, src []byte, end int32) (count int) {
	if !hasAVX2 {
		return 0
	}
	return splitEvenAVX2(dst, ends, src, &evenSteps[src[0]], end)
}

func joinShort(dst, data []byte, offsets []int32, written int) (int, int) {
	if !hasAVX2 {
		return joinShortGo(dst, data, offsets, written)
	}
	return joinShortAVX2(dst, data, offsets, written)
}

func copyShort(dst []byte, offsets []int32, src []byte, starts []int32) int {
	if !hasAVX2 {
		return copyShortGo(dst, offsets, src, starts)
	}
	return copyShortAVX2(dst, offsets[:len(starts)+1], src, starts)
}

// Interleave writes the cells of each row to dst, which has Slack bytes to spare, and sets ends to where each row ends.
func Interleave(dst []byte, ends []uint32, cells []Cell) {
	if hasAVX2 && len(cells) > 0 {
		interleaveAVX2(dst, ends, cells)
	} else {
		interleaveGo(dst, ends, cells)
	}
}

//go:noescape
func interleaveAVX2(dst []byte, ends []uint32, cells []Cell)

//go:noescape
func packAVX2(dst, src []byte, flip uint64) (nonzero int)

//go:noescape
func pad8To32AVX2(dst, src []byte)

//go:noescape
func pad16To32AVX2(dst, src []byte)

//go:noescape
func pad32To64AVX2(dst, src []byte)

//go:noescape
func extend8To32AVX2(dst, src []byte)

//go:noescape
func extend16To32AVX2(dst, src []byte)

//go:noescape
func extend32To64AVX2(dst, src []byte)

//go:noescape
func extend64To128AVX2(dst, src []byte)

//go:noescape
func cut128To64AVX2(dst, src []byte)

//go:noescape
func cut64To32AVX2(dst, src []byte)

//go:noescape
func cut32To16AVX2(dst, src []byte)

//go:noescape
func cut32To8AVX2(dst, src []byte)

//go:noescape
func swap64AVX2(dst, src []byte)

//go:noescape
func unpackAVX2(dst, src []byte, flip uint64)

//go:noescape
func fit64AVX2(data []byte, low, high int64) (fit bool)

//go:noescape
func highest8AVX2(lanes *[32]byte, data []byte, flip, shift uint64)

//go:noescape
func highest16AVX2(lanes *[32]byte, data []byte, flip, shift uint64)

//go:noescape
func highest32AVX2(lanes *[32]byte, data []byte, flip, shift uint64)

//go:noescape
func highest64AVX2(lanes *[32]byte, data []byte, flip, shift uint64)

//go:noescape
func splitShortAVX2(dst []byte, ends []int32, src []byte, read, written, base int) (count, nowRead, nowWritten int)

//go:noescape
func splitEvenAVX2(dst []byte, ends []int32, src []byte, e *evenStep, end int32) (count int)

//go:noescape
func joinShortAVX2(dst, data []byte, offsets []int32, written int) (count, nowWritten int)

//go:noescape
func copyShortAVX2(dst []byte, offsets []int32, src []byte, starts []int32) (count int)

func findMatches(m *Matcher, sequences []Sequence, literals, src []byte) {
	if !HasBMI {
		findMatchesGo(m, sequences, literals, src)
		return
	}
	findMatchesAVX2(m, sequences, literals, src)
}

//go:noescape
func findMatchesAVX2(m *Matcher, sequences []Sequence, literals, src []byte)
