// Command flight serves the results of queries over Arrow Flight, batch by batch as ClickHouse sends them.
//
//	go run . clickhouse://localhost:9000 127.0.0.1:8815
//
// A ticket is a query, which runs under the URL's login: give it one that can only read. From Python:
//
//	pyarrow.flight.connect("grpc://127.0.0.1:8815").do_get(pyarrow.flight.Ticket(b"SELECT 1")).read_all()
//
// With a query as its third argument, it fetches that from itself, counts the rows, and ends.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/typemap"
)

func main() {
	if len(os.Args) != 3 && len(os.Args) != 4 {
		log.Fatal("usage: flight URL ADDRESS [QUERY]")
	}
	if err := run(os.Args[1], os.Args[2], os.Args[3:]); err != nil {
		log.Fatal(err)
	}
}

func run(url, address string, queries []string) error {
	// arrow-go's IPC writer skips a dictionary that is nearly equal to the last one, so send plain values.
	c, err := client.New(url, client.WithNative(
		native.WithOverrides(typemap.Override{Name: "type:LowCardinality", Form: "plain"},
			typemap.Override{Name: "type:Enum", Form: "plain"}),
		native.WithBatchSize(65536, 2<<20), // gRPC's clients take messages of 4 MiB by default
	))
	if err != nil {
		return err
	}
	defer c.Close()

	server := flight.NewServerWithMiddleware(nil)
	server.RegisterFlightService(&service{clickhouse: c})
	if err := server.Init(address); err != nil {
		return err
	}
	if len(queries) == 0 {
		server.SetShutdownOnSignals(os.Interrupt)
		return server.Serve()
	}
	go func() { _ = server.Serve() }() // fetch would fail with it
	defer server.Shutdown()
	return fetch(server.Addr().String(), queries[0])
}

type service struct {
	flight.BaseFlightServer
	clickhouse *client.Client
}

// DoGet runs under the stream's context, so a caller who leaves stops the query.
func (s *service) DoGet(ticket *flight.Ticket, stream flight.FlightService_DoGetServer) error {
	result, err := s.clickhouse.Query(stream.Context(), string(ticket.GetTicket()))
	if err != nil {
		return statusOf(err)
	}
	defer result.Release()
	w := flight.NewRecordWriter(stream, ipc.WithSchema(result.Schema()))
	for batch, err := range result.All() {
		if err != nil {
			return statusOf(err)
		}
		if err := w.Write(batch); err != nil {
			return err
		}
	}
	return w.Close()
}

func statusOf(err error) error {
	if client.Retryable(err) {
		return status.Error(codes.Unavailable, err.Error())
	}
	return status.Error(codes.Unknown, err.Error())
}

func fetch(address, query string) error {
	withoutTLS := grpc.WithTransportCredentials(insecure.NewCredentials())
	c, err := flight.NewClientWithMiddleware(address, nil, nil, withoutTLS)
	if err != nil {
		return err
	}
	defer c.Close()
	stream, err := c.DoGet(context.Background(), &flight.Ticket{Ticket: []byte(query)})
	if err != nil {
		return err
	}
	batches, err := flight.NewRecordReader(stream)
	if err != nil {
		return err
	}
	defer batches.Release()
	var rows int64
	var last []string
	for batches.Next() {
		batch := batches.RecordBatch()
		rows, last = rows+batch.NumRows(), nil
		for _, values := range batch.Columns() {
			last = append(last, values.ValueStr(values.Len()-1))
		}
	}
	if err := batches.Err(); err != nil {
		return err
	}
	fmt.Println(rows, "rows, the last of them", last)
	return nil
}
