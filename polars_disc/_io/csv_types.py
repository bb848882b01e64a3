"""Infer the dtype of each CSV column from its profile and its role in the job.

A column that is ambiguous raises a `FileError` with the option that resolves it.
"""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import polars as pl

from polars_disc._columns.selectors import check_column_exists, select_exact_column
from polars_disc._io.columns import ColumnRequirements, FileColumn
from polars_disc._io.csv_file import CsvFile
from polars_disc._io.csv_format import CsvFormat
from polars_disc._io.csv_parsing import (
    ASCII_EQUIVALENTS,
    infer_temporal_dtype,
    mask_null_tokens,
    parse_boolean,
    parse_numeric_literal,
    parse_temporal,
    parse_text,
)
from polars_disc._io.csv_profile import (
    TOTAL_LABEL_PATTERN,
    ColumnProfile,
    merge_profiles,
    profile_file,
)
from polars_disc.errors import FileError, Message, Parameter

_LOGGER = logging.getLogger(__name__)
_MAX_CLASS_COUNT = 50
"""A mostly numeric target with more unique values than this is continuous."""
_MAX_ALPHABETIC_CELLS = 3
"""Or 1% of the cells, if that is more."""
_GROUPED_NUMBER_PATTERN = (
    r"[-+]?[0-9]{1,3}([.,'\u2019_\s])(\d{2,3}\1)*\d{3}((?!\1)(?P<decimal>[.,])\d+)?"
)


class InferredColumns(NamedTuple):
    """The result of `infer_csv_columns`."""

    columns: list[FileColumn]
    csv_format: CsvFormat
    """The user's format, with the detected decimal mark."""
    has_empty_rows: bool


def infer_csv_columns(
    files: Sequence[CsvFile],
    csv_format: CsvFormat,
    requirements: ColumnRequirements,
    map_files: Callable[[Callable[[CsvFile], pl.DataFrame]], Iterator[pl.DataFrame]],
) -> InferredColumns:
    """Infer the columns of `files`, in the order of the first header.

    `map_files` runs a picklable task on each file.
    """
    header = files[0].header
    stored_names = files[0].column_names
    names = _match_names(stored_names, {*requirements.named_columns, *csv_format.text})
    for name in csv_format.text:
        check_column_exists(name, names)
    is_named = [name in requirements.named_columns for name in names]
    # A column with a blank header is an index or padding.
    is_model_input = [is_named[index] or bool(name.strip()) for index, name in enumerate(header)]
    is_inferred = is_model_input if requirements.binned_columns is None else is_named

    def profile_columns(csv_format: CsvFormat) -> pl.DataFrame:
        indices = [index for index in range(len(names)) if is_inferred[index]]
        task = partial(
            profile_file, csv_format, stored_names, indices, requirements.is_output_typed
        )
        return merge_profiles(map_files(task))

    profiles = profile_columns(csv_format)
    has_decimal_comma = _detect_decimal_comma(files, csv_format, names, profiles)
    if has_decimal_comma:
        csv_format = replace(csv_format, decimal=",")
        profiles = profile_columns(csv_format)

    inferrers = [
        _ColumnTypeInferrer(files, csv_format, stored_name, name, ColumnProfile(**row))
        for stored_name, name, row in zip(
            stored_names, names, profiles.iter_rows(named=True), strict=True
        )
    ]
    if requirements.is_training:
        for inferrer in inferrers:
            inferrer.check_no_total_row()
    columns = []
    for index, inferrer in enumerate(inferrers):
        exprs = (
            inferrer.infer_exprs(requirements)
            if is_inferred[index]
            else _ColumnExprs(inferrer.text)
        )
        columns.append(
            FileColumn(
                stored_name=inferrer.stored_name,
                header_name=header[index],
                name=inferrer.name,
                read_expr=exprs.read_expr,
                write_expr=exprs.write_expr,
                is_model_input=is_model_input[index],
            )
        )
    _log_detected_format(files, csv_format, has_decimal_comma)
    return InferredColumns(columns, csv_format, bool(profiles["empty_row_count"].sum()))


def _match_names(stored_names: Sequence[str], requested_names: set[str]) -> list[str]:
    """Return the job's name for each column, matched regardless of letter case and whitespace."""
    names = [name if name in requested_names else name.strip() for name in stored_names]
    for requested_name in requested_names - set(names):
        folded_name = requested_name.strip().casefold()
        matches = [index for index, name in enumerate(names) if name.casefold() == folded_name]
        if len(matches) == 1 and names[matches[0]] not in requested_names:
            names[matches[0]] = requested_name
    return names


def _detect_decimal_comma(
    files: Sequence[CsvFile], csv_format: CsvFormat, names: list[str], profiles: pl.DataFrame
) -> bool:
    """Return whether some comma can only be a decimal mark, and no number has a decimal point."""
    # In a comma-separated file, a quoted "1,2" is more likely a list.
    if csv_format.decimal or csv_format.thousands or any(file.separator == "," for file in files):
        return False
    text_indices = [names.index(name) for name in csv_format.text]
    profiles = profiles.remove(pl.col("column_index").is_in(text_indices))
    comma_columns = profiles.filter(2 * pl.col("comma_number_count") > pl.col("non_numeric_count"))
    numeric_columns = profiles.filter(pl.col("number_count") > pl.col("alphabetic_count"))
    has_decimal_point = numeric_columns["decimal_point_count"].sum()
    return bool(comma_columns["decimal_comma_count"].sum()) and not has_decimal_point


def _log_detected_format(
    files: Sequence[CsvFile], csv_format: CsvFormat, has_decimal_comma: bool
) -> None:
    """Log one line if anything was detected beyond the usual separators and quoting."""
    file = max(files, key=lambda file: file.header_line_index)
    descriptions = []
    if file.header_line_index and csv_format.skip_rows is None:
        descriptions.append(f"the header in line {file.header_line_index + 1}")
    if file.separator == " " and csv_format.separator is None:
        descriptions.append("spaces as separators")
    if has_decimal_comma:
        descriptions.append("a decimal comma")
    if descriptions:
        _LOGGER.warning("detected %s in %r", " and ".join(descriptions), str(file.path))


class _ColumnExprs(NamedTuple):
    """See `FileColumn`."""

    read_expr: pl.Expr
    write_expr: pl.Expr | None = None


@dataclass(frozen=True)
class _ColumnTypeInferrer:
    """Infers the dtype of one column. It rereads the column where the profile is not enough."""

    files: Sequence[CsvFile]
    csv_format: CsvFormat
    stored_name: str
    name: str
    profile: ColumnProfile

    @property
    def cell(self) -> pl.Expr:
        """The column as it is stored."""
        return select_exact_column(self.stored_name)

    @property
    def text(self) -> pl.Expr:
        """The column as stripped text, with the user's null values."""
        return parse_text(self.cell, self.csv_format)

    def infer_exprs(self, requirements: ColumnRequirements) -> _ColumnExprs:
        """Return the expressions that read the column and write it to Parquet or IPC."""
        profile = self.profile
        trained_dtype = requirements.trained_dtypes.get(self.name)
        if trained_dtype is not None:
            return self._parse_as_trained(trained_dtype, requirements.is_output_typed)
        if self.name in self.csv_format.text:
            return _ColumnExprs(self.text)

        is_weight = self.name == requirements.weights
        is_target = self.name == requirements.target
        is_label = is_target or self.name in requirements.label_columns
        cell_count = profile.number_count + profile.non_numeric_count
        is_boolean = 0 < profile.boolean_count == cell_count
        if (is_boolean and not is_weight) or (is_label and not cell_count):
            return _ColumnExprs(self._parse_booleans())
        if is_label:
            if not self._has_numeric_labels(is_target=is_target):
                return _ColumnExprs(self.text)
        elif not is_weight and not self._is_mostly_numeric():
            if self.name not in requirements.named_columns:
                return _ColumnExprs(self.text)
            if profile.non_numeric_example is not None:
                return _ColumnExprs(self._parse_temporal_or_text(profile.non_numeric_example))

        must_be_numeric = is_weight or self.name in (requirements.binned_columns or ())
        numbers = self._parse_numbers("" if must_be_numeric else self._format_text_hint(is_target))
        if profile.integer_count == profile.number_count:
            is_lossy = profile.code_example or profile.non_int64_example
        else:
            is_lossy = profile.code_example or profile.non_float64_example
        return _ColumnExprs(numbers, None if is_lossy or not profile.number_count else numbers)

    def check_no_total_row(self) -> None:
        """Raise `FileError` if the last row is labeled as a total, which would distort a fit."""
        if not self.profile.total_label or self.name in self.csv_format.text:
            return
        batches = self._iter_values(self.cell.str.contains(TOTAL_LABEL_PATTERN))
        # A label that occurs more often than once per file is an ordinary value.
        if sum(is_total.sum() for _, is_total in batches) <= len(self.files):
            raise self._make_cell_error(
                self.profile.total_label,
                t"in the last row, which looks like a total; remove that row or, if it is data, "
                t"pass {Parameter('text', self.name)}",
            )

    def _is_mostly_numeric(self) -> bool:
        """Return whether the non-numeric cells are errors in a numeric column, and not text."""
        profile = self.profile
        cell_count = profile.number_count + profile.non_numeric_count
        has_many_alphabetic_cells = profile.alphabetic_count > max(
            _MAX_ALPHABETIC_CELLS, cell_count / 100
        )
        # One repeated string is more likely a marker of missing values.
        if has_many_alphabetic_cells and profile.min_alphabetic_cell != profile.max_alphabetic_cell:
            return False
        return 2 * (profile.number_count + profile.formatted_number_count) > cell_count

    def _has_numeric_labels(self, *, is_target: bool) -> bool:
        """Return whether a target or label column is numeric.

        It is text if it has codes such as 007, or a few classes such as 1, 2 and 3+.
        """
        profile = self.profile
        is_mostly_fractional = 2 * profile.integer_count < profile.number_count
        if not profile.non_numeric_count:
            return is_mostly_fractional or not profile.code_example
        if not is_target:
            return False
        if self._is_mostly_numeric():
            if is_mostly_fractional and profile.number_count > profile.non_numeric_count:
                return True
            labels: set[str] = set()
            for _, batch in self._iter_values(self.text):
                labels.update(batch.unique())
                if len(labels) > _MAX_CLASS_COUNT:
                    return True
        if profile.null_token and profile.boolean_count < profile.non_numeric_count:
            raise self._make_cell_error(
                profile.null_token,
                t"which may be a class of the target; pass {Parameter('null', profile.null_token)} "
                t"if that means missing, or {Parameter('text', self.stored_name)} if it is a class",
            )
        return False

    def _parse_as_trained(self, dtype: pl.DataType, is_output_typed: bool) -> _ColumnExprs:
        if dtype.is_temporal():
            return _ColumnExprs(self._parse_temporal(dtype))
        if dtype == pl.Boolean:
            return _ColumnExprs(self._parse_booleans())
        if not dtype.is_numeric() and dtype != pl.Null:
            return _ColumnExprs(self.text)
        numbers = self._parse_numbers()
        if not is_output_typed or self.name in self.csv_format.text:
            return _ColumnExprs(numbers)
        return _ColumnExprs(numbers, self._build_trained_write_expr(dtype))

    def _build_trained_write_expr(self, trained_dtype: pl.DataType) -> pl.Expr | None:
        """Return the numbers in an output dtype that depends only on the model, not the data."""
        if trained_dtype in (pl.UInt64, pl.Int128, pl.UInt128, pl.Null):
            return None
        literal = parse_numeric_literal(self.cell, self.csv_format)
        numbers = literal.cast(pl.Float64, strict=False)
        dtype_name = "Float64"
        lossy_example = self.profile.code_example or self.profile.non_float64_example
        if trained_dtype.is_integer():
            # A literal such as 3.0 is converted through Float64.
            integers = literal.cast(pl.Int64, strict=False)
            numbers = integers.fill_null(numbers.cast(pl.Int64, strict=False))
            dtype_name = "Int64"
            lossy_example = self.profile.code_example or self.profile.non_int64_example
        if lossy_example:
            raise self._make_cell_error(
                lossy_example,
                t"which {dtype_name}, its type in the output, would change; pass "
                t"{Parameter('text', self.stored_name)} to bin it and write it as text",
            )
        return numbers

    def _parse_booleans(self) -> pl.Expr:
        text = mask_null_tokens(self.text)
        booleans = parse_boolean(text)
        if self.profile.number_count or self.profile.boolean_count < self.profile.non_numeric_count:
            expected = "true or false, as in training; replace it, or empty the cell"
            self._check_all_parsed(text, booleans, expected)
        return booleans

    def _parse_numbers(self, extra_hint: Message = "") -> pl.Expr:
        """Return the column as numbers, or raise `FileError` if a cell is not clearly one."""
        profile = self.profile
        if profile.non_numeric_example is not None:
            hint = self._format_number_hint(profile.non_numeric_example)
            raise self._make_cell_error(
                profile.non_numeric_example, t"which is not a number; {hint}{extra_hint}"
            )
        self._check_points_are_unambiguous()
        dtype: type[pl.DataType] = pl.Float64
        if profile.number_count and profile.integer_count == profile.number_count:
            dtype = pl.Int64 if profile.int64_count == profile.number_count else pl.Int128
        return parse_numeric_literal(self.cell, self.csv_format).cast(dtype, strict=False)

    def _check_points_are_unambiguous(self) -> None:
        """Raise if all points are as in 1.200, and semicolons suggest a decimal-comma locale."""
        profile = self.profile
        if self.csv_format.decimal or self.csv_format.thousands:
            return
        if not 0 < profile.ambiguous_point_count == profile.number_count - profile.integer_count:
            return
        for file in self.files:
            if file.separator == ";":
                raise FileError(
                    t"the points in {self.stored_name!r} of {str(file.path)!r} may mark decimals "
                    t"or thousands; pass {Parameter('decimal', '.')} or "
                    t"{Parameter('thousands', '.')}"
                )

    def _parse_temporal_or_text(self, example: str) -> pl.Expr:
        if self.csv_format.date_format or re.search(r"\d[-/.: ]\w", example):
            return self._parse_temporal(infer_temporal_dtype(example))
        return self.text

    def _parse_temporal(self, dtype: pl.DataType) -> pl.Expr:
        text = mask_null_tokens(self.text)
        parsed = parse_temporal(text, dtype, self.csv_format.date_format)
        self._check_all_parsed(
            text,
            parsed,
            t"a number or a date in the expected format; for dates, pass their format, such as "
            t"{Parameter('date_format', '%d/%m/%Y')}, and for levels pass "
            t"{Parameter('text', self.stored_name)}",
        )
        return parsed

    def _check_all_parsed(self, text: pl.Expr, parsed: pl.Expr, expected: Message) -> None:
        for file, invalid_cells in self._iter_values(text.filter(parsed.is_null()).drop_nulls()):
            if len(invalid_cells):
                raise FileError(
                    t"cannot bin {self.stored_name!r}: in {str(file.path)!r} it holds "
                    t"{invalid_cells[0]!r}, which is not {expected}"
                )

    def _format_text_hint(self, is_target: bool) -> Message:
        role = "class" if is_target else "level, which a scorecard bins as a category"
        return t", or pass {Parameter('text', self.name)} to read each distinct value as a {role}"

    def _format_number_hint(self, value: str) -> Message:
        """Return how to make the cell `value` a number or a missing value."""
        ascii_value = value.translate(str.maketrans(ASCII_EQUIVALENTS))
        decimal_comma = Parameter("decimal", ",")
        if re.fullmatch(r"[-+]?[0-9]{1,3},[0-9]{3}", ascii_value):
            return t"specify its comma with {decimal_comma} or {Parameter('thousands', ',')}"
        if match := re.fullmatch(_GROUPED_NUMBER_PATTERN, ascii_value):
            thousands = Parameter("thousands", " " if match[1].isspace() else match[1])
            if match["decimal"] == ",":
                return t"pass {thousands} and {decimal_comma}"
            return t"pass {thousands}"
        has_comma = re.fullmatch(r"[-+]?[0-9]*,[0-9]+", ascii_value)
        if has_comma and not self.csv_format.has_decimal_comma:
            return t"pass {decimal_comma} if that is the decimal mark of all numbers"
        if re.search(r"\d", value) and not value.startswith("#"):  # Excludes Excel's #DIV/0!.
            return "keep only the digits 0 to 9, the sign and the file's decimal mark in each cell"
        # The `null` option applies to all columns, so it would erase that text too.
        if _occurs_in_text_column(self.files, value):
            return "empty that cell if it means missing"
        null = Parameter("null", value)
        return t"remove that row if it is not data, pass {null} if it means missing"

    def _make_cell_error(self, cell: str, problem: Message) -> FileError:
        """Return an error that names the first file in which the column has the value `cell`."""
        value = cell.strip()
        batches = self._iter_values(self.cell.str.strip_chars() == value)
        file = next(file for file, is_equal in batches if is_equal.any())
        return FileError(t"{self.stored_name!r} in {str(file.path)!r} holds {value!r}, {problem}")

    def _iter_values(self, expr: pl.Expr) -> Iterator[tuple[CsvFile, pl.Series]]:
        """Evaluate `expr` on each batch of the column."""
        for file in self.files:
            for batch in file.iter_batches([self.stored_name]):
                yield file, batch.select(expr.alias("")).to_series()


def _occurs_in_text_column(files: Sequence[CsvFile], value: str) -> bool:
    for file in files:
        for batch in file.iter_batches(file.column_names):
            for column in batch:
                text = column.alias("").str.strip_chars()
                if (text == value).any() and not text.str.contains(r"^[-+]?[\d.,]+$").any():
                    return True
    return False
