"""Noise seldom gets bins, and the two significance tests of `Optimal` follow their definitions."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import polars_disc as disc
from benches.noise import TARGETS, measure_false_positive_rate
from tests.methods import reference
from tests.methods.test_batches import build_value_counts, make_uneven_segments
from tests.methods.test_levels import build_level_counts
from tests.support import assign_bins

ALPHA = 0.05
MIN_SHARE = 0.05


@pytest.mark.parametrize(("row_count", "level_count"), [(200, None), (200, 5), (1500, 50)])
@pytest.mark.parametrize("target", TARGETS)
def test_at_most_one_noise_column_in_ten_gets_bins(target, row_count, level_count):
    assert measure_false_positive_rate(target, row_count, level_count, 300) <= 0.1


@pytest.mark.parametrize("target", ["2% events", "10 uneven classes", "log-normal"])
def test_small_noise_levels_with_skewed_target_seldom_get_bins(target):
    assert measure_false_positive_rate(target, 2600, 200, 500) <= 0.1


def test_optimal_without_alpha_bins_noise():
    assert measure_false_positive_rate("2% events", 1000, None, 30, alpha=None) > 0.9


def make_segment(*event_counts):
    """Return a segment in which value i has `event_counts[i]` events among 1,000 rows."""
    x = np.arange(len(event_counts)).repeat(1000)
    y = np.concatenate([np.arange(1000) < count for count in event_counts])
    return x, y.astype(int)


def test_optimal_merges_neighbors_with_similar_rates():
    counts = build_value_counts([make_segment(100, 101, 300)])
    assert disc.Optimal().find_batch_cuts(counts).cuts[0].tolist() == [1]
    assert disc.Optimal(alpha=None).find_batch_cuts(counts).cuts[0].tolist() == [0, 1]


def test_optimal_bins_u_shape_without_significant_single_cut():
    counts = build_value_counts([make_segment(520, 520, 455, 520, 520), make_segment(500, 510)])
    result = disc.Optimal().find_batch_cuts(counts)
    assert result.cuts[0].tolist() == [1, 2]
    assert result.diagnostics[0] is None
    assert "alpha=None" in result.diagnostics[1]


def compute_best_cut_p_value(x, y, target_type):
    row_count = len(x)
    statistics = [1]
    for cut in reference.list_candidate_cuts(x):
        is_left = x <= cut
        left_size = is_left.sum()
        if min(left_size, row_count - left_size) / row_count < MIN_SHARE:
            continue
        if target_type == "continuous":
            unexplained_fraction = max(1 - np.corrcoef(is_left, y)[0, 1] ** 2, 1e-12)
            statistics.append((2.5 - row_count) * math.log(unexplained_fraction))
            continue
        for label in set(y):
            is_class = y == label
            hits = (is_class & is_left).sum()
            g = reference.compute_g_statistic(hits, left_size, is_class.sum(), row_count)
            statistics.append(g)
    class_count = 2 if target_type == "continuous" else len(set(y))
    return reference.compute_maximally_selected_p_value(
        max(statistics), class_count, row_count, MIN_SHARE
    )


def compute_quintile_p_value(x, y, target_type):
    counts = build_value_counts([(x, np.zeros_like(x))])
    cuts = disc.EqualFrequency(5).find_batch_cuts(counts).cuts[0]
    bin_indices = np.array(assign_bins(x, cuts))
    if target_type == "continuous":
        samples = [y[bin_indices == bin_index] for bin_index in set(bin_indices)]
        return stats.f_oneway(*samples).pvalue
    table = stats.contingency.crosstab(bin_indices, y).count
    return stats.chi2_contingency(table, correction=False).pvalue


def is_associated(x, y, target_type):
    best_cut_p_value = compute_best_cut_p_value(x, y, target_type)
    return min(best_cut_p_value, compute_quintile_p_value(x, y, target_type)) < ALPHA / 2


def select_by_penalized_statistic(x, y, candidates, target_type):
    """Return the cuts with the highest test statistic minus a critical value for each cut."""
    objective_type = "continuous" if target_type == "continuous" else "many"
    objectives = []
    for cuts in candidates:
        objective, _ = reference.compute_optimal_objective(x, y.tolist(), cuts, objective_type)
        objectives.append(float(objective))
    cut_counts = np.array([len(cuts) for cuts in candidates])

    if target_type == "continuous":
        # The residual variance is that of the finest binning.
        variance = (y.var() * len(y) - objectives[-1]) / (len(y) - cut_counts[-1] - 1)
        statistics = np.array(objectives) / variance
        penalty = stats.chi2.isf(ALPHA, 1)
    else:
        # Convert mutual information in bits to G.
        statistics = 2 * math.log(2) * len(y) * np.array(objectives)
        penalty = stats.chi2.isf(ALPHA, len(set(y)) - 1)
    return candidates[np.argmax(statistics - penalty * cut_counts)]


@pytest.mark.parametrize("target_type", ["classes", "continuous"])
def test_optimal_selects_bin_count_by_penalized_statistic(target_type):
    rng = np.random.default_rng(0)
    segments = [(np.clip(x, -9, 9), np.array(y)) for x, y in make_uneven_segments(150, 200)]
    segments = [(x, y) for x, y in segments if len(set(x)) > 1 and len(x) > 9]
    if target_type == "continuous":
        segments = [(x, y / 4 + rng.random(len(y))) for x, y in segments]
    counts = build_level_counts(segments, target_type)
    method = disc.Optimal(max_bins=6)

    actual_cuts = method.find_batch_cuts(counts).cuts

    assert 20 < np.count_nonzero(actual_cuts.lengths) < len(segments) - 20
    cuts_by_limit = [
        replace(method, alpha=None, max_bins=max_bins).find_batch_cuts(counts).cuts
        for max_bins in range(1, 7)
    ]
    for index, (x, y) in enumerate(segments):
        expected_cuts = []
        if is_associated(x, y, target_type):
            candidates = [cuts[index].tolist() for cuts in cuts_by_limit]
            expected_cuts = select_by_penalized_statistic(x, y, candidates, target_type)
        assert actual_cuts[index].tolist() == expected_cuts
