"""Compare the subgroup search with pysubgroup: `python -m benches.subgroups DIRECTORY`.

The directory contains the four files of `MIXED_TABLES`. pysubgroup pins NumPy 1 but runs on
NumPy 2, so install it and the packages that statsmodels needs with `--no-deps`.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pysubgroup

import polars_disc as disc
from benches.harness import format_milliseconds, format_row, time_interleaved
from benches.study.datasets import MIXED_TABLES, read_mixed_table


def search_with_polars_disc(frame, target, event):
    """Return the weighted relative accuracy of the best rule."""
    model = disc.fit(frame, target, event=event, methods=disc.Subgroups(size_weight=1))
    best_rule = model.rules().row(0, named=True)
    return best_rule["support"] * (best_rule["mean"] - best_rule["overall_mean"])


def search_with_pysubgroup(frame, target, event):
    """Return the weighted relative accuracy of the best rule."""
    selectors = pysubgroup.create_selectors(frame, nbins=10, intervals_only=False, ignore=[target])
    binary_target = pysubgroup.BinaryTarget(target, event)
    task = pysubgroup.SubgroupDiscoveryTask(
        frame, binary_target, selectors, pysubgroup.WRAccQF(), result_set_size=10, depth=3
    )
    with np.errstate(invalid="ignore"):
        best_quality, *_ = pysubgroup.BeamSearch().execute(task).results[0]
    return best_quality


def iter_cases(directory):
    """Yield each table, and then the last one repeated ten times."""
    for name, (target, event) in MIXED_TABLES.items():
        frame = read_mixed_table(directory / name)
        yield name, frame, target, event
    yield f"{name} × 10", pl.concat([frame] * 10, rechunk=True), target, event


def main(directory):
    print("| Table | Best rule, ours | pysubgroup's | Ours, ms | pysubgroup, ms | Times as fast |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, frame, target, event in iter_cases(directory):
        # pysubgroup does not support the missing values of pandas' string dtypes.
        pandas_frame = frame.with_columns(pl.col(pl.String).fill_null("missing")).to_pandas()
        times, qualities = time_interleaved(
            partial(search_with_polars_disc, frame, target, event),
            partial(search_with_pysubgroup, pandas_frame, target, event),
        )
        quality_cells = [f"{quality:.4f}" for quality in qualities]
        speedup = times[1] / times[0]
        print(format_row(name, *quality_cells, *map(format_milliseconds, times), f"{speedup:.0f}"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
