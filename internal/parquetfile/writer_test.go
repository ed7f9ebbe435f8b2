package parquetfile_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/parquetconv"
)

func readNative(t *testing.T, data []byte, overrides ...string) []arrow.RecordBatch {
	t.Helper()
	r, err := native.NewBytesReader(data, native.WithAllocator(Allocator(t)),
		native.WithOverrides(Overrides(t, overrides...)...))
	batches, err := Collect(t, r, err)
	require.NoError(t, err)
	return batches
}

func write(t *testing.T, batches []arrow.RecordBatch, options ...parquetconv.Option) []byte {
	t.Helper()
	var out bytes.Buffer
	w, err := parquetconv.NewWriter(&out, batches[0].Schema(),
		append(options, parquetconv.WithAllocator(Allocator(t)))...)
	require.NoError(t, WriteAll(w, err, batches...))
	return out.Bytes()
}

// open reads with parquet-go, which shares none of our page assembly.
func open(t testing.TB, data []byte) *parquet.File {
	t.Helper()
	file, err := parquet.OpenFile(bytes.NewReader(data), int64(len(data)))
	require.NoError(t, err)
	return file
}

func readBack(t *testing.T, data []byte, options ...parquetconv.Option) ([]arrow.RecordBatch, error) {
	t.Helper()
	options = append(options, parquetconv.WithAllocator(Allocator(t)))
	r, err := parquetconv.NewReader(bytes.NewReader(data), int64(len(data)), options...)
	return Collect(t, r, err)
}

func TestEveryTypeAndCodecComesBack(t *testing.T) {
	for _, name := range []string{"scalars", "sparse", "dynamic"} {
		batches := readNative(t,
			Bytes(Golden(t, name+".native"), Repeated(t, name+".native", 1100), Golden(t, name+".native")))
		for _, codec := range []parquetconv.Compression{
			parquetconv.Zstd, parquetconv.Snappy, parquetconv.LZ4Raw, parquetconv.Gzip, parquetconv.None,
		} {
			back, err := readBack(t,
				write(t, batches, parquetconv.WithCompression(codec), parquetconv.WithRowGroupSize(701, 1<<30)))
			require.NoError(t, err)
			assert.Equal(t, AsRows(t, batches), AsRows(t, back), "%s, %s", name, codec)
		}
	}
}

// These files were written by the first release, and must open in every later one.
func TestStoredFormsOfVersion1(t *testing.T) {
	for _, name := range []string{"scalars", "sparse", "dynamic"} {
		back, err := readBack(t, Golden(t, "stored-v1/"+name+".parquet"))
		require.NoError(t, err)
		assert.Equal(t, AsRows(t, readNative(t, Golden(t, name+".native"))), AsRows(t, back), name)
	}
}

func TestSameBytesOnAnyNumberOfCores(t *testing.T) {
	batches := readNative(t, bytes.Repeat(Repeated(t, "sparse.native", 30000), 4))
	groups := parquetconv.WithRowGroupSize(100000, 1<<30)
	want := write(t, batches, groups, parquetconv.WithConcurrency(1))
	for _, n := range []int{2, 17} {
		assert.True(t, bytes.Equal(want, write(t, batches, groups, parquetconv.WithConcurrency(n))))
	}
}

func TestPagesWithoutMatchesFollowTheirData(t *testing.T) {
	const rows = 1 << 16
	random, values := rand.New(rand.NewPCG(3, 3)), make([]float64, 12*rows)
	for i := range values[:3*rows] { // noise, and then zeros, which only matches make small
		values[i] = random.NormFloat64()
	}
	batches := readNative(t, Block("Float64", len(values), arrow.GetBytes(values)))
	data := write(t, batches, parquetconv.WithConcurrency(1))
	assert.Less(t, len(data), 3*rows*8)
	assert.True(t, bytes.Equal(data, write(t, batches, parquetconv.WithConcurrency(5))))
	back, err := readBack(t, data)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(AsRows(t, batches), AsRows(t, back)))
}

func TestOnlyValuesThatRecurGetADictionary(t *testing.T) {
	const rows = 300_000
	random := rand.New(rand.NewPCG(3, 3))
	hasDictionary := func(draw func() uint32) bool {
		values := make([]uint32, rows)
		for i := range values {
			values[i] = draw()
		}
		file := open(t, write(t, readNative(t, Block("UInt32", rows, arrow.GetBytes(values)))))
		return file.Metadata().RowGroups[0].Columns[0].MetaData.DictionaryPageOffset > 0
	}
	assert.True(t, hasDictionary(func() uint32 { return random.Uint32N(70_000) * 60_013 }))
	// A quarter of these are among a few hundred, so a sample's growth alone would expect a small set.
	assert.False(t, hasDictionary(func() uint32 { return uint32(math.Pow(random.Float64(), 8) * 1e7) }))
}

func TestEveryCutIsAnError(t *testing.T) {
	data := Golden(t, "stored-v1/dynamic.parquet")
	for cut := range len(data) {
		_, err := readBack(t, data[:cut])
		require.Error(t, err)
	}
}

func FuzzParquet(f *testing.F) {
	for _, name := range []string{"sparse", "dynamic"} {
		r, err := native.NewBytesReader(Repeated(f, name+".native", 20))
		batches, err := Collect(f, r, err)
		require.NoError(f, err)
		for i := range int(batches[0].NumCols()) {
			var seed bytes.Buffer
			batch := Only(batches[0], i)
			w, err := parquetconv.NewWriter(&seed, batch.Schema(), parquetconv.WithCompression(parquetconv.None))
			require.NoError(f, WriteAll(w, err, batch))
			f.Add(withoutChecksums(f, seed.Bytes()))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) { _, _ = readBack(t, data) })
}

// withoutChecksums lets changes to a file's pages reach our code. It pads a CRC of 0 to the length of the true one.
func withoutChecksums(t testing.TB, data []byte) []byte {
	t.Helper()
	for _, chunk := range open(t, data).Metadata().RowGroups[0].Columns {
		pages := data[cmp.Or(chunk.MetaData.DictionaryPageOffset,
			chunk.MetaData.DataPageOffset):][:chunk.MetaData.TotalCompressedSize]
		for len(pages) > 0 {
			var header format.PageHeader
			r := new(thrift.CompactProtocol).NewReaderFromBytes(pages)
			require.NoError(t, thrift.NewDecoder(r).Decode(&header))
			crc := binary.AppendVarint(nil, int64(header.CRC))
			copy(pages[bytes.Index(pages, crc):], append(bytes.Repeat([]byte{0x80}, len(crc)-1), 0))
			pages = pages[r.BytesRead()+int(header.CompressedPageSize):]
		}
	}
	return data
}

func TestRowGroupsEndByRowsAndBytes(t *testing.T) {
	sizes := func(batches []arrow.RecordBatch, rows, bytes int) (counts []int64) {
		for _, group := range open(t, write(t, batches, parquetconv.WithRowGroupSize(rows, bytes))).RowGroups() {
			counts = append(counts, group.NumRows())
		}
		return counts
	}
	thousands := readNative(t, bytes.Repeat(Block("FixedString(99)", 2000, make([]byte, 99*2000)), 3))
	assert.Equal(t, []int64{2500, 2500, 1000}, sizes(thousands, 2500, 1<<30))
	assert.Equal(t, []int64{4000, 2000}, sizes(thousands, 1<<20, 400000))
	assert.Equal(t, []int64{300, 200}, sizes(readNative(t, bytes.Repeat(Block("UInt8", 1, "07"), 500)), 300, 1<<30))
	assert.Empty(t, sizes([]arrow.RecordBatch{Batch(Array(t, arrow.Null, `[]`), true)}, 1, 1))
}

func TestStatistics(t *testing.T) {
	long := strings.Repeat("é", 31)
	for _, c := range []struct {
		block    []byte
		min, max []byte
		nulls    int64
	}{
		{Block("UInt32", 2, "ffffffff 01000000"), Bytes("01000000"), Bytes("ffffffff"), 0},
		{Block("UInt64", 2, -1, 1), Bytes(1), Bytes(-1), 0},
		{Block("Nullable(Int8)", 3, "00 01 00", "ff 80 01"), Bytes("ffffffff"), Bytes("01000000"), 1},
		{Block("Float32", 2, "000080bf 000000c0"), Bytes("000000c0"), Bytes("000080bf"), 0},
		{Block("Float32", 1, "00000000"), Bytes("00000080"), Bytes("00000000"), 0},
		{Block("Float32", 2, "0000803f 0000c07f"), nil, nil, 0},
		{Block("Float32", 2, "0000803f 0000c0ff"), nil, nil, 0},
		{Block("Bool", 2, "01 00"), Bytes("00"), Bytes("01"), 0},
		{Block("UUID", 2, "00000000000000ff", 0, "0100000000000000", -1), Bytes("0000000000000001", -1),
			Bytes("ff00000000000000", 0), 0},
		{Block("Decimal(20, 0)", 2, 1, 0, -2, -1), Bytes("ff fffffffffffffffe"), Bytes("00 0000000000000001"), 0},
		{Block("String", 2, Text(""), Text("é")), []byte{}, []byte("é"), 0},
		{Block("String", 1, Text(long+"a世界")), []byte(long + "a"), []byte(long + "b"), 0},
		{Block("String", 1, Text(strings.Repeat("\xff", 70))), nil, nil, 0},
		{Block("LowCardinality(String)", 1, 1, 0x600, 3, Text("a"), Text("m"), Text("z"), 1, "01"), []byte("m"),
			[]byte("m"), 0},
		{Block("Array(Nullable(Int32))", 2, 0, 1, "01 07000000"), nil, nil, 2},
	} {
		file := open(t, write(t, readNative(t, c.block, "String=text-if-valid")))
		stats := file.Metadata().RowGroups[0].Columns[0].MetaData.Statistics
		stats.NaNCount.Valid, stats.NaNCount.V = false, 0
		assert.Equal(t, format.Statistics{MinValue: c.min, MaxValue: c.max, NullCount: c.nulls}, stats, "%q", c.block)
	}
}

func TestPageIndexLeadsToEveryRow(t *testing.T) {
	const rows = 200000
	builder := array.NewListBuilder(Allocator(t), arrow.PrimitiveTypes.Int64)
	defer builder.Release()
	for i := range int64(rows) {
		builder.Append(true)
		builder.ValueBuilder().(*array.Int64Builder).AppendValues([]int64{i, i, i}, nil)
	}
	values := builder.NewArray()
	defer values.Release()
	batch := Batch(values, false)
	defer batch.Release()
	chunk := open(t, write(t, []arrow.RecordBatch{batch})).RowGroups()[0].ColumnChunks()[0]
	bounds, err := chunk.ColumnIndex()
	require.NoError(t, err)
	offsets, err := chunk.OffsetIndex()
	require.NoError(t, err)
	require.Greater(t, bounds.NumPages(), 3)
	assert.True(t, bounds.IsAscending())
	pages := chunk.Pages()
	defer pages.Close()
	for i := range bounds.NumPages() {
		require.NoError(t, pages.SeekToRow(offsets.FirstRowIndex(i)))
		page, err := pages.ReadPage()
		require.NoError(t, err)
		low, high, _ := page.Bounds()
		first := offsets.FirstRowIndex(i)
		assert.Equal(t, []int64{first, first, first + page.NumRows() - 1},
			[]int64{low.Int64(), bounds.MinValue(i).Int64(), bounds.MaxValue(i).Int64()})
		assert.Equal(t, high.Int64(), bounds.MaxValue(i).Int64())
	}
}

func TestChecksumsCatchAFlippedBit(t *testing.T) {
	data := write(t, readNative(t, Block("UInt64", 1, "8877665544332211")),
		parquetconv.WithCompression(parquetconv.None))
	data[bytes.Index(data, Bytes("8877665544332211"))] ^= 1
	_, err := open(t, data).RowGroups()[0].ColumnChunks()[0].Pages().ReadPage()
	require.ErrorIs(t, err, parquet.ErrCorrupted)
	_, err = readBack(t, data)
	assert.ErrorContains(t, err, "checksum")
}

func TestTextIfValidAndRepeatedNames(t *testing.T) {
	block := func(second string) []byte {
		return Bytes("03 01", Text("a"), Text("String"), Text("x"), Text("a"), Text("String"), Text(second),
			Text("a_2"), Text("UInt8"), "01")
	}
	var notices []string
	data := write(t, readNative(t, Bytes(block("y"), block("a\xffb")), "String=text-if-valid"),
		parquetconv.WithRowGroupSize(1, 1<<20), parquetconv.WithNotices(func(notice string) {
			notices = append(notices, notice)
		}))
	assert.Equal(t, []string{
		`the name "a" is repeated, so column 2 is written as "a_3"`,
		`column "a_3" holds strings that are not UTF-8, so it is written as bytes`,
	}, notices)
	assert.Regexp(t, `binary a \(STRING\);\s+required binary a_3;`, open(t, data).Schema().String())
	back, err := readBack(t, data)
	require.NoError(t, err)
	assert.Equal(t, `["x","x"]["eQ==","Yf9i"]`, JSON(t, back, "a")+JSON(t, back, "a_3"))
}

func TestValuesThatCannotBeStored(t *testing.T) {
	builder := array.NewStringBuilder(Allocator(t))
	defer builder.Release()
	builder.Append("\xff")
	invalid := builder.NewArray()
	defer invalid.Release()
	for message, values := range map[string]arrow.Array{
		`column "c", row 2: the field "c" has a NULL`: Array(t, arrow.PrimitiveTypes.Int8, `[1, null]`),
		`row 1: "\xff" is not UTF-8`:                  invalid,
		"does not fit Parquet's timestamp[ms":         array.NewTimestampData(array.NewData(arrow.FixedWidthTypes.Timestamp_s, 1, Array(t, arrow.PrimitiveTypes.Int64, `[9223372036854775807]`).Data().Buffers(), nil, 0, 0)),
	} {
		batch := Batch(values, false)
		w, err := parquetconv.NewWriter(io.Discard, batch.Schema())
		require.ErrorContains(t, WriteAll(w, err, batch), message)
		batch.Release()
	}
}

func TestBloomFiltersFieldIDsAndMetadata(t *testing.T) {
	var body []any
	for i := range 5000 {
		body = append(body, 3*i)
	}
	file := open(t, write(t, readNative(t, Block("Array(Int64)", 1, 5000, Bytes(body...))),
		parquetconv.WithBloomFilters("c"), parquetconv.WithFieldIDs(), parquetconv.WithMetadata(map[string]string{"owner": "me"})))
	found := [3]int{}
	for i := range int64(15000) {
		if ok, _ := file.RowGroups()[0].ColumnChunks()[0].BloomFilter().Check(parquet.Int64Value(i)); ok {
			found[i%3]++
		}
	}
	assert.Equal(t, 5000, found[0])
	assert.Less(t, found[1], 100)
	owner, _ := file.Lookup("owner")
	assert.Equal(t, []any{"me", int32(1), int32(2)},
		[]any{owner, file.Metadata().Schema[1].FieldID, file.Metadata().Schema[3].FieldID})
}

func TestFailureAndAbortLeaveNothingBehind(t *testing.T) {
	batches, full := readNative(t, bytes.Repeat(Repeated(t, "sparse.native", 2000), 5)), errors.New("full")
	before := runtime.NumGoroutine()
	for _, room := range []int{
		0, 20000, len(write(t, batches, parquetconv.WithRowGroupSize(3000, 1<<30))) - 1, math.MaxInt,
	} {
		w, err := parquetconv.NewWriter(&FailingWriter{Room: room, Err: full}, batches[0].Schema(),
			parquetconv.WithAllocator(Allocator(t)), parquetconv.WithRowGroupSize(3000, 1<<30))
		if room < math.MaxInt {
			require.ErrorIs(t, WriteAll(w, err, batches...), full)
			continue
		}
		require.NoError(t, errors.Join(w.Write(batches[0]), w.Write(batches[1])))
		w.Abort()
		require.Error(t, w.Close())
	}
	assert.Eventually(t, func() bool { return runtime.NumGoroutine() <= before+1 }, 5*time.Second, time.Millisecond)
}

func TestBadOptions(t *testing.T) {
	schema := Batch(Array(t, arrow.Null, `[]`), true).Schema()
	for message, option := range map[string]parquetconv.Option{
		"unknown compression": parquetconv.WithCompression("lzo"), "1 to 22": parquetconv.WithCompressionLevel(23),
		"at least 1 row": parquetconv.WithRowGroupSize(0, 1), "no column": parquetconv.WithBloomFilters("x"),
	} {
		_, err := parquetconv.NewWriter(io.Discard, schema, option)
		assert.ErrorContains(t, err, message)
	}
}
