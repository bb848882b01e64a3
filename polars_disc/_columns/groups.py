"""The groups of a model fitted with `by`, and the expressions that map each row to its group."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from polars_disc._columns.all_null import read_all_null
from polars_disc._columns.dtypes import DtypeConverter
from polars_disc._columns.selectors import get_column_dtype, select_exact_column
from polars_disc._utils.validation import check_argument
from polars_disc.errors import ColumnError

MAX_GROUPS = 1_000_000


@dataclass(frozen=True, eq=False)
class Groups:
    """The sorted unique group keys of the training data. Null is a valid key.

    A group's index is its row in `keys`. Every unseen key has the index `len(groups)`.
    """

    keys: pl.DataFrame
    """The `by` columns, with their original names and the dtypes from `get_key_dtype`."""

    def __len__(self) -> int:
        return self.keys.height

    def get_group_index(self, key: object) -> int:
        """Return the group index of `key`: a scalar, a tuple, a list or a mapping by column."""
        if isinstance(key, Mapping) and list(key) == self.keys.columns:
            key = tuple(key.values())
        key_values = tuple(key) if isinstance(key, tuple | list) else (key,)
        is_hashable = all(isinstance(value, Hashable) for value in key_values)
        is_valid = is_hashable and len(key_values) == self.keys.width
        check_argument(is_valid, "group", key, f"a value for each of {self.keys.columns}")
        if key_values in self._index_by_key:
            return self._index_by_key[key_values]
        # Match as `transform` does: by value across dtypes, and raise for an incomparable dtype.
        row = pl.DataFrame([key_values], self.keys.columns, orient="row")
        return int(row.select(self.build_group_index_expr(row.schema)).item())

    @cached_property
    def _index_by_key(self) -> dict[tuple[object, ...], int]:
        return {key: group_index for group_index, key in enumerate(self.keys.iter_rows())}

    def build_group_index_expr(self, schema: Mapping[str, pl.DataType]) -> pl.Expr:
        """Build an expression for each row's group index."""
        return self.gather_by_group(pl.Series(range(len(self) + 1), dtype=pl.Int64), schema)

    def build_is_unseen_expr(self, schema: Mapping[str, pl.DataType]) -> pl.Expr:
        """Build an expression for whether each row's key was absent from the training data."""
        return self.gather_by_group(pl.Series([False] * len(self) + [True]), schema)

    def gather_by_group(self, values: pl.Series, schema: Mapping[str, pl.DataType]) -> pl.Expr:
        """Build an expression for `values[group_index]`. The last value is for unseen keys."""
        key_exprs = []
        key_columns = []
        for key_index, keys in enumerate(self.keys):
            dtype = get_column_dtype(keys.name, schema, "group column")
            key_expr, common_dtype = read_comparable(keys.name, dtype, keys.dtype, "group column")
            key_exprs.append(key_expr.alias(str(key_index)))
            key_columns.append(keys.cast(common_dtype).alias(str(key_index)))

        if len(key_exprs) == 1:
            row_keys = key_exprs[0]
            training_keys = key_columns[0]
        else:
            row_keys = pl.struct(key_exprs)
            training_keys = pl.DataFrame(key_columns).to_struct()
        unseen_value = gather_elementwise(values.tail(1), pl.lit(0))
        return row_keys.replace_strict(training_keys, values.head(-1), default=unseen_value)


def gather_elementwise(values: pl.Series, index: pl.Expr) -> pl.Expr:
    """Build an expression for `values[index]` with `list.get`, as `gather` is not elementwise.

    An Int64 `index` avoids a cast, which takes a third of the time.
    """
    return pl.lit(values).implode().list.get(index)


def get_key_dtype(name: str, dtype: pl.DataType) -> pl.DataType:
    """Return the dtype in which a `by` or `folds` column is read, or raise `ColumnError`."""
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return pl.String()
    if dtype.is_numeric() or dtype.is_temporal() or dtype in (pl.Boolean, pl.Null):
        return dtype
    raise ColumnError(f"cannot group by {name!r}: it is {dtype}; cast it to String or a number")


def read_comparable(
    name: str, dtype: pl.DataType, trained_dtype: pl.DataType, role: str = "column"
) -> tuple[pl.Expr, pl.DataType]:
    """Return a column in a dtype that compares by value with trained keys, and that dtype."""
    common_dtype = _find_common_dtype(trained_dtype, dtype)
    if common_dtype is not None:
        return select_exact_column(name).cast(common_dtype), common_dtype
    message = (
        f"the {role} {name!r} is {dtype}, but was {trained_dtype} in training; cast it to that"
    )
    return read_all_null(name, dtype, trained_dtype, message), trained_dtype


def _find_common_dtype(trained_dtype: pl.DataType, dtype: pl.DataType) -> pl.DataType | None:
    if isinstance(dtype, pl.Categorical | pl.Enum):
        dtype = pl.String()
    if dtype in (trained_dtype, pl.Null):
        return trained_dtype
    if trained_dtype == pl.Null:
        return dtype
    if trained_dtype.is_integer() and dtype.is_integer():
        return pl.Int128()
    if trained_dtype.is_float() and dtype.is_float() and pl.Float32 in (trained_dtype, dtype):
        return pl.Float32()  # Widening 0.1 would not give the Float64 0.1.
    if trained_dtype.is_numeric() and dtype.is_numeric():
        return pl.Float64()
    if trained_dtype.is_temporal() and dtype.is_temporal():
        trained_converter = DtypeConverter.from_dtype(trained_dtype)
        converter = DtypeConverter.from_dtype(dtype)
        if converter.kind == trained_converter.kind:
            return dtype if converter.resolution < trained_converter.resolution else trained_dtype
    return None
