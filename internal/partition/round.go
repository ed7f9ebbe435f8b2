package partition

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/ch-arrow/charrow/internal/column"
)

// roundWriter takes one round at a time to the open files and the spill.
type roundWriter struct {
	*job
	open      []*partition
	spill     spill
	gatherers []*gatherer
}

// prepare learns the shape of the rows.
func (w *roundWriter) prepare(rows *column.Column) {
	for len(w.gatherers) < w.Writers {
		w.gatherers = append(w.gatherers, &gatherer{rows: newUnpacked(rows)})
	}
}

func (w *roundWriter) isOpen(part *partition) bool { return slices.Contains(w.open, part) }

func (r *round) sizeOf(part *partition) (size int) {
	for _, piece := range r.pieces[part] {
		size += piece.size
	}
	return size
}

// largeShare is how many partitions may share a round evenly, and still write to their files.
const largeShare = 64

// groupOverhead is what a column of a row group adds to its file's footer, in memory. Fewer bytes of rows wait.
const groupOverhead = 1 << 10

func (w *roundWriter) write(r *round) error {
	leastSize := groupOverhead * len(w.Stored)
	byID := func(a, b *partition) int { return cmp.Compare(a.id, b.id) }
	for _, part := range slices.SortedFunc(maps.Keys(r.pieces), byID) {
		if size := r.sizeOf(part); size >= r.size/largeShare && size >= leastSize {
			if err := w.makeRoom(r, part); err != nil {
				return err
			}
		}
		if w.isOpen(part) {
			continue
		}
		last, err := w.spill.write(r.pieces[part], part.spilled)
		if err != nil {
			return err
		}
		part.spilled = last
	}
	// Between rounds, the open files together hold pages of about a round's size.
	return w.writeAll(r, w.open, func(s *series) error { return s.settle(w.RoundBytes / len(w.open)) })
}

// writeLast ends every partition. Those with open files go first, so that no more are ever open.
func (w *roundWriter) writeLast(r *round, all []*partition) error {
	others := slices.DeleteFunc(slices.Clone(all), w.isOpen)
	return w.writeAll(r, slices.Concat(w.open, others), (*series).close)
}

// makeRoom lets part have an open file if one is free, or is held by a partition that this round lacks.
func (w *roundWriter) makeRoom(r *round, part *partition) error {
	if w.isOpen(part) {
		return nil
	}
	if len(w.open) < w.OpenFiles {
		w.open = append(w.open, part)
		return nil
	}
	idle := slices.IndexFunc(w.open, func(other *partition) bool { return r.pieces[other] == nil })
	if idle < 0 {
		return nil
	}
	done := w.open[idle].series
	w.open[idle] = part
	return done.close()
}

// writeAll works on a few partitions at a time, so that one fills the cores while another ends a row group.
func (w *roundWriter) writeAll(r *round, partitions []*partition, end func(*series) error) error {
	if err := w.spill.flush(); err != nil {
		return err
	}
	tasks, ctx := errgroup.WithContext(w.ctx)
	var taken atomic.Int64
	for _, g := range w.gatherers {
		tasks.Go(func() error {
			for i := int(taken.Add(1)); i <= len(partitions) && ctx.Err() == nil; i = int(taken.Add(1)) {
				part := partitions[i-1]
				if err := w.writePartition(g, r, part); err != nil {
					part.series.abort() // it may still be reading the round
					return err
				}
				if err := end(part.series); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	return tasks.Wait()
}

// writePartition lends the series the round's memory, so the series must be settled before the round is released.
func (w *roundWriter) writePartition(g *gatherer, r *round, part *partition) error {
	segments, err := w.spill.chain(part.spilled)
	if err != nil {
		return err
	}
	g.series, part.spilled = part.series, segment{}
	for _, at := range segments {
		g.packed, err = w.spill.read(g.packed, at)
		if err != nil {
			return err
		}
		if err := g.addPacked(); err != nil {
			return err
		}
	}
	for _, piece := range r.pieces[part] {
		if err := g.add(piece); err != nil {
			return err
		}
	}
	return g.flush()
}

func (p piece) slice(memory *column.Owner) (*column.Column, error) {
	if p.hi-p.lo == p.rows.Len {
		return p.rows, nil
	}
	return memory.Make(func(a *column.Arena) *column.Column { return a.Slice(p.rows, p.lo, p.hi) })
}
