package dataset

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/store"
	"github.com/ch-arrow/charrow/parquetconv"
)

// batchWriter writes the rows of one unit. After close, abort does nothing.
type batchWriter interface {
	write(arrow.RecordBatch) error
	close() error
	abort()
}

// unitFiles is what one try at a unit has written.
type unitFiles struct {
	*Options
	store       store.Store
	prefix      string
	rows, bytes atomic.Int64
	next        atomic.Int64

	mutex sync.Mutex
	names []string
}

func (u *unitFiles) discard(ctx context.Context) (err error) {
	u.Meter.Rows.Add(-u.rows.Load())
	u.Meter.Bytes.Add(-u.bytes.Load())
	u.Meter.Files.Add(-int64(len(u.names)))
	for _, name := range u.names {
		err = cmp.Or(err, u.store.Remove(ctx, name))
	}
	return err
}

// series writes rows to files in one directory, starting another at each limit.
type series struct {
	*unitFiles
	ctx    context.Context //nolint:containedctx // a series lives within one call
	dir    string
	schema *arrow.Schema

	// The open file, if there is one.
	name              string
	file              store.Pending
	writer            *parquetconv.Writer
	fileRows, written int64
	// taken is the bytes of Arrow data given to the file. At checkAt its size is found out.
	taken, checkAt int64
	shrinkage      float64 // the file's bytes for each of those
}

func (u *unitFiles) newSeries(ctx context.Context, dir string, schema *arrow.Schema) *series {
	return &series{unitFiles: u, ctx: ctx, dir: dir, schema: schema, shrinkage: 1}
}

func (s *series) Write(b []byte) (int, error) {
	s.written += int64(len(b))
	s.bytes.Add(int64(len(b)))
	s.Meter.Bytes.Add(int64(len(b)))
	return s.file.Write(b)
}

func (s *series) open() (err error) {
	s.name = fmt.Sprintf("%s%s%05d.parquet", s.dir, s.prefix, s.next.Add(1)-1)
	s.fileRows, s.written, s.taken = 0, 0, 0
	s.planCheck()
	if s.writer, err = parquetconv.NewWriter(s, s.schema, s.Parquet...); err == nil {
		s.file, err = s.store.Create(s.ctx, s.name)
	}
	return err
}

// planCheck guesses how much more data fills the file. It guesses low, as compression may get worse.
func (s *series) planCheck() {
	s.checkAt = s.taken + int64(float64(s.FileBytes-s.written)/s.shrinkage*0.95)
}

func (s *series) write(batch arrow.RecordBatch) error {
	rowSize := int64(1)
	if s.FileBytes > 0 && batch.NumRows() > 0 {
		rowSize += sizeOf(batch) / batch.NumRows()
	}
	for lo := int64(0); lo < batch.NumRows(); {
		if s.file == nil {
			if err := s.open(); err != nil {
				return err
			}
		}
		n := batch.NumRows() - lo
		if s.FileRows > 0 {
			n = min(n, s.FileRows-s.fileRows)
		}
		if s.FileBytes > 0 {
			n = min(n, 1+max(s.checkAt-s.taken, 0)/rowSize)
		}
		slice := batch.NewSlice(lo, lo+n)
		err := s.writer.Write(slice)
		slice.Release()
		lo, s.fileRows, s.taken = lo+n, s.fileRows+n, s.taken+n*rowSize
		s.rows.Add(n)
		s.Meter.Rows.Add(n)
		if err = cmp.Or(err, s.ctx.Err()); err == nil {
			err = s.closeIfFull()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func sizeOf(batch arrow.RecordBatch) int64 {
	var arena column.Owner
	defer arena.Release()
	rows, err := arena.Make(func(a *column.Arena) *column.Column { return a.ImportBatch(batch, 0, int(batch.NumRows())) })
	if err != nil {
		return math.MaxInt32
	}
	return int64(rows.Size())
}

func (s *series) closeIfFull() error {
	if s.fileRows == s.FileRows || s.writer.FooterMemory() > s.FooterBytes {
		return s.close()
	}
	if s.FileBytes == 0 || s.taken < s.checkAt {
		return nil
	}
	if err := s.flush(); err != nil {
		return err
	}
	// Data that shrinks to almost nothing may be followed by data that does not.
	if s.shrinkage = max(float64(s.written)/float64(s.taken), 0.05); s.written >= s.FileBytes/10*9 {
		return s.close()
	}
	s.planCheck()
	return nil
}

// flush ends the row group, so that the series holds no rows in memory.
func (s *series) flush() error {
	if s.file == nil {
		return nil
	}
	return s.writer.Flush()
}

func (s *series) close() error {
	if s.file == nil {
		return nil
	}
	defer s.abort()
	if err := s.writer.Close(); err != nil {
		return err
	}
	s.mutex.Lock()
	s.names = append(s.names, s.name) // before the commit, which may succeed and yet report a failure
	s.mutex.Unlock()
	s.Meter.Files.Add(1)
	return s.file.Commit()
}

func (s *series) abort() {
	if s.file != nil {
		s.writer.Abort()
		s.file.Discard()
		s.file, s.writer = nil, nil
	}
}
