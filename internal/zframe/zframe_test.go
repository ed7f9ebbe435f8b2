package zframe

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/kernel"
)

// patchwork returns literals and copies, each up to a length, and with so many distinct bytes.
func patchwork(r *rand.Rand, size, literals, copies, distinct int) []byte {
	var out []byte
	for len(out) < size {
		for range 1 + r.IntN(literals) {
			out = append(out, byte(r.IntN(distinct)))
		}
		offset := 1 + r.IntN(min(len(out), 1<<r.IntN(24)))
		for range r.IntN(copies) {
			out = append(out, out[len(out)-offset])
		}
	}
	return out[:size:size]
}

func requireReadsBack(t testing.TB, e *Encoder, decoder *zstd.Decoder, src []byte) (checksum uint32) {
	t.Helper()
	for _, least := range []int{0, 4, 6, 8, 10} {
		frame := e.Append([]byte("x"), src, least)[1:]
		back, err := decoder.DecodeAll(frame, nil)
		require.NoError(t, err, "%d bytes, matches of %d", len(src), least)
		require.True(t, bytes.Equal(src, back), "%d bytes, matches of %d", len(src), least)
		require.LessOrEqual(t, len(frame), len(src)+13+3*len(src)/blockSize)
		checksum = crc32.Update(checksum, crc32.IEEETable, frame)
	}
	return checksum
}

func newDecoder(t testing.TB) *zstd.Decoder {
	t.Helper()
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	require.NoError(t, err)
	t.Cleanup(decoder.Close)
	return decoder
}

func TestZstdReadsOurFrames(t *testing.T) {
	r, decoder, used := rand.New(rand.NewPCG(1, 2)), newDecoder(t), new(Encoder)
	sizes := []int{blockSize - 1, blockSize, blockSize + 1, 3 * blockSize, kernel.MatchWindow + blockSize + 7}
	for size := range 300 {
		sizes = append(sizes, size, r.IntN(1<<r.IntN(18)))
	}
	for _, size := range sizes {
		src := patchwork(r, size, 1<<r.IntN(18), 1<<r.IntN(19), 1<<r.IntN(9))
		require.Equal(t, requireReadsBack(t, new(Encoder), decoder, src), requireReadsBack(t, used, decoder, src),
			"a frame depends on those before")
	}
	requireReadsBack(t, used, decoder, make([]byte, 3*blockSize))
	requireReadsBack(t, used, decoder, patchwork(r, kernel.MatchWindow, 2, 8, 256))
}

func TestTheMostSequencesOfABlock(t *testing.T) {
	src, e := bytes.Repeat([]byte("abcd"), blockSize/4), new(Encoder)
	e.sequences = append(e.sequences, e.matcher.Counts.Add(4, 4, 4, 0))
	for range blockSize/4 - 2 {
		e.sequences = append(e.sequences, e.matcher.Counts.Add(0, 4, 4, 4))
	}
	header := new(Encoder).Append(nil, src, 0)[:9]
	back, err := newDecoder(t).DecodeAll(e.appendBlock(header, src, src[:4], true), nil)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(src, back))
}

func FuzzFrames(f *testing.F) {
	f.Add(patchwork(rand.New(rand.NewPCG(1, 2)), 2000, 20, 40, 16))
	e, decoder := new(Encoder), newDecoder(f)
	f.Fuzz(func(t *testing.T, src []byte) { requireReadsBack(t, e, decoder, src) })
}

func BenchmarkAgainstTheLibrary(b *testing.B) {
	r, pages := rand.New(rand.NewPCG(1, 2)), map[string][]byte{}
	for range 50000 {
		pages["digits"] = fmt.Append(pages["digits"], r.Uint64())
		pages["lines"] = fmt.Appendf(pages["lines"], "GET /items/%d took %d ms", r.IntN(5000), r.IntN(900))
	}
	library, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
		zstd.WithAllLitEntropyCompression(true))
	require.NoError(b, err)
	e := new(Encoder)
	for name, page := range pages {
		for way, compress := range map[string]func(dst []byte) []byte{
			"library": func(dst []byte) []byte { return library.EncodeAll(page, dst) },
			"none":    func(dst []byte) []byte { return e.Append(dst, page, 0) },
			"long":    func(dst []byte) []byte { return e.Append(dst, page, 8) },
		} {
			b.Run(name+"/"+way, func(b *testing.B) {
				b.SetBytes(int64(len(page)))
				var out []byte
				for b.Loop() {
					out = compress(out[:0])
				}
				b.ReportMetric(float64(len(out))/float64(len(page)), "ratio")
			})
		}
	}
}
