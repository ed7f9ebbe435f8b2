package parquetfile_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/require"

	. "github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/parquetconv"
)

// Another writer stores the same text in each encoding, in small pages.
func TestEncodingsOfTextAreCastAlike(t *testing.T) {
	const rows, badRow = 3000, 2500
	for _, encoding := range []parquet.Node{
		parquet.Encoded(parquet.String(), &parquet.Plain),
		parquet.Encoded(parquet.String(), &parquet.RLEDictionary),
		parquet.Encoded(parquet.String(), &parquet.DeltaLengthByteArray),
	} {
		read := func(bad string, batchRows int) ([]arrow.RecordBatch, error) {
			var file bytes.Buffer
			schema := parquet.NewSchema("", parquet.Group{
				"ip": parquet.Optional(encoding), "list": parquet.Repeated(encoding),
			})
			w := parquet.NewWriter(&file, schema, parquet.PageBufferSize(2000))
			for i := range rows {
				ip := parquet.ValueOf(fmt.Sprintf("2a02::%x", i%700+1)).Level(0, 1, 0)
				if i%7 == 0 {
					ip = parquet.NullValue().Level(0, 0, 0)
				} else if i == badRow && bad != "" {
					ip = parquet.ValueOf(bad).Level(0, 1, 0)
				}
				_, err := w.WriteRows([]parquet.Row{{ip, parquet.ValueOf(fmt.Sprint(i%900-450)).Level(0, 1, 1)}})
				require.NoError(t, err)
			}
			require.NoError(t, w.Close())
			r, err := parquetconv.NewReader(bytes.NewReader(file.Bytes()), int64(file.Len()),
				parquetconv.WithStructure(Structure(t, "ip Nullable(IPv6), list Array(Int16)")),
				parquetconv.WithBatchSize(batchRows, 0), parquetconv.WithAllocator(Allocator(t)))
			return Collect(t, r, err)
		}
		var want []byte
		for i := range rows {
			ip, n := fmt.Sprintf("00 2a02 %024x %04x", 0, i%700+1), uint16(i%900-450)
			if i%7 == 0 {
				ip = "01"
			}
			want = append(append(want, Bytes(ip)...), 1, byte(n), byte(n>>8))
		}
		for _, batchRows := range []int{50, 1000, rows} {
			batches, err := read("", batchRows)
			require.NoError(t, err)
			require.True(t, bytes.HasSuffix(AsRows(t, batches), want))

			batches, err = read("2a02:::1", batchRows)
			require.ErrorContains(t, err, fmt.Sprint("row ", badRow+1))
			require.Len(t, batches, badRow/batchRows)
		}
	}
}
