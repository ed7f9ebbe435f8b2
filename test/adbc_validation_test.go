//go:build integration

package test

import (
	"context"
	"strings"
	"testing"

	"github.com/apache/arrow-adbc/go/adbc"
	"github.com/apache/arrow-adbc/go/adbc/validation"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/suite"

	"github.com/ch-arrow/charrow/chadbc"
	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/typemap"
)

// quirks tells ADBC's validation suites what to expect.
type quirks struct {
	uri, database, version, zone string
	mem                          *memory.CheckedAllocator
}

func (q *quirks) SetupDriver(*testing.T) adbc.Driver {
	q.mem = memory.NewCheckedAllocator(memory.DefaultAllocator)
	return chadbc.NewDriver(q.mem)
}

func (q *quirks) TearDownDriver(t *testing.T, _ adbc.Driver) { q.mem.AssertSize(t, 0) }
func (q *quirks) DatabaseOptions() map[string]string {
	return map[string]string{adbc.OptionKeyURI: q.uri}
}
func (q *quirks) Alloc() memory.Allocator { return q.mem }
func (q *quirks) DBSchema() string        { return q.database }

func (*quirks) Catalog() string                             { return "" }
func (*quirks) BindParameter(int) string                    { return "?" }
func (*quirks) SupportsBulkIngest(string) bool              { return true }
func (*quirks) SupportsConcurrentStatements() bool          { return true }
func (*quirks) SupportsCurrentCatalogSchema() bool          { return true }
func (*quirks) SupportsGetSetOptions() bool                 { return true }
func (*quirks) SupportsExecuteSchema() bool                 { return true }
func (*quirks) SupportsStatistics() bool                    { return true }
func (*quirks) SupportsGetParameterSchema() bool            { return true }
func (*quirks) SupportsDynamicParameterBinding() bool       { return true }
func (*quirks) SupportsErrorIngestIncompatibleSchema() bool { return true }
func (*quirks) SupportsPartitionedData() bool               { return false }
func (*quirks) SupportsTransactions() bool                  { return false }

func (q *quirks) GetMetadata(code adbc.InfoCode) any {
	return map[adbc.InfoCode]any{
		adbc.InfoVendorName: "ClickHouse", adbc.InfoVendorVersion: q.version,
		adbc.InfoDriverName: "charrow", adbc.InfoDriverVersion: "(devel)",
		adbc.InfoDriverArrowVersion: "v" + arrow.PkgVersion, adbc.InfoDriverADBCVersion: adbc.AdbcVersion1_1_0,
	}[code]
}

// CreateSampleTable does without the driver. Both samples have an integer and a string.
func (q *quirks) CreateSampleTable(name string, batch arrow.RecordBatch) error {
	c, err := client.New(q.uri)
	if err != nil {
		return err
	}
	defer c.Close()
	err = c.Exec(context.Background(), "CREATE OR REPLACE TABLE "+name+" ("+
		batch.ColumnName(0)+" Nullable(Int64), "+batch.ColumnName(1)+" Nullable(String)) ENGINE = Memory")
	if err != nil {
		return err
	}
	rows, _ := array.NewRecordReader(batch.Schema(), []arrow.RecordBatch{batch})
	defer rows.Release()
	_, err = c.Insert(context.Background(), name, rows)
	return err
}

func (q *quirks) SampleTableSchemaMetadata(_ string, dt arrow.DataType) arrow.Metadata {
	t, _ := typemap.Parse(map[arrow.Type]string{arrow.INT64: "Nullable(Int64)",
		arrow.STRING: "Nullable(String)"}[dt.ID()])
	return typemap.Origin{Type: t, Zone: q.zone}.Record(arrow.Field{}).Metadata
}

func (q *quirks) DropTable(_ adbc.Connection, name string) error {
	_, err := server.Query("DROP TABLE IF EXISTS "+q.database+"."+name, nil)
	return err
}

type statementTests struct{ validation.StatementTests }

// TestSqlExecuteSchema wants an Int32 or an Int64 from SELECT 1. In ClickHouse that is a UInt8, so it gets a cast.
func (s *statementTests) TestSqlExecuteSchema() {
	s.Cnxn = castingConnection{s.Cnxn}
	s.StatementTests.TestSqlExecuteSchema()
}

type castingConnection struct{ adbc.Connection }

func (c castingConnection) NewStatement() (adbc.Statement, error) {
	s, err := c.Connection.NewStatement()
	return castingStatement{s, s.(adbc.StatementExecuteSchema)}, err
}

type castingStatement struct {
	adbc.Statement
	adbc.StatementExecuteSchema
}

func (s castingStatement) SetSqlQuery(sql string) error { //nolint:revive // ADBC's name
	return s.Statement.SetSqlQuery(strings.Replace(sql, "1", "1::Int32", 1))
}

func TestADBCValidation(t *testing.T) {
	query(t, "CREATE DATABASE adbc_validation")
	for _, p := range bothProtocols(server) {
		q := &quirks{uri: p.url() + "&database=adbc_validation", database: "adbc_validation"}
		q.version, q.zone = text(t, "SELECT version()"), text(t, "SELECT serverTimezone()")
		t.Run(p.scheme, func(t *testing.T) {
			suite.Run(t, &validation.DatabaseTests{Quirks: q})
			suite.Run(t, &validation.ConnectionTests{Quirks: q})
			suite.Run(t, &statementTests{validation.StatementTests{Quirks: q}})
		})
	}
}
