"""Detection of Delta Lake, Iceberg and Hudi tables.

Their directories also hold deleted and uncommitted rows. Only the table's log says which data
files are current, so those files must not be read or written as plain Parquet.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from polars_disc.errors import FileError

_ICEBERG_METADATA_NAME = re.compile(r"(v\d+|\d+-.+?)(\.gz)?\.metadata\.json(\.gz)?")
_POLARS_READERS = frozendict({"Delta Lake": "scan_delta", "Iceberg": "scan_iceberg"})


class _Table(NamedTuple):
    directory: Path
    format_name: str


def check_input_outside_tables(files: Iterable[Path]) -> None:
    """Raise `FileError` if any of `files` is inside a table."""
    table = _find_table(files)
    if table is None:
        return
    hint = "export its current rows to Parquet"
    if reader := _POLARS_READERS.get(table.format_name):
        hint += f", as with pl.{reader}({str(table.directory)!r}).sink_parquet(...)"
    raise FileError(
        f"cannot read the {table.format_name} table {str(table.directory)!r} as files, because "
        f"they may include deleted rows; {hint}"
    )


def check_output_outside_tables(paths: Iterable[Path]) -> None:
    """Raise `FileError` if any of `paths` is a table or is inside one."""
    if table := _find_table(paths):
        raise FileError(
            f"cannot write to the {table.format_name} table {str(table.directory)!r}, because "
            "its log would not record the change; write outside that directory"
        )


def _find_table(paths: Iterable[Path]) -> _Table | None:
    """Return a table that contains one of `paths` or the target of its symbolic link."""
    visited: set[Path] = set()
    for path in paths:
        for directory in (path, path.resolve()):
            while directory not in visited:
                visited.add(directory)
                if format_name := _detect_table_format(directory):
                    return _Table(directory, format_name)
                directory = directory.parent
    return None


def _detect_table_format(directory: Path) -> str | None:
    if not directory.is_dir():
        return None
    if (directory / "_delta_log").is_dir():
        return "Delta Lake"
    if (directory / ".hoodie").is_dir():
        return "Hudi"
    metadata_files = (directory / "metadata").glob("*.metadata.json*")
    if any(_ICEBERG_METADATA_NAME.fullmatch(file.name) for file in metadata_files):
        return "Iceberg"
    return None
