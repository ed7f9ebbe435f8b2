package export

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/ch-arrow/charrow/cmd/internal/digest"
)

// Verdict is how a partition compares with its copy.
type Verdict struct {
	ID string
	// Rows are those of the copy.
	Rows int64
	// Dropped means that only the archive has it.
	Dropped bool
	// Problem says why it must not be dropped, or why its copy cannot be trusted. It is empty if there is none.
	Problem string
}

// StoredPartitions returns every row and column that the table stores, whatever the user's profile would collapse.
func (s *Source) StoredPartitions(ctx context.Context) (*Partitions, error) {
	if !s.Final && s.isStuckOn("final") && s.facts.collapses() {
		return nil, s.stuckError("the server would leave out rows that the table stores", "final")
	}
	s.options = append(s.options, s.turnOff([]string{"final"})...)
	return s.Partitions(ctx)
}

// Compare tells for each partition whether its copy has every row and value of it. If ids are given, it looks only
// at those. For a source that is not ByPartition there is at most one copy. The Columns of copies that were written
// alike should be the same slice. An error in reading a copy is its Problem.
func (p *Partitions) Compare(ctx context.Context, copies []Copy, ids []string) ([]Verdict, error) {
	rows, _, err := p.Count(ctx, nil)
	if err != nil {
		return nil, err
	}
	hidden, err := p.Hidden(ctx)
	if err != nil {
		return nil, err
	}
	verdicts := map[string]*Verdict{}
	for _, id := range ids {
		verdicts[id] = &Verdict{ID: id, Problem: "neither the table nor the archive has a partition of this id"}
	}
	wanted := func(id string) bool { return ids == nil || slices.Contains(ids, id) }
	for id := range rows {
		if wanted(id) {
			verdicts[id] = &Verdict{ID: id, Problem: "the archive lacks it"}
		}
	}
	alike := map[*digest.Column][]Copy{}
	for _, c := range copies {
		if !wanted(c.ID) {
			continue
		}
		verdicts[c.ID] = &Verdict{ID: c.ID, Rows: c.Rows, Dropped: rows[c.ID] == 0}
		switch {
		case rows[c.ID] == 0:
		case rows[c.ID] != c.Rows:
			verdicts[c.ID].Problem = fmt.Sprintf("the table has %d rows, and the archive %d", rows[c.ID], c.Rows)
		case len(c.Columns) == 0:
			verdicts[c.ID].Problem = "the archive has none of its columns"
		default:
			alike[&c.Columns[0]] = append(alike[&c.Columns[0]], c)
		}
	}
	for _, group := range alike {
		if err := p.compareValues(ctx, group, verdicts); err != nil {
			return nil, err
		}
	}
	for _, id := range hidden {
		if wanted(id) {
			verdicts[id] = &Verdict{ID: id, Problem: "a row policy may hide some of its rows from this user"}
		}
	}
	var sorted []Verdict
	for _, id := range slices.Sorted(maps.Keys(verdicts)) {
		sorted = append(sorted, *verdicts[id])
	}
	return sorted, nil
}

// maxReaders is how many copies are read at once, if there are as many cores.
const maxReaders = 4

// compareValues takes copies with the same columns. The server makes its digests while their files are read.
func (p *Partitions) compareValues(ctx context.Context, copies []Copy, verdicts map[string]*Verdict) error {
	plan, differs, err := p.exactPlan(copies[0].Columns)
	var ids []string
	for _, c := range copies {
		ids = append(ids, c.ID)
		if err != nil {
			verdicts[c.ID].Problem = err.Error()
		}
	}
	if err != nil {
		return nil //nolint:nilerr // it is in the verdicts
	}

	var ofTable map[string]digest.Sum
	ofFiles := make([]digest.Sum, len(copies))
	tasks, reading := errgroup.WithContext(ctx)
	tasks.SetLimit(1 + min(runtime.GOMAXPROCS(0), maxReaders))
	tasks.Go(func() (err error) {
		ofTable, err = p.DigestsBy(reading, plan, ids)
		return err
	})
	for i, c := range copies {
		tasks.Go(func() (err error) {
			ofFiles[i], err = c.Digest(reading, plan)
			if err != nil {
				verdicts[c.ID].Problem = err.Error()
			}
			return reading.Err()
		})
	}
	if err := tasks.Wait(); err != nil {
		return err
	}
	for i, c := range copies {
		if ofFiles[i] != ofTable[c.ID] {
			verdicts[c.ID].Problem = cmp.Or(verdicts[c.ID].Problem, differs)
		}
	}
	return nil
}

// exactPlan returns the plan for the table's columns in the forms of an archive, and what to say if digests differ.
func (p *Partitions) exactPlan(archived []digest.Column) (_ *digest.Plan, differs string, _ error) {
	byName := map[string]digest.Column{}
	for _, c := range archived {
		byName[c.Name] = c
	}
	differs = "its values differ"
	var columns []digest.Column
	for _, want := range p.Columns {
		c, found := byName[want.Name]
		switch {
		case !found:
			return nil, "", fmt.Errorf("the archive lacks the column %q", want.Name)
		case c.Type.String() != want.Type.String():
			return nil, "", fmt.Errorf("column %q is %.100s, and in the archive %.100s", c.Name, want.Type, c.Type)
		case c.IsCoarse():
			differs = fmt.Sprintf("its values differ, or column %q has digits that the archive has cut", c.Name)
		}
		columns = append(columns, c)
	}
	plan, err := digest.New(columns, digest.Exact)
	return plan, differs, err
}
