// Command ch2parquet converts between ClickHouse, Arrow and Parquet.
// Run it with --help, or see docs/command.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"
	_ "time/tzdata" // Windows and small containers have no zone database

	"github.com/spf13/cobra"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/cmd/internal/job"
	"github.com/ch-arrow/charrow/internal/wire"
)

const (
	exitFailure = 1
	exitMisuse  = 2

	// cleanupTime is how long an interrupted run may take to cancel its query and remove its files.
	cleanupTime = 15 * time.Second
)

// version is set by the release script.
var version string

func main() {
	tuneCollector()
	signal.Ignore(syscall.SIGPIPE) // a closed pipe is then an error, and the run cleans up
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() {
		stop() // a second signal ends the process at once
		time.Sleep(cleanupTime)
		os.Exit(exitFailure)
	})
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newCommand(&app{stdin: stdin, stdout: stdout, stderr: stderr})
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	command, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil && !errors.As(err, new(*client.InsertError)): // that one says what was written
		fmt.Fprintln(stderr, "ch2parquet: interrupted")
	case errors.As(err, new(misuse)):
		fmt.Fprintf(stderr, "ch2parquet: %s\nRun '%s --help' for usage.\n", wire.Printable(job.Explain(err)), command.CommandPath())
		return exitMisuse
	default:
		fmt.Fprintln(stderr, "ch2parquet:", wire.Printable(job.Explain(err)))
	}
	return exitFailure
}

// misuse is a mistake on the command line.
type misuse struct{ error }

func (m misuse) Unwrap() error { return m.error }

func misusef(format string, args ...any) error { return misuse{fmt.Errorf(format, args...)} }

func versionString() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

func newCommand(a *app) *cobra.Command {
	root := &cobra.Command{
		Use: "ch2parquet [INPUT...] -o OUTPUT",
		Long: `Convert between ClickHouse, Arrow and Parquet.

  ch2parquet dump.native.zst -o out.parquet
  ch2parquet rows.bin --input-format RowBinary --structure 'id UInt64, name String' -o out.parquet
  ch2parquet out.parquet -o back.native
  ch2parquet --url http://host:8123 --query 'SELECT ...' -o out.parquet
  ch2parquet --url clickhouse://host:9000 --table db.events -o s3://bucket/events/ --partition-by day --file-size 512MB
  ch2parquet load out.parquet --url http://host:8123 --table db.events --create

Formats go by extension (.native, .rowbinary, .parquet, .arrow, .arrows) or by flag.
With neither, input is Native and output is Parquet. "-" is standard input or output.`,
		Version:       versionString(),
		Args:          cobra.ArbitraryArgs,
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE:          a.metered(a.convert),
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return misuse{err} })
	schema := &cobra.Command{Use: "schema [INPUT...]", Short: "Show the columns, with their ClickHouse and Arrow types", RunE: a.metered(a.schema)}
	head := &cobra.Command{Use: "head [INPUT...]", Short: "Show the first rows", RunE: a.metered(a.head)}
	head.Flags().IntVarP(&a.headRows, "rows", "n", 10, "how many rows to show")
	load := &cobra.Command{Use: "load [INPUT...] --table TABLE", Short: "Insert files or a dataset into a table", RunE: a.metered(a.load)}
	root.AddCommand(schema, head, load)

	type group = func(*cobra.Command)
	for command, groups := range map[*cobra.Command][]group{
		root:   {a.outputFlags, a.datasetFlags, a.inputFlags, a.connectionFlags, a.selectionFlags, a.reportFlags},
		schema: {a.inputFlags, a.connectionFlags, a.selectionFlags},
		head:   {a.inputFlags, a.connectionFlags, a.selectionFlags},
		load:   {a.loadFlags, a.connectionFlags, a.inputFlags, a.reportFlags},
	} {
		command.Flags().SortFlags = false
		for _, add := range groups {
			add(command)
		}
	}
	return root
}
