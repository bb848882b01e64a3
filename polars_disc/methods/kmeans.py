"""K-means bins: cluster the values, and cut halfway between adjacent cluster centers.

The objective is the within-cluster sum of squares, Σ weight · (value - center)². This module
prepares the unique values and turns clusters into cuts. The clustering is in `_search`:

- `kmeans_dp` restates the objective as a longest path, and solves it by dynamic programming.
- `kmeans_bounds` prunes the input of that program, and proves that the optimum remains.
- `kmeans_lloyd` has Lloyd's iteration, which finds a local optimum.

An *edge* is a boundary between clusters, given as the index of the value just above it.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np

from polars_disc._counting.value_counts import ValueCounts
from polars_disc._search.kmeans_batch import ClusteringProblem, compute_distances
from polars_disc._search.kmeans_bounds import find_optimal_edges
from polars_disc._search.kmeans_lloyd import find_lloyd_edges
from polars_disc._search.midpoints import clip_cuts, compute_midpoints
from polars_disc._search.result import SearchResult
from polars_disc._utils.arrays import AnyArray, FloatArray, IndexArray, concatenate_ranges
from polars_disc._utils.ragged import RaggedArray
from polars_disc._utils.validation import check_bool, check_choice, check_integer, check_number
from polars_disc.methods.base import Method

_MAX_BIN_COUNT = 1024
_MAX_DEFAULT_BIN_COUNT = 32
_CUT_DIGITS = 12
"""A cut keeps this many decimal digits below the magnitude of the distance between its centers."""


@dataclass(frozen=True)
class KMeans(Method):
    """Cluster the values with k-means, and cut halfway between adjacent cluster centers.

    Every value, in training or later, gets the bin of its nearest center. A value that is equally
    near to two centers gets the lower bin. The method needs no target and has no random state.

    Parameters
    ----------
    bins
        Number of clusters, from 1 to 1,024. If None, use the square root of the number of unique
        values, rounded down and at most 32. There are never more bins than unique values.
    algorithm
        "optimal" finds the global minimum of the within-cluster sum of squares by dynamic
        programming. "lloyd" runs Lloyd's iteration from clusters with equally many unique values,
        as McCaffrey (2013) does, and can end in a local minimum.
    distinct
        If True, count each unique value once, as McCaffrey does. If False, count every row.
    epsilon
        Each run of values whose consecutive gaps are below `epsilon` counts as its lowest value,
        however wide the run is. The unit is physical: days for Date, the time unit for Datetime,
        and the last digit for Decimal.
    exact_below
        If a column has at most this many unique values, give each value its own bin.

    Raises
    ------
    OptionError
        If a parameter has the wrong type or is out of range.

    See Also
    --------
    EqualFrequency : Bins with about the same number of rows.
    EqualWidth : Bins with the same width.

    References
    ----------
    McCaffrey, J. (2013). "Converting Numeric Data to Categorical Data". MSDN Magazine 28(8).

    Examples
    --------
    The centers are 60.5, 67.5 and 75:

    >>> frame = pl.DataFrame({"height": [60.0, 61.0, 67.0, 68.0, 75.0]})
    >>> disc.fit(frame, methods=disc.KMeans(3)).cuts("height")
    [64.0, 71.25]
    """

    name = "kmeans"
    learns_from = "values"
    uses_row_counts = False
    no_cut_reason = "too few distinct values for more than one cluster"

    bins: int | None = None
    _: KW_ONLY
    algorithm: Literal["optimal", "lloyd"] = "optimal"
    distinct: bool = False
    epsilon: float = 0.0
    exact_below: int | None = None

    def check(self) -> None:
        """Raise `OptionError` if a parameter is invalid."""
        check_integer("bins", self.bins, 1, _MAX_BIN_COUNT, optional=True)
        check_choice("algorithm", self.algorithm, ("optimal", "lloyd"))
        check_bool("distinct", self.distinct)
        check_number("epsilon", self.epsilon, 0)
        check_integer("exact_below", self.exact_below, 1, optional=True)

    def find_batch_cuts(self, counts: ValueCounts) -> SearchResult:
        """Find the k-means cuts of each segment of `counts`."""
        unique_values, weights = self._get_weighted_values(counts.merge_classes())
        values = unique_values.values
        offsets = unique_values.offsets
        lengths = unique_values.lengths

        bin_counts = self._get_bin_counts(lengths)
        # Capping `exact_below` keeps a huge Python integer within the range of NumPy's.
        max_exact_length = min(self.exact_below or 0, len(values))
        has_bin_per_value = lengths <= np.maximum(bin_counts, max_exact_length)
        bin_counts[has_bin_per_value] = 1  # These segments need no clustering.

        problem = ClusteringProblem(values, weights, offsets[:-1], offsets[1:], bin_counts)
        if self.algorithm == "optimal":
            cluster_edges = edges = find_optimal_edges(problem)
        else:
            cluster_edges, edges = find_lloyd_edges(problem)
        cuts = _compute_center_midpoints(unique_values, weights, cluster_edges)
        # Rounding must not move a value to another bin.
        cuts = clip_cuts(cuts, values[edges - 1], values[edges])

        if has_bin_per_value.any():
            value_edges = concatenate_ranges(
                offsets[:-1][has_bin_per_value] + 1, lengths[has_bin_per_value] - 1
            )
            cuts = np.append(cuts, compute_midpoints(values[value_edges - 1], values[value_edges]))
            edges = np.append(edges, value_edges)
            order = edges.argsort(kind="stable")
            cuts = cuts[order]
            edges = edges[order]
        return SearchResult(RaggedArray(cuts, edges.searchsorted(offsets)).drop_duplicates())

    def _get_bin_counts(self, lengths: IndexArray) -> IndexArray:
        """Return the requested number of bins for segments with `lengths` unique values."""
        if self.bins is not None:
            return np.full(len(lengths), self.bins, dtype=np.intp)
        return np.minimum(np.sqrt(lengths).astype(np.intp), _MAX_DEFAULT_BIN_COUNT)

    def _get_weighted_values(self, counts: ValueCounts) -> tuple[RaggedArray, FloatArray | None]:
        """Return the values to cluster and their weights, after `distinct` and `epsilon`."""
        unique_values = RaggedArray(counts.values, counts.segment_offsets)
        weights = None
        if not self.distinct and (self.epsilon or counts.cumulative_weights is not None):
            weights = counts.get_value_sums()
        if not self.epsilon:
            return unique_values, weights

        gaps = compute_distances(counts.values[:-1], counts.values[1:])
        if counts.values.dtype == np.float32:
            # Compare in float32, so that a gap that prints as `epsilon` is equal to it.
            gaps = gaps.astype(np.float32)
        keep_mask = np.append(True, gaps >= self.epsilon)
        keep_mask[counts.segment_offsets[:-1]] = True
        if weights is not None:
            weights = np.add.reduceat(weights, keep_mask.nonzero()[0])
        return unique_values.filter_items(keep_mask), weights


class _Clusters:
    """The clusters of all segments, as consecutive ranges of the flat values."""

    def __init__(self, offsets: IndexArray, weights: FloatArray | None, edges: IndexArray) -> None:
        cluster_offsets = np.sort(np.append(offsets, edges))
        self.starts = cluster_offsets[:-1]
        self.lengths = cluster_offsets[1:] - self.starts
        self.upper_indices = cluster_offsets.searchsorted(edges)
        """The index of the cluster above each edge."""
        self._weights = weights
        self._totals = self.lengths if weights is None else np.add.reduceat(weights, self.starts)

    def compute_means(self, values: AnyArray) -> FloatArray:
        """Compute the weighted mean of `values` in each cluster."""
        terms = values if self._weights is None else values * self._weights
        means: FloatArray = np.add.reduceat(terms, self.starts, dtype=np.float64) / self._totals
        return means


def _compute_center_midpoints(
    unique_values: RaggedArray, weights: FloatArray | None, edges: IndexArray
) -> AnyArray:
    """Compute the midpoint of the two centers beside each edge, in the dtype of the values."""
    clusters = _Clusters(unique_values.offsets, weights, edges)
    if unique_values.values.dtype.kind == "f":
        return _compute_float_midpoints(unique_values.values, clusters)
    return _compute_integer_midpoints(unique_values.values, clusters, edges)


def _compute_float_midpoints(values: AnyArray, clusters: _Clusters) -> AnyArray:
    """Halve the centers before adding them, because their sum can overflow."""
    with np.errstate(over="ignore", invalid="ignore"):
        half_centers = clusters.compute_means(values) / 2
    is_overflow = ~np.isfinite(half_centers)
    if is_overflow.any():
        # Scaling by a power of two changes no significant bit.
        scaled_centers = clusters.compute_means(values * 2.0**-200)
        half_centers[is_overflow] = scaled_centers[is_overflow] * 2.0**199
    upper_halves = half_centers[clusters.upper_indices]
    lower_halves = half_centers[clusters.upper_indices - 1]
    midpoints = _round_midpoints(upper_halves + lower_halves, upper_halves - lower_halves)
    return midpoints.astype(values.dtype)


def _compute_integer_midpoints(
    values: AnyArray, clusters: _Clusters, edges: IndexArray
) -> AnyArray:
    """Work with distances from the value below each edge, because float64 has only 53 bits."""
    minimums = values[clusters.starts]
    center_offsets = clusters.compute_means(
        compute_distances(minimums.repeat(clusters.lengths), values)
    )
    upper_indices = clusters.upper_indices
    lower_indices = upper_indices - 1
    left_max_values = values[edges - 1]
    lower_distances = compute_distances(minimums[lower_indices], left_max_values)
    lower_distances -= center_offsets[lower_indices]
    upper_distances = compute_distances(left_max_values, values[edges])
    upper_distances += center_offsets[upper_indices]

    half_distances = (upper_distances + lower_distances) / 2
    shifts = np.floor(_round_midpoints((upper_distances - lower_distances) / 2, half_distances))
    magnitudes = abs(shifts).astype(np.uint64).astype(values.dtype)
    midpoints: AnyArray = np.where(
        shifts < 0, left_max_values - magnitudes, left_max_values + magnitudes
    )
    return midpoints


def _round_midpoints(midpoints: FloatArray, half_distances: FloatArray) -> FloatArray:
    """Round away the digits that are only rounding error from the means.

    `half_distances` are the distances from each midpoint to its two centers. A midpoint keeps at
    most 15 significant digits, unless that would move it noticeably.
    """
    with np.errstate(all="ignore"):
        decimal_places = _CUT_DIGITS - np.floor(np.log10(half_distances) + np.log10(2))
        decimal_places = np.minimum(decimal_places, 14 - np.floor(np.log10(abs(midpoints))))
        # Only nonnegative powers of ten are exact, so one of these two factors is 1.
        multipliers = 10 ** np.maximum(decimal_places, 0)
        divisors = 10 ** np.maximum(-decimal_places, 0)
        rounded = np.rint(midpoints * multipliers / divisors) / multipliers * divisors
    return np.where(abs(rounded - midpoints) < half_distances / 1000, rounded, midpoints)
