"""Add the indicator columns of subgroups to a frame."""

from collections.abc import Sequence

import polars as pl

from polars_disc._binning.features import build_subgroup_feature
from polars_disc._binning.state import Subgroup
from polars_disc._compile.polars_expr import ExprCompiler


def add_subgroup_indicators(frame: pl.LazyFrame, subgroups: Sequence[Subgroup]) -> pl.LazyFrame:
    """Add each subgroup's Boolean column, so that it can be counted like an input column."""
    compiler = ExprCompiler(frame.collect_schema())
    features = map(build_subgroup_feature, subgroups)
    return frame.with_columns(compiler.compile_feature(feature) for feature in features)
