package parquetfile

import (
	"cmp"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
)

// worker is the scratch memory of one goroutine.
type worker struct {
	levels
	compressors
	memory memory.Allocator // for finished pages

	gathered, printed values
	offsets           []int32 // gathered's, kept while it has none
	indexes, numbers  []int32
	marks             []byte
	narrow            []byte
	body, encoded     []byte
	sample            kernel.Dictionary
	renumbering       renumbering
}

// scratchMemory is about what a worker takes besides its compressors.
const scratchMemory = 2 * largePageBytes

// trim lets go of the scratch memory if a very large value has made it grow.
func (w *worker) trim() {
	if cap(w.gathered.data)+cap(w.body)+cap(w.encoded)+cap(w.compressed)+cap(w.def) > 2*scratchMemory {
		*w = worker{compressors: compressors{codec: w.codec}, memory: w.memory}
	}
}

// idleWorkers are shared, so that many open Writers cost no more scratch memory than those that are busy.
// A sync.Pool would keep one for each processor.
var idleWorkers struct {
	sync.Mutex
	list     []*worker
	expiring bool
}

func takeWorker() *worker {
	idleWorkers.Lock()
	defer idleWorkers.Unlock()
	last := len(idleWorkers.list) - 1
	if last < 0 {
		return new(worker)
	}
	w := idleWorkers.list[last]
	idleWorkers.list = slices.Delete(idleWorkers.list, last, last+1)
	return w
}

func (w *worker) rest() {
	const idleTime = 5 * time.Second
	idleWorkers.Lock()
	defer idleWorkers.Unlock()
	idleWorkers.list = append(idleWorkers.list, w)
	if !idleWorkers.expiring { // a timer that is kept and reset would crash a program's tests under synctest
		idleWorkers.expiring = true
		time.AfterFunc(idleTime, dropIdleWorkers)
	}
}

func dropIdleWorkers() {
	idleWorkers.Lock()
	defer idleWorkers.Unlock()
	idleWorkers.list, idleWorkers.expiring = nil, false
}

// task is work for one goroutine. Those of the oldest turn go first, and of those the heaviest,
// so that no core is left alone with a large one at the end.
type task struct {
	turn, weight int
	lane         *lane // or nil
	run          func(w *worker)
}

// lane makes its tasks run one after another.
type lane struct{ tasks []*task }

// workers runs tasks on up to limit goroutines, which end when there are none left.
// With a limit of 1 there are no goroutines, and tasks run in catchUp.
type workers struct {
	limit  int
	codec  codec
	memory memory.Allocator

	mutex   sync.Mutex
	ready   []*task // in their order
	running int
}

func newWorkers(c Config, limit int) *workers {
	return &workers{limit: limit, codec: c.codec(), memory: cmp.Or(c.Stream.Memory, column.Recycler)}
}

func (pool *workers) start(tasks ...*task) {
	pool.mutex.Lock()
	defer pool.mutex.Unlock()
	for _, t := range tasks {
		if t.lane != nil {
			t.lane.tasks = append(t.lane.tasks, t)
		}
		if t.lane == nil || len(t.lane.tasks) == 1 {
			pool.makeReady(t)
		}
	}
}

func (pool *workers) makeReady(t *task) {
	place, _ := slices.BinarySearchFunc(pool.ready, t, func(other, t *task) int {
		return cmp.Or(cmp.Compare(other.turn, t.turn), cmp.Compare(t.weight, other.weight), -1)
	})
	pool.ready = slices.Insert(pool.ready, place, t)
	if pool.limit > 1 && pool.running < pool.limit {
		pool.running++
		go pool.work()
	}
}

func (pool *workers) catchUp() {
	if pool.limit == 1 {
		pool.running++
		pool.work()
	}
}

func (pool *workers) work() {
	w := takeWorker()
	if w.codec != pool.codec {
		w.compressors = compressors{codec: pool.codec}
	}
	w.memory = pool.memory

	pool.mutex.Lock()
	defer pool.mutex.Unlock()
	for len(pool.ready) > 0 {
		t := pool.ready[0]
		pool.ready[0], pool.ready = nil, pool.ready[1:]
		pool.mutex.Unlock()
		t.run(w)
		w.trim()
		if pool.limit > 1 {
			runtime.Gosched() // the caller and its reader may be waiting for a processor, to bring more work
		}
		pool.mutex.Lock()
		if t.lane == nil {
			continue
		}
		t.lane.tasks = slices.Delete(t.lane.tasks, 0, 1)
		if len(t.lane.tasks) > 0 {
			pool.makeReady(t.lane.tasks[0])
		}
	}
	pool.running--
	w.rest()
}

// each calls do for each number below n, ahead of all other tasks, and waits for that.
func (pool *workers) each(n int, do func(i int)) {
	var left sync.WaitGroup
	var next atomic.Int64
	left.Add(n)
	run := func(*worker) {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			do(i)
			left.Done()
		}
	}
	for range min(n, pool.limit) {
		pool.start(&task{turn: -1, run: run})
	}
	pool.catchUp()
	left.Wait()
}
