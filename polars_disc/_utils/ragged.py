"""Ragged arrays and segmented operations, which process many short arrays in one NumPy call.

The layout is that of an Arrow list array. The sublists, or *segments*, are concatenated in one
flat array, and segment `i` is `values[offsets[i] : offsets[i + 1]]`. So `offsets` has shape
(segment_count + 1,). The *segment id* of an item is the index of the segment that contains it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from polars_disc._utils.arrays import (
    AnyArray,
    BoolArray,
    FloatArray,
    IndexArray,
    concatenate_ranges,
)

MIN_MEAN_LENGTH_FOR_LOOP = 128
"""The mean segment length from which the overhead of one NumPy call per segment is negligible."""


@dataclass(frozen=True, eq=False)
class RaggedArray:
    """A list of arrays of one dtype, stored as flat values and offsets.

    >>> ragged = RaggedArray.from_arrays([np.array([5, 7]), np.array([6])])
    >>> ragged.values.tolist(), ragged.offsets.tolist(), ragged.parent_indices.tolist()
    ([5, 7, 6], [0, 2, 3], [0, 0, 1])
    """

    values: AnyArray
    offsets: IndexArray

    @staticmethod
    def from_arrays(arrays: Sequence[AnyArray]) -> RaggedArray:
        """Build a ragged array whose sublists are `arrays`, which must not be empty."""
        lengths = np.array([len(array) for array in arrays])
        return RaggedArray(np.concatenate(arrays), lengths_to_offsets(lengths))

    @staticmethod
    def from_parent_indices(
        values: AnyArray, parent_indices: IndexArray, sublist_count: int
    ) -> RaggedArray:
        """Build a ragged array from items and the ascending index of each item's sublist."""
        return RaggedArray(values, parent_indices.searchsorted(np.arange(sublist_count + 1)))

    @staticmethod
    def concat(arrays: Sequence[RaggedArray]) -> RaggedArray:
        """Concatenate the sublists of one or more ragged arrays."""
        values = np.concatenate([array.values for array in arrays])
        lengths = np.concatenate([array.lengths for array in arrays])
        return RaggedArray(values, lengths_to_offsets(lengths))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> AnyArray:
        index %= len(self)
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    @property
    def lengths(self) -> IndexArray:
        """The number of items in each sublist."""
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def parent_indices(self) -> IndexArray:
        """The index of each item's sublist."""
        return offsets_to_segment_ids(self.offsets)

    def gather_sublists(self, indices: IndexArray) -> RaggedArray:
        """Return the sublists at `indices`, which may be unordered and may repeat."""
        values = self.values[get_item_indices(self.offsets, indices)]
        lengths = self.offsets[indices + 1] - self.offsets[indices]
        return RaggedArray(values, lengths_to_offsets(lengths))

    def filter_items(self, keep_mask: BoolArray) -> RaggedArray:
        """Keep the items where `keep_mask` is true. The number of sublists does not change."""
        offsets = keep_mask.nonzero()[0].searchsorted(self.offsets)
        return RaggedArray(self.values[keep_mask], offsets)

    def drop_duplicates(self) -> RaggedArray:
        """Remove repeated values from each sublist. The sublists must be sorted."""
        return self.filter_items(mark_run_starts(self.values, self.offsets)[:-1])


def lengths_to_offsets(lengths: IndexArray) -> IndexArray:
    """Return the offsets of segments with the given lengths."""
    offsets = np.zeros(len(lengths) + 1, dtype=np.intp)
    lengths.cumsum(out=offsets[1:])
    return offsets


def get_item_indices(offsets: IndexArray, segment_ids: IndexArray) -> IndexArray:
    """Return the flat indices of all items of the given segments, concatenated."""
    starts = offsets[segment_ids]
    return concatenate_ranges(starts, offsets[segment_ids + 1] - starts)


def offsets_to_segment_ids(offsets: IndexArray) -> IndexArray:
    """Return the segment id of each item."""
    return np.arange(len(offsets) - 1).repeat(offsets[1:] - offsets[:-1])


def mark_run_starts(values: AnyArray, offsets: IndexArray) -> BoolArray:
    """Mark the items that start a segment or differ from the previous item.

    The mask has shape (item_count + 1,) and ends with True, so its nonzero indices are the
    offsets of the runs of equal values.

    >>> mark_run_starts(np.array([1, 1, 2, 2]), np.array([0, 3, 4])).tolist()
    [True, False, True, True, True]
    """
    is_run_start = np.empty(len(values) + 1, dtype=bool)
    np.not_equal(values[1:], values[:-1], out=is_run_start[1:-1])
    is_run_start[offsets] = True
    return is_run_start


def reduce_segments(
    operation: np.ufunc,
    values: AnyArray,
    offsets: IndexArray,
    empty_value: Any = 0,
    dtype: Any = None,
) -> AnyArray:
    """Reduce each segment along the first axis with a ufunc such as `np.add`.

    An empty segment gives `empty_value`, whereas `ufunc.reduceat` would give the next item.
    """
    is_nonempty = offsets[1:] > offsets[:-1]
    nonempty_results: AnyArray = operation.reduceat(
        values[: offsets[-1]], offsets[:-1][is_nonempty], dtype=dtype
    )
    if len(nonempty_results) == len(is_nonempty):
        return nonempty_results
    results = np.full((len(is_nonempty), *values.shape[1:]), empty_value, nonempty_results.dtype)
    results[is_nonempty] = nonempty_results
    return results


def cumsum_segments(
    values: FloatArray, offsets: IndexArray, *, positive: bool = False
) -> FloatArray:
    """Compute each segment's cumulative sums, with a leading zero, without rounding error.

    The values are first rounded to the last bit of their segment's total. Every sum and every
    difference of sums is then exact, so no error carries over to the next segment, and the sum of
    an empty range is exactly zero.

    Parameters
    ----------
    values : ndarray of shape (item_count,)
        Non-negative values.
    offsets : ndarray of shape (segment_count + 1,)
    positive
        If true, no value is rounded to zero.

    Returns
    -------
    ndarray of shape (item_count + segment_count,)
        At `item_index + segment_id`, the sum of the segment's items before that item.

    Examples
    --------
    >>> cumsum_segments(np.array([1.0, 2.0, 5.0]), np.array([0, 2, 3])).tolist()
    [0.0, 1.0, 3.0, 0.0, 5.0]
    """
    totals = reduce_segments(np.add, values, offsets)
    # Adding and subtracting the power of two above the total discards the bits below its last.
    powers_of_two = np.ldexp(1.0, np.frexp(totals)[1])
    if len(totals) > 1:
        powers_of_two = powers_of_two.repeat(offsets[1:] - offsets[:-1])
    rounded_values = values + powers_of_two
    rounded_values -= powers_of_two
    if positive:
        np.maximum(rounded_values, np.spacing(powers_of_two), out=rounded_values)

    # Inserting the previous segment's negated total resets the running sum to zero.
    resets = np.append(0.0, -reduce_segments(np.add, rounded_values, offsets[:-1]))
    increments = np.insert(rounded_values, offsets[:-1], resets[: len(totals)])
    return increments.cumsum(out=increments)


def get_cumsum_indices(offsets: IndexArray) -> IndexArray:
    """Return the indices that gather a global cumulative sum into the `cumsum_segments` layout.

    They are each segment's item indices, followed by its stop offset.

    >>> get_cumsum_indices(np.array([0, 2, 3])).tolist()
    [0, 1, 2, 2, 3]
    """
    return concatenate_ranges(offsets[:-1], offsets[1:] - offsets[:-1] + 1)


def argsort_segments(
    values: AnyArray, offsets: IndexArray, *, has_sorted_runs: bool = False
) -> IndexArray:
    """Return the flat indices that sort each segment.

    Pass `has_sorted_runs=True` if each segment consists of a few sorted runs, which NumPy's stable
    sort merges faster.
    """
    segment_count = len(offsets) - 1
    sort_kind: Literal["stable"] | None = "stable" if has_sorted_runs else None
    if segment_count == 1:
        return values.argsort(kind=sort_kind)
    if len(values) < MIN_MEAN_LENGTH_FOR_LOOP * segment_count:
        # Sort all values at once, then regroup them by segment with a stable sort.
        order = values.argsort()
        return order[argsort_codes(offsets_to_segment_ids(offsets)[order], segment_count)]
    order = np.empty(len(values), dtype=np.intp)
    for start, stop in pairwise(offsets.tolist()):
        order[start:stop] = values[start:stop].argsort(kind=sort_kind)
    order += offsets[:-1].repeat(offsets[1:] - offsets[:-1])
    return order


def argsort_codes(codes: AnyArray, code_count: int) -> IndexArray:
    """Return the indices that stably sort integer codes in `range(code_count)`, by radix sort."""
    # NumPy's stable sort is a radix sort up to 16 bits, so wider codes take a pass per 16 bits.
    digit_dtype = np.uint8 if code_count <= 1 << 8 else np.uint16
    order = codes.astype(digit_dtype).argsort(kind="stable")
    if code_count <= 1 << 16:
        return order
    return order[argsort_codes(codes[order] >> 16, (code_count >> 16) + 1)]


def searchsorted_segments(
    values: AnyArray,
    thresholds: AnyArray,
    starts: IndexArray,
    stops: IndexArray,
    side: str = "right",
) -> IndexArray:
    """Find each threshold's insertion index within its sorted range `values[start:stop]`.

    All binary searches advance together, from the largest power-of-two step down to 1. `thresholds`
    broadcasts against `starts` and `stops`. The result has their shape, and indexes `values`.
    """
    precedes_threshold = np.less_equal if side == "right" else np.less
    indices = starts.copy()
    probes = np.empty_like(starts)
    max_length = int((stops - starts).max(initial=0))
    for bit in reversed(range(max_length.bit_length())):
        np.add(indices, 1 << bit, out=probes)
        np.minimum(probes, stops, out=probes)
        # A probe that overshoots becomes 0, so the maximum ignores it.
        probes *= precedes_threshold(values.take(probes - 1), thresholds)
        np.maximum(indices, probes, out=indices)
    return indices
