package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/native"
)

func ExampleClient_Query() {
	c, err := client.New("clickhouse://localhost:9000/db", client.WithPassword(os.Getenv("CLICKHOUSE_PASSWORD")))
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	result, err := c.Query(context.Background(), "SELECT * FROM events WHERE day = {day:Date}",
		client.WithParameter("day", "2025-03-01"))
	if err != nil {
		log.Panic(err)
	}
	defer result.Release()
	for batch, err := range result.All() {
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(batch.NumRows(), "rows")
	}
}

func ExampleClient_Insert() {
	c, err := client.New("https://localhost:8443/db")
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	src, err := native.NewReader(os.Stdin) // or any other array.RecordReader
	if err != nil {
		log.Panic(err)
	}
	defer src.Release()
	rows, err := c.Insert(context.Background(), "events", src)
	if failed, ok := errors.AsType[*client.InsertError](err); ok {
		log.Panicf("up to %d rows may be in the table: %v", failed.RowsSent, failed.Err)
	} else if err != nil {
		log.Panic(err)
	}
	fmt.Println(rows, "rows")
}

func ExampleClient_NewSession() {
	ctx := context.Background()
	c, err := client.New("clickhouse://a:9000,b:9000/db")
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	session, err := c.NewSession(ctx)
	if err != nil {
		log.Panic(err)
	}
	defer session.Close()
	for _, sql := range []string{
		"CREATE TEMPORARY TABLE recent AS SELECT * FROM events WHERE day = today()",
		"INSERT INTO totals SELECT count() FROM recent",
	} {
		if err := session.Exec(ctx, sql); err != nil {
			log.Panic(err)
		}
	}
}

func ExampleClient_NewInserter() {
	ctx := context.Background()
	c, err := client.New("clickhouse://localhost:9000/db")
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	in, err := c.NewInserter(ctx, "events", client.WithFlushInterval(5*time.Second))
	if err != nil {
		log.Panic(err)
	}
	var arriving chan arrow.RecordBatch // from a queue, say
	for batch := range arriving {
		if err := in.Write(ctx, batch); err != nil {
			log.Print(err)
			break
		}
		batch.Release()
	}
	err = in.Close(ctx)
	fmt.Println(in.Acknowledged(), "rows are stored", err)
}
