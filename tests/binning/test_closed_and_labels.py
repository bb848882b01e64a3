"""Left-closed bins, ranges and labels, and agreement with other libraries."""

import datetime as dt
import math
from decimal import Decimal

import jenkspy
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import polars_disc as disc
from polars_disc._cli.commands import main
from polars_disc._columns.dtypes import DtypeConverter
from polars_disc._columns.temporal_format import NANOSECONDS_PER_DAY
from tests.support import build_expression, fit_cuts, frames_with_missing_values

X = pl.col("x").disc
METHODS = [disc.KMeans(3), disc.DMIAT(alpha=None), disc.CAIM(), disc.Quantiles([0.3, 0.7])]


def evaluate_on_values(values, expression, dtype=None):
    column = pl.Series("x", values)
    if dtype is not None:
        column = column.cast(dtype)
    return column.to_frame().select(expression)["x"]


@given(
    frames_with_missing_values(),
    st.sampled_from(METHODS),
    st.sampled_from([None, "g"]),
    st.sampled_from([None, 8]),
)
def test_fitted_bins_have_the_same_rows_for_either_closed_side(frame, method, by, max_candidates):
    options = {"methods": method, "columns": "x", "by": by, "max_candidates": max_candidates}
    right_closed = disc.fit(frame, "y", closed="right", **options)
    left_closed = disc.fit(frame, "y", closed="left", **options)
    assert left_closed.transform(frame).equals(right_closed.transform(frame))
    assert left_closed.table()["count"].equals(right_closed.table()["count"])


@given(
    frames_with_missing_values(),
    st.sampled_from([disc.KMeans(3), disc.EqualWidth(4), disc.CAIM()]),
    st.booleans(),
    st.sampled_from([None, 8]),
)
def test_left_closed_bins_match_their_bounds(frame, method, round_cuts, max_candidates):
    options = {"closed": "left", "round_cuts": round_cuts}
    model = disc.fit(
        frame, "y", methods=method, columns="x", max_candidates=max_candidates, **options
    )
    table = model.table().drop_nulls("bin")
    cuts = table["upper"].drop_nulls().to_physical().to_list()
    expected = []
    for value in frame["x"].to_physical():
        is_missing = value is None or math.isnan(value)
        expected.append(None if is_missing else sum(value >= cut for cut in cuts))

    assert table["count"].to_list() == [expected.count(index) for index in range(len(cuts) + 1)]
    if cuts:
        assert model.transform(frame)[:, -1].to_list() == expected
    if max_candidates is None:
        assert frame.select(build_expression(method, **options))["x"].to_list() == expected


@pytest.mark.parametrize(
    "trained_dtype", [pl.Int8, pl.Float32, pl.Float64, pl.Decimal(5, 1)], ids=str
)
@pytest.mark.parametrize("new_dtype", [pl.Float32, pl.Float64, pl.Decimal(9, 3), pl.UInt8], ids=str)
def test_transform_applies_left_closed_cuts_to_another_dtype(trained_dtype, new_dtype):
    frame = pl.DataFrame({"x": [1, 70]}).cast(trained_dtype)
    cuts = [18, 65] if trained_dtype == pl.Int8 else [17.7, 65]
    model = disc.fit(frame, methods=disc.Fixed(cuts), closed="left")
    new = pl.DataFrame({"x": [17.0, 17.699, 17.7, 18.0, 64.999, 65.0]}).cast(new_dtype)
    expected = [sum(float(f"{value:.3f}") >= cut for cut in cuts) for value in new["x"]]
    assert model.transform(new)["x_fixed"].to_list() == expected


def test_left_closed_labels_and_rules_include_the_lower_bound():
    frame = pl.DataFrame({"x": [17.0, 18.0, 65.0]})
    model = disc.fit(frame, methods=disc.Fixed([18, 65]), closed="left", encode="label")
    labels = ["(-inf, 18)", "[18, 65)", "[65, inf)"]
    assert model.table()["label"].to_list() == model.transform(frame)["x_fixed"].to_list() == labels
    ages = pl.DataFrame({"age": range(40), "ill": [age >= 30 for age in range(40)]})
    rules = disc.fit(ages, "ill", closed="left").rules()["rule"].to_list()
    assert "age >= 30" in rules
    with pytest.raises(disc.ColumnError, match="has no value below it"):
        evaluate_on_values([1], X.fixed([0], closed="left"), pl.UInt8)


@pytest.mark.parametrize(
    ("cuts", "closed", "ranges"),
    [
        ([0, 1, 4], "right", ["≤ 0", "1", "2–4", "≥ 5"]),
        ([18, 65], "left", ["≤ 17", "18–64", "≥ 65"]),
        ([-6, -2], "right", ["≤ -6", "-5 – -2", "≥ -1"]),
        ([2.45, 4.75], "right", ["≤ 2.45", "2.45–4.75", "> 4.75"]),
        ([2.45, 4.75], "left", ["< 2.45", "2.45–4.75", "≥ 4.75"]),
        ([Decimal("1.50")], "right", ["≤ 1.50", "> 1.50"]),
        (
            [dt.date(2024, 1, 1), dt.date(2024, 3, 1)],
            "left",
            ["≤ 2023-12-31", "2024-01-01 – 2024-02-29", "≥ 2024-03-01"],
        ),
    ],
)
def test_range_encoding_formats_bounds_by_dtype(cuts, closed, ranges):
    options = {"closed": closed, "encode": "range"}
    result = evaluate_on_values(cuts, X.fixed(cuts, **options))
    assert result.dtype == pl.Enum(ranges)
    assert result.to_list() == (ranges[1:] if closed == "left" else ranges[:-1])
    augmented = disc.augment(pl.DataFrame({"x": cuts}), methods={"x": disc.Fixed(cuts)}, **options)
    assert augmented["x_fixed"].equals(result, check_dtypes=True)


def test_grouped_ranges_are_strings_and_custom_labels_are_an_enum():
    frame = pl.DataFrame({"x": [1, 2, 3, 9, 9, None, -1], "g": [*"aaabbbb"]})
    options = {"by": "g", "special": -1, "missing": "bin"}
    ranges = ["≤ 1", "2", "≥ 3", "all", "all", "missing", "special -1"]
    augmented = disc.augment(frame, methods=disc.KMeans(3), encode="range", **options)["x_kmeans"]
    for result in augmented, frame.select(X.kmeans_bins(3, encode="range", **options))["x"]:
        assert (result.dtype, result.to_list()) == (pl.String, ranges)
    labeled_bins = X.kmeans_bins(3, labels=["S", "M", "L"], special=-1, missing="bin").over("g")
    result = frame.lazy().select(labeled_bins)
    assert result.collect_schema()["x"] == pl.Enum(["S", "M", "L", "special -1", "missing"])
    assert result.collect()["x"].to_list() == [*"SMLSS", "missing", "special -1"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": ["a", "b"]}, "gives 3 bins, and labels has only 2"),
        ({"labels": "abc"}, "labels has only 1"),
        ({"labels": [1, 2, 3]}, "distinct strings"),
        ({"labels": [*"abc"], "encode": "center"}, "left out with labels"),
        ({"labels": ["a", "b", "missing"], "missing": "bin"}, "different from"),
        ({"closed": "both"}, "one of 'right', 'left'"),
    ],
)
def test_fixed_rejects_invalid_options(options, message):
    with pytest.raises(disc.OptionError, match=message):
        evaluate_on_values([1, 2, 3], X.fixed([1, 2], **options))


@given(
    st.sampled_from(["ms", "us", "ns"]),
    st.sampled_from(["UTC", "Europe/Amsterdam", "America/St_Johns"]),
    st.lists(
        st.builds(
            lambda number, zero_count: number // 10**zero_count * 10**zero_count,
            st.integers(-(10**15), 10**15),
            st.integers(0, 12),
        )
    ),
)
def test_format_values_matches_polars_for_temporal_dtypes(unit, zone, numbers):
    for dtype, polars_format, values in (
        (pl.Datetime(unit), "%F %T%.f", numbers),
        (pl.Datetime(unit, zone), "%F %T%.f%:z", numbers),
        (pl.Duration(unit), "polars", numbers),
        (pl.Time(), "%T%.f", [number % NANOSECONDS_PER_DAY for number in numbers]),
        (pl.Date(), "%F", [number // 10**8 for number in numbers] + [10_957, 376_200]),
    ):
        converter = DtypeConverter.from_dtype(dtype)
        expected = converter.to_logical_series(values).dt.to_string(polars_format).to_list()
        assert converter.format_values(values) == expected


@pytest.mark.parametrize("closed", ["right", "left"])
@pytest.mark.parametrize("maximum", [1000, 1000.0, 997.3])
def test_round_cuts_keeps_widths_equal(maximum, closed):
    x = pl.Series([0, 10, 310, 640, maximum], strict=False)
    assert fit_cuts(disc.EqualWidth(4), x, round_cuts=True, closed=closed) == [250, 500, 750]


def test_cli_accepts_closed_and_range_encoding(tmp_path):
    input_path = tmp_path / "rows.parquet"
    output_path = tmp_path / "out.parquet"
    pl.DataFrame({"x": [17, 18]}).write_parquet(input_path)
    flags = ["--closed", "left", "--encode", "range", "-m", "fixed:cuts=[-inf,18,inf]"]
    assert main(["augment", str(input_path), str(output_path), *flags]) == 0
    assert pl.read_parquet(output_path)["x_fixed"].to_list() == ["≤ 17", "≥ 18"]


def test_fit_and_cli_suggest_kmeans_for_jenks(tmp_path, capsys):
    frame = pl.DataFrame({"x": [17, 18]})
    input_path = tmp_path / "rows.parquet"
    frame.write_parquet(input_path)
    assert main(["fit", str(input_path), "--model", str(tmp_path / "m.json"), "-m", "jenks"]) != 0
    assert "use kmeans" in capsys.readouterr().err
    with pytest.raises(disc.OptionError, match="use kmeans"):
        disc.fit(frame, methods="jenks")


CONTINUOUS_VALUES = np.random.default_rng(0).lognormal(size=200).tolist()
INTEGERS = list(range(-3, 100))
EDGES = [-math.inf, 0, 5, math.inf]
LABELS = ["low", "mid", "high"]


@pytest.mark.parametrize(
    "x",
    [CONTINUOUS_VALUES, INTEGERS, list(map(float, INTEGERS))],
    ids=["continuous", "int", "float"],
)
@pytest.mark.parametrize(
    ("reference", "expression"),
    [
        (lambda x: pd.cut(x, EDGES, labels=False), X.fixed(EDGES)),
        (
            lambda x: pd.cut(x, EDGES, right=False, labels=LABELS),
            X.fixed(EDGES, closed="left", labels=LABELS),
        ),
        (lambda x: pd.cut(x, 4, labels=False), X.equal_width(4)),
        (lambda x: pd.cut(x, 4, labels=False, right=False), X.equal_width(4, closed="left")),
        (
            lambda x: evaluate_on_values(x, pl.col("x").bin_intervals([0, 5], labels=LABELS)),
            X.fixed([0, 5], closed="left", labels=LABELS),
        ),
    ],
)
def test_fixed_and_equal_width_bins_match_pandas_and_polars(x, reference, expression):
    assert evaluate_on_values(x, expression).to_list() == list(reference(x))


@pytest.mark.parametrize(
    ("reference", "expression"),
    [
        (lambda x: pd.qcut(x, 4, labels=False), X.equal_frequency(4)),
        (lambda x: pd.qcut(x, [0, 0.3, 0.7, 1], labels=False), X.quantiles([0.3, 0.7])),
        (
            lambda x: evaluate_on_values(
                x, pl.col("x").bin_quantiles([0.3, 0.7], labels=False, right_closed=True)
            ),
            X.quantiles([0.3, 0.7]),
        ),
        (
            lambda x: evaluate_on_values(x, pl.col("x").bin_ranks(4, labels=False)),
            X.equal_frequency(4),
        ),
    ],
)
def test_quantile_bins_match_pandas_and_polars(reference, expression):
    expected = list(reference(CONTINUOUS_VALUES))
    assert evaluate_on_values(CONTINUOUS_VALUES, expression).to_list() == expected


def test_kmeans_bins_match_jenks_natural_breaks():
    breaks = jenkspy.jenks_breaks(CONTINUOUS_VALUES, 5)
    expected = np.searchsorted(breaks[1:-1], CONTINUOUS_VALUES).tolist()
    assert evaluate_on_values(CONTINUOUS_VALUES, X.kmeans_bins(5)).to_list() == expected
