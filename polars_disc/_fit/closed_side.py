"""Adjust cuts for `closed="left"`.

Searching and counting support only right-closed cuts. That is sufficient, because the left-closed
cut `c` splits the values of a dtype exactly like the right-closed cut one representable value below
`c`. Both functions here take right-closed cuts as sort keys, choose the left-closed cuts to report,
and return the right-closed equivalents of those.
"""

import numpy as np

from polars_disc._columns.dtypes import step_to_adjacent_value
from polars_disc._counting.segment_batch import SegmentBatch
from polars_disc._search.midpoints import compute_midpoints
from polars_disc._search.result import SearchResult
from polars_disc._utils.ragged import RaggedArray


def convert_equal_width_to_left_closed(
    search_result: SearchResult, batch: SegmentBatch
) -> SearchResult:
    """Keep the positions of equal-width cuts, so that a value equal to a cut moves up one bin."""
    cuts = search_result.cuts
    segment_ids = cuts.parent_indices
    minimums, maximums = batch.finite_counts.get_min_max()[:, segment_ids]
    if cuts.values.dtype.kind == "f":
        cut_keys = np.maximum(step_to_adjacent_value(cuts.values, -1), minimums)
    else:
        # Integer cuts were rounded down, and left-closed cuts must be rounded up. Equal-width cuts
        # are symmetric, so reflecting them about the middle of the range reverses the rounding.
        first_indices = cuts.offsets[segment_ids]
        last_indices = cuts.offsets[segment_ids + 1] - 1
        mirrored_indices = first_indices + last_indices - np.arange(len(segment_ids))
        cut_keys = maximums - 1 - (cuts.values[mirrored_indices] - minimums)
    return search_result._replace(cuts=RaggedArray(cut_keys, cuts.offsets).drop_duplicates())


def convert_to_left_closed(search_result: SearchResult, batch: SegmentBatch) -> SearchResult:
    """Keep every training row in its bin, by moving up each cut that equals a training value."""
    cuts = search_result.cuts
    segment_ids = cuts.parent_indices
    lower_values, upper_values = batch.finite_counts.find_adjacent_values(cuts.values, segment_ids)
    if batch.prebinning is not None:
        lower_values, upper_values = batch.prebinning.get_gap_bounds(lower_values, upper_values)

    left_closed_cuts = cuts.values.copy()
    is_on_value = cuts.values == lower_values
    left_closed_cuts[is_on_value] = compute_midpoints(
        lower_values[is_on_value], upper_values[is_on_value]
    )
    # The midpoint of adjacent representable values is the lower one, which needs no step down.
    cut_keys = np.where(
        left_closed_cuts == lower_values,
        lower_values,
        step_to_adjacent_value(left_closed_cuts, -1),
    )

    # Two cuts between the same pair of values must stay in ascending order.
    is_same_segment = np.diff(segment_ids) == 0
    is_out_of_order = np.append((cut_keys[:-1] >= cut_keys[1:]) & is_same_segment, False)
    cut_keys[is_out_of_order] = lower_values[is_out_of_order]
    return search_result._replace(cuts=RaggedArray(cut_keys, cuts.offsets).drop_duplicates())
