"""Find the exact best split of each of many intervals, in many segments at once.

A *position* is an integer that identifies a threshold or an end of a segment. Positions ascend
with the segment and the value, and an interval is the rows between two positions. Only the
splitter that returned a position can interpret it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import override

import numpy as np

from polars_disc._counting.value_counts import ValueCounts
from polars_disc._search.branch_and_bound import (
    SearchNodes,
    get_left_max_values,
    run_branch_and_bound,
)
from polars_disc._search.criteria import SplitCriterion
from polars_disc._stats.entropy import sum_over_classes
from polars_disc._utils.arrays import (
    RELATIVE_TOLERANCE,
    AnyArray,
    BoolArray,
    FloatArray,
    IndexArray,
    concatenate_ranges,
)
from polars_disc._utils.ragged import RaggedArray


class Splitter(ABC):
    """Finds splits in one chunk from `iter_chunks`.

    Each side of a split must have at least `min_share` of its segment's rows.
    """

    segment_starts: IndexArray
    """The position at which each segment starts."""
    segment_stops: IndexArray
    """The position at which each segment stops."""

    def __init__(self, counts: ValueCounts, min_share: float) -> None:
        self._counts = counts
        self._min_child_weights: FloatArray | None = None
        if min_share:
            total_weights = sum_over_classes(counts.class_totals)
            self._min_child_weights = min_share * total_weights * (1 - RELATIVE_TOLERANCE)

    @abstractmethod
    def get_cumulative_counts(self, positions: IndexArray) -> FloatArray:
        """Return the cumulative class counts, of shape (class_count, *positions.shape).

        Only differences between positions of one segment are meaningful.
        """

    @abstractmethod
    def get_left_max_values(self, positions: IndexArray, segment_ids: IndexArray) -> AnyArray:
        """Return the largest value before each position."""

    @abstractmethod
    def find_best_splits(
        self,
        criterion: SplitCriterion,
        starts: IndexArray,
        stops: IndexArray,
        segment_ids: IndexArray,
    ) -> tuple[FloatArray, IndexArray]:
        """Find the best split of each interval. The intervals must be disjoint and ascending.

        Returns
        -------
        gains : ndarray of shape (interval_count,)
            The score of the split minus that of the interval, or -inf if no split is allowed.
        positions : ndarray of shape (interval_count,)
            The position of the split. Of tied splits, the lowest is chosen.
        """


class ExhaustiveSplitter(Splitter):
    """Scores every threshold of a table from `ValueCounts.get_cumulative_class_counts`.

    A position is a column index of that table, which has one extra column for each segment.
    """

    def __init__(
        self,
        counts: ValueCounts,
        table: tuple[RaggedArray, FloatArray],
        min_share: float = 0.0,
    ) -> None:
        super().__init__(counts, min_share)
        unique_values, self._cumulative_counts = table
        self._values = unique_values.values
        segment_ids = np.arange(counts.segment_count)
        self.segment_starts = unique_values.offsets[:-1] + segment_ids
        self.segment_stops = unique_values.offsets[1:] + segment_ids

    @override
    def get_cumulative_counts(self, positions: IndexArray) -> FloatArray:
        return self._cumulative_counts.take(positions, axis=1)

    @override
    def get_left_max_values(self, positions: IndexArray, segment_ids: IndexArray) -> AnyArray:
        return self._values[positions - segment_ids - 1]

    @override
    def find_best_splits(
        self,
        criterion: SplitCriterion,
        starts: IndexArray,
        stops: IndexArray,
        segment_ids: IndexArray,
    ) -> tuple[FloatArray, IndexArray]:
        lengths = stops - starts
        start_counts = self.get_cumulative_counts(starts)
        totals = self.get_cumulative_counts(stops) - start_counts
        tolerances = criterion.gather_segments(segment_ids).compute_tolerance(totals)

        # From here on, the arrays have a column for each threshold.
        if len(lengths) == 1:
            left_counts = self._cumulative_counts[:, starts[0] + 1 : stops[0] + 1] - start_counts
        else:
            left_counts = self.get_cumulative_counts(concatenate_ranges(starts + 1, lengths))
            left_counts -= start_counts.repeat(lengths, axis=1)
        totals = _repeat_per_threshold(totals, lengths)
        segment_ids = _repeat_per_threshold(segment_ids, lengths)
        scores = criterion.gather_segments(segment_ids).score_split(left_counts, totals)

        # An interval's last threshold leaves the right side empty, so it has the unsplit score.
        last_indices = lengths.cumsum() - 1
        unsplit_scores = scores[last_indices]
        scores[last_indices] = -np.inf
        if self._min_child_weights is not None:
            min_weights = self._min_child_weights[segment_ids]
            scores[~_can_meet_min_weight(left_counts, left_counts, totals, min_weights)] = -np.inf

        first_indices = last_indices + 1 - lengths
        required_scores = np.maximum.reduceat(scores, first_indices) - tolerances
        best_indices = _find_first_not_below(scores, required_scores, first_indices, lengths)
        return scores[best_indices] - unsplit_scores, stops - (last_indices - best_indices)


class BranchAndBoundSplitter(Splitter):
    """Scores only the thresholds of a single segment that an upper bound cannot rule out.

    A position is the sum of a threshold's value indices over the classes.

    `compute_min_gain` maps the class totals of intervals to the smallest gain of interest. A split
    that gains less may be missed, so an interval without a useful split is pruned early.
    """

    def __init__(
        self,
        counts: ValueCounts,
        min_share: float = 0.0,
        compute_min_gain: Callable[[FloatArray], FloatArray] | None = None,
    ) -> None:
        super().__init__(counts, min_share)
        self._compute_min_gain = compute_min_gain
        self._value_indices_by_position: dict[int, IndexArray] = {}
        self.segment_starts = self._register_positions(counts.starts)
        self.segment_stops = self._register_positions(counts.stops)

    @override
    def get_cumulative_counts(self, positions: IndexArray) -> FloatArray:
        return self._counts.get_cumulative_weight(self._get_value_indices(positions))

    @override
    def get_left_max_values(self, positions: IndexArray, segment_ids: IndexArray) -> AnyArray:
        return get_left_max_values(self._counts, self._get_value_indices(positions))

    @override
    def find_best_splits(
        self,
        criterion: SplitCriterion,
        starts: IndexArray,
        stops: IndexArray,
        segment_ids: IndexArray,
    ) -> tuple[FloatArray, IndexArray]:
        search = _BestSplitSearch(
            self._counts,
            criterion,
            self._get_value_indices(starts),
            self._get_value_indices(stops),
            self._min_child_weights,
            self._compute_min_gain,
        )
        gains, value_indices = search.run()
        return gains, self._register_positions(value_indices)

    def _register_positions(self, value_indices: IndexArray) -> IndexArray:
        """Return the position of each column of `value_indices`, and store the inverse mapping."""
        positions: IndexArray = value_indices.sum(axis=0)
        columns = zip(positions.tolist(), value_indices.T, strict=True)
        self._value_indices_by_position.update(columns)
        return positions

    def _get_value_indices(self, positions: IndexArray) -> IndexArray:
        columns = [self._value_indices_by_position[key] for key in positions.ravel().tolist()]
        value_indices = np.array(columns, np.intp).T.copy()
        return value_indices.reshape(self._counts.class_count, *positions.shape)


class _BestSplitSearch:
    """One run of branch and bound, which tracks the best split so far of each interval."""

    def __init__(
        self,
        counts: ValueCounts,
        criterion: SplitCriterion,
        start_indices: IndexArray,
        stop_indices: IndexArray,
        min_child_weights: FloatArray | None,
        compute_min_gain: Callable[[FloatArray], FloatArray] | None,
    ) -> None:
        self._counts = counts
        self._criterion = criterion
        self._start_indices = start_indices
        self._stop_indices = stop_indices
        self._min_child_weights = min_child_weights
        self._start_counts = counts.get_cumulative_weight(start_indices)
        self._totals = counts.get_cumulative_weight(stop_indices) - self._start_counts
        self._tolerances = criterion.compute_tolerance(self._totals)
        self._unsplit_scores = criterion.score_interval(self._totals)
        self._max_values = get_left_max_values(counts, stop_indices)

        self._best_scores = np.full(len(self._max_values), -np.inf)
        self._best_values = self._max_values.copy()
        self._best_value_indices = stop_indices.copy()
        min_gains = -np.inf if compute_min_gain is None else compute_min_gain(self._totals)
        self._required_scores = self._unsplit_scores + min_gains - self._tolerances
        """The lowest score that has the minimum gain, and ties with the highest score so far."""

    def run(self) -> tuple[FloatArray, IndexArray]:
        """Return the gain and the value indices of each interval's best split."""
        run_branch_and_bound(
            self._counts,
            self._start_indices,
            self._stop_indices,
            self._update_best_splits,
            self._is_promising,
        )
        return self._best_scores - self._unsplit_scores, self._best_value_indices

    def _update_best_splits(
        self, interval_ids: IndexArray, thresholds: AnyArray, value_indices: IndexArray
    ) -> None:
        inner_offsets = (interval_ids[1:] != interval_ids[:-1]).nonzero()[0] + 1
        offsets = np.concatenate(([0], inner_offsets, [len(interval_ids)]))
        first_indices = offsets[:-1]
        last_indices = offsets[1:] - 1
        lengths = offsets[1:] - first_indices
        intervals = interval_ids[first_indices]

        scores = self._score_splits(intervals, lengths, value_indices)
        # An interval's largest value is no split, because it leaves the right side empty.
        scores[last_indices[thresholds[last_indices] == self._max_values[intervals]]] = -np.inf

        max_scores = np.maximum.reduceat(scores, first_indices)
        required_scores = np.maximum(
            self._required_scores[intervals], max_scores - self._tolerances[intervals]
        )
        self._required_scores[intervals] = required_scores
        best_indices = _find_first_not_below(
            scores, np.minimum(required_scores, max_scores), first_indices, lengths
        )

        # A new split replaces one that is no longer tied for the best, or that lies above it.
        is_better = self._best_scores[intervals] < required_scores
        is_better |= thresholds[best_indices] < self._best_values[intervals]
        is_better &= (max_scores >= required_scores) & (max_scores > -np.inf)
        intervals = intervals[is_better]
        best_indices = best_indices[is_better]
        self._best_scores[intervals] = scores[best_indices]
        self._best_values[intervals] = thresholds[best_indices]
        self._best_value_indices[:, intervals] = value_indices.take(best_indices, axis=1)

    def _score_splits(
        self, intervals: IndexArray, lengths: IndexArray, value_indices: IndexArray
    ) -> FloatArray:
        """Score thresholds, of which `lengths[i]` consecutive ones belong to `intervals[i]`."""
        left_counts = self._counts.get_cumulative_weight(value_indices)
        left_counts -= _repeat_per_threshold(self._start_counts.take(intervals, axis=1), lengths)
        totals = _repeat_per_threshold(self._totals.take(intervals, axis=1), lengths)
        scores = self._criterion.score_split(left_counts, totals)
        min_weights = self._min_child_weights
        if min_weights is not None:
            scores[~_can_meet_min_weight(left_counts, left_counts, totals, min_weights)] = -np.inf
        return scores

    def _is_promising(self, nodes: SearchNodes) -> BoolArray:
        interval_ids = nodes.interval_ids
        start_counts = self._start_counts.take(interval_ids, axis=1)
        totals = self._totals.take(interval_ids, axis=1)
        lower_counts = self._counts.get_cumulative_weight(nodes.start_indices) - start_counts
        upper_counts = self._counts.get_cumulative_weight(nodes.stop_indices) - start_counts

        # Ties go to the lowest threshold, so a node above the best split must strictly beat it.
        winning_scores = np.maximum(self._required_scores, self._best_scores + self._tolerances)
        required_scores = np.where(
            nodes.max_values > self._best_values[interval_ids],
            winning_scores[interval_ids],
            self._required_scores[interval_ids],
        )
        upper_bounds = self._criterion.compute_upper_bound(lower_counts, upper_counts, totals)
        is_promising: BoolArray = upper_bounds >= required_scores
        min_weights = self._min_child_weights
        if min_weights is not None:
            is_promising &= _can_meet_min_weight(lower_counts, upper_counts, totals, min_weights)
        return is_promising


def _can_meet_min_weight(
    lower_counts: FloatArray, upper_counts: FloatArray, totals: FloatArray, min_weights: FloatArray
) -> BoolArray:
    """Return whether both sides of a split inside each node can weigh `min_weights` or more."""
    max_left_weights = sum_over_classes(upper_counts)
    max_right_weights = sum_over_classes(totals - lower_counts)
    return np.minimum(max_left_weights, max_right_weights) >= min_weights


def _repeat_per_threshold(array: AnyArray, lengths: IndexArray) -> AnyArray:
    """Repeat each interval's column for its thresholds. That of a single interval broadcasts."""
    return array if len(lengths) == 1 else array.repeat(lengths, axis=-1)


def _find_first_not_below(
    scores: FloatArray, required_scores: FloatArray, first_indices: IndexArray, lengths: IndexArray
) -> IndexArray:
    """Return the index of each interval's first score that is at least the required one."""
    matches = (scores >= _repeat_per_threshold(required_scores, lengths)).nonzero()[0]
    return matches[matches.searchsorted(first_indices)]
