"""Compare `disc.scorecard` with optbinning's `Scorecard`.

- `python -m benches.scorecard quality [CACHE]` cross-validates both on the two-class tables in
  `$POLARS_DISC_DATA`. optbinning takes minutes, so its results are cached in the JSON file CACHE.
- `python -m benches.scorecard speed [ROWS]` times fitting and scoring.
"""

import json
import os
import sys
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

import polars_disc as disc
from benches import baselines
from benches.harness import TABLE_HEADER, Comparison, format_row, time_interleaved
from benches.study.datasets import MIXED_TABLES, read_mixed_table


class Quality(NamedTuple):
    auc_percent: float
    bin_count: int
    """The number of bins that contain rows."""
    reversed_column_count: int
    """The number of columns whose points increase with their risk."""


def iter_tables(directory):
    """Yield the name and the frame of each two-class table, with a Boolean target `y`."""
    for file_name, (target, event) in MIXED_TABLES.items():
        path = directory / "mixed" / file_name
        frame = read_mixed_table(path)
        yield path.stem, frame.with_columns(y=pl.col(target) == event).drop(target)
    for path in sorted((directory / "datasets").glob("*.parquet")):
        frame = pl.read_parquet(path)
        if frame["class"].n_unique() == 2:
            yield path.stem, frame.with_columns(y=pl.col("class") == pl.max("class")).drop("class")


def measure_quality(test, scores, table):
    non_empty_bins = table.filter(pl.col("count") > 0)
    slopes = non_empty_bins.group_by("column").agg(slope=pl.cov("woe", "points"))
    return Quality(
        auc_percent=100 * roc_auc_score(test["y"], -np.asarray(scores)),
        bin_count=len(non_empty_bins),
        reversed_column_count=(slopes["slope"] > 0).sum(),
    )


def evaluate_scorecard(train, test):
    card = disc.scorecard(train, "y")
    return measure_quality(test, card.transform(test)["score"], card.table())


def evaluate_optbinning(train, test):
    scores, table = baselines.prepare_optbinning_scores(train, test)().result
    return measure_quality(test, scores, table)


def cross_validate(frame, evaluate):
    """Return the mean of each field of `Quality` over three stratified folds."""
    splits = StratifiedKFold(3, shuffle=True, random_state=0).split(frame["y"], frame["y"])
    qualities = [evaluate(frame[train_rows], frame[test_rows]) for train_rows, test_rows in splits]
    return np.mean(qualities, axis=0).tolist()


def print_quality_row(name, quality, baseline_quality, decimals):
    pairs = zip(quality, baseline_quality, strict=True)
    cells = [f"{value:.{decimals}f}" for pair in pairs for value in pair]
    print(format_row(name, *cells), flush=True)


def compare_quality(cache_path=None):
    baseline_qualities = {}
    if cache_path and Path(cache_path).exists():
        baseline_qualities = json.loads(Path(cache_path).read_text())
    print("| Table | AUC | optbinning | Bins | optbinning | Reversed columns | optbinning |")
    print("|---|--:|--:|--:|--:|--:|--:|")

    rows = []
    for name, frame in iter_tables(Path(os.environ["POLARS_DISC_DATA"])):
        if name not in baseline_qualities:
            baseline_qualities[name] = cross_validate(frame, evaluate_optbinning)
            if cache_path:
                Path(cache_path).write_text(json.dumps(baseline_qualities))
        quality = cross_validate(frame, evaluate_scorecard)
        print_quality_row(name, quality, baseline_qualities[name], decimals=1)
        rows.append([quality, baseline_qualities[name]])
    print_quality_row("mean", *np.mean(rows, axis=0), decimals=2)


def make_applicants(row_count, seed=0):
    """Create 15 correlated numeric columns, a third with nulls, and 5 String columns."""
    rng = np.random.default_rng(seed)
    common_factor = rng.normal(size=row_count)
    log_odds = np.full(row_count, -2.0)
    columns = {}
    for index in range(15):
        values = rng.normal(size=row_count) + common_factor / 2
        log_odds += values * (-1) ** index * (index + 5) / 40
        missing_rate = 0.05 if index % 3 == 0 else 0
        values[rng.random(row_count) < missing_rate] = np.nan
        if index % 2:
            values = np.exp(values)
        columns[f"x{index}"] = pl.Series(values, nan_to_null=True)
    for index, level_count in enumerate((4, 8, 12, 25, 50)):
        codes = rng.integers(0, level_count, row_count)
        log_odds += rng.normal(0, 0.4, level_count)[codes]
        levels = pl.Series([f"level {code}" for code in range(level_count)])
        columns[f"t{index}"] = levels[codes]
    return pl.DataFrame(columns).with_columns(y=rng.logistic(size=row_count) < log_odds)


def build_points_expression(card, name, points, style):
    """Write the points of a column's regular bins with a `when` chain or a lookup."""
    column = pl.col(name)
    if card.schema[name] == pl.String:
        bins = zip(card.bins.levels(name), points, strict=False)
        points_by_level = {level: bin_points for levels, bin_points in bins for level in levels}
        return column.replace_strict(points_by_level, default=points[-1], return_dtype=pl.Int32)
    cuts = card.bins.cuts(name)
    if style == "lookup":
        bin_indices = column.bin_intervals(cuts, labels=False, right_closed=True)
        return pl.lit(pl.Series(points, dtype=pl.Int32)).gather(bin_indices)
    expression = pl.lit(points[-1])
    for cut, bin_points in reversed(list(zip(cuts, points, strict=False))):
        expression = pl.when(column <= cut).then(bin_points).otherwise(expression)
    return expression


def build_handwritten_transform(card, style):
    """Return the card's `transform` as a user would write it in Polars."""
    terms = []
    for (name,), table in card.table().group_by("column", maintain_order=True):
        *points, missing_points = table["points"]
        regular_points = build_points_expression(card, name, points, style)
        terms.append(pl.when(pl.col(name).is_null()).then(missing_points).otherwise(regular_points))
    score = pl.sum_horizontal(terms)
    probability = 1 / (1 + 50 * 2 ** ((pl.col("score") - 600) / 20))
    return lambda frame: frame.with_columns(score=score).with_columns(probability=probability)


def compute_scores(transform, frame):
    scored = transform(frame)
    if isinstance(scored, pl.LazyFrame):
        scored = scored.collect()
    return scored["score"]


def compare_speed(row_count=500_000):
    frame = make_applicants(int(row_count))
    times, (card, _) = time_interleaved(
        partial(disc.scorecard, frame, "y"),
        baselines.prepare_optbinning_scorecard_fit(frame),
        budget_seconds=25,
    )
    print(TABLE_HEADER)
    print(Comparison(f"Fit, {len(frame):,} rows", "optbinning", *times))

    transforms = [
        card.transform,
        build_handwritten_transform(card, "when"),
        build_handwritten_transform(card, "lookup"),
    ]
    inputs = {"Score": frame, "Score lazily": frame.lazy(), "Score 100 rows": frame.head(100)}
    for description, rows in inputs.items():
        runners = [partial(compute_scores, transform, rows) for transform in transforms]
        times, (scores, *baseline_scores) = time_interleaved(*runners, budget_seconds=5)
        assert all(scores.equals(expected) for expected in baseline_scores)
        print(Comparison(description, "the faster of two by hand", times[0], min(times[1:])))


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # optbinning emits many warnings.
    benchmark = {"quality": compare_quality, "speed": compare_speed}[sys.argv[1]]
    benchmark(*sys.argv[2:])
