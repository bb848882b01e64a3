"""Select the candidate cuts of `Optimal` and `MergeLevels`, and sum the rows between them.

A cut is represented by its *left max value*, the largest value at or below it.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from polars_disc._counting.value_counts import TARGET_SUM, WEIGHT, ValueCounts
from polars_disc._search.criteria import GiniCriterion
from polars_disc._search.equal_frequency import find_equal_frequency_edges
from polars_disc._search.recursive import split_recursively
from polars_disc._stats.entropy import sum_over_classes
from polars_disc._utils.arrays import (
    MIN_DENOMINATOR,
    RELATIVE_TOLERANCE,
    AnyArray,
    FloatArray,
    IndexArray,
    concatenate_ranges,
)
from polars_disc._utils.parallel import map_in_threads
from polars_disc._utils.ragged import (
    RaggedArray,
    cumsum_segments,
    lengths_to_offsets,
    offsets_to_segment_ids,
)


class BinSums(NamedTuple):
    """The sums over some bins, in the order of the arguments of `AssociationTest`'s methods."""

    class_counts: FloatArray
    """Effective counts, of shape (class_count, bin_count)."""
    target_sums: FloatArray | None
    """None unless the target is continuous."""
    segment_ids: IndexArray


class CandidateCuts:
    """The candidate *edges* of all segments, with the cumulative sums below each.

    A segment's edges are its start, its cuts and its end. Edges are numbered through all segments.

    Parameters
    ----------
    counts
        Effective counts.
    left_max_values
        The ascending cuts of each segment.

    Attributes
    ----------
    offsets : ndarray of shape (segment_count + 1,)
        The first edge of each segment.
    segment_ids, left_max_values : ndarray of shape (edge_count,)
        The left max value is 0 at the start and end of a segment.
    class_totals : ndarray of shape (class_count, segment_count)
        The effective count of each class.
    class_counts, class_weights, class_row_counts : ndarray of shape (class_count, edge_count)
        Effective counts for tests, weights for shares and rates, and row counts for WoE. The three
        differ only with sampling weights.
    total_counts, total_weights : ndarray of shape (edge_count,)
        `class_counts` and `class_weights`, summed over the classes.
    target_sums : ndarray of shape (edge_count,) or None
        The weighted sums of a continuous target.
    """

    def __init__(self, counts: ValueCounts, left_max_values: RaggedArray) -> None:
        self.class_totals = counts.class_totals
        self.offsets = left_max_values.offsets + 2 * np.arange(counts.segment_count + 1)
        self.segment_ids = offsets_to_segment_ids(self.offsets)
        cut_segment_ids = left_max_values.parent_indices
        cut_edges = np.arange(len(cut_segment_ids)) + 2 * cut_segment_ids + 1
        self.left_max_values = np.zeros(len(self.segment_ids), left_max_values.values.dtype)
        self.left_max_values[cut_edges] = left_max_values.values

        starts = counts.starts.take(self.segment_ids, axis=1)
        stops = starts.copy()
        stops[:, cut_edges] = counts.searchsorted(left_max_values.values, cut_segment_ids)
        stops[:, self.offsets[1:] - 1] = counts.stops
        self.class_counts = counts.sum_range(starts, stops, self.segment_ids)
        self.total_counts = sum_over_classes(self.class_counts)
        self.target_sums = None
        if counts.cumulative_target_sums is not None:
            self.target_sums = counts.sum_range(starts[0], stops[0], self.segment_ids, TARGET_SUM)

        weight_units = counts.weight_units
        if weight_units is None:
            self.class_weights = self.class_counts
            self.class_row_counts = self.class_counts
            self.total_weights = self.total_counts
        else:
            relative_scales = weight_units.scale / weight_units.scale.max(axis=0)
            self.class_weights = self.class_counts * relative_scales.take(self.segment_ids, axis=1)
            counts_per_row = weight_units.per_row.take(self.segment_ids, axis=1)
            self.class_row_counts = self.class_counts / counts_per_row
            self.total_weights = sum_over_classes(self.class_weights)

    def sum_between(self, lower_edges: IndexArray, upper_edges: IndexArray) -> BinSums:
        """Sum the rows between each pair of edges."""
        class_counts = self.class_counts.take(upper_edges, axis=1)
        class_counts -= self.class_counts.take(lower_edges, axis=1)
        target_sums = None
        if self.target_sums is not None:
            target_sums = self.target_sums[upper_edges] - self.target_sums[lower_edges]
        return BinSums(class_counts, target_sums, self.segment_ids[lower_edges])

    def sum_between_adjacent_edges(self) -> BinSums:
        """Sum the rows of the bins that result from making every cut."""
        lower_edges = (self.segment_ids[1:] == self.segment_ids[:-1]).nonzero()[0]
        return self.sum_between(lower_edges, lower_edges + 1)

    def sum_along_paths(self, edge_paths: IndexArray) -> BinSums:
        """Sum the rows between consecutive edges of each row of `edge_paths`, flattened."""
        return self.sum_between(edge_paths[:, :-1].ravel(), edge_paths[:, 1:].ravel())


def find_equal_frequency_values(counts: ValueCounts, bin_counts: IndexArray | int) -> RaggedArray:
    """Find the left max values of each segment's equal-frequency cuts."""
    merged_counts = counts.merge_classes()
    edges = find_equal_frequency_edges(merged_counts, bin_counts)
    offsets = edges.searchsorted(merged_counts.segment_offsets)
    return RaggedArray(merged_counts.values[edges - 1], offsets)


def find_candidate_values(counts: ValueCounts, max_cut_count: int, min_share: float) -> RaggedArray:
    """Find the left max values of up to `max_cut_count` candidate cuts in each segment.

    A segment with few unique values gets every cut. Otherwise up to a quarter are the splits of a
    decision tree, so that a sharp change is not missed, and the rest are equal-frequency cuts.
    """
    max_bin_count = max_cut_count + 1
    if (np.diff(counts.segment_offsets) <= max_bin_count).all():
        return find_equal_frequency_values(counts, max_bin_count)

    # Merging the classes is a sort, which releases the GIL while the trees grow.
    max_split_count = (max_cut_count + 3) // 4
    tasks: list[Callable[[], Any]] = [
        counts.merge_classes,
        partial(_find_tree_splits, counts, max_split_count, min_share),
    ]
    merged_counts, splits = map_in_threads(operator.call, tasks, row_count=len(counts.values) // 8)
    split_values, split_segment_ids = splits

    # A value can occur in several classes, so only the merged counts show which segments are long.
    is_long = np.diff(merged_counts.segment_offsets) > max_bin_count
    keep_mask = is_long[split_segment_ids]
    split_values = split_values[keep_mask]
    split_segment_ids = split_segment_ids[keep_mask]
    split_counts = np.bincount(split_segment_ids, minlength=counts.segment_count)
    quantile_values = find_equal_frequency_values(counts, max_bin_count - split_counts)

    values = np.append(split_values, quantile_values.values)
    segment_ids = np.append(split_segment_ids, quantile_values.parent_indices)
    order = np.lexsort((values, segment_ids))
    return RaggedArray.from_parent_indices(
        values[order], segment_ids[order], counts.segment_count
    ).drop_duplicates()


def _find_tree_splits(
    counts: ValueCounts, max_split_count: int, min_share: float
) -> tuple[AnyArray, IndexArray]:
    """Return the left max values and segment ids of each tree's first splits, breadth first."""
    min_gains = RELATIVE_TOLERANCE * sum_over_classes(counts.class_totals)
    if counts.cumulative_target_sums is not None:
        counts = _to_two_class_counts(counts)
    splits = split_recursively(
        counts,
        GiniCriterion(),
        lambda _, segment_ids: min_gains[segment_ids],
        min_share=min_share,
        max_split_count=max_split_count,
    )
    order = np.lexsort((-splits.gains, splits.depths, splits.segment_ids))
    sorted_segment_ids = splits.segment_ids[order]
    ranks = np.arange(len(order)) - sorted_segment_ids.searchsorted(sorted_segment_ids)
    selected_indices = order[ranks < max_split_count]
    return splits.left_max_values[selected_indices], splits.segment_ids[selected_indices]


def _to_two_class_counts(counts: ValueCounts) -> ValueCounts:
    """Divide each value's weight between two classes, in proportion to its mean target.

    The Gini criterion ranks the splits of the result as the explained sum of squares does.
    """
    weights = counts.get_value_sums()
    starts = counts.segment_offsets[:-1]
    lengths = np.diff(counts.segment_offsets)
    means = counts.get_value_sums(TARGET_SUM) / weights
    means -= np.minimum.reduceat(means, starts).repeat(lengths)
    mean_ranges = np.maximum(np.maximum.reduceat(means, starts), MIN_DENOMINATOR)
    event_weights = weights * means / mean_ranges.repeat(lengths)

    values = np.tile(counts.values, 2)
    class_weights = np.append(np.maximum(weights - event_weights, 0), event_weights)
    stratum_lengths = lengths.repeat(2)
    if counts.segment_count > 1:
        # Reorder from class-major to segment-major.
        stratum_starts = np.column_stack((starts, starts + len(weights))).ravel()
        order = concatenate_ranges(stratum_starts, stratum_lengths)
        values = values[order]
        class_weights = class_weights[order]
    offsets = lengths_to_offsets(stratum_lengths)
    return ValueCounts(values, offsets, 2, {WEIGHT: cumsum_segments(class_weights, offsets[::2])})
