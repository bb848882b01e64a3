"""Read the cells of a CSV file as strings.

PyArrow reads the data. Python's stricter `csv` parser reads the header, validates the quoting and
finds the row boundaries that PyArrow cannot.
"""

import codecs
import csv
import importlib.util
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl
lazy import pyarrow as pa
lazy import pyarrow.csv as pa_csv

from polars_disc._io.columns import make_unused_prefix
from polars_disc._io.discovery import get_compression
from polars_disc.errors import FileError

_BLOCK_BYTES = 1 << 22
"""The size of PyArrow's read blocks, and therefore the maximum length of a row."""


def _load_private_csv_module() -> Any:
    """Load a second instance of `_csv`, the parser behind `csv`, that accepts long cells.

    The limit on the cell size, 128 KB by default, is state of the module and not of a reader.
    Setting and restoring `csv.field_size_limit` around each read would change it for the caller's
    other threads, and concurrent reads would restore each other's values.
    """
    spec: Any = importlib.util.find_spec("_csv")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(_BLOCK_BYTES)
    return module


_private_csv = _load_private_csv_module()
CsvSyntaxError: type[Exception] = _private_csv.Error


@dataclass(frozen=True)
class CsvFile:
    """A CSV file with its dialect and header. See `open_csv_file`."""

    path: Path
    encoding: str
    header_line_index: int = 0
    separator: str = ","
    quote: str = '"'
    escape: str = ""
    has_multiline_cells: bool = False
    header: Sequence[str] = ()

    @property
    def column_names(self) -> list[str]:
        """The header, with generated names for the second and later blank names."""
        names = list(self.header)
        blank_indices = [index for index, name in enumerate(names) if not name.strip()]
        prefix = make_unused_prefix("__unnamed_", [name.strip() for name in names])
        for number, index in enumerate(blank_indices[1:], start=1):
            names[index] = f"{prefix}{number}"
        return names

    @property
    def _is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name == "utf-8"

    def iter_batches(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Yield the columns `names` as Strings. An empty cell is null unless it is quoted."""
        invalid_rows = []

        def handle_invalid_row(row: Any) -> str:
            if not row.text.strip():
                return "skip"
            invalid_rows.append(row)
            return "error"

        parse_options = pa_csv.ParseOptions(
            delimiter=self.separator,
            quote_char=self.quote or False,
            newlines_in_values=True,
            # In a file with one column, an empty line is a missing value.
            ignore_empty_lines=len(self.header) > 1,
            invalid_row_handler=handle_invalid_row,
        )
        convert_options = pa_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()),
            include_columns=names,
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        )
        row_count = 0
        for stream, read_options in self._iter_streams():
            # PyArrow numbers the rows of each stream from its start.
            row_offset = row_count + self.header_line_index - read_options.skip_rows
            try:
                with (
                    stream,
                    pa_csv.open_csv(stream, read_options, parse_options, convert_options) as reader,
                ):
                    for batch_index, batch in enumerate(reader):
                        # The first row of each stream is the header.
                        frame = pl.DataFrame(batch.slice(1) if batch_index == 0 else batch)
                        row_count += frame.height
                        yield frame
            except pa.ArrowInvalid:
                if invalid_rows:
                    raise self._make_row_width_error(invalid_rows[0], row_offset) from None
                self._validate_lines()
                raise

    def iter_lines(self) -> Iterator[str]:
        """Yield the lines from the header on, with escaped quotes converted to doubled ones."""
        encoding = "utf-8-sig" if self._is_utf8 else self.encoding
        with io.TextIOWrapper(self._open_binary(), encoding, newline="") as text_stream:
            lines = islice(text_stream, self.header_line_index, None)
            yield from self._unescape_lines(lines) if self.escape else lines

    def parse_rows(self, lines: Iterable[str] | None = None, *, strict: bool = False) -> Any:
        """Return a `csv.reader` of `lines`, or of `iter_lines` if that is None.

        Unlike PyArrow, a strict reader raises `CsvSyntaxError` for an unpaired quote.
        """
        return _private_csv.reader(
            self.iter_lines() if lines is None else lines,
            delimiter=self.separator,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            strict=strict,
        )

    def _open_binary(self) -> Any:
        return pa.input_stream(self.path, get_compression(self.path))

    def _iter_streams(self) -> Iterator[tuple[Any, Any]]:
        """Yield PyArrow streams that each begin with the header, and their read options."""
        # Threads would read far ahead, and would not report row numbers.
        make_options = partial(
            pa_csv.ReadOptions, use_threads=False, column_names=self.column_names
        )
        if self._is_utf8 and not self.has_multiline_cells and not self.escape:
            options = make_options(block_size=_BLOCK_BYTES, skip_rows=self.header_line_index)
            yield self._open_binary(), options
            return
        # PyArrow drops the LF of a quoted CRLF that spans two blocks (apache/arrow#51368), and its
        # `escape_char` also applies to unquoted cells, so it gets single blocks of whole rows.
        # A Python stream, which `encoding` also creates, can hang its read-ahead thread at exit.
        reader = self.parse_rows()
        lines = self.iter_lines()
        next(reader)
        header = "".join(islice(lines, reader.line_num)).encode()
        line_index = reader.line_num
        block = bytearray(header)
        for _ in reader:
            if len(block) >= _BLOCK_BYTES:
                yield pa.BufferReader(block), make_options(block_size=len(block))
                block = bytearray(header)
            block += "".join(islice(lines, reader.line_num - line_index)).encode()
            line_index = reader.line_num
        yield pa.BufferReader(block), make_options(block_size=len(block))

    def _unescape_lines(self, lines: Iterator[str]) -> Iterator[str]:
        """Undo Spark's escapes, which apply to quotes and backslashes in quoted cells only."""
        quote = self.quote
        open_quote = ""
        quoted_cell_pattern = re.compile(
            rf"(?<![^{re.escape(self.separator)}]){quote}"
            rf"(?P<content>(?:[^{quote}\\]|\\[{quote}\\])*+)(?P<end>{quote}+|\\|)"
        )

        def unescape_cell(cell: re.Match[str]) -> str:
            nonlocal open_quote
            if cell["end"] not in (quote, ""):
                raise CsvSyntaxError("unescaped quote or backslash")
            open_quote = "" if cell["end"] else quote
            content = re.sub(r"\\(.)", r"\1", cell["content"])
            return quote + content.replace(quote, quote * 2) + cell["end"]

        for line in lines:
            prefix = open_quote  # Reopens a cell that continues from the previous line.
            yield quoted_cell_pattern.sub(unescape_cell, prefix + line).removeprefix(prefix)

    def _validate_lines(self) -> None:
        """Raise for undecodable bytes or an overlong line. PyArrow has one exception for all."""
        if any(len(line.encode()) > _BLOCK_BYTES for line in self.iter_lines()):
            raise FileError(
                f"cannot read {str(self.path)!r}: a row is longer than 4 MB; convert it to Parquet"
            )

    def _make_row_width_error(self, row: Any, row_offset: int) -> FileError:
        return FileError(
            f"row {row_offset + row.number} of {str(self.path)!r} has {row.actual_columns} "
            f"fields, and the header {row.expected_columns}: {row.text[:200]!r}; repair "
            "that row, or export the file again if it is truncated"
        )
