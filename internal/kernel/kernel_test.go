package kernel

import (
	"bytes"
	"encoding/binary"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests compare the kernels with plain definitions. They run with the vector kernels, and with -tags purego.

func each(t *testing.T, test func(r *rand.Rand, n int)) {
	t.Helper()
	r := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{0, 1, 7, 8, 9, 31, 32, 33, 127, 128, 129, 300, 1000} {
		for range 10 {
			test(r, n)
		}
	}
}

// randomBytes are not aligned, and often at an extreme.
func randomBytes(r *rand.Rand, n int) []byte {
	b := make([]byte, n+1)[1:]
	for i := range b {
		b[i] = []byte{0, 0, 0xff, 0x80, byte(r.Uint32())}[r.IntN(5)]
	}
	return b
}

func TestBits(t *testing.T) {
	each(t, func(r *rand.Rand, n int) {
		src, invert := randomBytes(r, n), r.IntN(2) == 0
		packed, want, unpacked := randomBytes(r, (n+7)/8), make([]byte, (n+7)/8), make([]byte, n)
		set := []int32{}
		for i, b := range src {
			if (b != 0) != invert {
				want[i/8] |= 1 << (i % 8)
				set = append(set, int32(i))
			}
		}
		require.Equal(t, n-bytes.Count(src, []byte{0}), Pack(packed, src, invert))
		require.Equal(t, want, packed)
		require.Equal(t, set, SetBits(make([]int32, n), packed, 0, n))
		Unpack(unpacked, packed, invert)
		for i := range src {
			require.Equal(t, min(src[i], 1), unpacked[i])
		}
	})
}

func TestResize(t *testing.T) {
	each(t, func(r *rand.Rand, n int) {
		common := [][2]int{{1, 4}, {2, 4}, {4, 8}, {8, 16}, {16, 8}, {8, 4}, {4, 2}, {4, 1}}
		for _, widths := range append(common, [2]int{1 << r.IntN(6), 1 << r.IntN(6)}) {
			from, to, signed := widths[0], widths[1], r.IntN(2) == 0
			src, dst, want := randomBytes(r, n*from), randomBytes(r, n*to), []byte{}
			for value := range slices.Chunk(src, from) {
				var sign byte
				if signed && value[from-1] >= 0x80 {
					sign = 0xff
				}
				want = append(want, slices.Concat(value, bytes.Repeat([]byte{sign}, 32))[:to]...)
			}
			Resize(dst, to, src, from, signed)
			require.Equal(t, want, dst, "%d to %d", from, to)
		}
	})
}

func TestSwapAndSubtract(t *testing.T) {
	each(t, func(r *rand.Rand, n int) {
		src, dst, less := randomBytes(r, 8*n), make([]byte, 8*n), byte(r.Uint32())
		Swap64(dst, src)
		for i := range dst {
			require.Equal(t, src[i^7], dst[i])
		}
		Subtract(dst[:n], src[:n], less)
		for i := range n {
			require.Equal(t, src[i]-less, dst[i])
		}
	})
}

func TestOutside(t *testing.T) {
	each(t, func(r *rand.Rand, n int) {
		width := 1 << r.IntN(6)
		data := make([]byte, n*width)
		small := make([]int8, n)
		for i := range small {
			small[i] = int8(r.IntN(11) - 5)
		}
		want := -1
		if n > 0 && r.IntN(4) > 0 {
			want = r.IntN(n)
			small[want] = []int8{-6, 6, -128, 127}[r.IntN(4)]
		}
		Resize(data, width, View[byte](small), 1, true)
		allowed := Range{Low: [4]uint64{1<<64 - 5, 1<<64 - 1, 1<<64 - 1, 1<<64 - 1}, Span: [4]uint64{10}}
		require.Equal(t, want, allowed.Outside(data, width))
		if n > 0 && want < 0 { // only its highest byte is wrong
			want = r.IntN(n)
			data[(want+1)*width-1] ^= 0x40
			require.Equal(t, want, allowed.Outside(data, width))
		}
	})
}

func checkExtremes[T int32 | int64 | uint32 | uint64](t *testing.T, data []byte) {
	t.Helper()
	if values := View[T](data); len(values) > 0 {
		require.Equal(t, slices.Min(values), Min(values))
		require.Equal(t, slices.Max(values), Max(values))
	}
}

func TestExtremes(t *testing.T) {
	each(t, func(r *rand.Rand, n int) {
		data := randomBytes(r, 8*n)
		checkExtremes[int32](t, data)
		checkExtremes[uint32](t, data)
		checkExtremes[int64](t, data)
		checkExtremes[uint64](t, data)
	})
}

// randomStrings returns strings as Arrow has them and as ClickHouse does.
func randomStrings(r *rand.Rand, n int) (values [][]byte, data []byte, offsets []int32, joined []byte) {
	offsets, longest := []int32{0}, []int{3, 20, 70, 200}[r.IntN(4)]
	letters := [][]string{{"a", "\x00"}, {"a", "é", "世"}, {"a", "a", "\xc3", "\xa9"}}[r.IntN(3)]
	for range n {
		value := []byte{}
		for size := r.IntN(longest); len(value) < size; {
			value = append(value, letters[r.IntN(len(letters))]...)
		}
		values, data = append(values, value), append(data, value...)
		offsets = append(offsets, int32(len(data)))
		joined = append(binary.AppendUvarint(joined, uint64(len(value))), value...)
	}
	return values, data, offsets, joined
}

func TestRunsOfStringsOfOneSize(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for size := range 18 {
		for _, rarity := range []int{3, 40, 10000} {
			data, joined, offsets := []byte{}, []byte{}, []int32{7}
			for range 700 {
				n := size
				if r.IntN(rarity) == 0 {
					n = r.IntN(20)
				}
				joined = append(joined, byte(n))
				for range n { // bytes that could pass for the length
					data = append(data, byte(size+r.IntN(2)))
				}
				joined, offsets = append(joined, data[len(data)-n:]...), append(offsets, int32(7+len(data)))
			}
			for _, n := range []int{1, 15, 16, 17, 333, 700} {
				const guard = "guard"
				used := int(offsets[n] - 7)
				for _, room := range []int{used, used + 2*Slack} {
					split, ends := append(make([]byte, room), guard...), slices.Repeat([]int32{7}, n+2)
					count, read := SplitStrings(split[:room], ends[:n+1], joined, 1000)
					require.Equal(t, []any{n, n + used, offsets[:n+1], data[:used], guard, int32(7)},
						[]any{count, read, ends[:n+1], split[:used], string(split[room:]), ends[n+1]})
				}
			}
		}
	}
}

func TestStrings(t *testing.T) {
	each(t, func(r *rand.Rand, n int) {
		values, data, offsets, joined := randomStrings(r, n)
		isText := !slices.ContainsFunc(values, func(v []byte) bool { return !utf8.Valid(v) })
		require.Equal(t, isText, IsText(data, offsets))

		const guard = "guard"
		split, ends := append(make([]byte, len(data)), guard...), make([]int32, n+1)
		count, read := SplitStrings(split[:len(data)], ends, joined, 1000)
		require.Equal(t, []any{n, len(joined), offsets, string(data) + guard},
			[]any{count, read, ends, string(split)})

		rejoined := append(make([]byte, len(joined)+5), guard...)
		count, written := JoinStrings(rejoined[:len(joined)+5], data, offsets)
		require.Equal(t, []any{n, string(joined), guard},
			[]any{count, string(rejoined[:written]), string(rejoined[len(joined)+5:])})

		views, want := make([]Bytes16, n), make([]Bytes16, n)
		_, ok := ViewStrings(views, joined, 1000, true)
		require.Equal(t, isText, ok)
		read, ok = ViewStrings(views, joined, 1000, false)
		require.True(t, ok && read == len(joined))
		Views(want, data, offsets)
		for i, value := range values {
			require.Equal(t, uint32(len(value)), uint32(views[i].Low))
			if len(value) <= 12 {
				require.Equal(t, slices.Concat(value, make([]byte, 12))[:12], View[byte](views[i : i+1])[4:])
				require.Equal(t, want[i], views[i])
			} else {
				require.Equal(t, value, joined[views[i].High>>32:][:len(value)])
			}
		}

		var b Bounds
		b.AddAll(data, offsets)
		indexes, picked, pickedEnds := make([]int32, n), []byte{}, []int32{0}
		cells := []Cell{{Data: data, Narrow: 32}, {Data: data, Narrow: -1}}
		rows := []byte{}
		for i := range values {
			indexes[i] = r.Int32N(int32(n))
			picked = append(picked, values[indexes[i]]...)
			pickedEnds = append(pickedEnds, int32(len(picked)))
			for j, k := range []int32{int32(i), indexes[i]} {
				size := uint64(len(values[k]))
				cells[j].Parts = append(cells[j].Parts, Part{Head(size), uint32(offsets[k]), uint32(size)})
				rows = append(binary.AppendUvarint(rows, size), values[k]...)
			}
		}
		gathered, interleaved := make([]byte, len(picked)), make([]byte, len(rows)+Slack+8)
		GatherStrings(gathered, pickedEnds, data, offsets, indexes)
		require.Equal(t, picked, gathered)
		Interleave(interleaved, make([]uint32, n), cells)
		require.Equal(t, rows, interleaved[:len(rows)])
		if n > 0 {
			require.Equal(t, [][]byte{slices.MinFunc(values, bytes.Compare), slices.MaxFunc(values, bytes.Compare)},
				[][]byte{b.Min, b.Max})
		}
	})
}

func firstAppearances(values [][]byte) []int32 {
	numbers, seen := []int32{}, map[string]int32{}
	for _, value := range values {
		if _, ok := seen[string(value)]; !ok {
			seen[string(value)] = int32(len(seen))
		}
		numbers = append(numbers, seen[string(value)])
	}
	return numbers
}

func TestDictionary(t *testing.T) {
	var d Dictionary
	each(t, func(r *rand.Rand, n int) {
		values, data, offsets, _ := randomStrings(r, n)
		numbers := make([]int32, n)
		d.Reset(0)
		d.AddStrings(numbers, data, offsets)
		require.Equal(t, firstAppearances(values), numbers)

		width := []int{1, 3, 4, 8, 16}[r.IntN(5)]
		data = randomBytes(r, n*width)
		d.Reset(n)
		d.AddFixed(numbers, data, width)
		require.Equal(t, firstAppearances(slices.Collect(slices.Chunk(data, width))), numbers)
	})
}

func TestDictionarySurvivesKeysThatShareASlot(t *testing.T) {
	modulus := new(big.Int).Lsh(big.NewInt(1), 64)
	inverse := new(big.Int).ModInverse(new(big.Int).SetUint64(goldenRatio), modulus).Uint64()
	keys, numbers := make([]uint64, 100000), make([]int32, 100000)
	for i := range keys {
		keys[i] = uint64(i) * inverse
	}
	var d Dictionary
	d.Reset(0)
	d.AddFixed(numbers, View[byte](keys), 8)
	assert.NotEqual(t, uint64(goldenRatio), d.multiplier)
	assert.True(t, slices.IsSorted(numbers) && d.Len == len(keys))
}
