"""Models that are fitted with `by`."""

import datetime as dt
import math
from decimal import Decimal

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_disc as disc

TRAIN = pl.DataFrame({"g": list("aaabbc"), "x": [1, 2, 3, 10, 20, 5]})


def test_reserved_bins_are_numbered_after_the_largest_bin_count():
    model = disc.fit(TRAIN, by="g", methods=disc.KMeans(3), special=-1, missing="bin")
    new = pl.DataFrame({"g": list("abcccz"), "x": [3, 20, 99, -1, None, 20]})
    assert model.transform(new)["x_kmeans"].to_list() == [2, 1, 0, 3, 4, 2]
    table = model.table().filter(pl.col("group").struct["g"] == "b")
    assert table["bin"].to_list() == [0, 1, 3, 4]


@pytest.mark.parametrize("missing", ["null", "bin"])
@pytest.mark.parametrize("encode", ["bounds", "woe", "center"])
def test_grouped_encodings_equal_separate_fits(frame, encode, missing):
    frame = frame.with_columns(pl.when(pl.col("noise") > 0.1).then("age"), y=pl.col("kind") == "b")
    options = {"methods": "optimal", "columns": "age", "special": 20, "missing": missing}
    grouped_result = disc.augment(frame, "y", by="region", encode=encode, **options)
    for region in ("north", "south"):
        expected = disc.augment(frame.filter(region=region), "y", encode=encode, **options)
        assert_frame_equal(grouped_result.filter(region=region), expected, check_exact=True)


def test_indicator_is_false_in_a_group_without_its_rule():
    frame = pl.DataFrame({"g": ["a"] * 40 + ["b"] * 40, "x": [*range(40)] * 2})
    frame = frame.with_columns(
        y=pl.when(g="a").then(pl.col("x") > 29).otherwise(pl.col("x") % 2 > 0)
    )
    indicator = disc.augment(frame, "y", by="g")["x_dmiat_high_true_strongest"]
    assert indicator.to_list() == [False] * 30 + [True] * 10 + [False] * 40


@pytest.mark.parametrize(
    "keys",
    [
        pl.Series(["u", None]),
        pl.Series(["u", "v"], dtype=pl.Categorical),
        pl.Series(["u", "v"], dtype=pl.Enum(["v", "u"])),
        pl.Series([True, False]),
        pl.Series([math.nan, -math.inf]),
        pl.Series([2**100, None], dtype=pl.Int128),
        pl.Series([Decimal("1.5"), Decimal("2.5")]),
        pl.Series([dt.date(2020, 1, 1), None]),
        pl.Series([1, 2]).cast(pl.Datetime("ns", "Asia/Tokyo")),
    ],
    ids=lambda keys: str(keys.dtype),
)
@pytest.mark.parametrize("by", ["g", ["g", "h"]])
def test_save_and_load_preserve_group_keys_of_any_dtype(keys, by, tmp_path):
    frame = pl.DataFrame({"g": keys[[0, 1, 0, 1]], "h": None, "x": [1, 10, 2, 20]})
    frame = frame.cast({"h": pl.String})
    disc.fit(frame, by=by, methods=disc.KMeans(2)).save(tmp_path / "model.json")
    result = disc.load(tmp_path / "model.json").transform(frame.lazy()).collect()
    assert result["x_kmeans"].to_list() == [0, 0, 1, 1]


def test_transform_matches_group_keys_by_value():
    frame = pl.DataFrame({"g": pl.Series([1, 1, 2, 2], dtype=pl.UInt8), "x": [1, 2, 10, 20]})
    model = disc.fit(frame, by="g", methods=disc.KMeans(2))
    for dtype in (pl.Int64, pl.Float32):
        assert model.transform(frame.cast({"g": dtype}))["x_kmeans"].to_list() == [0, 1, 0, 1]
    assert model.transform(pl.DataFrame({"g": [257], "x": [2]}))["x_kmeans"].to_list() == [0]
    with pytest.raises(disc.ColumnError, match="group column 'g' is String, but was UInt8"):
        model.transform(frame.cast({"g": pl.String}))


def test_model_of_an_empty_frame_uses_overall_bins_for_every_group(tmp_path):
    model = disc.fit(TRAIN.clear(), by="g", methods=disc.Fixed([2]))
    model.save(tmp_path / "model.json")
    assert disc.load(tmp_path / "model.json").transform(TRAIN)[:3, -1].to_list() == [0, 0, 1]


@pytest.mark.parametrize("options", [{}, {"max_candidates": 999}])
def test_large_target_in_one_group_preserves_precision_in_another(options):
    x = list(range(100))
    large_targets = [value * 1e14 + 0.5 for value in x]
    small_targets = [1.25 if value > 49 else 0.25 for value in x]
    targets = large_targets + small_targets + [None] * 100
    frame = pl.DataFrame({"g": sorted("abc" * 100), "x": x * 3, "t": targets})
    model = disc.fit(frame, "t", by="g", **options)
    assert [model.cuts("x", group=key) for key in "bc"] == [[49], []]
    table = model.table().filter(pl.col("group").struct["g"] == "b")
    assert table["mean"].to_list() == [0.25, 1.25]


def test_fractional_weight_in_one_group_makes_all_weights_sampling():
    rows = {"x": [*range(8)] * 2, "y": [0, 0, 0, 1, 0, 1, 1, 1] * 2, "w": [50.0] * 8 + [0.5] * 8}
    frame = pl.DataFrame({"g": sorted("ab" * 8), **rows})
    options = {"by": "g", "weights": "w", "methods": "mdlp"}
    assert disc.fit(frame, "y", **options).cuts("x", group="a") == []
    frequency_model = disc.fit(frame.filter(g="a"), "y", weight_type="frequency", **options)
    assert frequency_model.cuts("x", group="a") == [2, 3, 4]


def test_note_names_max_candidates_for_a_group_within_one_prebin():
    x = [*range(20_000), *(7000.1 + step / 100 for step in range(20))]
    frame = pl.DataFrame({"g": [0] * 20_000 + [1] * 20, "x": pl.Series(x, dtype=pl.Float64)})
    assert "max_candidates" in disc.fit(frame, by="g", max_candidates=64).summary()["note"][1]


def test_cuts_accepts_group_key_as_scalar_list_or_dict():
    frame = pl.DataFrame(
        {"g": pl.Series([0.1, 0.1, 0.2, 0.2], dtype=pl.Float32), "x": [1, 3, 10, 30]}
    )
    model = disc.fit(frame, by="g", methods=disc.KMeans(2))
    for key in (0.1, [0.1], model.summary()["group"][0]):
        assert model.cuts("x", group=key) == [2]
    assert model.transform(pl.DataFrame({"g": [0.1], "x": [3]}))["x_kmeans"].to_list() == [1]
    with pytest.raises(disc.ColumnError, match="'g' is String, but was Float32"):
        model.cuts("x", group="0.1")
