"""Values from the papers, and small cases whose results follow from the definitions."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import polars_disc as disc
from tests.support import assign_bins, fit_cuts, labeled_columns

HEIGHTS = [60, 61, 62, 62, 66, 66, 66, 67, 67, 67, 67, 68, 68, 69, 73, 73, 73, 74, 76, 78]
"""McCaffrey's example of k-means binning."""
GLASS_HOLDOUT_ROWS = [
    *[6, 11, 16, 33, 49, 51, 61, 66, 84, 85, 112],
    *[113, 134, 145, 156, 163, 169, 181, 183, 198, 202, 205],
]
"""A split that was constructed to match the counts in the D-MIAT paper."""


@pytest.fixture
def glass(data_directory):
    frame = pl.read_parquet(data_directory / "datasets" / "glass.parquet")
    is_holdout = pl.int_range(pl.len()).is_in(GLASS_HOLDOUT_ROWS)
    return frame.filter(~is_holdout).select("Ba", "Ca", "Fe", "class")


def test_dmiat_finds_published_rules_on_glass(glass):
    method = disc.DMIAT(min_lift=1.5, max_entropy=None, strongest=False)
    rules = disc.fit(glass, "class", methods=method).rules()
    assert rules.select("column", "side", "label", "hits", "rows").rows() == [
        ("Ba", "high", "7", 23, 33),
        ("Ca", "low", "2", 43, 80),
        ("Ca", "high", "5", 9, 50),
    ]


def test_mdlp_finds_published_cuts_on_glass(glass):
    model = disc.fit(glass, "class", methods="mdlp")
    assert model.cuts("Ba") == [0.4158]
    assert model.cuts("Ca") == [7.0171, 8.31906, 9.20676]
    assert model.cuts("Fe") == []


def test_dmiat_finds_heavy_smokers_as_strongest_tail():
    row_and_case_counts = [(225, 3), (225, 2), (225, 3), (225, 2)] + [(5, 2)] * 20
    rows = []
    for packs, (row_count, case_count) in enumerate(row_and_case_counts):
        rows.extend((packs, index < case_count) for index in range(row_count))
    frame = pl.DataFrame(rows, ["packs", "ill"], orient="row")

    rules = disc.fit(frame, "ill").rules().filter("label")

    assert rules.select("side", "criterion", "threshold", "hits", "rows", "feature").rows() == [
        ("high", "strongest", 3, 40, 100, "packs_dmiat_high_true_strongest"),
        ("high", "lift2", 2, 42, 325, "packs_dmiat_high_true_lift2"),
        ("high", "lift1.5", 1, 45, 550, "packs_dmiat_high_true_lift1.5"),
    ]
    strongest = rules.row(0, named=True)
    assert strongest["lift"] == 8
    assert strongest["support"] == 0.1
    assert strongest["entropy"] == pytest.approx(-0.4 * math.log2(0.4) - 0.6 * math.log2(0.6))


def test_dmiat_alpha_rejects_most_rules_in_noise():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.random((200, 300))).with_columns(y=rng.integers(0, 10, 200))

    def count_columns_with_rules(alpha):
        return disc.fit(frame, "y", methods=disc.DMIAT(alpha=alpha)).rules()["column"].n_unique()

    assert count_columns_with_rules(0.05) <= 15
    assert count_columns_with_rules(None) == 300


def test_dmiat_note_names_min_support_for_small_pure_tail():
    frame = pl.DataFrame({"x": [0] * 92 + [1] * 8, "y": [False] * 82 + [True] * 18})
    assert disc.fit(frame, "y", methods="dmiat").summary()["note"].item() == (
        "no tail qualifies: one with a lift of 5.56 has a support of 0.08, below min_support=0.1"
    )


@pytest.mark.parametrize(
    ("alpha", "suffix"), [(None, ""), (0.05, " and is significant at alpha=0.05")]
)
def test_dmiat_note_names_max_entropy_without_min_lift(alpha, suffix):
    frame = pl.DataFrame({"x": range(100), "y": [False, True] * 50})
    model = disc.fit(frame, "y", methods=disc.DMIAT(min_lift=None, alpha=alpha))
    expected = f"no tail qualifies: none with min_support=0.1 meets max_entropy=0{suffix}"
    assert model.summary()["note"].item() == expected


@pytest.mark.parametrize("method", [disc.KMeans(algorithm="lloyd", distinct=True), disc.KMeans()])
def test_kmeans_finds_published_bins_on_heights(method):
    model = disc.fit(pl.DataFrame({"h": HEIGHTS}, {"h": pl.Float64}), methods=method)
    new_rows = pl.DataFrame({"h": [62.0, 66.0, 73.0, 59.5, 75.5, 80.5, 70.0, 62.5]})
    assert model.transform(new_rows)["h_kmeans"].to_list() == [0, 1, 2, 0, 2, 2, 1, 0]
    if method.distinct:
        assert model.cuts("h") == [64.25, 71.375]
    else:
        assert model.table()["center"].to_list() == [61.25, 67.1, 74.5]


def test_lloyd_keeps_previous_centers_if_cluster_would_be_empty():
    # The initial centers are 0.5, 51 and 101.5, and no value is nearest to the middle one.
    x = [0.0, 1.0, 2.0, 100.0, 101.0, 102.0]
    assert fit_cuts(disc.KMeans(3, algorithm="lloyd"), x) == [25.75, 76.25]


def test_lloyd_assigns_equidistant_value_to_lower_center():
    assert fit_cuts(disc.KMeans(2, algorithm="lloyd"), [0.0, 2.0, 4.0, 10.0]) == [6.0]


def test_kmeans_epsilon_merges_close_values():
    x = [1.0, 1.0 + 1e-9, 5.0, 5.0 + 1e-9]
    assert len(fit_cuts(disc.KMeans(4), x)) == 3
    assert fit_cuts(disc.KMeans(4, epsilon=1e-6), x) == [3.0]


def test_kmeans_exact_below_gives_one_bin_per_value():
    x = [1.0, 2.0, 3.0, 9.0]
    assert fit_cuts(disc.KMeans(2, exact_below=4), x) == [1.5, 2.5, 6.0]
    assert fit_cuts(disc.KMeans(2, exact_below=3), x) == [5.5]


def test_kmeans_gives_at_most_32_bins_by_default():
    assert len(fit_cuts("kmeans", range(1200))) == 31


@pytest.mark.parametrize(
    ("max_bins", "expected_cuts"),
    [(2, [10.5]), (3, [10.5, 61.5]), (4, [10.5, 28, 61.5]), (None, [10.5, 28, 48.5, 61.5])],
)
def test_cacc_adds_published_cuts_in_order(max_bins, expected_cuts):
    x = np.array([3, 5, 6, 15, 17, 21, 35, 45, 46, 51, 56, 57, 66, 70, 71], dtype=float)
    assert fit_cuts(disc.CACC(max_bins=max_bins), x, list("AAABBBCCCBBBAAA")) == expected_cuts


@pytest.mark.parametrize("method_class", [disc.IDD, disc.ModifiedChi2])
def test_max_bins_limits_bin_count(frame, method_class):
    def get_max_bin_count(method):
        return disc.fit(frame, "kind", methods=method).summary()["bins"].max()

    assert get_max_bin_count(method_class()) > 3
    assert get_max_bin_count(method_class(max_bins=3)) == 3


@pytest.mark.parametrize(
    ("method_class", "class_count"),
    [
        (disc.CACC, 12),
        (disc.URCAIM, 12),
        (disc.HDD, 12),
        (disc.ChiMerge, 2),
        (disc.ModifiedChi2, 12),
    ],
)
def test_default_max_bins_limits_noise_to_32_bins(method_class, class_count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=800)
    y = rng.integers(0, class_count, 800)
    assert len(fit_cuts(method_class(), x, y)) == 31
    assert len(fit_cuts(method_class(max_bins=None), x, y)) > 31


def test_ameva_default_max_bins_limits_alternating_classes_to_32_bins():
    x = np.arange(400)
    assert len(fit_cuts("ameva", x, x % 2)) == 31
    assert len(fit_cuts(disc.Ameva(max_bins=None), x, x % 2)) > 31


@given(labeled_columns(), st.integers(1, 12))
def test_equal_frequency_fills_as_many_bins_as_possible(column, bin_count):
    x, _ = column
    bin_indices = assign_bins(x, fit_cuts(disc.EqualFrequency(bin_count), x))
    assert set(bin_indices) == set(range(min(bin_count, len(set(x)))))


def test_equal_frequency_isolates_frequent_value():
    x = [*range(20), *[20] * 50, *range(21, 61)]
    row_counts = np.bincount(assign_bins(x, fit_cuts(disc.EqualFrequency(4), x)))
    assert row_counts.tolist() == [20, 50, 20, 20]


@pytest.mark.parametrize(("last_event_count", "expected_bin_count"), [(78, 3), (30, 4)])
def test_optimal_reverses_trend_only_for_large_gain(last_event_count, expected_bin_count):
    x = np.repeat(range(4), 100)
    y = np.concatenate([np.arange(100) < count for count in (10, 50, 80, last_event_count)])
    assert len(fit_cuts("optimal", x, y)) == expected_bin_count - 1


@pytest.mark.parametrize("step_size", [True, 2.5])
def test_optimal_finds_step_between_equal_frequency_candidates(step_size):
    x = np.arange(5000)
    assert fit_cuts("optimal", x, (x > 1233) * step_size) == [1233]
