"""Signal in missing values, the event, and cross-fitting that prevents target leakage."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_series_equal
from sklearn.metrics import roc_auc_score

import polars_disc as disc
from tests.support import make_frame_from_counts

X = pl.col("x").disc


def get_result_per_value(result):
    return result.unique("x", maintain_order=True)[:, -1].to_list()


@pytest.mark.parametrize(
    ("reserved_value", "options"), [(None, {"missing": "bin"}), (-9, {"special": -9})]
)
def test_woe_captures_signal_only_in_missing_values_or_special_codes(reserved_value, options):
    frame = make_frame_from_counts({1: (10, 90), reserved_value: (80, 20)})
    result = disc.augment(frame, "y", methods="optimal", encode="woe", **options)
    assert get_result_per_value(result) == pytest.approx([-1.997, 1.587], abs=1e-3)


def test_table_and_strength_include_missing_rows_without_a_bin():
    frame = make_frame_from_counts({1: (10, 90), None: (80, 20)})
    model = disc.fit(frame, "y", methods="optimal")
    assert model.transform(frame).equals(frame)
    rows = model.table().select("bin", "label", "count", "share_true").rows()
    assert rows == [(0, "(-inf, inf)", 100, 0.1), (None, "missing", 100, 0.8)]
    with_bin = disc.fit(frame, "y", methods="optimal", missing="bin").table()
    assert model.summary()["strength"].item() == pytest.approx(with_bin["iv"].sum())


def test_summary_ranks_missing_debt_ratios_highest_in_hmeq(data_directory):
    loans = pl.read_csv(data_directory / "mixed" / "hmeq.csv", infer_schema_length=None)
    summary = disc.fit(loans, "BAD", methods="optimal").summary()
    strongest = summary.sort("strength").row(-1, named=True)
    assert strongest["column"] == "DEBTINC"
    assert strongest["strength"] == pytest.approx(2.0, abs=0.15)


def test_summary_ranks_a_sparse_column_below_a_full_one():
    rng = np.random.default_rng(0)
    x = rng.random(5000)
    full = x + rng.normal(size=5000) / 5
    sparse = np.where(rng.random(5000) < 0.98, np.nan, x)
    frame = pl.DataFrame({"sparse": sparse, "full": full, "y": x > 0.5})
    assert disc.fit(frame, "y").summary().sort("strength")["column"][-1] == "full"


def test_event_selects_the_class_for_woe_mean_and_trend():
    frame = make_frame_from_counts({1: (10, 40), 2: (30, 20)}).with_columns(
        y=pl.when("y").then(pl.lit("bad")).otherwise(pl.lit("good"))
    )
    ascending_method = disc.Optimal(trend="ascending")
    model = disc.fit(frame, "y", methods=ascending_method, event="bad", encode="woe")
    assert get_result_per_value(model.transform(frame)) == pytest.approx([-0.981, 0.811], abs=1e-3)
    assert get_result_per_value(model.transform(frame, encode="mean")) == pytest.approx([0.2, 0.6])
    woe = frame.select(X.optimal("y", trend="ascending", event="bad", encode="woe"))["x"]
    assert woe.equals(model.transform(frame)[:, -1])
    assert disc.fit(frame.lazy(), "y", methods=ascending_method, event="bad", encode="woe") == model
    assert set(model.table()["event"]) == {"bad"}
    assert "event is bad" in " ".join(str(model).split())
    assert disc.fit(frame, "y", methods=ascending_method).cuts("x") == []


@pytest.mark.parametrize(("y", "event"), [(False, None), (0, None), ("good", "bad")])
def test_mean_encoding_is_zero_without_an_event(y, event):
    frame = pl.DataFrame({"x": [1, 2], "y": y})
    assert frame.select(X.optimal("y", encode="mean", event=event))["x"].to_list() == [0, 0]


def test_mean_encoding_gives_an_empty_bin_the_overall_mean():
    frame = pl.DataFrame({"x": [1, 1, 1, 9], "y": [0.5, 1.5, 1.0, 5.0]})
    model = disc.fit(frame, "y", methods=disc.Fixed([3, 6]), encode="mean")
    assert model.transform(pl.DataFrame({"x": [1, 5, 9]}))[:, -1].to_list() == [1, 2, 5]


def test_table_reports_unweighted_rows_beside_weighted_counts():
    frame = make_frame_from_counts({1: (10, 975), 2: (10, 5)}).with_columns(w=1 + 48 * pl.col("y"))
    table = disc.fit(frame, "y", methods="optimal", weights="w", weight_type="frequency").table()
    assert table.select("count", "rows").rows() == [(1465, 985), (495, 15)]


@pytest.fixture(scope="module")
def noisy_frame():
    rng = np.random.default_rng(0)
    x = rng.normal(size=6000)
    return pl.DataFrame(
        {
            "x": x,
            "text": (x * 2).round().astype(str),
            "noise": rng.random(6000) < 0.5,
            "y": x + rng.normal(size=6000) > 0,
            "amount": x + rng.normal(size=6000),
            "g": rng.integers(0, 100, 6000),
            "few": rng.integers(0, 3, 6000),
            "fold": rng.choice(["u", "v", "w"], 6000),
        }
    ).with_columns(nested=pl.when(pl.col("g") < 50).then("fold").otherwise(pl.lit("shared")))


def test_folds_prevent_target_leakage(noisy_frame):
    def compute_auc(**options):
        expression = X.optimal("noise", by="g", encode="woe", alpha=None, **options)
        return roc_auc_score(noisy_frame["noise"], noisy_frame.select(expression)["x"])

    assert compute_auc() > 0.6
    assert compute_auc(folds=5) == pytest.approx(0.5, abs=0.025)


@pytest.mark.parametrize("by", [None, "few", "nested"])
@pytest.mark.parametrize(
    ("column", "method", "target", "encode"),
    [
        ("x", "mdlp", "y", "woe"),
        ("x", "optimal", "amount", "mean"),
        ("x", "mdlp", "y", "bounds"),
        ("text", "merge_levels", "y", "label"),
        ("text", "merge_levels", "amount", "mean"),
    ],
)
def test_each_fold_equals_a_fit_on_the_other_folds(noisy_frame, column, method, target, encode, by):
    options = {"encode": encode, "by": by}
    result = disc.augment(
        noisy_frame, target, methods=method, columns=column, folds="fold", **options
    )
    assert result.columns == [*noisy_frame.columns, f"{column}_{method}"]
    for fold in "uvw":
        training_rows = noisy_frame.filter(pl.col("fold") != fold)
        model = disc.fit(training_rows, target, methods=method, columns=column, **options)
        expected = model.transform(noisy_frame.filter(fold=fold))[:, -1]
        assert_series_equal(result.filter(fold=fold)[:, -1], expected.cast(result.dtypes[-1]))
    expression = getattr(pl.col(column).disc, method)(target, folds="fold", **options)
    assert_series_equal(noisy_frame.select(expression)[column], result[:, -1], check_names=False)


@pytest.mark.parametrize("group_count", [None, 2, 7])
@pytest.mark.parametrize("methods", [None, "optimal"])
def test_augment_with_folds_has_the_schema_of_transform(methods, group_count):
    rng = np.random.default_rng(0)
    y = rng.random(600) < 0.5
    weak_features = {f"x{index}": rng.normal(size=600) + y * index / 100 for index in range(60)}
    frame = pl.DataFrame({**weak_features, "y": y, "g": np.arange(600) % (group_count or 1)})
    options = {"methods": methods, "by": "g" if group_count else None, "encode": "woe"}
    expected = disc.fit(frame, "y", **options).transform(frame).schema
    assert len(expected) > frame.width + 10
    assert not any(name.startswith("x0_") for name in expected)
    assert disc.augment(frame, "y", folds=5, **options).schema == expected


def test_augment_cross_fits_indicators_in_every_group(noisy_frame):
    options = {"methods": disc.DMIAT(per_class=True), "columns": "x", "by": "nested"}
    result = disc.augment(noisy_frame, "y", folds="fold", encode="woe", **options).filter(fold="v")
    model = disc.fit(noisy_frame.filter(pl.col("fold") != "v"), "y", **options)
    rules = model.rules().filter(side="high", label=True, criterion="strongest")
    cuts = dict(zip(rules["group"].struct["nested"], rules["threshold"], strict=True))
    assert {"shared", None} <= cuts.keys()
    assert "v" not in cuts
    expected = [x > cuts.get(key, cuts[None]) for key, x in result["nested", "x"].rows()]
    assert result["x_dmiat_high_true_strongest"].to_list() == expected


def test_folds_under_over_use_only_the_rows_of_their_window(noisy_frame):
    means = X.mdlp("y", by="nested", folds="fold", encode="mean")
    windowed_result = noisy_frame.with_columns(mean=means.over("few"))
    for window in windowed_result.partition_by("few"):
        assert_series_equal(window.select(mean=means)["mean"], window["mean"])


def test_integer_folds_assign_the_same_rows_in_every_interface(noisy_frame):
    frame = noisy_frame.select("x", "y")
    options = {"methods": "mdlp", "encode": "woe", "folds": 4}
    result = disc.augment(frame, "y", **options)
    assert result.columns == ["x", "y", "x_mdlp"]
    assert disc.augment(frame.lazy(), "y", **options).collect().equals(result)
    assert pl.DataFrame(disc.augment(pa.table(frame.to_dict()), "y", **options)).equals(result)
    assert frame.select(X.mdlp("y", encode="woe", folds=4))["x"].equals(result["x_mdlp"])
    assert result.sort("x").head(40)["x_mdlp"].n_unique() == 4


def test_dmiat_flag_uses_the_threshold_of_the_other_folds():
    rng = np.random.default_rng(0)
    x = rng.normal(size=900)
    frame = pl.DataFrame({"x": x, "y": x + rng.normal(size=900) > 1, "k": np.arange(900) % 3})
    indicator = pl.col("x").disc.dmiat_flag("y", side="high", label=True, folds="k")
    rules = disc.fit(frame.filter(pl.col("k") > 0), "y", methods=disc.DMIAT(per_class=True)).rules()
    rules = rules.filter(column="x", side="high", label=True, criterion="strongest")
    cut = rules["threshold"][0]
    assert (frame.select(indicator)["x"].to_numpy()[::3] == (x[::3] > cut)).all()


def test_fold_assignment_does_not_align_with_periodic_rows():
    frame = pl.DataFrame({"x": np.arange(1000) % 5}).with_columns(y=pl.col("x") == 0)
    means = frame.select(X.mdlp("y", encode="mean", folds=5))["x"]
    assert means.equals(frame["y"].cast(pl.Float64))


def test_folds_prevent_leakage_if_the_row_order_is_nondeterministic(noisy_frame):
    rng = np.random.default_rng(0)
    shuffled = noisy_frame.lazy().map_batches(lambda rows: rows[rng.permutation(rows.height)])
    options = {"methods": disc.Optimal(alpha=None), "columns": "x", "by": "g", "encode": "woe"}
    result = shuffled.disc.augment("noise", folds=5, **options).collect()
    assert roc_auc_score(result["noise"], result["x_optimal"]) == pytest.approx(0.5, abs=0.025)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"event": "maybe"}, "'maybe' is not a class of 'y'; choose False or True"),
        ({"target": "few", "event": 1}, "event needs a target with two classes, and 'few' has 3"),
        ({"target": None, "event": 1}, "event needs a target"),
        ({"target": "few", "encode": "mean"}, "two classes or a continuous one"),
        ({"folds": 5}, "encode='index' cannot be used with folds="),
        ({"folds": 1, "encode": "woe"}, "folds must be an integer from 2 to 100"),
        ({"folds": "amount", "encode": "woe"}, "more than 100 keys"),
        ({"folds": "y", "encode": "woe"}, "is also the target or a group"),
        ({"fold": 5}, "augment takes no 'fold'"),
    ],
)
def test_augment_rejects_invalid_event_encoding_and_folds(noisy_frame, options, message):
    with pytest.raises(disc.DiscError, match=message):
        disc.augment(noisy_frame, **{"target": "y", "columns": "x"} | options)


@pytest.mark.parametrize(
    ("folds", "message"), [([1, 1, 1], "has one key"), ([1, 2, None], "give every row a fold")]
)
def test_augment_rejects_a_constant_or_null_fold_column(folds, message):
    frame = pl.DataFrame({"x": [1, 2, 3], "y": [0, 1, 1], "fold": folds})
    with pytest.raises(disc.DataError, match=message):
        disc.augment(frame, "y", folds="fold", encode="woe")
