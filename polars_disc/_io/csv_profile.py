"""Count how the cells of each CSV column can be parsed, in one pass over a file.

A profile table has a row for each column, with the fields of `ColumnProfile`. The tables of
batches and files are merged, so type inference covers every row in bounded memory.
"""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import batched
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_disc._io.csv_file import CsvFile
from polars_disc._io.csv_format import CsvFormat
from polars_disc._io.csv_parsing import mask_null_tokens, parse_boolean, parse_numeric_literal

TOTAL_LABEL_PATTERN = r"(?i)^\s*(grand |sub)?(totals?|sum)\W*$"
_FORMATTED_NUMBER_PATTERN = r"^[-+−(\s\p{Sc}]*\d[\d.,'’\s]*[-%)\s\p{Sc}]*$"  # noqa: RUF001
_DOTTED_DATE_OR_ADDRESS_PATTERN = r"^\d+\.\d{1,2}\.\d+|^\d+\.\d+\.\d+\.\d{1,2}$"
_COMMA_NUMBER_PATTERN = r"^[-+]?\d+,\d+([eE][-+]?\d+)?$"
_AMBIGUOUS_COMMA_PATTERN = r"^[-+]?[1-9]\d{0,2},\d{3}$"
_AMBIGUOUS_POINT_PATTERN = r"^-?[1-9]\d{0,2}\.\d{3}$"
_CODE_PATTERN = r"^\+|^-?0\d|^\d+E\d+$"
_FLOAT64_EXACT_DIGITS = 15
_CELLS_PER_QUERY = 1 << 16


class ColumnProfile(NamedTuple):
    """Counts of the cells of a column by syntax. Each example is the first such cell, or None."""

    column_index: int
    empty_row_count: int
    """Rows of the whole table that have only separators."""
    total_label: str | None
    """A cell such as "Total" in the last row of a file."""

    number_count: int
    """Cells that parse as Float64."""
    integer_count: int
    """Numbers that parse as Int128."""
    int64_count: int
    decimal_point_count: int
    ambiguous_point_count: int
    """Numbers such as 1.200, whose point may be a thousands separator."""
    code_example: str | None
    """A phone number, postal code or article number, such as +49, 007 or 20E1."""
    non_int64_example: str | None
    """A number whose value Int64 would change."""
    non_float64_example: str | None
    """A number with a digit that Float64 would change."""

    non_numeric_count: int
    """Cells that are neither numbers nor missing."""
    alphabetic_count: int
    """Non-numeric cells that contain a letter."""
    boolean_count: int
    formatted_number_count: int
    """Non-numeric cells that are numbers with a currency sign, a percent sign or separators."""
    comma_number_count: int
    """Non-numeric cells such as 1,5 or 1,200."""
    decimal_comma_count: int
    """Those of them whose comma cannot be a thousands separator."""
    non_numeric_example: str | None
    null_token: str | None
    min_alphabetic_cell: str | None
    max_alphabetic_cell: str | None
    """Differs from `min_alphabetic_cell` if there are several distinct alphabetic cells."""


def profile_file(
    csv_format: CsvFormat,
    names: Sequence[str],
    column_indices: Sequence[int],
    check_precision: bool,
    file: CsvFile,
) -> pl.DataFrame:
    """Return the profile table of the columns `names` of a file.

    Only the cells of the columns at `column_indices` are counted. `non_float64_example` is found
    only if `check_precision` is true.
    """
    no_cells = pl.DataFrame(schema={"column_index": pl.Int64, "cell": pl.String})
    profiles = _profile_cells(no_cells, csv_format, check_precision)
    last_row: Sequence[str | None] = [None] * len(names)
    empty_row_count = 0
    for batch in file.iter_batches(names):
        columns = batch.get_columns()
        if batch.width > 1 and all(column.has_nulls() for column in columns):
            empty_row_count += batch.select(pl.all_horizontal(pl.all().is_null()).sum()).item()
        rows_from_end = map(batch.row, reversed(range(batch.height)))
        last_row = next(filter(any, rows_from_end), last_row)

        # Short columns are concatenated, so that a wide file does not take a query per column.
        tables = [profiles]
        columns_per_query = math.ceil(_CELLS_PER_QUERY / max(batch.height, 1))
        for indices in batched(column_indices, columns_per_query, strict=False):
            cells = pl.DataFrame(
                {
                    "column_index": np.repeat(indices, batch.height),
                    "cell": pl.concat((columns[index] for index in indices), rechunk=True),
                }
            )
            tables.append(_profile_cells(cells, csv_format, check_precision))
        profiles = merge_profiles(tables)

    row_profiles = pl.DataFrame({"cell": pl.Series(last_row, dtype=pl.String)}).select(
        column_index=pl.int_range(pl.len()),
        empty_row_count=pl.lit(empty_row_count, pl.Int64),
        total_label=pl.when(pl.col("cell").str.contains(TOTAL_LABEL_PATTERN)).then("cell"),
    )
    return merge_profiles([row_profiles, profiles])


def merge_profiles(tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Merge profile tables, which may lack fields, into one that is sorted by `column_index`."""
    return _aggregate_by_column(pl.concat(tables, how="diagonal")).sort("column_index")


def _aggregate_by_column(table: pl.DataFrame) -> pl.DataFrame:
    """Sum the counts, and keep the first example. A pattern also matches an absent field."""
    return table.group_by("column_index").agg(
        pl.col(pl.Int64).exclude("column_index").sum(),
        pl.col(pl.String).exclude("^(min|max)_alphabetic_cell$").drop_nulls().first(),
        pl.col("^min_alphabetic_cell$").min(),
        pl.col("^max_alphabetic_cell$").max(),
    )


def _profile_cells(
    cells: pl.DataFrame, csv_format: CsvFormat, check_precision: bool
) -> pl.DataFrame:
    """Return an unmerged profile table of a frame with the columns `column_index` and `cell`."""
    cells = cells.with_columns(literal=parse_numeric_literal(pl.col("cell"), csv_format))
    cells = cells.with_columns(value=pl.col("literal").cast(pl.Float64, strict=False))
    numbers = cells.filter(pl.col("value").is_not_null())
    non_numbers = cells.filter(pl.col("value").is_null() & (pl.col("literal") != ""))
    tables = [
        _profile_numbers(numbers),
        _profile_non_numbers(non_numbers),
        _find_non_float64_examples(numbers if check_precision else numbers.clear()),
    ]
    return pl.concat(tables, how="diagonal")


def _profile_numbers(cells: pl.DataFrame) -> pl.DataFrame:
    literal = pl.col("literal")
    value = pl.col("value")
    is_int64 = pl.col("integer").cast(pl.Int64, strict=False).is_not_null()
    # A literal such as 3.0 is an integer too, if it is short enough for Float64 to be exact.
    is_short = literal.str.strip_chars_end("0").str.len_bytes() <= _FLOAT64_EXACT_DIGITS + 1
    is_integral_float = is_short & (value.abs() < 1e15) & (value == value.floor())
    return _summarize_conditions(
        cells.with_columns(integer=literal.cast(pl.Int128, strict=False)),
        counts={
            "number_count": value.is_not_null(),
            "integer_count": pl.col("integer").is_not_null(),
            "int64_count": is_int64,
            "decimal_point_count": literal.str.contains(".", literal=True),
            "ambiguous_point_count": literal.str.contains(_AMBIGUOUS_POINT_PATTERN),
        },
        examples={
            "code_example": literal.str.contains(_CODE_PATTERN),
            "non_int64_example": ~(is_int64 | is_integral_float),
        },
    )


def _profile_non_numbers(cells: pl.DataFrame) -> pl.DataFrame:
    cell = pl.col("cell")
    text = pl.col("text")
    is_alphabetic = text.str.contains(r"\p{L}")
    is_date_or_address = cell.str.contains(_DOTTED_DATE_OR_ADDRESS_PATTERN)
    is_formatted_number = cell.str.contains(_FORMATTED_NUMBER_PATTERN) & ~is_date_or_address
    is_comma_number = pl.col("literal").str.contains(_COMMA_NUMBER_PATTERN)
    is_comma_ambiguous = pl.col("literal").str.contains(_AMBIGUOUS_COMMA_PATTERN)
    stripped = cell.str.strip_chars()
    return _summarize_conditions(
        cells.with_columns(cell=stripped, text=mask_null_tokens(stripped)),
        counts={
            "non_numeric_count": text.is_not_null(),
            "alphabetic_count": is_alphabetic,
            "boolean_count": parse_boolean(cell).is_not_null(),
            "formatted_number_count": is_formatted_number,
            "comma_number_count": is_comma_number,
            "decimal_comma_count": is_comma_number & ~is_comma_ambiguous,
        },
        examples={
            "non_numeric_example": text.is_not_null(),
            "null_token": text.is_null(),
            "min_alphabetic_cell": is_alphabetic,
            "max_alphabetic_cell": is_alphabetic,
        },
    )


def _summarize_conditions(
    cells: pl.DataFrame, counts: dict[str, pl.Expr], examples: dict[str, pl.Expr]
) -> pl.DataFrame:
    """Count the cells that meet each of `counts`, and find one that meets each of `examples`."""
    count_exprs = [condition.cast(pl.Int64).alias(name) for name, condition in counts.items()]
    example_exprs = [
        pl.when(condition).then("cell").alias(name) for name, condition in examples.items()
    ]
    return _aggregate_by_column(cells.select("column_index", *count_exprs, *example_exprs))


def _find_non_float64_examples(numbers: pl.DataFrame) -> pl.DataFrame:
    # The exact test runs in Python, so it gets only long literals and large exponents.
    is_long = pl.col("literal").str.len_bytes() > _FLOAT64_EXACT_DIGITS
    candidates = (
        numbers.filter(is_long | pl.col("literal").str.contains(r"[eE].\d\d"))
        .filter(pl.col("value").cast(pl.String) != pl.col("literal"))
        .select("column_index", "cell", "literal", "value")
    )
    examples: dict[int, str] = {}
    for column_index, cell, literal, value in candidates.iter_rows():
        if column_index not in examples and not _is_float_exact(value, Decimal(literal)):
            examples[column_index] = cell
    schema = {"column_index": pl.Int64, "non_float64_example": pl.String}
    return pl.DataFrame(list(examples.items()), schema, orient="row")


def _is_float_exact(value: float, literal: Decimal) -> bool:
    if literal == Decimal(repr(value)):
        return True
    # More digits than `repr` needs lose nothing if they are the float's own, as NumPy writes them.
    significant_digits = "".join(map(str, literal.as_tuple().digits)).rstrip("0")
    decimal_places = max(len(significant_digits) - 1, 0)
    return literal == Decimal(f"{value:.{decimal_places}e}")
