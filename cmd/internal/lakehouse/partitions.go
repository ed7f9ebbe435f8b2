package lakehouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/ch-arrow/charrow/cmd/internal/changes"
	"github.com/ch-arrow/charrow/cmd/internal/export"
	"github.com/ch-arrow/charrow/cmd/internal/progress"
)

// syncTries is how often a sync starts over because other writers are quicker.
const syncTries = 5

// writePartitions commits the partitions that have changed, as one snapshot.
func (s *syncing) writePartitions(ctx context.Context) error {
	server, err := s.OpenServer(ctx)
	if err != nil {
		return err
	}
	s.FitBlocks(ctx, server)
	partitions, err := server.Partitions(ctx)
	if err != nil {
		return err
	}
	if s.Sync.Redo != nil && !partitions.ByPartition {
		return errors.New("--partition needs a source with partitions; to write this one again, use --replace")
	}
	source := partitions.Dataset()
	source.Table, err = server.Definition(ctx)
	if err != nil {
		return err
	}
	if err := s.takeSource(ctx, source); err != nil {
		return err
	}
	for try := 1; ; try++ {
		err := s.syncOnce(ctx, partitions)
		if !errors.Is(err, errOvertaken) {
			return err
		}
		if try == syncTries {
			return fmt.Errorf("%w, %d times over; nothing was written, so run this again", err, try)
		}
		s.Notice(fmt.Sprintf("%v, so the sync starts over", err))
		s.base, err = s.load(ctx)
		if err != nil {
			return err
		}
	}
}

// attempt is one try at a sync.
type attempt struct {
	*syncing
	*decision
	mutex   sync.Mutex
	written map[string]*unit
}

func (s *syncing) syncOnce(ctx context.Context, partitions *export.Partitions) error {
	v, err := newView(ctx, s.base, nil)
	if err != nil {
		return err
	}
	d, err := s.decide(ctx, newSurvey(v), partitions)
	if err != nil {
		return err
	}
	a := &attempt{syncing: s, decision: d, written: map[string]*unit{}}
	f, err := s.fit(v, d.renamed, a.keepsRows(d.survey))
	if at := slices.IndexFunc(d.changes, func(c changes.Change) bool { return c.Unresolved }); err != nil && at >= 0 {
		return fmt.Errorf("%w. The copy of %s stays unless you give --shrunk replace (%s)",
			err, listOf([]string{d.changes[at].ID}), d.changes[at].Reason)
	}
	if err != nil {
		return err
	}
	w, err := s.newWriter(v, f, newRun(v.Table, 'g', v.Generation))
	if err != nil {
		return err
	}
	if !s.Sync.DryRun {
		s.Expect(partitions, d.changes)
		if err := a.write(ctx, w); err != nil {
			return cmp.Or(s.checkGeneration(ctx, v.Generation), err)
		}
		prepare := func(v *view) (change, error) { return a.change(newSurvey(v), w) }
		if err := s.publish(ctx, w, a.units(), prepare); err != nil {
			return err
		}
	}
	a.report()
	return s.ReportSync()
}

// checkGeneration tells whether another sync has committed, whose sweep may have taken files as they were written.
func (s *syncing) checkGeneration(ctx context.Context, generation int64) error {
	t, err := s.load(ctx)
	if err != nil {
		return nil //nolint:nilerr // the failure that led here says more
	}
	if now, err := readState(t.Properties()); err == nil && now.Generation != generation {
		return errOvertaken
	}
	return nil
}

// sharesCells reports whether a partition of the Iceberg table has rows of several of the source's.
func sharesCells(records map[string]record) bool {
	seen := map[string]bool{}
	for _, r := range records {
		for _, cell := range r.Cells {
			if seen[cell] {
				return true
			}
			seen[cell] = true
		}
	}
	return false
}

func (a *attempt) units() (units []*unit) {
	for _, c := range a.changes {
		if u := a.written[c.ID]; u != nil {
			units = append(units, u)
		}
	}
	return units
}

func (a *attempt) write(ctx context.Context, w *writer) error {
	tasks, working := errgroup.WithContext(ctx)
	tasks.SetLimit(a.Dataset.Parallel)
	for _, c := range a.changes {
		if c.Action != changes.Write {
			continue
		}
		tasks.Go(func() error {
			if !partitionID.MatchString(c.ID) {
				return fmt.Errorf("the partition id %q cannot be part of a file's name", c.ID)
			}
			u, err := w.write(working, a.decision.source.Unit(c.ID), &c.ID)
			if err != nil {
				return err
			}
			a.mutex.Lock()
			defer a.mutex.Unlock()
			a.written[c.ID] = u
			return nil
		})
	}
	if err := tasks.Wait(); err != nil {
		discardAll(ctx, a.units())
		return err
	}
	for i, c := range a.changes {
		if u := a.written[c.ID]; u != nil && u.rows.Load() < c.MinRows {
			a.changes[i] = changes.Change{ID: c.ID, Action: changes.Keep, Unresolved: true}
			a.changes[i].Reason = "it lost rows while it was read"
		}
	}
	a.holdTogether()
	for _, c := range a.changes {
		if u := a.written[c.ID]; u != nil && c.Action != changes.Write {
			delete(a.written, c.ID)
			if err := u.discard(ctx); err != nil { // no sweep would, once its run has committed
				discardAll(ctx, a.units())
				return err
			}
		}
	}
	return nil
}

// removed returns the files that go from a table.
func (a *attempt) removed(s *survey) (files []iceberg.DataFile) {
	if a.options.Replace {
		return dataFiles(s.files)
	}
	for _, c := range a.changes {
		if h := s.holdings[c.ID]; c.Action != changes.Keep && h != nil && h.ids[0] == c.ID {
			files = append(files, dataFiles(h.files)...)
		}
	}
	return files
}

func (a *attempt) keepsRows(s *survey) bool { return len(a.removed(s)) < len(s.files) }

// change returns the commit for the table as it is now. Other engines may have written to it since the decision,
// as long as they have left alone the partitions that change.
func (a *attempt) change(now *survey, w *writer) (change, error) {
	then := a.survey
	isMoved := func(c changes.Change) bool {
		return c.Action != changes.Keep && !a.options.Replace && !sameFiles(then.holdings[c.ID], now.holdings[c.ID])
	}
	if now.Generation != then.Generation || slices.ContainsFunc(a.changes, isMoved) || a.admitRows(now) != nil {
		return change{}, errOvertaken
	}
	f, err := a.refit(now.view, w, a.renamed, a.keepsRows(now))
	if err != nil {
		return change{}, err
	}
	c := change{removed: a.removed(now), schema: f.schema, state: now.clone(), checked: true}
	c.summary = iceberg.Properties{}
	records, layout := c.state.records, c.state.adopt(f.layout, now.Metadata())
	for id, r := range records {
		r.Doubtful = now.holdings[id].doubtful
		records[id] = r
	}
	if a.options.Replace {
		clear(records)
		c.summary[replacesKey] = "true"
	}
	for _, decided := range a.changes {
		r, isRecorded := records[decided.ID]
		switch {
		case decided.Action == changes.Write && len(a.written[decided.ID].files) > 0:
			u := a.written[decided.ID]
			r = u.record()
			r.Layout, r.Fingerprint = layout, decided.Fingerprint
			records[decided.ID], c.added = r, append(c.added, u.files...)
		case decided.Action != changes.Keep:
			delete(records, decided.ID)
		case isRecorded && sameFiles(then.holdings[decided.ID], now.holdings[decided.ID]):
			records[decided.ID] = a.kept(r, decided)
		}
	}
	if sharesCells(records) && !sharesCells(now.records) {
		a.Notice("some partitions of the Iceberg table have rows of several of ClickHouse's. If an engine compacts " +
			"those, they can be synced and verified only while ClickHouse has them all. To avoid that, give a new " +
			"table ClickHouse's own expression, as in --partition-by 'toDate(ts) AS day'")
	}
	isDoubtful := func(r record) bool { return r.Doubtful }
	c.state.Strangers = now.knownStrangers(slices.ContainsFunc(slices.Collect(maps.Values(records)), isDoubtful))
	if len(c.added)+len(c.removed) > 0 {
		c.state.Generation++
	}
	return c, nil
}

func (a *attempt) report() {
	a.Partitions = nil
	for _, c := range a.changes {
		p := progress.Partition{
			ID: c.ID, Outcome: string(c.Action), Reason: c.Reason, Rows: c.Rows, Failed: c.Unresolved,
		}
		if u := a.written[c.ID]; u != nil {
			p.Rows = u.rows.Load()
		} else if c.Action != changes.Write {
			p.Rows = a.rowsOf(c.ID)
		}
		a.Partitions = append(a.Partitions, p)
	}
}
