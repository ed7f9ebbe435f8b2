// Command pipeline streams a query through a filter into a new table, one batch at a time.
//
//	go run ./examples/pipeline clickhouse://localhost:9000
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"

	"github.com/ch-arrow/charrow/client"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: pipeline URL")
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string) error {
	c, err := client.New(url)
	if err != nil {
		return err
	}
	defer c.Close()
	const create = "CREATE TABLE slow_requests (day Date, millis UInt16) ENGINE = MergeTree ORDER BY day"
	if err := c.Exec(ctx, create); err != nil {
		return err
	}

	requests, err := c.Query(ctx,
		"SELECT toDate('2025-03-01') + number % 7 AS day, toInt64(number % 1000) AS millis FROM numbers({n:UInt64})",
		client.WithParameter("n", "200000"))
	if err != nil {
		return err
	}
	defer requests.Release()
	slow := array.ReaderFromIter(requests.Schema(), func(yield func(arrow.RecordBatch, error) bool) {
		for batch, err := range requests.All() {
			if err == nil {
				batch, err = slowerThan(ctx, batch, 900)
			}
			if !yield(batch, err) { // the reader releases it
				return
			}
		}
	})
	defer slow.Release()

	// The insert casts Int64 to the table's UInt16, and fails if a value does not fit.
	rows, err := c.Insert(ctx, "slow_requests", slow)
	if err == nil {
		fmt.Println("inserted", rows, "rows")
	}
	return err
}

func slowerThan(ctx context.Context, batch arrow.RecordBatch, millis int64) (arrow.RecordBatch, error) {
	slow, err := compute.CallFunction(ctx, "greater", nil,
		compute.NewDatumWithoutOwning(batch.Column(1)), compute.NewDatum(millis))
	if err != nil {
		return nil, err
	}
	defer slow.Release()
	mask := slow.(*compute.ArrayDatum).MakeArray()
	defer mask.Release()
	return compute.FilterRecordBatch(ctx, batch, mask, compute.DefaultFilterOptions())
}
