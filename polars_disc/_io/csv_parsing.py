"""Expressions that parse the text of CSV cells and hive keys. Invalid text becomes null."""

import re

import polars as pl

from polars_disc._io.csv_format import CsvFormat

NULL_TOKENS = ("na", "n/a", "#n/a", "null", "none", "\\n")
"""Lowercase spellings of a missing value in a column that is not text."""

_FULL_WIDTH_OFFSET = 0xFEE0
ASCII_EQUIVALENTS = {
    chr(ord(character) + _FULL_WIDTH_OFFSET): character for character in "0123456789+-.,"
} | {"\N{MINUS SIGN}": "-"}
"""Full-width characters and the minus sign. NFKC would also turn a superscript into a digit."""


def parse_text(cell: pl.Expr, csv_format: CsvFormat) -> pl.Expr:
    """Strip whitespace, and replace empty cells and those in `csv_format.null` with null."""
    return cell.str.strip_chars().replace(list({"", *csv_format.null}), None)


def mask_null_tokens(text: pl.Expr) -> pl.Expr:
    """Replace `NULL_TOKENS` in any letter case with null."""
    return pl.when(~text.str.to_lowercase().is_in(NULL_TOKENS)).then(text)


def parse_numeric_literal(cell: pl.Expr, csv_format: CsvFormat) -> pl.Expr:
    """Return text that Polars can cast if the cell is a number.

    A cell that equals one of `csv_format.null`, as text or as a number, becomes null.
    """
    if not csv_format.null:
        return _normalize_number(cell.str.strip_chars(), csv_format)
    literal = _normalize_number(parse_text(cell, csv_format), csv_format)
    # A null code may have a decimal point even if the file has decimal commas.
    null_codes = _normalize_number(pl.lit(pl.Series(csv_format.null)), csv_format)
    null_codes = null_codes.str.replace("?", ".", literal=True)

    def match_null_codes(dtype: type[pl.DataType]) -> pl.Expr:
        codes = null_codes.cast(dtype, strict=False).implode()
        return literal.cast(dtype, strict=False).is_in(codes)

    # Float64 alone would equate neighboring integers above 2**53.
    is_exact = (literal.cast(pl.Float64, strict=False).abs() < 2**53) | match_null_codes(pl.Int128)
    is_null_code = match_null_codes(pl.Float64) & is_exact.fill_null(True)
    return pl.when(is_null_code).then(None).otherwise(literal)


def _normalize_number(text: pl.Expr, csv_format: CsvFormat) -> pl.Expr:
    """Convert to ASCII digits with a decimal point and without thousands separators."""
    text = text.str.replace_many(ASCII_EQUIVALENTS)
    if thousands := csv_format.thousands:
        mark = r"\s" if thousands.isspace() else pl.escape_regex(thousands)
        is_grouped = text.str.contains(rf"^[-+]?\d{{1,3}}({mark}\d{{2,3}})*{mark}\d{{3}}(\D|$)")
        text = pl.when(is_grouped).then(text.str.replace_all(mark, "")).otherwise(text)
    if csv_format.has_decimal_comma:
        # A remaining point is not a decimal mark. It becomes "?" so that the cast fails.
        text = text.str.replace_many([".", ","], ["?", "."])
    return text


def parse_boolean(text: pl.Expr) -> pl.Expr:
    """Parse "true" and "false" in any letter case."""
    return text.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)


def parse_temporal(text: pl.Expr, dtype: pl.DataType, date_format: str | None = None) -> pl.Expr:
    """Parse a Date, Time or Datetime in `date_format`, or in ISO 8601 if that is None."""
    if dtype == pl.Date:
        return text.str.to_date(date_format or "%Y-%m-%d", strict=False)
    if dtype == pl.Time:
        return text.str.to_time(date_format or "%T%.f", strict=False)
    if not isinstance(dtype, pl.Datetime):
        return pl.lit(None, dtype)
    if date_format is None:
        # Add omitted seconds, and separate the date from the time with a space.
        text = text.str.replace(r"[T ](\d\d:\d\d)(Z|[-+]|$)", " ${1}:00${2}").str.replace("T", " ")
        date_format = "%Y-%m-%d %T%.f%#z" if dtype.time_zone else "%Y-%m-%d %T%.f"
    return text.str.to_datetime(
        date_format, time_unit=dtype.time_unit, time_zone=dtype.time_zone, strict=False
    )


def infer_temporal_dtype(example: str) -> pl.DataType:
    """Return Date, Time or Datetime, whichever the text `example` resembles."""
    if ":" not in example:
        return pl.Date()
    if example[2:3] == ":":
        return pl.Time()
    has_utc_offset = re.search(r":[\d.]+ ?(Z|[-+][\d:]+)$", example)
    return pl.Datetime("us", "UTC" if has_utc_offset else None)
