"""Checks on INT96, the legacy Parquet timestamp type that Spark and Hive write.

INT96 has nanosecond precision in any year. A 64-bit Arrow timestamp has either that precision or
that range, and PyArrow converts to it without reporting a loss.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

lazy import pyarrow as pa

from polars_disc._io.columnar import ColumnarFile, is_path_in_column
from polars_disc.errors import FileError

type Int96Unit = Literal["us", "ns"]


def choose_int96_unit(files: Sequence[ColumnarFile]) -> Int96Unit:
    """Return a time unit that represents every INT96 timestamp, or raise `FileError`."""
    nanosecond_column = _find_lossy_column(files, "us")
    if not nanosecond_column:
        return "us"
    if out_of_range_column := _find_lossy_column(files, "ns"):
        raise FileError(
            f"cannot preserve the INT96 timestamps: {nanosecond_column!r} has nanoseconds, and "
            f"{out_of_range_column!r} a year outside 1678 to 2261; rewrite them as microseconds"
        )
    return "ns"


def check_int96_fits_microseconds(files: Sequence[ColumnarFile]) -> None:
    """Raise `FileError` if an INT96 timestamp has nanoseconds, which only INT96 output keeps."""
    if name := _find_lossy_column(files, "us"):
        raise FileError(f"the INT96 timestamps in {name!r} have nanoseconds; write Parquet")


def get_int96_columns(file: ColumnarFile) -> list[str]:
    """Return the names of the columns that contain INT96 timestamps at any depth."""
    paths = file.schema.int96_paths
    if not paths:
        return []
    return [
        name for name in file.column_names if any(is_path_in_column(path, name) for path in paths)
    ]


def _find_lossy_column(files: Sequence[ColumnarFile], unit: Int96Unit) -> str | None:
    """Return the first column that has an INT96 timestamp which `unit` cannot represent."""
    for file in files:
        for name in get_int96_columns(file):
            if _is_lossy(file, name, unit):
                return name
    return None


def _is_lossy(file: ColumnarFile, name: str, unit: Int96Unit) -> bool:
    """Read a column in both units, and compare the results."""

    def iter_values(read_unit: Int96Unit) -> Iterator[Any]:
        for table in file.iter_tables([name], read_unit):
            for chunk in table[0].chunks:
                yield from _iter_timestamps(chunk)

    for microseconds, nanoseconds in zip(iter_values("us"), iter_values("ns"), strict=True):
        if unit == "us":
            # Out of range, PyArrow's nanoseconds wrap around exactly as this product does.
            is_changed = microseconds * 1000 != nanoseconds
        else:
            is_changed = microseconds != nanoseconds // 1000
        if is_changed.any():
            return True
    return False


def _iter_timestamps(array: Any) -> Iterator[Any]:
    """Yield the non-null timestamps at any depth of an Arrow array, as int64 NumPy arrays."""
    if pa.types.is_timestamp(array.type):
        yield array.drop_null().cast(pa.int64()).to_numpy()
    elif pa.types.is_struct(array.type):
        for child in array.flatten():
            yield from _iter_timestamps(child)
    elif array.type.num_fields:
        yield from _iter_timestamps(array.values)
