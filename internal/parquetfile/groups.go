package parquetfile

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ch-arrow/charrow/internal/wire"
)

// budget is how a Writer shares out its memory. Only workers depends on the number of cores,
// and the bytes of the file do not depend on that.
type budget struct {
	// A segment is sent off once it has leastSegment bytes, and never has many more than mostSegment.
	leastSegment, mostSegment int
	// window is the bytes of the segments that may be left to the workers, when they are more than one.
	window int
	// group is the memory of the pages and dictionaries at which a row group ends.
	group   int
	workers int
	// overhead is what a batch takes besides its values.
	overhead int
}

func newBudget(c Config, leaves int) budget {
	const leastPage, perColumn, perDictionary = 64 << 10, 256, 16 << 10
	b := budget{
		mostSegment: min(c.Memory/6, 48<<20),
		window:      min(c.Memory/6, 16<<20),
		group:       min(c.Memory/3, cmp.Or(c.GroupMemory, 1<<30)),
		workers:     max(1, min(c.Concurrency, c.Memory/3/(scratchMemory+c.codec().memory()))),
		overhead:    leaves * perColumn,
	}
	b.leastSegment = min(max(min(leaves, 1<<10)*leastPage, 8<<20), b.mostSegment)
	if leaves > b.group/perDictionary { // too many to keep from one segment to the next
		b.group = 0
	}
	return b
}

// rowGroup is the chunks of some rows, which grow as their segments are encoded.
type rowGroup struct {
	chunks      []*chunk
	rows, bytes int
	// held is the memory that the settled segments left, and settledBytes what they had.
	held, settledBytes int
}

// segment is the rows of a row group that are encoded together: about one batch. Once that is done it is settled,
// and only its pages and its share of the dictionaries stay in memory.
type segment struct {
	parts   []selection
	batches []*heldBatch
	// bytes is of Arrow data, and size has the overhead of the batches too.
	rows, bytes, size int

	number    int
	group     *rowGroup
	last      bool // of its group
	groupRows int  // how many rows its group is expected to get

	workers *workers
	tasks   sync.WaitGroup
	// held and tables are the memory that it leaves. Hash tables grow in rare leaps, so no forecast goes by them.
	held, tables atomic.Int64
	once         sync.Once
	err          error
}

// task returns a task that the segment waits for.
func (s *segment) task(l *leaf, weight int, run func(w *worker) error) *task {
	s.tasks.Add(1)
	return &task{turn: s.number, weight: weight, run: func(w *worker) {
		defer s.tasks.Done()
		if err := run(w); err != nil {
			s.once.Do(func() { s.err = wire.InColumn(l.path[0], err) })
		}
	}}
}

// add deals a batch out to segments, and gives up the caller's use of it.
func (w *Writer) add(b *heldBatch) {
	defer b.release()
	large, segmentBytes := b.size > w.budget.mostSegment, w.budget.mostSegment
	if large { // it has to be cut anyway, and small segments keep few pages waiting beside it
		segmentBytes = w.budget.leastSegment
	}
	for _, piece := range b.pieces {
		rowSize := 1 + piece.Size()/piece.Len
		for lo := 0; lo < piece.Len && w.err == nil; {
			g, s := w.group, w.filling
			room := min(w.config.GroupBytes-g.bytes, segmentBytes-s.bytes)
			n := min(piece.Len-lo, w.config.GroupRows-g.rows, 1+(room-1)/rowSize)
			s.parts = append(s.parts, selection{Column: piece, lo: lo, hi: lo + n})
			s.batches = append(s.batches, b)
			b.users++
			lo += n
			g.rows, g.bytes = g.rows+n, g.bytes+n*rowSize
			s.rows, s.bytes, s.size = s.rows+n, s.bytes+n*rowSize, s.size+n*rowSize+w.budget.overhead

			full := g.rows == w.config.GroupRows || g.bytes >= w.config.GroupBytes
			if full || s.size >= w.budget.leastSegment {
				w.send(full)
			}
		}
	}
	if large { // let go of it before the caller makes the next
		if w.filling.rows > 0 {
			w.send(false)
		}
		w.settleAll()
	}
}

// send has the filling segment encoded, and waits for older ones until the rest fit the window.
//
// Whether the row group has room for another segment is forecast from those that are settled. Which those are depends
// on sizes alone, never on how fast the workers were.
func (w *Writer) send(last bool) {
	g, s := w.group, w.filling
	forecast := g.held + int(w.density*float64(g.bytes-g.settledBytes+s.bytes/2))
	if !last && forecast >= w.budget.group {
		last, w.fittingRows = true, (cmp.Or(w.fittingRows, g.rows)+g.rows)/2
	}
	s.number, s.group, s.last, s.workers, s.groupRows = w.sent, g, last, w.workers, g.rows
	if !last {
		const usualShrinkage = 4
		bytes := min(float64(w.config.GroupBytes), usualShrinkage*float64(w.budget.group))
		fitting := cmp.Or(float64(w.fittingRows), bytes/float64(g.bytes)*float64(g.rows))
		s.groupRows = max(g.rows, int(min(fitting, float64(w.config.GroupRows))))
	}
	if w.err != nil { // the group is only ended, to free it
		s.parts = nil
	}
	w.startTasks(s)

	w.sent, w.filling, w.encoding = w.sent+1, &segment{}, append(w.encoding, s)
	s.size += 4 * w.budget.overhead // for its tasks and pages
	w.encodingSize += s.size
	if last {
		w.group, w.ended = &rowGroup{}, w.ended+1
	}
	for len(w.encoding) > 1 && w.encodingSize > w.budget.window {
		w.settle()
	}
}

func (w *Writer) startTasks(s *segment) {
	g := s.group
	tasks := make([]*task, len(w.encoders))
	for i, e := range w.encoders {
		if len(g.chunks) == i {
			g.chunks = append(g.chunks, &chunk{leaf: e.leaf})
		}
		c, weight := g.chunks[i], 0
		for _, part := range s.parts {
			weight += e.weight(part)
		}
		tasks[i] = s.task(e.leaf, weight, func(w *worker) error { return e.encode(w, c, s) })
		tasks[i].lane = &e.lane
	}
	slices.SortFunc(tasks, func(a, b *task) int { return cmp.Compare(b.weight, a.weight) })
	w.workers.start(tasks...)
	w.workers.catchUp()
}

// settle waits for the oldest segment, and writes its row group if that ends with it.
func (w *Writer) settle() {
	s := w.encoding[0]
	w.encoding, w.encodingSize = slices.Delete(w.encoding, 0, 1), w.encodingSize-s.size
	s.tasks.Wait()
	for _, b := range s.batches {
		b.release()
	}
	w.err = cmp.Or(w.err, s.err)
	g := s.group
	if !s.last {
		g.held, g.settledBytes = g.held+int(s.held.Load()+s.tables.Load()), g.settledBytes+s.bytes
		w.density = max(0, float64(s.held.Load())/float64(s.bytes))
		return
	}
	if w.err == nil {
		w.err = w.file.writeGroup(g)
	}
	for _, c := range g.chunks {
		for _, p := range c.allPages() {
			p.free(w.workers.memory)
		}
	}
}

// settleAll leaves nothing in memory but the open row group.
func (w *Writer) settleAll() {
	for len(w.encoding) > 0 {
		w.settle()
	}
	for _, e := range w.encoders {
		e.dropSpare()
	}
}
