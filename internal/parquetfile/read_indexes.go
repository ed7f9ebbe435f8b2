package parquetfile

import (
	"encoding/binary"
	"math"

	"github.com/parquet-go/bitpack"

	"github.com/ch-arrow/charrow/internal/kernel"
)

// indexRuns is the dictionary indexes of a page. They are decoded a batch at a time, as they take up to 32 times
// the memory then. Each run has a header, whose lowest bit tells its kind. With a width of 2 bits:
//
//	0x0a 0x03         5 times the index 3
//	0x03 0xe4 0x00    1 group of eight packed ones: 0 1 2 3 0 0 0 0
type indexRuns struct {
	data    []byte // from the current group on, or else from the next run
	width   int
	entries int // of the dictionary

	left     int // of the current run
	isPacked bool
	repeated int32
	used     int // of the current group
}

func newIndexRuns(data []byte, entries int) (*indexRuns, error) {
	if len(data) == 0 || data[0] > 32 {
		return nil, errPage
	}
	r := &indexRuns{data: data[1:], width: int(data[0]), entries: entries}
	if r.width == 0 { // some writers leave out the runs of a dictionary with one entry
		r.left = math.MaxInt32
	}
	return r, nil
}

// read fills dst with the next indexes.
func (r *indexRuns) read(dst []int32) error {
	for rest := dst; len(rest) > 0; {
		if r.left == 0 && !r.startRun() {
			return errPage
		}
		n := min(r.left, len(rest))
		if r.isPacked {
			n = r.unpack(rest[:n])
		} else {
			repeat(rest, n, r.repeated)
		}
		if n == 0 && r.left > 0 {
			return errPage
		}
		r.left, rest = r.left-n, rest[n:]
	}
	if len(dst) > 0 && uint64(kernel.Max(kernel.View[uint32](dst))) >= uint64(r.entries) {
		return errPage
	}
	return nil
}

func (r *indexRuns) startRun() bool {
	header, size := binary.Uvarint(r.data)
	if size <= 0 {
		return false
	}
	count := min(header>>1, math.MaxInt32) // no page has more
	r.data, r.isPacked = r.data[size:], header&1 != 0
	if r.isPacked {
		r.left = int(min(8*count, math.MaxInt32))
		return true
	}
	size = (r.width + 7) / 8
	if size > len(r.data) {
		return false
	}
	r.left, r.repeated = int(count), 0
	for i, b := range r.data[:size] {
		r.repeated |= int32(b) << (8 * i)
	}
	r.data = r.data[size:]
	return true
}

// repeat sets the first n of dst, and may overwrite the next few.
func repeat(dst []int32, n int, v int32) {
	i := 0
	for eight := [8]int32{v, v, v, v, v, v, v, v}; i < n && i+8 <= len(dst); i += 8 {
		*(*[8]int32)(dst[i:]) = eight
	}
	for ; i < n; i++ {
		dst[i] = v
	}
}

// unpack decodes whole groups, or else a part of one. It returns how many indexes that gave, or 0 if data ends early.
func (r *indexRuns) unpack(dst []int32) int {
	if size := len(dst) / 8 * r.width; r.used == 0 && size > 0 && size+bitpack.PaddingInt32 <= cap(r.data) &&
		size <= len(r.data) {
		bitpack.Unpack(dst[:len(dst)&^7], r.data[:size+bitpack.PaddingInt32], uint(r.width))
		r.data = r.data[size:]
		return len(dst) &^ 7
	}
	var padded [32 + bitpack.PaddingInt32]byte
	var group [8]int32
	size := copy(padded[:r.width], r.data)
	bitpack.Unpack(group[:], padded[:], uint(r.width))
	n := copy(dst, group[r.used:])
	r.used += n
	if r.used*r.width > 8*size {
		return 0
	}
	if r.used == len(group) {
		r.data, r.used = r.data[size:], 0
	}
	return n
}
