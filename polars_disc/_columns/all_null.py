"""Read a column whose dtype cannot be compared with the trained one, if it has only nulls.

Readers infer an arbitrary dtype for such a column: String from CSV, or Float64 in pandas.
"""

from functools import partial

import polars as pl

from polars_disc._columns.selectors import select_exact_column
from polars_disc.errors import ColumnError


def read_all_null(
    name: str, dtype: pl.DataType, trained_dtype: pl.DataType, error_message: str
) -> pl.Expr:
    """Return the column as nulls of `trained_dtype`.

    A schema does not tell whether a column has values, so the expression raises
    `ColumnError(error_message)` when it is evaluated on one that is neither null nor NaN.
    """
    column = select_exact_column(name)
    if dtype.is_float():
        column = column.fill_nan(None)
    markers = pl.when(column.is_not_null()).then(pl.lit(0, pl.Int64))
    check = partial(_check_all_null, error_message)
    return markers.map_batches(check, pl.Int64, is_elementwise=True).cast(trained_dtype)


def _check_all_null(error_message: str, markers: pl.Series) -> pl.Series:
    if markers.null_count() < len(markers):
        raise ColumnError(error_message)
    return markers
