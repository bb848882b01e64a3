"""Scores and reasons in Polars and in SQL engines, against a reference that reads `table()`.

The PostgreSQL cases run if POLARS_DISC_POSTGRESQL holds a connection string for `psql`.
"""

import math
import os

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_disc as disc
from tests.compile.test_sql_engines import run_duckdb, run_postgresql, run_sqlite

ENGINES = {"duckdb": run_duckdb, "sqlite": run_sqlite, "postgresql": run_postgresql}


@pytest.fixture(params=ENGINES)
def dialect(request):
    if request.param == "postgresql" and not os.environ.get("POLARS_DISC_POSTGRESQL"):
        pytest.skip("set POLARS_DISC_POSTGRESQL to a connection string for psql")
    return request.param


def get_points_by_label(scorecard, column):
    return dict(scorecard.table().filter(column=column)["label", "points"].rows())


def find_reference_points(points_by_label, value):
    """Return the points of `value` by parsing the bin labels."""
    if value is None or value != value:
        return points_by_label["missing"]
    if f"special {value}" in points_by_label:
        return points_by_label[f"special {value}"]
    if isinstance(value, str | bool):
        points_by_level = {
            level: points
            for label, points in points_by_label.items()
            for level in label.split(", ")
        }
        level = str(value).lower()
        return points_by_level[level if level in points_by_level else "other"]
    for label, points in points_by_label.items():
        upper_bound = float(label[1:-1].split(", ")[1])
        if value <= upper_bound:
            return points
    raise AssertionError(f"no bin holds {value}")


def compute_reference_rows(scorecard, frame, reason_count):
    """Return the score and the reasons of each row."""
    tables = {name: get_points_by_label(scorecard, name) for name in scorecard.schema}
    results = []
    for row in frame.iter_rows(named=True):
        points = {name: find_reference_points(table, row[name]) for name, table in tables.items()}
        deficits = {name: max(table.values()) - points[name] for name, table in tables.items()}
        ranked_names = sorted(deficits, key=deficits.get, reverse=True)
        reasons = [name for name in ranked_names if deficits[name] > 0] + [None] * reason_count
        results.append((sum(points.values()), *reasons[:reason_count]))
    return results


def assert_sql_equals_transform(scorecard, frame, dialect, **options):
    expected = scorecard.transform(frame, **options)[:, frame.width :]
    result = ENGINES[dialect](frame, scorecard.to_sql(dialect, **options))
    assert_frame_equal(result.cast(expected.schema), expected, rel_tol=1e-12, abs_tol=0)


def test_transform_matches_the_points_in_table(scorecard, edge_cases):
    scored = scorecard.transform(edge_cases, reasons=5)[:, edge_cases.width :]
    assert scored.drop("probability").rows() == compute_reference_rows(scorecard, edge_cases, 5)
    assert scored.dtypes[:3] == [pl.Int32, pl.Float64, pl.Enum(scorecard.schema.names())]
    assert scored["reason_1"].null_count() > 0
    assert scored["reason_4"].count() > 0


def test_tied_reasons_follow_the_column_order(loans, dialect):
    frame = loans.select("status", b="owns", a="owns")
    scorecard = disc.scorecard(frame, "status", event="bad")
    rows_with_reasons = scorecard.transform(frame, reasons=2).drop_nulls("reason_1")
    assert rows_with_reasons["reason_1", "reason_2"].unique().rows() == [("b", "a")]
    assert_sql_equals_transform(scorecard, frame.head(20), dialect, reasons=2)


def test_to_sql_matches_transform(scorecard, edge_cases, dialect):
    assert_sql_equals_transform(scorecard, edge_cases, dialect, reasons=5)
    assert_sql_equals_transform(scorecard, edge_cases.head(3), dialect, prefix="card ")


def test_column_names_are_treated_literally(loans, dialect):
    new_names = {"income": "column1", "age": "^a.*$", "job": 'it\'s "x"', "owns": "score"}
    frame = loans.rename(new_names)
    scorecard = disc.scorecard(frame, "status", event="bad")
    assert set(scorecard.schema) == set(new_names.values())
    assert_sql_equals_transform(scorecard, frame.head(50), dialect, reasons=4, prefix="new_")
    assert_frame_equal(scorecard.evaluate(frame), scorecard.evaluate())
    assert scorecard.drift(frame)["psi"].to_list() == [0] * 5
    with pytest.raises(disc.ColumnError, match=r"cannot add 'score'.*prefix"):
        scorecard.transform(frame)


def test_transform_keeps_columns_that_are_named_like_its_temporary_columns(scorecard, edge_cases):
    extra_columns = {"__subexpression_0": 1, "__subexpression_1": 2}
    result = scorecard.transform(edge_cases.with_columns(**extra_columns), reasons=1)
    expected = scorecard.transform(edge_cases, reasons=1).with_columns(**extra_columns)
    assert_frame_equal(result, expected, check_column_order=False)


def test_to_sql_matches_transform_for_over_100_columns(dialect):
    rng = np.random.default_rng(0)
    is_bad = rng.random(4000) < 0.5
    indicators = rng.random((4000, 120)) < 0.45 + 0.1 * is_bad[:, np.newaxis]
    frame = pl.DataFrame(indicators.astype(np.int64))
    scorecard = disc.scorecard(frame.with_columns(bad=is_bad), "bad", min_iv=0)
    assert len(scorecard.schema) > 100
    assert_sql_equals_transform(scorecard, frame.head(10), dialect, reasons=1)


def test_eager_lazy_expression_and_arrow_scores_agree(scorecard, edge_cases):
    expected = scorecard.transform(edge_cases, reasons=2)
    lazy_result = scorecard.transform(edge_cases.lazy(), reasons=2)
    assert lazy_result.collect_schema() == expected.schema
    assert_frame_equal(lazy_result.collect(), expected)
    assert_frame_equal(edge_cases.with_columns(scorecard.exprs(reasons=2)), expected)
    arrow_result = scorecard.transform(edge_cases.to_arrow())
    assert arrow_result["score"].to_pylist() == expected["score"].to_list()
    other_dtypes = edge_cases.cast({"age": pl.Float32, "job": pl.Categorical})
    assert scorecard.transform(other_dtypes)["score"].equals(expected["score"])
    assert scorecard.transform(edge_cases.clear(), reasons=2).schema == expected.schema


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda scorecard, frame: scorecard.transform(frame.drop("age")), "no column 'age'"),
        (lambda scorecard, frame: scorecard.transform(frame, reasons=-1), "reasons must be"),
        (lambda scorecard, frame: scorecard.to_sql("oracle"), "dialect must be"),
    ],
)
def test_scoring_rejects_invalid_arguments(scorecard, edge_cases, call, message):
    with pytest.raises(disc.DiscError, match=message):
        call(scorecard, edge_cases)


@pytest.mark.parametrize(
    "training_dtype",
    [pl.Int16, pl.UInt64, pl.Float16, pl.Float32, pl.Decimal(9, 2), pl.Date, pl.Datetime("ns")],
    ids=str,
)
@pytest.mark.parametrize("closed", ["right", "left"])
def test_transform_assigns_the_same_bins_as_the_model_for_each_dtype(training_dtype, closed):
    row_indices = np.arange(600)
    x = pl.Series("x", row_indices // 2)
    if training_dtype.is_float() or training_dtype.is_decimal():
        x = x / 10
    x = x.cast(training_dtype)
    frame = x.to_frame().with_columns(bad=row_indices**3 % 599 < row_indices**2 / 600)
    is_datetime = training_dtype == pl.Datetime
    method = disc.EqualWidth(5) if is_datetime else disc.Fixed(x[120::120].to_list())
    model = disc.fit(frame, methods=method, columns="x", special=[x[0]], closed=closed)
    scorecard = disc.scorecard(frame, "bad", bins=model, pdo=200)
    points = scorecard.table()["points"]
    assert points.n_unique() == 7

    input_dtypes = [training_dtype]
    if training_dtype.is_numeric():
        input_dtypes += [pl.Float64, pl.Float32, pl.Int8, pl.Null]
    for dtype in input_dtypes:
        values = pl.Series("x", [None]) if dtype == pl.Null else x.cast(dtype, strict=False)
        new_frame = values.extend_constant(math.nan if dtype.is_float() else None, 1).to_frame()
        bin_indices = scorecard.bins.transform(new_frame, encode="index")[:, 1]
        assert scorecard.transform(new_frame)["score"].equals(points[bin_indices])


@pytest.fixture(scope="module")
def edited_scorecard(loans):
    """A scorecard whose bins have merges and custom labels."""
    methods = {
        "income": disc.Fixed([-1, 0, 1]),
        "age": disc.Fixed([30, 45, 60]),
        "job": disc.FixedLevels([["nurse"], ["clerk"], ["cook"]]),
    }
    model = disc.fit(loans, methods=methods, special={"age": -999}, closed="left")
    model = model.merge("income", [0, "missing"]).merge("age", [0, 4]).merge("job", [1, 2])
    model = model.with_labels("age", ["young", "settling", "settled", "senior"])
    return disc.scorecard(loans, "status", event="bad", bins=model)


def test_table_has_one_row_for_each_edited_bin(edited_scorecard, loans):
    table = edited_scorecard.table()
    age_table = table.filter(column="age")
    assert age_table["label"].to_list() == ["young", "settling", "settled", "senior", "missing"]
    young_rows = loans.filter(pl.col("age") < 30)  # Includes the special code -999.
    expected = (len(young_rows), (young_rows["status"] == "bad").mean())
    assert age_table["count", "rate"].row(0) == expected
    assert table.filter(column="income")["label"][0] == "(-inf, -1) or missing"


def test_transform_sums_the_points_of_edited_bins(edited_scorecard, loans):
    label_columns = edited_scorecard.bins.transform(loans, encode="label")[:, loans.width :]
    expected = sum(
        labels.cast(pl.String).replace_strict(get_points_by_label(edited_scorecard, name))
        for name, labels in zip(edited_scorecard.schema, label_columns, strict=True)
    )
    assert edited_scorecard.transform(loans)["score"].to_list() == expected.to_list()


def test_evaluate_and_drift_reproduce_the_training_rows_with_edited_bins(edited_scorecard, loans):
    assert_frame_equal(edited_scorecard.evaluate(), edited_scorecard.evaluate(loans))
    assert edited_scorecard.drift(loans)["psi", "shift"].to_numpy() == pytest.approx(0, abs=1e-9)


def test_save_and_report_keep_edited_bins(edited_scorecard, loans, tmp_path):
    edited_scorecard.save(tmp_path / "card.json")
    loaded = disc.load(tmp_path / "card.json")
    assert loaded.transform(loans).equals(edited_scorecard.transform(loans))
    edited_scorecard.report(tmp_path / "card.html", holdout=loans)
    assert ">settling<" in (tmp_path / "card.html").read_text("utf-8")


def test_to_sql_matches_transform_with_edited_bins(edited_scorecard, loans, dialect):
    assert_sql_equals_transform(edited_scorecard, loans, dialect, reasons=2)
