"""The subgroup search on binned matrices, compared with brute force and with injected rules."""

from itertools import combinations, product

import numpy as np
import pytest

from polars_disc._search.subgroups.beam_search import MAX_PAIRED_COLUMNS
from polars_disc._search.subgroups.binned_matrix import (
    BinnedMatrix,
    bin_numeric_column,
    build_histograms,
    find_candidate_cuts,
)
from polars_disc._search.subgroups.covers import CoverSums
from polars_disc._search.subgroups.filtering import find_subgroups
from polars_disc._search.subgroups.significance import compute_z_score
from polars_disc._search.subgroups.targets import build_class_targets, build_mean_target
from polars_disc._stats.hypothesis_tests import compute_2x2_g_statistic


def make_random_matrix(rng, row_count, bin_counts, is_ordered=None, reserved_code_count=0):
    """Draw uniform codes. The first reserved code is a missing value, and the second is special."""
    columns = [rng.integers(0, count + reserved_code_count, row_count) for count in bin_counts]
    is_ordered = is_ordered or [True] * len(bin_counts)
    return BinnedMatrix(np.array(columns, np.uint8), bin_counts, is_ordered)


def make_event_targets(rng, cover):
    """Draw events at a rate of 80% inside `cover`, and 10% outside."""
    is_event = rng.random(len(cover)) < np.where(cover, 0.8, 0.1)
    return build_class_targets(is_event, None, [1])


def get_codes_by_column(subgroup):
    return {condition.column_index: condition.codes for condition in subgroup.conditions}


def list_condition_covers(matrix, column_index):
    bin_count = matrix.regular_bin_counts[column_index]
    if matrix.is_ordered[column_index]:
        bounds = combinations(range(bin_count + 1), 2)
        code_sets = [range(start, stop) for start, stop in bounds if stop - start < bin_count]
    else:
        code_sets = []
        for length in range(1, bin_count + 1):
            code_sets.extend(combinations(range(bin_count), length))
    code_sets.append([bin_count])  # The missing code.
    return [np.isin(matrix.codes[column_index], codes) for codes in code_sets]


def compute_max_quality(matrix, y, weights, depth, size_weight, min_support):
    """Score every rule of up to `depth` conditions."""
    column_covers = [list_condition_covers(matrix, index) for index in range(matrix.column_count)]
    rule_covers = []
    for length in range(1, depth + 1):
        for columns in combinations(column_covers, length):
            rule_covers.extend(np.all(conditions, axis=0) for conditions in product(*columns))
    covers = np.array(rule_covers)
    covers = covers[covers @ weights >= max(min_support * weights.sum(), 1e-9)]
    cover_weights = covers @ weights
    mean_differences = covers @ (weights * y) / cover_weights - np.average(y, weights=weights)
    return ((cover_weights / weights.sum()) ** size_weight * mean_differences).max()


@pytest.mark.parametrize("target_type", ["two classes", "three classes", "continuous"])
@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("seed", range(8))
def test_find_subgroups_matches_brute_force_up_to_two_conditions(target_type, depth, seed):
    rng = np.random.default_rng(seed)
    row_count = 150
    has_levels = seed % 2 == 0
    options = {
        "depth": depth,
        "size_weight": [0.5, 1, 0.2, 0.8][seed // 2],
        # The best of all sets of levels is guaranteed only if no minimum support excludes it.
        "min_support": 0 if has_levels else 0.08,
    }
    is_ordered = [not has_levels, True, True, True]
    matrix = make_random_matrix(rng, row_count, [4, 6, 2, 5], is_ordered, seed % 3)
    weights = rng.integers(0, 4, row_count).astype(float) if seed > 3 else None
    if target_type == "continuous":
        y_by_class = {None: rng.normal(50, 9, size=row_count)}
        targets = [build_mean_target(y_by_class[None], weights)]
    else:
        target_classes = [1] if target_type == "two classes" else [0, 1, 2]
        class_codes = rng.integers(0, target_classes[-1] + 1, row_count)
        y_by_class = {class_code: class_codes == class_code for class_code in target_classes}
        targets = build_class_targets(class_codes, weights, target_classes)

    best = find_subgroups(matrix, targets, weights, alpha=None, **options)[0]

    weights = np.ones(row_count) if weights is None else weights
    expected = max(compute_max_quality(matrix, y, weights, **options) for y in y_by_class.values())
    assert best.quality == pytest.approx(expected, rel=1e-5)
    cover = matrix.compute_cover(best.conditions)
    y = y_by_class[best.class_code]
    assert best.total_weight == weights[cover].sum()
    assert best.mean == pytest.approx(np.average(y[cover], weights=weights[cover]))
    assert best.overall_mean == pytest.approx(np.average(y, weights=weights))


@pytest.mark.parametrize(
    "injected_rule",
    [
        {0: range(8, 13)},
        {1: range(12, 20), 2: range(6)},
        {0: range(4, 12), 1: range(10), 3: range(8, 20)},
        {4: (1, 4, 6)},
        {2: range(10, 20), 4: (0, 3, 7), 5: (1, 2)},
        {0: (20,), 3: range(12)},
    ],
    ids=["range", "two tails", "three conditions", "levels", "tail and levels", "missing"],
)
def test_find_subgroups_ranks_an_injected_rule_first(injected_rule):
    rng = np.random.default_rng(0)
    bin_counts = [20, 20, 20, 20, 8, 5]
    is_ordered = [True, True, True, True, False, False]
    matrix = make_random_matrix(rng, 8000, bin_counts, is_ordered, reserved_code_count=2)
    masks = [np.isin(matrix.codes[index], codes) for index, codes in injected_rule.items()]
    cover = np.all(masks, axis=0)
    mean_targets = [build_mean_target(2 * cover + rng.normal(size=8000), None)]
    expected = {index: tuple(codes) for index, codes in injected_rule.items()}

    for targets in (make_event_targets(rng, cover), mean_targets):
        best = find_subgroups(matrix, targets)[0]
        assert get_codes_by_column(best) == expected
        assert best.p_value < 1e-9


@pytest.mark.parametrize(
    ("is_ordered", "low", "high"), [(True, (0, 1, 2), (3, 4, 5)), (False, (0, 2, 5), (1, 3, 4))]
)
def test_find_subgroups_returns_both_rules_of_xor(is_ordered, low, high):
    rng = np.random.default_rng(1)
    matrix = make_random_matrix(rng, 3000, [6] * 12, [is_ordered] * 12)
    cover = np.isin(matrix.codes[3], low) != np.isin(matrix.codes[9], low)
    subgroups = find_subgroups(matrix, make_event_targets(rng, cover), top=2)
    rules = sorted(map(get_codes_by_column, subgroups), key=str)
    assert rules == [{3: low, 9: high}, {3: high, 9: low}]


def test_find_subgroups_returns_a_rule_for_each_of_three_classes():
    rng = np.random.default_rng(2)
    matrix = make_random_matrix(rng, 3000, [10] * 5)
    class_codes = np.where(matrix.codes[0] < 5, 0, np.where(matrix.codes[1] < 5, 1, 2))
    subgroups = find_subgroups(matrix, build_class_targets(class_codes, None, range(3)), top=3)
    low = tuple(range(5))
    high = tuple(range(5, 10))
    expected = {0: {0: low}, 1: {0: high, 1: low}, 2: {0: high, 1: high}}
    rules = {subgroup.class_code: get_codes_by_column(subgroup) for subgroup in subgroups}
    assert rules == expected


def test_find_subgroups_pairs_a_screened_out_column_with_the_beam():
    rng = np.random.default_rng(3)
    matrix = make_random_matrix(rng, 3000, [2] * (4 * MAX_PAIRED_COLUMNS))
    strong_column, weak_column = matrix.codes[[200, 7]]
    # The two effects of the weak column cancel, so alone it is the weakest of all.
    rates = np.where(
        strong_column, np.where(weak_column, 0.9, 0.5), np.where(weak_column, 0.0, 0.4)
    )
    targets = build_class_targets(rng.random(3000) < rates, None, [1])
    best = find_subgroups(matrix, targets, depth=2, size_weight=0.2)[0]
    assert get_codes_by_column(best) == {7: (1,), 200: (1,)}


@pytest.mark.parametrize("alpha", [0.05, None])
def test_find_subgroups_returns_sorted_minimal_and_nonredundant_rules(alpha):
    rng = np.random.default_rng(4)
    matrix = make_random_matrix(rng, 4000, [12] * 5)
    y = matrix.codes[:3].sum(axis=0) + rng.normal(size=4000)
    targets = [build_mean_target(y, None)]

    subgroups = find_subgroups(matrix, targets, top=6, min_support=0.05, alpha=alpha)

    def compute_quality(conditions):
        cover = matrix.compute_cover(conditions)
        return cover.mean() ** 0.5 * (y[cover].mean() - y.mean())

    assert len(subgroups) == 6
    expected = sorted(
        (compute_quality(subgroup.conditions) for subgroup in subgroups), reverse=True
    )
    assert [subgroup.quality for subgroup in subgroups] == pytest.approx(expected)
    for subgroup in subgroups:
        assert subgroup.support >= 0.05
        for general_rule in combinations(subgroup.conditions, len(subgroup.conditions) - 1):
            assert compute_quality(general_rule) < subgroup.quality
    covers = [matrix.compute_cover(subgroup.conditions) for subgroup in subgroups]
    for left, right in combinations(covers, 2):
        assert (left & right).sum() <= (left | right).sum() / 2


def make_noise_targets(rng, distribution, row_count):
    match distribution:
        case "balanced":
            return build_class_targets(rng.random(row_count) < 0.5, None, [1])
        case "rare event":
            return build_class_targets(rng.random(row_count) < 0.03, None, [1])
        case "three classes":
            return build_class_targets(rng.integers(0, 3, row_count), None, range(3))
        case "right-skewed":
            return [build_mean_target(rng.lognormal(0, 2, row_count), None)]
        case "left-skewed":
            return [build_mean_target(-rng.lognormal(0, 2, row_count), None)]


@pytest.mark.parametrize(
    "distribution", ["balanced", "rare event", "three classes", "right-skewed", "left-skewed"]
)
def test_find_subgroups_finds_a_rule_in_at_most_a_tenth_of_noise_tables(distribution):
    rng = np.random.default_rng(5)
    false_positive_count = 0
    for row_count in [60, 300, 2000, 500] * 5:
        targets = make_noise_targets(rng, distribution, row_count)
        columns = [bin_numeric_column(rng.normal(size=row_count), None, targets) for _ in range(3)]
        codes = [column.codes for column in columns] + [rng.integers(0, 25, row_count)]
        bin_counts = [len(column.left_max_values) + 1 for column in columns] + [24]
        matrix = BinnedMatrix(np.array(codes, np.uint8), bin_counts, [True, True, True, False])
        false_positive_count += bool(find_subgroups(matrix, targets))
    assert false_positive_count <= 2


def test_find_subgroups_treats_integer_weights_as_repeated_rows():
    rng = np.random.default_rng(6)
    values = rng.normal(size=(3, 900))
    weights = rng.integers(0, 4, 900)
    is_event = values[0] * values[1] + rng.normal(size=900) > 1

    def run_search(values, is_event, weights):
        targets = build_class_targets(is_event, weights, [1])
        columns = [bin_numeric_column(column_values, weights, targets) for column_values in values]
        codes = np.array([column.codes for column in columns])
        bin_counts = [len(column.left_max_values) + 1 for column in columns]
        return find_subgroups(BinnedMatrix(codes, bin_counts, [True] * 3), targets, weights)

    subgroups = run_search(values, is_event, weights.astype(float))
    assert subgroups
    assert subgroups == run_search(values.repeat(weights, axis=1), is_event.repeat(weights), None)


@pytest.mark.parametrize(
    ("codes", "bin_counts", "y"),
    [
        ([[0, 0, 0, 0]], [1], [0, 0, 1, 1]),
        ([[0, 0, 0, 0], [1, 1, 1, 1]], [0, 0], [0, 0, 1, 1]),
        ([[0, 0, 1, 1], [0, 1, 0, 1]], [2, 2], [1, 1, 1, 1]),
        ([[0, 0, 1, 1], [0, 1, 0, 1]], [2, 2], [0, 0, 0, 0]),
        ([[0]], [1], [1]),
    ],
    ids=["constant", "no regular value", "all events", "no event", "one row"],
)
@pytest.mark.parametrize("is_ordered", [True, False])
def test_find_subgroups_returns_no_rule_for_degenerate_input(codes, bin_counts, y, is_ordered):
    matrix = BinnedMatrix(np.array(codes, np.uint8), bin_counts, [is_ordered] * len(bin_counts))
    class_targets = build_class_targets(np.array(y), None, [1])
    mean_targets = [build_mean_target(np.array(y) * 0.1, None)]
    assert find_subgroups(matrix, class_targets, alpha=None) == []
    assert find_subgroups(matrix, mean_targets, alpha=None) == []


@pytest.mark.parametrize(
    ("hits", "weight"), [(9.0, 20.0), (20.0, 20.0), (30.0, 30.0), (30.0, 99.0), (2.5, 3.25)]
)
def test_compute_z_score_of_a_class_is_the_root_of_the_shared_g_statistic(hits, weight):
    z_score = compute_z_score(CoverSums(weight, hits), CoverSums(100.0, 30.0), is_class=True)
    (expected,) = compute_2x2_g_statistic(*np.array([[hits], [weight], [30.0], [100.0]]))
    assert z_score**2 == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("row_count", [50, 40_000])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_build_histograms_matches_bincount_of_each_column(row_count, is_weighted):
    rng = np.random.default_rng(7)
    matrix = make_random_matrix(rng, row_count, [254, 254, 3, 30, 1], reserved_code_count=2)
    weights = rng.normal(size=row_count) if is_weighted else None
    expected = [
        np.bincount(codes, weights, code_count)
        for codes, code_count in zip(matrix.codes, matrix.code_counts, strict=True)
    ]
    histograms = build_histograms(matrix.codes, matrix.code_counts, weights)
    assert histograms == pytest.approx(np.concatenate(expected))


def test_find_candidate_cuts_returns_the_quantiles_and_the_best_split():
    event_counts = (np.arange(100) >= 93).astype(float)
    assert find_candidate_cuts(np.ones(100), [event_counts], 4).tolist() == [24, 49, 74, 92]


def test_find_candidate_cuts_keeps_quantiles_beside_a_dominant_value():
    event_counts = (np.arange(100) >= 93).astype(float)
    weights = np.append(1000.0, np.ones(99))
    assert len(find_candidate_cuts(weights, [event_counts], 10)) >= 5


def test_bin_numeric_column_ignores_nan_and_zero_weight_values_for_cuts():
    values = np.array([5, np.nan, -np.inf, 5, 7, 6])
    column = bin_numeric_column(values, np.array([1.0, 1, 1, 1, 1, 0]), [])
    assert column.codes.tolist() == [1, 3, 0, 1, 2, 2]
    assert column.left_max_values.tolist() == [-np.inf, 5]
    assert column.right_min_values.tolist() == [5, 7]
