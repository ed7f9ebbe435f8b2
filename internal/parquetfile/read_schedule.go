package parquetfile

import (
	"cmp"
	"slices"
	"sync"
)

// stage is some work for each column: to open a row group, or to make its part of a batch.
type stage struct {
	run func(column int) error
	// size is about the memory that the stage holds until its result has been used.
	size  int
	batch *batchParts // nil where a group is opened
	// isSmall means that its work takes less time than waking another goroutine.
	isSmall bool

	ready []int // the columns that have done the stage before, and have not begun this one
	left  int
	errs  []error
}

// schedule takes each column through the stages in their order, and lets the quick ones run ahead of the slow.
// A worker takes a column of the oldest stage. If there is none, it plans another stage, or else helps a busy column.
//
// The caller counts as one of the workers, and joins them only while it has to wait. So a caller that is the
// slowest stage, such as a writer in a system call, never has to win its core back from them.
type schedule struct {
	// plan returns the next stage, or nil if there is none for now. It is told whether all work before it is done.
	plan func(settled bool) *stage
	// help returns some work that a busy column will soon need, or nil.
	help func(column int) func()

	columns, maxWorkers, maxStages, maxBytes int

	mutex   sync.Mutex
	changed sync.Cond
	stages  []*stage // that have not been handed over
	waiting []int    // the columns that have done them all
	busy    []int
	jobs    int // that are running
	workers int // besides the caller
	inUse   int // the size of the stage that was handed over last
	stopped bool
}

// next returns the oldest stage once it is done, or nil after the last.
func (s *schedule) next() (*stage, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.inUse = 0
	for len(s.stages) == 0 || s.stages[0].left > 0 {
		switch {
		case s.work():
		case len(s.stages) == 0 && s.jobs == 0:
			return nil, nil
		case len(s.stages) == 0 || s.stages[0].left > 0:
			s.changed.Wait()
		}
	}
	done := s.stages[0]
	s.stages, s.inUse = slices.Delete(s.stages, 0, 1), done.size
	if !done.isSmall {
		s.recruit()
	}
	return done, cmp.Or(done.errs...)
}

// stop waits for the workers, and returns the stages that were not handed over.
func (s *schedule) stop() []*stage {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.stopped = true
	for s.workers > 0 {
		s.changed.Wait()
	}
	return s.stages
}

// wake tells the workers that help may have work for them.
func (s *schedule) wake() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.recruit()
}

// The methods below are called with the mutex held.

// recruit has one more worker look for a job. One that finds none ends.
func (s *schedule) recruit() {
	s.changed.Signal()
	if s.stopped || s.workers == s.maxWorkers {
		return
	}
	s.workers++
	go func() {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		for !s.stopped && s.work() { //nolint:revive // work is the body
		}
		s.workers--
		s.changed.Signal()
	}()
}

// work does one job, if there is any.
func (s *schedule) work() bool {
	isReady := func(t *stage) bool { return len(t.ready) > 0 }
	if i := slices.IndexFunc(s.stages, isReady); i >= 0 {
		s.advance(s.stages[i])
		return true
	}
	if s.addStage() {
		return true
	}
	for _, column := range s.busy {
		if job := s.help(column); job != nil {
			s.recruit()
			s.do(job)
			return true
		}
	}
	return false
}

// do gives up the mutex for a job.
func (s *schedule) do(job func()) {
	s.jobs++
	s.mutex.Unlock()
	defer func() {
		s.mutex.Lock()
		s.jobs--
		s.changed.Signal()
	}()
	job()
}

// advance takes one column through a stage. A column that fails goes no further.
func (s *schedule) advance(t *stage) {
	column := t.ready[0]
	t.ready, s.busy = t.ready[1:], append(s.busy, column)
	if !t.isSmall {
		s.recruit()
	}
	s.do(func() { t.errs[column] = t.run(column) })
	s.busy = slices.DeleteFunc(s.busy, func(other int) bool { return other == column })
	t.left--
	if t.left == 0 && t.batch != nil {
		t.size = t.batch.size()
	}
	switch after := slices.Index(s.stages, t) + 1; {
	case t.errs[column] != nil:
	case after < len(s.stages):
		s.stages[after].ready = append(s.stages[after].ready, column)
	default:
		s.waiting = append(s.waiting, column)
	}
}

// addStage plans a stage if there is room for one more of the largest that is held. There is always room for one.
func (s *schedule) addStage() bool {
	held, largest, settled := s.inUse, s.inUse, s.jobs == 0
	for _, t := range s.stages {
		held, largest = held+t.size, max(largest, t.size)
	}
	hasFailed := len(s.waiting) < s.columns && settled
	if hasFailed || len(s.stages) == s.maxStages || held > 0 && largest > s.maxBytes-held {
		return false
	}
	t := s.plan(settled)
	if t == nil {
		return false
	}
	t.ready, t.left, t.errs = s.waiting, s.columns, make([]error, s.columns)
	s.stages, s.waiting = append(s.stages, t), nil
	return true
}
