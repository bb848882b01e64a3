"""Print results to standard output, and messages to standard error."""

import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click
import polars as pl
import polars.selectors as cs

_FORMULA_PATTERN = r"^\s*[-+=@]|^[\t\r]"
_UNROUNDED_COLUMNS = ("lower", "upper", "center", "mean")
"""These are in the units of the data, which may be too small for four decimal places."""


@contextmanager
def configure_streams() -> Iterator[None]:
    """Encode piped output as UTF-8 on every platform, and send log messages to stderr."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("polars-disc: %(message)s"))
    logger = logging.getLogger("polars_disc")
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def print_status(message: str) -> None:
    """Print `message` to stderr if that is a terminal."""
    if sys.stderr.isatty():
        click.echo(message, err=True)


def print_table(table: pl.DataFrame) -> None:
    """Print `table` aligned if stdout is a terminal, and as CSV otherwise."""
    if table.schema.get("group") == pl.Struct:
        group = pl.col("group")
        table = table.with_columns(pl.when(group.is_not_null()).then(group.struct.json_encode()))
    if sys.stdout.isatty():
        _print_aligned(table)
    else:
        _print_csv(table)


def _print_aligned(table: pl.DataFrame) -> None:
    metrics = cs.float() - cs.by_name(_UNROUNDED_COLUMNS, require_all=False)
    with pl.Config(
        tbl_rows=-1,
        tbl_cols=-1,
        tbl_hide_dataframe_shape=True,
        tbl_hide_column_data_types=True,
        fmt_str_lengths=60,
        tbl_width_chars=-1,
        tbl_formatting="NOTHING",
        tbl_cell_numeric_alignment="RIGHT",
    ):
        click.echo(table.with_columns(metrics.round(4)))


def _print_csv(table: pl.DataFrame) -> None:
    text_columns = cs.string(include_categorical=True) | cs.enum()
    escaped_text = _escape_csv_formulas(text_columns.as_expr().cast(pl.String))
    click.echo(table.with_columns(escaped_text.name.keep()).write_csv(), nl=False)


def _escape_csv_formulas(text: pl.Expr) -> pl.Expr:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    is_number = text.cast(pl.Float64, strict=False).is_finite().fill_null(False)
    is_formula = text.str.contains(_FORMULA_PATTERN) & ~is_number
    return pl.when(is_formula).then("'" + text).otherwise(text)
