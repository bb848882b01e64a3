"""Bottom-up merging for ChiMerge and Modified Chi2: join the adjacent intervals that differ least.

The intervals form a doubly linked list, and the adjacent pairs wait in a heap, ordered by χ². A
merge changes only the two pairs beside it, so it takes O(class_count + log(interval_count)). The
loop is sequential and runs in Python, on lists and dicts.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from heapq import heapify, heappop, heappush

import numpy as np

from polars_disc._counting.value_counts import ValueCounts
from polars_disc._utils.arrays import RELATIVE_TOLERANCE, AnyArray, IndexArray
from polars_disc._utils.parallel import check_cancelled

_VELTKAMP_FACTOR = 2.0**13 + 1
"""Rounds a float to 40 bits, so that χ² values that differ only by rounding error are tied."""

# The heap key of a pair is one integer: χ² in fixed point, then the index of its right interval.
# A tuple would cause more cache misses.
_FIXED_POINT_SCALE = 2.0**60
_INDEX_BITS = 32
_INDEX_MASK = (1 << _INDEX_BITS) - 1
_NO_PAIR = 0

_STEPS_PER_CANCEL_CHECK = 4096


class ChiSquareMerger:
    """The intervals of one segment, which can be merged further at any significance level.

    An *edge* is the number of distinct values below a cut.

    Parameters
    ----------
    counts
        A single segment.
    per_pair_degrees_of_freedom
        Whether a pair's critical value depends on the number of classes that it holds. There is
        then one heap for each number of degrees of freedom, because the order within such a heap
        does not depend on the significance level.
    edges
        The initial edges. By default, those between values that are not of one single class.
    """

    def __init__(
        self,
        counts: ValueCounts,
        *,
        per_pair_degrees_of_freedom: bool,
        edges: IndexArray | None = None,
    ) -> None:
        interleaved = counts.interleave_classes()
        self.values = interleaved.unique_values.values
        """The distinct values, in ascending order."""
        if edges is None:
            boundary_points = interleaved.collapse_to_boundary_points(counts.segment_offsets)
            edges = self.values.searchsorted(boundary_points.unique_values.values[:-1], "right")
            del boundary_points
        self._interval_starts = np.append(0, edges)
        self.interval_count = len(self._interval_starts)

        # Sum the weights by interval and class, as a sparse table.
        is_edge = np.zeros(len(self.values), dtype=np.intp)
        is_edge[edges] = 1
        cells, cell_indices = np.unique(
            is_edge.cumsum()[interleaved.inverse_indices] * counts.class_count
            + interleaved.class_codes,
            return_inverse=True,
        )
        interval_ids, class_codes = np.divmod(cells, counts.class_count)
        cell_weights = np.bincount(cell_indices, interleaved.weights)
        self._class_counts = _build_class_count_dicts(interval_ids, class_codes, cell_weights)
        self._row_counts: list[float] = np.bincount(interval_ids, cell_weights).tolist()

        self._previous = list(range(-1, self.interval_count - 1))
        self._next = list(range(1, self.interval_count + 1))
        self._per_pair_degrees_of_freedom = per_pair_degrees_of_freedom
        self._pair_keys = [_NO_PAIR] * self.interval_count
        """The current key of each interval's pair with its left neighbor."""
        self._heaps: defaultdict[int, list[int]] = defaultdict(list)
        self._build_heaps()

    def get_edges(self) -> IndexArray:
        """Return the edges between the current intervals."""
        has_left_neighbor = np.fromiter(map(bool, self._pair_keys), dtype=bool)
        edges: IndexArray = self._interval_starts[has_left_neighbor]
        return edges

    def merge_intervals(
        self, get_critical_value: Callable[[int], float], max_bins: int | None = None
    ) -> bool:
        """Repeatedly merge the pair whose χ² is furthest below its critical value.

        Parameters
        ----------
        get_critical_value
            Maps a pair's degrees of freedom to the χ² at which it is no longer merged.
        max_bins
            Also merge significant pairs, until at most this many intervals remain.

        Returns
        -------
        bool
            Whether any pair was merged.
        """
        # This loop may run millions of times, so it is one function and uses local variables.
        heaps = self._heaps
        pair_keys = self._pair_keys
        class_counts = self._class_counts
        row_counts = self._row_counts
        previous_intervals = self._previous
        next_intervals = self._next
        push_pair = self._push_pair
        interval_count = self.interval_count
        max_interval_count = max_bins or math.inf
        end_index = len(class_counts)

        while interval_count > 1:
            if not interval_count % _STEPS_PER_CANCEL_CHECK:
                check_cancelled()

            # Find the pair with the smallest excess over its critical value, the lowest on ties.
            min_excess = math.inf
            right = 0
            for degrees_of_freedom, heap in heaps.items():
                # Lazy deletion: a key is stale unless it is the very object in `pair_keys`.
                while heap and pair_keys[index := heap[0] & _INDEX_MASK] is not heap[0]:
                    heappop(heap)
                if heap:
                    chi2 = (heap[0] >> _INDEX_BITS) / _FIXED_POINT_SCALE
                    excess = chi2 - get_critical_value(degrees_of_freedom)
                    if excess < min_excess or (excess == min_excess and index < right) or not right:
                        min_excess = excess
                        right = index
            if min_excess >= 0 and interval_count <= max_interval_count:
                break

            # Add the dict with fewer classes to the other, and store that as the left interval.
            left = previous_intervals[right]
            merged_counts = class_counts[left]
            added_counts = class_counts[right]
            if len(merged_counts) < len(added_counts):
                merged_counts = added_counts
                added_counts = class_counts[left]
            if len(merged_counts) == 1:
                merged_counts = merged_counts.copy()  # It may be shared with other intervals.
            for class_code, weight in added_counts.items():
                merged_counts[class_code] = merged_counts.get(class_code, 0.0) + weight
            class_counts[left] = merged_counts
            row_counts[left] += row_counts[right]

            # Unlink the right interval, and rescore the pairs on both sides.
            successor = next_intervals[right]
            next_intervals[left] = successor
            pair_keys[right] = _NO_PAIR
            interval_count -= 1
            if left:
                push_pair(previous_intervals[left], left, heappush)
            if successor < end_index:
                previous_intervals[successor] = left
                push_pair(left, successor, heappush)

        has_merged = interval_count < self.interval_count
        self.interval_count = interval_count
        return has_merged

    def _build_heaps(self) -> None:
        for start in range(1, self.interval_count, _STEPS_PER_CANCEL_CHECK):
            check_cancelled()
            for right in range(start, min(start + _STEPS_PER_CANCEL_CHECK, self.interval_count)):
                self._push_pair(right - 1, right, list.append)
        for heap in self._heaps.values():
            heapify(heap)

    def _push_pair(self, left: int, right: int, push: Callable[[list[int], int], None]) -> None:
        """Compute the χ² of two adjacent intervals, and `push` their key on its heap.

        For class counts a and b, which sum to the row counts A and B,

            χ² = Σ (a·B - b·A)² / (a + b) / (A·B).

        A class in only one interval adds a·B² or b·A² to the sum, so those are added together,
        and the loop is over the interval with fewer classes: the "smaller" one.
        """
        smaller = left
        larger = right
        if len(self._class_counts[right]) < len(self._class_counts[left]):
            smaller = right
            larger = left
        larger_counts = self._class_counts[larger]
        smaller_rows = smaller_only_rows = self._row_counts[smaller]
        larger_rows = larger_only_rows = self._row_counts[larger]

        total = 0.0
        degrees_of_freedom = len(larger_counts) - 1
        for class_code, a in self._class_counts[smaller].items():
            if b := larger_counts.get(class_code):
                difference = a * larger_rows - b * smaller_rows
                total += difference * difference / (a + b)
                smaller_only_rows -= a
                larger_only_rows -= b
            else:
                degrees_of_freedom += 1
        total += (
            smaller_only_rows * larger_rows * larger_rows
            + larger_only_rows * smaller_rows * smaller_rows
        )
        chi2 = total / (smaller_rows * larger_rows)

        fixed_point_chi2 = 0
        if chi2 > RELATIVE_TOLERANCE:
            scaled = chi2 * _VELTKAMP_FACTOR
            fixed_point_chi2 = int((scaled - (scaled - chi2)) * _FIXED_POINT_SCALE)
        key = fixed_point_chi2 << _INDEX_BITS | right
        self._pair_keys[right] = key
        push(self._heaps[degrees_of_freedom if self._per_pair_degrees_of_freedom else 0], key)


def _build_class_count_dicts(
    interval_ids: IndexArray, class_codes: IndexArray, weights: AnyArray
) -> list[dict[int, float]]:
    """Convert a sparse table that is sorted by interval to a dict of class weights per interval.

    Equal intervals of one class share a dict, which must be copied before it is changed. A million
    separate dicts would slow the garbage collector and overflow the CPU cache.
    """
    get_shared_dict = cache(lambda class_code, weight: {class_code: weight})
    class_counts: list[dict[int, float]] = []
    cells = zip(interval_ids.tolist(), class_codes.tolist(), weights.tolist(), strict=True)
    for interval_id, class_code, weight in cells:
        if interval_id == len(class_counts):
            class_counts.append(get_shared_dict(class_code, weight))
        elif len(class_counts[interval_id]) == 1:
            class_counts[interval_id] = {**class_counts[interval_id], class_code: weight}
        else:
            class_counts[interval_id][class_code] = weight
    return class_counts
