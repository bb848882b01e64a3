"""Test whether the target differs between levels, in a whole segment or within its bins.

The tests are Pearson's χ² for classes, and the F test for a continuous target. The G test is not
used, because it rejects far too often when there are many levels with few events.
"""

import numpy as np

from polars_disc._search.association import AssociationTest
from polars_disc._search.candidates import CandidateCuts
from polars_disc._search.level_statistics import LevelStatistics
from polars_disc._stats.entropy import sum_over_classes
from polars_disc._utils.arrays import (
    RELATIVE_TOLERANCE,
    AnyArray,
    FloatArray,
    IndexArray,
    sum_by_index,
)


def compute_level_p_values(levels: LevelStatistics, test: AssociationTest) -> FloatArray:
    """Compute each segment's p-value for the hypothesis that its levels do not differ.

    Rare classes and heavy tails make the statistic overdispersed, so the result is the larger of
    the p-values with and without a variance correction.
    """
    bin_sums = levels.to_bin_sums()
    variance_inflation = _compute_variance_inflation(levels, test)
    p_values = test.compute_homogeneity_p_value(*bin_sums)
    corrected_p_values = test.compute_homogeneity_p_value(*bin_sums, variance_inflation)
    return np.maximum(p_values, corrected_p_values)


class WithinBinTest:
    """Test whether the levels still differ within the bins of a partition.

    Parameters
    ----------
    levels
        The levels in the order that is partitioned.
    candidates
        The candidate edges in that order.
    edge_level_indices : ndarray of shape (edge_count,)
        The index of the first level above each edge.
    test
        The test of the same segments.
    """

    def __init__(
        self,
        levels: LevelStatistics,
        candidates: CandidateCuts,
        edge_level_indices: IndexArray,
        test: AssociationTest,
    ) -> None:
        self._candidates = candidates
        self._edge_level_indices = edge_level_indices
        self._test = test
        self._level_counts = np.bincount(levels.segment_ids)
        if levels.target_sums is None:
            square_terms = levels.class_counts**2 / sum_over_classes(levels.class_counts)
            # The extra column lets `reduceat` take the end of the last level as an index.
            self._square_terms = np.pad(square_terms, ((0, 0), (0, 1)))
        else:
            level_terms = test.compute_chi2_terms(*levels.to_bin_sums())
            self._explained_by_levels = sum_by_index(levels.segment_ids, level_terms)

    def compute_p_values(self, edge_paths: IndexArray) -> FloatArray:
        """Compute the p-value of each row of `edge_paths`, as `iter_best_partitions` yields it."""
        segment_ids = self._candidates.segment_ids[edge_paths[:, 0]]
        if self._candidates.target_sums is None:
            statistics = self._compute_chi2_statistics(edge_paths)
        else:
            statistics = self._compute_variance_ratios(edge_paths, segment_ids)
        level_counts = self._level_counts[segment_ids]
        bin_counts = (edge_paths[:, 1:] > edge_paths[:, :-1]).sum(axis=1)
        residual_degrees_of_freedom: AnyArray = self._test.row_counts[segment_ids] - level_counts
        return self._test.compute_p_value(
            statistics, level_counts - bin_counts, segment_ids, residual_degrees_of_freedom
        )

    def _compute_chi2_statistics(self, edge_paths: IndexArray) -> FloatArray:
        """Sum Pearson's χ² of each bin's table of levels by classes over the bins of each path.

        For a table of n rows, χ² = n · (Σ count² / (level total · class total) - 1).
        """
        class_counts = self._candidates.sum_along_paths(edge_paths).class_counts
        edge_pairs = np.column_stack((edge_paths[:, :-1].ravel(), edge_paths[:, 1:].ravel()))
        level_ranges = self._edge_level_indices[edge_pairs.ravel()]
        # Every second result of `reduceat` runs from one pair's stop to the next pair's start.
        square_sums = np.add.reduceat(self._square_terms, level_ranges, axis=1)[:, ::2]
        divisors = np.where(class_counts > 0, class_counts, np.inf)
        phi_squares = sum_over_classes(square_sums / divisors) - 1
        bin_statistics = phi_squares * sum_over_classes(class_counts)
        statistics: FloatArray = bin_statistics.reshape(len(edge_paths), -1).sum(axis=1)
        return statistics

    def _compute_variance_ratios(
        self, edge_paths: IndexArray, segment_ids: IndexArray
    ) -> FloatArray:
        """Divide the sum of squares that levels explain beyond bins by the residual variance."""
        bin_terms = self._test.compute_chi2_terms(*self._candidates.sum_along_paths(edge_paths))
        explained_by_bins = bin_terms.reshape(len(edge_paths), -1).sum(axis=1)
        explained_by_levels = self._explained_by_levels[segment_ids]
        variances = self._test.compute_residual_variance(
            explained_by_levels, self._level_counts[segment_ids], segment_ids
        )
        ratios: FloatArray = (explained_by_levels - explained_by_bins) / variances
        return ratios


def _compute_variance_inflation(levels: LevelStatistics, test: AssociationTest) -> FloatArray:
    """Compute the ratio of the statistic's variance to that of its χ² distribution.

    The excess variance is about the target's excess kurtosis times Σ 1 / row_count over levels.
    """
    row_counts = sum_over_classes(levels.class_counts)
    segment_ids = levels.segment_ids
    level_counts = np.bincount(segment_ids)
    class_counts = test.class_counts
    if levels.target_sums is None or levels.target_squares is None:
        class_totals = np.where(test.class_totals > 0, test.class_totals, np.inf)
        inverse_prior_sums = sum_over_classes(test.row_counts / class_totals)
        kurtoses = np.maximum(inverse_prior_sums - class_counts * (class_counts + 2) + 2, 0)
        inverse_count_sums = sum_by_index(segment_ids, 1 / row_counts)
        inverse_count_sums -= (level_counts * (level_counts + 2) - 2) / test.row_counts
        excess_variances = kurtoses * inverse_count_sums
    else:
        level_squares = np.maximum(levels.target_squares - levels.target_sums**2 / row_counts, 0)
        excess_variances = _estimate_excess_variance(
            level_squares, row_counts, segment_ids, test.row_counts - level_counts
        )
    chi2_variances = np.maximum(2 * (level_counts - 1) * (class_counts - 1), 1)
    variance_inflation: FloatArray = 1 + np.maximum(excess_variances, 0) / chi2_variances
    return variance_inflation


def _estimate_excess_variance(
    level_squares: FloatArray,
    row_counts: FloatArray,
    segment_ids: IndexArray,
    residual_degrees_of_freedom: FloatArray,
) -> FloatArray:
    """Estimate the excess variance from how much the levels' own sums of squares vary.

    For a normal target, a level's sum of squares over the pooled variance follows a χ²
    distribution, whose variance is twice its degrees of freedom. Kurtosis adds to that.
    """
    within_squares = sum_by_index(segment_ids, level_squares)
    pooled_variances = within_squares / np.maximum(residual_degrees_of_freedom, 1)
    pooled_variances = np.maximum(pooled_variances, RELATIVE_TOLERANCE**2)
    degrees_of_freedom = np.maximum(row_counts - 1, 0)
    deviations = level_squares / pooled_variances[segment_ids] - degrees_of_freedom
    return sum_by_index(segment_ids, (deviations**2 - 2 * degrees_of_freedom) / row_counts**2)
