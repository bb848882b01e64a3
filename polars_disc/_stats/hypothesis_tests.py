"""Test statistics, p-values and critical values. The array arguments of a function broadcast."""

import math
from typing import Any

import numpy as np
lazy from scipy.special import chdtrc, chdtri, fdtrc

from polars_disc._stats.entropy import compute_relative_entropy_terms, sum_over_classes
from polars_disc._utils.arrays import MIN_DENOMINATOR, RELATIVE_TOLERANCE, AnyArray, FloatArray


def compute_g_statistic(observed: FloatArray, expected: FloatArray, axis: Any = -2) -> FloatArray:
    """Return the likelihood-ratio statistic G = 2 Σ observed · ln(observed / expected).

    The sum is over `axis`, an integer or a tuple, which by default is that of the classes.
    """
    statistics: FloatArray = 2 * compute_relative_entropy_terms(observed, expected).sum(axis=axis)
    return statistics


def compute_2x2_g_statistic(
    hits: FloatArray, subset_sizes: FloatArray, class_totals: FloatArray, totals: FloatArray
) -> FloatArray:
    """Return G for the 2 × 2 table of a subset against the rest, and one class against the others.

    `hits` are the subset's rows of the class.
    """
    statistics = _compute_binomial_log_likelihood(hits, subset_sizes)
    statistics = statistics - _compute_binomial_log_likelihood(class_totals, totals)
    statistics += _compute_binomial_log_likelihood(
        np.maximum(class_totals - hits, 0), np.maximum(totals - subset_sizes, 0)
    )
    statistics *= 2
    return statistics


def _compute_binomial_log_likelihood(hits: FloatArray, row_counts: FloatArray) -> FloatArray:
    """Return the log-likelihood of `hits` among `row_counts` rows, at the observed rate."""
    hit_terms = compute_relative_entropy_terms(hits, row_counts)
    return hit_terms + compute_relative_entropy_terms(np.maximum(row_counts - hits, 0), row_counts)


def compute_chi2_statistic(observed: FloatArray, expected: FloatArray) -> FloatArray:
    """Return Pearson's χ² of counts of shape (..., class_count, n), summed over the classes."""
    return sum_over_classes((observed - expected) ** 2 / np.maximum(expected, MIN_DENOMINATOR))


def compute_residual_variance(
    total_sum_of_squares: FloatArray,
    explained_sum_of_squares: FloatArray,
    residual_degrees_of_freedom: FloatArray,
) -> FloatArray:
    """Return the residual mean square of an analysis of variance, bounded away from 0."""
    residual_sum_of_squares = np.maximum(
        total_sum_of_squares - explained_sum_of_squares, RELATIVE_TOLERANCE * total_sum_of_squares
    )
    variances: FloatArray = residual_sum_of_squares / np.maximum(
        residual_degrees_of_freedom, RELATIVE_TOLERANCE
    )
    return variances


def compute_chi2_p_value(statistics: FloatArray, degrees_of_freedom: AnyArray) -> FloatArray:
    """Return the p-value of a χ² statistic, or 1 if it has no degrees of freedom."""
    is_testable = degrees_of_freedom > 0
    p_values = chdtrc(np.where(is_testable, degrees_of_freedom, 1.0), np.maximum(statistics, 0))
    return np.where(is_testable, p_values, 1.0)


def compute_f_test_p_value(
    scaled_sum_of_squares: FloatArray,
    degrees_of_freedom: AnyArray,
    residual_degrees_of_freedom: FloatArray,
) -> FloatArray:
    """Return the p-value of an F test, or 1 if it has no degrees of freedom.

    `scaled_sum_of_squares` is the tested sum of squares divided by the residual variance.
    """
    is_testable = degrees_of_freedom > 0
    degrees_of_freedom = np.where(is_testable, degrees_of_freedom, 1.0)
    f_statistics = np.maximum(scaled_sum_of_squares, 0) / degrees_of_freedom
    p_values = fdtrc(degrees_of_freedom, np.maximum(residual_degrees_of_freedom, 1), f_statistics)
    return np.where(is_testable, p_values, 1.0)


def compute_maximally_selected_p_value(
    g_statistics: FloatArray,
    tested_class_counts: AnyArray,
    row_counts: FloatArray,
    min_share: float,
) -> FloatArray:
    """Return the p-value of the largest 2 × 2 G statistic over all cuts of a column.

    This is Miller and Siegmund's approximation for a maximally selected χ² statistic, multiplied
    by the number of classes as a Bonferroni correction.

    Parameters
    ----------
    g_statistics
        G of the best cut.
    tested_class_counts
        Number of classes that were tested against the others.
    row_counts
        Number of rows in the column.
    min_share
        Minimum fraction of the rows on each side of the cuts that were searched.
    """
    share = np.maximum(min(min_share, 0.5), 1 / np.maximum(row_counts, 2))
    log_odds_range = 2 * np.log((1 - share) / share)
    # At z = 1 the approximation exceeds 1. For a smaller z it is invalid, and turns negative.
    z = np.sqrt(np.maximum(g_statistics, 1))
    with np.errstate(under="ignore"):  # The p-value of a large G rounds to 0.
        density = np.exp(z * z / -2) / math.sqrt(2 * math.pi)
        p_values: FloatArray = np.minimum(
            tested_class_counts * density * ((z - 1 / z) * log_odds_range + 4 / z), 1
        )
    return p_values


def compute_chi2_critical_value(alpha: float, degrees_of_freedom: int) -> float:
    """Return the upper `alpha` quantile of χ², or infinity for 0 degrees of freedom."""
    if degrees_of_freedom == 0:
        return math.inf
    return float(chdtri(degrees_of_freedom, alpha))


def compute_chi2_critical_values(alpha: float, degrees_of_freedom: AnyArray) -> FloatArray:
    """Return the finite upper `alpha` quantile of χ² for each positive integer in an array."""
    # The quantile function is slow, so evaluate it once for each possible integer.
    table = chdtri(np.arange(1.0, degrees_of_freedom.max() + 1), max(alpha, MIN_DENOMINATOR))
    return np.asarray(table[degrees_of_freedom - 1], np.float64)
