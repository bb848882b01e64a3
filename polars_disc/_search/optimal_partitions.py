"""Score every bin between two candidate edges, and find the best partitions into such bins.

The objective is a sum over bins: information value for two classes, mutual information for more,
and the explained variance for a continuous target. `monotonic_dp` maximizes it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from polars_disc._search.candidates import CandidateCuts
from polars_disc._search.monotonic_dp import MonotonicSolver
from polars_disc._search.padding import bucket_by_cost, gather_padded
from polars_disc._stats.entropy import compute_relative_entropy_terms, sum_over_classes
from polars_disc._stats.woe import compute_woe_iv
from polars_disc._utils.arrays import (
    MIN_DENOMINATOR,
    RELATIVE_TOLERANCE,
    BoolArray,
    FloatArray,
    IndexArray,
)
from polars_disc._utils.parallel import check_cancelled
from polars_disc.typing import Trend


def iter_best_partitions(
    candidates: CandidateCuts,
    segment_mask: BoolArray,
    *,
    trend: Trend | None,
    max_bins: int,
    min_share: float,
    for_every_limit: bool,
) -> Iterator[IndexArray]:
    """Yield the best partitions of the segments in `segment_mask`, a bucket of segments at a time.

    With `for_every_limit`, a segment also gets its best partition under each lower limit on the
    number of bins, in ascending order.

    Yields
    ------
    ndarray of shape (path_count, max_path_length)
        The edges of each partition, including the segment's start and end, in ascending order of
        segment. A shorter path repeats its first edge.
    """
    selected_ids = segment_mask.nonzero()[0]
    starts = candidates.offsets[:-1]
    stops = candidates.offsets[1:]
    has_rates = sum_over_classes(candidates.class_totals > 0) <= 2
    costs = (stops - starts)[selected_ids] ** 2
    for bucket in bucket_by_cost(has_rates[selected_ids].astype(np.intp), costs):
        check_cancelled()
        segment_ids = selected_ids[bucket]
        all_edges = np.arange(len(candidates.segment_ids))
        edges = gather_padded(all_edges, starts[segment_ids], stops[segment_ids])
        is_allowed = _mark_allowed_bins(candidates.total_weights[edges], min_share)

        scorer = _BinScorer(candidates, edges, is_allowed)
        if candidates.target_sums is not None:
            bin_scores = scorer.compute_explained_variance(candidates.target_sums)
        elif has_rates[segment_ids[0]]:
            bin_scores = scorer.compute_information_value(segment_ids)
        else:
            bin_scores = scorer.compute_mutual_information()
        del scorer  # Frees its index arrays before the solver allocates its tables.
        yield _solve_bucket(
            candidates,
            edges,
            is_allowed,
            bin_scores,
            trend=trend,
            max_bins=min(max_bins, int(1 / max(min_share, 1e-9) + RELATIVE_TOLERANCE)),
            for_every_limit=for_every_limit,
        )


class _BinScores(NamedTuple):
    """Arrays with an item for each allowed bin."""

    scores: FloatArray
    rates: FloatArray | None
    """The event rate or mean. None for more than two classes, which have no trend."""


def _mark_allowed_bins(cumulative_weights: FloatArray, min_share: float) -> BoolArray:
    """Mark the bins `[segment, upper_edge, lower_edge]` that can be part of a valid partition."""
    totals = cumulative_weights[:, -1:]
    min_weights = np.maximum(min_share * (1 - RELATIVE_TOLERANCE) * totals, MIN_DENOMINATOR)
    # A cut needs the minimum weight on both sides. Padding repeats the end, so it is excluded too.
    is_usable = np.minimum(cumulative_weights, totals - cumulative_weights) >= min_weights
    is_usable[:, [0, -1]] = True
    usable_weights = np.where(is_usable, cumulative_weights, np.nan)
    return usable_weights[..., None] - usable_weights[:, None] >= min_weights[..., None]


def _solve_bucket(
    candidates: CandidateCuts,
    edges: IndexArray,
    is_allowed: BoolArray,
    bin_scores: _BinScores,
    *,
    trend: Trend | None,
    max_bins: int,
    for_every_limit: bool,
) -> IndexArray:
    """Run the dynamic program, and convert its paths to the edge numbers of `candidates`."""
    max_bins = min(max_bins, edges.shape[1] - 1)
    if trend is None or bin_scores.rates is None:
        solver = MonotonicSolver(is_allowed, bin_scores.scores, None, None, max_bins)
    else:
        solver = MonotonicSolver(is_allowed, bin_scores.scores, bin_scores.rates, trend, max_bins)

    if candidates.target_sums is None:
        score_scales = np.ones(len(edges))
    else:
        # A variance has the units of the target. If the target is constant, the scores are only
        # rounding error, which is relative to its mean.
        last_edges = edges[:, -1]
        means = candidates.target_sums[last_edges] / candidates.total_weights[last_edges]
        score_scales = np.maximum(solver.max_bin_scores, RELATIVE_TOLERANCE * means**2)
    row_indices, paths = solver.find_best_paths(
        RELATIVE_TOLERANCE * score_scales, for_every_limit=for_every_limit
    )
    return edges[row_indices[:, None], paths]


class _BinScorer:
    """Compute each allowed bin's term of an objective.

    `edges` has shape (segment_count, edge_count), and holds the padded edges of a bucket.
    """

    def __init__(self, candidates: CandidateCuts, edges: IndexArray, is_allowed: BoolArray) -> None:
        self._candidates = candidates
        self._edges = edges
        edge_count = edges.shape[1]
        bin_indices = is_allowed.ravel().nonzero()[0]
        # Each bin's edges as flat indices into `edges`, and its row of `edges`.
        self._upper_indices = bin_indices // edge_count
        self._row_indices = self._upper_indices // edge_count
        self._lower_indices = bin_indices - (self._upper_indices - self._row_indices) * edge_count
        self._segment_weights = candidates.total_weights[edges[:, -1]]

    def compute_explained_variance(self, target_sums: FloatArray) -> _BinScores:
        """Compute each bin's share of the weight times the squared deviation of its mean."""
        weights = self._sum_bins(self._candidates.total_weights[self._edges])
        cumulative_sums = target_sums[self._edges]
        means = self._sum_bins(cumulative_sums) / weights
        segment_means = cumulative_sums[:, -1] / self._segment_weights
        deviations = means - segment_means.take(self._row_indices)
        scores = weights / self._segment_weights.take(self._row_indices) * deviations**2
        return _BinScores(scores, means)

    def compute_information_value(self, segment_ids: IndexArray) -> _BinScores:
        """Compute the information value, for segments in which exactly two classes have rows."""
        is_present = self._candidates.class_totals[:, segment_ids] > 0
        class_codes = is_present.T.nonzero()[1].reshape(-1, 2).T
        # Shape (2, segment_count, edge_count), with the event second.
        cumulative_counts = self._candidates.class_row_counts[class_codes[..., None], self._edges]
        counts = np.array([self._sum_bins(class_counts) for class_counts in cumulative_counts])
        class_totals = cumulative_counts[..., -1].take(self._row_indices, axis=1)
        _, information_values = compute_woe_iv(counts, class_totals)
        # Rescaling a class keeps the order of the rates, which is all that a trend needs.
        return _BinScores(information_values, counts[1] / (counts[0] + counts[1]))

    def compute_mutual_information(self) -> _BinScores:
        """Compute each bin's term of the mutual information with the class, in nats."""
        class_weights = self._candidates.class_weights
        weights = self._sum_bins(self._candidates.total_weights[self._edges])
        class_fractions = class_weights[:, self._edges[:, -1]] / self._segment_weights
        scores = np.zeros(len(weights))
        for cumulative_weights, fractions in zip(class_weights, class_fractions, strict=True):
            check_cancelled()
            observed = self._sum_bins(cumulative_weights[self._edges])
            expected = weights * fractions.take(self._row_indices)
            scores += compute_relative_entropy_terms(observed, expected)
        scores /= self._segment_weights.take(self._row_indices)
        return _BinScores(np.maximum(scores, 0), None)

    def _sum_bins(self, cumulative_sums: FloatArray) -> FloatArray:
        """Convert cumulative sums with the shape of `edges` to a sum for each allowed bin."""
        sums: FloatArray = cumulative_sums.take(self._upper_indices)
        sums -= cumulative_sums.take(self._lower_indices)
        return sums
