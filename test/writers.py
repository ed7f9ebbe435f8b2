"""Writes the same rows as people's tools do, with their defaults and common options. load_test.go runs it."""

import datetime as dt
import sys
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import feather

ROWS = 60


def sometimes(values):
    return [None if i % 7 == 3 else value for i, value in enumerate(values)]


def table():
    each = range(ROWS)
    start = dt.datetime(2024, 3, 5, 12, 0, 0, 123000)  # noqa: DTZ001 - people store times without a zone
    return pa.table(
        {
            "id": [10 + i for i in each],
            "small": pa.array([i - 30 for i in each], pa.int16()),
            "maybe": sometimes([i * 1000 for i in each]),
            "third": [i / 3 for i in each],
            "ratio": sometimes([i / 8 for i in each]),
            "flag": [i % 2 == 0 for i in each],
            "name": sometimes([f"Zürich {i}" for i in each]),
            "kind": pa.array(["abc"[i % 3] for i in each]).dictionary_encode(),
            "blob": [bytes([i, 255, 0]) for i in each],
            "day": [start.date() + dt.timedelta(days=i % 4) for i in each],
            "naive": [start + dt.timedelta(hours=i) for i in each],
            "zoned": pa.array([start + dt.timedelta(hours=i) for i in each], pa.timestamp("us", "Europe/Oslo")),
            "price": pa.array([Decimal(i * 101) / 100 for i in each], pa.decimal128(12, 2)),
            "tags": [[f"t{j}" for j in range(i % 3)] for i in each],
            "point": [{"x": i, "label": str(i)} for i in each],
            "items": [[{"a": j, "b": str(j)} for j in range(i % 3)] for i in each],
        }
    )


def write(out):
    rows = table()
    pq.write_table(rows, out / "pyarrow.parquet")
    pq.write_table(rows, out / "pyarrow-int96.parquet", flavor="spark", compression="gzip", use_compliant_nested_type=False)
    pq.write_table(rows, out / "pyarrow-v2.parquet", data_page_version="2.0", compression="zstd", row_group_size=25, use_dictionary=False)
    pq.write_table(rows, out / "pyarrow-old.parquet", version="1.0", store_schema=False, store_decimal_as_integer=True, compression="lz4")
    feather.write_feather(rows, out / "pyarrow.arrow")

    frame = rows.to_pandas()  # the integers with NULLs become floats
    frame.to_parquet(out / "pandas.parquet")
    frame[frame.id % 5 != 0].to_parquet(out / "pandas-filtered.parquet", compression="brotli")
    frame.set_index("name").to_parquet(out / "pandas-indexed.parquet")
    rows.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get).to_parquet(out / "pandas-nullable.parquet", index=False)
    frame.astype({"naive": "datetime64[ns]"}).to_parquet(out / "pandas-nanoseconds.parquet")
    frame.assign(year=2024).to_parquet(out / "pandas-hive", partition_cols=["year", "day"])

    polars_frame = pl.from_arrow(rows)
    polars_frame.write_parquet(out / "polars.parquet")
    polars_frame.write_parquet(out / "polars-snappy.parquet", compression="snappy", statistics=False, row_group_size=16)
    polars_frame.write_parquet(out / "polars-hive", partition_by="day")

    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.register("given", rows)
    for name, options in {
        "duckdb.parquet": "",
        "duckdb-v2.parquet": ", PARQUET_VERSION v2, COMPRESSION zstd",
        "duckdb-hive": ", PARTITION_BY (day)",
    }.items():
        connection.execute(f"COPY given TO '{out / name}' (FORMAT parquet{options})")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
