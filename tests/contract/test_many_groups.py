"""A segment's bins do not depend on the other segments of its batch."""

from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal, assert_series_equal

import polars_disc as disc
from tests.support import EVERY_METHOD, WEIGHT_OPTIONS, build_expression, get_method_name

GROUP_COUNT = 240


@pytest.fixture(scope="module")
def grouped_frame():
    """Return groups of 1 to 900 rows, including constant, null, unlabeled and one-class groups."""
    random = np.random.default_rng(5)
    sizes = np.minimum((random.pareto(1.1, GROUP_COUNT) * 14).astype(int) + 1, 900)
    g = random.permutation(np.arange(GROUP_COUNT).repeat(sizes))
    y = random.integers(0, 2 + (g % 3 == 0))
    x = ((4 * y + random.normal(size=len(g))) * 10.0 ** (g % 5)).round(1)
    uniform = pl.Series(random.random(len(g)))
    frame = pl.DataFrame({"g": g, "x": x, "y": y, "w": random.integers(1, 4, len(g)) * 1.0})

    group_type = pl.col("g") % 16
    is_constant = group_type == 1
    is_null = (group_type == 2) | (uniform < 0.03)
    has_one_class = group_type == 3
    is_labeled = (group_type != 4) & (uniform < 0.95)
    weight_scale = pl.when(group_type == 5).then(1e-9).when(group_type == 6).then(1e11).otherwise(1)
    return frame.with_columns(
        x=pl.when(is_constant)
        .then(7.0)
        .when(is_null)
        .then(None)
        .when(uniform < 0.05)
        .then(np.inf)
        .when(uniform < 0.08)
        .then(-9.0)
        .otherwise("x"),
        y=pl.when(has_one_class).then(1).when(is_labeled).then("y"),
        w=pl.col("w") * weight_scale,
    )


@pytest.fixture(autouse=True)
def _small_batches():
    with (
        patch("polars_disc._counting.row_partition.CACHE_BLOCK_SIZE", 700),
        patch("polars_disc._fit.column_batches.CACHE_BLOCK_SIZE", 700),
    ):
        yield


@pytest.mark.parametrize("weights", WEIGHT_OPTIONS, ids=["none", "frequency", "sampling"])
@pytest.mark.parametrize("method", EVERY_METHOD, ids=get_method_name)
def test_by_with_many_groups_equals_separate_fits(grouped_frame, method, weights):
    frame = grouped_frame
    if weights.get("weight_type") == "frequency":
        frame = frame.with_columns(pl.col("w").ceil())
    options = {**weights, "special": -9, "missing": "bin", "task": "classification"}
    model = disc.fit(frame, "y", methods=method, columns="x", by="g", **options)
    summary = model.summary()
    table = model.table()
    assert (summary["bins"] > 1).sum() > GROUP_COUNT / 5
    for key in range(0, GROUP_COUNT, 3 if weights else 2):
        expected = disc.fit(frame.filter(g=key), "y", methods=method, columns="x", **options)
        assert model.cuts("x", group=key) == expected.cuts("x"), key
        assert summary["note"][key] == expected.summary()["note"].item()
        group_table = table.filter(pl.col("group").struct["g"] == key)
        columns = ["label", "count", "center"]
        assert_frame_equal(group_table[columns], expected.table()[columns], check_dtypes=False)
    result = frame.select(build_expression(method, by="g", **options))["x"]
    if method.name != "dmiat":
        is_regular = frame["x"].is_not_null() & (frame["x"] != -9)
        assert result.filter(is_regular).equals(model.transform(frame)[:, -1].filter(is_regular))


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
@pytest.mark.parametrize("method", EVERY_METHOD[:7], ids=get_method_name)
def test_over_with_many_groups_equals_separate_queries(grouped_frame, method, engine):
    bins = build_expression(method, weights="w", weight_type="sampling", special=-9, missing="bin")
    result = grouped_frame.lazy().with_columns(bins.over("g")).collect(engine=engine)
    for key in range(0, GROUP_COUNT, 3):
        expected = grouped_frame.filter(g=key).select(bins)["x"]
        assert_series_equal(result.filter(g=key)["x"], expected)


def test_column_batch_equals_separate_fits():
    random = np.random.default_rng(2)
    y = random.integers(0, 2, 120)
    values = (random.normal(size=(120, 30)) + np.linspace(0, 3, 30) * y[:, None]).round(1)
    values[random.random(values.shape) < np.linspace(0, 1, 30) ** 8] = np.nan
    frame = pl.DataFrame(values).with_columns(y=y, g=np.arange(120) % 2)
    for by in (None, "g"):
        options = {"methods": ["dmiat", "mdlp", "kmeans"], "by": by, "special": 0.5}
        result = disc.fit(frame.drop("g") if by is None else frame, "y", **options)
        for name in frame.columns[:-2]:
            expected = disc.fit(frame, "y", columns=name, **options)
            assert_frame_equal(result.table(name), expected.table())
            assert_frame_equal(result.rules().filter(column=name), expected.rules())


def test_over_infers_task_per_group_and_by_infers_it_once():
    x = [*range(60)] * 2
    y = [0.0] * 20 + [9.0] * 20 + [1.0] * 20 + [0.5] * 30 + [2.5] * 30
    frame = pl.DataFrame({"g": sorted("ab" * 60), "x": x, "y": y})
    bins = pl.col("x").disc.optimal("y", max_bins=3)
    expected = pl.concat(group.select(bins) for group in frame.partition_by("g"))
    assert frame.select(bins.over("g")).equals(expected)
    bins_by_group = pl.col("x").disc.optimal("y", max_bins=3, trend="ascending", by="g")
    assert frame.select(bins_by_group)["x"].head(60).n_unique() == 2
    assert expected["x"].head(60).n_unique() != 2
    with pytest.raises(disc.OptionError, match=r"3 classes; pass task='regression'"):
        frame.select(pl.col("x").disc.optimal("y", trend="ascending").over("g"))


def test_over_computes_woe_from_classes_of_each_group():
    frame = pl.DataFrame({"g": sorted("ab" * 40), "x": [*range(40)] * 2})
    frame = frame.with_columns(y=pl.col("g") + (pl.col("x") > 19).cast(pl.String))
    woe = frame.select(pl.col("x").disc.mdlp("y", encode="woe").over("g"))["x"]
    assert woe.sign().to_list() == ([-1] * 20 + [1] * 20) * 2


def test_woe_is_zero_in_unlabeled_group():
    frame = pl.DataFrame({"g": list("aab"), "x": [1, 2, 3], "y": [False, True, None]})
    woe = pl.col("x").disc.optimal("y", encode="woe")
    assert frame.select(woe.over("g"))["x"][2] == frame[2:].select(woe).item() == 0
