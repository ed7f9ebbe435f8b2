package rowbinary_test

import (
	"bytes"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/rowbinary"
	"github.com/ch-arrow/charrow/typemap"
)

func TestChosenColumns(t *testing.T) {
	structure := rowbinary.WithStructure(testkit.Structure(t, "a UInt8, bad String, z String"))
	for format, row := range map[rowbinary.Format][]byte{
		rowbinary.Plain:    testkit.Bytes("07", testkit.Text("\xff"), testkit.Text("last")),
		rowbinary.Defaults: testkit.Bytes("00 07 01 00", testkit.Text("last")),
	} {
		open := func(options ...rowbinary.Option) (*rowbinary.Reader, error) {
			options = append(options, structure, rowbinary.WithFormat(format),
				rowbinary.WithAllocator(testkit.Allocator(t)))
			return rowbinary.NewReader(bytes.NewReader(bytes.Repeat(row, 2)), options...)
		}
		r, err := open()
		_, err = testkit.Collect(t, r, err)
		require.ErrorContains(t, err, `column "bad"`)

		for first, option := range map[string]rowbinary.Option{
			"z": rowbinary.WithColumns("z", "a"), "a": rowbinary.WithoutColumns("bad"),
		} {
			r, err = open(option)
			batches, err := testkit.Collect(t, r, err)
			require.NoError(t, err)
			require.EqualValues(t, 2, batches[0].NumCols())
			require.Equal(t, first, batches[0].ColumnName(0))
			require.Equal(t, `[7,7]`, testkit.JSON(t, batches, "a"))
			require.Equal(t, `["last","last"]`, testkit.JSON(t, batches, "z"))
		}

		_, err = open(rowbinary.WithColumns("b"))
		var unknown *typemap.UnknownColumnError
		require.ErrorAs(t, err, &unknown)
	}
}

func TestNestedIsFlattenedAsClickHouseDoes(t *testing.T) {
	structure := rowbinary.WithStructure(testkit.Structure(t, "n Nested(a UInt8, b UInt8)"))
	row := testkit.Bytes("01 07 01 08")
	for format, data := range map[rowbinary.Format][]byte{
		rowbinary.Plain: row,
		rowbinary.Names: testkit.Bytes("02", testkit.Text("n.a"), testkit.Text("n.b"), row),
	} {
		r, err := rowbinary.NewReader(bytes.NewReader(data), structure, rowbinary.WithFormat(format))
		batches, err := testkit.Collect(t, r, err)
		require.NoError(t, err)
		require.Equal(t, "[[7]][[8]]", testkit.JSON(t, batches, "n.a")+testkit.JSON(t, batches, "n.b"))

		var out bytes.Buffer
		w, err := rowbinary.NewWriter(&out, batches[0].Schema(), structure, rowbinary.WithFormat(format))
		require.NoError(t, testkit.WriteAll(w, err, batches...))
		require.Equal(t, data, out.Bytes())
	}
}

func TestRoundingAndNullsOnRequest(t *testing.T) {
	batch := testkit.Batch(testkit.Array(t, arrow.PrimitiveTypes.Float64, "[0.126, null]"), true)
	write := func(options ...rowbinary.Option) ([]byte, error) {
		var out bytes.Buffer
		structure := rowbinary.WithStructure(testkit.Structure(t, "c Decimal(9, 2)"))
		w, err := rowbinary.NewWriter(
			&out,
			batch.Schema(),
			append(options, structure, rowbinary.WithFormat(rowbinary.Plain))...)
		err = testkit.WriteAll(w, err, batch)
		return out.Bytes(), err
	}
	_, err := write(rowbinary.WithRound())
	require.ErrorContains(t, err, "WithNullAsDefault")
	_, err = write(rowbinary.WithNullAsDefault())
	require.ErrorContains(t, err, "WithRound")
	data, err := write(rowbinary.WithRound(), rowbinary.WithNullAsDefault())
	require.NoError(t, err)
	require.Equal(t, testkit.Bytes("0d000000 00000000"), data)
}
