"""Counting by group-by aggregation, and by prebinning with `max_candidates`."""

from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_disc as disc
from polars_disc._counting import reader


@pytest.fixture
def normal_frame():
    rng = np.random.default_rng(1)
    x = rng.normal(size=20_000)
    return pl.DataFrame({"x": x, "y": x + rng.normal(size=len(x)) > 0.5})


def test_counts_returns_lazy_query_of_cumulative_counts(frame):
    query = frame.lazy().disc.counts("age", "kind")
    assert "AGGREGATE" in query.explain()
    for value, label, count, cumulative_count in query.collect().iter_rows():
        class_values = frame.filter(kind=label)["age"]
        assert count == (class_values == value).sum()
        assert cumulative_count == (class_values <= value).sum()
    assert frame.disc.counts("age")["cumulative"][-1] == frame.height


def test_fit_aggregates_only_low_cardinality_columns_of_large_scan(normal_frame):
    frame = pl.concat([normal_frame.with_columns(tied=pl.col("x").round(1))] * 4)
    with patch.object(reader, "aggregate_each_column", wraps=reader.aggregate_each_column) as spy:
        assert disc.fit(frame.lazy(), "y") == disc.fit(frame, "y")
    spy.assert_called_once()
    _, aggregated_frame = spy.call_args.args
    assert aggregated_frame.collect().to_series().equals(frame["tied"])


def test_prebinned_fit_equals_exact_fit_for_weighted_continuous_target(normal_frame):
    frame = normal_frame.with_columns(
        pl.col("x").round(1), y=pl.when("y").then(pl.col("x") + 0.5), w=1.5
    )
    frame = frame.with_columns(pl.when(pl.col("x") != 1).then("x"))
    options = {"weights": "w", "missing": "bin", "special": 2}
    prebinned_model = disc.fit(frame, "y", max_candidates=1000, **options)
    exact_model = disc.fit(frame, "y", **options)
    assert_frame_equal(prebinned_model.table(), exact_model.table())


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32, pl.Int64, pl.Decimal(20, 3)])
@pytest.mark.parametrize("round_cuts", [False, True])
@pytest.mark.parametrize("by", [None, "g"])
def test_prebinned_table_counts_match_transform(normal_frame, dtype, round_cuts, by):
    frame = normal_frame.with_columns((pl.col("x") * 1e4).cast(dtype), g=pl.int_range(pl.len()) % 3)
    methods = ["mdlp", "kmeans", "equal_width", "equal_frequency", disc.Fixed([5, 777])]
    options = {"columns": "x", "round_cuts": round_cuts, "by": by, "special": frame["x"][0]}
    model = disc.fit(frame, "y", methods=methods, max_candidates=64, **options)
    result = model.transform(frame)
    table = model.table()
    if by:
        result = result.filter(g=1)
        table = table.filter(pl.col("group").struct["g"] == 1)
    for method, bin_index, count in table.select("method", "bin", "count").iter_rows():
        assert (result[f"x_{method}"] == bin_index).sum() == count, (method, bin_index)


def test_prebinned_cuts_do_not_depend_on_row_order_or_partitions(normal_frame):
    def fit_prebinned_cuts(frame, **options):
        model = disc.fit(frame, methods=disc.EqualFrequency(1000), max_candidates=100, **options)
        return model.cuts("x")

    expected = fit_prebinned_cuts(normal_frame)
    assert len(expected) == 99
    with patch("polars_disc._counting.partitioned_frame.ROWS_PER_BATCH", 700):
        assert fit_prebinned_cuts(normal_frame.sort("x").lazy()) == expected
    with (
        patch("polars_disc._counting.partitioned_frame._ROWS_PER_PARTITION", 3000),
        ThreadPoolExecutor(2) as pool,
    ):
        assert fit_prebinned_cuts(normal_frame.reverse(), executor=pool) == expected


def test_prebinned_fit_is_accurate_with_outliers_and_large_offset(normal_frame):
    outliers = pl.DataFrame({"x": [-1e300, 1e300, np.inf, 0.0], "y": True})
    frame = pl.concat([normal_frame.with_columns(pl.col("x") + 1e9), outliers])
    model = disc.fit(frame, "y", methods=["equal_frequency", "equal_width"], max_candidates=1000)
    bin_fractions = model.table("x", "equal_frequency")["share"].to_list()
    assert bin_fractions == pytest.approx([0.1] * 10, abs=0.01)
    assert model.cuts("x", "equal_width") == disc.fit(frame, methods="equal_width").cuts("x")
