//go:build integration

package test

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/fakeserver"
)

const stallingQuery = "SELECT c"

// stallingServer sends the first block of a result, and then nothing for any query.
// It is a stand-in, as the real engine can abort when a client vanishes.
func stallingServer(t *testing.T) (*fakeserver.Server, *atomic.Bool) {
	var stalled atomic.Bool
	return fakeserver.Start(t, func(q *fakeserver.Query) fakeserver.Answer {
		answer := fakeserver.Answer{Native: fakeserver.Native(t, "c Int64", "[1]"), Hold: t.Context().Done()}
		switch {
		case stalled.Load():
			answer.Native = nil
		case strings.HasPrefix(q.SQL, "DESCRIBE"):
			return fakeserver.Described(t, "c Int64")
		case strings.HasPrefix(q.SQL, "INSERT"):
			answer.Native = fakeserver.Native(t, "c Int64")
		case q.SQL == stallingQuery:
			stalled.Store(true)
		default:
			return fakeserver.Answer{Err: &fakeserver.Exception{Code: 497, Message: "denied"}}
		}
		return answer
	}), &stalled
}

func TestStallEndsTheCommand(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"http", "tcp"} {
		s, _ := stallingServer(t)
		_, stderr, err := tryCommand("--url", s.URLs()[name], "-q", stallingQuery, "-o", t.TempDir()+"/out.parquet",
			"--stall-timeout", "500ms")
		require.Error(t, err)
		assert.Contains(t, stderr, "has stalled: it has sent nothing for 500ms; to wait longer, use --stall-timeout")
	}
}

func TestSignalEndsTheCommandWithItsSummary(t *testing.T) {
	t.Parallel()
	run := func(t *testing.T, stdin *os.File, ready func() bool, args ...string) {
		summary := t.TempDir() + "/summary.json"
		var stderr bytes.Buffer
		command := exec.Command(binary, append(args, "--summary", summary)...)
		command.Stdin, command.Stderr = stdin, &stderr
		require.NoError(t, command.Start())
		require.Eventually(t, ready, 20*time.Second, 10*time.Millisecond)
		require.NoError(t, command.Process.Signal(syscall.SIGTERM))
		start := time.Now()
		require.Error(t, command.Wait())
		assert.Less(t, time.Since(start), 2*time.Second)
		assert.Contains(t, string(load(t, summary)), "canceled", stderr.String())
	}
	requireEmpty := func(t *testing.T, dir string) {
		left, err := os.ReadDir(dir)
		require.NoError(t, err)
		assert.Empty(t, left)
	}
	// idlePipe has more than a pipe holds, so it has been read from once all is written.
	idlePipe := func(t *testing.T) (*os.File, func() bool) {
		data := query(t, "SELECT toInt64(number) AS c FROM numbers(300000) FORMAT Native")
		r, w, err := os.Pipe()
		require.NoError(t, err)
		t.Cleanup(func() { _, _ = r.Close(), w.Close() })
		var written atomic.Bool
		go func() {
			_, _ = w.Write(data)
			written.Store(true)
		}()
		return r, written.Load
	}
	for _, name := range []string{"http", "tcp"} {
		t.Run("stalled result,"+name, func(t *testing.T) {
			s, stalled := stallingServer(t)
			dir := t.TempDir()
			run(t, nil, stalled.Load, "--url", s.URLs()[name], "-q", stallingQuery, "-o", dir+"/out.parquet")
			requireEmpty(t, dir)
		})
	}
	t.Run("idle load", func(t *testing.T) {
		s, _ := stallingServer(t)
		stdin, written := idlePipe(t)
		run(t, stdin, written, "load", "--url", s.URLs()["tcp"], "--table", "t")
	})
	t.Run("idle pipe", func(t *testing.T) {
		stdin, written := idlePipe(t)
		dir := t.TempDir()
		run(t, stdin, written, "-o", dir+"/out.parquet")
		requireEmpty(t, dir)
	})
}
