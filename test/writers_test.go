//go:build integration

package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASecondRunStopsTheFirstOrIsRefused(t *testing.T) {
	createEvents(t, "PARTITION BY day")
	for _, flag := range []string{"--overwrite", "--resume", "--quiet"} {
		dir := t.TempDir() + "/"
		args := exportEvents(dir, "--file-rows", "100", "--setting", "max_threads=1")
		var stderr strings.Builder
		first := exec.Command(binary, args...)
		first.Stderr = &stderr
		require.NoError(t, first.Start())
		require.Eventually(t, func() bool {
			files, _ := filepath.Glob(dir + "*.parquet")
			return len(files) > 150
		}, time.Minute, time.Millisecond)
		require.NoError(t, first.Process.Signal(syscall.SIGSTOP))
		_, refusal, err := tryCommand(append(exportEvents(dir), flag)...)
		require.NoError(t, first.Process.Signal(syscall.SIGCONT))

		if flag == "--quiet" {
			require.Error(t, err)
			assert.Contains(t, refusal, "still running")
			require.NoError(t, first.Wait(), stderr.String())
		} else {
			require.NoError(t, err, refusal)
			require.Error(t, first.Wait())
			assert.Contains(t, stderr.String(), "taken the output over")
		}
		requireEvents(t, dir)
		assert.Empty(t, filesIn(t, dir, ".tmp"))
	}
}

func TestOnlyOneOfSeveralRunsWritesANewFile(t *testing.T) {
	source, output := dump(t, "SELECT cityHash64(number) AS n FROM numbers(2000000)"), t.TempDir()+"/out.parquet"
	var runs sync.WaitGroup
	outcomes := make([]string, 4)
	for i := range outcomes {
		runs.Go(func() { _, outcomes[i], _ = tryCommand(source, "-o", output) })
	}
	runs.Wait()
	assert.Equal(t, 3, strings.Count(strings.Join(outcomes, ""), "exists"))
	assert.Equal(t, []string{output}, filesIn(t, filepath.Dir(output), ""))
}

func TestASliceThatMissesANightJoinsNoOther(t *testing.T) {
	createEvents(t, "PARTITION BY day")
	dir := t.TempDir() + "/"
	slice := func(night string, i int) []string {
		return exportEvents(dir, "--slice", fmt.Sprint(i, "/3"), "--overwrite", "--run-id", night)
	}
	requireRefused(t, "--run-id", exportEvents(dir, "--slice", "0/3", "--overwrite")...)
	ch2parquet(t, slice("monday", 0)...)
	ch2parquet(t, slice("monday", 1)...)
	query(t, "INSERT INTO events SELECT id + 1000000, day, kind, payload FROM events")
	ch2parquet(t, slice("tuesday", 2)...)
	require.NoFileExists(t, dir+"_SUCCESS")
	for _, i := range []int{0, 1, 0} {
		ch2parquet(t, slice("tuesday", i)...)
	}
	requireEvents(t, dir)
	requireRefused(t, "has been replaced", slice("monday", 2)...)
}

func TestLoadsOfPartsOfADatasetAreWhole(t *testing.T) {
	createEvents(t, "PARTITION BY day")
	dir := t.TempDir() + "/lake/"
	ch2parquet(t, exportEvents(dir, "--partition-by", "day", "--file-rows", "6000")...)
	loadCopy := func(inputs ...string) []string {
		query(t, "CREATE OR REPLACE TABLE events_copy AS events")
		return append([]string{"load", "--url", "http://" + server.HTTP, "--table", "events_copy"}, inputs...)
	}
	requireLoaded := func(where string, inputs ...string) {
		ch2parquet(t, loadCopy(inputs...)...)
		requireSameRows(t, "(SELECT * FROM events WHERE "+where+" ORDER BY id)",
			"(SELECT * FROM events_copy ORDER BY id)")
	}
	expand := func(pattern string) []string {
		names, err := filepath.Glob(dir + pattern)
		require.NoError(t, err)
		return names
	}
	requireLoaded("day = '2024-01-02'", dir+"day=2024-01-02/")
	requireLoaded("day >= '2024-01-10'", dir+"day=2024-01-1*/")
	requireLoaded("1", expand("*/*.parquet")...)
	requireLoaded("1", expand("*")...)
	requireLoaded("1", filepath.Dir(filepath.Dir(dir)))
	requireRefused(t, "read twice", loadCopy(dir, dir+"day=2024-01-02")...)

	require.NoError(t, os.Remove(expand("day=2024-01-12/*")[0]))
	for _, inputs := range [][]string{{dir}, expand("*/*.parquet")} {
		requireRefused(t, "is missing", loadCopy(inputs...)...)
		assert.Equal(t, "0", text(t, "SELECT count() FROM events_copy"))
	}
	ch2parquet(t, exportEvents(dir, "--partition-by", "day", "--resume")...)
	requireLoaded("1", dir)
}
