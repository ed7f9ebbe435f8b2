"""Prints the median milliseconds in which pyarrow and polars read a Parquet file, after a run to warm up.

reading.py FILE RUNS
"""

import statistics
import sys
import timeit

import polars
import pyarrow.parquet

path, runs = sys.argv[1], int(sys.argv[2])
for read in (lambda: pyarrow.parquet.read_table(path), lambda: polars.read_parquet(path)):
    print(1000 * statistics.median(timeit.repeat(read, number=1, repeat=1 + runs)[1:]))
