"""D-MIAT's search for the widest and the strongest qualifying tails, for all classes at once.

`DMIAT` defines tails, and when one qualifies. A *threshold* here is the largest value on the low
side, and the reported cut lies between it and the next value. The search keeps one best tail so far
for each criterion and each *state*, which is a combination of segment, side and class. A chunk of
short segments, from `iter_chunks`, has all of its thresholds scored from one table.

A long segment is searched by branch and bound, on *nodes*: ranges of consecutive thresholds. Every
tail that ends inside a node contains the node's *inner* tail, which has none of the node's rows,
and is contained in its *outer* tail, which has all of them:

    low side    |------ inner ------|--- node ---|
                |------------ outer -------------|

That gives a bound on each quantity that the result depends on:

- The weight of a tail, and so its support, is at most that of the outer tail.
- Lift rises with the tail's rows of the class and falls with its other rows, and so does G while
  the lift exceeds 1. Both are therefore at most those of the *optimistic* tail: the inner tail plus
  only the node's rows of that class. The p-value falls as G rises.
- Weight times entropy never decreases as rows are added. The entropy is therefore at least that
  product for the inner tail, divided by the weight of the outer tail.

A node is pruned only if, for every state and criterion, these bounds fail to qualify or fail to
beat the best tail so far. No pruned threshold could have been selected, so the result equals that
of the exhaustive search. A single threshold is the special case in which the inner and the outer
tail coincide and the bounds are exact, so one function tests both thresholds and nodes.

The search holds tails as weighted class counts of shape (2, class_count, n): the low side and then
the high side of n thresholds or nodes. Support, lift and entropy use the weights, and G uses
effective counts, which differ only under sampling weights.
"""

from typing import NamedTuple

import numpy as np

from polars_disc._columns.weights import round_down_to_power_of_two
from polars_disc._counting.value_counts import ValueCounts
from polars_disc._search.branch_and_bound import (
    SearchNodes,
    fits_exhaustive_table,
    run_branch_and_bound,
)
from polars_disc._search.criteria import InformationGain
from polars_disc._stats.entropy import sum_over_classes
from polars_disc._stats.hypothesis_tests import (
    compute_2x2_g_statistic,
    compute_maximally_selected_p_value,
)
from polars_disc._utils.arrays import (
    MIN_DENOMINATOR,
    RELATIVE_TOLERANCE,
    AnyArray,
    BoolArray,
    FloatArray,
    IndexArray,
)

_MIN_SIGNIFICANT_G = 4.0
"""The p-value is an approximation for large z = √G, so a significant tail must have z > 2."""
_STRONGEST = 0
"""The index of the criterion "strongest", if it is enabled."""


class TailConstraints(NamedTuple):
    """Which tails qualify, and which of those are kept. `DMIAT` documents the options.

    The criteria are numbered in this order: strongest, entropy, and `min_lifts`, leaving out those
    that are disabled.
    """

    min_support: float
    is_class_support: bool
    """Whether only the tail's rows of the class count toward its support."""
    min_lifts: tuple[float, ...]
    """In descending order."""
    max_entropy: float | None
    alpha: float | None
    strongest: bool
    per_class: bool

    @property
    def criterion_count(self) -> int:
        return int(self.strongest) + int(self.max_entropy is not None) + len(self.min_lifts)


class SelectedTails(NamedTuple):
    """The tails that become rules, ordered by segment, side, criterion and descending G."""

    segment_ids: IndexArray
    sides: IndexArray
    criterion_indices: IndexArray
    class_codes: IndexArray
    left_max_values: AnyArray
    """The largest value on the low side of the cut."""
    p_values: FloatArray


class _TailBounds(NamedTuple):
    """Bounds on the tails that end in each of n nodes, or the exact values for n thresholds."""

    inner_counts: FloatArray
    """Of shape (2, class_count, n), as are `outer_counts` and `lifts`."""
    outer_counts: FloatArray
    weights: FloatArray
    """The weight of the outer tail, of shape (2, n)."""
    lifts: FloatArray
    """The lift of the optimistic tail, or 0 if the outer tail has too little support."""
    is_exact: bool
    """Whether these are thresholds, whose inner and outer tails are the same."""


class _QualifyingTails(NamedTuple):
    """The combinations of side, class and threshold (or node) that meet any criterion."""

    state_indices: IndexArray
    threshold_indices: IndexArray
    """Index along the last axis of `_TailBounds`."""
    meets_criterion: BoolArray
    """Of shape (criterion_count, tail_count)."""
    g_statistics: FloatArray
    weights: FloatArray


class TailSearch:
    """The search of one chunk from `iter_chunks`.

    Where a method takes `segment_ids`, that is one id for each threshold, or one id for all.
    """

    def __init__(self, counts: ValueCounts, constraints: TailConstraints) -> None:
        self._counts = counts
        self._constraints = constraints

        # Per class and segment, or per segment.
        totals = counts.class_totals
        total_weights = sum_over_classes(totals)
        self._inverse_priors = total_weights / np.where(totals > 0, totals, np.inf)
        self._min_support_weights = np.maximum(
            constraints.min_support * (1 - RELATIVE_TOLERANCE) * total_weights, MIN_DENOMINATOR
        )
        self._present_class_counts = sum_over_classes(totals > 0)
        self._effective_totals = self._to_effective_counts(totals, np.arange(counts.segment_count))
        self._effective_row_counts = sum_over_classes(self._effective_totals)
        self._g_tolerances = RELATIVE_TOLERANCE * self._effective_row_counts

        # The best tail so far, by criterion and state. A weight of 0 means that there is none.
        # The index of a state is `(2 * segment_id + side) * class_count + class_code`.
        shape = (constraints.criterion_count, 2 * totals.size)
        self._best_weights = np.zeros(shape)
        self._best_g_statistics = np.full(shape, -np.inf)
        self._best_thresholds = np.zeros(shape, counts.values.dtype)

        self.max_lifts = np.zeros(counts.segment_count)
        """The highest lift of any tail with enough support, for the note on a segment without
        rules. In such a segment, it is exact after `floor_to_hundredths`."""

    def run(self) -> SelectedTails:
        """Search the chunk, and return the tails that become rules."""
        counts = self._counts
        if not fits_exhaustive_table(counts):
            run_branch_and_bound(
                counts, counts.starts, counts.stops, self._score_thresholds, self._is_promising
            )
        elif counts.segment_count == 1:
            values, table = counts.table()
            self._update_best_tails(np.zeros(1, np.intp), values, table[:, 1:])
        else:
            unique_values, table = counts.get_cumulative_class_counts()
            segment_ids = unique_values.parent_indices
            # Skip the column of zeros with which each segment's part of the table starts.
            low_counts = table.take(np.arange(1, len(segment_ids) + 1) + segment_ids, axis=1)
            self._update_best_tails(segment_ids, unique_values.values, low_counts)
        return self._select_tails()

    def _score_thresholds(
        self, interval_ids: IndexArray, thresholds: AnyArray, value_indices: IndexArray
    ) -> None:
        low_counts = self._counts.sum_range(self._counts.starts, value_indices)
        self._update_best_tails(np.zeros(1, np.intp), thresholds, low_counts)

    def _update_best_tails(
        self, segment_ids: IndexArray, thresholds: AnyArray, low_counts: FloatArray
    ) -> None:
        """Score both tails of each threshold, given the class counts at or below it."""
        exact_values = self._measure_thresholds(segment_ids, low_counts)
        lifts = exact_values.lifts.max(axis=(0, 1))
        np.maximum.at(self.max_lifts, segment_ids, lifts if len(segment_ids) > 1 else lifts.max())

        tails = self._find_qualifying_tails(segment_ids, exact_values)
        if not len(tails.state_indices):
            return
        if self._constraints.strongest:
            self._restrict_to_strongest(tails)

        # Under every criterion, the widest tail that meets it wins.
        criterion_indices, tail_indices = tails.meets_criterion.nonzero()
        state_count = self._best_weights.shape[1]
        flat_indices = criterion_indices * state_count + tails.state_indices[tail_indices]
        weights = tails.weights[tail_indices]
        np.maximum.at(self._best_weights.reshape(-1), flat_indices, weights)
        is_widest = weights == self._best_weights.take(flat_indices)
        flat_indices = flat_indices[is_widest]
        tail_indices = tail_indices[is_widest]
        self._best_g_statistics.put(flat_indices, tails.g_statistics[tail_indices])
        self._best_thresholds.put(flat_indices, thresholds[tails.threshold_indices[tail_indices]])

    def _restrict_to_strongest(self, tails: _QualifyingTails) -> None:
        """Let only the tails that tie for their state's largest G meet the criterion "strongest".

        This changes `tails` in place, and discards each stored tail that no longer ties.
        """
        stored_g = self._best_g_statistics[_STRONGEST]
        required_g = stored_g.copy()
        np.maximum.at(required_g, tails.state_indices, tails.g_statistics)
        required_g -= self._g_tolerances.repeat(2 * self._counts.class_count)
        tails.meets_criterion[_STRONGEST] &= tails.g_statistics >= required_g[tails.state_indices]
        self._best_weights[_STRONGEST, stored_g < required_g] = 0

    def _is_promising(self, nodes: SearchNodes) -> BoolArray:
        """Return whether each node could hold a tail that changes the rules or the note."""
        segment_ids = np.zeros(1, np.intp)
        bounds = self._bound_nodes(segment_ids, nodes)
        tails = self._find_qualifying_tails(segment_ids, bounds)

        could_win = tails.weights > self._best_weights[:, tails.state_indices]
        if self._constraints.strongest:
            best_g = self._best_g_statistics[_STRONGEST]
            if not self._constraints.per_class:
                # Only the class with the largest G on each side is kept in the end.
                best_g = best_g.reshape(2, -1).max(axis=1).repeat(self._counts.class_count)
            required_g = best_g[tails.state_indices] - self._g_tolerances
            could_win[_STRONGEST] = tails.g_statistics >= required_g
        could_win &= tails.meets_criterion

        is_promising = self._could_change_note(bounds)
        is_promising[tails.threshold_indices[could_win.any(axis=0)]] = True
        return is_promising

    def _could_change_note(self, bounds: _TailBounds) -> BoolArray:
        """Return whether each node could change the note that is given if no tail qualifies.

        The note shows `max_lifts` to two decimals, and says whether it reaches `min_lift`.
        """
        min_lifts = self._constraints.min_lifts
        if not min_lifts or self._best_weights.any():
            return np.zeros(bounds.lifts.shape[-1], dtype=bool)
        lifts = bounds.lifts.max(axis=(0, 1))
        required_lift = min_lifts[-1] * (1 - RELATIVE_TOLERANCE)
        could_change = floor_to_hundredths(lifts) > floor_to_hundredths(self.max_lifts)
        could_change |= (lifts >= required_lift) & (self.max_lifts < required_lift)
        return could_change

    def _measure_thresholds(self, segment_ids: IndexArray, low_counts: FloatArray) -> _TailBounds:
        tail_counts = np.empty((2, *low_counts.shape))
        tail_counts[0] = low_counts
        totals = self._counts.class_totals
        np.subtract(totals.take(segment_ids, axis=1), low_counts, out=tail_counts[1])
        weights = sum_over_classes(tail_counts)
        # The whole segment is not a tail, so a threshold with no rows above it gets no support.
        support_weights = weights * (weights[1] > 0)
        lifts = self._compute_lifts(
            segment_ids, tail_counts, weights[:, np.newaxis], support_weights
        )
        return _TailBounds(tail_counts, tail_counts, weights, lifts, is_exact=True)

    def _bound_nodes(self, segment_ids: IndexArray, nodes: SearchNodes) -> _TailBounds:
        counts = self._counts
        lower_counts = counts.sum_range(counts.starts, nodes.start_indices)
        upper_counts = counts.sum_range(counts.starts, nodes.stop_indices)
        inner_counts = np.array((lower_counts, counts.class_totals - upper_counts))
        outer_counts = np.array((upper_counts, counts.class_totals - lower_counts))
        outer_weights = sum_over_classes(outer_counts)
        inner_weights = sum_over_classes(inner_counts)
        optimistic_weights = inner_weights[:, np.newaxis] - inner_counts + outer_counts
        lifts = self._compute_lifts(segment_ids, outer_counts, optimistic_weights, outer_weights)
        return _TailBounds(inner_counts, outer_counts, outer_weights, lifts, is_exact=False)

    def _compute_lifts(
        self,
        segment_ids: IndexArray,
        hits: FloatArray,
        tail_weights: FloatArray,
        support_weights: FloatArray,
    ) -> FloatArray:
        """Compute the lift of each class in each tail, or 0 if the tail has too little support."""
        min_weights = self._min_support_weights[segment_ids]
        lifts: FloatArray = hits / np.maximum(tail_weights, MIN_DENOMINATOR)
        lifts *= self._inverse_priors.take(segment_ids, axis=1)
        lifts *= (support_weights >= min_weights)[:, np.newaxis]
        if self._constraints.is_class_support:
            lifts *= hits >= min_weights
        return lifts

    def _find_qualifying_tails(
        self, segment_ids: IndexArray, bounds: _TailBounds
    ) -> _QualifyingTails:
        """Find the tails that qualify or, given nodes, that could qualify.

        The cheap tests run on all tails first, so that G is computed only for those that pass.
        """
        meets_any, criterion_masks = self._test_criteria(bounds)
        flat_indices = meets_any.reshape(-1).nonzero()[0]
        class_count = self._counts.class_count
        state_indices, threshold_indices = np.divmod(flat_indices, bounds.lifts.shape[-1])
        sides, class_codes = np.divmod(state_indices, class_count)
        weights = bounds.weights[sides, threshold_indices]

        # Count the effective rows of each optimistic tail: those of its class, and all of them.
        hits = self._to_effective_counts(bounds.outer_counts, segment_ids).take(flat_indices)
        if bounds.is_exact and self._counts.weight_units is None:
            row_counts = weights
        else:
            inner_counts = self._to_effective_counts(bounds.inner_counts, segment_ids)
            row_counts = sum_over_classes(inner_counts)[sides, threshold_indices]
            row_counts -= inner_counts.take(flat_indices)
            row_counts += hits

        segment_ids = segment_ids.take(threshold_indices, mode="clip")  # Repeats a single id.
        state_indices += 2 * class_count * segment_ids
        g_statistics = self._compute_g_statistics(hits, row_counts, class_codes, segment_ids)
        significant = self._select_significant(g_statistics, segment_ids)
        flat_indices = flat_indices[significant]
        return _QualifyingTails(
            state_indices[significant],
            threshold_indices[significant],
            np.array([mask.take(flat_indices) for mask in criterion_masks]),
            g_statistics[significant],
            weights[significant],
        )

    def _test_criteria(self, bounds: _TailBounds) -> tuple[BoolArray, list[BoolArray]]:
        """Return where the support and any criterion are met, and a mask for each criterion.

        The mask of a criterion is valid only where the first result is True.
        """
        constraints = self._constraints
        masks = []
        if constraints.max_entropy is not None:
            masks.append(_could_meet_entropy(bounds, constraints.max_entropy))
        for min_lift in constraints.min_lifts:
            masks.append(bounds.lifts >= min_lift * (1 - RELATIVE_TOLERANCE))
        # Every lift criterion implies the last one, which is the lowest.
        meets_any = (masks[0] | masks[-1]) & (bounds.lifts > 1 + RELATIVE_TOLERANCE)
        if constraints.strongest:
            masks.insert(_STRONGEST, meets_any)
        return meets_any, masks

    def _to_effective_counts(self, weights: FloatArray, segment_ids: IndexArray) -> FloatArray:
        """Convert class weights of shape (..., class_count, n) to the counts that a test uses."""
        weight_units = self._counts.weight_units
        if weight_units is None:
            return weights
        return weights / weight_units.per_effective_row.take(segment_ids, axis=1)

    def _compute_g_statistics(
        self,
        hits: FloatArray,
        row_counts: FloatArray,
        class_codes: IndexArray,
        segment_ids: IndexArray,
    ) -> FloatArray:
        """Compute G for tails with these effective counts."""
        class_totals = self._effective_totals[class_codes, segment_ids]
        totals = self._effective_row_counts[segment_ids]
        g_statistics = compute_2x2_g_statistic(hits, row_counts, class_totals, totals)
        if self._counts.weight_units is not None:
            # With over two classes, a lift may exceed 1 by the weights but not by these counts.
            g_statistics *= hits * totals > row_counts * class_totals
        return g_statistics

    def _select_significant(
        self, g_statistics: FloatArray, segment_ids: IndexArray
    ) -> IndexArray | slice:
        """Return an index of the tails that pass the test at `alpha`."""
        alpha = self._constraints.alpha
        if alpha is None:
            return slice(None)
        indices = (g_statistics > _MIN_SIGNIFICANT_G).nonzero()[0]
        p_values = self._compute_p_values(g_statistics[indices], segment_ids[indices])
        return indices[p_values < alpha]

    def _compute_p_values(self, g_statistics: FloatArray, segment_ids: IndexArray) -> FloatArray:
        return compute_maximally_selected_p_value(
            g_statistics,
            self._present_class_counts[segment_ids],
            self._effective_row_counts[segment_ids],
            self._constraints.min_support,
        )

    def _select_tails(self) -> SelectedTails:
        """Choose among the classes of each criterion, segment and side, and sort the result."""
        shape = (-1, self._counts.segment_count, 2, self._counts.class_count)
        has_tail = self._best_weights.reshape(shape) > 0
        criterion_indices, segment_ids, sides = has_tail.any(axis=-1).nonzero()
        # One row for each such combination that has a tail, and one column for each class.
        g_by_class = np.where(has_tail, self._best_g_statistics.reshape(shape), -np.inf)
        g_by_class = g_by_class[criterion_indices, segment_ids, sides]

        if self._constraints.per_class:
            row_indices, class_codes = (g_by_class > -np.inf).nonzero()
        else:
            # Keep the class with the largest G, the first one on ties.
            required_g = g_by_class.max(axis=1) - self._g_tolerances[segment_ids]
            row_indices = np.arange(len(g_by_class))
            class_codes = (g_by_class >= required_g[:, np.newaxis]).argmax(axis=1)
        criterion_indices = criterion_indices[row_indices]
        segment_ids = segment_ids[row_indices]
        sides = sides[row_indices]
        g_statistics = g_by_class[row_indices, class_codes]
        thresholds = self._best_thresholds.reshape(shape)

        tails = SelectedTails(
            segment_ids,
            sides,
            criterion_indices,
            class_codes,
            thresholds[criterion_indices, segment_ids, sides, class_codes],
            self._compute_p_values(g_statistics, segment_ids),
        )
        # G is rounded to multiples of the tolerance, so that tied classes stay in order.
        descending_g = np.rint(-g_statistics / self._g_tolerances[segment_ids])
        order = np.lexsort((descending_g, criterion_indices, sides, segment_ids))
        return SelectedTails._make(array[order] for array in tails)


def _could_meet_entropy(bounds: _TailBounds, max_entropy: float) -> BoolArray:
    """Return whether each class could be the majority of a tail with at most `max_entropy` bits."""
    inner_counts = bounds.inner_counts
    outer_counts = bounds.outer_counts
    inner_weights = sum_over_classes(inner_counts)
    if max_entropy == 0:
        return np.equal(inner_counts, inner_weights[:, np.newaxis])

    max_total_entropy = max_entropy * (1 + RELATIVE_TOLERANCE) * bounds.weights
    has_low_entropy = compute_entropy_bits(inner_counts) * inner_weights <= max_total_entropy
    if bounds.is_exact:
        class_codes = np.arange(outer_counts.shape[1])
        is_majority = outer_counts.argmax(axis=1)[:, np.newaxis] == class_codes[:, np.newaxis]
    else:
        is_majority = outer_counts >= inner_counts.max(axis=1, keepdims=True)
    could_meet: BoolArray = is_majority & has_low_entropy[:, np.newaxis]
    return could_meet


def compute_entropy_bits(class_counts: FloatArray) -> FloatArray:
    """Compute the class entropy in bits, from counts of shape (..., class_count, n)."""
    # Subtracting from 0.0 gives a pure tail the entropy 0.0, where negation would give -0.0.
    total_entropies = 0.0 - InformationGain().score_interval(class_counts)
    row_counts = np.maximum(sum_over_classes(class_counts), MIN_DENOMINATOR)
    entropies: FloatArray = total_entropies / (row_counts * np.log(2))
    return entropies


def compute_tail_metrics(
    tail_counts: FloatArray,
    totals: FloatArray,
    class_codes: IndexArray,
    p_values: FloatArray,
    *,
    is_class_support: bool,
) -> FloatArray:
    """Compute the `RULE_METRICS` of tails.

    Parameters
    ----------
    tail_counts, totals : ndarray of shape (class_count, tail_count)
        The class weights of each tail, and of its whole segment.
    class_codes, p_values : ndarray of shape (tail_count,)
        The class and the p-value of each tail. The p-value becomes 1 if the lift is at most 1.
    is_class_support
        Whether only the tail's rows of the class count toward its support.

    Returns
    -------
    ndarray of shape (tail_count, len(RULE_METRICS))
        A tail without rows of its class has a lift of 0.
    """
    tail_indices = np.arange(len(class_codes))
    weights = sum_over_classes(tail_counts)
    hits = tail_counts[class_codes, tail_indices]

    # Weights may have any magnitude, so products are taken on an exactly rescaled copy.
    scales = round_down_to_power_of_two(sum_over_classes(totals))
    scaled_counts = tail_counts / scales
    scaled_weights = sum_over_classes(scaled_counts)
    scaled_hits = scaled_counts[class_codes, tail_indices]
    scaled_totals = totals / scales
    total_weights = sum_over_classes(scaled_totals)
    class_totals = scaled_totals[class_codes, tail_indices]

    support_weights = scaled_hits if is_class_support else scaled_weights
    supports = support_weights / np.maximum(total_weights, MIN_DENOMINATOR)
    lifts = scaled_hits * total_weights / np.maximum(scaled_weights * class_totals, MIN_DENOMINATOR)
    entropies = compute_entropy_bits(scaled_counts)
    p_values = np.where(lifts > 1, p_values, 1.0)
    return np.array((weights, hits, supports, lifts, entropies, p_values)).T


def compute_tail_p_values(
    tail_counts: FloatArray, totals: FloatArray, class_codes: IndexArray, min_support: float
) -> FloatArray:
    """Compute the p-values that a search would give these tails, which need not qualify.

    `tail_counts` and `totals` are effective counts of shape (class_count, tail_count).
    """
    tail_indices = np.arange(len(class_codes))
    hits = tail_counts[class_codes, tail_indices]
    tail_row_counts = sum_over_classes(tail_counts)
    class_totals = totals[class_codes, tail_indices]
    row_counts = sum_over_classes(totals)
    g_statistics = compute_2x2_g_statistic(hits, tail_row_counts, class_totals, row_counts)
    # The test is one-sided: only a lift above 1 is evidence.
    g_statistics *= hits * row_counts > tail_row_counts * class_totals
    present_class_counts = sum_over_classes(totals > 0)
    return compute_maximally_selected_p_value(
        g_statistics, present_class_counts, row_counts, min_support
    )


def sum_extreme_values(counts: ValueCounts, segment_ids: IndexArray) -> FloatArray:
    """Return the class weights at these segments' minima, followed by those at their maxima.

    These are the narrowest possible tails, of shape (class_count, 2 * len(segment_ids)).
    """
    minima, maxima = counts.get_min_max().take(segment_ids, axis=1)
    starts = counts.starts.take(segment_ids, axis=1)
    stops = counts.stops.take(segment_ids, axis=1)
    has_values = stops > starts
    has_minimum = has_values & (counts.values.take(starts, mode="clip") == minima)
    has_maximum = has_values & (counts.values.take(stops - 1, mode="clip") == maxima)
    low_weights = counts.sum_range(starts, starts + has_minimum, segment_ids)
    high_weights = counts.sum_range(stops - has_maximum, stops, segment_ids)
    return np.hstack((low_weights, high_weights))


def floor_to_hundredths(lifts: FloatArray) -> FloatArray:
    """Return 100 times each lift, rounded down so that none appears to reach `min_lift`."""
    return np.floor(lifts * (100 * (1 + RELATIVE_TOLERANCE)))
