package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/cmd/internal/cli"
	"github.com/ch-arrow/charrow/internal/testkit"
)

func TestFlagsWithoutEffectAreRefused(t *testing.T) {
	inDirectory(t, map[string][]byte{"a.native": testkit.Block("UInt8", 1, "01"), "a.parquet": nil})
	for line, want := range map[string]string{
		"--table t -o x.parquet -S `x`Int8":           "--structure needs",
		"--table t -o x.parquet --input-format Arrow": "--input-format needs",
		"-q SELECT -o x.parquet --timezone UTC":       "session_timezone",
		"-q SELECT -o x.parquet --final":              "--final needs --table",
		"--table t -o x/ --where a --where b":         "given twice",
		"--table t -o x/ --where=":                    "it is empty",
		"--table t -o x.parquet --retries 1":          "--retries needs a dataset",
		"--table t -o x/ --slice 0/2 --overwrite":     "--run-id",
		"a.native -o x.parquet --user ann":            "--user needs --query or --table",
		"a.native -o x.parquet --default-as-null":     "--default-as-null needs",
		"a.parquet -o x.native --revision 54460":      "--revision needs Native",
		"a.native -o x.native --compression gzip":     "--output-compression",
		"a.native -o x.arrows --bloom-filter c":       "--bloom-filter needs Parquet",
		"a.native -o x.parquet --null-as-empty":       "--null-as-empty needs",
		"a.native -o x.parquet --output-binary-types": "--output-binary-types needs",
		"a.native -o x.parquet --s3-region r":         "--s3-region needs",
		"a.native -o x/ --keep-partition-columns":     "needs --partition-by",
		"a.native -o x/ --key c":                      "--key needs",
		"a.native -o x.parquet --summary x.parquet":   "--summary needs",
		"load a.native --table t --engine Log":        "--engine needs --create",
		"a.native -o ftp://host/x/":                   "ftp://",
		"a.native -o s3:/bucket/x/":                   "s3:/ is not",
	} {
		status, _, stderr := try(t.Context(), nil, strings.Fields(line)...)
		assert.Equal(t, cli.ExitMisuse, status, line)
		assert.Contains(t, stderr, want, line)
	}
	entries, err := os.ReadDir(".")
	require.NoError(t, err)
	assert.Len(t, entries, 2)
}

func TestMistakesNeverRepeatAPassword(t *testing.T) {
	inDirectory(t, map[string][]byte{"a.native": testkit.Block("UInt8", 1, "01")})
	for _, line := range []string{
		"-phunter2", "-p=hunter2", "--pasword=hunter2", "---password=hunter2", "--setting hunter2",
		"a.native -o clickhouse://ann:hunter2@host/x", "clickhouse://ann:hunter2@host -o x.parquet",
		"a.native -o s3://key:hunter2@bucket/x", "a.native -o x.parquet --summary http://ann:hunter2@host/x",
	} {
		status, stdout, stderr := try(t.Context(), nil, strings.Fields(line)...)
		assert.Equal(t, cli.ExitMisuse, status, line)
		assert.NotContains(t, stdout+stderr, "hunter2", line)
	}
}

func TestPathsGiveColumnsInTheTypesThatAreAskedFor(t *testing.T) {
	inDirectory(t, nil)
	succeed(t, testkit.Block("Int64", 1, "0700000000000000"), "-o", "y=2024/a.parquet")
	name := strings.Fields(succeed(t, nil, "head", "y=2024/a.parquet"))[0]
	succeed(t, nil, "y=2024/a.parquet", "-S", name+" Int64, y UInt16", "-o", "typed.parquet")
	assert.Contains(t, succeed(t, nil, "schema", "typed.parquet"), "UInt16")
	assert.Equal(t, []string{name, "y", "7", "2024"}, strings.Fields(succeed(t, nil, "head", "typed.parquet")))
	assert.Equal(t, []string{name, "7"}, strings.Fields(succeed(t, nil, "head", "y=2024", "--exclude", "y")))

	succeed(t, nil, "y=2024", "-o", "y=2024/all.parquet")
	status, _, stderr := try(t.Context(), nil, "y=2024", "-o", "y=2024/all.parquet", "--overwrite")
	assert.Equal(t, cli.ExitFailure, status)
	assert.Contains(t, stderr, "the output lies among the input")
}
