"""Detect the separator, quoting and header line of a CSV file."""

import csv
import math
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, takewhile, zip_longest
from pathlib import Path

from polars_disc._io.csv_file import CsvFile, CsvSyntaxError
from polars_disc._io.csv_format import CsvFormat
from polars_disc._io.csv_parsing import NULL_TOKENS
from polars_disc.errors import FileError, Message, Parameter

_SAMPLE_LINE_COUNT = 60
_SEPARATORS = "\t;|,"
"""In order of preference. The comma is last, because it is the most common inside cells."""
_NUMBER_PATTERN = re.compile(r"[-+\u2212]?(\d+([.,]\d+)?(e[-+\u2212]?\d+)?|nan|inf)", re.IGNORECASE)


def open_csv_file(csv_format: CsvFormat, path: Path, start_line: int = 0) -> CsvFile:
    """Detect the dialect and header of the table that begins at or after `start_line`.

    Title lines can mislead the detection, so it is repeated from the header line if there are any.
    """
    file = CsvFile(path, csv_format.encoding, start_line or csv_format.skip_rows or 0)
    for line_index, line in enumerate(file.iter_lines(), start=file.header_line_index):
        if line.strip():
            file = replace(file, header_line_index=line_index)
            break
    else:
        raise FileError(f"{str(path)!r} has no header, and no rows; export it again")
    first_line = line.strip("\r\n")
    if "\0" in first_line:
        raise UnicodeError  # UTF-16 without a byte order mark can be valid UTF-8.
    if excel_directive := re.fullmatch(r'"?sep=([ -~\t])"?\1*', first_line):
        csv_format = replace(csv_format, separator=csv_format.separator or excel_directive[1])
        return open_csv_file(csv_format, path, file.header_line_index + 1)

    detected_quote = "'" if re.fullmatch(r"'.*'\s*", first_line) else '"'
    file = replace(file, quote=detected_quote if csv_format.quote is None else csv_format.quote)
    file = replace(file, separator=csv_format.separator or _detect_separator(file, csv_format))
    if file.quote and any(file.quote in line for line in file.iter_lines()):
        escape = _detect_escape(file) if csv_format.escape is None else csv_format.escape
        file = _validate_quotes(replace(file, escape=escape))
    if csv_format.skip_rows is None and (title_line_count := _count_title_lines(file, csv_format)):
        return open_csv_file(csv_format, path, file.header_line_index + title_line_count)

    header = next(file.parse_rows())
    for name, count in Counter(map(str.strip, header)).items():
        if name and count > 1:
            raise _make_header_error(
                file, f"names two columns {name!r}; rename one, or add a header"
            )
    return replace(file, header=header)


def _detect_separator(file: CsvFile, csv_format: CsvFormat) -> str:
    lines = [line for line in islice(file.iter_lines(), _SAMPLE_LINE_COUNT) if line.strip()]
    candidates = [separator for separator in _SEPARATORS if separator in lines[0]]
    if ".tsv" in file.path.name.lower() and candidates[:1] in ([], ["\t"]):
        return "\t"
    if len(candidates) == 1 and all(candidates[0] in line for line in lines[1:2]):
        return candidates[0]
    if not candidates:
        # Spaces also occur in the cells of a single column, so this needs more evidence.
        rows = list(_sample_rows(replace(file, separator=" ")).values())
        widths = {len(row) for row in rows}
        if len(widths) == 1 and widths != {1} and _is_header(rows, 0, csv_format):
            return " "
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    # A title can make the whole sample inconsistent; its second half is then the table's body.
    for sample in (lines, lines[(len(lines) - 1) // 2 :]):
        with suppress(csv.Error):
            separator = sniffer.sniff("".join(sample), _SEPARATORS).delimiter
            if separator != csv_format.decimal or separator in candidates:
                return separator
    return next(iter(candidates), ";" if csv_format.decimal == "," else ",")


def _detect_escape(file: CsvFile) -> str:
    """Return a backslash if only that escape parses every row. A sample cannot tell."""
    if not any("\\" in line for line in file.iter_lines()):
        return ""
    escaped_file = replace(file, escape="\\")
    escaped_width_count = _count_row_widths(escaped_file)
    line_pairs = zip(file.iter_lines(), escaped_file.iter_lines(), strict=True)
    if escaped_width_count == math.inf or all(line == unescaped for line, unescaped in line_pairs):
        return ""
    width_count = _count_row_widths(file)
    if width_count != escaped_width_count:
        return "\\" if escaped_width_count < width_count else ""
    if re.match(r"part-\d{5}", file.path.name):  # Spark names its output files this way.
        return "\\"
    raise FileError(
        t"the doubled backslashes in quoted cells of {str(file.path)!r} are ambiguous; pass "
        t"{Parameter('escape', '\\')} if each pair is one backslash, as Spark writes it, or "
        t"{Parameter('escape', '')} to keep both"
    )


def _count_row_widths(file: CsvFile) -> float:
    """Return the number of distinct row lengths, or infinity if the quoting is invalid."""
    try:
        return len({len(row) for row in file.parse_rows(strict=True)} - {0, 1})
    except CsvSyntaxError:
        return math.inf


def _validate_quotes(file: CsvFile) -> CsvFile:
    """Raise for an unpaired quote, which PyArrow accepts. Set `has_multiline_cells`."""
    # An unclosed quote consumes the extra empty line, so it never fails in its own line.
    reader = file.parse_rows(chain(file.iter_lines(), [""]), strict=True)
    line_index = 0
    row_count = 0
    try:
        for _ in reader:
            line_index = reader.line_num
            row_count += 1
    except CsvSyntaxError:
        [line] = islice(replace(file, escape="").iter_lines(), line_index, line_index + 1)
        line_number = file.header_line_index + line_index + 1
        hint: Message = "close it, or export the file again if it is truncated"
        if reader.line_num == line_index + 1:  # Text follows a closing quote.
            hint = t"repair it or, if no cell is quoted, pass {Parameter('quote', '')}"
        raise FileError(
            t"a quote in line {line_number} of {str(file.path)!r} does not end "
            t"with its cell: {line.strip()[:200]!r}; {hint}"
        ) from None
    return replace(file, has_multiline_cells=line_index > row_count)


def _sample_rows(file: CsvFile) -> dict[int, list[str]]:
    """Return the first row and the next non-empty rows by line index, without padding cells."""
    reader = file.parse_rows()
    rows: dict[int, list[str]] = {}
    line_index = 0
    for row in islice(reader, _SAMPLE_LINE_COUNT):
        while row and not row[-1].strip():
            row.pop()
        if row or not rows:
            rows[line_index] = [cell.strip() for cell in row]
        line_index = reader.line_num
    return rows


def _is_header(rows: list[list[str]], index: int, csv_format: CsvFormat) -> bool:
    """Return whether `rows[index]` has only names, one of them directly above a numeric column."""
    has_numeric_column = False
    for name, cells in zip(rows[index], zip_longest(*rows[index:], fillvalue=""), strict=False):
        if _NUMBER_PATTERN.fullmatch(name) or (name and cells.count(name) > 1):
            return False
        is_number = [bool(_NUMBER_PATTERN.fullmatch(cell)) for cell in cells]
        is_null = [cell.lower() in ("", *NULL_TOKENS) or cell in csv_format.null for cell in cells]
        if 2 * sum(is_number) >= len(cells) and (is_number[1] or is_null[1]):
            has_numeric_column |= not is_null[0] and any(map(str.isalpha, name))
    return has_numeric_column


def _count_title_lines(file: CsvFile, csv_format: CsvFormat) -> int:
    """Return the number of lines above the header. Raise if the header is ambiguous or absent."""
    rows_by_line = _sample_rows(file)
    rows = list(rows_by_line.values())
    first_names = [name for name in rows[0] if name]
    if first_names and first_names == [str(index) for index in range(len(first_names))]:
        return 0  # These are pandas' default names.

    # The table has the most common width. A tie goes to the later rows.
    [(width, _)] = Counter(map(len, reversed(rows))).most_common(1)
    # The first cell of a full row may be empty, as the name of an index is.
    full_indices = [index for index, row in enumerate(rows) if len(row) >= width and all(row[1:])]
    later_indices = [index for index in full_indices if index]
    # The header cannot be below a full row that already holds numbers, other than the first.
    leading_indices = takewhile(lambda index: not _has_number(rows[index]), later_indices)
    header_indices = [index for index in leading_indices if _is_header(rows, index, csv_format)]
    header_index = min(header_indices or later_indices, default=0)
    line_index = list(rows_by_line)[header_index]
    if header_indices and all(len(row) < width for row in rows[:header_index]):
        return line_index

    is_first_row_full = 0 in full_indices
    if is_first_row_full:
        # A column that is declared as text may have alphabetic cells above numbers.
        is_ambiguous = bool(header_indices) and not csv_format.text
    else:
        has_later_header = header_index > 0 and not _has_number(rows[header_index])
        is_ambiguous = len(first_names) < 2 or has_later_header
    keep_header = Parameter("skip_rows", file.header_line_index)
    if is_ambiguous:
        line_index = file.header_line_index + (line_index or 1)
        raise _make_header_error(
            file,
            t"may not be the header; if the header is line {line_index + 1}, pass "
            t"{Parameter('skip_rows', line_index)}, and if it is this one, {keep_header}",
        )
    if is_first_row_full and _is_first_row_data(rows):
        hint = t"add a header, or if it is one, pass {keep_header}"
        raise _make_header_error(file, t"holds values, not names; {hint}")
    return 0


def _is_first_row_data(rows: list[list[str]]) -> bool:
    """Return whether the first row has a number, and each of its other cells recurs below."""
    text_cells = [cell for cell in rows[0] if not _NUMBER_PATTERN.fullmatch(cell)]
    return _has_number(rows[0]) and all(any(cell in row for row in rows[1:]) for cell in text_cells)


def _has_number(row: list[str]) -> bool:
    return any(map(_NUMBER_PATTERN.fullmatch, row))


def _make_header_error(file: CsvFile, problem: Message) -> FileError:
    return FileError(t"line {file.header_line_index + 1} of {str(file.path)!r} {problem}")
