"""Has Spark, delta-rs or pyiceberg read Parquet files. What it gets from each goes beside it, as ENGINE.arrows."""

import shutil
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def spark(path, work):
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").config("spark.driver.host", "127.0.0.1")
    builder = builder.config("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS").config("spark.sql.codegen.wholeStage", "false")
    builder.getOrCreate().read.parquet(str(path)).coalesce(1).write.parquet(str(work / "copy"))
    return pq.read_table(work / "copy")


def delta(path, work):
    import deltalake

    shutil.copy(path, work)
    # It takes a decimal's bounds through a double, whoever wrote the file, and then cannot parse the largest.
    deltalake.convert_to_deltalake(work, configuration={"delta.dataSkippingNumIndexedCols": "0"})
    order = " ORDER BY rising" if "rising" in pq.read_schema(path).names else ""  # a long table comes in any order
    return pa.table(deltalake.QueryBuilder().register("t", deltalake.DeltaTable(work)).execute("SELECT * FROM t" + order).read_all())


def iceberg(path, work):
    from pyiceberg.catalog.sql import SqlCatalog

    catalog = SqlCatalog("test", uri=f"sqlite:///{work}/catalog.db", warehouse=work.as_uri())
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", pq.read_schema(path))
    table.add_files([path.as_uri()])
    return table.scan().to_arrow()


if __name__ == "__main__":
    engine, *paths = sys.argv[1:]
    for path in map(Path, paths):
        with tempfile.TemporaryDirectory() as work:
            try:
                table = globals()[engine](path, Path(work))
            except Exception as error:  # noqa: BLE001 - the tests look at what each file failed with
                print(f"{path}: {' '.join(str(error).split())[:600]}")
                continue
        with pa.ipc.new_stream(path.with_name(f"{engine}.arrows"), table.schema) as out:
            out.write_table(table)
