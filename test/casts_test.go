//go:build integration

package test

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/arrowconv"
	"github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/rowbinary"
	"github.com/ch-arrow/charrow/typemap"
)

// Each value is dumped in Lima, read in every form that it has, and cast for a server in Shanghai.
func TestCastsAreTheEngines(t *testing.T) {
	const server = "Asia/Shanghai"
	for _, c := range []struct {
		value, target string
		engine        string // its way to the result, if that is not a CAST
	}{
		{value: "'2024-03-05 12:00:00'", target: "DateTime"},
		{value: "'2024-10-27 02:30:00'", target: "DateTime('Europe/Berlin')"},
		{value: "[toLowCardinality('2024-03-05 12:00:00.5')]", target: "Array(Nullable(DateTime64(3)))"},
		{value: "toDate('2024-03-05')", target: "DateTime"},
		{value: "toDate('2024-03-05')", target: "String"},
		{value: "toDate32('1960-03-05')", target: "DateTime64(3, 'Asia/Kolkata')"},
		{value: "toDate('2018-11-04')", target: "DateTime('America/Sao_Paulo')"},
		{value: "toNullable(toDateTime('2024-03-05', 'Asia/Tokyo'))", target: "Nullable(Date)"},
		{value: "toDateTime64('2024-03-05 01:02:03', 3, 'Asia/Tokyo')", target: "DateTime"},
		{value: "toDateTime64('2024-03-05 01:02:03', 3, 'Asia/Tokyo')", target: "String"},
		{"CAST('b' AS Enum8('a' = 1, 'b' = 2))", "Enum16('b' = 1)", "CAST(toString(c) AS Enum16('b' = 1))"},
		{value: "CAST('7' AS Enum8('7' = 1))", target: "Int64"},
		{value: "toDecimal128('-1.25', 2)", target: "Decimal(50, 5)"},
		{value: "toDecimal128('-1.25', 2)", target: "Float32"},
		{value: "toInt128(-7)", target: "Int256"},
		{value: "toIPv4('1.2.3.4')", target: "IPv6"},
		{value: "toUUID('61f0c404-5cb3-11e7-907b-a6006ad3dba0')", target: "String"},
		{value: "1 / 3", target: "Float32"},
		{value: "[2, 0.1, 1e21, 1e20, 1e-7, 1e-6, -inf, nan]", target: "Array(String)"},
		{value: "toInt64(1700000000)", target: "DateTime"},
		{value: "toInt64(1700000000)", target: "DateTime64(3)"},
		{value: "toInt32(19000)", target: "Date"},
		{value: "'20240305'", target: "Date"},
		{value: "'2024/03/05'", target: "Date32"},
		{"'Tue, 5 Mar 2024 9:30 pm'", "DateTime", "parseDateTimeBestEffort(c)"},
		{"'20240305213000'", "DateTime", "parseDateTimeBestEffort(c)"},
		{`'{"k": [1, 2]}'`, "Map(String, Array(Int8))", "JSONExtract(c, 'Map(String, Array(Int8))')"},
	} {
		source := "SELECT " + c.value + " AS c"
		if c.engine == "" {
			c.engine = "CAST(c AS " + c.target + ")"
		}
		sql := fmt.Sprintf("SELECT %s FROM (%s) FORMAT RowBinary", c.engine, source)
		want := query(t, sql, "session_timezone="+server)
		block := query(t, source+" FORMAT Native")
		for _, form := range []string{"", "integer", "bytes", "text", "plain"} {
			options := []native.Option{native.WithTimeZone("America/Lima")}
			if form != "" {
				options = append(options, native.WithOverrides(typemap.Override{Name: "c", Form: form}))
			}
			src, err := native.NewBytesReader(block, options...)
			if err != nil {
				require.ErrorContains(t, err, "has no such form")
				continue
			}
			r, err := arrowconv.Recast(src, testkit.Structure(t, "c "+c.target), typemap.Mapping{Zone: server}, nil)
			batches, err := testkit.Collect(t, r, err)
			src.Release()
			require.NoError(t, err, "%s (%s) as %s", c.value, form, c.target)
			assert.Equal(t, hex.EncodeToString(want), hex.EncodeToString(plainRows(t, batches[0])),
				"%s (%s) as %s", c.value, form, c.target)
		}
	}
}

func plainRows(t *testing.T, batch arrow.RecordBatch) []byte {
	t.Helper()
	var out bytes.Buffer
	w, err := rowbinary.NewWriter(&out, batch.Schema(), rowbinary.WithFormat(rowbinary.Plain))
	require.NoError(t, testkit.WriteAll(w, err, batch))
	return out.Bytes()
}

func TestJSONInADynamicTravelsAsText(t *testing.T) {
	source := dump(t, `SELECT arrayJoin(['{"a":1}'::JSON::Dynamic, ['{"b":"x"}'::JSON]::Dynamic, 7::Dynamic]) AS d`)
	for name, format := range map[string]string{"out.native": "Native", "out.bin": withTypes} {
		written := convert(t, source, name, "--output-format", format, "--output-json-as-string")
		assert.Contains(t, string(load(t, written)), `{"b":"x"}`)
		requireSameRows(t, file(source, "Native"), file(written, format), "input_format_binary_read_json_as_string=1")
	}
}
