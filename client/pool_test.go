package client_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/internal/fakeserver"
)

// fill leaves n connections idle.
func fill(t *testing.T, c *client.Client, n int) {
	t.Helper()
	results := make([]client.Result, n)
	for i := range results {
		var err error
		results[i], err = c.Query(t.Context(), "SELECT n")
		require.NoError(t, err)
	}
	for _, result := range results {
		for result.Next() {
			continue
		}
		require.NoError(t, result.Err())
		result.Release()
	}
}

func TestPoolIsBounded(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture) {
		c := f.connect(client.WithMaxConnections(2))
		var running sync.WaitGroup
		for range 20 {
			running.Go(func() { assert.NoError(t, c.Exec(t.Context(), "SELECT n")) })
		}
		running.Wait()
		assert.LessOrEqual(t, c.Stats().Opened, int64(2))

		for range 2 {
			result, err := c.Query(t.Context(), "SELECT n")
			require.NoError(t, err)
			defer result.Release()
		}
		before := c.Stats()
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		require.ErrorIs(t, c.Ping(ctx), context.DeadlineExceeded)
		after := c.Stats()
		assert.Equal(t, []int{2, 0, 1}, []int{after.InUse, after.Idle, int(after.Waits - before.Waits)})
		assert.Greater(t, after.WaitTime, before.WaitTime)
	})
}

func TestIdleConnectionsAreBoundedAndExpire(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture) {
		c := f.connect(client.WithMaxIdleConnections(2))
		fill(t, c, 4)
		assert.Equal(t, 2, c.Stats().Idle)

		c = f.connect(client.WithConnectionLifetime(30 * time.Millisecond))
		fill(t, c, 2)
		require.Eventually(t, func() bool { return c.Stats().Idle == 0 }, 5*time.Second, 5*time.Millisecond)
		requireRows(t, c)
	})
}

func TestDeadConnectionsAreNotHandedOut(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture) {
		c := f.connect()
		for _, sql := range []string{"SELECT once", "DROP TABLE once"} {
			fill(t, c, 16)
			f.CloseConnections()
			for range 20 {
				require.NoError(t, c.Exec(t.Context(), sql))
			}
			assert.Len(t, f.seen(sql), 20)
		}

		// A statement that changes something is never run again.
		f.answerWith(func(*query) answer { return answer{Err: fakeserver.ErrHangUp} })
		require.ErrorAs(t, c.Exec(t.Context(), "ALTER TABLE t"), new(*client.ConnectionError))
		assert.Len(t, f.seen("ALTER"), 1)
	})
}

func TestFailover(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture) {
		var tries atomic.Int64
		dead := listen(t, func(net.Conn) { tries.Add(1) })
		other := newFixture(t, f.scheme, f.keys)
		url := fmt.Sprintf("%s://%s,%s,%s?%s", f.scheme, dead, f.address(), other.address(), f.keys)
		fill(t, connect(t, url), 6)
		assert.Equal(t, []int{1, 6, 0}, []int{int(tries.Load()), len(f.seen("SELECT n")), len(other.seen("SELECT n"))})

		fill(t, connect(t, url+"&connection_open_strategy=round_robin"), 6)
		assert.Len(t, other.seen("SELECT n"), 2)
		fill(t, connect(t, url+"&connection_open_strategy=random"), 2)
	})
}

func TestShortDeadlinesGetPastASilentHost(t *testing.T) {
	eachProtocol(t, func(t *testing.T, f *fixture) {
		silent := listen(t, func(net.Conn) { <-t.Context().Done() })
		c := connect(t, fmt.Sprintf("%s://%s,%s?dial_timeout=1h", f.scheme, silent, f.address()))
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		require.ErrorIs(t, c.Ping(ctx), context.DeadlineExceeded)
		requireRows(t, c)
	})
}

func TestDeadlineTakesEffectAtOnce(t *testing.T) {
	for _, rows := range [][]string{nil, {"1"}} {
		eachProtocol(t, func(t *testing.T, f *fixture) {
			c := f.connect()
			require.NoError(t, c.Ping(t.Context()))
			held := make(chan struct{})
			ctx, cancel := context.WithCancel(t.Context())
			f.answerWith(func(q *query) answer {
				if strings.HasPrefix(q.SQL, "KILL") {
					return answer{}
				}
				cancel()
				return answer{Native: numbers(t, rows...).Native, Hold: held}
			})
			require.ErrorIs(t, c.Exec(ctx, "SELECT n", client.WithQueryID("slow")), context.Canceled)
			close(held) // only now
			require.NoError(t, c.Close())
			assert.Zero(t, c.Stats().InUse)
			if f.overHTTP() {
				assert.Len(t, f.seen("KILL QUERY WHERE query_id = 'slow'"), 1)
			}
		})
	}
}

// quiet answers "SELECT n" once done is closed, and says meanwhile whether it runs, and what it has read and sent.
func quiet(t *testing.T, done <-chan struct{}, rows []string, process func() string) func(*query) answer {
	return func(q *query) answer {
		switch {
		case strings.Contains(q.SQL, "system.processes"):
			return answer{
				Native: fakeserver.Native(t, "server String, running UInt8, rows UInt32, sent UInt32", process()),
			}
		case q.SQL == "SELECT n":
			return answer{Native: numbers(t, rows...).Native, Hold: done}
		}
		return answer{}
	}
}

func TestStalls(t *testing.T) {
	var servers atomic.Int64
	for name, c := range map[string]struct {
		rows    []string
		process func() string
		stalls  bool
	}{
		"quiet but running": {nil, func() string { return `["a", 1, 0, 0]` }, false},
		"behind a balancer": {nil, func() string { return fmt.Sprintf(`["%d", 0, 0, 0]`, servers.Add(1)) }, false},
		"answer lost":       {nil, func() string { return `["a", 0, 0, 0]` }, true},
		"rows held up":      {[]string{"1"}, func() string { return `["a", 1, 5, 4000000]` }, true},
	} {
		t.Run(name, func(t *testing.T) {
			eachProtocol(t, func(t *testing.T, f *fixture) {
				const timeout = 100 * time.Millisecond
				f.Profile = [][3]string{{"interactive_delay", "1000", "0"}}
				conn, done := f.connect(), make(chan struct{})
				require.NoError(t, conn.Ping(t.Context()))
				f.answerWith(quiet(t, done, c.rows, c.process))
				if !c.stalls {
					time.AfterFunc(3*timeout, func() { close(done) })
					require.NoError(t, conn.Exec(t.Context(), "SELECT n", client.WithStallTimeout(timeout)))
					return
				}
				defer close(done)
				err := conn.Exec(t.Context(), "SELECT n", client.WithStallTimeout(timeout))
				assert.Equal(t, &client.StallError{Address: f.address(), Timeout: timeout}, err)
				require.ErrorContains(t, err, "has sent nothing for 100ms")
				assert.True(t, client.Retryable(err))
			})
		})
	}
}

func TestProgressOfAQuietQueryOverHTTP(t *testing.T) {
	t.Parallel()
	f, done := newFixture(t, "http", ""), make(chan struct{})
	f.answerWith(quiet(t, done, nil, func() string { return `["a", 1, 42, 0]` }))
	finish := sync.OnceFunc(func() { close(done) })
	require.NoError(t, f.connect().Exec(t.Context(), "SELECT n", client.WithProgress(func(p client.Progress) {
		assert.EqualValues(t, 42, p.Rows)
		finish()
	})))
	assert.Equal(t, "1", f.last("SELECT n").Settings["send_progress_in_http_headers"])

	f.Profile = [][3]string{{"readonly", "1", "1"}}
	require.NoError(t, f.connect().Exec(t.Context(), "SELECT n"))
	assert.Empty(t, f.last("SELECT n").Settings)
}
