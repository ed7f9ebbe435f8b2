package lake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/internal/partition"
	"github.com/ch-arrow/charrow/internal/store"
)

// Source is rows to export.
type Source struct {
	Schema *arrow.Schema
	// Identity has named values that differ between sources, and hold no secret.
	// It is nil for a source that cannot be read again.
	Identity map[string]string
	// CanSync means that a Sync of the same source could take its export over.
	CanSync bool
	// Computed names the columns that are made only to partition by. Table may be nil.
	Computed []string
	Table    *Table
	// Plan returns the units of the slice that this process writes.
	Plan func(ctx context.Context) ([]Unit, error)
	Open func(ctx context.Context, unit Unit) (array.RecordReader, error)
	// Admit, if it is set, shows a sync the partitions of all slices before it claims anything. It may refuse them.
	// Else it returns the new name of each of the dataset's latest columns that the source has renamed.
	Admit func(ctx context.Context, archived []Archived) (renamed map[string]string, _ error)
	// Transient reports whether a unit that failed with an error is worth another try.
	Transient func(error) bool
}

// ReadOnce returns a Source of the batches of r, which stays the caller's to release.
func ReadOnce(r array.RecordReader) Source {
	return Source{
		Schema: r.Schema(),
		Plan:   func(context.Context) ([]Unit, error) { return []Unit{{}}, nil },
		Open: func(context.Context, Unit) (array.RecordReader, error) {
			r.Retain()
			return r, nil
		},
		Transient: func(error) bool { return false },
	}
}

// Options say how a dataset is written.
type Options struct {
	PartitionBy []string
	// KeepPartitionColumns leaves those columns in the files too.
	KeepPartitionColumns bool
	// Files applies to each of the parallel units.
	Files partition.Limits

	// RunID names an export. Processes that give the same one work on the same generation.
	RunID             string
	Slice, Slices     int
	Parallel, Retries int
	Resume, Overwrite bool

	// Report is told of what is written, and with negative numbers of what is taken back. Notify is told of
	// what is no error. Both may be nil, and are called from several goroutines.
	Report func(rows, bytes, files int64)
	Notify func(notice error)
}

// Check finds the mistakes that do not depend on the source or the output.
func (o Options) Check() error {
	if o.Slices > 1 && o.Overwrite && o.RunID == "" {
		return fmt.Errorf("slices that replace a dataset must share a %w, such as the date, "+
			"so that those of different runs are never mixed", hintRunID)
	}
	return o.Files.Parquet.Check()
}

// export is one process's work on one slice.
type export struct {
	Options
	dir    store.Dir
	src    Source
	layout *layout
	writer string

	generation *generation
	at         position
	shrunk     sync.Map // the units that a sync found too few rows in
}

func newExport(dir store.Dir, src Source, options Options) *export {
	e := &export{Options: options, dir: dir, src: src, writer: newID()}
	e.Slices, e.Parallel = max(e.Slices, 1), max(e.Parallel, 1)
	return e
}

// Export writes one slice of a dataset, and _SUCCESS if that completes it.
func Export(ctx context.Context, dir store.Dir, src Source, options Options) error {
	e := newExport(dir, src, options)
	wanted, err := e.prepare()
	if err != nil {
		return err
	}
	claimed, err := e.claim(ctx, wanted)
	if err == nil && claimed {
		err = e.writeSlice(ctx)
	}
	if err != nil {
		return e.giveUp(store.ForCleanup(ctx), err)
	}
	if !claimed {
		e.notify(e.nothingToDo())
	}
	return e.publish(ctx)
}

func (e *export) prepare() (m Manifest, err error) {
	if err := e.Check(); err != nil {
		return m, err
	}
	m = Manifest{Version: version, Source: e.src.Identity, PartitionBy: e.PartitionBy, Slices: e.Slices}
	m.Table = e.src.Table
	m.Columns, err = DescribeColumns(e.src.Schema, e.src.Computed)
	if err != nil {
		return m, err
	}
	e.layout, err = newLayout(e.src.Schema, e.PartitionBy, e.KeepPartitionColumns)
	return m, err
}

func (e *export) notify(notice error) {
	if e.Notify != nil {
		e.Notify(notice)
	}
}

func (e *export) report(rows, bytes, files int64) {
	if e.Report != nil {
		e.Report(rows, bytes, files)
	}
}

func (e *export) nothingToDo() error {
	again := error(hintOverwrite)
	if e.RunID != "" || e.Slices > 1 {
		again = fmt.Errorf("%w with a new %w", hintOverwrite, hintRunID)
	}
	if e.src.CanSync && !e.Overwrite {
		again = fmt.Errorf("%w, or else %w,", hintSync, again)
	}
	return fmt.Errorf("nothing was exported, as this export was finished before; it lacks any later change "+
		"to the source, which %w would export", again)
}

func (e *export) writeSlice(ctx context.Context) error {
	plan, err := e.plan(ctx)
	if err != nil {
		return err
	}
	if err := e.begin(ctx, plan); err != nil {
		return err
	}
	todo := map[Unit]Change{}
	for _, unit := range plan.Units {
		todo[unit] = Change{}
	}
	for _, kept := range plan.Kept {
		delete(todo, kept.Unit)
	}
	written, err := e.writeUnits(ctx, plan, todo)
	if err != nil {
		return err
	}
	return e.finishSlice(ctx, plan, written)
}

// begin writes the plan. Whoever takes over from then on starts from it, so what it leaves out can go.
func (e *export) begin(ctx context.Context, plan planRecord) error {
	if err := e.dir.WriteFile(ctx, e.at.dir()+planName, marshal(plan), store.Replace); err != nil {
		return err
	}
	if err := e.check(ctx); err != nil {
		return err
	}
	return e.clear(ctx, plan.Kept)
}

// plan goes on with the slice's earlier plan if that is wanted, or if the slice was done and has lost files.
func (e *export) plan(ctx context.Context) (plan planRecord, err error) {
	before := e.at
	before.step--
	earlier, err := e.generation.progress(ctx, before)
	if err != nil {
		return plan, err
	}
	if earlier.planned == nil || !e.Resume && !earlier.done {
		plan.Units, err = e.src.Plan(ctx)
		return plan, err
	}
	plan.Units = earlier.planned
	plan.Kept, err = e.intact(ctx, earlier.units)
	if damaged := len(earlier.units) - len(plan.Kept); damaged > 0 && err == nil {
		e.notify(fmt.Errorf("%d finished units have files that are lost or changed, and are written again", damaged))
	}
	return plan, err
}

// clear removes the files of the slice's earlier steps that are not kept, and _SUCCESS unless the dataset stays whole.
func (e *export) clear(ctx context.Context, kept []UnitRecord) error {
	if !e.generation.Sync && e.dir.Holds(ctx, successName) {
		if err := e.dir.Remove(ctx, successName); err != nil {
			return err
		}
	}
	if e.at.step > 1 {
		h, vouched := &history{e.dir, []*generation{e.generation}}, baseNames(filesOf(kept))
		_, err := h.sweep(ctx, func(name string, by position) bool {
			_, isKept := vouched[path.Base(name)]
			return by.generation == e.at.generation && by.slice == e.at.slice && by.step < e.at.step && !isKept
		})
		if err != nil {
			return err
		}
	}
	return e.dir.Sync()
}

// finishSlice takes the next step, which fails if another process has.
func (e *export) finishSlice(ctx context.Context, plan planRecord, written []UnitRecord) error {
	units := make([]UnitRecord, len(plan.Units))
	for i, unit := range plan.Units {
		units[i].Unit = unit
	}
	units = overlay(units, slices.Concat(plan.Kept, written))
	if err := e.checkThoroughly(ctx); err != nil {
		return err
	}
	next := e.at
	next.step++
	err := create(ctx, e.dir, next.stepName(), stepRecord{author: e.author(), Done: true, Units: units})
	if errors.Is(err, errTaken) {
		return errLost
	}
	return err
}

// giveUp cleans up after a failure, as far as the store allows.
func (e *export) giveUp(ctx context.Context, cause error) error {
	if e.generation == nil {
		return cause
	}
	// Where the output was taken over, the failure may be only that files have gone.
	lost := errors.Is(cause, errLost) || errors.Is(e.check(ctx), errLost) && !e.wasDone(ctx)
	if e.src.Identity == nil { // it cannot be resumed, so leave the directory as it was
		_ = e.withdraw(ctx)
	}
	_, _ = e.settle(ctx)
	switch {
	case lost && e.at.step > 0 && ctx.Err() == nil && !errors.Is(cause, errLost):
		return fmt.Errorf("%w (%w)", errLost, cause)
	case lost || e.src.Identity == nil:
		return cause
	case e.generation.Sync:
		return fmt.Errorf("%w; the next run goes on from here", cause)
	}
	return fmt.Errorf("%w; run again with %w to keep what is done", cause, hintResume)
}

// wasDone reports whether the step after this process's is its own.
func (e *export) wasDone(ctx context.Context) bool {
	next := e.at
	next.step++
	var step stepRecord
	return readRecord(ctx, e.dir, next.stepName(), &step) == nil && step.Writer == e.writer
}

// withdraw removes this process's generation, unless it got as far as being done.
func (e *export) withdraw(ctx context.Context) error {
	h, err := readHistory(ctx, e.dir)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(h.generations, func(g *generation) bool { return g.Writer == e.writer })
	if at < 0 {
		return nil
	}
	if _, state, err := h.generations[at].finished(ctx); state != unfinished || err != nil {
		return err
	}
	isOwn := func(p position) bool { return p.generation == h.generations[at].number }
	_, err = h.sweep(ctx, func(_ string, by position) bool { return isOwn(by) })
	return cmp.Or(err, h.forget(ctx, isOwn))
}
