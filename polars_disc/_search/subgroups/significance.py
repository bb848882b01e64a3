"""Test rules, and remove the conditions, range ends and levels that are not significant.

Every test is one-sided, and compares the rows of a rule with the other rows of a more general rule.
It uses the G statistic for a class, and a z test for a mean. P-values are multiplied by the number
of alternatives that the search could have chosen (Bonferroni), and are kept as logarithms because
they underflow.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
lazy from scipy.special import log_ndtr

from polars_disc._search.subgroups.beam_search import BeamSearch
from polars_disc._search.subgroups.binned_matrix import BinCondition, Conjunction
from polars_disc._search.subgroups.covers import CoverBitsets, CoverSums, RuleAggregator
from polars_disc._search.subgroups.refinement import CandidateRule
from polars_disc._search.subgroups.targets import SubgroupTarget
from polars_disc._utils.arrays import MIN_DENOMINATOR, RELATIVE_TOLERANCE, FloatArray

_SUM_TOLERANCE = 1e-9
"""The relative rounding error that is allowed in a sum over rows."""
_ORDERED_FORM_COUNT = 3
"""A condition on an ordered column is a tail, an inner range, or the missing code."""


class ScoredSubgroup(NamedTuple):
    """A rule and its metrics. For a class, a mean is the rate of that class."""

    conditions: Conjunction
    class_code: int | None
    """None for a continuous target."""
    total_weight: float
    support: float
    mean: float
    overall_mean: float
    quality: float
    p_value: float
    """Corrected for all the rules that could have been chosen."""


class SignificanceFilter:
    """Test and simplify the rules of one target.

    Parameters
    ----------
    search, target
        The search that proposes the rules, and its target.
    covers
        The covers of rules in the matrix of `search`.
    effective_weights, alpha
        As in `find_subgroups`.
    family_count
        The number of combinations of rule length and target, which share `alpha` equally.
    """

    def __init__(
        self,
        search: BeamSearch,
        target: SubgroupTarget,
        covers: CoverBitsets,
        effective_weights: FloatArray | None,
        alpha: float | None,
        family_count: int,
    ) -> None:
        self._matrix = search.matrix
        self._quality_function = search.quality_function
        self._target = target
        self._covers = covers
        self._family_count = family_count
        self._is_class = target.class_code is not None
        if alpha is None:
            self._log_alpha = math.inf
        elif alpha == 0:
            self._log_alpha = -math.inf
        else:
            self._log_alpha = math.log(alpha)

        # Qualities and means use the weights. Tests use the effective weights.
        self._aggregator = RuleAggregator(covers, search.weights, target)
        self._test_aggregator = self._aggregator
        self._overall_sums = self._aggregator.compute_sums(())
        self._overall_mean = self._overall_sums.target_sum / self._overall_sums.weight

        # Bounds on the ratio of effective weight to weight, inside and outside the class.
        self._max_class_ratio = 1.0
        self._min_other_ratio = 1.0
        if effective_weights is not None and search.weights is not None:
            test_target = replace(target, weighted_values=effective_weights[target.row_indices])
            self._test_aggregator = RuleAggregator(covers, effective_weights, test_target)
            ratios = effective_weights / np.where(search.weights > 0, search.weights, np.nan)
            self._max_class_ratio = np.fmax.reduce(ratios[target.row_indices], initial=0.0)
            other_ratios = np.delete(ratios, target.row_indices)
            self._min_other_ratio = np.fmin.reduce(other_ratios, initial=1 / MIN_DENOMINATOR)

    def can_be_significant(self, candidate: CandidateRule) -> bool:
        """Test a candidate optimistically, from the sums of the search and without reading rows."""
        target_sum = candidate.excess + self._overall_mean * candidate.weight
        if self._test_aggregator is self._aggregator:
            sums = CoverSums(candidate.weight, target_sum)
        else:
            class_count = target_sum * self._max_class_ratio
            other_count = max(candidate.weight - target_sum, 0) * self._min_other_ratio
            sums = CoverSums(class_count + other_count, class_count)
        return self._compute_corrected_log_p(candidate.conditions, sums) <= self._log_alpha

    def compute_quality(self, rule: Conjunction) -> float:
        """Compute the quality of `rule` in double precision, on the scale of the search."""
        sums = self._aggregator.compute_sums(rule)
        excess = sums.target_sum - self._overall_mean * sums.weight
        return float(excess / sums.weight ** (1 - self._quality_function.size_weight))

    def simplify_rule(self, rule: Conjunction) -> Conjunction | None:
        """Return a simpler rule to use instead of `rule`, or None if all of `rule` is needed.

        That is the best generalization that `rule` does not beat, in quality or significantly.
        If there is none, it is `rule` without the levels that are not significant. The empty
        tuple means that no usable rule remains.
        """
        test_sums = self._test_aggregator.compute_sums(rule)
        min_quality = self.compute_quality(rule) * (1 - _SUM_TOLERANCE)
        replacements = []
        for general_rule, log_factor in self._iter_generalizations(rule):
            if self.compute_quality(general_rule) >= min_quality:
                replacements.append(general_rule)
                continue
            general_sums = self._test_aggregator.compute_sums(general_rule)
            if self._compute_log_p(test_sums, general_sums) + log_factor > self._log_alpha:
                replacements.append(general_rule)
        if replacements:
            return max(replacements, key=self.compute_quality)
        return self._simplify_level_sets(rule)

    def score_rule(self, rule: Conjunction) -> ScoredSubgroup | None:
        """Compute the metrics of `rule`, or return None if it is not significant."""
        sums = self._aggregator.compute_sums(rule)
        log_p = self._compute_corrected_log_p(rule, self._test_aggregator.compute_sums(rule))
        mean = sums.target_sum / sums.weight
        mean_difference = mean - self._overall_mean
        if log_p > self._log_alpha or mean_difference <= RELATIVE_TOLERANCE:
            return None
        target = self._target
        support = sums.weight / self._overall_sums.weight
        return ScoredSubgroup(
            conditions=rule,
            class_code=target.class_code,
            total_weight=sums.weight,
            support=support,
            mean=target.offset + mean * target.scale,
            overall_mean=target.offset + self._overall_mean * target.scale,
            quality=support**self._quality_function.size_weight * mean_difference * target.scale,
            p_value=math.exp(min(log_p, 0.0)),
        )

    def _simplify_level_sets(self, rule: Conjunction) -> Conjunction | None:
        """Simplify the first set of levels that needs it, with the result of `simplify_rule`."""
        for index, condition in enumerate(rule):
            if condition.condition_type != "levels":
                continue
            other_conditions = _remove_condition(rule, index)
            codes = self._select_significant_levels(condition, other_conditions)
            if codes == condition.codes:
                continue
            simpler_rule = _replace_codes(rule, index, codes) if codes else other_conditions
            min_weight = self._quality_function.min_weight * (1 - _SUM_TOLERANCE)
            if self._aggregator.compute_sums(simpler_rule).weight >= min_weight:
                return simpler_rule
            return ()
        return None

    def _select_significant_levels(
        self, condition: BinCondition, other_conditions: Conjunction
    ) -> tuple[int, ...]:
        """Return the codes of `condition`, such that each level that it names is significant.

        Within the cover of `other_conditions`, a level is compared with the rows on the other side
        of the condition.
        """
        column_index = condition.column_index
        level_count = self._matrix.regular_bin_counts[column_index]
        row_indices = self._covers.compute_mask(other_conditions).nonzero()[0]
        row_codes = self._matrix.codes[column_index].take(row_indices)
        histograms = [
            np.bincount(row_codes, masked_sum.terms.take(row_indices), level_count)
            for masked_sum in self._test_aggregator.masked_sums
        ]
        # One row for each code, with the fields of `CoverSums`.
        level_sums = np.array(histograms).T
        inside_sums = level_sums[list(condition.codes)].sum(axis=0)
        outside_sums = np.delete(level_sums, condition.codes, axis=0).sum(axis=0)

        significant_codes = tuple(
            code
            for code in condition.codes
            if self._is_significantly_higher(level_sums[code], outside_sums, level_count)
        )
        has_other_level = column_index in self._matrix.columns_with_other_level
        if not (has_other_level and level_count - 1 in significant_codes):
            return significant_codes
        # This set is described by the levels that it excludes, so those must be significant.
        return tuple(
            code
            for code in range(level_count)
            if code in condition.codes
            or not self._is_significantly_higher(inside_sums, level_sums[code], level_count)
        )

    def _is_significantly_higher(
        self, higher_sums: FloatArray, lower_sums: FloatArray, level_count: int
    ) -> bool:
        """Compare two disjoint sets of rows, each given as the fields of `CoverSums`."""
        inner = CoverSums(*higher_sums)
        if inner.weight == 0 or CoverSums(*lower_sums).weight == 0:
            return False
        if self._is_class:
            # Yates's correction. Without it, four events in four rows would be significant.
            inner = inner._replace(target_sum=inner.target_sum - 0.5)
        log_p = self._compute_log_p(inner, CoverSums(*(higher_sums + lower_sums)))
        return log_p + math.log(level_count) <= self._log_alpha

    def _iter_generalizations(self, rule: Conjunction) -> Iterator[tuple[Conjunction, float]]:
        """Yield `rule` without each condition, and without each end of a range.

        Each comes with the logarithm of the number of ways to specialize it again in that form.
        """
        for index, condition in enumerate(rule):
            if len(rule) > 1:
                log_column_count = math.log(self._matrix.column_count)
                log_factor = log_column_count + self._compute_log_condition_count(condition)
                yield _remove_condition(rule, index), log_factor
            if condition.condition_type != "range":
                continue

            # The range of all bins, "is not missing", is no candidate. But it is what remains of
            # a tail whose end is not significant, so it is allowed if the tests are enabled.
            bin_count = self._matrix.regular_bin_counts[condition.column_index]
            max_length = bin_count - 1 if self._log_alpha == math.inf else bin_count
            low_tail = range(condition.codes[-1] + 1)
            high_tail = range(condition.codes[0], bin_count)
            for codes in (low_tail, high_tail):
                if len(condition.codes) < len(codes) <= max_length:
                    yield _replace_codes(rule, index, tuple(codes)), math.log(len(codes))

    def _compute_corrected_log_p(self, rule: Conjunction, test_sums: CoverSums) -> float:
        """Test the sums of `rule` against all rows, with the Bonferroni correction."""
        log_p = self._compute_log_p(test_sums, self._test_aggregator.compute_sums(()))
        return log_p + self._compute_log_bonferroni_factor(rule)

    def _compute_log_bonferroni_factor(self, rule: Conjunction) -> float:
        """Divide `alpha` equally among the families, the sets of columns, and the forms."""
        column_set_count = math.comb(self._matrix.column_count, len(rule))
        log_condition_counts = sum(map(self._compute_log_condition_count, rule))
        return math.log(self._family_count * column_set_count) + log_condition_counts

    def _compute_log_condition_count(self, condition: BinCondition) -> float:
        """Count the column's conditions of this form, times its number of forms.

        The forms of a categorical column are each size of a set, and the missing code.
        """
        column_index, condition_type, codes = condition
        bin_count = self._matrix.regular_bin_counts[column_index]
        form_count = _ORDERED_FORM_COUNT if self._matrix.is_ordered[column_index] else bin_count + 1
        if condition_type == "missing":
            condition_count = 1
        elif condition_type == "levels":
            condition_count = math.comb(bin_count, len(codes))
        elif codes[0] == 0 or codes[-1] == bin_count - 1:
            condition_count = 2 * (bin_count - 1)
        else:
            condition_count = math.comb(bin_count - 1, 2)
        return math.log(form_count * condition_count)

    def _compute_log_p(self, inner: CoverSums, outer: CoverSums) -> float:
        return float(log_ndtr(-compute_z_score(inner, outer, is_class=self._is_class)))


def compute_z_score(inner: CoverSums, outer: CoverSums, *, is_class: bool) -> float:
    """Compute how far the mean of the `inner` rows is above that of the other `outer` rows.

    The result is in standard errors, and is 0 if the mean is not higher. For a class it is √G.
    """
    fraction = inner.weight / outer.weight
    mean = outer.target_sum / outer.weight
    excess = inner.target_sum - mean * inner.weight
    if excess <= 0 or fraction >= 1 - RELATIVE_TOLERANCE:
        return 0.0
    if is_class:
        return math.sqrt(max(_compute_scalar_g_statistic(inner, outer), 0.0))

    assert outer.target_squares is not None
    total_squares = outer.target_squares - mean * outer.target_sum
    variance = total_squares * fraction * (1 - fraction)
    if inner.target_squares is not None:
        # Use the unpooled variance if it is larger, or a single outlier would be significant.
        inner_squares = inner.target_squares - 2 * mean * inner.target_sum + mean**2 * inner.weight
        other_squares = total_squares - inner_squares
        unpooled_variance = inner_squares * (1 - fraction) ** 2 + other_squares * fraction**2
        variance = max(variance, unpooled_variance)
    if variance > RELATIVE_TOLERANCE * outer.target_squares * fraction:
        return excess / math.sqrt(variance)
    return 0.0


def _compute_scalar_g_statistic(inner: CoverSums, outer: CoverSums) -> float:
    """Compute `compute_2x2_g_statistic` for one table, in Python floats.

    It runs for each of thousands of rules, where the array version's dozens of NumPy calls would
    dominate the time.
    """
    other_weight = outer.weight - inner.weight
    other_hits = outer.target_sum - inner.target_sum
    return 2 * (
        _compute_log_likelihood(inner.target_sum, inner.weight)
        + _compute_log_likelihood(other_hits, other_weight)
        - _compute_log_likelihood(outer.target_sum, outer.weight)
    )


def _compute_log_likelihood(hits: float, row_count: float) -> float:
    """Compute the binomial log-likelihood of `hits` among `row_count` rows, at their own rate."""
    counts = (hits, row_count - hits)
    return sum(count * math.log(count / row_count) for count in counts if count > 0)


def _remove_condition(rule: Conjunction, index: int) -> Conjunction:
    return rule[:index] + rule[index + 1 :]


def _replace_codes(rule: Conjunction, index: int, codes: tuple[int, ...]) -> Conjunction:
    return (*rule[:index], rule[index]._replace(codes=codes), *rule[index + 1 :])
