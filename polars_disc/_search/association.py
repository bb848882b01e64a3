"""Significance tests of the association between groups of rows and the target."""

import numpy as np

from polars_disc._counting.value_counts import TARGET_SQUARES, TARGET_SUM, ValueCounts
from polars_disc._stats.entropy import sum_over_classes
from polars_disc._stats.hypothesis_tests import (
    compute_chi2_critical_values,
    compute_chi2_p_value,
    compute_chi2_statistic,
    compute_f_test_p_value,
    compute_g_statistic,
    compute_residual_variance,
)
from polars_disc._utils.arrays import (
    MIN_DENOMINATOR,
    RELATIVE_TOLERANCE,
    AnyArray,
    FloatArray,
    IndexArray,
    sum_by_index,
)


class AssociationTest:
    """Tests groups of rows, such as bins or levels, against the totals of their segments.

    It uses the χ² or G test for classes, and the F test for a continuous target. The methods take
    the groups as three arrays:

    - `counts`, of shape (class_count, group_count): the weighted class counts.
    - `target_sums`, of shape (group_count,): the sums of a continuous target, or None.
    - `segment_ids`, of shape (group_count,).
    """

    def __init__(self, counts: ValueCounts) -> None:
        self.class_totals = counts.class_totals
        self.row_counts = sum_over_classes(counts.class_totals)
        self.class_counts = np.maximum((counts.class_totals > 0).sum(axis=0), 2)
        """How many classes have rows. A continuous target, with 1 degree of freedom, has 2."""
        self.total_sum_of_squares = None
        """A continuous target's sum of squares about its mean. None for classes."""
        if counts.cumulative_target_sums is not None:
            starts = counts.starts[0]
            stops = counts.stops[0]
            segment_ids = np.arange(counts.segment_count)
            sums = counts.sum_range(starts, stops, segment_ids, TARGET_SUM)
            squares = counts.sum_range(starts, stops, segment_ids, TARGET_SQUARES)
            self.means = sums / self.row_counts
            # The floor keeps the rounding error of a constant target from being significant.
            rounding_error = RELATIVE_TOLERANCE * squares / 100 + MIN_DENOMINATOR
            self.total_sum_of_squares = np.maximum(squares - sums * self.means, rounding_error)

    def compute_chi2_terms(
        self, counts: FloatArray, target_sums: FloatArray | None, segment_ids: IndexArray
    ) -> FloatArray:
        """Compute each group's term of Pearson's χ², or of the between-group sum of squares."""
        if target_sums is None:
            return compute_chi2_statistic(counts, self._compute_expected(counts, segment_ids))
        row_counts = sum_over_classes(counts)
        residuals = target_sums - row_counts * self.means[segment_ids]
        terms: FloatArray = residuals**2 / np.maximum(row_counts, MIN_DENOMINATOR)
        return terms

    def compute_g_terms(self, counts: FloatArray, segment_ids: IndexArray) -> FloatArray:
        """Compute each group's term of the likelihood-ratio statistic G."""
        return compute_g_statistic(counts, self._compute_expected(counts, segment_ids))

    def compute_residual_variance(
        self,
        explained_sum_of_squares: FloatArray,
        group_counts: IndexArray,
        segment_ids: IndexArray,
    ) -> FloatArray:
        """Compute a continuous target's variance within `group_counts` groups of each segment."""
        assert self.total_sum_of_squares is not None
        return compute_residual_variance(
            self.total_sum_of_squares[segment_ids],
            explained_sum_of_squares,
            self.row_counts[segment_ids] - group_counts,
        )

    def compute_p_value(
        self,
        statistics: FloatArray,
        degrees_of_freedom: AnyArray,
        segment_ids: IndexArray,
        residual_degrees_of_freedom: FloatArray,
    ) -> FloatArray:
        """Compute the p-value of Pearson's χ², or of a sum of squares over the residual variance.

        `degrees_of_freedom` counts the groups only; those of the classes are multiplied in here.
        """
        if self.total_sum_of_squares is None:
            class_degrees_of_freedom = self.class_counts[segment_ids] - 1
            return compute_chi2_p_value(statistics, degrees_of_freedom * class_degrees_of_freedom)
        return compute_f_test_p_value(statistics, degrees_of_freedom, residual_degrees_of_freedom)

    def compute_homogeneity_p_value(
        self,
        counts: FloatArray,
        target_sums: FloatArray | None,
        segment_ids: IndexArray,
        variance_inflation: FloatArray | float = 1.0,
    ) -> FloatArray:
        """Test, in each segment, whether the target has the same distribution in all groups.

        The statistic is assumed to have `variance_inflation` times its nominal variance. Dividing
        it and its degrees of freedom by that factor matches both its mean and its variance.
        """
        all_segment_ids = np.arange(len(self.row_counts))
        group_counts = np.bincount(segment_ids)
        terms = self.compute_chi2_terms(counts, target_sums, segment_ids)
        statistics = sum_by_index(segment_ids, terms)
        if target_sums is not None:
            statistics /= self.compute_residual_variance(statistics, group_counts, all_segment_ids)
        return self.compute_p_value(
            statistics / variance_inflation,
            (group_counts - 1) / variance_inflation,
            all_segment_ids,
            self.row_counts - group_counts,
        )

    def compute_cut_penalty(self, alpha: float) -> FloatArray:
        """Compute how much one more bin must add to G to be significant, in each segment."""
        return compute_chi2_critical_values(alpha, self.class_counts - 1)

    def _compute_expected(self, counts: FloatArray, segment_ids: IndexArray) -> FloatArray:
        """Compute the class counts that the groups would have under independence."""
        class_proportions = (self.class_totals / self.row_counts).take(segment_ids, axis=1)
        expected: FloatArray = sum_over_classes(counts) * class_proportions
        return expected
