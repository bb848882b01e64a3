"""The output of each encoding, and the position of cuts in each dtype."""

import datetime as dt
import math
from decimal import Decimal
from fractions import Fraction

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import polars_disc as disc

TRAIN = pl.DataFrame({"x": [0.0, 2.0, 4.0, 6.0, 12.0, -9.0], "y": [0, 0, 0, 1, 1, 1]})
NEW = pl.DataFrame({"x": [-math.inf, 2.0, 3.0, 99.0, -9.0, math.nan]})
T = True
F = False


def transform_new_rows(encode, missing):
    options = {"encode": encode, "missing": missing, "special": -9, "replace": True}
    model = disc.fit(TRAIN, "y", methods=disc.Fixed([2, 6]), **options)
    assert_frame_equal(model.transform(NEW), NEW.select(model.exprs()))
    assert model.transform(NEW.lazy()).collect_schema() == model.transform(NEW).schema
    return model.transform(NEW)


def make_bounds(lower, upper):
    return {"lower": lower, "upper": upper}


EXPECTED = {
    "index": {"": [0, 0, 1, 2, 3, 4]},
    "label": {"": ["(-inf, 2]", "(-inf, 2]", "(2, 6]", "(6, inf)", "special -9", "missing"]},
    "bounds": {
        "": [
            *[make_bounds(None, 2)] * 2,
            make_bounds(2, 6),
            make_bounds(6, None),
            make_bounds(-9, -9),
            make_bounds(None, None),
        ]
    },
    "center": {"": [1, 1, 5, 12, -9, None]},
    "woe": {"": [math.log(odds) for odds in (1 / 4, 1 / 4, 1, 4, 4, 1)]},
    "onehot": {
        "_bin0": [T, T, F, F, F, F],
        "_bin1": [F, F, T, F, F, F],
        "_bin2": [F, F, F, T, F, F],
        "_special0": [F, F, F, F, T, F],
        "_missing": [F, F, F, F, F, T],
    },
    "thermometer": {
        "_above0": [F, F, T, T, F, F],
        "_above1": [F, F, F, T, F, F],
        "_special0": [F, F, F, F, T, F],
        "_missing": [F, F, F, F, F, T],
    },
    "piecewise": {
        "_ramp0": [0, 1, 1, 1, 0, 0],
        "_ramp1": [0, 0, 0.25, 1, 0, 0],
        "_ramp2": [0, 0, 0, 1, 0, 0],
        "_special0": [0, 0, 0, 0, 1, 0],
        "_missing": [0, 0, 0, 0, 0, 1],
    },
}


@pytest.mark.parametrize("encode", EXPECTED)
def test_transform_encodes_missing_values_in_their_bin(encode):
    expected = {f"x_fixed{suffix}": values for suffix, values in EXPECTED[encode].items()}
    assert transform_new_rows(encode, "bin").to_dict(as_series=False) == expected


@pytest.mark.parametrize("encode", EXPECTED)
def test_transform_encodes_missing_values_as_null(encode):
    expected = {
        f"x_fixed{suffix}": [*values[:-1], None]
        for suffix, values in EXPECTED[encode].items()
        if suffix != "_missing"
    }
    assert transform_new_rows(encode, "null").to_dict(as_series=False) == expected


def test_transform_overrides_the_fitted_encoding(frame):
    labeled = disc.fit(frame, "kind").transform(frame, encode="label")
    assert_frame_equal(labeled, disc.augment(frame, "kind", encode="label"))
    assert labeled.schema["size_dmiat_low_a_strongest"] == pl.Boolean


@pytest.mark.parametrize(("missing", "expected"), [("null", None), ("bin", False)])
@pytest.mark.parametrize("by", [None, "region"])
def test_rule_indicator_excludes_missing_values_and_special_codes(frame, by, missing, expected):
    model = disc.fit(frame, "kind", columns="size", special=-99, missing=missing, by=by)
    new = model.transform(
        pl.DataFrame({"size": [-98, -99, math.nan], "region": "north"}, strict=False)
    )
    assert new["size_dmiat_low_a_strongest"].to_list() == [True, False, expected]


@pytest.mark.parametrize("by", [None, "region", ["region", "kind"]])
@pytest.mark.parametrize("encode", ["index", "bounds", "center"])
def test_exprs_are_native_and_elementwise(frame, encode, by):
    expressions = disc.fit(frame, encode=encode, by=by).exprs()
    plan = frame.lazy().with_columns(expressions).filter(pl.col("region") == "north").explain()
    assert "python" not in plan.lower()
    assert plan.index("FILTER") > plan.index("WITH_COLUMNS"), "the filter was not pushed down"


NUMERIC_DTYPES = [
    pl.Int8,
    pl.UInt8,
    pl.Int64,
    pl.UInt64,
    pl.Int128,
    pl.Float32,
    pl.Float64,
    pl.Decimal(9, 2),
]


@given(st.sampled_from(NUMERIC_DTYPES), st.sampled_from(NUMERIC_DTYPES), st.booleans(), st.data())
def test_transform_compares_numeric_dtypes_by_value(trained_dtype, new_dtype, is_grouped, data):
    def draw_frame(dtype):
        quarters = st.integers(-1100, 2100).map(lambda numerator: numerator / 4)
        values = pl.Series(data.draw(st.lists(quarters, min_size=9, max_size=30)))
        return pl.DataFrame({"x": values.cast(dtype, strict=False).fill_null(7), "g": 1})

    train = draw_frame(trained_dtype)
    new = draw_frame(new_dtype)
    model = disc.fit(train, methods="equal_frequency", special=7, by="g" if is_grouped else None)
    cuts = [Fraction(cut) for cut in model.cuts("x")]
    if cuts:
        special_bin = len(cuts) + 1
        expected = [
            special_bin if x == 7 else sum(Fraction(x) > cut for cut in cuts) for x in new["x"]
        ]
        assert model.transform(new)["x_equal_frequency"].to_list() == expected


def test_transform_matches_special_code_outside_the_trained_dtype():
    train = pl.DataFrame({"x": pl.Series([1, 9], dtype=pl.UInt8)})
    model = disc.fit(train, methods=disc.KMeans(2), special=-999, encode="label")
    assert model.transform(pl.DataFrame({"x": [-999]}))["x_kmeans"].to_list() == ["special -999"]


def test_transform_converts_time_units_but_rejects_other_temporal_types():
    times = pl.DataFrame({"t": [dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 3)]})
    model = disc.fit(times, methods=disc.KMeans(2), columns="t")
    for unit in ("ms", "ns"):
        assert model.transform(times.cast(pl.Datetime(unit)))["t_kmeans"].to_list() == [0, 1]
    for other_dtype in (pl.Date, pl.Datetime("us", "UTC"), pl.Int64):
        with pytest.raises(disc.ColumnError, match=r"cannot bin 't'.*in training"):
            model.transform(times.cast(other_dtype))


@pytest.mark.parametrize(
    ("values", "dtype", "midpoint", "rounded"),
    [
        ([1.9, 3.0], pl.Float64, "2.45", "2"),
        ([1.9, 3.0], pl.Float32, "2.45", "2"),
        ([-100.1, 100.3], pl.Float64, "0.1", "0"),
        ([1.0, math.nextafter(1, 2)], pl.Float64, "1", "1"),
        ([-1.7e308, 1.7e308], pl.Float64, "0", "0"),
        ([1.23e-30, 1.37e-30], pl.Float64, "1.3e-30", "1.3e-30"),
        ([-4, -1], pl.Int8, "-3", "-3"),
        ([-128, 127], pl.Int8, "-1", "0"),
        ([2**64 - 900, 2**64 - 1], pl.UInt64, str(2**64 - 451), "18446744073709551000"),
        ([Decimal("1.01"), Decimal("1.14")], pl.Decimal(5, 2), "1.07", "1.10"),
        ([dt.date(2023, 12, 2), dt.date(2024, 3, 9)], pl.Date, "2024-01-20", "2024-01-01"),
        ([dt.time(9, 10), dt.time(10, 5)], pl.Time, "09:37:30", "10:00:00"),
        ([dt.timedelta(hours=20), dt.timedelta(hours=45)], pl.Duration, "1d 8h 30m", "1d"),
        (
            [dt.datetime(2024, 3, 20), dt.datetime(2024, 4, 3)],
            pl.Datetime("ns", "Europe/Paris"),
            "2024-03-27 01:00:00+01:00",
            "2024-04-01 00:00:00+02:00",
        ),
    ],
)
@pytest.mark.parametrize("method", [disc.EqualFrequency(2), disc.EqualWidth(2), disc.KMeans(2)])
def test_cut_is_the_midpoint_or_its_rounded_value(method, values, dtype, midpoint, rounded):
    frame = pl.DataFrame({"x": pl.Series(values, dtype=dtype)})
    cases = [(False, midpoint)]
    # EqualWidth rounds only while the widths stay equal: see test_round_cuts_keeps_widths_equal.
    if not method.is_equal_width:
        cases.append((True, rounded))
    for round_cuts, cut in cases:
        options = {"columns": "x", "encode": "label", "round_cuts": round_cuts}
        labels = disc.augment(frame, methods=method, **options)[:, -1]
        assert labels.to_list() == [f"(-inf, {cut}]", f"({cut}, inf)"]


def test_equal_width_is_scale_invariant_when_an_extreme_has_a_short_repr():
    frame = pl.DataFrame({"x": range(85)}) * 1.0
    bins = pl.col("x").disc.equal_width(4)
    assert (frame * 2.0**-300).select(bins).equals(frame.select(bins))


def test_negative_zero_cut_equals_zero():
    frame = pl.DataFrame({"x": [-0.0, 0.0, 1e-320]})
    assert disc.augment(frame, methods=disc.Fixed([-0.0]))[:, -1].to_list() == [0, 0, 1]


def test_piecewise_keeps_the_precision_of_large_integers():
    frame = pl.DataFrame({"x": [2**60 + step for step in range(5)]})
    ramps = disc.augment(frame, methods=disc.EqualWidth(2), encode="piecewise")
    assert ramps["x_equal_width_ramp1"].to_list() == [0, 0, 0, 0.5, 1]
