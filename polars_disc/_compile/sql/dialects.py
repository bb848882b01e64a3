"""Identifiers, literals and limits of each SQL dialect."""

import math
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from functools import cache

from sqlglot import exp

from polars_disc._columns.dtypes import MAX_EXACT_FLOAT_INTEGER
from polars_disc.errors import ColumnError, DataError
from polars_disc.typing import Dialect

NULL = "NULL"

_SQLGLOT_DIALECTS = frozendict(duckdb="duckdb", postgresql="postgres", sqlite="sqlite")
_MAX_COLUMN_COUNTS = frozendict(postgresql=1664, sqlite=2000)
_MAX_POSTGRESQL_IDENTIFIER_BYTES = 63
_MAX_EXACT_DECIMAL_DIGITS = 15
_FLOAT_SIGNIFICAND_BITS = 53
_MAX_INTEGER_EXPONENT = 62
"""Exponent of the largest power of two that is a signed 64-bit integer."""


def quote_identifier(name: str, dialect: Dialect) -> str:
    """Return `name` as a quoted identifier."""
    # SQLite reads an unknown name in double quotes as a string. In backticks it is an error.
    quoting_dialect = "mysql" if dialect == "sqlite" else _SQLGLOT_DIALECTS[dialect]
    return exp.to_identifier(name, quoted=True).sql(quoting_dialect)


def check_column_count(column_count: int, dialect: Dialect) -> None:
    """Raise `DataError` if one query of the engine cannot return `column_count` columns."""
    limit = _MAX_COLUMN_COUNTS.get(dialect)
    if limit is not None and column_count > limit:
        raise DataError(
            f"cannot write SQL for {column_count:,} columns: the limit of {dialect} is {limit:,}; "
            "bin fewer columns, or use an encoding with one column for each, such as 'index'"
        )


def check_identifiers(names: Iterable[str], dialect: Dialect) -> None:
    """Raise `ColumnError` if the engine would reject or truncate a name, or confuse two names."""
    seen_keys: set[bytes] = set()
    for name in names:
        # DuckDB and SQLite ignore the case of ASCII letters only, as `bytes.lower` does.
        key = name.encode() if dialect == "postgresql" else name.encode().lower()
        if not name or "\0" in name:
            problem = "it is empty or contains a NUL character"
        elif dialect == "postgresql" and len(key) > _MAX_POSTGRESQL_IDENTIFIER_BYTES:
            problem = f"it would be truncated to {_MAX_POSTGRESQL_IDENTIFIER_BYTES} bytes"
        elif key in seen_keys:
            problem = "another column has that name, or one that differs only in case"
        else:
            seen_keys.add(key)
            continue
        raise ColumnError(
            f"cannot use the name {name!r} in {dialect}: {problem}; "
            "rename the column or class that it comes from, and fit again"
        )


def format_literal(value: object, dialect: Dialect) -> str:
    """Format None, a Boolean, a string or a number as a literal."""
    if isinstance(value, bool):
        return format_boolean(value, dialect)
    if isinstance(value, str):
        return format_string(value, dialect)
    if isinstance(value, float):
        return format_double(value, dialect)
    return NULL if value is None else str(value)


def format_string(value: str, dialect: Dialect) -> str:
    """Format a string literal."""
    if "\0" in value:
        raise DataError(f"cannot write {value!r} in SQL: it contains a NUL character; remove that")
    return exp.Literal.string(value).sql(_SQLGLOT_DIALECTS[dialect])


def format_boolean(value: bool, dialect: Dialect) -> str:
    """Format a Boolean literal."""
    # In SQLite, TRUE would refer to a column of that name if there were one.
    return str(int(value)) if dialect == "sqlite" else str(value).upper()


def format_double(value: float | None, dialect: Dialect) -> str:
    """Format an expression that the engine evaluates to exactly this Float64."""
    if value is None:
        return NULL
    if dialect == "sqlite":
        return _format_sqlite_double(float(value))
    # An uncast 0.1 is a DECIMAL, which would be rounded to the type of a REAL column.
    # `Decimal` spells the non-finite values as the engines do: Infinity and NaN.
    text = repr(float(value)) if math.isfinite(value) else str(Decimal.from_float(value))
    return format_cast(f"'{text}'", "DOUBLE", dialect)


def format_cast(expression: str, duckdb_type: str, dialect: Dialect) -> str:
    """Format a cast to the dialect's equivalent of a DuckDB type."""
    return f"CAST({expression} AS {_translate_type(duckdb_type, dialect)})"


@cache
def _translate_type(duckdb_type: str, dialect: Dialect) -> str:
    return exp.DataType.build(duckdb_type, dialect="duckdb").sql(_SQLGLOT_DIALECTS[dialect])


def _format_sqlite_double(value: float) -> str:
    """Format a float as arithmetic on exact operands, since SQLite's parser may misround it."""
    if math.isnan(value):
        return NULL
    if math.isinf(value):
        return "9e999" if value > 0 else "-9e999"
    if value.is_integer() and abs(value) < 10**_MAX_EXACT_DECIMAL_DIGITS:
        return repr(value)

    # The quotient of two exactly representable integers is correctly rounded.
    decimal = Decimal(repr(value))
    decimal_places = -int(decimal.as_tuple().exponent)
    if 0 < decimal_places <= _MAX_EXACT_DECIMAL_DIGITS:
        denominator = 10**decimal_places
        numerator = int(Fraction(decimal) * denominator)
        if abs(numerator) <= MAX_EXACT_FLOAT_INTEGER:
            return f"({numerator} / {denominator}.0)"
    return _format_binary_float(value)


def _format_binary_float(value: float) -> str:
    """Format a float as its integer significand, multiplied or divided by powers of two."""
    fraction, exponent = math.frexp(value)
    significand = int(fraction * 2**_FLOAT_SIGNIFICAND_BITS)
    exponent -= _FLOAT_SIGNIFICAND_BITS
    full_factor_count, remaining_exponent = divmod(abs(exponent), _MAX_INTEGER_EXPONENT)
    operands = [f"CAST({significand} AS REAL)"]
    operands += [str(2**_MAX_INTEGER_EXPONENT)] * full_factor_count
    operands.append(str(2**remaining_exponent))
    operator = " * " if exponent > 0 else " / "
    return f"({operator.join(operands)})"
