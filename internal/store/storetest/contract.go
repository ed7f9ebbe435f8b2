package storetest

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/ch-arrow/charrow/internal/store"
)

// Noise returns bytes that depend on the seed alone.
func Noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// Begin returns a file that has been written but not finished.
func Begin(t *testing.T, dir store.Dir, name string, mode store.Mode, data []byte) store.Pending {
	t.Helper()
	file, err := dir.Create(t.Context(), name, mode)
	require.NoError(t, err)
	t.Cleanup(file.Discard)
	for piece := range slices.Chunk(data, 700_001) {
		n, err := file.Write(piece)
		require.NoError(t, err)
		require.Len(t, piece, n)
	}
	return file
}

// RequireContent fails unless a file has exactly the given bytes.
func RequireContent(t *testing.T, dir store.Dir, name string, want []byte) {
	t.Helper()
	got, err := dir.ReadFile(t.Context(), name)
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got), "%s has other bytes: %d for %d", name, len(got), len(want))
}

// Contract checks what every Backend promises, in an empty directory.
func Contract(t *testing.T, top store.Dir) {
	for _, check := range []struct {
		name string
		run  func(*testing.T, store.Dir)
	}{
		{"sizes", checkSizes}, {"reading", checkReading}, {"missing", checkMissing}, {"names", checkNames},
		{"finish", checkFinish}, {"exclusive", checkExclusive}, {"race", checkRace}, {"cancel", checkCancel},
	} {
		t.Run(check.name, func(t *testing.T) { check.run(t, top.Sub(check.name+"/")) })
	}
}

// large is more than one part.
const large = store.MinPartSize + 1

func checkSizes(t *testing.T, dir store.Dir) {
	for _, size := range []int{1, 0, 64 << 10, 64<<10 + 1, store.MinPartSize, 2*store.MinPartSize + 7} {
		data := Noise(byte(size), size)
		file := Begin(t, dir, "file", store.Replace, data)
		require.NoError(t, file.Commit())
		file.Discard()
		RequireContent(t, dir, "file", data)
		entries, err := dir.List(t.Context())
		require.NoError(t, err)
		require.Equal(t, []store.Entry{{Name: "file", Size: int64(size)}}, entries)
	}
}

func checkReading(t *testing.T, dir store.Dir) {
	const size = 300_000
	data := Noise(1, size)
	require.NoError(t, dir.WriteFile(t.Context(), "file", data, store.Replace))
	file, err := dir.Open(t.Context(), "file")
	require.NoError(t, err)
	defer file.Close()

	for _, span := range [][2]int{{0, 10}, {65_000, 2000}, {size - 8, 8}, {70_000, 0}, {0, size}} {
		got := make([]byte, span[1])
		_, err := file.ReadAt(got, int64(span[0]))
		require.NoError(t, err)
		require.True(t, bytes.Equal(data[span[0]:][:span[1]], got), "at %d", span[0])
	}
	for offset, want := range map[int64]int{size - 3: 3, size: 0, size + 5: 0} {
		n, err := file.ReadAt(make([]byte, 10), offset)
		assert.Equal(t, want, n)
		assert.Equal(t, io.EOF, err)
	}
	_, err = file.ReadAt(make([]byte, 1), -1)
	require.Error(t, err)

	for _, seek := range [][3]int64{
		{100_000, io.SeekStart, 100_000}, {-20, io.SeekCurrent, 99_990}, {-10, io.SeekEnd, size - 10},
	} {
		at, err := file.Seek(seek[0], int(seek[1]))
		require.NoError(t, err)
		require.Equal(t, seek[2], at)
		got := make([]byte, 10)
		_, err = io.ReadFull(file, got)
		require.NoError(t, err)
		require.Equal(t, data[at:at+10], got)
	}
	_, err = file.Read(make([]byte, 1))
	assert.Equal(t, io.EOF, err)
	_, err = file.Seek(-1, io.SeekStart)
	require.Error(t, err)
}

func checkMissing(t *testing.T, dir store.Dir) {
	_, err := dir.Open(t.Context(), "nothing")
	require.ErrorIs(t, err, fs.ErrNotExist)
	assert.False(t, dir.Holds(t.Context(), "nothing"))
	assert.False(t, dir.Exists(t.Context(), ""))
	assert.Empty(t, namesIn(t, dir.List))
	assert.Empty(t, namesIn(t, dir.Walk))
	require.NoError(t, dir.Remove(t.Context(), "nothing"))
	require.NoError(t, dir.RemoveUnfinished(t.Context(), func(string) bool { return true }))
}

func namesIn(t *testing.T, list func(context.Context) ([]store.Entry, error)) (names []string) {
	t.Helper()
	entries, err := list(t.Context())
	require.NoError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	return names
}

func checkNames(t *testing.T, dir store.Dir) {
	names := []string{"100%", "a b", "a%20b", "a&<b>#'", "a+b", "k=a%2Fb +/x", "k=a%2Fb +/y/z", "k=Ü/日本語", "k=Ü0"}
	for _, name := range names {
		require.NoError(t, dir.WriteFile(t.Context(), name, []byte(name), store.Exclusive))
	}
	assert.Equal(t, names, namesIn(t, dir.Walk))
	assert.Equal(t, slices.Concat(names[:5], []string{"k=a%2Fb +/", "k=Ü/", "k=Ü0"}), namesIn(t, dir.List))
	assert.Equal(t, []string{"x", "y/"}, namesIn(t, dir.Sub("k=a%2Fb +/").List))
	assert.True(t, dir.Exists(t.Context(), ""))
	for _, name := range names {
		assert.True(t, dir.Holds(t.Context(), name))
		RequireContent(t, dir, name, []byte(name))
		require.NoError(t, dir.Remove(t.Context(), name))
	}
	assert.Empty(t, namesIn(t, dir.Walk))
}

func checkFinish(t *testing.T, dir store.Dir) {
	for name, size := range map[string]int{"empty": 0, "small": 10, "large": large} {
		data := Noise(2, size)
		kept, dropped := Begin(t, dir, name, store.Replace, data), Begin(t, dir, name+"-dropped", store.Replace, data)
		require.NoError(t, kept.Finish())
		require.NoError(t, dropped.Finish())
		assert.False(t, dir.Holds(t.Context(), name))
		_, err := kept.Write([]byte("late"))
		require.Error(t, err)

		isDropped := func(other string) bool { return strings.HasSuffix(other, "-dropped") }
		require.NoError(t, dir.RemoveUnfinished(t.Context(), isDropped))
		dropped.Discard()
		require.Error(t, dropped.Commit())
		require.NoError(t, kept.Commit())
		RequireContent(t, dir, name, data)
	}
	assert.Equal(t, []string{"empty", "large", "small"}, namesIn(t, dir.Walk))
}

func checkExclusive(t *testing.T, dir store.Dir) {
	for name, size := range map[string]int{"small": 10, "large": large} {
		first := Begin(t, dir, name, store.Exclusive, Noise(1, size))
		second := Begin(t, dir, name, store.Exclusive, Noise(2, size))
		require.NoError(t, first.Commit())
		require.ErrorIs(t, second.Commit(), fs.ErrExist)
		second.Discard()
		RequireContent(t, dir, name, Noise(1, size))
	}
}

func checkRace(t *testing.T, dir store.Dir) {
	failures := make([]error, 8)
	var writers errgroup.Group
	for i := range failures {
		writers.Go(func() error {
			failures[i] = dir.WriteFile(t.Context(), "claim", Noise(byte(i), 100), store.Exclusive)
			return nil
		})
	}
	require.NoError(t, writers.Wait())
	winner := slices.Index(failures, nil)
	require.NotEqual(t, -1, winner, "%v", failures)
	for _, err := range slices.Delete(failures, winner, winner+1) {
		require.ErrorIs(t, err, fs.ErrExist)
	}
	RequireContent(t, dir, "claim", Noise(byte(winner), 100))
}

func checkCancel(t *testing.T, dir store.Dir) {
	require.NoError(t, dir.WriteFile(t.Context(), "file", []byte("old"), store.Replace))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	file, err := dir.Create(ctx, "file", store.Replace)
	require.NoError(t, err)
	_, err = file.Write(Noise(3, large))
	require.NoError(t, err)
	cancel()
	require.ErrorIs(t, file.Commit(), context.Canceled)
	file.Discard()
	RequireContent(t, dir, "file", []byte("old"))
	assert.Equal(t, []string{"file"}, namesIn(t, dir.Walk))
}
