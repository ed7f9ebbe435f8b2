package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ch-arrow/charrow/internal/engine"
	"github.com/ch-arrow/charrow/parquetconv"
)

func output(name string) string { return filepath.Join(outputDir, name) }

// fresh removes an earlier output before the clock starts.
func fresh(path string, run contender) contender {
	return func() time.Duration {
		check(os.RemoveAll(path))
		return run()
	}
}

// ch2parquet times the whole process.
func ch2parquet(path string, args ...string) contender {
	return fresh(path, timed(func() { command(binary, append(slices.Clone(args), "-o", path)...) }))
}

// peakMemory returns the megabytes that the command reaches.
func peakMemory(path string, args ...string) float64 {
	check(os.RemoveAll(path))
	return float64(must(engine.PeakMemory(append([]string{binary, "-o", path}, args...)...))) / 1e6
}

// clickHouseRuns times a query in a process of its own, without its start.
func clickHouseRuns(query string) time.Duration {
	return must(engine.Run(query, "--output_format_parquet_compression_method=zstd", "--output_format_parquet_write_bloom_filter=0",
		"--output_format_arrow_compression_method=none"))
}

func clickHouseConverts(table, path, format string) contender {
	return fresh(path, func() time.Duration {
		return clickHouseRuns(fmt.Sprintf("SELECT * FROM %s INTO OUTFILE '%s' FORMAT %s", table, path, format))
	})
}

// onOneCore confines the processes that run starts.
func onOneCore(run contender) contender {
	return func() time.Duration {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var all, one unix.CPUSet
		check(unix.SchedGetaffinity(0, &all))
		defer func() { check(unix.SchedSetaffinity(0, &all)) }()
		for cpu := 0; one.Count() == 0; cpu++ {
			if all.IsSet(cpu) {
				one.Set(cpu)
			}
		}
		check(unix.SchedSetaffinity(0, &one))
		return run()
	}
}

// serialShare returns how much of a job's CPU time, in percent, its calling goroutine takes.
func serialShare(job contender) float64 {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	spent := func(clock int32) float64 {
		var t unix.Timespec
		check(unix.ClockGettime(clock, &t))
		return float64(t.Nano())
	}
	thread, process := spent(unix.CLOCK_THREAD_CPUTIME_ID), spent(unix.CLOCK_PROCESS_CPUTIME_ID)
	job()
	return 100 * (spent(unix.CLOCK_THREAD_CPUTIME_ID) - thread) / (spent(unix.CLOCK_PROCESS_CPUTIME_ID) - process)
}

func frames(args ...string) contender {
	return func() time.Duration {
		out := must(exec.Command(engine.Tool("python"), append([]string{engine.Root("bench", "frames.py")}, args...)...).Output())
		return must(time.ParseDuration(strings.TrimSpace(string(out)) + "s"))
	}
}

var ours, theirs = output("ours.parquet"), output("theirs.parquet")

func parquetSuite() {
	t := newTable("Native to Parquet", "ClickHouse, ms", "ch2parquet, ms", "vs.", "its MB", "our MB", "peak memory, MB")
	for _, w := range tables(allTables...) {
		ms := race(clickHouseConverts(w.table("Native"), theirs, "Parquet"), ch2parquet(ours, w.file("Native")))
		t.row(w.name, ms[0], ms[1], ratio(ms[0]/ms[1]), megabytes(theirs), megabytes(ours), peakMemory(ours, w.file("Native")))
	}
	t.mean()
}

func polarsSuite() {
	t := newTable("polars from memory, and the command from Native", "polars, ms", "ch2parquet, ms", "vs.")
	for _, w := range tables(allTables...) {
		frame := output("frame.parquet")
		ms := race(ch2parquet(ours, w.file("Native")), fresh(frame, frames("write", "polars", ours, frame)))
		t.row(w.name, ms[1], ms[0], ratio(ms[1]/ms[0]))
	}
	t.mean()
}

func diskSuite() {
	t := newTable("The cost of syncing on a disk", "MB", "to a tmpfs, ms", "to the disk, ms")
	for _, w := range tables(allTables...) {
		ms := race(ch2parquet(ours, w.file("Native")), ch2parquet(filepath.Join(dataDir, "synced.parquet"), w.file("Native")))
		t.row(w.name, megabytes(ours), ms[0], ms[1])
	}
}

func commandSuite() {
	t := newTable("Other jobs of the command, times faster than ClickHouse", "Native to Parquet, one core", "from .zst", "from .lz4", "from .gz",
		"from RowBinary", "Parquet to Native", "Native to ArrowStream", "Native to RowBinary")
	for _, w := range tables(mixed...) {
		var cells []any
		add := func(peer, own contender) {
			ms := race(peer, own)
			cells = append(cells, ratio(ms[0]/ms[1]))
		}
		add(onOneCore(clickHouseConverts(w.table("Native"), theirs, "Parquet")), onOneCore(ch2parquet(ours, w.file("Native"))))
		for _, format := range []string{"Native.zst", "Native.lz4", "Native.gz", withTypes} {
			add(clickHouseConverts(w.table(format), theirs, "Parquet"), ch2parquet(ours, w.file(format)))
		}
		other := output("other")
		add(clickHouseConverts(fmt.Sprintf("file('%s', Parquet)", theirs), other, "Native"), ch2parquet(other, ours, "--output-format", "Native"))
		for _, format := range []string{"ArrowStream", withTypes} {
			add(clickHouseConverts(w.table("Native"), other, format), ch2parquet(other, w.file("Native"), "--output-format", format))
		}
		t.row(w.name, cells...)
	}
	t.mean()
}

func framesSuite() {
	t := newTable("Parquet from a table in memory, and DuckDB's scan of the file, ms",
		"polars", "pyarrow", "DuckDB", "ch2parquet, from Native", "vs. fastest", "scan of ClickHouse's", "scan of ours", "vs.")
	for _, w := range tables(mixed...) {
		clickHouseConverts(w.table("Native"), theirs, "Parquet")()
		writes := func(library string) contender {
			return fresh(output("frame.parquet"), frames("write", library, ours, output("frame.parquet")))
		}
		ms := race(ch2parquet(ours, w.file("Native")), writes("polars"), writes("pyarrow"), writes("duckdb"), frames("scan", theirs), frames("scan", ours))
		t.row(w.name, ms[1], ms[2], ms[3], ms[0], ratio(fastest(ms[1:4]...)/ms[0]), ms[4], ms[5], ratio(ms[4]/ms[5]))
	}
}

func (all batches) writeParquet(cores int) contender {
	return timed(func() {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
		all.writeTo(must(parquetconv.NewWriter(io.Discard, all[0].Schema())))
	})
}

func scalingSuite() {
	t := newTable("Parquet writing by cores and rows", "`parquetconv`, 1 core, ms", "2 cores, ms", "vs.", "serial share, %", "command's peak memory, MB", "for ten such files")
	list := tables(mixed...)
	if selected("one column") {
		list = append(list, workload{name: "one column", query: "SELECT hex(cityHash64(number % 3000000)) AS s FROM numbers(10000000)"})
	}
	for _, w := range list {
		path := w.file("Native")
		all := loadBatches(w.bytes("Native"))
		ms := race(all.writeParquet(1), all.writeParquet(2))
		t.row(w.name, ms[0], ms[1], ratio(ms[0]/ms[1]), serialShare(all.writeParquet(2)), peakMemory(ours, path), peakMemory(ours, slices.Repeat([]string{path}, 10)...))
	}
	small := workload{query: strings.Replace(queryOf("logs"), "1500000", "1000", 1)}
	fmt.Printf("\nA file of 1,000 log rows through the command, as a whole process: %.1f ms.\n", race(ch2parquet(ours, small.file("Native")))[0])
}
