package chadbc

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/apache/arrow-adbc/go/adbc"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// GetStatistics gives the rows of each table that keeps a count. The count is approximate,
// as it may include rows that a DELETE has hidden, so asking for exact figures gives none.
func (c *connection) GetStatistics(
	ctx context.Context, catalog, database, table *string, approximate bool,
) (array.RecordReader, error) {
	if !matchesCatalog(catalog) {
		return c.readerOfObjects(adbc.GetStatisticsSchema, nil)
	}
	rows, err := c.rows(ctx, `SELECT database, name, total_rows FROM system.tables
		WHERE database LIKE {database:String} AND name LIKE {table:String} AND total_rows IS NOT NULL
		ORDER BY database, name`, pattern("database", database), pattern("table", table))
	if err != nil {
		return nil, describe(err)
	}
	const float64Member = 2 // which an approximate count must have
	databases := []object{}
	var counts []object
	for i, r := range rows {
		counts = append(counts, object{
			"table_name": r["name"], "statistic_key": adbc.StatisticRowCountKey, "statistic_is_approximate": true,
			"statistic_value": []any{float64Member, json.Number(r["total_rows"])},
		})
		if approximate && (i == len(rows)-1 || rows[i+1]["database"] != r["database"]) {
			databases = append(databases, object{"db_schema_name": r["database"], "db_schema_statistics": counts})
			counts = nil
		}
	}
	return c.readerOfObjects(adbc.GetStatisticsSchema, []object{{"catalog_name": "", "catalog_db_schemas": databases}})
}

// GetStatisticNames lists none, as the row count is a standard one.
func (c *connection) GetStatisticNames(context.Context) (array.RecordReader, error) {
	return noRows(adbc.GetStatisticNamesSchema), nil
}

// matchesCatalog reports whether a pattern matches the empty name.
func matchesCatalog(pattern *string) bool { return pattern == nil || strings.Trim(*pattern, "%") == "" }
