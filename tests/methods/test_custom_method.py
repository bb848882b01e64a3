"""Validation of a custom method's class attributes and results."""

from dataclasses import dataclass

import polars as pl
import pytest

import polars_disc as disc

FRAME = pl.DataFrame({"x": [-5, -3, -2, 4]})


def make_method(cuts, **attributes):
    namespace = {"name": "constant", "learns_from": "values", "find_cuts": lambda *_: cuts}
    return dataclass(frozen=True)(type("Constant", (disc.Method,), namespace | attributes))()


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64])
def test_fractional_cut_divides_integers_like_floats(dtype):
    result = disc.augment(FRAME.cast(dtype), methods=make_method([-2.5]))
    assert result["x_constant"].to_list() == [0, 0, 1, 1]


@pytest.mark.parametrize("cuts", [None, [float("nan")], [0.0, float("inf")]])
def test_fit_rejects_cuts_that_are_not_finite(cuts):
    with pytest.raises(disc.OptionError, match=r"Constant\.find_cuts must return .* finite cuts"):
        disc.fit(FRAME.cast(pl.Float64), methods=make_method(cuts))


@pytest.mark.parametrize(("attribute", "value"), [("learns_from", "class"), ("name", None)])
def test_constructor_rejects_invalid_class_attribute(attribute, value):
    with pytest.raises(disc.OptionError, match=f"Constant.{attribute} must be"):
        make_method([0], **{attribute: value})


def test_fit_suggests_an_instance_when_given_a_method_class():
    with pytest.raises(disc.OptionError, match=r"pass an instance, such as KMeans\(\)"):
        disc.fit(FRAME, methods=disc.KMeans)
