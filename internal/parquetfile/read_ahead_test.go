package parquetfile_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/parquetconv"
)

type pagedRow struct {
	ID   uint64 `parquet:"id"`
	Text string `parquet:"text,plain"`
	Kind string `parquet:"kind,dict"`
}

// pagedFile has another library write three row groups of pages that are large enough to be decoded ahead.
// One value is so long that the header of its page, which has it as a bound, takes several reads.
func pagedFile(t *testing.T) ([]pagedRow, []byte) {
	t.Helper()
	random, rows := rand.New(rand.NewPCG(1, 2)), make([]pagedRow, 60000)
	for i := range rows {
		rows[i] = pagedRow{random.Uint64(), fmt.Sprint("text ", random.Uint64()), fmt.Sprint(random.IntN(50))}
	}
	rows[30000].Text = string(bytes.Repeat([]byte("z"), 5000))
	var file bytes.Buffer
	require.NoError(t, parquet.Write(&file, rows, parquet.Compression(&parquet.Zstd), parquet.DataPageStatistics(true),
		parquet.PageBufferSize(40<<10), parquet.MaxRowsPerRowGroup(25000)))
	return rows, file.Bytes()
}

// readFromDisk returns up to limit rows of a file, which it cuts to a size once its footer has been read.
func readFromDisk(t *testing.T, data []byte, size, limit, concurrency int) (rows []pagedRow, _ error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "paged.parquet")
	require.NoError(t, os.WriteFile(path, data, 0o666))
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	defer file.Close()
	mem := memory.NewCheckedAllocator(memory.DefaultAllocator)
	defer mem.AssertSize(t, 0)
	r, err := parquetconv.NewReader(file, int64(len(data)),
		parquetconv.WithConcurrency(concurrency), parquetconv.WithBatchSize(7000, 0), parquetconv.WithAllocator(mem))
	require.NoError(t, err)
	defer r.Release()
	require.NoError(t, file.Truncate(int64(size)))
	for len(rows) < limit && r.Next() {
		batch := r.RecordBatch()
		ids, texts, kinds := batch.Column(0).(*array.Uint64), batch.Column(1), batch.Column(2)
		for i := range ids.Len() {
			rows = append(rows, pagedRow{ids.Value(i), texts.ValueStr(i), kinds.ValueStr(i)})
		}
	}
	return rows, r.Err()
}

func TestPagesOfALocalFileComeInOrder(t *testing.T) {
	want, data := pagedFile(t)
	for _, concurrency := range []int{1, 2, 16} {
		got, err := readFromDisk(t, data, len(data), len(want)+1, concurrency)
		require.NoError(t, err)
		require.Equal(t, want, got)
		got, err = readFromDisk(t, data, len(data), 1, concurrency)
		require.NoError(t, err)
		require.Equal(t, want[:7000], got)
	}
}

func TestDamageToALocalFileEndsTheRowsBeforeIt(t *testing.T) {
	want, data := pagedFile(t)
	flipped := bytes.Clone(data)
	flipped[len(data)*2/3] ^= 1
	for _, concurrency := range []int{1, 16} {
		got, err := readFromDisk(t, flipped, len(data), len(want), concurrency)
		require.ErrorContains(t, err, "row group 2")
		require.ErrorContains(t, err, "checksum")
		require.Equal(t, want[:len(got)], got)
		assert.GreaterOrEqual(t, len(got), 25000)

		got, err = readFromDisk(t, data, len(data)*2/3, len(want), concurrency)
		require.ErrorContains(t, err, "row group 2")
		require.Equal(t, want[:len(got)], got)
	}
}
