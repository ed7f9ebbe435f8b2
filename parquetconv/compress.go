package parquetconv

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
)

// Compression is a codec for pages.
type Compression string

// The codecs.
const (
	Zstd   Compression = "zstd"
	Snappy Compression = "snappy"
	LZ4Raw Compression = "lz4_raw"
	Gzip   Compression = "gzip"
	None   Compression = "none"
)

var codecs = map[Compression]struct {
	id       format.CompressionCodec
	maxLevel int
}{
	Zstd: {format.Zstd, 22}, Snappy: {format.Snappy, 0}, LZ4Raw: {format.Lz4Raw, 0}, Gzip: {format.Gzip, 9}, None: {format.Uncompressed, 0},
}

func (c Compression) check(level int) error {
	info, known := codecs[c]
	switch {
	case !known:
		return fmt.Errorf("unknown compression %q; use zstd, snappy, lz4_raw, gzip or none", c)
	case level != 0 && info.maxLevel == 0:
		return fmt.Errorf("the compression %s has no levels", c)
	case level < 0 || level > info.maxLevel:
		return fmt.Errorf("the levels of %s are 1 to %d", c, info.maxLevel)
	}
	return nil
}

// compressor overwrites dst with the compressed src.
type compressor func(dst, src []byte) []byte

// newCompressor ignores errors that checked options, ample room and writes to memory rule out.
func newCompressor(c Compression, level int) compressor {
	level = cmp.Or(level, 1)
	switch c {
	case Zstd:
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.EncoderLevelFromZstd(level)), zstd.WithEncoderConcurrency(1),
			zstd.WithEncoderCRC(false), zstd.WithAllLitEntropyCompression(true), zstd.WithWindowSize(2*pageBytes), zstd.WithZeroFrames(true))
		return func(dst, src []byte) []byte { return encoder.EncodeAll(src, dst[:0]) }
	case Snappy:
		return func(dst, src []byte) []byte { return s2.EncodeSnappy(dst[:cap(dst)], src) }
	case LZ4Raw:
		encoder := new(lz4.Compressor)
		return func(dst, src []byte) []byte {
			dst = slices.Grow(dst[:0], lz4.CompressBlockBound(len(src)))
			n, _ := encoder.CompressBlock(src, dst[:cap(dst)])
			return dst[:n]
		}
	case Gzip:
		encoder, _ := gzip.NewWriterLevel(nil, level)
		return func(dst, src []byte) []byte {
			out := bytes.NewBuffer(dst[:0])
			encoder.Reset(out)
			_, _ = encoder.Write(src)
			_ = encoder.Close()
			return out.Bytes()
		}
	}
	return func(dst, src []byte) []byte { return append(dst[:0], src...) }
}
