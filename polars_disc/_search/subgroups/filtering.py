"""Select the proposed rules that are significant, minimal, and not redundant with a better one."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

from polars_disc._search.subgroups.beam_search import BeamSearch
from polars_disc._search.subgroups.binned_matrix import BinnedMatrix, Conjunction
from polars_disc._search.subgroups.covers import Bitset, CoverBitsets, MaskedSum
from polars_disc._search.subgroups.significance import ScoredSubgroup, SignificanceFilter
from polars_disc._search.subgroups.targets import SubgroupTarget
from polars_disc._utils.arrays import FloatArray
from polars_disc._utils.parallel import check_cancelled

MAX_JACCARD_SIMILARITY = 0.5
"""A rule is redundant if its cover is more similar than this to the cover of a better rule."""
_MIN_CANDIDATE_COUNT = 1000
"""The number of candidates for each target and rule length, unless `top` requires more."""


class _QueueEntry(NamedTuple):
    """A rule in the min-heap, which pops the highest quality and then the fewest conditions."""

    negative_quality: float
    condition_count: int
    target_index: int
    rule: Conjunction


def find_subgroups(
    matrix: BinnedMatrix,
    targets: Sequence[SubgroupTarget],
    weights: FloatArray | None = None,
    effective_weights: FloatArray | None = None,
    *,
    depth: int = 3,
    top: int = 10,
    min_support: float = 0.02,
    size_weight: float = 0.5,
    alpha: float | None = 0.05,
) -> list[ScoredSubgroup]:
    """Find the best subgroups for any of `targets`, in order of descending quality.

    The best rule of one or two conditions is exact among up to `MAX_PAIRED_COLUMNS` columns.
    Longer rules come from a beam search.

    Parameters
    ----------
    matrix
        The binned columns.
    targets
        The classes, or the mean, to search for.
    weights
        The row weights that `targets` were built with.
    effective_weights
        The weights rescaled within each class, which the tests treat as row counts. If None, the
        tests use `weights`.
    depth
        Maximum number of conditions in a rule.
    top
        Maximum number of rules.
    min_support
        Minimum fraction of the total weight that a rule must cover.
    size_weight
        The quality of a rule is `support ** size_weight * (mean - overall_mean)`.
    alpha
        The probability that a table of pure noise gets any rule. Each condition, each end of a
        range and each named level must also be significant, given the rule's other conditions.
        If None, a condition only needs to increase the quality.

    Examples
    --------
    >>> import numpy as np
    >>> from polars_disc._search.subgroups.binned_matrix import BinnedMatrix
    >>> from polars_disc._search.subgroups.targets import build_class_targets
    >>> month, hour = np.indices((12, 24), dtype=np.uint8).reshape(2, -1)
    >>> is_late = (4 <= month) & (month <= 6) & (hour >= 21)
    >>> matrix = BinnedMatrix(np.array([month, hour]), [12, 24], is_ordered=[True, True])
    >>> (best,) = find_subgroups(matrix, build_class_targets(is_late, None, [1]), top=1)
    >>> [condition.codes for condition in best.conditions], best.total_weight, best.mean
    ([(4, 5, 6), (21, 22, 23)], 9.0, 1.0)
    """
    has_weight = weights is None or weights.any()
    if not (targets and matrix.codes.size and has_weight):
        return []
    search = BeamSearch(matrix, weights, size_weight=size_weight, min_support=min_support)
    covers = CoverBitsets(matrix)
    depth = min(depth, matrix.column_count)
    family_count = depth * len(targets)
    max_candidate_count = max(_MIN_CANDIDATE_COUNT, 10 * top)

    filters = []
    queue = []
    for target_index, target in enumerate(targets):
        check_cancelled()
        rule_filter = SignificanceFilter(
            search, target, covers, effective_weights, alpha, family_count
        )
        filters.append(rule_filter)
        for candidate in search.find_candidates(target, depth, max_candidate_count):
            if rule_filter.can_be_significant(candidate):
                rule = candidate.conditions
                queue.append(_QueueEntry(-candidate.quality, len(rule), target_index, rule))

    sum_weights = MaskedSum.from_weights(weights, matrix.row_count)
    subgroups = _select_subgroups(queue, filters, covers, sum_weights, max_count=top)
    return sorted(subgroups, key=lambda subgroup: -subgroup.quality)


def _select_subgroups(
    queue: list[_QueueEntry],
    filters: Sequence[SignificanceFilter],
    covers: CoverBitsets,
    sum_weights: MaskedSum,
    max_count: int,
) -> list[ScoredSubgroup]:
    """Take rules greedily from `queue`. A rule that can be simplified is queued again as that."""
    heapq.heapify(queue)
    queued_rules = {(entry.target_index, entry.rule) for entry in queue}
    subgroups: list[ScoredSubgroup] = []
    subgroup_covers: list[Bitset] = []
    while queue and len(subgroups) < max_count:
        check_cancelled()
        entry = heapq.heappop(queue)
        cover = covers.compute_cover(entry.rule)
        if _is_redundant(cover, subgroups, subgroup_covers, sum_weights):
            continue

        rule_filter = filters[entry.target_index]
        simpler_rule = rule_filter.simplify_rule(entry.rule)
        if simpler_rule is None:
            subgroup = rule_filter.score_rule(entry.rule)
            if subgroup is not None:
                subgroups.append(subgroup)
                subgroup_covers.append(cover)
        elif simpler_rule and (entry.target_index, simpler_rule) not in queued_rules:
            queued_rules.add((entry.target_index, simpler_rule))
            quality = rule_filter.compute_quality(simpler_rule)
            new_entry = _QueueEntry(-quality, len(simpler_rule), entry.target_index, simpler_rule)
            heapq.heappush(queue, new_entry)
    return subgroups


def _is_redundant(
    cover: Bitset,
    subgroups: Sequence[ScoredSubgroup],
    subgroup_covers: Sequence[Bitset],
    sum_weights: MaskedSum,
) -> bool:
    """Test whether `cover` exceeds `MAX_JACCARD_SIMILARITY` with any of the selected subgroups."""
    weight = sum_weights(cover)
    for subgroup, subgroup_cover in zip(subgroups, subgroup_covers, strict=True):
        # The ratio of the two weights bounds the similarity, and needs no pass over the rows.
        smaller_weight = min(weight, subgroup.total_weight)
        if smaller_weight <= MAX_JACCARD_SIMILARITY * max(weight, subgroup.total_weight):
            continue
        intersection_weight = sum_weights(cover & subgroup_cover)
        union_weight = weight + subgroup.total_weight - intersection_weight
        if intersection_weight > MAX_JACCARD_SIMILARITY * union_weight:
            return True
    return False
