"""Explain why a segment has one bin, or fewer bins than requested."""

import numpy as np

from polars_disc._counting.segment_batch import SegmentBatch
from polars_disc._counting.value_counts import WEIGHT
from polars_disc._search.reasons import NoCutReason
from polars_disc._search.result import SearchResult
from polars_disc._utils.arrays import AnyArray, BoolArray, IndexArray
from polars_disc._utils.ragged import RaggedArray
from polars_disc.methods import Method

_TOO_FEW_CANDIDATES = "max_candidates leaves too few thresholds among these rows"


def build_notes(
    method: Method, batch: SegmentBatch, search_result: SearchResult, bin_counts: IndexArray
) -> AnyArray:
    """Return an object array of shape (segment_count,) that holds each segment's note or None.

    `bin_counts` has the number of regular bins in each segment. Each step below overwrites the
    notes of the previous steps with a more specific reason.
    """
    if batch.column_keys.exceeds_64_bits:
        return np.full(batch.segment_count, NoCutReason.RANGE_EXCEEDS_64_BITS.value, dtype=object)

    notes = np.full(batch.segment_count, None)
    requested_bin_count = method.requested_bin_count or 0
    for bin_count in np.unique(bin_counts[bin_counts < requested_bin_count]).tolist():
        prefix = f"{bin_count} of {requested_bin_count} bins"
        has_bin_count = bin_counts == bin_count
        notes[has_bin_count] = f"{prefix}: {method.fewer_bins_reason}"
        notes[has_bin_count & _has_lossy_prebins(batch)] = f"{prefix}: {_TOO_FEW_CANDIDATES}"

    has_one_bin = bin_counts == 1
    if not has_one_bin.any():
        return notes

    if 1 in (requested_bin_count, getattr(method, "max_bins", None)):
        notes[has_one_bin] = "one bin was requested"
    else:
        notes[has_one_bin] = method.no_cut_reason
        diagnostics = search_result.diagnostics
        if diagnostics is not None:
            notes = np.where(has_one_bin & diagnostics.astype(bool), diagnostics, notes)

    if method.get_fixed_bins(batch.column_keys.column) is None:
        for segment_mask, note in _find_degenerate_segments(method, batch):
            notes[segment_mask] = note
    return notes


def _find_degenerate_segments(method: Method, batch: SegmentBatch) -> list[tuple[BoolArray, str]]:
    """Return a segment mask and a note for each obstacle to a search, in ascending priority."""
    counts = batch.get_counts(supervised=method.is_supervised)
    is_splittable, _ = batch.get_splittable_counts(supervised=method.is_supervised)
    is_constant = np.equal(*counts.get_min_max())
    has_no_usable_rows = np.diff(counts.segment_offsets) == 0
    has_no_finite_values = np.diff(batch.finite_counts.segment_offsets) == 0
    has_regular_values = np.diff(batch.regular_counts.segment_offsets) > 0

    # Shape (segment_count, reserved_bin_count). The last reserved bin holds the missing values.
    is_reserved_bin_used = batch.reserved_sums[WEIGHT].sum(axis=2) > 0
    has_missing_values = is_reserved_bin_used[:, -1]
    has_special_codes = is_reserved_bin_used[:, :-1].any(axis=1)
    has_non_missing_values = has_special_codes | has_regular_values

    return [
        (~is_splittable, "the rows are all of one class"),
        (is_constant, "the column is constant"),
        (is_constant & _has_lossy_prebins(batch), _TOO_FEW_CANDIDATES),
        (has_no_usable_rows, "no row has both a value and a target"),
        (has_no_finite_values, "there are no rows"),
        (has_no_finite_values & has_missing_values, "every value is missing"),
        (
            has_no_finite_values & has_non_missing_values,
            "every value is missing, infinite or special",
        ),
    ]


def _has_lossy_prebins(batch: SegmentBatch) -> BoolArray:
    """Return whether each segment has rows in a prebin that holds several distinct values."""
    if batch.prebinning is None:
        return np.zeros(batch.segment_count, dtype=bool)
    counts = batch.finite_counts
    maximums, minimums = batch.prebinning.get_gap_bounds(counts.values, counts.values)
    lossy_prebins = RaggedArray(maximums, counts.segment_offsets).filter_items(maximums > minimums)
    return lossy_prebins.lengths > 0
