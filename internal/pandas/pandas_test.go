package pandas

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func rangeOf(index string) *Range {
	return RangeOf(arrow.NewMetadata([]string{"pandas"}, []string{`{"index_columns": [` + index + `]}`}), []string{"x"})
}

func TestRanges(t *testing.T) {
	for bounds, length := range map[string]int64{
		`"start": 10, "stop": 13, "step": 1`: 3,
		`"start": 0, "stop": 10, "step": 4`:  3,
		`"start": 5, "stop": -1, "step": -3`: 2,
		`"start": 5, "stop": 5, "step": 1`:   0,
		`"start": -9000000000000000000, "stop": 9000000000000000001, "step": 9000000000000000000`: 3,
	} {
		r := rangeOf(`{"kind": "range", "name": 7, ` + bounds + `}`)
		require.NotNil(t, r)
		assert.Equal(t, []any{"7", length}, []any{r.Name, r.Len}, bounds)
		assert.Nil(t, RangeOf(r.Metadata, nil), "the index is a column now")
	}
}

func TestIndexesThatNeedNoColumn(t *testing.T) {
	for _, index := range []string{
		``, `"id"`, `{"kind": "range", "name": null, "start": 0, "stop": 3, "step": 1}`,
		`{"kind": "range", "name": "x", "start": 0, "stop": 3, "step": 1}`, `{"kind": "range", "name": "id", "step": 0}`,
	} {
		assert.Nil(t, rangeOf(index), index)
	}
	assert.True(t, IsUnnamedIndex("__index_level_12__"))
	assert.False(t, IsUnnamedIndex("index_level_0"))
}
