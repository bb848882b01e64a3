"""Each segment of a batch gets the result that the reference gives it alone."""

from collections import Counter
from concurrent.futures import CancelledError
from fractions import Fraction
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest

import polars_disc as disc
from polars_disc._counting.value_counts import WEIGHT, ValueCounts
from polars_disc._utils.ragged import lengths_to_offsets
from tests.methods import reference
from tests.support import EVERY_METHOD, assign_bins, force_branch_and_bound, get_method_name

CLASS_COUNT = 5


def make_uneven_segments(segment_count, max_row_count, seed=0):
    """Return pairs of values and classes that vary in size, ties, signal and classes present."""
    rng = np.random.default_rng(seed)
    segments = []
    while len(segments) < segment_count:
        present_classes = rng.choice(CLASS_COUNT, rng.integers(2, CLASS_COUNT + 1), replace=False)
        y = rng.choice(present_classes, int(max_row_count ** rng.uniform(0.3, 1)))
        class_means = rng.normal(size=CLASS_COUNT) * rng.choice([0, 2, 6])
        x = class_means[y] + rng.normal(size=len(y))
        x = (x * rng.choice([1, 4, 1000])).round().astype(int)
        if len(set(x)) > 1 and len(set(y)) > 1:
            segments.append((x.tolist(), y.tolist()))
    return segments


def build_value_counts(segments, weights=None):
    """Build a batch from pairs of values and classes, with an optional weight array for each."""
    values = np.concatenate([x for x, _ in segments])
    class_codes = np.concatenate([y for _, y in segments])
    segment_ids = np.arange(len(segments)).repeat([len(x) for x, _ in segments])
    stratum_ids = CLASS_COUNT * segment_ids + class_codes
    order = np.lexsort((values, stratum_ids))
    offsets = lengths_to_offsets(np.bincount(stratum_ids, minlength=CLASS_COUNT * len(segments)))
    sums = {} if weights is None else {WEIGHT: np.concatenate(weights)[order]}
    return ValueCounts.from_sorted(values[order], offsets, CLASS_COUNT, sums)


def search_on_every_path(method, counts):
    """Return the results from one exhaustive table, from several, and from branch and bound."""
    results = [method.find_batch_cuts(counts)]
    with patch("polars_disc._search.branch_and_bound.MAX_EXHAUSTIVE_TABLE_SIZE", 700):
        results.append(method.find_batch_cuts(counts))
    with force_branch_and_bound():
        results.append(method.find_batch_cuts(counts))
    return results


def make_greedy_reference(compute_score, **options):
    return partial(reference.find_greedy_cuts, compute_score=compute_score, **options)


@pytest.mark.parametrize(
    ("method", "find_expected_cuts", "max_row_count"),
    [
        (disc.MDLP(), reference.find_mdlp_cuts, 120),
        (disc.CAIM(), make_greedy_reference(reference.compute_caim_score), 40),
        (disc.Ameva(), make_greedy_reference(reference.compute_ameva_score), 25),
        (
            disc.CACC(max_bins=6),
            make_greedy_reference(reference.compute_cacc_score, max_bins=6),
            25,
        ),
        (
            disc.URCAIM(),
            make_greedy_reference(reference.compute_ur_caim_score, force_min_bins=False),
            40,
        ),
        (disc.HDD(max_bins=12), partial(reference.find_hdd_cuts, coefficient=0.8, max_bins=12), 30),
        (disc.ChiMerge(), partial(reference.find_chimerge_cuts, alpha=0.05), 16),
    ],
    ids=get_method_name,
)
def test_find_batch_cuts_matches_reference(method, find_expected_cuts, max_row_count):
    segments = make_uneven_segments(200, max_row_count)
    expected = [assign_bins(x, find_expected_cuts(x, y)) for x, y in segments]
    assert sum(map(any, expected)) > 70
    for result in search_on_every_path(method, build_value_counts(segments)):
        actual = [assign_bins(x, result.cuts[index]) for index, (x, _) in enumerate(segments)]
        assert actual == expected


@pytest.mark.parametrize(
    "method",
    [
        disc.DMIAT(),
        disc.DMIAT(min_support=0, per_class=True, max_entropy=0.7, alpha=0.5),
        disc.DMIAT(min_support=0.3, support_of="class", strongest=False, alpha=None),
    ],
)
def test_dmiat_batch_rules_match_reference(method):
    segments = make_uneven_segments(200, 100)
    expected = [reference.find_dmiat_rules(x, y, method) for x, y in segments]
    assert sum(map(bool, expected)) > 50
    for result in search_on_every_path(method, build_value_counts(segments)):
        rules = result.tail_rules
        actual = [set() for _ in segments]
        for index, segment_id in enumerate(rules.segment_ids):
            is_high = rules.sides[index]
            side = "high" if is_high else "low"
            criterion = method.criteria[rules.criterion_indices[index]]
            row_count, hits = rules.metrics[index, :2]
            actual[segment_id].add((side, criterion, rules.class_codes[index], row_count, hits))

            cut = result.cuts.values[rules.cut_indices[index]]
            x, _ = segments[segment_id]
            assert sum((value > cut) == is_high for value in x) == row_count
        assert actual == expected
        assert result.cuts.parent_indices[rules.cut_indices].tolist() == rules.segment_ids.tolist()
        assert set(rules.cut_indices) == set(range(len(result.cuts.values)))


def build_expected_reason(x, y, min_support, min_lift):
    """Return the reason that D-MIAT's note must give for a segment without a rule."""
    totals = Counter(y)
    min_row_count = Fraction(str(min_support)) * len(x)
    tails = []
    for cut in reference.list_candidate_cuts(x):
        tails.extend(reference.count_classes_by_bin(x, y, [cut]))

    # The narrowest tails are the last high one and the first low one.
    for tail in (tails[-1], tails[0]):
        label = max(sorted(tail), key=lambda label: Fraction(tail[label], totals[label]))
        lift = tail[label] * len(x) / (tail.total() * totals[label])
        g = reference.compute_g_statistic(tail[label], tail.total(), totals[label], len(x))
        p_value = reference.compute_maximally_selected_p_value(g, len(totals), len(x), 0)
        if tail.total() < min_row_count and lift >= min_lift and p_value < 0.05:
            return (
                f"one with a lift of {lift:.2f} has a support of {tail.total() / len(x):.3g}, "
                f"below min_support={min_support}"
            )

    lifts = [
        Fraction(hits * len(x), tail.total() * totals[label])
        for tail in tails
        for label, hits in tail.items()
        if tail.total() >= min_row_count
    ]
    if not lifts:
        return f"none has min_support={min_support}"
    prefix = f"the best lift with min_support={min_support} is {int(max(lifts) * 100) / 100:.2f}"
    if max(lifts) < Fraction(str(min_lift)):
        return f"{prefix}, below min_lift={min_lift}"
    return f"{prefix}, but it is not significant at alpha=0.05"


@pytest.mark.parametrize(("min_support", "min_lift"), [(0.1, 1.5), (0.7, 1.125)])
def test_dmiat_note_reports_best_lift_of_segment_without_rule(min_support, min_lift):
    method = disc.DMIAT(min_support=min_support, min_lift=(min_lift, 4))
    segments = make_uneven_segments(150, 150, seed=1)
    expected = []
    for x, y in segments:
        note = None
        if not reference.find_dmiat_rules(x, y, method):
            note = f"no tail qualifies: {build_expected_reason(x, y, min_support, min_lift)}"
        expected.append(note)
    assert any("below" in str(note) for note in expected)
    assert any("not significant" in str(note) for note in expected)
    for result in search_on_every_path(method, build_value_counts(segments)):
        assert result.diagnostics.tolist() == expected


@pytest.mark.parametrize("noise_fraction", [0, 0.03])
def test_mdlp_deep_tree_on_boundary_points_matches_search_of_all_values(noise_fraction):
    rng = np.random.default_rng(0)
    x = np.arange(6000)
    y = np.where(rng.random(len(x)) < noise_fraction, 2, x // 40 % 2)
    counts = build_value_counts([(x, y), (x[:90], y[:90]), (x // 3, y)])
    module = "polars_disc._search.recursive"
    with patch(f"{module}._find_boundary_points", ValueCounts.interleave_classes):
        expected = disc.MDLP().find_batch_cuts(counts).cuts
    assert expected.lengths[0] > 100
    with patch(f"{module}._DEEP_TREE_DEPTH", 3):
        for result in search_on_every_path(disc.MDLP(), counts):
            assert result.cuts.values.tolist() == expected.values.tolist()
            assert result.cuts.lengths.tolist() == expected.lengths.tolist()


@pytest.mark.parametrize(
    "method",
    [method for method in EVERY_METHOD if method.learns_from == "classes"],
    ids=get_method_name,
)
def test_weights_of_many_magnitudes_do_not_affect_other_segments(method):
    segments = make_uneven_segments(60, 80, seed=2)
    rng = np.random.default_rng(0)
    exponent_ranges = rng.choice([1, 8, 16], len(segments))
    weights = []
    for (x, _), exponent_range in zip(segments, exponent_ranges, strict=True):
        weights.append(10 ** (rng.uniform(-exponent_range, 0, len(x)) + exponent_range // 2))

    batch_cuts = method.find_batch_cuts(build_value_counts(segments, weights)).cuts

    assert np.count_nonzero(batch_cuts.lengths) > 30
    for index, segment in enumerate(segments):
        counts = build_value_counts([segment], [weights[index]])
        counts = counts.filter_strata(np.ones(1, dtype=bool), counts.class_totals[:, 0] > 0)
        assert batch_cuts[index].tolist() == method.find_batch_cuts(counts).cuts[0].tolist()


@pytest.mark.parametrize(
    ("method", "module"),
    [
        (disc.DMIAT(), "_search.branch_and_bound"),
        (disc.MDLP(), "_search.recursive"),
        (disc.CAIM(), "methods._greedy"),
        (disc.IDD(), "methods.idd"),
        (disc.ChiMerge(), "_search.chi_square_merge"),
        (disc.ModifiedChi2(), "methods.modified_chi2"),
    ],
    ids=get_method_name,
)
def test_search_of_one_segment_stops_when_cancelled(method, module):
    rng = np.random.default_rng(0)
    y = rng.integers(0, CLASS_COUNT, 7000)
    counts = build_value_counts([(rng.normal(size=len(y)) + y, y)])
    with (
        force_branch_and_bound(),
        patch(f"polars_disc.{module}.check_cancelled", side_effect=[None, None, CancelledError]),
        pytest.raises(CancelledError),
    ):
        method.find_batch_cuts(counts)
