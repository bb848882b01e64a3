"""Synthetic inputs for the benchmarks."""

import numpy as np
import polars as pl

MILLION = 1_000_000

DISTRIBUTIONS = {
    "distinct": lambda x, rng: x,
    "tied": lambda x, rng: x.round(1),
    "skewed": lambda x, rng: np.exp(3 * x),
    "sorted": lambda x, rng: x,
    "noise": lambda x, rng: rng.normal(size=len(x)),
    "even": lambda x, rng: x.argsort().argsort().astype(float),
    "half null": lambda x, rng: pl.Series(x).scatter(np.arange(0, len(x), 2), None),
    "float32": lambda x, rng: x.astype(np.float32),
    "integers": lambda x, rng: (x * 1e6).astype(np.int64),
    "dates": lambda x, rng: pl.Series((x * 1000 + 19000).astype(np.int32)).cast(pl.Date),
}
"""Functions that transform normally distributed values into a column."""


def make_frame(row_count, column_count=1, class_count=2, distribution="distinct", seed=0):
    """Create the columns `x0`, `x1`, ... and the class `y`.

    Each column is normal, and its mean shifts with the class by up to 2 standard deviations.
    """
    rng = np.random.default_rng(seed)
    y = rng.integers(0, class_count, row_count)
    mean_shifts = np.linspace(0, 2, column_count + 2)[1:-1]
    columns = {}
    for index, mean_shift in enumerate(mean_shifts):
        values = rng.normal(size=row_count) + mean_shift * y / (class_count - 1)
        columns[f"x{index}"] = DISTRIBUTIONS[distribution](values, rng)
    frame = pl.DataFrame({**columns, "y": y})
    return frame.sort("x0") if distribution == "sorted" else frame


def make_categorical_frame(row_count, level_count, seed=0):
    """Create the String column `x0` and the class `y`. Each level has one of three event rates."""
    rng = np.random.default_rng(seed)
    codes = rng.permutation(row_count) % level_count
    event_rates = 0.1 + 0.15 * (codes % 3)
    y = (rng.random(row_count) < event_rates).astype(np.int64)
    return pl.DataFrame({"x0": codes, "y": y}).with_columns(x0=pl.format("level {}", "x0"))


def add_group_column(frame, group_count, seed=2):
    """Add random group keys `g`. With the frame's own seed, they would correlate with `y`."""
    return frame.with_columns(g=np.random.default_rng(seed).integers(0, group_count, len(frame)))


def to_arrays(frame):
    """Return the features as a column-major matrix, and the classes."""
    return np.asfortranarray(frame.drop("y").to_numpy()), frame["y"].to_numpy()
