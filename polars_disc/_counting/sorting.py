"""Sort the segments of a flat array, on several threads if they are long."""

from itertools import pairwise

import numpy as np

from polars_disc._utils.arrays import AnyArray, IndexArray
from polars_disc._utils.parallel import (
    MIN_ROWS_FOR_THREADS,
    get_available_thread_count,
    map_in_threads,
)
from polars_disc._utils.ragged import MIN_MEAN_LENGTH_FOR_LOOP, argsort_segments

_MIN_ROWS_TO_SPLIT_SEGMENT = 8 * MIN_ROWS_FOR_THREADS


def sort_segments(
    values: AnyArray, offsets: IndexArray, row_indices: IndexArray | None = None
) -> AnyArray:
    """Return a copy of `values[row_indices]`, or of `values`, with each segment sorted."""
    if offsets[-1] < MIN_MEAN_LENGTH_FOR_LOOP * (len(offsets) - 1):
        gathered_values = values if row_indices is None else values.take(row_indices)
        return gathered_values[argsort_segments(gathered_values, offsets)]

    segments = [slice(start, stop) for start, stop in pairwise(offsets.tolist()) if start < stop]
    result = values.copy() if row_indices is None else np.empty(len(row_indices), values.dtype)
    mean_length = len(result) // max(len(segments), 1)
    # Long segments are gathered on the threads that sort them, and all others in one call.
    pending_indices = row_indices
    if row_indices is not None and (len(segments) == 1 or mean_length < MIN_ROWS_FOR_THREADS):
        # The indices are valid. With the default mode, `take` would write to a buffer first.
        values.take(row_indices, out=result, mode="clip")
        pending_indices = None

    is_one_long_segment = len(segments) == 1 and mean_length >= _MIN_ROWS_TO_SPLIT_SEGMENT
    if is_one_long_segment and get_available_thread_count() > 1:
        # After partitioning at the median, two threads can sort one half each.
        median_index = len(result) // 2
        result.partition(median_index)
        segments = [slice(median_index), slice(median_index, None)]

    def gather_and_sort(segment: slice) -> None:
        if pending_indices is not None:
            values.take(pending_indices[segment], out=result[segment], mode="clip")
        result[segment].sort()

    map_in_threads(gather_and_sort, segments, row_count=mean_length)
    return result
