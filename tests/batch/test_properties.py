"""For any input, a job keeps each row and column, and a saved model fixes the output schema."""

import csv
import datetime as dt
import io
import tempfile
import uuid
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import example, given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import polars_disc as disc
from polars_disc.batch import apply_files

MODEL = disc.fit(pl.DataFrame({"x": [1.0, 9.0]}), methods=disc.KMeans(2), encode="label")
X_VALUES = [1.0, 9.0, None]
TIMESTAMP = dt.datetime(2024, 1, 2, 3, 4, 5)
DURATION = dt.timedelta(seconds=90)

POLARS_COLUMNS = {
    "enum": pl.Series(["a", None, "b"], dtype=pl.Enum(["z", "b", "a"])),
    "categorical": pl.Series(["b", "a", None], dtype=pl.Categorical),
    "int128": pl.Series([2**100, 0, None], dtype=pl.Int128),
    "half": pl.Series([0.5, 1, None], dtype=pl.Float16),
    "array": pl.Series([[1], [2], None], dtype=pl.Array(pl.Int8, 1)),
    "struct": pl.Series([{"a": ["b"]}, {"a": None}, None]),
    "time": pl.Series([TIMESTAMP.time(), None, None]),
    "zoned": pl.Series([TIMESTAMP, TIMESTAMP, None]).dt.replace_time_zone("Asia/Tokyo"),
    "^text.*$": pl.Series(["", " ", None]),
    "null": pl.Series([None] * 3),
}
ARROW_COLUMNS = {
    "uuid": pa.array([uuid.UUID(int=7).bytes, None, None], pa.uuid()),
    "json": pa.array(['{"a": 1}', "[]", None], pa.json_()),
    "ordered": pa.DictionaryArray.from_arrays([2, 0, None], ["z", "b", "a"], ordered=True),
    "codes": pa.array([7, 7, 5]).dictionary_encode(),
    "offset": pa.array([TIMESTAMP, TIMESTAMP, None], pa.timestamp("us", "+05:30")),
    "decimal50": pa.array([10**45, 0, None], pa.decimal256(50, 2)),
    "decimal64": pa.array([Decimal("1.5"), 0, None], pa.decimal64(9, 2)),
    "decimal": pa.array([Decimal("1.5"), 0, None], pa.decimal128(9, 2)),
    "map": pa.array([[("a", 1)], [], None], pa.map_(pa.string(), pa.int8())),
    "fixed": pa.array([b"ab", b"cd", None], pa.binary(2)),
    "time32": pa.array([TIMESTAMP.time(), None, None], pa.time32("ms")),
    "date64": pa.array([TIMESTAMP.date(), None, None], pa.date64()),
    "seconds": pa.array([DURATION, None, DURATION], pa.duration("s")),
    "duration": pa.array([DURATION, None, DURATION], pa.duration("ms")),
    "stamp": pa.array([TIMESTAMP, None, TIMESTAMP], pa.timestamp("s", "Europe/Oslo")),
    "a.b": pa.array(["", "é", None]),
    "view": pa.array(["", "é", None], pa.string_view()),
    "bytes": pa.array([b"\xff", b"", None]),
    "list": pa.array([[{"a": "b"}], [], None]),
    "uint64": pa.array([2**64 - 1, 0, None], pa.uint64()),
    "null": pa.nulls(3),
}
PANDAS_COLUMNS = {
    "nullable": pd.array([2**60 + 1, None, 3], "Int64"),
    "ordered": pd.Categorical(["a", None, "b"], ["z", "b", "a"], ordered=True),
    "period": pd.period_range("2024-01", periods=3, freq="M").array,
    "interval": pd.interval_range(0, 3).array,
    "string": pd.array(["a", None, ""], "string"),
    "object": ["a", None, ""],
    "zoned": pd.date_range("2024", periods=3, tz="Asia/Tokyo").array,
    "flag": pd.array([True, None, False], "boolean"),
}
DUCKDB_COLUMNS = {
    "uuid": "'00000000-0000-0000-0000-000000000007'::UUID",
    "json": "'[1]'::JSON",
    "span": "INTERVAL 14 MONTH + INTERVAL 3 DAY",
    "spans": "[{'a': INTERVAL 3 SECOND}]",
    "clock": "'10:00:00'::TIME",
    "zoned_clock": "'10:00:00+02'::TIMETZ",
    "moment": "'9999-12-31'::TIMESTAMP",
    "zoned": "'2024-01-02'::TIMESTAMPTZ",
    "money": "1.5::DECIMAL(4, 1)",
    "pairs": "MAP {'a': 1}",
    "words": "['a', NULL]",
    "tiny": "1::UTINYINT",
    "variant": "1::VARIANT",
    "geometry": "'POINT(1 2)'::GEOMETRY",
}


def sample_names(columns):
    return st.lists(st.sampled_from(list(columns)), unique=True, max_size=3)


def example_per_column(columns, **arguments):
    def add_examples(test):
        for name in columns:
            test = example(names=[name], **arguments)(test)
        return test

    return add_examples


@contextmanager
def create_job_directory():
    """Yield a temporary directory. `tmp_path` would be shared between Hypothesis examples."""
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "in").mkdir()
        yield Path(name)


@contextmanager
def apply_to_copies(write_input, suffix, copy_count):
    """Apply `MODEL` to copies of a file, and yield the paths of one copy and of the output."""
    with create_job_directory() as directory:
        for index in range(copy_count):
            source = str(directory / "in" / f"{index}.{suffix}")
            write_input(source)
        output = str(directory / f"out.{suffix}")
        apply_files(directory / "in", output, MODEL)
        yield source, output


CELLS = st.none() | st.text("a ,;\t\"'\\\n\ré", max_size=5)
FILE_ROWS = st.lists(st.tuples(st.none() | st.integers(0, 9), CELLS), max_size=6)


@given(
    st.lists(FILE_ROWS, min_size=1, max_size=3),
    st.sampled_from(["csv", "tsv", "parquet", "arrow"]),
    st.sampled_from(["out", "out.csv", "out.parquet", "out.arrow"]),
    st.booleans(),
)
def test_apply_files_writes_every_row_once_in_order(rows_by_file, suffix, output, has_link):
    schema = {"x": pl.Float64, "t": pl.String}
    with create_job_directory() as directory:
        for index, rows in enumerate(rows_by_file):
            frame = pl.DataFrame(rows, schema, orient="row")
            file = directory / "in" / f"day{index}" / f"a.{suffix}"
            file.parent.mkdir()
            if suffix in ("csv", "tsv"):
                frame.write_csv(file, separator="," if suffix == "csv" else "\t")
            elif suffix == "arrow":
                frame.write_ipc(file)
            else:
                frame.write_parquet(file)
        if has_link:
            (directory / "in" / "latest").symlink_to("day0")
        apply_files(directory / "in", directory / output, MODEL)
        actual_rows = []
        for file in sorted(directory.glob("out/*/*")) or [directory / output]:
            if file.suffix in (".csv", ".tsv"):
                separator = "\t" if suffix == "tsv" else ","
                frame = pl.read_csv(file, separator=separator, schema_overrides=schema)
            elif file.suffix == ".arrow":
                frame = pl.read_ipc(file)
            else:
                frame = pl.read_parquet(file)
            actual_rows += frame.select("x", "t").rows()
    assert actual_rows == [row for rows in rows_by_file for row in rows]


@given(st.lists(CELLS.map(lambda cell: cell or ""), min_size=1, max_size=6), st.data())
def test_apply_files_preserves_cells_in_any_csv_dialect(texts, data):
    dialect = {
        "delimiter": data.draw(st.sampled_from(",;\t|")),
        "quoting": data.draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    }
    rows = [["t", "x"], *([cell, "1.50"] for cell in texts)]
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    content = text.getvalue().encode()
    with (
        apply_to_copies(lambda path: Path(path).write_bytes(content), "csv", 1) as (_, output),
        Path(output).open(encoding="utf-8", newline="") as file,
    ):
        assert [row[:2] for row in csv.reader(file, **dialect)] == rows


@given(
    names=sample_names(POLARS_COLUMNS),
    suffix=st.sampled_from(["parquet", "arrow"]),
    copy_count=st.integers(1, 2),
)
@example_per_column(POLARS_COLUMNS, suffix="parquet", copy_count=2)
@example_per_column(POLARS_COLUMNS, suffix="arrow", copy_count=2)
def test_apply_files_preserves_columns_written_by_polars(names, suffix, copy_count):
    frame = pl.DataFrame({"x": X_VALUES} | {name: POLARS_COLUMNS[name] for name in names})

    def write_input(path):
        if suffix == "arrow":
            frame.write_ipc(path)
        else:
            frame.write_parquet(path, metadata={"a": "b"})

    with apply_to_copies(write_input, suffix, copy_count) as (_, output):
        result = pl.read_ipc(output) if suffix == "arrow" else pl.read_parquet(output)
        assert_frame_equal(result, MODEL.transform(pl.concat([frame] * copy_count)))
        assert suffix == "arrow" or pl.read_parquet_metadata(output)["a"] == "b"


@given(
    names=sample_names(ARROW_COLUMNS),
    suffix=st.sampled_from(["parquet", "arrow"]),
    copy_count=st.integers(1, 2),
    field_metadata=st.sampled_from([None, {"unit": "kg"}, {"PARQUET:field_id": "7"}]),
    metadata=st.sampled_from([None, {"source": "é"}, {b"key": b"\xff"}]),
)
@example_per_column(
    ARROW_COLUMNS, suffix="parquet", copy_count=2, field_metadata=None, metadata={"source": "é"}
)
@example_per_column(ARROW_COLUMNS, suffix="arrow", copy_count=2, field_metadata=None, metadata=None)
def test_apply_files_preserves_columns_written_by_pyarrow(
    names, suffix, copy_count, field_metadata, metadata
):
    fields = [
        pa.field(
            name, ARROW_COLUMNS[name].type, bool(ARROW_COLUMNS[name].null_count), field_metadata
        )
        for name in names
    ]
    schema = pa.schema([*fields, ("x", pa.float64())], metadata)
    table = pa.table([*map(ARROW_COLUMNS.get, names), X_VALUES], schema=schema)
    assert MODEL.transform(table).drop_columns("x_kmeans").equals(table, check_metadata=True)

    def write_input(path):
        if suffix == "parquet":
            return pq.write_table(table, path, row_group_size=2)
        with pa.ipc.new_file(path, schema) as writer:
            return writer.write_table(table, 2)

    def read_file(path):
        with pa.OSFile(path) as file:
            return pq.read_table(file) if suffix == "parquet" else pa.ipc.open_file(file).read_all()

    with apply_to_copies(write_input, suffix, copy_count) as (source, output):
        before = pa.concat_tables([read_file(source)] * copy_count)
        after = read_file(output)
        assert after["x_kmeans"].to_pylist() == ["(-inf, 5]", "(5, inf)", None] * copy_count
        after = after.drop_columns("x_kmeans")
        assert after.schema.equals(before.schema, check_metadata=True)
        assert after.to_pylist() == before.to_pylist()
        if "ordered" in names:
            assert after["ordered"].chunk(0).dictionary.to_pylist() == ["z", "b", "a"]


@given(
    names=sample_names(PANDAS_COLUMNS),
    index=st.sampled_from([None, [7, 3, 5], pd.Index([*"abc"], name="id"), pd.RangeIndex(4, 7)]),
)
@example_per_column(PANDAS_COLUMNS, index=[7, 3, 5])
def test_apply_files_preserves_columns_written_by_pandas(names, index):
    frame = pd.DataFrame({"x": X_VALUES} | {name: PANDAS_COLUMNS[name] for name in names}, index)
    with apply_to_copies(frame.to_parquet, "parquet", 1) as (source, output):
        after = pd.read_parquet(output).drop(columns="x_kmeans")
        pd.testing.assert_frame_equal(after, pd.read_parquet(source), check_exact=True)


@given(
    names=sample_names(DUCKDB_COLUMNS),
    copy_count=st.integers(1, 2),
    option=st.sampled_from(["", ", FIELD_IDS auto"]),
)
@example_per_column(DUCKDB_COLUMNS, copy_count=2, option="")
@example(names=["geometry"], copy_count=1, option=", GEOPARQUET_VERSION v2")
def test_apply_files_preserves_columns_written_by_duckdb(names, copy_count, option):
    columns = "".join(f", if(x < 2, {DUCKDB_COLUMNS[name]}, NULL) AS {name}" for name in names)
    query = f"SELECT x::DOUBLE AS x{columns} FROM range(3) AS numbers(x)"

    def write_input(path):
        duckdb.sql(f"COPY ({query}) TO '{path}' (FORMAT parquet{option})")

    def read_file(path, columns):
        rows = duckdb.sql(f"SELECT {columns} FROM '{path}'")
        # A filter also tries the statistics that the file holds.
        conditions = (
            f" AND {name} = ({DUCKDB_COLUMNS[name]})" for name in {"span", "uuid"} & set(names)
        )
        actual_rows = (
            rows.filter("true" + "".join(conditions)).select("COLUMNS(*)::VARCHAR").fetchall()
        )
        return rows.types, actual_rows

    with apply_to_copies(write_input, "parquet", copy_count) as (source, output):
        types, rows = read_file(source, "*")
        assert read_file(output, "* EXCLUDE x_kmeans") == (types, rows * copy_count)


CELLS_BY_COLUMN = {
    "fraction": ["", "NA", "1", "-3", "2.5", "1e3", "inf"],
    "integer": ["", "null", "1", "3.0", "9007199254740993"],
    "day": ["", "2024-01-02"],
    "group": ["", "a", "1", "true"],
    "other": ["", "1", "2.5", "a", "true"],
}
TRAINING = pl.DataFrame(
    {
        "fraction": [1.0, 9.0],
        "integer": [1, 9],
        "day": [dt.date.min, TIMESTAMP.date()],
        "group": "a",
    }
)


@given(
    st.lists(st.tuples(*map(st.sampled_from, CELLS_BY_COLUMN.values())), max_size=3),
    st.sampled_from(["1", "007", "a", "2024-01-02", "__HIVE_DEFAULT_PARTITION__"]),
    st.sampled_from(["index", "bounds", "center"]),
)
def test_apply_files_output_schema_is_independent_of_values(rows, key, encode):
    options = {"columns": ["fraction", "integer", "day"], "by": "group", "encode": encode}
    model = disc.fit(TRAINING, methods=disc.KMeans(2), **options)
    with create_job_directory() as directory:
        partition_directory = directory / "in" / f"key={key}"
        partition_directory.mkdir()
        lines = [",".join(row) + "\n" for row in [CELLS_BY_COLUMN, *rows]]
        (partition_directory / "a.csv").write_text("".join(lines))
        apply_files(directory / "in", directory / "out.parquet", model)
        result = pl.read_parquet(directory / "out.parquet")
    input_dtypes = {"fraction": pl.Float64, "integer": pl.Int64}
    input_dtypes |= dict.fromkeys(["day", "group", "other", "key"], pl.String)
    assert result.schema == input_dtypes | TRAINING.select(model.exprs()).schema
    assert result["integer"].to_list() == [
        int(Decimal(row[1])) if row[1][:1].isdigit() else None for row in rows
    ]
