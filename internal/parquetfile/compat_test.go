package parquetfile_test

import (
	"bytes"
	"io"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/parquetconv"
	"github.com/ch-arrow/charrow/typemap"
)

var portable = parquetconv.WithCompat(parquetconv.Portable)

func TestPresetsComeBackWithTheirSchema(t *testing.T) {
	for _, preset := range []parquetconv.Compat{parquetconv.Spark, parquetconv.Portable} {
		for _, name := range []string{"scalars", "sparse", "dynamic"} {
			for _, forms := range [][]string{{"DateTime64=us"},
				{"DateTime64=ms", "type:Date=integer", "DateTime=integer", "IPv4=integer", "JSON=struct"}} {
				want := readNative(t, Golden(t, name+".native"), forms...)
				got := mustRead(t, write(t, want, parquetconv.WithCompat(preset)))
				for i, field := range want[0].Schema().Fields() {
					assert.True(t, field.Equal(got[0].Schema().Field(i)), "%s\n%s", field, got[0].Schema().Field(i))
				}
				assert.True(t, bytes.Equal(AsRows(t, want), AsRows(t, got)), "%s, %s", preset, name)
			}
		}
	}
}

func TestPortableFilesKeepToTheCommonParts(t *testing.T) {
	for _, name := range []string{"scalars", "sparse", "dynamic"} {
		file := open(t, write(t, readNative(t, Repeated(t, name+".native", 1000), "DateTime64=ms"), portable))
		_, hasHints := file.Lookup("ARROW:schema")
		assert.False(t, hasHints)
		assert.Equal(t, "charrow version 2", file.Metadata().CreatedBy)
		for _, element := range file.Metadata().Schema {
			switch logical := element.LogicalType.Value.(type) {
			case nil, *format.StringType, *format.DecimalType, *format.DateType, *format.ListType, *format.MapType:
			case *format.IntType:
				assert.True(t, logical.IsSigned, element.Name)
			case *format.TimestampType:
				assert.IsType(t, &format.MicroSeconds{}, logical.Unit.Value, element.Name)
			default:
				assert.Failf(t, "not portable", "%s is %T", element.Name, logical)
			}
		}
		for _, chunk := range file.Metadata().RowGroups[0].Columns {
			assert.Subset(t, []format.Encoding{format.Plain, format.RLE, format.RLEDictionary}, chunk.MetaData.Encoding)
		}
	}
}

func TestNanosecondsUnderEachPreset(t *testing.T) {
	whole, finer := readNative(t, Block("DateTime64(9)", 1, -5000)), readNative(t, Block("DateTime64(9)", 2, 0, -4001))
	assert.Equal(t, AsRows(t, whole), AsRows(t, mustRead(t, write(t, whole, portable))))

	w, err := parquetconv.NewWriter(io.Discard, finer[0].Schema(), portable)
	err = WriteAll(w, err, finer...)
	require.ErrorContains(t, err, `column "c", row 2`)
	require.ErrorIs(t, err, typemap.Hint{Option: "WithOverrides", Argument: "c=us"})

	cut := mustRead(t, write(t, finer, parquetconv.WithCompat(parquetconv.Spark)))
	assert.Equal(t, []int64{0, -5000}, arrow.GetValues[int64](cut[0].Column(0).Data(), 1))
}

func TestFloatsAreSplitOnlyOnRequest(t *testing.T) {
	random, values := rand.New(rand.NewPCG(1, 1)), make([]float64, 20000)
	for i := range values {
		values[i] = float64(random.Float32())
	}
	batches := readNative(t, Block("Float64", len(values), arrow.GetBytes(values)))
	encodings := func(options ...parquetconv.Option) []format.Encoding {
		data := write(t, batches, options...)
		require.True(t, bytes.Equal(AsRows(t, batches), AsRows(t, mustRead(t, data))))
		return open(t, data).Metadata().RowGroups[0].Columns[0].MetaData.Encoding
	}
	assert.NotContains(t, encodings(), format.ByteStreamSplit)
	assert.Contains(t, encodings(parquetconv.WithSplitFloats()), format.ByteStreamSplit)

	_, err := parquetconv.NewWriter(io.Discard, batches[0].Schema(), portable, parquetconv.WithSplitFloats())
	require.ErrorContains(t, err, "WithSplitFloats")
	_, err = parquetconv.NewWriter(io.Discard, batches[0].Schema(), parquetconv.WithCompat("hive"))
	assert.ErrorContains(t, err, "unknown preset")
}

func TestUTCByAnyName(t *testing.T) {
	for zone, label := range map[string]string{
		"Etc/UTC": "UTC", "GMT": "UTC", "Etc/GMT-0": "UTC", "Zulu": "UTC", "+00:00": "UTC", "utc": "UTC", "Etc/Universal": "UTC",
		"Etc/GMT-1": "Etc/GMT-1", "Europe/London": "Europe/London", "+03:00": "+03:00", "": "",
	} {
		batch := Batch(Array(t, &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: zone}, `[]`), false)
		r, err := parquetconv.NewReader(sized(write(t, []arrow.RecordBatch{batch})))
		require.NoError(t, err)
		assert.Equal(t, label, r.Schema().Field(0).Type.(*arrow.TimestampType).TimeZone)
		r.Release()
	}
	zoned := readNative(t, Block("DateTime64(3, 'Etc/UTC')", 1, 5))
	RequireSameValues(t, zoned, mustRead(t, write(t, zoned)))
}

func sized(data []byte) (io.ReaderAt, int64) { return bytes.NewReader(data), int64(len(data)) }

func TestTheFormatsRulesForWriters(t *testing.T) {
	for nans, values := range [][]float64{{1, 1}, {1, math.NaN()}, {-math.NaN(), math.NaN()}} {
		footer := open(t, write(t, readNative(t, Block("Float64", 2, arrow.GetBytes(values))))).Metadata()
		assert.EqualValues(t, 1, footer.Version)
		assert.Equal(t, thrift.New(int64(nans)), footer.RowGroups[0].Columns[0].MetaData.Statistics.NaNCount)
	}
	for dt, converted := range map[arrow.DataType]deprecated.ConvertedType{
		&arrow.TimestampType{Unit: arrow.Microsecond}: deprecated.TimestampMicros,
		arrow.FixedWidthTypes.Time32s:                 deprecated.TimeMillis,
		arrow.FixedWidthTypes.Time64us:                deprecated.TimeMicros,
	} {
		footer := open(t, write(t, []arrow.RecordBatch{Batch(Array(t, dt, `[1]`), false)})).Metadata()
		assert.Equal(t, thrift.New(converted), footer.Schema[1].ConvertedType)
		assert.False(t, footer.RowGroups[0].Columns[0].MetaData.Statistics.NaNCount.Valid)
	}
}
