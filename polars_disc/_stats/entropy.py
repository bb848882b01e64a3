"""Entropy terms of class counts."""

import numpy as np

from polars_disc._utils.arrays import MIN_DENOMINATOR, AnyArray, FloatArray


def sum_over_classes(counts: AnyArray) -> AnyArray:
    """Sum an array of shape (..., class_count, n) over its classes, to the shape (..., n)."""
    totals: AnyArray = np.add.reduce(counts, axis=-2)
    return totals


def compute_relative_entropy_terms(counts: FloatArray, totals: FloatArray | float) -> FloatArray:
    """Compute `counts * ln(counts / totals)` elementwise, which is 0 where `counts` is 0.

    If `totals` is the sum of `counts` over the classes, the terms add up to minus the row count
    times the class entropy in nats.
    """
    terms: FloatArray = counts / np.maximum(totals, MIN_DENOMINATOR)
    np.maximum(terms, MIN_DENOMINATOR, out=terms)
    np.log(terms, out=terms)
    terms *= counts
    return terms
