"""Adjust the cuts of a search for `max_candidates`, `round_cuts` and `closed`.

A cut lies in a gap: the interval between two adjacent training values. Moving it within that gap
changes the bin of no training row. All cuts here are right-closed sort keys.
"""

import numpy as np

from polars_disc._counting.segment_batch import SegmentBatch
from polars_disc._fit.closed_side import convert_equal_width_to_left_closed, convert_to_left_closed
from polars_disc._fit.rounding import round_segment_cuts
from polars_disc._search.midpoints import compute_midpoints
from polars_disc._search.result import SearchResult
from polars_disc._utils.ragged import RaggedArray, mark_run_starts
from polars_disc.methods import Method


def adjust_cuts(
    search_result: SearchResult, batch: SegmentBatch, method: Method, *, round_cuts: bool
) -> SearchResult:
    """Return `search_result` with its cuts at their final positions."""
    is_left_closed = batch.column_keys.column.closed == "left"
    if is_left_closed and method.is_equal_width:
        search_result = convert_equal_width_to_left_closed(search_result, batch)
    if batch.prebinning is not None:
        search_result = _move_cuts_out_of_prebins(search_result, batch)
    if batch.prebinning is not None or round_cuts:
        search_result = _sort_and_deduplicate_cuts(search_result)

    if round_cuts:
        # Rounding takes the closed side into account.
        return search_result._replace(cuts=_round_cuts(search_result.cuts, batch, method))
    if is_left_closed and not method.is_equal_width:
        return convert_to_left_closed(search_result, batch)
    return search_result


def _move_cuts_out_of_prebins(search_result: SearchResult, batch: SegmentBatch) -> SearchResult:
    """Move each cut that would split a prebin to the middle of the gap between two prebins."""
    assert batch.prebinning is not None
    cuts = search_result.cuts
    is_inside = batch.prebinning.is_inside_prebin(cuts.values)
    if not is_inside.any():
        return search_result

    adjacent_values = batch.finite_counts.find_adjacent_values(
        cuts.values[is_inside], cuts.parent_indices[is_inside]
    )
    lower_values, upper_values = batch.prebinning.get_gap_bounds(*adjacent_values)
    cut_keys = cuts.values.copy()
    cut_keys[is_inside] = compute_midpoints(lower_values, upper_values)
    return search_result._replace(cuts=RaggedArray(cut_keys, cuts.offsets))


def _sort_and_deduplicate_cuts(search_result: SearchResult) -> SearchResult:
    """Make each segment's cuts strictly ascending, and update the tail rules that index them."""
    cuts = search_result.cuts
    order = np.lexsort((cuts.values, cuts.parent_indices))
    sorted_keys = cuts.values[order]
    is_first_occurrence = mark_run_starts(sorted_keys, cuts.offsets)[:-1]
    unique_cuts = RaggedArray(sorted_keys, cuts.offsets).filter_items(is_first_occurrence)

    tail_rules = search_result.tail_rules
    if tail_rules is not None:
        inverse_indices = np.empty_like(order)
        inverse_indices[order] = is_first_occurrence.cumsum() - 1
        tail_rules = tail_rules._replace(cut_indices=inverse_indices[tail_rules.cut_indices])
    return search_result._replace(cuts=unique_cuts, tail_rules=tail_rules)


def _round_cuts(cuts: RaggedArray, batch: SegmentBatch, method: Method) -> RaggedArray:
    """Round each cut within its gap. Roundness applies to physical values, not to sort keys."""
    column_keys = batch.column_keys
    converter = column_keys.column.converter
    assert converter is not None

    counts = batch.get_counts(supervised=method.is_supervised)
    lower_keys, upper_keys = counts.find_adjacent_values(cuts.values, cuts.parent_indices)
    if batch.prebinning is not None:
        lower_keys, upper_keys = batch.prebinning.get_gap_bounds(lower_keys, upper_keys)

    cut_values = RaggedArray(column_keys.to_physical_values(cuts.values), cuts.offsets)
    lower_values = RaggedArray(column_keys.to_physical_values(lower_keys), cuts.offsets)
    upper_values = RaggedArray(column_keys.to_physical_values(upper_keys), cuts.offsets)
    min_max = column_keys.to_physical_values(batch.finite_counts.get_min_max()).T.tolist()

    rounded_cuts = []
    for segment_id in cuts.lengths.nonzero()[0].tolist():
        rounded_cuts += round_segment_cuts(
            cut_values[segment_id].tolist(),
            lower_values[segment_id].tolist(),
            upper_values[segment_id].tolist(),
            converter=converter,
            closed=column_keys.column.closed,
            equal_width_range=min_max[segment_id] if method.is_equal_width else None,
        )
    rounded_keys = column_keys.to_sort_keys(converter.build_physical_array(rounded_cuts))
    return RaggedArray(rounded_keys, cuts.offsets).drop_duplicates()
