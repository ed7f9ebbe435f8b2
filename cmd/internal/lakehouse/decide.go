package lakehouse

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/ch-arrow/charrow/cmd/internal/changes"
	"github.com/ch-arrow/charrow/cmd/internal/digest"
	"github.com/ch-arrow/charrow/cmd/internal/export"
	"github.com/ch-arrow/charrow/cmd/internal/job"
	"github.com/ch-arrow/charrow/internal/lake"
)

// decision is what a sync is to do. Package changes has the rules. This adds those for files that another engine
// has rewritten, which may have other rows than were written, or those of several partitions.
type decision struct {
	*copies
	rules   changes.Options
	replace bool
	// renamed has the new names of the columns that the source has renamed.
	renamed map[string]string
	// outdated says why a partition must be written, whatever its rows.
	outdated map[string]string
	damaged  map[*holding]bool
	changes  []changes.Change
}

func (s *syncing) decide(ctx context.Context, found *survey, source *export.Partitions) (*decision, error) {
	d := &decision{rules: s.Sync.Options, replace: s.options.Replace, outdated: map[string]string{}}
	var err error
	d.copies, err = newCopies(ctx, s.Job, found, source)
	if err != nil {
		return nil, err
	}
	d.rules.Mark = source.Mark
	if d.replace {
		return d, d.replaceAll(ctx)
	}
	if err := d.admitRows(found); err != nil {
		return nil, err
	}
	if err := d.inspect(ctx); err != nil {
		return nil, err
	}
	if err := s.findOutdated(ctx, d); err != nil {
		return nil, err
	}
	d.rules.Lacking = d.lacking
	for again := true; again; again = d.outdateNeighbours() {
		if err := d.applyRules(ctx); err != nil {
			return nil, err
		}
	}
	if err := d.refuseDoubts(ctx); err != nil {
		return nil, err
	}
	d.holdTogether()
	return d, nil
}

func (d *decision) replaceAll(ctx context.Context) (err error) {
	d.changes, err = changes.Decide(ctx, d.source, d.source.Terms, nil, d.rules)
	written := map[string]bool{}
	for _, c := range d.changes {
		written[c.ID] = true
	}
	for _, id := range slices.Sorted(maps.Keys(d.holdings)) {
		if !written[id] {
			d.changes = append(d.changes, changes.Change{ID: id, Action: changes.Remove, Reason: "all is replaced"})
		}
	}
	return err
}

// admitRows refuses a table whose rows are not shared out as the source's are.
func (d *decision) admitRows(s *survey) error {
	const advice = "write to another table, or use --replace once, which deletes any rows that the source lacks"
	_, isWhole := s.holdings[""]
	switch {
	case d.replace:
	case len(s.holdings) == 0 && s.hasNewStrangers() || slices.ContainsFunc(s.strangers, s.isOurs):
		return errors.New("the Iceberg table has rows that no sync by partition wrote, which this one could double; " +
			"add to them with --append, " + advice)
	case isWhole && d.source.ByPartition && len(s.holdings) == 1:
		return errors.New("the Iceberg table was not written by partition; " + advice)
	case len(s.holdings) > 0 && !isWhole && !d.source.ByPartition:
		return errors.New("the Iceberg table was written by partition, and the source has no partitions that this " +
			"user can read; " + advice)
	}
	return nil
}

func (v *view) isOurs(task table.FileScanTask) bool {
	return parseName(v.Table, task.File.FilePath()).run != ""
}

// inspect finds the holdings that have lost files, or have other rows than were written.
func (d *decision) inspect(ctx context.Context) error {
	d.damaged = map[*holding]bool{}
	if len(d.files) == 0 {
		return nil
	}
	listed, err := listData(ctx, d.Table)
	if err != nil {
		d.job.Notice("missing files go unnoticed, as the table's cannot be listed: " + job.Explain(err))
	}
	lacks := func(task table.FileScanTask) bool { return err == nil && listed.lacks(d.Table, task) }
	for _, h := range d.all() {
		d.damaged[h] = slices.ContainsFunc(h.files, lacks)
		h.doubtful = h.doubtful || len(h.ids) > 1 && d.rows[h] != d.recorded(h)
	}
	if len(d.strangers) > 0 {
		d.job.Notice(fmt.Sprintf("files with rows that no sync wrote stay in the Iceberg table: %d", len(d.strangers)))
	}
	return ctx.Err()
}

// findOutdated finds the columns that were renamed, and the copies that have other columns than the source.
func (s *syncing) findOutdated(ctx context.Context, d *decision) (err error) {
	var witnesses []export.Copy
	for _, h := range d.all() {
		r, isRecorded := d.records[h.ids[0]]
		if isRecorded && len(h.ids) == 1 && !d.damaged[h] && sameJSON(d.layouts[r.Layout-1].Columns, d.layout.Columns) {
			witnesses = append(witnesses, tolerant(d.copyOf(h.ids[0]), func() {}))
		}
	}
	d.renamed, err = d.source.Renamed(ctx, witnesses)
	if err != nil {
		return err
	}
	f, err := s.fit(d.view, d.renamed, false)
	if err != nil {
		return err
	}
	isCurrent := make([]bool, 1+len(d.layouts))
	for i, l := range d.layouts {
		isCurrent[i+1] = sameJSON(l.Columns, f.layout.Columns)
	}
	for id := range d.holdings {
		if !isCurrent[d.records[id].Layout] {
			d.outdated[id] = "its columns have changed"
		}
	}
	return nil
}

func (d *decision) rowsOf(id string) int64 {
	if h := d.holdings[id]; h != nil && len(h.ids) == 1 {
		return d.rows[h]
	}
	return d.records[id].Rows
}

func (d *decision) applyRules(ctx context.Context) error {
	plan, err := d.source.Plan()
	if err != nil {
		return err
	}
	var archived []changes.Archived
	for id, h := range d.holdings {
		a := changes.Archived{
			ID: id, Rows: d.rowsOf(id), Fingerprint: d.records[id].Fingerprint,
			Outdated: d.outdated[id], Damaged: d.damaged[h],
		}
		if h.doubtful {
			a.Fingerprint = changes.Unproven(a.Fingerprint)
		}
		copied := tolerant(d.copyOf(id), func() {})
		a.Digest = func(ctx context.Context) (digest.Sum, error) {
			sum, err := copied.Digest(ctx, plan)
			if errors.Is(err, lake.ErrDamaged) {
				return sum, changes.ErrDamaged
			}
			return sum, err
		}
		archived = append(archived, a)
	}
	d.changes, err = changes.Decide(ctx, d.source, d.source.Terms, archived, d.rules)
	return err
}

// lacking checks partitions that share files together, against all rows of the source.
func (d *decision) lacking(ctx context.Context, ids []string) (lacking []string, _ error) {
	var apart []export.Copy
	checked := map[*holding]bool{}
	for _, id := range ids {
		h := d.holdings[id]
		if len(h.ids) == 1 {
			apart = append(apart, tolerant(d.copyOf(id), func() { lacking = append(lacking, id) }))
			continue
		}
		if _, known := checked[h]; !known {
			copied := tolerant(d.copyIn(h, d.columnsFor(id)), func() { checked[h] = true })
			found, err := d.sourceOf(h).Lacking(ctx, []export.Copy{copied})
			if err != nil {
				return nil, err
			}
			checked[h] = checked[h] || found != nil
		}
		if checked[h] {
			lacking = append(lacking, id)
		}
	}
	found, err := d.source.Lacking(ctx, apart)
	return append(lacking, found...), err
}

// sourceOf returns the source in such a way that the rows of a holding are one partition of it.
func (d *decision) sourceOf(h *holding) *export.Partitions {
	source := *d.source
	source.ByPartition = source.ByPartition && len(h.ids) == 1
	return &source
}

// hasTheirRows reports whether another engine's files in a holding may have a row or value that the source lacks.
func (d *decision) hasTheirRows(ctx context.Context, h *holding) (bool, error) {
	theirs := &holding{files: slices.DeleteFunc(slices.Clone(h.files), d.isOfPartition)}
	if len(theirs.files) == 0 {
		return false, nil
	}
	for _, column := range d.theirColumns() {
		isFilled := func(task table.FileScanTask) bool { return mayHaveValues(task.File, column) }
		if slices.ContainsFunc(theirs.files, isFilled) {
			return true, nil
		}
	}
	if !h.doubtful {
		return false, nil
	}
	copied := d.copyIn(theirs, d.columnsFor(h.ids[0]).renamed(d.renamed))
	copied.ID = h.ids[0]
	var names []string
	for _, c := range copied.Columns {
		isRetyped := func(now digest.Column) bool { return now.Name == c.Name && now.Type.String() != c.Type.String() }
		if slices.ContainsFunc(d.source.Columns, isRetyped) {
			return true, nil // its values cannot be compared
		}
		names = append(names, c.Name)
	}
	found, err := d.sourceOf(h).LackingIn(ctx, []export.Copy{copied}, names)
	if errors.As(err, new(unlikeError)) {
		return true, nil
	}
	return found != nil, err
}

func (v *view) isOfPartition(task table.FileScanTask) bool {
	return parseName(v.Table, task.File.FilePath()).partition != nil
}

// goes returns the holdings from which some partition is to go.
func (d *decision) goes() map[*holding]bool {
	goes := map[*holding]bool{}
	for _, c := range d.changes {
		if h := d.holdings[c.ID]; h != nil && c.Action != changes.Keep {
			goes[h] = true
		}
	}
	return goes
}

const reasonMerged = "another engine has merged its files with those of other partitions"

// outdateNeighbours marks the partitions that share files with one that goes, and reports whether there are new ones.
func (d *decision) outdateNeighbours() (marked bool) {
	for h := range d.goes() {
		for _, id := range h.ids {
			if len(h.ids) > 1 && d.outdated[id] == "" {
				d.outdated[id], marked = reasonMerged, true
			}
		}
	}
	return marked
}

// refuseDoubts keeps the copies whose replacement could lose or double the rows of another engine, and fails those
// that it has changed and that cannot be written again.
func (d *decision) refuseDoubts(ctx context.Context) (err error) {
	hasSurplus := d.hasNewStrangers()
	for _, h := range d.all() {
		hasSurplus = hasSurplus || d.rows[h] > d.recorded(h)
	}
	hasTheirs := map[*holding]bool{}
	for _, c := range d.changes {
		h := d.holdings[c.ID]
		if h != nil && c.Action == changes.Write && c.ID == h.ids[0] && d.rules.Shrunk != changes.Replace {
			hasTheirs[h], err = d.hasTheirRows(ctx, h)
		}
		if err != nil {
			return err
		}
	}
	for i, c := range d.changes {
		h := d.holdings[c.ID]
		if h != nil && len(h.ids) > 1 && c.Unresolved {
			d.changes[i].Reason = reasonMerged + ", and " + c.Reason
		}
		if h == nil || h.intact || d.rules.Shrunk == changes.Replace {
			continue
		}
		rows, recorded, reason := d.rows[h], d.recorded(h), ""
		switch {
		case c.Action == changes.Keep && h.doubtful && c.Reason != "" && rows != recorded:
			reason = fmt.Sprintf("another engine has left %d of its %d rows, and %s", rows, recorded, c.Reason)
		case c.Action == changes.Keep && h.doubtful && c.Reason != "" && d.hasOlderFiles(h):
			reason = "another engine has rolled it back to an earlier copy, and " + c.Reason
		case c.Action == changes.Keep:
		case rows > recorded && recorded > 0 || hasTheirs[h]:
			reason = "another engine has rewritten its files, and they may have rows or values that the source lacks"
		case rows < recorded && hasSurplus:
			reason = "another engine has taken rows from its files, and may have put them elsewhere"
		}
		if reason != "" {
			d.keep(i, reason)
		}
	}
	return nil
}

func (d *decision) keep(i int, reason string) {
	c := &d.changes[i]
	*c = changes.Change{ID: c.ID, Action: changes.Keep, Rows: c.Rows, Reason: reason}
	c.Unresolved = d.rules.Shrunk != changes.Retain
}

// holdTogether keeps all partitions that share files with one that stays.
func (d *decision) holdTogether() {
	staying := map[*holding]string{}
	for _, c := range d.changes {
		if h := d.holdings[c.ID]; h != nil && c.Action == changes.Keep {
			staying[h] = c.ID
		}
	}
	for i, c := range d.changes {
		if other, stays := staying[d.holdings[c.ID]]; stays && c.Action != changes.Keep {
			d.keep(i, fmt.Sprintf("another engine has merged its files with those of %s, which stays; "+
				"if the source has dropped that, only --prune with --shrunk replace gives it up", other))
		}
	}
}

// kept returns the record of a copy that stays.
func (d *decision) kept(r record, c changes.Change) record {
	h := d.holdings[c.ID]
	if c.Fingerprint != nil {
		r.Fingerprint = c.Fingerprint
	}
	if c.Same {
		r.Rows, r.Doubtful = d.rowsOf(c.ID), false
	}
	r.Doubtful = r.Doubtful && !h.intact
	return r
}
