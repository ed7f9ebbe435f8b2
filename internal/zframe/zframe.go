// Package zframe writes zstd frames (RFC 8878) with a choice that zstd libraries lack: how long a match has to be,
// or that there are none. In pages of numbers, digits and hashes, short matches take most of the time and save nothing.
//
//	frame  magic, descriptor, window, size, blocks
//	block  3 bytes of last, type and size; then its bytes, or else literals and sequences
package zframe

import (
	"encoding/binary"
	"slices"

	"github.com/ch-arrow/charrow/internal/kernel"
)

// Encoder compresses. Its zero value is ready for use.
type Encoder struct {
	matcher     kernel.Matcher
	strider     kernel.StrideMatcher
	literals    []byte
	sequences   []sequence
	ofLiterals  literalCoder
	ofSequences sequenceCoder
}

const blockSize = kernel.MatchBlock

// Matches says which repeats to look for. The zero value looks for none.
type Matches struct {
	// Least is the length from which those at any distance count, as kernel.Matcher takes it.
	Least int
	// Stride, in its place, is the one distance to look at. It is at most kernel.MatchBlock.
	Stride int
}

// Append appends a frame of src. Seams are where, in order, bytes of another kind start, which get their own codes.
func (e *Encoder) Append(dst, src []byte, matches Matches, seams ...int) []byte {
	const (
		magic                = 0xfd2fb528
		withSize, oneSegment = 0x80, 0x20
		windowOf4MiB         = (22 - 10) << 3
	)
	dst = binary.LittleEndian.AppendUint32(dst, magic)
	if len(src) <= kernel.MatchWindow {
		dst = append(dst, withSize|oneSegment)
	} else {
		dst = append(dst, withSize, windowOf4MiB)
	}
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(src)))

	e.ofLiterals.forget()
	e.ofLiterals.varied = false
	for start := 0; ; {
		window := start - start%kernel.MatchWindow
		end := blockEnd(start, min(window+kernel.MatchWindow, len(src)), seams)
		literals := src[start:end]
		e.sequences = e.sequences[:0]
		switch {
		case matches.Stride > 0:
			counts := &e.matcher.Counts
			e.sequences, e.literals = e.strider.Find(e.sequences, counts, e.literals, src[:end], start, matches.Stride)
			literals = e.literals
		case matches.Least > 0:
			if start == window {
				e.matcher.Reset(len(src)-window, matches.Least)
			}
			e.sequences, e.literals = e.matcher.Find(e.sequences, e.literals, src[window:end], start-window)
			literals = e.literals
		}
		dst = e.appendBlock(dst, src[start:end], literals, end == len(src))
		if end == len(src) {
			return dst
		}
		start = end
	}
}

func blockEnd(start, limit int, seams []int) int {
	const worthItsCodes = 2 << 10
	end := min(start+blockSize, limit)
	for _, seam := range seams {
		if seam >= start+worthItsCodes && seam < end && seam+worthItsCodes <= limit {
			return seam
		}
	}
	return end
}

func (e *Encoder) appendBlock(dst, block, literals []byte, last bool) []byte {
	const isLast, isCompressed, headerSize = 1, 2 << 1, 3
	start, flags := len(dst), 0
	if last {
		flags = isLast
	}
	dst = e.ofLiterals.append(appendBytesOf(dst, headerSize, 0), literals)
	dst = e.ofSequences.append(dst, e.sequences, &e.matcher.Counts)
	if len(dst)-start-headerSize < len(block) {
		flags |= isCompressed
	} else {
		dst = append(dst[:start+headerSize], block...)
		e.ofLiterals.forget()
	}
	header := flags | (len(dst)-start-headerSize)<<3
	dst[start], dst[start+1], dst[start+2] = byte(header), byte(header>>8), byte(header>>16)
	return dst
}

func appendBytesOf(dst []byte, n int, value uint64) []byte {
	return binary.LittleEndian.AppendUint64(slices.Grow(dst, 8), value)[:len(dst)+n]
}
