//go:build integration

package test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/parquetconv"
	"github.com/ch-arrow/charrow/rowbinary"
)

func TestEveryArrowTypeIsInserted(t *testing.T) {
	for _, c := range testkit.ForeignArrays(t) {
		whole := testkit.Batch(c.Values, c.Nullable)
		batches := []arrow.RecordBatch{whole, whole.NewSlice(0, 1), whole.NewSlice(1, 1), whole.NewSlice(1, 3)}
		var blocks, rows bytes.Buffer
		nativeWriter, err := native.NewWriter(&blocks, whole.Schema(), native.WithAllocator(testkit.Allocator(t)))
		require.NoError(t, testkit.WriteAll(nativeWriter, err, batches...), c.Values.DataType())
		rowWriter, err := rowbinary.NewWriter(&rows, whole.Schema(), rowbinary.WithAllocator(testkit.Allocator(t)))
		require.NoError(t, testkit.WriteAll(rowWriter, err, batches...))

		for format, data := range map[string][]byte{"Native": blocks.Bytes(), withTypes: rows.Bytes()} {
			if format == withTypes && c.Type == "Tuple()" {
				continue // such rows have no bytes
			}
			assert.Equal(t, "c|"+c.Type+"|"+c.Text+"|"+c.Text, strings.NewReplacer("\n", "|", `\'`, "'").Replace(
				text(t, "SELECT * FROM "+file(save(t, "out", data), format)+
					" FORMAT TSVWithNamesAndTypes")), "%s as %s", c.Values.DataType(), format)
		}
	}
}

func TestEveryArrowTypeIsStored(t *testing.T) {
	var paths []string
	for _, c := range testkit.ForeignArrays(t) {
		whole := testkit.Batch(c.Values, c.Nullable)
		var out bytes.Buffer
		w, err := parquetconv.NewWriter(&out, whole.Schema(), parquetconv.WithAllocator(testkit.Allocator(t)))
		require.NoError(t, testkit.WriteAll(w, err, whole.NewSlice(0, 1), whole.NewSlice(1, 3)), c.Values.DataType())
		path := save(t, "out.parquet", out.Bytes())
		paths = append(paths, fmt.Sprintf("%q", path))

		if arrow.IsUnion(c.Values.DataType().ID()) {
			assert.Equal(t, "s\ta\tNone\nNone\tNone\tNone\nm\tNone\t7",
				python(t, "sql", "SELECT c.type, c.s, c.m FROM '"+path+"'"))
			continue
		}
		back := convert(t, path, "back.native", "--structure", "c "+c.Type)
		assert.Equal(t, c.Text, strings.ReplaceAll(text(t, "SELECT * FROM "+file(back, "Native")+" FORMAT TSV"), "\n",
			"|"), c.Values.DataType())
	}
	assert.Equal(t, "{(3, 3, 3)}", python(t, "evaluate",
		"{(len(pq.read_table(p)), len(polars.read_parquet(p)), len(duckdb.read_parquet(p).to_arrow_table())) "+
			"for p in ["+strings.Join(paths, ", ")+"]}"))
}
