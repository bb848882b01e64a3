"""Compute the statistics of each bin from the value counts of a batch of segments."""

from typing import NamedTuple

import numpy as np

from polars_disc._binning.binning import Binning, IntervalBinning
from polars_disc._binning.state import BinStatistics
from polars_disc._columns.dtypes import MAX_EXACT_FLOAT_INTEGER
from polars_disc._columns.weights import WeightUnits
from polars_disc._compile.numpy import search_regular_bins
from polars_disc._counting.segment_batch import SegmentBatch
from polars_disc._counting.value_counts import ROW_COUNT, TARGET_SUM, WEIGHT, ValueCounts
from polars_disc._search.result import SearchResult
from polars_disc._utils.arrays import AnyArray, FloatArray, IndexArray
from polars_disc._utils.ragged import (
    RaggedArray,
    lengths_to_offsets,
    offsets_to_segment_ids,
)


class _ValueRanges(NamedTuple):
    """The range of `ValueCounts.values` that each class has in each regular bin."""

    starts: IndexArray
    """Of shape (class_count, regular_bin_count)."""
    stops: IndexArray
    """Of shape (class_count, regular_bin_count)."""
    segment_ids: IndexArray
    """Of shape (regular_bin_count,)."""


def compute_bin_statistics(
    batch: SegmentBatch, search_result: SearchResult, binning: Binning
) -> BinStatistics:
    """Compute the statistics of each bin. `search_result` has the same bins in sort keys."""
    counts = batch.regular_counts
    sums = {
        name: np.zeros((binning.offsets[-1], counts.class_count))
        for name in (WEIGHT, ROW_COUNT, TARGET_SUM)
        if name in batch.reserved_sums
    }
    centers = None
    min_max = None
    if isinstance(binning, IntervalBinning):
        ranges = _find_value_ranges(counts, search_result.cuts)
        regular_indices = binning.regular_bin_indices
        for name, bin_sums in sums.items():
            bin_sums[regular_indices] = counts.sum_range(*ranges, name).T
        if batch.finite_counts is not counts:
            ranges = _find_value_ranges(batch.finite_counts, search_result.cuts)
        regular_centers, min_max = _compute_centers_and_min_max(batch, binning, ranges)
        centers = np.zeros(binning.offsets[-1], regular_centers.dtype)
        centers[regular_indices] = regular_centers
    else:
        _sum_levels_by_bin(counts, search_result, binning, out=sums)
    reserved_indices = binning.reserved_bin_indices
    for name, bin_sums in sums.items():
        bin_sums[reserved_indices] = batch.reserved_sums[name]

    statistics = BinStatistics(
        counts=sums[WEIGHT],
        row_counts=sums[ROW_COUNT].sum(axis=1) if ROW_COUNT in sums else None,
        means=_compute_target_means(batch, binning, sums),
        centers=centers,
        min_max=min_max,
    )
    units = counts.weight_units
    if units is None:
        return statistics
    scaled_counts = statistics.counts * units.scale.T[binning.segment_ids]
    return with_weight_units(statistics._replace(counts=scaled_counts), units)


def with_weight_units(statistics: BinStatistics, units: WeightUnits) -> BinStatistics:
    """Return the statistics with the units of sampling weights, on the user's scale."""
    return statistics._replace(
        mean_weights=(units.per_row * units.scale).T,
        effective_weights=(units.per_effective_row * units.scale).T,
    )


def _sum_levels_by_bin(
    counts: ValueCounts, search_result: SearchResult, binning: Binning, out: dict[str, FloatArray]
) -> None:
    """Write each sum that `out` names to its array of shape (bin_count, class_count)."""
    stratum_ids = offsets_to_segment_ids(counts.offsets)
    segment_ids, class_codes = np.divmod(stratum_ids, counts.class_count)
    flat_indices = binning.offsets[segment_ids]
    flat_indices += search_regular_bins(counts.values, segment_ids, search_result)
    flat_indices *= counts.class_count
    flat_indices += class_codes
    for name, bin_sums in out.items():
        flat_sums = np.bincount(flat_indices, counts.get_value_sums(name), bin_sums.size)
        bin_sums[:] = flat_sums.reshape(bin_sums.shape)


def _compute_target_means(
    batch: SegmentBatch, binning: Binning, sums: dict[str, FloatArray]
) -> FloatArray | None:
    """Compute each bin's mean of a continuous target, whose labeled rows are all in class 0."""
    if batch.target_scaler is None:
        return None
    labeled_weights = sums[WEIGHT][:, 0]
    scaled_means = sums[TARGET_SUM][:, 0] / np.where(labeled_weights > 0, labeled_weights, np.nan)
    return batch.target_scaler.inverse_transform(scaled_means, binning.segment_ids)


def _build_bin_edges(
    cuts: RaggedArray, segment_starts: AnyArray, cut_edges: AnyArray, segment_stops: AnyArray
) -> tuple[AnyArray, AnyArray]:
    """Interleave the edges at the cuts with those at the ends of each segment.

    Parameters
    ----------
    cuts
        Only its offsets are used.
    segment_starts, segment_stops : ndarray of shape (..., segment_count)
    cut_edges : ndarray of shape (..., cut_count)

    Returns
    -------
    lower_edges, upper_edges : ndarray of shape (..., cut_count + segment_count)
        Edges of the regular bins.
    """
    segment_count = len(cuts)
    cut_count = len(cuts.values)
    shape = (*cut_edges.shape[:-1], cut_count + segment_count)
    lower_edges = np.empty(shape, cut_edges.dtype)
    upper_edges = np.empty(shape, cut_edges.dtype)

    # Each preceding segment has one more bin than it has cuts.
    left_bin_indices = np.arange(cut_count) + cuts.parent_indices
    upper_edges[..., left_bin_indices] = cut_edges
    lower_edges[..., left_bin_indices + 1] = cut_edges
    segment_ids = np.arange(segment_count)
    lower_edges[..., cuts.offsets[:-1] + segment_ids] = segment_starts
    upper_edges[..., cuts.offsets[1:] + segment_ids] = segment_stops
    return lower_edges, upper_edges


def _find_value_ranges(counts: ValueCounts, cuts: RaggedArray) -> _ValueRanges:
    value_indices = counts.searchsorted(cuts.values, cuts.parent_indices)
    starts, stops = _build_bin_edges(cuts, counts.starts, value_indices, counts.stops)
    return _ValueRanges(starts, stops, np.arange(len(cuts)).repeat(cuts.lengths + 1))


def _compute_centers_and_min_max(
    batch: SegmentBatch, binning: IntervalBinning, ranges: _ValueRanges
) -> tuple[AnyArray, RaggedArray]:
    """Compute the center of each regular bin, and each segment's finite minimum and maximum.

    The center is the mean of the bin's finite values, or its midpoint if that mean is undefined.
    """
    counts = batch.finite_counts
    column_keys = batch.column_keys
    key_min_max = counts.get_min_max()
    origins, means = _compute_relative_means(counts, key_min_max, ranges)
    has_mean = np.isfinite(means)
    means = np.where(has_mean, means, 0)
    min_max = column_keys.to_physical_values(key_min_max)

    if binning.converter.kind == "number":
        lower, upper = _compute_finite_bounds(binning, min_max, np.float64)
        step = column_keys.quantizer.step if column_keys.quantizer else 1
        physical_origins = column_keys.to_physical_values(origins).astype(np.float64)
        means = physical_origins[ranges.segment_ids] + means * step
        centers = np.where(has_mean, means, lower / 2 + upper / 2).clip(lower, upper)
        centers = centers / float(binning.converter.resolution.denominator)
    else:
        # Temporal centers stay integers. A distance from the origin may need all 64 bits, and
        # then the signed addition wraps around to the right value.
        lower, upper = _compute_finite_bounds(binning, min_max, np.int64)
        distances = np.rint(means).astype(np.uint64 if origins.any() else np.int64)
        means = origins[ranges.segment_ids] + distances.view(np.int64)
        centers = np.where(has_mean, means, lower + (upper - lower) // 2).clip(lower, upper)

    has_values = np.diff(counts.segment_offsets) > 0
    return centers, RaggedArray(min_max.T[has_values].ravel(), lengths_to_offsets(2 * has_values))


def _compute_relative_means(
    counts: ValueCounts, key_min_max: AnyArray, ranges: _ValueRanges
) -> tuple[AnyArray, AnyArray]:
    """Compute the weighted mean sort key of each regular bin, relative to an origin.

    Returns
    -------
    origins : ndarray of shape (segment_count,)
        0, or each segment's minimum if the keys are integers too large for float64.
    means : ndarray of shape (regular_bin_count,)
        Not finite for an empty bin, or if the sum overflows.
    """
    values = counts.values
    origins = np.zeros(counts.segment_count, values.dtype)
    is_integer = values.dtype.kind != "f"
    if is_integer and abs(key_min_max.astype(np.float64)).max() > MAX_EXACT_FLOAT_INTEGER:
        origins = key_min_max[0]
        value_counts = np.diff(counts.segment_offsets)
        values = values.astype(np.uint64) - origins.astype(np.uint64).repeat(value_counts)

    # The non-empty ranges tile `values`, so `reduceat` needs only their starts, in ascending order.
    is_nonempty = ranges.stops > ranges.starts
    starts = ranges.starts[is_nonempty]
    order = starts.argsort()
    range_sums = np.empty(len(starts))
    class_sums = np.zeros(is_nonempty.shape)
    with np.errstate(all="ignore"):
        if counts.cumulative_weights is not None:
            values = values * counts.get_value_sums()
        range_sums[order] = np.add.reduceat(values, starts[order], dtype=np.float64)
        class_sums[is_nonempty] = range_sums
        means = class_sums.sum(axis=0) / counts.sum_range(*ranges).sum(axis=0)
    return origins, means


def _compute_finite_bounds(
    binning: IntervalBinning, min_max: AnyArray, dtype: type[np.generic]
) -> tuple[AnyArray, AnyArray]:
    """Return the bounds of each regular bin, with the outer bins ending at `min_max`."""
    cuts = binning.cuts
    lower, upper = _build_bin_edges(cuts, min_max[0], cuts.values.astype(dtype), min_max[1])
    # If a fixed cut lies outside the range of the values, the outer bin gets a width of 0.
    first_bin_indices = cuts.offsets[:-1] + np.arange(len(cuts))
    lower[first_bin_indices] = np.minimum(lower, upper)[first_bin_indices]
    return lower, np.maximum(lower, upper)
