"""The bins equal those of KEEL, Weka, R's discretization package and the author's ur-CAIM."""

import json

import numpy as np
import polars as pl
import pytest

import polars_disc as disc
from tests.methods import reference

DATASET_NAMES = [
    "glass0",
    "heart",
    "ionosphere",
    "iris",
    "pima",
    "segment",
    "segment_every6",
    "sonar",
    "wine",
]
METHODS_BY_GOLDEN_KEY = {
    "mdlp/weka": disc.MDLP(),
    "mdlp/keel": disc.MDLP(),
    "mdlp/r": disc.MDLP(),
    "equal_width/weka": disc.EqualWidth(),
    "equal_width/keel": disc.EqualWidth(),
    "equal_frequency/weka": disc.EqualFrequency(),
    "caim/keel": disc.CAIM(),
    "caim/r": disc.CAIM(),
    "ur_caim/cano": disc.URCAIM(max_bins=None),
    "ameva/keel": disc.Ameva(max_bins=None),
    "ameva/r": disc.Ameva(max_bins=None),
    "ameva_plain/keel": disc.Ameva(force_min_bins=False, max_bins=None),
    "cacc/keel": disc.CACC(max_bins=None),
    "cacc/r": disc.CACC(max_bins=None),
    "hdd/keel": disc.HDD(max_bins=None),
    "chimerge/r": disc.ChiMerge(max_bins=None),
    "idd_auto/keel": disc.IDD(bins=None),
    "idd_auto_euclid/keel": disc.IDD(bins=None, distance="euclidean"),
}


@pytest.fixture(params=DATASET_NAMES)
def golden(request, data_directory):
    """A dataset, and the results of the other implementations by method and implementation."""
    directory = data_directory / "golden"
    frame = pl.read_csv(directory / "data" / f"{request.param}.csv", infer_schema=False)
    frame = frame.with_columns(pl.exclude("class").cast(pl.Float64))
    return frame, json.loads((directory / f"{request.param}.json").read_text())


def has_frequent_value(x):
    """Return whether a value fills more than one of ten bins, where `EqualFrequency` differs."""
    _, counts = np.unique(x, return_counts=True)
    return counts.max() > len(x) / 10


def test_fit_matches_golden_bins(golden):
    frame, results = golden
    comparison_count = 0
    for key in METHODS_BY_GOLDEN_KEY.keys() & results.keys():
        model = disc.fit(frame, "class", methods=METHODS_BY_GOLDEN_KEY[key])
        for column, expected_cuts in results[key]["cuts"].items():
            x = frame[column].to_numpy()
            if column in results[key]["known_differences"]:
                continue
            if key.startswith("equal_frequency") and has_frequent_value(x):
                continue
            comparison_count += 1
            cuts = model.cuts(column)
            if key.startswith("equal_width"):
                # Values lie on these cuts, so their bins depend on rounding. Compare the cuts.
                assert cuts == pytest.approx(expected_cuts, abs=1e-12 * np.ptp(x)), (key, column)
            else:
                # KEEL's IDD cuts at a value, which belongs to the upper bin.
                side = "right" if key.startswith("idd") else "left"
                expected_bins = np.searchsorted(expected_cuts, x, side=side)
                assert np.array_equal(np.searchsorted(cuts, x), expected_bins), (key, column)
    assert comparison_count >= 10 * (frame.width - 1)


@pytest.mark.parametrize(("key", "distance"), [("idd", "majority"), ("idd_euclid", "euclidean")])
def test_idd_with_bin_count_selects_same_scores_as_keel(golden, key, distance):
    """KEEL orders tied scores arbitrarily, and pads with scores of zero."""
    frame, results = golden
    model = disc.fit(frame, "class", methods=disc.IDD(distance=distance))
    keel_result = results[f"{key}/keel"]
    labels = frame["class"].to_list()
    for column, keel_cuts in keel_result["cuts"].items():
        values = np.unique(frame[column])
        ranks = values.searchsorted(frame[column]).tolist()
        pairs = reference.compute_idd_votes_and_distances(ranks, labels, 3, 3, distance)
        scores = np.prod(pairs, axis=1)
        indices = values.searchsorted(model.cuts(column), side="right")
        expected_indices = [index for index in values.searchsorted(keel_cuts) if scores[index]]
        assert sorted(scores[indices]) == pytest.approx(sorted(scores[expected_indices])), column
        if column not in keel_result["known_differences"]:
            assert indices.tolist() == expected_indices, column


def count_consistent_rows(frame):
    cells = frame.group_by(pl.exclude("class")).agg(
        row_count=pl.len(), class_count=pl.col("class").n_unique()
    )
    return cells.filter(class_count=1)["row_count"].sum()


def count_distinct_values(frame):
    return sum(column.n_unique() for column in frame)


def test_modified_chi2_preserves_consistency_of_raw_data(golden):
    frame, _ = golden
    binned = disc.augment(frame, "class", methods=disc.ModifiedChi2(max_bins=None), replace=True)
    assert count_consistent_rows(binned) == count_consistent_rows(frame)
    assert count_distinct_values(binned) < count_distinct_values(frame) / 2
