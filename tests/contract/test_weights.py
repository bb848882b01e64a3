"""Frequency and sampling weights, against the definitions in docs/data-contract.md."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy.stats import chi2_contingency, norm

import polars_disc as disc
from tests.support import (
    EVERY_METHOD,
    build_expression,
    force_branch_and_bound,
    get_method_name,
    make_frame_from_counts,
)

SAMPLING = {"weights": "w", "weight_type": "sampling"}
WEIGHT_TYPE_INDEPENDENT_METHODS = {
    "kmeans",
    "equal_width",
    "equal_frequency",
    "caim",
    "ur_caim",
    "ameva",
    "cacc",
    "idd",
}


def make_frame(seed=0, row_count=400, class_count=2):
    """Return a numeric `x` and a String `level` that depend on `y`, and integer weights `w`."""
    random = np.random.default_rng(seed)
    y = random.integers(0, class_count, row_count)
    x = (random.normal(size=row_count) + y).round(1)
    frame = pl.DataFrame({"x": x, "y": y, "w": random.integers(1, 30, row_count)})
    return frame.with_columns(level=pl.col("x").round().cast(pl.String))


def add_class_weights(frame, event_weight, other_weight=1.0):
    return frame.with_columns(
        w=pl.when(pl.col("y") == 1).then(event_weight).otherwise(other_weight)
    )


@pytest.mark.parametrize("method", EVERY_METHOD, ids=get_method_name)
def test_integer_weights_need_weight_type_only_if_result_depends_on_it(method):
    frame = make_frame()
    if method.name in WEIGHT_TYPE_INDEPENDENT_METHODS:
        cuts = [
            disc.fit(frame, "y", methods=method, weights="w", weight_type=weight_type).cuts("x")
            for weight_type in (None, "frequency", "sampling")
        ]
        assert cuts[0] == cuts[1] == cuts[2] != []
        return
    message = r"weight_type='frequency'.*weight_type='sampling'"
    with pytest.raises(disc.OptionError, match=message):
        disc.fit(frame, "y", methods=method, weights="w")
    with pytest.raises(disc.OptionError, match=message):
        frame.select(build_expression(method, weights="w"))


def test_weights_of_zero_and_one_need_no_weight_type():
    frame = make_frame().with_columns(pl.col("w") % 2)
    expected = disc.fit(frame.filter(w=1), "y", columns="x").cuts("x")
    assert disc.fit(frame, "y", columns="x", weights="w").cuts("x") == expected


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"weights": "half", "weight_type": "frequency"}, disc.DataError, "requires integers"),
        ({"weights": "huge", "weight_type": "frequency"}, disc.DataError, r"limited to 2\*\*52"),
        ({"weights": "w", "weight_type": "survey"}, disc.OptionError, "one of 'frequency'"),
        ({"weight_type": "sampling"}, disc.OptionError, "needs weights"),
    ],
)
def test_invalid_weight_type_is_rejected(options, error, message):
    frame = make_frame().with_columns(half=pl.col("w") / 2, huge=1e20)
    model = disc.fit(frame, "y", columns="x")
    for call in (
        lambda: disc.fit(frame, "y", columns="x", **options),
        lambda: disc.fit(frame.lazy(), "y", columns="level", **options),
        lambda: frame.select(pl.col("x").disc.mdlp("y", **options)),
        lambda: disc.scorecard(frame, "y", columns="x", **options),
        lambda: model.recount(frame, **options),
    ):
        with pytest.raises(error, match=message):
            call()


@settings(max_examples=12)
@given(seed=st.integers(0, 2**32), scale=st.sampled_from([1e-200, 0.013, 3, 1e200]))
def test_scaling_sampling_weights_changes_no_cut(seed, scale):
    frame = make_frame(seed, row_count=150)
    methods = {"x": [*EVERY_METHOD, disc.Optimal(), disc.DMIAT()], "level": "merge_levels"}
    expected = disc.fit(frame, "y", methods=methods, **SAMPLING)
    model = disc.fit(frame.with_columns(pl.col("w") * scale), "y", methods=methods, **SAMPLING)
    columns = ["column", "method", "label", "rows", "share", "woe"]
    assert_frame_equal(model.table()[columns], expected.table()[columns])
    assert model.rules()["p_value"].to_list() == pytest.approx(expected.rules()["p_value"])


@pytest.mark.parametrize("scale", [1e-310, 1e300])
def test_extreme_weights_give_same_summary_and_scores(scale):
    frame = make_frame().with_columns(scaled=pl.col("w") * scale)

    def compute_results(weights):
        options = {"columns": ["x", "level"], "weights": weights, "weight_type": "sampling"}
        model = disc.fit(frame, "y", **options)
        summary = model.recount(frame, weights=weights).summary()
        return model.summary(), summary, disc.scorecard(frame, "y", **options).transform(frame)

    for result, expected in zip(compute_results("scaled"), compute_results("w"), strict=True):
        assert_frame_equal(result, expected)


@pytest.mark.parametrize("method", ["optimal", "mdlp", "dmiat", "merge_levels"])
@pytest.mark.parametrize("weights", ["exposure", "skewed", "by class"])
def test_noise_gets_bins_in_at_most_one_column_of_ten(method, weights):
    random = np.random.default_rng(1)
    is_binned = []
    for _ in range(5):
        y = random.random(2000) < 0.2
        w = {
            "exposure": random.integers(1, 366, len(y)),
            "skewed": random.lognormal(0, 1, len(y)),
            "by class": np.where(y, 1, 20),
        }[weights]
        noise = pl.DataFrame(random.integers(0, 30, (len(y), 40)))
        frame = noise.with_columns(y=y, w=w)
        model = disc.fit(frame, "y", methods=method, columns=noise.columns, **SAMPLING)
        is_binned.extend(model.summary()["bins"] > 1)
    assert np.mean(is_binned) <= 0.1


@settings(max_examples=15)
@given(
    seed=st.integers(0, 2**32),
    event_weight=st.sampled_from([0.001, 0.05, 7.0]),
    class_count=st.integers(2, 3),
)
def test_class_weights_do_not_affect_significance_tests(seed, event_weight, class_count):
    frame = add_class_weights(make_frame(seed, class_count=class_count), event_weight)
    # `min_share` is a share of the weights, and mutual information depends on the class priors.
    methods = {"x": ["mdlp", "chimerge", "modified_chi2"]}
    columns = ["column", "method", "label"]
    if class_count == 2:
        methods["x"].append(disc.Optimal(min_share=0))
        methods["level"] = disc.MergeLevels(min_share=0)
        columns.append("woe")
    table = disc.fit(frame, "y", methods=methods, **SAMPLING).table()
    assert_frame_equal(table[columns], disc.fit(frame, "y", methods=methods).table()[columns])


@pytest.mark.parametrize("is_large", [False, True])
def test_dmiat_tests_effective_counts_and_reports_weighted_metrics(is_large):
    frame = make_frame(class_count=3).with_columns(pl.col("w") * (1 + 4 * pl.col("y")))
    w = pl.col("w")
    frame = frame.with_columns(effective=(w * w.sum() / (w**2).sum()).over("y"))
    with force_branch_and_bound(is_large):
        model = disc.fit(frame, "y", methods=disc.DMIAT(per_class=True), columns="x", **SAMPLING)
    assert_frame_equal(model.recount(frame, weights="w").rules(), model.rules())
    assert not model.rules().is_empty()

    for rule in model.rules().iter_rows(named=True):
        is_inside = (frame["x"] > rule["threshold"]) == (rule["side"] == "high")
        is_class = frame["y"] == rule["label"]
        table = np.zeros((2, 2))
        np.add.at(table, (is_inside.cast(int), is_class.cast(int)), frame["effective"].to_numpy())
        z = math.sqrt(chi2_contingency(table, False, "log-likelihood").statistic)
        p_value = 3 * norm.pdf(z) * ((z - 1 / z) * 2 * math.log(9) + 4 / z)
        assert rule["p_value"] == pytest.approx(p_value, rel=1e-6, abs=0)

        hits = frame["w"].filter(is_inside & is_class).sum()
        assert (rule["rows"], rule["hits"]) == (frame["w"].filter(is_inside).sum(), hits)
        prior = frame["w"].filter(is_class).sum() / frame["w"].sum()
        assert rule["lift"] == pytest.approx(hits / rule["rows"] / prior)


def test_class_weights_keep_p_value_of_subgroup():
    frame = make_frame_from_counts({0: (120, 180), 1: (180, 120)})
    expected = disc.fit(frame, "y", methods="subgroups").rules()
    rules = disc.fit(add_class_weights(frame, 0.05), "y", methods="subgroups", weights="w").rules()
    assert rules["rule"].to_list() == expected["rule"].to_list() != []
    assert rules["p_value"].to_list() == pytest.approx(expected["p_value"], rel=1e-9, abs=0)
    assert rules["rows"].to_list() == pytest.approx([180 * 0.05 + 120])


def test_subgroups_finds_no_rule_in_noise_with_large_sampling_weights():
    random = np.random.default_rng(0)
    frame = pl.DataFrame(random.random((1000, 5)))
    frame = frame.with_columns(y=random.random(1000) < 0.3, w=random.integers(1, 366, 1000))
    assert disc.fit(frame, "y", methods="subgroups", **SAMPLING).rules().is_empty()
    frequency = {"weights": "w", "weight_type": "frequency"}
    assert not disc.fit(frame, "y", methods="subgroups", **frequency).rules().is_empty()


def test_scorecard_keeps_its_bins_when_events_are_weighted():
    frame = make_frame_from_counts({0: (120, 180), 1: (180, 120)})
    scorecard = disc.scorecard(add_class_weights(frame, 0.05), "y", weights="w")
    assert scorecard.bins.cuts("x") == disc.scorecard(frame, "y").bins.cuts("x") == [0]
    assert scorecard.evaluate()["observed"].item() == pytest.approx(15 / 315)


def test_scorecard_on_balanced_sample_is_as_good_with_weights(data_directory):
    german = pl.read_parquet(data_directory / "mixed" / "german.parquet")
    german = german.with_columns(y=pl.col("creditability") == "bad").drop("creditability")
    german = german.sample(fraction=1, shuffle=True, seed=0)
    sample = german[:700].filter(pl.row_index().over("y") < pl.col("y").sum())
    expected = disc.scorecard(sample, "y")
    scorecard = disc.scorecard(add_class_weights(sample, 0.05), "y", weights="w")
    assert len(scorecard.schema) >= len(expected.schema) - 2 >= 5
    auc = scorecard.evaluate(german[700:])["auc"].item()
    assert auc == pytest.approx(expected.evaluate(german[700:])["auc"].item(), abs=0.02)


def test_integer_and_nearly_integer_sampling_weights_give_same_scorecard():
    frame = make_frame().with_columns(noise=np.random.default_rng(0).random(400))
    scorecards = [
        disc.scorecard(add_class_weights(frame, 1, weight), "y", **SAMPLING)
        for weight in (20, 20.001)
    ]
    columns = ["column", "label", "points"]
    assert_frame_equal(scorecards[0].table()[columns], scorecards[1].table()[columns])
    assert "noise" not in scorecards[0].schema


def test_pure_bin_is_smoothed_at_mean_weight_of_absent_class(tmp_path):
    frame = add_class_weights(make_frame_from_counts({"a": (0, 10), "b": (15, 5)}), 0.05)
    method = disc.FixedLevels(["a", "b"])
    model = disc.fit(frame, "y", methods=method, weights="w", encode="woe")
    model.save(tmp_path / "model.json")
    woe = pl.col("x").disc.merge_levels("y", min_rows=1, weights="w", encode="woe")
    for result in (
        disc.load(tmp_path / "model.json").transform(frame)["x_fixed_levels"],
        model.recount(frame, weights="w").table()["woe"],
        frame.select(woe)["x"],
    ):
        assert result[0] == pytest.approx(math.log(0.05))


def test_count_is_unscaled_sum_of_weights():
    frame = pl.DataFrame({"x": [1, 2], "y": [0, 1], "w": [0.25, 0.5]})
    model = disc.fit(frame, "y", methods=disc.Fixed([1]), weights="w")
    assert model.table()["count"].to_list() == [0.25, 0.5]
    assert model.recount(frame, weights="w").table()["count"].to_list() == [0.25, 0.5]
    assert model.drift(frame, weights="w")["rows"].item() == 0.75
    scorecard = disc.scorecard(frame, "y", bins=model, weights="w")
    assert scorecard.evaluate()["rows"].item() == 0.75
    assert scorecard.evaluate(frame, weights="w")["rows"].item() == 0.75


@pytest.mark.parametrize("weight_type", ["frequency", "sampling"])
def test_recount_and_with_bins_follow_saved_weight_type(weight_type, tmp_path):
    frame = make_frame()
    options = {"columns": "x", "weights": "w", "weight_type": weight_type}
    disc.fit(frame, "y", **options).save(tmp_path / "model.json")
    model = disc.load(tmp_path / "model.json")
    assert_frame_equal(model.recount(frame, weights="w").rules(), model.rules())
    expected = disc.fit(frame, "y", methods="optimal", **options)
    assert model.with_bins("x", "optimal", frame, weights="w") == expected


def test_folds_use_effective_counts_of_their_training_rows():
    frame = make_frame().with_columns(fold=pl.row_index() % 2)
    frame = frame.with_columns(pl.col("w") ** (1 + 3 * pl.col("fold")))
    options = {"methods": "optimal", "columns": "x", "encode": "woe", **SAMPLING}
    result = disc.augment(frame, "y", folds="fold", **options)
    expected = disc.fit(frame.filter(fold=0), "y", **options).transform(frame.filter(fold=1))
    assert_frame_equal(result.filter(fold=1), expected)


def test_over_decides_weight_type_in_each_group():
    frame = make_frame().with_columns(g=pl.row_index() % 2)
    frame = frame.with_columns(pl.col("w") / (1 + 6 * pl.col("g")))
    with pytest.raises(disc.OptionError, match="weight_type"):
        frame.select(pl.col("x").disc.mdlp("y", weights="w").over("g"))
