package arrowfile_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/arrowipc"
	. "github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/typemap"
)

var layouts = [][]arrowipc.Option{nil, {arrowipc.WithFileFormat()}}

func readNative(t testing.TB, data []byte, options ...native.Option) []arrow.RecordBatch {
	t.Helper()
	r, err := native.NewBytesReader(data, options...)
	batches, err := Collect(t, r, err)
	require.NoError(t, err)
	return batches
}

func write(t testing.TB, batches []arrow.RecordBatch, options ...arrowipc.Option) []byte {
	t.Helper()
	var out bytes.Buffer
	w, err := arrowipc.NewWriter(&out, batches[0].Schema(), append(options, arrowipc.WithAllocator(Allocator(t)))...)
	require.NoError(t, WriteAll(w, err, batches...))
	return out.Bytes()
}

func read(t testing.TB, data []byte, options ...arrowipc.Option) ([]arrow.RecordBatch, error) {
	t.Helper()
	r, err := arrowipc.NewReader(bytes.NewReader(data), options...)
	return Collect(t, r, err)
}

func mustRead(t *testing.T, data []byte, options ...arrowipc.Option) []arrow.RecordBatch {
	t.Helper()
	batches, err := read(t, data, append(options, arrowipc.WithAllocator(Allocator(t)))...)
	require.NoError(t, err)
	require.NotEmpty(t, batches)
	return batches
}

func TestEveryTypeComesBack(t *testing.T) {
	forms := Overrides(t, "String=bytes", "Decimal=text", "Enum=integer", "LowCardinality=plain")
	for _, name := range []string{"scalars", "sparse", "dynamic"} {
		dump := Bytes(Golden(t, name+".native"), Repeated(t, name+".native", 50))
		batches := readNative(t, dump)
		for _, layout := range layouts {
			data := write(t, batches, layout...)
			assert.Equal(t, AsRows(t, batches), AsRows(t, mustRead(t, data)), name)
			assert.Equal(t, AsRows(t, batches), AsRows(t, mustRead(t, data, arrowipc.WithOverrides(forms...))), name)
		}
		shaped := mustRead(t, write(t, batches), arrowipc.WithOverrides(forms...))
		RequireSameValues(t, readNative(t, dump, native.WithOverrides(forms...)), shaped)
	}
}

func TestColumnsStructureAndBatchSize(t *testing.T) {
	data := Golden(t, "foreign/pyarrow.arrows")
	got := mustRead(t, data, arrowipc.WithColumns("text", "i8", "map"), arrowipc.WithoutColumns("text"),
		arrowipc.WithNullAsEmpty(),
		arrowipc.WithStructure(Structure(t,
			"map Map(String, Array(Nullable(Float64))), i8 Nullable(Int16)")), arrowipc.WithBatchSize(20, 0))
	assert.Len(t, got, 3)
	assert.Equal(t, arrow.PrimitiveTypes.Int16, got[0].Column(0).DataType())
	assert.Equal(t, JSON(t, mustRead(t, data, arrowipc.WithColumns("i8")), "i8"), JSON(t, got, "i8"))

	_, err := read(t, data, arrowipc.WithColumns("absent"))
	require.ErrorAs(t, err, new(*typemap.UnknownColumnError))
	for _, limits := range []typemap.Limits{{FrameSize: 100}, {Columns: 2}, {Rows: 2}} {
		_, err = read(t, data, arrowipc.WithLimits(limits))
		require.ErrorAs(t, err, new(*typemap.LimitError))
	}
}

func TestAStreamMayEndOnlyBetweenMessages(t *testing.T) {
	batches := readNative(t, Bytes(Block("UInt8", 1, "07"), Block("UInt8", 2, "08 09")))
	data := write(t, batches)
	ends := map[int]int{len(data): 2, len(data) - 8: 2, len(write(t, batches[:1])) - 8: 1}
	ends[8+int(data[4])+int(data[5])<<8] = 0 // after the schema
	for cut := range len(data) + 1 {
		got, err := read(t, data[:cut])
		if want, between := ends[cut]; between {
			require.NoError(t, err)
			assert.Len(t, got, want)
		} else {
			require.ErrorIs(t, err, io.ErrUnexpectedEOF, cut)
		}
	}
	file := write(t, batches, arrowipc.WithFileFormat())
	for cut := range len(file) {
		_, err := read(t, file[:cut])
		require.Error(t, err)
	}
}

func TestWhatFollowsAStream(t *testing.T) {
	first := readNative(t, Block("Enum8('a' = 1)", 1, "01"))
	data := write(t, first)
	assert.Equal(t, `["a","a","a"]`, JSON(t, mustRead(t, bytes.Repeat(data, 3)), "c"))
	for _, rest := range [][]byte{
		{0}, make([]byte, 8), []byte("more text\n"), write(t, readNative(t, Block("UInt8", 1, "07"))),
	} {
		_, err := read(t, slices.Concat(data, rest))
		require.ErrorContains(t, err, "is followed by")
	}
	checksum := errors.New("wrong checksum")
	r, err := arrowipc.NewReader(io.MultiReader(bytes.NewReader(data), iotest.ErrReader(checksum)))
	_, err = Collect(t, r, err)
	require.ErrorIs(t, err, checksum)

	_, err = read(t, bytes.Repeat(write(t, first, arrowipc.WithFileFormat()), 2))
	require.ErrorContains(t, err, "several files joined")
}

func TestPandasRangeIndex(t *testing.T) {
	for _, name := range []string{"range.feather", "range.arrows"} {
		assert.Equal(t, "[30,20,10]", JSON(t, mustRead(t, Golden(t, "foreign/"+name)), "id"))
	}
	var notice string
	got := mustRead(t, Golden(t, "foreign/stale.feather"), arrowipc.WithNotices(func(n string) { notice = n }))
	assert.EqualValues(t, 1, got[0].NumCols())
	assert.Contains(t, notice, `index "id" is not in the file`)

	for _, data := range [][]byte{
		Golden(t, "foreign/stale.arrows"), bytes.Repeat(Golden(t, "foreign/range.arrows"), 2),
	} {
		_, err := read(t, data)
		require.ErrorContains(t, err, `WithoutColumns("id")`)
		assert.EqualValues(t, 1, mustRead(t, data, arrowipc.WithoutColumns("id"))[0].NumCols())
	}
}

func indexed(t *testing.T, values arrow.Array) arrow.RecordBatch {
	t.Helper()
	dt := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: values.DataType()}
	return Batch(array.NewDictionaryArray(dt, Array(t, dt.IndexType, `[0]`), values), false)
}

func readByArrowGo(t *testing.T, data []byte) string {
	t.Helper()
	r, err := ipc.NewReader(bytes.NewReader(data))
	batches, err := Collect(t, r, err)
	require.NoError(t, err)
	return JSON(t, slices.DeleteFunc(batches, func(b arrow.RecordBatch) bool { return b.NumRows() == 0 }), "c")
}

func TestSimilarDictionariesAreWritten(t *testing.T) {
	for dt, values := range map[arrow.DataType][]string{
		arrow.PrimitiveTypes.Float64: {"1e-7", "2e-7", "0", "-0"}, arrow.BinaryTypes.String: {`"b"`, `"b\u0000"`},
	} {
		var batches []arrow.RecordBatch
		for _, value := range values {
			batches = append(batches, indexed(t, Array(t, dt, "["+value+"]")))
		}
		want := JSON(t, batches, "c")
		assert.Equal(t, want, readByArrowGo(t, write(t, batches)))
		assert.Equal(t, want, JSON(t, mustRead(t, write(t, batches, arrowipc.WithFileFormat())), "c"))
	}
}

func TestABorrowedDictionaryMayBeRefilled(t *testing.T) {
	entries := []byte{1}
	data := array.NewData(arrow.PrimitiveTypes.Uint8, 1, []*memory.Buffer{nil, memory.NewBufferBytes(entries)}, nil, 0,
		0)
	inner := indexed(t, array.MakeFromData(data)).Column(0)
	nested, err := array.NewStructArray([]arrow.Array{inner}, []string{"d"})
	require.NoError(t, err)
	batch := Batch(nested, false)
	var out bytes.Buffer
	w, err := arrowipc.NewWriter(&out, batch.Schema())
	require.NoError(t, err)
	require.NoError(t, w.Write(batch))
	entries[0] = 2
	require.NoError(t, WriteAll(w, nil, batch))
	assert.Equal(t, `[{"d":1},{"d":2}]`, readByArrowGo(t, out.Bytes()))
}

func TestWriterFailures(t *testing.T) {
	batches, full := readNative(t, Repeated(t, "sparse.native", 500)), errors.New("full")
	for _, layout := range layouts {
		w, err := arrowipc.NewWriter(&FailingWriter{Room: 9000, Err: full}, batches[0].Schema(), layout...)
		require.ErrorIs(t, WriteAll(w, err, batches...), full)
		require.ErrorIs(t, w.Close(), full)
	}
	var out bytes.Buffer
	w, err := arrowipc.NewWriter(&out, batches[0].Schema(), arrowipc.WithFileFormat(),
		arrowipc.WithAllocator(Allocator(t)))
	require.NoError(t, err)
	require.ErrorContains(t, w.Write(Only(batches[0], 0)), "the batch has 1 columns")
	require.NoError(t, w.Write(batches[0]))
	w.Abort()
	require.Error(t, w.Close())
	_, err = read(t, out.Bytes())
	require.ErrorContains(t, err, "no footer")
}

func TestNesting(t *testing.T) {
	nested := func(depth int) []arrow.RecordBatch {
		return readNative(t, Block(strings.Repeat("Array(", depth)+"UInt8"+strings.Repeat(")", depth), 1, 0))
	}
	assert.Equal(t, "[[]]", JSON(t, mustRead(t, write(t, nested(63))), "c"))
	_, err := arrowipc.NewWriter(io.Discard, nested(64)[0].Schema())
	assert.EqualError(t, err, `column "c": it nests 64 deep, and Arrow's streams and files only 63`)
}

// arrow-go would allocate gigabytes for some of these.
func TestADamagedSchemaIsAnErrorAtWorst(t *testing.T) {
	for _, layout := range layouts {
		whole, refused := write(t, readNative(t, Block("Array(Variant(Int8, String))", 1, 0, 0)), layout...), 0
		start := len(layout) * (len(whole) - 600)
		for at := start + 3; at < start+600; at += 4 {
			damaged := slices.Clone(whole)
			damaged[at] = 0x7f
			if _, err := read(t, damaged); err != nil && strings.Contains(err.Error(), "its metadata is corrupt") {
				refused++
			}
		}
		assert.Greater(t, refused, 4)
	}
}

func TestACompressedBufferMayNotClaimAnySize(t *testing.T) {
	const size = 123456
	batch := readNative(t, Block("UInt8", size, make([]byte, size)))[0]
	options := []ipc.Option{ipc.WithSchema(batch.Schema()), ipc.WithZstd()}
	var stream, file bytes.Buffer
	streamWriter := ipc.NewWriter(&stream, options...)
	fileWriter, err := ipc.NewFileWriter(&file, options...)
	require.NoError(t, err)
	require.NoError(t, errors.Join(streamWriter.Write(batch), streamWriter.Close()))
	require.NoError(t, errors.Join(fileWriter.Write(batch), fileWriter.Close()))
	const zstdMagic = "28 b5 2f fd"
	claim := func(n uint64) []byte { return Bytes(binary.LittleEndian.AppendUint64(nil, n), zstdMagic) }
	for _, whole := range [][]byte{stream.Bytes(), file.Bytes()} {
		RequireSameRows(t, []arrow.RecordBatch{batch}, mustRead(t, whole))
		_, err := read(t, bytes.Replace(whole, claim(size), claim(2e9), 1))
		var limit *typemap.LimitError
		require.ErrorAs(t, err, &limit)
		assert.Equal(t, "FrameSize", limit.Name)
	}
}

func FuzzArrow(f *testing.F) {
	for _, name := range []string{"sparse", "dynamic"} {
		batch := readNative(f, Repeated(f, name+".native", 9))[0]
		for i := range int(batch.NumCols()) {
			f.Add(write(f, []arrow.RecordBatch{Only(batch, i)}, layouts[i%2]...))
		}
	}
	options := []arrowipc.Option{
		arrowipc.WithOverrides(Overrides(f, "String=bytes", "Array=list32", "type:Variant=struct",
			"LowCardinality=plain")...),
		arrowipc.WithLimits(typemap.Limits{FrameSize: 1 << 20, Rows: 1 << 20}),
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := arrowipc.NewReader(bytes.NewReader(data), options...)
		if err == nil {
			for r.Next() { //nolint:revive // only a panic fails
			}
			r.Release()
		}
	})
}
