package zframe

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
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
	all := []Matches{{}, {Least: 4}, {Least: 6}, {Least: 8}, {Least: 10}, {Stride: 4}, {Stride: 1 + len(src)%70}}
	for _, matches := range all {
		frame := e.Append([]byte("x"), src, matches, len(src)/7, len(src)/3)[1:]
		back, err := decoder.DecodeAll(frame, nil)
		require.NoError(t, err, "%d bytes, %+v", len(src), matches)
		require.True(t, bytes.Equal(src, back), "%d bytes, %+v", len(src), matches)
		require.LessOrEqual(t, len(frame), len(src)+13+3*(len(src)/blockSize+3))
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

func TestNumbersShrinkByTheirStride(t *testing.T) {
	r, decoder, e := rand.New(rand.NewPCG(1, 2)), newDecoder(t), new(Encoder)
	for width := 4; width <= 32; width++ {
		const count = 20000
		src := make([]byte, count*width+r.IntN(width))
		for i := range count {
			src[i*width] = byte(r.IntN(256))
		}
		frame := e.Append(nil, src, Matches{Stride: width})
		back, err := decoder.DecodeAll(frame, nil)
		require.NoError(t, err)
		require.True(t, bytes.Equal(src, back))
		assert.Less(t, len(frame), count*11/10)
	}
}

// drawn returns bytes that each occur about as often as their weight says.
func drawn(r *rand.Rand, size int, weights ...int) []byte {
	var urn []byte
	for b, n := range weights {
		urn = append(urn, bytes.Repeat([]byte{byte(b)}, n)...)
	}
	out := make([]byte, size)
	for i := range out {
		out[i] = urn[r.IntN(len(urn))]
	}
	return out
}

// lopsided returns up to 256 weights, some of them 0 and some far larger than others.
func lopsided(r *rand.Rand) []int {
	weights, most := make([]int, 2+r.IntN(255)), 1+r.IntN(12)
	for i := range weights {
		weights[i] = 1 << r.IntN(most) * min(r.IntN(most+1), 1)
	}
	weights[r.IntN(len(weights))]++
	return weights
}

func TestZstdReadsOurCodes(t *testing.T) {
	r, decoder, e := rand.New(rand.NewPCG(1, 2)), newDecoder(t), new(Encoder)
	for range 200 {
		requireReadsBack(t, e, decoder, drawn(r, r.IntN(1<<r.IntN(16)), lopsided(r)...))
	}
	fibonacci := []int{1, 1}
	for n := 2; n < 24; n++ { // for which Huffman's tree is deepest
		fibonacci = append(fibonacci, fibonacci[n-1]+fibonacci[n-2])
	}
	requireReadsBack(t, e, decoder, drawn(r, blockSize, fibonacci...))
	requireReadsBack(t, e, decoder, drawn(r, blockSize, append(slices.Repeat([]int{1}, 192), 64)...))
}

func TestASeamGivesEachSideItsOwnCode(t *testing.T) {
	r, e := rand.New(rand.NewPCG(1, 2)), new(Encoder)
	const half = 40_000
	src := slices.Concat(drawn(r, half, 1, 1), drawn(r, half, 0, 0, 1, 1))
	assert.InDelta(t, len(src)*2/8, len(e.Append(nil, src, Matches{})), 200)
	assert.InDelta(t, len(src)/8, len(e.Append(nil, src, Matches{}, half)), 200)
}

func TestABlockUsesTheCodeBeforeItOnlyIfThatFits(t *testing.T) {
	r, decoder, e := rand.New(rand.NewPCG(1, 2)), newDecoder(t), new(Encoder)
	digits := func() []byte { return drawn(r, blockSize, 8, 4, 2, 1, 1) }
	stranger := func(at int) []byte { return slices.Replace(digits(), at, at+1, 'x') }
	noise := drawn(r, blockSize, slices.Repeat([]int{1}, 256)...)
	for _, c := range []struct {
		blocks [][]byte
		last   byte
	}{
		{[][]byte{digits(), digits()}, codedAsBefore},
		{[][]byte{digits(), stranger(0)}, coded},
		{[][]byte{digits(), stranger(blockSize - 1)}, coded},
		{[][]byte{digits(), drawn(r, blockSize, 1, 1, 2, 4, 8)}, coded},
		{[][]byte{digits(), noise, digits()}, coded},
	} {
		src := slices.Concat(c.blocks...)
		requireReadsBack(t, e, decoder, src)
		const blockHeader = 3
		lastBlock := len(e.Append(nil, src[:len(src)-blockSize], Matches{}))
		assert.Equal(t, c.last, e.Append(nil, src, Matches{})[lastBlock+blockHeader]&15)
	}
}

// Files have the same bytes on every machine only if the twins write the same bits.
func TestBitsAreThoseOfThePlainTwins(t *testing.T) {
	r, e := rand.New(rand.NewPCG(1, 2)), new(Encoder)
	same := func(fast, plain func(w *bitWriter, dst []byte)) {
		var writers [2]bitWriter
		got, want := make([]byte, 2*blockSize), make([]byte, 2*blockSize)
		fast(&writers[0], got)
		plain(&writers[1], want)
		require.Equal(t, writers[1], writers[0])
		require.Positive(t, writers[0].end)
		require.True(t, bytes.Equal(want[:writers[0].end], got[:writers[0].end]))
	}
	for range 30 {
		src := drawn(r, 1000*groupSize, append([]int{500, 500}, lopsided(r)[2:]...)...)
		counts, c := count(src), new(code)
		c.build(&counts)
		same(func(w *bitWriter, dst []byte) { require.True(t, writeGroups(w, dst, src, c)) },
			func(w *bitWriter, dst []byte) { require.True(t, writeGroupsGo(w, dst, src, c)) })

		e.Append(nil, patchwork(r, blockSize, 4<<r.IntN(8), 16<<r.IntN(6), 256), Matches{Least: 4})
		fast, plain := e.ofSequences, e.ofSequences
		same(func(w *bitWriter, dst []byte) { writeSequences(w, dst, e.sequences, &fast) },
			func(w *bitWriter, dst []byte) { writeSequencesGo(w, dst, e.sequences, &plain) })
		require.Equal(t, plain, fast)
	}
}

func TestTheMostSequencesOfABlock(t *testing.T) {
	src, e := bytes.Repeat([]byte("abcd"), blockSize/4), new(Encoder)
	e.sequences = make([]sequence, blockSize/4-1)
	e.matcher.Counts.Set(&e.sequences[0], 4, 4, 4, 0)
	for i := 1; i < len(e.sequences); i++ {
		e.matcher.Counts.Set(&e.sequences[i], 0, 4, 4, 4)
	}
	header := new(Encoder).Append(nil, src, Matches{})[:9]
	back, err := newDecoder(t).DecodeAll(e.appendBlock(header, src, src[:4], true), nil)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(src, back))
}

func FuzzFrames(f *testing.F) {
	f.Add(patchwork(rand.New(rand.NewPCG(1, 2)), 2000, 20, 40, 16))
	f.Add(drawn(rand.New(rand.NewPCG(1, 2)), 1000, 1, 2, 0, 40, 9, 3))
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
			"none":    func(dst []byte) []byte { return e.Append(dst, page, Matches{}) },
			"long":    func(dst []byte) []byte { return e.Append(dst, page, Matches{Least: 8}) },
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
