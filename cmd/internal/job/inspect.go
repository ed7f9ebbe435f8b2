package job

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/ch-arrow/charrow/cmd/internal/inspect"
)

// Inspect shows what the footers of Parquet files say.
func (j *Job) Inspect(ctx context.Context) error {
	if len(j.Inputs) == 0 && IsTerminal(j.Stdin) {
		return Misusef("name a Parquet file or a dataset, or pipe a file in")
	}
	j.glance = true
	files, err := j.findFiles(ctx)
	if err != nil {
		return err
	}
	report, err := inspect.Files(files, j.readOptions())
	if err != nil {
		return err
	}
	if j.AsJSON {
		encoder := json.NewEncoder(j.Stdout)
		encoder.SetIndent("", "  ")
		return encoder.Encode(report)
	}
	fmt.Fprintf(j.Stdout, "%s\n\n", report.Totals())
	return j.printTable(report.Table())
}
