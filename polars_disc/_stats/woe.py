"""Weight of evidence (WoE) and information value (IV), for `Optimal` and for the bin tables."""

import numpy as np

from polars_disc._utils.arrays import FloatArray


def compute_woe_iv(counts: FloatArray, totals: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Compute the weight of evidence of each bin, and its term of the information value.

    A class that is absent from a bin gets a pseudo-count of half a row, or of half its expected
    count if that is less. The WoE is then finite and keeps its sign.

    Parameters
    ----------
    counts : ndarray of shape (2, ...)
        Row counts of the non-events and of the events in each bin.
    totals : ndarray of shape (2,) or the shape of `counts`
        Total row counts of the non-events and of the events, for all bins or for each bin.

    Returns
    -------
    woe, information_values : ndarray of shape `counts.shape[1:]`
        Both are 0 for an empty bin, and for every bin if a class has no rows at all.
    """
    totals = np.expand_dims(totals, tuple(range(totals.ndim, counts.ndim)))
    with np.errstate(divide="ignore", invalid="ignore"):
        fractions = counts / totals
        row_counts = counts[0] + counts[1]
        # Saved models derive their values from this formula, so its rounding must not change.
        pseudo_counts = np.minimum(row_counts * (totals / (totals[0] + totals[1])), 1) / 2
        smoothed_fractions = np.where(counts > 0, fractions, pseudo_counts / totals)
        is_defined = (row_counts > 0) & (totals[0] > 0) & (totals[1] > 0)
        woe = np.where(is_defined, np.log(smoothed_fractions[1] / smoothed_fractions[0]), 0.0)
        information_values = np.where(is_defined, (fractions[1] - fractions[0]) * woe, 0.0)
    return woe, information_values
