"""The dynamic program of `Optimal`: the best sequence of bins whose rates follow a trend.

A bin is a pair of edges, with a score and a rate (its event rate or mean). A *path* is a sequence
of adjacent bins, and its score is the sum of theirs. Because the trend compares adjacent bins,
the state is the last bin of a path, and not only its last edge. For an ascending trend:

    table[cut_count, bin] = score[bin] + max of table[cut_count - 1, previous]

over the previous bins that end where `bin` starts and have a lower rate. A peak or a valley adds a
second table, for paths that may have changed direction.

Three choices make each step a few linear passes over all segments at once:

- The table's entries are sorted by segment, upper edge and rate. The best previous bin with a
  lower (or higher) rate is then a running maximum from the left (or right).
- Scores are quantized to integers, and the edge is added in their high bits. A running maximum
  then restarts at every edge.
- A path that starts at the first edge gets a *feasibility offset*, which exceeds any sum of
  scores. Other entries are invalid, and lose to it without a mask.

The time is O(max_bins · edge_count²) per segment, after the sort.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from polars_disc._utils.arrays import MIN_DENOMINATOR, BoolArray, FloatArray, IndexArray
from polars_disc._utils.parallel import check_cancelled
from polars_disc.typing import Trend

_MIN_UNIMODAL_GAIN_RATIO = 1.05
"""With trend="auto", a peak or a valley must beat the best monotonic score by this factor."""

_ASCENDING = 0
_DESCENDING = 1


class _TableEntries(NamedTuple):
    """The allowed bins in table order. Entry 0 stands for no bin, and is 0 in every array.

    Edges are numbered through all segments, as `segment_id * edge_count + edge`.
    """

    lower_edges: IndexArray
    upper_edges: IndexArray
    scores: IndexArray
    """Quantized."""
    last_lower_rate_entries: IndexArray
    """The last entry that ends at this bin's lower edge with a lower rate. If there is none, it is
    an entry of an earlier edge."""


class _Transition(NamedTuple):
    """The arrays of one step of the recurrence in one direction, with an item for each entry."""

    stride: int
    """1 for a running maximum from the left, and -1 for one from the right."""
    edge_bits: IndexArray
    """Added to the table, so that the running maximum restarts at each edge."""
    previous_entries: IndexArray
    """Where the running maximum covers exactly the valid previous bins, or 0 if none is valid."""
    increments: IndexArray
    """The bin's score, minus the `edge_bits` of its previous entry."""


class _PathStates(NamedTuple):
    """Indices into the first three axes of the tables."""

    cut_counts: IndexArray
    trend_changes: IndexArray
    """1 if the path may change direction once, and otherwise 0."""
    direction_indices: IndexArray
    """The index among the solver's initial directions."""


class MonotonicSolver:
    """Find the best partitions of a batch of segments.

    Parameters
    ----------
    is_allowed : ndarray of shape (segment_count, edge_count, edge_count)
        Whether the bin `[segment_id, upper_edge, lower_edge]` may be used.
    scores : ndarray of shape (allowed_count,)
        The nonnegative score of each allowed bin, in the order of `is_allowed`.
    rates : ndarray of shape (allowed_count,) or None
        The event rate or mean of each allowed bin. None if `trend` is None.
    trend
        The constraint on the rates of adjacent bins, or None for no constraint.
    max_bins
        The maximum number of bins in a partition.
    """

    def __init__(
        self,
        is_allowed: BoolArray,
        scores: FloatArray,
        rates: FloatArray | None,
        trend: Trend | None,
        max_bins: int,
    ) -> None:
        segment_count, edge_count, _ = is_allowed.shape
        self._is_allowed = is_allowed
        self._trend = trend
        if trend == "auto":
            self._initial_directions = [_ASCENDING, _DESCENDING]
        elif trend in ("descending", "valley"):
            self._initial_directions = [_DESCENDING]
        else:
            self._initial_directions = [_ASCENDING]

        bin_indices = is_allowed.ravel().nonzero()[0]
        transposed_indices = _get_transposed_indices(segment_count, edge_count).take(bin_indices)
        self._entry_indices = _assign_entries(is_allowed, bin_indices, transposed_indices, rates)

        # The offset leaves room for the edge in the high bits of an int64. The unit is chosen so
        # that the quantized scores of `max_bins` bins sum to less than the offset.
        upper_edges = bin_indices // edge_count
        segment_ids = upper_edges // edge_count
        self._feasibility_offset = 1 << min(50, 60 - (segment_count * edge_count).bit_length())
        segment_starts = segment_ids.searchsorted(np.arange(segment_count))
        self.max_bin_scores = np.maximum.reduceat(scores, segment_starts)
        """The highest score of a single bin in each segment."""
        positive_max_scores = np.maximum(self.max_bin_scores, MIN_DENOMINATOR**0.5)
        self._score_units = positive_max_scores * (max_bins + 1) / self._feasibility_offset

        entries = _TableEntries(*np.zeros((4, len(bin_indices) + 1), dtype=np.intp))
        bin_entries = self._entry_indices.take(bin_indices)
        entries.lower_edges[bin_entries] = transposed_indices // edge_count
        entries.upper_edges[bin_entries] = upper_edges
        entries.scores[bin_entries] = np.rint(scores / self._score_units.take(segment_ids))
        entries.last_lower_rate_entries[bin_entries] = self._entry_indices.take(transposed_indices)
        self._tables = self._fill_tables(entries, max_bins)

    def find_best_paths(
        self, tolerances: FloatArray, *, for_every_limit: bool
    ) -> tuple[IndexArray, IndexArray]:
        """Find the best partition of each segment. Ties go to the fewest bins.

        Parameters
        ----------
        tolerances : ndarray of shape (segment_count,)
            Scores that differ by less than this are tied.
        for_every_limit
            If True, also return the best partition under each lower limit on the number of bins,
            in ascending order of the limit and without repeats.

        Returns
        -------
        segment_ids : ndarray of shape (path_count,)
            Ascending.
        edge_paths : ndarray of shape (path_count, max_path_length)
            The edges of each partition. Shorter paths are padded with zeros at the start.
        """
        max_bins = len(self._tables)
        # Quantization can change each bin's score by up to one unit.
        tolerances = tolerances / self._score_units + max_bins
        states = self._select_final_states(tolerances, for_every_limit=for_every_limit)

        stacked_states = np.array(states)
        is_new = np.ones(states.cut_counts.shape, dtype=bool)
        is_new[1:] = (stacked_states[:, 1:] != stacked_states[:, :-1]).any(axis=0)
        segment_ids, limit_indices = is_new.T.nonzero()
        states = _PathStates(*stacked_states[:, limit_indices, segment_ids])
        return segment_ids, self._backtrack_paths(
            segment_ids, states, tolerances[segment_ids, None]
        )

    def _fill_tables(self, entries: _TableEntries, max_bins: int) -> IndexArray:
        """Return the best scores, indexed by the fields of `_PathStates` and then by entry."""
        transitions = (
            self._build_transition(entries, _ASCENDING),
            self._build_transition(entries, _DESCENDING),
        )
        trend_changes = (0, 1) if self._trend in ("auto", "peak", "valley") else (0,)
        directions = self._initial_directions
        shape = (max_bins, len(trend_changes), len(directions), len(entries.scores))
        tables = np.empty(shape, dtype=np.intp)

        edge_count = self._is_allowed.shape[1]
        is_first_bin = (entries.lower_edges % edge_count == 0) & (entries.upper_edges > 0)
        tables[0] = (entries.scores + self._feasibility_offset) * is_first_bin

        running_max = np.empty_like(entries.scores)
        for cut_count in range(1, max_bins):
            check_cancelled()
            for trend_change, direction_index in product(trend_changes, range(len(directions))):
                transition = transitions[directions[direction_index] ^ trend_change]
                previous_table = tables[cut_count - 1, trend_change, direction_index]
                np.add(previous_table, transition.edge_bits, out=running_max)
                # On integers `fmax` equals `maximum`, but accumulates three times as fast.
                directed_view = running_max[:: transition.stride]
                np.fmax.accumulate(directed_view, out=directed_view)

                table = tables[cut_count, trend_change, direction_index]
                best_previous = running_max.take(transition.previous_entries)
                np.add(best_previous, transition.increments, out=table)
                if trend_change:
                    # The direction may also change at a later bin.
                    np.maximum(table, tables[cut_count, 0, direction_index], out=table)
        return tables

    def _build_transition(self, entries: _TableEntries, direction: int) -> _Transition:
        if direction == _ASCENDING:
            stride = 1
            previous_entries = entries.last_lower_rate_entries
        else:
            stride = -1
            previous_entries = entries.last_lower_rate_entries + 1
        is_adjacent = entries.upper_edges.take(previous_entries, mode="clip") == entries.lower_edges
        is_adjacent &= previous_entries < len(entries.scores)
        previous_entries = previous_entries * is_adjacent

        edge_bits = entries.upper_edges * (stride * 2 * self._feasibility_offset)
        increments = entries.scores - edge_bits.take(previous_entries)
        return _Transition(stride, edge_bits, previous_entries, increments)

    def _select_final_states(self, tolerances: FloatArray, *, for_every_limit: bool) -> _PathStates:
        """Choose the state of each best path, as arrays of shape (limit_count, segment_count)."""
        final_entries = self._entry_indices[:, -1] * self._is_allowed[:, -1]
        # Shape (max_bins, trend_change_count, direction_count, segment_count). The score is
        # negative if no valid path exists.
        scores = self._tables.take(final_entries, axis=-1).max(axis=-1) - self._feasibility_offset
        scores_by_limit = np.maximum.accumulate(scores)
        if not for_every_limit:
            scores_by_limit = scores_by_limit[-1:]

        # If both initial directions are allowed, ascending wins a tie.
        first_direction_scores = scores_by_limit[:, :, 0]
        last_direction_scores = scores_by_limit[:, :, -1]
        best_directions = (last_direction_scores > first_direction_scores + tolerances).astype(
            np.intp
        )
        best_scores = np.where(best_directions, last_direction_scores, first_direction_scores)

        monotonic_scores = best_scores[:, 0]
        unimodal_scores = best_scores[:, -1]
        trend_changes = np.full(monotonic_scores.shape, scores.shape[1] - 1)
        if self._trend == "auto":
            required_scores = _MIN_UNIMODAL_GAIN_RATIO * monotonic_scores + tolerances
            trend_changes[unimodal_scores <= required_scores] = 0
        direction_indices = np.where(trend_changes, best_directions[:, -1], best_directions[:, 0])

        min_scores = np.where(trend_changes, unimodal_scores, monotonic_scores) - tolerances
        segment_ids = np.arange(len(self._is_allowed))
        is_best = scores[:, trend_changes, direction_indices, segment_ids] >= min_scores
        return _PathStates(is_best.argmax(axis=0), trend_changes, direction_indices)

    def _backtrack_paths(
        self, segment_ids: IndexArray, states: _PathStates, tolerances: FloatArray
    ) -> IndexArray:
        """Recover the edges of each path, from its last bin to its first."""
        tables = self._tables
        allowed_entries = self._entry_indices * self._is_allowed
        initial_directions = np.take(self._initial_directions, states.direction_indices)
        trend_changes = states.trend_changes
        path_ids = np.arange(len(segment_ids))
        edges = [np.full(len(segment_ids), self._is_allowed.shape[1] - 1)]
        for step in range(states.cut_counts.max() + 1):
            # The bins that end at the current edge, of shape (path_count, edge_count). No bin
            # ends at edge 0, so a complete path stays there.
            entries = allowed_entries[segment_ids, edges[-1]]
            if step > 0:
                last_lower_rate_entries = self._entry_indices[segment_ids, edges[-1], edges[-2]]
                has_lower_rate = entries <= last_lower_rate_entries[:, None]
                is_ascending = (initial_directions ^ trend_changes) == _ASCENDING
                entries *= has_lower_rate == is_ascending[:, None]

            cut_counts = np.maximum(states.cut_counts - step, 0)
            table_offsets = np.ravel_multi_index(
                (cut_counts, trend_changes, states.direction_indices, 0), tables.shape
            )
            scores = tables.take(entries + table_offsets[:, None])
            lower_edges = (scores >= scores.max(axis=1, keepdims=True) - tolerances).argmax(axis=1)
            edges.append(lower_edges)

            # If the monotonic table has the same score, the direction changes at this bin.
            monotonic_scores = tables[
                cut_counts, 0, states.direction_indices, entries[path_ids, lower_edges]
            ]
            trend_changes = trend_changes * (monotonic_scores < scores[path_ids, lower_edges])
        return np.array(edges[::-1]).T


def _get_transposed_indices(segment_count: int, edge_count: int) -> IndexArray:
    """Return the flat index of `[segment_id, j, i]` at each `[segment_id, i, j]`."""
    edges = np.arange(edge_count)
    segment_offsets = np.arange(segment_count)[:, None, None] * edge_count**2
    indices: IndexArray = segment_offsets + edges[:, None] + edges * edge_count
    return indices


def _assign_entries(
    is_allowed: BoolArray,
    bin_indices: IndexArray,
    transposed_indices: IndexArray,
    rates: FloatArray | None,
) -> IndexArray:
    """Assign entries from 1 to the allowed bins, in the order of segment, upper edge and rate.

    The result has the shape of `is_allowed`. For each allowed bin, `[segment_id, upper, lower]`
    holds its entry, and `[segment_id, lower, upper]` its `last_lower_rate_entries` item. Without
    `rates`, every bin that ends at an edge counts as lower than those that start there.
    """
    if rates is None:
        order = np.arange(is_allowed.size)
    else:
        # Sort the bins that start at each edge together with those that end there.
        rate_matrix = np.zeros(is_allowed.shape)
        rate_matrix.ravel()[bin_indices] = rates
        rate_matrix.ravel()[transposed_indices] = rates
        segment_count, edge_count, _ = is_allowed.shape
        row_offsets = np.arange(0, is_allowed.size, edge_count).reshape(segment_count, -1, 1)
        order = (rate_matrix.argsort(axis=2) + row_offsets).ravel()
    entry_indices = np.empty(is_allowed.size, dtype=np.intp)
    entry_indices[order] = is_allowed.take(order).cumsum()
    return entry_indices.reshape(is_allowed.shape)
