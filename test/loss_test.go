//go:build integration

package test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/engine"
)

func TestNewRowsHideNoLoss(t *testing.T) {
	for _, table := range []string{"churn", "churn_far"} {
		l := newEvents(t, "churn")
		query(t, "CREATE OR REPLACE TABLE churn_far AS churn ENGINE = Distributed(loopback, default, churn)")
		l.table = table
		l.sync()
		query(t, "DELETE FROM churn WHERE id IN (0, 1)")
		query(t, "UPDATE churn SET note = 'updated' WHERE id = 2")
		query(t, "INSERT INTO churn SELECT number + 100, toDate('2024-01-01') + number % 4, '' FROM numbers(5)")
		failed := l.fails("sync")
		assert.Equal(t, []string{day(3), day(4)}, failed.with("written"))
		assert.Contains(t, failed.Error, "that it no longer has")
		assert.Contains(t, l.sync("--shrunk", "keep").Notices[0], "without any row that has come since: "+day(1))
		assert.Equal(t, "2\t1", l.listed("countIf(id < 2), countIf(note = 'updated')"))
		l.sync("--shrunk", "replace")
		l.requireCurrent("churn")
	}
}

func TestLossesAreFoundByTheKey(t *testing.T) {
	for _, c := range []struct {
		engine, change string
		rows           string
		loses          bool
	}{
		{"MergeTree ORDER BY id", "DELETE WHERE id < 100", "600000", true}, // more keys than are held
		{"MergeTree ORDER BY day", "UPDATE note = 'new' WHERE id = 0", "9", false},
		{"MergeTree ORDER BY day", "DELETE WHERE id = 0", "9", true},
		{"MergeTree ORDER BY day", "MODIFY COLUMN note String TTL day + INTERVAL 1 DAY", "9", true},
		{"ReplacingMergeTree ORDER BY id", "UPDATE day = day + 1 WHERE id = 0", "9", false},
		{"ReplacingMergeTree ORDER BY id", "MODIFY COLUMN note String TTL day + INTERVAL 1 DAY", "9", true},
	} {
		query(t, "CREATE OR REPLACE TABLE keyed (id UInt64, day Date, note String) ENGINE = "+c.engine+
			" AS SELECT number, toDate('2024-01-01'), 'old' FROM numbers("+c.rows+")")
		l := newLake(t, "keyed")
		l.sync()
		l.alter(c.change)
		query(t, "INSERT INTO keyed SELECT number + 600000, '2024-01-02', '' FROM numbers(200)")
		r, err := l.try("sync")
		assert.Equal(t, c.loses, err != nil, "%v: %s", c, r.Error)
		assert.Equal(t, c.rows, l.listed("countIf(id < 600000 AND note != '')"), c)
	}
}

func TestAnEmptyColumnIsNoWitnessOfARename(t *testing.T) {
	l := newEvents(t, "unfilled")
	l.alter("UPDATE note = '' WHERE day > '2024-01-01'")
	l.sync()
	l.alter("DROP PARTITION '2024-01-01'")
	l.alter("DROP COLUMN note, ADD COLUMN email String")
	l.sync()
	query(t, "CREATE OR REPLACE TABLE unfilled_back AS unfilled")
	ch2parquet(t, "load", l.dir, "--url", l.url, "--table", "unfilled_back")
	assert.Equal(t, "100\t0", text(t, "SELECT count(), countIf(email != '') FROM unfilled_back"))
}

func TestShardsWithAnotherPartitionKeyAreRefused(t *testing.T) {
	l := newEvents(t, "resharded")
	query(t, "CREATE OR REPLACE TABLE resharded_far AS resharded ENGINE = Distributed(loopback, default, resharded)")
	l.table = "resharded_far"
	l.sync()
	query(t, "CREATE OR REPLACE TABLE resharded ENGINE = MergeTree PARTITION BY toYYYYMM(day) ORDER BY id "+
		"AS SELECT * FROM resharded_far")
	assert.Contains(t, l.fails("sync").Error, "another PARTITION BY")
}

func TestSyncRefusesADatasetThatLostItsRecords(t *testing.T) {
	l := newEvents(t, "unrecorded")
	l.sync()
	l.alter("DROP PARTITION '2024-01-01'")
	steps, _ := filepath.Glob(l.dir + "_charrow/*.json")
	require.Len(t, steps, 1)
	require.NoError(t, os.Remove(steps[0]))
	assert.Contains(t, l.fails("sync").Error, "has lost records")
	assert.Equal(t, "100", l.listed("count()"))
}

func TestNothingIsSafeDuringAnOverwrite(t *testing.T) {
	l := newEvents(t, "overwritten")
	l.export()
	l.export("--overwrite", "--slice", "0/2", "--run-id", "night")
	assert.Contains(t, l.fails("verify").Error, "abandon it with --sync")
	l.sync()
	l.verify()
	l.requireCurrent("overwritten")
}

func TestADryOverwriteShowsWhatWouldGo(t *testing.T) {
	l := newEvents(t, "doomed")
	l.sync()
	l.alter("DROP PARTITION '2024-01-01'")
	assert.Equal(t, []string{day(1)}, l.sync("--overwrite", "--dry-run").with("removed"))
	assert.Equal(t, []string{day(1)}, l.sync("--overwrite").with("removed"))
	l.requireCurrent("doomed")
}

func TestTheWrongTableProvesNothing(t *testing.T) {
	l := newEvents(t, "meant")
	l.export()
	query(t, "CREATE OR REPLACE TABLE mistaken AS meant")
	l.table = "mistaken"
	assert.Contains(t, l.fails("verify", "--partition", day(1)).Error, "from another table")
	l.table = "meant"
	l.alter("DROP PARTITION '2024-01-01'")
	assert.Equal(t, []string{day(1)}, l.verify("--partition", day(1)).with("dropped"))
}

func TestProfilesHideNoChange(t *testing.T) {
	s, err := engine.Start(engine.Users(
		engine.User{Name: "stale", Settings: []string{"apply_deleted_mask=0", "apply_patch_parts=0"}},
		engine.User{Name: "stuck", Settings: []string{"apply_patch_parts=0", "readonly=1"}},
		engine.User{Name: "blind", Policies: map[string]string{"e": "id != 1"}},
	))
	require.NoError(t, err)
	defer s.Stop()
	for _, sql := range []string{
		"CREATE TABLE e" + eventsTable, "DELETE FROM e WHERE id = 2", "UPDATE e SET note = 'patched' WHERE id = 3",
		"CREATE TABLE far AS e ENGINE = Distributed(loopback, default, e)",
	} {
		_, err := s.Query(sql, parameters())
		require.NoError(t, err)
	}
	l := newLake(t, "e")
	l.url = "http://stuck@" + s.HTTP
	assert.Contains(t, l.fails("export").Error, "apply_patch_parts")
	l.url = "http://stale@" + s.HTTP
	l.export()
	assert.Equal(t, "99\t1", l.listed("count(), countIf(note = 'patched')"))

	l = newLake(t, "far")
	l.url = "http://blind@" + s.HTTP
	l.sync("--setting", "prefer_localhost_replica=0")
	assert.Contains(t, l.fails("verify", "--setting", "prefer_localhost_replica=0").Error, "row policy")
}
