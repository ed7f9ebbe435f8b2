package rowbinary_test

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	. "github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/rowbinary"
)

func TestConcurrency(t *testing.T) {
	rows := Bytes("02", Text("s"), Text("d"), Text("String"), Text("Dynamic"))
	for i := range 3000 {
		rows = append(rows, Bytes(Text(fmt.Sprint(i, strings.Repeat("é", 200))),
			[]string{"01 07", "00", "15 01 61"}[i/70%3])...)
	}
	open := func(src io.Reader, options ...rowbinary.Option) (*rowbinary.Reader, error) {
		options = append(options, rowbinary.WithBatchSize(100, 0), rowbinary.WithAllocator(Allocator(t)))
		return rowbinary.NewReader(src, options...)
	}
	all := func(data []byte, options ...rowbinary.Option) ([]arrow.RecordBatch, error) {
		r, err := open(Stream{Reader: bytes.NewReader(data)}, options...)
		return Collect(t, r, err)
	}
	notText := slices.Concat(rows, Bytes(Text("\xff"), "00"))
	for i, data := range [][]byte{rows, rows[:len(rows)/2], notText} {
		want, wantErr := all(data)
		require.Equal(t, i > 0, wantErr != nil)
		got, err := all(data, rowbinary.WithConcurrency(3))
		require.Equal(t, fmt.Sprint(wantErr), fmt.Sprint(err))
		RequireSameRows(t, want, got)
		framed := wire.AppendFrames(nil, data, wire.LZ4)
		got, err = all(framed, rowbinary.WithConcurrency(3), rowbinary.WithFrames(rowbinary.LZ4))
		require.Equal(t, fmt.Sprint(wantErr), fmt.Sprint(err))
		RequireSameRows(t, want, got)
	}

	blocked, unblock := io.Pipe()
	r, err := open(io.MultiReader(bytes.NewReader(rows[:60000]), blocked), rowbinary.WithConcurrency(3))
	require.NoError(t, err)
	require.True(t, r.Next())
	r.Release()
	require.NoError(t, unblock.Close())
	RequireNoneAhead(t)
}
