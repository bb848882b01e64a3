"""Compare the information value of `Optimal` and optbinning under the same constraints.

`python -m benches.optimal_quality [DIRECTORY]` uses every two-class Parquet file in the
directory, with the target `class`. The default directory is `$POLARS_DISC_DATA/datasets`.
"""

import os
import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs

import polars_disc as disc
from benches import baselines
from benches.harness import format_row

TRENDS = ("auto", "ascending", "descending", "peak", "valley", None)
RELATIVE_TOLERANCE = 1e-9


def iter_column_frames(directory):
    """Yield a frame of `x` and `y` for each numeric column of each two-class data set."""
    for path in sorted(directory.glob("*.parquet")):
        frame = pl.read_parquet(path)
        if frame["class"].n_unique() == 2:
            y = (frame["class"] == frame["class"].max()).cast(pl.Int64)
            for column in frame.select(cs.numeric()):
                yield pl.DataFrame({"x": column.cast(pl.Float64), "y": y}).drop_nulls()


def compute_information_value(frame, cuts):
    """Compute the IV of any cut points, with the smoothing of `Model.table`."""
    return disc.fit(frame, "y", methods=disc.Fixed(cuts)).table()["iv"].sum()


def fit_optbinning_cuts(frame, trend):
    runner = baselines.prepare_optbinning(frame["x"].to_numpy(), frame["y"].to_numpy(), trend)
    left_closed_cuts = runner().result
    return np.nextafter(left_closed_cuts, -np.inf)


def main(directory):
    column_count = 0
    not_lower_counts = Counter()
    higher_counts = Counter()
    for frame in iter_column_frames(directory):
        column_count += 1
        for trend in TRENDS:
            # optbinning does not test significance.
            model = disc.fit(frame, "y", methods=disc.Optimal(trend=trend, alpha=None))
            iv = compute_information_value(frame, model.cuts("x"))
            baseline_iv = compute_information_value(frame, fit_optbinning_cuts(frame, trend))
            not_lower_counts[trend] += iv >= baseline_iv * (1 - RELATIVE_TOLERANCE)
            higher_counts[trend] += iv > baseline_iv * (1 + RELATIVE_TOLERANCE)

    print(f"| Trend, on {column_count} columns | Our IV is at least theirs | Higher |")
    print("|---|--:|--:|")
    for trend in TRENDS:
        not_lower_share = not_lower_counts[trend] / column_count
        higher_share = higher_counts[trend] / column_count
        print(format_row(f"`{trend}`", f"{not_lower_share:.1%}", f"{higher_share:.1%}"))


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # optbinning emits many warnings.
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(os.environ["POLARS_DISC_DATA"], "datasets"))
