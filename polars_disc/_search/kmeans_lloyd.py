"""Lloyd's iteration for one-dimensional k-means, as McCaffrey (2013) describes it."""

from typing import NamedTuple

import numpy as np

from polars_disc._search.kmeans_batch import ClusteringProblem, PaddedBatch, PrefixSums
from polars_disc._search.kmeans_bounds import iter_padded_batches
from polars_disc._search.padding import make_composite_keys
from polars_disc._utils.arrays import RELATIVE_TOLERANCE, FloatArray, IndexArray
from polars_disc._utils.parallel import check_cancelled

_MAX_ITERATIONS_PER_VALUE = 10


class LloydEdges(NamedTuple):
    """Edges as indices of the value just above them. The two arrays are equal on convergence."""

    cluster_edges: IndexArray
    """The edges of the clusters whose means are the final centers."""
    bin_edges: IndexArray
    """The edges that assign each value to the nearest of those centers."""


def find_lloyd_edges(problem: ClusteringProblem) -> LloydEdges:
    """Run Lloyd's iteration on every segment, and return the ascending edges of all segments."""
    cluster_edges = [problem.starts[:0]]
    bin_edges = [problem.starts[:0]]
    for batch in iter_padded_batches(problem):
        batch_edges = _iterate_batch(batch)
        cluster_edges.append(batch_edges.cluster_edges)
        bin_edges.append(batch_edges.bin_edges)
    return LloydEdges(np.sort(np.concatenate(cluster_edges)), np.sort(np.concatenate(bin_edges)))


def _iterate_batch(batch: PaddedBatch) -> LloydEdges:
    """Alternate means and nearest-center assignment, in O(bin_count · log n) per iteration.

    A segment stops when its edges no longer move, when they cycle, or when a cluster would become
    empty. Edges have shape (segment_count, bin_count + 1) and are numbered as in `PrefixSums`.
    """
    prefix_sums = PrefixSums(batch.scale_values(), batch)
    values = prefix_sums.values
    segment_ids = np.arange(len(values))[:, None]
    key_segment_ids = segment_ids if len(values) > 1 else None
    value_keys = make_composite_keys(values, key_segment_ids).ravel()

    # The clusters start with equally many values, and the last one also takes the remainder.
    lengths = batch.lengths[:, None]
    edges = prefix_sums.first_edges + np.arange(batch.bin_count + 1) * (lengths // batch.bin_count)
    edges[:, -1:] = prefix_sums.last_edges
    next_edges = edges.copy()
    checkpoint_edges = edges.copy()

    for iteration in range(1, _MAX_ITERATIONS_PER_VALUE * int(lengths.max())):
        check_cancelled()
        centers = _compute_centers(prefix_sums, edges, segment_ids)
        # The tolerance sends a value that is equally near to two centers to the lower one.
        center_distances = centers[:, 1:] - centers[:, :-1]
        midpoints = centers[:, :-1] + center_distances * (0.5 + RELATIVE_TOLERANCE)
        midpoint_keys = make_composite_keys(midpoints, key_segment_ids)
        next_edges[:, 1:-1] = value_keys.searchsorted(midpoint_keys, side="right") + segment_ids

        is_active = (next_edges != edges).any(axis=1)
        is_active &= (next_edges != checkpoint_edges).any(axis=1)
        is_active &= (next_edges[:, 1:] > next_edges[:, :-1]).all(axis=1)
        if not is_active.any():
            break
        edges[is_active] = next_edges[is_active]
        # Brent's cycle detection saves a checkpoint at every power of two.
        if iteration.bit_count() == 1:
            checkpoint_edges[is_active] = edges[is_active]

    def to_value_indices(batch_edges: IndexArray) -> IndexArray:
        local_edges = (batch_edges[:, 1:-1] - prefix_sums.first_edges).clip(1, lengths - 1)
        value_indices: IndexArray = local_edges + batch.starts[:, None]
        return value_indices.ravel()

    return LloydEdges(to_value_indices(edges), to_value_indices(next_edges))


def _compute_centers(
    prefix_sums: PrefixSums, edges: IndexArray, segment_ids: IndexArray
) -> FloatArray:
    """Compute the mean of each cluster, with shape (segment_count, bin_count)."""
    cluster_weights, cluster_sums = np.diff(prefix_sums.get_points(edges))
    # Rounding can put the mean of values with tiny weights outside them, which causes cycles.
    minimums = prefix_sums.values.take(edges[:, :-1] - segment_ids)
    maximums = prefix_sums.values.take(edges[:, 1:] - segment_ids - 1)
    centers: FloatArray = (cluster_sums / cluster_weights).clip(minimums, maximums)
    return centers
