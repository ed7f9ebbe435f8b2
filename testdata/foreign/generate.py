"""Writes small files with pyarrow, DuckDB, polars and pandas, for the tests of our readers.

Beside each NAME.parquet, NAME.arrows holds what pyarrow reads from it. Files that are named TABLE.VARIANT.parquet
share TABLE.arrows. Run it with .tools/env/bin/python.
"""

import datetime
import os
import random
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import polars
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq

ROWS = 48


def value(rng: random.Random, dt: pa.DataType) -> Any:
    if rng.random() < 0.2 or pa.types.is_null(dt):
        return None
    if pa.types.is_map(dt):
        return [(str(key), value(rng, dt.item_type)) for key in range(rng.randrange(3))]
    if pa.types.is_list(dt):
        return [value(rng, dt.value_type) for _ in range(rng.choice([0, 1, 4]))]
    if pa.types.is_struct(dt):
        return {field.name: value(rng, field.type) for field in dt}
    if pa.types.is_decimal(dt):
        return Decimal(f"{rng.randrange(1 - 10**dt.precision, 10**dt.precision)}e-{dt.scale}")
    n = rng.randrange(128)
    others = {pa.bool_(): n % 2 == 0, pa.string(): "é" * (n % 3) + str(n % 9), pa.binary(3): bytes([n] * 3)}
    return others.get(dt, -n if pa.types.is_signed_integer(dt) else n)


def mixed() -> pa.Table:
    pair = pa.struct([("a", pa.list_(pa.string())), ("b", pa.decimal128(5, 2))])
    types = {
        "nothing": pa.null(), "flag": pa.bool_(), "i8": pa.int8(), "u16": pa.uint16(), "i32": pa.int32(),
        "i64": pa.int64(), "f16": pa.float16(), "f64": pa.float64(), "text": pa.string(), "fixed": pa.binary(3),
        "day": pa.date32(), "ms": pa.time32("ms"), "us": pa.time64("us"), "at": pa.timestamp("us", "Asia/Tokyo"),
        "long": pa.duration("s"), "d12": pa.decimal128(12, 2), "d38": pa.decimal128(38, 2),
        "d50": pa.decimal256(50, 9), "pairs": pa.list_(pair), "map": pa.map_(pa.string(), pa.list_(pa.float32())),
    }  # fmt: skip
    rng = random.Random(7)
    table = pa.table({name: pa.array([value(rng, dt) for _ in range(ROWS)], dt) for name, dt in types.items()})
    return table.append_column("category", table["text"].dictionary_encode())


def expect(name: str, table: pa.Table) -> None:
    with pa.ipc.new_stream(f"{name}.arrows", table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as out:
        out.write_table(table)


def with_pyarrow(table: pa.Table) -> None:
    small = {"data_page_size": 40, "write_batch_size": 13, "row_group_size": 30, "write_statistics": False}
    encodings = {
        "flag": "RLE", "i32": "DELTA_BINARY_PACKED", "i64": "DELTA_BINARY_PACKED", "f64": "BYTE_STREAM_SPLIT",
        "text": "DELTA_BYTE_ARRAY", "fixed": "DELTA_BYTE_ARRAY", "category": "DELTA_LENGTH_BYTE_ARRAY",
    }  # fmt: skip
    variants: dict[str, dict[str, Any]] = {
        "default": {},
        "small-pages": small | {"dictionary_pagesize_limit": 30, "compression": "lz4"},
        "v2": small | {"data_page_version": "2.0", "compression": "zstd", "store_decimal_as_integer": True},
        "v2-encodings": {"data_page_version": "2.0", "use_dictionary": False, "column_encoding": encodings},
        "old": {"use_compliant_nested_type": False, "use_deprecated_int96_timestamps": True, "compression": "gzip"},
    }
    for name, options in variants.items():
        pq.write_table(table, f"pyarrow.{name}.parquet", **options)
    expect("pyarrow", table)

    times = [datetime.datetime.fromisoformat(f"{day} 01:02:03.000004") for day in ("0001-01-01", "9999-12-31")]
    far = pa.table({"far": times, "near": pa.array([1, None], pa.timestamp("ns"))})
    pq.write_table(far, "int96.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    expect("int96", far)


def with_others(table: pa.Table) -> None:
    common = table.drop_columns(["nothing", "f16", "d50", "long", "ms"])
    polars.DataFrame(common).write_parquet("polars.parquet")
    expect("polars", pq.read_table("polars.parquet"))
    for version in ("v1", "v2"):
        duckdb.from_arrow(common).query("t", f"COPY t TO 'duckdb.{version}.parquet' (PARQUET_VERSION {version})")
    expect("duckdb", pq.read_table("duckdb.v1.parquet"))
    duckdb.sql("""COPY (SELECT '{"a":1}'::JSON AS doc, '61f0c404-5cb3-11e7-907b-a6006ad3dba0'::UUID AS id,
        INTERVAL '14 months 3 days 5 milliseconds' AS gap, 'POINT (1 2)'::GEOMETRY AS place, 7::VARIANT AS any)
        TO 'annotations.parquet' (GEOPARQUET_VERSION NONE)""")


def with_pandas() -> None:
    frame = pd.DataFrame({"x": list("abc")}, index=pd.RangeIndex(30, 0, -10, name="id"))
    frame.to_parquet("range.parquet", row_group_size=2)
    table = pa.Table.from_pandas(frame)
    pyarrow.feather.write_feather(table, "range.feather", chunksize=2)
    expect("range", table)
    pq.write_table(table.slice(1), "stale.parquet")
    pyarrow.feather.write_feather(table.slice(1), "stale.feather")
    expect("stale", table.slice(1))
    pd.DataFrame({"x": list("abc")}, index=[5, 1, 9]).to_parquet("unnamed.parquet")


if __name__ == "__main__":
    os.chdir(Path(__file__).parent)
    with_pyarrow(mixed())
    with_others(mixed())
    with_pandas()
