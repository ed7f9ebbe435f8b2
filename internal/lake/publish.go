package lake

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/ch-arrow/charrow/internal/parquetfile"
	"github.com/ch-arrow/charrow/internal/store"
)

// requests is how many files are opened or removed at once.
const requests = 8

// publish ends a run whose slice is done.
func (e *export) publish(ctx context.Context) error {
	latest, err := e.settle(ctx)
	if latest != nil && latest.Writer != e.generation.Writer || latest == nil && err == nil {
		return errLost
	}
	return err
}

// settle returns the latest generation. If that is complete, it first removes all else that exports wrote, and
// writes _SUCCESS. Several processes may do so at once.
func (e *export) settle(ctx context.Context) (*generation, error) {
	for {
		h, err := readHistory(ctx, e.dir)
		if err != nil || h.latest() == nil {
			return nil, err
		}
		g := h.latest()
		units, state, err := g.finished(ctx)
		if state != complete || err != nil {
			return g, err
		}
		// A run that claims after this check knows that g is complete, and so needs nothing older.
		if current, err := h.isCurrent(ctx); err != nil {
			return g, err
		} else if !current {
			continue
		}
		failure := e.markSuccess(ctx, h, view{g, units, g.emptyName()})
		if current, err := h.isCurrent(ctx); current || err != nil {
			return g, cmp.Or(failure, err)
		}
		// The run that came meanwhile may have looked for _SUCCESS too early.
		if err := e.dir.Remove(ctx, successName); err != nil {
			return g, err
		}
	}
}

func (e *export) markSuccess(ctx context.Context, h *history, v view) error {
	isOwn := v.Writer == e.generation.Writer
	if filesOf(v.units) == nil && !e.dir.Holds(ctx, v.emptyName()) {
		if !isOwn {
			return nil
		}
		if err := e.writeEmpty(ctx, v.emptyName()); err != nil {
			return err
		}
	}
	if err := e.checkPresent(ctx, v); err != nil {
		return err
	}
	vouched := baseNames(v.files())
	strangers, err := h.sweep(ctx, func(name string, by position) bool {
		_, isVouched := vouched[path.Base(name)]
		ended := by.generation < v.number || by.generation == v.number && by.step < v.lastStep[by.slice]
		return ended && !isVouched
	})
	if err != nil {
		return err
	}
	if len(strangers) > 0 && isOwn {
		e.notify(fmt.Errorf("files that no export wrote are left in the output, such as %s (%d in all); "+
			"the dataset cannot be read as a whole until they are moved", strangers[0], len(strangers)))
	}
	if err := h.forget(ctx, v.isSuperseded); err != nil {
		return err
	}
	if err := e.dir.Sub(recordsDir).RemoveUnfinished(ctx, v.comesTooLate); err != nil {
		return err
	}
	if e.dir.Holds(ctx, successName) {
		return e.dir.Sync()
	}
	return e.writeShared(ctx, successName, nil)
}

// isSuperseded reports whether readers and writers are past a record, g being complete.
// An export keeps its own, so that a first one needs no right to delete.
func (g *generation) isSuperseded(at position) bool {
	return at.generation < g.number ||
		g.Sync && at.generation == g.number && 0 < at.step && at.step < g.lastStep[at.slice]
}

// comesTooLate reports whether a record that is not written yet would change nothing, g being complete.
func (g *generation) comesTooLate(name string) bool {
	at, _, _ := recordPosition(name)
	return at.generation == g.number && at.step <= g.lastStep[at.slice]
}

// writeShared writes a file that other processes may write too, and removes what killed ones left of it.
func (e *export) writeShared(ctx context.Context, name string, data []byte) error {
	if err := e.dir.WriteFile(ctx, name, data, store.Replace); err != nil && !e.dir.Holds(ctx, name) {
		return err
	} else if err != nil && !isMissing(err) {
		return err
	}
	return cmp.Or(e.dir.RemoveUnfinished(ctx, func(other string) bool { return other == name }), e.dir.Sync())
}

func (e *export) writeEmpty(ctx context.Context, name string) error {
	var empty bytes.Buffer
	w, err := parquetfile.NewWriter(&empty, e.src.Schema, e.Files.Parquet)
	if err != nil {
		return err
	}
	if err := w.Close(); err != nil {
		return err
	}
	return e.writeShared(ctx, name, empty.Bytes())
}

// presence returns a test of whether a file is there with its size. It takes one listing.
func presence(ctx context.Context, dir store.Dir) (func(FileRecord) bool, error) {
	entries, err := dir.Walk(ctx)
	sizes := make(map[string]int64, len(entries))
	for _, entry := range entries {
		sizes[strings.ToLower(entry.Name)] = entry.Size
	}
	return func(file FileRecord) bool {
		size, found := sizes[strings.ToLower(file.Name)]
		return found && (size == file.Size || file.XXH64 == "")
	}, err
}

func (e *export) checkPresent(ctx context.Context, v view) error {
	isThere, err := presence(ctx, e.dir)
	if err != nil {
		return err
	}
	for _, file := range filesOf(v.units) {
		if !isThere(file) {
			return damaged(e.dir, file, "has been lost or changed since it was written")
		}
	}
	return nil
}

func (e *export) remove(ctx context.Context, files []FileRecord) error {
	return inParallel(len(files), func(i int) error { return e.dir.Remove(ctx, files[i].Name) })
}

// intact returns the units whose files are all as they were written.
func (e *export) intact(ctx context.Context, units []UnitRecord) ([]UnitRecord, error) {
	damaged := make([]bool, len(units))
	err := inParallel(len(units), func(i int) error {
		for _, file := range units[i].Files {
			err := checkFile(ctx, e.dir, file)
			damaged[i] = errors.Is(err, ErrDamaged)
			if damaged[i] {
				return nil
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	var intact []UnitRecord
	for i, unit := range units {
		if !damaged[i] {
			intact = append(intact, unit)
		}
	}
	return intact, err
}

func inParallel(n int, do func(i int) error) error {
	tasks, failed := errgroup.WithContext(context.Background())
	tasks.SetLimit(requests)
	for i := 0; i < n && failed.Err() == nil; i++ {
		tasks.Go(func() error { return do(i) })
	}
	return tasks.Wait()
}

// sweep removes the dataset's data files that are obsolete, and what killed processes left of such files.
// It returns the visible files that belong to no dataset.
func (h *history) sweep(ctx context.Context, obsolete func(name string, by position) bool) ([]string, error) {
	entries, err := h.dir.Walk(ctx)
	if err != nil {
		return nil, err
	}
	var nested []*history
	for _, root := range rootsIn(entries) {
		if root == "" {
			continue
		}
		below, err := readHistory(ctx, h.dir.Sub(root))
		if err != nil {
			return nil, err
		}
		nested = append(nested, below)
	}
	isNested := func(name string) bool {
		return slices.ContainsFunc(nested, func(below *history) bool { return below.owns(h.dir.Path() + name) })
	}
	match := func(name string) bool {
		by, ours := h.writerOf(name)
		return ours && obsolete(name, by) && !isNested(name)
	}
	var doomed, strangers []string
	for _, entry := range entries {
		if match(entry.Name) && entry.Problem == nil {
			doomed = append(doomed, entry.Name)
		} else if _, ours := h.writerOf(entry.Name); !ours && store.IsVisible(entry.Name) && !isNested(entry.Name) {
			strangers = append(strangers, entry.Name)
		}
	}
	if err := inParallel(len(doomed), func(i int) error { return h.dir.Remove(ctx, doomed[i]) }); err != nil {
		return nil, err
	}
	return strangers, h.dir.RemoveUnfinished(ctx, match)
}

// owns reports whether a whole path is that of a data file that one of h's exports wrote.
func (h *history) owns(wholePath string) bool {
	name, below := strings.CutPrefix(wholePath, h.dir.Path())
	_, ours := h.writerOf(name)
	return below && ours
}

func rootsIn(entries []store.Entry) (roots []string) {
	for _, entry := range entries {
		if root, ok := rootOf(entry.Name); ok && store.IsVisible(root) {
			roots = append(roots, root)
		}
	}
	slices.Sort(roots)
	return slices.Compact(roots)
}

// forget removes records. The manifests go last, as they lead to whatever is left.
func (h *history) forget(ctx context.Context, isOld func(position) bool) error {
	records := h.dir.Sub(recordsDir)
	match := func(name string) bool {
		p, _, ok := recordPosition(name)
		return ok && isOld(p)
	}
	if err := records.RemoveUnfinished(ctx, match); err != nil {
		return err
	}
	entries, err := records.Walk(ctx)
	if err != nil {
		return err
	}
	var first, manifests []string
	for _, entry := range entries {
		if match(entry.Name) && path.Base(entry.Name) == manifestName {
			manifests = append(manifests, entry.Name)
		} else if match(entry.Name) {
			first = append(first, entry.Name)
		}
	}
	for _, names := range [][]string{first, manifests} {
		remove := func(i int) error { return h.dir.Remove(ctx, recordsDir+names[i]) }
		if err := inParallel(len(names), remove); err != nil {
			return err
		}
	}
	return nil
}
