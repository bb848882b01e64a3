"""Small inputs that other binning tools get wrong."""

import datetime as dt
import math

import polars as pl
import pytest

import polars_disc as disc
from tests.support import fit_cuts

X = pl.col("x")
INF = math.inf
NAN = math.nan


def evaluate_expression(values, expression, dtype=None):
    return pl.DataFrame({"x": pl.Series(values, dtype=dtype)}).select(expression)["x"]


def fit_values(values, method, **options):
    return disc.fit(pl.DataFrame({"x": values}), methods=method, **options)


def transform_values(model, values, **options):
    return model.transform(pl.DataFrame({"x": values}), **options)[:, -1]


@pytest.mark.parametrize(
    ("values", "bin_count"),
    [([0] * 7 + [3, 8, 20], 4), ([2] * 3 + [9] * 5, 2), ([1, 2, 3] + [9] * 7, 4)],
)
def test_equal_frequency_keeps_bin_count_with_ties(values, bin_count):
    assert evaluate_expression(values, X.disc.equal_frequency(bin_count)).n_unique() == bin_count


def test_constant_column_gets_one_bin_and_no_output():
    frame = pl.DataFrame({"x": [7, 7, 7, 7]})
    assert evaluate_expression([7] * 4, X.disc.kmeans_bins(3)).to_list() == [0] * 4
    assert disc.augment(frame, methods=disc.KMeans(3)).equals(frame)
    assert disc.fit(frame).summary().rows() == [("x", "kmeans", 1, "the column is constant", 1)]


def test_summary_reports_too_few_unique_values():
    summary = fit_values([1, 1, 5, 5, 9, 9], disc.KMeans(5)).summary()
    assert summary.row(0)[2:4] == (3, "3 of 5 bins: there are too few distinct values")


def test_equal_frequency_ignores_nan():
    values = [10.0, 20.0, 30.0, 40.0, *[NAN] * 4]
    assert evaluate_expression(values, X.disc.equal_frequency(2)).to_list() == [
        0,
        0,
        1,
        1,
        *[None] * 4,
    ]


@pytest.mark.parametrize(("missing", "expected"), [("null", None), ("bin", 2)])
def test_transform_handles_nulls_absent_from_training(missing, expected):
    model = fit_values([1, 2, 3, 4], disc.EqualFrequency(2), missing=missing)
    assert transform_values(model, [1, None]).to_list() == [0, expected]
    assert transform_values(model, [None]).to_list() == [expected]


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Int32, pl.Null])
@pytest.mark.parametrize("values", [[None] * 3, []])
def test_kmeans_bins_preserves_empty_or_all_null_column(values, dtype):
    result = evaluate_expression(values, X.disc.kmeans_bins(2), dtype)
    assert (result.to_list(), result.dtype) == (values, pl.UInt32)


@pytest.mark.parametrize("expression", [X.disc.equal_width(2), X.disc.kmeans_bins(2)])
def test_infinities_fall_in_outer_bins(expression):
    assert evaluate_expression([-INF, 2.0, 4.0, 6.0, 8.0, INF], expression).to_list() == [
        0,
        0,
        0,
        1,
        1,
        1,
    ]


def test_transform_woe_equals_table_woe():
    events = [row < count for count in (2, 8, 18) for row in range(20)]
    frame = pl.DataFrame({"x": [1.0] * 20 + [2.0] * 20 + [NAN] * 20, "y": events})
    model = disc.fit(frame, "y", methods=disc.EqualFrequency(2), missing="bin", encode="woe")
    expected = [math.log(count / 28 / ((20 - count) / 32)) for count in (2, 8, 18)]
    assert model.table()["woe"].to_list() == pytest.approx(expected)
    assert transform_values(model, [1.0, 2.0, NAN]).to_list() == model.table()["woe"].to_list()


def test_fit_ignores_null_target_rows():
    frame = pl.DataFrame({"x": range(60), "y": [x % 7 == 0 or x > 40 for x in range(60)]})
    padded = pl.concat([frame, frame.with_columns(y=pl.lit(None, pl.Boolean)).head(25)])
    expected = disc.fit(frame, "y", methods="optimal").table()
    result = disc.fit(padded, "y", methods="optimal").table()
    assert expected.height > 1
    assert expected["upper", "share_true", "woe"].equals(result["upper", "share_true", "woe"])


def test_label_encoding_prints_exact_cuts():
    values = [1.0, 2.0004, 2.0004, 5.0]
    labels = transform_values(fit_values(values, disc.EqualFrequency(2), encode="label"), values)
    assert labels.to_list() == ["(-inf, 3.5002]"] * 3 + ["(3.5002, inf)"]


def test_label_encoding_sorts_in_bin_order():
    values = [1, 5, 9, 20, 100, 300]
    labels = transform_values(
        fit_values(values, disc.EqualFrequency(3), encode="label"), values[::-1]
    )
    assert labels.sort().to_list() == labels.reverse().to_list()
    assert labels.dtype == pl.Enum(["(-inf, 7]", "(7, 60]", "(60, inf)"])


def test_round_cuts_selects_round_number_in_gap():
    assert fit_cuts(disc.EqualFrequency(2), [13, 27, 41, 87], round_cuts=True) in ([30], [40])


def test_date_column_gets_date_cuts_and_labels():
    days = [dt.date(2024, month, 1) for month in (1, 3, 6, 12)]
    model = fit_values(days, disc.EqualFrequency(2), columns="x", encode="label")
    assert model.cuts("x") == [dt.date(2024, 4, 16)]
    assert transform_values(model, days)[0] == "(-inf, 2024-04-16]"


@pytest.mark.parametrize("method", [disc.EqualFrequency(2), disc.EqualWidth(2), disc.KMeans(2)])
def test_saved_model_separates_integers_beyond_float_precision(method, tmp_path):
    values = [2**60 + step for step in range(4)]
    fit_values(values, method).save(tmp_path / "model.json")
    assert transform_values(disc.load(tmp_path / "model.json"), values).to_list() == [0, 0, 1, 1]


@pytest.mark.parametrize("cut", [0.7, 0.1])
@pytest.mark.parametrize("training_dtype", [pl.Float32, pl.Float64])
@pytest.mark.parametrize("input_dtype", [pl.Float32, pl.Float64])
def test_value_equal_to_cut_stays_in_lower_bin_across_float_dtypes(
    cut, training_dtype, input_dtype
):
    model = fit_values(pl.Series([cut], dtype=training_dtype), disc.Fixed([cut]))
    assert transform_values(model, pl.Series([cut, cut + 1e-6], dtype=input_dtype)).to_list() == [
        0,
        1,
    ]
    assert evaluate_expression([cut], X.disc.fixed([cut]), input_dtype).to_list() == [0]


def test_loaded_model_applies_special_codes(tmp_path):
    values = [-9, 1, 2, 3, 4, -9]
    fit_values(values, disc.EqualFrequency(2), special=[-9]).save(tmp_path / "model.json")
    assert transform_values(disc.load(tmp_path / "model.json"), values).to_list() == [
        2,
        0,
        0,
        1,
        1,
        2,
    ]


def test_unseen_group_uses_global_cuts():
    frame = pl.DataFrame({"g": list("aaaabbbb"), "x": [1, 2, 3, 4, 100, 200, 300, 400]})
    model = disc.fit(frame, by="g", methods=disc.EqualFrequency(2))
    assert [model.cuts("x", group=key) for key in "abc"] == [[2], [250], [52]]
    result = model.transform(pl.DataFrame({"g": list("abcc"), "x": [3, 3, 52, 53]}))[:, -1]
    assert (result.to_list(), result.dtype) == ([1, 0, 0, 1], pl.UInt32)


@pytest.mark.parametrize("method", ["mdlp", "caim", "optimal"])
def test_fit_allows_single_class_bins_with_finite_woe(method):
    frame = pl.DataFrame({"x": [float(x) for x in range(40)]}).with_columns(y=X >= 20)
    model = disc.fit(frame, "y", methods=method)
    assert model.cuts("x") == [19.5]
    assert model.table()["woe"].to_list() == pytest.approx([-math.log(40), math.log(40)])


def test_transform_accepts_other_numeric_dtype_and_rejects_string():
    model = fit_values([1, 5, 9, 20], disc.EqualFrequency(2))
    assert transform_values(model, [6.9, 7.0, 7.1]).to_list() == [0, 0, 1]
    with pytest.raises(disc.ColumnError, match="cannot bin 'x': it is String"):
        transform_values(model, ["10", "9"])


def test_mdlp_rejects_continuous_target():
    frame = pl.DataFrame({"x": range(500), "y": [row / 7 for row in range(500)]})
    with pytest.raises(disc.OptionError, match=r"'y' is continuous; use optimal"):
        disc.fit(frame, "y", methods="mdlp")
    with pytest.raises(disc.OptionError, match=r"'y' is continuous; use optimal"):
        frame.select(X.disc.mdlp("y"))
