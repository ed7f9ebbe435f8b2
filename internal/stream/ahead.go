package stream

import (
	"cmp"
	"io"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/ahead"
	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/wire"
)

const (
	defaultAheadBytes = 256 << 20
	maxConcurrency    = 256
)

// Ahead returns how much a reader may work on at once.
func (c *Config) Ahead() ahead.Limit {
	return ahead.Limit{Tasks: min(c.Concurrency, maxConcurrency), Bytes: cmp.Or(c.AheadBytes, defaultAheadBytes)}
}

// Part is rows that have been read, in the wire's shape.
type Part struct {
	Rows  *column.Column // nil at the end of the input
	Block int            // 0 where there are no blocks
	First int64          // how many rows came before
}

// decode converts a part whose memory is that of owner.
func (d *Decoding) decode(owner *column.Owner, p Part) ([]arrow.RecordBatch, error) {
	rows := p.Rows
	if len(d.Chosen) < len(rows.Children) || !slices.IsSorted(d.Chosen) {
		rows = rows.Pick(d.Chosen)
	}
	batches, err := d.Decode(owner, rows, p.First)
	if err != nil && p.Block > 0 {
		located := wire.Locate(err)
		located.Block = p.Block
		return nil, located
	}
	return batches, err
}

// Parts turns the parts of a Source into batches. With concurrency, one goroutine reads them and others convert them.
type Parts struct {
	*Config
	Source *Source
	// Read reads the next part with the layouts of d, into the memory of the Source's Owner.
	Read func(d *Decoding) (Part, error)
	// NewDecoding is called for each part that is in the making at once, as layouts and conversions hold state.
	NewDecoding func() (*Decoding, error)
	Decoding    *Decoding // the first

	queue *ahead.Queue[[]arrow.RecordBatch]
	idle  pool[*Decoding]
}

// Next returns the batches of the next part, or none at the end.
func (p *Parts) Next() ([]arrow.RecordBatch, error) {
	if p.Concurrency <= 1 {
		defer p.Source.Owner.Release()
		part, err := p.Read(p.Decoding)
		if part.Rows == nil {
			return nil, err
		}
		return p.Decoding.decode(&p.Source.Owner, part)
	}
	if p.queue == nil {
		p.idle.put(p.Decoding)
		p.queue = ahead.Start(p.Ahead(), p.read)
	}
	batches, err := p.queue.Next()
	if err != nil {
		p.Close()
	}
	if err == io.EOF { //nolint:errorlint // read's own
		return nil, nil
	}
	return batches, err
}

func (p *Parts) read() (task ahead.Task[[]arrow.RecordBatch], _ error) {
	d, err := p.idle.get(p.NewDecoding)
	if err != nil {
		return task, err
	}
	part, err := p.Read(d)
	if part.Rows == nil {
		return task, cmp.Or(err, io.EOF)
	}
	owner := p.Source.Owner
	p.Source.Owner = p.newOwner()
	task.Size = part.Rows.Pick(d.Chosen).Size()
	task.Run = func() ([]arrow.RecordBatch, error) {
		defer p.idle.put(d)
		defer owner.Release()
		return d.decode(&owner, part)
	}
	return task, nil
}

// Close ends every goroutine but one that is blocked in the source's Read, and frees what was read ahead.
func (p *Parts) Close() {
	early := p.queue != nil && p.queue.Stop()
	p.Source.Stop()
	if early && p.Source.Interrupt != nil {
		p.Source.Interrupt()
	}
	if p.queue != nil {
		p.queue.Drain(ReleaseAll)
	}
	p.Source.Owner.Release()
}

// pool holds what is costly to make, and serves one goroutine at a time.
type pool[T any] struct {
	mutex sync.Mutex
	items []T
}

func (p *pool[T]) get(create func() (T, error)) (T, error) {
	p.mutex.Lock()
	if len(p.items) == 0 {
		p.mutex.Unlock()
		return create()
	}
	defer p.mutex.Unlock()
	item := p.items[len(p.items)-1]
	p.items = p.items[:len(p.items)-1]
	return item, nil
}

func (p *pool[T]) put(item T) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.items = append(p.items, item)
}
