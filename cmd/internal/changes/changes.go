// Package changes decides which partitions of a table an archive must write, keep or remove.
// It knows nothing of where the archive is: all that it must remember is in a fingerprint for each partition.
//
// It asks as little as it can. A partition whose parts are as they were is kept unread. The others are counted,
// and those with as many rows as their copies are compared by digest.
package changes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/ch-arrow/charrow/cmd/internal/digest"
)

// Table is a source by partition. One without partitions has a single one, whose id is empty.
type Table interface {
	// Hints returns for each partition a value that changes whenever its rows may have. It may lack any or all.
	Hints(ctx context.Context) (map[string]string, error)
	// Count returns the rows of each partition that is not skipped: those that are selected, and all that it has.
	// all is nil if that cannot be known.
	Count(ctx context.Context, skip []string) (selected, all map[string]int64, _ error)
	// Digests returns those of the selected rows of some partitions.
	Digests(ctx context.Context, ids []string) (map[string]digest.Sum, error)
}

// Archived is the copy of a partition.
type Archived struct {
	ID   string
	Rows int64
	// Fingerprint is that of the last Change that had one. See [Terms.Fingerprint] for a copy that has had none.
	Fingerprint map[string]string
	// Outdated says why it must be written again whatever its rows are, such as other columns, or is empty.
	Outdated string
	Damaged  bool
	// Digest reads its files. It may be called beside that of others. It returns ErrDamaged if they cannot be right.
	Digest func(ctx context.Context) (digest.Sum, error)
}

// ErrDamaged is the error of an Archived.Digest whose files are not as they were written.
var ErrDamaged = errors.New("its files are damaged")

// Shrunk says what to do where a copy may have rows that the table lacks.
type Shrunk string

// The choices. The zero value is Fail.
const (
	Fail    Shrunk = "fail"
	Retain  Shrunk = "keep"
	Replace Shrunk = "replace"
)

// Options are the user's rules.
type Options struct {
	Shrunk Shrunk
	// Prune removes the copies of partitions that the table has dropped.
	Prune bool
	// Redo has the ids of the only partitions to look at. They are written even if they have not changed.
	Redo []string
	// Mine reports whether a partition is this process's to decide. Nil means all.
	Mine func(id string) bool
	// Lacking returns those of some partitions that no longer have every row of their copies, though they have as many.
	// Nil means that only counts can tell.
	Lacking func(ctx context.Context, ids []string) ([]string, error)
	// Mark, if it is set, returns what Lacking will need to know of a partition as it is now. See [MarkOf].
	Mark func(id string) string
}

// Action is what to do with a partition.
type Action string

// The actions.
const (
	Keep   Action = "kept"
	Write  Action = "written"
	Remove Action = "removed"
)

// Change is the fate of one partition.
type Change struct {
	ID     string
	Action Action
	Reason string
	// Rows is how many are selected, if they were counted.
	Rows int64
	// MinRows guards a Write against rows that go before they are read: with fewer, the old copy must stay.
	MinRows int64
	// Fingerprint is to be stored with the copy. Nil leaves it the one that it has.
	Fingerprint map[string]string
	// Same marks a copy that is kept because its digest has just proved to be the table's.
	Same bool
	// Unresolved marks a copy that is kept although it is not right. The run must fail at its end.
	Unresolved bool
}

// Decide returns a Change for each partition that is selected or archived, in the order of their ids.
func Decide(ctx context.Context, table Table, terms Terms, archived []Archived, o Options) ([]Change, error) {
	if err := terms.admit(archived, o.Shrunk); err != nil {
		return nil, err
	}
	hints, err := table.Hints(ctx) // first, so that whatever happens from now on makes the next run look again
	if err != nil {
		return nil, err
	}
	d := &decision{Options: o, terms: terms, hints: hints, partitions: map[string]*partition{}}
	for i := range archived {
		d.partition(archived[i].ID).copy = &archived[i]
	}
	if err := d.count(ctx, table); err != nil {
		return nil, err
	}
	if err := d.compare(ctx, table); err != nil {
		return nil, err
	}
	if err := d.findLosses(ctx); err != nil {
		return nil, err
	}
	var changes []Change
	for _, id := range slices.Sorted(maps.Keys(d.partitions)) {
		change := d.decide(d.partitions[id])
		change.ID, change.Rows = id, d.partitions[id].selected
		changes = append(changes, change)
	}
	return changes, nil
}

type decision struct {
	Options
	terms      Terms
	hints      map[string]string
	partitions map[string]*partition
}

// partition is what has been found out about one.
type partition struct {
	id            string
	copy          *Archived  // nil if it is new
	settled       bool       // it need not be looked at
	selected, all int64      // all is -1 if it is not known
	digest        digest.Sum // of the copy, if it is known to equal the table's
	damaged       bool
	lacking       bool // other rows have taken the place of some that the copy has
}

func (d *decision) partition(id string) *partition {
	if d.partitions[id] == nil {
		d.partitions[id] = &partition{id: id}
	}
	return d.partitions[id]
}

func (d *decision) concerns(id string) bool {
	return (d.Mine == nil || d.Mine(id)) && (d.Redo == nil || slices.Contains(d.Redo, id))
}

func (d *decision) count(ctx context.Context, table Table) error {
	for id, p := range d.partitions {
		p.damaged = p.copy.Damaged
		p.settled = !d.concerns(id) || d.Redo == nil && d.terms.stillHold(p.copy, d.hints[id])
	}
	var skip []string
	for _, id := range slices.Sorted(maps.Keys(d.hints)) {
		if p := d.partitions[id]; !d.concerns(id) || p != nil && p.settled {
			skip = append(skip, id)
		}
	}
	selected, all, err := table.Count(ctx, skip)
	if err != nil {
		return err
	}
	for id, rows := range selected {
		if d.concerns(id) && rows > 0 {
			d.partition(id).selected = rows
		}
	}
	for id, p := range d.partitions {
		p.all = all[id]
		if all == nil {
			p.all = -1
		}
	}
	for _, id := range d.Redo {
		if d.concerns(id) && d.partitions[id] == nil {
			return fmt.Errorf("no partition with the id %q has rows; see partition_id in system.parts", id)
		}
	}
	return nil
}

// readers is how many copies are read at once.
const readers = 2

// compare has the server make its digests while the copies that have none are read.
func (d *decision) compare(ctx context.Context, table Table) error {
	var ids []string
	for id, p := range d.partitions {
		usable := p.copy != nil && p.copy.Outdated == "" && !p.damaged
		if usable && !p.settled && p.selected > 0 && p.selected == p.copy.Rows {
			ids = append(ids, id)
		}
	}
	if ids == nil {
		return nil
	}
	slices.Sort(ids)
	var ofTable map[string]digest.Sum
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.SetLimit(1 + readers)
	tasks.Go(func() (err error) {
		ofTable, err = table.Digests(ctx, ids)
		return err
	})
	for _, id := range ids {
		tasks.Go(func() error { return d.partitions[id].readDigest(ctx) })
	}
	if err := tasks.Wait(); err != nil {
		return err
	}
	for _, id := range ids {
		if p := d.partitions[id]; p.digest != ofTable[id] {
			p.digest = digest.Sum{}
		}
	}
	return nil
}

func (p *partition) readDigest(ctx context.Context) (err error) {
	if stored, ok := digest.Parse(p.copy.Fingerprint[digestKey]); ok {
		p.digest = stored
		return nil
	}
	p.digest, err = p.copy.Digest(ctx)
	if errors.Is(err, ErrDamaged) {
		p.digest, p.damaged = digest.Sum{}, true
		return nil
	}
	return err
}

// findLosses looks into the copies that would be replaced for all that their counts tell.
func (d *decision) findLosses(ctx context.Context) error {
	var ids []string
	for id, p := range d.partitions {
		isReplaced := !p.settled && p.copy != nil && p.copy.Rows > 0 && p.selected > 0 && d.riskOfLoss(p) == ""
		if isReplaced && p.digest.Rows == 0 && !p.damaged {
			ids = append(ids, id)
		}
	}
	if ids == nil || d.Lacking == nil || d.Shrunk == Replace {
		return nil
	}
	lacking, err := d.Lacking(ctx, ids)
	for _, id := range lacking {
		d.partitions[id].lacking = true
	}
	return err
}

func (d *decision) decide(p *partition) Change {
	switch {
	case p.settled:
		return Change{Action: Keep}
	case p.selected == 0:
		return d.withoutRows(p)
	}
	fingerprint := d.terms.fingerprintOf(p, d.hints[p.id])
	if d.Mark != nil && d.Mark(p.id) != "" {
		fingerprint[markKey] = d.Mark(p.id)
	}
	switch {
	case p.copy == nil:
		return Change{Action: Write, Reason: "it is new", Fingerprint: fingerprint}
	case p.digest.Rows > 0 && d.Redo == nil:
		fingerprint[digestKey] = p.digest.String()
		return Change{Action: Keep, Fingerprint: fingerprint, Same: true}
	}
	change := Change{Action: Write, Reason: d.whyWrite(p), Fingerprint: fingerprint, MinRows: p.copy.Rows}
	if d.Shrunk == Replace {
		change.MinRows = 1
	}
	switch risk := d.riskOfLoss(p); {
	case risk == "":
		return change
	case d.Shrunk == Replace:
		change.Reason = risk
		return change
	case d.Shrunk == Retain && p.all >= 0 && p.all < p.copy.Rows:
		return Change{Action: Keep, Reason: risk, Fingerprint: d.terms.markLoss(p.copy), Unresolved: p.damaged}
	default:
		kept := Change{Action: Keep, Reason: risk, Unresolved: d.Shrunk != Retain || p.damaged}
		if p.lacking { // a later mutation could make the loss look like an update
			kept.Fingerprint = d.terms.markLoss(p.copy)
		}
		return kept
	}
}

func (d *decision) whyWrite(p *partition) string {
	switch {
	case p.damaged:
		return "its files were damaged"
	case p.copy.Outdated != "":
		return p.copy.Outdated
	case d.Redo != nil:
		return "it was asked for"
	case p.selected != p.copy.Rows:
		return fmt.Sprintf("it has %d rows, and had %d", p.selected, p.copy.Rows)
	}
	return "its values have changed"
}

// riskOfLoss says why the copy may have rows that a new one would lack, or returns "".
func (d *decision) riskOfLoss(p *partition) (risk string) {
	was := p.copy.Fingerprint
	switch {
	case p.copy.Rows == 0 || p.digest.Rows > 0:
		return ""
	case d.terms.IsForeign(p.copy):
		risk = "its copy is from another table, or from this one before it was created anew"
	case p.selected != p.all && was[filterKey] != d.terms.Filter:
		risk = "its copy was written under another condition"
	case p.selected < p.copy.Rows:
		risk = fmt.Sprintf("it has %d rows, and its copy %d", p.selected, p.copy.Rows)
	case p.lacking:
		risk = "its copy has rows or values that it no longer has"
	case was[lossKey] != "":
		risk = "it has lost rows since its copy was written, and has others now"
	default:
		return ""
	}
	if p.damaged {
		risk += "; the copy's files are damaged"
	}
	return risk
}

// withoutRows decides on a copy of a partition in which nothing is selected.
func (d *decision) withoutRows(p *partition) Change {
	change := Change{Action: Keep, Reason: "the table has dropped it"}
	switch {
	case p.all != 0:
		change.Reason = "none of its rows is selected"
	case d.terms.IsForeign(p.copy) && (!d.Prune || d.Shrunk != Replace):
		change.Reason = "its copy is from another table, or from this one before it was created anew"
	case d.Prune:
		change.Action = Remove
		return change
	default:
		change.Fingerprint = d.terms.markLoss(p.copy)
	}
	if p.damaged {
		change.Reason += "; the copy's files are damaged"
	}
	change.Unresolved = p.damaged || d.Redo != nil && d.Shrunk != Retain
	return change
}
