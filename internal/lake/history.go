package lake

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ch-arrow/charrow/internal/store"
)

// ErrUnfinished is the error for a dataset that no export has finished.
var ErrUnfinished = errors.New("the export there is not complete")

// history is the generations of a directory at one moment, the oldest first.
type history struct {
	dir         store.Dir
	generations []*generation
}

// generation is one export to a directory.
type generation struct {
	Manifest
	dir      store.Dir
	number   int
	lastStep map[int]int // by slice
	sourceV1 string
}

// listSteps returns the last step of each slice, by generation. It takes one request.
func listSteps(ctx context.Context, dir store.Dir) (map[int]map[int]int, error) {
	entries, err := dir.Sub(recordsDir).List(ctx)
	steps := map[int]map[int]int{}
	for _, entry := range entries {
		p, isStep, ok := recordPosition(entry.Name)
		if ok && steps[p.generation] == nil {
			steps[p.generation] = map[int]int{}
		}
		if isStep {
			steps[p.generation][p.slice] = max(steps[p.generation][p.slice], p.step)
		}
	}
	return steps, err
}

func readHistory(ctx context.Context, dir store.Dir) (*history, error) {
	steps, err := listSteps(ctx, dir)
	if err != nil {
		return nil, err
	}
	h := &history{dir: dir}
	for _, number := range slices.Sorted(maps.Keys(steps)) {
		g := &generation{dir: dir, number: number, lastStep: steps[number]}
		err := g.readManifest(ctx)
		if errors.Is(err, fs.ErrNotExist) { // it is being made or removed
			continue
		}
		if err != nil {
			return nil, err
		}
		h.generations = append(h.generations, g)
	}
	return h, nil
}

func (g *generation) readManifest(ctx context.Context) error {
	name := generationDir(g.number) + manifestName
	var text json.RawMessage
	if err := readRecord(ctx, g.dir, name, &text); err != nil {
		return err
	}
	var head struct{ Version int }
	err := json.Unmarshal(text, &head)
	switch {
	case err != nil:
	case head.Version == 1:
		err = g.parseV1(text)
	case head.Version == version:
		err = json.Unmarshal(text, &g.Manifest)
	default:
		return fmt.Errorf("%s%s has version %d; use a later release", g.dir, name, head.Version)
	}
	if err == nil && g.Slices < 1 {
		err = errors.New("it has no slices")
	}
	if err != nil {
		return fmt.Errorf("%s%s is corrupt: %w", g.dir, name, err)
	}
	return nil
}

func readRecord(ctx context.Context, dir store.Dir, name string, record any) error {
	text, err := dir.ReadFile(ctx, name)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, record); err != nil {
		return fmt.Errorf("%s%s is corrupt: %w", dir, name, err)
	}
	return nil
}

// latest returns nil if there is no generation.
func (h *history) latest() *generation {
	if len(h.generations) == 0 {
		return nil
	}
	return h.generations[len(h.generations)-1]
}

// isCurrent reports whether nobody has claimed anything since h was read.
func (h *history) isCurrent(ctx context.Context) (bool, error) {
	now, err := readHistory(ctx, h.dir)
	if err != nil || now.latest() == nil {
		return false, err
	}
	was, is := h.latest(), now.latest()
	return was.number == is.number && was.Writer == is.Writer && maps.Equal(was.lastStep, is.lastStep), nil
}

// progress is how far a slice has come.
type progress struct {
	planned []Unit // nil if no process got as far as a plan
	units   []UnitRecord
	done    bool
	step    int
}

// progress returns what the latest step that has a plan or is done says, of those up to at.
func (g *generation) progress(ctx context.Context, at position) (progress, error) {
	for ; at.step > 0; at.step-- {
		var step stepRecord
		if err := readRecord(ctx, g.dir, at.stepName(), &step); err != nil {
			return progress{}, err
		}
		if step.Done {
			p := progress{planned: []Unit{}, units: step.Units, done: true, step: at.step}
			for _, unit := range step.Units {
				p.planned = append(p.planned, unit.Unit)
			}
			return p, checkNames(p.units)
		}
		if p, err := g.progressOfProcess(ctx, at); p.planned != nil || err != nil {
			return p, cmp.Or(err, checkNames(p.units))
		}
	}
	return progress{}, nil
}

func (g *generation) progressOfProcess(ctx context.Context, at position) (progress, error) {
	var plan planRecord
	if err := readRecord(ctx, g.dir, at.dir()+planName, &plan); errors.Is(err, fs.ErrNotExist) {
		return progress{}, nil
	} else if err != nil {
		return progress{}, err
	}
	p := progress{planned: append([]Unit{}, plan.Units...), units: plan.Kept}
	entries, err := g.dir.Sub(at.dir()).List(ctx)
	if err != nil {
		return p, err
	}
	var written []UnitRecord
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name, "units-") {
			continue
		}
		var units []UnitRecord
		if err := readRecord(ctx, g.dir, at.dir()+entry.Name, &units); err != nil {
			return p, err
		}
		written = append(written, units...)
	}
	p.units = overlay(p.units, written)
	return p, nil
}

// overlay returns units with newer records in the place of theirs, and then the other newer ones.
func overlay(units, newer []UnitRecord) []UnitRecord {
	var merged []UnitRecord
	places := make(map[Unit]int, len(units))
	for _, unit := range slices.Concat(units, newer) {
		if at, known := places[unit.Unit]; known {
			merged[at] = unit
			continue
		}
		places[unit.Unit] = len(merged)
		merged = append(merged, unit)
	}
	return merged
}

func checkNames(units []UnitRecord) error {
	if slices.ContainsFunc(filesOf(units), func(file FileRecord) bool { return !filepath.IsLocal(file.Name) }) {
		return errors.New("the manifest names a file outside the dataset")
	}
	return nil
}

// state says how far all slices of a generation have come.
type state int

const (
	unfinished state = iota
	reopened         // each slice has been done, but one was taken again since
	complete
)

// finished returns the units with which each slice was last done.
func (g *generation) finished(ctx context.Context) (units []UnitRecord, _ state, _ error) {
	if g.Version == 1 {
		return g.finishedV1(ctx)
	}
	if len(g.lastStep) < g.Slices {
		return nil, unfinished, nil
	}
	result := complete
	for slice := range g.Slices {
		var step stepRecord
		at := position{g.number, slice, g.lastStep[slice]}
		for ; !step.Done; at.step-- {
			if at.step <= 1 { // the first step takes the slice
				return nil, unfinished, nil
			}
			if err := readRecord(ctx, g.dir, at.stepName(), &step); err != nil {
				return nil, unfinished, err
			}
			if !step.Done {
				result = reopened
			}
		}
		units = append(units, step.Units...)
	}
	return units, result, checkNames(units)
}

// view is a dataset as readers see it.
type view struct {
	*generation
	units []UnitRecord
	empty string // the file that stands in if there is no other
}

func (h *history) view(ctx context.Context) (view, error) {
	v, whole, err := h.viewSoFar(ctx)
	if err == nil && !whole {
		err = ErrUnfinished
	}
	return v, err
}

// viewSoFar returns the latest generation that has been finished, if there is one, with what syncs have done since.
func (h *history) viewSoFar(ctx context.Context) (v view, whole bool, _ error) {
	since := h.generations
	for i, g := range slices.Backward(h.generations) {
		units, state, err := g.finished(ctx)
		if err != nil {
			return v, false, err
		}
		if state == unfinished {
			continue
		}
		v, whole, since = view{g, units, g.emptyName()}, true, h.generations[i:]
		if state == complete {
			since = since[1:]
		}
		break
	}
	for _, g := range since {
		if err := v.follow(ctx, g); err != nil {
			return v, false, err
		}
	}
	return v, whole, nil
}

// follow replaces the share of each slice that a sync has planned.
func (v *view) follow(ctx context.Context, g *generation) error {
	if !g.Sync {
		return nil
	}
	for _, slice := range slices.Sorted(maps.Keys(g.lastStep)) {
		p, err := g.progress(ctx, position{g.number, slice, g.lastStep[slice]})
		if err != nil {
			return err
		}
		if p.planned == nil {
			continue
		}
		inSlice := func(unit UnitRecord) bool { return SliceOf(unit.Partition, g.Slices) == slice }
		v.generation, v.units = g, append(slices.DeleteFunc(byPartition(v.units), inSlice), p.units...)
		slices.SortFunc(v.units, func(a, b UnitRecord) int { return strings.Compare(a.Partition, b.Partition) })
	}
	return nil
}

// files returns at least one file.
func (v view) files() []FileRecord {
	if files := filesOf(v.units); files != nil {
		return files
	}
	return []FileRecord{{Name: v.empty}}
}
