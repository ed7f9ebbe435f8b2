//go:build duckdb_arrow

// Command duckdb queries a Native dump in DuckDB, which gets the batches through Arrow's C Data interface.
// It needs cgo, and so is a module of its own.
//
//	go run -C examples/duckdb -tags duckdb_arrow . ../../testdata/sample.native
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/apache/arrow-go/v18/arrow/memory/mallocator"
	"github.com/duckdb/duckdb-go/v2"

	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/typemap"
)

// A registered stream must be read whole: DuckDB's C API takes it to have only the columns that a query uses.
const query = `CREATE TABLE events AS FROM stream;
	SELECT action, count(*), coalesce(sum(price), 0)::DOUBLE, count(item.String)
	FROM events GROUP BY action ORDER BY action`

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: duckdb DUMP.native")
	}
	// DuckDB keeps pointers to the batches, which C may not do with Go's memory.
	mem := mallocator.NewMallocator()
	if err := run(context.Background(), os.Args[1], mem); err != nil {
		log.Fatal(err)
	}
	fmt.Println("bytes not freed:", mem.AllocatedBytes())
}

func run(ctx context.Context, path string, mem *mallocator.Mallocator) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	// DuckDB does not take dense unions.
	asStruct := typemap.Override{Name: "Variant", Form: "struct"}
	events, err := native.NewReader(file, native.WithAllocator(mem), native.WithOverrides(asStruct))
	if err != nil {
		return err
	}
	defer events.Release()

	connector, err := duckdb.NewConnector("", nil)
	if err != nil {
		return err
	}
	defer connector.Close()
	conn, err := connector.Connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	db, err := duckdb.NewArrowFromConn(conn)
	if err != nil {
		return err
	}
	release, err := db.RegisterView(events, "stream")
	if err != nil {
		return err
	}
	defer release()

	result, err := db.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer result.Release()
	for result.Next() {
		batch := result.RecordBatch()
		for row := range int(batch.NumRows()) {
			fmt.Println(batch.Column(0).ValueStr(row), batch.Column(1).ValueStr(row),
				batch.Column(2).ValueStr(row), batch.Column(3).ValueStr(row))
		}
	}
	return result.Err()
}
