"""Reads and changes Iceberg tables with pyiceberg and polars. The Go tests call its functions by name."""

import datetime
import json
import os
import shutil
import sys
import tempfile
import uuid
import warnings
from decimal import Decimal
from pathlib import Path

import polars
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg import transforms, types
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.conversions import from_bytes
from pyiceberg.expressions.literals import literal
from pyiceberg.table import StaticTable


def s3():
    """Spells the test's store out, so that no library looks for another."""
    names = {"endpoint": "ENDPOINT_URL", "access-key-id": "ACCESS_KEY_ID", "secret-access-key": "SECRET_ACCESS_KEY"}
    return {f"s3.{key}": os.environ[f"AWS_{name}"] for key, name in names.items()} | {"s3.region": "us-east-1"}


def rest(url):
    return RestCatalog("rest", uri=url, warehouse="s3://lake", prefix="lake", **s3())


def scratch_catalog(warehouse):
    catalog = SqlCatalog("scratch", uri="sqlite:///:memory:", warehouse=warehouse)
    catalog.create_namespace("db")
    return catalog


def load(catalog, name):
    if catalog.startswith("http"):
        return rest(catalog).load_table(f"db.{name}")
    return StaticTable.from_metadata(f"{catalog}/db/{name}", s3() if catalog.startswith("s3:") else {})


def scan(table):
    options = None
    if table.location().startswith("s3:"):
        options = {"aws_endpoint_url": os.environ["AWS_ENDPOINT_URL"], "aws_region": "us-east-1", "aws_allow_http": "true"}
    return polars.scan_iceberg(table, storage_options=options)


def run(lines, names):
    names |= {"pa": pa, "pq": pq, "polars": polars, "types": types, "transforms": transforms, "scan": scan}
    names |= {"datetime": datetime, "Decimal": Decimal, "uuid": uuid, "os": os}
    exec("\n".join(lines[:-1]), names)  # noqa: S102 - the tests give the lines
    print(eval(lines[-1], names))


def read(catalog, name, *lines):
    """Runs lines of Python with the table as t, and prints the last."""
    run(lines, {"t": load(catalog, name)})


def change(catalog, name, *lines):
    """Is read, with a table that can be changed. pyiceberg has no catalog for directories, so the commit is copied."""
    if catalog.startswith("http"):
        return read(catalog, name, *lines)
    metadata = Path(catalog, "db", name, "metadata")
    version = int((metadata / "version-hint.text").read_text())
    with tempfile.TemporaryDirectory() as warehouse:
        table = scratch_catalog(warehouse).register_table("db.t", str(metadata / f"v{version}.metadata.json"))
        run(lines, {"t": table})
        shutil.copy(table.metadata_location, metadata / f"v{version + 1}.metadata.json")
    for other in metadata.glob("0*.metadata.json"):
        other.unlink()
    (metadata / "version-hint.text").write_text(str(version + 1))


def write(catalog, *lines):
    """Runs lines of Python with a catalog of pyiceberg's own, which has the namespace db."""
    run(lines, {"catalog": rest(catalog) if catalog.startswith("http") else scratch_catalog(catalog)})


def save(catalog, name, directory):
    """Writes what each reader gets as an Arrow stream."""
    table = load(catalog, name)
    for reader, rows in (("pyiceberg", table.scan().to_arrow()), ("polars", scan(table).collect().to_arrow())):
        with pa.ipc.new_stream(f"{directory}/{reader}.arrows", rows.schema) as writer:
            writer.write_table(rows)


def check_files(catalog, name):
    """Prints what the manifests say of a file and its rows do not bear out: its partition, counts and bounds."""
    table = load(catalog, name)
    schema, files = table.schema(), [task.file for task in table.scan().plan_files()]
    assert files

    def values(rows, field):
        column = rows[field.name]
        if pa.types.is_temporal(column.type):
            column = column.cast(pa.int32() if pa.types.is_date(column.type) else pa.int64())
        return column.to_pylist()

    for file in files:
        rows = pq.read_table(table.io.new_input(file.file_path).open(), partitioning=None)
        for i, part in enumerate(table.spec().fields):
            source = schema.find_field(part.source_id)
            found = set(map(part.transform.transform(source.field_type), values(rows, source)))
            said = file.partition[i]
            if found != {literal(said).value if isinstance(said, datetime.date) else said}:
                print(f"{part.name} is {said!r}, and the rows have {found}")
        for field in (field for field in schema.fields if field.field_type.is_primitive):
            cells = values(rows, field)
            present = [cell for cell in cells if cell is not None]
            if (file.value_counts[field.field_id], file.null_value_counts[field.field_id]) != (len(cells), len(cells) - len(present)):
                print(f"the counts of {field.name} are wrong")
            nans = sum(isinstance(cell, float) and str(cell) == "nan" for cell in present)
            if (file.nan_value_counts or {}).get(field.field_id, 0) != nans:
                print(f"the NaNs of {field.name} are wrong")
            if present and not nans:
                low, high = (from_bytes(field.field_type, bounds[field.field_id]) for bounds in (file.lower_bounds, file.upper_bounds))
                is_exact = not isinstance(low, str | bytes)
                if not low <= min(present) <= max(present) <= high or is_exact and (low, high) != (min(present), max(present)):
                    print(f"the bounds of {field.name} are {low!r} and {high!r}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    globals()[sys.argv[1]](*json.load(sys.stdin))
