"""The default binning of a scorecard, on columns whose true log-odds are known."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_disc as disc

ROW_COUNT = 5000


def simulate_frame(compute_effect, seed):
    """Return a normal `x`, and a target `bad` whose log-odds are `compute_effect(x) - 1.5`."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=ROW_COUNT)
    return pl.DataFrame({"x": x, "bad": rng.logistic(size=ROW_COUNT) < compute_effect(x) - 1.5})


def has_non_monotonic_points(frame):
    regular_bin_points = disc.scorecard(frame, "bad").table()["points"][:-1]
    differences = np.diff(regular_bin_points)
    return differences.min() < 0 < differences.max()


@pytest.mark.parametrize("sign", [1, -1])
def test_scorecard_rarely_fits_a_trend_change_to_noise(sign):
    frames = [simulate_frame(lambda x: sign * x > 1, seed) for seed in range(20)]
    assert sum(has_non_monotonic_points(frame) for frame in frames) <= 2


@pytest.mark.parametrize("sign", [1, -1])
def test_scorecard_keeps_a_true_peak_or_valley(sign):
    frames = [simulate_frame(lambda x: sign * 0.4 * x**2, seed) for seed in range(10)]
    assert all(has_non_monotonic_points(frame) for frame in frames)


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float32, pl.Boolean, pl.String])
@pytest.mark.parametrize("nonzero_fraction", [0.006, 0.04])
def test_scorecard_selects_a_strong_column_that_is_mostly_zero(dtype, nonzero_fraction):
    quantile = 1 - nonzero_fraction
    frame = simulate_frame(lambda x: 3 * (x > np.quantile(x, quantile)), seed=0)
    is_nonzero = pl.col("x") > pl.col("x").quantile(quantile, "linear")
    frame = frame.with_columns(is_nonzero.cast(int))
    table = disc.scorecard(frame.cast({"x": dtype}), "bad").table().filter(pl.col("count") > 0)
    expected = frame.group_by("x").agg(pl.len(), pl.mean("bad")).sort("x")["len", "bad"]
    assert table["count", "rate"].rows() == expected.rows()


def test_refit_with_small_bins_rarely_splits_noise():
    noise = pl.DataFrame(np.random.default_rng(1).normal(size=(ROW_COUNT, 200)))
    frame = noise.hstack(simulate_frame(lambda x: x, seed=0))
    exclusion_reasons = disc.scorecard(frame, "bad", min_iv=0).summary()["left_out"]
    assert exclusion_reasons.str.contains("one bin").sum() >= 190


@pytest.mark.parametrize("special", [[-1, "none"], {"rare": -1, "job": "none"}])
def test_refit_keeps_special_codes_for_eager_and_lazy_frames(special):
    row_index = pl.int_range(pl.len())
    frame = simulate_frame(lambda x: 3 * (x > 2), seed=0).select(
        "bad",
        rare=pl.when(row_index % 10 == 0).then(-1).otherwise(pl.col("x") > 2),
        job=pl.when(pl.col("x") > 1).then(pl.lit("cook")).otherwise(pl.lit("clerk")),
    )
    table = disc.scorecard(frame, "bad", special=special).table()
    expected_labels = ["(-inf, 0]", "(0, inf)", "special -1", "missing"]
    assert table.filter(column="rare")["label"].to_list() == expected_labels
    assert_frame_equal(disc.scorecard(frame.lazy(), "bad", special=special).table(), table)
