"""Assign bins in NumPy, for bin statistics and for callbacks, which cannot run a Polars query."""

import numpy as np
import polars as pl

from polars_disc._binning.binning import Binning, CategoricalBinning, IntervalBinning
from polars_disc._columns.factorize import factorize_rows
from polars_disc._counting.sort_keys import SortKeyColumn
from polars_disc._search.result import LevelSets, SearchResult
from polars_disc._utils.arrays import AnyArray, IndexArray, digitize_values
from polars_disc._utils.ragged import RaggedArray, searchsorted_segments


def compute_bin_indices(
    binning: Binning, column_keys: SortKeyColumn, segment_ids: IndexArray | None
) -> AnyArray:
    """Return each row's index among the bins of all segments.

    `segment_ids` has each row's segment, and is None if `binning` has only one.
    """
    search_result = _convert_to_sort_keys(binning, column_keys)
    bin_indices = search_regular_bins(column_keys.sort_keys, segment_ids, search_result)
    if segment_ids is None and column_keys.reserved_rows is None:
        return bin_indices

    offsets = binning.offsets.astype(np.uint32)
    bin_indices = bin_indices.astype(np.uint32)
    if segment_ids is not None:
        bin_indices += offsets[segment_ids]
    if column_keys.reserved_rows is not None:
        row_indices, reserved_indices = column_keys.reserved_rows
        first_reserved_bins = binning.reserved_bin_indices[:, 0]
        reserved_segment_ids = 0 if segment_ids is None else segment_ids[row_indices]
        bin_indices[row_indices] = first_reserved_bins[reserved_segment_ids] + reserved_indices
    return bin_indices


def search_regular_bins(
    sort_keys: AnyArray, segment_ids: IndexArray | None, search_result: SearchResult
) -> AnyArray:
    """Return the regular bin of each sort key, relative to the start of its segment.

    `segment_ids` has the segment of each key, and is None if there is only one segment.
    """
    level_sets = search_result.level_sets
    sorted_keys = search_result.cuts if level_sets is None else level_sets.levels
    if segment_ids is None:
        segment_ids = np.zeros(1, np.intp)
        starts = sorted_keys.offsets[:1]
        ranks = digitize_values(sort_keys, sorted_keys.values)
    else:
        starts = sorted_keys.offsets[segment_ids]
        ranks = searchsorted_segments(
            sorted_keys.values, sort_keys, starts, sorted_keys.offsets[segment_ids + 1], "left"
        )
        ranks = ranks - starts
    if level_sets is None:
        return ranks

    # A key above every listed level indexes one past the end, so both arrays are padded.
    padded_levels = np.append(sorted_keys.values, 0)
    padded_bin_indices = np.append(level_sets.bin_indices, 0)
    level_indices = np.add(starts, ranks, dtype=np.intp)
    is_listed = level_indices < sorted_keys.offsets[segment_ids + 1]
    is_listed &= padded_levels[level_indices] == sort_keys
    return np.where(
        is_listed, padded_bin_indices[level_indices], level_sets.other_bin_indices[segment_ids]
    )


def _convert_to_sort_keys(binning: Binning, column_keys: SortKeyColumn) -> SearchResult:
    if isinstance(binning, IntervalBinning):
        cut_keys = column_keys.to_sort_keys(binning.right_closed_cuts)
        return SearchResult(RaggedArray(cut_keys, binning.cuts.offsets))
    bin_indices = binning.level_bin_indices
    level_keys = RaggedArray(_find_level_keys(binning, column_keys), bin_indices.offsets)
    level_sets = LevelSets(level_keys, bin_indices.values, binning.other_bin_indices)
    return SearchResult(level_keys, level_sets=level_sets)


def _find_level_keys(binning: CategoricalBinning, column_keys: SortKeyColumn) -> IndexArray:
    """Return the sort key of each level that `binning` lists. All are in `column_keys.levels`."""
    assert column_keys.levels is not None
    level_count = len(column_keys.levels)
    codes, _ = factorize_rows([pl.concat([column_keys.levels, binning.levels])])
    keys_by_code = np.empty(level_count, np.intp)
    keys_by_code[codes[:level_count]] = np.arange(level_count)
    return keys_by_code[codes[level_count:]]
