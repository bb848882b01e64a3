import numpy as np
import polars as pl
import pytest
from polars.io.plugins import register_io_source
from scipy.stats import chi2_contingency

import polars_disc as disc
from polars_disc._columns.weights import WeightColumn
from polars_disc._report.holdout import Holdout
from tests.edit.frames import make_binary_frame
from tests.report.pages import render_chart_texts


def find_shifted_bins(model, frame, weights=None, weight_type=None):
    """Return the indices of the significantly shifted bins of each column."""
    state = model._state
    holdout = Holdout(state, frame.lazy(), WeightColumn.from_options(weights, weight_type))
    return [
        np.flatnonzero(holdout.detect_shifts(fitted_column, -1)).tolist()
        for fitted_column in state.columns
    ]


@pytest.fixture
def model():
    train = make_binary_frame((1, 100, 400), (2, 300, 200), (3, 5, 5))
    return disc.fit(train, "y", methods=disc.Fixed([1, 2]))


@pytest.fixture
def holdout_frame():
    """The second bin has shifted. The third differs more, but has too few rows for significance."""
    return make_binary_frame((1, 42, 158), (2, 80, 120), (3, 1, 9), (None, 1, 1))


def test_report_shows_both_splits_and_marks_shifted_bin(model, holdout_frame, render_report):
    page = render_report(model, holdout=holdout_frame)
    cells = page.texts["td"]
    row_start = cells.index("(1, 2]")
    assert cells[row_start : row_start + 4] == ["(1, 2]", "500", "49.5%", "60.0%"]
    assert cells[row_start + 6 : row_start + 10] == ["holdout", "200", "48.5%", "40.0%"]
    assert cells[-11:-6] == ["missing", "0", "0.0%", "0.000", "0.000"]
    assert cells[-6:-2] == ["holdout", "2", "0.49%", "50.0%"]
    assert "1 bin shifted" in page.texts["b"]
    assert "#rank-1" in page.urls


def test_plot_shows_both_splits_and_shades_shifted_bin(model, holdout_frame):
    chart = model.plot("x", holdout=holdout_frame.lazy())
    spec = chart.to_dict()
    shading, points = (
        layer["data"].get("values") or spec["datasets"][layer["data"]["name"]]
        for layer in spec["vconcat"][0]["hconcat"][1]["layer"]
    )
    assert shading == [{"bin": "(1, 2]"}]
    assert [point["rate"] for point in points] == [0.2, 0.6, 0.5, 0.21, 0.4, 0.1, 0.5]
    assert "fixed; shaded: the rate of y = 1 shifted significantly" in render_chart_texts(chart)


def test_detect_shifts_matches_yates_corrected_g_test(model):
    decisions = set()
    for event_count in range(10, 36, 2):
        table = [[100, 400], [event_count, 100 - event_count]]
        p_value = chi2_contingency(table, lambda_="log-likelihood").pvalue
        # Two bins have holdout rows, so the Bonferroni factor is 2.
        is_significant = p_value < 0.05 / 2
        decisions.add(is_significant)
        holdout_frame = make_binary_frame((1, event_count, 100 - event_count), (2, 3, 2))
        assert find_shifted_bins(model, holdout_frame) == [[0] if is_significant else []]
    assert decisions == {True, False}


TARGET_GENERATORS = {
    "rare events": lambda rng, size: rng.random(size) < 0.02,
    "many classes": lambda rng, size: rng.integers(0, 7, size),
    "skewed": lambda rng, size: 1e190 * (1e9 + rng.lognormal(size=size)),
}


@pytest.mark.parametrize(
    ("target_type", "weights"),
    [
        ("rare events", None),
        ("many classes", None),
        ("skewed", None),
        (None, None),
        ("many classes", "w"),
    ],
)
def test_detect_shifts_limits_false_positives_and_finds_real_change(target_type, weights):
    rng = np.random.default_rng(0)
    row_count = 3000
    frame = pl.DataFrame(rng.random((row_count, 100))).with_columns(
        y=TARGET_GENERATORS.get(target_type, TARGET_GENERATORS["skewed"])(rng, row_count),
        w=rng.exponential(size=row_count),
    )
    train = frame[:2000]
    holdout_frame = frame[2000:]
    options = {"methods": disc.Fixed([0.02, 0.3, 0.6]), "columns": frame.columns[:100]}
    model = disc.fit(train, "y" if target_type else None, weights=weights, **options)
    assert sum(map(bool, find_shifted_bins(model, holdout_frame, weights))) <= 10
    change = pl.max("y").alias("y") if target_type else pl.lit(0.0).alias("column_0")
    changed = pl.when(pl.col("column_0") > 0.6).then(change).otherwise(change.meta.output_name())
    changed_frame = holdout_frame.with_columns(changed)
    [shifted_bins] = find_shifted_bins(model.select("column_0"), changed_frame, weights)
    assert 3 in shifted_bins


def test_detect_shifts_treats_frequency_weights_as_repeated_rows(model, holdout_frame):
    counts = holdout_frame.group_by("x", "y").len()
    assert find_shifted_bins(model, holdout_frame) == [[1]]
    assert find_shifted_bins(model, counts, "len", "frequency") == [[1]]
    assert find_shifted_bins(model, counts, "len", "sampling") == [[]]
    with pytest.raises(disc.OptionError, match="weight_type='frequency'"):
        find_shifted_bins(model, counts, "len")


def test_plot_compares_group_with_its_holdout_rows(holdout_frame):
    train = pl.concat([holdout_frame.with_columns(g=pl.lit(group)) for group in "ab"])
    model = disc.fit(train, "y", methods=disc.Fixed([1]), by="g")
    changed = train.with_columns(y=pl.when(g="b").then(1).otherwise("y"))
    charts = (model.plot("x", group=group, holdout=changed).to_json() for group in "ab")
    assert ["shaded" in chart for chart in charts] == [False, True]


def test_holdout_needs_only_plotted_column_and_recounts_rules(frame, render_report):
    model = disc.fit(frame, "kind")
    model.plot("size", holdout=frame.select("size", "kind"))
    rule = model.recount(frame[:99]).rules().row(0, named=True)
    page = render_report(model, holdout=frame[:99])
    sentences = [line for line in page.texts["li"] if rule["rule"] in line]
    assert f"Holdout: in {rule['hits']} of {rule['rows']} rows" in sentences[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.clear(), "the holdout has no rows"),
        (lambda frame: frame.with_columns(y=pl.lit(None, pl.Int64)), "no rows with a value of 'y'"),
        (lambda frame: frame.drop("y"), "there is no target 'y'"),
    ],
)
def test_report_rejects_holdout_without_labeled_rows(
    model, holdout_frame, tmp_path, change, message
):
    with pytest.raises(disc.DiscError, match=message):
        model.report(tmp_path / "bins.html", holdout=change(holdout_frame))
    assert not list(tmp_path.iterdir())


def test_detect_shifts_pools_variance_of_merged_bins():
    """Merging two bins gives the same decisions as a model that never separated them."""
    rng = np.random.default_rng(0)
    x = rng.integers(0, 3, 400)
    frame = pl.DataFrame({"x": x, "y": rng.normal(size=400) + 5 * (x == 2)})
    with_nulls = frame.with_columns(pl.col("x").replace(2, None))
    merged = disc.fit(with_nulls, "y", methods=disc.Fixed([0])).merge("x", [1, "missing"])
    unsplit = disc.fit(frame, "y", methods=disc.Fixed([0]))
    decisions = set()
    for shift in np.linspace(0, 1, 11):
        shifted_y = pl.col("y") + shift
        [expected] = find_shifted_bins(unsplit, frame.with_columns(shifted_y))
        assert find_shifted_bins(merged, with_nulls.with_columns(shifted_y)) == [expected]
        decisions.add(tuple(expected))
    assert decisions == {(), (0,), (0, 1)}


def test_holdout_reads_continuous_target_once():
    frame = pl.DataFrame({"x": range(40), "y": np.linspace(0, 1, 40)})
    scans = []

    def read_batches(columns, *_):
        scans.append(columns)
        yield frame.select(columns or pl.all())

    model = disc.fit(frame, "y", methods=disc.Fixed([20]))
    assert find_shifted_bins(model, register_io_source(read_batches, schema=frame.schema)) == [[]]
    assert len(scans) == 1
