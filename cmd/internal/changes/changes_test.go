package changes

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/cmd/internal/digest"
)

// table has one partition, "p", and records what it is asked.
type table struct {
	hint     string
	selected digest.Sum
	all      int64 // -1 if it is not known
	asked    []string
}

func (t *table) Hints(context.Context) (map[string]string, error) {
	if t.hint == "" {
		return nil, nil
	}
	return map[string]string{"p": t.hint}, nil
}

func (t *table) Count(_ context.Context, skip []string) (selected, all map[string]int64, _ error) {
	if slices.Contains(skip, "p") {
		return nil, map[string]int64{}, nil
	}
	t.asked = append(t.asked, "count")
	if t.all >= 0 {
		all = map[string]int64{"p": t.all}
	}
	return map[string]int64{"p": t.selected.Rows}, all, nil
}

func (t *table) Digests(context.Context, []string) (map[string]digest.Sum, error) {
	t.asked = append(t.asked, "digest")
	return map[string]digest.Sum{"p": t.selected}, nil
}

// world is a table, its archive, and the rules of the next run.
type world struct {
	table
	terms   Terms
	options Options
	copy    Archived
	stored  digest.Sum
	reads   int
}

// synced returns a world whose ten rows have just been archived.
func synced(t *testing.T) *world {
	t.Helper()
	w := &world{table: table{hint: "1", selected: digest.Sum{Rows: 10, Hash: 7}, all: 10}}
	w.terms = TermsOf(map[string]string{"database": "db", "table": "e", "table_uuid": "u", "partition_key": "day"})
	w.copy.Digest = func(context.Context) (digest.Sum, error) {
		w.reads++
		return w.stored, nil
	}
	require.Equal(t, "it is new", w.run(t).Reason)
	return w
}

func (w *world) decide(t *testing.T) ([]Change, error) {
	t.Helper()
	var archived []Archived
	if w.copy.ID != "" {
		archived = append(archived, w.copy)
	}
	w.asked = nil
	return Decide(t.Context(), &w.table, w.terms, archived, w.options)
}

func (w *world) run(t *testing.T) Change {
	t.Helper()
	all, err := w.decide(t)
	require.NoError(t, err)
	require.Len(t, all, 1)
	if all[0].Action == Write {
		w.copy.ID, w.copy.Rows, w.stored = "p", w.selected.Rows, w.selected
	}
	if all[0].Fingerprint != nil {
		w.copy.Fingerprint = maps.Clone(all[0].Fingerprint)
	}
	return all[0]
}

func (w *world) has(selected, all int64) {
	w.hint, w.selected, w.all = w.hint+"+", digest.Sum{Rows: selected, Hash: w.selected.Hash + 1}, all
}

func TestAsksAsLittleAsItCan(t *testing.T) {
	w := synced(t)
	assert.Equal(t, Keep, w.run(t).Action)
	assert.Empty(t, w.asked)
	for _, merged := range []string{"2", "3", ""} {
		w.hint = merged
		assert.Equal(t, Keep, w.run(t).Action)
		assert.Equal(t, []string{"count", "digest"}, w.asked)
	}
	assert.Equal(t, 1, w.reads)
	w.has(11, 11)
	assert.Equal(t, Write, w.run(t).Action)
	assert.Equal(t, []string{"count"}, w.asked)

	w.copy.Rows = 12 // a row came between the count and the read, and went again
	w.run(t)
	assert.Equal(t, []string{"count"}, w.asked)
}

func TestDecisions(t *testing.T) {
	const failed Action = "failed"
	for name, c := range map[string]struct {
		prepare                func(*world)
		fail, retain, replaced Action
	}{
		"other values": {func(w *world) { w.has(10, 10) }, Write, Write, Write},
		"fewer rows":   {func(w *world) { w.has(9, 9) }, failed, Keep, Write},
		"dropped":      {func(w *world) { w.has(0, 0) }, Keep, Keep, Keep},
		"pruned":       {func(w *world) { w.has(0, 0); w.options.Prune = true }, Remove, Remove, Remove},
		"passed over":  {func(w *world) { w.has(0, 10); w.options.Prune = true }, Keep, Keep, Keep},
		"maybe hidden": {func(w *world) { w.has(0, -1); w.options.Prune = true }, Keep, Keep, Keep},
		"came back":    {func(w *world) { w.has(0, 0); w.run(t); w.has(20, 20) }, failed, Keep, Write},
		"other filter": {func(w *world) { w.has(20, 30); w.terms.Filter = "f" }, failed, Keep, Write},
		"whole again":  {func(w *world) { w.has(30, 30); w.terms.Filter = "f" }, Write, Write, Write},
		"other table":  {func(w *world) { w.has(20, 20); w.terms.Table = "t" }, failed, Keep, Write},
		"same rows":    {func(w *world) { w.terms.Table = "t" }, Keep, Keep, Keep},
		"other pruned": {
			func(w *world) { w.has(0, 0); w.terms.Table, w.options.Prune = "t", true }, Keep, Keep, Remove,
		},
		"outdated":    {func(w *world) { w.copy.Outdated = "columns" }, Write, Write, Write},
		"damaged":     {func(w *world) { w.copy.Damaged = true }, Write, Write, Write},
		"lost":        {func(w *world) { w.has(0, 0); w.copy.Damaged = true }, failed, failed, failed},
		"redone":      {func(w *world) { w.options.Redo = []string{"p"} }, Write, Write, Write},
		"redone less": {func(w *world) { w.has(9, 9); w.options.Redo = []string{"p"} }, failed, Keep, Write},
		"not mine": {
			func(w *world) { w.has(9, 9); w.options.Mine = func(string) bool { return false } }, Keep, Keep, Keep,
		},
	} {
		for shrunk, want := range map[Shrunk]Action{Fail: c.fail, Retain: c.retain, Replace: c.replaced} {
			w := synced(t)
			c.prepare(w)
			w.options.Shrunk = shrunk
			change := w.run(t)
			if change.Unresolved {
				require.Equal(t, Keep, change.Action)
				change.Action = failed
			}
			assert.Equal(t, want, change.Action, "%s, under %s", name, shrunk)
			if want == Write && shrunk != Replace {
				assert.EqualValues(t, 10, change.MinRows, name)
			}
		}
	}
}

func TestAFilterThatVariesTrustsOnlyWholePartitions(t *testing.T) {
	w := synced(t)
	w.terms.Filter = "f"
	w.has(12, 12)
	w.run(t)
	w.run(t)
	assert.Empty(t, w.asked)

	w.has(15, 20)
	assert.Equal(t, Write, w.run(t).Action)
	w.run(t)
	assert.NotEmpty(t, w.asked)
	w.terms.Repeatable = true
	w.run(t)
	assert.Empty(t, w.asked)
}

func TestCopiesThatCannotBeRead(t *testing.T) {
	w, cause := synced(t), errors.New("no answer")
	w.hint = "merged"
	w.copy.Digest = func(context.Context) (digest.Sum, error) { return w.stored, cause }
	_, err := w.decide(t)
	require.ErrorIs(t, err, cause)
	cause = ErrDamaged
	assert.Equal(t, "its files were damaged", w.run(t).Reason)
}

func TestRefusals(t *testing.T) {
	for message, prepare := range map[string]func(*world){
		"another PARTITION BY":   func(w *world) { w.terms.PartitionKey = "month" },
		"other expressions":      func(w *world) { w.terms.Computed = "week" },
		`another source, "db.e"`: func(w *world) { w.terms.Table, w.terms.Name = "t", "db.other" },
		`the id "q"`:             func(w *world) { w.options.Redo = []string{"q"} },
	} {
		w := synced(t)
		prepare(w)
		_, err := w.decide(t)
		assert.ErrorContains(t, err, message)
	}
}
