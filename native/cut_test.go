// The race detector would make this slow, and it has no goroutines to watch.
//go:build !race

package native_test

import (
	"bytes"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/ch-arrow/charrow/internal/testkit"
	"github.com/ch-arrow/charrow/native"
)

func TestEveryCutIsAnErrorOrWholeBlocks(t *testing.T) {
	paths, err := filepath.Glob("../testdata/*.native")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		name := filepath.Base(path)
		data, options := Golden(t, name), []native.Option{as(t, "String=bytes")}
		if strings.Contains(name, "binary-types") {
			options = append(options, native.WithBinaryTypes())
		}
		whole, clean := mustRead(t, data, options...), 0
		for cut := 1; cut <= len(data); cut++ {
			r, err := native.NewReader(bytes.NewReader(data[:cut]), options...)
			if cut%2 == 0 {
				r, err = native.NewBytesReader(data[:cut:cut], append(options, native.WithZeroCopy())...)
			}
			var batches []arrow.RecordBatch
			if err == nil {
				for r.Next() {
					r.RecordBatch().Retain()
					batches = append(batches, r.RecordBatch())
				}
				err = r.Err()
			}
			if err == nil {
				clean++
				require.Equal(t, AsRows(t, whole[:clean]), AsRows(t, batches), "%s cut at %d", name, cut)
			} else {
				require.Len(t, batches, clean, "%s cut at %d", name, cut)
				require.ErrorIs(t, err, io.ErrUnexpectedEOF, "%s cut at %d", name, cut)
				require.NotErrorIs(t, err, io.EOF)
			}
		}
		assert.Len(t, whole, clean, name)
	}
}
