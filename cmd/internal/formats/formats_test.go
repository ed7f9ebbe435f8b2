package formats_test

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/cmd/internal/formats"
	"github.com/ch-arrow/charrow/internal/stream"
	. "github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/typemap"
)

type seekable struct{ *bytes.Reader }

func (seekable) Close() error { return nil }

func named(name string, data []byte) formats.File {
	return formats.File{Name: name, Open: func() (io.ReadCloser, error) { return seekable{bytes.NewReader(data)}, nil }}
}

func piped(data []byte) formats.File {
	return formats.File{Name: "pipe",
		Open: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewBuffer(data)), nil }}
}

// convertTo does what the command does.
func convertTo(t *testing.T, name string, c stream.Config, files ...formats.File) ([]byte, error) {
	t.Helper()
	o, err := formats.WriteOptions{Config: c}.For(name)
	require.NoError(t, err)
	c.Mapping.Defaults, c.Reuse = o.Format.Defaults(), true
	src, err := formats.Read(files, formats.ReadOptions{Config: c, TempDir: t.TempDir()})
	if err != nil {
		return nil, err
	}
	defer src.Release()
	var out bytes.Buffer
	err = formats.Copy(t.Context(), &out, src, o)
	return out.Bytes(), err
}

func as(t *testing.T, name string, files ...formats.File) []byte {
	t.Helper()
	data, err := convertTo(t, name, stream.Config{}, files...)
	require.NoError(t, err, name)
	return data
}

func read(t *testing.T, c stream.Config, files ...formats.File) ([]arrow.RecordBatch, error) {
	t.Helper()
	c.Memory = Allocator(t)
	src, err := formats.Read(files, formats.ReadOptions{Config: c})
	return Collect(t, src, err)
}

var extensions = []string{".native", ".parquet", ".arrows", ".arrow", ".rowbinary"}

func TestFormatsMixInAnyOrder(t *testing.T) {
	for _, golden := range []string{"scalars", "sparse"} {
		dump := named("a.native", Golden(t, golden+".native"))
		var files []formats.File
		for _, extension := range extensions {
			files = append(files, named("a"+extension, as(t, "a"+extension, dump)))
		}
		want := as(t, "x.rowbinary", slices.Repeat([]formats.File{dump}, len(files))...)
		for first := range files {
			mixed := slices.Concat(files[first:], files[:first])
			for _, extension := range []string{".native", extensions[first], extensions[(first+2)%len(extensions)]} {
				joined := named("b"+extension, as(t, "b"+extension, mixed...))
				require.True(t, bytes.Equal(want, as(t, "x.rowbinary", joined)), "%s from %s to %s", golden,
					mixed[0].Name, extension)
			}
		}
	}
}

func TestJSONKeepsItsTypesAfterAParquetFile(t *testing.T) {
	dump := named("a.native", Golden(t, "dynamic.native"))
	parquet := named("a.parquet", as(t, "a.parquet", dump))
	header := len(as(t, "x.rowbinary", dump))*2 - len(as(t, "x.rowbinary", dump, dump))
	assert.True(t, bytes.HasSuffix(as(t, "x.rowbinary", parquet, dump), as(t, "x.rowbinary", dump)[header:]))
}

func TestFilesAreKnownByTheirContent(t *testing.T) {
	dump := named("a.native", Golden(t, "sample.native"))
	want := as(t, "x.rowbinary", dump)
	for written, names := range map[string][]string{
		"a.parquet":    {"000000_0", "a.parquet.snappy", "a.snappy.parquet", "a.parquet.gz", "a.parquet.zstd", "a.gz"},
		"a.arrow":      {"a", "a.arrows", "a.feather.lz4"},
		"a.arrows":     {"a", "a.arrow"},
		"a.arrow.gz":   {"a", "a.gz", "a.arrow.gz"},
		"a.native":     {"a", "a.bin"},
		"a.native.zst": {"a", "a.zst"},
		"a.native.lz4": {"a"},
	} {
		data := as(t, written, dump)
		assert.Equal(t, want, as(t, "x.rowbinary", piped(data)), written)
		for _, name := range names {
			assert.Equal(t, want, as(t, "x.rowbinary", named(name, data)), "%s named %s", written, name)
		}
	}
}

func TestANativeBlockThatStartsAsGzipDoes(t *testing.T) {
	block := Bytes("1f 8b08")
	for i := range 31 {
		block = Bytes(block, Text(fmt.Sprint("c", i)), Text("UInt8"), make([]byte, 1035))
	}
	assert.Equal(t, block, as(t, "x.native", piped(block)))
}

func TestDamageToACompressedFileIsNeverMissed(t *testing.T) {
	dump := named("a.native", Block("UInt64", 3, 1, 0x1122334455667788, 3))
	want := as(t, "x.rowbinary", dump)
	for _, format := range []string{".native", ".arrows", ".arrow", ".rowbinary"} {
		for _, codec := range []string{".gz", ".zst", ".lz4", ".br"} {
			name := "a" + format + codec
			data := as(t, name, dump)
			// each byte of the checksum, and a few others
			for at := len(data) - 1; at >= 0; at -= 1 + (len(data)-at)/12 {
				cut, flipped := data[:max(at, 1)], slices.Clone(data)
				flipped[at] ^= 0x10
				_, err := convertTo(t, "x.rowbinary", stream.Config{}, named(name, cut))
				require.Error(t, err, "%s cut at %d of %d", name, at, len(data))
				// brotli has no checksum, and a bit of a header may mean nothing.
				if got, err := convertTo(t, "x.rowbinary", stream.Config{}, named(name, flipped)); err == nil &&
					codec != ".br" {
					assert.Equal(t, want, got, "%s flipped at %d", name, at)
				}
			}
			got, err := convertTo(t, "x.rowbinary", stream.Config{}, named(name, slices.Concat(data, data)))
			if err == nil && format != ".rowbinary" {
				assert.Equal(t, as(t, "x.rowbinary", dump, dump), got, "%s twice", name)
			}
		}
	}
}

func TestFilesThatDiffer(t *testing.T) {
	parquet := func(name string, block ...any) formats.File {
		return named(name, as(t, name, named("a", Bytes(block...))))
	}
	x, y := Bytes(Text("x"), Text("Int8"), "01"), Bytes(Text("y"), Text("Int8"), "02")
	xy, yx, onlyX := parquet("xy.parquet", "02 01", x, y), parquet("yx.parquet", "02 01", y, x), parquet("x.parquet",
		"01 01", x)
	wide := parquet("wide.parquet", "01 01", Text("x"), Text("Int64"), 300)

	got, err := read(t, stream.Config{}, xy, named("empty.native", nil), yx)
	require.NoError(t, err)
	assert.Equal(t, "[1,1][2,2]", JSON(t, got, "x")+JSON(t, got, "y"))
	for message, files := range map[string][]formats.File{
		`x.parquet differs from xy.parquet: it lacks the column "y"`: {xy, onlyX},
		`it has another column, "y"`:                                 {onlyX, xy},
		`column "x" is Int64, not Int8`:                              {onlyX, wide},
		`empty.parquet: the input is not a whole Parquet file`:       {xy, named("empty.parquet", nil)},
		`empty.native: `: {named("empty.native", nil)},
	} {
		_, err = read(t, stream.Config{}, files...)
		require.ErrorContains(t, err, message)
	}

	got, err = read(t, stream.Config{Structure: Structure(t, "y Nullable(Int16), x Int64")}, wide, xy, onlyX)
	require.NoError(t, err)
	assert.Equal(t, "y[300,1,1][null,2,null]", got[0].ColumnName(0)+JSON(t, got, "x")+JSON(t, got, "y"))
}

func TestDefaultsLeaveForeignColumnsAlone(t *testing.T) {
	file := named("a.parquet", Golden(t, "foreign/polars.parquet"))
	plain, err := read(t, stream.Config{}, file)
	require.NoError(t, err)
	preferring, err := read(t, stream.Config{Mapping: typemap.Mapping{Defaults: formats.Native.Defaults()}}, file)
	require.NoError(t, err)
	assert.True(t, plain[0].Schema().Equal(preferring[0].Schema()))
}

func TestTheDepthLimitHoldsOnOutput(t *testing.T) {
	const depth = 240
	block := Block(strings.Repeat("Array(", depth)+"UInt8"+strings.Repeat(")", depth), 1, 0)
	var c stream.Config
	c.Layout.Limits.Depth = 300
	for _, name := range []string{"a.native", "a.rowbinary", "a.parquet"} {
		data, err := convertTo(t, name, c, named("in.native", block))
		require.NoError(t, err, name)
		back, err := convertTo(t, "b.native", c, named(name, data))
		require.NoError(t, err, name)
		assert.Equal(t, block, back)
		_, err = convertTo(t, "b.native", stream.Config{}, named(name, data))
		require.ErrorAs(t, err, new(*typemap.LimitError))
	}
}

func TestNamesAndRefusals(t *testing.T) {
	format, err := formats.Parse("arrowstream")
	require.NoError(t, err)
	assert.Equal(t, formats.ArrowStream, format)
	_, err = formats.Parse("csv")
	require.ErrorContains(t, err, "the formats are Native Parquet")
	compression, err := formats.ParseCompression("gz")
	require.NoError(t, err)
	assert.EqualValues(t, "gzip", compression)

	for name, message := range map[string]string{
		"a.csv": "cannot be written", "a.parquet.gz": "its own pages", "a.native.xz": "read but not written",
	} {
		_, err := formats.WriteOptions{}.For(name)
		require.ErrorContains(t, err, message)
	}
	_, err = formats.Open(named("a.parquet", nil),
		formats.ReadOptions{Dialect: formats.Dialect{Compression: formats.Frames}})
	require.ErrorContains(t, err, "frames are for Native and RowBinary")
}
