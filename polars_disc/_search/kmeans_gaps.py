"""Keep k-means accurate when a few gaps between values dominate the range.

Beside a code such as 999999999, the sums of squares of the other values vanish in rounding. Such
a gap is cut in every optimal partition, and it still is after it has been shrunk to a width that
forces a cut. Shrinking it therefore keeps the optimum and restores the precision.
"""

import numpy as np

from polars_disc._search.kmeans_batch import PaddedBatch, compute_distances
from polars_disc._utils.arrays import MIN_DENOMINATOR, BoolArray, FloatArray, IndexArray

_MIN_DOMINANT_FRACTION = 0.99
"""The `bin_count - 1` widest gaps are dominant if they cover more of the range than this."""
_SAMPLE_SIZE = 1 << 16


def shrink_dominant_gaps(batch: PaddedBatch, scaled_values: FloatArray) -> BoolArray | None:
    """Shrink dominant gaps in `scaled_values` in place, leaving them wide enough to force a cut.

    `scaled_values` comes from `batch.scale_values`. Return a mask of the gaps that were shrunk, of
    shape (segment_count, max_length - 1), or None if no segment has dominant gaps.
    """
    # The gaps of a sample are at least as wide, so a sample can rule out a long column cheaply.
    for stride in (1 + scaled_values.shape[1] // _SAMPLE_SIZE, 1):
        has_dominant_gaps = _has_dominant_gaps(batch, scaled_values[:, ::-stride])
        if not has_dominant_gaps.any():
            return None

    values = batch.values[has_dominant_gaps]
    weights = np.ones(values.shape) if batch.weights is None else batch.weights[has_dominant_gaps]
    gaps = compute_distances(values[:, :-1], values[:, 1:])
    # The first column is the widest gap that remains after the `bin_count - 1` others are cut.
    widest_indices = gaps.argpartition(-batch.bin_count, axis=1)[:, -batch.bin_count :]
    with np.errstate(over="ignore"):
        gaps /= np.take_along_axis(gaps, widest_indices[:, :1], axis=1)

    # Cutting the widest gaps gives an upper bound on the optimal sum of squares. A cluster that
    # spans a gap costs at least gap² times half of the smaller adjacent weight, so at
    # `forcing_widths` it costs twice that bound.
    upper_bounds = _compute_sum_of_squares(gaps, weights, widest_indices[:, 1:] + 1)
    smaller_weights = np.maximum(np.minimum(weights[:, 1:], weights[:, :-1]), MIN_DENOMINATOR)
    forcing_widths = 2 * np.sqrt(upper_bounds) / np.sqrt(smaller_weights)

    is_shrunk = np.zeros((len(scaled_values), gaps.shape[1]), dtype=bool)
    is_shrunk[has_dominant_gaps] = gaps > forcing_widths
    scaled_values[has_dominant_gaps, 1:] = np.minimum(gaps, forcing_widths).cumsum(axis=1)
    return is_shrunk


def _has_dominant_gaps(batch: PaddedBatch, descending_values: FloatArray) -> BoolArray:
    """Test each segment, given scaled values that descend from its maximum."""
    cut_count = batch.bin_count - 1
    gaps = descending_values[:, :-1] - descending_values[:, 1:]
    gaps.partition(-cut_count, axis=1)
    # A sample may end above the minimum. The rest of the range could be one more gap.
    gap_fractions = gaps[:, -cut_count:].sum(axis=1) + descending_values[:, -1]
    is_dominant: BoolArray = gap_fractions > _MIN_DOMINANT_FRACTION
    return is_dominant & (batch.lengths > batch.bin_count)


def _compute_sum_of_squares(gaps: FloatArray, weights: FloatArray, edges: IndexArray) -> FloatArray:
    """Compute the within-cluster sum of squares of each row, with shape (segment_count, 1).

    The values are rebuilt from `gaps` without those at the unsorted `edges`, whose magnitude
    would cause the rounding that this module avoids.
    """
    values = np.zeros(weights.shape)
    values[:, 1:] = gaps
    np.put_along_axis(values, edges, 0.0, axis=1)
    values = values.cumsum(axis=1).ravel()

    cluster_starts = np.sort(np.pad(edges, ((0, 0), (1, 0))), axis=1)
    row_offsets = np.arange(0, weights.size, weights.shape[1])
    cluster_starts = (cluster_starts + row_offsets[:, None]).ravel()
    cluster_sums = np.add.reduceat(values * weights.ravel(), cluster_starts)
    cluster_means = cluster_sums / np.add.reduceat(weights.flat, cluster_starts)
    values -= cluster_means.repeat(np.diff(cluster_starts, append=weights.size))
    sums: FloatArray = (values.reshape(weights.shape) ** 2 * weights).sum(axis=1, keepdims=True)
    return sums
