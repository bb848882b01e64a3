"""Expressions count low-cardinality columns in the query plan, with the same result as sorting."""

import re
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_disc as disc
from polars_disc._counting.row_partition import RowPartition
from polars_disc._expr import udf

X = pl.col("x").disc


@pytest.fixture(scope="module")
def low_cardinality_frame():
    random = np.random.default_rng(0)
    y = random.integers(0, 2, 70_000)
    x = pl.Series((random.normal(size=len(y)) + y).round(1)).scatter(range(0, len(y), 99), None)
    groups = random.choice(["p", "q"], len(y))
    weights = random.integers(0, 3, len(y))
    return pl.DataFrame({"x": x, "y": y, "g": groups, "w": weights}).with_columns(
        text=pl.col("x").round().cast(pl.String),
        wide=pl.col("x").cast(pl.Decimal(30, 1)),
    )


def collect_with_fit_row_count(query, engine="streaming"):
    """Return the result of `query`, and the number of rows that its callback fitted on."""
    with patch.object(udf, "RowMetadata", wraps=udf.RowMetadata) as metadata_spy:
        result = query.collect(engine=engine)
    return result, sum(call.args[1] for call in metadata_spy.call_args_list)


def test_query_plan_counts_with_streaming_nodes(low_cardinality_frame):
    query = low_cardinality_frame.lazy().select(X.dmiat("y"))
    graph = query.show_graph(plan_stage="physical", engine="streaming", raw_output=True)
    nodes = set(re.findall(r'label="([\w-]+)', graph))
    assert {"group-by", "sort", "cum_sum"} <= nodes
    assert "in-memory-map" not in nodes


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
@pytest.mark.parametrize(
    "expression",
    [
        X.dmiat("y"),
        X.kmeans_bins(5, special=0.5, missing="bin", encode="center"),
        X.mdlp("y", weights="w", weight_type="frequency", by="g", encode="label"),
        X.optimal(pl.col("y") + 0.5, encode="mean"),
        X.optimal("y", encode="woe", folds=2),
        X.cuts("equal_frequency", weights=pl.col("w") / 4),
        X.optimal("y", weights="w", weight_type="sampling", encode="woe"),
        X.dmiat_rules(pl.col("y").cast(pl.String)),
        X.dmiat_flag("y", side="high", label=1),
        pl.col("text").disc.merge_levels("y", encode="woe"),
        pl.col("wide").disc.mdlp("y"),
    ],
    ids=range(11),
)
def test_counting_in_plan_equals_sorting_in_callback(low_cardinality_frame, expression, engine):
    with patch.object(udf, "ROWS_PER_BATCH", 30_000):
        result, row_count = collect_with_fit_row_count(
            low_cardinality_frame.lazy().select(expression), engine
        )
    assert row_count < 1500
    with patch("polars_disc._expr.builder.SAMPLE_START", 10**9):
        expected, row_count = collect_with_fit_row_count(
            low_cardinality_frame.lazy().select(expression), engine
        )
    assert row_count == low_cardinality_frame.height
    assert_frame_equal(result, expected)

    # Cuts and rules are returned as a single list.
    values = result.to_series().explode() if result.height == 1 else result
    assert values.n_unique() > 1


@pytest.mark.parametrize(
    "expression",
    [
        X.dmiat("y"),
        X.kmeans_bins(5, missing="bin"),
        X.optimal(pl.when(pl.col("w") > 0).then("y"), event=0, encode="woe"),
        X.mdlp("y", by=pl.when(pl.col("w") > 0).then("g")),
        pl.col("text").disc.merge_levels("y"),
    ],
    ids=range(5),
)
def test_search_uses_cumulative_counts_of_plan_without_sorting(low_cardinality_frame, expression):
    with patch("polars_disc._expr.builder.SAMPLE_START", 10**9):
        expected = low_cardinality_frame.select(expression)
    with patch.object(RowPartition, "sort_strata", side_effect=AssertionError("sorted again")):
        assert_frame_equal(low_cardinality_frame.lazy().select(expression).collect(), expected)


def test_high_cardinality_column_is_not_counted_in_plan(low_cardinality_frame):
    frame = low_cardinality_frame.with_columns(pl.col("x") + pl.int_range(pl.len()) / 1e9)
    _, row_count = collect_with_fit_row_count(frame.lazy().select(X.mdlp("y")))
    assert row_count == frame.height


def test_over_with_counted_and_short_groups_equals_augment_by(low_cardinality_frame):
    frame = low_cardinality_frame.with_columns(g=(pl.int_range(pl.len()) // 500).clip(0, 6))
    expected = disc.augment(frame, "y", methods="mdlp", columns="x", by="g")["x_mdlp"]
    assert frame.select(X.mdlp("y").over("g"))["x"].equals(expected)
