package parquetfile

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/klauspost/compress"
	"github.com/klauspost/compress/huff0"
)

// newEntropyCoder returns a compressor to zstd frames (RFC 8878) that have Huffman codes but no matches.
// In packed numbers zstd seldom finds a match worth having, and it has no setting that stops the search.
//
// On a page of byte-stream-split floats this runs at 2,800 MB/s against zstd's 700, and is 2% smaller
// (BenchmarkWithoutMatches, on one core of an AMD EPYC). That takes a table of vectors from 0.35 to 0.20 s.
// On other pages the two are about level, and a table of metrics gains 7%.
//
//	frame  magic, descriptor, size, blocks
//	block  3 bytes of last, type and size; then its bytes, one byte to repeat, or coded literals and no sequences
func newEntropyCoder() compressor {
	const (
		frameMagic                = 0xfd2fb528
		oneSegmentWithSize        = 0xa0
		raw, repeated, compressed = 0 << 1, 1 << 1, 2 << 1 // types of block
		fourStreams               = 2 | 3<<2               // literals with a table of their own, and sizes of 18 bits
		blockSize, leastCoded     = 64 << 10, 64
		nearlyRandom              = 0.985
	)
	scratch := &huff0.Scratch{Reuse: huff0.ReusePolicyNone, WantLogLess: 6}
	return func(dst, src []byte) []byte {
		dst = binary.LittleEndian.AppendUint32(dst[:0], frameMagic)
		dst = binary.LittleEndian.AppendUint32(append(dst, oneSegmentWithSize), uint32(len(src)))
		for last := 0; last == 0; {
			block := src[:min(len(src), blockSize)]
			src = src[len(block):]
			if len(src) == 0 {
				last = 1
			}
			coded, err := []byte(nil), huff0.ErrIncompressible
			if len(block) >= leastCoded && entropyOf(block) < nearlyRandom {
				coded, _, err = huff0.Compress4X(block, scratch)
			}
			switch size := 5 + len(coded) + 1; {
			case errors.Is(err, huff0.ErrUseRLE):
				dst = append(appendBytesOf(dst, 3, uint64(last|repeated|len(block)<<3)), block[0])
			case err != nil || size >= len(block):
				dst = append(appendBytesOf(dst, 3, uint64(last|raw|len(block)<<3)), block...)
			default:
				dst = appendBytesOf(dst, 3, uint64(last|compressed|size<<3))
				dst = appendBytesOf(dst, 5, fourStreams|uint64(len(block))<<4|uint64(len(coded))<<22)
				dst = append(append(dst, coded...), 0) // no sequences
			}
		}
		return dst
	}
}

func appendBytesOf(dst []byte, n int, value uint64) []byte {
	return binary.LittleEndian.AppendUint64(slices.Grow(dst, 8), value)[:len(dst)+n]
}

// entropyOf returns about what share of its size data would have in ideal codes, going by a sample.
func entropyOf(data []byte) float64 {
	const pieces, pieceSize = 16, 256
	var sample [pieces * pieceSize]byte
	if len(data) > len(sample) {
		for i := range pieces {
			copy(sample[i*pieceSize:][:pieceSize], data[i*(len(data)/pieces):])
		}
		data = sample[:]
	}
	return float64(compress.ShannonEntropyBits(data)) / float64(8*max(len(data), 1))
}
