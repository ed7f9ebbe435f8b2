package partition

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/typemap"
)

// dealer is the sink of a job with keys. It deals rows out to the partitions of a round.
type dealer struct {
	*job
	byKey   map[string]*partition
	all     []*partition
	filling *round
	writing errgroup.Group
	writer  roundWriter
}

type partition struct {
	id      int
	series  *series
	spilled segment // the last
}

type round struct {
	memory column.Owner
	pieces map[*partition][]piece
	size   int
}

// piece is some rows of one partition.
type piece struct {
	rows         *column.Column
	lo, hi, size int
}

func newDealer(j *job) *dealer {
	writer := roundWriter{job: j, spill: spill{dir: j.TempDir}}
	return &dealer{job: j, byKey: map[string]*partition{}, filling: newRound(), writer: writer}
}

func newRound() *round { return &round{pieces: map[*partition][]piece{}} }

// A round's size counts what describes its rows too, which is most of it when batches are tiny.
const (
	pieceOverhead  = 64
	columnOverhead = 768
)

func (r *round) add(part *partition, next piece) {
	r.pieces[part] = append(r.pieces[part], next)
	r.size += next.size + pieceOverhead
}

func (d *dealer) write(batch arrow.RecordBatch) error {
	if batch.NumRows() == 0 {
		return nil
	}
	var scratch column.Owner
	defer scratch.Release()
	pieces, err := importRows(&scratch, batch, (*column.Arena).ImportBatch)
	for i, first := 0, 0; i < len(pieces) && err == nil; i++ {
		err = d.deal(&scratch, pieces[i], batch, first)
		first += pieces[i].Len
	}
	if err != nil || !d.isRoundFull() {
		return err
	}
	return d.endRound(false)
}

// worthwhileRun is the bytes from which a partition's rows are worth encoding by themselves.
const worthwhileRun = 512 << 10

// isRoundFull lets a round end early if all its partitions can have open files, as fresh memory is slow.
func (d *dealer) isRoundFull() bool {
	r := d.filling
	return r.size >= d.RoundBytes || len(r.pieces) <= d.OpenFiles && r.size >= worthwhileRun*max(len(r.pieces), 16)
}

// deal adds rows, which are those of batch from first on, to the round.
func (d *dealer) deal(scratch *column.Owner, rows *column.Column, batch arrow.RecordBatch, first int) error {
	d.writer.prepare(rows.Pick(d.Stored))
	var groups, order, counts []int32
	keys, err := scratch.Make(func(a *column.Arena) *column.Column {
		var firstRows []int32
		groups, firstRows = groupsOf(a, rows.Pick(d.Keys))
		if !slices.IsSorted(groups) {
			order, counts = sortByGroup(a, groups, len(firstRows))
		}
		return a.FlattenAll(a.Take(rows.Pick(d.Keys), firstRows))
	})
	if err != nil {
		return err
	}
	partitions, err := d.partitionsOf(scratch, keys)
	if err != nil {
		return err
	}
	if order == nil {
		return d.addRuns(batch, first, groups, partitions)
	}
	return d.addMixed(rows.Pick(d.Stored), order, counts, partitions)
}

// partitionsOf returns the partition of each row of keys, which are distinct.
func (d *dealer) partitionsOf(scratch *column.Owner, keys *column.Column) ([]*partition, error) {
	partitions := make([]*partition, keys.Len)
	var fresh []int32
	var key []byte
	for row := range partitions {
		key = appendKey(key[:0], keys, row)
		if d.byKey[string(key)] == nil {
			if len(d.all) == d.Partitions && d.Partitions > 0 {
				return nil, fmt.Errorf("there are more than %d partitions; partition by something coarser, or raise %w",
					d.Partitions, typemap.Hint{Option: "Memory"})
			}
			part := &partition{id: len(d.all), series: d.newSeries("")}
			d.byKey[string(key)], d.all, fresh = part, append(d.all, part), append(fresh, int32(row))
		}
		partitions[row] = d.byKey[string(key)]
	}
	if fresh == nil {
		return partitions, nil
	}
	keys, err := scratch.Make(func(a *column.Arena) *column.Column { return a.Take(keys, fresh) })
	if err != nil {
		return nil, err
	}
	batch, err := scratch.ExportBatch(d.keySchema, keys)
	if err != nil {
		return nil, err
	}
	defer batch.Release()
	paths, err := d.Paths(batch)
	if err == nil && len(paths) != len(fresh) {
		err = errors.New("a partition has no path")
	}
	if err != nil {
		return nil, err
	}
	for i, row := range fresh {
		partitions[row].series.path = paths[i]
	}
	return partitions, nil
}

// addRuns copies nothing but borrowed memory. The rows are those of batch from first on.
func (d *dealer) addRuns(batch arrow.RecordBatch, first int, groups []int32, partitions []*partition) error {
	rows, err := d.filling.memory.Make(func(a *column.Arena) *column.Column {
		return holdRows(a, batch, first, first+len(groups)).Pick(d.Stored)
	})
	if err != nil {
		return err
	}
	lo, rowSize := 0, d.rowSize(rows)
	for group, part := range partitions {
		hi, _ := slices.BinarySearch(groups, int32(group+1))
		d.filling.add(part, piece{rows, lo, hi, (hi - lo) * rowSize})
		lo = hi
	}
	return nil
}

func (d *dealer) rowSize(rows *column.Column) int {
	return 1 + (rows.Size()+columnOverhead*len(d.Stored))/rows.Len
}

func (d *dealer) addMixed(rows *column.Column, order, counts []int32, partitions []*partition) error {
	sorted, err := d.filling.memory.Make(func(a *column.Arena) *column.Column {
		sorted := a.Take(rows, order)
		a.CopyDictionaries(sorted)
		return sorted
	})
	if err != nil {
		return err
	}
	rowSize, lo := d.rowSize(sorted), 0
	for group, count := range counts {
		hi := lo + int(count)
		d.filling.add(partitions[group], piece{sorted, lo, hi, int(count) * rowSize})
		lo = hi
	}
	return nil
}

func (d *dealer) endRound(last bool) error {
	if err := d.writing.Wait(); err != nil {
		return err
	}
	r, all := d.filling, d.all
	d.filling = newRound()
	d.writing.Go(func() error {
		defer r.memory.Release()
		if last {
			return d.writer.writeLast(r, all)
		}
		return d.writer.write(r)
	})
	return nil
}

func (d *dealer) close() error { return cmp.Or(d.endRound(true), d.writing.Wait()) }

func (d *dealer) abort() {
	_ = d.writing.Wait() // close has reported it
	for _, part := range d.all {
		part.series.abort()
	}
	d.filling.memory.Release()
	d.writer.spill.close()
}
