"""The dynamic program of one-dimensional k-means.

Objective
---------
The clusters of an optimal partition are ranges of the sorted values, so a partition into k
clusters is a choice of k - 1 *edges* between them. For values x with weights w, the
within-cluster sum of squares is

    Σ w·x² - Σ over clusters of (cluster sum)² / (cluster weight).

The first term is constant, so the best partition maximizes the second term, its *score*.

Represent an edge by the *point* (W, S): the sums of w and of w·x over the values below it. The
cluster between two points then has the score ΔS² / ΔW, and a partition is a *path* from the
origin through k - 1 points to the end point, which holds the totals.

Recurrence
----------
Edge j is chosen from a range of points, its *window*. The best score of a path from the origin to
point q of window j is

    best[j, q] = max over p in window j - 1 of best[j - 1, p] + score(p, q).

Cluster scores satisfy the quadrangle inequality, so the maximizing p never decreases as q
increases. `_extend_paths` uses that to solve a window of n points in O(n log n) instead of O(n²).

Arrays of points have shape (2, ...), with W first and S second. The solver takes any points on a
convex curve: `kmeans_bounds` runs it on bounding points first, and on real edges last.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from polars_disc._search.padding import gather_padded
from polars_disc._utils.arrays import FloatArray, IndexArray, concatenate_ranges
from polars_disc._utils.parallel import check_cancelled

MAX_DENSE_PAIRS = 12_000
"""Up to this many pairs of points, scoring all of them is faster than divide and conquer."""
_TARGET_STRIDE = 4
"""Each level of the divide and conquer recurses on every fourth target."""
_TIE_TOLERANCE = 8 * np.finfo(np.float64).eps
"""Paths whose scores differ by less than this fraction are tied."""


class KMeansPathSolver:
    """Find, in each segment, the best paths that pass through one point of each window.

    A path may stay at the same point for several edges, which leaves a cluster empty.

    Parameters
    ----------
    points : ndarray of shape (2, point_count)
        The points of all segments, concatenated.
    end_points : ndarray of shape (2, segment_count)
        The total weight and sum of each segment.
    window_starts, window_stops : ndarray of shape (segment_count, edge_count)
        The half-open range of `points` for each edge. Both are nondecreasing along a row.
    """

    def __init__(
        self,
        points: FloatArray,
        end_points: FloatArray,
        window_starts: IndexArray,
        window_stops: IndexArray,
    ) -> None:
        self._window_starts = window_starts
        self._window_stops = window_stops
        self._end_points = end_points[..., None]

        edge_count = window_starts.shape[1]
        first_window = gather_padded(points, window_starts[:, 0], window_stops[:, 0])
        has_equal_starts = (window_starts[:, 0] == window_starts[:, -1]).all()
        has_equal_windows = has_equal_starts and (window_stops[:, 0] == window_stops[:, -1]).all()
        pair_count = first_window.shape[-1] ** 2

        # One array of shape (2, segment_count, window_width) for each edge.
        self._windows = [first_window]
        # If all edges share one small window, its pairs are scored once for all steps. The shape
        # is (segment_count, source_count, target_count).
        self._pair_scores: FloatArray | None = None
        if has_equal_windows and edge_count > 2 and pair_count <= 8 * MAX_DENSE_PAIRS:
            self._windows *= edge_count
            deltas = first_window[..., None, :] - first_window[..., None]
            self._pair_scores = _compute_cluster_scores(deltas)
        else:
            for starts, stops in zip(window_starts.T[1:], window_stops.T[1:], strict=True):
                self._windows.append(gather_padded(points, starts, stops))
        self._suffix_scores = self._compute_suffix_scores()

    def find_best_path(self) -> IndexArray:
        """Return the point indices of the best path, of shape (segment_count, edge_count).

        Ties go to the lowest point.
        """
        segment_ids = np.arange(len(self._window_starts))
        current_points = np.zeros_like(self._end_points)
        tolerances = None
        path = []
        for window, suffix_scores in zip(self._windows, self._suffix_scores, strict=True):
            scores = _compute_cluster_scores(window - current_points) + suffix_scores
            max_scores = scores.max(axis=1, keepdims=True)
            if tolerances is None:
                # At the first edge, the maximum is the score of the complete path.
                tolerances = _TIE_TOLERANCE * max_scores
            best_indices = (scores >= max_scores - tolerances).argmax(axis=1)
            path.append(best_indices)
            current_points = window[:, segment_ids, best_indices, None]
        point_indices: IndexArray = self._window_starts + np.array(path).T
        return point_indices

    def prune_windows(self, min_scores: FloatArray) -> tuple[IndexArray, IndexArray]:
        """Narrow each window to the points on some path that scores at least `min_scores`.

        `min_scores` has shape (segment_count,). Return the new window starts and stops.
        """
        max_width = (self._window_stops - self._window_starts).max()
        # The score of the best path through each point of each window.
        path_scores = np.full((*self._window_starts.shape, max_width), -np.inf)
        for edge_index, prefix_scores in enumerate(self._compute_prefix_scores()):
            window_scores = path_scores[:, edge_index, : prefix_scores.shape[1]]
            np.add(prefix_scores, self._suffix_scores[edge_index], out=window_scores)

        # Rounding must not empty a window, so its best point is always kept.
        thresholds = np.minimum(min_scores[:, None], path_scores.max(axis=2))
        keep_mask = path_scores >= thresholds[..., None]
        starts = self._window_starts + keep_mask.argmax(axis=2)
        stops = self._window_starts + max_width - keep_mask[..., ::-1].argmax(axis=2)
        stops = np.minimum(stops, self._window_stops)  # Excludes the padding.

        # Widen the windows where needed to keep the starts and stops nondecreasing.
        starts = np.minimum.accumulate(starts[:, ::-1], axis=1)[:, ::-1]
        stops = np.maximum.accumulate(stops, axis=1)
        return starts, stops

    def _compute_prefix_scores(self) -> list[FloatArray]:
        """Compute the best score from the origin to each point of each window."""
        scores = [_compute_cluster_scores(self._windows[0].copy())]
        for sources, targets in pairwise(self._windows):
            check_cancelled()
            if self._pair_scores is None:
                scores.append(_extend_paths(scores[-1], sources, targets).scores)
            else:
                scores.append((self._pair_scores + scores[-1][..., None]).max(axis=1))
        return scores

    def _compute_suffix_scores(self) -> list[FloatArray]:
        """Compute the best score from each point of each window to the end point."""
        scores = [_compute_cluster_scores(self._end_points - self._windows[-1])]
        if self._pair_scores is not None:
            reversed_pair_scores = self._pair_scores.swapaxes(1, 2).copy()
            for _ in self._windows[1:]:
                check_cancelled()
                scores.append((reversed_pair_scores + scores[-1][..., None]).max(axis=1))
            return scores[::-1]

        # The backward pass is a forward pass over the curve rotated by 180 degrees.
        rotated_windows = (-window[..., ::-1] for window in reversed(self._windows))
        for sources, targets in pairwise(rotated_windows):
            check_cancelled()
            rotated_scores = _extend_paths(scores[-1][:, ::-1], sources, targets).scores
            scores.append(rotated_scores[:, ::-1])
        return scores[::-1]


class _PathExtensions(NamedTuple):
    """The best path to each target point. Both arrays have shape (segment_count, target_count)."""

    scores: FloatArray
    source_indices: IndexArray
    """The lowest best source, as a flat index into the sources of all segments."""


def _compute_cluster_scores(deltas: FloatArray) -> FloatArray:
    """Compute ΔS² / ΔW from differences of points, overwriting `deltas`.

    The score is 0 for an empty cluster (ΔW = 0), and -inf for a backward step (ΔW < 0).
    """
    weights, sums = deltas
    scores: FloatArray = np.square(sums, out=sums)
    if weights.min() <= 0:
        is_empty = weights == 0
        np.putmask(scores, weights < 0, np.inf)
        np.putmask(weights, is_empty, np.inf)
    scores /= weights
    return scores


def _extend_paths(
    source_scores: FloatArray, sources: FloatArray, targets: FloatArray
) -> _PathExtensions:
    """Compute one step of the recurrence by divide and conquer.

    The best source never decreases as the target increases. The best sources of a sample of the
    targets therefore bound the sources to try for the targets between them.

    Parameters
    ----------
    source_scores : ndarray of shape (segment_count, source_count)
        The score of the best path to each source point.
    sources : ndarray of shape (2, segment_count, source_count)
    targets : ndarray of shape (2, segment_count, target_count)
    """
    target_count = targets.shape[-1]
    if target_count * source_scores.size <= MAX_DENSE_PAIRS or target_count <= _TARGET_STRIDE:
        return _extend_paths_from_all_sources(source_scores, sources, targets)

    sample_indices = np.append(np.arange(0, target_count - 1, _TARGET_STRIDE), target_count - 1)
    sample_extensions = _extend_paths(source_scores, sources, targets[..., sample_indices])
    # Rounding can break the monotonicity, which would give ranges of negative length.
    sample_sources = np.maximum.accumulate(sample_extensions.source_indices, axis=1)

    target_indices = np.arange(target_count)
    first_sources = sample_sources.take(target_indices // _TARGET_STRIDE, axis=1).ravel()
    last_sources = sample_sources.take(sample_indices.searchsorted(target_indices), axis=1).ravel()
    source_counts = last_sources - first_sources + 1
    return _extend_paths_from_ranges(source_scores, sources, targets, first_sources, source_counts)


def _extend_paths_from_all_sources(
    source_scores: FloatArray, sources: FloatArray, targets: FloatArray
) -> _PathExtensions:
    """Score every pair of source and target."""
    source_count = source_scores.shape[1]
    scores = _compute_cluster_scores(targets[..., None] - sources[..., None, :])
    scores += source_scores[:, None]
    best_sources = scores.argmax(axis=2)
    flat_indices = best_sources.ravel() + np.arange(0, scores.size, source_count)
    best_scores = scores.take(flat_indices).reshape(best_sources.shape)
    segment_offsets = np.arange(0, source_scores.size, source_count)
    return _PathExtensions(best_scores, best_sources + segment_offsets[:, None])


def _extend_paths_from_ranges(
    source_scores: FloatArray,
    sources: FloatArray,
    targets: FloatArray,
    first_sources: IndexArray,
    source_counts: IndexArray,
) -> _PathExtensions:
    """Score one range of sources for each target. The ranges are flat over all segments."""
    check_cancelled()
    pair_sources = concatenate_ranges(first_sources, source_counts)
    deltas = targets.reshape(2, -1).repeat(source_counts, axis=1)
    deltas -= sources.reshape(2, -1).take(pair_sources, axis=1)
    scores = _compute_cluster_scores(deltas)
    scores += source_scores.take(pair_sources)

    pair_targets = np.arange(len(first_sources)).repeat(source_counts)
    best_scores = np.full(len(first_sources), -np.inf)
    np.maximum.at(best_scores, pair_targets, scores)
    best_pairs = (scores == best_scores.take(pair_targets)).nonzero()[0]
    best_sources = np.full(len(first_sources), source_scores.size)
    np.minimum.at(best_sources, pair_targets.take(best_pairs), pair_sources.take(best_pairs))

    shape = targets.shape[1:]
    return _PathExtensions(best_scores.reshape(shape), best_sources.reshape(shape))
