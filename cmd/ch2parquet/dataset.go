package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/spf13/cobra"

	"github.com/ch-arrow/charrow/cmd/internal/dataset"
	"github.com/ch-arrow/charrow/cmd/internal/formats"
	"github.com/ch-arrow/charrow/internal/store"
	"github.com/ch-arrow/charrow/typemap"
)

func (a *app) datasetFlags(command *cobra.Command) {
	flags, d := command.Flags(), &a.dataset
	d.Slices = 1
	size := &parsed{kind: "size", parse: func(text string) error {
		size, err := parseSize(text)
		d.FileBytes = int64(size)
		return err
	}}
	flags.StringSliceVar(&d.PartitionBy, "partition-by", nil, "the `columns` whose values name a dataset's directories")
	flags.Var(size, "file-size", "start another file of a dataset at about this size")
	flags.Var(size, "file-size-bytes", "")
	flags.Lookup("file-size-bytes").Hidden = true // DuckDB's name for it
	flags.Int64Var(&d.FileRows, "file-rows", 0, "start another file of a dataset at this many rows")
	flags.IntVar(&d.Parallel, "parallel", 1, "read this many partitions or ranges of the key at once")
	flags.StringVar(&a.server.selection.Key, "key", "", "split the rows by ranges of this `expression`, not by the table's partitions")
	flags.Var(&parsed{kind: "I/N", parse: func(text string) error {
		if _, err := fmt.Sscanf(text+"\n", "%d/%d\n", &d.Slice, &d.Slices); err != nil || d.Slice < 0 || d.Slice >= d.Slices {
			return errors.New("expected I/N, with I from 0 to N-1")
		}
		return nil
	}}, "slice", "write only share I of N, counted from 0")
	flags.BoolVar(&d.Resume, "resume", false, "go on with an unfinished export, if there is one")
	flags.IntVar(&d.Retries, "retries", 5, "how often a unit is tried again after a transient failure")
}

func (a *app) checkDataset() error {
	d, selection := &a.dataset, &a.server.selection
	splits := d.Parallel > 1 || d.Slices > 1 || d.Resume
	switch {
	case d.Parallel < 1 || d.Retries < 0 || d.FileRows < 0:
		return misusef("--parallel must be positive, and --retries and --file-rows cannot be negative")
	case !store.IsDirectory(a.output):
		if splits || d.PartitionBy != nil || d.FileRows > 0 || d.FileBytes > 0 || selection.Key != "" {
			return misusef(`--partition-by, --file-size, --file-rows, --parallel, --key, --slice and --resume need a dataset: an output that ends in "/"`)
		}
	case a.write.Format != formats.Parquet:
		return misusef("the files of a dataset are Parquet")
	case selection.Table+selection.Query+a.server.queryFile == "" && (splits || selection.Key != ""), splits && selection.Table+selection.Key == "":
		return misusef("--parallel, --slice and --resume need --table, or a query with --key")
	case slices.ContainsFunc(a.read.Config.Mapping.Overrides, func(o typemap.Override) bool { return strings.EqualFold(o.Form, "text-if-valid") }):
		return misusef("the files of a dataset must agree on one schema; use the form bytes, not text-if-valid")
	}
	return nil
}

func (a *app) exportDataset(ctx context.Context, args []string, fromServer bool) error {
	dir, _ := store.Split(a.output)
	s, err := store.Open(dir, a.s3)
	if err != nil {
		return err
	}
	d := a.dataset
	d.Overwrite, d.Parquet, d.TempDir, d.Meter = a.overwrite, a.write.Parquet, a.read.TempDir, a.meter
	a.read.Config.Mapping.Defaults = slices.DeleteFunc(a.read.Config.Mapping.Defaults, func(o typemap.Override) bool { return o.Form == "text-if-valid" })

	var src dataset.Source
	if fromServer {
		server, err := a.openServer(ctx)
		if err != nil {
			return err
		}
		server.FitBlocks(ctx, a.read.Config.BatchBytes)
		a.meter.ExpectRows(server.Rows() / int64(d.Slices))
		if src, err = server.Dataset(ctx, d.Slice, d.Slices, d.Parallel); err != nil {
			return err
		}
	} else {
		files, err := a.openFiles(ctx, args)
		if err != nil {
			return err
		}
		defer files.Release()
		src = readOnce(files)
	}
	return dataset.Export(ctx, s, src, d)
}

func readOnce(r array.RecordReader) dataset.Source {
	return dataset.Source{
		Schema: r.Schema(),
		Plan:   func(context.Context) ([]dataset.Unit, error) { return []dataset.Unit{{}}, nil },
		Open: func(context.Context, dataset.Unit) (array.RecordReader, error) {
			r.Retain()
			return r, nil
		},
		Transient: func(error) bool { return false },
	}
}
