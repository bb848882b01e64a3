"""Exact one-dimensional k-means, which prunes most edges before it runs the dynamic program.

Read `kmeans_dp` first: it defines edges, points (W, S), paths, windows and the score to maximize.

Algorithm
---------
The points of all edges lie on a convex curve, because its slope is the value x, which ascends. A
*node* is a range of consecutive edges, `lower < edge <= upper`. Its *apex* is the intersection of
the curve's tangents at the points of `lower` and `upper`, and lies on or below the curve::

    S |  o lower                    upper o
      |   ` o                          o '
      |     `   o                  o   '
      |       `      o   o   o       '          o  the points of edges
      |         `                  '
      |            `            '
      |               `      '
      |                 apex
      +------------------------------------ W

Every window starts as the whole segment. Each round does the following:

1. Divide the edges that remain into a few hundred nodes.
2. Run the dynamic program on the apexes, forward and backward. That gives an *upper bound* for
   each node of each window: the score of the best path of apexes through it.
3. Take real edges near the best path of apexes. Their score is a *lower bound* on the optimum.
4. Narrow each window to the nodes whose upper bound reaches the lower bound.

Once the windows are small, the dynamic program runs on the real edges in them.

Why the pruning is exact
------------------------
Take an optimal partition, with cluster means c[1] < ... < c[k], and move each of its edges to the
apex of its node. The score does not decrease:

- For any c, ΔS² / ΔW >= 2·c·ΔS - c²·ΔW, with equality if c is the cluster's mean. Summed over
  the clusters of any path, the right side is a constant plus, for each edge j,

      2 · (c[j + 1] - c[j]) · (t[j]·W - S),  where t[j] = (c[j] + c[j + 1]) / 2.

  This sum is at most the score of that path, and equals the score of the optimal one.
- In an optimal partition every value is nearest to its own mean, so t[j] lies between the two
  values beside edge j, and hence between the slopes of its node's tangents. For such a slope, no
  point on or above both tangents has a larger t·W - S than the apex.

So the nodes of an optimal partition have upper bounds of at least the optimal score, which is at
least any lower bound, and step 4 never removes them. Loose bounds cost only time.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from polars_disc._search.kmeans_batch import ClusteringProblem, PaddedBatch, PrefixSums
from polars_disc._search.kmeans_dp import KMeansPathSolver
from polars_disc._search.kmeans_gaps import shrink_dominant_gaps
from polars_disc._search.padding import bucket_by_cost
from polars_disc._utils.arrays import (
    MIN_DENOMINATOR,
    BoolArray,
    FloatArray,
    IndexArray,
    concatenate_ranges,
)
from polars_disc._utils.parallel import check_cancelled

MIN_NODE_COUNT = 96
"""The minimum number of nodes that a round divides each window into."""
NODES_PER_BIN = 5
"""A round narrows a window to about one node per bin, and so by about this factor."""
_LOWER_BOUND_TOLERANCE = 1e-13
"""The relative margin on the lower bound, so that rounding cannot prune the optimum."""
_STALLED_WIDTH_RATIO = 0.7
"""A round has stalled if the windows keep more than this fraction of their width."""


def iter_padded_batches(problem: ClusteringProblem) -> Iterator[PaddedBatch]:
    """Yield the segments that get at least two bins, batched by bin count and cost."""
    lengths = problem.stops - problem.starts
    nodes_per_window = np.maximum(MIN_NODE_COUNT, NODES_PER_BIN * problem.bin_counts)
    node_counts = np.minimum(lengths, nodes_per_window)
    costs = np.maximum(node_counts**2, 4 * lengths)
    for segment_ids in bucket_by_cost(problem.bin_counts, costs):
        check_cancelled()
        if problem.bin_counts[segment_ids[0]] > 1:
            yield PaddedBatch.from_segments(problem, segment_ids)


def find_optimal_edges(problem: ClusteringProblem) -> IndexArray:
    """Find the partition of each segment with the minimum within-cluster sum of squares.

    Return the edges of all segments in ascending order, each as the index in `problem.values` of
    the value just above it. Ties go to the lowest edge.

    If a segment has dominant gaps (see `kmeans_gaps`), the first solution decides only how many
    bins each side of them gets. The sides are then solved again, each on its own scale.
    """
    edge_arrays = [problem.starts[:0]]
    for batch in iter_padded_batches(problem):
        scaled_values = batch.scale_values()
        is_shrunk_gap = shrink_dominant_gaps(batch, scaled_values)
        local_edges = _solve_batch(PrefixSums(scaled_values, batch), batch.bin_count)
        edges = local_edges + batch.starts[:, None]
        if is_shrunk_gap is None:
            edge_arrays.append(edges.ravel())
            continue
        is_forced = np.take_along_axis(is_shrunk_gap, local_edges - 1, axis=1)
        is_final = is_forced | ~is_forced.any(axis=1, keepdims=True)
        edge_arrays.append(edges[is_final])
        subproblem = _split_at_forced_edges(problem, batch, edges, is_forced)
        edge_arrays.append(find_optimal_edges(subproblem))
    return np.sort(np.concatenate(edge_arrays))


def _split_at_forced_edges(
    problem: ClusteringProblem, batch: PaddedBatch, edges: IndexArray, is_forced: BoolArray
) -> ClusteringProblem:
    """Make a segment of each range between forced edges, with the bin count it has in `edges`."""
    has_forced_edge = is_forced.any(axis=1)
    all_edges = np.column_stack((batch.starts, edges, batch.starts + batch.lengths))
    all_edges = all_edges[has_forced_edge]
    is_boundary = np.pad(is_forced[has_forced_edge], ((0, 0), (1, 1)), constant_values=True)
    boundary_indices = is_boundary.ravel().nonzero()[0]
    # Consecutive boundaries enclose a range, unless the first one ends a row.
    is_range_start = boundary_indices[:-1] % (batch.bin_count + 1) < batch.bin_count
    start_indices = boundary_indices[:-1][is_range_start]
    stop_indices = boundary_indices[1:][is_range_start]
    return problem._replace(
        starts=all_edges.take(start_indices),
        stops=all_edges.take(stop_indices),
        bin_counts=stop_indices - start_indices,
    )


class _Windows(NamedTuple):
    """The range `lower < edge <= upper` that contains each edge of the optimal partition.

    Both arrays have shape (segment_count, bin_count - 1), and are nondecreasing when flattened.
    """

    lower: IndexArray
    upper: IndexArray

    @property
    def mean_width(self) -> float:
        """The mean width of the windows, after padding to the widest segment."""
        return float((self.upper - self.lower).max(axis=0).mean())


class _Nodes(NamedTuple):
    """Disjoint ascending ranges of edges, `lower < edge <= upper`, over all segments."""

    lower: IndexArray
    upper: IndexArray
    apexes: FloatArray
    """Shape (2, node_count)."""
    chord_distances: FloatArray
    """The distance from the apex up to the node's chord. The bound is loose in proportion."""


def _solve_batch(prefix_sums: PrefixSums, bin_count: int) -> IndexArray:
    """Return the number of values below each optimal edge, of shape (segment_count, edge_count)."""
    end_points = prefix_sums.get_points(prefix_sums.last_edges[:, 0])
    windows = _prune_edges(prefix_sums, end_points, bin_count)

    candidate_edges = _compute_range_union(windows.lower + 1, windows.upper + 1)
    solver = KMeansPathSolver(
        prefix_sums.get_points(candidate_edges),
        end_points,
        window_starts=candidate_edges.searchsorted(windows.lower + 1),
        window_stops=candidate_edges.searchsorted(windows.upper + 1),
    )
    edges = candidate_edges[solver.find_best_path()]

    # Edges coincide only if one more cluster would gain less than the rounding error. Make them
    # strictly ascending, so that no bin is empty.
    edge_count = bin_count - 1
    min_offsets = np.arange(edge_count)
    edges = np.maximum.accumulate(edges - min_offsets, axis=1)
    edges = np.minimum(edges, prefix_sums.last_edges - edge_count) + min_offsets
    local_edges: IndexArray = edges - prefix_sums.first_edges
    return local_edges


def _prune_edges(prefix_sums: PrefixSums, end_points: FloatArray, bin_count: int) -> _Windows:
    """Narrow the windows in rounds, until a round would cost more than it saves."""
    edge_count = bin_count - 1
    windows = _Windows(
        lower=prefix_sums.first_edges.repeat(edge_count, axis=1),
        upper=(prefix_sums.last_edges - 1).repeat(edge_count, axis=1),
    )
    active_lower = windows.lower[:, 0]
    active_upper = windows.upper[:, 0]
    nodes_per_window = max(MIN_NODE_COUNT, NODES_PER_BIN * bin_count)
    max_final_width = 2 * nodes_per_window

    width = windows.mean_width
    while width > max_final_width:
        nodes = _build_nodes(prefix_sums, active_lower, active_upper)
        nodes = _split_nodes(prefix_sums, nodes, windows, nodes_per_window)
        solver = KMeansPathSolver(
            nodes.apexes,
            end_points,
            window_starts=nodes.upper.searchsorted(windows.lower, side="right"),
            window_stops=nodes.lower.searchsorted(windows.upper),
        )
        lower_bounds = _compute_lower_bounds(prefix_sums, nodes, solver.find_best_path())
        node_starts, node_stops = solver.prune_windows(lower_bounds * (1 - _LOWER_BOUND_TOLERANCE))
        windows = _Windows(
            lower=np.maximum(windows.lower, nodes.lower[node_starts]),
            upper=np.minimum(windows.upper, nodes.upper[node_stops - 1]),
        )
        active_indices = _compute_range_union(node_starts, node_stops)
        active_lower = nodes.lower[active_indices]
        active_upper = nodes.upper[active_indices]

        previous_width = width
        width = windows.mean_width
        if width > _STALLED_WIDTH_RATIO * previous_width:
            # Use finer nodes, and leave more of the work to the final dynamic program.
            nodes_per_window *= 3
            max_final_width = 12 * nodes_per_window
    return windows


def _build_nodes(prefix_sums: PrefixSums, lower: IndexArray, upper: IndexArray) -> _Nodes:
    """Compute the apex of each range of edges."""
    lower_points = prefix_sums.get_points(lower)
    upper_points = prefix_sums.get_points(upper)
    node_weights, node_sums = upper_points - lower_points

    # The slope of a tangent is the value just above its edge. Each segment has one more edge
    # than values, so the flat index of that value is the edge minus the segment id.
    segment_ids = lower // prefix_sums.edges_per_segment
    lower_slopes = prefix_sums.values.take(lower - segment_ids)
    slope_changes = prefix_sums.values.take(upper - segment_ids) - lower_slopes

    # The upper point is `heights` above the lower tangent, so the tangents meet at a distance of
    # heights / slope_changes before it. The apex of a single edge is that edge's point.
    heights = np.maximum(node_sums - lower_slopes * node_weights, 0)
    heights = np.minimum(heights, node_weights * slope_changes)
    weights_after_apex = heights * (
        (upper - lower > 1) / np.maximum(slope_changes, MIN_DENOMINATOR)
    )

    # S is computed from W, so that rounding in W cannot put the apex above the lower tangent.
    apexes = np.empty_like(lower_points)
    apexes[0] = np.maximum(upper_points[0] - weights_after_apex, lower_points[0])
    weights_before_apex = apexes[0] - lower_points[0]
    apexes[1] = lower_points[1] + lower_slopes * weights_before_apex
    chord_distances = weights_before_apex * weights_after_apex / node_weights * slope_changes
    return _Nodes(lower, upper, apexes, np.maximum(chord_distances, 0))


def _split_nodes(
    prefix_sums: PrefixSums, nodes: _Nodes, windows: _Windows, nodes_per_window: int
) -> _Nodes:
    """Split nodes until their bound gaps are about equal and a window has `nodes_per_window`."""
    nodes_per_segment = nodes_per_window * windows.lower.shape[1]
    while True:
        check_cancelled()
        # A node counts once for each window that overlaps it.
        window_counts = windows.lower.ravel().searchsorted(nodes.upper)
        window_counts -= windows.upper.ravel().searchsorted(nodes.lower, side="right")

        # Splitting a node into n children divides the bound gap by about n².
        priorities = np.sqrt(nodes.chord_distances)
        segment_ids = nodes.lower // prefix_sums.edges_per_segment
        priority_totals = np.bincount(segment_ids, priorities * np.maximum(window_counts, 1))
        fractions = priorities / (priority_totals[segment_ids] + MIN_DENOMINATOR)
        child_counts = (fractions * nodes_per_segment).round().astype(np.intp)
        widths = nodes.upper - nodes.lower
        child_counts = np.maximum(np.minimum(child_counts, widths), 1)
        if child_counts.max() == 1:
            return nodes

        child_indices = concatenate_ranges(np.zeros_like(child_counts), child_counts)
        parent_lower = nodes.lower.repeat(child_counts)
        parent_widths = widths.repeat(child_counts)
        sibling_counts = child_counts.repeat(child_counts)
        nodes = _build_nodes(
            prefix_sums,
            lower=parent_lower + parent_widths * child_indices // sibling_counts,
            upper=parent_lower + parent_widths * (child_indices + 1) // sibling_counts,
        )


def _compute_lower_bounds(prefix_sums: PrefixSums, nodes: _Nodes, path: IndexArray) -> FloatArray:
    """Compute each segment's score for real edges near the apexes of the nodes in `path`."""
    lower = nodes.lower[path]
    upper = nodes.upper[path]
    lower_weights = prefix_sums.get_cumulative_weights(lower)
    upper_weights = prefix_sums.get_cumulative_weights(upper)
    apex_fractions = (nodes.apexes[0, path] - lower_weights) / (upper_weights - lower_weights)
    inner_edges = lower + (apex_fractions * (upper - lower)).round().astype(np.intp)

    edges = np.concatenate((prefix_sums.first_edges, inner_edges, prefix_sums.last_edges), axis=1)
    edges = np.maximum.accumulate(edges, axis=1)
    cluster_weights, cluster_sums = np.diff(prefix_sums.get_points(edges))
    cluster_scores: FloatArray = cluster_sums**2 / np.maximum(cluster_weights, MIN_DENOMINATOR)
    scores: FloatArray = cluster_scores.sum(axis=1)
    return scores


def _compute_range_union(starts: IndexArray, stops: IndexArray) -> IndexArray:
    """Return the unique integers in half-open ranges whose starts and stops are nondecreasing."""
    starts = starts.flatten()
    stops = stops.ravel()
    np.maximum(starts[1:], stops[:-1], out=starts[1:])
    return concatenate_ranges(starts, np.maximum(stops - starts, 0))
