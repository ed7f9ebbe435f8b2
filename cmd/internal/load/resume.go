package load

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ch-arrow/charrow/internal/sqltext"
	"github.com/ch-arrow/charrow/typemap"
)

// A resumer stores each file once, with no state but on the server.
//
//  1. Each run of files is inserted into a staging table of its own, a copy of the target's definition.
//     When it has all their rows, the ledger is told that it is staged. One that never gets there is dropped.
//  2. When every file is in a staged table, one insert into the ledger commits them all.
//  3. Each partition of a committed table is moved to the target, and the table is dropped.
//     A move can be repeated, as the rows have left the staging table, so any later load finishes this step.
type resumer struct {
	*loader
	server   string
	database string
	target   string // the ledger's name for the table
	recipe   string
	columns  []typemap.Column
	// collapses says whether merges can lessen the target's rows.
	collapses bool
	prints    map[*input]string
	position  map[string]int // of each fingerprint among the inputs
}

// stagedRows is the size from which a staging table takes no more files, and so about the most that a kill wastes.
const stagedRows = 8 << 20

// stagingError is a failure before the commit.
type stagingError struct{ err error }

func (e *stagingError) Unwrap() error { return e.err }

func (e *stagingError) Error() string {
	return e.err.Error() + "; no row of this run is in the table, and --resume will keep the files that are done"
}

func (l *loader) storeOnce(ctx context.Context) error {
	r := &resumer{loader: l, position: map[string]int{}}
	if at := slices.IndexFunc(l.inputs, func(in *input) bool { return in.oneShot }); at >= 0 {
		return refusef("%s cannot be read again", l.inputs[at].Name)
	}
	if err := r.checkTable(ctx); err != nil {
		return err
	}
	var err error
	r.prints, err = fingerprints(ctx, l.inputs)
	if err != nil {
		return err
	}
	for i, in := range l.inputs {
		r.position[r.prints[in]] = i
	}
	if err := r.checkGrants(ctx); err != nil {
		return err
	}
	l.resumer = r
	h, err := r.takeOver(ctx)
	if err != nil {
		return err
	}
	if err := r.checkRewritten(h); err != nil {
		return err
	}

	l.Checked()
	pending := slices.DeleteFunc(slices.Clone(l.inputs), func(in *input) bool { return h.owners[r.prints[in]] != nil })
	if done := len(l.inputs) - len(pending); done > 0 {
		l.noticef("%d of the %d files are not read, as an earlier load with --resume has their rows",
			done, len(l.inputs))
	}
	if err := l.inParallel(ctx, pending, r.stage); err != nil {
		return &stagingError{err}
	}
	if err := r.commit(ctx); err != nil {
		return fmt.Errorf("%w; some rows may be in the table already, so run the load again with --resume", err)
	}
	return nil
}

func (r *resumer) beside(name string) sqltext.Table {
	return sqltext.Table{Database: r.database, Name: name}
}

// stagingPrefix starts the names of the target's staging tables.
// The rest is the fingerprint of the first file, an underscore and random letters.
func (r *resumer) stagingPrefix() string { return "_charrow_" + digest(r.target)[:8] + "_" }

func (r *resumer) stagingName(first *input) sqltext.Table {
	return r.beside(r.stagingPrefix() + r.prints[first] + "_" + strings.ToLower(rand.Text()[:10]))
}

// takeOver settles what earlier runs have left. After it, a file of this load that has an owner needs no reading.
func (r *resumer) takeOver(ctx context.Context) (*history, error) {
	h, existing, err := r.settle(ctx)
	if err != nil {
		return nil, err
	}
	var events []event
	for _, name := range existing {
		first, _, _ := strings.Cut(strings.TrimPrefix(name, r.stagingPrefix()), "_")
		if _, ours := r.position[first]; ours && h.stateOf(name) == filling {
			events = append(events, event{Table: name, State: abandoned})
		}
	}
	for _, e := range r.ownersIn(h) {
		if e.State == staged && (!r.canUse(e) || !slices.Contains(existing, e.Table)) {
			events = append(events, event{Table: e.Table, State: abandoned})
		}
	}
	gone, err := r.checkStored(ctx, h)
	if err != nil {
		return nil, err
	}
	events = append(events, gone...)
	if len(events) == 0 {
		return h, nil
	}
	if err := r.record(ctx, events...); err != nil {
		return nil, err
	}
	h, _, err = r.settle(ctx)
	return h, err
}

// ownersIn returns the tables that have files of this load, in the order of those files.
func (r *resumer) ownersIn(h *history) (owners []*event) {
	seen := map[*event]bool{nil: true}
	for _, in := range r.inputs {
		if owner := h.owners[r.prints[in]]; !seen[owner] {
			owners, seen[owner] = append(owners, owner), true
		}
	}
	return owners
}

// canUse reports whether a staged table has only rows that this load would have stored.
func (r *resumer) canUse(e *event) bool {
	return e.Recipe == r.recipe && !slices.ContainsFunc(e.Files, func(file string) bool {
		_, ours := r.position[file]
		return !ours
	})
}

// checkStored compares what earlier loads have stored with the target, from which it may have been deleted since.
// It returns the events that let files be loaded again if none of their rows can be there.
//
// It looks at the files of every load. After a TRUNCATE, the rows of the first file to be loaded again
// would otherwise pass for those of the second.
func (r *resumer) checkStored(ctx context.Context, h *history) (gone []event, _ error) {
	stored := slices.DeleteFunc(slices.Clone(h.order), func(name string) bool { return h.stateOf(name) != committed })
	if len(stored) == 0 {
		return nil, nil
	}
	// A row policy could make stored rows look deleted.
	seen, err := r.ask(ctx, "SELECT count() >= (SELECT total_rows FROM system.tables WHERE "+inSystemTables(r.table)+
		") FROM "+r.table.String()+" SETTINGS apply_deleted_mask = 0")
	if err != nil || len(seen) == 0 || seen[0][0] != "1" {
		return nil, err
	}
	present, err := r.rowsByPartition(ctx, r.table)
	if err != nil {
		return nil, err
	}
	ours := r.ownersIn(h)
	expected, needed := map[string]int64{}, map[string]bool{}
	for _, name := range stored {
		e := h.tables[name]
		if !slices.ContainsFunc(slices.Collect(maps.Keys(e.Rows)), func(id string) bool { return present[id] > 0 }) {
			gone = append(gone, event{Table: e.Table, State: forgotten})
			continue
		}
		isOurs := slices.Contains(ours, e)
		for id, rows := range e.Rows {
			expected[id] += rows
			if isOurs {
				needed[id] = true
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(needed)) {
		if present[id] < expected[id] && (!r.collapses || present[id] == 0) {
			return nil, fmt.Errorf("earlier loads with --resume stored %d rows in the partition %q, which now has %d, "+
				"so rows of these files may be gone; to store files again, load them without --resume",
				expected[id], id, present[id])
		}
	}
	return gone, nil
}

// checkRewritten refuses a file that has taken the place of one whose rows are in the target.
func (r *resumer) checkRewritten(h *history) error {
	stored := map[string][]string{}
	for _, e := range h.tables {
		for share, ids := range e.Shares {
			if e.State == committed {
				stored[share] = append(stored[share], ids...)
			}
		}
	}
	for _, in := range r.inputs {
		owner, lineage := h.owners[r.prints[in]], in.Lineage
		if lineage.HasLost == nil || owner != nil && owner.State == committed {
			continue
		}
		if slices.ContainsFunc(stored[lineage.Share], lineage.HasLost) {
			return fmt.Errorf("%s was written in the place of files that an earlier load with --resume has stored, "+
				"so their rows would be doubled; empty the table and load again, or load into another", in.Name)
		}
		delete(stored, lineage.Share) // its other files need not look again
	}
	return nil
}

func (r *resumer) stage(ctx context.Context, files *run) error {
	staging := r.stagingName(files.files[0])
	if err := r.createStaging(ctx, staging); err != nil {
		return err
	}
	files.maxRows = stagedRows
	if err := r.insert(ctx, staging, files); err != nil {
		r.discard(ctx, staging)
		return err
	}
	e := event{Table: staging.Name, State: staged, Recipe: r.recipe, Shares: map[string][]string{}}
	for _, in := range files.files {
		e.Files = append(e.Files, r.prints[in])
		if share := in.Lineage.Share; share != "" {
			e.Shares[share] = append(e.Shares[share], in.Lineage.ID)
		}
	}
	var err error
	e.Rows, err = r.rowsByPartition(ctx, staging)
	if err != nil {
		return err
	}
	var stored int64
	for _, rows := range e.Rows {
		stored += rows
	}
	if stored != files.rows && !r.collapses {
		return fmt.Errorf("%d rows were sent to %s, and the user sees %d there", files.rows, staging, stored)
	}
	return r.record(ctx, e)
}

// commit commits the tables that have the files, which an overlapping run may have staged, and publishes them.
func (r *resumer) commit(ctx context.Context) error {
	h, err := r.readLedger(ctx)
	if err != nil {
		return err
	}
	var events []event
	for _, e := range r.ownersIn(h) {
		if e.State == staged && r.canUse(e) {
			events = append(events, event{Table: e.Table, State: committed})
		}
	}
	if err := r.record(ctx, events...); err != nil {
		return err
	}
	h, _, err = r.settle(ctx)
	if err != nil {
		return err
	}
	for _, in := range r.inputs {
		if owner := h.owners[r.prints[in]]; owner == nil || owner.State != committed {
			return fmt.Errorf("another load of %s is running, and got in the way", in.Name)
		}
	}
	return nil
}
