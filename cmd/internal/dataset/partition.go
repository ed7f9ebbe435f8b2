package dataset

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/kernel"
	"github.com/ch-arrow/charrow/internal/wire"
)

// partitioner deals rows out to a series of files for each partition.
//
// It sorts batches by partition, and buffers a round of them. Then, while the
// next round is read, each partition with many rows in this one writes them to
// its open file, and each other spills them. So files are few and row groups
// large, however the rows are mixed.
type partitioner struct {
	*unitFiles
	*layout
	ctx context.Context //nolint:containedctx // a partitioner lives within one call

	byKey   map[string]*partition
	all     []*partition
	filling *round
	writing errgroup.Group

	// These belong to the round that is being written.
	open  []*partition
	spill spill
}

type partition struct {
	id      int
	series  *series
	spilled []segment
}

type round struct {
	arena  column.Owner
	pieces map[*partition][]piece
	size   int
}

// piece is some rows of one partition.
type piece struct {
	rows         *column.Column
	lo, hi, size int
}

func newPartitioner(ctx context.Context, files *unitFiles, schema *arrow.Schema) (*partitioner, error) {
	l, err := newLayout(schema, files.PartitionBy)
	return &partitioner{unitFiles: files, layout: l, ctx: ctx, byKey: map[string]*partition{}, filling: newRound(), spill: spill{dir: files.TempDir}}, err
}

func newRound() *round { return &round{pieces: map[*partition][]piece{}} }

func (p *partitioner) write(batch arrow.RecordBatch) error {
	var scratch column.Owner
	defer scratch.Release()
	return scratch.Do(func(a *column.Arena) error { return p.deal(a, batch) })
}

func (p *partitioner) deal(scratch *column.Arena, batch arrow.RecordBatch) error {
	n := int(batch.NumRows())
	rows := scratch.ImportBatch(batch, 0, n)
	groups, partitions, err := p.group(scratch, rows.Pick(p.keys))
	if err != nil || n == 0 {
		return err
	}

	if slices.IsSorted(groups) {
		err = p.addRuns(batch, groups, partitions)
	} else {
		err = p.addMixed(scratch, rows.Pick(p.stored), groups, partitions)
	}
	if err != nil || p.filling.size < p.BufferBytes {
		return err
	}
	return p.endRound(false)
}

// worthwhileRun is the bytes from which a partition's rows make a row group of their own.
const worthwhileRun = 4 << 20

// addRuns copies nothing. Input that is in order need not wait for a full round once it has left a partition behind.
func (p *partitioner) addRuns(batch arrow.RecordBatch, groups []int32, partitions []*partition) error {
	lo := 0
	for group, part := range partitions {
		if r := p.filling; r.size > worthwhileRun*len(r.pieces) && r.pieces[part] == nil {
			if err := p.endRound(false); err != nil {
				return err
			}
		}
		hi, _ := slices.BinarySearch(groups, int32(group+1))
		rows, err := p.filling.arena.Make(func(a *column.Arena) *column.Column {
			return a.ImportBatch(batch, lo, hi).Pick(p.stored)
		})
		if err != nil {
			return err
		}
		p.filling.add(part, piece{rows, 0, hi - lo, rows.Size()})
		lo = hi
	}
	return nil
}

func (p *partitioner) addMixed(scratch *column.Arena, rows *column.Column, groups []int32, partitions []*partition) error {
	order, counts := sortByGroup(scratch, groups, len(partitions))
	rows, err := p.filling.arena.Make(func(a *column.Arena) *column.Column {
		sorted := a.Take(rows, order)
		a.CopyDictionaries(sorted)
		return sorted
	})
	if err != nil {
		return err
	}
	rowSize, lo := 1+rows.Size()/rows.Len, 0
	for group, count := range counts {
		p.filling.add(partitions[group], piece{rows, lo, lo + int(count), int(count) * rowSize})
		lo += int(count)
	}
	return nil
}

func (r *round) add(part *partition, next piece) {
	const overhead = 64
	r.pieces[part], r.size = append(r.pieces[part], next), r.size+next.size+overhead
}

func sortByGroup(a *column.Arena, groups []int32, n int) (order, counts []int32) {
	within, counts := a.Positions(groups, n)
	starts := make([]int32, n)
	for group := 1; group < n; group++ {
		starts[group] = starts[group-1] + counts[group-1]
	}
	order = column.Make[int32](a, len(groups))
	for row, group := range groups {
		order[starts[group]+within[row]] = int32(row)
	}
	return order, counts
}

func mayVary(c *column.Column) bool {
	size := c.Len * c.Width
	return c.Shape != column.Fixed || c.Valid != nil || !bytes.Equal(c.Data[c.Width:size], c.Data[:size-c.Width])
}

// group numbers the distinct rows of keys in the order of their appearance, and returns the partition of each.
func (p *partitioner) group(a *column.Arena, keys *column.Column) (groups []int32, partitions []*partition, err error) {
	if keys.Len > 1 && !slices.ContainsFunc(keys.Children, mayVary) { // as most batches of ordered input are
		_, partitions, err = p.group(a, a.Slice(keys, 0, 1))
		return kernel.View[int32](a.Zeros(4 * keys.Len)), partitions, err
	}
	for _, key := range keys.Children {
		if key = a.Index(a.Flatten(key)); groups == nil && key.Valid == nil {
			groups = key.Index
			continue
		}
		pairs := column.Make[int64](a, keys.Len)
		for i, index := range key.Index {
			if key.IsNull(i) {
				index = -1
			}
			if pairs[i] = int64(index) << 32; groups != nil {
				pairs[i] |= int64(groups[i])
			}
		}
		groups = a.Index(column.NewFixed(kernel.View[byte](pairs), 8)).Index
	}

	var fresh []int32
	var id []byte
	for row, group := range groups {
		if int(group) < len(partitions) {
			continue
		}
		id = id[:0]
		for _, key := range keys.Children {
			if id = append(id, 0); !key.IsNull(row) {
				id = wire.AppendString(append(id[:len(id)-1], 1), key.Value(row))
			}
		}
		if p.byKey[string(id)] == nil {
			p.all, fresh = append(p.all, &partition{id: len(p.all)}), append(fresh, int32(row))
			p.byKey[string(id)] = p.all[len(p.all)-1]
		}
		partitions = append(partitions, p.byKey[string(id)])
	}
	if fresh == nil {
		return groups, partitions, nil
	}
	dirs, err := p.directories(a, a.Take(keys, fresh))
	for i, dir := range dirs {
		p.all[len(p.all)-len(dirs)+i].series = p.newSeries(p.ctx, dir, p.fileSchema)
	}
	return groups, partitions, err
}

func (p *partitioner) endRound(last bool) error {
	if err := p.writing.Wait(); err != nil {
		return err
	}
	r, all := p.filling, p.all
	p.filling = newRound()
	p.writing.Go(func() error {
		defer r.arena.Release()
		if last {
			// Those with open files go first, so that no more are ever open.
			return p.writeAll(r, slices.Concat(p.open, slices.DeleteFunc(slices.Clone(all), p.isOpen)), (*series).close)
		}
		return p.writeRound(r)
	})
	return nil
}

func (p *partitioner) isOpen(part *partition) bool { return slices.Contains(p.open, part) }

func (r *round) sizeOf(part *partition) (size int) {
	for _, piece := range r.pieces[part] {
		size += piece.size
	}
	return size
}

// largeShare is how many partitions may share a round evenly, and still write to their files.
const largeShare = 64

func (p *partitioner) writeRound(r *round) error {
	var direct []*partition
	for _, part := range slices.SortedFunc(maps.Keys(r.pieces), func(a, b *partition) int { return cmp.Compare(a.id, b.id) }) {
		if r.sizeOf(part) >= r.size/largeShare {
			if err := p.makeRoom(r, part); err != nil {
				return err
			}
			if p.isOpen(part) {
				direct = append(direct, part)
				continue
			}
		}
		if err := p.spillPieces(part, r.pieces[part]); err != nil {
			return err
		}
	}
	return p.writeAll(r, direct, (*series).flush)
}

// makeRoom lets part have an open file if one is free, or is held by a partition that this round lacks.
func (p *partitioner) makeRoom(r *round, part *partition) error {
	if p.isOpen(part) {
		return nil
	}
	if len(p.open) < p.OpenFiles {
		p.open = append(p.open, part)
		return nil
	}
	idle := slices.IndexFunc(p.open, func(other *partition) bool { return r.pieces[other] == nil })
	if idle < 0 {
		return nil
	}
	done := p.open[idle].series
	p.open[idle] = part
	return done.close()
}

func (p *partitioner) spillPieces(part *partition, pieces []piece) error {
	var a column.Owner
	defer a.Release()
	rows, err := a.Make(func(a *column.Arena) *column.Column { return join(a, pieces) })
	if err != nil {
		return err
	}
	segment, err := p.spill.write(rows)
	part.spilled = append(part.spilled, segment)
	return err
}

// join copies pieces into one column. It drops dictionaries, each of which may be far larger than its piece.
func join(a *column.Arena, pieces []piece) *column.Column {
	parts := make([]*column.Column, len(pieces))
	for i, piece := range pieces {
		parts[i] = a.FlattenAll(a.Slice(piece.rows, piece.lo, piece.hi))
	}
	return a.Concat(parts)
}

// writeAll works on two partitions at a time, so that one fills the cores while the other ends a row group.
func (p *partitioner) writeAll(r *round, partitions []*partition, end func(*series) error) error {
	tasks, ctx := errgroup.WithContext(p.ctx)
	tasks.SetLimit(2)
	for _, part := range partitions {
		tasks.Go(func() error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if err := p.writePartition(r, part); err != nil {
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

func (p *partitioner) writePartition(r *round, part *partition) error {
	var a column.Owner
	write := func(rows *column.Column, err error) error {
		defer a.Release()
		if err != nil {
			return err
		}
		batch, err := a.ExportBatch(p.fileSchema, rows)
		if err != nil {
			return err
		}
		defer batch.Release()
		return part.series.write(batch)
	}
	for ; len(part.spilled) > 0; part.spilled = part.spilled[1:] {
		if err := write(p.spill.read(&a, part.spilled[0])); err != nil {
			return err
		}
	}
	for pieces := r.pieces[part]; len(pieces) > 0; {
		n := slices.IndexFunc(pieces, func(piece piece) bool { return piece.hi-piece.lo >= smallPiece })
		var rows *column.Column
		var err error
		switch n {
		case 0:
			n = 1
			rows, err = a.Make(func(a *column.Arena) *column.Column { return a.Slice(pieces[0].rows, pieces[0].lo, pieces[0].hi) })
			if err == nil {
				a.BorrowAll(rows) // the series is flushed before the round is released
			}
		case -1:
			n = len(pieces)
			fallthrough
		default:
			rows, err = a.Make(func(a *column.Arena) *column.Column { return join(a, pieces[:n]) })
		}
		if err := write(rows, err); err != nil {
			return err
		}
		pieces = pieces[n:]
	}
	return nil
}

func (p *partitioner) close() error { return cmp.Or(p.endRound(true), p.writing.Wait()) }

func (p *partitioner) abort() {
	_ = p.writing.Wait() // close has reported it
	for _, part := range p.all {
		if part.series != nil {
			part.series.abort()
		}
	}
	p.filling.arena.Release()
	p.spill.close()
}
