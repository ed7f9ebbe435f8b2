package column_test

import (
	"math"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/column"
	. "github.com/ch-arrow/charrow/internal/testkit"
)

func texts(values arrow.Array, rows ...int) (all []string) {
	if extension, ok := values.(array.ExtensionArray); ok {
		values = extension.Storage()
	}
	for _, row := range rows {
		all = append(all, values.ValueStr(row))
	}
	return all
}

// arrow-go prints the source's rows, to which those of the result are compared.
func TestSliceTakeAndConcatOfEveryArrowType(t *testing.T) {
	for _, foreign := range ForeignArrays(t) {
		dt := foreign.Values.DataType()
		field := column.Exportable(arrow.Field{Type: dt, Nullable: true}, true)
		owner := column.Owner{Memory: Allocator(t)}
		c, err := owner.Make(func(a *column.Arena) *column.Column {
			whole, tail := a.Import(foreign.Values.Data(), 0, 3), a.Import(foreign.Values.Data(), 1, 3)
			return a.Concat([]*column.Column{a.Take(whole, []int32{2, 0, 2}), a.Slice(whole, 1, 2), tail})
		})
		require.NoError(t, err)
		got, err := owner.Export(field, c)
		require.NoError(t, err)
		owner.Release()
		require.NoError(t, array.ValidateFull(got), dt)
		assert.Equal(t, texts(foreign.Values, 2, 0, 2, 1, 1, 2), texts(got, 0, 1, 2, 3, 4, 5), dt)
		got.Release()
	}
}

// huge returns a dictionary of n rows that each stand for a mebibyte.
func huge(n int) *column.Column {
	const size = 1 << 20
	entry := &column.Column{Shape: column.Bytes, Len: 1, Data: make([]byte, size), Offsets: []int32{0, size}}
	return column.NewDictionary(make([]int32, n), entry)
}

func TestAnOverflowCannotBeMissed(t *testing.T) {
	owner := column.Owner{Memory: Allocator(t)}
	defer owner.Release()
	var escaped *column.Arena
	err := owner.Do(func(a *column.Arena) error {
		escaped = a
		a.Flatten(huge(2049))
		return nil
	})
	require.ErrorIs(t, err, column.ErrTooLarge)
	assert.Panics(t, func() { escaped.Flatten(huge(1)) })

	_, err = owner.Export(arrow.Field{Type: arrow.BinaryTypes.Binary}, huge(2049))
	require.ErrorIs(t, err, column.ErrTooLarge)

	c, err := owner.Make(func(a *column.Arena) *column.Column { return a.Flatten(huge(2)) })
	require.NoError(t, err)
	assert.Len(t, c.Data, 2<<20)
}

func TestPiecesHalveWhatOverflows(t *testing.T) {
	split := func(elementsPerRow int64) ([][2]int, error) {
		spans := make([]int64, 6)
		for i := range spans {
			spans[i] = int64(i) * elementsPerRow
		}
		lists := column.NewList(spans, &column.Column{})
		var owner column.Owner
		defer owner.Release()
		return column.Pieces(&owner, 0, 5, func(a *column.Arena, lo, hi int) ([2]int, error) {
			a.Narrow(a.Slice(lists, lo, hi))
			return [2]int{lo, hi}, nil
		})
	}
	pieces, err := split(math.MaxInt32 / 2)
	require.NoError(t, err)
	assert.Equal(t, [][2]int{{0, 2}, {2, 3}, {3, 5}}, pieces)
	_, err = split(math.MaxInt32 + 1)
	assert.ErrorIs(t, err, column.ErrRowTooLarge)
}

func TestAReleasedReaderIsNotAnEmptyOne(t *testing.T) {
	batch := Batch(Array(t, arrow.PrimitiveTypes.Int8, `[1]`), false)
	for _, readFirst := range []int{0, 1, 2} {
		left := []arrow.RecordBatch{batch.NewSlice(0, 1)}
		r := column.NewReader(batch.Schema(), func() ([]arrow.RecordBatch, error) {
			defer func() { left = nil }()
			return left, nil
		}, nil)
		for range readFirst {
			r.Next()
		}
		r.Release()
		require.NoError(t, r.Err(), "releasing is no error")
		assert.False(t, r.Next())
		assert.ErrorIs(t, r.Err(), column.ErrReleased)
	}
}

func TestExportAliasesWhatTheOwnerHolds(t *testing.T) {
	values := Array(t, arrow.PrimitiveTypes.Int64, `[1, 2, 3]`).(*array.Int64)
	var owner column.Owner
	defer owner.Release()
	c, err := owner.Make(func(a *column.Arena) *column.Column { return a.Import(values.Data(), 1, 3) })
	require.NoError(t, err)
	got, err := owner.Export(arrow.Field{Type: values.DataType()}, c)
	require.NoError(t, err)
	defer got.Release()
	assert.Same(t, &values.Values()[1], &got.(*array.Int64).Values()[0])
}

func TestIndexNumbersDistinctValues(t *testing.T) {
	values := Array(t, arrow.BinaryTypes.String, `["b", null, "a", "b"]`)
	var owner column.Owner
	defer owner.Release()
	c, err := owner.Make(func(a *column.Arena) *column.Column { return a.Index(a.Import(values.Data(), 0, 4)) })
	require.NoError(t, err)
	assert.Equal(t, []int32{0, 0, 1, 0}, c.Index)
	assert.Equal(t, "ba", string(c.Children[0].Data))
	assert.True(t, c.IsNull(1))
}
