package parquetfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/ch-arrow/charrow/internal/kernel"
)

// order is how the values of a leaf sort.
type order uint8

const (
	signedOrder order = iota
	unsignedOrder
	floatOrder
	byteOrder
	decimalOrder // big-endian two's complement
)

// bounds enclose the values of a page. They are nil if it has none.
type bounds struct {
	min, max []byte
	// unknown is set for a NaN, which readers sort in different ways, and for values too long to bound.
	unknown bool
	nans    int
}

const (
	maxStringBound = 64
	maxFixedBound  = 256
)

func (l *leaf) boundsOf(v values) bounds {
	switch {
	case v.n == 0:
		return bounds{}
	case v.offsets != nil:
		var b kernel.Bounds
		b.AddAll(v.data, v.offsets)
		return stringBounds(b)
	case l.physical == format.Boolean:
		allTrue := bytes.IndexByte(v.data, 0) < 0
		anyTrue := slices.ContainsFunc(v.data, func(b byte) bool { return b != 0 })
		return bounds{min: []byte{boolByte(allTrue)}, max: []byte{boolByte(anyTrue)}}
	case l.order == decimalOrder:
		return decimalBounds(v.data, l.width)
	case l.physical == format.FixedLenByteArray:
		return l.fixedBounds(v)
	case l.width == 4:
		return numberBounds[int32, uint32, float32](v.data, l.order)
	}
	return numberBounds[int64, uint64, float64](v.data, l.order)
}

func boolByte(b bool) byte {
	if b {
		return 1
	}
	return 0
}

func bytesOf[T kernel.Number](v T) []byte { return kernel.View[byte]([]T{v}) }

func numberBounds[S int32 | int64, U uint32 | uint64, F float32 | float64](data []byte, o order) bounds {
	if o == unsignedOrder {
		return bounds{min: bytesOf(kernel.Min(kernel.View[U](data))), max: bytesOf(kernel.Max(kernel.View[U](data)))}
	}
	low, high := kernel.Min(kernel.View[S](data)), kernel.Max(kernel.View[S](data))
	if o == signedOrder {
		return bounds{min: bytesOf(low), max: bytesOf(high)}
	}
	// As integers, positive floats keep their order and negative ones reverse it. A NaN lies beyond the infinities.
	if high < 0 {
		high = low
	}
	if low < 0 {
		low = S(kernel.Max(kernel.View[U](data)))
	}
	least, greatest := kernel.View[F]([]S{low})[0], kernel.View[F]([]S{high})[0]
	if least == 0 {
		least = F(math.Copysign(0, -1))
	}
	if greatest == 0 {
		greatest = 0
	}
	b := bounds{min: bytesOf(least), max: bytesOf(greatest)}
	b.unknown = math.IsNaN(float64(least)) || math.IsNaN(float64(greatest))
	if b.unknown {
		b.nans = countNaNs(kernel.View[F](data))
	}
	return b
}

func countNaNs[F float32 | float64](values []F) (n int) {
	for _, value := range values {
		if math.IsNaN(float64(value)) {
			n++
		}
	}
	return n
}

func (l *leaf) fixedBounds(v values) bounds {
	if l.width > maxFixedBound {
		return bounds{unknown: true}
	}
	var b kernel.Bounds
	b.AddFixed(v.data, l.width)
	b.Detach()
	return bounds{min: b.Min, max: b.Max}
}

// decimalBounds takes values of 9 to 16 bytes, and compares their first 8 and then their last 8, which may overlap.
func decimalBounds(data []byte, width int) bounds {
	words := func(at int) (high int64, low uint64) {
		value := data[at : at+width]
		return int64(binary.BigEndian.Uint64(value)), binary.BigEndian.Uint64(value[width-8:])
	}
	least, greatest := 0, 0
	leastHigh, leastLow := words(0)
	greatestHigh, greatestLow := leastHigh, leastLow
	for at := width; at < len(data); at += width {
		high, low := words(at)
		if high > greatestHigh || high == greatestHigh && low > greatestLow {
			greatest, greatestHigh, greatestLow = at, high, low
		} else if high < leastHigh || high == leastHigh && low < leastLow {
			least, leastHigh, leastLow = at, high, low
		}
	}
	return bounds{min: slices.Clone(data[least:][:width]), max: slices.Clone(data[greatest:][:width])}
}

// stringBounds shortens long bounds, and keeps text valid in doing so.
func stringBounds(b kernel.Bounds) bounds {
	if b.Min == nil {
		return bounds{}
	}
	out := bounds{min: append([]byte{}, shortened(b.Min)...), max: append([]byte{}, shortened(b.Max)...)}
	if len(out.max) < len(b.Max) {
		out.max = successor(out.max)
		out.unknown = out.max == nil
	}
	return out
}

func shortened(value []byte) []byte {
	if len(value) <= maxStringBound {
		return value
	}
	end := maxStringBound
	for end > maxStringBound-utf8.UTFMax && !utf8.RuneStart(value[end]) {
		end--
	}
	return value[:end]
}

// successor returns a string above all that start with prefix, or nil if there is none.
func successor(prefix []byte) []byte {
	text := utf8.Valid(prefix)
	for len(prefix) > 0 {
		last, size := rune(prefix[len(prefix)-1]), 1
		if text {
			last, size = utf8.DecodeLastRune(prefix)
		}
		prefix = prefix[:len(prefix)-size]
		switch {
		case text && utf8.ValidRune(last+1):
			return utf8.AppendRune(prefix, last+1)
		case !text && last < math.MaxUint8:
			return append(prefix, byte(last+1))
		}
	}
	return nil
}

func (l *leaf) compare(a, b []byte) int {
	switch {
	case l.order == decimalOrder && a[0]>>7 != b[0]>>7:
		return cmp.Compare(int8(a[0]), int8(b[0]))
	case l.order >= byteOrder:
		return bytes.Compare(a, b)
	case l.width == 4:
		return compareNumbers[int32, uint32, float32](a, b, l.order)
	}
	return compareNumbers[int64, uint64, float64](a, b, l.order)
}

func compareNumbers[S, U, F kernel.Number](a, b []byte, o order) int {
	switch o {
	case signedOrder:
		return cmp.Compare(kernel.View[S](a)[0], kernel.View[S](b)[0])
	case unsignedOrder:
		return cmp.Compare(kernel.View[U](a)[0], kernel.View[U](b)[0])
	}
	return cmp.Compare(kernel.View[F](a)[0], kernel.View[F](b)[0])
}

// statistics returns those of a chunk and its page index, which is nil if a page's bounds are unknown.
func (c *chunk) statistics() (format.Statistics, *format.ColumnIndex) {
	var stats format.Statistics
	index := &format.ColumnIndex{}
	var mins, maxes [][]byte
	known := true
	for _, p := range c.pages {
		stats.NullCount += int64(p.nulls)
		known = known && !p.bounds.unknown
		if c.leaf.order == floatOrder {
			stats.NaNCount = thrift.New(stats.NaNCount.V + int64(p.bounds.nans))
			index.NaNCounts = append(index.NaNCounts, int64(p.bounds.nans))
		}
		index.NullPages = append(index.NullPages, p.bounds.min == nil)
		index.NullCounts = append(index.NullCounts, int64(p.nulls))
		index.MinValues, index.MaxValues = append(index.MinValues, p.bounds.min), append(index.MaxValues, p.bounds.max)
		if p.bounds.min != nil {
			mins, maxes = append(mins, p.bounds.min), append(maxes, p.bounds.max)
		}
	}
	if !known {
		return stats, nil
	}
	if len(mins) > 0 {
		stats.MinValue, stats.MaxValue = slices.MinFunc(mins, c.leaf.compare), slices.MaxFunc(maxes, c.leaf.compare)
	}
	sorted := func(compare func(a, b []byte) int) bool {
		return slices.IsSortedFunc(mins, compare) && slices.IsSortedFunc(maxes, compare)
	}
	if sorted(c.leaf.compare) {
		index.BoundaryOrder = format.Ascending
	} else if sorted(func(a, b []byte) int { return c.leaf.compare(b, a) }) {
		index.BoundaryOrder = format.Descending
	}
	return stats, index
}
