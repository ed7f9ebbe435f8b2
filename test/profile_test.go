//go:build integration

package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/internal/engine"
)

// oddProfiles each have what is said when a read-only user exports a table, or "" if every row comes even then.
var oddProfiles = []struct{ settings, lockedError string }{
	{"max_threads=1", ""},
	{"limit=1", "limit = 1"},
	{"limit=100000", ""},
	{"offset=1 limit=2", "offset = 1"},
	{"additional_result_filter=id>5", "additional_result_filter"},
	{"max_result_rows=1000 result_overflow_mode=break", "max_result_rows = 1000"},
	{"max_result_rows=100000 result_overflow_mode=break max_execution_time=100 timeout_overflow_mode=break", ""},
	{"max_result_bytes=1000 result_overflow_mode=break", "max_result_bytes = 1000"},
	{"max_rows_to_read=1000 read_overflow_mode=break", "read_overflow_mode"},
	{"max_rows_to_group_by=1 group_by_overflow_mode=any max_rows_in_distinct=1 distinct_overflow_mode=break " +
		"max_rows_to_sort=1 sort_overflow_mode=break max_rows_in_set=1 set_overflow_mode=break " +
		"skip_unavailable_shards=1", ""},
	{"use_query_cache=1", "use_query_cache = 1"},
	{"force_primary_key=1 force_index_by_date=1", "force_"},
	{"describe_include_subcolumns=1 describe_include_virtual_columns=1 empty_result_for_aggregation_by_empty_set=1",
		""},
	{"describe_compact_output=1 aggregate_functions_null_for_empty=1 extremes=1", ""},
	{"output_format_native_encode_types_in_binary_format=1 input_format_native_decode_types_in_binary_format=1", ""},
	{"low_cardinality_allow_in_native_format=0", ""},
}

func TestProfiles(t *testing.T) {
	users := []engine.User{
		{Name: "columns", Grants: []string{"SELECT(id, day) ON default.e", "INSERT(id, day) ON default.copy"}},
		{Name: "bound", Settings: []string{"max_result_rows=1000", "result_overflow_mode=break"},
			Constant: []string{"max_result_rows"}},
		{Name: "hasty", Settings: []string{"readonly=1", "max_execution_time=0.2", "timeout_overflow_mode=break"}},
		{Name: "final", Settings: []string{"readonly=1", "final=1"}},
		{Name: "tenant", Grants: []string{"SELECT ON default.*"},
			Policies: map[string]string{"e": "id % 2 = 0 AND id NOT IN (2, 4)"}},
		{Name: "gambler", Grants: []string{"SELECT ON default.*"},
			Policies: map[string]string{"e": "id % 2 + rand() % 2 + 1"}},
		{Name: "recent", Grants: []string{"SELECT ON default.*"}, Policies: map[string]string{"e": "day < today()"}},
		{Name: "seeing", Policies: map[string]string{"r": "day > toDate('2020-01-01')"}},
	}
	for i, profile := range oddProfiles {
		settings := append(strings.Fields(profile.settings), "max_block_size=500")
		users = append(users, engine.User{Name: fmt.Sprint("free", i), Settings: settings},
			engine.User{Name: fmt.Sprint("locked", i), Settings: slices.Concat(settings, []string{"readonly=1"})})
	}
	s := startServer(t, engine.Users(users...))
	const structure = "(id UInt64, day Date, kind LowCardinality(String), tags Array(Nullable(String)), s String, " +
		"twice UInt64 ALIAS id * 2) ENGINE = MergeTree PARTITION BY day ORDER BY id"
	runOn(t, s, "CREATE TABLE copy "+structure)
	runOn(t, s, "CREATE TABLE e "+structure+
		" AS SELECT number, toDate('2024-01-01') + number % 3, 'k', [NULL], repeat('x', 600) FROM numbers(9000)")
	runOn(t, s, "CREATE TABLE r (id UInt64, day Date) ENGINE = ReplacingMergeTree PARTITION BY day ORDER BY id "+
		"AS SELECT number % 1000, toDate('2024-01-01') + number % 3 FROM numbers(3000)")
	all := runOn(t, s, idDigest+"e")
	urls := func(user string) []string {
		return []string{"http://" + user + "@" + s.HTTP, "clickhouse://" + user + "@" + s.TCP}
	}
	export := func(url string, args ...string) (dir, stderr string, err error) {
		dir = t.TempDir() + "/"
		for flag, value := range map[string]string{"--table": "e", "-o": dir} {
			if !slices.Contains(args, flag) {
				args = append(args, flag, value)
			}
		}
		dir = args[slices.Index(args, "-o")+1]
		_, stderr, err = tryCommand(append([]string{"--url", url, "--parallel", "2"}, args...)...)
		return dir, stderr, err
	}

	for i, profile := range oddProfiles {
		t.Run(profile.settings, func(t *testing.T) {
			for _, url := range urls(fmt.Sprint("free", i)) {
				dir, stderr, err := export(url)
				require.NoError(t, err, stderr)
				assert.Equal(t, all, exportedIDs(t, dir))
				assert.NotContains(t, stderr, "one query")

				c, err := client.New(url)
				require.NoError(t, err)
				defer c.Close()
				result, err := c.Query(t.Context(), "SELECT id, kind FROM e WHERE id < 9000 AND day > '2000-01-01'")
				require.NoError(t, err)
				defer result.Release()
				runOn(t, s, "TRUNCATE TABLE copy")
				_, err = c.Insert(t.Context(), "copy", result)
				require.NoError(t, err)
				assert.Equal(t, all, runOn(t, s, idDigest+"copy"))
			}
			for _, url := range urls(fmt.Sprint("locked", i)) {
				dir, stderr, err := export(url)
				if profile.lockedError != "" {
					require.Error(t, err)
					assert.Contains(t, stderr, profile.lockedError)
					continue
				}
				require.NoError(t, err, stderr)
				assert.Equal(t, all, exportedIDs(t, dir))
			}
		})
	}

	t.Run("a query keeps what it asks for", func(t *testing.T) {
		count := func(user, sql string, options ...client.Option) (int, error) {
			c, err := client.New(urls(user)[1])
			require.NoError(t, err)
			defer c.Close()
			_, rows, err := rowsOf(t.Context(), c, sql, options...)
			return len(rows), err
		}
		n, err := count("free1", "SELECT id FROM e SETTINGS limit = 7")
		require.NoError(t, err)
		assert.Equal(t, 7, n)
		n, err = count("locked1", "SELECT id FROM e", client.WithSetting("limit", "1"))
		require.NoError(t, err)
		assert.Equal(t, 1, n)
		n, err = count("free9", "SELECT DISTINCT id FROM e WHERE id IN (SELECT id FROM e) GROUP BY id ORDER BY id")
		require.NoError(t, err)
		assert.Equal(t, 9000, n)
		_, err = count("locked9", "SELECT id FROM e GROUP BY id")
		require.ErrorContains(t, err, "cannot change")
		_, err = count("bound", "SELECT id FROM e")
		require.ErrorContains(t, err, "Limit for result exceeded")
		_, err = count("hasty", "SELECT number FROM system.numbers WHERE sipHash64(number) = 0")
		require.ErrorContains(t, err, "max_execution_time = 0.2")
	})

	t.Run("grants on columns", func(t *testing.T) {
		url := urls("columns")[0]
		dir, stderr, err := export(url, "--columns", "id,day")
		require.NoError(t, err, stderr)
		assert.Equal(t, all, exportedIDs(t, dir))
		_, stderr, err = export(url)
		require.Error(t, err)
		assert.Contains(t, stderr, "--columns")

		runOn(t, s, "TRUNCATE TABLE copy")
		ch2parquet(t, "load", dir, "--url", url, "--table", "copy")
		assert.Equal(t, all, runOn(t, s, idDigest+"copy"))
	})

	t.Run("slices that would split or see the rows differently", func(t *testing.T) {
		dir, stderr, err := export(urls("default")[0], "--columns", "id,day", "--slice", "0/2")
		require.NoError(t, err, stderr)
		other := startServer(t)
		runOn(t, other, "CREATE TABLE e "+structure)
		second := []string{"--columns", "id,day", "--slice", "1/2", "-o", dir}
		for _, url := range []string{urls("columns")[0], urls("tenant")[0], "http://" + other.HTTP} {
			_, _, err = export(url, second...)
			require.Error(t, err, url)
		}
		_, stderr, err = export(urls("locked0")[1], second...)
		require.NoError(t, err, stderr)
		assert.Equal(t, all, exportedIDs(t, dir))
	})

	t.Run("policies and final", func(t *testing.T) {
		for _, c := range []struct{ user, table, rows, notice string }{
			{"tenant", "e", "e WHERE id % 2 = 0 AND id NOT IN (2, 4)", ""},
			{"gambler", "e", "e", "rand()"},
			{"recent", "e", "e", "row policy"},
			{"seeing", "r", "r", ""},
			{"final", "r", "r FINAL", ""},
		} {
			dir, stderr, err := export(urls(c.user)[0], "--table", c.table)
			require.NoError(t, err, stderr)
			assert.Equal(t, runOn(t, s, idDigest+c.rows), exportedIDs(t, dir), c.user)
			assert.Contains(t, stderr, c.notice)
			assert.Equal(t, c.notice == "", len(filesIn(t, dir, ".parquet")) > 1, "%s: %s", c.user, stderr)
		}
	})

	t.Run("one small query, once", func(t *testing.T) {
		queries := func() (n int) {
			_, err := fmt.Sscan(runOn(t, s, "SELECT value FROM system.events WHERE event = 'Query'"), &n)
			require.NoError(t, err)
			return n
		}
		c, err := client.New(urls("locked0")[1])
		require.NoError(t, err)
		defer c.Close()
		before := queries()
		for range 5 {
			require.NoError(t, c.Exec(t.Context(), "SELECT 1"))
		}
		assert.Equal(t, 5+1+1, queries()-before) // the count counts itself
	})
}
