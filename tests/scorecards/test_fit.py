"""`scorecard` against known values, scikit-learn's regression and properties of the optimum."""

import datetime as dt
import math

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression

import polars_disc as disc
from tests.scorecards.conftest import make_loans

# The odds against the event are 40 to 10 at x = 1, and 20 to 30 at x = 2.
CONTINGENCY_TABLE = pl.DataFrame({"x": [1, 1, 2, 2], "bad": [1, 0, 1, 0], "n": [10, 40, 30, 20]})


def fit_on_counts(frame, **options):
    return disc.scorecard(frame, "bad", weights="n", weight_type="frequency", **options)


def fit_on_loans(frame, **options):
    return disc.scorecard(frame, "status", event="bad", **options)


def get_coefficients(scorecard):
    return scorecard.summary().filter(pl.col("left_out").is_null())["coefficient"].to_numpy()


def get_exclusion_reasons(scorecard):
    return dict(scorecard.summary()["column", "left_out"].iter_rows())


def compute_woe_matrix(model, frame):
    inputs = frame.select(model.schema.names())
    return model.transform(inputs, encode="woe")[:, inputs.width :].to_numpy()


def test_scorecard_gives_expected_points():
    table = fit_on_counts(CONTINGENCY_TABLE).table()
    assert table["label", "count", "rate", "points"].rows() == [
        ("(-inf, 1]", 50, 0.2, 527),
        ("(1, inf)", 50, 0.6, 475),
        ("missing", 0, None, 499),  # Neutral: the odds of all rows, 60 to 40.
    ]


@pytest.mark.parametrize(("points", "odds", "pdo"), [(600, 50, 20), (0, 1, 100), (-50, 0.25, 7.5)])
def test_scores_and_probabilities_follow_the_scale(points, odds, pdo):
    scorecard = fit_on_counts(CONTINGENCY_TABLE, points=points, odds=odds, pdo=pdo)
    scored = scorecard.transform(CONTINGENCY_TABLE[::2])
    expected_scores = [
        round(points + pdo * math.log2(bin_odds / odds)) for bin_odds in (40 / 10, 20 / 30)
    ]
    assert scored["score"].to_list() == expected_scores
    odds_against_event = odds * 2 ** ((np.array(expected_scores) - points) / pdo)
    np.testing.assert_allclose(scored["probability"], 1 / (1 + odds_against_event))


@pytest.mark.parametrize(("row_count", "weights"), [(3000, None), (3000, "noise"), (80_000, None)])
def test_coefficients_match_scikit_learn(row_count, weights):
    loans = make_loans(row_count)
    scorecard = fit_on_loans(loans, weights=weights, pdo=10_000)
    woe_matrix = compute_woe_matrix(scorecard.bins, loans)
    sample_weight = None if weights is None else loans[weights].to_numpy()
    reference_model = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-10)
    reference_model.fit(woe_matrix, loans["status"] == "bad", sample_weight)
    assert len(scorecard.schema) == 4
    np.testing.assert_allclose(get_coefficients(scorecard), reference_model.coef_[0], atol=1e-5)
    expected = reference_model.predict_proba(woe_matrix)[:, 1]
    np.testing.assert_allclose(scorecard.transform(loans)["probability"], expected, atol=1e-4)


def test_scorecard_excludes_column_whose_unconstrained_coefficient_is_negative():
    rng = np.random.default_rng(0)
    signal, nuisance = rng.normal(size=(2, 4000))
    is_bad = rng.logistic(size=4000) < 3 * signal
    frame = pl.DataFrame({"a": signal + nuisance, "b": nuisance + 0.2 * signal, "bad": is_bad})
    model = disc.fit(frame, "bad", methods=disc.EqualFrequency(6))
    unconstrained = LogisticRegression(alpha=0).fit(compute_woe_matrix(model, frame), is_bad)
    assert unconstrained.coef_[0, 1] < 0

    scorecard = disc.scorecard(frame, "bad", bins=model)
    assert scorecard.summary()["column", "coefficient", "note"].row(1) == ("b", 0.0, None)
    expected_reasons = {"a": None, "b": "it adds nothing to the other columns"}
    assert get_exclusion_reasons(scorecard) == expected_reasons
    assert get_coefficients(scorecard) == pytest.approx([1])


def test_points_decrease_with_the_event_rate(scorecard):
    for column_table in scorecard.table().drop_nulls("rate").partition_by("column"):
        assert column_table.sort("rate")["points"].is_sorted(descending=True)


@pytest.mark.parametrize("copy_count", [1, 3])
def test_separable_and_duplicated_columns_give_finite_reproducible_points(copy_count):
    x = np.arange(400)
    frame = pl.DataFrame({f"x{index}": x for index in range(copy_count)}).with_columns(bad=x >= 300)
    scorecard = disc.scorecard(frame, "bad")
    scored = scorecard.transform(frame)
    assert scorecard.evaluate()["auc"].item() == 1
    assert 0 < scored["probability"].min() < 0.01
    assert scored["score"].is_between(0, 1200).all()
    assert_frame_equal(scorecard.table(), disc.scorecard(frame.reverse(), "bad").table())
    assert "may be a leak" in scorecard.summary()["note"][0]
    assert "Possible leak: x0" in str(scorecard)


def test_duplicating_a_column_changes_scores_only_by_rounding(loans):
    expected = fit_on_loans(loans).transform(loans)["score"]
    frame = loans.with_columns(copy="income")
    scores = fit_on_loans(frame).transform(frame)["score"]
    assert (scores - expected).abs().max() <= 4


def test_scorecard_converges_with_huge_frequency_weights_on_duplicated_columns():
    frame = CONTINGENCY_TABLE.with_columns(pl.col("n") * 10**12, copy="x")
    scores = fit_on_counts(frame).transform(frame)["score"]
    assert scores[::2].to_list() == pytest.approx([527, 475], abs=1)


def test_bin_with_one_class_gets_a_probability_above_zero():
    frame = CONTINGENCY_TABLE.with_columns(n=pl.Series([0, 50, 30, 20]))
    probabilities = fit_on_counts(frame).transform(frame)["probability"]
    assert 1 / 500 < probabilities[0] < 1 / 50
    assert probabilities[2] == pytest.approx(0.6, abs=0.02)


def test_summary_gives_the_exclusion_reason_of_each_column(loans):
    frame = loans.with_columns(
        id=pl.int_range(pl.len()).cast(pl.String), constant=1, day=dt.date(2024, 1, 1)
    )
    reasons = get_exclusion_reasons(fit_on_loans(frame, min_iv=0.3))
    assert reasons["income"] is None
    assert reasons["owns"] == "its information value is under 0.3"
    assert "column of IDs" in reasons["id"]
    assert "one bin" in reasons["constant"]
    assert "name it in columns" in reasons["day"]
    assert set(reasons) == set(frame.columns) - {"status"}


def test_scorecard_excludes_column_whose_points_span_at_most_one(loans):
    model = disc.fit(loans, methods=disc.EqualFrequency(2), columns=["income", "noise"])
    scorecard = fit_on_loans(loans, pdo=1, min_iv=0, bins=model)
    assert list(scorecard.schema) == ["income"]


def test_scan_and_arrow_table_give_the_same_scorecard_as_a_dataframe(loans, scorecard, tmp_path):
    loans.write_parquet(tmp_path / "loans.parquet", row_group_size=700)
    for frame in (pl.scan_parquet(tmp_path / "loans.parquet"), loans.to_arrow()):
        result = fit_on_loans(frame, special={"age": -999})
        assert_frame_equal(result.table(), scorecard.table())
        assert_frame_equal(result.evaluate(), scorecard.evaluate())


def test_frequency_weights_equal_repeated_rows(loans):
    weighted = loans.with_columns(n=pl.int_range(pl.len()) % 3)
    scorecard = fit_on_loans(weighted, weights="n", weight_type="frequency")
    expected = fit_on_loans(loans[np.arange(len(loans)).repeat(weighted["n"])])
    assert_frame_equal(scorecard.table(), expected.table())
    assert_frame_equal(scorecard.bands(), expected.bands())


def test_rescaling_sampling_weights_changes_only_the_counts(loans):
    small = fit_on_loans(loans.with_columns(pl.col("noise") * 1e-9), weights="noise")
    large = fit_on_loans(loans.with_columns(pl.col("noise") * 1e3), weights="noise")
    assert_frame_equal(small.table().with_columns(pl.col("count") * 1e12), large.table())
    assert large.evaluate()["rows"].item() == pytest.approx(loans["noise"].sum() * 1e3)


def test_scorecard_ignores_null_target_rows(loans, holdout):
    model = disc.fit(loans, "status", methods=["optimal", "merge_levels"])
    with_unlabeled = pl.concat([loans, holdout.with_columns(status=None)])
    scorecard = fit_on_loans(with_unlabeled, bins=model)
    expected = fit_on_loans(loans, bins=model)
    assert scorecard.table()["points"].equals(expected.table()["points"])
    assert_frame_equal(scorecard.evaluate(), expected.evaluate())


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["good", "bad"])])
def test_categorical_target_gives_the_same_points_as_string_target(loans, dtype):
    table = fit_on_loans(loans.cast({"status": dtype})).table()
    assert_frame_equal(table, fit_on_loans(loans).table())


@pytest.mark.parametrize("dtype", [pl.Boolean, pl.UInt8, pl.Float32, pl.Decimal(3, 1)])
def test_zero_one_target_gives_the_same_points_without_event(loans, dtype):
    frame = loans.with_columns((pl.col("status") == "bad").cast(pl.Int8).cast(dtype))
    assert_frame_equal(disc.scorecard(frame, "status").table(), fit_on_loans(loans).table())


@pytest.mark.parametrize(("event", "non_event"), [("bad", "good"), (2, 1)])
def test_scorecard_requires_event_when_the_labels_are_ambiguous(event, non_event):
    labels = [non_event if x < 300 and x % 9 > 0 else event for x in range(400)]
    frame = pl.DataFrame({"x": range(400), "y": labels})
    with pytest.raises(disc.OptionError, match="name it with event="):
        disc.scorecard(frame, "y")
    scores = disc.scorecard(frame, "y", event=event).transform(frame)["score"]
    assert scores[0] > scores[-1]


def test_bins_model_keeps_its_cuts_and_event_and_is_recounted(loans, holdout):
    model = disc.fit(holdout, "status", event="bad", methods=["optimal", "merge_levels"])
    scorecard = disc.scorecard(loans, "status", bins=model, columns=cs.numeric())
    assert set(scorecard.schema) == {"income", "age"}
    assert scorecard.bins.cuts("income") == model.cuts("income")
    missing_rows = loans.filter(pl.col("income").is_null())
    expected = (len(missing_rows), (missing_rows["status"] == "bad").mean())
    missing_bin = scorecard.table().filter(column="income", label="missing")
    assert missing_bin["count", "rate"].row(0) == expected


def test_bins_model_may_be_unsupervised_and_have_over_256_bins(loans):
    model = disc.fit(loans, methods=disc.EqualWidth(300), columns="income")
    scorecard = fit_on_loans(loans, bins=model)
    assert len(scorecard.table()) == 301
    assert_frame_equal(scorecard.evaluate(), scorecard.evaluate(loans))


def test_refit_on_the_bins_of_a_scorecard_reproduces_it(loans, scorecard):
    refitted = disc.scorecard(loans, "status", bins=scorecard.bins)
    assert_frame_equal(refitted.table(), scorecard.table())


@pytest.mark.parametrize(
    ("target", "options", "error", "message"),
    [
        ("job", {"event": "cook"}, disc.DataError, "two classes, and 'job' has 4"),
        ("noise", {}, disc.DataError, "two classes, and 'noise' is continuous"),
        ("constant", {"event": 1}, disc.DataError, "two classes, and 'constant' has 1"),
        ("state", {}, disc.ColumnError, "did you mean 'status'"),
        (None, {}, disc.OptionError, "target must be"),
        ("status", {"event": "ugly"}, disc.OptionError, "choose 'bad' or 'good'"),
        (
            "status",
            {"columns": "noise", "event": "bad"},
            disc.DataError,
            "no column qualifies.*'noise'",
        ),
        (
            "status",
            {"columns": [], "event": "bad"},
            disc.DataError,
            "no column qualifies.*there is none",
        ),
        ("status", {"min_iv": -1}, disc.OptionError, "min_iv must be"),
        ("status", {"pdo": 0}, disc.OptionError, "pdo must be"),
        ("status", {"odds": 0}, disc.OptionError, "odds must be"),
        ("status", {"points": math.nan}, disc.OptionError, "points must be"),
        ("status", {"bins": 5}, disc.OptionError, "bins must be a Model"),
        ("status", {"weights": "income"}, disc.DataError, "weights 'income' are negative"),
    ],
)
def test_scorecard_rejects_invalid_arguments(loans, target, options, error, message):
    with pytest.raises(error, match=message):
        disc.scorecard(loans.with_columns(constant=1), target, **options)


def test_scorecard_rejects_empty_frame(loans):
    with pytest.raises(disc.DataError, match="two classes"):
        fit_on_loans(loans.clear())


@pytest.mark.parametrize(
    ("fit_options", "scorecard_options", "message"),
    [
        ({}, {}, "one set of bins for each column"),
        ({"methods": ["optimal", "mdlp"]}, {}, "one set of bins for each column"),
        ({"methods": "optimal", "by": "job"}, {}, "fitted with by="),
        ({"methods": "optimal"}, {"special": -999}, "its own special codes"),
        ({"methods": "optimal"}, {"weights": "noise"}, "'noise': it is the weights"),
    ],
)
def test_scorecard_rejects_unsuitable_bins_model(loans, fit_options, scorecard_options, message):
    model = disc.fit(loans, "status", event="bad", **fit_options)
    with pytest.raises(disc.DiscError, match=message):
        disc.scorecard(loans, "status", bins=model, **scorecard_options)


def test_exclusion_reason_omits_the_hint_about_method_options():
    row_index = pl.int_range(400)
    frame = pl.select(x=row_index, noise=row_index % 2, y=(row_index // 2) % 10 < row_index // 50)
    reasons = dict(disc.scorecard(frame, "y").summary().select("column", "left_out").rows())
    assert reasons["noise"] == "it has one bin: its association with the target is not significant"
