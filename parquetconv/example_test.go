package parquetconv_test

import (
	"bytes"
	"fmt"
	"log"
	"os"

	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/parquetconv"
)

func ExampleNewWriter() {
	dump, err := os.ReadFile("../testdata/sample.native")
	if err != nil {
		log.Fatal(err)
	}
	r, err := native.NewBytesReader(dump)
	if err != nil {
		log.Fatal(err)
	}
	defer r.Release()

	var out bytes.Buffer
	w, err := parquetconv.NewWriter(&out, r.Schema(), parquetconv.WithBloomFilters("id"))
	if err != nil {
		log.Panic(err)
	}
	defer w.Abort() // it frees the writer if Close is not reached
	for batch, err := range r.All() {
		if err == nil {
			err = w.Write(batch)
		}
		if err != nil {
			log.Panic(err)
		}
	}
	fmt.Println(w.Close(), string(out.Bytes()[:4]))
	// Output: <nil> PAR1
}

func ExampleNewReader() {
	file, err := os.Open("../testdata/foreign/range.parquet")
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		log.Panic(err)
	}
	r, err := parquetconv.NewReader(file, info.Size(), parquetconv.WithColumns("x"))
	if err != nil {
		log.Panic(err)
	}
	defer r.Release()
	for batch, err := range r.All() {
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(batch.Column(0))
	}
	// Output:
	// ["a" "b"]
	// ["c"]
}
