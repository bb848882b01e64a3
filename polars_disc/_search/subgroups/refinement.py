"""The step that every depth of the search shares: add one condition to many rules at once.

A *histogram* here has a first axis of length 2: the weight and the excess of each code. A
condition is a range of codes, so one matrix product sums all conditions for all rules.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from polars_disc._search.subgroups.binned_matrix import BinnedMatrix, Conjunction
from polars_disc._utils.arrays import CACHE_BLOCK_SIZE, AnyArray, BoolArray, FloatArray, IndexArray
from polars_disc._utils.parallel import check_cancelled

RANGE_BUCKET_COUNT = 4
"""Ranges are bucketed by the quarter of the column that contains their midpoint, and the best rule
of each bucket is kept, so that XOR yields both of its boxes. The missing code has an extra one."""
_FLOAT32_TOLERANCE = 1e-6
"""Rules are ranked in single precision, which saves a third of the time."""


@dataclass(frozen=True)
class QualityFunction:
    """The quality `excess / weight ** (1 - size_weight)` of a rule.

    It is proportional to `support ** size_weight * (mean - overall_mean)`.
    """

    size_weight: float
    min_weight: float
    is_two_sided: bool

    def __call__(self, weights: AnyArray, excesses: AnyArray) -> AnyArray:
        """Compute the quality of each rule, or 0 if it weighs less than `min_weight`."""
        min_weight = self.min_weight * (1 - _FLOAT32_TOLERANCE)
        qualities: AnyArray = weights.clip(min_weight, np.inf)  # Three times as fast as `maximum`.
        qualities **= 1 - self.size_weight
        np.divide(excesses, qualities, out=qualities)
        qualities *= weights >= min_weight
        if self.is_two_sided:
            np.abs(qualities, out=qualities)
        return qualities


class CandidateRule(NamedTuple):
    """A rule that the search proposes."""

    quality: float
    conditions: Conjunction
    weight: float
    excess: float
    coverage_ratio: float
    """Its weight over that of its parent rule or of its new condition, whichever is smaller. It is
    0 for a single condition."""


class ParentRules(NamedTuple):
    """Rules to refine, in consecutive groups of which only the best refinement is kept."""

    get_conditions: Callable[[int], Conjunction]
    """Builds the rule at an index on demand, because few of the parents are ever needed."""
    weights: AnyArray
    qualities: AnyArray
    group_starts: IndexArray


class CodeRanges(NamedTuple):
    """The conditions on a column, as half-open ranges of its codes, sorted by bucket."""

    starts: IndexArray
    stops: IndexArray
    buckets: IndexArray
    membership: AnyArray
    """float32 of shape (range_count, regular_bin_count + 1): 1 if the range contains the code."""


@lru_cache(maxsize=512)  # Columns with equally many bins share `membership`, which takes 60 kB.
def build_code_ranges(bin_count: int, *, is_ordered: bool, allow_ranges: bool) -> CodeRanges:
    """List the conditions on a column with `bin_count` regular bins.

    Every column gets its tails and the missing code. An ordered column also gets its inner ranges
    if `allow_ranges` is True. Levels, which the caller sorts by their mean, also get each single
    level and the set of all levels.
    """
    starts, stops = np.triu_indices(bin_count + 1, 1)
    lengths = stops - starts
    is_tail = (starts == 0) != (stops == bin_count)
    if not is_ordered:
        keep_mask = is_tail | (lengths == 1) | (lengths == bin_count)
    elif allow_ranges:
        keep_mask = lengths < bin_count
    else:
        keep_mask = is_tail
    missing_code = bin_count
    starts = np.append(starts[keep_mask], missing_code)
    stops = np.append(stops[keep_mask], missing_code + 1)

    buckets = (starts + stops) * RANGE_BUCKET_COUNT // max(2 * bin_count, 1)
    buckets = np.minimum(buckets, RANGE_BUCKET_COUNT)
    order = np.argsort(buckets, kind="stable")
    starts = starts[order]
    stops = stops[order]
    codes = np.arange(bin_count + 1)
    membership = (starts[:, None] <= codes) & (codes < stops[:, None])
    return CodeRanges(starts, stops, buckets[order], membership.astype(np.float32))


def find_group_starts(group_ids: IndexArray) -> IndexArray:
    """Return the index at which each run of equal `group_ids` starts."""
    return np.flatnonzero(np.concatenate(([True], group_ids[1:] != group_ids[:-1])))


def argmax_groups(scores: AnyArray, group_starts: IndexArray) -> tuple[IndexArray, IndexArray]:
    """Find the first maximum of each row of `scores` within each group of consecutive columns.

    Return the row and column indices of the maxima that are positive.
    """
    column_indices = np.arange(scores.shape[1])
    group_ids = group_starts.searchsorted(column_indices, side="right") - 1
    max_scores = np.maximum.reduceat(scores, group_starts, axis=1)
    max_indices = np.where(scores == max_scores[:, group_ids], column_indices, len(column_indices))
    first_max_indices = np.minimum.reduceat(max_indices, group_starts, axis=1)
    row_indices, positive_groups = (max_scores > 0).nonzero()
    return row_indices, first_max_indices[row_indices, positive_groups]


def argsort_levels_by_mean(histogram: AnyArray) -> IndexArray:
    """Sort a histogram of shape (2, level_count, ...) by descending mean, empty levels last."""
    weights, excesses = histogram
    means = np.divide(excesses, weights, out=np.full(weights.shape, -np.inf), where=weights > 0)
    return np.argsort(-means, axis=0, kind="stable")


class RefinementOperator:
    """Add the best conditions on one column to each of many rules."""

    def __init__(
        self,
        matrix: BinnedMatrix,
        column_index: int,
        quality_function: QualityFunction,
        *,
        allow_ranges: bool,
    ) -> None:
        self._matrix = matrix
        self._column_index = column_index
        self._compute_quality = quality_function
        self._bin_count = matrix.regular_bin_counts[column_index]
        self._is_ordered = matrix.is_ordered[column_index]
        if self._is_ordered:
            ranges = build_code_ranges(self._bin_count, is_ordered=True, allow_ranges=allow_ranges)
            self._membership = ranges.membership
            self._buckets = ranges.buckets
        else:
            # The best set of levels is a prefix of their order by mean within the parent rule.
            # The last condition is the missing code alone.
            self._membership = np.tri(self._bin_count + 1, dtype=np.float32)
            self._membership[-1, :-1] = 0
            self._buckets = np.append(np.zeros(self._bin_count, np.intp), RANGE_BUCKET_COUNT)

    def refine_rules(
        self, parents: ParentRules, histograms: AnyArray, overall_histogram: FloatArray
    ) -> Iterator[CandidateRule]:
        """Find the best refinement for each group of parents and each bucket of conditions.

        Parameters
        ----------
        parents
            The rules to refine.
        histograms : float32 ndarray of shape (2, code_count, parent_count)
            The column's histogram within the cover of each parent.
        overall_histogram : ndarray of shape (2, code_count)
            The column's histogram over all rows.

        Returns
        -------
        iterator of CandidateRule
            The refinements that beat both their parent and their new condition alone, by
            descending quality. Each is built only when it is requested.
        """
        histograms = histograms[:, : self._bin_count + 1]
        level_order = None
        if not self._is_ordered:
            level_order = np.full(histograms.shape[1:], self._bin_count)
            level_order[:-1] = argsort_levels_by_mean(histograms[:, :-1])
            histograms = np.take_along_axis(histograms, level_order[None], axis=1)

        bucket_starts = find_group_starts(self._buckets)
        bucket_qualities = self._compute_bucket_qualities(histograms, bucket_starts)
        bucket_qualities *= bucket_qualities > parents.qualities * (1 + _FLOAT32_TOLERANCE)
        bucket_indices, parent_indices = argmax_groups(bucket_qualities, parents.group_starts)
        qualities = bucket_qualities[bucket_indices, parent_indices]

        code_masks, sums = self._find_best_conditions(
            histograms[:, :, parent_indices], self._buckets[bucket_starts[bucket_indices]]
        )
        if level_order is not None:
            # Convert positions in each parent's order of levels back to codes.
            np.put_along_axis(code_masks, level_order.T[parent_indices], code_masks.copy(), axis=1)

        condition_sums = overall_histogram[:, : self._bin_count + 1] @ code_masks.T
        min_qualities = self._compute_quality(*condition_sums) * (1 + _FLOAT32_TOLERANCE)
        coverage_ratios = sums[0] / np.minimum(parents.weights[parent_indices], condition_sums[0])
        metrics = np.array((qualities, *sums, coverage_ratios)).T
        indices = np.flatnonzero(qualities > min_qualities)
        return (
            self._build_candidate(
                parents.get_conditions(parent_indices[index]), code_masks[index], metrics[index]
            )
            for index in indices[np.argsort(-qualities[indices], kind="stable")]
        )

    def _build_candidate(
        self, parent_rule: Conjunction, code_mask: BoolArray, metrics: AnyArray
    ) -> CandidateRule:
        codes = code_mask.nonzero()[0].tolist()
        condition = self._matrix.make_condition(self._column_index, codes)
        conditions = tuple(sorted((*parent_rule, condition)))
        quality, weight, excess, coverage_ratio = metrics.tolist()
        return CandidateRule(quality, conditions, weight, excess, coverage_ratio)

    def _compute_bucket_qualities(
        self, histograms: AnyArray, bucket_starts: IndexArray
    ) -> AnyArray:
        """Compute the best quality in each bucket, with shape (bucket_count, parent_count)."""
        parent_count = histograms.shape[2]
        condition_count = len(self._buckets)
        max_qualities = np.empty((len(bucket_starts), parent_count), np.float32)
        bucket_bounds = list(pairwise([*bucket_starts.tolist(), condition_count]))
        block_size = CACHE_BLOCK_SIZE // condition_count
        for block_start in range(0, parent_count, block_size):
            check_cancelled()
            block = slice(block_start, block_start + block_size)
            qualities = self._compute_quality(*(self._membership @ histograms[:, :, block]))
            for bucket_max, (start, stop) in zip(max_qualities, bucket_bounds, strict=True):
                qualities[start:stop].max(axis=0, out=bucket_max[block])
        return max_qualities

    def _find_best_conditions(
        self, histograms: AnyArray, buckets: IndexArray
    ) -> tuple[BoolArray, AnyArray]:
        """Find the best condition in one bucket for each histogram.

        Return its codes as a mask of shape (rule_count, code_count), and its weight and excess with
        shape (2, rule_count). Computing this only for the selected rules avoids an `argmax` in
        `_compute_bucket_qualities`.
        """
        sums = self._membership @ histograms
        is_in_bucket = self._buckets[:, None] == buckets
        condition_indices = (self._compute_quality(*sums) * is_in_bucket).argmax(axis=0)
        code_masks = self._membership[condition_indices] > 0
        return code_masks, sums[:, condition_indices, np.arange(len(condition_indices))]
