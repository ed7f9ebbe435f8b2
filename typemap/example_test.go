package typemap_test

import (
	"fmt"
	"log"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/ch-arrow/charrow/typemap"
)

func ExampleParse() {
	t, err := typemap.Parse("Map(TEXT, Decimal64(2))")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(t, "has values of scale", t.Elems[1].Scale)
	// Output: Map(String, Decimal(18, 2)) has values of scale 2
}

func ExampleMapping_Schema() {
	columns, err := typemap.ParseStructure("day Date, user UUID CODEC(ZSTD)")
	if err != nil {
		log.Fatal(err)
	}
	schema, err := typemap.Mapping{Overrides: []typemap.Override{{Name: "UUID", Form: "text"}}}.Schema(columns)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(schema.Field(0).Type, schema.Field(1).Type)
	// Output: date32 utf8
}

func ExampleInfer() {
	fmt.Println(typemap.Infer(arrow.Field{Type: arrow.ListOf(arrow.FixedWidthTypes.Timestamp_ms)}))
	// Output: Array(Nullable(DateTime64(3, 'UTC'))) <nil>
}
