"""Recursive binary splitting: grow a decision tree on each segment, breadth first."""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np

from polars_disc._counting.value_counts import InterleavedCounts, ValueCounts
from polars_disc._search.branch_and_bound import fits_exhaustive_table, iter_chunks
from polars_disc._search.criteria import SplitCriterion
from polars_disc._search.splitters import BranchAndBoundSplitter, ExhaustiveSplitter, Splitter
from polars_disc._stats.entropy import sum_over_classes
from polars_disc._utils.arrays import RELATIVE_TOLERANCE, AnyArray, FloatArray, IndexArray
from polars_disc._utils.parallel import check_cancelled

type MinGainFunction = Callable[[FloatArray, IndexArray], FloatArray]
"""A function of `(class_counts, segment_ids)` that returns the gain that each split must exceed.

`class_counts` has the shape (3, class_count, split_count): the parent interval, its left child and
its right child. Given zeros for both children, it must return a lower bound for all splits.
"""

_DEEP_TREE_DEPTH = 32
"""A tree this deep splits off a few values at a time, and may reach a depth of thousands."""


class Splits(NamedTuple):
    """The splits of a batch. Those of one segment are ordered by depth and then by value."""

    segment_ids: IndexArray
    left_max_values: AnyArray
    """The largest value on the left of the split."""
    gains: FloatArray
    depths: IndexArray


def split_recursively(
    counts: ValueCounts,
    criterion: SplitCriterion,
    compute_min_gain: MinGainFunction,
    *,
    min_share: float = 0.0,
    max_split_count: int | None = None,
) -> Splits:
    """Split each segment at its best threshold, then both children, while splits gain enough.

    Parameters
    ----------
    counts
        The segments.
    criterion
        Ranks the splits of an interval.
    compute_min_gain
        The stopping rule.
    min_share
        Minimum fraction of a segment's rows in each child.
    max_split_count
        Stop a segment after the depth at which it has at least this many splits.
    """
    results = []
    for first_segment_id, chunk in iter_chunks(counts):
        builder = _TreeBuilder(
            chunk, first_segment_id, criterion, compute_min_gain, min_share, max_split_count
        )
        results.append(builder.build_trees(builder.make_splitter()))
    if len(results) == 1:
        return results[0]
    return Splits._make(np.concatenate(arrays) for arrays in zip(*results, strict=True))


class _TreeBuilder(NamedTuple):
    """Grows the trees of all segments of one chunk together."""

    counts: ValueCounts
    first_segment_id: int
    criterion: SplitCriterion
    compute_min_gain: MinGainFunction
    min_share: float
    max_split_count: int | None

    def make_splitter(self) -> Splitter:
        counts = self.counts
        if not fits_exhaustive_table(counts):
            return BranchAndBoundSplitter(counts, self.min_share, self._bound_min_gain)
        if self.min_share:
            # Under this constraint, the best split need not be at a boundary point.
            return ExhaustiveSplitter(counts, counts.get_cumulative_class_counts(), self.min_share)
        table = counts.build_cumulative_class_counts(_find_boundary_points(counts))
        return ExhaustiveSplitter(counts, table)

    def build_trees(self, splitter: Splitter) -> Splits:
        starts = splitter.segment_starts
        stops = splitter.segment_stops
        segment_ids = np.arange(self.counts.segment_count)
        split_counts = np.zeros(self.counts.segment_count, np.intp)
        splits_by_depth = []
        for depth in count():
            check_cancelled()
            if depth == _DEEP_TREE_DEPTH and isinstance(splitter, BranchAndBoundSplitter):
                deep_tree_splitter = self._make_deep_tree_splitter()
                if deep_tree_splitter is not None:
                    return self.build_trees(deep_tree_splitter)

            gains, middles = splitter.find_best_splits(self.criterion, starts, stops, segment_ids)
            positions = np.array((starts, middles, stops))
            class_counts = _count_parent_and_children(splitter, positions)
            min_gains = self.compute_min_gain(class_counts, segment_ids + self.first_segment_id)
            is_accepted = gains > min_gains
            accepted_ids = segment_ids[is_accepted]
            splits_by_depth.append((accepted_ids, middles[is_accepted], gains[is_accepted]))

            # Search a child if it has several classes, and its segment may have more splits.
            is_searched = is_accepted & (sum_over_classes(class_counts[1:] > 0) > 1)
            if self.max_split_count:
                np.add.at(split_counts, accepted_ids, 1)
                is_searched &= split_counts[segment_ids] < self.max_split_count
            parents, sides = is_searched.T.nonzero()
            if not len(parents):
                break
            starts = positions[sides, parents]
            stops = positions[sides + 1, parents]
            segment_ids = segment_ids[parents]
        return self._collect_splits(splitter, splits_by_depth)

    def _collect_splits(
        self, splitter: Splitter, splits_by_depth: list[tuple[IndexArray, IndexArray, FloatArray]]
    ) -> Splits:
        """Concatenate the segment ids, positions and gains of the splits at each depth."""
        lengths = [len(gains) for _, _, gains in splits_by_depth]
        depths = np.arange(len(lengths)).repeat(lengths)
        segment_ids, positions, gains = map(np.concatenate, zip(*splits_by_depth, strict=True))
        left_max_values = splitter.get_left_max_values(positions, segment_ids)
        return Splits(segment_ids + self.first_segment_id, left_max_values, gains, depths)

    def _make_deep_tree_splitter(self) -> Splitter | None:
        """Return a splitter of the boundary points, if their table is no larger than the segment.

        Branch and bound has a fixed overhead at each depth, so restarting is then faster.
        """
        if self.min_share:
            return None
        counts = self.counts
        boundary_points = _find_boundary_points(counts)
        table_size = len(boundary_points.unique_values.values) * counts.class_count
        if table_size > len(counts.values):
            return None
        return ExhaustiveSplitter(counts, counts.build_cumulative_class_counts(boundary_points))

    def _bound_min_gain(self, totals: FloatArray) -> FloatArray:
        """Return a lower bound on the minimum gain of any split of intervals with these totals."""
        class_counts = np.zeros((3, *totals.shape))
        class_counts[0] = totals
        return self.compute_min_gain(class_counts, np.full(totals.shape[1], self.first_segment_id))


def _count_parent_and_children(splitter: Splitter, positions: IndexArray) -> FloatArray:
    """Return the `class_counts` of `MinGainFunction`, from rows of starts, splits and stops."""
    start, middle, stop = splitter.get_cumulative_counts(positions).swapaxes(0, 1)
    return np.array((stop - start, middle - start, stop - middle))


def _find_boundary_points(counts: ValueCounts) -> InterleavedCounts:
    """Keep only the thresholds at which the class changes.

    A best split never separates two adjacent values of a single class (Fayyad and Irani, 1993).
    """
    # A split just below a value of negligible weight ties with the one above it, and the lower
    # one wins the tie. Such thresholds must be kept too.
    negligible_weight = 0.0
    if counts.cumulative_weights is not None:
        negligible_weight = 1000 * RELATIVE_TOLERANCE * sum_over_classes(counts.class_totals).max()
    interleaved = counts.interleave_classes()
    return interleaved.collapse_to_boundary_points(counts.segment_offsets, negligible_weight)
