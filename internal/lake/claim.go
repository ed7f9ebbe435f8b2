package lake

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"time"

	"github.com/ch-arrow/charrow/internal/store"
	"github.com/ch-arrow/charrow/typemap"
)

var (
	// errTaken means that another process created a record first.
	errTaken = errors.New("other runs keep claiming the output")
	errLost  = errors.New("another run has taken the output over, so this one has stopped")

	hintOverwrite = typemap.Hint{Option: "WithOverwrite"}
	hintSync      = typemap.Hint{Option: "Sync"}
	hintResume    = typemap.Hint{Option: "Resume"}
	hintRunID     = typemap.Hint{Option: "RunID"}
)

// maxReplaced is how many run ids a dataset remembers, to refuse a slice that comes nights late.
const maxReplaced = 100

func marshal(record any) []byte {
	text, _ := json.MarshalIndent(record, "", " ") // plain values cannot fail
	return append(text, '\n')
}

// create writes a record unless there is one. Reading it back also settles a request that was answered twice.
func create(ctx context.Context, dir store.Dir, name string, record any) error {
	text := marshal(record)
	err := dir.WriteFile(ctx, name, text, store.Exclusive)
	if err != nil && !errors.Is(err, fs.ErrExist) && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	stored, err := dir.ReadFile(ctx, name)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !bytes.Equal(stored, text) {
		return errTaken
	}
	return err
}

func (e *export) author() author { return author{e.writer, time.Now().UTC().Truncate(time.Second)} }

// claim makes this process the writer of its slice, unless the slice is done and its files are intact.
func (e *export) claim(ctx context.Context, wanted Manifest) (claimed bool, err error) {
	for range 100 {
		claimed, err = e.tryClaim(ctx, wanted)
		if !errors.Is(err, errTaken) {
			break
		}
	}
	return claimed, err
}

func (e *export) tryClaim(ctx context.Context, wanted Manifest) (bool, error) {
	// Listed first, so that a slice that starts meanwhile is not taken for a stranger.
	entries, err := e.dir.Walk(ctx)
	if err != nil {
		return false, err
	}
	h, err := readHistory(ctx, e.dir)
	if err != nil {
		return false, err
	}
	g := h.latest()
	occupied := slices.ContainsFunc(entries, func(entry store.Entry) bool {
		return entry.Problem == nil && store.IsVisible(entry.Name)
	})
	if g == nil && occupied && !e.Overwrite {
		return false, fmt.Errorf("the output is not empty; use %w to write beside files that no export wrote",
			hintOverwrite)
	}
	joins := false
	if g != nil {
		joins, err = e.joins(ctx, h, wanted)
		if err != nil {
			return false, err
		}
	}
	if !joins {
		g = e.next(g, wanted)
		if err := create(ctx, e.dir, generationDir(g.number)+manifestName, g.Manifest); err != nil {
			return false, err
		}
	}
	e.generation = g
	e.at = position{g.number, e.Slice, g.lastStep[e.Slice]}
	if isDone, err := e.isDone(ctx); isDone || err != nil {
		return false, err
	}
	e.at.step++
	return true, create(ctx, e.dir, e.at.stepName(), stepRecord{author: e.author()})
}

func (e *export) isDone(ctx context.Context) (bool, error) {
	var step stepRecord
	if e.at.step == 0 || e.generation.Sync {
		return false, nil
	}
	if err := readRecord(ctx, e.dir, e.at.stepName(), &step); err != nil || !step.Done {
		return false, err
	}
	intact, err := e.intact(ctx, step.Units)
	return len(intact) == len(step.Units), cmp.Or(err, checkNames(step.Units))
}

// next returns the generation after last, which may be nil.
func (e *export) next(last *generation, wanted Manifest) *generation {
	g := &generation{Manifest: wanted, dir: e.dir, number: 1}
	g.author, g.Dataset = e.author(), newID()
	g.Run, g.RunGiven = cmp.Or(e.RunID, e.writer), e.RunID != "" && !g.Sync
	if last == nil {
		return g
	}
	g.number, g.Dataset, g.Replaced = last.number+1, cmp.Or(last.Dataset, g.Dataset), last.Replaced
	if last.RunGiven {
		g.Replaced = append(g.Replaced[max(0, len(g.Replaced)+1-maxReplaced):], last.Run)
	}
	return g
}

// joins reports whether this run is part of the latest generation or may start another. If neither, it fails.
func (e *export) joins(ctx context.Context, h *history, wanted Manifest) (bool, error) {
	last := h.latest()
	if wanted.Sync {
		return wanted.continues(last.Manifest), nil
	}
	_, state, err := last.finished(ctx)
	if err != nil {
		return false, err
	}
	differs := wanted.difference(last.Manifest)
	sameRun := last.RunGiven && e.RunID == last.Run
	if differs == "" && !sameRun && (e.RunID != "" || last.RunGiven && e.Slices > 1) {
		differs = "the run id has changed"
	}
	switch {
	case slices.Contains(last.Replaced, e.RunID):
		return false, fmt.Errorf("run %q has been replaced by run %q; give a new %w", e.RunID, last.Run, hintRunID)
	case sameRun && differs != "":
		return false, fmt.Errorf("run %q has begun, and %s; give a new %w", e.RunID, differs, hintRunID)
	case sameRun:
		return true, nil
	case differs == "" && e.Resume && (state != complete || !e.Overwrite):
		return true, nil
	case e.Overwrite:
		return false, nil
	case differs == "" && e.Slices > 1 && last.lastStep[e.Slice] == 0:
		return true, nil
	}
	return false, e.refusal(ctx, h, state, differs)
}

// refusal gives first the advice that loses nothing.
func (e *export) refusal(ctx context.Context, h *history, state state, differs string) error {
	what := "a dataset"
	if state == unfinished {
		what = "an export that is still running or was not finished"
	}
	advice := errors.New("write to another directory")
	last := h.latest()
	if e.src.CanSync && (state != unfinished || last.Sync) && slices.Equal(e.PartitionBy, last.PartitionBy) {
		advice = fmt.Errorf("use %w to add what is new and redo what has changed, or write elsewhere", hintSync)
	}
	if differs != "" && e.src.Identity != nil {
		what += ", and " + differs
	} else if differs == "" && state != complete {
		advice = fmt.Errorf("use %w to go on with it", hintResume)
	}
	lost := "all that is there"
	if v, err := h.view(ctx); err == nil {
		lost = fmt.Sprintf("all %d rows in %d files that are there", rowsOf(v.units), len(filesOf(v.units)))
	}
	return fmt.Errorf("the output holds %s; %w. %w would delete %s", what, advice, hintOverwrite, lost)
}

// untidyPath finds the parts of a key that S3 keeps, but that some compatible stores drop.
var untidyPath = regexp.MustCompile(`://.*/\.{0,2}/`)

var errUntidyPath = errors.New(`the store does not list what was written under a path with "//", "/./" or "/../"; ` +
	"spell the output without that")

// check fails unless this process is still the writer of its slice.
func (e *export) check(ctx context.Context) error {
	steps, err := listSteps(ctx, e.dir)
	if err != nil {
		return err
	}
	latest := steps[e.at.generation][e.at.slice]
	if latest < e.at.step && untidyPath.MatchString(e.dir.String()) {
		return errUntidyPath
	}
	if latest != e.at.step {
		return errLost
	}
	for number := range steps {
		if number <= e.at.generation {
			continue
		}
		_, err := e.dir.ReadFile(ctx, generationDir(number)+manifestName)
		if !errors.Is(err, fs.ErrNotExist) {
			return cmp.Or(err, errLost)
		}
	}
	return nil
}

// checkThoroughly also notices a directory that was emptied and claimed again under the same numbers.
func (e *export) checkThoroughly(ctx context.Context) error {
	var step stepRecord
	err := readRecord(ctx, e.dir, e.at.stepName(), &step)
	if errors.Is(err, fs.ErrNotExist) || err == nil && step.Writer != e.writer {
		return errLost
	}
	return cmp.Or(err, e.check(ctx))
}
