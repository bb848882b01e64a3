"""K-means, equal bins and `Optimal` on batches of uneven segments, and on extreme magnitudes."""

import math
from collections import Counter
from fractions import Fraction
from itertools import accumulate, pairwise
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest

import polars_disc as disc
from polars_disc._counting.value_counts import TARGET_SQUARES, TARGET_SUM, WEIGHT, ValueCounts
from polars_disc._search import kmeans_bounds
from polars_disc._utils.ragged import lengths_to_offsets
from tests.methods import reference
from tests.methods.test_batches import build_value_counts, make_uneven_segments
from tests.support import assign_bins, fit_cuts, force_branch_and_bound, get_method_name


def build_single_class_counts(columns, weights=None, targets=None):
    """Count each column as one segment, with optional weights and a continuous target."""
    orders = [np.argsort(column) for column in columns]

    def sort_and_concatenate(arrays):
        pairs = zip(arrays, orders, strict=True)
        return np.concatenate([np.array(array)[order] for array, order in pairs])

    sums = {}
    if weights is not None:
        sums[WEIGHT] = sort_and_concatenate(weights)
    if targets is not None:
        sums[TARGET_SUM] = sort_and_concatenate(targets)
        sums[TARGET_SQUARES] = sums[TARGET_SUM] ** 2
    offsets = lengths_to_offsets(np.array([len(column) for column in columns]))
    return ValueCounts.from_sorted(sort_and_concatenate(columns), offsets, 1, sums)


def assert_same_partitions(result, columns, find_expected_cuts):
    for segment_id, x in enumerate(columns):
        assert assign_bins(x, result.cuts[segment_id]) == assign_bins(x, find_expected_cuts(x)), x


@pytest.mark.parametrize("use_pruning", [False, True])
@pytest.mark.parametrize("bins", [2, 5, None])
def test_kmeans_batch_matches_reference(bins, use_pruning):
    columns = [x for x, _ in make_uneven_segments(200, 24)]
    columns[::7] = [[*x, 10**12, -(10**9), 10**12 + 3] for x in columns[::7]]
    with force_branch_and_bound(use_pruning):
        result = disc.KMeans(bins).find_batch_cuts(build_single_class_counts(columns))

    def find_expected_cuts(x):
        _, cuts = reference.solve_kmeans(x, bins or math.isqrt(len(set(x))))
        return cuts

    assert_same_partitions(result, columns, find_expected_cuts)


def find_reference_equal_frequency_cuts(x, bin_count):
    values, counts = zip(*sorted(Counter(x).items()), strict=True)
    bin_count = min(bin_count, len(values))
    cumulative_counts = [0, *accumulate(counts)]

    # Isolate the frequent values.
    edges = {0, len(values)}
    for index in sorted(range(len(values)), key=lambda index: -counts[index]):
        new_edges = edges | {index, index + 1}
        if counts[index] * bin_count > len(x) and len(new_edges) <= bin_count + 1:
            edges = new_edges

    # Allocate the bins to the ranges between those edges.
    bin_counts = dict.fromkeys(pairwise(sorted(edges)), 1)

    def compute_mean_bin_size(value_range):
        start, stop = value_range
        return Fraction(cumulative_counts[stop] - cumulative_counts[start], bin_counts[value_range])

    while sum(bin_counts.values()) < bin_count:
        splittable_ranges = [
            (start, stop) for start, stop in bin_counts if bin_counts[start, stop] < stop - start
        ]
        bin_counts[max(splittable_ranges, key=compute_mean_bin_size)] += 1

    # Apply Weka's rule within each range.
    for (start, stop), range_bin_count in bin_counts.items():
        edge = start
        for remaining_bins in range(range_bin_count, 1, -1):
            remaining_rows = cumulative_counts[stop] - cumulative_counts[edge]
            ideal_count = cumulative_counts[edge] + Fraction(remaining_rows, remaining_bins)
            edge = min(
                range(stop - remaining_bins + 1, edge, -1),
                key=lambda candidate: abs(cumulative_counts[candidate] - ideal_count),
            )
            edges.add(edge)
    return [values[edge - 1] for edge in sorted(edges)[1:-1]]


@pytest.mark.parametrize("has_ties", [False, True])
@pytest.mark.parametrize("bins", [2, 4, 7, 20])
def test_equal_frequency_batch_matches_reference(bins, has_ties):
    columns = [x if has_ties else list(set(x)) for x, _ in make_uneven_segments(300, 150)]
    result = disc.EqualFrequency(bins).find_batch_cuts(build_single_class_counts(columns))
    assert_same_partitions(result, columns, lambda x: find_reference_equal_frequency_cuts(x, bins))


@pytest.mark.parametrize("has_ties", [False, True])
def test_quantiles_batch_matches_order_statistics(has_ties):
    columns = [sorted(x if has_ties else set(x)) for x, _ in make_uneven_segments(300, 150)]
    method = disc.Quantiles([0.7, 0, 0.1, 0.3, 1, 0.99])
    result = method.find_batch_cuts(build_single_class_counts(columns))

    def find_expected_cuts(x):
        return {x[(len(x) * percent - 1) // 100] for percent in (10, 30, 70, 99)}

    assert_same_partitions(result, columns, find_expected_cuts)


def test_quantiles_of_one_to_a_hundred_are_the_percentages():
    assert fit_cuts(disc.Quantiles([0.3, 0.7]), range(1, 101)) == [30, 70]


def test_quantiles_rejects_probabilities_above_one():
    with pytest.raises(disc.OptionError, match="from 0 to 1, not 30"):
        disc.Quantiles([30, 70])


def test_equal_width_cuts_are_correctly_rounded():
    rng = np.random.default_rng(0)
    min_max = np.sort(rng.choice(10**5, (200, 2), replace=False) - 5000)
    integer_scale = 9 * 10**13
    method = disc.EqualWidth(7)
    float_cuts = method.find_batch_cuts(build_single_class_counts(min_max / 100)).cuts
    integer_cuts = method.find_batch_cuts(build_single_class_counts(min_max * integer_scale)).cuts
    for segment_id, (minimum, maximum) in enumerate(min_max.tolist()):
        exact_cuts = [minimum + Fraction(maximum - minimum, 7) * step for step in range(1, 7)]
        expected_floats = [float(cut / 100) for cut in exact_cuts]
        expected_integers = [math.floor(cut * integer_scale) for cut in exact_cuts]
        assert float_cuts[segment_id].tolist() == expected_floats
        assert integer_cuts[segment_id].tolist() == expected_integers


@pytest.mark.parametrize("trend", ["ascending", "descending", "peak", "valley", None])
@pytest.mark.parametrize("is_continuous", [False, True])
def test_optimal_batch_matches_brute_force(is_continuous, trend):
    segments = [([value % 7 for value in x], y) for x, y in make_uneven_segments(150, 40)]
    segments = [(x, y) for x, y in segments if len(set(x)) > 1]
    if is_continuous:
        segments = [(x, [label / 2 for label in y]) for x, y in segments]
        columns, targets = zip(*segments, strict=True)
        counts = build_single_class_counts(columns, targets=targets)
    else:
        counts = build_value_counts(segments)

    method = disc.Optimal(max_bins=4, min_share=0.1, trend=trend, alpha=None)
    result = method.find_batch_cuts(counts)

    for segment_id, (x, y) in enumerate(segments):
        if is_continuous:
            target_type = "continuous"
            target = y
        else:
            labels = sorted(set(y))
            target_type = "two" if len(labels) == 2 else "many"
            target = [labels.index(label) for label in y]
        cuts = result.cuts[segment_id]
        max_score, min_cut_count = reference.solve_optimal(x, target, target_type, 4, 0.1, trend)
        score, rates = reference.compute_optimal_objective(x, target, cuts, target_type)
        assert score == pytest.approx(max_score, abs=1e-9)
        assert len(cuts) == min_cut_count
        assert target_type == "many" or reference.follows_trend(rates, trend)


@pytest.mark.parametrize(
    "method",
    [
        disc.KMeans(6),
        disc.KMeans(4, algorithm="lloyd"),
        disc.KMeans(epsilon=2, exact_below=5),
        disc.Optimal(candidates=16),
    ],
    ids=get_method_name,
)
def test_batch_of_long_segments_matches_each_segment_alone(method):
    segments = make_uneven_segments(100, 900)
    rng = np.random.default_rng(0)
    counts = build_value_counts(segments, [rng.uniform(0.1, 3, len(x)) for x, _ in segments])
    batch_cuts = method.find_batch_cuts(counts).cuts
    assert len(batch_cuts.values) > 100
    for segment_id in range(len(segments)):
        segment = counts.slice_segments(segment_id, segment_id + 1)
        segment = segment.filter_strata(np.ones(1, dtype=bool), segment.class_totals[:, 0] > 0)
        assert batch_cuts[segment_id].tolist() == method.find_batch_cuts(segment).cuts[0].tolist()


def compute_sum_of_squares(x, weights, edges):
    total = 0
    for cluster, cluster_weights in zip(np.split(x, edges), np.split(weights, edges), strict=True):
        mean = cluster_weights @ cluster / cluster_weights.sum()
        total += cluster_weights @ (cluster - mean) ** 2
    return total


@pytest.mark.parametrize("use_pruning", [False, True])
def test_kmeans_with_weights_of_many_magnitudes_is_optimal_up_to_rounding(use_pruning):
    rng = np.random.default_rng(0)
    columns = [rng.normal(size=30) for _ in range(20)]
    column_weights = [10 ** rng.uniform(-rng.integers(1, 30), 0, 30) for _ in columns]
    counts = build_single_class_counts(columns, column_weights)
    with force_branch_and_bound(use_pruning):
        result = disc.KMeans(3).find_batch_cuts(counts)

    all_edges = [(lower, upper) for upper in range(30) for lower in range(1, upper)]
    for segment_id in range(len(columns)):
        segment = counts.slice_segments(segment_id, segment_id + 1)
        x = segment.values
        weights = segment.get_value_sums()
        minimum = min(compute_sum_of_squares(x, weights, edges) for edges in all_edges)
        tolerance = 1e-12 * compute_sum_of_squares(x, weights, [1])
        result_edges = x.searchsorted(result.cuts[segment_id], "right")
        assert len(result_edges) == 2
        assert compute_sum_of_squares(x, weights, result_edges) <= minimum + tolerance


@pytest.mark.parametrize(
    "method",
    [disc.KMeans(), disc.KMeans(algorithm="lloyd"), disc.EqualFrequency(32)],
    ids=get_method_name,
)
def test_exponentially_decaying_weights_give_cuts_within_the_range(method):
    x = np.sort(np.random.default_rng(0).normal(size=3650))
    weights = 0.5 ** (np.arange(3650) / 30)
    cuts = method.find_batch_cuts(build_single_class_counts([x], [weights])).cuts[0]
    assert len(cuts) == 31 or (method.name == "kmeans" and method.algorithm == "lloyd")
    assert x[0] <= cuts[0] < cuts[-1] < x[-1]


def test_kmeans_solves_each_order_of_magnitude_about_once():
    rng = np.random.default_rng(0)
    exponents = rng.integers(0, 19, 2000)
    x = 10.0**exponents + rng.random(2000)
    with patch.object(kmeans_bounds, "_solve_batch", wraps=kmeans_bounds._solve_batch) as solve:
        cuts = fit_cuts("kmeans", x)
    assert 0 < solve.call_count < 20
    assert len(cuts) == 31
    # No bin mixes two orders of magnitude.
    assert len(set(zip(np.searchsorted(cuts, x), exponents, strict=True))) == 32


@pytest.mark.parametrize(
    ("x", "expected_cut"),
    [
        ([0.1, 0.2, 0.7, 0.8], 0.45),
        ([1000000.1, 1000000.2, 1000000.7, 1000000.8], 1000000.45),
        ([-1.6e308, -1.4e308, 1.6e308, 1.6e308], pytest.approx(5e306)),
        ([2**62, 2**62 + 2, 2**62 + 20, 2**62 + 23], 2**62 + 11),
    ],
)
def test_kmeans_cuts_halfway_between_centers_without_rounding_noise(x, expected_cut):
    assert fit_cuts(disc.KMeans(2), x) == [expected_cut]


@pytest.mark.parametrize(
    ("method", "column"),
    [(disc.Optimal(), "x"), (disc.MergeLevels(), "level")],
    ids=get_method_name,
)
def test_grouped_fit_with_exponentially_decaying_weights_has_finite_counts(method, column):
    rng = np.random.default_rng(0)
    row_count = 3000
    x = rng.normal(size=row_count)
    frame = pl.DataFrame(
        {
            "x": x,
            "level": x.round().astype(str),
            "group": np.minimum(rng.geometric(0.02, row_count), 150),
            "y": np.sin(x),
            "weight": 0.5 ** (np.arange(row_count) / 30),
        }
    )
    model = disc.fit(frame, "y", columns=column, methods=method, weights="weight", by="group")
    assert model.table()["count"].is_finite().all()
