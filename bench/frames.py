"""Times a data frame library for the benchmarks, and prints the seconds.

frames.py write polars|pyarrow|duckdb IN.parquet OUT.parquet    writes zstd Parquet from a table in memory
frames.py append TABLE WAREHOUSE [COLUMN]                       has pyiceberg append an Iceberg table's rows from memory
frames.py scan IN.parquet                                       has DuckDB read every value
"""

import sys
import time
from collections.abc import Callable

import duckdb
import polars
import pyarrow.parquet
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import StaticTable


def writer(library: str, source: str, output: str) -> Callable[[], object]:
    if library == "polars":
        frame = polars.read_parquet(source).rechunk()
        return lambda: frame.write_parquet(output, compression="zstd")
    if library == "pyarrow":
        table = pyarrow.parquet.read_table(source)
        return lambda: pyarrow.parquet.write_table(table, output, compression="zstd")
    connection = duckdb.connect()
    connection.execute("CREATE TABLE t AS FROM read_parquet(?)", [source])
    return lambda: connection.table("t").write_parquet(output, compression="zstd")


def appender(source: str, warehouse: str, partition_by: list[str]) -> Callable[[], object]:
    rows = StaticTable.from_metadata(source).scan().to_arrow()
    catalog = SqlCatalog("bench", uri="sqlite:///:memory:", warehouse=warehouse)
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", rows.schema)
    with table.update_spec() as spec:
        for column in partition_by:
            spec.add_identity(column)
    return lambda: table.append(rows)


def scanner(source: str) -> Callable[[], object]:
    connection = duckdb.connect()
    return lambda: connection.execute("SELECT max(hash(COLUMNS(*))) FROM read_parquet(?)", [source]).fetchall()


match sys.argv[1:]:
    case ["write", library, source, output]:
        job = writer(library, source, output)
    case ["append", source, warehouse, *columns]:
        job = appender(source, warehouse, columns)
    case ["scan", source]:
        job = scanner(source)
    case _:
        sys.exit(__doc__)
start = time.perf_counter()
job()
print(time.perf_counter() - start)
