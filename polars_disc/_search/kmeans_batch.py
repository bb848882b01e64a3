"""The input of both k-means algorithms: padded segments of sorted values and their prefix sums."""

from typing import NamedTuple

import numpy as np

from polars_disc._search.padding import gather_padded
from polars_disc._utils.arrays import AnyArray, FloatArray, IndexArray


class ClusteringProblem(NamedTuple):
    """Segments to cluster, as ranges of one array. None has more bins than values."""

    values: AnyArray
    """Ascending and unique within each segment."""
    weights: FloatArray | None
    """The weight of each value, or None if all are 1."""
    starts: IndexArray
    stops: IndexArray
    bin_counts: IndexArray


class PaddedBatch(NamedTuple):
    """Segments that get the same number of bins, as the rows of one array."""

    values: AnyArray
    """Shape (segment_count, max_length). A shorter segment repeats its last value."""
    weights: FloatArray | None
    """The same shape, with 0 for the padding. None only for one segment with weights of 1."""
    starts: IndexArray
    """The index of each segment's first value in the `ClusteringProblem`."""
    lengths: IndexArray
    bin_count: int

    @staticmethod
    def from_segments(problem: ClusteringProblem, segment_ids: IndexArray) -> PaddedBatch:
        """Pad the segments `segment_ids` of `problem`, which must have equal bin counts."""
        starts = problem.starts[segment_ids]
        stops = problem.stops[segment_ids]
        lengths = stops - starts
        values = gather_padded(problem.values, starts, stops)
        bin_count = int(problem.bin_counts[segment_ids[0]])
        if problem.weights is None and len(segment_ids) == 1:
            return PaddedBatch(values, None, starts, lengths, bin_count)

        is_value = np.arange(values.shape[1]) < lengths[:, None]
        weights = 1.0 if problem.weights is None else gather_padded(problem.weights, starts, stops)
        return PaddedBatch(values, np.where(is_value, weights, 0), starts, lengths, bin_count)

    def scale_values(self) -> FloatArray:
        """Return a new array with each segment's values scaled to the range from 0 to 1."""
        return _scale_to_unit_range(self.values, self.values[:, :1], self.values[:, -1:])


class PrefixSums:
    """The cumulative weight and sum at every edge of a batch.

    Edges are numbered through all segments: the edge above the first `n` values of a segment is
    its `first_edges` entry plus `n`.

    Parameters
    ----------
    scaled_values : ndarray of shape (segment_count, max_length)
        Nonnegative values, such as those of `PaddedBatch.scale_values`. They are centered and
        rescaled in place, which changes no partition.
    batch
        The batch that the values belong to.
    """

    def __init__(self, scaled_values: FloatArray, batch: PaddedBatch) -> None:
        segment_count, max_length = scaled_values.shape
        self.edges_per_segment = max_length + 1
        self.first_edges = np.arange(segment_count)[:, None] * self.edges_per_segment
        self.last_edges = self.first_edges + batch.lengths[:, None]

        x = scaled_values
        weights = batch.weights
        self._cumulative_weights = None if weights is None else _cumsum_rows(weights, np.float64)
        sums = x.sum(axis=1) if weights is None else np.einsum("ij,ij->i", x, weights)
        x -= sums[:, None] / self.get_cumulative_weights(self.last_edges)

        # Cumulative sums of 62-bit integers are both more accurate and faster than those of
        # floats. Without weights, twice the sum bounds Σ|x| and saves a pass.
        max_abs_sums = 2 * sums if weights is None else np.einsum("ij,ij->i", abs(x), weights)
        x *= np.ldexp(1.0, 61 - np.frexp(max_abs_sums)[1])[:, None]
        self._cumulative_sums = _cumsum_rows(x if weights is None else x * weights, np.int64)
        self.values = x
        """The centered and rescaled values, in the units of the cumulative sums."""

    def get_cumulative_weights(self, edges: IndexArray) -> AnyArray:
        """Return the weight below each edge."""
        if self._cumulative_weights is None:
            return edges
        return self._cumulative_weights.take(edges)

    def get_points(self, edges: IndexArray) -> FloatArray:
        """Return the weight and the sum below each edge, with shape (2, *edges.shape)."""
        weights = self.get_cumulative_weights(edges)
        return np.array((weights, self._cumulative_sums.take(edges)), dtype=np.float64)


def compute_distances(lower: AnyArray, upper: AnyArray) -> FloatArray:
    """Compute `upper - lower` as float64, where `lower <= upper`. Overflow gives infinity."""
    if lower.dtype.kind != "f":
        # Subtraction wraps, so read as unsigned it is exact even if the signed type overflows.
        return np.subtract(upper, lower).view(f"u{lower.itemsize}").astype(np.float64)
    with np.errstate(over="ignore"):
        distances: FloatArray = np.subtract(upper, lower, dtype=np.float64)
    return distances


def _scale_to_unit_range(values: AnyArray, minimums: AnyArray, maximums: AnyArray) -> FloatArray:
    """Map `minimums` to 0 and `maximums` to 1, whatever their offset and magnitude."""
    ranges = compute_distances(minimums, maximums)
    if np.isinf(ranges).any():
        factors = np.where(np.isinf(ranges), 0.5, 1.0)
        return _scale_to_unit_range(values * factors, minimums * factors, maximums * factors)
    scaled_values = compute_distances(minimums, values)
    scaled_values /= ranges
    return scaled_values


def _cumsum_rows(values: FloatArray, dtype: type) -> AnyArray:
    """Return each row's cumulative sums after a leading zero, flattened."""
    sums: AnyArray = np.empty((len(values), values.shape[1] + 1), dtype)
    sums[:, 0] = 0
    sums[:, 1:] = values
    return sums.cumsum(axis=1, out=sums).ravel()
