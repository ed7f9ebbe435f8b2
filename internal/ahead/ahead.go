// Package ahead runs the tasks of a stream on other goroutines, and hands their results over in order.
package ahead

import (
	"errors"
	"io"
	"math"
	"sync"
)

// Task is one step of a stream. Size is about the memory that it holds until its result has been used.
type Task[T any] struct {
	Size int
	Run  func() (T, error)
	// Done is the result of a task that has nothing left to Run.
	Done T
}

// Limit bounds the tasks that are running, waiting or in use. There is always room for one.
type Limit struct {
	Tasks int // besides the one in use
	Bytes int
}

const (
	// A task below smallSize is not worth a goroutine, and smallPerTask of them count as one.
	smallSize    = 32 << 10
	smallPerTask = 32
)

// ErrStopped is what Next returns after Stop.
var ErrStopped = errors.New("reading has been stopped")

// Queue is the results of tasks. Stop and Wait may be called from any goroutine, and the rest from one at a time.
type Queue[T any] struct {
	results chan *result[T] // with room for all that the limit allows
	stopped chan struct{}
	fed     sync.WaitGroup
	inUse   load

	mutex       sync.Mutex
	changed     sync.Cond
	held, limit load
	isStopped   bool
	hasEnded    bool
}

type load struct{ shares, bytes int }

type result[T any] struct {
	load
	running sync.WaitGroup
	value   T
	err     error
}

// Start calls next on a goroutine of its own, whenever there is room for a task like the last, until it fails.
// Its error follows the results of its tasks, so a clean end is io.EOF.
func Start[T any](limit Limit, next func() (Task[T], error)) *Queue[T] {
	q := &Queue[T]{stopped: make(chan struct{}), limit: load{(limit.Tasks + 1) * smallPerTask, limit.Bytes}}
	q.results, q.changed.L = make(chan *result[T], q.limit.shares+1), &q.mutex
	q.fed.Go(func() { q.feed(next) })
	return q
}

func (q *Queue[T]) feed(next func() (Task[T], error)) {
	defer close(q.results)
	for {
		task, err := next()
		r := &result[T]{load: load{1, task.Size}, err: err}
		switch {
		case err != nil:
			q.mutex.Lock()
			q.hasEnded = true
			q.mutex.Unlock()
			q.results <- r
			return
		case task.Run == nil:
			r.value = task.Done
		case task.Size < smallSize:
			r.value, r.err = task.Run()
		default:
			r.running.Go(func() { r.value, r.err = task.Run() })
		}
		if task.Size >= smallSize {
			r.shares = smallPerTask
		}
		if !q.add(r) {
			return
		}
	}
}

// add queues r, and waits until there is room for as much again. It returns false after Stop.
func (q *Queue[T]) add(r *result[T]) bool {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.held = load{q.held.shares + r.shares, q.held.bytes + r.bytes}
	q.results <- r
	for !q.isStopped && !q.hasRoom(r.load) {
		q.changed.Wait()
	}
	return !q.isStopped
}

func (q *Queue[T]) hasRoom(l load) bool {
	return q.held.shares == 0 || q.held.shares+l.shares <= q.limit.shares && l.bytes <= q.limit.bytes-q.held.bytes
}

// Next returns the next result. The one before it no longer counts against the limit.
func (q *Queue[T]) Next() (value T, err error) {
	q.mutex.Lock()
	q.held = load{q.held.shares - q.inUse.shares, q.held.bytes - q.inUse.bytes}
	q.inUse = load{}
	q.mutex.Unlock()
	q.changed.Signal()
	select {
	case r := <-q.results:
		if r == nil {
			return value, ErrStopped
		}
		r.running.Wait()
		q.inUse = r.load
		return r.value, r.err
	case <-q.stopped:
		return value, ErrStopped
	}
}

// Stop starts no more calls of next, and does not wait for one. It reports whether the stream had yet to end.
func (q *Queue[T]) Stop() (early bool) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if !q.isStopped {
		q.isStopped = true
		close(q.stopped)
		q.changed.Signal()
	}
	return !q.hasEnded
}

// Wait returns once next is called no more.
func (q *Queue[T]) Wait() { q.fed.Wait() }

// Drain stops q, waits for its goroutines, and calls drop with each result that Next has not returned.
func (q *Queue[T]) Drain(drop func(T)) {
	q.Stop()
	for r := range q.results {
		r.running.Wait()
		drop(r.value)
	}
}

// Chunk is bytes of a stream. Free, which may be nil, is called once they have been read.
type Chunk struct {
	Data []byte
	Free func()
}

// Reader reads the chunks of a Queue.
type Reader struct {
	*Queue[Chunk]
	current Chunk
	err     error
}

func (r *Reader) Read(dst []byte) (int, error) {
	for len(r.current.Data) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		if r.current.Free != nil {
			r.current.Free()
		}
		r.current, r.err = r.Next()
	}
	n := copy(dst, r.current.Data)
	r.current.Data = r.current.Data[n:]
	return n, nil
}

const chunkSize, chunksAhead = 256 << 10, 8

var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// Read returns the bytes of src, which another goroutine reads into memory of its own.
// So Stop need not wait for a src that is blocked.
func Read(src io.Reader) *Reader {
	var failure error
	next := func() (Task[Chunk], error) {
		if failure != nil {
			return Task[Chunk]{}, failure
		}
		buffer, n := chunks.Get().(*[chunkSize]byte), 0
		n, failure = ReadSome(src, buffer[:])
		return Task[Chunk]{Size: chunkSize, Done: Chunk{buffer[:n], func() { chunks.Put(buffer) }}}, nil
	}
	return &Reader{Queue: Start(Limit{Tasks: chunksAhead, Bytes: math.MaxInt}, next)}
}

// ReadSome calls src until it gives a byte or an error.
func ReadSome(src io.Reader, dst []byte) (int, error) {
	for range 100 {
		if n, err := src.Read(dst); n > 0 || err != nil {
			return n, err
		}
	}
	return 0, io.ErrNoProgress
}
