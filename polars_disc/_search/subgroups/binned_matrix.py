"""Columns encoded as one byte per row, conditions on those codes, and their histograms."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from polars_disc._search.subgroups.targets import SubgroupTarget
from polars_disc._utils.arrays import (
    RELATIVE_TOLERANCE,
    AnyArray,
    BoolArray,
    FloatArray,
    IndexArray,
    digitize_values,
)
from polars_disc._utils.parallel import check_cancelled

_QUANTILE_COUNT = 30
"""A multiple of ten, so that the deciles are among the cuts."""


class BinCondition(NamedTuple):
    """The condition that a column's code is one of `codes`, which ascend.

    A "range" that starts at 0 is a low tail, and one that ends at the column's last regular code
    is a high tail. One that does both means "is not missing", which the search never proposes but
    which can remain after a rule is simplified.
    """

    column_index: int
    condition_type: Literal["range", "levels", "missing"]
    codes: tuple[int, ...]


type Conjunction = tuple[BinCondition, ...]
"""A rule: conditions on different columns, in the order of the columns."""


@dataclass(frozen=True, eq=False)
class BinnedMatrix:
    """The bin code of every row in every column.

    A column with k regular bins has the regular codes 0 to k - 1: its intervals in order, or its
    levels. Code k is a missing value. Higher codes, such as special values, meet no condition.
    """

    codes: AnyArray
    """uint8, of shape (column_count, row_count)."""
    regular_bin_counts: Sequence[int]
    is_ordered: Sequence[bool]
    """For each column, True for intervals and False for levels."""
    columns_with_other_level: Container[int] = ()
    """The columns whose last regular code pools all other levels. A set that contains that code is
    described by the levels that it excludes."""

    @property
    def column_count(self) -> int:
        """The number of columns."""
        return len(self.regular_bin_counts)

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return int(self.codes.shape[1])

    @cached_property
    def code_counts(self) -> IndexArray:
        """The number of codes of each column, including missing and special codes."""
        missing_codes = np.array(self.regular_bin_counts, int)
        code_counts: IndexArray = np.maximum(self.codes.max(axis=1, initial=0), missing_codes) + 1
        return code_counts

    def make_condition(self, column_index: int, codes: Iterable[int]) -> BinCondition:
        """Make the condition for some regular codes, or for the missing code alone."""
        sorted_codes = tuple(sorted(codes))
        if sorted_codes[0] == self.regular_bin_counts[column_index]:
            return BinCondition(column_index, "missing", sorted_codes)
        if self.is_ordered[column_index]:
            return BinCondition(column_index, "range", sorted_codes)
        return BinCondition(column_index, "levels", sorted_codes)

    def compute_cover(self, conditions: Conjunction) -> BoolArray:
        """Compute the mask of the rows that meet every condition."""
        cover = np.ones(self.row_count, dtype=bool)
        for column_index, condition_type, codes in conditions:
            if condition_type == "levels":
                is_listed = np.zeros(256, dtype=bool)
                is_listed[list(codes)] = True
                cover &= is_listed.take(self.codes[column_index])
            else:
                # uint8 wraps around, so the codes below the range become large.
                cover &= self.codes[column_index] - codes[0] < len(codes)
        return cover


def build_joint_histogram(
    codes: AnyArray,
    code_counts: IndexArray,
    weights: FloatArray | None,
    first_column: int,
    second_column: int,
) -> AnyArray:
    """Sum `weights`, or count rows, for each pair of codes of two columns of `codes`.

    The result has shape (code_counts[first_column], code_counts[second_column]).
    """
    check_cancelled()
    first_count = code_counts[first_column]
    second_count = code_counts[second_column]
    joint_codes = codes[first_column] * np.uint16(second_count)
    joint_codes += codes[second_column]
    return np.bincount(joint_codes, weights, first_count * second_count).reshape(first_count, -1)


def build_histograms(
    codes: AnyArray, code_counts: IndexArray, weights: FloatArray | None
) -> FloatArray:
    """Sum `weights`, or count rows, for each code of each column, and concatenate the columns."""
    column_count = len(codes)
    histograms = []
    # Counting two columns jointly and summing the margins takes less than half the time.
    for first_column in range(0, column_count, 2):
        second_column = min(first_column + 1, column_count - 1)
        histogram = build_joint_histogram(codes, code_counts, weights, first_column, second_column)
        histograms.append(histogram.sum(axis=1))
        histograms.append(histogram.sum(axis=0))
    return np.concatenate(histograms[:column_count], dtype=np.float64)


def find_candidate_cuts(
    weights: FloatArray, target_sums: Iterable[FloatArray], quantile_count: int = _QUANTILE_COUNT
) -> IndexArray:
    """Find a column's quantiles and its best single split.

    Parameters
    ----------
    weights : ndarray of shape (value_count,)
        The weight of each unique value, in ascending order of value.
    target_sums : iterable of ndarray of shape (value_count,)
        Each value's weight in each class, or its weighted sum of a continuous target.
    quantile_count
        The number of quantile bins.

    Returns
    -------
    ndarray of shape (cut_count,)
        The ascending indices of the values just below the cuts.
    """
    if len(weights) <= quantile_count + 1:
        return np.arange(max(len(weights) - 1, 0))

    # A value that spans many quantiles counts as one, which leaves the others for other values.
    capped_cumsum = np.minimum(weights, weights.sum() / quantile_count).cumsum()
    quantile_weight = capped_cumsum[-1] / quantile_count * (1 - RELATIVE_TOLERANCE)
    quantile_indices = capped_cumsum.searchsorted(np.arange(1, quantile_count) * quantile_weight)
    quantile_indices = quantile_indices[quantile_indices < len(weights) - 1]
    return np.union1d(quantile_indices, [_find_best_split(weights, target_sums)])


def _find_best_split(weights: FloatArray, target_sums: Iterable[FloatArray]) -> int:
    """Return the index of the lowest split that maximizes the explained sum of squares."""
    cumulative_weights = weights.cumsum()
    left_fractions = cumulative_weights[:-1] / cumulative_weights[-1]
    gains = np.zeros(len(left_fractions))
    for sums in target_sums:
        check_cancelled()
        cumulative_sums = sums.cumsum()
        gains += np.square(cumulative_sums[:-1] - left_fractions * cumulative_sums[-1])
    gains /= np.maximum(left_fractions * (1 - left_fractions), RELATIVE_TOLERANCE)
    return int(np.argmax(gains >= gains.max() * (1 - RELATIVE_TOLERANCE)))


class ColumnCodes(NamedTuple):
    """A numeric column encoded at its candidate cuts. It has one more regular bin than cuts."""

    codes: AnyArray
    left_max_values: AnyArray
    """The value just below each cut."""
    right_min_values: AnyArray
    """The value just above each cut."""


def bin_numeric_column(
    values: AnyArray,
    weights: FloatArray | None,
    targets: Sequence[SubgroupTarget],
    quantile_count: int = _QUANTILE_COUNT,
) -> ColumnCodes:
    """Encode `values` at the cuts of `find_candidate_cuts`. NaN is missing."""
    is_missing = values != values
    is_counted = ~is_missing if weights is None else ~is_missing & (weights > 0)
    unique_values, inverse_indices = np.unique(values[is_counted], return_inverse=True)
    # The other rows go to one extra index, whose sum is dropped.
    value_indices = np.full(len(values), len(unique_values))
    value_indices[is_counted] = inverse_indices

    def sum_by_value(indices: IndexArray, terms: FloatArray | None) -> FloatArray:
        return np.bincount(indices, terms, len(unique_values) + 1)[:-1].astype(np.float64)

    target_sums = (
        sum_by_value(value_indices[target.row_indices], target.weighted_values)
        for target in targets
    )
    value_weights = sum_by_value(value_indices, weights)
    cut_indices = find_candidate_cuts(value_weights, target_sums, quantile_count)
    left_max_values = unique_values[cut_indices]
    codes = digitize_values(values, left_max_values).astype(np.uint8)
    codes[is_missing] = len(cut_indices) + 1
    return ColumnCodes(codes, left_max_values, unique_values[cut_indices + 1])
