package main

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"time"
)

// contender does its job once, and returns the time that counts. A nil one cannot do the job.
type contender func() time.Duration

func timed(job func()) contender {
	return func() time.Duration {
		start := time.Now()
		job()
		return time.Since(start)
	}
}

// race returns each contender's median in milliseconds, or NaN. They take turns, after one run to warm up.
func race(contenders ...contender) []float64 {
	times := make([][]time.Duration, len(contenders))
	for round := range 1 + *runs {
		for i, run := range contenders {
			if run == nil {
				continue
			}
			runtime.GC()
			if elapsed := run(); round > 0 {
				times[i] = append(times[i], elapsed)
			}
		}
	}
	medians := make([]float64, len(contenders))
	for i, all := range times {
		if medians[i] = math.NaN(); all != nil {
			slices.Sort(all)
			medians[i] = all[len(all)/2].Seconds() * 1000
		}
	}
	return medians
}

// orNil returns nil for a peer that fails at the job.
func orNil(peer contender) (usable contender) {
	defer func() { _ = recover() }()
	peer()
	return peer
}

// fastest returns the least of the times that are not NaN.
func fastest(times ...float64) float64 {
	times = slices.DeleteFunc(slices.Clone(times), math.IsNaN)
	if len(times) == 0 {
		return math.NaN()
	}
	return slices.Min(times)
}

// ratio is how many times faster something is. A table ends with the geometric mean of each column of them.
type ratio float64

type table struct{ ratios [][]float64 }

func newTable(title string, columns ...string) *table {
	fmt.Printf("\n## %s\n\n| | %s |\n|---%s|\n", title, strings.Join(columns, " | "), strings.Repeat("|--:", len(columns)))
	return &table{make([][]float64, len(columns))}
}

func (t *table) row(name string, cells ...any) {
	fmt.Print("| ", name, " |")
	for i, cell := range cells {
		switch value := cell.(type) {
		case ratio:
			if cell = "-"; !math.IsNaN(float64(value)) {
				cell, t.ratios[i] = fmt.Sprintf("%.2fx", value), append(t.ratios[i], float64(value))
			}
		case float64:
			if cell = fmt.Sprintf("%.*f", int(min(max(2-math.Log10(value), 0), 2)+0.5), value); math.IsNaN(value) {
				cell = "-"
			}
		}
		fmt.Print(" ", cell, " |")
	}
	fmt.Println()
}

func (t *table) mean() {
	cells := make([]any, len(t.ratios))
	for i, ratios := range t.ratios {
		if cells[i] = ""; ratios != nil {
			cells[i] = ratio(geometricMean(ratios))
		}
	}
	t.row("geometric mean", cells...)
}

func geometricMean(values []float64) float64 {
	sum := 0.0
	for _, v := range values {
		sum += math.Log(v)
	}
	return math.Exp(sum / float64(len(values)))
}

func megabytes(path string) float64 { return float64(must(os.Stat(path)).Size()) / 1e6 }

func startProfile() (stop func()) {
	if *profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(*profile))))
	}
	return pprof.StopCPUProfile
}
