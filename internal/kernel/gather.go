package kernel

import (
	"encoding/binary"
)

// MeasureStrings finds the strings at the given indexes, for CopyStrings: it sets where each starts, and ends to
// their running size, which it also returns unwrapped. The index -1 is for an empty string.
func MeasureStrings(starts, ends, offsets, indexes []int32) (size int64) {
	starts, ends = starts[:len(indexes)], ends[:len(indexes)]
	if allBelow(indexes, len(offsets)-1) {
		return measureStrings(starts, ends, offsets, indexes)
	}
	for i, index := range indexes {
		start, end := offsets[max(index, 0)], offsets[index+1]
		size += int64(end - start)
		starts[i], ends[i] = start, int32(size)
	}
	return size
}

func measureStrings(starts, ends, offsets, indexes []int32) (size int64) {
	starts, ends, following := starts[:len(indexes)], ends[:len(indexes)], offsets[1:]
	for i, index := range indexes {
		start := nth(offsets, index)
		size += int64(nth(following, index) - start)
		starts[i], ends[i] = start, int32(size)
	}
	return size
}

// MeasurePrefixed is MeasureStrings for strings that follow one another in src, each behind a length of four bytes.
// It reports whether src holds that many.
func MeasurePrefixed(starts, ends []int32, src []byte) bool {
	ends = ends[:len(starts)]
	read, size := uint64(0), uint64(0)
	for i := range starts {
		if read+4 > uint64(len(src)) {
			return false
		}
		length := uint64(binary.LittleEndian.Uint32(at[[4]byte](src, int(read))[:]))
		size += length
		starts[i], ends[i] = int32(read+4), int32(size)
		read += 4 + length
	}
	return read <= uint64(len(src))
}

// ClearUnset zeroes each value of data whose bit is not set.
func ClearUnset(data []byte, width int, bitmap []byte) {
	switch width {
	case 1:
		FillUnset(data, bitmap, 0)
	case 2:
		FillUnset(View[uint16](data), bitmap, 0)
	case 4:
		FillUnset(View[uint32](data), bitmap, 0)
	case 8:
		FillUnset(View[uint64](data), bitmap, 0)
	case 16:
		FillUnset(View[Bytes16](data), bitmap, Bytes16{})
	default:
		for i := range len(data) / width {
			if bitmap[i/8]>>(i%8)&1 == 0 {
				clear(data[i*width:][:width])
			}
		}
	}
}
