package dataset

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/cmd/internal/formats"
	"github.com/ch-arrow/charrow/internal/store"
)

func FuzzManifest(f *testing.F) {
	dir := f.TempDir()
	require.NoError(f, os.CopyFS(dir, os.DirFS("../../../testdata/stored-v1/sample")))
	records, err := filepath.Glob(dir + "/_charrow/*/[mpu]*.json")
	require.NoError(f, err)
	var texts [3][]byte
	require.Len(f, records, len(texts))
	for i, record := range records {
		texts[i], err = os.ReadFile(record)
		require.NoError(f, err)
	}
	f.Add(texts[0], texts[1], texts[2])
	f.Add(texts[0], texts[1], []byte(`{"files": ["../outside.parquet"]}`))
	s, err := store.Open(dir, store.Options{})
	require.NoError(f, err)

	f.Fuzz(func(t *testing.T, manifest, plan, unit []byte) {
		for i, text := range [][]byte{manifest, plan, unit} {
			require.NoError(t, os.WriteFile(records[i], text, 0o666))
		}
		files, err := Files(t.Context(), s, "")
		if err != nil {
			return
		}
		for _, file := range files {
			require.True(t, filepath.IsLocal(file.Name), file.Name)
		}
		if src, err := formats.Read(files, formats.ReadOptions{}); err == nil {
			defer src.Release()
			for src.Next() {
				require.Equal(t, src.Schema().NumFields(), int(src.RecordBatch().NumCols()))
			}
		}
	})
}
