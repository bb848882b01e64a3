"""Type aliases for the arguments of the public API."""

import datetime as dt
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Literal

import polars as pl

type Value = int | float | Decimal | dt.date | dt.time | dt.timedelta
"""A value of a numeric or temporal column, such as a cut point."""

type Closed = Literal["right", "left"]
"""The side on which an interval includes its bound: `(a, b]` or `[a, b)`."""

type Level = str | bool | int
"""A value of a categorical column."""

type SpecialCodes = Value | Level | Sequence[Value | Level]
"""One or more values that each get a separate bin, such as -999."""

type Special = SpecialCodes | Mapping[str, SpecialCodes] | None
"""Special codes for all binned columns, or a mapping from column name to special codes."""

type Task = Literal["auto", "classification", "regression"]
"""Whether the target has classes or is continuous. `"auto"` infers this from its values."""

type Label = str | bool | int | float
"""A class of the target."""

type WeightType = Literal["frequency", "sampling"]
"""Whether a weight counts identical rows, or is the relative importance of one row."""

type Trend = Literal["auto", "ascending", "descending", "peak", "valley"]
"""The required shape of the event rate or target mean across the bins."""

type Encoding = Literal[
    "index",
    "label",
    "range",
    "bounds",
    "onehot",
    "thermometer",
    "piecewise",
    "woe",
    "mean",
    "center",
]
"""How bins are represented in the output columns."""

type Missing = Literal["null", "bin"]
"""Whether null and NaN inputs give null, or get a separate last bin."""

type Side = Literal["low", "high"]
"""The side of a cut point that a D-MIAT rule covers."""

type Columns = str | Sequence[str] | pl.Expr | None
"""A column name, several names or a Polars selector. None selects the default columns."""

type Dialect = Literal["duckdb", "postgresql", "sqlite"]
"""An SQL dialect that `to_sql` can generate."""
