"""Column types and metadata of Parquet and IPC files that are hard to preserve."""

import datetime as dt
from unittest.mock import patch

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import polars_disc as disc
from polars_disc.batch import apply_files, augment_files, fit_files

TWO_BINS = disc.KMeans(2)
MODEL = disc.fit(pl.DataFrame({"x": [1, 9]}), methods=TWO_BINS)
EXTREME_YEARS = pa.array([dt.datetime(9999, 12, 31), dt.datetime(1, 1, 1)])
NANOSECONDS = pa.array([1, -1001], pa.timestamp("ns"))


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_int96(**columns):
    table = pa.table({"x": [1, 9], **columns})
    pq.write_table(table, "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False)


@pytest.mark.parametrize(
    ("times", "unit"),
    [
        (EXTREME_YEARS, "us"),
        (NANOSECONDS, "ns"),
        (pa.StructArray.from_arrays([NANOSECONDS], ["t"]), "ns"),
    ],
    ids=["far years", "nanoseconds", "nested"],
)
def test_apply_files_preserves_int96_timestamps(times, unit):
    write_int96(t=times)
    apply_files("in.parquet", "out.parquet", MODEL)
    assert pq.read_table("out.parquet", coerce_int96_timestamp_unit=unit)["t"].chunk(0) == times
    assert pq.read_metadata("out.parquet").schema.column(1).physical_type == "INT96"


def test_augment_files_bins_int96_timestamps_and_converts_them_to_ipc():
    write_int96(t=EXTREME_YEARS)
    model = augment_files("in.parquet", "out.arrow", columns="t", methods=TWO_BINS)
    assert model.cuts("t")[0].year == 5000
    assert pl.read_ipc("out.arrow")["t"].to_list() == EXTREME_YEARS.to_pylist()


def write_month_day_nanos():
    table = pa.table({"x": [1], "t": pa.array([(1, 2, 3)], pa.month_day_nano_interval())})
    with pa.ipc.new_file("in.arrow", table.schema) as writer:
        writer.write_table(table)


@pytest.mark.parametrize(
    ("write_input", "output", "message"),
    [
        (
            lambda: write_int96(t=EXTREME_YEARS, n=NANOSECONDS),
            "out.parquet",
            "'n' has nanoseconds, and 't'",
        ),
        (lambda: write_int96(n=NANOSECONDS), "out.csv", "'n' have nanoseconds"),
        (
            lambda: duckdb.sql("SELECT 1 x, INTERVAL 1 DAY t").write_parquet("in.parquet"),
            "out.arrow",
            "'t': IPC cannot hold Parquet's INTERVAL",
        ),
        (write_month_day_nanos, "out.parquet", "'t': Parquet cannot hold month_day_nano"),
    ],
)
def test_apply_files_names_column_that_output_cannot_preserve(
    tmp_path, write_input, output, message
):
    write_input()
    with pytest.raises(disc.FileError, match=message):
        apply_files("in.*", f"done/{output}", MODEL)
    assert list((tmp_path / "done").iterdir()) == []


def test_augment_files_uses_polars_for_common_types_of_any_writer():
    frame = pd.DataFrame({"x": [1, 9], "t": ["a", None], "at": pd.date_range("2024", periods=2)})
    frame.to_parquet("a.parquet")
    duckdb.from_df(frame).write_parquet("b.parquet")
    with patch("polars_disc._io.columnar.ColumnarFile.iter_tables", side_effect=AssertionError):
        for name in "ab":
            augment_files(f"{name}.parquet", f"out/{name}.parquet", methods=TWO_BINS)


def test_output_metadata_does_not_hide_new_columns():
    pd.DataFrame([[1], [9]]).to_parquet("numbered.parquet")
    augment_files("numbered.parquet", "out.parquet", methods=TWO_BINS)
    assert list(pd.read_parquet("out.parquet")) == ["0", "0_kmeans"]
    metadata = {"org.apache.spark.sql.parquet.row.metadata": "{}", "org.apache.spark.version": "4"}
    pl.DataFrame({"x": [1]}).write_parquet("spark.parquet", metadata=metadata)
    apply_files("spark.parquet", "out.parquet", MODEL, overwrite=True)
    assert pq.read_schema("out.parquet").metadata == {b"org.apache.spark.version": b"4"}


def test_single_file_output_omits_and_logs_conflicting_metadata(caplog):
    for day in "12":
        pl.DataFrame({"x": [1]}).write_parquet(f"{day}.pq", metadata={"day": day, "unit": "kg"})
    apply_files("*.pq", "out.parquet", MODEL)
    assert pq.read_schema("out.parquet").metadata == {b"unit": b"kg"}
    assert caplog.messages == ["omitted metadata that differs between the files: day"]


@pytest.mark.parametrize("output", ["out.parquet", "out.arrow"])
def test_single_file_output_unifies_dictionaries(output):
    for name, categories in (("a", ["low", "mid"]), ("b", ["mid", "high"])):
        grades = pd.Categorical(categories, categories, ordered=True)
        pd.DataFrame({"x": [1, 9], "y": grades}).to_parquet(f"{name}.pq")
    model = augment_files("*.pq", output, "y", methods=TWO_BINS)
    class_columns = [name for name in model.table().columns if name.startswith("share_")]
    assert class_columns == ["share_low", "share_mid", "share_high"]
    result = (pd.read_parquet if output == "out.parquet" else pd.read_feather)(output)["y"]
    assert list(result) == ["low", "mid", "mid", "high"]
    assert list(result.cat.categories) == ["low", "mid", "high"]


@pytest.mark.parametrize("other_column", [pa.array(["a"]), pa.array([b"a"], pa.binary(1))], ids=str)
def test_apply_files_casts_all_null_column_to_trained_dtype(other_column):
    pq.write_table(pa.table({"x": [None], "other": other_column}), "in.parquet")
    apply_files("in.parquet", "out.parquet", MODEL)
    assert pq.read_schema("out.parquet").types == [pa.int64(), other_column.type, pa.uint32()]


def test_fit_files_skips_pandas_index():
    pd.DataFrame({"x": [1, 9, 3]}, index=[7, 3, 5]).to_parquet("in.parquet")
    assert list(fit_files("in.parquet").schema) == ["x"]


def test_apply_files_keeps_type_of_column_that_is_null_in_some_files():
    for name, ids in (("a", pa.nulls(1)), ("b", pa.array([bytes(16)], pa.uuid()))):
        pq.write_table(pa.table({"x": [1], "id": ids, "list": [[1]]}), f"{name}.pq")
    apply_files("*.pq", "out.parquet", MODEL)
    rows = duckdb.sql("SELECT id::VARCHAR, list FROM 'out.parquet'").fetchall()
    assert rows == [(None, [1]), ("00000000-0000-0000-0000-000000000000", [1])]


def test_fit_files_rejects_ipc_stream():
    pl.DataFrame({"x": [1, 9]}).write_ipc_stream("in.arrow")
    with pytest.raises(disc.FileError, match="is an Arrow stream; write it as an IPC file"):
        fit_files("in.arrow")
