"""Compare the generated SQL, run in real engines, with `transform`.

PostgreSQL is included if POLARS_DISC_POSTGRESQL holds a connection string for `psql`.
"""

import datetime as dt
import math
import os
import sqlite3
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

import polars_disc as disc
from polars_disc._binning.encodings import SINGLE_COLUMN_ENCODINGS
from polars_disc._columns.dtypes import DtypeConverter
from polars_disc._utils.validation import get_choices
from polars_disc.typing import Encoding
from tests.compile.test_sql_engines import assert_sql_equals_transform, run_sqlite


@pytest.fixture(params=["duckdb", "sqlite", "postgresql"])
def dialect(request):
    if request.param == "postgresql" and not os.environ.get("POLARS_DISC_POSTGRESQL"):
        pytest.skip("set POLARS_DISC_POSTGRESQL to a connection string for psql")
    return request.param


@pytest.fixture(params=["right", "left"])
def closed(request):
    return request.param


@pytest.mark.parametrize("missing", ["null", "bin"])
@pytest.mark.parametrize("encode", get_choices(Encoding))
def test_sql_equals_transform_for_every_encoding_on_edge_values(frame, dialect, encode, missing):
    train = frame.select("size", "age", ill=pl.col("kind") == "c")
    methods = ["dmiat", "mdlp", disc.EqualWidth(3)]
    model = disc.fit(train, "ill", methods=methods, special=[-999, 20], missing=missing)
    cuts = model.cuts("size")
    sizes = [*cuts, *np.nextafter(cuts, np.inf), None, math.nan, math.inf, -math.inf, -999, -0.0]
    ages = [*model.cuts("age"), None, -999, 20, 21, -(2**63), 2**63 - 1]
    new = pl.DataFrame({"size": sizes}, {"size": pl.Float64}).join(
        pl.DataFrame({"age": ages}), how="cross"
    )
    assert_sql_equals_transform(model, new, dialect, encode)


DTYPES_AND_START_VALUES = [
    (pl.Int8, -128),
    (pl.Int64, 2**63 - 200),
    (pl.Int64, -(2**63)),
    (pl.UInt64, 2**60),
    (pl.UInt64, 2**64 - 200),
    (pl.Int128, -(2**127)),
    (pl.UInt128, 2**100),
    (pl.UInt128, 2**128 - 200),
    (pl.Decimal(9, 2), -50),
    (pl.Decimal(18, 7), 10**15 - 200),
    (pl.Decimal(38, 10), 10**38 - 200),
    (pl.Date, -50),
    (pl.Datetime("ms"), -50),
    (pl.Datetime("us"), 1_700_000_000_999_950),
    (pl.Datetime("ns"), 1_700_000_000_999_999_950),
    (pl.Datetime("us", "America/New_York"), 1_699_163_999_999_950),
    (pl.Datetime("ms", "Asia/Kolkata"), -1_000_000_000_050),
    (pl.Duration("ms"), -86_400_050),
    (pl.Duration("us"), 40 * 86_400 * 10**6 - 50),
    (pl.Duration("us"), -50),
]


@pytest.mark.parametrize(("dtype", "start"), DTYPES_AND_START_VALUES, ids=str)
def test_sql_distinguishes_adjacent_values_of_every_dtype(dialect, dtype, start, closed):
    converter = DtypeConverter.from_dtype(pl.Series(dtype=dtype).dtype)
    frame = converter.to_logical_series([*range(start, start + 120), None], "x").to_frame()
    special = frame["x"][7:8].to_list()
    model = disc.fit(frame, methods=disc.KMeans(4), columns="x", special=special, closed=closed)
    if dialect == "sqlite" and not -(2**63) <= start < 2**63:
        with pytest.raises(disc.DataError, match=r"of 'x' for sqlite: its .* have (64|15)"):
            model.to_sql(dialect)
        return
    if (dialect, dtype) == ("postgresql", pl.Datetime("ns")):
        assert_sql_equals_transform(
            model, frame.with_columns(pl.col("x").dt.truncate("1us")), dialect
        )
        return
    for encode in ("index", "bounds", "center", "piecewise"):
        assert_sql_equals_transform(model, frame, dialect, encode)


@pytest.mark.parametrize(
    "dtype", [pl.Time(), pl.Duration("ns"), pl.Datetime("ns"), pl.Datetime("ns", "UTC")], ids=str
)
def test_sql_applies_nanosecond_cuts_to_microsecond_values(dialect, dtype, closed):
    start = 3600 * 10**9 if dtype == pl.Time else -20_000
    converter = DtypeConverter.from_dtype(dtype)
    train = converter.to_logical_series(range(start, start + 40_000, 37), "x").to_frame()
    model = disc.fit(train, methods=disc.EqualWidth(7), columns="x", closed=closed)
    new = converter.to_logical_series(range(start, start + 40_000, 1000), "x").to_frame()
    assert_sql_equals_transform(model, new, dialect)
    assert_sql_equals_transform(model, new, dialect, "piecewise")


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32, pl.Float16], ids=str)
def test_sql_equals_transform_for_floats_at_and_adjacent_to_cuts(dialect, dtype, closed):
    float_type = DtypeConverter.from_dtype(dtype()).float_type
    limits = np.finfo(float_type)
    rng = np.random.default_rng(0)
    scales = 2.0 ** rng.integers(limits.minexp, limits.maxexp - 1, 150)
    samples = [
        rng.uniform(-1, 1, 150) * scales,
        rng.random(100),
        rng.random(100).round(6),
        [0.7, limits.smallest_subnormal],
    ]
    cuts = np.unique(np.concatenate(samples).astype(float_type))
    successors = np.nextafter(cuts, float_type(np.inf))
    predecessors = np.nextafter(cuts, float_type(-np.inf))
    values = np.concatenate([cuts, successors, predecessors, [0.1]])
    frame = pl.DataFrame({"x": values.astype(float_type)})
    model = disc.fit(frame, methods=disc.Fixed(cuts.tolist()), special=0.1, closed=closed)
    assert_sql_equals_transform(model, frame, dialect)
    assert_sql_equals_transform(model, frame, dialect, "bounds")


def test_sql_applies_float32_model_to_float64_column(dialect, closed):
    train = pl.DataFrame({"x": [0.1, 0.5, 0.9]}, {"x": pl.Float32})
    model = disc.fit(train, methods=disc.Fixed([0.7]), special=0.1, closed=closed)
    assert_sql_equals_transform(
        model, pl.DataFrame({"x": [0.7, float(np.float32(0.7)), 0.70000001, 0.1]}), dialect
    )


def test_sql_computes_a_ramp_wider_than_the_largest_float(dialect):
    frame = pl.DataFrame({"x": [-1.7e308, 0.0, 1e308, 1.7e308]})
    assert_sql_equals_transform(
        disc.fit(frame, methods=disc.Fixed([1.5e308])), frame, dialect, "piecewise"
    )


GROUP_KEYS = [
    ["it's", 'a\\"\n', "", "unseen"],
    ["a", "A", None, "a "],
    [True, False, None, None],
    [2**60, 2**60 + 1, None, 2**60 + 2],
    [0.1, math.inf, -0.0, 0.3],
    [Decimal("0.10"), Decimal("0.11"), None, Decimal("0.12")],
    [dt.datetime(2024, 1, 1, microsecond=microsecond) for microsecond in (0, 500_000, 1, 2)],
]


@pytest.mark.parametrize("keys", GROUP_KEYS, ids=lambda keys: repr(keys[0]))
def test_sql_equals_transform_for_null_and_unseen_group_keys(dialect, keys):
    frame = pl.DataFrame({"g": pl.Series(keys).gather(np.arange(240) % 4), "x": range(240)})
    x = pl.col("x")
    key_index = x % 4
    frame = frame.with_columns(h=x % 3 == 0, y=(x > 60 + 50 * key_index) & (key_index != 2))
    model = disc.fit(frame.filter(key_index < 3), "y", by=["g", "h"], special=8, missing="bin")
    new = frame.with_columns(pl.when(x % 7 > 0).then(x))
    for encode in SINGLE_COLUMN_ENCODINGS:
        assert_sql_equals_transform(model, new, dialect, encode)


def test_sql_supports_more_groups_than_the_nesting_limit(dialect):
    frame = pl.DataFrame({"g": np.arange(2400) // 2, "x": range(2400)})
    assert_sql_equals_transform(disc.fit(frame, methods=disc.EqualWidth(2), by="g"), frame, dialect)


@pytest.mark.parametrize("name", ['a"b', "it's", "a`b", "a\\", "a\nb", "t.x", "*", "-- ?:%s", "é"])
def test_sql_escapes_column_names_and_class_labels(dialect, name):
    frame = pl.DataFrame({name: range(60), "true": [name] * 30 + ["\\'; DROP"] * 30})
    assert_sql_equals_transform(disc.fit(frame, "true"), frame, dialect, "label")


def test_sqlite_raises_for_an_absent_column():
    model = disc.fit(pl.DataFrame({"x": [1, 2, 8, 9]}))
    with pytest.raises(sqlite3.OperationalError, match="no such column: x"):
        run_sqlite(pl.DataFrame({"other": [1]}), model.to_sql("sqlite"))


def test_to_sql_accepts_names_differing_in_case_only_for_postgresql(dialect):
    frame = pl.DataFrame({"x": [1, 2, 8, 9], "X": [9, 8, 2, 1]})
    if dialect == "postgresql":
        assert_sql_equals_transform(disc.fit(frame), frame, dialect)
    else:
        with pytest.raises(disc.ColumnError, match=r"'X'.*differs only in case; rename"):
            disc.fit(frame).to_sql(dialect)


def test_to_sql_limits_postgresql_names_in_bytes():
    assert "é" * 28 in disc.fit(pl.DataFrame({"é" * 28: [1, 2, 8, 9]})).to_sql("postgresql")
    with pytest.raises(disc.ColumnError, match="truncated to 63 bytes"):
        disc.fit(pl.DataFrame({"é" * 29: [1, 2, 8, 9]})).to_sql("postgresql")


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"x": [1, 2, 8, 9]}, {"dialect": "oracle"}, "dialect must be one of 'duckdb'"),
        ({"x": [1, 2, 8, 9]}, {"encode": "woe"}, "needs a target with two classes"),
        ({"x": [7, 7]}, {}, "adds no columns"),
        ({"a\0": [1, 2, 8, 9]}, {}, "contains a NUL"),
        ({"x": pl.Series(range(3_000_000, 3_000_009)).cast(pl.Date)}, {}, "years 1 to 9999"),
    ],
)
def test_to_sql_rejects_invalid_options_and_models(columns, options, message):
    model = disc.fit(pl.DataFrame(columns), columns=list(columns))
    with pytest.raises(disc.DiscError, match=message):
        model.to_sql(**{"dialect": "duckdb"} | options)


def test_to_sql_rejects_too_many_groups(monkeypatch):
    monkeypatch.setattr("polars_disc._compile.sql.compiler.MAX_GROUPS", 1)
    model = disc.fit(pl.DataFrame({"g": [1, 1, 2, 2], "x": [1, 2, 3, 4]}), by="g")
    with pytest.raises(disc.DataError, match=r"2 groups of \['g'\].*join"):
        model.to_sql("duckdb")


@pytest.mark.parametrize("dtype", [pl.Time(), pl.Datetime("ns")], ids=str)
@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_sql_distinguishes_nanoseconds_if_the_engine_stores_them(dialect, dtype):
    frame = (
        DtypeConverter.from_dtype(dtype)
        .to_logical_series(range(999_950, 1_000_050), "x")
        .to_frame()
    )
    model = disc.fit(frame, methods=disc.KMeans(4), columns="x")
    for encode in ("index", "bounds", "piecewise"):
        assert_sql_equals_transform(model, frame, dialect, encode)


@pytest.mark.parametrize(("dialect", "limit"), [("postgresql", 1664), ("sqlite", 2000)])
def test_to_sql_rejects_more_columns_than_the_engine_limit(dialect, limit):
    def compile_sql(column_count):
        model = disc.fit(pl.DataFrame({"x": [0, 5000]}), methods=disc.Fixed(range(column_count)))
        return model.to_sql(dialect, encode="thermometer")

    assert compile_sql(limit).count("END AS") == limit
    with pytest.raises(disc.DataError, match=f"the limit of {dialect} is {limit:,}"):
        compile_sql(limit + 1)
