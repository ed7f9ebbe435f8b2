package parquetfile

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
	"github.com/stretchr/testify/require"
)

// packedPages returns pages of numbers such as the writer compresses.
func packedPages() map[string][]byte {
	random := rand.New(rand.NewPCG(5, 5))
	indexes, floats := make([]int32, pageRows), make([]float32, 4*pageRows)
	for i := range indexes {
		indexes[i] = int32(min(random.ExpFloat64(), 3))
	}
	for i := range floats {
		floats[i] = float32(random.NormFloat64())
	}
	var w worker
	return map[string][]byte{
		"indexes": bytes.Clone(w.encodeNumbers(indexes, 4)),
		"floats":  arrow.GetBytes(floats),
		"split":   w.encode(&leaf{physical: format.Float}, format.ByteStreamSplit, values{data: arrow.GetBytes(floats)}),
	}
}

func TestZstdReadsFramesWithoutMatches(t *testing.T) {
	decoder, err := zstd.NewReader(nil)
	require.NoError(t, err)
	defer decoder.Close()
	pages := packedPages()
	pages["empty"], pages["short"], pages["constant"] = nil, []byte("abc"), bytes.Repeat([]byte{7}, 64<<10+1)
	for name, page := range pages {
		back, err := decoder.DecodeAll(newEntropyCoder()(nil, page), nil)
		require.NoError(t, err, name)
		require.True(t, bytes.Equal(page, back), name)
	}
}

func BenchmarkWithoutMatches(b *testing.B) {
	for name, page := range packedPages() {
		for coder, compress := range map[string]compressor{"zstd": newCompressor(codec{name: "zstd"}), "ours": newEntropyCoder()} {
			b.Run(name+"/"+coder, func(b *testing.B) {
				b.SetBytes(int64(len(page)))
				var out []byte
				for b.Loop() {
					out = compress(out, page)
				}
				b.ReportMetric(float64(len(out))/float64(len(page)), "ratio")
			})
		}
	}
}
