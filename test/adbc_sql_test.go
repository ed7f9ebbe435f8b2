//go:build integration

package test

import (
	"context"
	"database/sql"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-adbc/go/adbc/sqldriver"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/chadbc"
)

var sqlDriver = sqldriver.Driver{Driver: chadbc.NewDriver(nil)}

func openSQL(t *testing.T, uri string) *sql.DB {
	t.Helper()
	connector, err := sqlDriver.OpenConnector("uri=" + uri)
	require.NoError(t, err)
	db := sql.OpenDB(connector)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func TestSQLChecksTheValuesOfAnyRows(t *testing.T) {
	eachADBC(t, func(t *testing.T, uri, database string) {
		db := openSQL(t, uri)
		exec := func(sql string, arguments ...any) error {
			_, err := db.ExecContext(t.Context(), sql, arguments...)
			return err
		}
		require.NoError(t, exec(`CREATE TABLE t (n UInt8, m UInt8 MATERIALIZED n, p Nullable(Decimal(9, 2)),
			at DateTime('Asia/Tokyo'), s LowCardinality(Nullable(String)), a Array(String), d Dynamic, j JSON,
			e Enum('a' = 1, 'b}' = 2), u UUID, sum SimpleAggregateFunction(sum, UInt64)) ENGINE = Memory`))
		require.ErrorContains(t, exec("INSERT INTO t (n) VALUES (?), (?)", 1, 300), "300 does not fit UInt8")
		require.ErrorContains(t, exec("INSERT INTO t (p, n) VALUES (NULL, ?)", -1), "-1 does not fit UInt8")
		require.ErrorContains(t, exec("INSERT INTO t (s, p) VALUES ('a', ?)", 1.239),
			"parameter 1: 1.239 is too precise for Decimal(9, 2) (")

		const id = "61f0c404-5cb3-11e7-907b-a6006ad3dba0"
		require.NoError(t, exec("INSERT INTO t VALUES (? + 1, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
			1, 1.25, "2024-01-01T00:00:00Z", `\N`, `["x"]`, "y", `{"k":1}`, "b}", id, 7))
		assert.Equal(t, `2 1.25 2024-01-01 09:00:00 \N ['x'] y {"k":1} b} `+id+" 7",
			strings.ReplaceAll(text(t, "SELECT * FROM "+database+".t"), "\t", " "))

		require.NoError(t, exec("INSERT INTO t (n, d) VALUES (3, [?]), (4, {s:String}), (5, toDecimal32(?, 1))",
			1, "z", "1.5"))
		assert.Equal(t, "[1]\nz\n1.5", text(t, "SELECT d FROM "+database+".t WHERE n > 2 ORDER BY n"))
	})
}

func TestSQLRefusesWhatGoWouldGetWrong(t *testing.T) {
	db := openSQL(t, "clickhouse://"+server.TCP)
	var got any
	scan := func(expression string) error { return db.QueryRowContext(t.Context(), "SELECT "+expression).Scan(&got) }
	require.NoError(t, scan("INTERVAL 2 DAY"))
	assert.Equal(t, 48*time.Hour, got)
	require.ErrorContains(t, scan("INTERVAL 200000 DAY"), "does not fit")
	require.ErrorContains(t, scan("tuple(unhex('ff'))"), "not UTF-8")
}

func TestSQLHasThePoolToItself(t *testing.T) {
	db := openSQL(t, "clickhouse://"+server.TCP)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	for range 65 { // one more than a client allows by default
		conn, err := db.Conn(ctx)
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
	}

	for source, advice := range map[string]string{
		"uri=clickhouse://" + server.TCP + "?max_open_conns=4": "SetMaxOpenConns",
		"clickhouse://" + server.TCP + "?compress=lz4":         "uri=URL",
	} {
		_, err := sqlDriver.OpenConnector(source)
		require.ErrorContains(t, err, advice)
	}
}
