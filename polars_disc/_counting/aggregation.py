"""Count by group-by aggregation, which streams and needs memory only for the unique rows.

The result is itself a table of rows, each of which represents `COUNT` input rows. So the results
of several partitions merge exactly by concatenation.
"""

import math
from collections.abc import Mapping

import polars as pl

from polars_disc._columns.auxiliary import (
    COUNT,
    CUMULATIVE_COUNT,
    LABEL,
    SQUARED_WEIGHT,
    TARGET_SQUARES_COLUMN,
    TARGET_SUM_COLUMN,
    VALUE,
    WEIGHT,
    AuxiliaryColumns,
    resolve_column,
)
from polars_disc._columns.dtypes import DtypeConverter
from polars_disc._columns.groups import Groups
from polars_disc._columns.selectors import get_column_dtype, select_exact_column
from polars_disc._columns.spec import is_categorical_dtype
from polars_disc._columns.target_scaler import (
    TargetScaler,
    compute_weighted_moments,
    subtract_offset,
)
from polars_disc._columns.weights import WeightSummary
from polars_disc._utils.arrays import FloatArray

SUMMED_COLUMNS = (WEIGHT, SQUARED_WEIGHT, TARGET_SUM_COLUMN, TARGET_SQUARES_COLUMN)
"""The columns that an aggregation sums. It groups by all other columns."""

MAX_COLUMNS_PER_QUERY = 32
"""The streaming engine's time is quadratic in the number of nodes in a query."""


def build_aggregation_inputs(
    auxiliary_columns: AuxiliaryColumns,
    target_scaler: TargetScaler | None,
    groups: Groups | None,
    weight_summary: WeightSummary | None,
    schema: Mapping[str, pl.DataType],
) -> list[pl.Expr]:
    """Build the auxiliary columns in a form that leaves few unique rows after aggregation.

    If `target_scaler` is given, the continuous target is replaced by terms that can be summed, and
    `LABEL` records only whether the row is labeled.
    """

    def gather_group_values(values: FloatArray) -> pl.Expr:
        if not groups:
            return pl.lit(values[0])
        # A group is unseen only if its rows have zero weight, so the last value is arbitrary.
        return groups.gather_by_group(pl.Series([*values, 1.0]), schema)

    columns = dict(auxiliary_columns.columns)
    weight = columns.get(WEIGHT, pl.lit(1.0))
    if weight_summary is not None:
        columns[SQUARED_WEIGHT] = build_squared_weight_expr(weight, weight_summary)
    if target_scaler is not None:
        target_sum, target_squares = compute_weighted_moments(
            subtract_offset(columns[LABEL], target_scaler.offset),
            gather_group_values(target_scaler.minimum),
            gather_group_values(target_scaler.scales),
            weight,
        )
        columns[TARGET_SUM_COLUMN] = target_sum.fill_null(0.0)
        columns[TARGET_SQUARES_COLUMN] = target_squares.fill_null(0.0)
        columns[LABEL] = pl.when(columns[LABEL].is_not_null()).then(True)
    return [expr.alias(name) for name, expr in columns.items()]


def build_squared_weight_expr(weight: pl.Expr, summary: WeightSummary) -> pl.Expr:
    """Build an expression for `(weight / summary.scale) ** 2`."""
    # Polars may multiply by the inverse of a divisor, which overflows if that is subnormal.
    sqrt_scale = math.sqrt(summary.scale)
    return (weight / sqrt_scale / sqrt_scale) ** 2


def aggregate_rows(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Drop rows of zero weight, sum `SUMMED_COLUMNS` by all other columns, and add `COUNT`."""
    names = rows.collect_schema().names()
    if WEIGHT in names:
        rows = rows.filter(pl.col(WEIGHT) != 0)
    key_names = [name for name in names if name not in SUMMED_COLUMNS]
    # Polars' counts are UInt32, and their sum wraps around.
    count = pl.len().cast(pl.Int64).alias(COUNT)
    sums = [pl.col(name).sum() for name in SUMMED_COLUMNS if name in names]
    return rows.group_by(key_names).agg(count, *sums)


def aggregate_each_column(
    value_names: list[str], frame: pl.DataFrame | pl.LazyFrame
) -> list[pl.DataFrame]:
    """Aggregate each value column together with the auxiliary columns, reading `frame` once."""
    rows = frame.lazy().cache()
    auxiliary_exprs = pl.exclude(value_names)
    queries = [
        aggregate_rows(rows.select(pl.col(name).alias(VALUE), auxiliary_exprs))
        for name in value_names
    ]
    return pl.collect_all(queries)


def build_cumulative_counts_expr(rows: pl.Expr) -> pl.Expr:
    """Return a struct's unique rows in order, each with its count and the cumulative count."""
    value_counts = rows.alias("rows").value_counts(name=COUNT).sort()
    # The streaming engine runs the group-by once for each use of `value_counts`. It would run it
    # once with `struct.with_fields`, but rejects that inside an aggregation.
    cumulative_counts = value_counts.struct.field(COUNT).cast(pl.Int64).cum_sum()
    return pl.struct(value_counts, cumulative_counts.alias(CUMULATIVE_COUNT))


def build_cumulative_counts_query(
    frame: pl.LazyFrame, column: str, target: str | None
) -> pl.LazyFrame:
    """Build a query for each class's sorted unique values, their counts and cumulative counts."""
    schema = frame.collect_schema()
    dtype = get_column_dtype(column, schema)
    values = select_exact_column(column)
    if not is_categorical_dtype(dtype):
        converter = DtypeConverter.from_dtype(dtype, column)
        if converter.float_type:
            values = converter.to_physical_expr(values)

    key_exprs = {VALUE: values}
    sort_names = [VALUE]
    cumulative_count = pl.col(COUNT).cum_sum()
    if target is not None:
        auxiliary_columns = AuxiliaryColumns.from_columns(resolve_column(target, schema, "target"))
        key_exprs["class"] = auxiliary_columns.columns[LABEL]
        sort_names = ["class", VALUE]
        cumulative_count = cumulative_count.over("class")
    return (
        aggregate_rows(frame.select(**key_exprs).drop_nulls(VALUE))
        .sort(sort_names, nulls_last=True)
        .select(*key_exprs, COUNT, cumulative_count.alias(CUMULATIVE_COUNT))
    )
