package main

import (
	"log"
	"slices"
	"sync"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/apache/arrow-adbc/go/adbc"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/chadbc"
	"github.com/ch-arrow/charrow/client"
)

// route is one protocol, with each way to use it.
type route struct {
	name   string
	client *client.Client
	adbc   adbc.Connection
	peer   clickhouse.Conn
}

const callers = 64

func newRoute(name, scheme, address string, protocol clickhouse.Protocol) route {
	db := must(chadbc.NewDriver(nil).NewDatabase(map[string]string{adbc.OptionKeyURI: scheme + address}))
	peer := &clickhouse.Options{Addr: []string{address}, Protocol: protocol}
	peer.MaxOpenConns, peer.MaxIdleConns = callers, callers
	return route{name, must(client.New(scheme + address)), must(db.Open(background)), must(clickhouse.Open(peer))}
}

// serviceSuite times what a long-running program does.
func serviceSuite() {
	routes := []route{
		newRoute("TCP", "clickhouse://", server.TCP, clickhouse.Native),
		newRoute("HTTP", "http://", server.HTTP, clickhouse.HTTP),
	}
	list := tables("numbers", "strings", "logs")
	driverTable(routes, list)
	inserterTable(routes, list)
	if selected("concurrent") {
		concurrentTable(routes)
	}
}

func (r route) adbcQueries(query string) contender {
	return timed(func() {
		statement := must(r.adbc.NewStatement())
		defer statement.Close()
		check(statement.SetSqlQuery(query))
		result, _, err := statement.ExecuteQuery(background)
		drain(must(result, err))
	})
}

func driverTable(routes []route, list []workload) {
	t := newTable("The ADBC driver beside `client`, ms",
		"query, `client`", "driver", "vs.", "insert, `client`", "driver", "vs.")
	for _, w := range list {
		w.inMemory()
		sql("CREATE OR REPLACE TABLE sink AS loaded ENGINE = Null")
		batches := loadBatches(w.bytes("Native"))
		rows := func() array.RecordReader { return must(array.NewRecordReader(batches[0].Schema(), batches)) }
		for _, r := range routes {
			ms := race(queries(r.client, selectAll), r.adbcQueries(selectAll))
			inserts := race(
				timed(func() { must(r.client.Insert(background, "sink", rows())) }),
				timed(func() {
					const mode = adbc.OptionValueIngestModeAppend
					must(adbc.IngestStream(background, r.adbc, rows(), "sink", mode, adbc.IngestStreamOptions{}))
				}))
			t.row(w.name+", "+r.name, ms[0], ms[1], ratio(ms[0]/ms[1]), inserts[0], inserts[1], ratio(inserts[0]/inserts[1]))
		}
	}
	t.mean()
}

const (
	pushRows   = 1000
	pushedRows = 200 * pushRows
)

// inserterTable feeds both sides 1,000 rows at a time, ready in their own form. clickhouse-go
// sends each as a batch, or appends them all to one.
func inserterTable(routes []route, list []workload) {
	t := newTable("200 pushes of 1,000 rows into a Null table, ms",
		"clickhouse-go, a batch each", "one batch", "`Inserter`", "vs. a batch each", "vs. one batch")
	for _, w := range list {
		sql("CREATE OR REPLACE TABLE loaded ENGINE = Memory AS SELECT * FROM " + w.table("Native") + " LIMIT 200000")
		sql("CREATE OR REPLACE TABLE sink AS loaded ENGINE = Null")
		rows := goRows(routes[0].peer)
		batches := loadBatches(sql(selectAll + " FORMAT Native SETTINGS max_block_size = 1000000"))
		for _, r := range routes {
			ms := race(r.peerPushes(rows, pushRows), r.peerPushes(rows, pushedRows), r.pushes(cutInto(batches, pushRows)))
			t.row(w.name+", "+r.name, ms[0], ms[1], ms[2], ratio(ms[0]/ms[2]), ratio(ms[1]/ms[2]))
		}
	}
	t.mean()
}

func cutInto(batches []arrow.RecordBatch, rows int64) (pieces []arrow.RecordBatch) {
	for _, batch := range batches {
		for start := int64(0); start < batch.NumRows(); start += rows {
			pieces = append(pieces, batch.NewSlice(start, min(start+rows, batch.NumRows())))
		}
	}
	return pieces
}

func (r route) pushes(batches []arrow.RecordBatch) contender {
	return timed(func() {
		inserter := must(r.client.NewInserter(background, "sink"))
		for _, batch := range batches {
			check(inserter.Write(background, batch))
		}
		check(inserter.Close(background))
		if inserter.Acknowledged() != pushedRows {
			log.Panicf("%d rows were acknowledged", inserter.Acknowledged())
		}
	})
}

// peerPushes turns off the server's queue for small inserts, whose wait would be most of the time.
func (r route) peerPushes(rows [][]any, rowsPerBatch int) contender {
	ctx := clickhouse.Context(background, clickhouse.WithSettings(clickhouse.Settings{"async_insert": 0}))
	return timed(func() {
		for some := range slices.Chunk(rows, rowsPerBatch) {
			batch := must(r.peer.PrepareBatch(ctx, "INSERT INTO sink"))
			for _, row := range some {
				check(batch.Append(row...))
			}
			check(batch.Send())
		}
	})
}

func concurrentTable(routes []route) {
	const query, each = "SELECT number, toString(number) FROM numbers(10)", 15
	together := func(once contender) contender {
		return timed(func() {
			var group sync.WaitGroup
			for range callers {
				group.Go(func() {
					for range each {
						once()
					}
				})
			}
			group.Wait()
		})
	}
	t := newTable("64 callers, each with 15 queries of ten rows, ms", "clickhouse-go", "`client`", "vs.")
	for _, r := range routes {
		scans := timed(func() { scanRows(r.peer, query, func([]any) func() { return func() {} }) })
		ms := race(together(scans), together(queries(r.client, query)))
		t.row(r.name, ms[0], ms[1], ratio(ms[0]/ms[1]))
	}
}
