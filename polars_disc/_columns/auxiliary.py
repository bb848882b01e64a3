"""The auxiliary columns that all binned columns share: target, weights, group keys and folds."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import polars as pl

from polars_disc._columns.groups import get_key_dtype
from polars_disc._columns.selectors import get_column_dtype, select_exact_column
from polars_disc._columns.target import (
    TaskRule,
    build_label_expr,
    get_default_event,
    get_label_dtype,
)
from polars_disc._columns.weights import read_weights
from polars_disc._utils.arrays import FIBONACCI_HASH_MULTIPLIER
from polars_disc._utils.validation import check_integer
from polars_disc.typing import Label, Task, WeightType

# The column names of the internal tables. The user's names never appear there, so none collide.
VALUE = "value"
LABEL = "label"
WEIGHT = "weight"
FOLD = "fold"
GROUP_KEY_PREFIX = "key"
"""The group key columns are named key0, key1, ..."""

# The additional columns of an aggregated table, in which each row represents many input rows.
COUNT = "count"
SQUARED_WEIGHT = "squared_weight"
TARGET_SUM_COLUMN = "sum"
TARGET_SQUARES_COLUMN = "squares"
CUMULATIVE_COUNT = "cumulative"
"""The cumulative sum of `COUNT`, present if the query plan has sorted the aggregated rows."""

MAX_FOLDS = 100


class TypedColumn(NamedTuple):
    """An input column whose dtype is known."""

    name: str
    """The name that error messages show."""
    expr: pl.Expr
    dtype: pl.DataType


class AuxiliaryColumns(NamedTuple):
    """The names and options of the auxiliary columns, and the expressions that read them."""

    columns: dict[str, pl.Expr]
    """The expressions by internal name: `LABEL`, `WEIGHT`, `FOLD` and `group_key_names`."""
    target: str | None = None
    weights: str | None = None
    by: tuple[str, ...] = ()
    task: TaskRule = "auto"
    event: Label | None = None
    weight_type: WeightType | None = None
    needs_weight_type: bool = False
    """Whether the result depends on `weight_type`, so that it must not be guessed."""

    @staticmethod
    def from_columns(
        target: TypedColumn | None = None,
        weights: TypedColumn | None = None,
        by: Sequence[TypedColumn] = (),
        folds: TypedColumn | None = None,
        task: Task = "auto",
        event: Label | None = None,
        weight_type: WeightType | None = None,
        needs_weight_type: bool = False,
    ) -> AuxiliaryColumns:
        """Validate the dtypes and build the expressions, without reading any data."""
        columns = {
            f"{GROUP_KEY_PREFIX}{key_index}": key.expr.cast(get_key_dtype(key.name, key.dtype))
            for key_index, key in enumerate(by)
        }
        if folds is not None:
            columns[FOLD] = folds.expr.cast(get_key_dtype(folds.name, folds.dtype))
        if weights is not None:
            columns[WEIGHT] = read_weights(weights.name, weights.expr, weights.dtype, weight_type)
        if target is not None:
            labels = build_label_expr(target.expr, get_label_dtype(target.name, target.dtype, task))
            if weights is not None:
                # A row of zero weight must not contribute a class or extend the target's range.
                labels = pl.when(columns[WEIGHT] != 0).then(labels)
            columns[LABEL] = labels
            if event is None:
                event = get_default_event(target.dtype)

        return AuxiliaryColumns(
            columns,
            target=None if target is None else target.name,
            weights=None if weights is None else weights.name,
            by=tuple(key.name for key in by),
            task=task,
            event=event,
            weight_type=weight_type,
            needs_weight_type=needs_weight_type,
        )

    @property
    def group_key_names(self) -> list[str]:
        """The internal names of the `by` columns."""
        return [f"{GROUP_KEY_PREFIX}{key_index}" for key_index in range(len(self.by))]

    def build_exprs(self) -> list[pl.Expr]:
        """Return the expressions, aliased to their internal names."""
        return [expr.alias(name) for name, expr in self.columns.items()]


def resolve_column(name: str, schema: Mapping[str, pl.DataType], role: str) -> TypedColumn:
    """Look up `name` in `schema`. If it is absent, raise `ColumnError` that calls it `role`."""
    return TypedColumn(name, select_exact_column(name), get_column_dtype(name, schema, role))


def is_fold_count(folds: Any) -> bool:
    """Return whether `folds` is a number rather than a column. Raise if the number is invalid."""
    if isinstance(folds, str | pl.Expr | None):
        return False
    check_integer("folds", folds, 2, MAX_FOLDS)
    return isinstance(folds, Integral)


def assign_folds_by_position(fold_count: int, row_count: pl.Expr) -> TypedColumn:
    """Return a column that assigns the rows to folds in round-robin order.

    Each block of `fold_count` rows starts at a fold given by a hash of the block index, so that
    periodic patterns in the rows do not align with the folds.
    """
    row_index = pl.int_range(row_count, dtype=pl.UInt64)
    block_index = row_index // fold_count
    block_hash = block_index * pl.lit(int(FIBONACCI_HASH_MULTIPLIER), pl.UInt64) // 2**40
    fold_index = (row_index + block_hash) % fold_count
    return TypedColumn("folds", fold_index.cast(pl.UInt8), pl.UInt8())
