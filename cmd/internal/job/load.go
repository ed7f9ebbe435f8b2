package job

import (
	"context"
	"fmt"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/cmd/internal/export"
	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/typemap"
)

// TableOptions say how Load makes its table.
type TableOptions struct {
	Create          bool
	Engine, OrderBy string
}

// Load inserts the input files into a table.
func (j *Job) Load(ctx context.Context) error {
	table := j.Selection.Table
	if table == "" {
		return misusef("name the table with --table")
	}
	if err := j.need(j.Table.Create, "--create", "engine order-by"); err != nil {
		return err
	}
	c, err := j.connect()
	if err != nil {
		return err
	}
	j.planMemory()
	j.Config.Mapping.Defaults = []typemap.Override{{Name: "type:String", Form: "bytes"}}
	src, err := j.openFiles(ctx)
	if err != nil {
		return err
	}
	defer src.Release()
	options := j.Selection.Options()
	if j.Table.Create {
		if err := export.Create(ctx, c, table, src, j.Table.Engine, j.Table.OrderBy, options...); err != nil {
			return err
		}
	}
	options = append(options, client.WithComputedColumnsSkipped(func(name string) {
		j.notice(fmt.Sprintf("column %q is left out, as the table computes it", name))
	}))
	if j.Config.NullAsEmpty {
		options = append(options, client.WithNative(native.WithNullAsEmpty()))
	}
	_, err = c.Insert(ctx, table, j.meter.CountingRows(src), options...)
	return err
}
