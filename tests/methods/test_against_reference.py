"""Each search equals its brute-force reference, on the paths for small and for large inputs."""

from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import polars_disc as disc
from polars_disc._search.criteria import InformationGain
from tests.methods import reference
from tests.support import (
    assign_bins,
    fit_cuts,
    force_branch_and_bound,
    get_method_name,
    labeled_columns,
)

bin_limits = st.sampled_from([None, None, 2, 4])
on_both_paths = pytest.mark.parametrize("is_large", [False, True], ids=["small", "large"])


def assert_same_bins(method, x, y, expected_cuts, is_large=False):
    with force_branch_and_bound(is_large):
        cuts = fit_cuts(method, x, y)
    assert assign_bins(x, cuts) == assign_bins(x, expected_cuts)


@on_both_paths
@given(labeled_columns(200))
def test_mdlp_matches_reference(is_large, column):
    x, y = column
    assert_same_bins("mdlp", x, y, reference.find_mdlp_cuts(x, y), is_large)


@on_both_paths
@pytest.mark.parametrize(
    ("method_class", "options", "compute_score", "force_min_bins"),
    [
        (disc.CAIM, {}, reference.compute_caim_score, True),
        (disc.Ameva, {}, reference.compute_ameva_score, True),
        (disc.Ameva, {"force_min_bins": False}, reference.compute_ameva_score, False),
        (disc.CACC, {}, reference.compute_cacc_score, True),
        (disc.URCAIM, {}, reference.compute_ur_caim_score, False),
    ],
    ids=get_method_name,
)
@given(labeled_columns(70), bin_limits)
def test_greedy_method_matches_reference(
    is_large, method_class, options, compute_score, force_min_bins, column, max_bins
):
    x, y = column
    expected_cuts = reference.find_greedy_cuts(
        x, y, compute_score, force_min_bins=force_min_bins, max_bins=max_bins
    )
    assert_same_bins(method_class(max_bins=max_bins, **options), x, y, expected_cuts, is_large)


@on_both_paths
@given(labeled_columns(50), st.sampled_from([0.3, 0.8, 1]), st.sampled_from([None, 8]))
def test_hdd_matches_reference(is_large, column, coefficient, max_bins):
    x, y = column
    method = disc.HDD(coefficient=coefficient, max_bins=max_bins)
    assert_same_bins(method, x, y, reference.find_hdd_cuts(x, y, coefficient, max_bins), is_large)


@on_both_paths
@given(
    labeled_columns(),
    bin_limits,
    st.integers(1, 4),
    st.integers(1, 6),
    st.sampled_from(["majority", "euclidean"]),
)
def test_idd_matches_reference(is_large, column, bin_count, neighborhood, window, distance):
    x, y = column
    method = disc.IDD(bins=bin_count, neighborhood=neighborhood, window=window, distance=distance)
    expected_cuts = reference.find_idd_cuts(x, y, bin_count, neighborhood, window, distance)
    assert_same_bins(method, x, y, expected_cuts, is_large)


@given(labeled_columns(60), st.sampled_from([0.01, 0.05, 0.5]), bin_limits)
def test_chimerge_matches_reference(column, alpha, max_bins):
    x, y = column
    expected_cuts = reference.find_chimerge_cuts(x, y, alpha, max_bins)
    assert_same_bins(disc.ChiMerge(alpha=alpha, max_bins=max_bins), x, y, expected_cuts)


@given(labeled_columns(30, 4), st.integers(0, 2), st.integers(0, 99))
def test_modified_chi2_matches_reference(column, extra_column_count, seed):
    x, y = column
    rng = np.random.default_rng(seed)
    columns = {"x": x}
    for index in range(extra_column_count):
        columns[f"extra_{index}"] = (rng.integers(0, 9, len(x)) + y).tolist()
    frame = pl.DataFrame({**columns, "y": y})

    model = disc.fit(frame, "y", methods=disc.ModifiedChi2(max_bins=None))

    cuts_by_column = reference.find_modified_chi2_cuts(list(columns.values()), y)
    for (name, values), expected_cuts in zip(columns.items(), cuts_by_column, strict=True):
        assert assign_bins(values, model.cuts(name)) == assign_bins(values, expected_cuts)


@on_both_paths
@given(
    labeled_columns(200),
    st.builds(
        disc.DMIAT,
        min_support=st.sampled_from([0, 0.1, 0.3, 0.6]),
        min_lift=st.sampled_from([(1.5, 2), 1.1, 3]),
        max_entropy=st.sampled_from([0, 0.7, 1.3, None]),
        alpha=st.sampled_from([0.05, 1, None]),
        per_class=st.booleans(),
        strongest=st.booleans(),
        support_of=st.sampled_from(["tail", "class"]),
    ),
)
def test_dmiat_matches_reference(is_large, column, method):
    x, y = column
    with force_branch_and_bound(is_large):
        rules = disc.fit(pl.DataFrame({"x": x, "y": y}), "y", methods=method).rules()
    actual = rules.select("side", "criterion", "label", "rows", "hits").rows()
    assert sorted(actual) == sorted(reference.find_dmiat_rules(x, y, method))
    for side, cut, row_count in rules.select("side", "threshold", "rows").rows():
        assert sum((value > cut) == (side == "high") for value in x) == row_count


@on_both_paths
@given(labeled_columns(60), st.integers(2, 7), st.booleans())
def test_kmeans_matches_reference(is_large, column, bin_count, distinct):
    x, _ = column
    _, expected_cuts = reference.solve_kmeans(set(x) if distinct else x, bin_count)
    assert_same_bins(disc.KMeans(bin_count, distinct=distinct), x, None, expected_cuts, is_large)


@on_both_paths
@pytest.mark.parametrize("bin_count", [2, 3, 7])
def test_kmeans_breaks_ties_by_lowest_cuts(is_large, bin_count):
    x = list(range(47))
    _, expected_cuts = reference.solve_kmeans(x, bin_count)
    assert_same_bins(disc.KMeans(bin_count), x, None, expected_cuts, is_large)


@given(labeled_columns(30), st.sampled_from([1e5, 1e12, 1e200]), st.integers(2, 6), st.booleans())
def test_kmeans_stays_optimal_with_huge_outliers(column, outlier, bin_count, is_cluster):
    integers, _ = column
    x = [value + 0.37 * np.sin(value) for value in integers]
    if is_cluster and outlier < 1e100:
        x += [outlier + value * 1.3 for value in x[:9]]
    else:
        x += [outlier, -outlier / 7]

    bin_indices = np.array(assign_bins(x, fit_cuts(disc.KMeans(bin_count), x)))

    cost = 0
    for bin_index in set(bin_indices):
        cluster_cost, _ = reference.solve_kmeans(np.array(x)[bin_indices == bin_index], 1)
        cost += cluster_cost
    min_cost, _ = reference.solve_kmeans(x, bin_count)
    assert (cost - min_cost) * 10**9 <= min_cost


@given(
    labeled_columns(60, 4),
    st.sampled_from(["two", "many", "continuous"]),
    st.integers(2, 5),
    st.sampled_from([0, 0.05, 0.2]),
    st.sampled_from(["ascending", "descending", "peak", "valley", None]),
)
def test_optimal_matches_reference(column, target_type, max_bins, min_share, trend):
    x, y = column
    x = [value % 9 for value in x]
    if target_type == "two":
        y = [label % 2 for label in y]
    elif target_type == "continuous":
        y = [label**2 + 0.5 for label in y]
    else:
        trend = None
    assume(len(set(y)) > (2 if target_type == "many" else 1))

    method = disc.Optimal(max_bins=max_bins, min_share=min_share, trend=trend, alpha=None)
    cuts = fit_cuts(method, x, y)

    best_objective, min_cut_count = reference.solve_optimal(
        x, y, target_type, max_bins, min_share, trend
    )
    objective, rates = reference.compute_optimal_objective(x, y, cuts, target_type)
    assert objective == pytest.approx(best_objective, abs=1e-9)
    assert len(cuts) == min_cut_count
    assert reference.follows_trend(rates, trend)


@pytest.mark.parametrize("class_count", [2, 12])
@pytest.mark.parametrize("signal", [0, 0.7])
@pytest.mark.parametrize(
    "method", ["dmiat", "mdlp", "caim", "ur_caim", "ameva", "cacc", "hdd", "optimal"]
)
def test_branch_and_bound_matches_exhaustive_search(method, signal, class_count):
    rng = np.random.default_rng(class_count)
    y = rng.choice(class_count, 60_000, p=rng.dirichlet([3] * class_count))
    x = (rng.normal(size=len(y)) + signal * np.sin(y)).round(5)
    with patch("polars_disc._search.branch_and_bound.MAX_EXHAUSTIVE_TABLE_SIZE", 10**9):
        expected_cuts = fit_cuts(method, x, y)
    assert fit_cuts(method, x, y) == expected_cuts


def test_branch_and_bound_finds_exact_cuts_without_pruning():
    def compute_infinite_bound(criterion, lower_counts, upper_counts, totals):
        return np.full(lower_counts.shape[1], np.inf)

    x = np.arange(150_000)
    with patch.object(InformationGain, "compute_upper_bound", compute_infinite_bound):
        assert fit_cuts("mdlp", x, (x > 777) & (x <= 140_001)) == [777, 140_001]


@pytest.mark.parametrize("bin_count", [2, 9, 40])
@pytest.mark.parametrize("distribution", ["normal", "uniform", "standard_cauchy", "exponential"])
def test_kmeans_with_pruning_matches_full_dynamic_program(distribution, bin_count):
    x = getattr(np.random.default_rng(bin_count), distribution)(size=20_000)
    with patch("polars_disc._search.kmeans_bounds.MIN_NODE_COUNT", 10**9):
        expected_cuts = fit_cuts(disc.KMeans(bin_count), x)
    assert fit_cuts(disc.KMeans(bin_count), x) == expected_cuts
