import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import polars_disc as disc
from polars_disc.sklearn import Augmenter
from polars_disc.sklearn._target import assign_stratified_folds

ENCODINGS = ["thermometer", "onehot", "piecewise", "woe", "mean", "index"]


@pytest.fixture
def features():
    rng = np.random.default_rng(0)
    return pl.DataFrame(rng.normal(size=(600, 4)), schema=["nonlinear", "left", "right", "noise"])


@pytest.fixture
def continuous_target(features):
    noise = np.random.default_rng(1).normal(size=len(features))
    return (
        2 * features["nonlinear"].abs() + 2 * features["left"] * features["right"]
    ).to_numpy() + noise / 2


@pytest.fixture
def binary_target(continuous_target):
    return continuous_target > np.median(continuous_target)


def get_new_names(augmenter):
    return augmenter.get_feature_names_out()[augmenter.n_features_in_ :].tolist()


@estimator_checks.parametrize_with_checks([Augmenter(), Augmenter("equal_frequency")])
def test_augmenter_passes_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
    ],
)
def test_augmenter_passes_feature_name_and_set_output_checks(check):
    getattr(estimator_checks, check)("Augmenter", Augmenter())


def test_ramps_interpolate_between_bin_centers():
    augmenter = Augmenter(bins=3).fit([[0.0], [2], [10], [12], [20], [22]])
    output = augmenter.transform([[-np.inf], [1], [6], [11], [18.5], [99], [np.nan]])
    expected = [[0, 0], [0, 0], [0.5, 0], [1, 0], [1, 0.75], [1, 1], [4 / 6, 2 / 6]]
    assert_allclose(output[:, 1:], expected)


@pytest.mark.parametrize("target_type", ["two classes", "three classes", "continuous"])
def test_fit_finds_nonlinear_effect_and_interaction(
    features, continuous_target, binary_target, target_type
):
    three_classes = np.array(["low", "mid", "high"])[np.digitize(continuous_target, [0.8, 2.2])]
    target = {
        "two classes": binary_target,
        "three classes": three_classes,
        "continuous": continuous_target,
    }[target_type]
    names = get_new_names(Augmenter().fit(features, target))
    assert {"nonlinear_ramp0", "nonlinear_ramp1", "nonlinear_ramp2", "left_x_right"} <= set(names)
    assert not any(
        "noise" in name for name in get_new_names(Augmenter(alpha=0.01).fit(features, target))
    )
    ramps = [name for name in names if "_ramp" in name]
    assert get_new_names(Augmenter(pairs=False, rules=False).fit(features, target)) == ramps


@pytest.mark.parametrize("is_continuous", [False, True])
def test_fit_adds_few_features_for_linear_and_noise_columns(is_continuous):
    rng = np.random.default_rng(2)
    values = rng.normal(size=(1500, 100))
    continuous_target = values[:, :3].sum(axis=1) + rng.logistic(size=1500)
    names = get_new_names(
        Augmenter().fit(values, continuous_target if is_continuous else continuous_target > 0)
    )
    assert sum(name.endswith("ramp0") for name in names) <= 3
    assert sum("_x_" in name for name in names) <= 1


@pytest.mark.parametrize("target_type", ["two classes", "rare", "many classes", "skewed"])
@pytest.mark.parametrize("column_count", [190, 500])
def test_fit_adds_few_features_for_many_noise_columns(target_type, column_count):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(2000, column_count))
    draws = rng.random(2000)
    targets = {"two classes": draws < 0.5, "rare": draws < 0.05, "skewed": 1 / draws}
    target = targets.get(target_type, (draws * 30).astype(int))
    assert len(get_new_names(Augmenter().fit(values, target))) < 25


@pytest.fixture
def loans():
    rng = np.random.default_rng(4)
    income = np.where(rng.random(3000) < 0.3, np.nan, rng.lognormal(size=3000))
    others = {f"other{index}": rng.normal(size=3000) for index in range(20)}
    return pl.DataFrame({**others, "age": rng.integers(18, 70, 3000), "income": income})


@pytest.mark.parametrize("target_type", ["two classes", "three classes", "continuous"])
def test_fit_finds_injected_rule_and_names_it_by_its_conditions(loans, target_type):
    rng = np.random.default_rng(5)
    matches_rule = ((loans["age"] > 40) & loans["income"].is_nan()).to_numpy()
    continuous_target = 5 * matches_rule + rng.logistic(size=len(loans))
    three_classes = np.where(continuous_target > 2.5, 2, rng.integers(0, 2, len(loans)))
    target = {
        "two classes": continuous_target > 2.5,
        "three classes": three_classes,
        "continuous": continuous_target,
    }[target_type]
    output = Augmenter().set_output(transform="polars").fit_transform(loans, target)
    assert_array_equal(output["age > 40 & income is missing"], matches_rule)
    assert output.width - loans.width < 15


def test_fit_finds_rule_on_missing_values_of_constant_column(binary_target):
    checkbox = np.where(binary_target, np.nan, 1)[:, None]
    assert get_new_names(Augmenter().fit(checkbox, binary_target)) == ["x0 is missing"]


def test_fit_adds_no_rule_for_exactly_linear_target(features):
    names = get_new_names(Augmenter().fit(features, features.to_numpy() @ [1, 2, 3, 4]))
    assert not any(">" in name or "<" in name for name in names)


def test_output_stays_finite_with_large_weights(features, binary_target, continuous_target):
    for target in (binary_target, continuous_target):
        output = Augmenter().fit_transform(features, target, np.full(len(features), 1e9))
        assert np.isfinite(output).all()
        assert Ridge().fit(output, target).score(output, target) > 0.6


def test_rules_make_linear_model_nearly_as_accurate_as_boosting():
    rng = np.random.default_rng(6)
    values = rng.uniform(-1, 1, size=(4000, 3))
    target = np.sin(5 * values[:, 0]) * np.sin(4 * values[:, 1]) + values[:, 2] / 3 > 0

    def compute_auc(*steps):
        fitted = make_pipeline(*steps).fit(values[:2000], target[:2000])
        return roc_auc_score(target[2000:], fitted.decision_function(values[2000:]))

    augmenter = Augmenter()
    assert (
        compute_auc(augmenter, LogisticRegression())
        > compute_auc(HistGradientBoostingClassifier()) - 0.015
    )
    assert compute_auc(Augmenter(rules=False), LogisticRegression()) < 0.9
    new = dict(zip(get_new_names(augmenter), augmenter.transform(values).T[3:], strict=True))
    soft_rules = [column for name, column in new.items() if "~" in name]
    assert 10 < len(soft_rules) <= 200
    for column in soft_rules:
        assert len(set(column)) > 2
        assert column.min() == 0
        assert column.max() <= 1


@pytest.mark.parametrize("encode", ["woe", "mean"])
def test_fit_transform_does_not_leak_the_target(encode):
    rng = np.random.default_rng(7)
    values = rng.normal(size=(600, 2))
    target = rng.random(600) < 0.5
    values[:, 1] += 2 * target
    augmenter = Augmenter(disc.EqualFrequency(100), encode=encode)
    cross_fitted = augmenter.fit_transform(values, target)
    leaked = augmenter.transform(values)
    assert roc_auc_score(target, cross_fitted[:, 2]) < 0.56
    assert roc_auc_score(target, leaked[:, 2]) > 0.68
    assert roc_auc_score(target, cross_fitted[:, 3]) > 0.85
    assert_array_equal(augmenter.fit(values, target).transform(values), leaked)
    assert_array_equal(augmenter.set_params(folds=None).fit_transform(values, target), leaked)


def test_mean_encoding_gives_overall_mean_to_unseen_missing_value(features, continuous_target):
    augmenter = Augmenter("equal_frequency", encode="mean", columns="nonlinear")
    assert augmenter.fit_transform(features, continuous_target + 100)[:, 4].min() > 99
    assert augmenter.transform(features[:1] * np.nan)[0, 4] == pytest.approx(
        continuous_target.mean() + 100
    )


def test_cross_fitting_keeps_indicators_and_unlabeled_rows_when_a_fold_has_no_cuts():
    values = np.arange(42.0)[:, None]
    target = [0] * 37 + [1] * 3 + [None] * 2
    augmenter = Augmenter(["dmiat", disc.MDLP()], encode="woe", folds=2)
    cross_fitted = augmenter.set_output(transform="polars").fit_transform(values, target)
    expected = augmenter.transform(values)
    assert cross_fitted.drop("x0_mdlp").equals(expected.drop("x0_mdlp"))
    assert cross_fitted[40:].equals(expected[40:])
    assert not cross_fitted.equals(expected)
    assert cross_fitted["x0_mdlp"].is_finite().all()


@pytest.mark.parametrize("fold_count", [4, 120])
def test_cross_fitting_equals_one_fit_for_each_fold(fold_count):
    values = np.arange(240.0)[:, None]
    target = np.random.default_rng(8).normal(size=240)
    methods = [disc.Subgroups(), disc.Fixed([99.5])]
    output = Augmenter(methods, encode="mean", folds=fold_count).fit_transform(values, target)

    rng = np.random.default_rng(0)
    fold_ids = assign_stratified_folds(target, fold_count, rng, is_continuous=True)
    is_high = values[:, 0] > 99.5
    expected = [
        target[(fold_ids != fold_id) & (is_high == row_is_high)].mean()
        for fold_id, row_is_high in zip(fold_ids, is_high, strict=True)
    ]
    assert_allclose(output[:, -1], expected)


def test_augmenter_improves_ridge_regression(features, continuous_target):
    augmented = make_pipeline(Augmenter(), Ridge()).fit(features[:400], continuous_target[:400])
    assert augmented.score(features[400:], continuous_target[400:]) > 0.6
    assert (
        Ridge()
        .fit(features[:400], continuous_target[:400])
        .score(features[400:], continuous_target[400:])
        < 0.1
    )


def test_fit_keeps_all_ramps_without_target_or_alpha(features, binary_target):
    features = features.with_columns(flag=pl.col("left") > 0, constant=1)
    expected = [f"{name}_ramp{index}" for name in features.columns[:4] for index in range(3)]
    assert get_new_names(Augmenter().fit(features)) == expected
    assert get_new_names(Augmenter(alpha=None).fit(features, binary_target)) == expected


def test_all_input_containers_give_the_same_output(features, binary_target):
    features = features.with_columns(pl.col("noise").mul(9).cast(pl.Int8).replace(0, None))
    expected = Augmenter().fit_transform(features.to_numpy(), binary_target)
    assert_array_equal(expected[:, :4], features.to_numpy())
    text_target = np.where(binary_target, "yes", "no")
    for container, target in [
        (features, pl.Series(text_target, dtype=pl.Categorical)),
        (features.lazy(), text_target.tolist()),
        (features.to_pandas().convert_dtypes(), pd.Series(text_target, dtype="category")),
    ]:
        assert_allclose(Augmenter().fit_transform(container, target), expected)


@pytest.mark.parametrize("encode", [None, *ENCODINGS])
def test_new_columns_are_finite(features, binary_target, encode):
    values = features.to_numpy().copy()
    values[::7, :3] = np.nan
    values[1, 0] = np.inf
    values[2, 1] = -np.inf
    values[:, 3] = np.nan
    output = Augmenter(encode=encode).fit_transform(values, binary_target)
    assert_array_equal(output[:, :4], values)
    assert output.shape[1] > 4
    assert np.isfinite(output[:, 4:]).all()


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_new_features_are_scale_invariant(features, continuous_target, scale):
    expected = Augmenter().fit_transform(features, continuous_target)[:, 4:]
    assert_allclose(
        Augmenter().fit_transform(features * scale, continuous_target * scale)[:, 4:],
        expected,
        atol=1e-9,
    )


def test_integer_weights_equal_repeated_rows(features, binary_target):
    weights = np.random.default_rng(3).integers(0, 3, len(features))
    repeated = np.repeat(np.arange(len(features)), weights)
    expected = Augmenter().fit(features[repeated], binary_target[repeated]).transform(features)
    assert expected.shape[1] > 4
    assert_allclose(
        Augmenter().fit(features, binary_target, weights).transform(features), expected, atol=1e-9
    )


def test_fractional_weights_are_relative(features, binary_target):
    weighted = Augmenter().fit(features, binary_target, np.full(len(features), 1e-4))
    assert get_new_names(weighted) == get_new_names(Augmenter().fit(features, binary_target))


def test_null_target_is_not_a_class(features, binary_target):
    text_target = pd.Series(np.where(binary_target, "yes", "no"), dtype="string").mask(
        features["noise"].abs() > 1
    )
    assert "noise_ramp0" not in get_new_names(Augmenter().fit(features, text_target))
    assert get_new_names(Augmenter().fit(features, [None] * len(features))) == []


def test_fit_finds_effect_when_size_limits_apply(features, continuous_target, monkeypatch):
    features = features.with_columns(pl.col("left", "right") + 1)
    target = np.digitize(
        continuous_target + 3 * features["left"] + 3 * features["right"], [3, 6, 9, 18]
    )
    limits = {"MOST_COLUMNS": 3, "MOST_CLASSES": 4, "SAMPLE_VALUES": 0, "FEWEST_SAMPLE_ROWS": 500}
    limits |= {"MOST_BEFORE_RULES": 2, "RULE_ROWS": 400}
    for name, limit in limits.items():
        monkeypatch.setattr(f"polars_disc.sklearn.selection.{name}", limit)
    augmenter = Augmenter().fit(features, target)
    assert "nonlinear_ramp0" in get_new_names(augmenter)
    expected = augmenter.transform(features)
    monkeypatch.setattr("polars_disc.sklearn._output.BLOCK_ROWS", 64)
    assert_array_equal(augmenter.transform(features), expected)


@pytest.mark.parametrize("encode", ENCODINGS)
def test_methods_give_the_columns_of_augment(features, binary_target, encode):
    options = {"methods": ["dmiat", "mdlp"], "encode": encode}
    expected = disc.augment(features.with_columns(y=binary_target), "y", **options).drop("y")
    output = (
        Augmenter(**options)
        .set_output(transform="polars")
        .fit(features, binary_target)
        .transform(features)
    )
    assert output.equals(expected.cast(pl.Float64))


def test_replace_drops_only_selected_columns(features, binary_target):
    augmenter = Augmenter(
        columns=["nonlinear", "noise"], replace=True, pairs=False, rules=False
    ).fit(features, binary_target)
    ramps = [f"{name}_ramp{index}" for name in ("nonlinear", "noise") for index in range(3)]
    assert augmenter.get_feature_names_out().tolist() == ["left", "right", *ramps]
    assert_array_equal(augmenter.transform(features)[:, :2], features["left", "right"])


@pytest.mark.parametrize("methods", [None, "mdlp"])
def test_column_names_are_not_interpreted_as_selectors(features, binary_target, methods):
    features.columns = ["*", "y", "^a$", "sample_weight"]
    augmenter = Augmenter(methods).fit(features, binary_target, np.ones(len(features)))
    assert get_new_names(augmenter)[0].startswith("*_")
    assert_array_equal(
        pickle.loads(pickle.dumps(augmenter)).transform(features), augmenter.transform(features)
    )


def test_grid_search_selects_best_parameters(features, binary_target):
    grid = {"augmenter__pairs": [False, True], "augmenter__methods": [None, disc.KMeans(3)]}
    search = GridSearchCV(make_pipeline(Augmenter(rules=False), LogisticRegression()), grid, cv=2)
    best = search.fit(features, binary_target).best_params_
    assert best == {"augmenter__pairs": True, "augmenter__methods": None}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bins": 2}, "bins must be an integer from 3"),
        ({"folds": 1}, "folds must be an integer"),
        ({"alpha": 2}, "alpha must be a number"),
        ({"encode": "label"}, "encode must be one of"),
        ({"methods": "mdlp"}, "mdlp learns from a target"),
        ({"columns": "nonlinar"}, "did you mean 'nonlinear'"),
    ],
)
def test_fit_rejects_invalid_parameters(features, options, message):
    with pytest.raises(disc.DiscError, match=message):
        Augmenter(**options).fit(features)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((pl.DataFrame({"city": ["a"]}),), "cannot augment 'city': its dtype is String"),
        ((pd.DataFrame({"city": ["a"]}),), "cannot augment 'city'"),
        ((pl.DataFrame({"a": [1, 2, 3], "a_ramp0": 0}),), "cannot add 'a_ramp0'"),
        (([[1], [2]], [1]), "y has 1 values for 2 rows"),
        (([[1], [2]], [[1, 2], [3, 4]]), r"y has the shape \(2, 2\)"),
        (([[1], [2]], None, [1, -1]), "negative"),
    ],
)
def test_fit_rejects_invalid_input(arguments, message):
    with pytest.raises(disc.DiscError, match=message):
        Augmenter().fit(*arguments)
