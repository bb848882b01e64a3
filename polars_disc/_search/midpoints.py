"""Compute the cut between two adjacent values without floating-point noise.

In float64, the mean of 0.1 and 0.2 is 0.15000000000000002. This module averages the decimals
that the floats represent instead, and returns the float nearest to the result: 0.15.
"""

from decimal import MAX_PREC, Context, Decimal
from typing import Any

import numpy as np

from polars_disc._counting.value_counts import ValueCounts
from polars_disc._utils.arrays import AnyArray, FloatArray, IndexArray, compute_integer_means
from polars_disc._utils.ragged import RaggedArray

_EXACT_CONTEXT = Context(prec=MAX_PREC)
_HALF = Decimal("0.5")
_DIGITS_BY_ITEMSIZE = frozendict({2: 3, 4: 6, 8: 15})
"""The number of significant decimal digits that a float of each byte size always preserves."""
_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(23)])
"""The powers of ten that float64 represents exactly."""
_RESIDUAL_TOLERANCE = 2.0**-48
"""Bounds the relative error of a sum of residuals, each of which is accurate to about 50 bits."""


def to_shortest_decimal(value: np.floating[Any] | np.integer[Any]) -> Decimal:
    """Return the short decimal that `value` was parsed from, or else its exact binary value.

    A decimal is short if the dtype always preserves its number of significant digits.
    """
    if isinstance(value, np.floating) and not value.is_integer():
        text = np.format_float_scientific(value)
        significand = text.partition("e")[0]
        digit_count = len(significand.replace(".", "").lstrip("-0"))
        if digit_count <= _DIGITS_BY_ITEMSIZE[value.itemsize]:
            return Decimal(text)
    return _EXACT_CONTEXT.create_decimal_from_float(value.item())


def clip_cuts(cuts: AnyArray, lower: AnyArray, upper: AnyArray) -> AnyArray:
    """Clip `cuts` so that `lower <= cuts < upper`, in the dtype of the values."""
    max_cuts = np.nextafter(upper, lower) if upper.dtype.kind == "f" else upper - 1
    # Adding 0 turns -0.0 into 0.0.
    clipped_cuts: AnyArray = np.maximum(lower, np.minimum(cuts, max_cuts)) + 0
    return clipped_cuts


def compute_midpoints(lower: AnyArray, upper: AnyArray) -> AnyArray:
    """Compute the cut between each pair of values, where `lower < upper`.

    For floats it is the mean of their `to_shortest_decimal` values, and for integers the mean
    rounded down. The result has the shape and dtype of `lower`.
    """
    if lower.dtype.kind == "f":
        means = _compute_float_means(lower, upper)
    else:
        means = compute_integer_means(lower, upper)
    return clip_cuts(means, lower, upper)


def compute_cuts_above(
    counts: ValueCounts, values: AnyArray, segment_ids: IndexArray
) -> RaggedArray:
    """Compute the cut between each of `values` and the next larger value of its segment.

    `values` and `segment_ids` may be in any order. The result has the ascending cuts of each
    segment of `counts`.
    """
    if not len(values):
        return RaggedArray.from_parent_indices(values, segment_ids, counts.segment_count)
    order = np.lexsort((values, segment_ids))
    segment_ids = segment_ids[order]
    lower, upper = counts.find_adjacent_values(values[order], segment_ids)
    cuts = compute_midpoints(lower, upper)
    return RaggedArray.from_parent_indices(cuts, segment_ids, counts.segment_count)


def _compute_float_means(lower: AnyArray, upper: AnyArray) -> AnyArray:
    """Compute the same means as `_compute_decimal_means`, vectorized for nearly all pairs."""
    with np.errstate(all="ignore"):
        sums, sum_errors = _compute_two_sum(lower.astype(np.float64), upper.astype(np.float64))
        residuals = _compute_decimal_residuals(np.array((lower, upper)))
        # The sum of the two decimals is `sums + corrections`, to within `error_bounds`.
        corrections = sum_errors + residuals.sum(axis=0)
        residual_magnitudes = abs(residuals).sum(axis=0)
        error_bounds = (residual_magnitudes + abs(sum_errors)) * _RESIDUAL_TOLERANCE
        error_bounds[residual_magnitudes == 0] = 0
        min_sums = sums + (corrections - error_bounds)
        max_sums = sums + (corrections + error_bounds)
        means: AnyArray = (min_sums / 2).astype(lower.dtype)
    # Decimal arithmetic is needed only where the two bounds round differently or are NaN.
    ambiguous_indices = (min_sums != max_sums).nonzero()[0]
    means[ambiguous_indices] = _compute_decimal_means(
        lower[ambiguous_indices], upper[ambiguous_indices]
    )
    return means


def _compute_decimal_means(lower: AnyArray, upper: AnyArray) -> AnyArray:
    """Compute the mean of each pair in exact decimal arithmetic."""
    means = []
    for lower_value, upper_value in zip(lower, upper, strict=True):
        lower_decimal = to_shortest_decimal(lower_value)
        upper_decimal = to_shortest_decimal(upper_value)
        total = _EXACT_CONTEXT.add(lower_decimal, upper_decimal)
        means.append(float(_EXACT_CONTEXT.multiply(total, _HALF)) + 0.0)
    return np.array(means, lower.dtype)


def _compute_decimal_residuals(values: AnyArray) -> FloatArray:
    """Compute `to_shortest_decimal(value) - value` for each value, to about 50 bits.

    The result is NaN for a value that is too small to scale by an exact power of ten.
    """
    float64_values = values.astype(np.float64)
    digit_count = _DIGITS_BY_ITEMSIZE[values.itemsize]
    # Scale each value to `digit_count` digits before the point, so a short decimal is an integer.
    decade_limits = (10.0**digit_count / _POWERS_OF_TEN[:0:-1]).astype(values.dtype)
    scales = _POWERS_OF_TEN[::-1][decade_limits.searchsorted(abs(values), side="right")]
    scaled_values, product_errors = _compute_two_product(float64_values, scales)
    significands = np.rint(scaled_values)
    residuals: FloatArray = ((significands - scaled_values) - product_errors) / scales

    is_long_decimal = (significands / scales).astype(values.dtype) != values
    residuals[is_long_decimal | (scales == 1)] = 0
    min_magnitude = max(decade_limits[0], np.finfo(values.dtype).tiny)
    residuals[(abs(values) < min_magnitude) & (float64_values != 0)] = np.nan
    return residuals


def _compute_two_sum(x: FloatArray, y: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the rounded `x + y` and its exact rounding error (Knuth's TwoSum)."""
    sums = x + y
    rounded_y = sums - x
    errors = (x - (sums - rounded_y)) + (y - rounded_y)
    return sums, errors


def _compute_two_product(x: FloatArray, y: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the rounded `x * y` and its exact rounding error (Dekker's product)."""
    products = x * y
    x_high, x_low = _split_veltkamp(x)
    y_high, y_low = _split_veltkamp(y)
    errors = x_high * y_high - products + x_high * y_low + x_low * y_high + x_low * y_low
    return products, errors


def _split_veltkamp(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Split each value into two terms of 26 bits, whose products need no rounding."""
    scaled_values = values * (2.0**27 + 1)
    high_terms = scaled_values - (scaled_values - values)
    return high_terms, values - high_terms
