//go:build integration

package test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestResumedLoadsOfSingleFilesNoticeDeletions(t *testing.T) {
	first := parquetOf(t, "a.parquet", "SELECT number AS id FROM numbers(20)")
	second := parquetOf(t, "b.parquet", "SELECT number AS id FROM numbers(20, 10)")
	for _, engine := range []string{"ReplacingMergeTree", "MergeTree"} {
		query(t, "CREATE OR REPLACE TABLE one_by_one (id Int64) ENGINE = "+engine+" ORDER BY id")
		for range 2 {
			query(t, "TRUNCATE TABLE one_by_one")
			mustLoad(t, "one_by_one", first, "--resume")
			mustLoad(t, "one_by_one", second, "--resume")
			require.Equal(t, "30", text(t, "SELECT count() FROM one_by_one"), engine)
		}
	}
	query(t, "DELETE FROM one_by_one WHERE id >= 20")
	requireRefused(t, "which now has 20", loadInto("one_by_one", second, "--resume")...)
}

func TestResumedLoadRefusesWhatASyncHasRewritten(t *testing.T) {
	l := newEvents(t, "regrown")
	l.sync()
	query(t, "CREATE OR REPLACE TABLE regrown_back AS regrown")
	requireLoads := func() {
		mustLoad(t, "regrown_back", l.dir, "--resume")
		require.Equal(t, text(t, "SELECT count() FROM regrown"), text(t, "SELECT count() FROM regrown_back"))
	}
	requireLoads()
	query(t, "INSERT INTO regrown (id, day) VALUES (1000, '2024-02-01')")
	l.sync()
	requireLoads()
	query(t, "INSERT INTO regrown (id, day) VALUES (1001, '2024-01-01')")
	l.sync()
	requireRefused(t, "would be doubled", loadInto("regrown_back", l.dir, "--resume")...)
	l.sync("--overwrite")
	link := filepath.Join(t.TempDir(), "latest")
	require.NoError(t, os.Symlink(l.dir, link))
	requireRefused(t, "would be doubled", loadInto("regrown_back", link+"/", "--resume")...)
	query(t, "TRUNCATE TABLE regrown_back")
	requireLoads()
}

func TestResumedLoadKnowsAFileThroughALink(t *testing.T) {
	path := parquetOf(t, "a.parquet", "SELECT number AS id FROM numbers(20)")
	link := filepath.Join(t.TempDir(), "latest")
	require.NoError(t, os.Symlink(filepath.Dir(path), link))
	query(t, "CREATE OR REPLACE TABLE linked (id Int64) ENGINE = MergeTree ORDER BY id")
	mustLoad(t, "linked", path, "--resume")
	mustLoad(t, "linked", link, "--resume")
	assert.Equal(t, "20", text(t, "SELECT count() FROM linked"))
}

func TestTimesOfPandas(t *testing.T) {
	dir := t.TempDir()
	python(t, "evaluate", "import pandas",
		"days = pandas.date_range('2024-03-05', periods=1)",
		"frame = pandas.DataFrame({'month': days.to_period('M'), 'day': days.to_period('D')}, index=days)",
		"frame.to_feather('"+dir+"/f.feather')", "frame.to_parquet('"+dir+"/f.parquet')")
	for _, path := range []string{dir + "/f.parquet", dir + "/f.feather"} {
		query(t, "DROP TABLE IF EXISTS series")
		mustLoad(t, "series", path, "--create")
		assert.Equal(t, "2024-03-05", text(t, "SELECT toDate(__index_level_0__) FROM series"))

		query(t, "CREATE OR REPLACE TABLE series (month Nullable(Date), day Date) ENGINE = Memory")
		requireRefused(t, "to_timestamp", loadInto("series", path)...)
		requireRefused(t, "to_timestamp", "head", path, "--structure", "month Int64, day DateTime")
		mustLoad(t, "series", path, "--exclude", "month")
		assert.Equal(t, "2024-03-05", text(t, "SELECT day FROM series"))
	}
}

func TestJSONThatIsNoObjectNamesTheWayOut(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lists.parquet")
	python(t, "evaluate", `duckdb.sql("COPY (SELECT '[1]'::JSON AS j) TO '`+path+`'")`)
	query(t, "DROP TABLE IF EXISTS lists")
	requireRefused(t, "a String, in the table or with --structure", loadInto("lists", path, "--create")...)
	mustLoad(t, "lists", path, "--create", "--structure", "j String")
	assert.Equal(t, "[1]", text(t, "SELECT j FROM lists"))
}
