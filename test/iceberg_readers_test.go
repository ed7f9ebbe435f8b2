//go:build integration

package test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/sqltext"
)

// everyType returns dumps that have all types but aggregate states and Dynamic, for which readers.py has no form.
func everyType(t *testing.T) map[string]string {
	from := func(name string) string { return " FROM " + file(golden(name+".native"), "Native") }
	return map[string]string{
		"scalars":   dump(t, "SELECT * EXCEPT (sum, max)"+from("scalars"), "max_block_size=2"),
		"sparse":    dump(t, "SELECT * EXCEPT (sum, max)"+from("sparse"), "max_block_size=2"),
		"documents": dump(t, "SELECT json, few, jsons, maybe"+from("dynamic")),
	}
}

// requireEnginesRead compares what each engine gets from an Iceberg table with what ClickHouse reads from its dump.
func requireEnginesRead(t *testing.T, i *iceberg, source string) {
	t.Helper()
	i.succeeds("sync", source)
	dir, job := t.TempDir(), expectation(t, i.name, source)
	i.python("save", dir)
	// ClickHouse reads a NULL group or list as an empty one.
	except := map[string][]string{"sparse": {"months", "tuple", "qbit"}}[i.name]
	var names []string
	for _, column := range job["columns"].([]object) {
		if name := column["name"].(string); !slices.Contains(except, name) {
			names = append(names, sqltext.Name(name))
		}
	}
	reread := query(t, "SELECT "+strings.Join(names, ", ")+" FROM "+i.inEngine()+" FORMAT ArrowStream",
		"output_format_arrow_string_as_string=0", "input_format_parquet_allow_geoparquet_parser=0",
		"date_time_overflow_behavior=ignore")
	job["except"] = object{"table in clickhouse": append(except, "")}
	job["files"] = object{
		"table in pyiceberg": dir + "/pyiceberg.arrows", "table in polars": dir + "/polars.arrows",
		"table in clickhouse": save(t, "reread.arrows", reread),
	}
	requireReadersAgree(t, job)
	assert.Empty(t, i.python("check_files"))
}

func TestIcebergEnginesReadEveryType(t *testing.T) {
	for name, source := range everyType(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			requireEnginesRead(t, newIceberg(t, name), source)
		})
	}
}

// Our own files are read with their metadata, and those that pyiceberg has made of them with the table's.
func TestIcebergGivesEveryTypeBack(t *testing.T) {
	for _, name := range []string{"scalars", "sparse", "dynamic"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			i := newIceberg(t, "ice_"+name)
			tableOf(t, i.name, golden(name+".native"), "row_ % 2")
			i.sync("--as", "type:String=bytes")
			for _, isRewritten := range []bool{false, true} {
				if isRewritten {
					i.python("change", "rows = t.scan().to_arrow()",
						"assert rows.sort_by('row_').to_pydict().keys() == scan(t).collect().to_dict().keys()", compact)
				}
				i.verify()
				back := i.load()
				assert.Equal(t, showCreate(t, i.name), showCreate(t, back))
				requireSameRows(t, "(SELECT * FROM "+i.name+" ORDER BY row_)", "(SELECT * FROM "+back+" ORDER BY row_)")
			}
		})
	}
}

func TestIcebergPartitionsAsPyicebergDoes(t *testing.T) {
	source := dump(t, `WITH toInt64(number) - 20 AS n SELECT toInt32(n * 7) AS i, toUInt64(1e19) + number * 100 AS u,
		toDateTime64(n * 9999999.5, 3, 'Asia/Tokyo') AS at, toDate32(0) + n * 41 AS d, toDecimal64(n * 1.37, 2) AS money,
		nullIf(toLowCardinality(['é/..%2F', 'éé', '', 'a b', 'x'][number % 5 + 1]), 'x') AS s, toBool(n % 2) AS flag,
		reinterpretAsUUID(number % 7) AS uuid, toFixedString(toString(n % 3), 2) AS fixed, toIPv4(number % 4) AS ip,
		toFloat32(n % 3 / 2) AS f, toDateTime(number * 1000) AS recent FROM numbers(40)`)
	for n, spec := range []string{
		"year(at), month(d), bucket(4, i)", "months(at), years(d), bucket(u, 5), bucket(3, s)",
		"day(at), day(d), truncate(10, i), truncate(1, s)", "hour(at), truncate(500, money), bucket(9, money)",
		"s, flag, uuid, fixed, ip", "u, d, recent, i", "money, f", "bucket(4, uuid), bucket(4, at), bucket(4, d), bucket(2, fixed)",
	} {
		t.Run(spec, func(t *testing.T) {
			t.Parallel()
			i := newIceberg(t, fmt.Sprint("ice_spec", n))
			i.succeeds("sync", source, "--partition-by", spec)
			assert.Empty(t, i.python("check_files"))
			const values = "count(), sum(i), uniqExact(s), min(toInt32(d)), sum(money)"
			assert.Equal(t, text(t, "SELECT "+values+" FROM "+file(source, "Native")), i.engineGets(values))
		})
	}
}

func TestIcebergRefusesATruncationThatWraps(t *testing.T) {
	t.Parallel()
	source := dump(t, "SELECT toInt32(-2147483648) AS i, toInt64('-9223372036854775808') AS l")
	for _, spec := range []string{"truncate(10, i)", "truncate(10, l)"} {
		newIceberg(t, "ice_wrapped").fails("engines would skip its rows", "sync", source, "--partition-by", spec)
	}
	i := newIceberg(t, "ice_wrapped")
	i.succeeds("sync", source, "--partition-by", "truncate(16, i), truncate(16, l)")
	assert.Equal(t, "1", text(t, "SELECT count(i) FROM "+i.inEngine()+" WHERE i < 0 AND l < 0"))
}

// requirePruning removes the files that a reader should skip, by their partition or by their bounds.
func requirePruning(t *testing.T, i *iceberg) {
	t.Helper()
	i.succeeds("sync", dump(t, "SELECT toInt64(number) AS id, toDateTime('2024-01-01', 'UTC') + number * 3600 AS at, "+
		"toString(number) AS note FROM numbers(96)"), "--partition-by", "day(at), bucket(2, note)")
	kept := i.python("read", "paths = [task.file.file_path for task in t.scan().plan_files()]",
		"[t.io.delete(path) for path in paths if 'at_day=2024-01-02' not in path]",
		"day = (polars.col('at') >= datetime.datetime(2024, 1, 2, tzinfo=datetime.UTC)) & (polars.col('at') < datetime.datetime(2024, 1, 3, tzinfo=datetime.UTC))",
		"[len(paths), len(t.scan(\"at >= '2024-01-02T00:00:00+00:00' and at < '2024-01-03T00:00:00+00:00'\").to_arrow()),"+
			" len(t.scan('id = 30').to_arrow()), len(list(t.scan(\"id = 30 and note = '30'\").plan_files())),"+
			" len(scan(t).filter(day).collect()), len(scan(t).filter(polars.col('id') == 30).collect())]")
	assert.Equal(t, "[8, 24, 1, 1, 24, 1]", kept)
	count := "SELECT count(note) FROM " + i.inEngine() + " WHERE "
	assert.Equal(t, "1", text(t, count+"id = 30"))
	assert.Equal(t, "24", text(t, count+"at >= '2024-01-02' AND at < '2024-01-02 23:30:00'"))
	_, err := server.Query(count+"note != ''", parameters())
	assert.Error(t, err, "the other files are gone")
}

func TestIcebergEnginesPrune(t *testing.T) {
	t.Parallel()
	requirePruning(t, newIceberg(t, "ice_pruned"))
}

func TestIcebergEnginesFindRowsBesideAnEmptyString(t *testing.T) {
	t.Parallel()
	query(t, "CREATE OR REPLACE TABLE ice_blank (n Int32, c Nullable(String)) ENGINE = MergeTree PARTITION BY n ORDER BY ()")
	i := newIceberg(t, "ice_blank")
	for _, rows := range []string{"(1, ''), (2, 'US')", "(3, '')", "(4, ''), (5, NULL)", "(6, NULL)", "(2, 'US'), (4, '')"} {
		i.insert(rows)
		i.sync("--partition-by", "c")
	}
	assert.Equal(t, "[4, 2, 2, 4, 2]", i.python("read", `[len(t.scan(f).to_arrow()) for f in ("c = ''", "c = 'US'", "c is null")]`+
		` + [len(scan(t).filter(polars.col('c') == c).collect()) for c in ('', 'US')]`))
	assert.Equal(t, "4", text(t, "SELECT count(n) FROM "+i.inEngine()+" WHERE c = ''"))
	i.verify()
}

// requireLoadOfPyiceberg has files from before a column was renamed, widened, dropped, and added under an old name.
func requireLoadOfPyiceberg(t *testing.T, i *iceberg) {
	t.Helper()
	first := pythonIn(t, "lakehouse.py", "write", i.catalog,
		"pair = pa.struct([('a', pa.int32()), ('b', pa.string())])",
		"rows = pa.table({'id': pa.array([1, 2, 3], pa.int32()), 'old': ['a', None, 'c'], 'gone': [7, 8, 9],"+
			" 'pair': pa.array([(1, 'x'), (2, 'y'), (3, None)], pair), 'tags': [['p'], [], ['q', None]],"+
			" 'at': pa.array([0, 1, None], pa.timestamp('us', 'UTC')), 'day': pa.array([1, 1, 2], pa.date32()),"+
			" 'price': pa.array([Decimal('1.25'), None, Decimal('-3.00')], pa.decimal128(9, 2))})",
		"t = catalog.create_table('db."+i.name+"', rows.schema)",
		"with t.update_spec() as spec: spec.add_identity('day')",
		"t.append(rows)", "first = t.current_snapshot().snapshot_id", "t.manage_snapshots().create_tag(first, 'v1').commit()",
		"with t.update_schema() as s: s.rename_column('old', 'new'); s.update_column('id', types.LongType()); s.delete_column('gone'); s.rename_column('pair.b', 'c')",
		"with t.update_schema() as s: s.add_column('gone', types.StringType())",
		"t.append(pa.Table.from_pylist([{'id': 2**40, 'new': 'd', 'gone': 'back', 'pair': {'a': 4, 'c': 'z'}, 'tags': []}], t.schema().as_arrow()))",
		"t.delete(\"price is null and day is not null\")", "first")
	assert.Equal(t, strings.Join([]string{
		"1\ta\t(1,'x')\t['p']\t1970-01-01 00:00:00.000000\t1970-01-02\t1.25\t\\N",
		"3\tc\t(3,NULL)\t['q',NULL]\t\\N\t1970-01-03\t-3\t\\N",
		"1099511627776\td\t(4,'z')\t[]\t\\N\t\\N\t\\N\tback",
	}, "\n"), text(t, "SELECT * FROM "+i.load()+" ORDER BY id"))
	assert.Equal(t, "z\nx", text(t, "SELECT pair.c FROM "+i.load("--columns", "pair")+" WHERE pair.a != 3 ORDER BY pair.a DESC"))
	for _, snapshot := range []string{first, "v1"} {
		assert.Equal(t, "3\t24\t2", text(t, "SELECT count(), sum(gone), count(old) FROM "+i.load("--snapshot", snapshot)))
	}
}

func TestIcebergLoadsTablesOfPyiceberg(t *testing.T) {
	t.Parallel()
	i := newIceberg(t, "ice_python")
	requireLoadOfPyiceberg(t, i)
	i.fails("write through that", "sync", dump(t, "SELECT 1 AS id"), "--append")
}

// A Hive table's files have neither field ids nor their partition's columns.
func TestIcebergLoadsATableThatWasTakenOver(t *testing.T) {
	t.Parallel()
	i := newIceberg(t, "ice_hive")
	pythonIn(t, "lakehouse.py", "write", i.catalog,
		"from pyiceberg.manifest import DataFile", "from pyiceberg.typedef import Record",
		"keys = {'s': pa.string(), 'n': pa.int32(), 'd': pa.date32(), 'm': pa.decimal128(9, 2), 'b': pa.bool_()}",
		"t = catalog.create_table('db.ice_hive', pa.schema([('a', pa.int64()), *(pa.field(*key, False) for key in keys.items())]))",
		"with t.update_spec() as spec: [spec.add_identity(name) for name in keys]",
		"path = '"+i.catalog+"/hive.parquet'", "pq.write_table(pa.table({'a': [1, 2]}), path)",
		"file = DataFile.from_args(content=0, file_path=path, file_format='PARQUET', record_count=2,"+
			" file_size_in_bytes=os.path.getsize(path), partition=Record('one', -5, 3, Decimal('-1.25'), True))",
		"file.spec_id = t.spec().spec_id",
		"with t.transaction() as x:",
		"  x.set_properties({'schema.name-mapping.default': t.schema().name_mapping.model_dump_json()})",
		"  with x.update_snapshot().fast_append() as a: a.append_data_file(file)", "0")
	assert.Equal(t, "1\tone\t-5\t1970-01-04\t-1.25\ttrue\n2\tone\t-5\t1970-01-04\t-1.25\ttrue",
		text(t, "SELECT * FROM "+i.load()))
	assert.Equal(t, "one\none", text(t, "SELECT * FROM "+i.load("--columns", "s")))
}

func TestIcebergLoadsTablesOfClickHouse(t *testing.T) {
	t.Parallel()
	i := newIceberg(t, "ice_engine")
	require.NoError(t, os.MkdirAll(i.dir(), 0o777))
	for _, sql := range []string{
		"CREATE TABLE ice_engine (id Int64, note String, day Date, tags Array(String), n Nullable(Float64)) " +
			"ENGINE = IcebergLocal('" + i.dir() + "/', Parquet) PARTITION BY day",
		"INSERT INTO ice_engine SELECT number, toString(number), toDate(number % 3), [toString(number)], " +
			"nullIf(number, 4) / 2 FROM numbers(3000)",
		"ALTER TABLE ice_engine DELETE WHERE id % 7 = 0",
	} {
		query(t, sql, "allow_insert_into_iceberg=1")
	}
	deletes, err := filepath.Glob(i.dir() + "/data/*deletes*")
	require.NoError(t, err)
	require.NotEmpty(t, deletes)
	const values = "SELECT count(), sum(id), sum(cityHash64(note, tags)), sum(toInt32(day)), count(n), sum(n) FROM "
	assert.Equal(t, text(t, values+"ice_engine"), text(t, values+i.load()))
	assert.Equal(t, "2571", text(t, "SELECT count() FROM ice_engine_back"))
	i.succeeds("verify")
	query(t, "DROP TABLE ice_engine")
}
