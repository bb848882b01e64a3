"""Fit one method to a batch of segments: the step that `fit` and expressions share.

A segment is one column in one group or fold. A method receives the value counts of the segments
that can be split, and returns cuts as sort keys. This module handles everything else: fixed bins,
segments that cannot be split, prebins, rounding, the closed side, statistics and notes.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from polars_disc._binning.binning import Binning, CategoricalBinning, IntervalBinning
from polars_disc._binning.state import NO_STATISTICS, FittedBins
from polars_disc._columns.dtypes import step_to_adjacent_value
from polars_disc._counting.segment_batch import SegmentBatch
from polars_disc._fit.bin_statistics import compute_bin_statistics
from polars_disc._fit.cut_adjustment import adjust_cuts
from polars_disc._fit.notes import build_notes
from polars_disc._search.result import LevelSets, SearchResult
from polars_disc._utils.arrays import AnyArray, IndexArray
from polars_disc._utils.ragged import RaggedArray, lengths_to_offsets
from polars_disc.methods import Method

MAX_INFREQUENT_LEVELS = 1000
"""A model stores up to this many infrequent levels, to distinguish them from unseen levels."""


def fit_segments(
    method: Method,
    batch: SegmentBatch,
    *,
    round_cuts: bool = False,
    joint_cuts: RaggedArray | None = None,
    with_statistics: bool = True,
    with_notes: bool = True,
) -> FittedBins:
    """Fit `method` to each segment of `batch`.

    `joint_cuts` are the cuts that a multivariate method has found together with other columns.
    Expressions skip the statistics and notes that they do not return.
    """
    column_keys = batch.column_keys
    # A column whose range exceeds 64 bits gets no cuts, whatever the method.
    fixed_bins = [] if column_keys.exceeds_64_bits else method.get_fixed_bins(column_keys.column)

    binning: Binning
    if column_keys.column.converter is None:
        search_result, binning = _fit_categorical_binning(method, batch, fixed_bins)
    elif fixed_bins is not None:
        search_result, binning = _build_fixed_interval_binning(fixed_bins, batch)
    else:
        search_result, binning = _fit_interval_binning(method, batch, joint_cuts, round_cuts)

    statistics = NO_STATISTICS
    if with_statistics:
        statistics = compute_bin_statistics(batch, search_result, binning)
    if with_notes:
        notes = build_notes(method, batch, search_result, binning.regular_bin_counts)
    else:
        notes = np.full(batch.segment_count, None)
    return FittedBins(binning, statistics, notes, search_result.tail_rules)


def _fit_interval_binning(
    method: Method, batch: SegmentBatch, joint_cuts: RaggedArray | None, round_cuts: bool
) -> tuple[SearchResult, IntervalBinning]:
    """Return the cuts twice: as right-closed sort keys, and as a binning of physical values."""
    column = batch.column_keys.column
    assert column.converter is not None
    search_result = _run_search(method, batch) if joint_cuts is None else SearchResult(joint_cuts)
    if len(search_result.cuts.values):
        search_result = adjust_cuts(search_result, batch, method, round_cuts=round_cuts)

    cut_values = batch.column_keys.to_physical_values(search_result.cuts.values)
    if column.closed == "left":
        cut_values = step_to_adjacent_value(cut_values, 1)
    cuts = RaggedArray(cut_values, search_result.cuts.offsets)
    binning = IntervalBinning(column.special_codes, column.converter, cuts, column.closed)
    return search_result, binning


def _build_fixed_interval_binning(
    fixed_cuts: Sequence[Any], batch: SegmentBatch
) -> tuple[SearchResult, IntervalBinning]:
    column = batch.column_keys.column
    assert column.converter is not None
    cuts = _repeat_for_segments(column.converter.build_physical_array(fixed_cuts), batch)
    right_closed_cuts = cuts.values
    if column.closed == "left":
        right_closed_cuts = step_to_adjacent_value(cuts.values, -1)
    cut_keys = RaggedArray(batch.column_keys.to_sort_keys(right_closed_cuts), cuts.offsets)
    binning = IntervalBinning(column.special_codes, column.converter, cuts, column.closed)
    return SearchResult(cut_keys), binning


def _fit_categorical_binning(
    method: Method, batch: SegmentBatch, fixed_bins: Sequence[Sequence[Any]] | None
) -> tuple[SearchResult, CategoricalBinning]:
    """Return the bins twice: as sets of level codes, and as a binning of levels."""
    if fixed_bins is None:
        search_result = _run_search(method, batch)
    else:
        search_result = _build_fixed_level_sets(fixed_bins, batch)

    level_sets = search_result.level_sets
    if level_sets is None:
        # No segment was searched, so each has a single bin for all levels.
        other_bin_indices = np.zeros(batch.segment_count, np.intp)
        level_sets = LevelSets(search_result.cuts, np.zeros(0, np.intp), other_bin_indices)

    levels = batch.column_keys.levels
    assert levels is not None
    binning = CategoricalBinning(
        batch.column_keys.column.special_codes,
        levels[level_sets.levels.values],
        RaggedArray(level_sets.bin_indices, level_sets.levels.offsets),
        level_sets.other_bin_indices,
        _find_infrequent_levels(levels, level_sets, batch),
    )
    return search_result._replace(level_sets=level_sets), binning


def _build_fixed_level_sets(
    fixed_bins: Sequence[Sequence[Any]], batch: SegmentBatch
) -> SearchResult:
    code_bin_pairs = sorted(
        (batch.column_keys.level_keys[level], bin_index)
        for bin_index, bin_levels in enumerate(fixed_bins)
        for level in bin_levels
    )
    level_codes, bin_indices = np.array(code_bin_pairs, int).reshape(-1, 2).T
    level_sets = LevelSets(
        levels=_repeat_for_segments(level_codes, batch),
        bin_indices=np.tile(bin_indices, batch.segment_count),
        other_bin_indices=np.full(batch.segment_count, len(fixed_bins)),
    )
    no_cuts = _repeat_for_segments(level_codes[:0], batch)
    return SearchResult(no_cuts, level_sets=level_sets)


def _find_infrequent_levels(
    levels: pl.Series, level_sets: LevelSets, batch: SegmentBatch
) -> pl.Series | None:
    """Return the levels that occur in the last segment but that no bin lists.

    In a model, the last segment holds all rows. None means that the levels are not stored.
    """
    counts = batch.regular_counts
    listed_codes = level_sets.levels[-1]
    observed_codes = counts.values[counts.segment_offsets[-2] :]
    # A constant column lists no levels, but `drift` needs its one level to detect a change.
    is_constant = len(observed_codes) > 0 and observed_codes.min() == observed_codes.max()
    if len(listed_codes) == 0 and not is_constant:
        return None

    is_infrequent = np.zeros(len(levels), dtype=bool)
    is_infrequent[observed_codes] = True
    is_infrequent[listed_codes] = False
    if is_infrequent.sum() > MAX_INFREQUENT_LEVELS:
        return None
    return levels[is_infrequent.nonzero()[0]]


def _run_search(method: Method, batch: SegmentBatch) -> SearchResult:
    """Run `method` on the segments that can be split. The other segments get no cuts."""
    is_splittable, counts = batch.get_splittable_counts(supervised=method.is_supervised)
    if counts is None:
        no_cuts = _repeat_for_segments(batch.regular_counts.values[:0], batch)
        return SearchResult(no_cuts)
    search_result = method.find_batch_cuts(counts)
    if counts.segment_count == batch.segment_count:
        return search_result
    return _scatter_segments(search_result, is_splittable.nonzero()[0], batch.segment_count)


def _scatter_segments(
    search_result: SearchResult, segment_ids: IndexArray, segment_count: int
) -> SearchResult:
    """Expand a result for the segments `segment_ids` to all `segment_count` segments."""

    def scatter_values(values: AnyArray, fill_value: Any = 0) -> AnyArray:
        scattered = np.full(segment_count, fill_value, values.dtype)
        scattered[segment_ids] = values
        return scattered

    def scatter_sublists(sublists: RaggedArray) -> RaggedArray:
        return RaggedArray(sublists.values, lengths_to_offsets(scatter_values(sublists.lengths)))

    cuts, tail_rules, level_sets, diagnostics = search_result
    if tail_rules is not None:
        tail_rules = tail_rules._replace(segment_ids=segment_ids[tail_rules.segment_ids])
    if level_sets is not None:
        level_sets = level_sets._replace(
            levels=scatter_sublists(level_sets.levels),
            other_bin_indices=scatter_values(level_sets.other_bin_indices),
        )
    if diagnostics is not None:
        diagnostics = scatter_values(diagnostics.astype(object), None)
    return SearchResult(scatter_sublists(cuts), tail_rules, level_sets, diagnostics)


def _repeat_for_segments(values: AnyArray, batch: SegmentBatch) -> RaggedArray:
    offsets = np.arange(batch.segment_count + 1) * len(values)
    return RaggedArray(np.tile(values, batch.segment_count), offsets)
