"""Models and scorecards applied to columns whose dtypes differ from the trained ones."""

import io
import math
import sys
from datetime import date, datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_disc as disc
from tests.support import DTYPES, make_frame_from_counts

SCORECARD_COUNTS = {1: (20, 80), 2: (80, 20), None: (30, 10)}


def test_exprs_convert_the_time_unit():
    frame = pl.DataFrame({"x": [datetime(2026, 1, day) for day in (1, 2, 8, 9)]})
    model = disc.fit(frame, methods=disc.KMeans(2), columns="x")
    result = frame.cast(pl.Datetime("ms")).select(model.exprs())
    assert result["x_kmeans"].to_list() == [0, 0, 1, 1]


@pytest.mark.parametrize("name", ["x", "*", "^x$"])
def test_exprs_trained_on_integers_treat_nan_as_missing(name):
    model = disc.fit(pl.DataFrame({name: [1, 2, 8, 9]}), methods=disc.KMeans(2))
    result = pl.DataFrame({name: [math.nan, 5.0, 5.5]}).select(model.exprs())
    assert result.to_dict(as_series=False) == {f"{name}_kmeans": [None, 0, 1]}


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_exprs_convert_group_keys_and_work_inside_an_aggregation(engine):
    train = pl.DataFrame({"g": [1, 1, 2, 2], "x": [1, 3, 10, 30]})
    model = disc.fit(train, methods=disc.KMeans(2), by="g")
    new = pl.LazyFrame({"g": [1.0, 2.0, 1.5], "x": [2.5, 2.5, math.nan]})
    result = new.group_by("g", maintain_order=True).agg(model.exprs()).collect(engine=engine)
    assert result["x_kmeans"].to_list() == [[1], [0], [None]]


def test_is_unseen_compares_keys_by_value():
    model = disc.fit(pl.DataFrame({"g": [1, 2], "x": [1, 2]}), by="g")
    result = pl.DataFrame({"g": [1.0, 1.5]}).select(model.is_unseen())
    assert result["unseen"].to_list() == [False, True]


def test_scorecard_exprs_convert_dtypes():
    scorecard = disc.scorecard(make_frame_from_counts(SCORECARD_COUNTS), "y")
    expected = scorecard.transform(pl.DataFrame({"x": [1, 2, None]}), reasons=1).drop("x")
    result = pl.DataFrame({"x": [1.0, 2.0, math.nan]}).select(scorecard.exprs(reasons=1))
    assert_frame_equal(result, expected)


@pytest.mark.parametrize("fit", [disc.fit, disc.scorecard])
def test_exprs_for_a_schema_serialize_without_python_code(fit, monkeypatch):
    monkeypatch.setitem(sys.modules, "cloudpickle", None)
    model = fit(make_frame_from_counts(SCORECARD_COUNTS), "y")
    new = pl.DataFrame({"x": [1.0, 2.0, math.nan]})
    serialized = [expression.meta.serialize() for expression in model.exprs(new.schema)]
    restored = [pl.Expr.deserialize(io.BytesIO(payload)) for payload in serialized]
    assert_frame_equal(new.with_columns(restored), model.transform(new))


def test_exprs_resolve_dtypes_of_2000_columns():
    train = pl.DataFrame({f"x{index}": [1, 9] for index in range(2000)})
    expressions = disc.fit(train, methods=disc.Fixed([5])).exprs()
    assert train.cast(pl.Float32).select(expressions).rows() == [(0,) * 2000, (1,) * 2000]


@pytest.mark.parametrize("read_csv", [pl.read_csv, pl.scan_csv])
def test_scorecard_scores_an_empty_csv_column_as_missing(read_csv):
    scorecard = disc.scorecard(make_frame_from_counts(SCORECARD_COUNTS), "y")
    expected = scorecard.table().filter(label="missing")["points"].to_list()
    new = read_csv(b"id,x\n7,\n")
    assert scorecard.transform(new).lazy().collect()["score"].to_list() == expected
    assert new.select(scorecard.exprs()).lazy().collect()["score"].to_list() == expected


@pytest.mark.parametrize(
    "all_null",
    [
        pl.Series([None, None], dtype=pl.String),
        pl.Series([None, None], dtype=pl.Boolean),
        pl.Series([None, None], dtype=pl.Datetime),
        pl.Series([None, math.nan]),
    ],
    ids=lambda series: str(series.dtype.base_type()),
)
def test_all_null_columns_of_any_dtype_are_missing(all_null):
    train = pl.DataFrame(
        {
            "g": ["a", "a", None, None],
            "number": [1, 2, 8, 9],
            "day": [date(2026, 1, day) for day in (1, 2, 8, 9)],
            "text": [*"ppqq"],
        }
    )
    methods = {"number": disc.KMeans(2), "day": disc.KMeans(2), "text": "frequent_levels"}
    model = disc.fit(train, methods=methods, by="g", missing="bin")
    new = pl.DataFrame(dict.fromkeys(train.columns, all_null))
    reference = train.clear(2)
    expected = model.transform(reference).drop(train.columns)
    assert_frame_equal(model.transform(new).drop(train.columns), expected)
    assert_frame_equal(model.drift(new), model.drift(reference))
    assert model.recount(new) == model.recount(reference)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_an_all_null_string_column_is_missing_for_every_trained_dtype(dtype):
    train = pl.DataFrame({"x": [1, 9]}).cast(dtype)
    model = disc.fit(train, methods=disc.KMeans(2), columns="x", missing="bin")
    assert model.transform(pl.DataFrame({"x": ["a"]}).clear(1))["x_kmeans"].to_list() == [2]


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_one_value_of_an_incomparable_dtype_raises_column_error(engine):
    model = disc.fit(pl.DataFrame({"x": [1, 9]}), methods=disc.KMeans(2))
    new = pl.LazyFrame({"x": [None] * 1000 + ["9"]})
    for query in (model.transform(new), new.select(model.exprs())):
        with pytest.raises(disc.ColumnError, match="cannot bin 'x': it is String, but was Int64"):
            query.collect(engine=engine)
