"""Helpers that run SQL in real engines, and a test that their comparison can fail."""

import csv
import io
import os
import sqlite3
import subprocess
from contextlib import closing

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_disc as disc

POSTGRESQL_TYPES = {
    pl.Float64: "float8",
    pl.Float32: "real",
    pl.Float16: "real",
    pl.Int8: "smallint",
    pl.Int64: "bigint",
    pl.Date: "date",
    pl.Time: "time",
    pl.Duration: "interval",
    pl.String: "text",
    pl.Boolean: "boolean",
}

DUCKDB_TYPES = {pl.Int128: "HUGEINT", pl.UInt128: "UHUGEINT", pl.Float16: "REAL"}
"""DuckDB types of the dtypes that it cannot import from Arrow."""
ARROW_TRANSFER_DTYPES = {pl.Int128: pl.String, pl.UInt128: pl.String, pl.Float16: pl.Float32}

POSTGRESQL_INTERVAL = r"(?:(?<days>-?\d+) days? ?)?(?:(?<sign>-?)(?<clock>\d+:\d+:[\d.]+))?"
MICROSECONDS_PER_DAY = 86_400_000_000


def quote_name(name):
    return '"' + name.replace('"', '""') + '"'


def format_duckdb_input(name, dtype):
    identifier = quote_name(name)
    if dtype in DUCKDB_TYPES:
        return f"CAST({identifier} AS {DUCKDB_TYPES[dtype]}) AS {identifier}"
    return identifier


def format_duckdb_output(name, duckdb_type):
    """Convert the types that Polars cannot import from DuckDB without loss."""
    identifier = quote_name(name)
    if "HUGEINT" in str(duckdb_type):
        return f"CAST({identifier} AS TEXT) AS {identifier}"
    if str(duckdb_type) == "INTERVAL":
        return f"EPOCH_US({identifier}) AS {identifier}"
    return identifier


def run_duckdb(frame, select_list):
    inputs = ", ".join(map(format_duckdb_input, frame.columns, frame.dtypes, strict=True))
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.register("arrow_input", frame.cast(ARROW_TRANSFER_DTYPES).to_arrow())
        connection.execute(f"CREATE TABLE t AS SELECT {inputs} FROM arrow_input")
        result = connection.sql(f"SELECT {select_list} FROM t")
        outputs = ", ".join(map(format_duckdb_output, result.columns, result.types, strict=True))
        return result.select(outputs).pl()


def convert_for_storage(column, dialect):
    """Convert a column to the values that SQLite stores, or to the text that PostgreSQL parses."""
    dtype = column.dtype
    column = column.alias("")
    if dtype == pl.Duration:
        if dialect == "sqlite":
            return column.to_physical()
        return column.dt.total_microseconds().cast(pl.String) + " microseconds"
    if getattr(dtype, "time_zone", None):
        return column.dt.convert_time_zone("UTC").dt.to_string("%FT%T%.f+00:00")
    if dtype.is_temporal():
        return column.dt.to_string("%T%.f" if dtype == pl.Time else "iso")
    if dtype.is_decimal():
        return column.cast(pl.String)
    return column.cast(pl.Float64) if dtype.is_float() else column


def run_sqlite(frame, select_list):
    definitions = ", ".join(
        f"{quote_name(name)} NUMERIC" if dtype.is_decimal() else quote_name(name)
        for name, dtype in frame.schema.items()
    )
    placeholders = ", ".join("?" * frame.width)
    stored_columns = [convert_for_storage(column, "sqlite") for column in frame]
    rows = zip(*stored_columns, strict=True)
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE t ({definitions})")
        connection.executemany(f"INSERT INTO t VALUES ({placeholders})", rows)
        cursor = connection.execute(f"SELECT {select_list} FROM t")
        names = [name for name, *_ in cursor.description]
        return pl.DataFrame(cursor.fetchall(), names, orient="row", infer_schema_length=None)


def get_postgresql_type(dtype):
    if dtype == pl.Datetime:
        return "timestamptz" if dtype.time_zone else "timestamp"
    return POSTGRESQL_TYPES.get(dtype.base_type(), "numeric")


def run_postgresql(frame, select_list):
    definitions = ", ".join(
        f"{quote_name(name)} {get_postgresql_type(dtype)}" for name, dtype in frame.schema.items()
    )
    stored_columns = {
        str(index): convert_for_storage(column, "postgresql") for index, column in enumerate(frame)
    }
    csv_rows = pl.DataFrame(stored_columns).with_row_index().write_csv(include_header=False)
    script = (
        f"SET timezone = 'Asia/Tokyo'; CREATE TEMP TABLE t (row_index bigint, {definitions});\n"
        f"COPY t FROM STDIN (FORMAT csv);\n{csv_rows}\\.\n"
        f"COPY (SELECT {select_list} FROM t ORDER BY row_index) TO STDOUT (FORMAT csv, HEADER);"
    )
    command = ["psql", "-Xq", "-v", "ON_ERROR_STOP=1", os.environ["POLARS_DISC_POSTGRESQL"]]
    process = subprocess.run(command, input=script.encode(), capture_output=True)
    assert process.returncode == 0, process.stderr
    names = next(csv.reader(io.StringIO(process.stdout.decode(), newline="")))
    return pl.read_csv(process.stdout, infer_schema=False, new_columns=names)


def parse_postgresql_interval(column):
    fields = column.str.extract_groups(POSTGRESQL_INTERVAL).struct
    days = fields["days"].cast(pl.Int64).fill_null(0)
    microseconds = fields["clock"].str.to_time("%T%.f").to_physical().fill_null(0) // 1000
    signs = 1 - 2 * (fields["sign"] == "-").fill_null(False).cast(pl.Int64)
    total_microseconds = days * MICROSECONDS_PER_DAY + signs * microseconds
    return total_microseconds.set(column.is_null(), None).cast(pl.Duration("us"))


def convert_result(column, dtype, dialect):
    """Convert an engine's result to the dtype that `transform` returns."""
    is_text = column.dtype == pl.String
    if is_text and dtype == pl.Boolean:
        return column == "t"
    if is_text and dtype == pl.Duration:
        return parse_postgresql_interval(column).cast(dtype)
    if is_text and dtype == pl.Datetime:
        pattern = "%F %T%.f%#z" if dtype.time_zone and dialect == "postgresql" else "%F %T%.f"
        return column.str.to_datetime(pattern, time_unit=dtype.time_unit).to_physical().cast(dtype)
    if is_text and dtype.is_temporal():
        return column.str.strptime(dtype, "%F" if dtype == pl.Date else "%T%.f")
    if dtype == pl.Duration and dialect == "duckdb":
        return column.cast(pl.Duration("us")).cast(dtype)
    return column.cast(dtype)


def assert_sql_equals_transform(model, frame, dialect, encode="index"):
    expected = {}
    for column in model.transform(frame, encode=encode).get_columns()[frame.width :]:
        if column.dtype == pl.Struct:
            expected |= {f"{column.name}_{field.name}": field for field in column.struct.unnest()}
        else:
            expected[column.name] = column
    run_query = {"duckdb": run_duckdb, "sqlite": run_sqlite, "postgresql": run_postgresql}[dialect]
    result = run_query(frame, model.to_sql(dialect, encode=encode))
    assert result.columns == list(expected)
    actual = {
        column.name: convert_result(column.alias(""), expected[column.name].dtype, dialect)
        for column in result
    }
    assert_frame_equal(
        pl.DataFrame(actual),
        pl.DataFrame(expected),
        check_exact=encode != "piecewise",
        rel_tol=1e-12,
        abs_tol=1e-12,
    )


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_assert_sql_equals_transform_fails_for_the_wrong_closed_side(dialect, monkeypatch):
    frame = pl.DataFrame({"x": [1, 2, 3]})
    model = disc.fit(frame, methods=disc.Fixed([2]))
    left_closed_sql = model.to_sql(dialect).replace("<=", "<")
    monkeypatch.setattr(model, "to_sql", lambda *_, **__: left_closed_sql)
    with pytest.raises(AssertionError, match="value mismatch"):
        assert_sql_equals_transform(model, frame, dialect)
