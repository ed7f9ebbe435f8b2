//go:build !purego

package kernel

import (
	"math/rand/v2"

	"golang.org/x/sys/cpu"
)

// HasBMI reports whether the processor has AVX2 and the instructions for bits that came with it.
var HasBMI = hasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2

// laneSeeds start the four lanes of the hash.
//
//nolint:unused // the assembly reads it
var laneSeeds = func() (seeds [8]uint64) {
	for i := range seeds {
		seeds[i] = rand.Uint64()
	}
	return seeds
}()

// prefixMasks has, from 64-n on, a mask of 64 bytes that keeps the first n.
//
//nolint:unused // the assembly reads it
var prefixMasks = func() (masks [128]byte) {
	Fill(masks[:64], 0xff)
	return masks
}()

func lookUp[K uint32 | uint64](d *Dictionary, p *probe, numbers []int32, keys []K) (misses int) {
	switch {
	case !HasBMI:
		return lookUpGo(d, p, numbers, keys)
	case Size[K]() == 4:
		return lookUp32(d, p, numbers, View[byte](keys[:len(numbers)]))
	}
	return lookUp64(d, p, numbers, View[byte](keys[:len(numbers)]))
}

func shortKeys(p *probe, data []byte, offsets []int32) (count int) {
	if !HasBMI || int(offsets[len(offsets)-1])+8 > len(data) {
		return shortKeysGo(p, data, offsets)
	}
	return shortKeysBMI(p, data, offsets)
}

func hashKeys(d *Dictionary, p *probe, long []uint8, data []byte, offsets []int32) {
	if !HasBMI || !cpu.X86.HasAES {
		hashKeysGo(p, long, data, offsets)
		return
	}
	hashKeysAES(p, long, data[:max(len(data), int(offsets[len(offsets)-1]))], offsets, d)
}

func countEqual(p *probe, long []uint8, data []byte, offsets []int32, known []byte) int {
	if !HasBMI {
		return countEqualGo(p, long, data, offsets, known)
	}
	return countEqualAVX2(p, long, data, offsets, known)
}

// The batch has at least one value for these three.

//go:noescape
func lookUp32(d *Dictionary, p *probe, numbers []int32, keys []byte) (misses int)

//go:noescape
func lookUp64(d *Dictionary, p *probe, numbers []int32, keys []byte) (misses int)

//go:noescape
func shortKeysBMI(p *probe, data []byte, offsets []int32) (count int)

//go:noescape
func hashKeysAES(p *probe, long []uint8, data []byte, offsets []int32, d *Dictionary)

//go:noescape
func countEqualAVX2(p *probe, long []uint8, data []byte, offsets []int32, known []byte) (count int)

// prefetch starts loading what the entries of the long strings name.
//
//go:noescape
func prefetch(p *probe, long []uint8, known []byte)
