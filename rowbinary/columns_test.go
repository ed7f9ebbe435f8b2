package rowbinary_test

import (
	"bytes"
	"testing"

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
			options = append(options, structure, rowbinary.WithFormat(format), rowbinary.WithAllocator(testkit.Allocator(t)))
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
