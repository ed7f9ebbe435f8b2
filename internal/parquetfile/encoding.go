package parquetfile

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/bytestreamsplit"
	"github.com/parquet-go/parquet-go/encoding/delta"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/format"

	"github.com/ch-arrow/charrow/internal/kernel"
)

// candidates returns the encodings to try besides a dictionary, the cheapest first. By default they are those
// that pyarrow, DuckDB, polars, ClickHouse and Spark all read.
func (c Config) candidates(physical format.Type) []format.Encoding {
	switch {
	case c.portable():
	case physical == format.Int32 || physical == format.Int64:
		return []format.Encoding{format.DeltaBinaryPacked, format.Plain}
	case physical == format.ByteArray:
		return []format.Encoding{format.DeltaLengthByteArray, format.DeltaByteArray}
	case (physical == format.Float || physical == format.Double) && c.SplitFloats:
		return []format.Encoding{format.ByteStreamSplit, format.Plain}
	}
	return []format.Encoding{format.Plain}
}

// encode returns the bytes of v, which last until the next call.
// The encoders fail only on sizes that do not occur here.
func (w *worker) encode(l *leaf, encoding format.Encoding, v values) []byte {
	dst := w.encoded[:0]
	switch {
	case l.physical == format.Boolean:
		dst = kernel.WithLen(dst, (v.n+7)/8)
		kernel.Pack(dst, v.data, false)
	case encoding == format.Plain && v.offsets == nil:
		return v.data
	case encoding == format.Plain:
		dst = appendPlain(dst, v)
	case encoding == format.DeltaLengthByteArray:
		dst, _ = (&delta.LengthByteArrayEncoding{}).EncodeByteArray(dst, v.data, kernel.View[uint32](v.offsets))
	case encoding == format.DeltaByteArray:
		dst, _ = (&delta.ByteArrayEncoding{}).EncodeByteArray(dst, v.data, kernel.View[uint32](v.offsets))
	case l.physical == format.Int32:
		dst, _ = (&delta.BinaryPackedEncoding{}).EncodeInt32(dst, kernel.View[int32](v.data))
	case l.physical == format.Int64:
		dst, _ = (&delta.BinaryPackedEncoding{}).EncodeInt64(dst, kernel.View[int64](v.data))
	case l.physical == format.Float:
		dst, _ = (&bytestreamsplit.Encoding{}).EncodeFloat(dst, kernel.View[float32](v.data))
	default:
		dst, _ = (&bytestreamsplit.Encoding{}).EncodeDouble(dst, kernel.View[float64](v.data))
	}
	w.encoded = dst
	return dst
}

func appendPlain(dst []byte, strings values) []byte {
	dst = slices.Grow(dst, 4*strings.n+len(strings.bytes()))
	for i := range strings.n {
		value := strings.at(i)
		dst = append(binary.LittleEndian.AppendUint32(dst, uint32(len(value))), value...)
	}
	return dst
}

// encodeNumbers returns the bytes of indexes into a dictionary of the given size.
func (w *worker) encodeNumbers(numbers []int32, entries int) []byte {
	width := indexWidth(entries)
	w.narrow, _ = (&rle.Encoding{BitWidth: width}).EncodeInt32(w.narrow, numbers)
	w.encoded = append(append(w.encoded[:0], byte(width)), w.narrow...)
	return w.encoded
}

func indexWidth(entries int) int { return bits.Len(uint(max(entries-1, 1))) }
