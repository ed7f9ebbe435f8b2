// Package testkit holds what the tests of several packages share.
package testkit

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/go-faster/city"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/arrowconv"
	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/convert"
	"github.com/ch-arrow/charrow/internal/engine"
	"github.com/ch-arrow/charrow/internal/layout"
	"github.com/ch-arrow/charrow/internal/stream"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/rowbinary"
	"github.com/ch-arrow/charrow/typemap"
)

// Golden returns a file that ClickHouse wrote into testdata.
func Golden(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(engine.Root("testdata", name))
	require.NoError(t, err)
	return data
}

// Allocator returns an allocator that hands out dirty memory, and fails the test if any is not freed.
func Allocator(t testing.TB) memory.Allocator {
	t.Helper()
	mem := memory.NewCheckedAllocator(dirty{memory.NewGoAllocator()})
	t.Cleanup(func() { mem.AssertSize(t, 0) })
	return mem
}

type dirty struct{ memory.Allocator }

func (d dirty) Allocate(n int) []byte { return scribble(d.Allocator.Allocate(n)) }
func (dirty) Free(b []byte)           { scribble(b) }

func scribble(b []byte) []byte {
	for i := range b {
		b[i] = 0xa5
	}
	return b
}

// Bytes joins its parts: a string is hex, an int 8 bytes, and a Text has its length in front.
func Bytes(parts ...any) (out []byte) {
	for _, part := range parts {
		switch part := part.(type) {
		case int:
			out = binary.LittleEndian.AppendUint64(out, uint64(part))
		case Text:
			out = wire.AppendString(out, string(part))
		case []byte:
			out = append(out, part...)
		default:
			decoded, err := hex.DecodeString(strings.ReplaceAll(part.(string), " ", ""))
			if err != nil {
				panic(err)
			}
			out = append(out, decoded...)
		}
	}
	return out
}

// Text is a string with its length in front.
type Text string

// Block returns a Native block of one column, named c.
func Block(typeName string, rows int, body ...any) []byte {
	return Bytes("01", binary.AppendUvarint(nil, uint64(rows)), Text("c"), Text(typeName), Bytes(body...))
}

// Structure parses a list of columns.
func Structure(t testing.TB, s string) []typemap.Column {
	t.Helper()
	columns, err := typemap.ParseStructure(s)
	require.NoError(t, err)
	return columns
}

// Overrides parses overrides.
func Overrides(t testing.TB, specs ...string) (overrides []typemap.Override) {
	t.Helper()
	for _, spec := range specs {
		override, err := typemap.ParseOverride(spec)
		require.NoError(t, err)
		overrides = append(overrides, override)
	}
	return overrides
}

// Collect validates and returns the batches of r up to any error, and releases r. The batches last until the test ends.
func Collect[R array.RecordReader](t testing.TB, r R, err error) (batches []arrow.RecordBatch, _ error) {
	t.Helper()
	if err != nil {
		return nil, err
	}
	defer r.Release()
	for r.Next() {
		batch := r.RecordBatch()
		require.NoError(t, array.ValidateRecordFull(batch))
		batch.Retain()
		t.Cleanup(batch.Release)
		batches = append(batches, batch)
	}
	return batches, r.Err()
}

// JSON returns the values of the named column of the batches, as arrow-go marshals them.
func JSON(t testing.TB, batches []arrow.RecordBatch, name string) string {
	t.Helper()
	require.NotEmpty(t, batches)
	var parts []string
	for _, batch := range batches {
		text, err := batch.Column(batch.Schema().FieldIndices(name)[0]).MarshalJSON()
		require.NoError(t, err)
		parts = append(parts, strings.TrimSpace(strings.ReplaceAll(string(text[1:len(text)-1]), "\n", "")))
	}
	return "[" + strings.Join(parts, ",") + "]"
}

// Array returns an array from arrow-go's JSON form.
func Array(t testing.TB, dt arrow.DataType, json string) arrow.Array {
	t.Helper()
	values, _, err := array.FromJSON(memory.DefaultAllocator, dt, strings.NewReader(json))
	require.NoError(t, err)
	return values
}

// Batch returns a batch of one column, named c.
func Batch(values arrow.Array, nullable bool) arrow.RecordBatch {
	schema := arrow.NewSchema([]arrow.Field{{Name: "c", Type: values.DataType(), Nullable: nullable}}, nil)
	return array.NewRecordBatch(schema, []arrow.Array{values}, int64(values.Len()))
}

// Writer is a writer of any format.
type Writer interface {
	Write(arrow.RecordBatch) error
	Close() error
}

// WriteAll writes the batches and closes w, unless err is set already.
func WriteAll[W Writer](w W, err error, batches ...arrow.RecordBatch) error {
	if err != nil {
		return err
	}
	for _, batch := range batches {
		if err == nil {
			err = w.Write(batch)
		}
	}
	if closeErr := w.Close(); err == nil {
		return closeErr
	}
	return err
}

// FailingWriter takes Room bytes, and then fails with Err.
type FailingWriter struct {
	Room int
	Err  error
}

func (w *FailingWriter) Write(b []byte) (int, error) {
	n := min(len(b), w.Room)
	w.Room -= n
	if n < len(b) {
		return n, w.Err
	}
	return n, nil
}

// RequireSameValues compares the types and the values of two lists of batches. It fails if there is nothing
// to compare, or if the values of either cannot be shown.
func RequireSameValues(t testing.TB, want, got []arrow.RecordBatch) {
	t.Helper()
	require.NotEmpty(t, want)
	require.Len(t, got, len(want))
	for i := range want {
		wantText, err := arrowconv.Text(want[i])
		require.NoError(t, err)
		gotText, err := arrowconv.Text(got[i])
		require.NoError(t, err)
		require.Equal(t, wantText, gotText)
		require.True(t, want[i].Schema().Equal(got[i].Schema()), "%s\n%s", want[i].Schema(), got[i].Schema())
	}
}

// RequireSameValuesInAnyZone is RequireSameValues for fuzzers. They invent time zones, in which no time can be shown.
func RequireSameValuesInAnyZone(t testing.TB, want, got []arrow.RecordBatch) {
	t.Helper()
	for _, batch := range want {
		if _, err := arrowconv.Text(batch); err != nil && strings.Contains(err.Error(), "time zone") {
			RequireSameRows(t, want, got)
			return
		}
	}
	RequireSameValues(t, want, got)
}

// WithChecksum returns a compressed frame with its checksum in front.
func WithChecksum(frame []byte) []byte {
	sum := city.CH128(frame)
	return append(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, sum.Low), sum.High), frame...)
}

// Repeated returns a Native block of the given size, with the rows of a golden file in a seeded random order.
func Repeated(t testing.TB, name string, rows int) []byte {
	t.Helper()
	r, err := native.NewBytesReader(Golden(t, name))
	batches, err := Collect(t, r, err)
	require.NoError(t, err)
	schema := batches[0].Schema()
	encoder, err := convert.NewEncoder(schema, convert.EncodeOptions{})
	require.NoError(t, err)
	var arena column.Owner
	defer arena.Release()
	var parts []*column.Column
	for _, batch := range batches {
		pieces, err := encoder.Encode(&arena, batch, 0)
		require.NoError(t, err)
		parts = append(parts, pieces...)
	}
	all, err := arena.Make(func(a *column.Arena) *column.Column { return a.Concat(parts) })
	require.NoError(t, err)
	random := rand.New(rand.NewPCG(1, 2))
	picks := make([]int32, rows)
	for i := range picks {
		picks[i] = random.Int32N(int32(all.Len))
	}
	var out bytes.Buffer
	sink, err := (&stream.Config{Layout: layout.Unlimited}).NewSink(&out, schema)
	require.NoError(t, err)
	require.NoError(t, sink.Close(func() { sink.WriteBlock(sink.Arena.Take(all, picks)) }))
	return out.Bytes()
}

// Only returns a batch of column i alone.
func Only(batch arrow.RecordBatch, i int) arrow.RecordBatch {
	schema := arrow.NewSchema(batch.Schema().Fields()[i:i+1], nil)
	return array.NewRecordBatch(schema, batch.Columns()[i:i+1], batch.NumRows())
}

// AsRows returns the batches as RowBinary, which has no dictionaries and nothing under NULLs.
func AsRows(t testing.TB, batches []arrow.RecordBatch) []byte {
	t.Helper()
	var out bytes.Buffer
	w, err := rowbinary.NewWriter(&out, batches[0].Schema())
	require.NoError(t, WriteAll(w, err, batches...))
	return out.Bytes()
}

// HugeClaims returns tiny Native inputs that claim a huge size or depth, or endless values without bytes.
func HugeClaims() [][]byte {
	const many = 999_999_999
	return [][]byte{
		Block("UInt256", many), Block("String", many), Block("Array(UInt8)", many),
		Block("Nullable(UInt8)", many), Block("Tuple()", many),
		Block("FixedString(16777215)", many), Block("QBit(Float64, 100000000)", many), Block("String", 1, "ffffffff03"),
		Block("Array(String)", 1, "ffffffffffffff0f"), Block("LowCardinality(String)", 1, 1, 0x600, "ffffff7f00000000"),
		Block("Variant(UInt8)", many, 1, "ff93ebdc03 01 ff"), Block("JSON", many, 3, "00"),
		Block("Array(JSON)", 1, 3, "00", "ffffff7f00000000"),
		Block("Dynamic", 1, 3, "c0843d"), Block("AggregateFunction(groupArray, UInt64)", 1, "ffffffff0f"),
		Block("Dynamic", 1, 2, "00", 0, "00", Text("\x1e\x1f\x00\xff\xff\xff\xff\xff\x0f")),
		Block("Dynamic", 1, 2, "00", 0, "00", Text(strings.Repeat("\x1e\x2b\x20\x01", 100000))),
		Block(strings.Repeat("Array(", 900)+"UInt8"+strings.Repeat(")", 900), 1),
		Bytes("ffffffff0f 01"), Bytes("01 01 ffffff07"),
	}
}
