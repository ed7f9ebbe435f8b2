package client

import (
	"context"
	"strconv"
	"time"

	"github.com/ch-arrow/charrow/internal/sqltext"
)

// stallWatch ends a call that has waited for too long without a byte moving.
// Halfway there it asks the server, on another connection, whether the statement is merely quiet.
type stallWatch struct {
	*call
	seen     int64 // the count of moves
	lastLife time.Time
	last     *process        // the answer before
	servers  map[string]bool // that have answered
}

func (c *call) watchForStalls() {
	if c.stallTimeout > 0 {
		w := &stallWatch{call: c, lastLife: time.Now()}
		c.every(c.stallTimeout/4, w.check)
	}
}

func (w *stallWatch) check() {
	sending := w.sending.Load()
	if moved := w.hasMoved(); moved || !sending && !w.awaiting.Load() {
		w.lastLife = time.Now()
		return
	}
	if time.Since(w.lastLife) < w.stallTimeout/2 {
		return
	}
	running := !sending && !w.chatty.Load() && w.mayBeRunning()
	moved := w.hasMoved() // while we asked
	if running || moved {
		w.lastLife = time.Now()
	}
	if time.Since(w.lastLife) >= w.stallTimeout {
		w.cancel(&StallError{w.conn.host, sending, w.stallTimeout})
	}
}

func (w *stallWatch) hasMoved() bool {
	before := w.seen
	w.seen = w.moves.Load()
	return w.seen != before
}

// mayBeRunning is false if the server cannot be reached, lacks the statement, or has sent what never arrived.
// A server that does not say, and a balancer that leads to other servers, get the benefit of the doubt.
func (w *stallWatch) mayBeRunning() bool {
	const tries, headerRoom = 3, 16 << 10
	ctx, cancel := context.WithTimeout(w.ctx, max(w.stallTimeout/2, time.Second))
	defer cancel()
	for range tries {
		p, err := w.askProcess(ctx)
		if p == nil {
			return err == nil || codeOf(err) != 0
		}
		if p.running {
			progresses := w.last != nil && w.last.Progress != p.Progress
			w.last = p
			received := uint64(w.received.Load())
			return progresses || received == 0 || p.sent <= received+headerRoom
		}
		if w.servers == nil {
			w.servers = map[string]bool{}
		}
		w.servers[p.server] = true
	}
	return len(w.servers) > 1
}

// process is what a server says of a statement.
type process struct {
	Progress
	server  string
	running bool
	sent    uint64 // bytes
}

// askProcess looks for the call in system.processes, on a connection of its own. It returns nil if it gets no row.
func (c *call) askProcess(ctx context.Context) (*process, error) {
	r := c.derive("SELECT hostName() AS server, count() AS running, sum(ProfileEvents['NetworkSendBytes']) AS sent, " +
		"sum(read_rows) AS rows, sum(read_bytes) AS bytes, sum(total_rows_approx) AS total, " +
		"sum(written_rows) AS rows_out, sum(written_bytes) AS bytes_out " +
		"FROM system.processes WHERE query_id = " + sqltext.String(c.id))
	r.stallTimeout, r.aside = 0, true
	t := &transport{endpoint: c.endpoint}
	t.pool = newPool(c.endpoint, 1, func(ctx context.Context, l login, r *request) (*pooled, error) {
		return c.endpoint.connect(ctx, c.conn.host, l, r.header)
	})
	t.pool.close() // so that it keeps no connection
	rows, _, err := ownRows(ctx, t, r)
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	number := func(name string) uint64 {
		n, _ := strconv.ParseUint(rows[0][name], 10, 64)
		return n
	}
	progress := Progress{
		Rows: number("rows"), Bytes: number("bytes"), TotalRows: number("total"),
		WrittenRows: number("rows_out"), WrittenBytes: number("bytes_out"),
	}
	return &process{progress, rows[0]["server"], number("running") > 0, number("sent")}, nil
}
