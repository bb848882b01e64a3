import io
import subprocess
import sys
from datetime import date, timedelta
from functools import partial

import numpy as np
import polars as pl
import pytest
from scipy.stats import t as student
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import polars_disc as disc
from polars_disc.comparison import ESTIMATORS, RECIPES
from polars_disc.comparison._data import CrossValidationData
from polars_disc.comparison._naive_bayes import MixedNaiveBayes
from polars_disc.comparison._summary import summarize_scores
from polars_disc.sklearn import Augmenter

FAST_OPTIONS = {"recipes": "mdlp", "estimators": "linear", "folds": 2}


@pytest.fixture
def regression_frame():
    x, other, noise = np.random.default_rng(0).normal(size=(3, 240))
    return pl.DataFrame({"x": x, "other": other, "y": np.abs(x) + noise / 5})


@pytest.fixture
def classification_frame(regression_frame):
    return regression_frame.with_columns(pl.col("y") > 0.7)


def test_default_recipes_improve_on_nonlinear_target(regression_frame, classification_frame):
    for frame, metric in ((regression_frame, "r2"), (classification_frame, "accuracy")):
        result = disc.compare(frame, "y", estimators="linear")
        assert result["recipe"].to_list() == ["originals", "augmenter", "bins", "splines"]
        assert result.select("gain", "gain_se", "p_value", "columns_added").row(0) == (0, 0, 1, 0)
        assert (result["gain_low"][1:] > 0.1).all()
        assert result.filter(recipe="splines")["columns_added"].item() == 14
        assert result.select("metric", "rows").unique().rows() == [(metric, 240)]


def test_compare_scores_equal_cross_val_score(classification_frame):
    result = disc.compare(
        classification_frame, "y", recipes="augmenter", estimators="linear", metric="roc_auc"
    )
    pipeline = make_pipeline(StandardScaler(), Augmenter(), LogisticRegression())
    splits = list(CrossValidationData.from_frame(classification_frame, "y").iter_splits(5))
    scores = cross_val_score(
        pipeline,
        classification_frame.drop("y"),
        classification_frame["y"],
        cv=splits,
        scoring="roc_auc",
    )
    assert result["score"][1] == pytest.approx(scores.mean())


def test_augmenter_recipe_finds_rules_on_text_columns():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({name: rng.choice(["a", "b", "c"], 600) for name in ("one", "other")})
    frame = frame.with_columns(y=pl.col("one") == pl.col("other"))
    result = disc.compare(frame, "y", recipes="augmenter", estimators=["linear", "boosting"])
    originals, augmented, boosting, _ = result["score"]
    assert originals < 0.75
    assert min(augmented, boosting) > 0.95


def test_compare_fits_cuts_on_training_rows_only():
    rng = np.random.default_rng(0)
    noise = pl.DataFrame(rng.normal(size=(400, 10))).with_columns(y=np.arange(400) % 2)
    options = {"methods": disc.ChiMerge(alpha=0.3), "encode": "onehot"}
    cross_validated = disc.compare(noise, "y", **FAST_OPTIONS | {"recipes": {"merged": options}})
    leaked = disc.compare(
        disc.augment(noise, "y", **options), "y", **FAST_OPTIONS | {"recipes": "originals"}
    )
    assert cross_validated["score"][1] < 0.6 < 0.8 < leaked["score"][0]


def test_summarize_scores_corrects_for_overlapping_folds():
    scores = pl.DataFrame(
        {
            "split": [0, 1, 2] * 2,
            "recipe": ["originals"] * 3 + ["new"] * 3,
            "estimator": "linear",
            "score": [5.0, 7, 6, 6, 9, 9],
            "columns_added": 0,
        }
    )
    row = summarize_scores(scores, fold_count=3).row(1, named=True)
    error = (1 / 3 + 1 / 2) ** 0.5  # The gains 1, 2 and 3 have a variance of 1.
    assert (row["gain"], row["gain_se"]) == pytest.approx((2, error))
    assert row["gain_high"] == pytest.approx(2 + 4.3027 * error, rel=1e-4)
    assert row["p_value"] == pytest.approx(2 * student.sf(2 / error, 2))


def test_every_named_recipe_runs(classification_frame):
    result = disc.compare(
        classification_frame[:80], "y", **FAST_OPTIONS | {"recipes": RECIPES, "estimators": "tree"}
    )
    assert tuple(result["recipe"]) == RECIPES
    assert (result["columns_added"][1:] > 0).all()


def test_every_named_estimator_runs(regression_frame, classification_frame):
    regressor_names = [name for name in ESTIMATORS if name != "naive_bayes"]
    for frame, names in ((classification_frame, ESTIMATORS), (regression_frame, regressor_names)):
        result = disc.compare(frame, "y", recipes="bins", estimators=names, folds=2)
        assert result["estimator"].to_list() == [name for name in names for _ in range(2)]
        assert (result.filter(recipe="bins")["score"] > 0.6).all()


def test_compare_accepts_recipe_and_estimator_objects(classification_frame):
    recipes = {
        "method": disc.EqualFrequency(3),
        "methods": [disc.EqualFrequency(3), disc.EqualFrequency(4)],
        "ramps": {"methods": disc.EqualFrequency(3), "encode": "piecewise", "columns": "x"},
        "centers": {"methods": "kmeans", "encode": "center", "replace": True},
        "transformer": PolynomialFeatures(include_bias=False),
        "augmenter": Augmenter(alpha=None, columns="x", replace=True),
    }
    forest = RandomForestClassifier(3, random_state=0)
    result = disc.compare(classification_frame, "y", recipes=recipes, estimators=forest, folds=2)
    assert result["columns_added"].to_list() == [0, 6, 14, 3, 2, 5, 3]


@pytest.mark.parametrize(
    "recipe",
    [{"columns": "other", "replace": True}, Augmenter(columns="other", replace=True)],
    ids=["keywords", "augmenter"],
)
def test_replace_drops_only_the_selected_originals(regression_frame, recipe):
    linear_frame = regression_frame.with_columns(y=pl.col("x") > 0)
    result = disc.compare(linear_frame, "y", **FAST_OPTIONS | {"recipes": {"custom": recipe}})
    assert result["score"][1] > 0.9


def test_compare_handles_nulls_identifiers_and_rare_classes(frame):
    row_index = pl.int_range(pl.len())
    messy_frame = frame.with_columns(
        pl.when(row_index % 9 > 0).then(pl.col("size", "region")),
        pl.when(row_index > 0).then(pl.when(row_index > 10).then("kind")).otherwise(pl.lit("rare")),
        pl.when(row_index > 50).then(float("inf")).otherwise("noise").alias("*"),
        identifier=row_index.cast(pl.String),
        day=pl.Series(date(2020, 1, 1) + timedelta(n) for n in range(len(frame))),
        flag=row_index % 2 == 0,
        empty=None,
    )
    result = disc.compare(messy_frame.lazy(), "kind", estimators=["linear", "naive_bayes"], folds=2)
    assert result["rows"][0] == 290
    assert (result["score"] > 0.55).all()


def test_compare_accepts_only_text_predictors(frame):
    text_frame = frame.select("kind", copy="kind")
    result = disc.compare(text_frame, "kind", estimators="linear", folds=2)
    assert result["score"].to_list() == [1] * 4


def test_recipe_without_features_predicts_majority_class(classification_frame):
    noise = classification_frame.select("other", y=pl.int_range(pl.len()) % 4 == 0)
    result = disc.compare(noise, "y", **FAST_OPTIONS | {"recipes": "mdlp_only"})
    assert result["score"][1] == 0.75


def test_seed_determines_the_sample(classification_frame):
    compare_sample = partial(disc.compare, classification_frame, "y", **FAST_OPTIONS, max_rows=99)
    result = compare_sample(seed=1)
    assert result["rows"][0] == 99
    assert result.equals(compare_sample(seed=1))
    assert not result.equals(compare_sample(seed=2))


def test_iter_splits_partitions_rows_and_stratifies_classes(frame):
    data = CrossValidationData.from_frame(frame, "kind")
    test_indices = [split.test_indices for split in data.iter_splits(4)]
    assert sorted(np.concatenate(test_indices)) == list(range(len(frame)))
    class_counts = [np.bincount(data.y[indices]) for indices in test_indices]
    assert np.ptp(class_counts, axis=0).max() <= 1


def test_mixed_naive_bayes_multiplies_both_likelihoods():
    rng = np.random.default_rng(0)
    y = (rng.random(90) < 0.3).astype(int)
    numbers = rng.normal(y, size=(1, 90)).T
    codes = rng.integers(0, 2 + y)[:, None]
    expected = (
        GaussianNB(var_smoothing=1e-3).fit(numbers, y).predict_proba(numbers)
        * CategoricalNB(min_categories=4).fit(codes, y).predict_proba(codes)
        / np.bincount(y)
    )
    features = np.hstack([numbers, codes])
    probabilities = MixedNaiveBayes((3,)).fit(features, y).predict_proba(features)
    assert probabilities == pytest.approx(expected / expected.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_only_on_a_terminal(classification_frame, monkeypatch, is_terminal):
    stream = type("Stream", (io.StringIO,), {"isatty": lambda _: is_terminal})()
    monkeypatch.setattr(sys, "stderr", stream)
    disc.compare(classification_frame, "y", **FAST_OPTIONS)
    assert bool(stream.getvalue()) == is_terminal


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipes": "mdl"}, "'mdl' is not a recipe"),
        ({"recipes": []}, "recipes must be one or more"),
        ({"recipes": {"originals": "mdlp"}}, "names the baseline"),
        ({"recipes": {"custom": {"method": "mdlp"}}}, "a recipe's keyword must be one of methods"),
        ({"estimators": "trees"}, "an estimator must be one of"),
        ({"estimators": Ridge()}, "does not support classification.* target 'y'"),
        ({"metric": "best"}, "metric must be"),
        ({"metric": "top_k_accuracy", "estimators": "knn", "task": "regression"}, "cannot score"),
        ({"folds": 1}, "folds must be"),
        ({"folds": 100}, "only 240 rows have a target 'y'"),
    ],
)
def test_compare_rejects_invalid_options(classification_frame, options, message):
    with pytest.raises(disc.DiscError, match=message):
        disc.compare(classification_frame, "y", **FAST_OPTIONS | {"recipes": "kmeans"} | options)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": [1, 2]}, "there is no target 'y'"),
        ({"y": [1, 2]}, "no column to predict 'y' from"),
        ({"x": [1, 2], "y": ["a", None]}, "fewer than two values"),
        ({"x": [[1], [2]], "y": [1, 2]}, "cannot predict from 'x'"),
    ],
)
def test_compare_rejects_invalid_frames(columns, message):
    with pytest.raises(disc.DiscError, match=message):
        disc.compare(pl.DataFrame(columns), "y")


def test_scikit_learn_is_optional():
    script = """
import sys
import polars_disc as disc
assert not {"sklearn", "scipy", "tqdm", "pandas"} & set(sys.modules)
sys.modules["sklearn"] = None
for call in (lambda: disc.compare(None, "y"), lambda: __import__("polars_disc.sklearn")):
    try:
        call()
    except disc.DiscError as error:
        print(error)
"""
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert process.stdout.count('run pip install ".[sklearn]"') == 2
