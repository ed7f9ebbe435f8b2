package dataset

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"golang.org/x/sync/errgroup"

	"github.com/ch-arrow/charrow/cmd/internal/formats"
	"github.com/ch-arrow/charrow/cmd/internal/progress"
	"github.com/ch-arrow/charrow/internal/store"
	"github.com/ch-arrow/charrow/parquetconv"
	"github.com/ch-arrow/charrow/typemap"
)

// Source is rows to export.
type Source struct {
	Schema *arrow.Schema
	// Identity is plain, named values that differ between sources. It is nil for one that can be read only once.
	Identity map[string]string
	// Plan returns the units of the slice that this process writes.
	Plan func(ctx context.Context) ([]Unit, error)
	Open func(ctx context.Context, unit Unit) (array.RecordReader, error)
	// Transient reports whether a unit that failed with an error is worth another try.
	Transient func(error) bool
}

// Options say how a dataset is written.
type Options struct {
	PartitionBy         []string
	FileRows, FileBytes int64 // 0 for no limit
	Parquet             []parquetconv.Option

	Slice, Slices     int
	Parallel, Retries int
	Resume, Overwrite bool

	// Each of the parallel units buffers twice BufferBytes of partitioned rows, and keeps OpenFiles open.
	// A file is ended when its footer takes FooterBytes of memory.
	BufferBytes, OpenFiles, FooterBytes int
	TempDir                             string
	Meter                               *progress.Meter
}

type export struct {
	Options
	*generation
	src Source
}

// Export writes one slice of a dataset, and _SUCCESS if that completes it.
func Export(ctx context.Context, s store.Store, src Source, options Options) error {
	if _, err := newLayout(src.Schema, options.PartitionBy); err != nil {
		return err
	}
	wanted, err := describe(src, options)
	if err != nil {
		return err
	}
	e := &export{Options: options, src: src}
	if err := e.choose(ctx, s, wanted); err != nil {
		return err
	}
	if !e.complete() {
		err = e.writeSlice(ctx)
	}
	if err == nil {
		return e.finish(ctx)
	}
	if src.Identity == nil { // it cannot be resumed, so leave the directory as it was
		ctx = context.WithoutCancel(ctx)
		if remove(ctx, s, []*generation{e.generation}) == nil {
			_ = e.finish(ctx) // the first error is the one to report
		}
		return err
	}
	return fmt.Errorf("%w; run again with --resume to keep what is done", err)
}

func describe(src Source, options Options) (manifest, error) {
	m := manifest{Version: manifestVersion, Source: digest(src.Identity), PartitionBy: options.PartitionBy, Slices: options.Slices}
	for _, field := range src.Schema.Fields() {
		t, err := typemap.Infer(field)
		if err != nil {
			return m, fmt.Errorf("column %q: %w", field.Name, err)
		}
		c := columnRecord{Name: field.Name, Type: t.Text(), Arrow: field.Type.String()}
		if slices.Contains(options.PartitionBy, field.Name) && field.HasMetadata() {
			c.Metadata = field.Metadata.ToMap()
		}
		m.Columns = append(m.Columns, c)
	}
	return m, nil
}

func (m manifest) difference(other manifest) string {
	switch {
	case m.Source != other.Source:
		return "source"
	case !reflect.DeepEqual(m.Columns, other.Columns):
		return "schema"
	case !slices.Equal(m.PartitionBy, other.PartitionBy):
		return "--partition-by"
	case m.Slices != other.Slices:
		return "number of slices"
	}
	return ""
}

// choose joins the latest generation, or starts another.
func (e *export) choose(ctx context.Context, s store.Store, wanted manifest) error {
	// Listed first, so that a slice that starts meanwhile is not taken for a stranger.
	names, err := s.List(ctx, "")
	if err != nil {
		return err
	}
	all, err := generations(ctx, s)
	if err != nil {
		return err
	}
	e.generation = &generation{store: s, number: 1, manifest: wanted}
	if len(all) == 0 {
		if !e.Overwrite && slices.ContainsFunc(names, isVisible) {
			return errors.New("the output is not empty; use --overwrite to write beside files that no export wrote")
		}
		return nil
	}

	last := all[len(all)-1]
	changed, started := wanted.difference(last.manifest), last.records[planName(e.Slice)]
	published := last.complete() && slices.Contains(names, successName)
	switch {
	case changed == "" && e.Resume && (!published || !e.Overwrite),
		changed == "" && wanted.Slices > 1 && !last.complete() && (!started || e.Overwrite):
		e.generation = last
	case e.Overwrite:
		e.number = last.number + 1
	case changed != "" && (e.Resume || !last.complete() && wanted.Slices > 1):
		return fmt.Errorf("the %s has changed since the export there began; use --overwrite to start again", changed)
	case last.complete():
		return errors.New("the output holds a dataset; use --overwrite to replace it")
	default:
		return errors.New("the output holds an unfinished export; use --resume to go on with it, or --overwrite to start again")
	}
	return nil
}

// isVisible reports whether engines take a file for data.
func isVisible(name string) bool {
	return !slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return strings.IndexAny(part, "._") == 0 })
}

func (e *export) writeSlice(ctx context.Context) error {
	units, err := e.start(ctx)
	if err != nil {
		return err
	}
	tasks, taskCtx := errgroup.WithContext(ctx)
	tasks.SetLimit(e.Parallel)
	for i, unit := range units {
		if id := unitID(e.Slice, i); !e.records[unitName(id)] {
			tasks.Go(func() error { return e.writeWithRetries(taskCtx, id, unit) })
		}
	}
	if err := tasks.Wait(); err != nil {
		return err
	}
	return e.write(ctx, doneName(e.Slice), struct{}{})
}

// start returns the units of this slice, having removed what is left of unfinished ones.
func (e *export) start(ctx context.Context) (units []Unit, err error) {
	if err := e.store.Remove(ctx, successName); err != nil {
		return nil, err
	}
	started := e.records[planName(e.Slice)]
	if started && !e.Resume {
		if err := e.forgetSlice(ctx); err != nil {
			return nil, err
		}
	}
	if err := e.store.Sweep(ctx, e.isLeftOver); err != nil {
		return nil, err
	}
	if e.records == nil {
		if err := e.write(ctx, manifestName, e.manifest); err != nil {
			return nil, err
		}
	}
	if started && e.Resume {
		err = e.read(ctx, planName(e.Slice), &units)
		return units, err
	}
	if units, err = e.src.Plan(ctx); err != nil {
		return nil, err
	}
	return units, e.write(ctx, planName(e.Slice), units)
}

// isLeftOver reports whether a name is this slice's to write, and no record vouches for it.
func (e *export) isLeftOver(name string) bool {
	if record, ok := strings.CutPrefix(name, e.dir()); ok {
		return !e.records[record] && (e.Slices == 1 || record == planName(e.Slice) || record == doneName(e.Slice) || isUnitOf(e.Slice, record))
	}
	rest, ours := strings.CutPrefix(path.Base(name), fmt.Sprintf("%s%d-", e.filePrefix(), e.Slice))
	unit, _, _ := strings.Cut(rest, "-")
	return ours && e.records[planName(e.Slice)] && e.owns(name) && !e.records[unitName(fmt.Sprintf("%d-%s", e.Slice, unit))]
}

func (e *export) forgetSlice(ctx context.Context) error {
	err := e.store.Remove(ctx, e.dir()+doneName(e.Slice))
	for name := range e.records {
		if err == nil && isUnitOf(e.Slice, name) {
			err = e.store.Remove(ctx, e.dir()+name)
			delete(e.records, name)
		}
	}
	return err
}

func (e *export) writeWithRetries(ctx context.Context, id string, unit Unit) error {
	for try := 0; ; try++ {
		files := &unitFiles{Options: &e.Options, store: e.store, prefix: e.filePrefix() + id + "-"}
		err := e.writeUnit(ctx, files, unit)
		if err == nil {
			slices.Sort(files.names)
			return e.write(ctx, unitName(id), unitRecord{unit, files.rows.Load(), files.names})
		}
		if discardErr := files.discard(context.WithoutCancel(ctx)); discardErr != nil || ctx.Err() != nil || try == e.Retries || !e.src.Transient(err) {
			return err
		}
		pause := time.Second / 2 << min(try, 6)
		e.Meter.Notice(fmt.Sprintf("unit %s will be tried again in %s: %v", id, pause, err))
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

func (e *export) writeUnit(ctx context.Context, files *unitFiles, unit Unit) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	src, err := e.src.Open(ctx, unit)
	if err != nil {
		return err
	}
	defer src.Release()
	if err := formats.SameSchema(e.src.Schema, src.Schema()); err != nil {
		return fmt.Errorf("the schema has changed during the export: %w", err)
	}
	var w batchWriter = files.newSeries(ctx, "", e.src.Schema)
	if len(e.PartitionBy) > 0 {
		if w, err = newPartitioner(ctx, files, e.src.Schema); err != nil {
			return err
		}
	}
	defer w.abort()
	for ctx.Err() == nil && src.Next() {
		if err := w.write(src.RecordBatch()); err != nil {
			return err
		}
	}
	if err := cmp.Or(ctx.Err(), src.Err()); err != nil {
		return err
	}
	return w.close()
}

// finish publishes the latest generation if it is complete. Several slices may do so at once.
func (e *export) finish(ctx context.Context) error {
	all, err := generations(ctx, e.store)
	if err != nil || len(all) == 0 || !all[len(all)-1].complete() {
		return err
	}
	last := all[len(all)-1]
	if last.number == e.number {
		if err := e.ensureFile(ctx, last); err != nil {
			return err
		}
	}
	if err := remove(ctx, e.store, all[:len(all)-1]); err != nil {
		return err
	}
	if e.Resume && e.Slices == 1 { // a killed run may have begun to write it, and no other is doing so
		if err := e.store.Sweep(ctx, func(name string) bool { return name == successName }); err != nil {
			return err
		}
	}
	return store.WriteFile(ctx, e.store, successName, nil)
}

// emptyName is the file of a dataset without rows, which gives readers its schema.
func (g *generation) emptyName() string { return g.filePrefix() + "empty.parquet" }

func (e *export) ensureFile(ctx context.Context, g *generation) error {
	units, err := g.units(ctx)
	if err != nil || slices.ContainsFunc(units, func(u unitRecord) bool { return len(u.Files) > 0 }) {
		return err
	}
	var empty bytes.Buffer
	w, err := parquetconv.NewWriter(&empty, e.src.Schema, e.Parquet...)
	if err != nil {
		return err
	}
	if err := w.Close(); err != nil {
		return err
	}
	return store.WriteFile(ctx, e.store, g.emptyName(), empty.Bytes())
}
