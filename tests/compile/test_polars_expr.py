"""The specialized Polars translations of a lookup give the same results as the general one."""

import math

import numpy as np
import polars as pl
import pytest

from polars_disc._binning.binning import IntervalBinning
from polars_disc._binning.lookup import Lookup, ThresholdIndicator
from polars_disc._columns.dtypes import DtypeConverter
from polars_disc._compile.polars_expr import ExprCompiler
from polars_disc._utils.ragged import RaggedArray

SPECIAL_CODE = -9.0
FRAME = pl.DataFrame({"x": [1.0, 2.0, 3.0, math.inf, SPECIAL_CODE, math.nan, None]})


def make_binning(cuts_by_segment, closed):
    cuts = RaggedArray.from_arrays([np.array(cuts, np.float64) for cuts in cuts_by_segment])
    return IntervalBinning((SPECIAL_CODE,), DtypeConverter.from_dtype(pl.Float64()), cuts, closed)


def evaluate_expr(expr, frame=FRAME):
    return frame.select(expr).to_series().to_list()


@pytest.mark.parametrize("missing", ["null", "bin"])
@pytest.mark.parametrize("closed", ["right", "left"])
@pytest.mark.parametrize("side", ["low", "high"])
@pytest.mark.parametrize("cuts_by_segment", [[[2]], [[2], [], [1]]], ids=["single", "grouped"])
def test_compiled_indicator_equals_the_lookup_of_its_results(
    cuts_by_segment, side, closed, missing
):
    binning = make_binning(cuts_by_segment, closed)
    indicator = ThresholdIndicator("x", binning, side, missing)
    frame = FRAME.join(pl.DataFrame({"segment_id": range(len(cuts_by_segment))}), how="cross")
    compiler = ExprCompiler(frame.schema, pl.col("segment_id") if len(binning.cuts) > 1 else None)
    expected = evaluate_expr(
        compiler.compile_lookup(Lookup("x", binning, indicator.results)), frame
    )
    assert evaluate_expr(compiler.compile_lookup(indicator), frame) == expected


@pytest.mark.parametrize("row_count", [None, 10, 1_000_000])
@pytest.mark.parametrize(
    ("closed", "expected"),
    [("right", [10, 10, 20, 30, 40, 50, 50]), ("left", [10, 20, 30, 30, 40, 50, 50])],
)
def test_compile_numeric_lookup_is_independent_of_the_row_count(closed, expected, row_count):
    lookup = Lookup("x", make_binning([[2, 3]], closed), pl.Series([10, 20, 30, 40, 50]))
    expr = ExprCompiler(FRAME.schema).compile_numeric_lookup(lookup, row_count)
    assert evaluate_expr(expr) == expected
