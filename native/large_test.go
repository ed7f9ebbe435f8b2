package native_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/stream"
	. "github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/typemap"
)

// inParts has the blocks of a file read in parts, as the command does, if they are larger than size.
func inParts(size int) native.Option {
	return func(c *stream.Config) { c.BlockBytes, c.Concurrency = size, 2 }
}

// padded returns a block of a golden file's rows. A last column of long strings outweighs those that are held whole.
func padded(t *testing.T, name string, rows int) []byte {
	t.Helper()
	block := Repeated(t, name+".native", rows)
	columns, size := binary.Uvarint(block)
	padding := bytes.Repeat(Bytes(Text(strings.Repeat("x", 20_000))), rows)
	return slices.Concat(binary.AppendUvarint(nil, columns+1), block[size:], Bytes(Text("pad"), Text("String")), padding)
}

func TestLargeBlocksGiveTheSameRowsInParts(t *testing.T) {
	for _, name := range goldens {
		small, large := padded(t, name, 3), padded(t, name, 200)
		for _, data := range [][]byte{slices.Concat(large, large, small, large), slices.Concat(small, large, small)} {
			want, err := read(t, bytes.NewReader(data))
			require.NoError(t, err)
			got, err := read(t, bytes.NewReader(data), inParts(len(large)/8))
			require.NoError(t, err)
			assert.Greater(t, len(got), len(want), name)
			RequireSameRows(t, want, got)

			last := native.WithColumns("pad")
			want, err = read(t, bytes.NewReader(data), last)
			require.NoError(t, err)
			got, err = read(t, bytes.NewReader(data), last, inParts(len(large)/8))
			require.NoError(t, err)
			RequireSameRows(t, want, got)
		}
	}
}

func TestNoPartIsMuchLargerThanTheLimit(t *testing.T) {
	const limit = 64 << 10
	long := textBlock(slices.Repeat([]string{strings.Repeat("x", 40_000)}, 20)...)
	data := slices.Concat(slices.Concat(unevenBlocks(40)...), long)
	want, err := read(t, bytes.NewReader(data))
	require.NoError(t, err)
	got, err := read(t, bytes.NewReader(data), inParts(limit))
	require.NoError(t, err)
	RequireSameRows(t, want, got)
	for _, batch := range got {
		assert.Less(t, stream.SizeOf(batch), int64(2*limit))
	}
}

func TestPartsHaveFewerRowsWhereThoseAreLarge(t *testing.T) {
	const limit, rows, first, large, size = 256 << 10, 20_000, 12_000, 200, 40_000
	texts, ends := make([]string, rows), make([]byte, 0, 8*rows)
	for i := range rows {
		if i >= first && i < first+large {
			texts[i] = strings.Repeat("x", size)
		}
		ends = binary.LittleEndian.AppendUint64(ends, uint64(size*min(max(i+1-first, 0), large)))
	}
	arrays := slices.Concat(Block("Array(Tuple(Nullable(UInt8)))", rows), ends, make([]byte, 2*large*size))
	for _, data := range [][]byte{textBlock(texts...), arrays} {
		want, err := read(t, bytes.NewReader(data))
		require.NoError(t, err)
		got, err := read(t, bytes.NewReader(data), inParts(limit))
		require.NoError(t, err)
		RequireSameRows(t, want, got)
		for _, batch := range got {
			assert.Less(t, stream.SizeOf(batch), int64(4*limit))
		}
	}
}

func TestALargeBlockThatIsCutOffGivesNoRows(t *testing.T) {
	blocks := [][]byte{
		textBlock("one", "two", strings.Repeat("x", 200)),
		Block("Array(Nullable(UInt8))", 2, 2, 3, "000100", "070009"),
	}
	for _, block := range blocks {
		for size := 1; size < len(block); size++ {
			got, err := read(t, bytes.NewReader(block[:size]), inParts(1))
			require.ErrorIs(t, err, io.ErrUnexpectedEOF, size)
			assert.Empty(t, got)
		}
	}
	for _, claim := range HugeClaims() {
		_, err := read(t, bytes.NewReader(claim), inParts(1))
		require.Error(t, err)
	}
}

func TestAnErrorInAPartHasItsBlockAndRow(t *testing.T) {
	values := make([]string, 1000)
	for i := range values {
		values[i] = fmt.Sprint(i)
	}
	good := textBlock(values...)
	values[900] = "\xff"
	_, err := read(t, bytes.NewReader(slices.Concat(good, textBlock(values...))), inParts(500))
	var located *typemap.Error
	require.ErrorAs(t, err, &located)
	assert.Equal(t, 2, located.Block)
	assert.EqualValues(t, 1901, located.Row)
}
