"""Tests of whether two samples, counted in the same bins, differ in each bin.

Counts are effective row counts. A p-value is NaN where the counts allow no test.
"""

import numpy as np
from scipy.special import chdtrc, stdtr

from polars_disc._stats.hypothesis_tests import compute_g_statistic
from polars_disc._utils.arrays import RELATIVE_TOLERANCE, FloatArray

# A few rows of a skewed target underestimate its variance. So each bin's variance is shrunk toward
# the pooled variance of all bins, which gets the weight of this many degrees of freedom.
_PRIOR_DEGREES_OF_FREEDOM = 10


def compute_class_rate_p_values(class_counts: FloatArray) -> FloatArray:
    """Test whether each class has the same rate in both samples, within each bin.

    Parameters
    ----------
    class_counts : ndarray of shape (2, bin_count, class_count)
        Counts of the two samples.

    Returns
    -------
    ndarray of shape (bin_count, test_count)
        P-value of each class against the others. Two classes make only one test.
    """
    other_counts = class_counts.sum(axis=2, keepdims=True) - class_counts
    tables = np.array([class_counts, other_counts])
    if class_counts.shape[2] == 2:
        tables = tables[..., 1:]
    return _compute_2x2_p_values(tables)


def compute_bin_fraction_p_values(counts: FloatArray) -> FloatArray:
    """Test whether each bin holds the same fraction of both samples.

    `counts` has shape (2, bin_count), and the result has shape (bin_count,).
    """
    other_counts = counts.sum(axis=1, keepdims=True) - counts
    return _compute_2x2_p_values(np.array([counts, other_counts]))


def compute_mean_p_values(
    counts: FloatArray, means: FloatArray, standard_deviations: FloatArray
) -> FloatArray:
    """Test whether each bin has the same mean in both samples, by a two-sided t-test.

    Parameters
    ----------
    counts, means : ndarray of shape (2, bin_count)
        Counts and means of the two samples. The mean of an empty bin is NaN.
    standard_deviations : ndarray of shape (bin_count,)
        Population standard deviations of the second sample, and 0 in an empty bin. The first
        sample is assumed to have the same.

    Returns
    -------
    ndarray of shape (bin_count,)
        P-value of each bin.
    """
    first_counts, second_counts = counts
    first_means, second_means = means
    # Squares of the unscaled values could overflow.
    scale = standard_deviations.max() or 1.0
    sums_of_squares = (standard_deviations / scale) ** 2 * second_counts
    bin_degrees = (second_counts - 1).clip(min=0)
    prior_degrees = min(_PRIOR_DEGREES_OF_FREEDOM, bin_degrees.sum())
    degrees_of_freedom = bin_degrees + prior_degrees

    # Divisions by zero give NaN for empty bins, and infinite t for constants that differ.
    with np.errstate(all="ignore"):
        pooled_variance = sums_of_squares.sum() / bin_degrees.sum()
        variances = (sums_of_squares + prior_degrees * pooled_variance) / degrees_of_freedom
        standard_errors = scale * np.sqrt(variances * (1 / first_counts + 1 / second_counts))
        is_rounding_error = np.isclose(second_means, first_means, rtol=RELATIVE_TOLERANCE, atol=0)
        differences = np.where(is_rounding_error, 0, abs(second_means - first_means))
        p_values: FloatArray = 2 * stdtr(degrees_of_freedom, -differences / standard_errors)
    return p_values


def _compute_2x2_p_values(observed: FloatArray) -> FloatArray:
    """Apply the G-test with Yates's continuity correction to tables of shape (2, 2, ...)."""
    totals = observed.sum(axis=(0, 1))
    margin_products = observed.sum(axis=0) * observed.sum(axis=1, keepdims=True)
    expected = margin_products / np.where(totals > 0, totals, 1)
    corrected = observed + (expected - observed).clip(-0.5, 0.5)
    g_statistics = compute_g_statistic(corrected, expected, axis=(0, 1)).clip(min=0)
    is_testable = (expected > 0).all(axis=(0, 1))
    return np.where(is_testable, chdtrc(1, g_statistics), np.nan)
