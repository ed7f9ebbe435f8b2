package parquetfile_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/stream"
	. "github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/parquetconv"
)

func TestBatchesKeepToTheirSizeWhereFewRowsHaveMostBytes(t *testing.T) {
	type row struct {
		ID       int64   `parquet:"id"`
		Plain    string  `parquet:"plain,plain"`
		Prefixed string  `parquet:"prefixed,delta"`
		List     []int64 `parquet:"list,list"`
	}
	const batchBytes, groupRows = 256 << 10, 10_000
	for name, enlarge := range map[string]func(*row){
		"plain":    func(r *row) { r.Plain = strings.Repeat("x", 16_000) },
		"prefixed": func(r *row) { r.Prefixed = strings.Repeat("x", 16_000) },
		"list":     func(r *row) { r.List = slices.Repeat([]int64{r.ID}, 2000) },
	} {
		rows := make([]row, 3*groupRows)
		for i := range rows {
			rows[i] = row{int64(i), fmt.Sprint(i), fmt.Sprint(-i), []int64{1}}
			if i >= 5000 && i < 5200 || i >= 2*groupRows-200 && i < 2*groupRows {
				enlarge(&rows[i])
			}
		}
		var file bytes.Buffer
		w := parquet.NewGenericWriter[row](&file, parquet.PageBufferSize(32<<10), parquet.MaxRowsPerRowGroup(groupRows))
		for i := range rows { // one at a time, as it ends pages only between calls
			_, err := w.Write(rows[i : i+1])
			require.NoError(t, err)
		}
		require.NoError(t, w.Close())

		want := mustRead(t, file.Bytes())
		require.Len(t, want, 3)
		for _, concurrency := range []int{1, 16} {
			got := mustRead(t, file.Bytes(), parquetconv.WithBatchSize(0, batchBytes),
				parquetconv.WithConcurrency(concurrency))
			RequireSameRows(t, want, got)
			for _, batch := range got {
				assert.Less(t, stream.SizeOf(batch), int64(3*batchBytes), name)
			}
		}
	}
}

func TestEveryTypeIsCutToMatchAnUnevenColumn(t *testing.T) {
	const rows, long = 2000, 60
	for _, name := range []string{"scalars", "sparse", "dynamic"} {
		block := Repeated(t, name+".native", rows)
		columns, size := binary.Uvarint(block)
		block = slices.Concat(binary.AppendUvarint(nil, columns+1), block[size:], Bytes(Text("pad"), Text("String")))
		for i := range rows {
			value := fmt.Sprint(i)
			if i >= rows/2 && i < rows/2+long {
				value += strings.Repeat("x", 100_000)
			}
			block = append(block, Bytes(Text(value))...)
		}
		want := readNative(t, block)
		data := write(t, want)
		got := mustRead(t, data, parquetconv.WithBatchSize(rows/10, 0), parquetconv.WithConcurrency(4))
		assert.Greater(t, len(got), 10, name)
		RequireSameRows(t, want, got)

		// The allocator checks that a reader which stops within such a batch frees it.
		r, err := parquetconv.NewReader(bytes.NewReader(data), int64(len(data)),
			parquetconv.WithBatchSize(rows/10, 0), parquetconv.WithAllocator(Allocator(t)))
		require.NoError(t, err)
		for range 6 {
			require.True(t, r.Next())
		}
		assert.Less(t, r.RecordBatch().NumRows(), int64(rows/10), name)
		r.Release()
	}
}
