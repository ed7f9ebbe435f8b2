package lake

import (
	"context"
	"fmt"
	"slices"

	"github.com/ch-arrow/charrow/internal/store"
)

// recorder works behind the units. It puts all that have finished meanwhile into one record.
type recorder struct {
	*export
	finished chan *unitFiles
	replaced map[Unit][]FileRecord
	written  []UnitRecord
}

// run calls stop at the first failure, and goes on only to discard.
func (r *recorder) run(ctx context.Context, stop func(error)) (err error) {
	for first := range r.finished {
		units := []*unitFiles{first}
		for len(r.finished) > 0 {
			units = append(units, <-r.finished)
		}
		if err != nil {
			discardAll(units)
			continue
		}
		err = r.swap(ctx, units)
		if err != nil {
			stop(err)
		}
	}
	return err
}

func discardAll(units []*unitFiles) {
	for _, unit := range units {
		_ = unit.discard() // the next run removes what is left
	}
}

// swap names the files that wait for it, records their units, and removes the files that those replace.
func (r *recorder) swap(ctx context.Context, units []*unitFiles) error {
	units = slices.DeleteFunc(units, r.dropIfShrunk)
	if err := r.name(ctx, units); err != nil {
		discardAll(units)
		return err
	}
	var records []UnitRecord
	var old []FileRecord
	for _, unit := range units {
		records, old = append(records, unit.record()), append(old, r.replaced[unit.change.Unit]...)
	}
	if r.src.Identity != nil && records != nil { // else nobody will go on from here
		name := fmt.Sprintf("%sunits-%06d.json", r.at.dir(), len(r.written))
		if err := r.dir.WriteFile(ctx, name, marshal(records), store.Replace); err != nil {
			return err
		}
	}
	r.written = append(r.written, records...)
	if old == nil {
		return nil
	}
	// A run that took over before the record was there still counts on the old files.
	if err := r.check(ctx); err != nil {
		return err
	}
	return r.remove(ctx, old)
}

func (r *recorder) dropIfShrunk(unit *unitFiles) bool {
	if unit.rows.Load() >= unit.change.MinRows {
		return false
	}
	r.shrunk.Store(unit.change.Unit, true)
	discardAll([]*unitFiles{unit})
	return true
}

func (r *recorder) name(ctx context.Context, units []*unitFiles) error {
	var unnamed []store.Pending
	for _, unit := range units {
		unnamed = append(unnamed, unit.unnamed...)
	}
	if unnamed == nil {
		return nil
	}
	if err := r.check(ctx); err != nil {
		return err
	}
	return inParallel(len(unnamed), func(i int) error { return unnamed[i].Commit() })
}
