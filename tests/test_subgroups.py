"""`Subgroups` through every interface. The search itself is tested in tests/methods."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from polars import col
from polars.testing import assert_frame_equal

import polars_disc as disc
from polars_disc._cli.commands import main
from tests.compile.test_sql_engines import assert_sql_equals_transform

MONTH_RULE = "month is 5\N{EN DASH}7 and hour > 17"
MISSING_RULE = "income is missing and assets <= 0.25"
RANGE_RULE = "0.35 < assets <= 0.65"
ONE_OF_RULE = "hour <= 11 and job is one of {cook, pilot}"
NONE_OF_RULE = "job is none of {cook, nurse} and owns is true"
EXPRS_BY_RULE = {
    MONTH_RULE: col("month").is_between(5, 7) & (col("hour") > 17),
    MISSING_RULE: col("income").is_null() & (col("assets") <= 0.2),
    RANGE_RULE: col("assets").is_between(0.4, 0.6),
    ONE_OF_RULE: col("job").is_in(["cook", "pilot"]) & (col("hour") < 12),
    NONE_OF_RULE: ~col("job").is_in(["cook", "nurse"]) & col("owns"),
}


def make_frame(rule_expr, row_count=6000):
    """Make a frame in which `late` has a rate of 80% where `rule_expr` holds, and else 10%."""
    rng = np.random.default_rng(0)
    jobs = rng.choice(["cook", "nurse", "pilot", "judge", "rare"], row_count).astype(object)
    is_rare = jobs == "rare"
    jobs[is_rare] = [f"job{index}" for index in range(is_rare.sum())]
    frame = pl.DataFrame(
        {
            "month": rng.integers(1, 13, row_count),
            "hour": rng.integers(0, 24, row_count),
            "income": np.where(rng.random(row_count) < 0.3, np.nan, rng.random(row_count)),
            "assets": rng.integers(0, 10, row_count) / 10,
            "job": jobs.astype(str),
            "owns": rng.random(row_count) < 0.5,
        },
        nan_to_null=True,
    )
    return frame.with_columns(late=pl.Series(rng.random(row_count)) < 0.1 + 0.7 * rule_expr)


@pytest.fixture(scope="module")
def mixed_frame():
    """A frame with every type of condition, a special code, weights and unlabeled rows."""
    frame = make_frame(pl.any_horizontal(EXPRS_BY_RULE.values()))
    row_index = pl.int_range(pl.len())
    return frame.with_columns(
        hour=pl.when(row_index % 40 == 0).then(-1).otherwise("hour"),
        late=pl.when(row_index % 17 > 0).then("late"),
        weight=row_index % 3,
    )


def fit_subgroups(frame, target="late", **options):
    options = {"methods": disc.Subgroups(top=20), "special": {"hour": -1}} | options
    return disc.fit(frame, target, **options)


def fit_weighted_subgroups(frame, target="late", **options):
    return fit_subgroups(frame, target, weights="weight", weight_type="frequency", **options)


def normalize_whitespace(text):
    return " ".join(text.split())


@pytest.mark.parametrize("rule", EXPRS_BY_RULE)
def test_fit_finds_and_formats_an_injected_rule(rule):
    frame = make_frame(EXPRS_BY_RULE[rule])
    model = disc.fit(frame, "late", methods="subgroups")
    expected_indicator = frame.select(EXPRS_BY_RULE[rule]).to_series()
    assert model.rules()["rule"][0] == rule
    assert model.transform(frame)["subgroups_1"].equals(expected_indicator)
    assert f"When {rule}, late = true in" in normalize_whitespace(str(model))


def assert_rule_metrics_match_rows(model, frame, target):
    labeled_frame = model.transform(frame).drop_nulls(target)
    assert model.rules().height > 3
    for rule in model.rules().iter_rows(named=True):
        y = col(target) if target == "amount" else col(target) == rule["label"]
        mean = (y * col("weight")).sum() / col("weight").sum()
        covered_frame = labeled_frame.filter(rule["feature"])
        assert rule["rows"] == pytest.approx(covered_frame["weight"].sum())
        assert rule["mean"] == pytest.approx(covered_frame.select(mean).item())
        assert rule["overall_mean"] == pytest.approx(labeled_frame.select(mean).item())


@pytest.mark.parametrize("target", ["late", "category", "amount"])
def test_rule_metrics_match_the_covered_rows_after_fit_and_recount(mixed_frame, target):
    frame = mixed_frame.with_columns(
        category=col("late").cast(pl.Int8) * (1 + col("month") % 2),
        amount=col("late") + col("assets") / 7,
    )
    columns = mixed_frame.drop("late", "weight").columns
    model = fit_weighted_subgroups(frame, target, columns=columns)
    assert_rule_metrics_match_rows(model, frame, target)

    new_frame = frame.tail(2500)
    recounted_model = model.recount(new_frame, weights="weight", weight_type="frequency")
    assert_rule_metrics_match_rows(recounted_model, new_frame, target)


def test_fit_treats_frequency_weights_as_repeated_rows(mixed_frame):
    row_indices = np.repeat(range(mixed_frame.height), mixed_frame["weight"])
    expected = fit_subgroups(mixed_frame[row_indices].drop("weight")).rules()
    assert_frame_equal(fit_weighted_subgroups(mixed_frame).rules(), expected)


def test_fit_is_independent_of_laziness_executor_and_row_order(mixed_frame):
    expected = fit_subgroups(mixed_frame)
    assert fit_subgroups(mixed_frame.reverse().lazy()) == expected
    with ThreadPoolExecutor(2) as executor:
        assert fit_subgroups(mixed_frame, executor=executor) == expected


def test_pickled_model_and_sql_give_the_same_indicators(mixed_frame):
    model = fit_subgroups(mixed_frame, methods=[disc.Subgroups(top=20), "mdlp"], encode="center")
    new_frame = (
        mixed_frame.head(400)
        .drop("late")
        .with_columns(pl.when(col("month") > 1).then(col("job", "owns")))
        .with_columns(col("job").replace("judge", "unseen"))
    )
    indicators = model.transform(new_frame).select("^subgroups_.*$")
    assert indicators.null_count().sum_horizontal().item() == 0

    loaded_model = pickle.loads(pickle.dumps(model))
    assert_frame_equal(loaded_model.transform(new_frame), model.transform(new_frame))
    assert_frame_equal(loaded_model.rules(), model.rules())
    for dialect in ("duckdb", "sqlite"):
        assert_sql_equals_transform(model, new_frame, dialect)


def test_special_code_meets_no_condition(mixed_frame):
    model = fit_subgroups(mixed_frame)
    hour_features = model.rules().filter(col("rule").str.contains("hour <="))["feature"]
    assert len(hour_features)
    special_rows = model.transform(mixed_frame.filter(hour=-1))
    assert not special_rows.select(pl.any_horizontal(*hour_features).any()).item()


def test_drift_reports_the_psi_of_each_rule():
    frame = make_frame(EXPRS_BY_RULE[RANGE_RULE])
    model = disc.fit(frame, "late", methods=disc.Subgroups(top=1))
    assert model.drift(frame).select("column", "psi").rows() == [("subgroups_1", 0)]

    shifted_frame = frame.with_columns(col("assets") / 2)
    support = model.transform(frame)["subgroups_1"].mean()
    shifted_support = model.transform(shifted_frame)["subgroups_1"].mean()
    odds_ratio = shifted_support / support * (1 - support) / (1 - shifted_support)
    expected_psi = (shifted_support - support) * np.log(odds_ratio)
    assert expected_psi != pytest.approx(0)
    assert model.drift(shifted_frame)["psi"].item() == pytest.approx(expected_psi)


def test_two_searches_work_with_replace_and_select(mixed_frame):
    methods = [disc.Subgroups(top=2), disc.Subgroups(top=1, depth=1)]
    model = fit_subgroups(mixed_frame, methods=methods, columns=["hour", "job"], replace=True)
    remaining_columns = mixed_frame.drop("hour", "job").columns
    new_columns = ["subgroups_1", "subgroups_2", "subgroups2_1"]
    assert model.transform(mixed_frame).columns == remaining_columns + new_columns
    assert model.select("subgroups_2").rules()["feature"].to_list() == ["subgroups_2"]


def test_fit_searches_for_the_given_event():
    frame = make_frame(EXPRS_BY_RULE[RANGE_RULE])
    model = disc.fit(frame, "late", methods="subgroups", event=False)
    assert set(model.rules()["label"]) == {False}


@pytest.mark.parametrize("row_count", [0, 1, 2000])
def test_fit_without_rules_adds_no_column_and_reports_why(row_count):
    frame = make_frame(pl.lit(0)).head(row_count)
    model = disc.fit(frame, "late", methods="subgroups")
    assert model.transform(frame).equals(frame)
    assert "no rule that satisfies min_support" in model.summary()["note"].item()
    assert "no rule that satisfies min_support" in str(model)


def test_cli_fits_applies_reports_and_shows_rules(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame = make_frame(EXPRS_BY_RULE[ONE_OF_RULE])
    frame.write_csv("in.csv")
    for command in (
        "fit in.csv -t late -m subgroups:top=2 --model model.json",
        "apply in.csv out.parquet --model model.json",
        "report model.json report.html --holdout in.csv",
        "show model.json",
    ):
        assert main(command.split()) == 0

    assert ONE_OF_RULE in normalize_whitespace(capsys.readouterr().out)
    assert ONE_OF_RULE.replace("<", "&lt;") in (tmp_path / "report.html").read_text("utf-8")
    expected_indicator = frame.select(EXPRS_BY_RULE[ONE_OF_RULE]).to_series()
    assert pl.read_parquet("out.parquet")["subgroups_1"].equals(expected_indicator)


def test_load_rejects_a_condition_with_an_out_of_range_bin(mixed_frame, tmp_path):
    path = tmp_path / "model.json"
    fit_subgroups(mixed_frame).save(path)
    document = json.loads(path.read_text())
    document["subgroups"][0]["rules"][0]["conditions"][0]["slot"] = 9
    path.write_text(json.dumps(document))
    with pytest.raises(disc.FileError, match="a condition's 'slot' is not a bin index"):
        disc.load(path)


@pytest.mark.parametrize(("name", "value"), [("by", "job"), ("max_candidates", 99), ("folds", 3)])
def test_augment_rejects_unsupported_options_before_reading(name, value):
    with pytest.raises(disc.OptionError, match=f"cannot be used with {name}="):
        disc.augment(pl.LazyFrame(), "y", methods="subgroups", encode="woe", **{name: value})


def test_expression_rejects_subgroups():
    with pytest.raises(disc.OptionError, match="subgroups needs several columns"):
        col("x").disc.cuts("subgroups", "y")


def test_left_closed_rule_covers_the_rows_that_its_text_describes():
    frame = make_frame(EXPRS_BY_RULE[MONTH_RULE])
    model = disc.fit(frame, "late", methods="subgroups", closed="left")
    assert model.rules()["rule"][0] == "month is 5\N{EN DASH}7 and hour >= 18"
    expected = frame.select(col("month").is_between(5, 7) & (col("hour") >= 18)).to_series()
    assert model.transform(frame)["subgroups_1"].equals(expected)


def test_is_unseen_and_drift_detect_new_levels_in_rule_columns():
    frame = make_frame(EXPRS_BY_RULE[ONE_OF_RULE]).filter(~col("job").str.starts_with("job"))
    model = disc.fit(frame, "late", methods=disc.Subgroups(top=1))
    model = pickle.loads(pickle.dumps(model))
    new_frame = frame.with_columns(col("job").replace("judge", "Judge"))
    is_renamed = frame["job"] == "judge"
    assert new_frame.select(model.is_unseen()).to_series().equals(is_renamed)
    assert model.drift(new_frame)["unseen"].item() == pytest.approx(is_renamed.mean())


def test_with_bins_requires_the_weights_of_a_weighted_subgroup_model(mixed_frame):
    model = fit_weighted_subgroups(mixed_frame)
    with pytest.raises(disc.OptionError, match="weight"):
        model.with_bins("hour", disc.Fixed([12]), mixed_frame)


def test_scorecard_rejects_a_model_with_subgroups(mixed_frame):
    model = fit_weighted_subgroups(mixed_frame)
    with pytest.raises(disc.OptionError, match="subgroups, which get no points"):
        disc.scorecard(mixed_frame, "late", bins=model)


def test_fixed_levels_rejects_a_dict():
    with pytest.raises(disc.OptionError, match="a list"):
        disc.FixedLevels({"staff": ["cook", "nurse"]})


def test_fit_reports_is_not_missing_instead_of_an_extreme_threshold():
    frame = make_frame(col("income").is_not_null() & (col("hour") > 17))
    rules = disc.fit(frame, "late", methods="subgroups").rules()
    assert rules["rule"][0] == "hour > 17 and income is not missing"


@pytest.mark.parametrize("is_continuous", [False, True])
@pytest.mark.parametrize(
    ("rule_expr", "expected_rule"),
    [
        (col("job").is_in(["cook", "pilot"]), "job is one of {cook, pilot}"),
        (~col("job").is_in(["cook", "pilot"]), "job is none of {cook, pilot}"),
    ],
    ids=["one of", "none of"],
)
def test_rule_names_no_level_that_is_not_significant(rule_expr, expected_rule, is_continuous):
    frequent_jobs = ["cook", "pilot", "nurse", "judge"] * 400
    rare_jobs = [f"small{index}" for index in range(40)] * 4
    unique_jobs = [f"single{index}" for index in range(200)]
    frame = pl.DataFrame({"job": frequent_jobs + rare_jobs + unique_jobs})
    match_count = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        uniform_noise = pl.lit(pl.Series(rng.random(frame.height)))
        normal_noise = pl.Series(rng.normal(size=frame.height))
        y = rule_expr + normal_noise if is_continuous else uniform_noise < 0.3 + 0.3 * rule_expr
        model = disc.fit(frame.with_columns(y=y), "y", methods="subgroups")
        match_count += model.rules()["rule"][0] == expected_rule
    assert match_count >= 9


def test_fit_applies_min_support_after_dropping_insignificant_levels():
    rare_jobs = [f"small{index}" for index in range(6)] * 4
    jobs = ["cook"] * 30 + rare_jobs + ["nurse"] * 1900
    # All cooks are late, as are one of four in each rare job and one of ten nurses.
    late = [True] * 30 + [True] * 6 + [False] * 18 + ([True] + [False] * 9) * 190
    frame = pl.DataFrame({"job": jobs, "late": late})
    assert disc.fit(frame, "late", methods="subgroups").rules().is_empty()
    model = disc.fit(frame, "late", methods=disc.Subgroups(min_support=0.01))
    assert model.rules()["rule"].to_list() == ["job is cook"]
