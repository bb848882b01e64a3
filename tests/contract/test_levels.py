"""Binning of categorical columns, through every interface."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal, assert_series_equal

import polars_disc as disc
from tests.compile.test_sql_engines import assert_sql_equals_transform
from tests.support import build_expression, get_method_name, make_frame_from_counts

AMBIGUOUS_LEVELS = [
    "it's",
    '"q"',
    "a, b",
    "other",
    "missing",
    " a",
    "A",
    "",
    "</script>",
    "%",
    "ü",
    "\\",
]
METHODS = [
    disc.MergeLevels(),
    disc.FrequentLevels(max_bins=5),
    disc.FixedLevels([AMBIGUOUS_LEVELS[:3], "new"]),
]


@pytest.fixture(scope="module")
def rows():
    """Levels with 3 distinct risks, infrequent levels, nulls, and a target of each type."""
    rng = np.random.default_rng(0)
    codes = rng.integers(0, len(AMBIGUOUS_LEVELS), 3000)
    codes[rng.random(3000) < 0.01] = len(AMBIGUOUS_LEVELS)
    levels = [
        AMBIGUOUS_LEVELS[code] if code < len(AMBIGUOUS_LEVELS) else f"rare{row_index % 9}"
        for row_index, code in enumerate(codes)
    ]
    risk = 0.1 + 0.35 * (codes % 3) + 0.02 * rng.random(3000)
    return pl.DataFrame(
        {
            "x": pl.Series(levels).scatter(range(0, 3000, 20), None),
            "y": rng.random(3000) < risk,
            "amount": risk + rng.normal(size=3000) / 3,
            "kind": (risk * 3 + rng.normal(size=3000) / 2).round().clip(0, 2),
            "w": rng.integers(0, 3, 3000),
            "g": rng.choice(["p", "q"], 3000),
        }
    )


def fit_x(frame, method, target="y", **options):
    return disc.fit(frame, target, methods=method, columns="x", **options)


@pytest.mark.parametrize("target", ["y", "kind", "amount"])
def test_merge_levels_recovers_the_true_sets_for_any_target(rows, target):
    level_sets = fit_x(rows, "merge_levels", target).levels("x")
    actual = [sorted(set(levels) & set(AMBIGUOUS_LEVELS)) for levels in level_sets]
    expected = [sorted(AMBIGUOUS_LEVELS[start::3]) for start in range(3)]
    assert sorted(actual) == sorted(expected)


@pytest.mark.parametrize("method", METHODS, ids=get_method_name)
@pytest.mark.parametrize("by", [None, "g"])
class TestInvariants:
    def test_table_equals_a_group_by(self, rows, method, by):
        model = fit_x(
            rows,
            method,
            "amount",
            by=by,
            weights="w",
            weight_type="frequency",
            special="%",
            missing="bin",
        )
        transformed = model.transform(rows.filter(pl.col("w") > 0))
        table = model.table()
        if by:
            transformed = transformed.filter(g="q")
            table = table.filter(pl.col("group").struct["g"] == "q")
        expected = transformed.group_by(bin=pl.last()).agg(
            count=pl.sum("w"), rows=pl.len(), mean=pl.col("amount").dot("w") / pl.sum("w")
        )
        nonempty_bins = table.filter(pl.col("count") > 0).select(expected.columns)
        assert_frame_equal(nonempty_bins, expected.sort("bin"), check_dtypes=False)

    def test_fit_is_independent_of_row_order_dtype_and_executor(self, rows, method, by):
        model = fit_x(rows, method, by=by)
        assert fit_x(rows.reverse().cast({"x": pl.Categorical}).lazy(), method, by=by) == model
        assert fit_x(rows, method, by=by, max_candidates=8) == model
        with (
            patch("polars_disc._counting.partitioned_frame._ROWS_PER_PARTITION", 700),
            ThreadPoolExecutor(2) as pool,
        ):
            assert fit_x(rows, method, by=by, executor=pool) == model
        for dtype in (pl.Categorical, pl.Enum(rows["x"].drop_nulls().unique())):
            result = model.transform(rows.cast({"x": dtype}))
            assert result[:, -1].equals(model.transform(rows)[:, -1])

    def test_frequency_weights_equal_repeated_rows(self, rows, method, by):
        repeated = rows[np.repeat(range(rows.height), rows["w"])]
        weighted = (
            fit_x(rows, method, by=by, weights="w", weight_type="frequency").table().drop("rows")
        )
        assert_frame_equal(weighted, fit_x(repeated, method, by=by).table())

    @pytest.mark.parametrize("encode", ["index", "label", "woe", "mean"])
    def test_expressions_sql_and_a_loaded_model_agree(self, rows, method, by, encode):
        options = {"by": by, "special": "%", "missing": "bin", "encode": encode}
        if encode in ("woe", "mean") and not method.is_supervised:
            options["missing"] = "null"
        model = fit_x(rows, method, **options)
        expression_supports_encoding = method.is_supervised or encode in ("index", "label")
        is_grouped_index = by is not None and encode == "index"
        if expression_supports_encoding and not is_grouped_index:
            bins = rows.select(build_expression(method, **options))["x"]
            assert_series_equal(
                bins, model.transform(rows)[:, -1].cast(bins.dtype), check_names=False
            )
        new = pl.concat(
            [rows["x", "g"].head(200), pl.DataFrame({"x": ["z", "A"], "g": ["p", "z"]})]
        )
        loaded = pickle.loads(pickle.dumps(model))
        assert_frame_equal(loaded.transform(new), model.transform(new))
        assert_frame_equal(loaded.table(), model.table())
        assert_frame_equal(new.with_columns(model.exprs()), model.transform(new))
        for dialect in ("duckdb", "sqlite"):
            assert_sql_equals_transform(model, new, dialect, encode)


def test_unseen_level_gets_the_other_bin_and_zero_woe():
    frame = make_frame_from_counts({"a": (10, 40), "b": (30, 20), None: (8, 2)})
    model = fit_x(frame, "merge_levels", missing="bin", encode="woe")
    new = pl.DataFrame({"x": ["a", "b", None, "z"]})
    assert model.transform(new)[:, -1].to_list() == pytest.approx(
        [-1.130, 0.661, 1.642, 0], abs=1e-3
    )
    assert model.transform(new, encode="label")[:, -1].to_list() == ["a", "b", "missing", "other"]
    assert model.levels("x") == [["a"], ["b"]]


def test_drift_distinguishes_unseen_from_infrequent_levels(rows):
    model = fit_x(rows, "merge_levels", special="%")
    new = pl.DataFrame({"x": ["A", "a", "rare1", None, "%"]})
    assert new.select(model.is_unseen())["unseen"].to_list() == [False, True, False, False, False]
    assert model.drift(new)["unseen"].to_list() == [0.2]
    assert model.drift(rows).select("psi", "unseen").row(0) == pytest.approx((0, 0))


def test_transform_of_levels_is_native_and_streams(rows):
    query = fit_x(rows, "merge_levels", by="g").transform(rows.lazy())
    graph = query.show_graph(plan_stage="physical", engine="streaming", raw_output=True)
    assert "in-memory-map" not in graph
    assert "columnar-function" not in graph


def test_table_quotes_ambiguous_levels():
    frame = pl.DataFrame({"x": ["other", "a, b", "a", "b", "missing"]})
    model = disc.fit(frame, methods=disc.FixedLevels(["other", "a, b", ["a", "b"], "missing"]))
    assert model.table()["label"].to_list() == ["'other'", "'a, b'", "a, b", "'missing'", "other"]


@pytest.mark.parametrize("target", ["y", "amount"])
def test_identifier_column_is_neither_binned_nor_saved(rows, target, tmp_path):
    frame = rows.head(200).with_columns(x=pl.format("id{}", pl.int_range(200)))
    model = fit_x(frame, "merge_levels", target)
    assert model.transform(frame).equals(frame)
    assert model.summary()["note"].item()
    model.save(tmp_path / "model.json")
    assert "id7" not in (tmp_path / "model.json").read_text()


def test_single_bin_is_labeled_all_levels():
    frame = pl.DataFrame({"x": ["p", "q", "all levels", "q"] * 30, "y": [0] * 60 + [1] * 60})
    assert disc.fit(frame, "y", columns="x").table()["label"].to_list() == ["all levels"]
    fixed_model = disc.fit(frame, methods=disc.FixedLevels(["all levels"]))
    assert fixed_model.table()["label"].to_list() == ["'all levels'", "other"]


@pytest.mark.parametrize("minimum", [-(2**63), -200, 0, 100, 2**63 - 300])
@pytest.mark.parametrize("distance", [2, 255, 256, 299])
def test_fit_distinguishes_integer_group_keys_in_any_range(minimum, distance):
    codes = pl.Series("x", [minimum] * 70_000 + [minimum + distance, minimum + 1])
    groups = pl.DataFrame({"g": codes, "v": 1.0})
    table = disc.fit(groups, by="g", methods=disc.Fixed([])).table().drop_nulls("group")
    assert dict(table.unnest("group")["g", "count"].rows()) == dict(codes.value_counts().rows())


def test_merge_levels_uses_the_order_of_an_enum():
    sizes = pl.Enum(["small", "medium", "large"])
    counts = {"small": (10, 90), "medium": (50, 50), "large": (12, 88)}
    frame = make_frame_from_counts(counts).cast({"x": sizes})
    assert fit_x(frame, "merge_levels").levels("x") == [["small", "large"], ["medium"]]
    ordered = fit_x(frame, disc.MergeLevels(ordered=True))
    assert ordered.levels("x") == [["small"], ["medium"], ["large"]]


@pytest.mark.parametrize("levels", [(False, True), (7, 2**40)])
def test_merge_levels_bins_booleans_and_integer_codes(levels):
    frame = make_frame_from_counts(dict(zip(levels, [(10, 40), (30, 20)], strict=True)))
    model = pickle.loads(pickle.dumps(fit_x(frame, "merge_levels")))
    assert model.levels("x") == [[level] for level in levels]
    assert_sql_equals_transform(model, frame.select("x"), "duckdb")
    with pytest.raises(disc.ColumnError, match="the column 'x' is String, but was"):
        model.transform(frame.cast({"x": pl.String}))


def test_transform_matches_integer_levels_by_value():
    model = fit_x(make_frame_from_counts({7: (10, 40), 9: (30, 20)}), "merge_levels", missing="bin")
    new = pl.DataFrame({"x": [9.0, 7.5, math.nan]})
    assert model.transform(new)[:, -1].to_list() == [1, 2, 3]


@pytest.mark.parametrize("encode", ["onehot", "thermometer", "piecewise"])
def test_multi_column_encodings_of_levels_are_one_hot(encode):
    frame = pl.DataFrame({"x": ["a", "z", None]})
    result = disc.augment(frame, methods=disc.FixedLevels(["a"]), encode=encode, replace=True)
    assert result.rows() == [(1, 0), (0, 1), (None, None)]


MIXED_DTYPES = pl.DataFrame(
    {"n": [1.5], "code": [1], "text": ["a"], "flag": [True], "day": [0], "nested": [[1]], "y": [1]}
).cast({"day": pl.Date})


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "n dmiat, n mdlp, code dmiat, code mdlp"),
        (
            {"methods": ["mdlp", "merge_levels"]},
            "n mdlp, code mdlp, text merge_levels, flag merge_levels",
        ),
        ({"methods": "merge_levels"}, "text merge_levels, flag merge_levels"),
        ({"columns": ["text", "day"]}, "text merge_levels, day dmiat, day mdlp"),
        ({"columns": ["text"], "target": None}, "text frequent_levels"),
        ({"columns": ["code"], "methods": "merge_levels"}, "code merge_levels"),
        ({"columns": ["code"], "methods": ["mdlp", "merge_levels"]}, "code mdlp"),
        (
            {"methods": {"code": ["merge_levels", "kmeans"], cs.numeric(): "optimal"}},
            "code merge_levels, code kmeans, n optimal",
        ),
    ],
)
def test_fit_assigns_methods_to_columns_by_dtype(options, expected):
    summary = disc.fit(MIXED_DTYPES, **{"target": "y"} | options).summary()
    assert ", ".join(summary["column"] + " " + summary["method"]) == expected


def test_printed_model_lists_skipped_columns():
    printed = " ".join(str(disc.fit(MIXED_DTYPES, "y")).split())
    assert "text, flag, day, nested" in printed
    assert "merge_levels" in printed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"columns": "n", "methods": "merge_levels"},
            "'n': it is Float64; use a numeric method",
        ),
        ({"methods": {"text": "mdlp"}}, "'text': it is String; use a categorical method"),
        ({"columns": "nested"}, "'nested': it is List"),
        ({"methods": {"txet": "merge_levels"}}, "did you mean 'text'"),
        ({"methods": {"n": "mdlp"}, "columns": "n"}, "chooses the columns itself"),
        ({"columns": "text", "encode": "center"}, "'text', whose bins are sets of levels"),
        ({"columns": "text", "special": -9}, "-9 cannot occur in 'text'"),
        ({"methods": {"text": disc.FixedLevels([1])}}, "the level 1 cannot occur in it"),
    ],
)
def test_fit_rejects_options_that_do_not_suit_the_column(options, message):
    with pytest.raises(disc.DiscError, match=message):
        disc.fit(MIXED_DTYPES, "y", **options)
