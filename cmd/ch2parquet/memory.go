package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/ch-arrow/charrow/internal/store"
)

const (
	defaultMemory = 1 << 30
	minMemory     = 128 << 20
	// baseMemory is what the program takes before it has any data.
	baseMemory = 64 << 20
	// unitMemory is the least for a parallel unit. Whatever it is asked for, a server may send whole granules, of 10 MiB.
	unitMemory = 64 << 20
)

// ballast is never touched. It spares a small heap from being collected all the time.
var ballast []byte //nolint:unused // it only has to be there

// tuneCollector suits a heap that is mostly buffers that stay in use: garbage should add little to it.
func tuneCollector() {
	ballast = make([]byte, 128<<20)
	debug.SetGCPercent(8)
}

// planMemory shares --memory out among the buffers of each parallel unit.
func (a *app) planMemory() {
	d := &a.dataset
	if fitting := (a.memory - baseMemory) / unitMemory; d.Parallel > fitting {
		d.Parallel = fitting
		a.meter.Notice(fmt.Sprintf("--parallel is lowered to %d, to fit --memory", fitting))
	}
	share := (a.memory - baseMemory) / max(d.Parallel, 1)
	a.read.Config.BatchBytes = max(1, min(share/24, 32<<20))
	a.s3.PartSize, d.FooterBytes = share/32, share/6
	if len(d.PartitionBy) > 0 {
		// Two rounds of rows, and two writers.
		d.BufferBytes, d.OpenFiles, a.s3.PartSize = share/8, max(1, 32/d.Parallel), 0
		if strings.HasPrefix(a.output, "s3://") {
			d.OpenFiles = max(1, min(d.OpenFiles, share/6/store.MinPartSize))
		}
		share, d.FooterBytes = share/3, d.FooterBytes/d.OpenFiles
	}
	// A writer holds about three row groups, and each of its workers up to one more.
	p := &a.parquet
	p.groupBytes = max(1, min(p.groupBytes, share/10))
	p.concurrency = max(1, min(runtime.GOMAXPROCS(0), share/max(p.groupBytes, 8<<20)-4))
}
