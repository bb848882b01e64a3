import math
from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal

import polars_disc as disc
from tests.support import frames_with_missing_values

MEDIAN_SPLIT = disc.EqualFrequency(2)


def make_frame(*values):
    return pl.DataFrame({"x": values})


def compute_psi(training_fractions, new_fractions):
    return sum(
        (actual - expected) * math.log(actual / expected)
        for expected, actual in zip(training_fractions, new_fractions, strict=True)
    )


def test_drift_matches_expected_psi():
    result = disc.fit(make_frame(1, 2, 3, 4), methods=MEDIAN_SPLIT).drift(make_frame(1, 3, 3, 9))
    assert result.to_dicts() == [
        {
            "column": "x",
            "method": "equal_frequency",
            "bins": 2,
            "rows": 4,
            "psi": pytest.approx(compute_psi([0.5, 0.5], [0.25, 0.75])),
            "missing_trained": 0,
            "missing_now": 0,
        }
    ]


@pytest.mark.parametrize("missing", ["null", "bin"])
@pytest.mark.parametrize("missing_value", [None, math.nan])
def test_drift_counts_null_and_nan_as_missing(missing, missing_value):
    train = [1.0, 2.0, 3.0, 4.0] * 2
    model = disc.fit(make_frame(*train), methods=MEDIAN_SPLIT, missing=missing)
    result = model.drift(make_frame(*train, *[missing_value] * 8))
    assert result["psi"].item() == pytest.approx(compute_psi([0.5, 0.5, 1e-4], [0.25, 0.25, 0.5]))
    assert result["missing_now"].item() == 0.5


def test_drift_counts_special_codes_as_bins():
    model = disc.fit(make_frame(1, 2, 3, 4, -9), methods=MEDIAN_SPLIT, special=-9)
    expected = compute_psi([0.4, 0.4, 0.2], [0.25, 0.25, 0.5])
    assert model.drift(make_frame(1, 4, -9, -9))["psi"].item() == pytest.approx(expected)


@given(frames_with_missing_values())
def test_drift_of_training_rows_is_zero(frame):
    options = {
        "columns": "x",
        "by": "g",
        "weights": "w",
        "weight_type": "frequency",
        "methods": ["dmiat", "mdlp", MEDIAN_SPLIT],
    }
    result = disc.fit(frame, "y", **options).drift(frame.drop("y"), weights="w")
    assert result["psi"].to_list() == [0 if row_count else None for row_count in result["rows"]]
    assert result["rows"][-1] == frame["w"].sum()


def test_drift_of_dmiat_uses_cuts_of_all_rules(frame):
    model = disc.fit(frame, "kind", methods="dmiat", columns="size")
    new_rows = frame.with_columns(pl.col("size") * 1.1)
    counts = np.bincount(np.searchsorted(model.cuts("size"), new_rows["size"]))
    expected = compute_psi(model.table()["share"], counts / counts.sum())
    assert model.drift(new_rows)["psi"].item() == pytest.approx(expected)


def test_drift_compares_each_group_and_all_rows_separately():
    train = pl.DataFrame({"g": [*"aaaabbbb"], "x": [1, 2, 3, 4, 100, 200, 300, 400]})
    new_rows = pl.DataFrame({"g": [*"aaaac"], "x": [1, 3, 3, 3, 500]})
    result = disc.fit(train, methods=MEDIAN_SPLIT, by="g").drift(new_rows)
    assert result.select("group", "rows", "psi").rows() == [
        ({"g": "a"}, 4, pytest.approx(compute_psi([0.5, 0.5], [0.25, 0.75]))),
        ({"g": "b"}, 0, None),
        (None, 5, pytest.approx(compute_psi([0.5, 0.5], [0.8, 0.2]))),
    ]


def test_drift_of_column_without_cuts_uses_missing_values_and_allows_absence():
    model = disc.fit(make_frame(7, 7, 7, None))
    assert model.drift(make_frame(7, None))["psi"].item() == pytest.approx(
        compute_psi([0.75, 0.25], [0.5] * 2)
    )
    assert model.drift(pl.DataFrame({"other": [1]})).select("rows", "psi").row(0) == (0, None)


@pytest.mark.parametrize(
    ("constant", "other_value"),
    [
        (0, 1),
        (0, -1),
        (0, 0.5),
        (0.1, math.nextafter(0.1, 1)),
        (2**100, 2**100 + 1),
        (date(2026, 1, 1), date(2026, 1, 2)),
    ],
)
@pytest.mark.parametrize("changed_count", [0, 25, 100])
def test_drift_counts_values_that_differ_from_training_constant(
    constant, other_value, changed_count
):
    model = disc.fit(make_frame(*[constant] * 100), methods=MEDIAN_SPLIT, columns="x")
    values = [constant] * (100 - changed_count) + [other_value] * changed_count
    fractions = np.maximum([1 - changed_count / 100, changed_count / 100], 1e-4)
    result = model.drift(pl.DataFrame({"x": values}, strict=False))
    assert result["psi"].item() == pytest.approx(compute_psi([1, 1e-4], fractions))


@pytest.mark.parametrize(("constant", "other_value"), [("a", "z"), (False, True), (0, 1)])
@pytest.mark.parametrize("method", ["frequent_levels", "merge_levels"])
def test_drift_counts_levels_that_differ_from_training_constant(constant, other_value, method):
    train = pl.DataFrame({"x": [constant] * 100, "y": [0, 1] * 50})
    model = disc.fit(train, "y", methods=method, columns="x")
    assert model.levels("x") == []
    assert model.drift(train)["psi"].item() == 0
    result = model.drift(make_frame(*[constant] * 3, other_value))
    assert result["psi"].item() == pytest.approx(compute_psi([1, 1e-4], [0.75, 0.25]))


def test_drift_of_constant_ignores_float_width_infinities_and_special_codes():
    train = make_frame(0.1, 0.1, math.inf, -9.0, None)
    model = disc.fit(train, methods=MEDIAN_SPLIT, special=-9)
    assert model.drift(train.cast(pl.Float32))["psi"].item() == 0


def test_drift_compares_each_group_with_its_constant():
    train = pl.DataFrame({"g": [*"aabbcc"], "x": [1, 1, 2, 2, 1, 2]})
    new_rows = pl.DataFrame({"g": [*"aabbcc"], "x": [1, 1, 2, 1, 1, 2], "w": [1, 1, 3, 1, 1, 1]})
    result = disc.fit(train, methods=MEDIAN_SPLIT, by="g").drift(new_rows, weights="w")
    expected = [0, compute_psi([1, 1e-4], [0.75, 0.25]), 0, 0]
    assert result["psi"].to_list() == pytest.approx(expected)


def test_drift_of_empty_frame_has_null_psi(frame):
    model = disc.fit(frame, "kind")
    result = model.drift(frame.clear())
    assert result.schema == model.drift(frame).schema
    assert result["psi"].to_list() == [None] * 6


def test_drift_scans_input_once(frame):
    scans = []

    def read_batches(columns, *_):
        scans.append(columns)
        yield from frame.select(columns or pl.all()).iter_slices(70)

    model = disc.fit(frame.head(200), "kind", by="region")
    result = model.drift(register_io_source(read_batches, schema=frame.schema))
    assert len(scans) == 1
    assert_frame_equal(result, model.drift(frame.to_arrow()))


@pytest.mark.parametrize(
    ("new_rows", "weights", "message"),
    [
        ({"y": [1]}, None, "there is no column 'x'"),
        ({"x": ["1"]}, None, "cannot bin 'x': it is String"),
        ({"x": [1]}, "w", "there is no weights column 'w'"),
        ({"x": [1, 2], "w": [1, -1]}, "w", "the weights 'w' are negative"),
        ({"x": [1, 2], "w": [1, None]}, "w", "the weights 'w' are negative, null"),
    ],
)
def test_drift_rejects_invalid_frame_or_weights(new_rows, weights, message):
    with pytest.raises(disc.DiscError, match=message):
        disc.fit(make_frame(1, 2, 3, 4), methods=MEDIAN_SPLIT).drift(
            pl.DataFrame(new_rows), weights=weights
        )


def test_drift_reports_fraction_of_unseen_group_keys():
    train = pl.DataFrame({"g": ["A", "A", None], "k": 1, "x": [1, 2, 3]})
    new_rows = pl.DataFrame(
        {"g": ["A", "a", None, "A"], "k": [1.0, 1, 1, 2], "x": 1, "w": [1, 5, 1, 1]}
    )
    model = disc.fit(train, methods=MEDIAN_SPLIT, by=["g", "k"])
    assert new_rows.select(model.is_unseen(new_rows.schema))["unseen"].to_list() == [
        False,
        True,
        False,
        True,
    ]
    assert model.drift(new_rows)["unseen"].to_list() == [None, None, 0.5]
    assert model.drift(new_rows, weights="w")["unseen"][-1] == 0.75
    assert model.drift(new_rows.clear())["unseen"][-1] is None
    assert new_rows.filter(disc.fit(train).is_unseen()).is_empty()
