"""Settings of the process or of a database session do not change results."""

import decimal
from contextlib import contextmanager

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_disc as disc
from tests.scorecards.conftest import make_loans
from tests.support import EVERY_METHOD


@contextmanager
def use_strict_decimal_context():
    traps = [decimal.FloatOperation, decimal.Inexact, decimal.Rounded, decimal.InvalidOperation]
    context = decimal.Context(prec=3, rounding=decimal.ROUND_UP, Emax=5, capitals=0, traps=traps)
    with decimal.localcontext(context):
        yield


SETTINGS = {
    "decimal": use_strict_decimal_context,
    "numpy legacy printing": lambda: np.printoptions(legacy="1.13"),
    "numpy precision": lambda: np.printoptions(precision=1, suppress=True, sign="+", threshold=1),
    "numpy errors": lambda: np.errstate(all="raise"),
    "polars formatting": lambda: pl.Config(
        float_precision=1,
        decimal_separator=",",
        thousands_separator=".",
        trim_decimal_zeros=True,
        fmt_str_lengths=2,
    ),
    "polars streaming": lambda: pl.Config(engine_affinity="streaming", streaming_chunk_size=50),
    "polars in-memory": lambda: pl.Config(engine_affinity="in-memory"),
}


def compute_outputs():
    """Fit, apply and export models on numbers with many digits."""
    frame = make_loans(400).with_columns(
        long=pl.col("income") * 12345.678912345,
        narrow=(pl.col("income") * 1.234567).cast(pl.Float32),
        money=(pl.col("income") * 12345.67).cast(pl.Decimal(12, 2)),
    )
    columns = ["long", "narrow", "money"]
    methods = [*EVERY_METHOD, disc.Fixed([np.float32(0.1234567), np.float64(12345.678912345678)])]
    fixed_model = disc.fit(frame, columns=columns, methods=disc.Fixed([12345.67]))
    model = disc.fit(frame, "status", columns=columns, methods=methods, encode="label")
    rule_model = disc.fit(frame, "status", methods=["subgroups", "merge_levels", "optimal"])
    scorecard = disc.scorecard(frame, "status", event="bad")
    float64_frame = frame.cast({"narrow": pl.Float64})
    outputs = [fixed_model.to_sql("sqlite"), model.cuts("money"), scorecard.evaluate(frame).rows()]
    for fitted in (model, rule_model, scorecard):
        outputs += [
            str(fitted),
            fitted.__getstate__(),
            fitted.to_sql("sqlite"),
            fitted.to_sql("duckdb"),
            fitted.transform(float64_frame).rows(),
            fitted.table().rows(),
            fitted.drift(frame).rows(),
        ]
    outputs.append(frame.select(pl.col("long").disc.mdlp("status", encode="label")).rows())
    return outputs


@pytest.fixture(scope="module")
def default_outputs():
    return compute_outputs()


@pytest.mark.parametrize("setting", SETTINGS)
def test_outputs_do_not_depend_on_a_global_setting(default_outputs, setting):
    with SETTINGS[setting]():
        outputs = compute_outputs()
    assert outputs == default_outputs


@pytest.mark.parametrize(
    "config",
    [{"default_order": "DESC"}, {"default_null_order": "NULLS_FIRST"}, {"integer_division": True}],
    ids=str,
)
def test_scorecard_sql_does_not_depend_on_a_duckdb_setting(config):
    frame = make_loans(1000)
    scorecard = disc.scorecard(frame, "status", event="bad")
    with duckdb.connect(config=config) as connection:
        connection.register("loans", frame.to_arrow())
        result = connection.sql(f"SELECT {scorecard.to_sql('duckdb', reasons=2)} FROM loans").pl()
    expected = scorecard.transform(frame, reasons=2).select(result.columns)
    assert_frame_equal(result, expected.cast(result.schema))


def test_fit_ignores_underflow_of_a_p_value_when_numpy_raises_errors():
    frame = pl.DataFrame({"x": range(5000), "y": [False] * 2500 + [True] * 2500})
    with np.errstate(all="raise"):
        model = disc.fit(frame, "y", methods=["dmiat", "optimal"])
    assert model.cuts("x", "optimal") == [2499]
    assert 2499 in model.cuts("x", "dmiat")
