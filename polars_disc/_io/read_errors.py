"""Convert the exceptions of file readers to a `FileError` that names the file."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl
lazy import pyarrow as pa

from polars_disc._io.csv_file import CsvSyntaxError
from polars_disc._io.discovery import get_file_format
from polars_disc.errors import FileError, Message, Parameter

_IPC_MAGIC = b"ARROW1"


def get_io_error_types() -> tuple[type[BaseException], ...]:
    """Return the exceptions that reading or writing a file can raise. This imports PyArrow."""
    return (
        OSError,
        UnicodeError,
        CsvSyntaxError,
        pa.ArrowException,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    )


def summarize_error(error: BaseException) -> str:
    """Return the first line of the message. Later lines advise on the library's own arguments."""
    message = str(getattr(error, "strerror", None) or error)
    return message.strip().partition("\n")[0]


@contextmanager
def wrap_read_errors(path: Path) -> Iterator[None]:
    """Raise any I/O error in the block as a `FileError` about `path`."""
    try:
        yield
    except get_io_error_types() as error:
        raise FileError(t"cannot read {str(path)!r}: {_explain_error(error, path)}") from error


def _explain_error(error: BaseException, path: Path) -> Message:
    if isinstance(error, UnicodeError):
        if zipfile.is_zipfile(path):
            return "it is a ZIP archive, such as an Excel workbook; export or extract it as CSV"
        encoding = getattr(error, "encoding", "utf-8").removesuffix("-sig")
        return (
            t"it is not {encoding} text; pass its encoding, such as "
            t"{Parameter('encoding', 'cp1252')} or {Parameter('encoding', 'utf-16')}"
        )
    if isinstance(error, pa.ArrowInvalid) and _is_ipc_without_footer(path):
        return "it is truncated, or is an Arrow stream; write it as an IPC file"
    return f"{summarize_error(error)}; repair it, or exclude it from the input"


def _is_ipc_without_footer(path: Path) -> bool:
    if get_file_format(path) != "ipc":
        return False
    with path.open("rb") as file:
        file_size = file.seek(0, os.SEEK_END)
        file.seek(max(file_size - len(_IPC_MAGIC), 0))
        return file.read() != _IPC_MAGIC
