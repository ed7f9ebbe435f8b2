//go:build unix

package store_test

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/store"
	"github.com/ch-arrow/charrow/internal/store/storetest"
)

// inTempDir makes the working directory an empty one, and returns its real path.
func inTempDir(t *testing.T) string {
	top, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	t.Chdir(top)
	return top + "/"
}

func TestWalkMeetsEachFileOnce(t *testing.T) {
	inTempDir(t)
	save(t, "lake/a/file", "abc")
	save(t, "outside/more", "a")
	for link, target := range map[string]string{
		"b": "../outside", "c": "../outside", "a/up": "..", "broken": "nothing", "self": "self",
		"twin": "a/file", ".hidden": "a",
	} {
		require.NoError(t, os.Symlink(target, "lake/"+link))
	}
	require.NoError(t, syscall.Mkfifo("lake/pipe", 0o600))

	entries, err := open(t, "lake", store.Options{}).Walk(t.Context())
	require.NoError(t, err)
	problems := map[string]string{
		".hidden": "hidden link", "a/up": "twice", "c": "twice", "twin": "twice",
		"broken": "broken link", "self": "broken link", "pipe": "not a regular file",
	}
	var files []store.Entry
	for _, entry := range entries {
		if want, ok := problems[entry.Name]; ok {
			require.ErrorContains(t, entry.Problem, want, entry.Name)
		} else {
			files = append(files, entry)
		}
	}
	assert.Equal(t, []store.Entry{{Name: "a/file", Size: 3}, {Name: "b/more", Size: 1}}, files)
	assert.Len(t, entries, len(problems)+2)
}

func TestReplacingKeepsLinkAndPermissions(t *testing.T) {
	top := inTempDir(t)
	save(t, "real/file", "old")
	require.NoError(t, os.Symlink("real/file", "link"))
	dir := open(t, ".", store.Options{})
	require.NoError(t, dir.WriteFile(t.Context(), "link", []byte("new"), store.Replace))
	storetest.RequireContent(t, dir, "real/file", []byte("new"))
	info, err := os.Stat("real/file")
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o600), info.Mode())

	real, name, isDir := dir.Resolve("link")
	assert.Equal(t, []any{top + "real/", "file", false}, []any{real.Path(), name, isDir})
	real, name, isDir = dir.Resolve("real")
	assert.Equal(t, []any{top + "real/", "", true}, []any{real.Path(), name, isDir})
	require.ErrorContains(t, dir.WriteFile(t.Context(), "real/file/below", nil, store.Replace), "cannot create")
}

func TestPipeIsWrittenTo(t *testing.T) {
	inTempDir(t)
	require.NoError(t, syscall.Mkfifo("pipe", 0o600))
	reader, err := os.OpenFile("pipe", os.O_RDWR, 0)
	require.NoError(t, err)
	defer reader.Close()
	dir := open(t, ".", store.Options{})
	assert.False(t, dir.Holds(t.Context(), "pipe"))
	assert.True(t, dir.Exists(t.Context(), "pipe"))
	require.NoError(t, dir.WriteFile(t.Context(), "pipe", []byte("abc"), store.Exclusive))
	got := make([]byte, 10)
	n, err := reader.Read(got)
	require.NoError(t, err)
	assert.Equal(t, "abc", string(got[:n]))
}

func TestStreamSyncsAFile(t *testing.T) {
	require.NoError(t, store.Stream{Writer: new(bytes.Buffer)}.Commit())
	file, err := os.Create(filepath.Join(t.TempDir(), "out"))
	require.NoError(t, err)
	require.NoError(t, store.Stream{Writer: file}.Commit())
	require.NoError(t, file.Close())
	require.Error(t, store.Stream{Writer: file}.Commit())
}

func TestUnfinishedFilesGo(t *testing.T) {
	top := inTempDir(t)
	dir := open(t, ".", store.Options{})
	storetest.Begin(t, dir, "a/b/old", store.Replace, noise(1, 10))
	kept := storetest.Begin(t, dir, "new", store.Replace, noise(1, 10))
	require.NoError(t, dir.RemoveUnfinished(t.Context(), func(name string) bool { return name == "a/b/old" }))
	assert.NoDirExists(t, "a")
	require.NoError(t, kept.Commit())

	ctx, cancel := context.WithCancel(t.Context())
	_, err := dir.Create(ctx, strings.Repeat("long", 60), store.Replace)
	require.NoError(t, err)
	cancel()
	scratch, err := store.NewScratchFile(top)
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		entries, _ := os.ReadDir(top)
		return len(entries) == 1 && entries[0].Name() == "new"
	}, 10*time.Second, time.Millisecond)
	require.NoError(t, scratch.Close())
}

func TestPaths(t *testing.T) {
	top := inTempDir(t)
	require.NoError(t, os.MkdirAll("a/b", 0o777))
	require.NoError(t, os.Symlink("a/b", "link"))
	for location, want := range map[string][2]string{
		"f": {"", "f"}, ".": {"", ""}, "./a//b/": {"a/b/", ""}, "a/b/..": {"a/", ""},
		"link/f": {"link/", "f"}, "link/../f": {"a/", "f"}, top + "k=1:2/f": {"k=1:2/", "f"},
	} {
		dir, name, err := new(store.Opener).Open(t.Context(), location)
		require.NoError(t, err)
		assert.Equal(t, [2]string{top + want[0], want[1]}, [2]string{dir.String(), name}, location)
	}
	_, _, err := new(store.Opener).Open(t.Context(), "nothing/../f")
	require.ErrorIs(t, err, fs.ErrNotExist)
	_, hasParent := open(t, "/", store.Options{}).Parent()
	assert.False(t, hasParent)
}
