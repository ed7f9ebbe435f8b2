package dataset_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/ch-arrow/charrow/dataset"
	"github.com/ch-arrow/charrow/native"
)

func Example() {
	ctx := context.Background()
	dump, err := os.Open("../testdata/sample.native")
	if err != nil {
		log.Fatal(err)
	}
	defer dump.Close()
	src, err := native.NewReader(dump)
	if err != nil {
		log.Fatal(err)
	}
	defer src.Release()
	dir, _ := os.MkdirTemp("", "lake")
	defer os.RemoveAll(dir)
	if err := dataset.Write(ctx, dir, src, dataset.WithPartitionBy("action")); err != nil {
		log.Fatal(err)
	}

	purchases, err := dataset.Open(ctx, dir+"/action=buy", dataset.WithColumns("action", "id"))
	if err != nil {
		log.Fatal(err)
	}
	defer purchases.Release()
	for batch, err := range purchases.All() {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(batch.NumRows(), "rows of", batch.Column(0).ValueStr(0))
	}
	// Output: 33 rows of buy
}
