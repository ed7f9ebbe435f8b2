package arrowconv_test

import (
	"bytes"
	"math/big"
	"path"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/arrowconv"
	"github.com/ch-arrow/charrow/arrowipc"
	. "github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/typemap"
)

// Version 0.1 stored wide integers as bare bytes.
func TestArrowFilesOfEveryReleaseOpenWhole(t *testing.T) {
	for _, name := range []string{
		"v1/scalars.arrow", "v1/scalars.arrows", "v1/sparse.arrow", "v1/dynamic.arrow",
		"v2/scalars.arrow", "v2/sparse.arrow", "v2/dynamic.arrow",
	} {
		source, _, _ := strings.Cut(path.Base(name), ".")
		r, err := arrowipc.NewReader(bytes.NewReader(Golden(t, "stored-"+name)))
		got, err := Collect(t, r, err)
		require.NoError(t, err)
		want := read(t, Golden(t, source+".native"))
		assert.Equal(t, AsRows(t, want), AsRows(t, got), name)
		for i, field := range want[0].Schema().Fields() {
			if kind, _ := typemap.ExtensionKind(field.Type); kind.IsInteger() {
				assert.True(t, arrow.TypeEqual(field.Type, got[0].Column(i).DataType()), field.Name)
			}
		}
	}
}

func TestArrowGoReadsTheFirstReleasesWideIntegers(t *testing.T) {
	r, err := ipc.NewReader(bytes.NewReader(Golden(t, "stored-v1/scalars.arrows")))
	require.NoError(t, err)
	defer r.Release()
	require.True(t, r.Next())
	values := r.RecordBatch().Column(r.Schema().FieldIndices("i256")[0])
	assert.Equal(t, big.NewInt(-1), values.(*typemap.BigIntArray).Value(1))
}

func TestWideIntegersWhoseExtensionTypeWasDropped(t *testing.T) {
	batch := read(t, Block("Int128", 1, -2, -1))[0]
	wrapper := batch.Column(0).(array.ExtensionArray).Storage()
	for _, storage := range []arrow.Array{wrapper, wrapper.(*array.Struct).Field(0)} {
		field := batch.Schema().Field(0)
		field.Type = storage.DataType()
		bare := array.NewRecordBatch(arrow.NewSchema([]arrow.Field{field}, nil), []arrow.Array{storage}, 1)
		got, err := arrowconv.Value(bare, 0, 0)
		require.NoError(t, err)
		assert.Equal(t, big.NewInt(-2), got)
	}
}
