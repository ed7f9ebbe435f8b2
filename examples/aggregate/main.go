// Command aggregate sums the prices in a Native dump with arrow-go's compute kernels.
//
//	go run ./examples/aggregate testdata/sample.native
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/scalar"

	"github.com/ch-arrow/charrow/native"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: aggregate DUMP.native")
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	// Nothing is kept from one batch to the next, so their memory can be used again.
	r, err := native.NewReader(file, native.WithReuse())
	if err != nil {
		return err
	}
	defer r.Release()
	price := r.Schema().FieldIndices("price")
	if price == nil {
		return fmt.Errorf("%s has no column price", path)
	}

	var total float64
	for batch, err := range r.All() {
		if err != nil {
			return err
		}
		part, err := sum(ctx, batch.Column(price[0]))
		if err != nil {
			return err
		}
		total += part
	}
	fmt.Println("total price:", total)
	return nil
}

func sum(ctx context.Context, values arrow.Array) (float64, error) {
	floats, err := compute.CastToType(ctx, values, arrow.PrimitiveTypes.Float64)
	if err != nil {
		return 0, err
	}
	defer floats.Release()
	options := compute.ScalarAggregateOptions{SkipNulls: true}
	result, err := compute.Sum(ctx, options, compute.NewDatumWithoutOwning(floats))
	if err != nil {
		return 0, err
	}
	defer result.Release()
	return result.(*compute.ScalarDatum).Value.(*scalar.Float64).Value, nil
}
