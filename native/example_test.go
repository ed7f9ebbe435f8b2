package native_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/typemap"
)

// Batches go to arrow-go's compute kernels as they are.
func ExampleNewReader() {
	data, err := os.ReadFile("../testdata/sample.native")
	if err != nil {
		log.Fatal(err)
	}
	r, err := native.NewReader(bytes.NewReader(data))
	if err != nil {
		log.Fatal(err)
	}
	defer r.Release()
	for r.Next() {
		batch := r.RecordBatch()
		prices, err := compute.UniqueArray(context.Background(), batch.Column(4))
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(batch.NumRows(), "rows from", batch.Column(1).ValueStr(0), "with", prices.Len()-prices.NullN(),
			"prices")
		prices.Release()
	}
	fmt.Println(r.Err())
	// Output:
	// 100 rows from 2025-03-01T09:00:00+09:00 with 33 prices
	// <nil>
}

func ExampleWithStructure() {
	schema := arrow.NewSchema([]arrow.Field{{Name: "age", Type: arrow.PrimitiveTypes.Int64}}, nil)
	batch, _, _ := array.RecordFromJSON(memory.DefaultAllocator, schema,
		strings.NewReader(`[{"age": 30}, {"age": 300}]`))
	defer batch.Release()

	columns, _ := typemap.ParseStructure("age UInt8")
	w, err := native.NewWriter(io.Discard, schema, native.WithStructure(columns))
	if err != nil {
		log.Panic(err)
	}
	defer w.Close()
	fmt.Println(w.Write(batch))
	// Output: column "age", row 2: 300 does not fit UInt8
}
