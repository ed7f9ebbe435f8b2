package chadbc

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-adbc/go/adbc"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/typemap"
)

var tableTypes = []string{"TABLE", "VIEW", "MATERIALIZED VIEW", "DICTIONARY", "SYSTEM TABLE", "LOCAL TEMPORARY"}

// Temporary tables are in a schema with an empty name.
const (
	listDatabases = `SELECT name FROM (SELECT name FROM system.databases
		UNION DISTINCT SELECT database FROM system.tables WHERE database = '')
		WHERE name LIKE {database:String} ORDER BY name`
	listTables = `SELECT database, name, multiIf(is_temporary, 'LOCAL TEMPORARY', database = 'system', 'SYSTEM TABLE',
		engine = 'MaterializedView', 'MATERIALIZED VIEW', engine LIKE '%View', 'VIEW',
		engine = 'Dictionary', 'DICTIONARY', 'TABLE') AS kind FROM system.tables
		WHERE database LIKE {database:String} AND name LIKE {table:String} ORDER BY name`
	listColumns = `SELECT database, table, name, position, type, comment, default_kind, default_expression
		FROM system.columns WHERE database LIKE {database:String} AND table LIKE {table:String}
		AND name LIKE {column:String} ORDER BY position`
)

func (c *connection) GetObjects(
	ctx context.Context, depth adbc.ObjectDepth, catalog, database, table, column *string, types []string,
) (array.RecordReader, error) {
	if !matchesCatalog(catalog) {
		return c.readerOfObjects(adbc.GetObjectsSchema, nil)
	}
	only := object{"catalog_name": ""}
	if depth != adbc.ObjectDepthCatalogs {
		patterns := []client.Option{pattern("database", database), pattern("table", table), pattern("column", column)}
		databases, err := c.databases(ctx, depth, patterns, types)
		if err != nil {
			return nil, describe(err)
		}
		only["catalog_db_schemas"] = databases
	}
	return c.readerOfObjects(adbc.GetObjectsSchema, []object{only})
}

// pattern is ADBC's, which has no escapes, as a parameter for LIKE.
func pattern(name string, text *string) client.Option {
	if text == nil {
		return client.WithParameter(name, "%")
	}
	return client.WithParameter(name, strings.ReplaceAll(*text, `\`, `\\`))
}

func (c *connection) databases(
	ctx context.Context, depth adbc.ObjectDepth, patterns []client.Option, types []string,
) ([]object, error) {
	rows, err := c.rows(ctx, listDatabases, patterns...)
	if err != nil {
		return nil, err
	}
	var tables map[string][]object
	if depth != adbc.ObjectDepthDBSchemas {
		tables, err = c.tables(ctx, depth, patterns, types)
	}
	databases := make([]object, len(rows))
	for i, r := range rows {
		databases[i] = object{"db_schema_name": r["name"]}
		if tables != nil {
			databases[i]["db_schema_tables"] = append([]object{}, tables[r["name"]]...)
		}
	}
	return databases, err
}

// tables returns the tables by their database.
func (c *connection) tables(
	ctx context.Context, depth adbc.ObjectDepth, patterns []client.Option, types []string,
) (map[string][]object, error) {
	columns := map[[2]string][]object{}
	if depth == adbc.ObjectDepthColumns {
		rows, err := c.rows(ctx, listColumns, patterns...)
		if err != nil {
			return nil, err
		}
		for _, r := range rows {
			key := [2]string{r["database"], r["table"]}
			columns[key] = append(columns[key], columnObject(r))
		}
	}
	rows, err := c.rows(ctx, listTables, patterns...)
	tables := map[string][]object{}
	for _, r := range rows {
		isItsType := func(t string) bool { return strings.EqualFold(t, r["kind"]) }
		if len(types) > 0 && !slices.ContainsFunc(types, isItsType) {
			continue
		}
		table := object{"table_name": r["name"], "table_type": r["kind"]}
		if depth == adbc.ObjectDepthColumns {
			table["table_columns"] = append([]object{}, columns[[2]string{r["database"], r["name"]}]...)
			table["table_constraints"] = []object{} // ClickHouse's primary key is not unique, as ADBC's must be
		}
		tables[r["database"]] = append(tables[r["database"]], table)
	}
	return tables, err
}

func columnObject(r row) object {
	position, _ := strconv.Atoi(r["position"])
	column := object{
		"column_name": r["name"], "ordinal_position": position, "remarks": r["comment"], "xdbc_type_name": r["type"],
		"xdbc_is_autoincrement":   false,
		"xdbc_is_generatedcolumn": r["default_kind"] == "MATERIALIZED" || r["default_kind"] == "ALIAS",
	}
	if r["default_kind"] != "" {
		column["xdbc_column_def"] = r["default_expression"]
	}
	t, err := typemap.Parse(r["type"])
	if err != nil { // a type that we cannot read is still listed
		return column
	}
	column["xdbc_nullable"], column["xdbc_is_nullable"] = 0, "NO"
	if t.HoldsNull() {
		column["xdbc_nullable"], column["xdbc_is_nullable"] = 1, "YES"
	}
	t = core(t)
	switch t.Kind {
	case typemap.Decimal:
		column["xdbc_column_size"], column["xdbc_decimal_digits"] = t.Precision, t.Scale
		column["xdbc_num_prec_radix"] = 10
	case typemap.DateTime64, typemap.Time64:
		column["xdbc_decimal_digits"] = t.Scale
	case typemap.FixedString:
		column["xdbc_column_size"], column["xdbc_char_octet_length"] = t.Size, t.Size
	}
	return column
}
