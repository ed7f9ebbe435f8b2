// Command clickhousego reads and writes Arrow batches over a connection of clickhouse-go,
// for a program that already has one. That driver passes raw formats only over HTTP.
//
//	go run . http://localhost:8123
//
// It fills a table that exists: copied (n UInt64, at DateTime('Asia/Tokyo')).
package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/rowbinary"
	"github.com/ch-arrow/charrow/typemap"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: clickhousego URL")
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string) error {
	options, err := clickhouse.ParseDSN(url)
	if err != nil {
		return err
	}
	conn, err := clickhouse.Open(options)
	if err != nil {
		return err
	}
	defer conn.Close()

	// This format always has a header, so even an empty result has its schema, with its time zones.
	body, err := conn.QueryFormat(ctx, string(rowbinary.NamesAndTypes),
		"SELECT number AS n, toDateTime(number, 'Asia/Tokyo') AS at FROM numbers(100000)")
	if err != nil {
		return err
	}
	defer body.Close()
	batches, err := rowbinary.NewReader(body)
	if err != nil {
		return err
	}
	defer batches.Release()

	rows, err := insert(ctx, conn, batches)
	if err == nil {
		fmt.Println("copied", rows, "rows")
	}
	return err
}

func insert(ctx context.Context, conn clickhouse.Conn, batches array.RecordReader) (rows int64, _ error) {
	blocks, pipe := io.Pipe()
	written := make(chan error, 1)
	go func() {
		var err error
		rows, err = write(pipe, batches)
		pipe.CloseWithError(err) // an error cuts the request off, so the server does not take it for the end
		written <- err
	}()
	err := conn.InsertFormat(ctx, "Native", "INSERT INTO copied", blocks)
	blocks.Close()
	err = cmp.Or(err, <-written)
	return rows, err
}

func write(dst io.Writer, batches array.RecordReader) (rows int64, _ error) {
	// With the table's types the writer checks each value. The server's own casts would wrap or cut it silently.
	columns, err := typemap.ParseStructure("n UInt64, at DateTime('Asia/Tokyo')")
	if err != nil {
		return 0, err
	}
	w, err := native.NewWriter(dst, batches.Schema(), native.WithStructure(columns))
	if err != nil {
		return 0, err
	}
	for batches.Next() {
		if err := w.Write(batches.RecordBatch()); err != nil {
			return 0, err
		}
		rows += batches.RecordBatch().NumRows()
	}
	return rows, cmp.Or(batches.Err(), w.Close())
}
