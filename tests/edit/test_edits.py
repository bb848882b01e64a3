"""Model edits, checked against a reference implementation on the raw rows."""

import json
import math
import pickle
from collections import defaultdict

import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import polars_disc as disc
from tests.edit.frames import make_binary_frame

SPECIAL_CODES = (-9, -8)
ENCODINGS = ("index", "label", "range", "woe", "mean")
OUTPUT_NAMES = frozendict(x="x_fixed", job="job_fixed_levels")


def make_random_frame(rng, row_count):
    def sample_values(*values):
        return [values[index] for index in rng.integers(len(values), size=row_count)]

    return pl.DataFrame(
        {
            "x": sample_values(*range(12), *SPECIAL_CODES, None),
            "job": sample_values(*"abcdef", None),
            "y": sample_values(0, 1),
            "g": ["p", "q"] * (row_count // 2),
        }
    )


class ReferenceBins:
    """The bins of one segment as lists of their values, in the order of `Model.table`."""

    def __init__(self, regular_bins, reserved_values):
        self.bins = [list(values) for values in regular_bins]
        self.bins += [[value] for value in reserved_values]
        self.regular_bin_count = len(regular_bins)
        self.labels = None

    @staticmethod
    def from_cuts(cuts, closed):
        bin_indices = np.searchsorted(cuts, range(12), "left" if closed == "right" else "right")
        regular_bins = [
            np.flatnonzero(bin_indices == index).tolist() for index in range(len(cuts) + 1)
        ]
        return ReferenceBins(regular_bins, [*SPECIAL_CODES, None])

    def merge(self, bin_indices):
        target_index, *source_indices = sorted(bin_indices)
        for index in source_indices:
            self.bins[target_index] += self.bins[index]
            if self.labels and index < self.regular_bin_count:
                self.labels[target_index] += f" or {self.labels[index]}"
        for index in reversed(source_indices):
            del self.bins[index]
            if index < self.regular_bin_count:
                self.regular_bin_count -= 1
                if self.labels:
                    del self.labels[index]

    def find_bin(self, value):
        return next(index for index, values in enumerate(self.bins) if value in values)


def merge_random_bins(rng, model, column, reference, sample_size):
    """Apply the same random merge to `reference` and to the returned model."""
    bin_indices = set(rng.choice(len(reference.bins), sample_size).tolist())
    regular_indices = [index for index in bin_indices if index < reference.regular_bin_count]
    if column == "x" and regular_indices:
        # Only adjacent intervals can be merged.
        bin_indices.update(range(min(regular_indices), max(regular_indices)))
    if len(bin_indices) < 2:
        return model
    selectors = ["missing" if reference.bins[index] == [None] else index for index in bin_indices]
    reference.merge(bin_indices)
    return model.merge(column, selectors)


def apply_random_edits(rng, by, missing, closed):
    """Return an edited model, the reference bins of its columns, and the rows it last counted."""
    frame = make_random_frame(rng, 80)
    methods = {"x": disc.Fixed([2, 5, 7, 9]), "job": disc.FixedLevels(["a", ["b", "c"], "d"])}
    options = {"by": by, "missing": missing, "closed": closed, "special": {"x": SPECIAL_CODES}}
    model = disc.fit(frame, "y", methods=methods, **options)
    references = {
        "x": ReferenceBins.from_cuts([2, 5, 7, 9], closed),
        "job": ReferenceBins(["a", "bc", "d", "ef"], [None]),
    }
    edits = ["merge_three", "merge", "merge", "merge", "label", "refit", "recount", "select"]
    for step in range(rng.integers(1, 7)):
        column = str(rng.choice(list(references)))
        edit = edits[rng.integers(len(edits))]
        reference = references[column]
        if edit in ("merge", "merge_three") and len(reference.bins) > 1:
            sample_size = 3 if edit == "merge_three" else 2
            model = merge_random_bins(rng, model, column, reference, sample_size)
        elif edit == "label":
            bin_indices = range(reference.regular_bin_count)
            reference.labels = [f"it's {step}{index}" for index in bin_indices]
            model = model.with_labels(column, reference.labels)
        elif edit == "refit" and "x" in references:
            cuts = sorted(rng.choice(range(1, 11), 3, replace=False).tolist())
            model = model.with_bins("x", disc.Fixed(cuts), frame)
            references["x"] = ReferenceBins.from_cuts(cuts, closed)
        elif edit == "recount":
            frame = make_random_frame(rng, 40)
            model = model.recount(frame)
        elif edit == "select":
            model = model.select(column)
            references = {column: reference}
    return model, references, frame


@given(
    st.integers(0, 2**32),
    st.sampled_from([None, "g"]),
    st.sampled_from(["null", "bin"]),
    st.sampled_from(["right", "left"]),
)
def test_outputs_match_reference_after_random_edits(seed, by, missing, closed):
    rng = np.random.default_rng(seed)
    edited_model, references, frame = apply_random_edits(rng, by, missing, closed)
    model = pickle.loads(pickle.dumps(edited_model))
    assert model.table().equals(edited_model.table())

    outputs = {encode: model.transform(frame, encode=encode) for encode in ENCODINGS}
    sql_encoding = ENCODINGS[rng.integers(len(ENCODINGS))]
    select_list = model.to_sql(dialect="duckdb", encode=sql_encoding)
    sql_output = duckdb.sql(f"SELECT {select_list} FROM frame").pl()
    expected = outputs[sql_encoding][sql_output.columns]
    assert sql_output.to_dict(as_series=False) == expected.to_dict(as_series=False)
    assert frame.select(model.exprs()).equals(outputs["index"][sql_output.columns])

    drift = model.drift(frame)
    assert drift["psi"].max() == 0
    for column, reference in references.items():
        assert drift.filter(column=column)["missing_now"][-1] == frame[column].is_null().mean()
        for group in ("p", "q") if by else (None,):
            table = model.table(column)
            row_mask = pl.Series([True] * len(frame))
            if by:
                table = table.filter(pl.col("group").struct["g"] == group)
                row_mask = frame["g"] == group
            encoded = [output[OUTPUT_NAMES[column]].filter(row_mask) for output in outputs.values()]
            rows = frame.filter(row_mask).select(column, "y").rows()
            assert_segment_matches_reference(reference, rows, table, encoded, missing)


def assert_segment_matches_reference(reference, rows, table, encoded_columns, missing):
    """Check a segment's table, and its rows' outputs in each of `ENCODINGS`."""
    targets_by_bin = defaultdict(list)
    for value, y in rows:
        targets_by_bin[reference.find_bin(value)].append(y)
    null_bin = None
    if missing == "null" and reference.bins[-1] == [None]:
        null_bin = reference.find_bin(None)

    table_bins = [
        index for index in range(len(reference.bins)) if index != null_bin or targets_by_bin[index]
    ]
    assert table["count"].to_list() == [len(targets_by_bin[index]) for index in table_bins]
    assert table["bin"].to_list() == [None if index == null_bin else index for index in table_bins]
    if reference.labels:
        assert table["label"].head(reference.regular_bin_count).to_list() == reference.labels

    binned_targets = [y for value, y in rows if reference.find_bin(value) != null_bin]
    for (value, _), index, label, _, woe, mean in zip(rows, *encoded_columns, strict=True):
        expected_index = reference.find_bin(value)
        if expected_index == null_bin:
            assert (index, label, woe, mean) == (None, None, None, None)
            continue
        assert index == expected_index
        assert label == table["label"][index]
        assert woe == table["woe"][index]
        assert mean == pytest.approx(np.mean(targets_by_bin[index])) == table["share_1"][index]
        if 0 < mean < 1:
            overall_rate = np.mean(binned_targets)
            overall_odds = overall_rate / (1 - overall_rate)
            assert woe == pytest.approx(math.log(mean / (1 - mean) / overall_odds))


def test_merge_of_missing_bin_applies_to_all_outputs():
    frame = make_binary_frame((1, 10, 40), (2, 30, 20), (None, 2, 1))
    model = disc.fit(frame, "y", methods=disc.Fixed([1])).merge("x", [1, "missing"])
    new_rows = pl.DataFrame({"x": [1, 2, None]})

    def encode_rows(encode):
        return model.transform(new_rows, encode=encode).drop("x").rows()

    assert [round(woe, 3) for (woe,) in encode_rows("woe")][1:] == [0.794, 0.794]
    assert encode_rows("onehot") == [(True, False), (False, True), (False, True)]
    assert encode_rows("thermometer") == [(False,), (True,), (True,)]
    assert encode_rows("center") == [(1,), (2,), (2,)]
    assert encode_rows("bounds")[1:] == [({"lower": 1, "upper": None},)] * 2
    assert model.summary()["strength"].item() == pytest.approx(model.table()["iv"].sum())
    assert model.drift(new_rows)["missing_trained"].item() == 3 / 103
    with pytest.raises(disc.ColumnError, match="no position on a ramp"):
        encode_rows("piecewise")
    chart = json.dumps(model.with_labels("x", ["low", "high"]).plot("x").to_dict())
    assert '"high"' in chart
    assert '"missing"' not in chart
    assert '"bin": "high", "range": "(1, inf) or missing"' in chart


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Int64, pl.Decimal(9, 2), pl.Date])
def test_merge_equals_fit_without_removed_cuts(dtype):
    x = pl.Series([0, 2, 4, 6, 8, 10, None]).cast(dtype)
    frame = pl.DataFrame({"x": x, "y": [0.5, 1, None, 4, 8, 3, 2], "w": [1, 1, 1, 1, 1, 3, 2]})
    cuts = x.gather([0, 1, 3]).to_list()
    fine = disc.fit(frame, "y", methods={"x": disc.Fixed(cuts)}, weights="w")
    coarse = disc.fit(frame, "y", methods={"x": disc.Fixed(cuts[2:])}, weights="w")
    assert fine.merge("x", [2, 0, 1]).table().equals(coarse.table())


def test_report_and_str_show_merged_and_labeled_bins(tmp_path):
    frame = make_binary_frame((1, 10, 40), (2, 30, 20), (None, 50, 0))
    model = disc.fit(frame, "y", methods=disc.Fixed([1])).merge("x", [1, "missing"])
    model = model.with_labels("x", ["safe", "risky"])
    assert "named safe, risky" in str(model)
    assert "20%, 80%" in str(model)
    # The merged bin keeps its rate, although the rates of its two source bins change.
    model.report(
        tmp_path / "page.html", holdout=make_binary_frame((1, 10, 40), (2, 50, 0), (None, 30, 20))
    )
    page = (tmp_path / "page.html").read_text("utf-8")
    assert ">risky<" in page
    assert "1 bin shifted" not in page


def test_scorecard_gives_merged_bins_equal_points():
    frame = make_binary_frame((1, 10, 40), (2, 30, 20), (None, 2, 1))
    model = disc.fit(frame, "y", methods=disc.Fixed([2]), closed="left").merge("x", [1, "missing"])
    scorecard = disc.scorecard(frame, "y", bins=model.with_labels("x", ["safe", "risky"]))
    assert scorecard.table().select("label", "count").rows() == [("safe", 50), ("risky", 53)]
    safe, risky = scorecard.table()["points"]
    scores = scorecard.transform(pl.DataFrame({"x": [1, 2, None]}))["score"]
    assert scores.to_list() == [safe, risky, risky]


def test_merge_with_group_edits_only_that_group():
    frame = pl.DataFrame({"x": [1, 5, 9, None] * 2, "g": [*"aaaabbbb"]})
    model = disc.fit(frame, methods=disc.Fixed([3, 7]), by="g")
    model = model.merge("x", [0, 1, "missing"], group="a")
    assert model.transform(frame)["x_fixed"].to_list() == [0, 0, 1, 0, 0, 1, 2, None]
    labeled = model.with_labels("x", ["low", "mid", "high"]).transform(frame, encode="label")
    assert labeled["x_fixed"].dtype == pl.Enum(["low", "mid", "high"])
    assert [model.merge("x", [1, 2]).cuts("x", group=group) for group in "ab"] == [[7], [3]]


def test_merge_keeps_rules_and_with_bins_replaces_them():
    frame = make_binary_frame((1, 40, 2), (2, 20, 20), (3, 2, 40)).with_columns(
        job=pl.lit("cook"), z="x"
    )
    model = disc.fit(frame, "y", event=0)
    assert model.merge("x", [0, 1]).rules().equals(model.rules())
    refitted = model.with_bins("x", disc.Fixed([2]), frame).with_bins(
        "job", "frequent_levels", frame
    )
    methods = {"x": disc.Fixed([2]), "z": ["dmiat", "mdlp"], "job": "frequent_levels"}
    assert refitted == disc.fit(frame, "y", event=0, methods=methods)


FRAME = make_binary_frame((1, 40, 2), (2, 20, 20), (3, 2, 40)).with_columns(g=pl.col("x") > 1, w=2)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda model: model.merge("x", [0, 2], "fixed"), "bin 1 lies between them"),
        (lambda model: model.merge("x", [0, 3], "fixed"), "no bin 3; pass bin indices from 0 to 2"),
        (lambda model: model.merge("x", [0, -1], "fixed"), "no bin -1"),
        (lambda model: model.merge("x", [0, "null"], "fixed"), "no bin 'null'"),
        (lambda model: model.merge("x", [1, 1], "fixed"), "not two or more"),
        (lambda model: model.merge("x", [0, 1]), "pass method, one of 'fixed', 'mdlp'"),
        (lambda model: model.merge("x", [0, 1], "dmiat"), "outputs rule indicators"),
        (lambda model: model.merge("x", [0, 1], "fixed", group="a"), "no group 'a'"),
        (lambda model: model.merge("x", 0, 1), "method must be a method or its name"),
        (lambda model: model.merge("z", [0, 1]), "no binned column 'z'"),
        (lambda model: model.with_labels("x", ["a", "b"], "fixed"), "it has 3.*labels has 2"),
        (lambda model: model.with_labels("x", ["a", "b", "a"], "fixed"), "distinct strings"),
        (
            lambda model: model.with_labels("x", ["a", "b", "missing"], "fixed"),
            "be called 'missing'",
        ),
        (lambda model: model.with_bins("y", "kmeans", FRAME), "it is the target"),
        (
            lambda model: model.with_bins("x", "kmeans", FRAME.filter(y=1)),
            "classes are not the model's",
        ),
        (
            lambda model: model.with_bins("x", "kmeans", FRAME, weights="w"),
            "counted without weights",
        ),
    ],
)
def test_edit_rejects_invalid_arguments(edit, message):
    model = disc.fit(FRAME, "y", columns="x", methods=["dmiat", disc.Fixed([1, 2]), "mdlp"])
    with pytest.raises(disc.DiscError, match=message):
        edit(model)


def test_with_bins_rejects_frame_with_other_groups():
    with pytest.raises(disc.DataError, match="groups are not the model's"):
        disc.fit(FRAME, by="g").with_bins("x", "kmeans", FRAME.filter("g"))


@pytest.mark.parametrize(
    "invalid_fields", [{"homes": [7]}, {"homes": [0, 0]}, {"labels": ["a"]}, {"labels": ["a", "a"]}]
)
def test_load_rejects_invalid_merge_targets_and_labels(invalid_fields, tmp_path):
    path = tmp_path / "model.json"
    disc.fit(FRAME, columns="x", methods=disc.Fixed([1])).save(path)
    saved = json.loads(path.read_text())
    saved["binnings"][0]["parts"][0] |= invalid_fields
    path.write_text(json.dumps(saved))
    with pytest.raises(disc.FileError, match="damaged"):
        disc.load(path)
