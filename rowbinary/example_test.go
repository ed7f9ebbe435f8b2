package rowbinary_test

import (
	"bytes"
	"fmt"
	"log"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/ch-arrow/charrow/rowbinary"
	"github.com/ch-arrow/charrow/typemap"
)

func ExampleNewReader() {
	columns, _ := typemap.ParseStructure("day Date, name String")
	r, err := rowbinary.NewReader(strings.NewReader("\xb4\x4e\x03ann"), rowbinary.WithFormat(rowbinary.Plain),
		rowbinary.WithStructure(columns))
	if err != nil {
		log.Fatal(err)
	}
	defer r.Release()
	for batch, err := range r.All() {
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(batch.Column(0).ValueStr(0), batch.Column(1).ValueStr(0))
	}
	// Output: 2025-03-01 ann
}

func ExampleNewWriter() {
	schema := arrow.NewSchema([]arrow.Field{{Name: "n", Type: arrow.PrimitiveTypes.Uint8}}, nil)
	batch, _, _ := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[{"n": 1}, {"n": 2}]`))
	defer batch.Release()

	var out bytes.Buffer
	w, err := rowbinary.NewWriter(&out, schema)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(w.Write(batch), w.Close())
	fmt.Printf("%q\n", out.String())
	// Output:
	// <nil> <nil>
	// "\x01\x01n\x05UInt8\x01\x02"
}
