//go:build integration && memory

package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/engine"
)

func TestMemoryHolds(t *testing.T) {
	columns := make([]string, 10000)
	for i := range columns {
		columns[i] = fmt.Sprint("n AS c", i)
	}
	const hashes = "toLowCardinality(hex(sipHash128(number))) AS s"
	for _, c := range []struct {
		name, columns    string
		rows, blockRows  int
		mebibytes, cores int
		flags            string
	}{
		{"tiny blocks", "number AS id, number % 10 AS k, toString(number) AS s", 200_000, 1, 128, 2, "--partition-by k"},
		{"wide", "number % 100 AS k, cityHash64(number) AS n, " + strings.Join(columns, ", "), 3100, 100, 128, 2,
			"--partition-by k"},
		{"many partitions", "number AS id, cityHash64(number) % 50000 AS k", 1_000_000, 65409, 128, 2, "--partition-by k"},
		{"large blocks", "number AS id, arrayMap(i -> cityHash64(number, i), range(400)) AS a, repeat(hex(id), 100) AS s",
			100_000, 65409, 128, 2, ""},
		{"dictionaries", hashes, 28_000_000, 65409, 1024, 16, ""},
		{"high level", "number AS id, toString(cityHash64(number) % 100000) AS s", 5_000_000, 65409, 1024, 64,
			"--compression-level 12"},
	} {
		for _, scale := range []int{1, 10} {
			t.Run(fmt.Sprintf("x%d/%s", scale, c.name), func(t *testing.T) {
				source, dir := t.TempDir()+"/in.native", t.TempDir()+"/"
				sql := fmt.Sprintf("INSERT INTO FUNCTION %s SELECT %s FROM numbers(%d)",
					file(source, "Native"), c.columns, c.rows*scale)
				query(t, sql, fmt.Sprint("max_block_size=", c.blockRows), "min_insert_block_size_rows=0",
					"min_insert_block_size_bytes=0", "max_query_size=10000000", "max_ast_elements=10000000",
					"max_expanded_ast_elements=10000000")

				t.Setenv("GOMAXPROCS", fmt.Sprint(c.cores))
				command := []string{binary, source, "-o", dir, "--memory", fmt.Sprint(c.mebibytes, "MiB")}
				peak, err := engine.PeakMemory(append(command, strings.Fields(c.flags)...)...)
				require.NoError(t, err)
				t.Logf("%d of %d MiB", peak>>20, c.mebibytes)
				assert.LessOrEqual(t, peak, c.mebibytes<<20*6/5)
			})
		}
	}
}
