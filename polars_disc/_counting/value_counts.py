"""`ValueCounts`, the only view of the data that a search receives."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from polars_disc._columns.weights import WeightUnits
from polars_disc._counting.sorting import sort_segments
from polars_disc._utils.arrays import AnyArray, BoolArray, FloatArray, IndexArray
from polars_disc._utils.ragged import (
    RaggedArray,
    argsort_segments,
    cumsum_segments,
    get_cumsum_indices,
    lengths_to_offsets,
    mark_run_starts,
    offsets_to_segment_ids,
    searchsorted_segments,
)

# The names of the statistics that `ValueCounts` accumulates.
WEIGHT = "weight"
"""The sum of the weights w. Without weights, the number of rows."""
TARGET_SUM = "target"
"""The sum of w * y, where y is a continuous target as scaled by `TargetScaler`."""
TARGET_SQUARES = "squares"
"""The sum of w * y**2."""
ROW_COUNT = "rows"
"""The unweighted number of rows. It is present only if there are weights."""

_ROW_COUNT_TOLERANCE = 1e-6
"""Above the relative error that cumulative sums leave in a single weight."""


class InterleavedCounts(NamedTuple):
    """The items of `ValueCounts.values`, with the classes of each segment merged in value order.

    A value that occurs in several classes has one item for each. All fields but `unique_values`
    have shape (value_count,).
    """

    unique_values: RaggedArray
    """Each segment's sorted unique values over all classes."""
    inverse_indices: IndexArray
    """The index of each item's value in `unique_values.values`."""
    class_codes: IndexArray
    weights: FloatArray

    def collapse_to_boundary_points(
        self, segment_offsets: IndexArray, min_weight: float = 0.0
    ) -> InterleavedCounts:
        """Replace each run of values that occur in only one class, the same, by its largest value.

        The remaining gaps are the boundary points of Fayyad and Irani, which are the only cuts
        that can minimize the class entropy. A value whose weight is below `min_weight` always
        starts a new run. `segment_offsets` are those of the `ValueCounts`.
        """
        is_run_start = mark_run_starts(self.class_codes, segment_offsets)
        if min_weight:
            is_run_start[:-1] |= self.weights < min_weight
        has_shared_values = len(self.unique_values.values) < len(self.inverse_indices)
        if has_shared_values:
            # A value that occurs in several classes forms a separate run, and is never split.
            is_new_value = mark_run_starts(self.inverse_indices, segment_offsets)
            is_run_start[1:-1] |= ~(is_new_value[:-2] & is_new_value[2:])
            is_run_start &= is_new_value

        run_offsets = is_run_start.nonzero()[0]
        run_maxima = self.unique_values.values[self.inverse_indices[run_offsets[1:] - 1]]
        return self._replace(
            unique_values=RaggedArray(run_maxima, run_offsets.searchsorted(segment_offsets)),
            inverse_indices=offsets_to_segment_ids(run_offsets),
        )


class ValueCounts:
    """The sorted unique values of each class, with cumulative sums, for a batch of segments.

    A *segment* is one column's rows in one group or fold, and gets its own cuts. A *stratum* is
    the rows of one class in one segment. A continuous target, or no target, gives one class.

    `values` concatenates the sorted unique values of all strata, ordered by segment and then by
    class. A *value index* is a position in that array. The cumulative sums have one extra item for
    each segment, so the sum before a value index is at `value_index + segment_id`. Only the
    difference of two sums within a segment is meaningful.

    Methods that take thresholds or value indices also take `segment_ids`, the segment of each.
    A custom `Method.find_cuts` receives a single segment, and usually needs only `table`.

    Attributes
    ----------
    values : ndarray of shape (value_count,)
        Sort keys, strictly ascending within each stratum.
    offsets : ndarray of shape (segment_count * class_count + 1,)
        Stratum `i = segment_id * class_count + class_code` is `values[offsets[i]:offsets[i + 1]]`.
    segment_offsets : ndarray of shape (segment_count + 1,)
        The offsets of the segments in `values`.
    starts, stops : ndarray of shape (class_count, segment_count)
        The half-open range of each stratum in `values`.
    cumulative_sums : mapping from str to ndarray of shape (value_count + segment_count,)
        The cumulative sums of `WEIGHT`, `ROW_COUNT`, `TARGET_SUM` and `TARGET_SQUARES`, as far as
        they apply.
    cumulative_weights, cumulative_target_sums : ndarray or None
        The items `WEIGHT` and `TARGET_SUM` of `cumulative_sums`. The former is None if there are
        neither ties nor weights, so that every value has a weight of 1.
    class_totals : ndarray of shape (class_count, segment_count)
        The total weight of each stratum.
    weight_units : WeightUnits or None
        The conversion of sampling weights to row counts. None if the weights are row counts.

    Examples
    --------
    Two segments with two classes, whose rows have these values::

                     class 0    class 1
        segment 0    1, 1, 3    2, 3
        segment 1    5          5, 5

    >>> row_values = np.array([1, 1, 3, 2, 3, 5, 5, 5])
    >>> counts = ValueCounts.from_sorted(row_values, np.array([0, 3, 5, 6, 8]), class_count=2)
    >>> counts.values.tolist()
    [1, 3, 2, 3, 5, 5]
    >>> counts.offsets.tolist(), counts.segment_offsets.tolist()
    ([0, 2, 4, 5, 6], [0, 4, 6])

    The first five sums belong to segment 0, and the last three to segment 1.

    >>> sums = counts.cumulative_weights.tolist()
    >>> sums
    [0.0, 2.0, 3.0, 4.0, 5.0, 5.0, 6.0, 8.0]

    Class 1 of segment 1 is `values[5:6]`. Its weight is the difference of two sums:

    >>> segment_id = 1
    >>> sums[6 + segment_id] - sums[5 + segment_id]
    2.0

    Each class's weight at or below 2 in segment 0, and at or below 5 in segment 1:

    >>> counts.count_at_or_below(np.array([2, 5]), segment_ids=np.array([0, 1])).tolist()
    [[2.0, 1.0], [1.0, 2.0]]
    """

    def __init__(
        self,
        values: AnyArray,
        offsets: IndexArray,
        class_count: int,
        cumulative_sums: Mapping[str, FloatArray] = frozendict(),
        weight_units: WeightUnits | None = None,
    ) -> None:
        self.values = values
        self.offsets = offsets
        self.class_count = class_count
        self.weight_units = weight_units
        self.cumulative_sums = cumulative_sums
        self.cumulative_weights = cumulative_sums.get(WEIGHT)
        self.cumulative_target_sums = cumulative_sums.get(TARGET_SUM)
        self.segment_offsets = offsets[::class_count]
        self.segment_count = len(self.segment_offsets) - 1
        self.starts = offsets[:-1].reshape(-1, class_count).T
        self.stops = offsets[1:].reshape(-1, class_count).T
        self.class_totals = self.sum_range(self.starts, self.stops, np.arange(self.segment_count))

        self._min_max: AnyArray | None = None
        self._merged_classes: ValueCounts | None = None
        self._cumulative_class_counts: tuple[RaggedArray, FloatArray] | None = None

    @staticmethod
    def from_sorted(
        values: AnyArray,
        offsets: IndexArray,
        class_count: int,
        row_sums: Mapping[str, FloatArray] = frozendict(),
        weight_units: WeightUnits | None = None,
    ) -> ValueCounts:
        """Count rows that are sorted within each stratum, but may have ties.

        `offsets` delimits the strata in `values`. `row_sums` has each row's term of each
        statistic. Its weights must be positive, and default to 1.
        """
        cumulative_sums = {}
        is_run_start = mark_run_starts(values, offsets)
        if not is_run_start.all():
            run_offsets = is_run_start.nonzero()[0]
            values = values[run_offsets[:-1]]
            offsets = run_offsets.searchsorted(offsets)
            row_sums = {
                name: np.add.reduceat(terms, run_offsets[:-1]) for name, terms in row_sums.items()
            }
            # The offset of a run is the number of rows before it: its cumulative unit weight.
            has_multiple_segments = len(offsets) > class_count + 1
            if has_multiple_segments:
                run_offsets = run_offsets[get_cumsum_indices(offsets[::class_count])]
            cumulative_sums[WEIGHT] = run_offsets.astype(np.float64)
        for name, terms in row_sums.items():
            cumulative_sums[name] = _accumulate_statistic(name, terms, offsets[::class_count])
        return ValueCounts(values, offsets, class_count, cumulative_sums, weight_units)

    def table(self) -> tuple[AnyArray, FloatArray]:
        """Return the unique values of a single segment, and the cumulative weight of each class.

        Returns
        -------
        unique_values : ndarray of shape (unique_count,)
            The unique values over all classes, in ascending order.
        cumulative_counts : ndarray of shape (class_count, unique_count + 1)
            Column `i` has each class's weight strictly below `unique_values[i]`, and the last
            column has the class totals. `np.diff` gives the weights at each value.

        Examples
        --------
        Class 0 has the values 1, 1 and 3, and class 1 has the values 2 and 3.

        >>> counts = ValueCounts.from_sorted(np.array([1, 1, 3, 2, 3]), np.array([0, 3, 5]), 2)
        >>> unique_values, cumulative_counts = counts.table()
        >>> unique_values.tolist()
        [1, 2, 3]
        >>> cumulative_counts.tolist()
        [[0.0, 2.0, 2.0, 3.0], [0.0, 0.0, 1.0, 2.0]]
        """
        unique_values, cumulative_counts = self.get_cumulative_class_counts()
        return unique_values.values, cumulative_counts

    # Sums and searches

    def get_cumulative_weight(
        self, value_indices: IndexArray, segment_ids: IndexArray | int = 0
    ) -> FloatArray:
        """Return the cumulative weight before each value index. Use only differences of these."""
        if self.cumulative_weights is None:
            return value_indices.astype(np.float64)
        sum_indices = value_indices if self.segment_count == 1 else value_indices + segment_ids
        return self.cumulative_weights[sum_indices]

    def sum_range(
        self,
        starts: IndexArray,
        stops: IndexArray,
        segment_ids: IndexArray | int = 0,
        statistic: str = WEIGHT,
    ) -> FloatArray:
        """Sum `statistic` over each half-open range of value indices. The arguments broadcast."""
        sums = self.cumulative_sums.get(statistic)
        if sums is None:
            return np.subtract(stops, starts, dtype=np.float64)
        range_sums: FloatArray = sums[stops + segment_ids] - sums[starts + segment_ids]
        return range_sums

    def get_value_sums(self, statistic: str = WEIGHT) -> FloatArray:
        """Return the sum of `statistic` at each value index, of shape (value_count,)."""
        sums = self.cumulative_sums.get(statistic)
        if sums is None:
            return np.ones(len(self.values))
        differences = sums[1:] - sums[:-1]
        if self.segment_count == 1:
            return differences
        # Drop the differences between the last sum of a segment and the first of the next.
        boundaries = self.segment_offsets[1:-1] + np.arange(self.segment_count - 1)
        return np.delete(differences, boundaries)

    def searchsorted(self, thresholds: AnyArray, segment_ids: IndexArray | int = 0) -> IndexArray:
        """Find the index of each class's first value above each threshold, or its stratum's stop.

        The result has shape (class_count, threshold_count).
        """
        if self.segment_count > 1:
            segment_ids = np.broadcast_to(segment_ids, len(thresholds))
            starts = self.starts.take(segment_ids, axis=1)
            stops = self.stops.take(segment_ids, axis=1)
            return searchsorted_segments(self.values, thresholds, starts, stops)
        value_indices = np.empty((self.class_count, len(thresholds)), dtype=np.intp)
        for class_code, (start, stop) in enumerate(pairwise(self.offsets.tolist())):
            class_values = self.values[start:stop]
            value_indices[class_code] = class_values.searchsorted(thresholds, side="right")
        value_indices += self.starts
        return value_indices

    def count_at_or_below(
        self, thresholds: AnyArray, segment_ids: IndexArray | int = 0
    ) -> FloatArray:
        """Return the weight at or below each threshold, of shape (class_count, threshold_count)."""
        starts = self.starts.take(np.atleast_1d(segment_ids), axis=1)
        return self.sum_range(starts, self.searchsorted(thresholds, segment_ids), segment_ids)

    def get_min_max(self) -> AnyArray:
        """Return the minima and maxima, of shape (2, segment_count). An empty segment gives 0."""
        if self._min_max is None:
            self._min_max = self._compute_min_max()
        return self._min_max

    def _compute_min_max(self) -> AnyArray:
        min_max = np.zeros((2, self.segment_count), self.values.dtype)
        if not len(self.values):
            return min_max
        # An empty stratum uses the first value of its segment, which changes neither extreme.
        segment_starts = self.segment_offsets[:-1]
        is_nonempty = self.stops > self.starts
        first_indices = np.where(is_nonempty, self.starts, segment_starts)
        last_indices = np.where(is_nonempty, self.stops - 1, segment_starts)
        min_max[0] = self.values.take(first_indices, mode="clip").min(axis=0)
        min_max[1] = self.values.take(last_indices, mode="clip").max(axis=0)
        min_max[:, self.segment_offsets[1:] == segment_starts] = 0
        return min_max

    def find_adjacent_values(
        self, thresholds: AnyArray, segment_ids: IndexArray | int = 0
    ) -> tuple[AnyArray, AnyArray]:
        """Find the largest value at or below each threshold, and the smallest value above it.

        Each threshold must lie within the range of its segment's values.
        """
        value_indices = self.searchsorted(thresholds, segment_ids)
        segment_ids = np.atleast_1d(segment_ids)
        has_lower = value_indices > self.starts.take(segment_ids, axis=1)
        has_upper = value_indices < self.stops.take(segment_ids, axis=1)
        # A class without a value on one side uses the segment's extreme, which is never nearer.
        minimum, maximum = self.get_min_max().take(segment_ids, axis=1)
        lower_values = np.where(has_lower, self.values[value_indices - 1], minimum)
        upper_values = np.where(has_upper, self.values.take(value_indices, mode="clip"), maximum)
        return lower_values.max(axis=0), upper_values.min(axis=0)

    # Views across classes

    def merge_classes(self) -> ValueCounts:
        """Return the counts of all classes merged into one. Only `WEIGHT` is carried over."""
        if self.class_count == 1:
            return self
        if self._merged_classes is None:
            if self.cumulative_weights is None:
                values = sort_segments(self.values, self.segment_offsets)
                row_sums = {}
            else:
                order = argsort_segments(self.values, self.segment_offsets, has_sorted_runs=True)
                values = self.values[order]
                row_sums = {WEIGHT: self.get_value_sums()[order]}
            self._merged_classes = ValueCounts.from_sorted(
                values, self.segment_offsets, 1, row_sums
            )
        return self._merged_classes

    def interleave_classes(self) -> InterleavedCounts:
        """Merge the classes of each segment in value order, keeping the class of each item."""
        order = argsort_segments(self.values, self.segment_offsets, has_sorted_runs=True)
        unique_values = RaggedArray(self.values[order], self.segment_offsets)
        is_new_value = mark_run_starts(unique_values.values, self.segment_offsets)[:-1]
        if is_new_value.all():
            inverse_indices = np.arange(len(order))
        else:
            unique_values = unique_values.filter_items(is_new_value)
            inverse_indices = is_new_value.cumsum() - 1

        stratum_classes = np.arange(self.class_totals.size) % self.class_count
        class_codes = stratum_classes.repeat(self.offsets[1:] - self.offsets[:-1])[order]
        weights = self.get_value_sums()
        if self.cumulative_weights is not None:
            weights = weights[order]
        return InterleavedCounts(unique_values, inverse_indices, class_codes, weights)

    def get_cumulative_class_counts(self) -> tuple[RaggedArray, FloatArray]:
        """Return `build_cumulative_class_counts` of all unique values. The result is cached."""
        if self._cumulative_class_counts is None:
            interleaved = self.interleave_classes()
            self._cumulative_class_counts = self.build_cumulative_class_counts(interleaved)
        return self._cumulative_class_counts

    def build_cumulative_class_counts(
        self, interleaved: InterleavedCounts
    ) -> tuple[RaggedArray, FloatArray]:
        """Build the `table` of every segment. It is dense, so it is meant for short segments.

        Parameters
        ----------
        interleaved
            The result of `interleave_classes`, possibly collapsed to boundary points.

        Returns
        -------
        unique_values : RaggedArray
            Each segment's unique values.
        cumulative_counts : ndarray of shape (class_count, unique_count + segment_count)
            Column `unique_index + segment_id` has each class's weight in that segment strictly
            below that value. The column after a segment's last value has its class totals.
        """
        unique_values = interleaved.unique_values
        column_count = len(unique_values.values) + self.segment_count
        # Each segment has a leading column of zeros, which shifts its values by one more column.
        column_shifts = np.arange(1, self.segment_count + 1)
        flat_indices = interleaved.class_codes * column_count
        flat_indices += interleaved.inverse_indices
        flat_indices += column_shifts.repeat(self.segment_offsets[1:] - self.segment_offsets[:-1])
        increments: AnyArray = np.bincount(
            flat_indices, interleaved.weights, self.class_count * column_count
        ).reshape(-1, column_count)

        # Subtracting the previous segment's totals resets the cumulative sums to zero.
        leading_columns = unique_values.offsets[1:-1] + column_shifts[:-1]
        increments[:, leading_columns] = -self.class_totals[:, :-1]
        return unique_values, increments.cumsum(axis=1, out=increments)

    # Sampling weights

    def to_unit_mean_weight(self) -> ValueCounts:
        """Return the counts with each segment's sampling weights rescaled to a mean of 1."""
        if self.weight_units is None:
            return self
        row_counts = (self.class_totals / self.weight_units.per_row).sum(axis=0)
        mean_weights = self.class_totals.sum(axis=0) / row_counts
        return self._rescale_weights(np.broadcast_to(mean_weights, self.class_totals.shape))

    def to_effective_counts(self) -> ValueCounts:
        """Return the counts that significance tests and minimum row counts apply to.

        Each class's sampling weights are rescaled to sum to its effective sample size (Kish), and
        those of a continuous target to a mean of 1.
        """
        if self.weight_units is None or self.cumulative_target_sums is not None:
            return self.to_unit_mean_weight()
        return self._rescale_weights(self.weight_units.per_effective_row)

    def _rescale_weights(self, divisors: FloatArray) -> ValueCounts:
        """Divide the weights by `divisors`, of shape (class_count, segment_count)."""
        assert self.weight_units is not None
        value_divisors = divisors.T.ravel().repeat(np.diff(self.offsets))
        value_sums = {
            name: self.get_value_sums(name) / value_divisors
            for name in self.cumulative_sums
            if name != ROW_COUNT
        }
        if self.cumulative_target_sums is None:
            # Equal weights within a class must give exactly the row counts, ties included.
            weights = value_sums[WEIGHT]
            row_counts = self.get_value_sums(ROW_COUNT)
            is_row_count = abs(weights - row_counts) <= _ROW_COUNT_TOLERANCE * row_counts
            np.copyto(weights, row_counts, where=is_row_count)
        sums = {
            name: _accumulate_statistic(name, terms, self.segment_offsets)
            for name, terms in value_sums.items()
        }
        sums[ROW_COUNT] = self.cumulative_sums[ROW_COUNT]
        weight_units = self.weight_units.rescale_weights(divisors)
        return ValueCounts(self.values, self.offsets, self.class_count, sums, weight_units)

    # Subsets

    def slice_segments(self, start: int, stop: int) -> ValueCounts:
        """Return the segments in `range(start, stop)`, as views of the values and the sums."""
        if stop - start == self.segment_count:
            return self
        value_start = self.segment_offsets[start]
        value_stop = self.segment_offsets[stop]
        values = self.values[value_start:value_stop]
        offsets = self.offsets[start * self.class_count : stop * self.class_count + 1] - value_start
        cumulative_sums = {
            name: sums[value_start + start : value_stop + stop]
            for name, sums in self.cumulative_sums.items()
        }
        weight_units = self.weight_units
        if weight_units is not None:
            weight_units = weight_units.select_segments(slice(start, stop))
        return ValueCounts(values, offsets, self.class_count, cumulative_sums, weight_units)

    def filter_values(self, keep_mask: BoolArray) -> ValueCounts:
        """Keep the values where `keep_mask`, of shape (value_count,), is true."""
        offsets = keep_mask.nonzero()[0].searchsorted(self.offsets)
        return self._build_subset(keep_mask, offsets, self.class_count, self.weight_units)

    def filter_strata(self, segment_mask: BoolArray, class_mask: BoolArray) -> ValueCounts:
        """Keep the segments and classes whose masks are true. Each mask must keep at least one."""
        stratum_mask = (segment_mask[:, np.newaxis] & class_mask).ravel()
        if stratum_mask.all():
            return self
        lengths = self.offsets[1:] - self.offsets[:-1]
        offsets = lengths_to_offsets(lengths[stratum_mask])
        class_count = int(np.count_nonzero(class_mask))
        weight_units = self.weight_units
        if weight_units is not None:
            strata = np.ix_(class_mask, segment_mask)
            weight_units = WeightUnits._make(units[strata] for units in weight_units)

        drops_only_empty_classes = offsets[-1] == len(self.values) and segment_mask.all()
        if drops_only_empty_classes:
            return ValueCounts(
                self.values, offsets, class_count, self.cumulative_sums, weight_units
            )
        return self._build_subset(stratum_mask.repeat(lengths), offsets, class_count, weight_units)

    def _build_subset(
        self,
        keep_mask: BoolArray,
        offsets: IndexArray,
        class_count: int,
        weight_units: WeightUnits | None,
    ) -> ValueCounts:
        """Keep the values in `keep_mask`. The other arguments describe the result."""
        segment_offsets = offsets[::class_count]
        sums = {
            name: _accumulate_statistic(name, self.get_value_sums(name)[keep_mask], segment_offsets)
            for name in self.cumulative_sums
        }
        return ValueCounts(self.values[keep_mask], offsets, class_count, sums, weight_units)


def _accumulate_statistic(name: str, terms: FloatArray, segment_offsets: IndexArray) -> FloatArray:
    """Compute a statistic's cumulative sums. Searches rely on every weight staying positive."""
    return cumsum_segments(terms, segment_offsets, positive=name == WEIGHT)
