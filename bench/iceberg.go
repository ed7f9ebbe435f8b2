package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

func ch2iceberg(catalog string, args ...string) contender {
	args = append(args, "--catalog", catalog, "--iceberg-table", "db.t")
	return timed(func() { command(filepath.Join(dataDir, "ch2iceberg"), args...) })
}

// clickHouseInsertsIntoIceberg has the server write the table "big" into a new Iceberg table.
func clickHouseInsertsIntoIceberg(partitionBy string) contender {
	dir := filepath.Join(server.Dir, "iceberg") + "/" // it writes nowhere else
	return func() time.Duration {
		sql("DROP TABLE IF EXISTS lake SYNC")
		check(os.RemoveAll(dir))
		columns := sql("SELECT arrayStringConcat(groupArray(backQuote || name || backQuote || ' ' || type), ', ') " +
			"FROM (SELECT char(96) AS backQuote, name, type FROM system.columns WHERE table = 'big') FORMAT TSVRaw")
		sql(fmt.Sprintf("CREATE TABLE lake (%s) ENGINE = IcebergLocal('%s', Parquet) %s", columns, dir, partitionBy))
		return inServer("INSERT INTO lake SELECT * FROM big SETTINGS allow_insert_into_iceberg = 1")()
	}
}

func icebergSuite() {
	dataset, catalog, theirs := output("dataset")+"/", output("catalog"), output("warehouse")
	type job struct{ name, source, column string }
	jobs := []job{{"10 million events", fmt.Sprintf("("+events+")", eventOrders[0][1], int(10e6)), ""}}
	jobs = append(jobs, job{"the same, by day", jobs[0].source, "day"})
	for _, w := range tables(slices.Concat([]string{"lineitem", "strings"}, heldOut)...) {
		jobs = append(jobs, job{w.name, w.table("Native"), ""})
	}
	t := newTable("A table to Iceberg, ms", "a dataset", "ch2iceberg", "cost", "pyiceberg, from memory", "vs.",
		"ClickHouse's INSERT", "vs.", "`verify`", "`load`", "`ch2parquet load`")
	for _, j := range jobs {
		if !selected(j.name) {
			continue
		}
		from := []string{"--url", "clickhouse://" + server.TCP, "--table", "big"}
		args, clause := from, ""
		if j.column != "" {
			args, clause = append(slices.Clip(from), "--partition-by", j.column), "PARTITION BY "+j.column
		}
		sql("CREATE OR REPLACE TABLE big ENGINE = MergeTree " + clause + " ORDER BY () AS SELECT * FROM " + j.source)
		sql("OPTIMIZE TABLE big FINAL")
		sql("CREATE OR REPLACE TABLE nowhere AS big ENGINE = Null")
		into := []string{"load", "--url", "clickhouse://" + server.TCP, "--table", "nowhere"}
		ms := race(
			ch2parquet(dataset, args...),
			fresh(catalog, ch2iceberg(catalog, append([]string{"sync"}, args...)...)),
			fresh(theirs, frames(append([]string{"append", catalog + "/db/t", theirs}, strings.Fields(j.column)...)...)),
			orNil(clickHouseInsertsIntoIceberg(clause)),
			ch2iceberg(catalog, append([]string{"verify"}, from...)...),
			ch2iceberg(catalog, into...),
			timed(func() { command(binary, append(into, dataset)...) }),
		)
		t.row(j.name, ms[0], ms[1], ratio(ms[1]/ms[0]), ms[2], ratio(ms[2]/ms[1]), ms[3], ratio(ms[3]/ms[1]),
			ms[4], ms[5], ms[6])
	}
	t.mean()
	sql("DROP TABLE big")
}
