"""Convert between the logical values of a numeric or temporal dtype and its physical values.

Cuts and special codes are stored as *physical values*, as in `pl.Expr.to_physical`: a float, or an
integer count of the dtype's resolution, such as cents of a Decimal or days of a Date. Conversions
between dtypes go through *exact values*: Fractions that hold a number, or a time in nanoseconds.
"""

import datetime as dt
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cache
from typing import Any, Literal

import numpy as np
import polars as pl

from polars_disc._columns.temporal_format import (
    NANOSECONDS_PER_DAY,
    format_datetimes,
    format_duration,
    format_time,
)
from polars_disc._utils.arrays import AnyArray
from polars_disc._utils.validation import is_number, to_python_scalar
from polars_disc.errors import ColumnError
from polars_disc.typing import Closed

type PhysicalValue = int | float
type ValueKind = Literal["number", "date", "datetime", "zoned datetime", "duration", "time"]
"""A family of dtypes whose values can be compared with each other."""

MAX_EXACT_FLOAT_INTEGER = 2**53
"""Float64 represents every integer up to this magnitude."""

_NANOSECONDS_PER_TIME_UNIT = frozendict(ns=1, us=10**3, ms=10**6)
_EPOCH = dt.datetime(1970, 1, 1)
_NUMPY_FLOAT_TYPES: Mapping[Any, type[np.floating[Any]]] = frozendict(
    {pl.Float16: np.float16, pl.Float32: np.float32, pl.Float64: np.float64}
)


@dataclass(frozen=True)
class DtypeConverter:
    """The conversions between the logical and the physical values of one dtype.

    >>> converter = DtypeConverter.from_dtype(pl.Decimal(6, 2))
    >>> int(converter.to_physical_value(1.5))
    150
    >>> converter.format_values([150])
    ['1.50']
    """

    dtype: pl.DataType
    kind: ValueKind
    physical_dtype: pl.DataType
    resolution: Fraction
    """The exact value of one physical unit. It is in nanoseconds for temporal dtypes."""
    limits: tuple[PhysicalValue, PhysicalValue]
    """The minimum and maximum physical value."""
    float_type: type[np.floating[Any]] | None
    """The NumPy scalar type of a float dtype. None if the physical values are integers."""

    @staticmethod
    def from_dtype(dtype: pl.DataType, column_name: str = "") -> DtypeConverter:
        """Return the converter of a numeric or temporal dtype. Null is treated as Float64."""
        if not (dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Null):
            raise ColumnError(
                f"cannot bin {column_name!r}: it is {dtype}; "
                "select numeric or temporal columns, or cast it to one"
            )
        return _build_converter(pl.Float64() if dtype == pl.Null else dtype)

    def find_comparable(self, dtype: pl.DataType) -> DtypeConverter | None:
        """Return the converter of `dtype`, or None if it is not comparable with this dtype."""
        if not (dtype.is_numeric() or dtype.is_temporal()):
            return None
        converter = _build_converter(dtype)
        return converter if converter.kind == self.kind else None

    @property
    def is_128_bit(self) -> bool:
        """Whether the physical values are 128-bit integers, for which NumPy has no dtype."""
        return isinstance(self.physical_dtype, pl.Int128 | pl.UInt128)

    def to_physical_expr(self, column: pl.Expr) -> pl.Expr:
        """Convert an expression of this dtype to physical values, replacing NaN with null."""
        if self.float_type:
            return column.cast(self.dtype).fill_nan(None)
        return column.to_physical()

    def to_physical_values(self, column: pl.Series) -> pl.Series:
        """Convert a Series of this dtype to physical values."""
        if column.dtype == self.physical_dtype:
            return column
        return column.alias("").cast(self.dtype).to_physical()

    def filter_in_range(self, values: Sequence[PhysicalValue]) -> list[PhysicalValue]:
        """Return the physical values that are within `limits`."""
        minimum, maximum = self.limits
        return [value for value in values if minimum <= value <= maximum]

    def build_physical_array(self, values: Sequence[PhysicalValue]) -> AnyArray:
        """Build an array of physical values within `limits`. 128-bit values get dtype object."""
        return np.array(values, object if self.is_128_bit else str(self.physical_dtype).lower())

    def build_physical_series(self, values: Sequence[PhysicalValue | None] | AnyArray) -> pl.Series:
        """Build a Series of `physical_dtype` from physical values within `limits`."""
        if isinstance(values, np.ndarray) and values.dtype == object:
            values = values.tolist()
        return pl.Series(values=values, dtype=self.physical_dtype)

    def to_physical_value(self, value: object) -> PhysicalValue | Fraction | None:
        """Convert a logical value to physical units, or return None if it is not of this `kind`.

        For integer physical dtypes the result is a Fraction, which is not rounded.
        """
        exact_value = _to_exact_value(value, self.kind)
        if exact_value is None:
            return None
        if self.float_type:
            return self.round_to_float(exact_value)
        return exact_value / self.resolution

    def to_logical_series(
        self, values: Sequence[PhysicalValue | None] | AnyArray, name: str = ""
    ) -> pl.Series:
        """Convert physical values to a Series of this dtype, with null outside `limits`."""
        if isinstance(values, np.ndarray) and values.dtype != object:
            return pl.Series(name, values).cast(self.dtype)
        minimum, maximum = self.limits
        valid_values = [
            value if value is not None and minimum <= value <= maximum else None for value in values
        ]
        if isinstance(self.dtype, pl.Decimal):
            scale = self.dtype.scale
            decimals = [
                None if value is None else Decimal(f"{value}e-{scale}") for value in valid_values
            ]
            return pl.Series(name, decimals, self.dtype)
        return pl.Series(name, valid_values, self.physical_dtype).cast(self.dtype)

    def format_values(self, values: Sequence[PhysicalValue]) -> list[str]:
        """Format physical values as the shortest text that round-trips, without running a query."""
        if self.float_type:
            with np.printoptions(legacy=False):  # The caller's legacy mode would drop digits.
                return [str(self.float_type(value)).removesuffix(".0") for value in values]
        if self.kind == "number":
            scale = getattr(self.dtype, "scale", 0)
            return [format(Decimal(f"{value}e-{scale}"), "f") for value in values]
        if isinstance(self.dtype, pl.Duration):
            return [
                format_duration(int(value) * int(self.resolution), self.dtype.time_unit)
                for value in values
            ]
        if self.kind == "time":
            return [format_time(int(value)) for value in values]
        return format_datetimes(self.to_logical_series(values))

    def convert_cut(
        self, source: DtypeConverter, cut: PhysicalValue, closed: Closed
    ) -> PhysicalValue:
        """Convert a cut from the `source` dtype to this one, so that every value keeps its bin."""
        if closed == "right":
            return self.convert_upper_bound(source, cut)
        # A left-closed cut is an upper bound of the negated values. `0 - x` avoids -0.0.
        return 0 - self.convert_upper_bound(source, -cut)

    def convert_upper_bound(self, source: DtypeConverter, bound: PhysicalValue) -> PhysicalValue:
        """Return the largest physical value that is at most `bound`, a value of the `source` dtype.

        A float has an exact binary value and a shortest decimal value, and counts as at most the
        bound if either one is. So 0.7 stays in the bin that ends at 0.7 in every dtype.
        """
        if source == self:
            return bound
        exact_bound = max(source._get_exact_and_decimal_values(bound))
        if not self.float_type:
            return math.floor(exact_bound / self.resolution)
        nearest = self.round_to_float(exact_bound)
        if min(self._get_exact_and_decimal_values(nearest)) <= exact_bound:
            return nearest
        with np.errstate(over="ignore"):
            return float(np.nextafter(self.float_type(nearest), self.float_type(-np.inf)))

    def find_equal_values(
        self, source: DtypeConverter, source_value: PhysicalValue
    ) -> list[PhysicalValue]:
        """Return the physical values that equal `source_value`, a value of the `source` dtype."""
        exact_values = source._get_exact_and_decimal_values(source_value)
        candidates = {
            self.round_to_float(value) if self.float_type else value // self.resolution
            for value in exact_values
        }
        return [
            candidate
            for candidate in self.filter_in_range(sorted(candidates))
            if exact_values & self._get_exact_and_decimal_values(candidate)
        ]

    def round_to_float(self, exact_value: Fraction) -> float:
        """Round to the nearest finite value of this float dtype."""
        assert self.float_type is not None
        max_finite = Fraction(float(np.finfo(self.float_type).max))
        clipped_value = max(-max_finite, min(exact_value, max_finite))
        # Adding 0.0 turns -0.0 into 0.0.
        return float(self.float_type(float(clipped_value))) + 0.0

    def _get_exact_and_decimal_values(self, value: PhysicalValue) -> set[Fraction]:
        """Return the exact value and, for a non-integer float, the decimal that it prints as."""
        if self.float_type and not float(value).is_integer():
            shortest_text = np.format_float_scientific(self.float_type(value))
            return {Fraction(value), Fraction(shortest_text)}
        return {Fraction(value) * self.resolution}


def step_to_adjacent_value(values: AnyArray, direction: Literal[-1, 1]) -> AnyArray:
    """Return the next representable value below (-1) or above (1) each of `values`."""
    if values.dtype.kind != "f":
        return values + 1 if direction > 0 else values - 1
    with np.errstate(all="ignore"):
        # Adding 0 turns -0.0 into 0.0.
        adjacent_values: AnyArray = np.nextafter(values, values.dtype.type(direction * np.inf)) + 0
    return adjacent_values


@cache
def _build_converter(dtype: pl.DataType) -> DtypeConverter:
    physical_dtype = pl.Series(dtype=dtype).to_physical().dtype
    if dtype.is_float():
        limits = (-math.inf, math.inf)
        float_type = _NUMPY_FLOAT_TYPES[dtype.base_type()]
        return DtypeConverter(dtype, "number", physical_dtype, Fraction(1), limits, float_type)

    bit_count = int(str(physical_dtype).removeprefix("U").removeprefix("Int"))
    minimum = -(2 ** (bit_count - 1)) if physical_dtype.is_signed_integer() else 0
    maximum = minimum + 2**bit_count - 1
    kind: ValueKind = "number"
    resolution = Fraction(1)
    if isinstance(dtype, pl.Decimal):
        maximum = 10 ** (dtype.precision or 38) - 1
        minimum = -maximum
        resolution = Fraction(1, 10**dtype.scale)
    elif isinstance(dtype, pl.Datetime):
        kind = "zoned datetime" if dtype.time_zone else "datetime"
        resolution = Fraction(_NANOSECONDS_PER_TIME_UNIT[dtype.time_unit])
    elif isinstance(dtype, pl.Duration):
        kind = "duration"
        resolution = Fraction(_NANOSECONDS_PER_TIME_UNIT[dtype.time_unit])
    elif dtype == pl.Date:
        kind = "date"
        resolution = Fraction(NANOSECONDS_PER_DAY)
    elif dtype == pl.Time:
        kind = "time"
        minimum = 0
        maximum = NANOSECONDS_PER_DAY - 1
    return DtypeConverter(dtype, kind, physical_dtype, resolution, (minimum, maximum), None)


def _to_exact_value(value: object, kind: ValueKind) -> Fraction | None:
    """Return a finite number as it prints, or a time in nanoseconds; None if not of this `kind`."""
    if kind == "number":
        if not (is_number(value) or (isinstance(value, Decimal) and value.is_finite())):
            return None
        if isinstance(value, float) and value.is_integer():
            return Fraction(value)
        return Fraction(str(to_python_scalar(value)))

    if isinstance(value, dt.datetime):
        if kind != ("zoned datetime" if value.tzinfo else "datetime"):
            return None
        elapsed = value - _EPOCH.replace(tzinfo=dt.UTC if value.tzinfo else None)
    elif isinstance(value, dt.date) and kind in ("date", "datetime"):
        elapsed = value - _EPOCH.date()
    elif isinstance(value, dt.time) and kind == "time":
        elapsed = dt.datetime.combine(_EPOCH, value, tzinfo=None) - _EPOCH
    elif isinstance(value, dt.timedelta) and kind == "duration":
        elapsed = value
    else:
        return None
    return Fraction(elapsed // dt.timedelta(microseconds=1) * 1000)
