import datetime as dt

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_disc as disc


def test_table_equals_group_by(frame):
    frame = frame.with_columns(pl.when(pl.col("noise") > 0.1).then("size"))
    model = disc.fit(frame, "kind", methods="caim", columns="size", missing="bin")
    expected = (
        model.transform(frame)
        .group_by(bin="size_caim")
        .agg(
            count=pl.len().cast(pl.Int64),
            center=pl.col("size").mean(),
            **{f"share_{label}": (pl.col("kind") == label).mean() for label in "abc"},
        )
    )
    assert_frame_equal(model.table().select(expected.columns), expected.sort("bin"))


def test_table_has_weighted_means_of_continuous_target(frame):
    model = disc.fit(frame, "size", methods=disc.EqualFrequency(4), columns="age", weights="noise")
    mean = pl.col("size").dot("noise") / pl.col("noise").sum()
    expected = model.transform(frame).group_by("age_equal_frequency").agg(mean).sort(pl.first())
    assert model.table()["mean"].to_list() == pytest.approx(expected["size"].to_list())


def test_table_bounds_keep_dtype_unless_columns_differ(frame):
    frame = frame.with_columns(day=pl.col("age").cast(pl.Date))
    model = disc.fit(frame, "kind", columns=["size", "age", "day"])
    assert [model.table(name)["upper"].dtype for name in ("age", "day")] == [pl.Int64, pl.Date]
    assert isinstance(model.table("day")["center"][0], dt.date)
    assert model.table()["upper"].dtype == model.rules()["threshold"].dtype == pl.String
    assert disc.fit(frame, "kind").rules()["threshold"].dtype == pl.Float64


def test_rules_feature_column_selects_rule_rows(frame):
    model = disc.fit(frame, "kind")
    result = model.transform(frame)
    assert set(model.rules()["feature"]) == {name for name in result.columns if "dmiat" in name}
    for rule in model.rules().iter_rows(named=True):
        tail = result.filter(rule["feature"])
        assert tail.height == rule["rows"]
        assert (tail["kind"] == rule["label"]).sum() == rule["hits"]


def test_tables_of_model_without_columns_are_empty(frame):
    model = disc.fit(frame.select("kind"), "kind")
    assert model.summary().is_empty()
    assert model.table().is_empty()
    assert model.rules().columns == disc.fit(frame, "kind").rules().columns


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("sizes",), "did you mean 'size'"), (("size", "caim"), "choose among 'dmiat', 'mdlp'")],
)
def test_cuts_rejects_unknown_column_or_method(frame, arguments, message):
    with pytest.raises(disc.DiscError, match=message):
        disc.fit(frame, "kind").cuts(*arguments)
