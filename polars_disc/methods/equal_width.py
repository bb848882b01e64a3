"""Bins of equal width."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from polars_disc._counting.value_counts import ValueCounts
from polars_disc._search.midpoints import clip_cuts, to_shortest_decimal
from polars_disc._search.result import SearchResult
from polars_disc._utils.arrays import AnyArray, FloatArray
from polars_disc._utils.ragged import RaggedArray
from polars_disc._utils.validation import check_integer
from polars_disc.methods.base import MAX_BINS, Method


@dataclass(frozen=True)
class EqualWidth(Method):
    """Divide the range from the minimum to the maximum finite value into bins of equal width.

    Each cut is computed exactly and then rounded: to the nearest float, or down to an integer.
    Bins may be empty. The method needs no target.

    Parameters
    ----------
    bins
        Number of bins. There are fewer if the dtype has too few values in the range.

    Raises
    ------
    OptionError
        If `bins` is not an integer from 1 to 100,000.

    See Also
    --------
    EqualFrequency : Bins with about the same number of rows.

    References
    ----------
    Weka's unsupervised `Discretize` filter, which gives the same cuts up to rounding.

    Examples
    --------
    >>> frame = pl.DataFrame({"x": [0.0, 0.1, 0.2, 1.2]})
    >>> disc.fit(frame, methods=disc.EqualWidth(4)).cuts("x")
    [0.3, 0.6, 0.9]
    """

    name = "equal_width"
    learns_from = "range"
    uses_row_counts = False
    is_equal_width = True

    bins: int = 10

    def check(self) -> None:
        """Raise `OptionError` if a parameter is invalid."""
        check_integer("bins", self.bins, 1, MAX_BINS)

    def find_batch_cuts(self, counts: ValueCounts) -> SearchResult:
        """Find the equal-width cuts of each segment of `counts`."""
        minimums, maximums = counts.get_min_max()[..., None]
        if minimums.dtype.kind == "f":
            cuts = _compute_float_cuts(minimums, maximums, self.bins)
        else:
            cuts = _compute_integer_cuts(minimums, maximums, self.bins)
        cuts = clip_cuts(cuts.astype(minimums.dtype), minimums, maximums)
        offsets = np.arange(counts.segment_count + 1) * (self.bins - 1)
        return SearchResult(RaggedArray(cuts.ravel(), offsets).drop_duplicates())


def _compute_float_cuts(minimums: AnyArray, maximums: AnyArray, bin_count: int) -> FloatArray:
    """Compute cuts of shape (segment_count, bin_count - 1) from bounds of shape (segment_count, 1).

    Python integers are exact at any length, and their quotient is the nearest float.
    """
    min_numerators, min_denominators = _to_integer_ratios(minimums)
    max_numerators, max_denominators = _to_integer_ratios(maximums)
    denominators = min_denominators * max_denominators
    lower = min_numerators * max_denominators
    upper = max_numerators * min_denominators
    cut_numbers = np.arange(1, bin_count, dtype=object)
    numerators = lower * bin_count + (upper - lower) * cut_numbers
    cuts: FloatArray = (numerators / (denominators * bin_count)).astype(float)
    return cuts


def _compute_integer_cuts(minimums: AnyArray, maximums: AnyArray, bin_count: int) -> AnyArray:
    """Compute the cuts in uint64, which wraps and so is exact even if the range overflows."""
    lower = minimums.astype(np.uint64)
    upper = maximums.astype(np.uint64)
    widths, remainders = np.divmod(upper - lower, bin_count)
    cut_numbers = np.arange(1, bin_count, dtype=np.uint64)
    cuts: AnyArray = lower + widths * cut_numbers + remainders * cut_numbers // bin_count
    return cuts


def _to_integer_ratios(values: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Return numerators and denominators as object arrays of shape (value_count, 1)."""
    ratios = np.array([_to_integer_ratio(value) for value in values.flat], dtype=object)
    return ratios[:, :1], ratios[:, 1:]


def _to_integer_ratio(value: np.floating[Any]) -> tuple[int, int]:
    """Return the decimal that `value` represents, as a numerator and a denominator."""
    # A float64 with at most 24 significant bits is exact, even if it happens to print short.
    significand, _ = math.frexp(value)
    if value.itemsize == 8 and (significand * 2**24).is_integer():
        return float(value).as_integer_ratio()
    return to_shortest_decimal(value).as_integer_ratio()
