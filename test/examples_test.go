//go:build integration

package test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ch-arrow/charrow/internal/engine"
)

func TestExamples(t *testing.T) {
	t.Parallel()
	sample := golden("sample.native")
	example := func(name string, args ...string) string {
		return runIn(t, engine.Root("examples", name), nil,
			append([]string{"go", "run", "-tags", "duckdb_arrow", "."}, args...)...)
	}
	assert.Equal(t, text(t, "SELECT concat('total price: ', toString(sum(price))) FROM "+file(sample, "Native")),
		example("aggregate", sample))

	assert.Equal(t, text(t, `SELECT concatWithSeparator(' ', toString(action) AS a, toString(count()), toString(ifNull(sum(price), 0)), toString(count(item.String)))
		FROM `+file(sample, "Native")+" GROUP BY action ORDER BY a")+"\nbytes not freed: 0", example("duckdb", sample))

	mapped := dump(t, "SELECT number AS n, repeat('text', 9) AS s, toDecimal64(n, 2) AS d, [n] AS a FROM numbers(1000)")
	assert.Equal(t, "n is in the file: true\ns is in the file: true\nd is in the file: true\na is in the file: false",
		example("mapped", mapped))

	query(t, "CREATE OR REPLACE TABLE copied (n UInt64, at DateTime('Asia/Tokyo')) ENGINE = Memory")
	assert.Equal(t, "copied 100000 rows", example("clickhousego", "http://"+server.HTTP))
	assert.Equal(t, "100000\t4999950000\t1970-01-01 09:00:00", text(t, "SELECT count(), sum(n), min(at) FROM copied"))

	assert.Equal(t, "inserted 19800 rows", example("pipeline", "clickhouse://"+server.TCP))
	assert.Equal(t, "19800\t901\t999\t2025-03-07",
		text(t, "SELECT count(), min(millis), max(millis), max(day) FROM slow_requests"))
}
