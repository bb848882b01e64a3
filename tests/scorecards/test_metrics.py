"""`evaluate`, `bands` and `drift` against scikit-learn and direct computations."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import brier_score_loss, roc_auc_score, roc_curve

import polars_disc as disc


@pytest.mark.parametrize("weights", [None, "noise"])
def test_evaluate_matches_scikit_learn(scorecard, holdout, weights):
    scored = scorecard.transform(holdout)
    assert scored["score"].n_unique() < len(holdout) / 4, "the scores must have many ties"
    is_event = scored["status"] == "bad"
    probabilities = scored["probability"].to_numpy()
    sample_weight = None if weights is None else scored[weights].to_numpy()
    fpr, tpr, _ = roc_curve(is_event, probabilities, sample_weight=sample_weight)
    auc = roc_auc_score(is_event, probabilities, sample_weight=sample_weight)
    expected = {
        "rows": len(holdout) if weights is None else sample_weight.sum(),
        "auc": auc,
        "gini": 2 * auc - 1,
        "ks": abs(tpr - fpr).max(),
        "brier": brier_score_loss(is_event, probabilities, sample_weight=sample_weight),
        "predicted": np.average(probabilities, weights=sample_weight),
        "observed": np.average(is_event, weights=sample_weight),
    }
    metrics = scorecard.evaluate(holdout, weights=weights).row(0, named=True)
    assert metrics == pytest.approx(expected, rel=1e-12)


def test_evaluate_and_bands_default_to_the_training_rows(scorecard, loans):
    assert_frame_equal(scorecard.evaluate(), scorecard.evaluate(loans.lazy()))
    assert_frame_equal(scorecard.bands(), scorecard.bands(loans))
    assert scorecard.bands()["share"].to_list() == pytest.approx([0.1] * 10, abs=0.02)


def test_bands_aggregate_the_rows_between_their_bounds(scorecard, holdout):
    scored = scorecard.transform(holdout)
    bands = scorecard.bands(holdout, bands=4)
    assert bands["lowest", "highest"].equals(scorecard.bands(bands=4)["lowest", "highest"])
    assert bands["rows"].sum() == len(holdout)
    for min_score, max_score, *metrics in bands.iter_rows():
        band_rows = scored.filter(pl.col("score").is_between(min_score or 0, max_score or 1000))
        is_event = band_rows["status"] == "bad"
        expected = [
            len(band_rows),
            len(band_rows) / len(holdout),
            is_event.sum(),
            band_rows["probability"].mean(),
            is_event.mean(),
        ]
        assert metrics == pytest.approx(expected)


def test_bands_keep_tied_scores_together(loans):
    scorecard = disc.scorecard(loans, "status", event="bad", columns="owns")
    assert sorted(scorecard.bands()["rows"]) == sorted(loans["owns"].value_counts()["count"])


def test_drift_matches_direct_computation(scorecard, loans, holdout):
    shifted = holdout.drop("status").with_columns(pl.col("income") - 1)
    drift = scorecard.drift(shifted)
    assert drift["column"].to_list() == ["score", *scorecard.schema]

    upper_bounds = scorecard.bands()["highest"].drop_nulls().to_numpy()
    training_scores = scorecard.transform(loans)["score"].to_numpy()
    new_scores = scorecard.transform(shifted)["score"].to_numpy()
    p = np.bincount(upper_bounds.searchsorted(training_scores)) / len(training_scores)
    q = np.bincount(upper_bounds.searchsorted(new_scores)) / len(new_scores)
    assert drift["psi"][0] == pytest.approx((q - p) @ np.log(q / p))
    assert drift["shift"][0] == pytest.approx(new_scores.mean() - training_scores.mean())

    column_rows = drift[1:]
    assert column_rows["psi"].equals(scorecard.bins.drift(shifted)["psi"])
    assert column_rows.filter(pl.col("shift").abs() > 3)["column"].to_list() == ["income"]


def test_drift_weights_equal_repeated_rows(scorecard, holdout):
    weighted = holdout.with_columns(n=pl.int_range(pl.len()) % 3)
    repeated = holdout[np.arange(len(holdout)).repeat(weighted["n"])]
    assert_frame_equal(scorecard.drift(weighted, weights="n"), scorecard.drift(repeated))


def test_undefined_metrics_are_null(scorecard, holdout):
    one_class = holdout.filter(status="good")
    assert scorecard.evaluate(one_class)["auc", "ks", "observed"].row(0) == (None, None, 0)
    empty = holdout.clear()
    assert scorecard.evaluate(empty).row(0) == (0, None, None, None, None, None, None)
    assert scorecard.bands(empty)["observed"].count() == 0
    assert scorecard.drift(empty)["rows", "psi", "shift"].row(0) == (0, None, None)


@pytest.fixture(scope="module")
def boolean_loans(loans):
    return loans.with_columns(pl.col("status") == "bad")


@pytest.fixture(scope="module")
def boolean_scorecard(boolean_loans):
    return disc.scorecard(boolean_loans, "status")


@pytest.mark.parametrize("dtype", [pl.Int8, pl.Float64, pl.String])
def test_evaluate_and_recount_accept_another_target_dtype(boolean_scorecard, boolean_loans, dtype):
    frame = boolean_loans.cast({"status": dtype})
    assert_frame_equal(boolean_scorecard.evaluate(frame), boolean_scorecard.evaluate())
    model = boolean_scorecard.bins
    assert_frame_equal(model.recount(frame).table(), model.table())


def test_evaluate_and_recount_reject_unseen_classes(boolean_scorecard, loans):
    for method in (boolean_scorecard.evaluate, boolean_scorecard.bins.recount):
        with pytest.raises(disc.DataError, match=r"which the model never saw.*such as False"):
            method(loans)


def test_evaluate_rejects_frame_without_target(boolean_scorecard, loans):
    with pytest.raises(disc.ColumnError, match="no target 'status'"):
        boolean_scorecard.evaluate(loans.drop("status"))


def test_evaluate_rejects_negative_weights(boolean_scorecard, boolean_loans):
    with pytest.raises(disc.DataError, match="weights 'income' are negative"):
        boolean_scorecard.evaluate(boolean_loans, weights="income")
