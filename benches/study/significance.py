"""Paired significance tests, in which each data set is one observation."""

import numpy as np
from scipy.stats import wilcoxon


def compute_wilcoxon_p_value(differences):
    """Compute the two-sided p-value of the signed-rank test, ignoring zero differences."""
    # Rounding keeps floating-point error in the means from breaking ties.
    rounded = np.round(np.asarray(differences), 9)
    nonzero_differences = rounded[rounded != 0]
    if len(nonzero_differences) == 0:
        return 1.0
    return float(wilcoxon(nonzero_differences).pvalue)


def apply_holm_correction(p_values):
    """Adjust p-values for multiple testing by Holm's step-down method."""
    order = np.argsort(p_values)
    multipliers = np.arange(len(order), 0, -1)
    adjusted = np.maximum.accumulate(np.asarray(p_values)[order] * multipliers)
    return np.minimum(adjusted, 1)[np.argsort(order)]
