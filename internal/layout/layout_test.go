package layout_test

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/layout"
	. "github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/internal/wire"
	"github.com/ch-arrow/charrow/typemap"
)

func layoutOf(t *testing.T, typeName string) layout.Layout {
	t.Helper()
	l, err := layout.New(Structure(t, "c "+typeName)[0].Type, layout.Unlimited)
	require.NoError(t, err)
	return l
}

func inArena(t *testing.T, work func(budget layout.Budget)) {
	t.Helper()
	owner := column.Owner{Memory: Allocator(t)}
	defer owner.Release()
	require.NoError(t, owner.Do(func(a *column.Arena) error {
		work(layout.Budget{Arena: a, Limits: &layout.Unlimited.Limits})
		return nil
	}))
}

// Each has two values, in the bytes that ClickHouse 26.7 writes for them.
var samples = []struct {
	typeName          string
	native, rowBinary []byte
}{
	{"Nullable(UInt8)", Bytes("00 01 07 00"), Bytes("00 07 01")},
	{"Array(String)", Bytes(1, 1, Text("a")), Bytes("01", Text("a"), "00")},
	{"Tuple(UInt8, String)", Bytes("01 02", Text("a"), Text("")), Bytes("01", Text("a"), "02", Text(""))},
	{"Map(UInt8, UInt8)", Bytes(0, 2, "01 02 03 04"), Bytes("00 02 01 03 02 04")},
	{"Variant(String, UInt8)", Bytes(0, "01 ff 07"), Bytes("01 07 ff")},
	{"Dynamic", Bytes(1, "01 01", Text("UInt8"), 0, "01 ff 07"), Bytes("01 07 00")},
	{"Tuple()", Bytes("30 30"), nil},
	{"AggregateFunction(count)", Bytes("01 8001"), Bytes("01 8001")},
	{"QBit(Int8, 3)", Bytes("0400 0000 0000 0000 0000 0000 0200 0300"), Bytes("03 010380 03 000000")},
}

func TestNativeToRowBinary(t *testing.T) {
	for _, sample := range samples {
		inArena(t, func(budget layout.Budget) {
			l := layoutOf(t, sample.typeName)
			r := &layout.Reader{Input: wire.NewInput(bytes.NewReader(sample.native)), Budget: budget}
			require.NoError(t, l.ReadPrefix(r))
			c, err := l.Read(r, 2)
			require.NoError(t, err)
			w := &layout.Writer{Output: wire.NewOutput(nil), Arena: budget.Arena}
			assert.Equal(t, sample.rowBinary, l.Append(w, nil, c, 0, 2), sample.typeName)
		})
	}
}

func TestRowBinaryToNativeAfterEveryCut(t *testing.T) {
	for _, sample := range samples {
		inArena(t, func(budget layout.Budget) {
			l, s := layoutOf(t, sample.typeName), &layout.Scanner{Budget: budget}
			for cut := range sample.rowBinary {
				s.Src = sample.rowBinary[:cut]
				require.Equal(t, -1, l.Scan(s, 0, 2), sample.typeName)
				require.ErrorIs(t, s.Err, io.ErrUnexpectedEOF)
				l.Truncate(0)
			}
			s.Src = sample.rowBinary
			require.Len(t, sample.rowBinary, l.Scan(s, 0, 2))
			c := l.Flush(budget.Arena)
			var out bytes.Buffer
			w := &layout.Writer{Output: wire.NewOutput(&out), Arena: budget.Arena}
			l.WritePrefix(w, c)
			l.Write(w, c)
			require.NoError(t, w.Flush())
			assert.Equal(t, sample.native, out.Bytes(), sample.typeName)
		})
	}
}

// The rows are the example at the top of rows_append.go.
func TestTiles(t *testing.T) {
	const repeats = 100
	want := bytes.Repeat(Bytes("01 02  00 02 68 69  02 07 08", "03 04  01  00"), repeats)
	inArena(t, func(budget layout.Budget) {
		rows := layout.NewRows([]layout.Layout{
			layoutOf(t, "UInt8"), layoutOf(t, "UInt8"), layoutOf(t, "Nullable(String)"), layoutOf(t, "Array(UInt8)"),
		})
		s := &layout.Scanner{Budget: budget, Src: want}
		count, end := rows.ScanTile(s, 0, 2*repeats, len(want), 0)
		require.Greater(t, count, repeats, "a tile takes all but the rows near the end")
		require.Len(t, want, rows.Scan(s, end, 2*repeats-count))
		c := rows.Flush(budget.Arena)
		assert.Equal(t, strings.Repeat("\x02\x04", repeats), string(c.Children[1].Data))
		assert.Equal(t, strings.Repeat("hi", repeats), string(c.Children[2].Data))
		w := &layout.Writer{Output: wire.NewOutput(nil), Arena: budget.Arena}
		assert.Equal(t, want, rows.AppendTile(w, nil, c, 0, c.Len))
	})
}

func TestDepthIsTheCallersLimit(t *testing.T) {
	const state = "AggregateFunction(uniqTheta, UInt8)"
	deep := Structure(t, "c "+strings.Repeat("Array(", 299)+state+strings.Repeat(")", 299))
	carrier := layout.Carrier(deep[0].Type)
	assert.Contains(t, carrier.String(), "(String)")
	_, err := layout.New(carrier, layout.Options{Limits: typemap.Limits{Depth: 300}})
	require.NoError(t, err)
	_, err = layout.New(carrier, layout.Options{Limits: typemap.Limits{Depth: 299}})
	assert.ErrorAs(t, err, new(*typemap.LimitError))
}
