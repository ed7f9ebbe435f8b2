//go:build integration

package test

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/typemap"
)

const withTypes = "RowBinaryWithNamesAndTypes"

// requireRoundTrips sends a dump through every format, and has ClickHouse compare what comes back.
func requireRoundTrips(t *testing.T, source string, overrides ...string) {
	t.Helper()
	want := file(source, "Native")
	rows := save(t, "source.rowbinary", query(t, "SELECT * FROM "+want+" FORMAT "+withTypes))
	requireSameRows(t, want, file(convert(t, source, "out.rowbinary"), withTypes))
	requireSameRows(t, want, file(convert(t, rows, "out.native"), "Native"))
	for _, name := range []string{"via.parquet", "via.arrows", "via.arrow"} {
		flags := overrides
		if name == "via.parquet" {
			flags = append([]string{"--row-group-size", "3"}, overrides...)
		}
		via := convert(t, source, name, flags...)
		requireSameRows(t, want, file(convert(t, via, "back.native"), "Native"))
		requireSameRows(t, want, file(convert(t, via, "back.rowbinary"), withTypes))
	}
	parquet := convert(t, convert(t, rows, "first.parquet", overrides...), "second.parquet")
	requireSameRows(t, want, file(convert(t, convert(t, parquet, "third.arrows"), "last.native"), "Native"))
}

func TestEveryTypeRoundTrips(t *testing.T) {
	for _, name := range []string{"scalars", "sparse", "dynamic"} {
		t.Run(name, func(t *testing.T) { requireRoundTrips(t, golden(name+".native")) })
	}
}

func TestEveryLosslessFormRoundTrips(t *testing.T) {
	for name, overrides := range map[string]string{
		"scalars": "String=bytes FixedString=bytes Enum=text Int128=decimal(50) UInt128=text Int256=bytes " +
			"Decimal=text UUID=text IPv4=integer " +
			"IPv6=text Date=text Date32=integer DateTime=ms DateTime64=text Time=text Time64=integer " +
			"Interval=integer Array=list32 Polygon=list32",
		"sparse": "LowCardinality=plain Variant=struct Geometry=struct Enum=integer Decimal=decimal(76) UUID=bytes " +
			"IPv4=text String=text-if-valid",
		"dynamic": "JSON=struct shared=Variant(LowCardinality(String),Decimal(18,3),Point,UInt8)",
	} {
		t.Run(name, func(t *testing.T) {
			var args []string
			for override := range strings.FieldsSeq(overrides) {
				args = append(args, "--as", override)
			}
			requireRoundTrips(t, golden(name+".native"), args...)
		})
	}
}

func TestRandomStructuresRoundTrip(t *testing.T) {
	for seed := range 25 {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			requireRoundTrips(t, randomTable(t, seed), append(randomOverrides, "--as", "String=bytes")...)
		})
	}
}

func TestRandomDynamicTypesRoundTrip(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			source := randomDynamicTable(t, seed)
			requireRoundTrips(t, source, "--as", "String=bytes", "--as", "JSON=struct")
			// As text, JSON keeps its values, and its types are inferred again.
			back := convert(t, convert(t, source, "via.parquet"), "back.native")
			require.Equal(t, text(t, "SELECT * FROM "+file(source, "Native")),
				text(t, "SELECT * FROM "+file(back, "Native")))
			flattened := randomDynamicTable(t, seed,
				"output_format_native_use_flattened_dynamic_and_json_serialization=1")
			requireSameRows(t, file(source, "Native"), file(convert(t, flattened, "out.native"), "Native"))
		})
	}
}

func TestBytesEqualTheEngines(t *testing.T) {
	checked := 0
	for seed := range 40 {
		source := randomTable(t, seed)
		var plain []string
		for line := range strings.Lines(text(t, "DESCRIBE "+file(source, "Native"))) {
			if !strings.Contains(line, "LowCardinality") && !strings.Contains(line, "Nullable") {
				plain = append(plain, strings.Fields(line)[0])
			}
		}
		checked += len(plain)
		if plain != nil {
			source = dump(t, "SELECT "+strings.Join(plain, ", ")+" FROM "+file(source, "Native"))
			assert.Equal(t, load(t, source), load(t, convert(t, source, "out.native")), "seed %d", seed)
			assert.Equal(t, query(t, "SELECT * FROM "+file(source, "Native")+" FORMAT "+withTypes),
				load(t, convert(t, source, "out.rowbinary")), "seed %d", seed)
		}
	}
	assert.Greater(t, checked, 40)
}

func TestTypeNamesAreTheEngines(t *testing.T) {
	var names []string
	for line := range strings.Lines(text(t, "SELECT name FROM system.data_type_families WHERE alias_to != '' AND "+
		"alias_to NOT IN ('Enum', 'FixedString')")) {
		names = append(names, strings.TrimSpace(line))
	}
	for seed := range 20 {
		columns, err := typemap.ParseStructure(text(t, fmt.Sprintf("SELECT generateRandomStructure(10, %d)", seed)))
		require.NoError(t, err)
		for _, c := range columns {
			names = append(names, c.Type.String())
		}
	}
	for _, name := range names {
		parsed, err := typemap.Parse(name)
		require.NoError(t, err)
		assert.Equal(t, text(t, "SELECT toTypeName(defaultValueOfTypeName($$"+name+"$$))"), parsed.String())
	}
}

func TestDialects(t *testing.T) {
	for _, name := range []string{"scalars", "sparse", "dynamic"} {
		want := file(golden(name+".native"), "Native")
		all := "SELECT * FROM " + want + " FORMAT "
		var structure string
		for line := range strings.Lines(text(t, "DESCRIBE "+want)) {
			fields := strings.Split(line, "\t")
			structure += fmt.Sprintf("`%s` %s,\n", fields[0], fields[1])
		}
		requireReads := func(data []byte, args ...string) {
			t.Helper()
			requireSameRows(t, want, file(convert(t, save(t, "in", data), "out.native", args...), "Native"))
		}
		for _, revision := range []string{"54405", "54454", "54473", "54480", "54488"} {
			requireReads(query(t, all+"Native", "client_protocol_version="+revision), "--revision", revision)
		}
		requireReads(query(t, all+"Native", "compress=1"), "--input-compression", "frames")
		requireReads(query(t, all+withTypes, "compress=1"), "--input-compression", "frames", "--input-format",
			withTypes)
		requireReads(query(t, all+withTypes, "output_format_binary_encode_types_in_binary_format=1"), "--input-format",
			withTypes, "--input-binary-types")

		for _, format := range []string{
			"RowBinary", "RowBinaryWithNames", "RowBinaryWithDefaults", "RowBinaryWithNamesAndTypesAndDefaults",
		} {
			ours := convert(t, golden(name+".native"), "out", "--output-format", format)
			requireSameRows(t, want, file(ours, format+", $$"+strings.TrimSuffix(structure, ",\n")+"$$"),
				"flatten_nested=0")
			if strings.Contains(format, "Names") {
				requireReads(load(t, ours), "--input-format", format, "--structure", structure)
				continue
			}
			// Without names in the file, a Nested in the structure would stand for one column for each part.
			unflattened := regexp.MustCompile("` Nested(.*),\n").ReplaceAllString(structure, "` Array(Tuple$1),\n")
			back := convert(t, ours, "back.native", "--input-format", format, "--structure", unflattened)
			requireSameRows(t, file(ours, format+", $$"+strings.TrimSuffix(unflattened, ",\n")+"$$"),
				file(back, "Native"))
		}
		requireSameRows(t, file(golden(name+".binary-types.native"), "Native"),
			file(convert(t, golden(name+".native"), "out.native", "--output-binary-types"), "Native"),
			"input_format_native_decode_types_in_binary_format=1")
	}
}

func TestCompressedDumps(t *testing.T) {
	const rows = "SELECT number, toString(number) AS s FROM numbers(200000)"
	for _, extension := range []string{"gz", "zst", "lz4", "xz", "bz2", "br"} {
		path := t.TempDir() + "/dump.native." + extension
		if extension == "bz2" { // this build of ClickHouse lacks it
			python(t, "evaluate", "import bz2",
				fmt.Sprintf("open('%s', 'wb').write(bz2.compress(open('%s', 'rb').read()))", path, dump(t, rows)))
		} else {
			query(t, "INSERT INTO FUNCTION "+file(path, "Native")+" "+rows)
		}
		requireSameRows(t, "("+rows+")", file(convert(t, path, "out.native"), "Native"))
		if extension != "bz2" && extension != "xz" {
			requireSameRows(t, "("+rows+")", file(convert(t, path, "out.native."+extension), "Native"))
		}
		whole := load(t, path)
		for _, size := range []int{len(whole) / 2, len(whole) - 1, len(whole) - 4} {
			_, _, err := tryCommand(save(t, "cut.native."+extension, whole[:size]), "-o", t.TempDir()+"/out.parquet")
			assert.Error(t, err, "%s cut to %d of %d bytes", extension, size, len(whole))
		}
	}
}

func TestEngineTakesOurFrames(t *testing.T) {
	const rows = "SELECT number AS n, toString(number) AS s FROM numbers(300000)"
	source := query(t, rows+" FORMAT Native")
	for _, method := range []native.Compression{native.Uncompressed, native.LZ4, native.Zstd} {
		r, err := native.NewBytesReader(source)
		require.NoError(t, err)
		var body bytes.Buffer
		w, err := native.NewWriter(&body, r.Schema(), native.WithFrames(method))
		require.NoError(t, err)
		for batch, err := range r.All() {
			require.NoError(t, err)
			require.NoError(t, w.Write(batch))
		}
		require.NoError(t, w.Close())
		query(t, "CREATE OR REPLACE TABLE frames (n UInt64, s String) ENGINE = MergeTree ORDER BY n")
		query(t, body.String(), "query=INSERT INTO frames FORMAT Native", "decompress=1")
		requireSameRows(t, "("+rows+")", "(SELECT * FROM frames ORDER BY n)")
		requireSameRows(t, "("+rows+")",
			file(convert(t, save(t, "in", body.Bytes()), "out.native", "--input-compression", "frames"), "Native"))
	}
}

func TestWideVariantAndDynamic(t *testing.T) {
	var members, values []string
	for i := 1; i <= 300; i++ {
		members = append(members, fmt.Sprintf("FixedString(%d)", i))
		values = append(values, fmt.Sprintf("toFixedString('x', %d)::Dynamic", i))
	}
	all := "[" + strings.Join(values, ", ") + ", NULL]"
	requireRoundTrips(t, dump(t, "SELECT arrayJoin("+all+") AS d"))
	flattened := dump(t, "SELECT arrayJoin("+all+") AS d",
		"output_format_native_use_flattened_dynamic_and_json_serialization=1")
	requireSameRows(t, "(SELECT arrayJoin("+all+") AS d)", file(convert(t, flattened, "out.native"), "Native"))
	for _, n := range []int{126, 127, 255} {
		source := dump(t, fmt.Sprintf("SELECT CAST(arrayJoin([%s, NULL]), 'Variant(%s)') AS v",
			strings.Join(values[:n], ", "), strings.Join(members[:n], ", ")))
		for _, name := range []string{"via.arrows", "via.parquet"} {
			requireSameRows(t, file(source, "Native"),
				file(convert(t, convert(t, source, name), "back.native"), "Native"))
		}
	}
}

func TestAggregateStates(t *testing.T) {
	arguments := []string{
		"toUInt8(n)", "toInt64(n)", "toInt128(n)", "toUInt256(n)", "toFloat32(n)", "toFloat64(n)", "toBFloat16(n)", "toBool(n % 2)",
		"toDecimal32(n, 2)", "toDecimal64(n, 2)", "toDecimal128(n, 2)", "toDecimal256(n, 2)", "toDate(n)", "toDate32(n)", "toDateTime(n)", "toDateTime64(n, 3)",
		"toString(n)", "toFixedString(toString(n), 3)", "toLowCardinality(toString(n))", "reinterpretAsUUID(n)", "toIPv4(n)", "toIPv6(toIPv4(n))",
		"(n % 2)::Enum8('a' = 0, 'b' = 1)", "[n]", "(n, 'x')", "n::Time", "toIntervalDay(n)",
	}
	supported := 0
	for _, function := range strings.Fields("count sum avg min max any anyLast argMax argMin sumWithOverflow " +
		"groupBitOr groupBitAnd groupBitXor uniq uniqExact groupArray groupUniqArray") {
		var columns []string
		for _, argument := range arguments {
			second := map[string]string{"argMax": ", toString(n)", "argMin": ", nullIf(n, 4)"}[function]
			for _, state := range []string{
				function + "State(" + argument + second + ")",
				function + "State(if(n < 5, NULL, " + argument + ")" + second + ")",
				function + "IfState(" + argument + second + ", n > 3)",
				function + "IfState(if(n < 5, NULL, " + argument + ")" + second + ", n != 7)",
				function + "IfState(" + argument + second + ", nullIf(n, 1) > 3)",
				function + "OrNullState(" + argument + second + ")",
				function + "OrNullState(if(n < 5, NULL, " + argument + ")" + second + ")",
			} {
				name, err := server.Query("SELECT toTypeName("+state+") FROM (SELECT number AS n FROM numbers(1))",
					parameters())
				if err != nil || !bytes.HasPrefix(name, []byte("AggregateFunction")) {
					continue // ClickHouse has no such function
				}
				empty := append([]byte{1, 0, 1, 'c', byte(len(name) - 1)}, name[:len(name)-1]...)
				if _, err := native.NewBytesReader(empty); err != nil {
					assert.ErrorContains(t, err, "finalizeAggregation")
					continue
				}
				columns = append(columns, state)
			}
		}
		require.NotEmpty(t, columns, function)
		supported += len(columns)
		from := " FROM (SELECT number AS n FROM numbers(9)) GROUP BY intDiv(n, 3) AS g ORDER BY g"
		source := dump(t, "SELECT "+strings.Join(columns, ", ")+from)
		parquet := t.TempDir() + "/via.parquet"
		if _, stderr, err := tryCommand(source, "-o", parquet); err != nil {
			for _, state := range columns { // one wrong size shifts all that follow
				_, stderr, err := tryCommand(dump(t, "SELECT "+state+", 1"+from), "-o", "-")
				assert.NoError(t, err, "%s: %.200s", state, stderr)
			}
			assert.Fail(t, function, stderr)
			continue
		}
		assert.Equal(t, load(t, source), load(t, convert(t, parquet, "back.native")), function)
	}
	assert.Greater(t, supported, 1500)

	back := convert(t, convert(t, dump(t, "SELECT avgState(number) AS a, uniqExactState(toString(number % 7)) AS u "+
		"FROM numbers(100) GROUP BY number % 3"), "via.parquet"), "back.rowbinary")
	assert.Equal(t, "49.5\t7", text(t, "SELECT avgMerge(a), uniqExactMerge(u) FROM "+file(back, withTypes)))
}

func TestJSONIsInferredAsTheEngineDoes(t *testing.T) {
	var documents []string
	for _, value := range []string{
		`1`, `-1`, `1.0`, `1e3`, `18446744073709551615`, `true`, `"x"`, `"12"`, `"é\u0000\"\\"`, `null`, `{}`, `{"b":{"c":1},"d":2}`,
		`"2020-01-01"`, `"2020/1/1"`, `"1960-01-01"`, `"2200-01-01"`, `"2020-01-01 01:02"`, `"2020-01-01T01:02:03Z"`, `"2020-01-01T01:02:03.5+03:00"`, `"2290-01-01 01:02:03"`,
		`[]`, `[null]`, `[[]]`, `[1,2.5]`, `[1,"x"]`, `[true,false]`, `[1,18446744073709551615]`, `[-1,18446744073709551615]`, `[[1],[2.5]]`, `[[1],["x"]]`,
		`[[1,"x"],[2]]`, `[[1],2]`, `["2020-01-01","x"]`, `["2020-01-01","2020-01-01 01:02:03"]`, `[{}]`, `[{"b":1},null]`, `[{"b":1},1]`, `[[{"b":[{"c":1}]}]]`,
	} {
		documents = append(documents, `{"a":`+value+`, "t": 5, "skip": {"x": 1}, "re1": 1}`)
	}
	const target = "JSON(t UInt8, absent String, SKIP skip, SKIP REGEXP '^re')"
	lines := save(t, "documents", []byte(strings.Join(documents, "\n")))
	texts := file(lines, "LineAsString, 'j String'")
	inspect := func(from string) string {
		return "(SELECT j, j.a, dynamicType(j.a), JSONAllPathsWithTypes(j) FROM " + from + ")"
	}
	// A row to a block, since ClickHouse prefers the types that a block has already.
	want := inspect(file(dump(t, "SELECT * FROM "+file(lines, "JSONAsObject, $$j "+target+"$$"), "max_block_size=1",
		"input_format_parallel_parsing=0"), "Native"))
	arrow := convert(t, dump(t, "SELECT * FROM "+texts, "max_block_size=1"), "texts.arrows")
	requireSameRows(t, want, inspect(file(convert(t, arrow, "out.native", "--structure", "j "+target), "Native")))
	requireSameRows(t, want, inspect(file(convert(t, arrow, "out.rowbinary", "--structure", "j "+target), withTypes)))
	requireSameRows(t, want, inspect(file(convert(t, arrow, "out.native", "--structure", "j "+target,
		"--output-json-as-string"), "Native")))
	requireSameRows(t, want, inspect(file(convert(t, arrow, "out.rowbinary", "--structure", "j "+target,
		"--output-json-as-string"), withTypes)),
		"input_format_binary_read_json_as_string=1", "max_block_size=1")
}

func TestJSONKeepsFloatsAndSharedPaths(t *testing.T) {
	source := dump(t, `SELECT CAST(concat('{"a":1.0,"t":"nan","k', toString(number), '":', toString(number), '}'), 'JSON(max_dynamic_paths=2, t Float64)') AS j FROM numbers(100)`)
	back := convert(t, convert(t, source, "via.parquet"), "back.native")
	query(t, "CREATE OR REPLACE TABLE documents (j JSON(max_dynamic_paths=2, t Float64)) ENGINE = MergeTree "+
		"ORDER BY ()")
	_, err := server.Query("INSERT INTO documents FORMAT Native\n"+string(load(t, back)), nil)
	require.NoError(t, err)
	assert.Equal(t, "Float64\t100\t77",
		text(t, "SELECT any(dynamicType(j.a)), countIf(isNaN(j.t)), sum(j.k77.:Int64) FROM documents"))
}

func TestBlockOverTwoGiB(t *testing.T) {
	source := t.TempDir() + "/large.native.zst"
	query(t, "INSERT INTO FUNCTION "+file(source, "Native")+
		" SELECT number AS n, [concat(toString(number), repeat('x', 1000000))] AS s FROM numbers(2200)")
	parquet := convert(t, source, "out.parquet")
	assert.Equal(t, "2200\t2200", text(t, "SELECT count(), countIf(startsWith(s[1], concat(toString(n), 'x')) AND "+
		"length(s[1]) > 1000000) FROM "+file(parquet, "Parquet")))
}
