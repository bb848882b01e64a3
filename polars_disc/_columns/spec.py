"""The specification of a column to bin: numeric or categorical, and its special codes."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import polars as pl

from polars_disc._columns.dtypes import DtypeConverter, PhysicalValue
from polars_disc._columns.selectors import select_exact_column
from polars_disc._utils.validation import as_list, to_python_scalar
from polars_disc.errors import OptionError
from polars_disc.typing import Closed, Level, Special

type ColumnType = Literal["numbers", "levels"]
"""Whether a column is binned into intervals, or into sets of categorical levels."""


class ColumnSpec(NamedTuple):
    """A column's name, how its values are read, and its special codes. It holds no data."""

    name: str
    dtype: pl.DataType
    converter: DtypeConverter | None
    """None if the column is binned as categorical."""
    special_codes: tuple[Any, ...] = ()
    """Physical values, or levels if the column is categorical."""
    explicit_levels: tuple[Level, ...] = ()
    """The levels that a method names, which need a sort key even if no row has them."""
    closed: Closed = "right"

    @staticmethod
    def from_dtype(
        name: str,
        dtype: pl.DataType,
        column_type: ColumnType,
        special_codes: Sequence[Any] = (),
        closed: Closed = "right",
    ) -> ColumnSpec:
        """Build a specification, keeping only the `special_codes` that apply to `dtype`."""
        if column_type == "levels":
            column = ColumnSpec(name, pl.String() if dtype == pl.Null else dtype, converter=None)
            applicable_codes = [code for code in special_codes if column.can_hold(code)]
            return column._replace(special_codes=tuple(dict.fromkeys(applicable_codes)))
        converter = DtypeConverter.from_dtype(dtype, name)
        physical_codes = _to_physical_codes(converter, special_codes) if special_codes else ()
        return ColumnSpec(name, converter.dtype, converter, physical_codes, closed=closed)

    def can_hold(self, value: object) -> bool:
        """Return whether the Python value `value` is compatible with this column's dtype."""
        if self.converter:
            return self.converter.to_physical_value(value) is not None
        if isinstance(self.dtype, pl.Enum):
            return value in self.dtype.categories.to_list()
        if self.dtype.is_integer():
            minimum, maximum = DtypeConverter.from_dtype(self.dtype).limits
            return type(value) is int and minimum <= value <= maximum
        return isinstance(value, bool if self.dtype == pl.Boolean else str)

    def build_values_expr(self) -> pl.Expr:
        """Build an expression for the column's levels or physical values, with null for NaN."""
        column = select_exact_column(self.name)
        if self.converter:
            return self.converter.to_physical_expr(column)
        return column.cast(self.dtype)


def is_categorical_dtype(dtype: pl.DataType) -> bool:
    """Return whether a column of `dtype` can be binned only as categorical."""
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum | pl.Boolean)


def normalize_special_codes(special: Special) -> list[Any] | dict[str, list[Any]]:
    """Convert the `special` argument to lists of Python scalars, consuming any iterator once."""
    if isinstance(special, Mapping):
        return {name: _to_scalar_list(codes) for name, codes in special.items()}
    return _to_scalar_list(special)


def check_special_codes(columns: Sequence[ColumnSpec], special_codes: Sequence[Any]) -> None:
    """Raise `OptionError` for a special code that none of `columns` can hold."""
    if not columns:
        return
    for code in special_codes:
        if any(column.can_hold(code) for column in columns):
            continue
        column = columns[0]
        expected = f"a finite {column.converter.kind}" if column.converter else "one of its levels"
        raise OptionError(
            f"the special code {code!r} cannot occur in {column.name!r}, "
            f"which is {column.dtype}; give {expected}"
        )


def _to_scalar_list(codes: object) -> list[Any]:
    return [to_python_scalar(code) for code in as_list(codes)]


def _to_physical_codes(
    converter: DtypeConverter, special_codes: Sequence[Any]
) -> tuple[PhysicalValue, ...]:
    """Return the unique physical values of the special codes that apply to the dtype."""
    converted_codes = map(converter.to_physical_value, special_codes)
    physical_codes = [code for code in converted_codes if code is not None]
    if converter.float_type:
        return tuple(dict.fromkeys(map(float, physical_codes)))
    integer_codes: list[PhysicalValue] = [int(code) for code in physical_codes if code == int(code)]
    # A number outside a narrow integer dtype is kept, because new data may have a wider dtype.
    if converter.kind != "number":
        integer_codes = converter.filter_in_range(integer_codes)
    return tuple(dict.fromkeys(integer_codes))
