package job

import (
	"context"

	"github.com/ch-arrow/charrow/cmd/internal/load"
	"github.com/ch-arrow/charrow/typemap"
)

// TableOptions say how Load makes its table.
type TableOptions struct {
	Create           bool
	Engine, OrderBy  string
	IgnoreDefinition bool
}

// Load inserts the input files into a table.
func (j *Job) Load(ctx context.Context) error {
	switch {
	case j.Selection.Table == "":
		return misusef("name the table with --table")
	case j.Dataset.Parallel < 1:
		return misusef("--parallel must be positive")
	}
	if err := j.need(j.Table.Create, "--create", "engine order-by ignore-definition"); err != nil {
		return err
	}
	c, err := j.connect()
	if err != nil {
		return err
	}
	j.planMemory()
	j.loads = true
	files, err := j.findFiles(ctx)
	if err != nil {
		return err
	}
	j.Config.Mapping.Defaults = []typemap.Override{{Name: "type:String", Form: "bytes"}}
	return load.Files(ctx, c, files, load.Options{
		Table: j.Selection.Table, Read: j.readOptions(), Client: j.Selection.Options(),
		Create: j.Table.Create, Engine: j.Table.Engine, OrderBy: j.Table.OrderBy,
		Origin: j.origin, IgnoreDefinition: j.Table.IgnoreDefinition,
		Resume: j.Dataset.Resume, Parallel: j.Dataset.Parallel,
		Notify: j.notice, Rows: &j.meter.Rows,
		Checked: func() { j.meter.Done.Store(0) }, // the bytes that were read to check the files are read again
	})
}
