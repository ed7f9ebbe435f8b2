package stream_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/stream"
	"github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/native"
	"github.com/ch-arrow/charrow/rowbinary"
	"github.com/ch-arrow/charrow/typemap"
)

func TestChoose(t *testing.T) {
	names := []string{"a", "b", "a", "c"}
	for _, c := range []struct {
		columns, exclude []string
		want             []int
	}{
		{nil, nil, []int{0, 1, 2, 3}},
		{[]string{"c", "a"}, nil, []int{3, 0, 2}},
		{nil, []string{"a"}, []int{1, 3}},
		{[]string{"c", "b"}, []string{"c"}, []int{1}},
	} {
		chosen, err := (&stream.Config{Columns: c.columns, Exclude: c.exclude}).Choose(names)
		require.NoError(t, err)
		assert.Equal(t, c.want, chosen)
	}
	_, err := (&stream.Config{Exclude: []string{"d"}}).Choose(names)
	require.ErrorAs(t, err, new(*typemap.UnknownColumnError))
}

func TestOneConfigServesEveryReader(t *testing.T) {
	config := stream.Config{
		Structure: testkit.Structure(t, "c UInt8"), RowFormat: "RowBinary", BatchRows: 2, Memory: testkit.Allocator(t),
	}
	blocks, err := native.NewBytesReader(testkit.Block("UInt8", 3, "010203"), config.Apply)
	fromNative, err := testkit.Collect(t, blocks, err)
	require.NoError(t, err)
	rows, err := rowbinary.NewReader(bytes.NewReader([]byte{1, 2, 3}), config.Apply)
	fromRows, err := testkit.Collect(t, rows, err)
	require.NoError(t, err)
	assert.Equal(t, "[1,2]", testkit.JSON(t, fromNative[:1], "c"))
	testkit.RequireSameValues(t, fromNative, fromRows)
}

func TestAppliedConfigsShareNothing(t *testing.T) {
	config := stream.Config{Columns: make([]string, 0, 4)}
	first, err := stream.New([]native.Option{config.Apply, native.WithColumns("a")})
	require.NoError(t, err)
	_, err = stream.New([]native.Option{config.Apply, native.WithColumns("b")})
	require.NoError(t, err)
	assert.Equal(t, []string{"a"}, first.Columns)
}

func TestBadConfigs(t *testing.T) {
	for want, config := range map[string]stream.Config{
		"revision": {Revision: 1 << 20}, "positive": {BatchRows: -1},
		"no type": {Structure: []typemap.Column{{Name: "c"}}},
	} {
		require.ErrorContains(t, config.Finish(), want)
	}
}

func TestBlocksAtARevision(t *testing.T) {
	// ClickHouse's SELECT 1 at revision 54454.
	block := testkit.Bytes("0100 02ffffffff 00 01 01", testkit.Text("1"), testkit.Text("UInt8"), "00 01")
	config := &stream.Config{Revision: 54454}
	require.NoError(t, config.Finish())
	r, err := config.NewBlocks(config.NewSource(wire.NewBytesInput(block))).Open()
	batches, err := testkit.Collect(t, r, err)
	require.NoError(t, err)
	assert.Equal(t, "[1]", testkit.JSON(t, batches, "1"))

	var out bytes.Buffer
	sink, err := config.NewSink(&out, batches[0].Schema())
	require.NoError(t, err)
	require.NoError(t, sink.Write(batches[0], sink.WriteBlock))
	assert.Equal(t, block, out.Bytes())
}
