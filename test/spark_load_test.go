//go:build integration && spark

package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/engine"
)

const sparkWriter = `
import sys
from pyspark.sql import SparkSession
spark = (SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false")
    .config("spark.driver.host", "127.0.0.1").config("spark.sql.session.timeZone", "UTC").getOrCreate())
rows = spark.read.parquet(sys.argv[1]).repartition(3)
out = sys.argv[2]
rows.write.parquet(out + "/default")
rows.write.partitionBy("day").option("compression", "zstd").parquet(out + "/partitioned")
spark.conf.set("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS")
spark.conf.set("spark.sql.parquet.writeLegacyFormat", "true")
rows.write.option("compression", "gzip").parquet(out + "/legacy")`

func TestSparkFilesLoadAsInTheEngine(t *testing.T) {
	given, written := t.TempDir(), t.TempDir()
	out, err := exec.Command(engine.Tool("python"), engine.Root("test", "writers.py"), given).CombinedOutput()
	require.NoError(t, err, "%s", out)
	prefix := os.Getenv("CHARROW_ENGINES")
	require.NotEmpty(t, prefix, "run scripts/test-spark")
	out, err = exec.Command("micromamba", "run", "--prefix", prefix+"/spark", "env", "SPARK_LOCAL_IP=127.0.0.1",
		"TZ=UTC",
		"python", "-c", sparkWriter, given+"/pyarrow.parquet", written).CombinedOutput()
	require.NoError(t, err, "%s", out)
	for _, name := range []string{"default", "partitioned", "legacy"} {
		t.Run(name, func(t *testing.T) { requireLoadsAsTheEngineDoes(t, filepath.Join(written, name)) })
	}
}
