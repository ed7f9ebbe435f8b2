package stream

import (
	"bytes"
	"encoding/binary"
	"io"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/ahead"
	"github.com/ch-arrow/charrow/internal/wire"
)

// runs reads the blocks of a file on several goroutines at once.
//
// A block does not say how long it is, so only reading all its strings shows where the next one starts. But every
// block starts alike: the number of columns, any number of rows, and the first column's name and type. So we jump
// nearly a block's length, and guess that the next such bytes are a start. A run is the blocks that start within
// one jump. With blocks of about 100 bytes:
//
//	starts    100        203    290 301        399
//	jumps     |--------> |-------->  |-------->
//	runs      one block  two blocks  one block
//
// A run counts only if the run before it ended where it starts. After a wrong guess, as when a string holds such a
// dump, or after any error, the rest is read in order. So every error has its true block and row.
type runs struct {
	*Blocks
	queue  *ahead.Queue[run]
	idle   pool[*Blocks]
	offset int64 // where the runs that counted have ended

	blockSize atomic.Int64 // the largest of the latest run

	// For the search.
	in            wire.Input
	from          int64
	count, header []byte // what comes before and after the number of rows
}

type run struct {
	start, end int64
	blocks     int
	batches    []arrow.RecordBatch
}

const (
	// Small blocks are taken together, up to runSize, to be worth a goroutine.
	runSize, runBlocks = 1 << 20, 128
	// A run that holds far more than its jump promised ends early.
	mostRunBlocks, mostRunFiller = 16 * runBlocks, 16 * runSize
)

// readRuns starts to read what follows the first block.
func (r *Blocks) readRuns() *runs {
	s := &runs{Blocks: r, offset: r.src.Offset(), from: r.src.Offset()}
	s.blockSize.Store(s.offset)
	s.count = binary.AppendUvarint(nil, uint64(len(r.headers)))
	s.header = wire.AppendString(wire.AppendString(nil, r.headers[0].Name), r.headers[0].typeName)
	limit := r.Ahead()
	if s.offset <= int64(limit.Bytes/2) { // else the first block is all that there is room for
		s.queue = ahead.Start(limit, s.plan)
	}
	return s
}

// plan returns the next run to read.
func (s *runs) plan() (task ahead.Task[run], _ error) {
	start, found := s.guess()
	if !found {
		return task, io.EOF
	}
	size := s.blockSize.Load()
	jump := max(size-size/32, min(runSize, runBlocks*size))
	s.from = start + jump
	task.Size = int(max(min(jump, 1<<30), runSize))
	task.Run = func() (run, error) { return s.read(start, start+jump) }
	return task, nil
}

// guess returns the first offset, at or past from, where a block seems to start.
func (s *runs) guess() (offset int64, found bool) {
	// A type starts with a capital, which is rarer in data than a name's length, and so faster to look for.
	typeName := []byte(s.headers[0].typeName)
	longest := len(s.count) + binary.MaxVarintLen64 + len(s.header)
	s.in.MoveTo(s.src.Input, s.from)
	for {
		window := s.in.Window()
		for end := 0; ; {
			i := bytes.Index(window[end:], typeName)
			if i < 0 {
				break
			}
			end += i + len(typeName)
			if before, ok := s.cutStart(window[:end]); ok {
				return s.in.Offset() + int64(len(before)), true
			}
		}
		s.in.Skip(max(0, len(window)-longest))
		if err := s.in.More(); err != nil {
			return 0, false
		}
	}
}

// cutStart returns b without the start of a block, if it ends in one.
func (s *runs) cutStart(b []byte) (before []byte, found bool) {
	b, found = bytes.CutSuffix(b, s.header)
	if !found || len(b) == 0 {
		return nil, false
	}
	rows := len(b) - 1
	for rows > 0 && b[rows-1] >= 0x80 {
		rows--
	}
	return bytes.CutSuffix(b[:rows], s.count)
}

// read decodes the blocks that start from start up to stop.
func (s *runs) read(start, stop int64) (run, error) {
	r, err := s.idle.get(s.newWorker)
	if err != nil {
		return run{}, err
	}
	defer s.idle.put(r)
	defer r.src.Owner.Release()
	r.src.MoveTo(s.src.Input, start)
	done, filler, largest := run{start: start, end: start}, 0, int64(0)
	for done.end < stop && done.blocks < mostRunBlocks && filler < mostRunFiller {
		rows, err := r.readBlock()
		if rows == nil && err == nil {
			break
		}
		var batches []arrow.RecordBatch
		if err == nil && rows.Len > 0 {
			batches, err = r.parts.Decoding.decode(&r.src.Owner, Part{Rows: rows})
		}
		if err != nil {
			return done, err
		}
		r.src.Owner.Release()
		largest, filler = max(largest, r.src.Offset()-done.end), filler+r.src.Filler
		done.end, done.blocks, done.batches = r.src.Offset(), done.blocks+1, append(done.batches, batches...)
	}
	s.blockSize.Store(max(largest, 1))
	return done, nil
}

// newWorker returns a reader of blocks like the first.
func (s *runs) newWorker() (*Blocks, error) {
	config := *s.Config
	config.Concurrency = 1
	decoding, err := config.NewDecoding(s.columns())
	if err != nil {
		return nil, err
	}
	r := config.NewBlocks(config.NewRawSource(new(wire.Input)))
	r.headers, r.layouts, r.block, r.parts.Decoding = s.headers, decoding.Layouts, 1, decoding
	return r, nil
}

// next returns the batches of the next run, or none if the rest is to be read in order.
func (s *runs) next() []arrow.RecordBatch {
	for s.queue != nil {
		done, err := s.queue.Next()
		if err != nil || done.start != s.offset {
			ReleaseAll(done.batches)
			break
		}
		s.offset, s.block = done.end, s.block+done.blocks
		for _, batch := range done.batches {
			s.rows += batch.NumRows()
		}
		if len(done.batches) > 0 {
			return done.batches
		}
	}
	s.close()
	s.src.MoveTo(s.src.Input, s.offset)
	return nil
}

func (s *runs) close() {
	if s.queue != nil {
		s.queue.Drain(func(done run) { ReleaseAll(done.batches) })
	}
}
