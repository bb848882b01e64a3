"""ur-CAIM: a variant of CAIM for imbalanced classes."""

from dataclasses import dataclass
from typing import override

import numpy as np

from polars_disc._search.criteria import CaimCriterion, SplitCriterion, compute_term_upper_bounds
from polars_disc._stats.entropy import compute_relative_entropy_terms, sum_over_classes
from polars_disc._utils.arrays import MIN_DENOMINATOR, RELATIVE_TOLERANCE, FloatArray, IndexArray
from polars_disc.methods._greedy import GreedyMethod
from polars_disc.methods.base import DEFAULT_MAX_BINS

_SCORE_TOLERANCE = RELATIVE_TOLERANCE / 100
"""An absolute tolerance. The score is dimensionless and below 1, so its error has a fixed scale."""
_MIN_JOINT_ENTROPY = MIN_DENOMINATOR**0.25
"""The score is divided by the joint entropy twice, which must not overflow."""


@dataclass(frozen=True, kw_only=True)
class URCAIM(GreedyMethod):
    """Add cuts greedily by CAIM's score, multiplied by terms that give weight to rare classes.

    Parameters
    ----------
    max_bins
        Maximum number of bins. With None, noise with many classes gets a bin for every few rows.

    Raises
    ------
    OptionError
        If `max_bins` is not a positive integer or None.

    Notes
    -----
    The score [1]_ is A · (I / J) · (E / J), where

    - A is the CAIM score divided by the row count;
    - I is the mutual information of bins and classes, with each class's terms weighted by 1 minus
      its proportion;
    - J is the joint entropy of bins and classes;
    - E is the entropy of the bins.

    Each round adds the cut that gives the highest score, while the score rises.

    References
    ----------
    .. [1] Cano, Nguyen, Ventura and Cios (2016), "ur-CAIM: improved CAIM discretization for
       unbalanced and balanced data".

    Examples
    --------
    >>> frame = pl.DataFrame({"x": range(10), "y": ["common"] * 8 + ["rare"] * 2})
    >>> disc.fit(frame, "y", methods=disc.URCAIM()).cuts("x")
    [7]
    """

    name = "ur_caim"
    _is_additive = False

    max_bins: int | None = DEFAULT_MAX_BINS

    @override
    def _make_criterion(self, class_totals: FloatArray) -> SplitCriterion:
        # Each segment starts as one interval.
        return _UrCaimCriterion(class_totals, class_totals, np.arange(class_totals.shape[1]))

    @override
    def _compute_score(self, criterion_total: float, bin_count: int) -> float:
        return criterion_total

    @override
    def _get_min_bin_count(self, class_count: int) -> int:
        return 1

    @override
    def _accepts_score(
        self, new_score: float, current_score: float, row_count: float, class_count: int
    ) -> bool:
        reduced_score = new_score - _SCORE_TOLERANCE
        return super()._accepts_score(reduced_score, current_score, row_count, class_count)


class _UrCaimCriterion(SplitCriterion):
    """The score of a segment's whole binning after one of its intervals is split.

    The score is a function of four *components*, which are sums over the intervals: the CAIM terms,
    and I, J and E times the row count. Arrays of components have the shape (4, n).
    """

    def __init__(
        self, class_totals: FloatArray, interval_counts: FloatArray, segment_ids: IndexArray
    ) -> None:
        self._class_totals = class_totals
        self._row_counts = sum_over_classes(class_totals)
        self._class_weights = 1 - class_totals / self._row_counts
        segment_count = len(self._row_counts)
        self._bin_counts = np.bincount(segment_ids, minlength=segment_count).clip(min=1)

        self._components = np.zeros((4, segment_count))
        interval_components = self.gather_segments(segment_ids)._compute_components(interval_counts)
        np.add.at(self._components.T, segment_ids, interval_components.T)
        # Mutual information is relative to the class proportions, whose term no split changes.
        prior_terms = compute_relative_entropy_terms(class_totals, self._row_counts)
        self._components[1] -= sum_over_classes(self._class_weights * prior_terms)

    @override
    def with_intervals(
        self, interval_counts: FloatArray, segment_ids: IndexArray
    ) -> SplitCriterion:
        return _UrCaimCriterion(self._class_totals, interval_counts, segment_ids)

    @override
    def score_interval(self, totals: FloatArray) -> FloatArray:
        scores = self._combine_components(self._components, self._bin_counts)
        return np.full(totals.shape[1], scores)

    @override
    def score_split(self, left_counts: FloatArray, totals: FloatArray) -> FloatArray:
        right_counts = totals - left_counts
        components = self._compute_components(left_counts)
        components += self._compute_components(right_counts)
        components += self._sum_other_intervals(totals)
        bin_counts = self._bin_counts + (sum_over_classes(right_counts) > 0)
        return self._combine_components(components, bin_counts)

    @override
    def compute_upper_bound(
        self, lower_counts: FloatArray, upper_counts: FloatArray, totals: FloatArray
    ) -> FloatArray:
        # Bound each component separately: J from below, and the others from above.
        max_caim = CaimCriterion().compute_upper_bound(lower_counts, upper_counts, totals)
        information_bounds = compute_term_upper_bounds(
            compute_relative_entropy_terms, lower_counts, upper_counts, totals
        )
        max_information = sum_over_classes(self._class_weights * information_bounds)

        # Entropy is concave: smallest at an end of the node, and largest at the most even split.
        min_joint_entropy = sum_over_classes(
            np.minimum(
                self._compute_split_entropy(lower_counts, totals),
                self._compute_split_entropy(upper_counts, totals),
            )
        )
        row_counts = sum_over_classes(totals)
        balanced_left_rows = np.clip(
            row_counts / 2, sum_over_classes(lower_counts), sum_over_classes(upper_counts)
        )
        max_bin_entropy = self._compute_split_entropy(
            balanced_left_rows, np.maximum(row_counts, balanced_left_rows)
        )

        components = np.array((max_caim, max_information, min_joint_entropy, max_bin_entropy))
        components += self._sum_other_intervals(totals)
        return self._combine_components(components.clip(min=0), self._bin_counts + 1)

    @override
    def compute_tolerance(self, totals: FloatArray) -> FloatArray:
        return np.full(totals.shape[1], _SCORE_TOLERANCE)

    def _compute_components(self, counts: FloatArray) -> FloatArray:
        """Compute the contributions of intervals with these class counts."""
        row_counts = sum_over_classes(counts)
        caim = CaimCriterion().score_interval(counts)
        information_terms = compute_relative_entropy_terms(counts, row_counts)
        information = sum_over_classes(self._class_weights * information_terms)
        bin_entropy = -compute_relative_entropy_terms(row_counts, self._row_counts)
        joint_entropy = bin_entropy - sum_over_classes(information_terms)
        return np.array((caim, information, joint_entropy, bin_entropy))

    def _sum_other_intervals(self, totals: FloatArray) -> FloatArray:
        """Return the segment's components without those of the interval with these `totals`."""
        components: FloatArray = self._components - self._compute_components(totals)
        return components

    def _compute_split_entropy(self, left_counts: FloatArray, totals: FloatArray) -> FloatArray:
        """Compute the entropy terms of both sides of a split, times the segment's row count."""
        left_terms = compute_relative_entropy_terms(left_counts, self._row_counts)
        right_terms = compute_relative_entropy_terms(totals - left_counts, self._row_counts)
        return -left_terms - right_terms

    def _combine_components(self, components: FloatArray, bin_counts: IndexArray) -> FloatArray:
        caim, information, joint_entropy, bin_entropy = components
        joint_entropy = np.maximum(joint_entropy, _MIN_JOINT_ENTROPY)
        scores: FloatArray = caim / (bin_counts * self._row_counts)
        scores *= information / joint_entropy
        scores *= bin_entropy / joint_entropy
        return scores
