"""Criteria that score a binary split of an interval, with upper bounds for branch and bound.

All count arrays hold weighted class counts, of shape (class_count, n):

- `totals`: all rows of the interval.
- `left_counts`: its rows at or below a threshold.
- `lower_counts`, `upper_counts`: `left_counts` at the start and at the end of a node, which is a
  range of thresholds. See `branch_and_bound`.

Scores have the shape (n,), and a higher score is better.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from typing import Self, override

import numpy as np

from polars_disc._stats.entropy import compute_relative_entropy_terms, sum_over_classes
from polars_disc._utils.arrays import (
    MIN_DENOMINATOR,
    RELATIVE_TOLERANCE,
    FloatArray,
    IndexArray,
)


class SplitCriterion(ABC):
    """A score that splitting an interval may raise.

    Every instance attribute must be an array whose last axis is the segments.
    """

    def gather_segments(self, segment_ids: IndexArray) -> Self:
        """Return the criterion for count arrays whose columns belong to `segment_ids`."""
        attributes = vars(self)
        if all(array.shape[-1] == 1 for array in attributes.values()):
            return self  # The attributes of a single segment broadcast.
        gathered = copy(self)
        for name, array in attributes.items():
            setattr(gathered, name, array.take(segment_ids, axis=-1))
        return gathered

    def with_intervals(
        self, interval_counts: FloatArray, segment_ids: IndexArray
    ) -> SplitCriterion:
        """Return the criterion for segments that are already divided into these intervals."""
        return self

    @abstractmethod
    def score_interval(self, totals: FloatArray) -> FloatArray:
        """Score intervals that are not split."""

    def score_split(self, left_counts: FloatArray, totals: FloatArray) -> FloatArray:
        """Score splits. A split with an empty right side has the score of the unsplit interval."""
        child_counts = np.empty((2, *left_counts.shape))
        child_counts[0] = left_counts
        np.subtract(totals, left_counts, out=child_counts[1])
        left_scores, right_scores = self.score_interval(child_counts)
        scores: FloatArray = left_scores + right_scores
        return scores

    @abstractmethod
    def compute_upper_bound(
        self, lower_counts: FloatArray, upper_counts: FloatArray, totals: FloatArray
    ) -> FloatArray:
        """Compute a score that no split inside each node exceeds."""

    def compute_tolerance(self, totals: FloatArray) -> FloatArray:
        """Compute the largest difference at which two scores in each interval are tied."""
        return RELATIVE_TOLERANCE * sum_over_classes(totals)


class AdditiveCriterion(SplitCriterion):
    """A criterion that is a sum of one convex term for each class."""

    @abstractmethod
    def compute_terms(self, counts: FloatArray, row_counts: FloatArray) -> FloatArray:
        """Compute the term of each class, which has `counts` of an interval's `row_counts`."""

    @override
    def score_interval(self, totals: FloatArray) -> FloatArray:
        row_counts = sum_over_classes(totals)[..., np.newaxis, :]
        return sum_over_classes(self.compute_terms(totals, row_counts))

    @override
    def compute_upper_bound(
        self, lower_counts: FloatArray, upper_counts: FloatArray, totals: FloatArray
    ) -> FloatArray:
        return sum_over_classes(
            compute_term_upper_bounds(self.compute_terms, lower_counts, upper_counts, totals)
        )


class InformationGain(AdditiveCriterion):
    """Minus the row count times the class entropy, in nats."""

    @override
    def compute_terms(self, counts: FloatArray, row_counts: FloatArray) -> FloatArray:
        return compute_relative_entropy_terms(counts, row_counts)


class GiniCriterion(AdditiveCriterion):
    """The row count times 1 minus the Gini impurity."""

    @override
    def compute_terms(self, counts: FloatArray, row_counts: FloatArray) -> FloatArray:
        return compute_gini_terms(counts, row_counts)


class ChiSquareCriterion(AdditiveCriterion):
    """A score whose sum over a segment's intervals is φ² + 1, where φ² is χ² per row."""

    def __init__(self, class_totals: FloatArray) -> None:
        self._divisors = np.where(class_totals > 0, class_totals, 1)

    @override
    def compute_terms(self, counts: FloatArray, row_counts: FloatArray) -> FloatArray:
        return compute_gini_terms(counts, row_counts) / self._divisors

    @override
    def compute_tolerance(self, totals: FloatArray) -> FloatArray:
        return RELATIVE_TOLERANCE * sum_over_classes(totals / self._divisors)


class CaimCriterion(SplitCriterion):
    """CAIM's term: the squared count of the majority class, divided by the row count."""

    @override
    def score_interval(self, totals: FloatArray) -> FloatArray:
        return compute_gini_terms(totals.max(axis=-2), sum_over_classes(totals))

    @override
    def compute_upper_bound(
        self, lower_counts: FloatArray, upper_counts: FloatArray, totals: FloatArray
    ) -> FloatArray:
        # If one class is the majority on both sides, what one term gains the other nearly loses.
        # Bounding their sum is much tighter than bounding each.
        same_majority_bounds = compute_term_upper_bounds(
            compute_gini_terms, lower_counts, upper_counts, totals
        ).max(axis=0)

        # Otherwise each side at best gets all of the node's rows of its majority class.
        node_counts = upper_counts - lower_counts
        left_bounds = compute_gini_terms(upper_counts, sum_over_classes(lower_counts) + node_counts)
        right_bounds = compute_gini_terms(
            totals - lower_counts, sum_over_classes(totals - upper_counts) + node_counts
        )
        # Running maxima give the best pair of different classes in linear time.
        different_majority_bounds = np.maximum(
            (np.maximum.accumulate(left_bounds[:-1]) + right_bounds[1:]).max(axis=0),
            (np.maximum.accumulate(right_bounds[:-1]) + left_bounds[1:]).max(axis=0),
        )
        bounds: FloatArray = np.maximum(same_majority_bounds, different_majority_bounds)
        return bounds


def compute_phi_squared(total_score: float) -> float:
    """Compute φ² from the sum of `ChiSquareCriterion` over a segment. Rounding error gives 0."""
    phi_squared = total_score - 1
    return phi_squared if phi_squared > RELATIVE_TOLERANCE else 0.0


def compute_gini_terms(counts: FloatArray, row_counts: FloatArray) -> FloatArray:
    """Compute `counts**2 / row_counts` elementwise, which is 0 where `counts` is 0."""
    terms = counts * counts
    terms /= np.maximum(row_counts, MIN_DENOMINATOR)
    return terms


def compute_term_upper_bounds(
    compute_terms: Callable[[FloatArray, FloatArray], FloatArray],
    lower_counts: FloatArray,
    upper_counts: FloatArray,
    totals: FloatArray,
) -> FloatArray:
    """Bound the sum of each class's left and right term over all splits inside a node.

    The sum is convex in how many of the node's rows go left. It is largest when the node's rows
    of the class all go to one side, and the node's other rows all go to the other side.

    Returns
    -------
    ndarray of shape (class_count, node_count)
    """
    node_counts = upper_counts - lower_counts
    other_class_counts = sum_over_classes(node_counts) - node_counts
    above_counts = totals - upper_counts
    rows_below = sum_over_classes(lower_counts)
    rows_above = sum_over_classes(above_counts)

    class_goes_left = compute_terms(upper_counts, rows_below + node_counts)
    class_goes_left += compute_terms(above_counts, rows_above + other_class_counts)
    class_goes_right = compute_terms(lower_counts, rows_below + other_class_counts)
    class_goes_right += compute_terms(above_counts + node_counts, rows_above + node_counts)
    bounds: FloatArray = np.maximum(class_goes_left, class_goes_right, out=class_goes_left)
    return bounds
