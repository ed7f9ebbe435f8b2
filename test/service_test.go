//go:build integration

package test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/internal/engine"
	"github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/native"
)

func requireAnswer(t *testing.T, c querier, want, sql string, options ...client.Option) {
	t.Helper()
	_, rows, err := rowsOf(t.Context(), c, sql, options...)
	require.NoError(t, err, sql)
	require.Equal(t, want, strings.Join(rows, "; "), sql)
}

func TestSQLIsSentUntouched(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		c := p.connect(t)
		query(t, "CREATE OR REPLACE TABLE untouched (n UInt8, s String) ENGINE = Memory")
		var progress client.Progress
		require.NoError(t, c.Exec(t.Context(), "INSERT INTO untouched FORMAT TSV\n1\thttps://example.com/a\n2\t-- x;",
			client.WithSetting("async_insert", "0"), client.WithProgress(func(p client.Progress) { progress = p })))
		require.NoError(t, c.Exec(t.Context(), "INSERT INTO untouched VALUES (3, 'FORMAT Native');"))
		requireAnswer(t, c, "https://example.com/a; -- x;; FORMAT Native", "SELECT s FROM untouched ORDER BY n")
		assert.EqualValues(t, 2, progress.WrittenRows)
		if p.scheme != "http" {
			require.ErrorContains(t, c.Exec(t.Context(), "INSERT INTO untouched FORMAT Native"), "use Insert")
		}
	})
}

func TestCallsShareNoState(t *testing.T) {
	query(t, "CREATE DATABASE IF NOT EXISTS scratch")
	eachProtocol(t, func(t *testing.T, p protocol) {
		c := p.connect(t, client.WithMaxConnections(1))
		requireAnswer(t, c, "scratch", "SELECT currentDatabase()", client.WithDatabase("scratch"))
		statements := []string{"USE scratch", "SET limit = 3", "CREATE TEMPORARY TABLE kept (c Int64)"}
		for _, sql := range statements {
			require.ErrorIs(t, c.Exec(t.Context(), sql), client.ErrNeedsSession)
		}

		s, err := c.NewSession(t.Context(), client.WithDatabase("system"))
		require.NoError(t, err)
		requireAnswer(t, s, "system", "SELECT currentDatabase()")
		for _, sql := range statements {
			require.NoError(t, s.Exec(t.Context(), sql))
		}
		_, err = s.Insert(t.Context(), "kept", batchesOf(t, numberField, `[{"c": 1}, {"c": 2}, {"c": 3}, {"c": 4}]`))
		require.NoError(t, err)
		require.ErrorAs(t, s.Exec(t.Context(), "SELECT nothing"), new(*client.Exception))
		require.ErrorAs(t, s.Exec(t.Context(), "SELECT throwIf(c = 2) FROM kept"), new(*client.Exception))
		requireAnswer(t, s, "1 scratch; 2 scratch; 3 scratch", "SELECT c, currentDatabase() FROM kept")
		requireAnswer(t, s, "", "SELECT c FROM kept WHERE 0")
		require.NoError(t, s.Close())

		requireAnswer(t, c, "default 5", "SELECT currentDatabase(), count() FROM numbers(5)")
		require.ErrorContains(t, c.Exec(t.Context(), "SELECT * FROM kept"), "kept")
	})
}

var numberField = []arrow.Field{{Name: "c", Type: arrow.PrimitiveTypes.Int64, Nullable: true}}

func TestWhatAQueryReports(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		c := p.connect(t)
		requireAnswer(t, c, "mine", "SELECT queryID()", client.WithQueryID("mine"))

		ids := testkit.Batch(testkit.Array(t, arrow.BinaryTypes.String, `["1", null, "3"]`), true)
		tables := []client.Option{
			client.WithExternalTable("ids", ids, ids),
			client.WithExternalTable("none", ids.NewSlice(0, 0)),
		}
		requireAnswer(t, c, "6 4 0", "SELECT count(), count(c), (SELECT count() FROM none) FROM ids", tables...)
		schema, _, err := rowsOf(t.Context(), c, "SELECT c FROM none", tables...)
		require.NoError(t, err)
		assert.Equal(t, "c", schema.Field(0).Name)
		if p.scheme == "http" {
			return
		}

		var totals []string
		note := func(batch arrow.RecordBatch) { totals = append(totals, batch.Column(1).String()) }
		var logs []client.LogEntry
		events := map[string]int64{}
		requireAnswer(t, c, "0 3; 1 2", "SELECT number % 2 AS k, count() FROM numbers(5) GROUP BY k WITH TOTALS "+
			"ORDER BY k", client.WithTotals(note), client.WithExtremes(note), client.WithLogs("debug",
			func(e client.LogEntry) {
				logs = append(logs,
					e)
			}), client.WithProfileEvents(func(e client.ProfileEvent) { events[e.Name] += e.Value }))
		assert.Equal(t, []string{"[5]", "[2 3]"}, totals)
		assert.EqualValues(t, 5, events["SelectedRows"])
		require.NotEmpty(t, logs)
		assert.Equal(t, slog.LevelDebug, logs[0].Level)
		assert.Contains(t, logs[0].Text, "WITH TOTALS")
		assert.WithinDuration(t, time.Now(), logs[0].Time, time.Minute)
	})
}

func bothProtocols(s *engine.Server) []protocol {
	return []protocol{{"http", s.HTTP, ""}, {"clickhouse", s.TCP, ""}}
}

func TestQuietQueries(t *testing.T) {
	for _, p := range bothProtocols(server) {
		t.Run(p.scheme, func(t *testing.T) {
			t.Parallel()
			c := p.connect(t, client.WithStallTimeout(time.Second))
			var reports atomic.Int64
			requireAnswer(t, c, "0", "SELECT sum(sleepEachRow(0.2)) FROM numbers(8) SETTINGS max_block_size = 1",
				client.WithProgress(func(p client.Progress) {
					if p.Rows > 0 && p.Rows < 8 {
						reports.Add(1)
					}
				}))
			assert.Positive(t, reports.Load())
			requireAnswer(t, c, "0", "SELECT sleep(1.5)")

			ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
			defer cancel()
			start := time.Now()
			require.ErrorIs(t, c.Exec(ctx, "SELECT sleep(3)"), context.DeadlineExceeded)
			assert.Less(t, time.Since(start), 900*time.Millisecond)
		})
	}
}

// startWithUsers starts a server with a user for each profile, which is given as XML.
func startWithUsers(t *testing.T, profiles map[string]string, elements ...string) *engine.Server {
	t.Helper()
	var profileList, userList strings.Builder
	for name, settings := range profiles {
		fmt.Fprintf(&profileList, "<%s>%s</%[1]s>", name, settings)
		fmt.Fprintf(&userList, "<%s><password/><profile>%[1]s</profile></%[1]s>", name)
	}
	users := save(t, "users.xml", fmt.Appendf(nil,
		"<clickhouse><profiles>%s</profiles><users>%s</users></clickhouse>", &profileList, &userList))
	s, err := engine.Start(append(elements, "<users_config>"+users+"</users_config>")...)
	require.NoError(t, err)
	t.Cleanup(s.Stop)
	return s
}

// settingsXML spells name=value. A name that ends in ! is locked too, and one without a value only that.
func settingsXML(settings ...string) string {
	var values, locks string
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		name, locked := strings.CutSuffix(name, "!")
		if value != "" {
			values += fmt.Sprintf("<%s>%s</%[1]s>", name, value)
		}
		if locked {
			locks += fmt.Sprintf("<%s><readonly/></%[1]s>", name)
		}
	}
	return values + "<constraints>" + locks + "</constraints>"
}

func TestInsertStoresWhatItReports(t *testing.T) {
	late := []string{"async_insert_busy_timeout_min_ms=60000", "async_insert_busy_timeout_max_ms=60000"}
	profiles := map[string]string{
		"default":    "",
		"queued":     settingsXML(append(late, "async_insert=1", "wait_for_async_insert=0")...),
		"stuck":      settingsXML(append(late, "async_insert!=1", "wait_for_async_insert!=0")...),
		"tokenless":  settingsXML("insert_deduplication_token!"),
		"fixedtoken": settingsXML("insert_deduplication_token=same"),
		"dedupes":    settingsXML("insert_deduplication_token!", "deduplicate_insert!", "insert_deduplicate!"),
		"remote":     settingsXML("prefer_localhost_replica=0", "distributed_background_insert_sleep_time_ms=60000"),
		"limited":    settingsXML("limit=1", "offset=1", "max_rows_to_read=2", "read_overflow_mode=break"),
		"thrifty":    settingsXML("max_rows_to_read=100"),
		"odd": settingsXML("low_cardinality_allow_in_native_format!=0", "describe_include_subcolumns!=1",
			"output_format_native_encode_types_in_binary_format!=1",
			"input_format_native_decode_types_in_binary_format!=1"),
	}
	s := startWithUsers(t, profiles)
	run := func(sql string) string {
		out, err := s.Query(sql, parameters())
		require.NoError(t, err, sql)
		return strings.TrimSpace(string(out))
	}
	const deduplicating = "ENGINE = MergeTree ORDER BY () SETTINGS non_replicated_deduplication_window = 1000"
	run("CREATE TABLE t (c LowCardinality(String), m Int64 MATERIALIZED 1) " + deduplicating)
	run("CREATE TABLE counts (n UInt8) " + deduplicating)
	run("CREATE MATERIALIZED VIEW v TO counts AS SELECT 1 AS n FROM t")
	run("CREATE TABLE spread AS t ENGINE = Distributed(loopback, default, t)")
	fields := []arrow.Field{{Name: "c", Type: arrow.BinaryTypes.String}, {Name: "m", Type: arrow.PrimitiveTypes.Int64}}
	const row = `[{"c": "a", "m": 7}]`
	small := []client.Option{
		client.WithMaterializedColumns(),
		client.WithSetting("min_insert_block_size_rows", "1"), client.WithSetting("min_insert_block_size_bytes", "1"),
	}
	for user := range profiles {
		for _, p := range bothProtocols(s) {
			t.Run(user+","+p.scheme, func(t *testing.T) {
				c, table := p.connect(t, client.WithUser(user)), "t"
				if user == "remote" {
					table = "spread"
				}
				run("TRUNCATE t")
				run("TRUNCATE counts")
				for range 2 {
					_, err := c.Insert(t.Context(), table, batchesOf(t, fields, row, row, row), small...)
					require.NoError(t, err)
				}
				assert.Equal(t, "6\t42\t6", run("SELECT countIf(c = 'a'), sum(m), (SELECT count() FROM counts) FROM t"))
			})
		}
	}

	for i, p := range bothProtocols(s) {
		run("TRUNCATE t")
		for range 2 {
			_, err := p.connect(t).Insert(t.Context(), "t", batchesOf(t, fields, row, row, row),
				append(small, client.WithDeduplicationToken(fmt.Sprint("mine", i)))...)
			require.NoError(t, err)
		}
		assert.Equal(t, "3", run("SELECT count() FROM t"))
	}
}

func TestInsertOfNullsAndNearValues(t *testing.T) {
	fields := []arrow.Field{
		{
			Name:     "S",
			Type:     arrow.BinaryTypes.String,
			Nullable: true,
		},
		{Name: "d", Type: arrow.PrimitiveTypes.Float64, Nullable: true},
		{Name: "a", Type: arrow.ListOf(arrow.PrimitiveTypes.Int8), Nullable: true},
	}
	eachProtocol(t, func(t *testing.T, p protocol) {
		query(t, "CREATE OR REPLACE TABLE lenient (s LowCardinality(String) DEFAULT 'none', d Decimal(9, 2), "+
			"a Array(Int8) DEFAULT [1], z UInt8 DEFAULT 9) ENGINE = Memory")
		var notices []string
		c := p.connect(t, client.WithNative(native.WithRound(), native.WithNullAsDefault()),
			client.WithNotices(func(notice string) { notices = append(notices, notice) }))
		_, err := c.Insert(t.Context(), "lenient",
			batchesOf(t, fields, `[{"d": 0.126, "a": []}, {"S": "x", "a": [2]}]`))
		require.NoError(t, err)
		assert.Equal(t, "none\t0.13\t[]\t9\nx\t0\t[2]\t9", text(t, "SELECT * FROM lenient"))
		assert.Equal(t, []string{`the input lacks the column "z", which gets its DEFAULT`}, notices)
		_, err = c.Insert(t.Context(), "lenient", batchesOf(t, fields, `[{}]`))
		require.ErrorContains(t, err, "a NULL cannot ask for the DEFAULT of Array(Int8)")
	})
}

func TestInsertedTextTakesTheZoneOfTheSession(t *testing.T) {
	fields := []arrow.Field{{Name: "at", Type: arrow.BinaryTypes.String}}
	eachProtocol(t, func(t *testing.T, p protocol) {
		query(t, "CREATE OR REPLACE TABLE zoned (at DateTime) ENGINE = Memory")
		c := p.connect(t, client.WithSetting("session_timezone", "Asia/Shanghai"))
		_, err := c.Insert(t.Context(), "zoned", batchesOf(t, fields, `[{"at": "2024-03-05 12:00:00"}]`))
		require.NoError(t, err)
		assert.Equal(t, "2024-03-05 04:00:00", text(t, "SELECT toString(at, 'UTC') FROM zoned"))
	})
}

func TestPausesLoseNothing(t *testing.T) {
	s := startWithUsers(t, map[string]string{
		"default": settingsXML("http_send_timeout=1", "http_receive_timeout=1", "send_timeout=1", "receive_timeout=1"),
	})
	const pause = 3500 * time.Millisecond
	for _, p := range bothProtocols(s) {
		t.Run("reader,"+p.scheme, func(t *testing.T) {
			t.Parallel()
			result, err := p.connect(t).Query(t.Context(), "SELECT number FROM numbers(20000000)")
			require.NoError(t, err)
			defer result.Release()
			time.Sleep(pause)
			var rows, sum uint64
			for result.Next() {
				for _, n := range result.RecordBatch().Column(0).(*array.Uint64).Values() {
					rows, sum = rows+1, sum+n*rows
				}
			}
			require.NoError(t, result.Err())
			var want uint64
			for n := range uint64(20000000) {
				want += n * n
			}
			assert.Equal(t, []uint64{20000000, want}, []uint64{rows, sum})
		})
		t.Run("source,"+p.scheme, func(t *testing.T) {
			t.Parallel()
			c := p.connect(t)
			require.NoError(t, c.Exec(t.Context(), "CREATE TABLE "+p.scheme+" (c Int64) ENGINE = Memory"))
			batch := testkit.Batch(testkit.Array(t, arrow.PrimitiveTypes.Int64, "[1]"), false)
			src := array.ReaderFromIter(batch.Schema(), func(yield func(arrow.RecordBatch, error) bool) {
				batch.Retain()
				yield(batch, nil)
				time.Sleep(pause)
				yield(batch, nil)
			})
			defer src.Release()
			_, err := c.Insert(t.Context(), p.scheme, src)
			require.NoError(t, err)
			requireAnswer(t, c, "2", "SELECT count() FROM "+p.scheme)
		})
	}
}

func TestServerThatDemandsChunks(t *testing.T) {
	s, err := engine.Start("<proto_caps><send>chunked</send><recv>chunked</recv></proto_caps>")
	require.NoError(t, err)
	defer s.Stop()
	err = protocol{"clickhouse", s.TCP, ""}.connect(t).Ping(t.Context())
	require.ErrorContains(t, err, "chunked_optional")
	assert.False(t, client.Retryable(err))
}
