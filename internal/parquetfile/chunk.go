package parquetfile

import (
	"cmp"
	"math/bits"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/parquet-go/parquet-go/bloom"
	"github.com/parquet-go/parquet-go/bloom/xxhash"
	"github.com/parquet-go/parquet-go/format"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/internal/wire"
)

// chunk is one leaf of one row group.
type chunk struct {
	leaf       *leaf
	weight     int
	encoding   format.Encoding
	dictionary *page
	pages      []*page
}

// allPages returns the pages in the order of the file.
func (c *chunk) allPages() []*page {
	if c.dictionary == nil {
		return c.pages
	}
	return append([]*page{c.dictionary}, c.pages...)
}

// rowGroup is some rows on their way to being encoded.
type rowGroup struct {
	parts       []selection
	batches     []*heldBatch
	rows, bytes int

	chunks []*chunk
	tasks  sync.WaitGroup
	once   sync.Once
	err    error
}

// workers runs tasks, as many at once as it has turns.
type workers struct {
	turns  chan *worker // nil stands for one that has not been needed yet
	codec  codec
	memory memory.Allocator
}

func newWorkers(c Config) *workers {
	pool := &workers{make(chan *worker, c.Concurrency), c.codec(), cmp.Or(c.Stream.Memory, column.Recycler)}
	for range c.Concurrency {
		pool.turns <- nil
	}
	return pool
}

// idleWorkers are shared, so that many open Writers cost no more scratch memory than those that are busy.
var idleWorkers = sync.Pool{New: func() any { return new(worker) }}

func (pool *workers) run(t task) ([]task, error) {
	w := <-pool.turns
	if w == nil {
		w = idleWorkers.Get().(*worker)
	}
	defer func() { pool.turns <- w }()
	if w.codec != pool.codec {
		w.codec, w.compress = pool.codec, newCompressor(pool.codec)
		w.entropy = nil
		if w.codec.id() == format.Zstd && w.codec.level <= 1 {
			w.entropy = newEntropyCoder()
		}
	}
	w.memory, w.dictionary.source = pool.memory, nil
	return t(w)
}

// rest gives the workers up. No task may be running.
func (pool *workers) rest() {
	for range cap(pool.turns) {
		if w := <-pool.turns; w != nil {
			idleWorkers.Put(w)
		}
		pool.turns <- nil
	}
}

// A task may start others, which run after it.
type task func(w *worker) (next []task, err error)

func (pool *workers) start(g *rowGroup, l *leaf, t task) {
	run := func() {
		next, err := pool.run(t)
		if err != nil {
			g.once.Do(func() { g.err = wire.InColumn(l.path[0], err) })
		}
		for _, t := range next {
			pool.start(g, l, t)
		}
	}
	if cap(pool.turns) == 1 {
		run()
	} else {
		g.tasks.Go(run)
	}
}

func (pool *workers) encode(g *rowGroup, leaves []*leaf) {
	for _, l := range leaves {
		c := &chunk{leaf: l}
		for _, part := range g.parts {
			c.weight += l.weight(part)
		}
		g.chunks = append(g.chunks, c)
	}
	// The largest start first, so that no core is left alone with one at the end.
	heavierFirst := func(a, b *chunk) int { return cmp.Compare(b.weight, a.weight) }
	for _, c := range slices.SortedFunc(slices.Values(g.chunks), heavierFirst) {
		pool.start(g, c.leaf, func(w *worker) ([]task, error) { return w.encodeChunk(c, g.parts) })
	}
}

// pagesPerTask keeps tasks large enough to be worth a goroutine.
const pagesPerTask = 4

// encodeChunk encodes a chunk that has a dictionary. For any other it returns tasks, as its pages are independent.
func (w *worker) encodeChunk(c *chunk, parts []selection) ([]task, error) {
	l := c.leaf
	c.pages = l.cutPages(parts)
	reached, forced := 0, false
	for _, part := range parts {
		values := l.reach(part)
		reached += values.count()
		forced = forced || values.Shape == column.Dictionary && l.physical == format.ByteArray
	}
	chosen := choice{encoding: format.Plain}
	for i := 0; i < len(c.pages) && !forced; i++ {
		if v := w.loadValues(l, c.pages[i]); v.n > 0 {
			present := float64(v.n) / float64(c.pages[i].entries)
			chosen = w.choose(l, v, max(v.n, int(present*float64(reached))))
			break
		}
	}
	if forced || chosen.entries > 0 {
		c.encoding = format.RLEDictionary
		if done, err := w.encodeIndexed(c, chosen, forced); done || err != nil {
			return nil, err
		}
	}

	c.encoding = chosen.encoding
	err := w.encodePages(c, c.pages[:1])
	ratio := w.codedRatio // so that the bytes do not depend on which worker takes a task
	var tasks []task
	for pages := range slices.Chunk(c.pages[1:], pagesPerTask) {
		tasks = append(tasks, func(w *worker) ([]task, error) {
			w.codedRatio = ratio
			return nil, w.encodePages(c, pages)
		})
	}
	return tasks, err
}

func (w *worker) encodePages(c *chunk, pages []*page) error {
	for _, p := range pages {
		p.free(w.memory) // from a dictionary that was given up
		v := w.loadValues(c.leaf, p)
		p.bounds = c.leaf.boundsOf(v)
		w.inspect(c.leaf, p, v)
		if err := w.finishData(c.leaf, p, c.encoding, w.encode(c.leaf, c.encoding, v)); err != nil {
			return err
		}
	}
	return nil
}

// inspect notes what else the file needs to know of a page's values.
func (w *worker) inspect(l *leaf, p *page, v values) {
	p.notText = l.textIfValid && !kernel.IsText(v.bytes(), v.offsets)
	for i := 0; i < v.n && l.bloom; i++ {
		if v.offsets != nil {
			p.hashes = append(p.hashes, xxhash.Sum64(v.data[v.offsets[i]:v.offsets[i+1]]))
		} else {
			p.hashes = append(p.hashes, xxhash.Sum64(v.data[i*l.width:][:l.width]))
		}
	}
}

// bloomFilter returns the filter of a chunk, with its header.
func (c *chunk) bloomFilter() []byte {
	const bitsPerValue = 11
	count := 1
	for _, p := range c.allPages() {
		count += len(p.hashes)
	}
	// Some readers need a power of two.
	blocks := 1 << bits.Len(uint(bloom.NumSplitBlocksOf(int64(count), bitsPerValue)-1))
	filter := make(bloom.SplitBlockFilter, min(blocks, 4<<20))
	for _, p := range c.allPages() {
		filter.InsertBulk(p.hashes)
	}
	return append(marshal(&format.BloomFilterHeader{
		NumBytes:    int32(len(filter.Bytes())),
		Algorithm:   format.BloomFilterAlgorithm{Value: &format.SplitBlockAlgorithm{}},
		Hash:        format.BloomFilterHash{Value: &format.XxHash{}},
		Compression: format.BloomFilterCompression{Value: &format.BloomFilterUncompressed{}},
	}), filter.Bytes()...)
}
