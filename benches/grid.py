"""Time every method through every interface on many inputs, and list the worst ratios first.

`python -m benches.grid [WORD ...]` runs the cases whose description contains all the words.

The baseline of a case is the fastest other library that supports its input. If there is none,
it is a lower bound: `np.sort` of each column, a group-by for text, or a copy of the file.
"""

import subprocess
import sys
import tempfile
import warnings
from contextlib import chdir
from functools import lru_cache, partial
from typing import NamedTuple

import polars as pl
from tqdm import tqdm

import polars_disc as disc
from benches import baselines
from benches.data import (
    DISTRIBUTIONS,
    MILLION,
    add_group_column,
    make_categorical_frame,
    make_frame,
    to_arrays,
)
from benches.harness import format_milliseconds, format_row, time_interleaved
from polars_disc.methods import METHODS
lazy from polars_disc.sklearn import Augmenter

SLOW_METHODS = ("chimerge", "modified_chi2")
"""These merge one pair of intervals at a time in Python, so they get smaller inputs."""
SLOW_METHOD_DIVISOR = 20
MAX_CKMEANS_BINS = 255
LOWER_BOUND = "lower bound"


class Case(NamedTuple):
    method: disc.Method
    interface: str = "fit"
    row_count: int = MILLION
    column_count: int = 1
    class_count: int = 2
    distribution: str = "distinct"
    group_count: int = 0

    @property
    def input_spec(self):
        """The arguments of `make_input`."""
        return (
            self.row_count,
            self.column_count,
            self.class_count,
            self.distribution,
            self.group_count,
        )

    @property
    def file_format(self):
        return "csv" if self.interface.startswith("CSV") else "parquet"

    def __str__(self):
        bins = f"({self.method.bins})" if self.method.name == "kmeans" else ""
        size = f"{self.row_count:,} × {self.column_count:,}, {self.class_count} classes"
        groups = f", {self.group_count:,} groups" if self.group_count else ""
        method = f"`{self.method.name}{bins}`"
        return f"{method} | {self.interface} | {size}, {self.distribution}{groups}"


class Measurement(NamedTuple):
    case: Case
    baseline_name: str
    seconds: float
    baseline_seconds: float

    @property
    def ratio(self):
        return self.seconds / self.baseline_seconds


def iter_numeric_methods():
    configured_methods = {
        "fixed": disc.Fixed([0, 1]),
        "kmeans": disc.KMeans(8),
        "quantiles": disc.Quantiles([0.3, 0.7]),
    }
    for name, method_class in METHODS.items():
        if method_class.input_type == "numbers":
            yield configured_methods.get(name) or method_class()


def iter_numeric_cases(method):
    for interface in COMMON_INTERFACES:
        yield Case(method, interface)
    for interface in ("over", "by", "fit"):
        yield Case(method, interface, row_count=300_000, group_count=10_000)
    for row_count in (1000, 30_000, 10 * MILLION):
        yield Case(method, row_count=row_count)
    for interface in ("expression", "fit"):
        yield Case(method, interface, row_count=1000, column_count=2000)
    if method.is_supervised:
        for class_count in (10, 100):
            yield Case(method, class_count=class_count)
    for distribution in DISTRIBUTIONS:
        has_float_cuts_for_dates = method.name == "fixed" and distribution == "dates"
        if distribution != "distinct" and not has_float_cuts_for_dates:
            yield Case(method, distribution=distribution)


def shrink_slow_case(case):
    if case.method.name not in SLOW_METHODS or case.row_count * case.column_count <= 30_000:
        return case
    if case.column_count > 1:
        return case._replace(column_count=case.column_count // SLOW_METHOD_DIVISOR)
    return case._replace(
        row_count=case.row_count // SLOW_METHOD_DIVISOR,
        group_count=case.group_count // SLOW_METHOD_DIVISOR,
    )


def iter_cases():
    for method in iter_numeric_methods():
        yield from map(shrink_slow_case, iter_numeric_cases(method))
    for bin_count in (2, 32, MAX_CKMEANS_BINS):
        for distribution in ("distinct", "even"):
            yield Case(disc.KMeans(bin_count), distribution=distribution)
    yield Case(disc.KMeans(MAX_CKMEANS_BINS + 1), distribution="even")
    for method in (disc.MergeLevels(), disc.FrequentLevels()):
        for interface in ("expression", "fit", "lazy augment", "command", "CSV command"):
            for row_count, level_count in ((1000, 20), (MILLION, 200), (MILLION, 100_000)):
                yield Case(method, interface, row_count, distribution=f"{level_count} levels")
    for row_count, column_count in ((1000, 10), (500_000, 10), (1000, 500)):
        for interface in ("folds", "edits", "recount", "table", "scorecard", "CSV command"):
            yield Case(disc.Optimal(), interface, row_count, column_count)
        for interface in ("fit", "lazy augment", "command"):
            yield Case(disc.Subgroups(), interface, row_count, column_count)


@lru_cache(maxsize=1)
def make_input(row_count, column_count, class_count, distribution, group_count):
    if distribution.endswith("levels"):
        level_count = int(distribution.split()[0])
        return make_categorical_frame(row_count, level_count, seed=1)
    frame = make_frame(row_count, column_count, class_count, distribution, seed=1)
    return add_group_column(frame, group_count) if group_count else frame


def get_fit_options(frame, case):
    return {
        "target": "y" if case.method.is_supervised else None,
        "methods": case.method,
        "columns": [name for name in frame.columns if name not in ("y", "g")],
        "task": "classification",
        "by": "g" if case.group_count else None,
    }


def fit_model(frame, case):
    return disc.fit(frame, **get_fit_options(frame, case))


def prepare_fit(frame, case):
    return partial(disc.fit, frame, **get_fit_options(frame, case))


def prepare_augment(frame, case, **options):
    return partial(disc.augment, frame, **get_fit_options(frame, case), **options)


def prepare_lazy_augment(frame, case):
    options = get_fit_options(frame, case)
    return lambda: disc.augment(frame.lazy(), **options).collect()


def prepare_expression(frame, case):
    name = "kmeans_bins" if case.method.name == "kmeans" else case.method.name
    build_expression = getattr(pl.exclude("y", "g").disc, name)
    target_arguments = ["y"] if case.method.is_supervised else []
    by = "g" if case.interface == "by" else None
    expression = build_expression(*target_arguments, **vars(case.method), by=by)
    if case.interface == "over":
        expression = expression.over("g")
    return partial(frame.select, expression)


def prepare_augmenter(frame, case):
    return partial(Augmenter(case.method, encode="index").fit_transform, *to_arrays(frame))


def prepare_edits(frame, case):
    model = fit_model(frame, case)
    name = frame.columns[-2]
    labels = [f"band {index}" for index in range(len(model.cuts(name)))]
    return lambda: model.merge(name, [0, 1]).with_labels(name, labels).transform(frame)


def prepare_command(frame, case):
    parameters = ",".join(f"{key}={value}" for key, value in vars(case.method).items())
    method = f"{case.method.name}:{parameters}".replace("(", "[").replace(")", "]")
    input_path = f"in.{case.file_format}"
    output_path = f"out.{case.file_format}"
    getattr(frame, f"write_{case.file_format}")(input_path)
    arguments = ["augment", input_path, output_path, "-t", "y", "-m", method, "--overwrite"]
    return partial(subprocess.run, [sys.executable, "-m", "polars_disc", *arguments], check=True)


COMMON_INTERFACES = {
    "expression": prepare_expression,
    "fit": prepare_fit,
    "augment": prepare_augment,
    "lazy augment": prepare_lazy_augment,
    "Augmenter": prepare_augmenter,
    "command": prepare_command,
}
"""The interfaces that are timed with every numeric method."""

INTERFACES = COMMON_INTERFACES | {
    "over": prepare_expression,
    "by": prepare_expression,
    "CSV command": prepare_command,
    "folds": partial(prepare_augment, encode="woe", folds=5),
    "edits": prepare_edits,
    "recount": lambda frame, case: partial(fit_model(frame, case).recount, frame),
    "table": lambda frame, case: fit_model(frame, case).table,
    "scorecard": lambda frame, case: partial(disc.scorecard, frame, "y"),
}


def prepare_baseline(frame, case):
    """Return the name and the runner of the baseline of a case."""
    frame = frame.drop("g", strict=False)
    if case.interface.endswith("command"):
        suffix = case.file_format
        script = (
            f"import polars; polars.scan_{suffix}('in.{suffix}').sink_{suffix}('copy.{suffix}')"
        )
        runner = partial(subprocess.run, [sys.executable, "-c", script], check=True)
        return f"{LOWER_BOUND}: copy", runner
    if case.distribution.endswith("levels"):
        return f"{LOWER_BOUND}: group-by", lambda: frame.group_by("x0", "y").len()

    is_supported_by_libraries = (
        case.interface in COMMON_INTERFACES
        and case.group_count == 0
        and case.distribution not in ("half null", "dates")
        and case.row_count <= MILLION
    )
    if is_supported_by_libraries:
        match case.method.name:
            case "mdlp":
                return "Orange3", baselines.prepare_orange_mdlp(frame)
            case "kmeans" if case.method.bins <= MAX_CKMEANS_BINS:
                return "ckmeans", baselines.prepare_ckmeans(frame, case.method.bins)
            case "optimal" if case.class_count == 2:
                return "fastbinning", baselines.prepare_fastbinning(frame)
            case "equal_width":
                return "scikit-learn", baselines.prepare_kbins(frame, "uniform")
            case "equal_frequency":
                return "scikit-learn", baselines.prepare_kbins(frame, "quantile")
    return f"{LOWER_BOUND}: sort", baselines.prepare_sort(frame)


def measure_case(case):
    frame = make_input(*case.input_spec)
    baseline_name, baseline_runner = prepare_baseline(frame, case)
    runner = INTERFACES[case.interface](frame, case)
    times, _ = time_interleaved(runner, baseline_runner, budget_seconds=0.15)
    return Measurement(case, baseline_name, *times)


def main(filters):
    cases = [case for case in iter_cases() if all(text in str(case) for text in filters)]
    # Consecutive cases with the same input share the cached frame.
    cases.sort(key=lambda case: case.input_spec)
    measurements = [measure_case(case) for case in tqdm(cases, disable=None)]
    measurements.sort(key=lambda row: (row.baseline_name.startswith(LOWER_BOUND), -row.ratio))

    print("| Method | Interface | Input | Baseline | Time, ms | Baseline, ms | Ratio |")
    print("|---|---|---|---|--:|--:|--:|")
    for row in measurements:
        times = map(format_milliseconds, (row.seconds, row.baseline_seconds))
        print(format_row(row.case, row.baseline_name, *times, f"{row.ratio:,.2f}"))


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # The baselines emit many warnings.
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        main(sys.argv[1:])
