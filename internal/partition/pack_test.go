package partition

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/arrowconv"
	"github.com/ch-arrow/charrow/internal/column"
	"github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/native"
)

func TestRangesOfEveryTypeSurvivePacking(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	for _, name := range []string{"scalars", "sparse", "dynamic"} {
		src, err := native.NewBytesReader(testkit.Golden(t, name+".native"))
		require.NoError(t, err)
		var memory column.Owner
		var pieces []piece
		want := make([][]string, src.Schema().NumFields())
		for src.Next() {
			texts, err := arrowconv.Text(src.RecordBatch())
			require.NoError(t, err)
			imported, err := importRows(&memory, src.RecordBatch(), holdRows)
			require.NoError(t, err)
			for range 6 {
				lo := random.IntN(imported[0].Len)
				hi := lo + 1 + random.IntN(imported[0].Len-lo)
				pieces = append(pieces, piece{rows: imported[0], lo: lo, hi: hi})
				for i := range want {
					want[i] = append(want[i], texts[i][lo:hi]...)
				}
			}
		}
		require.NoError(t, src.Err())

		u := newUnpacked(pieces[0].rows)
		for range 2 { // the second time, its buffers are used again
			packed, err := pack(nil, pieces)
			require.NoError(t, err)
			for len(packed) > 0 {
				packed = u.addPiece(packed)
			}
			rows, err := memory.Make(u.take)
			require.NoError(t, err)
			batch, err := memory.ExportBatch(src.Schema(), rows)
			require.NoError(t, err)
			got, err := arrowconv.Text(batch)
			require.NoError(t, err)
			require.Equal(t, want, got)
			batch.Release()
		}
		memory.Release()
		src.Release()
	}
}
