package inspect

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/cmd/internal/formats"
	"github.com/ch-arrow/charrow/internal/engine"
)

func inspect(names ...string) (*Report, error) {
	var files []formats.File
	for _, name := range names {
		open := func() (io.ReadCloser, error) { return os.Open(engine.Root("testdata", name)) }
		files = append(files, formats.File{Name: name, Open: open})
	}
	return Files(files, formats.ReadOptions{})
}

func TestFilesAddUp(t *testing.T) {
	r, err := inspect("foreign/range.parquet", "foreign/stale.parquet", "foreign/unnamed.parquet")
	require.NoError(t, err)
	assert.Regexp(t, `^3 files, 4 row groups, 8 rows, \d+ bytes$`, r.Totals())
	assert.Equal(t, []int64{2, 1}, r.Files[0].GroupRows)
	require.Len(t, r.Table(), 3)
	assert.Regexp(t, `^x\|BYTE_ARRAY STRING\|\d+\|[\d.]+%\|snappy\|RLE_DICTIONARY\|0\|a\|c$`,
		strings.Join(r.Table()[1], "|"))
	assert.Equal(t, []any{int64(3), "1", "9"}, []any{r.Columns[1].Values, *r.Columns[1].Min, *r.Columns[1].Max})
}

// The values are those of testdata/scalars.sql.
func TestRangesOfEveryType(t *testing.T) {
	r, err := inspect("stored-v1/scalars.parquet", "stored-v1/sparse.parquet", "foreign/pyarrow.old.parquet")
	require.NoError(t, err)
	ranges := map[string]string{}
	for _, row := range r.Table() {
		if ranges[row[0]] == "" {
			ranges[row[0]] = row[7] + " to " + row[8]
		}
	}
	for name, want := range map[string]string{
		"u64": "0 to 18446744073709551615", "i8": "-128 to 127", "date": "1970-01-01 to " +
			"2149-06-06", "bool": "false to true",
		"f32": "- to -", "f64": "-Inf to 1e+300", "at": "- to -", "nothing": "- to -",
	} {
		assert.Equal(t, want, ranges[name], name)
	}
}

func TestAnotherFormatIsRefused(t *testing.T) {
	_, err := inspect("foreign/range.parquet", "sample.native")
	assert.ErrorContains(t, err, "sample.native: the input is not a whole Parquet file")
}
