//go:build integration

package test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/engine"
	"github.com/ch-arrow/charrow/typemap"
)

type object = map[string]any

// describe returns a type as readers.py takes it.
func describe(t *typemap.Type) object {
	u := t.Underlying()
	elems, labels := []object{}, map[string]string{}
	for _, elem := range u.Elems {
		elems = append(elems, describe(elem))
	}
	for _, label := range u.Labels {
		labels[strconv.Itoa(label.Value)] = label.Name
	}
	return object{
		"kind": u.Kind.String(), "name": t.String(), "elems": elems, "labels": labels,
		"width": u.Width(), "signed": u.Signed(), "scale": u.Scale, "geo": t.Kind.IsGeo(),
	}
}

// expectation returns a job without its files: the columns of a dump, and what ClickHouse reads from it.
func expectation(t *testing.T, name, source string) object {
	t.Helper()
	var columns []object
	for line := range strings.Lines(text(t, "DESCRIBE "+file(source, "Native"))) {
		fields := strings.Split(line, "\t")
		parsed, err := typemap.Parse(fields[1])
		require.NoError(t, err)
		columns = append(columns, object{"name": fields[0], "type": describe(parsed)})
	}
	rows := query(t, "SELECT * FROM "+file(source, "Native")+" FORMAT RowBinary",
		"output_format_binary_write_json_as_string=1")
	return object{"name": name, "columns": columns, "expected": save(t, "expected", rows), "except": nil}
}

// readingJob converts a dump, for every reader to compare with what ClickHouse reads from the dump itself.
// except lists, by reader, the columns that it cannot read whoever writes them.
func readingJob(t *testing.T, name, source string, except map[string][]string, args ...string) object {
	t.Helper()
	job := expectation(t, name, source)
	var forClickHouse []string
	for _, column := range job["columns"].([]object) {
		if name := column["name"].(string); !slices.Contains(except["clickhouse"], name) {
			forClickHouse = append(forClickHouse, "`"+name+"`")
		}
	}
	parquet := convert(t, source, "out.parquet", args...)
	reread := query(t, "SELECT "+strings.Join(forClickHouse, ", ")+" FROM "+file(parquet, "Parquet")+
		" FORMAT ArrowStream",
		"output_format_arrow_string_as_string=0", "input_format_parquet_allow_geoparquet_parser=0", "input_format_parquet_enable_json_parsing=0",
		"input_format_parquet_verify_checksums=1", "input_format_parquet_preserve_order=1", "date_time_overflow_behavior=ignore")
	job["except"], job["files"] = except, object{
		"pyarrow": parquet, "batches": parquet, "duckdb": parquet, "polars": parquet, "clickhouse": save(t,
			"reread.arrows", reread),
		"pipe to pyarrow": piping(source),
	}
	return job
}

// piping returns a command that writes an Arrow stream.
func piping(source string, overrides ...string) []string {
	command := []string{binary, source, "-o", "-", "--output-format", "ArrowStream", "--as", "String=bytes"}
	for _, override := range overrides {
		command = append(command, "--as", override)
	}
	return command
}

func requireReadersAgree(t *testing.T, jobs ...object) {
	t.Helper()
	if problems := python(t, "compare", jobs); problems != "" {
		require.Fail(t, problems)
	}
}

func TestReadersGetEveryType(t *testing.T) {
	scalars := dump(t, "SELECT * EXCEPT (sum, max) FROM "+file(golden("scalars.native"), "Native"), "max_block_size=2")
	documents := dump(t, `SELECT json, few, jsons, maybe FROM `+file(golden("dynamic.native"), "Native"))
	requireReadersAgree(t,
		readingJob(t, "scalars", scalars, nil, "--row-group-size", "3"),
		// ClickHouse reads a NULL group or list as an empty one.
		readingJob(t, "sparse", golden("sparse.native"), map[string][]string{"clickhouse": {"months", "tuple", "qbit"}},
			"--row-group-size", "3"),
		readingJob(t, "documents", documents, nil, "--row-group-size", "3"),
	)
}

func TestReadersGetPortableFiles(t *testing.T) {
	scalars := dump(t, "SELECT * EXCEPT (sum, max) FROM "+file(golden("scalars.native"), "Native"), "max_block_size=2")
	var jobs []object
	for _, source := range []string{scalars, golden("sparse.native")} {
		job, path := expectation(t, source, source), convert(t, source, "out.parquet", "--compat", "portable", "--as",
			"DateTime64=us")
		job["files"] = object{"portable in pyarrow": path}
		jobs = append(jobs, job)
	}
	requireReadersAgree(t, jobs...)

	finer := dump(t, "SELECT toDateTime64('2024-01-31 01:02:03.123456789', 9, 'UTC') AS at")
	_, stderr, err := tryCommand(finer, "-o", t.TempDir()+"/out.parquet", "--compat", "portable")
	require.Error(t, err)
	assert.Contains(t, stderr, `--as "at=us"`)

	exact := dump(t, "SELECT * EXCEPT (dt7, dt9) FROM "+file(golden("scalars.native"), "Native"))
	back := convert(t, convert(t, exact, "out.parquet", "--compat", "portable"), "back.native")
	requireSameRows(t, file(exact, "Native"), file(back, "Native"))
}

func TestInspectAgreesWithDuckDB(t *testing.T) {
	source := dump(t, `SELECT 18446744073709551615 - number AS big, toInt8(number - 100) AS small, toDate(number) AS day, number % 3 AS part,
		toDecimal128(number - 70, 2) AS d, if(number % 4 = 0, NULL, toString(number)) AS s, number / 4 + 0.125 AS f FROM numbers(200)`)
	lake := t.TempDir() + "/lake/"
	ch2parquet(t, source, "-o", lake, "--partition-by", "part", "--row-group-size", "30")
	assert.Regexp(t, `^3 files, 9 row groups, 200 rows, \d+ bytes\n\nCOLUMN +TYPE`, ch2parquet(t, "inspect", lake))

	var report struct {
		Columns []struct {
			Path, Min, Max string
			Bytes, Nulls   int
		}
	}
	require.NoError(t, json.Unmarshal([]byte(ch2parquet(t, "inspect", "--json", lake)), &report))
	require.Len(t, report.Columns, 6)
	var got, asked []string
	for _, c := range report.Columns {
		got = append(got, fmt.Sprint(c.Min, " ", c.Max, " ", c.Nulls, " ", c.Bytes))
		asked = append(asked, fmt.Sprintf(`concat_ws(' ', min(%[1]s), max(%[1]s), count(*) - count(%[1]s),
			(SELECT sum(total_compressed_size) FROM parquet_metadata('%[2]s*/*.parquet') WHERE path_in_schema = '%[1]s'))`, c.Path, lake))
	}
	want := python(t, "sql", "SELECT "+strings.Join(asked, ", ")+" FROM '"+lake+"*/*.parquet'")
	assert.Equal(t, strings.ReplaceAll(want, ".00 ", " "), strings.Join(got, "\t"))
}

// The overrides, and the columns that none helps, are those of docs/types.md.
func TestStreamsPipeIntoDuckDBAndPolars(t *testing.T) {
	piped := func(reader, source string, overrides ...string) object {
		job := readingJob(t, reader, source, map[string][]string{"clickhouse": {"months", "tuple", "qbit"}})
		job["files"] = object{reader: piping(source,
			append(overrides, "type:Variant=struct", "type:Geometry=struct", "Decimal256=text")...)}
		return job
	}
	scalars := func(except string) string {
		return dump(t, "SELECT * EXCEPT ("+except+") FROM "+file(golden("scalars.native"), "Native"),
			"max_block_size=2")
	}
	documents := dump(t, `SELECT json, few, jsons, maybe FROM `+file(golden("dynamic.native"), "Native"))
	months := []string{"IntervalMonth=integer", "IntervalQuarter=integer", "IntervalYear=integer"}
	requireReadersAgree(t,
		piped("pipe to duckdb", scalars("sum, max, unit, map"), "Int128=text", "UInt128=text", "Int256=text",
			"UInt256=text", "IPv4=text", "IPv6=text"),
		piped("pipe to duckdb", dump(t, "SELECT * EXCEPT members FROM "+file(golden("sparse.native"), "Native"),
			"max_block_size=2"), "LowCardinality=plain", "Int128=text"),
		piped("pipe to duckdb", documents),
		piped("pipe to polars", scalars("sum, max"), append(months, "dt6=integer")...),
		piped("pipe to polars", golden("sparse.native"), months...),
		piped("pipe to polars", documents),
	)
}

func TestReadersGetRandomTables(t *testing.T) {
	t.Parallel()
	var jobs []object
	for seed := range 25 {
		jobs = append(jobs, readingJob(t, fmt.Sprint("seed ", seed), randomTable(t, seed), nil, "--row-group-size",
			"128"))
	}
	requireReadersAgree(t, jobs...)
}

// encodingsTable has columns that make the writer use each encoding, over several pages.
const encodingsTable = `WITH cityHash64(number) AS h SELECT
	number AS rising, toInt32(h) AS i32, toUInt32(if(h % 2, 4294967295 - number, number)) AS far32, toInt64(h) AS i64,
	if(h % 2, bitNot(number), number) AS far64, toUInt64(h % 7 * 1000000007) AS few, if(h % 3 = 0, NULL, toInt16(h % 999)) AS holes,
	if(number < 40000, NULL, number) AS late, if(number < 20000, h % 5, h) AS drifting, 1 AS constant,
	toFloat32(sin(number / 1000)) AS f32, h % 1000000 / 1000 AS f64, toBool(h % 9 = 0) AS flag, toDecimal128(toInt32(h), 3) AS decimal,
	hex(h) AS unique, concat('prefix/of/some/length/', toString(number)) AS sorted, toString(h % 50) AS repeated, '' AS blank,
	toLowCardinality(nullIf(toString(h % 300), '7')) AS low, reinterpretAsUUID(h % 11) AS ids, arrayMap(i -> nullIf(i, 1), range(h % 3)) AS lists
FROM numbers(70000)`

func TestReadersGetEveryEncodingAndCodec(t *testing.T) {
	t.Parallel()
	jobs := []object{readingJob(t, "encodings", dump(t, encodingsTable, "max_block_size=33000"), nil, "--split-floats")}
	used := python(t, "sql", "SELECT string_agg(encodings) FROM parquet_metadata('"+
		jobs[0]["files"].(object)["duckdb"].(string)+"')")
	for _, encoding := range []string{"PLAIN", "RLE_DICTIONARY", "DELTA_BINARY_PACKED", "DELTA_LENGTH_BYTE_ARRAY",
		"DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT"} {
		assert.Contains(t, used, encoding)
	}
	small := dump(t, encodingsTable+" LIMIT 500")
	for _, codec := range []string{"snappy", "lz4_raw", "gzip", "none"} {
		jobs = append(jobs, readingJob(t, codec, small, nil, "--compression", codec))
	}
	requireReadersAgree(t, jobs...)
}

func TestReadersGetDynamicStatesAndGeometry(t *testing.T) {
	dynamic, scalars := convert(t, golden("dynamic.native"), "dynamic.parquet"), convert(t, golden("scalars.native"),
		"scalars.parquet")
	const want = `[None, {'type': 'UInt8', 'value': '7', 'exact': None}, {'type': 'String', 'value': '"x"', 'exact': None}, {'type': 'Array(Int8)', 'value': '[1,2]', 'exact': None}]`
	assert.Equal(t, want+want+want, python(t, "evaluate", "p = '"+dynamic+"'",
		"str(pq.read_table(p)['dynamic'].to_pylist()) + str(polars.read_parquet(p)['dynamic'].to_list()) + "+
			"str([r[0] for r in duckdb.read_parquet(p).select('dynamic').fetchall()])"))
	assert.Equal(t, "0700000000000000", python(t, "sql", "SELECT hex(sum) FROM '"+scalars+"' LIMIT 1"))
	assert.Equal(t, "GEOMETRY\tPOINT (4 0.5)\tLINESTRING (0 1, 1 1, 2 1)",
		python(t, "sql", "SELECT typeof(polygon), point::VARCHAR, ring::VARCHAR FROM '"+scalars+"' OFFSET 3"))
	assert.Equal(t, "None\nPOINT (1 2)\nLINESTRING (0 0, 1 1)\nLINESTRING (0 0, 1 1)",
		python(t, "sql", "SELECT geometry::VARCHAR FROM '"+convert(t, golden("sparse.native"), "sparse.parquet")+"'"))
}

func TestPandasTakesCategories(t *testing.T) {
	source := dump(t, "SELECT toLowCardinality(nullIf(toString(number % 300), '7')) AS c FROM numbers(1000)",
		"max_block_size=100")
	assert.Equal(t, "[('category', 299), ('category', 299)]", python(t, "evaluate",
		fmt.Sprintf("tables = pq.read_table('%s'), pa.ipc.open_stream('%s').read_all()",
			convert(t, source, "out.parquet"), convert(t, source, "out.arrows")),
		"[(str(t.to_pandas().c.dtype), t.to_pandas().c.nunique()) for t in tables]"))
}

func TestFiltersTrustOurStatistics(t *testing.T) {
	t.Parallel()
	source := dump(t, `SELECT 18446744073709551615 - number * 100000000000000 AS big, if(number = 99999, nan, toFloat64(number)) AS f, -0. AS zero,
		reinterpretAsUUID(number * 184467440737095) AS id, concat(repeat('é', 40), toString(number)) AS long, toDecimal128(number - 50000, 2) AS d,
		toString(number * 7) AS key FROM numbers(150000)`)
	parquet := convert(t, source, "out.parquet", "--row-group-size", "70000", "--bloom-filter", "key,big,id,d")
	for _, condition := range []string{
		"big < 9223372036854775808", "big = 18446744073709551615", "f < 5", "zero >= 0", "id > '80000000-0000-0000-0000-000000000000'",
		"long = concat(repeat('é', 40), '149999')", "d < -49990", "d = 7", "key = '700'", "key = '701'",
	} {
		want := text(t, "SELECT count() FROM "+file(source, "Native")+" WHERE "+
			strings.Replace(condition, "id >", "toString(id) >", 1))
		assert.Equal(t, want, python(t, "sql", "SELECT count(*) FROM '"+parquet+"' WHERE "+condition), condition)
		if !strings.HasPrefix(condition, "id") { // ClickHouse sorts UUIDs by their second half
			assert.Equal(t, want, text(t, "SELECT count() FROM "+file(parquet, "Parquet")+" WHERE "+condition),
				condition)
		}
	}
	assert.Equal(t, "1", python(t, "sql", "SELECT count(*) FROM '"+parquet+"' WHERE f > 1e9"), "DuckDB sorts NaN last")
	assert.Equal(t, "False\nTrue\nTrue",
		python(t, "sql", "SELECT bloom_filter_excludes FROM parquet_bloom_probe('"+parquet+"', 'key', '700')"))
}

func TestOtherWritersParquet(t *testing.T) {
	dir := t.TempDir()
	python(t, "evaluate", "import os; os.chdir('"+dir+"')", `t = pa.table({
		'i': pa.array([1, None], pa.int8()), 'u': pa.array([2**64 - 1, 0], pa.uint64()), 's': ['é', None], 'c': pa.array(['a', 'a']).dictionary_encode(),
		'd': pa.array([Decimal('1.25'), None], pa.decimal128(20, 2)), 'day': [datetime.date(1950, 1, 1), None],
		'at': pa.array([1, None], pa.timestamp('us', 'Asia/Tokyo')), 'l': [[1, None], []], 'st': [{'a': 1.5, 'b': ['x']}, {'a': None, 'b': []}],
		'long': pa.array([1500, None], pa.duration('ms'))})`,
		"pq.write_table(t, 'pyarrow.parquet'); polars.from_arrow(t).write_parquet('polars.parquet')",
		`duckdb.sql("COPY (SELECT * EXCLUDE long, '{\"a\":1}'::JSON j, '61f0c404-5cb3-11e7-907b-a6006ad3dba0'::UUID id, MAP {'k': 1} m FROM t) TO 'duckdb.parquet'")`)
	const common = "1\t18446744073709551615\té\ta\t1.25\t1950-01-01\t1\t[1,NULL]\t(1.5,['x'])\t%s\n\\N\t0\t\\N\ta\t\\N\t\\N\t\\N\t[]\t(NULL,[])\t%s"
	for writer, want := range map[string]string{
		"pyarrow": fmt.Sprintf(common, "1500", `\N`),
		"polars":  fmt.Sprintf(common, "1500", `\N`),
		"duckdb": fmt.Sprintf(common, "{\"a\":1}\t61f0c404-5cb3-11e7-907b-a6006ad3dba0\t{'k':1}",
			"{\"a\":1}\t61f0c404-5cb3-11e7-907b-a6006ad3dba0\t{'k':1}"),
	} {
		back := convert(t, dir+"/"+writer+".parquet", "back.native")
		assert.Equal(t, want, text(t, "SELECT * REPLACE toUnixTimestamp64Micro(at) AS at FROM "+file(back, "Native")),
			writer)
	}

	const rows = "SELECT number AS n, toString(number) AS s, [toDate32(number)] AS a, map('k', toNullable(n)) AS m, " +
		"toDecimal64(n, 3) AS d FROM numbers(100000)"
	structure := "n UInt64, s String, a Array(Date32), m Map(String, Nullable(UInt64)), d Decimal(18, 3)"
	for _, format := range []string{"Parquet", "Arrow", "ArrowStream"} {
		theirs := save(t, "theirs", query(t, rows+" FORMAT "+format))
		requireSameRows(t, "("+rows+")",
			file(convert(t, theirs, "back.native", "--input-format", format, "--structure", structure), "Native"))
	}
}

func TestEveryLayoutOfParquetIsReadAsPyarrowReadsIt(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for name := range strings.SplitSeq(python(t, "write_variants", dir), "\n") {
		path := dir + "/" + name + ".parquet"
		assert.Equal(t, "[]", python(t, "differing_columns", path, convert(t, path, "out.arrows")), name)
	}
}

func TestDuckDBsDeltasOf33Bits(t *testing.T) {
	path := t.TempDir() + "/deltas.parquet"
	python(t, "sql", "COPY (SELECT (4294967295 - hash(i) % 2 * 4000000000 - i)::UINTEGER u, (u::BIGINT - "+
		"2147483648)::INTEGER s FROM range(3000) r(i)) TO '"+path+"' (PARQUET_VERSION v2)")
	require.Equal(t, "DELTA_BINARY_PACKED",
		python(t, "sql", "SELECT DISTINCT encodings FROM parquet_metadata('"+path+"')"))
	assert.Equal(t, python(t, "sql", "FROM '"+path+"'"),
		text(t, "SELECT * FROM "+file(convert(t, path, "out.native"), "Native")))
}

func TestParquetBatchesFitWhateverTheDictionaryExpandsTo(t *testing.T) {
	path := t.TempDir() + "/skewed.parquet"
	python(t, "evaluate", "d = pa.DictionaryArray.from_arrays(list(range(1000)) + [0] * 69000, ['x' * 40000] + "+
		"[str(i) for i in range(999)])",
		"pq.write_table(pa.table({'x': d}), '"+path+"', store_schema=False)")
	peak, err := engine.PeakMemory(binary, path, "-o", "/dev/null", "--output-format", "Native")
	require.NoError(t, err)
	assert.Less(t, peak, 1<<30)
}
