//go:build integration

package test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/internal/engine"
)

var chaosTime = flag.Duration("chaos-time", 2*time.Second, "how long TestChaos runs for each protocol")

// chaosProxy passes connections on, and now and then cuts one, stalls one for good, or delays a piece of one.
type chaosProxy struct {
	target                string
	seed                  atomic.Uint64
	open                  atomic.Int64 // the client's connections
	cuts, stalls, delayed atomic.Int64
}

func (p *chaosProxy) serve(near net.Conn) {
	p.open.Add(1)
	defer p.open.Add(-1)
	var faulted atomic.Bool
	far, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer far.Close()
	var both sync.WaitGroup
	both.Go(func() { p.pass(near, far, near, &faulted) })
	p.pass(far, near, near, &faulted)
	// The server gets an orderly end, as this build can abort at a reset.
	_ = far.(*net.TCPConn).CloseWrite()
	_ = far.SetReadDeadline(time.Now().Add(2 * time.Second))
	both.Wait()
}

// pass copies until src ends. After a fault it drops what it reads.
func (p *chaosProxy) pass(dst, src, near net.Conn, faulted *atomic.Bool) {
	random := rand.New(rand.NewPCG(p.seed.Add(1), 0))
	buffer := make([]byte, 32<<10)
	for piece := 0; ; piece++ {
		n, err := src.Read(buffer)
		if err != nil {
			if !faulted.Load() {
				_ = dst.(*net.TCPConn).CloseWrite()
			}
			return
		}
		dice := random.IntN(400)
		if piece < 2 { // the greeting is spared, for the same reason
			dice = 399
		}
		switch {
		case faulted.Load():
		case dice < 3:
			faulted.Store(true)
			_, _ = dst.Write(buffer[:random.IntN(n)])
			if dice == 0 {
				p.stalls.Add(1)
			} else {
				p.cuts.Add(1)
				_ = near.Close()
			}
		case dice < 20:
			p.delayed.Add(1)
			time.Sleep(time.Duration(random.IntN(10)) * time.Millisecond)
			fallthrough
		default:
			_, _ = dst.Write(buffer[:n])
		}
	}
}

// chaos is the calls of one run, and what they have promised.
type chaos struct {
	t     *testing.T
	c     *client.Client
	table string

	nextID              atomic.Int64
	whole, failed, late atomic.Int64
	latest              atomic.Int64 // the most nanoseconds past a deadline
	stored, absent      sync.Map     // the ids of inserts
}

// query reads a range that is its own, so that a row of any other call would show.
func (c *chaos) query(ctx context.Context, random *rand.Rand) error {
	first, count := uint64(c.nextID.Add(1))*1e6, uint64(random.IntN(1+random.IntN(20000)))
	result, err := c.c.Query(ctx, "SELECT number, toString(number) FROM numbers({first:UInt64}, {count:UInt64}) "+
		"SETTINGS max_block_size = 2000, max_threads = 1",
		client.WithParameter("first", fmt.Sprint(first)), client.WithParameter("count", fmt.Sprint(count)))
	if err != nil {
		return err
	}
	defer result.Release()
	want, leaves := first, random.IntN(20) == 0
	for result.Next() {
		texts := result.RecordBatch().Column(1).(*array.String)
		for i, n := range result.RecordBatch().Column(0).(*array.Uint64).Values() {
			if n != want || texts.Value(i) != strconv.FormatUint(want, 10) {
				c.t.Errorf("got %d and %q for %d", n, texts.Value(i), want)
			}
			want++
		}
		if leaves {
			return nil
		}
	}
	if result.Err() == nil {
		assert.Equal(c.t, count, want-first, "rows")
	}
	return result.Err()
}

const chaosRows = 100

func repeatedID(id int64) arrow.RecordBatch {
	builder := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema(numberField, nil))
	defer builder.Release()
	for range chaosRows {
		builder.Field(0).(*array.Int64Builder).Append(id)
	}
	return builder.NewRecordBatch()
}

func (c *chaos) insert(ctx context.Context) error {
	id := c.nextID.Add(1)
	batch := repeatedID(id)
	src, _ := array.NewRecordReader(batch.Schema(), []arrow.RecordBatch{batch})
	defer src.Release()
	_, err := c.c.Insert(ctx, c.table, src)
	if failure, _ := errors.AsType[*client.InsertError](err); err == nil {
		c.stored.Store(id, true)
	} else if failure.RowsSent == 0 {
		c.absent.Store(id, true)
	}
	return err
}

// push feeds an Inserter, whose retries must store each row once.
func (c *chaos) push(until time.Time) {
	var in *client.Inserter
	for in == nil {
		in, _ = c.c.NewInserter(c.t.Context(), c.table, client.WithFlushSize(chaosRows, 1<<20), client.WithRetries(20))
	}
	for time.Now().Before(until) {
		id := c.nextID.Add(1)
		err := in.Write(c.t.Context(), repeatedID(id))
		if err == nil {
			c.stored.Store(id, true)
		} else {
			c.absent.Store(id, true)
		}
	}
	assert.NoError(c.t, in.Close(c.t.Context()))
}

func (c *chaos) work(seed uint64, until time.Time) {
	random := rand.New(rand.NewPCG(seed, 1))
	for time.Now().Before(until) {
		deadline := time.Now().Add(time.Duration(1+random.IntN(3000)) * time.Millisecond)
		ctx, cancel := context.WithDeadline(c.t.Context(), deadline)
		var err error
		if random.IntN(8) == 0 {
			err = c.insert(ctx)
		} else {
			err = c.query(ctx, random)
		}
		c.judge(err, time.Since(deadline))
		cancel()
	}
}

func (c *chaos) judge(err error, past time.Duration) {
	if latest := c.latest.Load(); int64(past) > latest {
		c.latest.CompareAndSwap(latest, int64(past))
	}
	if failure, ok := errors.AsType[*client.InsertError](err); ok {
		err = failure.Err
	}
	switch {
	case err == nil:
		c.whole.Add(1)
	case errors.Is(err, context.DeadlineExceeded):
		c.late.Add(1)
	case client.Retryable(err) && !errors.Is(err, io.EOF):
		c.failed.Add(1)
	default:
		c.t.Errorf("an error that the proxy does not explain: %v", err)
	}
}

func (c *chaos) checkTable(s *engine.Server) {
	out, err := s.Query("SELECT c, count() FROM "+c.table+" GROUP BY c", parameters())
	require.NoError(c.t, err)
	counts := map[any]int{}
	for line := range strings.Lines(string(out)) {
		var id int64
		var count int
		_, err := fmt.Sscan(line, &id, &count)
		require.NoError(c.t, err)
		assert.Equal(c.t, chaosRows, count, "the rows of insert %d", id)
		counts[id] = count
	}
	for id := range c.stored.Range {
		assert.Contains(c.t, counts, id, "an insert that succeeded")
	}
	for id := range c.absent.Range {
		assert.NotContains(c.t, counts, id, "an insert that wrote nothing")
	}
	assert.NotEmpty(c.t, counts)
}

// clientGoroutines counts the frames of the client on all stacks.
func clientGoroutines() int {
	stacks := make([]byte, 16<<20)
	stacks = stacks[:runtime.Stack(stacks, true)]
	return strings.Count(string(stacks), "charrow/client.")
}

// TestChaos runs 200 goroutines over a pool of 8, through a proxy that cuts, stalls and delays.
func TestChaos(t *testing.T) {
	s, err := engine.Start()
	require.NoError(t, err)
	defer s.Stop()
	for _, p := range []protocol{{"http", s.HTTP, "compress=0"}, {"clickhouse", s.TCP, "compress=1"}} {
		t.Run(p.scheme, func(t *testing.T) {
			_, err := s.Query("CREATE TABLE "+p.scheme+" (c Int64) ENGINE = MergeTree ORDER BY c "+
				"SETTINGS non_replicated_deduplication_window = 100000", nil)
			require.NoError(t, err)
			proxy := &chaosProxy{target: p.address}
			c := &chaos{t: t, table: p.scheme}
			c.c = p.at(listen(t, proxy.serve)).connect(t, client.WithMaxConnections(8),
				client.WithStallTimeout(500*time.Millisecond), client.WithDialTimeout(time.Second))

			until := time.Now().Add(*chaosTime)
			var running sync.WaitGroup
			for i := range uint64(200) {
				running.Go(func() { c.work(i, until) })
			}
			running.Go(func() { c.push(until) })
			running.Wait()
			require.NoError(t, c.c.Close())

			t.Logf(
				"%d calls were whole, %d failed and %d ran out of time, at most %s past the deadline; "+
					"%d cuts, %d stalls, %d delays; %+v",
				c.whole.Load(),
				c.failed.Load(),
				c.late.Load(),
				time.Duration(c.latest.Load()), proxy.cuts.Load(), proxy.stalls.Load(), proxy.delayed.Load(),
				c.c.Stats())
			c.checkTable(s)
			assert.Positive(t, c.whole.Load())
			assert.Positive(t, proxy.cuts.Load()+proxy.stalls.Load())
			assert.Less(t, time.Duration(c.latest.Load()), 500*time.Millisecond, "a call outlived its deadline")
			assert.Zero(t, c.c.Stats().InUse+c.c.Stats().Idle)
			assert.Eventually(t, func() bool { return proxy.open.Load() == 0 && clientGoroutines() == 0 },
				5*time.Second, 50*time.Millisecond, "a connection or a goroutine is left")
		})
	}
}
