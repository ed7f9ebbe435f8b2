package chadbc

import (
	"bytes"
	"context"
	"encoding/json"
	"runtime/debug"
	"slices"

	"github.com/apache/arrow-adbc/go/adbc"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/internal/sqltext"
)

// object is a row or a struct of one of ADBC's standard schemas. A field that it lacks is NULL.
type object = map[string]any

func (c *connection) readerOfObjects(schema *arrow.Schema, rows []object) (array.RecordReader, error) {
	text, err := json.Marshal(append([]object{}, rows...))
	if err != nil {
		return nil, describe(err)
	}
	batch, _, err := array.RecordFromJSON(c.mem, schema, bytes.NewReader(text))
	if err != nil {
		return nil, describe(err)
	}
	defer batch.Release()
	return readerOf(batch), nil
}

var infoCodes = []adbc.InfoCode{
	adbc.InfoVendorName, adbc.InfoVendorVersion, adbc.InfoVendorSql, adbc.InfoVendorSubstrait,
	adbc.InfoDriverName, adbc.InfoDriverVersion, adbc.InfoDriverArrowVersion, adbc.InfoDriverADBCVersion,
}

func (c *connection) GetInfo(ctx context.Context, codes []adbc.InfoCode) (array.RecordReader, error) {
	version, err := c.value(ctx, "version()")
	if err != nil {
		return nil, describe(err)
	}
	values := map[adbc.InfoCode][]any{
		adbc.InfoVendorName:         {adbc.InfoValueStringType, "ClickHouse"},
		adbc.InfoVendorVersion:      {adbc.InfoValueStringType, version},
		adbc.InfoVendorSql:          {adbc.InfoValueBooleanType, true},
		adbc.InfoVendorSubstrait:    {adbc.InfoValueBooleanType, false},
		adbc.InfoDriverName:         {adbc.InfoValueStringType, "charrow"},
		adbc.InfoDriverVersion:      {adbc.InfoValueStringType, ownVersion()},
		adbc.InfoDriverArrowVersion: {adbc.InfoValueStringType, "v" + arrow.PkgVersion},
		adbc.InfoDriverADBCVersion:  {adbc.InfoValueInt64Type, adbc.AdbcVersion1_1_0},
	}
	if len(codes) == 0 {
		codes = infoCodes
	}
	var rows []object
	for _, code := range codes {
		if value, known := values[code]; known {
			rows = append(rows, object{"info_name": uint32(code), "info_value": value})
		}
	}
	return c.readerOfObjects(adbc.GetInfoSchema, rows)
}

func ownVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == "github.com/ch-arrow/charrow" && module.Version != "" {
				return module.Version
			}
		}
	}
	return "(devel)"
}

func (c *connection) GetTableTypes(context.Context) (array.RecordReader, error) {
	var rows []object
	for _, name := range tableTypes {
		rows = append(rows, object{"table_type": name})
	}
	return c.readerOfObjects(adbc.TableTypesSchema, rows)
}

func (c *connection) GetTableSchema(
	ctx context.Context, catalog, database *string, name string,
) (*arrow.Schema, error) {
	if catalog != nil && *catalog != "" {
		return nil, checkCatalog(*catalog)
	}
	table := sqltext.Table{Name: name}
	if database != nil {
		table.Database = *database
	}
	columns, err := c.columnsOf(ctx, table)
	if err != nil {
		return nil, describe(err)
	}
	schema, err := c.schemaOf(ctx, columns, "", nil)
	return schema, describe(err)
}

// columnsOf returns the columns of a table that the user has grants on. DESCRIBE would need grants on all.
func (c *connection) columnsOf(ctx context.Context, table sqltext.Table) ([]row, error) {
	columns, err := c.rows(ctx, "SELECT database, name, type, default_kind FROM system.columns WHERE "+
		isTable(table, "table")+" ORDER BY database, position")
	if err != nil {
		return nil, err
	}
	if len(columns) == 0 { // let the server say why
		return c.rows(ctx, "DESCRIBE TABLE "+table.String())
	}
	first := columns[0]["database"] // a temporary table has none, and hides another of its name
	return slices.DeleteFunc(columns, func(r row) bool { return r["database"] != first }), nil
}

// isTable returns a condition on a system table, which has the names of tables in the given column.
func isTable(table sqltext.Table, column string) string {
	databases := "'', currentDatabase()"
	if table.Database != "" {
		databases = sqltext.String(table.Database)
	}
	return "database IN (" + databases + ") AND " + column + " = " + sqltext.String(table.Name)
}
