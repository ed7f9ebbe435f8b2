package native_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/typemap"
)

func TestChosenColumns(t *testing.T) {
	type text = testkit.Text
	block := testkit.Bytes("03 01", text("a"), text("UInt8"), "07", text("bad"), text("String"), text("\xff"),
		text("z"), text("String"), text("last"))
	data := bytes.Repeat(block, 2)
	_, err := readBytes(t, data)
	require.ErrorContains(t, err, "UTF-8")

	batches, err := readBytes(t, data, native.WithColumns("z", "a"),
		native.WithOverrides(testkit.Overrides(t, "bad=bytes")...))
	require.NoError(t, err)
	require.Equal(t, []string{"z", "a"}, []string{batches[1].ColumnName(0), batches[1].ColumnName(1)})
	require.Equal(t, `["last","last"]`, testkit.JSON(t, batches, "z"))

	batches, err = readBytes(t, data, native.WithoutColumns("bad", "z"))
	require.NoError(t, err)
	require.EqualValues(t, 1, batches[0].NumCols())
	require.Equal(t, `[7,7]`, testkit.JSON(t, batches, "a"))

	for _, option := range []native.Option{native.WithColumns("A"), native.WithoutColumns("A")} {
		_, err = readBytes(t, data, option)
		var unknown *typemap.UnknownColumnError
		require.ErrorAs(t, err, &unknown)
		require.Equal(t, "a", unknown.Similar)
	}
	_, err = readBytes(t, data, native.WithColumns("a", "a"))
	require.ErrorContains(t, err, "twice")
	_, err = readBytes(t, data, native.WithColumns("a"), native.WithoutColumns("a"))
	require.ErrorContains(t, err, "every column")
}

func TestEveryTypeIsPassedOver(t *testing.T) {
	for _, name := range goldens {
		whole, err := readBytes(t, testkit.Golden(t, name+".native"))
		require.NoError(t, err)
		last := int(whole[0].NumCols()) - 1
		got, err := readBytes(t, testkit.Golden(t, name+".native"), native.WithColumns(whole[0].ColumnName(last)))
		require.NoError(t, err, name)
		for i := range whole {
			require.True(t, whole[i].Schema().Field(last).Equal(got[i].Schema().Field(0)))
			want := testkit.Only(whole[i], last)
			require.Equal(t, testkit.AsRows(t, []arrow.RecordBatch{want}), testkit.AsRows(t, got[i:i+1]))
			want.Release()
		}
	}
}

func sizesOf(batches []arrow.RecordBatch) (sizes []int64) {
	for _, batch := range batches {
		sizes = append(sizes, batch.NumRows())
	}
	return sizes
}

func TestBatchSize(t *testing.T) {
	blocks := func(sizes ...int) (data []byte) {
		for _, rows := range sizes {
			data = append(data, testkit.Block("UInt64", rows, make([]byte, 8*rows))...)
		}
		return data
	}
	for _, c := range []struct {
		in          []int
		rows, bytes int
		want        []int64
	}{
		{[]int{2300, 300, 300, 300, 700, 1}, 1000, 0, []int64{1000, 1000, 900, 300, 700, 1}},
		{slices.Repeat([]int{1}, 2500), 1000, 0, []int64{1000, 1000, 500}},
		{[]int{250}, 0, 800, []int64{100, 100, 50}},
		{[]int{2}, 0, 1, []int64{1, 1}},
		{[]int{3, 1}, 0, 0, []int64{3, 1}},
	} {
		batches, err := readBytes(t, blocks(c.in...), native.WithBatchSize(c.rows, c.bytes))
		require.NoError(t, err)
		require.Equal(t, c.want, sizesOf(batches))
	}

	cut := blocks(1, 1, 1)
	batches, err := readBytes(t, cut[:len(cut)-1], native.WithBatchSize(100, 0))
	require.ErrorContains(t, err, "block 3")
	require.Equal(t, []int64{2}, sizesOf(batches))
}

func TestResizedBatchesKeepEveryValue(t *testing.T) {
	for _, name := range goldens {
		data := bytes.Repeat(testkit.Golden(t, name+".native"), 3)
		want, err := readBytes(t, data)
		require.NoError(t, err)
		for _, rows := range []int{1, 3, 1 << 20} {
			got, err := readBytes(t, data, native.WithBatchSize(rows, 0))
			require.NoError(t, err, name)
			require.Equal(t, testkit.AsRows(t, want), testkit.AsRows(t, got), name)
			require.LessOrEqual(t, slices.Max(sizesOf(got)), int64(rows))
			for _, values := range got[len(got)-1].Columns() {
				require.Zero(t, values.Data().Offset())
			}
			require.True(t, rows < 1<<20 || len(got) == 1)
		}
	}
}

func TestJoinedDictionariesRepeatNoEntry(t *testing.T) {
	data := bytes.Repeat(testkit.Block("Enum8('b' = 1, 'a' = 2)", 1, "02"), 300)
	batches, err := readBytes(t, data, native.WithBatchSize(1000, 0))
	require.NoError(t, err)
	require.Equal(t, `["b" "a"]`, batches[0].Column(0).(*array.Dictionary).Dictionary().String())
}
