package main

import (
	"fmt"
	"os"
	"time"
)

// events is a query with two blanks: what the day comes from, and the number of rows.
const events = "SELECT number AS id, toDate('2024-01-01') + %s %% 30 AS day, toUInt32(cityHash64(number) %% 100000) AS user, " +
	"cityHash64(number, 1) %% 10000 / 100 AS amount, concat('/page/', toString(cityHash64(number, 2) %% 5000)) AS path FROM numbers(%d)"

// eventOrders are the two ways in which the days come.
var eventOrders = [][2]string{{"days in order", "intDiv(number, 333334)"}, {"days mixed", "cityHash64(number, 3)"}}

func datasetSuite() {
	dir := output("dataset") + "/"
	defer os.RemoveAll(dir)

	t := newTable("A MergeTree table to a dataset", "ms", "million rows a second", "peak memory, MB")
	for _, n := range []int{10e6, 100e6} {
		sql("CREATE OR REPLACE TABLE big ENGINE = MergeTree ORDER BY id AS " + fmt.Sprintf(events, "number", n))
		sql("SYSTEM STOP MERGES big")
		args := []string{"--url", "clickhouse://" + server.TCP, "--table", "big", "--file-size", "128MB"}
		ms := race(ch2parquet(dir, args...))
		t.row(fmt.Sprintf("%d million rows", n/1e6), ms[0], float64(n)/ms[0]/1000, peakMemory(dir, args...))
	}
	sql("DROP TABLE big")

	t = newTable("10 million rows into 30 days, ms", "one file", "partitioned", "cost", "ClickHouse's `PARTITION BY`", "vs.", "peak memory, MB")
	for _, order := range eventOrders {
		w := workload{query: fmt.Sprintf(events, order[1], int(10e6))}
		args := []string{w.file("Native"), "--partition-by", "day"}
		ms := race(ch2parquet(ours, w.file("Native")), ch2parquet(dir, args...), fresh(dir, func() time.Duration {
			return clickHouseRuns("INSERT INTO FUNCTION file('" + dir + "{_partition_id}.parquet', Parquet) PARTITION BY day SELECT * FROM " + w.table("Native"))
		}))
		t.row(order[0], ms[0], ms[1], ratio(ms[1]/ms[0]), ms[2], ratio(ms[2]/ms[1]), peakMemory(dir, args...))
	}
}
