"""Properties of the data contract, for every method and dtype, with missing and infinite values."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import polars_disc as disc
from polars_disc._columns.dtypes import DtypeConverter
from tests.support import (
    EVERY_METHOD,
    WEIGHT_OPTIONS,
    build_expression,
    force_branch_and_bound,
    frames_with_missing_values,
    get_method_name,
)

pytestmark = pytest.mark.parametrize("method", EVERY_METHOD, ids=get_method_name)
reduced_examples = settings(max_examples=settings().max_examples // 4)


def fit_x(frame, method, **options):
    return disc.fit(frame, "y", methods=method, columns="x", **options)


def assert_same_model(model, expected):
    """Assert that two models are equal up to rounding errors in their means and centers."""
    assert model.cuts("x") == expected.cuts("x")
    table = model.table().drop("rows", strict=False)
    expected_table = expected.table().drop("rows", strict=False)
    assert_frame_equal(table, expected_table, rel_tol=1e-9)
    assert_frame_equal(model.rules(), expected.rules(), rel_tol=1e-9)


def test_most_generated_frames_have_cuts(method):
    has_cuts = []

    @given(frames_with_missing_values())
    def record_has_cuts(frame):
        has_cuts.append(bool(fit_x(frame, method).cuts("x")))

    record_has_cuts()
    assert np.mean(has_cuts) > 0.6


@reduced_examples
@given(frames_with_missing_values(), st.integers(0, 99))
def test_fit_is_invariant_to_row_order_and_chunking(method, frame, seed):
    shuffled = frame.sample(fraction=1, shuffle=True, seed=seed)
    chunked = pl.concat(shuffled.iter_slices(7), rechunk=False)
    assert fit_x(chunked.lazy(), method) == fit_x(frame, method)


@reduced_examples
@given(frames_with_missing_values(), st.booleans())
def test_frequency_weights_equal_repeated_rows(method, frame, use_branch_and_bound):
    repeated = frame[np.repeat(range(frame.height), frame["w"])]
    with force_branch_and_bound(use_branch_and_bound):
        model = fit_x(frame, method, weights="w", weight_type="frequency")
        assert_same_model(model, fit_x(repeated, method))


@reduced_examples
@given(frames_with_missing_values(), st.booleans())
def test_cuts_are_invariant_to_scale_of_fractional_weights(method, frame, use_branch_and_bound):
    def fit_scaled_cuts(scale):
        return fit_x(frame.with_columns(pl.col("w") * scale), method, weights="w").cuts("x")

    with force_branch_and_bound(use_branch_and_bound):
        assert fit_scaled_cuts(0.013) == fit_scaled_cuts(7e-13) == fit_scaled_cuts(1000.1)


@reduced_examples
@given(frames_with_missing_values(), st.sampled_from([*WEIGHT_OPTIONS, {"weights": "fraction"}]))
def test_by_equals_fitting_each_group(method, frame, weights):
    frame = frame.with_columns(fraction=pl.col("w") + 0.5).with_row_index()
    model = fit_x(frame, method, by="g", **weights)
    transformed = model.transform(frame)
    assert transformed["index"].to_list() == list(range(frame.height))
    for key, rows in transformed.partition_by("g", as_dict=True).items():
        if weights.get("weights") == "w" and not rows["w"].sum():
            continue
        group_model = fit_x(rows.select(frame.columns), method, **weights)
        assert model.cuts("x", group=key) == group_model.cuts("x")
        expected = rows.select(group_model.exprs())
        assert rows.select(expected.columns).rows() == expected.rows() or not expected.width
    assert model.cuts("x") == fit_x(frame, method, **weights).cuts("x")


@reduced_examples
@given(
    frames_with_missing_values(),
    st.sampled_from([None, "g"]),
    st.sampled_from(["index", "bounds", "center"]),
)
def test_load_and_unpickle_restore_equal_model(method, tmp_path_factory, frame, by, encode):
    converter = DtypeConverter.from_dtype(frame["x"].dtype)
    first_values = frame["x"].drop_nulls().head(1).to_list()
    special = [value for value in first_values if converter.to_physical_value(value) is not None]
    model = fit_x(
        frame,
        method,
        by=by,
        encode=encode,
        weights="w",
        weight_type="sampling",
        special=special,
        missing="bin",
    )
    path = tmp_path_factory.getbasetemp() / "model.json"
    model.save(path)
    for loaded in (disc.load(path), pickle.loads(pickle.dumps(model))):
        assert loaded == model
        assert str(loaded) == str(model)
        assert_frame_equal(loaded.transform(frame), model.transform(frame), check_exact=True)
        assert_frame_equal(loaded.table(), model.table(), check_exact=True)


@reduced_examples
@given(
    frames_with_missing_values([pl.Float64]),
    st.sampled_from([(2.0**-300, 0), (2.0**300, 0), (1, 2.0**40)]),
)
def test_bins_are_invariant_to_scale_and_offset(method, frame, scale_and_offset):
    scale, offset = scale_and_offset
    frame = frame.with_columns((pl.col("x") * 8).round())
    scaled = frame.with_columns(pl.col("x") * scale + offset)
    expression = build_expression(method)
    assert scaled.select(expression).equals(frame.select(expression))


@reduced_examples
@given(frames_with_missing_values(), st.booleans(), st.sampled_from(WEIGHT_OPTIONS))
def test_expressions_equal_fit_in_every_engine(method, frame, round_cuts, weights):
    options = {"round_cuts": round_cuts, **weights}
    model = fit_x(frame, method, **options)
    cuts = frame.select(pl.col("x").disc.cuts(method, "y", **options))["x"][0]
    assert cuts.to_list() == model.cuts("x")

    values = frame["x"].to_physical()
    if values.dtype.is_float():
        values = values.fill_nan(None)
    physical_cuts = cuts.to_physical()
    expected = [
        None if value is None else sum(value > cut for cut in physical_cuts) for value in values
    ]

    query = frame.lazy().select(build_expression(method, **options))
    for engine in ("streaming", "in-memory"):
        result = query.collect(engine=engine)
        assert result["x"].to_list() == expected
        assert result.schema == query.collect_schema()
    if len(cuts) and method.name != "dmiat":
        assert model.transform(frame)[:, -1].to_list() == expected


@reduced_examples
@given(frames_with_missing_values(), st.sampled_from([None, "g"]), st.sampled_from(WEIGHT_OPTIONS))
def test_aggregation_and_prebinning_equal_sorting(method, frame, by, weights):
    if method.name == "modified_chi2":
        # Modified Chi2 needs aligned rows, so it cannot use aggregated counts.
        method = disc.ChiMerge()
    options = {"by": by, **weights}
    expected = fit_x(frame, method, **options)
    with patch("polars_disc._counting.reader.find_low_cardinality_columns", return_value={"x"}):
        assert_same_model(fit_x(frame.lazy(), method, **options), expected)
        with (
            patch("polars_disc._counting.partitioned_frame._ROWS_PER_PARTITION", 25),
            ThreadPoolExecutor(2) as pool,
        ):
            assert_same_model(fit_x(frame, method, executor=pool, **options), expected)
    assert_same_model(fit_x(frame, method, max_candidates=frame.height + 8, **options), expected)


@reduced_examples
@given(frames_with_missing_values())
def test_round_cuts_keeps_training_rows_in_their_bins(method, frame):
    frame = frame.drop_nulls("y")
    rounded = frame.select(build_expression(method, round_cuts=True))
    assert rounded.equals(frame.select(build_expression(method)))


@reduced_examples
@given(frames_with_missing_values())
def test_fit_ignores_rows_with_missing_value_or_target(method, frame):
    complete_rows = frame.drop_nulls(["x", "y"] if method.is_supervised else "x")
    if frame["x"].dtype.is_float():
        complete_rows = complete_rows.drop_nans("x")
    assert fit_x(complete_rows, method).cuts("x") == fit_x(frame, method).cuts("x")


@reduced_examples
@given(frames_with_missing_values([pl.Float32, pl.Float64]))
def test_fit_clips_infinities_if_supervised_and_ignores_them_otherwise(method, frame):
    x = pl.col("x")
    finite = x.filter(x.is_finite() & pl.col("y").is_not_null())
    replacement = x.clip(finite.min(), finite.max()) if method.is_supervised else None
    finite_frame = frame.with_columns(
        pl.when(x.is_infinite()).then(replacement).otherwise(x).alias("x")
    )
    if frame.select(finite.len()).item():
        assert fit_x(finite_frame, method).cuts("x") == fit_x(frame, method).cuts("x")


@reduced_examples
@given(frames_with_missing_values([pl.Int16, pl.Float32, pl.Decimal(9, 2)]))
def test_special_codes_do_not_affect_cuts_and_follow_regular_bins(method, frame):
    reserved_rows = frame.head(3).with_columns(x=pl.Series([-9999, 9999, None][: frame.height]))
    combined = pl.concat([frame, reserved_rows.cast(frame.schema)])
    options = {"special": [9999, -9999], "missing": "bin"}
    cuts = fit_x(combined, method, **options).cuts("x")
    assert cuts == fit_x(frame, method).cuts("x")
    bin_indices = combined.select(build_expression(method, **options))["x"].tail(
        reserved_rows.height
    )
    assert (bin_indices - len(cuts)).to_list() == [2, 1, 3][: reserved_rows.height]


@pytest.mark.parametrize(
    ("x", "y", "note"),
    [
        ([], [], "there are no rows"),
        ([None, None], [0, 1], "every value is missing"),
        ([np.inf, -np.inf], [0, 1], "every value is missing, infinite or special"),
        ([1.0], [0], "the column is constant"),
        ([0.0, -0.0], [0, 1], "the column is constant"),
        ([1.0, 2.0], [0, 0], "the rows are all of one class"),
        ([1.0, 2.0], [None, None], "no row has both a value and a target"),
    ],
)
def test_degenerate_input_gives_one_bin_and_a_note(method, x, y, note):
    frame = pl.DataFrame({"x": x, "y": y}, {"x": pl.Float64, "y": pl.Int8})
    model = fit_x(frame, method)
    if x == [1.0, 2.0] and not method.is_supervised:
        assert model.cuts("x")
    else:
        assert model.summary().drop("strength").row(0) == ("x", method.name, 1, note)
        assert model.transform(frame).equals(frame)
        assert set(frame.select(build_expression(method))["x"]) <= {0, None}
