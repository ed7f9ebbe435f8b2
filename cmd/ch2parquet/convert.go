package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/spf13/cobra"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/cmd/internal/export"
	"github.com/ch-arrow/charrow/cmd/internal/formats"
	"github.com/ch-arrow/charrow/cmd/internal/progress"
	"github.com/ch-arrow/charrow/internal/parquetfile"
	"github.com/ch-arrow/charrow/internal/store"
	"github.com/ch-arrow/charrow/parquetconv"
	"github.com/ch-arrow/charrow/typemap"
)

// metered runs a command with progress, and writes its summary.
func (a *app) metered(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		out, style := a.stderr, cmp.Or(a.style, progress.None)
		if a.quiet {
			out = io.Discard
		} else if a.style == "" && isTerminal(out) && command.Flags().Lookup("progress") != nil {
			style = progress.Bar
		}
		if a.memory < minMemory {
			return misusef("--memory must be at least 128MiB")
		}
		a.meter = progress.Start(out, style)
		a.read.Config.Reuse, a.read.Config.Notify = true, a.meter.Notice
		err := run(command.Context(), args)
		summary, _ := json.Marshal(a.meter.Stop(err)) // plain values cannot fail
		switch summary = append(summary, '\n'); a.summary {
		case "":
			return err
		case "-":
			_, _ = a.stderr.Write(summary)
			return err
		}
		return cmp.Or(err, os.WriteFile(a.summary, summary, 0o666))
	}
}

func (a *app) convert(ctx context.Context, args []string) error {
	fromServer, err := a.server.readsServer(args)
	if err = cmp.Or(err, a.planOutput()); err != nil {
		return err
	}
	if store.IsDirectory(a.output) {
		return a.exportDataset(ctx, args, fromServer)
	}
	out, err := a.createOutput(ctx)
	if err != nil {
		return err
	}
	defer out.Discard()
	src, err := a.open(ctx, args, func(s *export.Source) (array.RecordReader, error) {
		s.FitBlocks(ctx, a.read.Config.BatchBytes)
		if a.meter.ExpectRows(s.Rows()); s.Rows() > 0 {
			return s.Open(ctx)
		}
		return s.Open(ctx, client.WithProgress(func(p client.Progress) { a.meter.Reach(int64(p.Rows), int64(p.TotalRows)) }))
	})
	if err != nil {
		return err
	}
	defer src.Release()
	if err := formats.Copy(ctx, a.meter.Counting(out), countedRows{src, &a.meter.Rows}, a.write); err != nil {
		return err
	}
	a.meter.Files.Add(1)
	return out.Commit()
}

// sparkForms replace UUID and nanosecond timestamps.
var sparkForms = []typemap.Override{{Name: "type:UUID", Form: "text"}, {Name: "type:DateTime64", Form: "us"}}

// planOutput refuses what cannot work before anything is opened, and asks the input for the forms that the output wants.
func (a *app) planOutput() (err error) {
	if a.output == "" {
		return misusef("name an output with -o, or use -o - for standard output")
	}
	if a.output == "-" && isTerminal(a.stdout) {
		return misusef("the output is binary; redirect it, or use ch2parquet head to look at rows")
	}
	if a.write, err = a.write.For(a.output); err != nil {
		return misuse{err}
	}
	if err := a.checkDataset(); err != nil {
		return err
	}
	a.planMemory()
	said := sync.Map{} // every file of a dataset has the same notices
	a.write.Parquet = a.parquet.options(func(notice string) {
		if _, repeated := said.LoadOrStore(notice, true); !repeated {
			a.meter.Notice(notice)
		}
	})
	if a.compat != "" {
		a.read.Config.Mapping.Overrides, a.write.Parquet = slices.Concat(sparkForms, a.read.Config.Mapping.Overrides), append(a.write.Parquet, parquetconv.WithPlainFloats())
	}
	if err := parquetfile.NewConfig(a.write.Parquet...).Check(); err != nil {
		return misuse{err}
	}
	a.write.Parquet = append(a.write.Parquet, parquetconv.WithBloomFilters(a.parquet.bloom...))
	a.write.Config = a.read.Config
	a.read.Config.Mapping.Defaults = a.write.Format.Defaults()
	return nil
}

func (a *app) createOutput(ctx context.Context) (store.Pending, error) {
	if a.output == "-" {
		return store.Unbuffered{Writer: a.stdout}, nil
	}
	dir, name := store.Split(a.output)
	s, err := store.Open(dir, a.s3)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(a.output); err == nil && info.IsDir() {
		return nil, misusef("%s is a directory; end it with / to write a dataset there", a.output)
	}
	if exists, err := s.Exists(ctx, name); err != nil {
		return nil, err
	} else if exists && !a.overwrite {
		return nil, fmt.Errorf("%s exists; use --overwrite to replace it", a.output)
	}
	return s.Create(ctx, name)
}
