"""The accepted frame types, and the conversion of PyArrow tables to Polars."""

import json
import re
import sys
from contextlib import suppress
from typing import Any, Protocol, Self, TypeVar

import polars as pl
lazy import pyarrow as pa

from polars_disc.errors import OptionError

_SUPPORTED_ARROW_TYPES = (
    "null",
    "boolean",
    "integer",
    "floating",
    "date",
    "time",
    "timestamp",
    "duration",
    "string",
    "large_string",
    "string_view",
)
"""The suffixes of the `pyarrow.types.is_*` predicates for types that need no cast."""
_MAX_DECIMAL_PRECISION = 38


class ArrowTable(Protocol):
    """The members of `pyarrow.Table` that this package uses. PyArrow has no type annotations."""

    @property
    def column_names(self) -> list[str]: ...
    @property
    def schema(self) -> Any: ...
    def replace_schema_metadata(self, metadata: Any, /) -> Self: ...
    def append_column(self, field: Any, column: Any, /) -> Self: ...
    def drop_columns(self, columns: list[str], /) -> Self: ...


type Frame = pl.DataFrame | pl.LazyFrame | ArrowTable
# A TypeVar, because type parameter syntax would repeat the constraints in every signature.
FrameT = TypeVar("FrameT", pl.DataFrame, pl.LazyFrame, ArrowTable)


def as_polars(frame: Frame) -> pl.DataFrame | pl.LazyFrame:
    """Return a Polars frame unchanged, or convert a PyArrow table to a DataFrame."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame
    # A Table cannot exist unless PyArrow is loaded, so this avoids triggering the lazy import.
    if "pyarrow" in sys.modules and isinstance(frame, pa.Table):
        return from_arrow(frame)
    raise OptionError(
        "expected a Polars DataFrame or LazyFrame, or a pyarrow Table, not "
        f"{type(frame).__module__}.{type(frame).__name__}; convert it with pl.DataFrame(...)"
    )


def is_pandas_index_column(name: str) -> bool:
    """Return whether `name` is the column name under which pandas stores an unnamed index."""
    return bool(re.fullmatch(r"__index_level_\d+__", name))


def from_arrow(table: Any, *, ordered: bool = True) -> pl.DataFrame:
    """Convert a PyArrow table to the DataFrame that a model reads.

    If `ordered` is true, an ordered dictionary of strings becomes an Enum. A column whose type
    no model can use is replaced by nulls, because Polars may not support that type.
    """
    columns = [
        _cast_to_supported_type(field, column)
        for field, column in zip(table.schema, table.columns, strict=True)
    ]
    frame = pl.DataFrame(pa.table(columns, names=table.column_names))
    if not ordered:
        return frame
    for column_index, field in enumerate(table.schema):
        if not (pa.types.is_dictionary(field.type) and field.type.ordered):
            continue
        values = frame.to_series(column_index)
        if values.dtype == pl.String:
            dictionaries = [chunk.dictionary for chunk in table.column(column_index).chunks]
            enum_dtype = build_enum_from_dictionaries(dictionaries)
            frame.replace_column(column_index, values.cast(enum_dtype))
    return frame


def normalize_pandas_metadata(metadata_json: bytes) -> bytes:
    """Remove a non-string column index from a table's pandas metadata.

    If the columns were labeled by numbers or tuples, `to_pandas` would fail to parse the names of
    the added columns.
    """
    with suppress(ValueError, LookupError, TypeError):
        metadata = json.loads(metadata_json)
        label_types = [level["numpy_type"] for level in metadata["column_indexes"]]
        if label_types not in ([], ["object"], ["str"], ["string"]):
            return json.dumps(metadata | {"column_indexes": []}).encode()
    return metadata_json


def build_enum_from_dictionaries(dictionaries: list[Any]) -> pl.Enum:
    """Build an Enum of the non-null values of Arrow dictionaries, in order of first appearance."""
    dictionary_values = dict.fromkeys(
        value for dictionary in dictionaries for value in dictionary.to_pylist()
    )
    return pl.Enum([value for value in dictionary_values if value is not None])


def has_offset_zone(arrow_type: Any) -> bool:
    """Return whether the time zone is an offset such as +05:30. Polars needs a named zone."""
    time_zone = getattr(arrow_type, "tz", None) or ""
    return time_zone.startswith(("+", "-"))


def _cast_to_supported_type(field: Any, column: Any) -> Any:
    """Return `column` in a type that Polars reads, or nulls if no model can use its type."""
    arrow_type = field.type
    if pa.types.is_dictionary(arrow_type):
        arrow_type = arrow_type.value_type
        if pa.types.is_string_view(arrow_type):
            arrow_type = pa.large_string()
        chunks = [chunk.dictionary.cast(arrow_type).take(chunk.indices) for chunk in column.chunks]
        column = pa.chunked_array(chunks, arrow_type)

    is_extension_type = b"ARROW:extension:name" in (field.metadata or {})
    if not is_extension_type:
        if (
            pa.types.is_decimal(arrow_type)
            and 0 <= arrow_type.scale <= arrow_type.precision <= _MAX_DECIMAL_PRECISION
        ):
            return column.cast(pa.decimal128(arrow_type.precision, arrow_type.scale))
        if has_offset_zone(arrow_type):
            return column.cast(pa.timestamp(arrow_type.unit, "UTC"))
        if any(getattr(pa.types, f"is_{name}")(arrow_type) for name in _SUPPORTED_ARROW_TYPES):
            return column
    # The field name makes an error about this column's dtype show the original Arrow type.
    return pa.nulls(len(column), pa.struct({str(arrow_type): pa.null()}))
