//go:build integration && spark

package test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/engine"
)

// sparkRows has Spark read every value of the Parquet at each path, and returns the first column of each.
func sparkRows(paths ...string) (string, error) {
	const script = `
import sys
from pyspark.sql import SparkSession
spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").config("spark.driver.host", "127.0.0.1").getOrCreate()
for path in sys.argv[1:]:
    table = spark.read.parquet(path)
    table.write.format("noop").mode("overwrite").save()
    print(*(row[0] for row in table.selectExpr(f"string({table.columns[0]})").collect()))`
	prefix := engine.Root(".tools", "spark")
	command := exec.Command("micromamba", append([]string{"run", "--prefix", prefix, "env", "SPARK_LOCAL_IP=127.0.0.1", "TZ=UTC", "python", "-c", script}, paths...)...)
	var stderr strings.Builder
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		return stderr.String(), err
	}
	return string(out), nil
}

func TestSpark(t *testing.T) {
	id := dump(t, "SELECT toUUID('61f0c404-5cb3-11e7-907b-a6006ad3dba0') AS id")
	at := dump(t, "SELECT toDateTime64('2024-01-31 01:02:03.123456789', 9, 'UTC') AS at")
	for _, source := range []string{id, at} {
		out, err := sparkRows(convert(t, source, "out.parquet"))
		require.Error(t, err, "Spark no longer needs the preset for this")
		assert.Contains(t, out, "PARQUET_TYPE_ILLEGAL")
	}

	var paths []string
	for _, source := range []string{id, at, golden("scalars.native"), golden("sparse.native"), golden("dynamic.native"), dump(t, encodingsTable)} {
		paths = append(paths, convert(t, source, "out.parquet", "--compat", "spark"))
	}
	out, err := sparkRows(paths...)
	require.NoError(t, err, out)
	assert.Equal(t, []string{"61f0c404-5cb3-11e7-907b-a6006ad3dba0", "2024-01-31 01:02:03.123456"}, strings.Split(out, "\n")[:2])
}
