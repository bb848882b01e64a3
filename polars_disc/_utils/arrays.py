"""Array type aliases, numeric constants and small NumPy kernels that every layer uses."""

from typing import Any

import numpy as np
lazy from numpy.typing import NDArray

type AnyArray = NDArray[Any]
"""An array of any dtype, such as a column's values in their original width."""
type FloatArray = NDArray[np.float64]
type IndexArray = NDArray[np.intp]
type BoolArray = NDArray[np.bool_]

RELATIVE_TOLERANCE = 1e-12
"""Scores that differ by less than this fraction of their scale are treated as equal."""
MIN_DENOMINATOR = 1e-300
"""Replaces a zero count in a logarithm or a division."""
CACHE_BLOCK_SIZE = 1 << 16
"""The number of array elements to process at a time, so that they fit the CPU cache."""
FIBONACCI_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
"""2**64 divided by the golden ratio. Folds and prebins depend on it, so it must not change."""

_MAX_THRESHOLDS_FOR_LINEAR_SCAN = 250
"""Must be below 256, because the linear scan counts in uint8."""
_MIN_VALUES_PER_THRESHOLD_FOR_LINEAR_SCAN = 32


def concatenate_ranges(starts: IndexArray, lengths: IndexArray) -> IndexArray:
    """Concatenate `arange(start, start + length)` for each pair of `starts` and `lengths`.

    >>> concatenate_ranges(np.array([10, 4]), np.array([3, 2])).tolist()
    [10, 11, 12, 4, 5]
    """
    output_starts = lengths.cumsum() - lengths
    indices: IndexArray = (starts - output_starts).repeat(lengths)
    indices += np.arange(len(indices))
    return indices


def digitize_values(values: AnyArray, thresholds: AnyArray) -> AnyArray:
    """Count the ascending `thresholds` that are strictly below each value.

    The result equals `thresholds.searchsorted(values)`, but its dtype may be uint8.
    """
    if len(thresholds) > _MAX_THRESHOLDS_FOR_LINEAR_SCAN or len(
        values
    ) < _MIN_VALUES_PER_THRESHOLD_FOR_LINEAR_SCAN * len(thresholds):
        return thresholds.searchsorted(values)
    # Comparing a cached block with every threshold is several times faster than binary search.
    bin_indices = np.zeros(len(values), dtype=np.uint8)
    for start in range(0, len(values), CACHE_BLOCK_SIZE):
        block_values = values[start : start + CACHE_BLOCK_SIZE]
        block_bin_indices = bin_indices[start : start + CACHE_BLOCK_SIZE]
        for threshold in thresholds:
            block_bin_indices += (block_values > threshold).view(np.uint8)
    return bin_indices


def sum_by_index(indices: IndexArray, values: FloatArray, min_length: int = 0) -> FloatArray:
    """Sum the `values` that share an index. Unlike `np.bincount`, return float64 even if empty."""
    return np.bincount(indices, values, min_length).astype(np.float64, copy=False)


def compute_integer_means(lower: AnyArray, upper: AnyArray) -> AnyArray:
    """Compute `(lower + upper) // 2` for integer arrays, without overflow."""
    # The common bits plus half of the differing bits.
    means: AnyArray = (lower & upper) + ((lower ^ upper) >> 1)
    return means
