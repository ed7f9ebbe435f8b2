package chadbc_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/apache/arrow-adbc/go/adbc"
	"github.com/apache/arrow-adbc/go/adbc/sqldriver"

	"github.com/ch-arrow/charrow/chadbc"
)

// This copies the result of a query into a new table.
func ExampleNewDriver() {
	ctx := context.Background()
	db, err := chadbc.NewDriver(nil).NewDatabase(map[string]string{adbc.OptionKeyURI: "clickhouse://localhost"})
	check(err)
	defer db.Close()
	conn, err := db.Open(ctx)
	check(err)
	defer conn.Close()

	statement, err := conn.NewStatement()
	check(err)
	defer statement.Close()
	check(statement.SetSqlQuery("SELECT number AS n, toString(n) AS s FROM numbers(1000000)"))
	result, _, err := statement.ExecuteQuery(ctx)
	check(err)
	defer result.Release()

	const mode = adbc.OptionValueIngestModeReplace
	rows, err := adbc.IngestStream(ctx, conn, result, "copy", mode, adbc.IngestStreamOptions{})
	check(err)
	fmt.Println(rows)
}

func ExampleNewDriver_databaseSQL() {
	sql.Register("chadbc", sqldriver.Driver{Driver: chadbc.NewDriver(nil)})
	db, err := sql.Open("chadbc", "uri=clickhouse://localhost")
	check(err)
	defer db.Close()

	var price string
	check(db.QueryRowContext(context.Background(), "SELECT toDecimal64(?, 2)", "1.25").Scan(&price))
	fmt.Println(price)
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
