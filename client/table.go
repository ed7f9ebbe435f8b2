package client

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/ch-arrow/charrow/internal/sqltext"
	"github.com/ch-arrow/charrow/internal/textrows"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/typemap"
)

// TableColumn is a column of a table.
type TableColumn struct {
	typemap.Column
	// Default is "", "DEFAULT", "MATERIALIZED", "ALIAS" or "EPHEMERAL".
	Default string
}

// Describe returns the columns of a table, whose name is spelled as in SQL.
func (c *Client) Describe(ctx context.Context, table string, options ...Option) ([]TableColumn, error) {
	name, err := sqltext.ParseTable(table)
	if err != nil {
		return nil, err
	}
	if err := c.check(c.newRequest("", options), inDescribe); err != nil {
		return nil, err
	}
	columns, _, err := c.describeWhole(ctx, name, options)
	return columns, err
}

const codeAccessDenied = 497

// describeTable returns the columns that the user has grants on, and the server's time zone.
func (c *Client) describeTable(
	ctx context.Context, table sqltext.Table, options []Option,
) ([]TableColumn, string, error) {
	columns, zone, err := c.describeWhole(ctx, table, options)
	if codeOf(err) == codeAccessDenied {
		if granted, zone, err := c.listColumns(ctx, table, options); err == nil {
			return granted, zone, nil
		}
	}
	return columns, zone, err
}

func (c *Client) describeWhole(
	ctx context.Context, table sqltext.Table, options []Option,
) ([]TableColumn, string, error) {
	r := c.newRequest("DESCRIBE TABLE "+table.String(), options)
	profile, err := c.applyProfile(ctx, r)
	if err != nil {
		return nil, "", err
	}
	columns, zone, err := describe(ctx, c.transport, r)
	const compact = "describe_compact_output" // it leaves out the kinds of default
	if err == nil && profile.isSet(compact) && r.settings[compact] != "0" {
		return c.listColumns(ctx, table, options)
	}
	return columns, zone, err
}

// listColumns asks system.columns, which needs no grant on the whole table.
func (c *Client) listColumns(
	ctx context.Context, table sqltext.Table, options []Option,
) ([]TableColumn, string, error) {
	database := "currentDatabase()"
	if table.Database != "" {
		database = sqltext.String(table.Database)
	}
	r := c.newRequest("SELECT name, type, default_kind AS default_type FROM system.columns "+
		"WHERE database = "+database+" AND table = "+sqltext.String(table.Name), options)
	profile, err := c.applyProfile(ctx, r)
	if err != nil {
		return nil, "", err
	}
	bounds, err := profile.boundsOf(r.sql)
	if err != nil {
		return nil, "", err
	}
	columns, zone, err := describe(ctx, c.transport, r)
	if err != nil {
		return nil, "", err
	}
	if len(columns) == 0 {
		return nil, "", fmt.Errorf("the table %s does not exist, or the user sees none of its columns", table)
	}
	return columns, zone, bounds.check(int64(len(columns)))
}

// describe reads the answer to a DESCRIBE.
func describe(ctx context.Context, t *transport, r *request) ([]TableColumn, string, error) {
	rows, zone, err := ownRows(ctx, t, r)
	if err != nil {
		return nil, "", err
	}
	var columns []TableColumn
	for _, row := range rows {
		if row["is_subcolumn"] == "1" || row["is_virtual"] == "1" { // a profile can ask for these
			continue
		}
		c := TableColumn{Column: typemap.Column{Name: row["name"]}, Default: row["default_type"]}
		c.Type, err = typemap.Parse(row["type"])
		if err != nil {
			return nil, "", wire.InColumn(c.Name, err)
		}
		columns = append(columns, c)
	}
	return columns, zone, nil
}

// ownRows returns the small result of a query of our own as text, by the names of its columns, and the server's zone.
func ownRows(ctx context.Context, t *transport, r *request) (rows []map[string]string, zone string, err error) {
	// The caller's id and callbacks are for the caller's statement.
	r.id, r.used, r.callOptions = rand.Text(), nil, callOptions{describing: true, aside: r.aside, external: r.external}
	r.format = []native.Option{textrows.AnyBytes}
	result, err := t.query(ctx, r)
	if err != nil {
		return nil, "", err
	}
	defer result.Release()
	for result.Next() {
		batch := result.RecordBatch()
		origin, _ := typemap.OriginOf(batch.Schema().Field(0))
		zone = origin.Zone
		for i := range int(batch.NumRows()) {
			row := map[string]string{}
			for at, values := range batch.Columns() {
				row[batch.ColumnName(at)] = textrows.At(values, i)
			}
			rows = append(rows, row)
		}
	}
	return rows, zone, result.Err()
}
