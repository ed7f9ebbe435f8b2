package client

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"
)

// Progress is how much the server has read and written for a statement so far.
type Progress struct {
	Rows, Bytes uint64 // that it has read
	TotalRows   uint64 // its estimate of the rows to read, or 0
	// WrittenRows and WrittenBytes include what materialized views write.
	WrittenRows, WrittenBytes uint64
	QueryID                   string
}

// WithProgress calls report as a statement goes, never twice at once and never after its call has ended.
//
// Over TCP the server reports ten times a second, and at the end. Over HTTP it reports once, with its first bytes,
// so the client also asks system.processes, from another goroutine: after half a second, and ever less often.
func WithProgress(report func(Progress)) Option { return func(r *request) { r.progress = report } }

// tracker holds the progress of a request, over all its tries.
type tracker struct {
	reporting sync.Mutex
	state     atomic.Pointer[Progress]
}

func (t *tracker) latest(id string) Progress {
	p := *cmp.Or(t.state.Load(), &Progress{})
	p.QueryID = cmp.Or(p.QueryID, id)
	return p
}

// rename starts over, under another id.
func (t *tracker) rename(id string) { t.state.Store(&Progress{QueryID: id}) }

// quiesce waits for a report that is being made.
func (t *tracker) quiesce() {
	t.reporting.Lock()
	defer t.reporting.Unlock()
}

// report passes on totals, which never go back.
func (c *call) report(p Progress) {
	c.tracker.reporting.Lock()
	defer c.tracker.reporting.Unlock()
	if c.ctx.Err() != nil {
		return
	}
	was := c.tracker.latest(c.id)
	p = Progress{
		max(p.Rows, was.Rows), max(p.Bytes, was.Bytes), max(p.TotalRows, was.TotalRows),
		max(p.WrittenRows, was.WrittenRows), max(p.WrittenBytes, was.WrittenBytes), c.id,
	}
	c.tracker.state.Store(&p)
	if c.progress != nil {
		c.progress(p)
	}
}

// pollProgress asks after each quarter of the time so far, and at least every five seconds.
func (c *call) pollProgress() {
	start, due, refused := time.Now(), time.Time{}, false
	c.every(500*time.Millisecond, func() {
		if refused || time.Now().Before(due) {
			return
		}
		p, err := c.askProcess(c.ctx)
		due, refused = time.Now().Add(min(time.Since(start)/4, 5*time.Second)), codeOf(err) != 0
		if p != nil && p.running {
			c.report(p.Progress)
		}
	})
}
