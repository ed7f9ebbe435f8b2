package lake

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/store"
	"github.com/ch-arrow/charrow/internal/store/storetest"
)

// rewrite returns a Compare that writes the given partitions, unless they are from that night already.
func rewrite(night int, o Options, wanted ...int) Compare {
	fingerprint := map[string]string{"night": fmt.Sprint(night)}
	return func(_ context.Context, _ map[string]string, archived []Archived) (changes []Change, _ error) {
		for _, p := range wanted {
			unit := Unit{Partition: fmt.Sprint(p)}
			current := slices.ContainsFunc(archived, func(a Archived) bool {
				return a.Unit == unit && maps.Equal(a.Fingerprint, fingerprint) && !a.Damaged
			})
			if !current && SliceOf(unit.Partition, max(o.Slices, 1)) == o.Slice {
				changes = append(changes, Change{Unit: unit, Action: Write, Fingerprint: fingerprint, MinRows: 2})
			}
		}
		return changes, nil
	}
}

func syncNight(dir store.Dir, night int, o Options, wanted ...int) ([]Change, error) {
	return Sync(context.Background(), dir, table(night, o), rewrite(night, o, wanted...), withFiles(o), false)
}

var everyPartition = []int{0, 1, 2, 3, 4, 5}

func TestSyncsThatOverlapOrDieKeepEveryRowOnce(t *testing.T) {
	eachSeed(t, 60, func(t *testing.T, random *rand.Rand, m *storetest.Memory) {
		var processes sync.WaitGroup
		for night := 1; night <= 6; night++ {
			n := 1 + random.IntN(2)
			o := Options{Slices: n, Slice: random.IntN(n), Parallel: 1 + random.IntN(2)}
			hook, delay := faults(random.Uint64(), random.IntN(3)), time.Duration(random.IntN(8e8))
			wanted := random.Perm(partitions)[:1+random.IntN(partitions)]
			processes.Go(func() {
				time.Sleep(delay)
				_, _ = syncNight(m.Dir(hook), night, o, wanted...)
			})
		}
		watch(t, &processes, func() { published(t, m) })
		m.LosePower(func() bool { return random.IntN(2) == 0 })
		before := published(t, m)

		_, err := syncNight(m.Dir(nil), 7, Options{})
		require.NoError(t, err)
		assert.Equal(t, before, listed(t, m))
		for slice := range 2 {
			_, err = syncNight(m.Dir(nil), 8, Options{Slice: slice, Slices: 2}, everyPartition...)
			require.NoError(t, err)
		}
		assert.Equal(t, []int64{8}, listed(t, m))
		assert.Empty(t, m.Unfinished())
		requireCleanAfterRerun(t, m)
	})
}

func TestSyncTouchesOnlyWhatChanged(t *testing.T) {
	m := storetest.New()
	_, err := syncNight(m.Dir(nil), 1, Options{}, everyPartition...)
	require.NoError(t, err)
	first := m.Files()

	readOnly := m.Dir(func(operation, name string, do func() error) error {
		assert.NotContains(t, []string{"create", "remove"}, operation, name)
		return do()
	})
	changes, err := syncNight(readOnly, 1, Options{}, everyPartition...)
	require.NoError(t, err)
	assert.Equal(t, Change{Unit: Unit{Partition: "0"}, Action: Keep, Rows: 2}, changes[0])
	changes, err = Sync(t.Context(), readOnly, table(2, Options{}), rewrite(2, Options{}, 3), withFiles(Options{}),
		true)
	require.NoError(t, err)
	assert.Equal(t, Write, changes[3].Action)

	// An engine that lists the directory sees nothing of a partition while it is read.
	src := table(2, Options{})
	open := src.Open
	src.Open = func(ctx context.Context, unit Unit) (array.RecordReader, error) {
		r, err := open(ctx, unit)
		return afterEnd{r, func() { assert.Equal(t, []int64{1}, listed(t, m)) }}, err
	}
	_, err = Sync(t.Context(), m.Dir(nil), src, rewrite(2, Options{}, 3), withFiles(Options{}), false)
	require.NoError(t, err)
	assert.Equal(t, []int64{1, 2}, listed(t, m))
	same := 0
	for name, data := range m.Files() {
		if store.IsVisible(name) && bytes.Equal(first[name], data) {
			same++
		}
	}
	assert.Equal(t, 2*(partitions-1), same)
	assert.Len(t, m.Files(), len(first), "the records of earlier syncs pile up")
}

// afterEnd calls a function when its reader is released, by which time its files are written.
type afterEnd struct {
	array.RecordReader
	call func()
}

func (r afterEnd) Release() {
	time.Sleep(10 * time.Millisecond)
	r.call()
	r.RecordReader.Release()
}

func fixed(changes ...Change) Compare {
	return func(context.Context, map[string]string, []Archived) ([]Change, error) { return changes, nil }
}

func TestSyncKeepsAPartitionThatShrinksWhileItIsRead(t *testing.T) {
	m := storetest.New()
	require.NoError(t, exportNight(m.Dir(nil), 1, Options{}))
	compare := fixed(Change{Unit: Unit{Partition: "0"}, Action: Write, MinRows: 3},
		Change{Unit: Unit{Partition: "1"}, Action: Write, MinRows: 2})
	changes, err := Sync(t.Context(), m.Dir(nil), table(2, Options{}), compare, withFiles(Options{}), false)
	require.NoError(t, err)
	assert.True(t, changes[0].Shrunk)
	assert.Equal(t, []Action{Keep, Write}, []Action{changes[0].Action, changes[1].Action})
	assert.Equal(t, []int64{1, 2}, listed(t, m))
	assert.Empty(t, m.Unfinished())
}

func TestSyncPrunesAndFollowsASchema(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := storetest.New()
		dir := m.Dir(nil)
		require.NoError(t, exportNight(dir, 1, Options{}))
		src := table(2, Options{})
		src.Schema = arrow.NewSchema([]arrow.Field{nightSchema.Field(0), nightSchema.Field(2)}, nil)
		src.Open = func(context.Context, Unit) (array.RecordReader, error) {
			return batchesOf(src.Schema, `[{"id": 1, "k": 1}]`)
		}
		compare := func(_ context.Context, _ map[string]string, archived []Archived) ([]Change, error) {
			assert.True(t, archived[0].Outdated)
			return []Change{{Unit: archived[0].Unit, Action: Write}, {Unit: archived[1].Unit, Action: Remove}}, nil
		}
		_, err := Sync(t.Context(), dir, src, compare, withFiles(Options{}), false)
		require.NoError(t, err)

		_, archived, err := Partitions(t.Context(), dir)
		require.NoError(t, err)
		require.Len(t, archived, partitions-1)
		assert.Len(t, archived[0].Columns, 2)
		assert.Len(t, archived[1].Columns, 3)
		assert.Equal(t, []string{"night"}, archived[1].Data[0].Optional())
		assert.Len(t, slices.DeleteFunc(walk(t, dir), func(name string) bool { return !store.IsVisible(name) }), 9)

		other := withFiles(Options{})
		other.PartitionBy = nil
		_, err = Sync(t.Context(), dir, src, fixed(), other, false)
		require.ErrorContains(t, err, `partitioned by ["k"]`)
	})
}

func TestSyncTakesOverVersion1(t *testing.T) {
	root := t.TempDir() + "/"
	require.NoError(t, os.CopyFS(root, os.DirFS("../../testdata/stored-v1/sample")))
	dir, err := new(store.Opener).OpenDir(t.Context(), root)
	require.NoError(t, err)
	m, _, err := Partitions(t.Context(), dir)
	require.NoError(t, err)
	action, _, err := pathColumn{pathValue: pathValue{name: "action", text: "buy"}, declared: m.Columns[2]}.parse()
	require.NoError(t, err)
	src, o := table(1, Options{}), withFiles(Options{})
	src.Schema = arrow.NewSchema([]arrow.Field{nightSchema.Field(0), action.Schema().Field(0)}, nil)
	o.PartitionBy = m.PartitionBy

	_, err = Sync(t.Context(), dir, src, fixed(), o, false)
	require.NoError(t, err)
	files, err := (&Finder{Opener: new(store.Opener)}).Find(t.Context(), []string{root})
	require.NoError(t, err)
	require.NoError(t, Verify(t.Context(), files))
	assert.Len(t, files, 3)
	assert.Equal(t, version, files[0].Manifest().Version)

	require.NoError(t, exportNight(dir, 1, Options{Overwrite: true}))
	assert.False(t, slices.ContainsFunc(walk(t, dir), func(name string) bool {
		return strings.HasPrefix(name, "action=")
	}))
}
