"""Applying a model with many special codes gives the correct bins, at a linear cost."""

import math

import polars as pl
import pytest

import polars_disc as disc
from tests.support import DTYPES


def fit_with_codes(code_count, **options):
    codes = list(range(100, 100 + code_count))
    train = pl.DataFrame({"g": [*"aabb"], "x": [1, 9, 1, 1]})
    return disc.fit(train, methods=disc.KMeans(2), columns="x", special=codes, **options)


@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype.is_numeric()], ids=str)
def test_transform_gives_each_of_many_codes_its_bin(dtype, by):
    model = fit_with_codes(20, by=by, missing="bin")
    new = pl.DataFrame({"g": [*"aabbca"], "x": [1, 9, 100, 119, 107, None]})
    result = model.transform(new.cast({"x": dtype}))
    assert result["x_kmeans"].to_list() == [0, 1, 2, 21, 9, 22]


def test_transform_matches_many_float_codes_by_value():
    train = pl.DataFrame({"x": [10.0, 90.0]})
    model = disc.fit(train, methods=disc.KMeans(2), special=[index / 10 for index in range(20)])
    new = pl.DataFrame({"x": [-0.0, 0.7, 0.75, math.nan]}, {"x": pl.Float32})
    assert model.transform(new)["x_kmeans"].to_list() == [2, 9, 0, None]


def test_transform_gives_each_of_many_level_codes_its_bin():
    codes = [f"code {index}" for index in range(20)]
    train = pl.DataFrame({"x": ["a", "b"]})
    model = disc.fit(train, methods=disc.FixedLevels([["a"]]), special=codes)
    new = pl.DataFrame({"x": ["a", "z", "code 0", "code 19", None]})
    assert model.transform(new)["x_fixed_levels"].to_list() == [0, 1, 2, 21, None]


def test_onehot_marks_exactly_the_column_of_each_code():
    model = fit_with_codes(20, encode="onehot")
    result = model.transform(pl.DataFrame({"x": [1, 9, *range(100, 120)]})).drop("x")
    assert result.rows() == [tuple(column == row for column in range(22)) for row in range(22)]


@pytest.mark.parametrize("encode", ["index", "thermometer", "onehot"])
def test_plan_and_sql_grow_linearly_with_the_code_count(encode):
    def measure_sizes(code_count):
        model = fit_with_codes(code_count, encode=encode)
        plan_size = sum(len(expr.meta.serialize()) for expr in model.exprs(model.schema))
        return plan_size, len(model.to_sql("duckdb"))

    for small_size, large_size in zip(measure_sizes(50), measure_sizes(200), strict=True):
        assert large_size < 5 * small_size


def test_plan_compares_the_column_equally_often_for_any_large_code_count():
    def count_column_references(code_count):
        model = fit_with_codes(code_count)
        [expression] = model.exprs(model.schema)
        return len(expression.meta.root_names())

    assert count_column_references(1000) == count_column_references(20)
