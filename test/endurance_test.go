//go:build integration

package test

import (
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/client"
	"github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/parquetconv"
	"github.com/ch-arrow/charrow/rowbinary"
)

func TestHugeClaimsAreRefusedUnderACap(t *testing.T) {
	refused := func(data []byte, args ...string) string {
		// 2 GiB of memory, and a second of processor time. Either would end the process with another status than 1.
		command := exec.Command("sh", append([]string{"-c", `ulimit -d 2097152 && ulimit -t 1 && exec "$@"`, "sh",
			binary, "-o", "-"}, args...)...)
		var stderr bytes.Buffer
		command.Stdin, command.Stderr = bytes.NewReader(data), &stderr
		_ = command.Run()
		assert.Equal(t, 1, command.ProcessState.ExitCode(), "%.60q: %.300s", data, stderr.String())
		return stderr.String()
	}
	for _, data := range testkit.HugeClaims() {
		refused(data)
	}
	for _, typeName := range []string{
		"String", "Array(UInt256)", "Array(Tuple())", "Array(Nothing)", "Map(Tuple(), Tuple())", "JSON",
	} {
		refused(testkit.Bytes("ffffffff03"), "--input-format", "RowBinary", "--structure", "c "+typeName)
	}
	refused(testkit.WithChecksum(testkit.Bytes("90 0a000000 ffffff3f 00")), "--input-compression", "frames")

	source := dump(t, "SELECT hex(cityHash64(number)) AS s FROM numbers(100)")
	for _, header := range []format.PageHeader{
		{UncompressedPageSize: 1<<31 - 1},
		{DataPageHeader: thrift.New(format.DataPageHeader{NumValues: 1<<31 - 1})},
	} {
		data := load(t, convert(t, source, "out.parquet"))
		claim, err := thrift.Marshal(new(thrift.CompactProtocol), &header)
		require.NoError(t, err)
		copy(data[len("PAR1"):], claim)
		assert.Contains(t, refused(data, "--input-format", "Parquet"), "Filler limit")
	}
	assert.Contains(t, refused(load(t, convert(t, source, "out.arrows")), "--input-format", "ArrowStream", "--limit",
		"FrameSize=99"), "FrameSize limit")
}

func TestClosedPipeEndsCleanly(t *testing.T) {
	command := exec.Command(binary, "--url", "clickhouse://"+server.TCP, "-q",
		"SELECT rand64() AS unread FROM system.numbers", "-o", "-")
	out, err := command.StdoutPipe()
	require.NoError(t, err)
	var stderr bytes.Buffer
	command.Stderr = &stderr
	require.NoError(t, command.Start())
	_, err = io.CopyN(io.Discard, out, 100)
	require.NoError(t, err)
	require.NoError(t, out.Close())
	require.EqualError(t, command.Wait(), "exit status 1")
	assert.Contains(t, stderr.String(), "broken pipe")
	requireRunning(t, "unread", "0")
}

// liveHeap returns the bytes that the program still uses.
func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // pools keep their items for one more
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// An hour of three batches a second goes from one query into every writer, with a new dictionary and JSON path in each.
func TestLongRunLeaksNothing(t *testing.T) {
	const batches, warm = 3 * 3600, 1800
	goroutines, mem := runtime.NumGoroutine(), testkit.Allocator(t)
	for _, p := range []protocol{{"http", server.HTTP, "compress=1"}, {"clickhouse", server.TCP, "compress=1"}} {
		t.Run(p.scheme, func(t *testing.T) {
			c := p.connect(t)
			result, err := c.Query(t.Context(), fmt.Sprintf(`SELECT number, toLowCardinality(toString(number)) AS low, concat('{"p', low, '":[1]}')::JSON AS j
				FROM numbers(%d) SETTINGS max_block_size = 1`, batches))
			require.NoError(t, err)
			defer result.Release()
			blocks, err := native.NewWriter(io.Discard, result.Schema(), native.WithAllocator(mem))
			require.NoError(t, err)
			rows, err := rowbinary.NewWriter(io.Discard, result.Schema(), rowbinary.WithAllocator(mem))
			require.NoError(t, err)

			var file *parquetconv.Writer
			var before, count int
			for ; result.Next(); count++ {
				if count%100 == 0 {
					file, err = parquetconv.NewWriter(io.Discard, result.Schema(), parquetconv.WithAllocator(mem))
					require.NoError(t, err)
				}
				for _, w := range []testkit.Writer{blocks, rows, file} {
					require.NoError(t, w.Write(result.RecordBatch()))
				}
				if count%100 != 99 {
					continue
				}
				require.NoError(t, file.Close())
				// Short queries and inserts too, and results that are dropped early.
				other, err := c.Query(t.Context(), "SELECT number FROM numbers(1000) SETTINGS max_block_size = 10")
				require.NoError(t, err)
				other.Release()
				one, err := array.NewRecordReader(result.Schema(), []arrow.RecordBatch{result.RecordBatch()})
				require.NoError(t, err)
				require.NoError(t, c.Exec(t.Context(),
					"CREATE TABLE IF NOT EXISTS endless (number UInt64, low String, j JSON) ENGINE = Null"))
				_, err = c.Insert(t.Context(), "endless", one, client.WithSetting("async_insert", "0"))
				require.NoError(t, err)
				one.Release()
				switch count + 1 {
				case warm:
					before = liveHeap()
				case batches:
					// The dropped result is still being drained, with buffers from a pool.
					assert.EventuallyWithT(t, func(t *assert.CollectT) {
						assert.Less(t, liveHeap()-before, 2<<20)
					}, 10*time.Second, 10*time.Millisecond)
				}
			}
			require.NoError(t, result.Err())
			require.Equal(t, batches, count)
		})
	}
	// Eventually runs its check on a goroutine of its own.
	assert.Eventually(t, func() bool {
		return runtime.NumGoroutine() <= goroutines+1
	}, 10*time.Second, 10*time.Millisecond)
}
