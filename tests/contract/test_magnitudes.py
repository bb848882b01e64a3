"""Weights and values of extreme magnitude."""

import numpy as np
import polars as pl
import pytest

import polars_disc as disc
from tests.support import EVERY_METHOD, build_expression, get_method_name


@pytest.fixture(scope="module")
def normal_frame():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 400)
    return pl.DataFrame({"x": rng.normal(size=400) + 3 * y, "y": y})


@pytest.mark.parametrize("weight", [1e300, 1e-310, 2.0**60])
@pytest.mark.parametrize("method", EVERY_METHOD, ids=get_method_name)
def test_constant_weights_of_any_magnitude_equal_unweighted_fit(normal_frame, method, weight):
    weighted_frame = normal_frame.with_columns(w=weight)
    model = disc.fit(weighted_frame, "y", methods=method, weights="w")
    assert model.cuts("x") == disc.fit(normal_frame, "y", methods=method).cuts("x") != []
    bin_indices = weighted_frame.select(build_expression(method, weights="w"))
    assert bin_indices.equals(normal_frame.select(build_expression(method)))


@pytest.mark.parametrize(
    "weights",
    [np.append(1e17, np.ones(399)), 0.5 ** (np.arange(400) / 3)],
    ids=["one dominant", "exponential decay"],
)
@pytest.mark.parametrize("method", [*EVERY_METHOD, disc.KMeans()], ids=get_method_name)
def test_model_with_extreme_weight_ratios_round_trips(normal_frame, method, weights, tmp_path):
    model = disc.fit(normal_frame.with_columns(w=weights), "y", methods=method, weights="w")
    model.save(tmp_path / "model.json")
    assert disc.load(tmp_path / "model.json") == model
    assert model.table()["count"].sum() == pytest.approx(weights.sum())
    assert model.table()["rows"].sum() == 400


def test_fit_rejects_weights_with_infinite_sum(normal_frame):
    with pytest.raises(disc.DataError, match="'w' add up to infinity"):
        disc.fit(normal_frame.with_columns(w=1e308), weights="w")


def test_piecewise_encoding_interpolates_subnormal_values():
    frame = pl.DataFrame({"x": [0.0, 5e-324, 1e-323, 1.5e-323, 2e-323]})
    ramps = disc.augment(frame, methods=disc.EqualWidth(2), encode="piecewise")
    assert ramps.drop("x").rows() == [(0, 0), (0.5, 0), (1, 0), (1, 0.5), (1, 1)]
