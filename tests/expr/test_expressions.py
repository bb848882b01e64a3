"""The methods of the expression namespace: their results, options and errors."""

import datetime as dt
import subprocess
import sys
from unittest.mock import patch

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal, assert_series_equal

import polars_disc as disc
from polars_disc._counting import segment_batch
from tests.support import DTYPES, EVERY_METHOD, build_expression, get_method_name

SIZE = pl.col("size")
parametrize_engines = pytest.mark.parametrize("engine", ["streaming", "in-memory"])


@parametrize_engines
@pytest.mark.parametrize("method", EVERY_METHOD, ids=get_method_name)
def test_over_and_agg_fit_each_group_separately(frame, method, engine):
    expression = build_expression(method, "size", "kind")
    windowed = frame.lazy().with_columns(expression.over("region")).collect(engine=engine)
    grouped = frame.lazy().group_by("region").agg(expression, cuts=SIZE.disc.cuts(method, "kind"))
    assert grouped.collect_schema() == grouped.collect(engine=engine).schema
    for region, bins, cuts in grouped.collect(engine=engine).iter_rows():
        rows = frame.filter(region=region)
        assert bins == rows.select(expression)["size"].to_list()
        assert bins == windowed.filter(region=region)["size"].to_list()
        assert cuts == disc.fit(rows, "kind", methods=method, columns="size").cuts("size")


@pytest.mark.parametrize("columns", [pl.col("size", "age"), cs.by_name("size", "age").as_expr()])
def test_multi_column_expression_equals_augment(frame, columns):
    result = frame.select(columns.disc.mdlp("kind").name.suffix("_mdlp"))
    expected = disc.augment(frame, "kind", methods="mdlp").select("size_mdlp", "age_mdlp")
    assert_frame_equal(result, expected)


def test_later_filter_does_not_change_fitted_bins(frame):
    bins = SIZE.disc.equal_frequency(3).alias("bin")
    lazy_result = frame.lazy().with_columns(bins).filter(SIZE > 1).head(20).collect()
    assert_frame_equal(lazy_result, frame.with_columns(bins).filter(SIZE > 1).head(20))
    assert frame.lazy().filter(bins == 0).collect().height == pytest.approx(100, abs=1)


def test_mdlp_accepts_expression_as_target(frame):
    target = pl.col("kind") == "c"
    result = frame.select(SIZE.disc.mdlp(target))
    assert result.equals(frame.with_columns(c=target).select(SIZE.disc.mdlp("c")))
    assert result["size"].max() > 0


@parametrize_engines
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["c", "z", "a", "b"])])
def test_dmiat_rules_equals_model_rules(frame, dtype, engine):
    frame = frame.cast({"kind": dtype})
    query = frame.lazy().select(SIZE.disc.dmiat_rules("kind", per_class=True))
    assert query.collect(engine=engine).schema == query.collect_schema()
    rules = query.collect(engine=engine)["size"].explode().struct.unnest()
    model = disc.fit(frame, "kind", methods=disc.DMIAT(per_class=True), columns="size")
    assert rules.rows() == model.rules().drop("column", "feature", "rule").rows()
    assert rules.height > 4


def test_dmiat_rules_returns_empty_list_for_noise(frame):
    assert frame.select(pl.col("noise").disc.dmiat_rules("kind"))["noise"].to_list() == [[]]


@pytest.mark.parametrize(("side", "label"), [("low", "a"), ("high", "c")])
def test_dmiat_flag_equals_augment_column(frame, side, label):
    flag = frame.select(SIZE.disc.dmiat_flag("kind", side=side, label=label))["size"]
    expected = disc.augment(frame, "kind")[f"size_dmiat_{side}_{label}_strongest"]
    assert_series_equal(flag, expected, check_names=False)


def test_dmiat_flag_is_false_for_class_without_rule(frame):
    assert not frame.select(SIZE.disc.dmiat_flag("kind", side="low", label="c"))["size"].any()


@pytest.mark.parametrize("missing", ["null", "bin"])
@pytest.mark.parametrize("encode", ["index", "bounds", "woe", "center"])
def test_encoded_expression_equals_augment_column(frame, encode, missing):
    frame = frame.with_columns(pl.when(SIZE != 1.5).then(SIZE), y=pl.col("kind") == "c")
    frame = frame.with_columns(pl.when(pl.col("age") > 3).then(SIZE))
    options = {"encode": encode, "missing": missing, "special": frame["size"].max()}
    expected = disc.augment(frame, "y", methods="mdlp", **options)["size_mdlp"]
    result = frame.select(SIZE.disc.mdlp("y", **options))["size"]
    assert_series_equal(result, expected, check_names=False, check_exact=True)


def test_optimal_with_weights_and_continuous_target_equals_augment(frame):
    options = {"weights": "age", "weight_type": "frequency"}
    target = pl.col("noise") + SIZE
    result = frame.select(SIZE.disc.optimal(target, trend="ascending", **options))["size"]
    method = disc.Optimal(trend="ascending")
    augmented = disc.augment(frame.with_columns(y=target), "y", methods=method, **options)
    expected = augmented["size_optimal"]
    assert_series_equal(result, expected, check_names=False)


def test_classification_task_treats_many_integers_as_classes():
    frame = pl.DataFrame({"x": range(600)}).with_columns(y=pl.col("x") // 10)
    bins = frame.select(pl.col("x").disc.caim("y", task="classification"))
    assert bins["x"].n_unique() == 60


def test_zero_and_negative_zero_are_one_class():
    frame = pl.DataFrame({"x": range(40), "y": [0.0] * 20 + [-0.0] * 20})
    assert frame.select(pl.col("x").disc.cuts("caim", "y"))["x"].to_list() == [[]]
    assert disc.fit(frame, "y", methods="caim").cuts("x") == []


def test_equal_width_does_not_sort_the_column(frame):
    count_sorted_values = segment_batch._count_sorted_values
    with patch.object(segment_batch, "_count_sorted_values", wraps=count_sorted_values) as sort_spy:
        frame.select(SIZE.disc.equal_width(4, special=1.0, weights="age"))
        assert not sort_spy.called
        frame.select(SIZE.disc.equal_frequency(4))
        assert sort_spy.called


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_callbacks_run_no_query(dtype):
    x = pl.Series([None, *range(1, 41)]).cast(dtype)
    frame = pl.DataFrame({"x": x, "y": ["a"] * 20 + ["b"] * 21, "w": 1.5})
    namespace = pl.col("x").disc
    encodings = ("index", "bounds", "woe", "center", "label", "range")
    query = frame.lazy().select(
        [namespace.mdlp("y", encode=encode, weights="w").alias(encode) for encode in encodings],
        labeled=namespace.kmeans_bins(2, labels=["a", "b"], closed="left", missing="bin", by="y"),
        cuts=namespace.cuts("kmeans", round_cuts=True),
        rules=namespace.dmiat_rules(pl.col("y").cast(pl.Enum(["b", "a"]))),
        flag=namespace.dmiat_flag("y", side="low", label="a"),
    )
    expected = query.collect()
    with patch.object(pl.DataFrame, "lazy", side_effect=AssertionError("a nested query")):
        result = query.collect()
    assert_frame_equal(result, expected)
    assert result["index"].to_list() == [None, *[0] * 19, *[1] * 21]


def test_mdlp_bins_two_thousand_columns_in_one_query():
    # A subprocess isolates the failure mode, which is a crash of the interpreter.
    script = """
import numpy as np, polars as pl, polars_disc
y = np.arange(200) % 2
frame = pl.DataFrame(np.random.default_rng(0).random((200, 2000)) + y[:, None])
frame = frame.with_columns(y=y.astype(str))
bins = pl.exclude("y").disc.mdlp("y")
for result in frame.select(bins), frame.lazy().select(bins).collect():
    assert result.width == 2000 and (result.to_numpy() == y[:, None]).all()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: pl.col("region").disc.kmeans_bins(), disc.ColumnError, "'region': it is String"),
        (lambda: SIZE.disc.mdlp("kind", weight="age"), disc.OptionError, "takes no 'weight'"),
        (lambda: SIZE.disc.cuts("kmeans", by="region"), disc.OptionError, "takes no 'by'"),
        (lambda: SIZE.disc.kmeans_bins(special={"sise": 1}), disc.ColumnError, "mean 'size'"),
        (
            lambda: pl.col("size", "age").disc.fixed(1, special={"ages": 1}),
            disc.ColumnError,
            "mean 'age'",
        ),
        (lambda: SIZE.disc.cuts("mdlp"), disc.OptionError, "mdlp learns from a target"),
        (lambda: SIZE.disc.mdlp("kind", encode="onehot"), disc.OptionError, "use augment"),
        (lambda: SIZE.disc.mdlp("kind", encode="woe"), disc.OptionError, "'kind' has 3"),
        (lambda: SIZE.disc.kmeans_bins(encode="woe"), disc.OptionError, "there is none"),
        (lambda: SIZE.disc.kmeans_bins(weights="size"), disc.DataError, "'size' are negative"),
        (lambda: SIZE.head(5).disc.mdlp("kind"), pl.exceptions.ShapeError, "length"),
        (lambda: SIZE.disc.fixed([dt.date(2020, 1, 1)]), disc.ColumnError, "not a finite number"),
        (lambda: SIZE.disc.dmiat_flag("kind", side="low", label=1), disc.OptionError, "'a', 'b'"),
        (
            lambda: SIZE.disc.dmiat_flag("kind", side="low", label="a", criterion="lift3"),
            disc.OptionError,
            "criterion must be one of 'strongest', 'entropy', 'lift2', 'lift1.5'",
        ),
    ],
)
def test_expression_rejects_invalid_input(frame, build, error, message):
    with pytest.raises(error, match=message):
        frame.select(build())


def test_expression_rejects_target_with_too_many_classes():
    frame = pl.DataFrame({"x": np.arange(3000)}).with_columns(id=pl.col("x").cast(pl.String))
    with pytest.raises(disc.DataError, match="more than 1,000 classes"):
        frame.select(pl.col("x").disc.mdlp("id"))


def test_kmeans_bins_supports_list_eval_and_literal_weight():
    frame = pl.DataFrame({"x": [[1.0, 2.0, 8.0, 9.0]]})
    bins = frame.select(pl.col("x").list.eval(pl.element().disc.kmeans_bins(2)))
    assert bins["x"].to_list() == [[0, 0, 1, 1]]
    weighted = frame.explode("x").select(pl.col("x").disc.kmeans_bins(2, weights=pl.lit(2)))
    assert weighted["x"].to_list() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "build",
    [
        lambda labels: SIZE.disc.fixed([90, 80], labels=labels),
        lambda labels: SIZE.disc.quantiles([0.9, 0.5], labels=labels),
    ],
)
def test_labels_reject_descending_cuts_and_probabilities(build):
    build(None)
    with pytest.raises(disc.OptionError, match="must be in ascending order when labels are given"):
        build(["A", "B", "C"])


@pytest.mark.parametrize(
    ("value_count", "expected"), [(1, "a"), (2, "ae"), (3, "ace"), (4, "abde"), (5, "abcde")]
)
def test_labels_are_evenly_spaced_over_fewer_bins(value_count, expected):
    frame = pl.DataFrame({"x": [0] * 70 + [*range(value_count)] * 5})
    labels = frame.select(pl.col("x").disc.equal_frequency(5, labels=list("abcde")))
    assert "".join(labels["x"].tail(value_count)) == expected


def test_fixed_uses_surplus_labels_by_position():
    labels = pl.select(pl.Series([1, 3])).select(pl.first().disc.fixed([2], labels=list("abc")))
    assert labels.to_series().to_list() == ["a", "b"]


@pytest.mark.parametrize("dtype", [pl.Enum(["no", "yes"]), pl.String])
def test_dmiat_flag_rejects_misspelled_label(dtype):
    frame = pl.DataFrame({"x": [1, 2], "y": pl.Series(["no", "yes"], dtype=dtype)})
    with pytest.raises(disc.OptionError, match=r"'Yes' is not a class of 'y'.*'no', 'yes'"):
        frame.select(pl.col("x").disc.dmiat_flag("y", side="high", label="Yes"))


@pytest.mark.parametrize(
    ("method", "options"),
    [(disc.Optimal(trend="descending"), {}), (disc.Optimal(), {"encode": "mean"})],
)
def test_error_names_task_for_integer_target_with_few_values(method, options):
    frame = pl.DataFrame({"x": range(100), "y": [1, 2, 3, 4, 5] * 20})
    with pytest.raises(disc.OptionError, match="pass task='regression'"):
        frame.select(build_expression(method, **options))
    with pytest.raises(disc.OptionError, match="pass task='regression'"):
        disc.fit(frame, "y", methods=method, **options)


def test_too_many_bins_over_all_groups_are_rejected():
    frame = pl.DataFrame({"x": range(4000), "g": [*range(2000)] * 2})
    message = "10,000 bins in each of 2,000 groups, and the limit is 15,000,000"
    with pytest.raises(disc.DataError, match=message):
        disc.fit(frame, methods=disc.EqualWidth(10_000), by="g")
    with pytest.raises(disc.DataError, match=message):
        frame.select(pl.col("x").disc.equal_width(10_000, by="g"))


def test_many_special_codes_get_one_bin_each():
    codes = np.random.default_rng(0).permutation(1000) - 1000
    frame = pl.DataFrame({"x": [0, 1, None, *codes.tolist(), codes[7]]})
    options = {"special": codes.tolist(), "missing": "bin"}
    expected = [0, 1, 1002, *range(2, 1002), 9]
    assert frame.select(pl.col("x").disc.kmeans_bins(2, **options))["x"].to_list() == expected
    table = disc.fit(frame, methods=disc.KMeans(2), **options).table()
    assert table["count"].to_list() == np.bincount(expected).tolist()
