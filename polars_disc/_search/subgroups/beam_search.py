"""Propose rules: exhaustively for one and two conditions, and by beam search beyond.

No step reads the rows once for each rule that it scores:

- Single conditions are scored from each column's histogram.
- Pairs are scored from the joint histogram of each pair of columns.
- Longer rules are scored from the histograms within the cover of each rule in the beam.

Histograms have a first axis of length 2, for weight and excess. The codes of all columns are
concatenated along the next axis, at `BeamSearch.code_offsets`.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from polars_disc._search.subgroups.binned_matrix import (
    BinnedMatrix,
    Conjunction,
    build_histograms,
    build_joint_histogram,
)
from polars_disc._search.subgroups.refinement import (
    RANGE_BUCKET_COUNT,
    CandidateRule,
    ParentRules,
    QualityFunction,
    RefinementOperator,
    argmax_groups,
    argsort_levels_by_mean,
    build_code_ranges,
    find_group_starts,
)
from polars_disc._search.subgroups.targets import SubgroupTarget
from polars_disc._utils.arrays import RELATIVE_TOLERANCE, AnyArray, FloatArray, IndexArray
from polars_disc._utils.parallel import check_cancelled

MAX_PAIRED_COLUMNS = 64
"""If there are more columns, only those with the best single conditions are searched in pairs."""
_DEFAULT_BEAM_WIDTH = 20
_MAX_COVERAGE_RATIO = 0.8
"""A rule with a higher `coverage_ratio` is nearly redundant with its parent or new condition."""
_MAX_RULES_PER_COLUMN_SET = 2
_WEIGHT_TOLERANCE = 1e-9

type _RankedRules = Iterable[CandidateRule]
"""Candidates in order of descending quality."""


class BeamSearch:
    """Search a matrix for the rules with the highest quality, for any number of targets.

    Parameters
    ----------
    matrix
        The binned columns.
    weights
        The weight of each row, or None if all are 1.
    size_weight, min_support
        As in `find_subgroups`.
    allow_ranges
        Whether ordered columns have inner ranges as well as tails. Pairs then cost 60 times as
        much.
    two_sided
        Whether a low mean is as good as a high one, as it is for residuals. Sets of levels are
        still chosen for a high mean.
    """

    def __init__(
        self,
        matrix: BinnedMatrix,
        weights: FloatArray | None,
        *,
        size_weight: float,
        min_support: float,
        allow_ranges: bool = True,
        two_sided: bool = False,
    ) -> None:
        self.matrix = matrix
        self.weights = weights
        self.allow_ranges = allow_ranges
        self.total_weight = float(matrix.row_count if weights is None else weights.sum())
        min_weight = max(min_support, RELATIVE_TOLERANCE) * self.total_weight
        self.quality_function = QualityFunction(size_weight, min_weight, two_sided)
        self.code_offsets = np.append(0, matrix.code_counts.cumsum())
        self.code_weights = build_histograms(matrix.codes, matrix.code_counts, weights)
        self.operators = [
            RefinementOperator(matrix, index, self.quality_function, allow_ranges=allow_ranges)
            for index in range(matrix.column_count)
        ]
        self._paired_columns: list[int] = []
        self._pair_weights: list[FloatArray] = []

    def find_candidates(
        self,
        target: SubgroupTarget,
        depth: int,
        max_rule_count: int,
        beam_width: int = _DEFAULT_BEAM_WIDTH,
    ) -> list[CandidateRule]:
        """Find up to `max_rule_count` rules of each length up to `depth`, by descending quality."""
        search = _TargetSearch(self, target)
        rules = search.find_single_conditions()[:max_rule_count]
        candidates = list(rules)
        for length in range(2, depth + 1):
            check_cancelled()
            beam = _select_beam(rules, beam_width)
            if length == 2:
                rules = _merge_best_rules(search.iter_pairs(beam), max_rule_count)
                # The first condition of a pair grouped its levels by their overall means, which
                # the second condition may reorder. So refine each side of the best such pairs.
                beam = _split_level_pairs(rules, beam_width // 4)
                rules = _merge_best_rules([rules, *search.iter_refinements(beam)], max_rule_count)
            else:
                rules = _merge_best_rules(search.iter_refinements(beam), max_rule_count)
            candidates.extend(rules)
        return sorted(candidates, key=lambda candidate: -candidate.quality)

    def get_pair_weights(self, column_indices: list[int]) -> list[FloatArray]:
        """Return `build_pair_histograms` of the weights, cached because targets share them."""
        if column_indices != self._paired_columns:
            self._pair_weights = self.build_pair_histograms(
                column_indices, slice(None), self.weights
            )
            self._paired_columns = column_indices
        return self._pair_weights

    def build_pair_histograms(
        self, column_indices: list[int], row_indices: IndexArray | slice, terms: FloatArray | None
    ) -> list[FloatArray]:
        """Sum `terms`, which has an item for each of `row_indices`, over every pair of columns.

        Each column but the first gets one array, of shape (its code count, the total code count of
        the columns before it).
        """
        codes = _gather_rows(self.matrix.codes[column_indices], row_indices)
        code_counts = self.matrix.code_counts[column_indices]
        histograms = []
        for index in range(1, len(column_indices)):
            joint_histograms = [
                build_joint_histogram(codes, code_counts, terms, index, previous_index)
                for previous_index in range(index)
            ]
            histograms.append(np.hstack(joint_histograms))
        return histograms


class _SingleConditions(NamedTuple):
    """The single conditions with enough weight, sorted by column and bucket."""

    column_indices: IndexArray
    starts: IndexArray
    stops: IndexArray
    """With `starts`, a half-open range of the column's codes after they are sorted."""
    group_ids: IndexArray
    """Equal for the conditions in one bucket of one column."""
    weights: FloatArray
    excesses: FloatArray
    qualities: FloatArray


class _TargetSearch:
    """The state of a `BeamSearch` for one target."""

    def __init__(self, search: BeamSearch, target: SubgroupTarget) -> None:
        self._search = search
        self._matrix = search.matrix
        self._target = target
        self._target_codes = _gather_rows(self._matrix.codes, target.row_indices)
        target_sums = build_histograms(
            self._target_codes, self._matrix.code_counts, target.weighted_values
        )
        # The codes of any one column cover all rows.
        self._overall_mean = target_sums[self._get_code_slice(0)].sum() / search.total_weight
        self._overall_histogram = self._stack_histogram(search.code_weights, target_sums)
        self._code_order = self._argsort_codes()
        self._conditions = self._score_single_conditions()

    def find_single_conditions(self) -> list[CandidateRule]:
        """Find the best condition in each bucket of each column, by descending quality."""
        conditions = self._conditions
        if not len(conditions.group_ids):
            return []
        group_starts = find_group_starts(conditions.group_ids)
        _, indices = argmax_groups(conditions.qualities[None], group_starts)
        indices = indices[np.argsort(-conditions.qualities[indices], kind="stable")]
        return [
            CandidateRule(
                quality=float(conditions.qualities[index]),
                conditions=self._build_single_rule(index),
                weight=float(conditions.weights[index]),
                excess=float(conditions.excesses[index]),
                coverage_ratio=0.0,
            )
            for index in indices.tolist()
        ]

    def iter_pairs(self, beam: Sequence[Conjunction]) -> Iterator[_RankedRules]:
        """Yield the best rules of two conditions, for each column of the second condition.

        The columns beyond the best `MAX_PAIRED_COLUMNS` are paired only with the rules in `beam`.
        """
        max_qualities = np.full(self._matrix.column_count, -np.inf)
        np.maximum.at(max_qualities, self._conditions.column_indices, self._conditions.qualities)
        usable_count = np.isfinite(max_qualities).sum()
        ranked_columns = np.argsort(-max_qualities, kind="stable")[:usable_count].tolist()
        yield from self.iter_refinements(beam, ranked_columns[MAX_PAIRED_COLUMNS:])

        # Categorical columns come last, because only the second condition of a pair can be any
        # set of levels.
        paired_columns = sorted(
            ranked_columns[:MAX_PAIRED_COLUMNS],
            key=lambda column_index: (not self._matrix.is_ordered[column_index], column_index),
        )
        if len(paired_columns) >= 2:
            yield from self._iter_exhaustive_pairs(paired_columns)

    def iter_refinements(
        self, rules: Sequence[Conjunction], column_indices: Sequence[int] | None = None
    ) -> Iterator[_RankedRules]:
        """Yield the best refinements of `rules` for each of `column_indices`, by default all."""
        if column_indices is None:
            column_indices = range(self._matrix.column_count)
        if not rules or not column_indices:
            return
        histograms = np.stack([self._build_cover_histogram(rule) for rule in rules], axis=2)
        weights, excesses = histograms[:, self._get_code_slice(0)].sum(axis=1)
        qualities = self._search.quality_function(weights, excesses)
        parents = ParentRules(rules.__getitem__, weights, qualities, np.arange(len(rules)))

        # A rule gets no second condition on the same column.
        for rule_index, rule in enumerate(rules):
            for condition in rule:
                histograms[:, self._get_code_slice(condition.column_index), rule_index] = 0
        for column_index in column_indices:
            column_histograms = histograms[:, self._get_code_slice(column_index)]
            yield self._refine_rules(parents, column_histograms, column_index)

    def _iter_exhaustive_pairs(self, column_indices: list[int]) -> Iterator[_RankedRules]:
        """Refine every single condition with each column that follows its own in the list."""
        search = self._search
        code_order, indices_by_column, conditions = self._select_columns(column_indices)
        parent_indices = np.concatenate(indices_by_column)
        parent_counts = np.cumsum([len(indices) for indices in indices_by_column])
        group_starts = find_group_starts(conditions.group_ids)
        pair_sums = search.build_pair_histograms(
            column_indices, self._target.row_indices, self._target.weighted_values
        )
        pair_weights = search.get_pair_weights(column_indices)

        for column_index, parent_count, weights, target_sums in zip(
            column_indices[1:], parent_counts[:-1], pair_weights, pair_sums, strict=True
        ):
            # Shape (2, this column's code count, the total code count of the earlier columns).
            joint_histogram = self._stack_histogram(weights, target_sums)
            joint_histogram = joint_histogram.take(code_order[: weights.shape[1]], axis=2)
            cumulative_sums = _cumsum_with_zero(joint_histogram)
            histograms = cumulative_sums.take(conditions.stops[:parent_count], axis=2)
            histograms -= cumulative_sums.take(conditions.starts[:parent_count], axis=2)
            parents = ParentRules(
                lambda index: self._build_single_rule(parent_indices[index]),
                conditions.weights[:parent_count],
                conditions.qualities[:parent_count],
                group_starts[group_starts < parent_count],
            )
            yield self._refine_rules(parents, histograms, column_index)

    def _select_columns(
        self, column_indices: list[int]
    ) -> tuple[IndexArray, list[IndexArray], _SingleConditions]:
        """Renumber the codes as if only `column_indices` were concatenated, in that order.

        Return the code order in that numbering, the indices of each column's single conditions,
        and those conditions with their `starts` and `stops` in that numbering.
        """
        code_counts = self._matrix.code_counts[column_indices]
        new_offsets = np.zeros(self._matrix.column_count, np.intp)
        new_offsets[column_indices] = code_counts.cumsum() - code_counts
        shifts = new_offsets - self._search.code_offsets[:-1]

        code_orders = []
        indices_by_column = []
        for column_index in column_indices:
            code_order = self._code_order[self._get_code_slice(column_index)]
            code_orders.append(code_order + shifts[column_index])
            is_on_column = self._conditions.column_indices == column_index
            indices_by_column.append(np.flatnonzero(is_on_column))

        indices = np.concatenate(indices_by_column)
        conditions = _SingleConditions._make(field[indices] for field in self._conditions)
        offsets = new_offsets[conditions.column_indices]
        conditions = conditions._replace(
            starts=conditions.starts + offsets, stops=conditions.stops + offsets
        )
        return np.concatenate(code_orders), indices_by_column, conditions

    def _argsort_codes(self) -> IndexArray:
        """Return the order of all codes, in which each column's levels are sorted by their mean."""
        code_offsets = self._search.code_offsets
        code_order = np.arange(code_offsets[-1])
        for column_index, is_ordered in enumerate(self._matrix.is_ordered):
            if not is_ordered:
                start = code_offsets[column_index]
                levels = slice(start, start + self._matrix.regular_bin_counts[column_index])
                level_order = argsort_levels_by_mean(self._overall_histogram[:, levels])
                code_order[levels] = level_order + start
        return code_order

    def _score_single_conditions(self) -> _SingleConditions:
        search = self._search
        matrix = self._matrix
        column_ranges = [
            build_code_ranges(bin_count, is_ordered=is_ordered, allow_ranges=search.allow_ranges)
            for bin_count, is_ordered in zip(
                matrix.regular_bin_counts, matrix.is_ordered, strict=True
            )
        ]
        range_counts = [len(ranges.starts) for ranges in column_ranges]
        column_indices = np.arange(matrix.column_count).repeat(range_counts)
        starts = np.concatenate([ranges.starts for ranges in column_ranges])
        stops = np.concatenate([ranges.stops for ranges in column_ranges])
        buckets = np.concatenate([ranges.buckets for ranges in column_ranges])
        group_ids = column_indices * (RANGE_BUCKET_COUNT + 1) + buckets

        cumulative_sums = _cumsum_with_zero(self._overall_histogram[:, self._code_order])
        offsets = search.code_offsets[column_indices]
        sums = cumulative_sums[:, stops + offsets] - cumulative_sums[:, starts + offsets]
        # A condition that is too small alone is also too small with any other.
        min_weight = search.quality_function.min_weight * (1 - _WEIGHT_TOLERANCE)
        indices = np.flatnonzero(sums[0] >= min_weight)
        weights, excesses = sums[:, indices]
        return _SingleConditions(
            column_indices[indices],
            starts[indices],
            stops[indices],
            group_ids[indices],
            weights,
            excesses,
            search.quality_function(weights, excesses),
        )

    def _refine_rules(
        self, parents: ParentRules, histograms: FloatArray, column_index: int
    ) -> _RankedRules:
        operator = self._search.operators[column_index]
        overall_histogram = self._overall_histogram[:, self._get_code_slice(column_index)]
        return operator.refine_rules(parents, histograms.astype(np.float32), overall_histogram)

    def _build_cover_histogram(self, rule: Conjunction) -> FloatArray:
        """Build the histogram of all columns over the rows that `rule` covers."""
        cover = self._matrix.compute_cover(rule)
        row_indices = np.flatnonzero(cover)
        weights = self._sum_rows(self._matrix.codes, self._search.weights, row_indices)
        if not isinstance(self._target.row_indices, slice):
            row_indices = np.flatnonzero(cover[self._target.row_indices])
        target_sums = self._sum_rows(self._target_codes, self._target.weighted_values, row_indices)
        return self._stack_histogram(weights, target_sums)

    def _sum_rows(
        self, codes: AnyArray, terms: FloatArray | None, row_indices: IndexArray
    ) -> FloatArray:
        """Sum `terms` over `row_indices` for each code of each column."""
        row_terms = None if terms is None else terms[row_indices]
        row_codes = codes.take(row_indices, axis=1)
        return build_histograms(row_codes, self._matrix.code_counts, row_terms)

    def _stack_histogram(self, weights: FloatArray, target_sums: FloatArray) -> FloatArray:
        """Stack the weights and the excesses."""
        return np.array((weights, target_sums - self._overall_mean * weights))

    def _get_code_slice(self, column_index: int) -> slice:
        code_offsets = self._search.code_offsets
        return slice(code_offsets[column_index], code_offsets[column_index + 1])

    def _build_single_rule(self, condition_index: int) -> Conjunction:
        column_index = int(self._conditions.column_indices[condition_index])
        offset = self._search.code_offsets[column_index]
        start = offset + self._conditions.starts[condition_index]
        stop = offset + self._conditions.stops[condition_index]
        codes = self._code_order[start:stop] - offset
        return (self._matrix.make_condition(column_index, codes.tolist()),)


def _gather_rows(codes: AnyArray, row_indices: IndexArray | slice) -> AnyArray:
    if isinstance(row_indices, slice):
        return codes[:, row_indices]
    return codes.take(row_indices, axis=1)


def _cumsum_with_zero(values: FloatArray) -> FloatArray:
    """Return the cumulative sums along the last axis, after a leading zero."""
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    np.cumsum(values, axis=-1, out=sums[..., 1:])
    return sums


def _merge_best_rules(rankings: Iterable[_RankedRules], max_rule_count: int) -> list[CandidateRule]:
    """Take the best `max_rule_count` candidates of all rankings, and drop the duplicates."""
    merged = heapq.merge(*rankings, key=lambda candidate: -candidate.quality)
    unique = {candidate.conditions: candidate for candidate in islice(merged, max_rule_count)}
    return list(unique.values())


def _select_beam(candidates: _RankedRules, beam_width: int) -> list[Conjunction]:
    """Select the best rules to refine, with a limit for each set of columns.

    Only the first quarter may be nearly redundant, or one strong column would fill the beam.
    """
    beam: list[Conjunction] = []
    rule_counts: Counter[tuple[int, ...]] = Counter()
    for candidate in candidates:
        max_length = (
            beam_width if candidate.coverage_ratio <= _MAX_COVERAGE_RATIO else beam_width / 4
        )
        if len(beam) >= max_length:
            continue
        column_indices = tuple(condition.column_index for condition in candidate.conditions)
        rule_counts[column_indices] += 1
        if rule_counts[column_indices] <= _MAX_RULES_PER_COLUMN_SET:
            beam.append(candidate.conditions)
    return beam


def _split_level_pairs(pairs: _RankedRules, beam_width: int) -> list[Conjunction]:
    """Return, as rules, the single conditions of the best pairs of two sets of levels."""
    level_pairs = [
        pair
        for pair in pairs
        if all(condition.condition_type == "levels" for condition in pair.conditions)
    ]
    beam = _select_beam(level_pairs, beam_width)
    return sorted({(condition,) for rule in beam for condition in rule})
