"""Merging of bins within each segment.

Merged regular bins become one bin. A reserved bin, for a special code or missing values, keeps
its index and its counts, so that drift can still report them. It only gets a new merge target.
"""

from dataclasses import replace

import numpy as np

from polars_disc._binning.binning import Binning, IntervalBinning
from polars_disc._binning.encodings import aggregate_statistics
from polars_disc._binning.state import BinStatistics, FittedBins
from polars_disc._utils.arrays import AnyArray, BoolArray, FloatArray, IndexArray
from polars_disc._utils.ragged import RaggedArray, lengths_to_offsets


def merge_selected_bins(bins: FittedBins, selected_mask: BoolArray) -> FittedBins:
    """Merge the selected bins of each segment. Selected intervals must be adjacent."""
    old_binning = bins.binning
    old_indices = np.arange(len(selected_mask))
    segment_ids = old_binning.segment_ids

    # The first selected bin of a segment is the merge target of the others.
    first_selected = np.full(len(bins), len(old_indices))
    np.minimum.at(first_selected, segment_ids[selected_mask], old_indices[selected_mask])
    merge_targets = np.where(selected_mask, first_selected[segment_ids], old_binning.merge_targets)
    is_merged = merge_targets != old_indices

    # Remove the merged regular bins, and map each old index to its new one.
    keep_mask = ~(is_merged & np.isin(old_indices, old_binning.regular_bin_indices))
    compacted_indices = keep_mask.cumsum() - 1
    new_indices = compacted_indices[np.where(keep_mask, old_indices, merge_targets)]
    new_binning = _remove_bins(old_binning, new_indices, keep_mask)

    local_merge_targets = None
    reserved_indices = old_binning.reserved_bin_indices
    if is_merged[reserved_indices].any():
        new_targets = compacted_indices[merge_targets[reserved_indices]]
        local_merge_targets = new_targets - new_binning.offsets[:-1, np.newaxis]
    new_binning = replace(
        new_binning,
        local_merge_targets=local_merge_targets,
        custom_labels=_merge_custom_labels(old_binning, new_binning, new_indices),
    )

    became_one_bin = (new_binning.regular_bin_counts == 1) & (old_binning.regular_bin_counts > 1)
    notes = np.where(became_one_bin, "its bins were merged into one", bins.notes)
    statistics = _merge_statistics(bins.statistics, new_indices, keep_mask)
    return replace(bins, binning=new_binning, statistics=statistics, notes=notes)


def _remove_bins(binning: Binning, new_indices: IndexArray, keep_mask: BoolArray) -> Binning:
    """Drop the cut below each removed interval, or move the levels of each removed bin."""
    segment_starts = binning.offsets[:-1]
    if isinstance(binning, IntervalBinning):
        bins_above_cuts = np.setdiff1d(binning.regular_bin_indices, segment_starts)
        return replace(binning, cuts=binning.cuts.filter_items(keep_mask[bins_above_cuts]))

    # A categorical binning stores indices relative to the start of their segment.
    local_indices = new_indices - new_indices[segment_starts[binning.segment_ids]]
    level_bins = binning.level_bin_indices
    flat_level_bins = segment_starts[level_bins.parent_indices] + level_bins.values
    return replace(
        binning,
        level_bin_indices=RaggedArray(local_indices[flat_level_bins], level_bins.offsets),
        other_bin_indices=local_indices[segment_starts + binning.other_bin_indices],
    )


def _merge_custom_labels(
    old_binning: Binning, new_binning: Binning, new_indices: IndexArray
) -> RaggedArray | None:
    if old_binning.custom_labels is None:
        return None
    labels_by_bin: dict[int, list[str]] = {}
    destination_indices = new_indices[old_binning.regular_bin_indices]
    for bin_index, label in zip(destination_indices, old_binning.custom_labels.values, strict=True):
        labels_by_bin.setdefault(bin_index, []).append(label)
    merged_labels = np.array([" or ".join(labels) for labels in labels_by_bin.values()], object)
    return RaggedArray(merged_labels, lengths_to_offsets(new_binning.regular_bin_counts))


def _merge_statistics(
    statistics: BinStatistics, new_indices: IndexArray, keep_mask: BoolArray
) -> BinStatistics:
    merged_statistics = aggregate_statistics(statistics, new_indices, int(keep_mask.sum()))
    if statistics.centers is None:
        return merged_statistics
    weights = statistics.counts.sum(axis=1)
    centers = _merge_centers(statistics.centers, weights, new_indices, keep_mask)
    return merged_statistics._replace(centers=centers)


def _merge_centers(
    centers: AnyArray, weights: FloatArray, new_indices: IndexArray, keep_mask: BoolArray
) -> AnyArray:
    """Compute the weighted mean of merged centers, or their plain mean if all bins are empty."""
    has_rows = np.bincount(new_indices, weights)[new_indices] > 0
    weights = np.where(has_rows, weights, 1.0)
    fractions = weights / np.bincount(new_indices, weights)[new_indices]
    if centers.dtype.kind == "f":
        return np.bincount(new_indices, fractions * centers)

    # Temporal values exceed the precision of float64, but their differences usually do not.
    # A difference may exceed the range of int64, so it is unsigned.
    first_centers = centers[keep_mask]
    distances = (centers - first_centers[new_indices]).astype(np.uint64)
    mean_distances = np.bincount(new_indices, fractions * distances)
    merged: AnyArray = first_centers + np.rint(mean_distances).astype(np.uint64).view(np.int64)
    return merged
