package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/cmd/internal/cli"
	"github.com/ch-arrow/charrow/internal/store/fakestore"
	"github.com/ch-arrow/charrow/internal/testkit"
)

func try(ctx context.Context, stdin []byte, args ...string) (status int, stdout, stderr string) {
	var out, errs bytes.Buffer
	status = cli.Run(ctx, newCommand(), args, bytes.NewReader(stdin), &out, &errs)
	return status, out.String(), errs.String()
}

func succeed(t *testing.T, stdin []byte, args ...string) string {
	t.Helper()
	status, stdout, stderr := try(t.Context(), stdin, args...)
	require.Zero(t, status, stderr)
	return stdout
}

// inDirectory moves to a new directory with the given files.
func inDirectory(t *testing.T, files map[string][]byte) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, data := range files {
		require.NoError(t, os.WriteFile(name, data, 0o666))
	}
}

func TestEveryFormatLeadsBackToTheEnginesRows(t *testing.T) {
	for _, name := range []string{"scalars", "sparse"} {
		dump, rows := testkit.Golden(t, name+".native"), testkit.Golden(t, name+".rowbinary")
		for _, format := range []string{"Parquet", "arrow", "ARROWSTREAM", "Native"} {
			converted := succeed(t, dump, "-o", "-", "--output-format", format)
			back := succeed(t, []byte(converted), "--input-format", format, "-o", "-", "--output-format",
				"RowBinaryWithNamesAndTypes")
			assert.Equal(t, rows, []byte(back), "%s through %s", name, format)
		}
	}
}

func TestSeveralInputs(t *testing.T) {
	block := func(n string) []byte { return testkit.Block("UInt8", 1, n) }
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, _ = w.Write(block("02"))
	require.NoError(t, w.Close())
	inDirectory(t, map[string][]byte{"a.native": block("01"), "empty.native": nil, "b.NATIVE.gz": compressed.Bytes()})
	succeed(t, block("03"), "a.native", "empty.native", "b.NATIVE.gz", "-", "-o", "out.parquet")
	assert.Equal(t, []string{"1", "2", "3"}, strings.Fields(succeed(t, nil, "head", "out.parquet"))[1:])

	succeed(t, nil, "empty.native", "--structure", "day Date,", "-o", "out.parquet", "--overwrite")
	assert.Regexp(t, `day +Date +date32`, succeed(t, nil, "schema", "out.parquet"))
}

func TestFailuresLeaveNoOutput(t *testing.T) {
	sample := testkit.Golden(t, "sample.native")
	files := map[string][]byte{
		"cut.native": sample[:len(sample)-1], "empty.native": nil, "table.tsv": []byte("id\tname\n1\tann\n"), "kept.parquet": []byte("kept"),
		"changing.native": slices.Concat(testkit.Block("UInt8", 1, "01"),
			testkit.Block("Int8", 1, "01")), "whole.native": sample,
	}
	inDirectory(t, files)
	for _, c := range []struct {
		args   string
		status int
		want   string
	}{
		{"cut.native -o out.parquet", cli.ExitFailure, `cut.native: block 1, column "item", byte \d+`},
		{"cut.native -o kept.parquet --overwrite", cli.ExitFailure, "cut.native"},
		{"changing.native -o out.arrows", cli.ExitFailure, "block 2"},
		{"empty.native -o out.parquet", cli.ExitFailure, "--structure"},
		{"table.tsv -o out.parquet", cli.ExitFailure, "text"},
		{"missing.native -o out.parquet", cli.ExitFailure, "missing.native"},
		{"whole.native -o kept.parquet", cli.ExitFailure, "--overwrite"},
		{"whole.native -o out.parquet --as id=text", cli.ExitFailure, "no such form"},
		{"whole.native", cli.ExitMisuse, "-o"},
		{"whole.native -o out.csv", cli.ExitMisuse, "csv cannot be written"},
		{"whole.native -o out.parquet --compression lzma", cli.ExitMisuse, "zstd"},
		{"whole.native -o - --file-rows 5", cli.ExitMisuse, "needs a dataset"},
		{"whole.native -o out/ --resume", cli.ExitMisuse, "--table"},
	} {
		status, _, stderr := try(t.Context(), nil, strings.Fields(c.args)...)
		assert.Equal(t, c.status, status, c.args)
		assert.Regexp(t, c.want, stderr, c.args)
	}
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	status, _, _ := try(interrupted, nil, "whole.native", "-o", "out.parquet")
	assert.Equal(t, cli.ExitFailure, status)
	assert.Equal(t, cli.ExitFailure, cli.Run(t.Context(), newCommand(), []string{"whole.native", "-o", "-"}, nil,
		&testkit.FailingWriter{Err: io.ErrClosedPipe}, io.Discard))

	left, err := filepath.Glob("*")
	require.NoError(t, err)
	assert.Len(t, left, len(files))
	kept, err := os.ReadFile("kept.parquet")
	require.NoError(t, err)
	assert.Equal(t, "kept", string(kept))
}

func TestHeadEscapesControlCharacters(t *testing.T) {
	assert.NotContains(t, succeed(t, testkit.Block("String", 1, "03 1b 5b 48"), "head"), "\x1b")
}

// Datasets of every released format must keep opening.
func TestStoredDataset(t *testing.T) {
	rows := func(stdin []byte, input string) []string {
		return slices.Sorted(strings.Lines(succeed(t, stdin, "head", "-n", "1000", input)))
	}
	for _, stored := range []string{"stored-v1/sample/", "stored-v2/sample/", "stored-v2/sample.parquet"} {
		assert.Equal(t, rows(testkit.Golden(t, "sample.native"), "-"), rows(nil, "../../testdata/"+stored), stored)
	}
	assert.Contains(t, succeed(t, nil, "verify", "../../testdata/stored-v2/sample/"), "3 files are as")
}

func TestAnExportLeavesADatasetBelowItAlone(t *testing.T) {
	inDirectory(t, map[string][]byte{"a.native": testkit.Golden(t, "sample.native")})
	succeed(t, nil, "a.native", "-o", "out/inner/")
	for _, args := range []string{"", "", "--partition-by action", ""} {
		succeed(t, nil, append(strings.Fields(args), "a.native", "-o", "out/", "--overwrite")...)
		assert.Equal(t, succeed(t, nil, "head", "a.native"), succeed(t, nil, "head", "out/inner/"))
	}
}

func TestAnIcebergTableIsLeftToItsCommand(t *testing.T) {
	inDirectory(t, nil)
	require.NoError(t, os.MkdirAll("t/metadata", 0o777))
	require.NoError(t, os.WriteFile("t/metadata/v1.metadata.json", []byte("{}"), 0o666))
	succeed(t, testkit.Golden(t, "sample.native"), "-o", "t/a.parquet")
	for _, input := range []string{"t", "t/a.parquet", "."} {
		status, _, stderr := try(t.Context(), nil, input, "-o", "-")
		assert.Equal(t, cli.ExitFailure, status)
		assert.Contains(t, stderr, "read it with ch2iceberg load")
	}
}

func TestAMissingObjectIsNamedOnce(t *testing.T) {
	missing := fakestore.Start(t, "s3").Root + "missing.parquet"
	_, _, stderr := try(t.Context(), nil, "head", missing)
	assert.Equal(t, 1, strings.Count(stderr, missing), stderr)
}
