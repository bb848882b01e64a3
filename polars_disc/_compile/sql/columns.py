"""Comparisons and literals for a column, according to how each SQL engine stores its dtype."""

import datetime as dt
import math

import polars as pl

from polars_disc._columns.dtypes import DtypeConverter, PhysicalValue
from polars_disc._columns.temporal_format import NANOSECONDS_PER_DAY, NANOSECONDS_PER_SECOND
from polars_disc._compile.sql.dialects import NULL, format_cast, format_double, quote_identifier
from polars_disc.errors import DataError
from polars_disc.typing import Dialect

_NANOSECONDS_PER_MICROSECOND = 1000
_MICROSECONDS_PER_SECOND = NANOSECONDS_PER_SECOND // _NANOSECONDS_PER_MICROSECOND
_MICROSECONDS_PER_DAY = NANOSECONDS_PER_DAY // _NANOSECONDS_PER_MICROSECOND
_MAX_SQLITE_DECIMAL_DIGITS = 15
_TEMPORAL_TYPE_NAMES = frozendict(
    {
        "date": "DATE",
        "datetime": "TIMESTAMP",
        "zoned datetime": "TIMESTAMPTZ",
        "time": "TIME",
        "duration": "INTERVAL",
    }
)


def make_sql_column(name: str, converter: DtypeConverter, dialect: Dialect) -> SqlColumn:
    """Create the `SqlColumn` for a trained dtype and a dialect."""
    is_sqlite = dialect == "sqlite"
    column_class: type[SqlColumn]
    if converter.float_type:
        column_class = _FloatColumn
    elif converter.dtype.is_decimal():
        column_class = _SqliteDecimalColumn if is_sqlite else _DecimalColumn
    elif converter.kind == "number" or (is_sqlite and converter.kind == "duration"):
        column_class = SqlColumn
    else:
        column_class = _SqliteTemporalColumn if is_sqlite else _TemporalColumn
    return column_class(name, converter, dialect)


class SqlColumn:
    """An integer column, and the base class for other dtypes.

    The methods take physical values and return SQL. A comparison has the form
    `_format_column_operand() <= _format_value_operand(value)`, and subclasses override either side.
    """

    def __init__(self, name: str, converter: DtypeConverter, dialect: Dialect) -> None:
        self._name = name
        self._converter = converter
        self._dialect = dialect
        self._identifier = quote_identifier(name, dialect)

    def compile_is_missing(self) -> str:
        """Compile the condition that the column is null or NaN."""
        return f"{self._identifier} IS NULL"

    def compile_less_equal(self, cut: PhysicalValue) -> str:
        """Compile the condition that the column is at or below `cut`."""
        return f"{self._format_column_operand()} <= {self._format_value_operand(cut)}"

    def compile_less(self, cut: PhysicalValue) -> str:
        """Compile the condition that the column is below `cut`."""
        return f"{self._format_column_operand()} < {self._format_value_operand(cut)}"

    def compile_equal(self, value: PhysicalValue) -> str:
        """Compile the condition that the column equals a special code or a group key."""
        return f"{self._format_column_operand()} = {self._format_value_operand(value)}"

    def compile_ramp(self, lower_knot: PhysicalValue, upper_knot: PhysicalValue) -> str:
        """Compile `(column - lower_knot) / (upper_knot - lower_knot)`, without clipping."""
        distance = format_cast(self._compile_distance(lower_knot), "DOUBLE", self._dialect)
        return f"{distance} / {format_double(upper_knot - lower_knot, self._dialect)}"

    def format_value(self, value: PhysicalValue | None) -> str:
        """Format a physical value as a literal of the column's type, or None as NULL."""
        return NULL if value is None else self._format_literal(value)

    def _format_column_operand(self) -> str:
        return self._identifier

    def _format_value_operand(self, value: PhysicalValue) -> str:
        return self._format_literal(value)

    def _format_literal(self, value: PhysicalValue) -> str:
        if self._dialect == "sqlite" and not -(2**63) <= value < 2**63:
            raise self._make_range_error(value, "its integers have 64 bits")
        if self._dialect == "duckdb" and self._converter.dtype == pl.UInt128 and value >= 0:
            # With a signed literal, DuckDB could round both operands to DOUBLE.
            return f"CAST('{value}' AS UHUGEINT)"
        return str(value)

    def _compile_distance(self, start: PhysicalValue) -> str:
        """Compile the column minus `start`, in physical units."""
        column = self._format_column_operand()
        if self._dialect != "sqlite" and self._converter.dtype != pl.UInt128:
            # The difference may overflow the column's type.
            wide_type = "HUGEINT" if self._dialect == "duckdb" else "NUMERIC"
            column = f"CAST({column} AS {wide_type})"
        return f"{column} - {self._format_value_operand(start)}"

    def _make_range_error(self, value: PhysicalValue, reason: str) -> DataError:
        [text] = self._converter.format_values([value])
        return DataError(
            f"cannot write {text} of {self._name!r} for {self._dialect}: {reason}; "
            "rescale or cast the column, and fit again"
        )


class _FloatColumn(SqlColumn):
    """A float column, compared in Float64 as by `transform`, so that REAL and DOUBLE both work."""

    def __init__(self, name: str, converter: DtypeConverter, dialect: Dialect) -> None:
        super().__init__(name, converter, dialect)
        self._float64_converter = DtypeConverter.from_dtype(pl.Float64())

    def compile_is_missing(self) -> str:
        is_null = super().compile_is_missing()
        if self._dialect == "sqlite":  # SQLite stores NaN as NULL.
            return is_null
        return f"{is_null} OR {self.compile_equal(math.nan)}"

    def compile_less(self, cut: PhysicalValue) -> str:
        float64_cut = self._float64_converter.convert_cut(self._converter, cut, "left")
        return f"{self._identifier} < {self._format_literal(float64_cut)}"

    def compile_equal(self, value: PhysicalValue) -> str:
        equal_values = [value]
        if math.isfinite(value):
            # A Float32 matches both its exact value and its shortest decimal form.
            equal_values = self._float64_converter.find_equal_values(self._converter, value)
        literals = ", ".join(map(self._format_literal, equal_values))
        if len(equal_values) == 1:
            return f"{self._identifier} = {literals}"
        return f"{self._identifier} IN ({literals})"

    def compile_ramp(self, lower_knot: PhysicalValue, upper_knot: PhysicalValue) -> str:
        column = format_cast(self._identifier, "DOUBLE", self._dialect)
        if math.isinf(upper_knot - lower_knot):
            column = f"{column} / 2"
            lower_knot /= 2
            upper_knot /= 2
        width = self._format_literal(upper_knot - lower_knot)
        return f"({column} - {self._format_literal(lower_knot)}) / {width}"

    def _format_value_operand(self, value: PhysicalValue) -> str:
        upper_bound = self._float64_converter.convert_upper_bound(self._converter, value)
        return self._format_literal(upper_bound)

    def _format_literal(self, value: PhysicalValue) -> str:
        return format_double(value, self._dialect)


class _DecimalColumn(SqlColumn):
    """A Decimal column in DuckDB or PostgreSQL."""

    def compile_is_missing(self) -> str:
        is_null = super().compile_is_missing()
        if self._dialect == "postgresql":  # Its NUMERIC type has a NaN.
            return f"{is_null} OR {self._identifier} = 'NaN'"
        return is_null

    def _format_literal(self, value: PhysicalValue) -> str:
        [text] = self._converter.format_values([value])
        return self._cast_to_max_precision(f"'{text}'")

    def _compile_distance(self, start: PhysicalValue) -> str:
        column = self._cast_to_max_precision(self._identifier)
        difference = f"{column} - {self._format_literal(start)}"
        scale_factor = format_double(self._converter.resolution.denominator, self._dialect)
        return f"{format_cast(difference, 'DOUBLE', self._dialect)} * {scale_factor}"

    def _cast_to_max_precision(self, expression: str) -> str:
        dtype = self._converter.dtype
        assert isinstance(dtype, pl.Decimal)
        return format_cast(expression, f"DECIMAL(38, {dtype.scale})", self._dialect)


class _SqliteDecimalColumn(SqlColumn):
    """A Decimal column that SQLite stores as floats. Rounding recovers its physical integers."""

    def _format_column_operand(self) -> str:
        scale_factor = format_double(self._converter.resolution.denominator, self._dialect)
        return f"ROUND({self._identifier} * {scale_factor})"

    def _format_value_operand(self, value: PhysicalValue) -> str:
        if abs(value) >= 10**_MAX_SQLITE_DECIMAL_DIGITS:
            reason = f"its decimals have {_MAX_SQLITE_DECIMAL_DIGITS} digits"
            raise self._make_range_error(value, reason)
        return str(value)

    def _format_literal(self, value: PhysicalValue) -> str:
        return format_double(value / self._converter.resolution.denominator, self._dialect)


class _TemporalColumn(SqlColumn):
    """A temporal column in DuckDB or PostgreSQL.

    Cuts are rounded down to the engine's precision, which preserves the result of `<=`.
    """

    def compile_less(self, cut: PhysicalValue) -> str:
        if self._has_nanosecond_precision() or self._has_fractional_microseconds(cut):
            # Rounding the cut down would change the result of `<`.
            return self.compile_less_equal(cut - 1)
        return super().compile_less(cut)

    def compile_equal(self, value: PhysicalValue) -> str:
        if self._has_fractional_microseconds(value) and not self._has_nanosecond_precision():
            return "FALSE"
        return super().compile_equal(value)

    def _format_value_operand(self, value: PhysicalValue) -> str:
        if self._has_nanosecond_precision():
            # DuckDB parses an uncast string as the column's type, and so to its precision.
            return f"'{self._format_text(value)}'"
        return self._format_literal(value)

    def _format_literal(self, value: PhysicalValue) -> str:
        type_name = _TEMPORAL_TYPE_NAMES[self._converter.kind]
        if self._has_nanosecond_precision() and self._converter.kind != "zoned datetime":
            type_name += "_NS"
        return format_cast(f"'{self._format_text(value)}'", type_name, self._dialect)

    def _compile_distance(self, start: PhysicalValue) -> str:
        column = self._identifier
        if self._dialect == "postgresql":
            nanoseconds = f"EXTRACT(EPOCH FROM {column}) * {NANOSECONDS_PER_SECOND}"
        elif self._has_nanosecond_precision():
            nanoseconds = f"CAST(EPOCH_NS({column}) AS HUGEINT)"
        else:
            nanoseconds = f"CAST(EPOCH_US({column}) AS HUGEINT) * {_NANOSECONDS_PER_MICROSECOND}"
        return f"({nanoseconds} - {self._to_nanoseconds(start)}) / {self._converter.resolution}"

    def _has_nanosecond_precision(self) -> bool:
        """Return whether both the trained dtype and the engine's type have nanoseconds."""
        return (
            self._dialect == "duckdb"
            and self._converter.resolution == 1
            and self._converter.kind != "duration"
        )

    def _has_fractional_microseconds(self, value: PhysicalValue) -> bool:
        return self._to_nanoseconds(value) % _NANOSECONDS_PER_MICROSECOND != 0

    def _to_nanoseconds(self, value: PhysicalValue) -> int:
        return int(value) * int(self._converter.resolution)

    def _format_text(self, value: PhysicalValue) -> str:
        """Format a value as the engine parses it, rounded down to the engine's precision."""
        if self._converter.kind == "duration":
            return _format_duration(self._to_nanoseconds(value) // _NANOSECONDS_PER_MICROSECOND)
        text, fraction = self._format_iso(value)
        if not self._has_nanosecond_precision():
            fraction = fraction[: len(".123456")]
        text += _strip_trailing_zeros(fraction)
        if self._converter.kind == "zoned datetime":
            text += "+00:00"
        return text

    def _format_iso(self, value: PhysicalValue) -> tuple[str, str]:
        """Return ISO 8601 text in UTC up to the seconds, and a fraction such as `.250000000`."""
        seconds, nanoseconds = divmod(self._to_nanoseconds(value), NANOSECONDS_PER_SECOND)
        try:
            timestamp = dt.datetime(1970, 1, 1) + dt.timedelta(seconds=seconds)
        except OverflowError:
            raise self._make_range_error(value, "only the years 1 to 9999 can be written") from None
        if self._converter.kind == "date":
            return str(timestamp.date()), ""
        text = str(timestamp.time() if self._converter.kind == "time" else timestamp)
        return text, f".{nanoseconds:09}"


class _SqliteTemporalColumn(_TemporalColumn):
    """A date, time or datetime column that SQLite stores as ISO 8601 text.

    The text of one instant can have any number of trailing zeros. Its shortest form, the literal,
    sorts first, and its longest form, the value operand, sorts last.
    """

    def compile_less(self, cut: PhysicalValue) -> str:
        return f"{self._format_column_operand()} < {self._format_literal(cut)}"

    def compile_equal(self, value: PhysicalValue) -> str:
        shortest_form = self._format_literal(value)
        longest_form = self._format_value_operand(value)
        return f"{self._format_column_operand()} BETWEEN {shortest_form} AND {longest_form}"

    def _format_column_operand(self) -> str:
        column = self._identifier
        if self._converter.dtype == pl.Datetime:
            column = f"REPLACE({column}, 'T', ' ')"
        if self._converter.kind == "zoned datetime":
            column = f"REPLACE(RTRIM({column}, 'Z'), '+00:00', '')"
        return column

    def _format_value_operand(self, value: PhysicalValue) -> str:
        text, fraction = self._format_iso(value)
        return f"'{text}{fraction}'"

    def _format_literal(self, value: PhysicalValue) -> str:
        text, fraction = self._format_iso(value)
        return f"'{text}{_strip_trailing_zeros(fraction)}'"

    def _compile_distance(self, start: PhysicalValue) -> str:
        # The fraction is parsed separately, because SQLite's date functions round to milliseconds.
        column = self._format_column_operand()
        start_text, start_fraction = self._format_iso(start)
        start_nanoseconds = int(start_fraction.removeprefix(".") or 0)
        column_text = f"SUBSTR({column}, 1, {len(start_text)})"
        column_fraction = f"CAST(SUBSTR({column}, {len(start_text) + 1}) AS REAL)"
        seconds = f"STRFTIME('%s', {column_text}) - STRFTIME('%s', '{start_text}')"
        nanoseconds = (
            f"({seconds}) * {NANOSECONDS_PER_SECOND}"
            f" + ROUND({column_fraction} * {NANOSECONDS_PER_SECOND}) - {start_nanoseconds}"
        )
        return f"({nanoseconds}) / {self._converter.resolution}"


def _format_duration(total_microseconds: int) -> str:
    days, remainder = divmod(abs(total_microseconds), _MICROSECONDS_PER_DAY)
    seconds, microseconds = divmod(remainder, _MICROSECONDS_PER_SECOND)
    sign = "-" if total_microseconds < 0 else ""
    return f"{sign}{days} days {sign}{seconds} seconds {sign}{microseconds} microseconds"


def _strip_trailing_zeros(fraction: str) -> str:
    return fraction.rstrip("0").removesuffix(".")
