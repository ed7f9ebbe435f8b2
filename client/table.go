package client

import (
	"context"

	"github.com/ch-arrow/charrow/internal/sqltext"
	"github.com/ch-arrow/charrow/internal/wire"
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
	columns, _, err := c.describeTable(ctx, name, options)
	return columns, err
}

// describeTable also returns the server's time zone.
func (c *Client) describeTable(ctx context.Context, table sqltext.Table, options []Option) ([]TableColumn, string, error) {
	r := c.newRequest("DESCRIBE TABLE "+table.String(), options)
	if err := r.check(); err != nil {
		return nil, "", err
	}
	return describe(ctx, c.transport, r)
}

func describe(ctx context.Context, t transport, r *request) (columns []TableColumn, zone string, err error) {
	r.describing, r.format, r.progress = true, nil, func(Progress) {}
	result, err := t.query(ctx, r)
	if err != nil {
		return nil, "", err
	}
	defer result.Release()
	for batch, err := range result.All() {
		if err != nil {
			return nil, "", err
		}
		text := func(name string, row int) string {
			if at := batch.Schema().FieldIndices(name); len(at) > 0 {
				return batch.Column(at[0]).ValueStr(row)
			}
			return ""
		}
		origin, _ := typemap.OriginOf(batch.Schema().Field(0))
		zone = origin.Zone
		for row := range int(batch.NumRows()) {
			c := TableColumn{typemap.Column{Name: text("name", row)}, text("default_type", row)}
			if c.Type, err = typemap.Parse(text("type", row)); err != nil {
				return nil, "", wire.InColumn(c.Name, err)
			}
			columns = append(columns, c)
		}
	}
	return columns, zone, nil
}
