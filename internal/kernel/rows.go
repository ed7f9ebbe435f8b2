package kernel

import "encoding/binary"

// Strided is one column of a row-major matrix of positions.
type Strided struct {
	Positions []int32
	Stride    int
}

// GatherAt copies a value of the given width from offset bytes past each position in src.
// Like the other functions on positions, it trusts them to leave Slack bytes of src after each value.
func GatherAt(dst, src []byte, where Strided, offset, width int) {
	src = src[offset:]
	switch width {
	case 1:
		gatherAt(dst, src, where)
	case 2:
		gatherAt(View[uint16](dst), src, where)
	case 4:
		gatherAt(View[uint32](dst), src, where)
	case 8:
		gatherAt(View[uint64](dst), src, where)
	case 16:
		gatherAt(View[Bytes16](dst), src, where)
	default:
		for i := range len(dst) / width {
			copy(dst[i*width:][:width], src[where.Positions[i*where.Stride]:])
		}
	}
}

func gatherAt[T any](dst []T, src []byte, where Strided) {
	positions, next, step := View[byte](where.Positions), 0, 4*where.Stride
	for i := range dst {
		dst[i] = *at[T](src, int(*at[int32](positions, next)))
		next += step
	}
}

// ClearMasked zeroes each value of data whose byte in mask is not zero.
func ClearMasked(data, mask []byte, width int) {
	if highest(mask, 1, 0, 0) == 0 {
		return
	}
	switch width {
	case 1:
		clearMasked(data, mask)
	case 2:
		clearMasked(View[uint16](data), mask)
	case 4:
		clearMasked(View[uint32](data), mask)
	case 8:
		clearMasked(View[uint64](data), mask)
	default:
		for i, null := range mask {
			if null != 0 {
				clear(data[i*width:][:width])
			}
		}
	}
}

func clearMasked[T integer](values []T, mask []byte) {
	for i, null := range mask[:len(values)] {
		values[i] &= T((int(null) - 1) >> 8)
	}
}

// MeasureAt finds the strings at the positions in src, behind a null flag if mask is not nil.
// It sets where each starts, and offsets[1:] to their ends from offsets[0].
func MeasureAt(starts, offsets []int32, src []byte, where Strided, mask []byte) {
	positions, next, step := View[byte](where.Positions), 0, 4*where.Stride
	end, ends := offsets[0], offsets[1:][:len(starts)]
	for i := range starts {
		p, present := int(*at[int32](positions, next)), -1
		next += step
		if mask != nil {
			p, present = p+1, (int(mask[i])-1)>>8
		}
		size, prefix := int(*at[byte](src, p))&present, 1
		if size >= 0x80 {
			long, n := binary.Uvarint(src[p:])
			size, prefix = int(long), n
		}
		end += int32(size)
		starts[i], ends[i] = int32(p+prefix), end
	}
}

// Scatter copies values of the given width to every stride bytes of dst.
func Scatter(dst, src []byte, width, stride int) {
	if n := len(src) / width; n > 0 {
		_ = dst[(n-1)*stride+width-1]
	}
	switch width {
	case 1:
		scatter(dst, src, stride)
	case 2:
		scatter(dst, View[uint16](src), stride)
	case 4:
		scatter(dst, View[uint32](src), stride)
	case 8:
		scatter(dst, View[uint64](src), stride)
	case 16:
		scatter(dst, View[Bytes16](src), stride)
	default:
		for i := range len(src) / width {
			copy(dst[i*stride:], src[i*width:][:width])
		}
	}
}

func scatter[T any](dst []byte, src []T, stride int) {
	to := 0
	for _, v := range src {
		*at[T](dst, to) = v
		to += stride
	}
}

// Cell is one part of each of some RowBinary rows: a head of up to 7 bytes, and then a range of Data.
type Cell struct {
	Data  []byte
	Parts []Part
	// Narrow is the size up to which 32 bytes are copied, and not Slack.
	// It is 32, or -1 where that guess would often be wrong.
	Narrow int
}

// Part is the bytes of one Cell in one row.
type Part struct {
	Head        uint64 // with its size in the top byte
	Start, Size uint32
}

// Head returns the head of a number of variable length below 2^42.
func Head(n uint64) uint64 {
	if n < 0x80 {
		return n | 1<<56
	}
	return longHead(n)
}

func longHead(n uint64) uint64 {
	var head [binary.MaxVarintLen64]byte
	head[7] = byte(binary.PutUvarint(head[:], n))
	return binary.LittleEndian.Uint64(head[:])
}

func interleaveGo(dst []byte, ends []uint32, cells []Cell) {
	to := 0
	for row := range ends {
		for i := range cells {
			cell := &cells[i]
			part := &cell.Parts[row]
			from, size := int(part.Start), int(part.Size)
			*at[uint64](dst, to) = part.Head
			to += int(part.Head >> 56)
			if size > Slack || from+Slack > cap(cell.Data) {
				to += copy(dst[to:], cell.Data[from:from+size])
				continue
			}
			d, s := at[[4]Bytes32](dst, to), at[[4]Bytes32](cell.Data, from)
			d[0] = s[0]
			if size > cell.Narrow {
				d[1], d[2], d[3] = s[1], s[2], s[3]
			}
			to += size
		}
		ends[row] = uint32(to)
	}
}
