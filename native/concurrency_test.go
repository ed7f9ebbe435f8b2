package native_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/native"
)

func textBlock(values ...string) []byte {
	var body []any
	for _, value := range values {
		body = append(body, Text(value))
	}
	return Block("String", len(values), body...)
}

// unevenBlocks has blocks from no rows to a megabyte, each with values of its own.
func unevenBlocks(n int) (blocks [][]byte) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range n {
		value := fmt.Sprint(i, strings.Repeat("é", 100))
		blocks = append(blocks, textBlock(slices.Repeat([]string{value}, random.IntN(1<<random.IntN(14)))...))
	}
	return blocks
}

// requireAsInOrder reads data with concurrency from each kind of source, and returns the error that all agree on.
func requireAsInOrder(t *testing.T, data []byte, options ...native.Option) error {
	t.Helper()
	want, wantErr := read(t, bytes.NewReader(data), options...)
	options = append(options, native.WithConcurrency(3))
	check := func(got []arrow.RecordBatch, err error) {
		t.Helper()
		require.Equal(t, fmt.Sprint(wantErr), fmt.Sprint(err))
		require.Len(t, got, len(want))
		if len(want) > 0 {
			RequireSameRows(t, want, got)
		}
	}
	check(read(t, bytes.NewReader(data), options...))
	check(read(t, Stream{Reader: bytes.NewReader(data)}, options...))
	got, err := readBytes(t, data, options...)
	if wantErr != nil && err != nil { // bytes in memory show sooner that they are too few
		wantErr = err
	}
	check(got, err)
	return wantErr
}

func TestConcurrencyGivesTheSameBatches(t *testing.T) {
	uneven := slices.Concat(unevenBlocks(80)...)
	require.NoError(t, requireAsInOrder(t, uneven))
	require.NoError(t, requireAsInOrder(t, uneven, native.WithZeroCopy(), native.WithBatchSize(1000, 0)))
	for _, method := range []wire.Method{wire.None, wire.LZ4, wire.Zstd} {
		require.NoError(t, requireAsInOrder(t, wire.AppendFrames(nil, uneven, method), native.WithFrames(native.LZ4)))
	}
	for _, name := range goldens {
		require.NoError(t, requireAsInOrder(t, bytes.Repeat(Golden(t, name+".native"), 5)))
	}
	tinyAfterLarge := append(textBlock(strings.Repeat("x", 1<<20)), bytes.Repeat(textBlock("y"), 3000)...)
	require.NoError(t, requireAsInOrder(t, tinyAfterLarge))
	RequireNoneAhead(t)
}

func TestConcurrencyIsNotMisledByADumpInAString(t *testing.T) {
	var data []byte
	for i := range 12 {
		data = append(data, textBlock(string(bytes.Repeat(textBlock("inner"), 10000+7000*i)))...)
	}
	require.NoError(t, requireAsInOrder(t, data))
}

func TestConcurrencyReadsAFileFromItsPosition(t *testing.T) {
	blocks := unevenBlocks(40)
	path := filepath.Join(t.TempDir(), "dump")
	require.NoError(t, os.WriteFile(path, append([]byte("other"), slices.Concat(blocks...)...), 0o600))
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	_, err = file.Seek(int64(len("other")), io.SeekStart)
	require.NoError(t, err)
	got, err := read(t, file, native.WithConcurrency(2))
	require.NoError(t, err)
	RequireSameRows(t, mustRead(t, slices.Concat(blocks...)), got)
}

func TestConcurrencyGivesTheSameErrors(t *testing.T) {
	blocks := unevenBlocks(50)
	for _, bad := range [][]byte{textBlock("a", "\xff"), Block("UInt8", 1, "07"), {0x80}} {
		for _, at := range []int{1, 20, 50} {
			require.Error(t, requireAsInOrder(t, slices.Concat(slices.Insert(slices.Clone(blocks), at, bad)...)))
		}
	}
	small := bytes.Repeat(textBlock("a", "bc"), 300)
	framed := append(wire.AppendFrames(nil, small[:1000], wire.LZ4), wire.AppendFrames(nil, small[1000:], wire.LZ4)...)
	for cut := len(small) - 1; cut > 0; cut -= 701 {
		_ = requireAsInOrder(t, small[:cut])
	}
	for cut := 1; cut < len(framed); cut += 7 {
		require.Error(t, requireAsInOrder(t, framed[:cut], native.WithFrames(native.LZ4)))
	}
	framed[len(framed)-1]++
	require.ErrorContains(t, requireAsInOrder(t, framed, native.WithFrames(native.LZ4)), "checksum")

	failure := errors.New("the disk has failed")
	failing := io.MultiReader(iotest.HalfReader(bytes.NewReader(small)), iotest.ErrReader(failure))
	got, err := read(t, failing, native.WithConcurrency(2))
	require.ErrorIs(t, err, failure)
	assert.Len(t, got, 300)

	_, err = read(t, bytes.NewReader(small), native.WithConcurrency(-1))
	require.ErrorContains(t, err, "concurrency")
	RequireNoneAhead(t)
}

func TestReleaseDoesNotWaitForABlockedSource(t *testing.T) {
	block := textBlock(strings.Repeat("x", 100000))
	for _, framed := range []bool{false, true} {
		data, options := bytes.Repeat(block, 3), []native.Option{native.WithConcurrency(4)}
		data = data[:len(data)-10]
		if framed {
			data, options = wire.AppendFrames(nil, data, wire.LZ4), append(options, native.WithFrames(native.LZ4))
		}
		blocked, unblock := io.Pipe()
		options = append(options, native.WithAllocator(Allocator(t)))
		r, err := native.NewReader(io.MultiReader(bytes.NewReader(data), blocked), options...)
		require.NoError(t, err)
		require.True(t, r.Next())
		require.True(t, r.Next())
		r.Release()
		require.NoError(t, unblock.Close())
	}
	RequireNoneAhead(t)
}

// endless repeats a block.
type endless struct {
	block []byte
	given atomic.Int64
}

func (e *endless) Read(dst []byte) (int, error) {
	n := copy(dst, e.block[e.given.Load()%int64(len(e.block)):])
	e.given.Add(int64(n))
	return n, nil
}

func TestReadingAheadIsBounded(t *testing.T) {
	src := &endless{block: textBlock(strings.Repeat("x", 1<<20))}
	r, err := native.NewReader(src, native.WithConcurrency(2), native.WithAllocator(Allocator(t)))
	require.NoError(t, err)
	require.True(t, r.Next())
	require.Eventually(t, func() bool { return src.given.Load() > 3<<20 }, 10*time.Second, time.Millisecond)
	assert.Never(t, func() bool { return src.given.Load() > 6<<20 }, 100*time.Millisecond, time.Millisecond)
	r.Release()

	r, err = native.NewBytesReader(bytes.Repeat(src.block, 9), native.WithConcurrency(2),
		native.WithAllocator(Allocator(t)))
	require.NoError(t, err)
	require.True(t, r.Next())
	r.Release()
	RequireNoneAhead(t)
}
