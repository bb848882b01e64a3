"""Arrange segments as the rows of one array, for searches that work along an axis."""

from collections.abc import Iterator

import numpy as np

from polars_disc._utils.arrays import AnyArray, FloatArray, IndexArray

_MAX_COST_PER_BUCKET = 1 << 18
"""Keeps the arrays of one bucket in the CPU cache."""


def bucket_by_cost(keys: IndexArray, costs: IndexArray) -> Iterator[IndexArray]:
    """Yield the indices of segments that can be padded and searched together.

    The segments of a bucket have equal `keys`, and `costs` that differ by less than a factor of
    two, which limits the work spent on padding. Both arrays have shape (segment_count,).
    """
    if len(keys) == 1:
        yield np.zeros(1, dtype=np.intp)
        return
    cost_exponents = np.frexp(costs)[1]
    bucket_keys = keys * 64 + cost_exponents
    for bucket_key in np.unique(bucket_keys):
        indices = (bucket_keys == bucket_key).nonzero()[0]
        total_cost = int(costs[indices].sum())
        bucket_count = (total_cost + _MAX_COST_PER_BUCKET - 1) // _MAX_COST_PER_BUCKET
        yield from np.array_split(indices, min(bucket_count, len(indices)))


def gather_padded(values: AnyArray, starts: IndexArray, stops: IndexArray) -> AnyArray:
    """Gather each range `start:stop` of the last axis of `values` into one row.

    The result has shape (..., range_count, max_length). Shorter ranges repeat their last item.
    A single range is returned as a view.
    """
    if len(starts) == 1:
        return values[..., None, starts[0] : stops[0]]
    indices = starts[:, None] + np.arange((stops - starts).max())
    np.minimum(indices, stops[:, None] - 1, out=indices)
    return values.take(indices, axis=-1)


def make_composite_keys(values: FloatArray, segment_ids: IndexArray | None) -> AnyArray:
    """Return keys that sort by segment and then by value, so one `searchsorted` serves all.

    NumPy orders complex numbers by their real and then their imaginary part. `segment_ids` is
    None for a single segment.
    """
    if segment_ids is None:
        return values
    return segment_ids + 1j * values
