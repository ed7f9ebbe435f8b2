package parquetfile_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/parquet-go/parquet-go/format"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/parquetconv"
)

// stringBatch has a column for each function, of the rows from first on.
func stringBatch(mem memory.Allocator, first, rows int, columns ...func(row int) string) arrow.RecordBatch {
	fields := make([]arrow.Field, len(columns))
	for i := range fields {
		fields[i] = arrow.Field{Name: fmt.Sprint("c", i), Type: arrow.BinaryTypes.String}
	}
	builder := array.NewRecordBuilder(mem, arrow.NewSchema(fields, nil))
	defer builder.Release()
	for i, value := range columns {
		for row := range rows {
			builder.Field(i).(*array.StringBuilder).Append(value(first + row))
		}
	}
	return builder.NewRecordBatch()
}

func noise(row int) string { return fmt.Sprintf("%016x", rand.NewPCG(uint64(row), 1).Uint64()) }

// peakAllocator notes the most that was in use.
type peakAllocator struct {
	mutex      sync.Mutex
	used, peak int
}

func (p *peakAllocator) Allocate(n int) []byte { return p.Reallocate(n, nil) }
func (p *peakAllocator) Free(b []byte)         { p.Reallocate(0, b) }

func (p *peakAllocator) Reallocate(n int, b []byte) []byte {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.used += n - cap(b)
	p.peak = max(p.peak, p.used)
	grown := make([]byte, n)
	copy(grown, b)
	return grown
}

func TestMemoryBoundsBatchesAndPagesOnAnyNumberOfCores(t *testing.T) {
	const budget = 2 << 20
	var files [][]byte
	for _, cores := range []int{1, 64} {
		var out bytes.Buffer
		mem := &peakAllocator{}
		schema := stringBatch(memory.DefaultAllocator, 0, 0, noise).Schema()
		w, err := parquetconv.NewWriter(&out, schema,
			parquetconv.WithMemory(budget), parquetconv.WithConcurrency(cores), parquetconv.WithAllocator(mem))
		require.NoError(t, err)
		for i := range 200 {
			batch := stringBatch(mem, 3000*i, 3000, noise)
			require.NoError(t, w.Write(batch))
			batch.Release()
		}
		require.NoError(t, w.Close())
		require.Greater(t, out.Len(), 2*budget)
		assert.Less(t, mem.peak, budget)
		assert.Zero(t, mem.used)
		files = append(files, out.Bytes())
	}
	assert.True(t, bytes.Equal(files[0], files[1]))
}

func TestADictionaryIsGivenUpWhenTheValuesStopRepeating(t *testing.T) {
	changing := func(row int) string { return noise(max(row%50, row*min(row/60000, 1))) }
	steady := func(row int) string { return noise(row * row % 20011) }
	var batches []arrow.RecordBatch
	for i := range 20 {
		batches = append(batches, stringBatch(memory.DefaultAllocator, 30000*i, 30000, changing, steady))
	}
	data := write(t, batches, parquetconv.WithRowGroupSize(500000, 1<<30), parquetconv.WithConcurrency(1))
	groups := open(t, data).Metadata().RowGroups
	assert.Subset(t, groups[0].Columns[0].MetaData.Encoding,
		[]format.Encoding{format.RLEDictionary, format.DeltaLengthByteArray})
	assert.NotContains(t, groups[1].Columns[0].MetaData.Encoding, format.RLEDictionary)
	assert.True(t, bytes.Equal(AsRows(t, batches), AsRows(t, mustRead(t, data))))
	assert.True(t, bytes.Equal(data,
		write(t, batches, parquetconv.WithRowGroupSize(500000, 1<<30), parquetconv.WithConcurrency(7))))
}

func TestABadValueInALargeBatchLeavesNothingOfIt(t *testing.T) {
	badAt := func(bad int) func(int) string {
		return func(row int) string { return map[bool]string{true: "\xff", false: "twenty bytes of text"}[row == bad] }
	}
	good := stringBatch(memory.DefaultAllocator, 0, 20000, noise, noise, noise)
	var out bytes.Buffer
	w, err := parquetconv.NewWriter(&out, good.Schema(),
		parquetconv.WithConcurrency(4), parquetconv.WithAllocator(Allocator(t)))
	require.NoError(t, err)
	require.NoError(t, w.Write(good))
	err = w.Write(stringBatch(memory.DefaultAllocator, 0, 20000, noise, badAt(19000), badAt(5)))
	require.ErrorContains(t, err, `column "c1", row 39001: `)
	require.NoError(t, WriteAll(w, nil, good))
	assert.True(t, bytes.Equal(AsRows(t, []arrow.RecordBatch{good, good}), AsRows(t, mustRead(t, out.Bytes()))))
}

func TestPagesOfAddressesHaveTheBoundsOfTheirText(t *testing.T) {
	const rows = 300000
	r, addresses, texts := rand.New(rand.NewPCG(1, 2)), make([]uint32, rows), make([]string, rows)
	for i := range addresses {
		a := uint32(r.IntN(3000)) * 2654435761
		if i > rows/2 { // these pages have none of the outer entries
			a = 150<<24 + uint32(r.IntN(300))
		}
		addresses[i] = a
		texts[i] = netip.AddrFrom4([4]byte{byte(a >> 24), byte(a >> 16), byte(a >> 8), byte(a)}).String()
	}
	file := open(t, write(t, readNative(t, Block("IPv4", rows, arrow.GetBytes(addresses)))))
	require.Contains(t, file.Metadata().RowGroups[0].Columns[0].MetaData.Encoding, format.RLEDictionary)
	pages, bounds := file.OffsetIndexes()[0].PageLocations, file.ColumnIndexes()[0]
	require.Greater(t, len(pages), 3)
	for i, page := range slices.Backward(pages) {
		own := texts[page.FirstRowIndex:]
		assert.Equal(t, slices.Min(own), string(bounds.MinValues[i]))
		assert.Equal(t, slices.Max(own), string(bounds.MaxValues[i]))
		texts = texts[:page.FirstRowIndex]
	}
}
