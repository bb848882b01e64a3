"""The schema that Spark stores in Parquet metadata describes the output's columns."""

import datetime as dt
import json
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest

import polars_disc as disc
from polars_disc.batch import augment_files

SCHEMA_KEY = "org.apache.spark.sql.parquet.row.metadata"
NOON = dt.datetime(2024, 1, 1, 12)


def make_field(name, spark_type, metadata=None, nullable=True):
    return {"name": name, "type": spark_type, "nullable": nullable, "metadata": metadata or {}}


X_FIELD = make_field("x", "double")
INTERVAL_FIELD = make_field("wait", "interval day to second")
COLLATED_FIELD = make_field("city", "string", {"__COLLATIONS": {"city": "spark.UTF8_LCASE"}})
FIELDS = [X_FIELD, INTERVAL_FIELD, COLLATED_FIELD]


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_input(path, fields=FIELDS, values=(1.0, 9.0), **options):
    table = pl.DataFrame({"x": values, "wait": [1, 2], "city": ["a", "B"]}).to_arrow()
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with pq.ParquetWriter(path, table.schema, store_schema=False, **options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(
            {SCHEMA_KEY: json.dumps({"type": "struct", "fields": fields})}
        )


def augment_to_fields(source, **options):
    augment_files(source, "out.parquet", columns="x", methods=disc.KMeans(2), **options)
    schema = pl.read_parquet_metadata("out.parquet").get(SCHEMA_KEY)
    return schema and json.loads(schema)["fields"]


@pytest.mark.parametrize(
    ("encode", "expected_type"),
    [
        ("index", "long"),
        ("label", "string"),
        ("center", "double"),
        (
            "bounds",
            {
                "type": "struct",
                "fields": [make_field("lower", "double"), make_field("upper", "double")],
            },
        ),
    ],
)
def test_augment_appends_new_column_to_spark_schema(encode, expected_type):
    write_input("in.parquet")
    expected = [*FIELDS, make_field("x_kmeans", expected_type)]
    assert augment_to_fields("in.parquet", encode=encode) == expected


@pytest.mark.parametrize(
    ("values", "is_int96", "spark_type"),
    [
        ([NOON, NOON.replace(day=9)], True, "timestamp"),
        ([NOON, NOON.replace(day=9)], False, "timestamp_ntz"),
        ([NOON.replace(day=day, tzinfo=dt.UTC) for day in (1, 9)], False, "timestamp"),
        ([dt.date(2024, 1, 1), dt.date(2024, 1, 9)], False, "date"),
        (pl.Series([Decimal(1), Decimal(9)], dtype=pl.Decimal(9, 2)), False, "decimal(9,2)"),
    ],
)
def test_bounds_have_spark_type_of_binned_column(values, is_int96, spark_type):
    fields = [make_field("x", spark_type), INTERVAL_FIELD, COLLATED_FIELD]
    write_input("in.parquet", fields, values, use_deprecated_int96_timestamps=is_int96)
    bounds_field = augment_to_fields("in.parquet", encode="bounds")[-1]
    assert [field["type"] for field in bounds_field["type"]["fields"]] == [spark_type] * 2


def test_spark_schema_of_merged_files_has_hive_key_and_no_replaced_column():
    write_input("in/day=1/a.parquet")
    write_input("in/day=2/a.parquet", [X_FIELD | {"nullable": False}, *FIELDS[1:]])
    added_fields = [make_field("day", "long"), make_field("x_kmeans", "long")]
    assert augment_to_fields("in", replace=True) == [*FIELDS[1:], *added_fields]


def test_conflicting_spark_schemas_are_dropped_with_warning(caplog):
    write_input("in/a.parquet")
    write_input("in/b.parquet", [X_FIELD, make_field("wait", "long"), COLLATED_FIELD])
    assert augment_to_fields("in") is None
    assert SCHEMA_KEY in caplog.text


def test_spark_schema_that_omits_input_column_is_dropped():
    write_input("in.parquet", FIELDS[:2])
    assert augment_to_fields("in.parquet") is None
