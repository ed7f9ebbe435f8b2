//go:build integration

package test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestErasedValuesAreNoUpdate(t *testing.T) {
	const (
		plain     = ") ENGINE = MergeTree PARTITION BY day ORDER BY id"
		lasting   = " TTL at + INTERVAL 70 YEAR"
		refill    = "INSERT INTO @ SELECT number % 2, '2024-01-01', now() + 3600 * number, 5, 0, 'new' FROM numbers(4)"
		update    = "ALTER TABLE @ UPDATE note = 'new' WHERE 1"
		expire    = "ALTER TABLE @ MODIFY COLUMN note String TTL day + INTERVAL 1 DAY"
		shorten   = "ALTER TABLE @ MODIFY TTL at + INTERVAL 1 DAY"
		optimize  = "OPTIMIZE TABLE @ FINAL"
		patch     = "UPDATE @ SET note = 'new' WHERE 1"
		patchable = plain + " SETTINGS enable_block_number_column = 1, enable_block_offset_column = 1"
	)
	for i, c := range []struct {
		name, table string
		steps       []string
		loses       bool
	}{
		{"dropped and filled again", plain, []string{"ALTER TABLE @ DROP PARTITION '2024-01-01'", refill}, true},
		{"truncated and filled again", plain, []string{"TRUNCATE TABLE @", refill}, true},
		{"replaced from another table", plain, []string{
			"CREATE OR REPLACE TABLE @_new AS @", strings.Replace(refill, "@", "@_new", 1),
			"ALTER TABLE @ REPLACE PARTITION '2024-01-01' FROM @_new",
		}, true},
		{"rows expire on a condition", plain, []string{refill, shorten + " DELETE WHERE n > 5"}, true},
		{"rows expire among their like", plain, []string{refill, optimize, shorten}, true},
		{"rows expire under a key of expressions", ") ENGINE = SummingMergeTree ORDER BY (id, toStartOfHour(at))",
			[]string{refill, optimize, shorten}, true},
		{"cleared", plain, []string{"ALTER TABLE @ CLEAR COLUMN note IN PARTITION '2024-01-01'"}, true},
		{"added again", plain, []string{"ALTER TABLE @ DROP COLUMN note", "ALTER TABLE @ ADD COLUMN note String"}, true},
		{"a TTL that is gone", plain, []string{expire, "ALTER TABLE @ MODIFY COLUMN note REMOVE TTL"}, true},
		{"expired and retyped", plain, []string{strings.Replace(expire, "String", "LowCardinality(String)", 1)}, true},
		{"wrapped", plain, []string{"ALTER TABLE @ MODIFY COLUMN n Int8"}, true},
		{"rounded", plain, []string{"ALTER TABLE @ MODIFY COLUMN f Float32"}, true},
		{"filled again with the same block numbers", plain, []string{
			"TRUNCATE TABLE @", "DETACH TABLE @ SYNC", "ATTACH TABLE @", refill,
		}, true},
		{"renamed and added again", plain, []string{
			"ALTER TABLE @ RENAME COLUMN note TO gone", "ALTER TABLE @ ADD COLUMN note String",
			"ALTER TABLE @ DROP COLUMN gone",
		}, true},
		{"wrapped and widened again", plain, []string{
			"ALTER TABLE @ MODIFY COLUMN n Int8", "ALTER TABLE @ MODIFY COLUMN n Int64",
		}, true},
		{"cut to a decimal", plain, []string{"ALTER TABLE @ MODIFY COLUMN f Decimal(18, 4)"}, true},
		{"updated by a patch", patchable, []string{patch}, false},
		{"updated by a patch that is merged", patchable, []string{patch, optimize}, false},
		{"updated before rows are grouped", plain + lasting + " GROUP BY id SET n = sum(n), note = any(note)",
			[]string{update}, false},
		{"narrowed to what fits", plain, []string{"ALTER TABLE @ MODIFY COLUMN n Int16", update}, false},
		{"updated under a TTL", plain + lasting, []string{refill, optimize, update}, false},
		{"replaced under a TTL", lasting + ") ENGINE = ReplacingMergeTree ORDER BY id",
			[]string{refill, optimize}, false},
		{"given a TTL", plain, []string{"ALTER TABLE @ MODIFY" + lasting, refill}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			name := fmt.Sprint("erased_", i)
			query(t, "CREATE OR REPLACE TABLE "+name+" (id UInt64, day Date, at DateTime, n Int64, f Float64, note String"+
				c.table+" AS SELECT number, '2024-01-01', '2024-01-01 00:00:00', 1000, 0.1, 'old' FROM numbers(2)")
			l := newLake(t, name)
			l.sync()
			for _, step := range c.steps {
				query(t, strings.ReplaceAll(step, "@", name), "mutations_sync=1")
			}
			if c.loses {
				assert.Contains(t, l.fails("sync").Error, "that it no longer has")
				assert.Equal(t, "2", l.listed("countIf(n = 1000 AND f = 0.1 AND note = 'old')"))
				l.sync("--shrunk", "replace")
			}
			l.sync()
			l.requireCurrent(name)
		})
	}
}

// erasable makes a table of two partitions in which v sums to 1045.
func erasable(t *testing.T, name, engine string) *archive {
	t.Helper()
	query(t, "CREATE OR REPLACE TABLE "+name+" (p UInt8, id UInt32, v UInt32, w String, at DateTime) ENGINE = "+engine+
		" AS SELECT number % 2, number, number + 100, 'w', now() FROM numbers(10)")
	return newLake(t, name)
}

func (l *archive) run(statements ...string) {
	for _, statement := range statements {
		query(l.t, strings.ReplaceAll(statement, "@", l.table), "mutations_sync=1")
	}
}

func (l *archive) requireKeeps(expression, want string) {
	l.t.Helper()
	require.Contains(l.t, l.fails("sync").Error, "that it no longer has")
	require.Equal(l.t, want, l.listed(expression))
}

func TestErasuresWithLittleTrace(t *testing.T) {
	const plain = "MergeTree PARTITION BY p ORDER BY id"
	t.Parallel()
	t.Run("since a plain export", func(t *testing.T) {
		l := erasable(t, "trace_export", plain)
		l.export()
		l.run("ALTER TABLE @ CLEAR COLUMN v")
		l.requireKeeps("sum(v)", "1045")
	})
	t.Run("before a rename", func(t *testing.T) {
		l := erasable(t, "trace_rename", plain)
		l.sync()
		l.run("ALTER TABLE @ CLEAR COLUMN v IN PARTITION 0", "ALTER TABLE @ RENAME COLUMN v TO u")
		assert.Equal(t, []string{"1"}, l.fails("sync").with("written"))
	})
	t.Run("once refused", func(t *testing.T) {
		l := erasable(t, "trace_refused", "MergeTree ORDER BY id")
		l.sync()
		l.run("TRUNCATE TABLE @", "DETACH TABLE @ SYNC", "ATTACH TABLE @",
			"INSERT INTO @ (id) SELECT * FROM numbers(10)")
		l.requireKeeps("sum(v)", "1045")
		l.run("ALTER TABLE @ UPDATE w = 'new' WHERE id = 99")
		assert.Empty(t, l.fails("sync").with("written"))
	})
	t.Run("forgotten", func(t *testing.T) {
		l := erasable(t, "trace_forgotten", plain+" SETTINGS finished_mutations_to_keep = 2")
		l.sync()
		l.run("ALTER TABLE @ CLEAR COLUMN v", "KILL MUTATION WHERE table = '@'")
		l.run("ALTER TABLE @ UPDATE w = 'a' WHERE 1", "ALTER TABLE @ UPDATE w = 'b' WHERE 1")
		require.Equal(t, "2", text(t, "SELECT count() FROM system.mutations WHERE table = 'trace_forgotten'"))
		l.requireKeeps("sum(v)", "1045")

		l.sync("--shrunk", "replace")
		l.run("ALTER TABLE @ UPDATE w = 'c' WHERE 1")
		assert.Len(t, l.sync().with("written"), 2)
	})
	t.Run("by a TTL that the parts do not know", func(t *testing.T) {
		l := erasable(t, "trace_ttl", "SummingMergeTree(v) ORDER BY id")
		l.run("SYSTEM STOP MERGES @",
			"ALTER TABLE @ MODIFY TTL at - INTERVAL 1 HOUR SETTINGS materialize_ttl_after_modify = 0")
		l.sync()
		l.run("SYSTEM START MERGES @", "OPTIMIZE TABLE @ FINAL")
		require.Equal(t, "0", text(t, "SELECT count() FROM trace_ttl"))
		l.run("INSERT INTO @ SELECT 0, number, 1, 'w', now() + 86400 FROM numbers(10)")
		l.requireKeeps("sum(v)", "1045")
	})
	t.Run("under a name with a backtick", func(t *testing.T) {
		l := newLake(t, "trace_backtick")
		l.run("CREATE OR REPLACE TABLE @ ENGINE = ReplacingMergeTree ORDER BY `q\\`r` AS " +
			"SELECT number AS `q\\`r`, 1 AS v FROM numbers(10)")
		l.sync()
		l.run("ALTER TABLE @ DELETE WHERE `q\\`r` < 5", "INSERT INTO @ SELECT number + 100, 2 FROM numbers(5)")
		l.requireKeeps("sum(v)", "10")
	})
	t.Run("not by a part that has become empty", func(t *testing.T) {
		l := erasable(t, "trace_empty", "MergeTree ORDER BY id SETTINGS remove_empty_parts = 0, "+
			"max_bytes_to_merge_at_max_space_in_pool = 1, cleanup_delay_period = 1, cleanup_delay_period_random_add = 0")
		l.run("INSERT INTO @ (id) VALUES (10)", "ALTER TABLE @ DELETE WHERE id < 10")
		l.sync()
		l.run("ALTER TABLE @ MODIFY SETTING remove_empty_parts = 1", "DETACH TABLE @ SYNC", "ATTACH TABLE @")
		require.Eventually(t, func() bool {
			return text(t, "SELECT count() FROM system.parts WHERE active AND table = 'trace_empty'") == "1"
		}, time.Minute, 20*time.Millisecond)
		l.run("ALTER TABLE @ UPDATE v = 5 WHERE 1")
		assert.Len(t, l.sync().with("written"), 1)
	})
	t.Run("not under a default that is never the same", func(t *testing.T) {
		l := erasable(t, "trace_random", plain)
		l.run("ALTER TABLE @ ADD COLUMN r UInt64 DEFAULT rand64()")
		l.sync()
		l.run("INSERT INTO @ (p, id) VALUES (1, 11)")
		assert.Contains(t, l.sync().with("written"), "1")
	})
}

func TestTypesThatBlurValues(t *testing.T) {
	for i, c := range []struct {
		was, value, now string
		loses           bool
	}{
		{"Tuple(a UInt8, b String)", "(1, 'x')", "Tuple(a UInt8, c String)", true},
		{"Array(Tuple(a UInt8, b String))", "[(1, 'x')]", "Array(Tuple(a UInt8))", true},
		{"Decimal(20, 10)", "1234567.1234567891", "Float32", true},
		{"Int64", "9007199254740993", "Float64", true},
		{"Int32", "16777217", "Float32", true},
		{"Nullable(String)", "'001'", "Nullable(UInt32)", true},
		{"Float64", "19.99", "Decimal(18, 4)", true},
		{"JSON", `'{"a":1,"b":2}'`, "JSON(SKIP a)", true},
		{"Int64", "5", "Float64", false},
		{"Tuple(a UInt8, b String)", "(1, 'x')", "Tuple(a UInt16, b String, c Date)", false},
		{"String", "'x'", "Enum8('x' = 1)", false},
		{"String", "'x'", "LowCardinality(Nullable(String))", false},
		{"Map(String, Float32)", "{'x':0.1}", "Map(String, Float64)", false},
		{"Float64", "0.1", "String", false},
	} {
		t.Run(c.was+" to "+c.now, func(t *testing.T) {
			t.Parallel()
			l := newLake(t, fmt.Sprint("blurred_", i))
			l.run("CREATE OR REPLACE TABLE @ (id UInt8, x "+c.was+") ENGINE = MergeTree ORDER BY id",
				"INSERT INTO @ VALUES (1, "+c.value+")")
			l.sync()
			before := l.listed("x")
			l.run("ALTER TABLE @ MODIFY COLUMN x " + c.now)
			if c.loses {
				l.requireKeeps("x", before)
				l.sync("--shrunk", "replace")
			}
			l.sync()
			l.verify()
		})
	}
}

func TestRowsThatExpireInTheirTimeAreNoUpdate(t *testing.T) {
	t.Parallel()
	tables := map[string]*archive{}
	for name, engine := range map[string]string{"aging": "MergeTree", "aging_sums": "SummingMergeTree"} {
		query(t, "CREATE OR REPLACE TABLE "+name+" (id UInt64, at DateTime, n Int8) ENGINE = "+engine+
			" ORDER BY id TTL at + INTERVAL 1 DAY")
		query(t, "SYSTEM STOP MERGES "+name)
		query(t, "INSERT INTO "+name+" VALUES (1, now() - 90000, 7), (2, now(), 1)")
		tables[name] = newLake(t, name)
	}
	query(t, "CREATE OR REPLACE TABLE aging_far AS aging ENGINE = Distributed(loopback, default, aging)")
	tables["aging"].table = "aging_far"
	for _, l := range tables {
		l.sync()
	}
	for name, l := range tables {
		query(t, "SYSTEM START MERGES "+name)
		query(t, "OPTIMIZE TABLE "+name+" FINAL")
		query(t, "INSERT INTO "+name+" VALUES (1, now(), 1)")
		assert.Contains(t, l.fails("sync").Error, "that it no longer has")
		assert.Equal(t, "8", l.listed("sum(n)"))
	}
}

func TestOtherFlagsDeleteNoValues(t *testing.T) {
	t.Parallel()
	query(t, "CREATE OR REPLACE TABLE reflagged ENGINE = MergeTree ORDER BY id AS "+
		"SELECT 1 AS id, 'old' AS note, toDateTime64('2024-01-01 00:00:00.123456', 6, 'UTC') AS at")
	l := newLake(t, "reflagged")
	l.sync()
	assert.Contains(t, l.fails("sync", "--exclude", "note").Error, `"note", which this run leaves out`)
	assert.Contains(t, l.fails("sync", "--as", "at=ms").Error, `"at" that this run would cut`)
	l.verify()
	l.sync("--columns", "id", "--shrunk", "replace")
	assert.Empty(t, l.sync("--columns", "id").with("written"))
	l.sync()
	l.verify()
}

func TestIcebergKeepsErasedValues(t *testing.T) {
	i := icebergEvents(t, "ice_erased")
	i.sync("--partition-by", "day")
	i.fails("which this run leaves out", i.on("sync", "--exclude", "note")...)
	i.alter("CLEAR COLUMN note IN PARTITION '2024-01-01'", "DROP PARTITION '2024-01-03'")
	query(t, "INSERT INTO ice_erased SELECT number, '2024-01-03', '' FROM numbers(100)")
	assert.Empty(t, i.fails("that it no longer has", i.on("sync")...).with("written"))
	assert.Equal(t, "100", i.engineGets("countIf(note != '')"))
}

func TestIcebergReplacesAnUpdateOfClickHouse(t *testing.T) {
	i := icebergEvents(t, "ice_updated")
	i.alter("DROP COLUMN note", "ADD COLUMN n Int64 DEFAULT id")
	i.sync("--partition-by", "day", "--exclude", "id")
	query(t, "CREATE OR REPLACE TABLE ice_updating ENGINE = IcebergLocal('"+i.dir()+"/')")
	query(t, "ALTER TABLE ice_updating UPDATE n = -1 WHERE n = 1", "allow_insert_into_iceberg=1")
	i.fails("rows or values that the source lacks", i.on("sync", "--exclude", "id")...)
	assert.Equal(t, []string{day(2)}, i.sync("--exclude", "id", "--shrunk", "replace").with("written"))
	assert.Equal(t, "100\t0", i.engineGets("count(), min(n)"))
}

func TestIcebergNoticesARollbackOfADroppedPartition(t *testing.T) {
	i := icebergEvents(t, "ice_reverted")
	i.sync("--partition-by", "day")
	i.alter("UPDATE note = 'changed' WHERE id = 2")
	require.Equal(t, []string{day(3)}, i.sync().with("written"))
	i.alter("DROP PARTITION '2024-01-03'")
	i.python("change", "t.manage_snapshots().rollback_to_snapshot("+i.snapshots()[0]+").commit()")
	i.fails("rolled it back", i.on("sync")...)
	i.fails("back to an earlier one", "verify")
	assert.Equal(t, []string{day(3)}, i.fails("back to an earlier one", i.on("verify")...).with("differs"))
}

func TestSyncOfATableWhoseDefinitionIsNotUTF8(t *testing.T) {
	query(t, `CREATE OR REPLACE TABLE latin (id UInt64, at DateTime, note String COMMENT 'caf\xe9') ENGINE = MergeTree
		PARTITION BY note = 'caf\xe9' ORDER BY (id, concat(toString(id), '\xff')) TTL at + INTERVAL 70 YEAR WHERE note = '\xff'
		AS SELECT number, '2024-01-01 00:00:00', 'old' FROM numbers(2)`)
	l := newLake(t, "latin")
	assert.Equal(t, []string{"0"}, l.sync().with("written"))
	assert.Equal(t, []string{"0"}, l.sync().with("kept"))
	query(t, "INSERT INTO latin VALUES (2, '2024-01-01 00:00:00', 'new')")
	assert.Equal(t, []string{"0"}, l.sync().with("written"))
	l.verify()
}
