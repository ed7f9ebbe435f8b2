package load

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/ch-arrow/charrow/client"
)

// The server gathers an insert's rows into blocks of a million rows or 256 MiB, and writes a part for each partition
// of each block. It refuses a block of more than 100 partitions.
const (
	partitionsSetting = "max_partitions_per_insert_block"
	blockRowsSetting  = "min_insert_block_size_rows"
	blockBytesSetting = "min_insert_block_size_bytes"

	blockRows, blockBytes = 1 << 20, 256 << 20
	partitionedRows       = 16_000_000
	// maxPartitions is every day of 27 years. A key that gives more is a mistake, which the server should still catch.
	maxPartitions = 10000
)

// boundingMemory are settings with which somebody has chosen how much an insert may hold.
var boundingMemory = []string{blockRowsSetting, blockBytesSetting, "max_memory_usage"}

// planParts lets a block have many partitions. For a table that has partitions it also has blocks end only at their
// size in bytes, so that rows in no order still make parts of some size.
func (l *loader) planParts(ctx context.Context) {
	l.partOptions = l.prefer(partitionsSetting, strconv.Itoa(maxPartitions))
	isSet := func(name string) bool { return cmp.Or(l.profile.Value(name), "0") != "0" }
	if slices.ContainsFunc(boundingMemory, isSet) {
		return
	}
	rows, err := l.ask(ctx, "SELECT partition_key != '', engine, empty(dependencies_table) FROM system.tables WHERE "+
		inSystemTables(l.table))
	if err != nil || len(rows) == 0 || len(rows[0]) != 3 { // the rows are stored all the same
		return
	}
	partitioned, engine, hasViews := rows[0][0] == "1", rows[0][1], rows[0][2] != "1"
	if partitioned {
		l.partOptions = append(l.partOptions, l.prefer(blockRowsSetting, strconv.Itoa(partitionedRows))...)
	}
	if slices.Contains(plainEngines, engine) && !hasViews && !slices.ContainsFunc(needingOneInsert, isSet) {
		l.planRelay(partitioned)
	}
}

// maxRunFiles keeps a block within the limit on partitions where each file is one, as in a dataset.
func (l *loader) maxRunFiles() int {
	if l.prefer(partitionsSetting, "") != nil {
		return maxPartitions / 2
	}
	limit, _ := strconv.Atoi(cmp.Or(l.profile.Value(partitionsSetting), "100"))
	return cmp.Or(limit, maxPartitions) // 0 is no limit
}

// prefer gives a setting a value, unless the user has given it another or may not change it.
func (l *loader) prefer(setting, value string) []client.Option {
	if l.profile.Given(setting) || !l.profile.Allows(setting) {
		return nil
	}
	return []client.Option{client.WithSetting(setting, value)}
}
