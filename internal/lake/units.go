package lake

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/errgroup"

	"github.com/ch-arrow/charrow/internal/parquetfile"
	"github.com/ch-arrow/charrow/internal/partition"
	"github.com/ch-arrow/charrow/internal/store"
)

// writeUnits writes and records the units of a plan that it does not keep.
func (e *export) writeUnits(ctx context.Context, plan planRecord) (written []UnitRecord, err error) {
	kept := map[Unit]bool{}
	for _, unit := range plan.Kept {
		kept[unit.Unit] = true
	}
	working, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	finished := make(chan UnitRecord, len(plan.Units))
	var recording errgroup.Group
	recording.Go(func() (err error) {
		written, err = e.record(ctx, finished)
		if err != nil {
			stop(err)
		}
		return err
	})

	tasks, working := errgroup.WithContext(working)
	tasks.SetLimit(e.Parallel)
	for i, unit := range plan.Units {
		if kept[unit] {
			continue
		}
		tasks.Go(func() error {
			record, err := e.writeWithRetries(working, i, unit)
			if err == nil {
				finished <- record
			}
			return err
		})
	}
	err = tasks.Wait()
	close(finished)
	err = cmp.Or(recording.Wait(), err)
	return written, err
}

// record writes behind the units, and puts all that have finished meanwhile into one record.
func (e *export) record(ctx context.Context, finished <-chan UnitRecord) (written []UnitRecord, _ error) {
	for first := range finished {
		units := []UnitRecord{first}
		for len(finished) > 0 {
			units = append(units, <-finished)
		}
		name := fmt.Sprintf("%sunits-%06d.json", e.at.dir(), len(written))
		written = append(written, units...)
		if e.src.Identity == nil {
			continue // nobody will resume it
		}
		if err := e.dir.WriteFile(ctx, name, marshal(units), store.Replace); err != nil {
			return nil, err
		}
	}
	return written, nil
}

func (e *export) writeWithRetries(ctx context.Context, number int, unit Unit) (UnitRecord, error) {
	numbers := new(atomic.Int64) // shared by the tries, so that a request that comes late harms no other
	for try := 0; ; try++ {
		files := &unitFiles{export: e, unit: number, numbers: numbers}
		err := files.write(ctx, unit)
		if err == nil {
			return files.record(unit), nil
		}
		discardErr := files.discard(context.WithoutCancel(ctx))
		if discardErr != nil || ctx.Err() != nil || try == e.Retries || !e.src.Transient(err) {
			return UnitRecord{}, err
		}
		pause := time.Second / 2 << min(try, 6)
		e.notify(fmt.Errorf("unit %d will be tried again in %s: %w", number, pause, err))
		select {
		case <-ctx.Done():
			return UnitRecord{}, ctx.Err()
		case <-time.After(pause):
		}
	}
}

// unitFiles is what one try at a unit has written.
type unitFiles struct {
	*export
	unit        int
	numbers     *atomic.Int64
	rows, bytes atomic.Int64
	commits     *errgroup.Group

	mutex sync.Mutex
	files []FileRecord
}

func (u *unitFiles) write(ctx context.Context, unit Unit) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	src, err := u.src.Open(ctx, unit)
	if err != nil {
		return err
	}
	defer src.Release()
	if err := sameColumns(u.src.Schema, src.Schema()); err != nil {
		return fmt.Errorf("the schema has changed during the export: %w", err)
	}
	u.commits, ctx = errgroup.WithContext(ctx)
	u.commits.SetLimit(requests)
	u.commits.Go(func() error {
		return partition.Write(ctx, countingReader{src, u}, u.layout.plan(func(dir string) (partition.File, error) {
			return u.create(ctx, dir)
		}), u.Files)
	})
	return u.commits.Wait()
}

func sameColumns(want, got *arrow.Schema) error {
	if want.NumFields() != got.NumFields() {
		return fmt.Errorf("it has %d columns, not %d", got.NumFields(), want.NumFields())
	}
	for i, field := range want.Fields() {
		if !field.Equal(got.Field(i)) {
			return fmt.Errorf("column %q is not as it was", field.Name)
		}
	}
	return nil
}

type countingReader struct {
	array.RecordReader
	files *unitFiles
}

func (r countingReader) Next() bool {
	if !r.RecordReader.Next() {
		return false
	}
	r.files.rows.Add(r.RecordBatch().NumRows())
	r.files.report(r.RecordBatch().NumRows(), 0, 0)
	return true
}

func (u *unitFiles) record(unit Unit) UnitRecord {
	slices.SortFunc(u.files, func(a, b FileRecord) int {
		return cmp.Or(strings.Compare(directoryOf(a.Name), directoryOf(b.Name)), len(a.Name)-len(b.Name),
			strings.Compare(a.Name, b.Name))
	})
	return UnitRecord{Unit: unit, Rows: u.rows.Load(), Files: append([]FileRecord{}, u.files...)}
}

func directoryOf(name string) string { return name[:strings.LastIndexByte(name, '/')+1] }

func (u *unitFiles) discard(ctx context.Context) error {
	u.report(-u.rows.Load(), -u.bytes.Load(), -int64(len(u.files)))
	return inParallel(len(u.files), func(i int) error { return u.dir.Remove(ctx, u.files[i].Name) })
}

// dataFile is a file that is being written.
type dataFile struct {
	store.Pending
	*unitFiles
	ctx  context.Context //nolint:containedctx // a file lives within one call
	name string
	hash *xxhash.Digest
}

func (u *unitFiles) create(ctx context.Context, dir string) (partition.File, error) {
	name := dir + u.generation.fileName(u.at, u.unit, u.numbers.Add(1)-1)
	pending, err := u.dir.Create(ctx, name, store.Replace)
	if err != nil {
		return nil, err
	}
	return &dataFile{pending, u, ctx, name, xxhash.New()}, nil
}

func (f *dataFile) Write(b []byte) (int, error) {
	_, _ = f.hash.Write(b) // it cannot fail
	f.bytes.Add(int64(len(b)))
	f.report(0, int64(len(b)), 0)
	return f.Pending.Write(b)
}

// Close syncs and names the file while the next ones are written.
func (f *dataFile) Close(summary parquetfile.Summary) {
	f.commits.Go(func() error {
		defer f.Discard()
		if err := f.Finish(); err != nil {
			return err
		}
		if err := f.check(f.ctx); err != nil {
			return err
		}
		f.mutex.Lock() // before the commit, which may succeed and yet report a failure
		f.files = append(f.files, FileRecord{f.name, summary.Rows, summary.Size, checksumText(f.hash)})
		f.mutex.Unlock()
		f.report(0, 0, 1)
		return f.Commit()
	})
}

func checksumText(hash *xxhash.Digest) string { return fmt.Sprintf("%016x", hash.Sum64()) }
