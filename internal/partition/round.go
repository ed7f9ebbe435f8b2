package partition

import (
	"cmp"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/ch-arrow/charrow/internal/column"
)

// roundWriter takes one round at a time to the open files and the spill.
type roundWriter struct {
	*job
	open  []*partition
	spill spill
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

func (w *roundWriter) write(r *round) error {
	var direct []*partition
	byID := func(a, b *partition) int { return cmp.Compare(a.id, b.id) }
	for _, part := range slices.SortedFunc(maps.Keys(r.pieces), byID) {
		if r.sizeOf(part) >= r.size/largeShare {
			if err := w.makeRoom(r, part); err != nil {
				return err
			}
			if w.isOpen(part) {
				direct = append(direct, part)
				continue
			}
		}
		if err := w.spillPieces(part, r.pieces[part]); err != nil {
			return err
		}
	}
	return w.writeAll(r, direct, (*series).flush)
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

func (w *roundWriter) spillPieces(part *partition, pieces []piece) error {
	var memory column.Owner
	defer memory.Release()
	rows, err := join(&memory, pieces)
	if err != nil {
		return err
	}
	segment, err := w.spill.write(rows)
	part.spilled = append(part.spilled, segment)
	return err
}

// join copies pieces into one column. It drops dictionaries, each of which may be far larger than its piece.
func join(memory *column.Owner, pieces []piece) (*column.Column, error) {
	return memory.Make(func(a *column.Arena) *column.Column {
		parts := make([]*column.Column, len(pieces))
		for i, piece := range pieces {
			parts[i] = a.FlattenAll(a.Slice(piece.rows, piece.lo, piece.hi))
		}
		return a.Concat(parts)
	})
}

// writeAll works on two partitions at a time, so that one fills the cores while the other ends a row group.
func (w *roundWriter) writeAll(r *round, partitions []*partition, end func(*series) error) error {
	tasks, ctx := errgroup.WithContext(w.ctx)
	tasks.SetLimit(2)
	for _, part := range partitions {
		tasks.Go(func() error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if err := w.writePartition(r, part); err != nil {
				part.series.abort() // it may still be reading the round
				return err
			}
			return end(part.series)
		})
	}
	return tasks.Wait()
}

// smallPiece is the rows below which a piece costs more to hand over than to copy.
const smallPiece = 512

// writePartition lends the series the round's memory, so the series must be flushed before the round is released.
func (w *roundWriter) writePartition(r *round, part *partition) error {
	for _, at := range part.spilled {
		err := part.series.writeMade(func(memory *column.Owner) (*column.Column, error) {
			return w.spill.read(memory, at)
		})
		if err != nil {
			return err
		}
	}
	part.spilled = nil
	for pieces := r.pieces[part]; len(pieces) > 0; {
		small := 0
		for small < len(pieces) && pieces[small].hi-pieces[small].lo < smallPiece {
			small++
		}
		err := part.series.writeMade(func(memory *column.Owner) (*column.Column, error) {
			if small > 0 {
				return join(memory, pieces[:small])
			}
			return pieces[0].slice(memory)
		})
		if err != nil {
			return err
		}
		pieces = pieces[max(small, 1):]
	}
	return nil
}

func (p piece) slice(memory *column.Owner) (*column.Column, error) {
	if p.hi-p.lo == p.rows.Len {
		return p.rows, nil
	}
	return memory.Make(func(a *column.Arena) *column.Column { return a.Slice(p.rows, p.lo, p.hi) })
}
