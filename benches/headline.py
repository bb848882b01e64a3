"""The headline figures. Each is timed with its baseline in one run, and the results are compared.

`python -m benches.headline [SECTION ...]`, where the sections are the keys of `SECTIONS`.
"""

import subprocess
import sys
import tempfile
import warnings
from functools import partial

import numpy as np
import polars as pl

import polars_disc as disc
from benches import baselines
from benches.data import MILLION, add_group_column, make_categorical_frame, make_frame
from benches.harness import TABLE_HEADER, Comparison, time_interleaved
from benches.worst_case import time_searches_without_pruning

X = pl.col("x0")


def prepare_fit(frame, method):
    return partial(disc.fit, frame, "y", methods=method)


def prepare_kmeans(frame):
    return partial(disc.fit, frame.drop("y"), methods=disc.KMeans(8))


def assert_same_bins(column, cuts, baseline_cuts):
    assert (np.searchsorted(cuts, column) == np.searchsorted(baseline_cuts, column)).all()


def compute_information_value(x, y, cuts):
    """Compute the IV without smoothing. A bin that has only one class contributes nothing."""
    bin_indices = np.searchsorted(cuts, x)
    event_shares = np.bincount(bin_indices, y == 1, len(cuts) + 1) / (y == 1).sum()
    non_event_shares = np.bincount(bin_indices, y == 0, len(cuts) + 1) / (y == 0).sum()
    is_mixed = (event_shares > 0) & (non_event_shares > 0)
    woe = np.log(event_shares[is_mixed] / non_event_shares[is_mixed])
    return float((event_shares - non_event_shares)[is_mixed] @ woe)


def time_dmiat():
    frame = make_frame(MILLION, 20, 3)
    times, (model, _) = time_interleaved(prepare_fit(frame, "dmiat"), baselines.prepare_sort(frame))
    indicators = model.transform(frame)
    for name, row_count in model.rules().select("feature", "rows").iter_rows():
        assert indicators[name].sum() == row_count
    yield Comparison("D-MIAT, 1M × 20, 3 classes", "`np.sort` of each column", *times)


def time_mdlp():
    frame = make_frame(MILLION)
    times, (model, [orange_cuts]) = time_interleaved(
        prepare_fit(frame, "mdlp"), baselines.prepare_orange_mdlp(frame), budget_seconds=4
    )
    assert_same_bins(frame["x0"], model.cuts("x0"), orange_cuts)
    yield Comparison("MDLP, 1M", "Orange3, same cuts", *times)

    frame = make_frame(2000, 500)
    (seconds, *baseline_times), (model, orange_cuts, _) = time_interleaved(
        prepare_fit(frame, "mdlp"),
        baselines.prepare_orange_mdlp(frame),
        baselines.prepare_fimdlp(frame),
        budget_seconds=10,
    )
    for column, column_cuts in zip(frame.drop("y"), orange_cuts, strict=True):
        assert_same_bins(column, model.cuts(column.name), column_cuts)
    fastest_name = ("Orange3, same cuts", "`fimdlp`")[np.argmin(baseline_times)]
    yield Comparison("MDLP, 2,000 × 500", fastest_name, seconds, min(baseline_times))


def time_kmeans():
    frame = make_frame(MILLION)
    times, (model, [clusters]) = time_interleaved(
        prepare_kmeans(frame), baselines.prepare_ckmeans(frame, 8)
    )
    squared_errors = (X - X.mean().over("x0_kmeans")) ** 2
    sum_of_squares = model.transform(frame).select(squared_errors.sum()).item()
    baseline_sum_of_squares = sum(cluster.var() * len(cluster) for cluster in clusters)
    assert abs(sum_of_squares / baseline_sum_of_squares - 1) < 1e-11
    yield Comparison("k-means, 1M, 8 bins", "`ckmeans`, same sum of squares", *times)


def time_classical_methods():
    for class_count in (2, 10):
        frame = make_frame(10_000, class_count=class_count)
        times, (model, bin_edges) = time_interleaved(
            prepare_fit(frame, "caim"), baselines.prepare_caimcaim(frame)
        )
        assert_same_bins(frame["x0"], model.cuts("x0"), bin_edges[0][1:-1])
        yield Comparison(f"CAIM, 10,000, {class_count} classes", "`caimcaim`, same cuts", *times)

    frame = make_frame(MILLION)
    for method in ("caim", "ameva", "cacc", "hdd", "idd", "ur_caim"):
        times, _ = time_interleaved(
            prepare_fit(frame, method), baselines.prepare_sort(frame), budget_seconds=0.5
        )
        yield Comparison(f"`{method}`, 1M", "`np.sort`", *times)


def time_growth():
    methods = ("caim", "ur_caim", "ameva", "cacc", "hdd", "idd", "chimerge", "modified_chi2")
    for class_count in (2, 10):
        large_frame = make_frame(MILLION, class_count=class_count)
        small_frame = make_frame(MILLION // 10, class_count=class_count)
        for method in methods:
            times, _ = time_interleaved(
                prepare_fit(large_frame, method),
                prepare_fit(small_frame, method),
                budget_seconds=0.5,
            )
            yield Comparison(f"`{method}`, 1M, {class_count} classes", "100,000 rows", *times)


def time_optimal():
    frame = make_frame(MILLION)
    x = frame["x0"].to_numpy()
    y = frame["y"].to_numpy()
    # The baselines do not test significance.
    times, (model, optbinning_cuts, [fastbinning_cuts]) = time_interleaved(
        prepare_fit(frame, disc.Optimal(alpha=None)),
        baselines.prepare_optbinning(x, y, "auto"),
        baselines.prepare_fastbinning(frame),
        budget_seconds=6,
    )
    information_value = compute_information_value(x, y, model.cuts("x0"))
    for name, baseline_seconds, baseline_cuts in (
        ("optbinning", times[1], optbinning_cuts),
        ("`fastbinning`", times[2], fastbinning_cuts),
    ):
        gain = information_value / compute_information_value(x, y, baseline_cuts) - 1
        baseline_name = f"{name}; our IV is {gain:+.2%}"
        yield Comparison("`Optimal`, 1M", baseline_name, times[0], baseline_seconds)


def time_unsupervised_expressions():
    frame = make_frame(MILLION)
    for method, strategy, polars_method in (
        ("equal_width", "uniform", "bin_intervals"),
        ("equal_frequency", "quantile", "bin_quantiles"),
    ):
        expression = getattr(X.disc, method)(10)
        polars_expression = getattr(X, polars_method)(10, labels=False, right_closed=True)
        (seconds, polars_seconds, sklearn_seconds), (bins, polars_bins, _) = time_interleaved(
            partial(frame.select, expression),
            partial(frame.select, polars_expression),
            baselines.prepare_kbins(frame, strategy),
        )
        assert (bins["x0"] != polars_bins["x0"]).sum() < 10, "only a value on a cut may differ"
        description = f"`{method}` expression, 1M"
        yield Comparison(description, "`KBinsDiscretizer`", seconds, sklearn_seconds)
        yield Comparison(description, f"`{polars_method}`", seconds, polars_seconds)


def time_transform():
    frame = make_frame(MILLION, 20, 3)
    model = disc.fit(frame, "y", methods="mdlp")
    handwritten_expressions = [
        pl.col(name)
        .fill_nan(None)
        .bin_intervals(model.cuts(name), labels=False, right_closed=True)
        .alias(f"{name}_mdlp")
        for name in frame.drop("y").columns
    ]
    for size, rows in (("1M", frame), ("1", frame.head(1))):
        times, (result, expected) = time_interleaved(
            partial(model.transform, rows),
            partial(rows.with_columns, handwritten_expressions),
            max_rounds=500,
        )
        assert result.equals(expected)
        yield Comparison(f"`transform`, {size} × 20", "hand-written Polars", *times)

    frame = add_group_column(make_frame(2 * MILLION), 10_000, seed=0)
    model = disc.fit(frame, by="g", columns="x0", methods=disc.EqualFrequency(8))
    lookup_table = pl.LazyFrame({"g": np.arange(10_000), "value": 1.0})
    times, (result, _) = time_interleaved(
        lambda: model.transform(frame.lazy()).collect(),
        frame.lazy().join(lookup_table, on="g", how="left", maintain_order="left").collect,
    )
    assert result["x0"].equals(frame["x0"])
    yield Comparison("Lazy `transform`, 2M, 10,000 groups", "a left join on the keys", *times)


def time_edited_transform():
    frame = make_frame(MILLION, 20)
    names = frame.drop("y").columns
    cuts = [-1.0, 0.0, 0.5, 1.0, 2.0]
    labels = ["lowest", "low", "lower", "higher", "high", "highest"]
    labeled_model = disc.fit(frame, "y", methods=disc.Fixed(cuts), encode="label")
    for name in names:
        labeled_model = labeled_model.with_labels(name, labels)
    left_closed_model = disc.fit(frame, "y", methods=disc.Fixed(cuts), closed="left")

    values = pl.col(names).fill_nan(None)
    for description, model, expression in (
        ("labels", labeled_model, values.bin_intervals(cuts, labels=labels, right_closed=True)),
        (
            "left-closed",
            left_closed_model,
            values.bin_intervals(cuts, labels=False, right_closed=False),
        ),
    ):
        times, (result, expected) = time_interleaved(
            partial(model.transform, frame),
            partial(frame.with_columns, expression.name.suffix("_fixed")),
            budget_seconds=6,
        )
        assert result.schema == expected.schema
        assert result.equals(expected)
        yield Comparison(f"`transform`, {description}, 1M × 20", "hand-written Polars", *times)


def time_main_methods(frame, input_description, budget_seconds):
    for method_name, runner, baseline_name, baseline_runner in (
        ("MDLP", prepare_fit(frame, "mdlp"), "Orange3", baselines.prepare_orange_mdlp(frame)),
        (
            "k-means, 8 bins",
            prepare_kmeans(frame),
            "`ckmeans`",
            baselines.prepare_ckmeans(frame, 8),
        ),
        (
            "`Optimal`",
            prepare_fit(frame, "optimal"),
            "`fastbinning`",
            baselines.prepare_fastbinning(frame),
        ),
    ):
        times, _ = time_interleaved(runner, baseline_runner, budget_seconds=budget_seconds)
        yield Comparison(f"{method_name}, {input_description}", baseline_name, *times)


def time_skewed_column():
    frame = make_frame(MILLION, distribution="skewed")
    yield from time_main_methods(frame, "1M skewed", budget_seconds=4)


def time_wide_frame():
    yield from time_main_methods(make_frame(1000, 2000), "1,000 × 2,000", budget_seconds=6)


def time_groups():
    frame = add_group_column(make_frame(300_000), 10_000)
    runners = {}
    for method in ("mdlp", "equal_frequency", "dmiat", disc.KMeans(3), "optimal"):
        name = f"`augment(by=)`, `{getattr(method, 'name', method)}`"
        runners[name] = partial(disc.augment, frame, "y", by="g", methods=method)
    runners["`mdlp(by=)` expression"] = partial(frame.select, X.disc.mdlp("y", by="g"))
    runners["`mdlp(...).over`"] = partial(frame.select, X.disc.mdlp("y").over("g"))

    baseline_runner = partial(frame.select, X.bin_quantiles(10, labels=False).over("g"))
    for name, runner in runners.items():
        times, _ = time_interleaved(runner, baseline_runner)
        yield Comparison(f"{name}, 300,000 in 10,000 groups", "`bin_quantiles().over`", *times)


def count_levels_by_class(frame):
    return frame.group_by("x0", "y").len()


def time_merge_levels():
    for level_count in (50, 5000, MILLION):
        frame = make_categorical_frame(MILLION, level_count)
        runner = prepare_fit(frame, "merge_levels")
        description = f"`merge_levels`, 1M in {level_count:,} levels"
        times, _ = time_interleaved(runner, partial(count_levels_by_class, frame))
        yield Comparison(description, "`group_by(x, y).len()`", *times)
        if level_count < MILLION:
            times, _ = time_interleaved(runner, baselines.prepare_optbinning_categorical(frame))
            yield Comparison(description, "optbinning", *times)


def time_cross_fitting():
    for input_description, frame, method in (
        ("1M", make_frame(MILLION), "optimal"),
        ("10,000 × 20", make_frame(10_000, 20), "optimal"),
        ("1M in 50 levels", make_categorical_frame(MILLION, 50), "merge_levels"),
    ):
        augment = partial(disc.augment, frame, "y", methods=method, encode="woe")
        times, _ = time_interleaved(partial(augment, folds=5), augment)
        yield Comparison(f"`folds=5`, `{method}`, {input_description}", "without folds", *times)


def prepare_import(modules, cache_directory):
    # The bytecode is cached, as it is after an installation.
    cache_option = f"pycache_prefix={cache_directory}"
    command = [sys.executable, "-E", "-X", cache_option, "-c", f"import {modules}"]
    return partial(subprocess.run, command, check=True)


def time_import():
    with tempfile.TemporaryDirectory() as cache_directory:
        times, _ = time_interleaved(
            prepare_import("polars_disc", cache_directory),
            prepare_import("polars, numpy", cache_directory),
            budget_seconds=10,
        )
    yield Comparison("`import polars_disc`", "`import polars, numpy`", *times)


SECTIONS = {
    "dmiat": time_dmiat,
    "mdlp": time_mdlp,
    "kmeans": time_kmeans,
    "optimal": time_optimal,
    "skewed": time_skewed_column,
    "classical": time_classical_methods,
    "equal": time_unsupervised_expressions,
    "wide": time_wide_frame,
    "groups": time_groups,
    "levels": time_merge_levels,
    "folds": time_cross_fitting,
    "transform": time_transform,
    "edited": time_edited_transform,
    "import": time_import,
    "worst_case": time_searches_without_pruning,
    "growth": time_growth,
}


def main(section_names):
    if unknown_names := set(section_names) - SECTIONS.keys():
        sys.exit(f"unknown sections {sorted(unknown_names)}; choose among {', '.join(SECTIONS)}")
    print(TABLE_HEADER)
    for name in section_names or SECTIONS:
        for comparison in SECTIONS[name]():
            print(comparison, flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # The baselines emit many warnings.
    main(sys.argv[1:])
