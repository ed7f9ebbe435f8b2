package parquetfile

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

// codec is how pages are compressed.
type codec struct {
	name  string
	level int // 0 for the default
}

var codecs = map[string]struct {
	id       format.CompressionCodec
	maxLevel int
}{
	"zstd":    {format.Zstd, 22},
	"snappy":  {format.Snappy, 0},
	"lz4_raw": {format.Lz4Raw, 0},
	"gzip":    {format.Gzip, 9},
	"none":    {format.Uncompressed, 0},
}

func (c codec) id() format.CompressionCodec { return codecs[c.name].id }

func (c codec) check() error {
	info, known := codecs[c.name]
	switch {
	case !known:
		return fmt.Errorf("unknown compression %q; use zstd, snappy, lz4_raw, gzip or none", c.name)
	case c.level != 0 && info.maxLevel == 0:
		return fmt.Errorf("the compression %s has no levels", c.name)
	case c.level < 0 || c.level > info.maxLevel:
		return fmt.Errorf("the levels of %s are 1 to %d", c.name, info.maxLevel)
	}
	return nil
}

// memory returns about what the compressors of one worker take.
func (c codec) memory() int {
	switch {
	case c.id() != format.Zstd || c.adapts():
		return 2 << 20
	case c.level < 6:
		return 8 << 20
	case c.level < 10:
		return 12 << 20
	}
	return 48 << 20
}

// compressor overwrites dst with the compressed src.
type compressor func(dst, src []byte) []byte

// newCompressor ignores errors that checked options, ample room and writes to memory rule out.
func newCompressor(c codec) compressor {
	level := cmp.Or(c.level, 1)
	switch c.id() {
	case format.Zstd:
		encoder, _ := zstd.NewWriter(nil,
			zstd.WithEncoderLevel(zstd.EncoderLevelFromZstd(level)), zstd.WithEncoderConcurrency(1),
			zstd.WithEncoderCRC(false), zstd.WithAllLitEntropyCompression(true),
			zstd.WithWindowSize(2*pageBytes), zstd.WithZeroFrames(true))
		return func(dst, src []byte) []byte { return encoder.EncodeAll(src, dst[:0]) }
	case format.Snappy:
		return func(dst, src []byte) []byte { return s2.EncodeSnappy(dst[:cap(dst)], src) }
	case format.Lz4Raw:
		encoder := new(lz4.Compressor)
		return func(dst, src []byte) []byte {
			dst = slices.Grow(dst[:0], lz4.CompressBlockBound(len(src)))
			n, _ := encoder.CompressBlock(src, dst[:cap(dst)])
			return dst[:n]
		}
	case format.Gzip:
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
