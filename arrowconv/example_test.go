package arrowconv_test

import (
	"fmt"
	"log"
	"net/netip"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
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

func ExampleValue() {
	addresses, err := arrowconv.NewIPArray(typemap.IPv4, []netip.Addr{netip.MustParseAddr("10.0.0.1")}, nil)
	if err != nil {
		log.Panic(err)
	}
	schema := arrow.NewSchema([]arrow.Field{{Name: "client", Type: addresses.DataType()}}, nil)
	value, err := arrowconv.Value(array.NewRecordBatch(schema, []arrow.Array{addresses}, 1), 0, 0)
	fmt.Printf("%T %v %v\n", value, value, err)
	// Output: netip.Addr 10.0.0.1 <nil>
}
