"""The methods for categorical columns, compared with their definitions on batches of segments."""

from collections import Counter
from fractions import Fraction
from itertools import combinations
from unittest.mock import patch

import numpy as np
import pytest
from scipy import stats

from polars_disc._search import level_homogeneity
from polars_disc.methods.frequent_levels import FrequentLevels
from polars_disc.methods.merge_levels import MergeLevels
from tests.methods import reference
from tests.methods.test_batches import build_value_counts, make_uneven_segments
from tests.methods.test_dynamic_programming import build_single_class_counts

OTHER_LEVEL = 10**6
PRIOR_ROW_COUNT = 10


def get_level_bins(result, segment_id):
    """Return the bin index of each listed level as a dict, and that of the other levels."""
    levels, bin_indices, other_bin_indices = result.level_sets
    segment_levels = levels[segment_id].tolist()
    segment_bins = bin_indices[levels.offsets[segment_id] : levels.offsets[segment_id + 1]].tolist()
    assert segment_levels == sorted(segment_levels)
    return dict(zip(segment_levels, segment_bins, strict=True)), other_bin_indices[segment_id]


def build_level_counts(segments, target_type):
    if target_type == "continuous":
        columns, targets = zip(*segments, strict=True)
        return build_single_class_counts(columns, targets=targets)
    return build_value_counts(segments)


def compute_within_bin_p_value(x, y, bins, target_type):
    """Test whether the levels differ within `bins`, each of which is a list of levels."""
    degrees_of_freedom = sum(map(len, bins)) - len(bins)
    if not degrees_of_freedom:
        return 1
    bin_masks = [np.isin(x, bin_levels) for bin_levels in bins]
    if target_type == "continuous":
        within_levels = sum(y[x == level].var() * (x == level).sum() for level in set(x))
        within_bins = sum(y[mask].var() * mask.sum() for mask in bin_masks)
        residual_degrees_of_freedom = len(x) - len(set(x))
        residual_variance = within_levels / residual_degrees_of_freedom
        f_statistic = (within_bins - within_levels) / degrees_of_freedom / residual_variance
        return stats.f.sf(f_statistic, degrees_of_freedom, residual_degrees_of_freedom)
    tables = [stats.contingency.crosstab(x[mask], y[mask]).count for mask in bin_masks]
    chi2 = sum(stats.chi2_contingency(table, correction=False).statistic for table in tables)
    return stats.chi2.sf(chi2, degrees_of_freedom * (len(set(y)) - 1))


def sort_reference_levels(x, y, target_type):
    target = y
    if target_type == "many":
        indicators = np.equal.outer(y, np.unique(y))
        proportions = np.array([indicators[x == level].mean(axis=0) for level in x])
        centered_proportions = proportions - proportions.mean(axis=0)
        component = np.linalg.svd(centered_proportions, full_matrices=False).Vh[0]
        target = indicators @ component * np.sign(component[abs(component).round(9).argmax()])

    def compute_shrunken_mean(level):
        total = target[x == level].sum() + PRIOR_ROW_COUNT * target.mean()
        return round(total / ((x == level).sum() + PRIOR_ROW_COUNT), 10)

    return sorted(sorted(set(x)), key=compute_shrunken_mean)


def find_reference_bins(x, y, target_type, method):
    """Try every partition of the sorted levels, and return each bin as a list of levels."""
    levels = sorted(set(x)) if method.ordered else sort_reference_levels(x, y, target_type)
    ranks = [levels.index(level) for level in x]
    best_score = 0
    best_bins = [levels]
    for cut_count in range(1, method.max_bins):
        if (
            method.alpha
            and compute_within_bin_p_value(x, y, best_bins, target_type) >= method.alpha
        ):
            break
        for cuts in combinations(range(len(levels) - 1), cut_count):
            min_row_count = min(
                counts.total() for counts in reference.count_classes_by_bin(ranks, y, cuts)
            )
            if min_row_count < method.min_share * len(x):
                continue
            score, _ = reference.compute_optimal_objective(ranks, y.tolist(), cuts, target_type)
            if score > best_score + reference.SCORE_TOLERANCE:
                best_score = score
                best_bins = np.split(levels, np.array(cuts) + 1)
    return best_bins


def merge_reference_levels(x, y, target_type, method):
    """Return the expected result of `get_level_bins`."""
    row_counts = Counter(x)
    x = np.array([level if row_counts[level] >= method.min_rows else OTHER_LEVEL for level in x])
    if target_type != "continuous":
        labels, y = np.unique(y, return_inverse=True)
        target_type = "two" if len(labels) == 2 else "many"
    bins = find_reference_bins(x, y, target_type, method)
    if len(bins) == 1:
        return {}, 0
    bin_indices = {level: index for index, bin_levels in enumerate(bins) for level in bin_levels}
    other_bin_index = bin_indices.pop(OTHER_LEVEL, len(bins))
    return bin_indices, other_bin_index


@pytest.mark.parametrize(
    "options", [{}, {"ordered": True, "min_share": 0.125}, {"alpha": None, "max_bins": 3}], ids=str
)
@pytest.mark.parametrize("target_type", ["classes", "continuous"])
def test_merge_levels_matches_brute_force_over_the_sorted_levels(target_type, options):
    rng = np.random.default_rng(0)
    segments = [(np.clip(x, -3, 3) + 3, np.array(y)) for x, y in make_uneven_segments(100, 300)]
    segments = [(x, y) for x, y in segments if len(set(x)) > 1]
    if target_type == "continuous":
        segments = [(x, y / 4 + rng.integers(0, 3, len(y)) / 4) for x, y in segments]
    method = MergeLevels(**{"min_rows": 4, "max_bins": 4, **options})

    # The variance correction can only withhold bins, and is tested in test_noise.py.
    with patch.object(level_homogeneity, "_compute_variance_inflation", return_value=1.0):
        result = method.find_batch_cuts(build_level_counts(segments, target_type))

    expected = [merge_reference_levels(x, y, target_type, method) for x, y in segments]
    assert sum(bool(bin_indices) for bin_indices, _ in expected) > 20
    assert [get_level_bins(result, index) for index in range(len(segments))] == expected


@pytest.mark.parametrize(("level_count", "row_count"), [(60, 60_000), (600, 400_000)])
@pytest.mark.parametrize("target_type", ["two", "many", "continuous"])
def test_merge_levels_recovers_three_injected_groups(target_type, level_count, row_count):
    rng = np.random.default_rng(0)
    level_groups = rng.integers(0, 3, level_count)
    x = rng.integers(0, level_count, row_count)
    y = (rng.random(row_count) < 0.1 + 0.3 * level_groups[x]).astype(int)
    if target_type == "many":
        y = y + rng.integers(0, 2, row_count) * 2
    elif target_type == "continuous":
        y = y + rng.random(row_count)

    result = MergeLevels().find_batch_cuts(build_level_counts([(x, y)], target_type))

    bin_indices, other_bin_index = get_level_bins(result, 0)
    assert other_bin_index == 3
    assert len(set(zip(level_groups, bin_indices.values(), strict=True))) == 3


def test_merge_levels_reports_why_a_segment_has_no_bins():
    y = np.arange(200) % 2
    segments = [(np.arange(200), y), (np.arange(200) // 50, y), (y, y)]

    result = MergeLevels().find_batch_cuts(build_value_counts(segments))

    expected = [({}, 0), ({}, 0), ({0: 0, 1: 1}, 2)]
    assert [get_level_bins(result, segment_id) for segment_id in range(3)] == expected
    assert "IDs" in result.diagnostics[0]
    assert "do not differ significantly" in result.diagnostics[1]
    assert result.diagnostics[2] is None


@pytest.mark.parametrize(("max_bins", "min_share"), [(10, 0.01), (3, 0), (4, 0.2), (1, 0)])
def test_frequent_levels_batch_matches_definition(max_bins, min_share):
    segments = [(np.abs(x), y) for x, y in make_uneven_segments(300, 200)]
    segments = [(x, y) for x, y in segments if len(set(x)) > 1]

    result = FrequentLevels(max_bins, min_share).find_batch_cuts(build_value_counts(segments))

    for segment_id, (x, _) in enumerate(segments):
        row_counts = Counter(x.tolist())
        min_row_count = Fraction(str(min_share)) * len(x)
        levels = [level for level in row_counts if row_counts[level] >= min_row_count]
        levels.sort(key=lambda level: (-row_counts[level], level))
        if len(levels) < len(row_counts) or len(levels) > max_bins:
            levels = levels[: max_bins - 1]
        expected_bins = {level: bin_index for bin_index, level in enumerate(levels)}
        assert get_level_bins(result, segment_id) == (expected_bins, len(levels))
