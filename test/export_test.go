//go:build integration

package test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/engine"
)

// idDigest tells whether each id is there as often as it should be.
const idDigest = "SELECT count(), sum(cityHash64(assumeNotNull(id))) FROM "

func exportedIDs(t *testing.T, dir string) string {
	t.Helper()
	require.FileExists(t, dir+"_SUCCESS")
	return text(t, idDigest+file(dir+"**/*.parquet", "Parquet, 'id UInt64'"))
}

// exportInSlices runs each of n slices, and returns the dataset and all notices.
func exportInSlices(t *testing.T, n int, args ...string) (dir, notices string) {
	t.Helper()
	dir = t.TempDir() + "/"
	for i := range n {
		slice := []string{"--url", "clickhouse://" + server.TCP, "-o", dir, "--slice", fmt.Sprint(i, "/", n)}
		_, stderr, err := tryCommand(append(slice, args...)...)
		require.NoError(t, err, "%q: %s", args, stderr)
		notices += stderr
	}
	return dir, notices
}

// keyKinds are types of a key, each with values made from a random number h.
var keyKinds = [][2]string{
	{"Float64", "if(h % 5 = 0, nan, if(h % 11 = 0, -inf, h % 1000 / 7))"},
	{"Nullable(Float32)", "multiIf(h % 5 = 0, NULL, h % 7 = 0, nan, h % 100)"},
	{"Nullable(Int32)", "if(h % 3 = 0, NULL, h % 1000 - 500)"},
	{"Array(Nullable(Int32))", "arrayMap(i -> if((h + i) % 3 = 0, NULL, h % 50), range(h % 3))"},
	{"Array(Float64)", "[if(h % 4 = 0, nan, h % 9), h % 5]"},
	{"Tuple(UInt8, Nullable(String))", "(h % 4, if(h % 3 = 0, NULL, toString(h % 70)))"},
	{"Map(String, UInt8)", "map(toString(h % 9), h % 5)"},
	{"LowCardinality(Nullable(String))", "if(h % 3 = 0, NULL, toString(h % 40))"},
	{"LowCardinality(String)", "repeat('a', h % 30)"},
	{"String", "reinterpretAsString(h % 70000)"},
	{"FixedString(3)", "toFixedString(reinterpretAsString(h % 70000), 3)"},
	{"Int64", "reinterpretAsInt64(h)"},
	{"Int256", "toInt256(reinterpretAsInt64(h)) * h * h"},
	{"Decimal(20, 4)", "toDecimal128(h % 100000, 4) / 7 - 5000"},
	{"UUID", "reinterpretAsUUID(sipHash128(h))"},
	{"IPv6", "CAST(sipHash128(h), 'IPv6')"},
	{"Enum8('z' = -3, 'a' = 1, '' = 7)", "[-3, 1, 7][h % 3 + 1]"},
	{"Bool", "h % 2"},
	{"Date32", "toDate32('1900-01-01') + h % 140000"},
	{"DateTime('Europe/Oslo')", "1729985000 + h % 12000"},
	{"DateTime64(3, 'Asia/Tokyo')", "fromUnixTimestamp64Milli(toInt64(h % 9000000000000) - 2000000000000)"},
}

func pickOne[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func TestUnitsCoverRandomTablesOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 1))
	for round := range 2 * len(keyKinds) {
		first, second := keyKinds[round%len(keyKinds)], pickOne(random, keyKinds...)
		engineName := pickOne(random, "MergeTree", "MergeTree", "ReplacingMergeTree(id)")
		partitioning := pickOne(random, "", "", "PARTITION BY id % 5", "PARTITION BY cityHash64(toString(a)) % 3")
		definition := fmt.Sprintf("(id UInt64, a %s, b %s) ENGINE = %s %s ORDER BY %s", first[0], second[0],
			engineName, partitioning, pickOne(random, "a", "a", "(a, b)", "(a DESC, b)", "(a, b DESC)"))
		query(t, "CREATE OR REPLACE TABLE random "+definition+
			" SETTINGS index_granularity = 64, allow_nullable_key = 1, "+
			"allow_experimental_reverse_key = 1, max_bytes_to_merge_at_max_space_in_pool = 0")
		for part := range 2 {
			query(t, fmt.Sprintf("INSERT INTO random SELECT id, a, %s AS b FROM "+
				"(SELECT id, cityHash64(id, 2) AS h, a FROM (SELECT number * 2 + %d AS id, cityHash64(id) AS h, "+
				"%s AS a "+
				"FROM numbers(3000)))", second[1], part, first[1]))
		}

		from, args := "random", []string{"--table", "random", "--columns", "id"}
		if engineName != "MergeTree" {
			from = "random FINAL"
			args = append(args, pickOne(random, "--final", "--setting=final=1"))
		}
		if random.IntN(3) == 0 {
			from, args = from+" WHERE id % 7 != 0", append(args, "--where", "id % 7 != 0")
		}
		switch random.IntN(5) {
		case 0:
			args = append(args, "--key", pickOne(random, "a", "(b, a)", "b"))
		case 1:
			args = []string{"-q", "SELECT id, a AS k FROM " + from, "--key", "k", "--as", "type:String=bytes"}
		}
		args = append(args, "--parallel", pickOne(random, "2", "3", "5"))
		dir, notices := exportInSlices(t, 1+random.IntN(2), args...)
		require.Equal(t, text(t, idDigest+from), exportedIDs(t, dir), "%s\n%q", definition, args)
		require.NotContains(t, notices, "one query", "%s\n%q", definition, args)
	}
}

func TestSourcesThatMayChangeAreReadOnce(t *testing.T) {
	query(t, "CREATE OR REPLACE TABLE e (id UInt64, day Date, k UInt64, dice UInt32 ALIAS rand()) ENGINE = MergeTree "+
		"PARTITION BY day ORDER BY id AS SELECT number, toDate('2024-01-01') + number % 4, number % 3 FROM "+
		"numbers(9000)")
	query(t, "CREATE OR REPLACE VIEW some AS SELECT * FROM e LIMIT 9000")
	query(t, "CREATE OR REPLACE VIEW over_some AS SELECT * FROM some")
	query(t, "CREATE OR REPLACE VIEW every AS SELECT * FROM e WHERE day > toDate('2020-01-01')")
	query(t, "CREATE OR REPLACE TABLE merged (id UInt64) ENGINE = Merge(default, '^some$')")
	query(t, "CREATE OR REPLACE TABLE far (id UInt64) ENGINE = Distributed(loopback, default, some)")
	query(t, "CREATE OR REPLACE FUNCTION throw_dice AS x -> x + rand()")
	byID := func(sql string) []string { return []string{"-q", sql, "--key", "id"} }
	for _, c := range []struct {
		doubt string
		args  []string
	}{
		{"LIMIT", byID("SELECT * FROM e LIMIT 9000")},
		{"LIMIT", byID("SELECT * FROM e SETTINGS limit = 9000")},
		{"LIMIT", []string{"--table", "over_some", "--key", "id"}},
		{"LIMIT", []string{"--table", "merged", "--key", "id"}},
		{"LIMIT", []string{"--table", "far", "--key", "id"}},
		{"LIMIT", []string{"--table", "e", "--where", "id IN (SELECT id FROM some)"}},
		{"row_number", []string{"-q", "SELECT id, row_number() OVER () AS n FROM e", "--key", "n"}},
		{"ANY JOIN", byID("SELECT e.id AS id FROM e ANY LEFT JOIN e AS other USING (k)")},
		{"function any", []string{"-q", "SELECT id, any(k) AS n FROM e GROUP BY id", "--key", "n"}},
		{"rand()", []string{"--table", "e", "--key", "dice"}},
		{"rand()", []string{"--table", "e", "--key", "throw_dice(id)"}},
		{"rowNumberInBlock()", []string{"--table", "e", "--key", "rowNumberInBlock()"}},
		{"today()", []string{"--table", "e", "--where", "day < today()"}},
		{"serverUUID()", []string{"--table", "e", "--where", "toString(serverUUID()) != ''"}},
		{"several values", []string{"--table", "e", "--key", "arrayJoin([id, id + 1])"}},
		{"rand()", []string{"--table", "e", "--setting", "additional_table_filters={'e': 'rand() % 2 + id + 1'}"}},
		{"", []string{"--table", "every", "--key", "id"}},
		{"", byID("SELECT id, now() AS at, sum(k) FROM e JOIN every USING (id, k) GROUP BY id SETTINGS " +
			"max_threads = 1")},
		{"", []string{"--table", "e", "--key", "id", "--where", "k IN (0, 1, 2) AND id IN (SELECT id AS k FROM e)"}},
	} {
		dir, notices := exportInSlices(t, 2, append(c.args, "--parallel", "2")...)
		assert.Equal(t, text(t, idDigest+"e"), exportedIDs(t, dir), "%q", c.args)
		if c.doubt == "" {
			assert.NotContains(t, notices, "one query", "%q", c.args)
			assert.Greater(t, len(filesIn(t, dir, ".parquet")), 2, "%q", c.args)
		} else {
			assert.Contains(t, notices, c.doubt, "%q", c.args)
			assert.Len(t, filesIn(t, dir, ".parquet"), 1, "%q", c.args)
		}
	}

	url := "http://" + server.HTTP
	for _, where := range []string{"('x' AS _partition_id) != ''", "(id + 1 AS k) > 0"} {
		requireRefused(t, "the alias", "--url", url, "--table", "e", "--where", where, "-o", t.TempDir()+"/")
	}
	requireRefused(t, "could cut", "--url", url+"?limit=5", "--table", "e", "-o", t.TempDir()+"/")
}

func TestOddTablesAreCoveredOnce(t *testing.T) {
	const rows = " AS SELECT number, number % 4 FROM numbers(1000)"
	query(t, "CREATE OR REPLACE TABLE mix_tree (id UInt64, p UInt8) ENGINE = MergeTree PARTITION BY p ORDER BY id"+rows)
	query(t, "CREATE OR REPLACE TABLE mix_memory (id UInt64, p UInt8) ENGINE = Memory"+rows)
	query(t, "CREATE OR REPLACE TABLE mixed AS mix_tree ENGINE = Merge(default, '^mix_')")
	query(t, "CREATE OR REPLACE TABLE far_mixed AS mix_tree ENGINE = Distributed(loopback, default, mixed)")
	query(t, "CREATE OR REPLACE TABLE far_memory AS mix_tree ENGINE = Distributed(loopback, default, mix_memory)")
	query(t, "CREATE OR REPLACE TABLE shadow (id UInt64, _partition_id Nullable(Float32)) ENGINE = MergeTree "+
		"PARTITION BY id % 3 ORDER BY id AS SELECT number, [nan, NULL, 1][number % 3 + 1] FROM numbers(1000)")
	query(t, "CREATE OR REPLACE TABLE wrapping (id UInt64, ts DateTime64(0, 'UTC')) ENGINE = MergeTree "+
		"PARTITION BY toDate(ts) ORDER BY ts AS SELECT number, toInt64(number % 40) * 200000000 - 2000000000 FROM "+
		"numbers(1000)")
	for _, args := range [][]string{
		{"far_mixed"}, {"far_memory"}, {"mixed"}, {"shadow"}, {"wrapping", "--key", "ts"},
		{"mix_tree", "--key", "id", "--where", "id < 0", "--setting", "empty_result_for_aggregation_by_empty_set=1"},
	} {
		dir, _ := exportInSlices(t, 2, append([]string{"--parallel", "3", "--table"}, args...)...)
		from := args[0]
		if len(args) > 3 {
			from += " WHERE 0"
		}
		assert.Equal(t, text(t, idDigest+from), exportedIDs(t, dir), "%q", args)
	}
}

func TestManySmallPartitions(t *testing.T) {
	query(t, "CREATE OR REPLACE TABLE days (id UInt64, day Date, s LowCardinality(String)) ENGINE = MergeTree "+
		"PARTITION BY day ORDER BY id AS SELECT number, toDate(number % 200), toString(number % 200) FROM "+
		"numbers(2000)",
		"max_partitions_per_insert_block=0")
	selects := func() (n int) {
		_, err := fmt.Sscan(text(t, "SELECT value FROM system.events WHERE event = 'SelectQuery'"), &n)
		require.NoError(t, err)
		return n
	}
	before := selects()
	dir, _ := exportInSlices(t, 1, "--table", "days", "--parallel", "2")
	assert.Less(t, selects()-before, 30)
	assert.Equal(t, text(t, idDigest+"days"), exportedIDs(t, dir))
	perFile := "SELECT count(), max(days) FROM (SELECT uniqExact(day, s) AS days FROM %s GROUP BY _path)"
	assert.Equal(t, "200\t1", text(t, fmt.Sprintf(perFile, file(dir+"*.parquet", "Parquet"))))

	before = selects()
	dir, _ = exportInSlices(t, 1, "--table", "days", "--where", "day = '1970-01-05'")
	assert.Less(t, selects()-before, 30)
	assert.Equal(t, text(t, idDigest+"days WHERE day = '1970-01-05'"), exportedIDs(t, dir))
	assert.Less(t, len(filesIn(t, dir, "")), 10)
}

func TestSlicesOfOtherSourcesDoNotMix(t *testing.T) {
	for _, database := range []string{"db1", "db2"} {
		query(t, "CREATE DATABASE IF NOT EXISTS "+database)
		query(t, "CREATE OR REPLACE TABLE "+database+".t ENGINE = ReplacingMergeTree ORDER BY id "+
			"AS SELECT number AS id FROM numbers(100)")
	}
	url := "http://" + server.HTTP
	for _, source := range [][]string{{"--table", "t"}, {"-q", "SELECT * FROM t", "--key", "id"}} {
		dir := t.TempDir() + "/"
		slice := func(i, url string) []string {
			return append([]string{"-o", dir, "--slice", i + "/2", "--url", url}, source...)
		}
		ch2parquet(t, slice("0", url+"/db1?final=0")...)
		for _, other := range []string{"/db2", "/db1?final=true", "/db1?apply_deleted_mask=0"} {
			_, _, err := tryCommand(slice("1", url+other)...)
			require.Error(t, err, other)
		}
		ch2parquet(t, slice("1", "clickhouse://"+server.TCP+"/db1?max_threads=1&max_memory_usage=1000000000")...)
		assert.Equal(t, text(t, idDigest+"db1.t"), exportedIDs(t, dir))
	}
}

func TestWideTable(t *testing.T) {
	const columns = 2000 // with these names, the list alone passes max_query_size
	list := make([]string, columns)
	for i := range list {
		list[i] = fmt.Sprintf("%s_%d UInt8", strings.Repeat("long", 35), i)
	}
	s := startServer(t, engine.Users(engine.User{Name: "reader", Settings: []string{"readonly=1"}}))
	definition := "CREATE TABLE wide (" + "m UInt8 MATERIALIZED rand(), a UInt8 ALIAS m, " + strings.Join(list, ", ") +
		") ENGINE = Memory"
	_, err := s.Query(definition, parameters("max_query_size=9000000"))
	require.NoError(t, err)
	runOn(t, s, "INSERT INTO wide SELECT * FROM generateRandom() LIMIT 3")
	for i, url := range []string{"http://reader@" + s.HTTP, "clickhouse://" + s.TCP} {
		path, name := t.TempDir()+"/wide.parquet", fmt.Sprint("copy", i)
		ch2parquet(t, "--url", url, "--table", "wide", "-o", path)
		ch2parquet(t, "load", path, "--url", strings.Replace(url, "reader@", "", 1), "--table", name, "--create",
			"--engine", "Memory")
		assert.Equal(t, runOn(t, s, "SELECT m, * FROM wide"), runOn(t, s, "SELECT m, * EXCEPT m FROM "+name))
	}
}

func startServer(t *testing.T, elements ...string) *engine.Server {
	t.Helper()
	s, err := engine.Start(elements...)
	require.NoError(t, err)
	t.Cleanup(s.Stop)
	return s
}

func runOn(t *testing.T, s *engine.Server, sql string) string {
	t.Helper()
	body, err := s.Query(sql, parameters())
	require.NoError(t, err, "%.500s", sql)
	return strings.TrimSuffix(string(body), "\n")
}
