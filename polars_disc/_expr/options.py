"""The shared keywords of expressions, for type checkers. `ExprNamespace` documents them."""

from collections.abc import Sequence
from typing import Literal, TypedDict

import polars as pl

from polars_disc.typing import Closed, Label, Missing, Special, Task, WeightType


class ExprOptions(TypedDict, total=False):
    """The keywords of every expression. See `polars_disc.ExprNamespace`."""

    weights: str | pl.Expr | None
    weight_type: WeightType | None
    special: Special
    closed: Closed
    round_cuts: bool
    task: Task
    event: Label | None


class RowOptions(ExprOptions, total=False):
    """The keywords of expressions with one result per row. See `polars_disc.ExprNamespace`."""

    by: str | pl.Expr | Sequence[str | pl.Expr] | None
    folds: int | str | pl.Expr | None
    missing: Missing


class BinOptions(RowOptions, total=False):
    """The keywords of expressions that return bins. See `polars_disc.ExprNamespace`."""

    encode: Literal["index", "label", "range", "bounds", "woe", "mean", "center"]
    labels: Sequence[str] | None
