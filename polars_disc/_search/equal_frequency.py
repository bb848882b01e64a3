"""Find the edges of equal-frequency bins, which other searches also use as candidate cuts.

The basis is Weka's rule: from left to right, end each bin at the edge nearest to an equal share of
the weight that remains, and prefer the larger bin on ties. With heavily repeated values that rule
returns too few bins, so the search has three steps:

1. Isolate each value that holds more than one bin's share. That divides a segment into *ranges*.
2. Allocate the segment's bins to its ranges.
3. Apply Weka's rule within each range.

An *edge* is the index, in the flat values of all segments, of the value just above a cut.
"""

from typing import NamedTuple

import numpy as np

from polars_disc._counting.value_counts import ValueCounts
from polars_disc._search.padding import make_composite_keys
from polars_disc._utils.arrays import (
    RELATIVE_TOLERANCE,
    AnyArray,
    IndexArray,
    concatenate_ranges,
)
from polars_disc._utils.parallel import check_cancelled
from polars_disc._utils.ragged import offsets_to_segment_ids


class _Ranges(NamedTuple):
    """Half-open ranges of the flat values, none of which crosses a segment boundary."""

    starts: IndexArray
    stops: IndexArray
    segment_ids: IndexArray


def find_equal_frequency_edges(counts: ValueCounts, bin_counts: IndexArray | int) -> IndexArray:
    """Find the ascending edges of all segments of `counts`, which must have a single class.

    A segment gets `bin_counts` nonempty bins, or one for each unique value if that is fewer.
    """
    segment_offsets = counts.segment_offsets
    lengths = segment_offsets[1:] - segment_offsets[:-1]
    bin_counts = np.minimum(bin_counts, lengths)
    if counts.cumulative_weights is None or (bin_counts == lengths).all():
        return _compute_unit_weight_edges(segment_offsets[:-1], lengths, bin_counts)

    range_offsets = _isolate_frequent_values(counts, bin_counts)
    range_starts = range_offsets[:-1]
    segment_ids = segment_offsets.searchsorted(range_starts, side="right") - 1
    ranges = _Ranges(range_starts, range_offsets[1:], segment_ids)
    if len(range_starts) > counts.segment_count:
        bin_counts = _allocate_bins(counts, ranges, bin_counts)
    edges_between_ranges = range_starts[range_starts > segment_offsets[segment_ids]]
    return np.sort(np.append(edges_between_ranges, _select_edges(counts, ranges, bin_counts)))


def _compute_unit_weight_edges(
    starts: IndexArray, lengths: IndexArray, bin_counts: IndexArray
) -> IndexArray:
    """Apply Weka's rule in closed form, for values that all have the same weight.

    Bins have one of two consecutive sizes. The rule repeats the more common size until both are
    equally common among the remaining bins, and then alternates, starting with the larger.
    """
    edge_counts = bin_counts - 1
    bins_below = concatenate_ranges(np.ones_like(bin_counts), edge_counts)
    small_sizes = (lengths // bin_counts).repeat(edge_counts)
    # The number of large bins minus the number of small bins.
    large_surpluses = (lengths % bin_counts * 2 - bin_counts).repeat(edge_counts)
    large_bins_below = np.minimum(np.maximum(bins_below + large_surpluses + 1, 0) // 2, bins_below)
    edges: IndexArray = starts.repeat(edge_counts) + bins_below * small_sizes + large_bins_below
    return edges


def _isolate_frequent_values(counts: ValueCounts, bin_counts: IndexArray) -> IndexArray:
    """Return the range offsets: those of the segments, and the edges around frequent values.

    Values are isolated in order of descending weight, while `bin_counts` allows more cuts.
    """
    weights = counts.get_value_sums()
    total_weights = counts.class_totals[0]
    thresholds = total_weights / bin_counts * (1 + RELATIVE_TOLERANCE)
    if counts.segment_count > 1:
        thresholds = thresholds[offsets_to_segment_ids(counts.segment_offsets)]
    value_indices = (weights > thresholds).nonzero()[0]
    if not len(value_indices):
        return counts.segment_offsets

    segment_ids = counts.segment_offsets.searchsorted(value_indices, side="right") - 1
    # In units of the tolerance, so that rounding in fractional weights breaks no tie.
    fractions = (weights[value_indices] / total_weights[segment_ids] / RELATIVE_TOLERANCE).round()
    order = np.lexsort((-fractions, segment_ids))
    edge_pairs = value_indices[order, None] + np.arange(2)
    return _select_edge_pairs(counts, edge_pairs, segment_ids[order], max_cut_counts=bin_counts - 1)


def _select_edge_pairs(
    counts: ValueCounts, edge_pairs: IndexArray, segment_ids: IndexArray, max_cut_counts: IndexArray
) -> IndexArray:
    """Greedily add the `edge_pairs`, of shape (pair_count, 2), to the segment offsets.

    Each pass accepts, in every segment, the pairs before the first one that exceeds the limit.
    A later pair may still fit if it shares an edge, so the rest are tried again.
    """
    is_edge = np.zeros(len(counts.values) + 1, dtype=bool)
    is_edge[counts.segment_offsets] = True
    remaining_cuts = max_cut_counts
    while len(edge_pairs):
        check_cancelled()
        is_first_use = np.zeros(edge_pairs.size, dtype=bool)
        is_first_use[np.unique(edge_pairs, return_index=True)[1]] = True
        new_cut_counts = (is_first_use.reshape(-1, 2) & ~is_edge[edge_pairs]).sum(axis=1)
        cumulative_cuts = new_cut_counts.cumsum()
        first_pairs = segment_ids.searchsorted(segment_ids)
        cumulative_cuts -= (cumulative_cuts - new_cut_counts)[first_pairs]

        is_accepted = cumulative_cuts <= remaining_cuts[segment_ids]
        is_edge[edge_pairs[is_accepted]] = True
        cut_segment_ids = segment_ids.repeat(new_cut_counts * is_accepted)
        added_cuts = np.bincount(cut_segment_ids, minlength=counts.segment_count)
        remaining_cuts = remaining_cuts - added_cuts

        missing_cuts = 2 - is_edge[edge_pairs].sum(axis=1)
        is_pending = ~is_accepted & (missing_cuts <= remaining_cuts[segment_ids])
        edge_pairs = edge_pairs[is_pending]
        segment_ids = segment_ids[is_pending]
    return is_edge.nonzero()[0]


def _allocate_bins(counts: ValueCounts, ranges: _Ranges, bin_counts: IndexArray) -> IndexArray:
    """Return the number of bins of each range, by highest-averages allocation.

    Each range gets one bin. Each further bin goes to the range with the highest mean weight per
    bin, among those that have more values than bins.
    """
    unallocated_bins = bin_counts - np.bincount(ranges.segment_ids)
    # In units of the tolerance, so that rounding in fractional weights breaks no tie.
    weight_units = counts.class_totals[0, ranges.segment_ids] * RELATIVE_TOLERANCE
    range_weights = counts.sum_range(ranges.starts, ranges.stops, ranges.segment_ids) / weight_units
    lengths = ranges.stops - ranges.starts
    extra_bin_limits = np.minimum(lengths - 1, unallocated_bins[ranges.segment_ids])

    # One candidate for each extra bin that a range could get, with its mean weight before that.
    range_ids = np.arange(len(lengths)).repeat(extra_bin_limits)
    previous_bin_counts = concatenate_ranges(np.ones_like(extra_bin_limits), extra_bin_limits)
    mean_bin_weights = (range_weights[range_ids] / previous_bin_counts).round()
    segment_ids = ranges.segment_ids[range_ids]
    order = np.lexsort((-mean_bin_weights, segment_ids))
    ranks = np.arange(len(segment_ids)) - segment_ids.searchsorted(segment_ids)
    selected_range_ids = range_ids[order][ranks < unallocated_bins[segment_ids]]
    return 1 + np.bincount(selected_range_ids, minlength=len(lengths))


def _select_edges(counts: ValueCounts, ranges: _Ranges, bin_counts: IndexArray) -> IndexArray:
    """Apply Weka's rule to all ranges at once, and return the unsorted edges within them.

    Each step places one edge in every active range. A range becomes active when the number of
    remaining bins falls to its own bin count, so all active ranges have equally many bins to fill.
    """
    order = (-bin_counts).argsort()
    bin_counts = bin_counts[order]
    segment_ids = ranges.segment_ids[order]
    stops = ranges.stops[order]
    remaining_bin_counts = np.arange(bin_counts[0], 1, -1)
    active_counts = (-bin_counts).searchsorted(-remaining_bin_counts, side="right")

    # The cumulative weight at an edge has the index `edge + segment_id`.
    cumulative_weights = _make_cumulative_weight_keys(counts)
    start_indices = ranges.starts[order] + segment_ids
    stop_weights = cumulative_weights[stops + segment_ids]
    # The nearest edge to a weight is found by searching the midpoints between edges.
    midpoints = (cumulative_weights[:-1] + cumulative_weights[1:]) * 0.5

    # The tolerance makes the larger bin win a tie.
    fractions = 1 / remaining_bin_counts + RELATIVE_TOLERANCE / 2
    indices = start_indices[:0]
    indices_by_step = [indices]
    for fraction, active_count in zip(fractions.tolist(), active_counts.tolist(), strict=True):
        check_cancelled()
        if active_count > len(indices):
            indices = np.append(indices, start_indices[len(indices) : active_count])
        weights_below = cumulative_weights.take(indices, mode="clip")
        ideal_weights = weights_below + (stop_weights[:active_count] - weights_below) * fraction
        indices = np.maximum(midpoints.searchsorted(ideal_weights, "right"), indices + 1)
        indices_by_step.append(indices)

    range_ids = concatenate_ranges(np.zeros_like(active_counts), active_counts)
    edges: IndexArray = np.concatenate(indices_by_step) - segment_ids[range_ids]
    # Leave one value for each bin above the edge.
    return np.minimum(edges, stops[range_ids] - remaining_bin_counts.repeat(active_counts) + 1)


def _make_cumulative_weight_keys(counts: ValueCounts) -> AnyArray:
    """Return the cumulative weights as keys that ascend through all segments."""
    assert counts.cumulative_weights is not None
    if counts.segment_count == 1:
        return counts.cumulative_weights
    cumsum_offsets = counts.segment_offsets + np.arange(counts.segment_count + 1)
    return make_composite_keys(counts.cumulative_weights, offsets_to_segment_ids(cumsum_offsets))
