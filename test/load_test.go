//go:build integration

package test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/engine"
)

func loadInto(table string, args ...string) []string {
	return append([]string{"load", "--url", "clickhouse://" + server.TCP, "--table", table}, args...)
}

// mustLoad returns the notices.
func mustLoad(t *testing.T, table string, args ...string) string {
	t.Helper()
	_, stderr, err := tryCommand(loadInto(table, args...)...)
	require.NoError(t, err, "%q: %s", args, stderr)
	return stderr
}

// parquetOf has ClickHouse write the result of sql to a new file.
func parquetOf(t *testing.T, name, sql string) string {
	t.Helper()
	return save(t, name, query(t, sql+" FORMAT Parquet"))
}

// writtenColumns is a table for the rows of writers.py, as a person would declare it.
const writtenColumns = "id UInt32, small Int32, maybe Nullable(Int64), third Float32, ratio Nullable(Float64), " +
	"flag Bool, name Nullable(String), kind LowCardinality(String), blob String, day Date, " +
	"naive DateTime64(3, 'UTC'), zoned DateTime64(6, 'Europe/Oslo'), price Decimal(18, 4), tags Array(String), " +
	"point Tuple(x Int64, label String), items Array(Tuple(a Int64, b String))"

// requireLoadsAsTheEngineDoes loads a file or directory into a declared table and into a new one.
func requireLoadsAsTheEngineDoes(t *testing.T, path string) {
	t.Helper()
	source := file(path, "Parquet")
	if strings.HasSuffix(path, ".arrow") {
		source = file(path, "Arrow")
	} else if filepath.Ext(path) == "" {
		source = file(path+"/**/*.parquet", "Parquet")
	}
	for _, table := range []string{"theirs", "ours"} {
		query(t, "CREATE OR REPLACE TABLE "+table+" ("+writtenColumns+") ENGINE = Memory")
	}
	const names = "id, small, maybe, third, ratio, flag, name, kind, blob, day, naive, zoned, price, tags, point, items"
	query(t, "INSERT INTO theirs SELECT "+names+" FROM "+source,
		"use_structure_from_insertion_table_in_table_functions=0")
	require.Contains(t, []string{"48", "60"}, text(t, "SELECT count() FROM theirs"))
	mustLoad(t, "ours", path)
	requireSameRows(t, "(SELECT * FROM theirs ORDER BY id)", "(SELECT * FROM ours ORDER BY id)")

	query(t, "DROP TABLE IF EXISTS made")
	mustLoad(t, "made", path, "--create", "--order-by", "id")
	query(t, "TRUNCATE TABLE ours")
	query(t, "INSERT INTO ours SELECT "+names+" FROM made")
	requireSameRows(t, "(SELECT * FROM theirs ORDER BY id)", "(SELECT * FROM ours ORDER BY id)")
	assert.Equal(t, "0", text(t, "SELECT count() FROM system.columns WHERE table = 'made' AND "+
		"(name LIKE '%index_level%' OR name = 'id' AND type LIKE 'Nullable%')"))
}

func TestFilesOfOtherToolsLoadAsInTheEngine(t *testing.T) {
	dir := t.TempDir()
	out, err := exec.Command(engine.Tool("python"), engine.Root("test", "writers.py"), dir).CombinedOutput()
	require.NoError(t, err, "%s", out)
	rows := "SELECT * FROM " + file(dir+"/pyarrow.parquet", "Parquet")
	require.NoError(t, os.WriteFile(dir+"/clickhouse.parquet", query(t, rows+" FORMAT Parquet"), 0o666))
	require.NoError(t, os.WriteFile(dir+"/clickhouse-plain.parquet", query(t, rows+" FORMAT Parquet",
		"output_format_parquet_string_as_string=0", "output_format_parquet_compression_method=lz4"), 0o666))
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, 19)
	for _, entry := range entries {
		t.Run(entry.Name(), func(t *testing.T) { requireLoadsAsTheEngineDoes(t, filepath.Join(dir, entry.Name())) })
	}

	notices := mustLoad(t, "ours", dir+"/pandas-filtered.parquet", dir+"/pandas-hive")
	assert.Contains(t, notices, `"__index_level_0__", the unnamed index`)
	assert.Contains(t, notices, `"year", from the path`)
}

func TestDriftingFiles(t *testing.T) {
	files := []string{
		parquetOf(t, "a.parquet", "SELECT toInt32(1) AS id, toInt64(10) AS v, 'a' AS s"),
		parquetOf(t, "b.parquet", "SELECT toNullable('b') AS s, toInt64(5000000000) AS ID, 2.5 AS v, [1, 2] AS added"),
		save(t, "empty.native", nil),
		dump(t, "SELECT toUInt32(3) AS id, NULL AS v, toLowCardinality('c') AS s, NULL AS void"),
	}
	const want = "1\t10\ta\t[]\n3\t\\N\tc\t[]\n5000000000\t2.5\tb\t[1,2]"
	query(t, "CREATE OR REPLACE TABLE drift (id Int64, v Nullable(Float64), s String, added Array(UInt8)) ENGINE "+
		"= Memory")
	requireRefused(t, `use --exclude "void"`, loadInto("drift", files...)...)
	requireRefused(t, "no such column", loadInto("drift", append(files, "--exclude", "void,typo")...)...)
	requireRefused(t, "zero.parquet", loadInto("drift", files[0], save(t, "zero.parquet", nil))...)
	whole := load(t, files[0])
	requireRefused(t, "cut.parquet", loadInto("drift", files[0], save(t, "cut.parquet", whole[:len(whole)-1]))...)
	require.Equal(t, "0", text(t, "SELECT count() FROM drift"))

	notices := mustLoad(t, "drift", append(files, "--exclude", "void")...)
	assert.Equal(t, want, text(t, "SELECT * FROM drift ORDER BY id"))
	assert.Contains(t, notices, "empty.native has no bytes")
	assert.Contains(t, notices, `"added", which gets its DEFAULT`)
	query(t, "TRUNCATE TABLE drift")
	mustLoad(t, "drift", append(files, "--columns", "id,added", "--parallel", "2")...)
	assert.Equal(t, "5000000004\t2\t0", text(t, "SELECT sum(id), sum(length(added)), sum(length(s)) FROM drift"))

	query(t, "DROP TABLE drift")
	mustLoad(t, "drift", append(files, "--create")...)
	assert.Equal(t, want, text(t, "SELECT id, v, s, added FROM drift ORDER BY id"))
	assert.Equal(t, "Int64, Nullable(Float64), Nullable(String), Array(UInt8), Nullable(String)",
		text(t, "SELECT arrayStringConcat(groupArray(type), ', ') FROM system.columns WHERE table = 'drift'"))
	query(t, "DROP TABLE drift")
	requireRefused(t, "no type holds both", loadInto("drift", files[0], dump(t, "SELECT 'x' AS id"), "--create")...)
}

func TestLoadOptions(t *testing.T) {
	query(t, "CREATE OR REPLACE TABLE options (id UInt8, d Decimal(18, 2), s String DEFAULT 'none', "+
		"n Nested(a UInt8, b String), ins DateTime('UTC') MATERIALIZED now()) ENGINE = Memory")
	rows := func(id int, d, s string) string {
		return fmt.Sprintf("SELECT %d AS id, toFloat64(%s) AS d, CAST(%s, 'Nullable(String)') AS s, toDateTime(5) "+
			"AS ins, "+
			"CAST([(1, 'x')], 'Array(Tuple(a UInt8, b String))') AS n FROM numbers(2)", id, d, s)
	}
	files := []string{parquetOf(t, "a.parquet", rows(1, "1", "'a'")),
		parquetOf(t, "b.parquet", rows(2, "0.1 + 0.2 * number", "NULL"))}
	requireRefused(t, "--null-as-default", loadInto("options", append(files, "--round")...)...)
	_, stderr, err := tryCommand(loadInto("options", append(files, "--null-as-default")...)...)
	require.Error(t, err)
	assert.Regexp(t, `b\.parquet: column "d", row 2: .*--round`, stderr)

	query(t, "TRUNCATE TABLE options")
	mustLoad(t, "options", append(files, "--round", "--null-as-default")...)
	assert.Equal(t, "1\t1\ta\t[1]\t5\n2\t0.1\tnone\t[1]\t5\n2\t0.3\tnone\t[1]\t5",
		text(t, "SELECT DISTINCT id, d, s, n.a, toUInt32(ins) FROM options ORDER BY id, d"))

	piped := exec.Command(binary, loadInto("options", files[0], "-")...)
	piped.Stdin = bytes.NewReader(query(t, rows(3, "1", "'c'")+" FORMAT Native"))
	out, err := piped.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Equal(t, "8", text(t, "SELECT count() FROM options"))

	// With the user's token, a second run is dropped, but no insert of the first.
	query(t, "CREATE OR REPLACE TABLE deduplicating (id Int64) ENGINE = MergeTree ORDER BY id "+
		"SETTINGS non_replicated_deduplication_window = 100")
	for range 2 {
		mustLoad(t, "deduplicating", dump(t, "SELECT 1 AS id"), dump(t, "SELECT -1 AS id"), "--setting",
			"insert_deduplication_token=x")
	}
	assert.Equal(t, "2", text(t, "SELECT count() FROM deduplicating"))
}

func TestCreate(t *testing.T) {
	path := t.TempDir() + "/odd.parquet"
	python(t, "evaluate", "zone = pa.timestamp('ms', 'Mars/Olympus')",
		"pq.write_table(pa.table({'id': [1, 2], 'gap': [1, None], 'void': [None, None], 'none': [[], []], "+
			"'at': pa.array([0, 1], zone), 'settings': [5, 6], 'list': [[1], None]}), '"+path+"')")
	for _, c := range []struct {
		want string
		args []string
	}{
		{"`id` Int64,.*'UTC'.* ORDER BY .id. ", []string{"--order-by", "id"}},
		{"`gap` Nullable.* allow_nullable_key = 1", []string{"--order-by", "id, gap"}},
		{"ORDER BY .id. SETTINGS index_granularity = 7 COMMENT 'x'", []string{
			"--order-by", "id", "--engine", "ENGINE = MergeTree SETTINGS index_granularity = 7 COMMENT 'x'; -- end",
		}},
		{"ORDER BY gap SETTINGS index_granularity = 7, allow_nullable_key", []string{
			"--engine", "ReplacingMergeTree(id) PARTITION BY toYYYYMM(at) ORDER BY gap SETTINGS index_granularity = 7",
		}},
		{`PARTITION BY id ORDER BY tuple\(\)`, []string{"--engine", "MergeTree PARTITION BY id"}},
		{"ENGINE = Log", []string{"--engine", "Log"}},
	} {
		query(t, "DROP TABLE IF EXISTS made")
		args := append([]string{path, "--create"}, c.args...)
		requireRefused(t, "--null-as-empty", loadInto("made", args...)...)
		require.Equal(t, "0", text(t, "EXISTS made"))
		mustLoad(t, "made", append(args, "--null-as-empty")...)
		assert.Regexp(t, c.want, text(t, "SELECT create_table_query FROM system.tables WHERE name = 'made'"))
		assert.Equal(t, "2\t3\t1", text(t, "SELECT count(), sum(id), sum(toUnixTimestamp64Milli(at)) FROM made"))
	}
	requireRefused(t, "exists", loadInto("made", path, "--create")...)
	assert.Equal(t, "2", text(t, "SELECT count() FROM made"))
}

func TestLoadOfManyPartitions(t *testing.T) {
	const rows = "SELECT number AS id, toDate('2024-01-01') + cityHash64(number) % 365 AS day FROM numbers(2500000)"
	shuffled, dataset := dump(t, rows), t.TempDir()+"/"
	ch2parquet(t, shuffled, "-o", dataset, "--partition-by", "day")
	for _, input := range []string{shuffled, dataset} {
		query(t, "CREATE OR REPLACE TABLE year (id UInt64, day Date) ENGINE = MergeTree PARTITION BY day ORDER BY id")
		query(t, "SYSTEM STOP MERGES year")
		mustLoad(t, "year", input)
		const digest = "SELECT count(), sum(cityHash64(id, day)) FROM "
		assert.Equal(t, text(t, digest+"("+rows+")"), text(t, digest+"year"))
		assert.Equal(t, "365", text(t, "SELECT count() FROM system.parts WHERE table = 'year' AND active"))
	}
	query(t, "DROP TABLE year")
}
