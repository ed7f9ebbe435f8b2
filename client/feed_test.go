package client

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFeedReadsAheadOnlyForASlowReader(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	data := make([]byte, 3*aheadSize+100)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	src := bytes.NewReader(data)
	f := &feed{src: src}
	f.init()

	got := make([]byte, aheadSize)
	_, err := io.ReadFull(f, got)
	require.NoError(t, err)
	f.readAhead()
	require.Nil(t, f.spool)
	f.readAhead()
	require.Equal(t, aheadSize+100, src.Len())

	rest, err := io.ReadAll(f)
	require.NoError(t, err)
	require.True(t, bytes.Equal(data, append(got, rest...)))
	f.close()
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestFeedSaysWhyItCouldNotKeepUp(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir()+"/missing")
	src, server := io.Pipe()
	f := &feed{src: src}
	f.init()
	f.readAhead()
	server.CloseWithError(io.ErrUnexpectedEOF)
	_, err := f.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	require.ErrorContains(t, err, "the caller may have stalled")
}
