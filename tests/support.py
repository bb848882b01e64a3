"""Inputs and helpers that several test files share."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np
import polars as pl
from hypothesis import strategies as st

import polars_disc as disc
from polars_disc._columns.dtypes import DtypeConverter

EVERY_METHOD = [
    disc.DMIAT(alpha=None),
    disc.KMeans(3),
    disc.KMeans(3, algorithm="lloyd"),
    disc.EqualWidth(4),
    disc.EqualFrequency(4),
    disc.ChiMerge(alpha=0.3),
    disc.Optimal(candidates=12, alpha=None),
    disc.MDLP(),
    disc.CAIM(),
    disc.URCAIM(),
    disc.Ameva(),
    disc.CACC(),
    disc.HDD(),
    disc.IDD(),
    disc.ModifiedChi2(),
]

WEIGHT_OPTIONS = [
    {},
    {"weights": "w", "weight_type": "frequency"},
    {"weights": "w", "weight_type": "sampling"},
]

DTYPES = [
    pl.Float64,
    pl.Float32,
    pl.Float16,
    pl.Int8,
    pl.Int16,
    pl.Int32,
    pl.Int64,
    pl.Int128,
    pl.UInt8,
    pl.UInt16,
    pl.UInt32,
    pl.UInt64,
    pl.UInt128,
    pl.Decimal(9, 2),
    pl.Decimal(38, 10),
    pl.Date,
    pl.Datetime("ns"),
    pl.Datetime("ms", "Asia/Kolkata"),
    pl.Duration("us"),
    pl.Time,
]

_MINIMAL_SIZE_LIMITS = {
    "_search.branch_and_bound.MAX_EXHAUSTIVE_TABLE_SIZE": 0,
    "_search.branch_and_bound.MIN_CHILDREN_PER_NODE": 2,
    "_search.branch_and_bound.CHILDREN_PER_STEP": 2,
    "_search.kmeans_bounds.MIN_NODE_COUNT": 2,
    "_search.kmeans_bounds.NODES_PER_BIN": 1,
    "_search.kmeans_dp.MAX_DENSE_PAIRS": 4,
    "methods.idd.CACHE_BLOCK_SIZE": 1,
}


@contextmanager
def force_branch_and_bound(active=True):
    """Make small inputs take the code paths that are meant for large ones."""
    with ExitStack() as stack:
        if active:
            for name, value in _MINIMAL_SIZE_LIMITS.items():
                stack.enter_context(patch(f"polars_disc.{name}", value))
        yield


@st.composite
def labeled_columns(draw, max_row_count=120, max_class_count=7):
    """Draw integer values and their classes, with or without ties, signal and rare classes."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    row_count = int(rng.integers(2, max_row_count + 1))
    class_count = int(rng.integers(2, max_class_count + 1))
    concentration = rng.choice([0.5, 5])
    y = rng.choice(class_count, row_count, p=rng.dirichlet([concentration] * class_count))
    class_means = rng.normal(size=class_count) * rng.choice([0, 1, 4])
    x = (class_means[y] + rng.normal(size=row_count)) * rng.choice([1, 4, 1000])
    return x.round().astype(int).tolist(), y.tolist()


@st.composite
def frames_with_missing_values(draw, dtypes=tuple(DTYPES)):
    """Draw a column `x` with missing values, a target `y`, weights `w` and groups `g`."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    x, y = draw(labeled_columns(60, 4))
    if rng.random() < 0.8:
        # Separate the classes well, so that even MDLP finds cuts for a test to compare.
        class_count = rng.integers(2, 5)
        y = rng.integers(0, class_count, rng.integers(40, 90))
        x = ((4 * y + rng.normal(size=len(y))) * rng.choice([2, 1000])).astype(int)
    offsets = (np.array(x) - min(x)) * 200 // max(np.ptp(x), 200)
    dtype = pl.Series(dtype=dtypes[rng.integers(len(dtypes))]).dtype

    column = _make_series_with_missing_values(offsets.tolist(), dtype, rng)
    labels = [None if rng.random() < 0.1 else "abcd"[class_code] for class_code in y]
    weights = rng.integers(0, 4, len(y))
    groups = [("p", "q", None)[index] for index in rng.integers(0, 3, len(y))]
    return pl.DataFrame(
        {
            "x": column,
            "y": pl.Series(labels, dtype=pl.String),
            "w": weights,
            "g": pl.Series(groups, dtype=pl.String),
        }
    )


def _make_series_with_missing_values(offsets, dtype, rng):
    """Map integers from 0 to 200 to `dtype`, and replace a tenth of them with edge cases."""
    converter = DtypeConverter.from_dtype(dtype)
    if converter.float_type:
        values = [(offset - 20) / 8 for offset in offsets]
        edge_cases = [None, np.nan, np.inf, -np.inf, -0.0]
    else:
        # Use the top of the dtype's range to provoke overflow, except that temporal values must
        # stay within the range of Python's types.
        uses_top_of_range = dtype.is_integer() or converter.resolution < 0.01
        start = converter.limits[1] - 200 if uses_top_of_range else 1000
        values = [start + offset for offset in offsets]
        edge_cases = [None]
    for index in range(len(values)):
        if rng.random() < 0.1:
            values[index] = edge_cases[rng.integers(len(edge_cases))]
    if converter.float_type:
        return pl.Series(values, dtype=dtype)
    return converter.to_logical_series(values)


def fit_cuts(method, x, y=None, **options):
    """Return the cuts that `fit` finds for one column."""
    if y is None:
        model = disc.fit(pl.DataFrame({"x": x}), methods=method, **options)
    else:
        model = disc.fit(pl.DataFrame({"x": x, "y": y}), "y", methods=method, **options)
    return model.cuts("x")


def assign_bins(x, cuts):
    """Return the index of each value's right-closed bin."""
    return [sum(value > cut for cut in cuts) for value in x]


def get_method_name(method):
    """Return the test id of a method, or None to let pytest name any other parameter."""
    return getattr(method, "name", None)


def build_expression(method, column="x", target="y", **options):
    """Build the expression that is equivalent to a `Method` instance."""
    function_name = "kmeans_bins" if method.name == "kmeans" else method.name
    function = getattr(pl.col(column).disc, function_name)
    if method.is_supervised:
        return function(target, **vars(method), **options)
    return function(**vars(method), **options)


def make_frame_from_counts(values):
    """Build a frame from a dict that maps each `x` to its counts of events and non-events."""
    rows = []
    for x, (event_count, non_event_count) in values.items():
        rows += [(x, True)] * event_count
        rows += [(x, False)] * non_event_count
    return pl.DataFrame(rows, ["x", "y"], orient="row", infer_schema_length=None)
