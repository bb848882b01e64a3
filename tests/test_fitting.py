"""`fit` and `augment`: column selection, frame types, targets and errors."""

import datetime as dt
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from unittest.mock import patch

import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import polars_disc as disc
from polars_disc import functions
from polars_disc._fit import column_batches
from polars_disc._fit.config import FitConfig


def get_summary_values(model, column):
    return model.summary()[column].unique(maintain_order=True).to_list()


@pytest.mark.parametrize(
    ("target", "expected"),
    [("kind", ["dmiat", "mdlp"]), ("noise", ["optimal"]), (None, ["kmeans"])],
)
def test_fit_chooses_default_methods_by_target_type(frame, target, expected):
    assert get_summary_values(disc.fit(frame, target), "method") == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["size", "age", "noise"]),
        ({"weights": "age", "weight_type": "sampling"}, ["size", "noise"]),
        ({"by": "age", "methods": "equal_width"}, ["size", "noise"]),
        ({"columns": ["noise", "size"]}, ["noise", "size"]),
        ({"columns": cs.float() | cs.by_name("kind")}, ["size", "noise"]),
        ({"columns": "day"}, ["day"]),
    ],
)
def test_fit_selects_expected_columns(frame, options, expected):
    frame = frame.with_columns(day=pl.col("age").cast(pl.Date))
    assert get_summary_values(disc.fit(frame, "kind", **options), "column") == expected


def test_augment_keeps_input_columns_unchanged(frame):
    result = frame.disc.augment("kind")
    assert_frame_equal(result[:, : frame.width], frame)
    assert {"size_mdlp", "age_mdlp", "size_dmiat_high_c_strongest"} < set(result.columns)
    assert not [name for name in result.columns if name.startswith("noise_")]


def test_replace_drops_selected_columns_even_without_cuts(frame):
    result = disc.augment(frame, "kind", methods="mdlp", replace=True)
    assert result.columns == ["region", "kind", "size_mdlp", "age_mdlp"]


def test_fit_numbers_repeated_method(frame):
    model = disc.fit(frame, methods=[disc.KMeans(2), disc.KMeans(4)], columns="size")
    assert model.transform(frame).columns[-2:] == ["size_kmeans", "size_kmeans_2"]
    assert model.cuts("size", "kmeans_2") == model.cuts("size", disc.KMeans(4))
    assert len(model.cuts("size", "kmeans")) == 1


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_lazy_augment_equals_eager(frame, engine):
    query = frame.lazy().disc.augment("kind")
    assert_frame_equal(query.collect(engine=engine), disc.augment(frame, "kind"))
    assert query.collect_schema() == disc.augment(frame, "kind").schema


def test_lazy_augment_defers_reading_and_fits_once(frame, tmp_path):
    query = pl.scan_parquet(tmp_path / "in.parquet").disc.augment("kind")
    frame.write_parquet(tmp_path / "in.parquet")
    with patch.object(functions, "fit_model", wraps=functions.fit_model) as fit_spy:
        query.collect_schema()
        query.sink_parquet(tmp_path / "out.parquet")
        first_rows = query.head(5).collect()
    assert fit_spy.call_count == 1
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), disc.augment(frame, "kind"))
    assert_frame_equal(first_rows, disc.augment(frame, "kind").head(5))


def test_fit_aligns_values_with_target_when_row_order_varies(frame):
    random = np.random.default_rng(0)
    shuffled = frame.lazy().map_batches(
        lambda rows: rows[random.permutation(rows.height)], projection_pushdown=False
    )
    with patch("polars_disc._counting.reader.VALUES_PER_READ", 1):
        assert disc.fit(shuffled, "kind") == disc.fit(frame, "kind")


def test_augment_preserves_arrow_types(frame):
    table = pa.table(frame.to_dict(as_series=False))
    result = disc.augment(table, "kind")
    assert result.select(table.column_names).equals(table)
    assert_frame_equal(pl.DataFrame(result), disc.augment(frame, "kind"))
    assert "size" not in disc.augment(table, "kind", replace=True).column_names


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize("encode", ["index", "woe"])
def test_names_and_labels_are_not_interpreted_as_patterns(frame, encode, is_lazy):
    frame = frame.with_columns(kind=pl.when(kind="a").then(pl.lit("^.*$")).otherwise(pl.lit("*")))
    names = {"size": "*", "age": "^.*$", "noise": "<b>'\"", "region": "^g$", "kind": "^a$"}
    renamed = pl.DataFrame([frame[old].alias(new) for old, new in names.items()])
    options = {"encode": encode, "replace": True}
    expected = disc.augment(frame, "kind", by="region", **options)
    source = renamed.lazy() if is_lazy else renamed
    result = disc.augment(source, "^a$", by="^g$", **options).lazy().collect()
    assert result.rows() == expected.rows()
    assert "*_dmiat_low_^.*$_strongest" in result.columns
    assert disc.fit(renamed, "^a$", by="^g$").table("*").height > 2

    bins = renamed.select(cs.by_name("*").as_expr().disc.mdlp("^a$"))
    assert bins.rows() == frame.select(pl.col("size").disc.mdlp("kind")).rows()


@pytest.mark.parametrize(
    ("values", "options", "expected_method"),
    [
        (range(50), {}, "dmiat"),
        (range(51), {}, "optimal"),
        ([0.0, 1.0], {}, "dmiat"),
        ([0.0, 1.5], {}, "optimal"),
        ([0.0, 1.5, float("nan")], {"task": "classification"}, "dmiat"),
        ([0, 1], {"task": "regression"}, "optimal"),
        ([True, False], {"task": "regression"}, "optimal"),
    ],
)
def test_fit_infers_task_from_target_values(values, options, expected_method):
    frame = pl.DataFrame({"x": range(len(values)), "y": values})
    assert get_summary_values(disc.fit(frame, "y", **options), "method")[0] == expected_method


@pytest.mark.parametrize(
    "dtype", [pl.Boolean, pl.UInt8, pl.Int128, pl.Float32, pl.Decimal(5, 1), pl.String]
)
def test_fit_and_cuts_expression_accept_target_dtype(dtype):
    frame = pl.DataFrame({"x": range(41), "y": pl.Series([0] * 20 + [1] * 20 + [None]).cast(dtype)})
    assert disc.fit(frame, "y").cuts("x", "mdlp") == [19]
    assert frame.select(pl.col("x").disc.cuts("mdlp", "y"))["x"].to_list() == [[19]]


def test_cuts_are_invariant_to_offset_and_scale_of_continuous_target(frame):
    def fit_size_cuts(target):
        return disc.fit(frame.with_columns(y=target), "y", columns="size").cuts("size")

    y = (pl.col("size") * 4 + pl.col("noise") * 16).round() + 0.5
    expected = fit_size_cuts(y)
    assert expected != []
    assert fit_size_cuts(y + 2.0**45) == expected
    assert fit_size_cuts(y * 2.0**-200) == expected


def test_equal_fractional_weights_keep_cuts_and_scale_counts(frame):
    weighted = disc.fit(frame.with_columns(w=0.001), "kind", weights="w")
    assert weighted.cuts("size") == disc.fit(frame, "kind").cuts("size")
    assert weighted.table("size", "mdlp")["count"].sum() == pytest.approx(0.3)


def test_fit_counts_each_column_once_for_all_methods(frame):
    with patch.object(
        column_batches, "SegmentBatch", wraps=column_batches.SegmentBatch
    ) as batch_spy:
        disc.fit(frame, "kind", methods=["dmiat", "mdlp", "kmeans", "caim"])
    assert sum(call.args[1].segment_count for call in batch_spy.call_args_list) == 3


def test_import_loads_only_polars_and_numpy():
    script = (
        "import sys, polars, numpy; before = set(sys.modules); import polars_disc;"
        "print(*{m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert set(result.stdout.split()) - {"polars", "numpy"} == {"polars_disc"}


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"target": "Kind"}, disc.ColumnError, "no target 'Kind'; did you mean 'kind'"),
        ({"columns": "zzz"}, disc.ColumnError, "no column 'zzz'; choose among 'size'"),
        ({"columns": cs.by_name("zzz")}, disc.ColumnError, "zzz"),
        (
            {"columns": "region", "methods": "kmeans"},
            disc.ColumnError,
            "'region': it is String; use a categorical method",
        ),
        ({"columns": "age", "target": "age"}, disc.ColumnError, "'age': it is the target"),
        ({"columns": pl.col("age") + 1}, disc.OptionError, "names or a selector"),
        ({"target": "day"}, disc.ColumnError, "'day' as the target: it is Date"),
        ({"target": "kind", "task": "regression"}, disc.ColumnError, "cannot apply"),
        ({"target": "infinite"}, disc.DataError, "'infinite' has infinite values"),
        ({"methods": "mdlp"}, disc.OptionError, "mdlp learns from a target"),
        ({"methods": "MDL"}, disc.OptionError, "'MDL' is not a method"),
        ({"methods": "fixed"}, disc.OptionError, r"pass Fixed\("),
        ({"methods": []}, disc.OptionError, "one method or more"),
        ({"methods": disc.Fixed([1.2, 1.7])}, disc.ColumnError, "'age'.*same value as the cut 1.2"),
        ({"methods": disc.Fixed([1e30])}, disc.ColumnError, "'age'.*out of that range"),
        ({"encode": "onehot", "by": "region"}, disc.OptionError, "cannot be used with by="),
        ({"encode": "woe", "target": "kind"}, disc.OptionError, "two classes"),
        ({"missing": "drop"}, disc.OptionError, "missing must be one of 'null', 'bin'"),
        ({"weights": "size"}, disc.DataError, "'size' are negative, null or not finite"),
        ({"weights": "infinite"}, disc.DataError, "'infinite' are negative, null or not finite"),
        ({"weights": "region"}, disc.ColumnError, "cannot weigh rows by 'region'"),
        ({"special": ["-9"]}, disc.OptionError, "'-9' cannot occur in 'size'"),
        ({"special": {"ages": [1]}}, disc.ColumnError, "did you mean 'age'"),
        ({"max_candidates": 2}, disc.OptionError, "at least 8"),
        (
            {"methods": "modified_chi2", "target": "kind", "max_candidates": 99},
            disc.OptionError,
            "needs all rows",
        ),
    ],
)
def test_fit_rejects_invalid_input(frame, options, error, message):
    frame = frame.with_columns(day=dt.date(2020, 1, 1), infinite=np.inf)
    with pytest.raises(error, match=message):
        disc.fit(frame, **options)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: disc.KMeans(0), "bins must be an integer from 1 to 1,024 or None, not 0"),
        (lambda: disc.EqualWidth(2.5), "bins must be an integer"),
        (lambda: disc.DMIAT(min_lift=1), "above 1"),
        (lambda: disc.DMIAT(min_lift=None, max_entropy=None), "given when max_entropy is None"),
        (lambda: disc.DMIAT(min_support=10), "from 0 to 1"),
        (lambda: disc.ChiMerge(alpha=0), "between 0 and 1"),
        (lambda: disc.Optimal(trend="up"), "trend must be one of"),
        (lambda: disc.HDD(max_bins=True), "max_bins"),
        (lambda: disc.fit({"x": [1]}), "not builtins.dict"),
        (lambda: disc.augment(pl.LazyFrame(), encode="x"), "encode must be"),
    ],
)
def test_invalid_options_raise_before_reading_data(build, message):
    with pytest.raises(disc.OptionError, match=message):
        build()


def test_augment_rejects_existing_output_name(frame):
    with pytest.raises(disc.ColumnError, match="cannot add 'size_mdlp' for 'size'"):
        disc.augment(frame.with_columns(size_mdlp=pl.lit("mine")), "kind")


def test_fit_rejects_target_with_too_many_classes():
    frame = pl.DataFrame({"x": range(1001)}).with_columns(id=pl.col("x").cast(pl.String))
    assert disc.fit(frame.head(1000), "id", methods="mdlp").summary().height == 1
    with pytest.raises(disc.DataError, match="'id' has more than 1,000 classes"):
        disc.fit(frame, "id")


def test_fit_rejects_column_that_exceeds_memory():
    with (
        patch("polars_disc._counting.reader.count_rows", return_value=10**13),
        pytest.raises(disc.DataError, match=r"'size' exactly.*set max_candidates"),
    ):
        disc.fit(pl.LazyFrame({"size": range(70_000)}))


@pytest.mark.parametrize(("scale", "offset"), [(1, 2**60), (1e-170, 0), (1e160, 0)])
def test_optimal_handles_continuous_target_of_extreme_magnitude(scale, offset):
    frame = pl.DataFrame({"x": range(100)}).with_columns(t=pl.col("x") // 50 * scale + offset)
    model = disc.fit(frame, "t", task="regression")
    assert model.cuts("x") == [49]
    assert model.table()["mean"].to_list() == pytest.approx(
        [offset, offset + scale], rel=1e-12, abs=0
    )
    cuts = frame.select(pl.col("x").disc.cuts("optimal", "t", task="regression"))
    assert cuts["x"].to_list() == [[49]]


def test_fit_accepts_iterators_and_numpy_scalars(frame):
    model = disc.fit(
        frame.lazy(),
        "kind",
        methods=iter([disc.KMeans(np.int8(100)), disc.DMIAT(min_lift=np.float32(1.1))]),
        by=iter(["region"]),
        special=iter([20]),
        max_candidates=np.int64(200),
    )
    methods = [disc.KMeans(100, epsilon=0), disc.DMIAT(min_lift=1.1)]
    assert model == disc.fit(
        frame, "kind", methods=methods, by="region", special=20, max_candidates=200
    )


def test_augment_preserves_arrow_columns_unsupported_by_polars():
    table = pa.table({"x": [1, 9], "wide": pa.array([1, 2], pa.decimal256(50, 0))})
    assert disc.augment(table, methods=disc.KMeans(2)).drop_columns("x_kmeans").equals(table)
    with pytest.raises(disc.ColumnError, match=r"'wide'.*decimal256"):
        disc.fit(table, columns="wide")


def test_lazy_augment_result_can_be_sent_to_process_pool(frame):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        augmented = frame.lazy().disc.augment("kind", executor=pool)
        model = disc.fit(augmented, "kind", columns="size_mdlp", executor=pool)
    assert model == disc.fit(augmented.collect(), "kind", columns="size_mdlp")


def test_round_cuts_handles_datetimes_near_maximum():
    timestamps = pl.Series([dt.datetime(9999, 1, 5), dt.datetime(9999, 12, 31)])
    frame = pl.DataFrame({"t": timestamps.dt.replace_time_zone("Asia/Tokyo")})
    [cut] = disc.fit(frame, columns="t", methods=disc.KMeans(2), round_cuts=True).cuts("t")
    assert (cut.month, cut.day, cut.hour) == (7, 1, 0)


def test_chained_lazy_augments_resolve_each_step_once(frame):
    query = frame.lazy().select(x="size")
    for step in range(12):
        name = "x" + "_equal_width" * step
        method = disc.EqualWidth(20 - step)
        query = query.disc.augment(columns=name, methods=method).filter(pl.col("x") > -9)
    assert query.collect().width == 13

    callback = functions._DeferredAugment
    with patch.object(callback, "__call__", autospec=True, side_effect=callback.__call__) as spy:
        query.head().collect()
    assert spy.call_count == 12


def test_augment_with_fold_count_keeps_column_named_like_temporary_fold_column(frame):
    name = FitConfig.temporary_fold_name
    options = {"methods": {"size": "mdlp"}, "encode": "center", "folds": 3}
    expected = disc.augment(frame, "kind", **options).rename({"age": name})
    assert_frame_equal(disc.augment(frame.rename({"age": name}), "kind", **options), expected)


def test_fit_keeps_method_order_of_each_column(frame):
    methods = {"size": ["kmeans", "equal_width"], "noise": ["equal_width", "kmeans"]}
    assert disc.fit(frame, methods=methods).summary().select("column", "method").rows() == [
        ("size", "kmeans"),
        ("size", "equal_width"),
        ("noise", "equal_width"),
        ("noise", "kmeans"),
    ]


def test_augment_result_converts_to_pandas_with_integer_column_names():
    table = pa.Table.from_pandas(pd.DataFrame([[1, 5], [9, 5]]))
    result = disc.augment(table, methods=disc.KMeans(2)).to_pandas()
    assert result.to_dict("list") == {"0": [1, 9], "1": [5, 5], "0_kmeans": [0, 1]}
