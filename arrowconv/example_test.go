package arrowconv_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/csv"

	"github.com/ch-arrow/charrow/arrowconv"
	"github.com/ch-arrow/charrow/typemap"
)

func ExampleRecast() {
	src := csv.NewReader(strings.NewReader("2025-03-01,10.0.0.1\n"), arrow.NewSchema([]arrow.Field{
		{Name: "day", Type: arrow.BinaryTypes.String}, {Name: "client", Type: arrow.BinaryTypes.String},
	}, nil))
	defer src.Release()
	columns, _ := typemap.ParseStructure("day Date, client IPv4")
	typed, err := arrowconv.Recast(src, columns, typemap.Mapping{}, nil)
	if err != nil {
		log.Panic(err)
	}
	defer typed.Release()
	fmt.Println(typed.Schema().Field(0).Type, typed.Schema().Field(1).Type)
	for typed.Next() {
		fmt.Println(arrowconv.Text(typed.RecordBatch()))
	}
	// Output:
	// date32 extension<clickhouse.ipv4>
	// [["2025-03-01"] ["10.0.0.1"]] <nil>
}
