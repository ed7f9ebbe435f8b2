// Command bench times charrow beside its peers, and prints the results as Markdown.
//
//	go run . [-runs N] [-only REGEXP] [SUITE...]
//	go run . -chart ../docs/performance.md >../docs/speed.svg
//
// Without a suite it runs them all. It needs the tools of scripts/setup.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"

	"github.com/ch-arrow/charrow/internal/engine"
)

var (
	runs    = flag.Int("runs", 5, "timed runs of each contender")
	only    = flag.String("only", "", "time only the workloads whose names match")
	profile = flag.String("cpuprofile", "", "write a profile of this process")
	chart   = flag.String("chart", "", "time nothing, but draw the tables of this Markdown file as SVG")
	dataDir = engine.Root("bench", "data")
	binary  = engine.Root("bench", "data", "ch2parquet")
	server  *engine.Server
)

type suite struct {
	name string
	run  func()
}

var suites = []suite{
	{"parquet", parquetSuite}, {"command", commandSuite}, {"frames", framesSuite}, {"scaling", scalingSuite}, {"decode", decodeSuite}, {"encode", encodeSuite},
	{"rowbinary", rowBinarySuite}, {"events", eventsSuite}, {"server", serverSuite}, {"dataset", datasetSuite}, {"matrix", matrixSuite},
	{"service", serviceSuite},
	{"ahead", aheadSuite}, {"back", backSuite}, {"load", loadSuite}, {"reader", readerSuite},
}

func main() {
	if flag.Parse(); *chart != "" {
		drawChart(*chart)
		return
	}
	for _, name := range flag.Args() {
		if !slices.ContainsFunc(suites, func(s suite) bool { return s.name == name }) {
			log.Fatalf("unknown suite %q", name)
		}
	}
	check(os.MkdirAll(dataDir, 0o777))
	command("go", "build", "-C", engine.Root(), "-o", binary, "./cmd/ch2parquet")
	server = must(engine.Start())
	defer server.Stop()
	defer startProfile()()

	fmt.Printf("%s, %d cores, medians of %d runs.\n", runtime.Version(), runtime.NumCPU(), *runs)
	for _, s := range suites {
		if flag.NArg() == 0 || slices.Contains(flag.Args(), s.name) {
			s.run()
		}
	}
}

func selected(name string) bool { return regexp.MustCompile(*only).MatchString(name) }

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func command(name string, args ...string) {
	c := exec.Command(name, args...)
	if out, err := c.CombinedOutput(); err != nil {
		log.Panicf("%s %q: %v: %s", name, args, err, out)
	}
}
