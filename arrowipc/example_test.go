package arrowipc_test

import (
	"bytes"
	"fmt"
	"log"
	"os"

	"github.com/ch-arrow/charrow/arrowipc"
	"github.com/ch-arrow/charrow/native"
)

// This turns a Native dump into an Arrow stream, and reads one column back.
func Example() {
	dump, err := os.ReadFile("../testdata/sample.native")
	if err != nil {
		log.Fatal(err)
	}
	blocks, err := native.NewBytesReader(dump)
	if err != nil {
		log.Fatal(err)
	}
	defer blocks.Release()

	var stream bytes.Buffer
	w, err := arrowipc.NewWriter(&stream, blocks.Schema())
	if err != nil {
		log.Panic(err)
	}
	defer w.Abort() // it frees the writer if Close is not reached
	for batch, err := range blocks.All() {
		if err == nil {
			err = w.Write(batch)
		}
		if err != nil {
			log.Panic(err)
		}
	}
	if err := w.Close(); err != nil {
		log.Panic(err)
	}

	r, err := arrowipc.NewReader(&stream, arrowipc.WithColumns("id"), arrowipc.WithBatchSize(3, 0))
	if err != nil {
		log.Panic(err)
	}
	defer r.Release()
	if r.Next() {
		fmt.Println(r.RecordBatch().Column(0))
	}
	// Output: [1 2 3]
}
