"""Parquet and Arrow IPC files, and whether Polars can read and write them without loss.

Polars is faster than PyArrow, but it converts types that it lacks, such as UUID, and drops field
metadata. The schema of each file therefore records which operations can be left to Polars.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from polars_disc._columns.selectors import select_exact_column
from polars_disc._io.discovery import FileFormat
from polars_disc._utils.arrow import from_arrow, has_offset_zone
from polars_disc._utils.polars_compat import collect_batches

ROWS_PER_TABLE = 1 << 17
ARROW_SCHEMA_KEY = b"ARROW:schema"

# Polars writes "preserved" types back unchanged, and reads the values of "readable" types
# correctly. Logical types are Parquet's. Arrow types are named as in `pa.types.is_<name>`.
_PRESERVED_LOGICAL_TYPES = {"None", "Null", "String", "Int", "Decimal", "Date", "Timestamp"}
_READABLE_LOGICAL_TYPES = {*_PRESERVED_LOGICAL_TYPES, "Time"}
_PRESERVED_ARROW_TYPES = (
    *("null", "boolean", "integer", "float32", "float64", "decimal128"),
    *("date32", "timestamp", "duration"),
    *("string", "large_string", "string_view", "binary", "large_binary", "binary_view"),
    *("list", "large_list", "struct"),
)
_READABLE_ARROW_TYPES = (
    *_PRESERVED_ARROW_TYPES,
    *("time", "float16", "fixed_size_list", "dictionary"),
)


@dataclass(frozen=True, eq=False)
class FileSchema:
    """The schema of a file. Files with equal schemas share an instance, compared by identity.

    Attributes
    ----------
    polars_schema
        Dtypes that a model receives.
    arrow_schema
        PyArrow's schema, or None if only Polars can read the file, as with 128-bit integers.
    is_polars_readable
        Whether Polars reads the values correctly.
    polars_writable_formats
        Formats to which Polars writes every column unchanged.
    int96_paths
        Dotted paths of the timestamps in the legacy INT96 form that Spark and Hive write.
    interval_paths
        Dotted paths of the columns with Parquet's INTERVAL type.
    """

    polars_schema: pl.Schema
    arrow_schema: Any = None
    is_polars_readable: bool = True
    polars_writable_formats: tuple[FileFormat, ...] = ("parquet", "ipc")
    int96_paths: tuple[str, ...] = ()
    interval_paths: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class ColumnarFile:
    """A Parquet or IPC file with its schema and key-value metadata. See `open_columnar_file`."""

    path: Path
    format: FileFormat
    schema: FileSchema
    metadata: dict[bytes, bytes]

    @property
    def column_names(self) -> list[str]:
        """Names of the columns, in file order."""
        return self.schema.polars_schema.names()

    def iter_batches(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Yield the columns `names` in the dtypes that a model receives."""
        if self.schema.is_polars_readable:
            frame = scan_files([self.path], self.format).select(map(select_exact_column, names))
            return collect_batches(frame, maintain_order=True)
        return (from_arrow(table, ordered=False) for table in self.iter_tables(names))

    def iter_tables(self, names: Sequence[str], int96_unit: str = "us") -> Iterator[Any]:
        """Yield the columns `names` as PyArrow tables of at most `ROWS_PER_TABLE` rows."""
        if self.format == "ipc":
            return self._iter_ipc_tables(names)
        return self._iter_parquet_tables(names, int96_unit)

    def iter_dictionaries(self, name: str) -> Iterator[Any]:
        """Yield the dictionary of each chunk of a dictionary-encoded column."""
        for table in self.iter_tables([name]):
            for chunk in table[0].chunks:
                yield chunk.dictionary

    def _iter_ipc_tables(self, names: Sequence[str]) -> Iterator[Any]:
        with pa.memory_map(str(self.path)) as source:
            reader = pa.ipc.open_file(source)
            for batch_index in range(reader.num_record_batches):
                table = pa.table(reader.get_batch(batch_index)).select(names)
                for start in range(0, len(table), ROWS_PER_TABLE):
                    yield table.slice(start, ROWS_PER_TABLE)

    def _iter_parquet_tables(self, names: Sequence[str], int96_unit: str) -> Iterator[Any]:
        # PyArrow would also take a name with a dot as a path into a struct, so read all columns.
        projection = None if any("." in name for name in names) else names
        with pq.ParquetFile(self.path, coerce_int96_timestamp_unit=int96_unit) as file:
            for row_group_index in range(file.num_row_groups):
                for batch in file.iter_batches(ROWS_PER_TABLE, [row_group_index], projection):
                    yield pa.table(batch).select(names)


class _LeafColumn(NamedTuple):
    """A primitive column of a Parquet schema. INT96 counts as a logical type."""

    path: str
    logical_type: str


class _Footer(NamedTuple):
    arrow_schema: Any
    metadata: dict[bytes, bytes]
    leaf_columns: tuple[_LeafColumn, ...] = ()
    is_written_by_polars: bool = False


def scan_files(
    paths: Sequence[Path], file_format: FileFormat, path_column: str | None = None
) -> pl.LazyFrame:
    """Scan files of one schema with Polars, and add each row's path as `path_column`."""
    scan = pl.scan_parquet if file_format == "parquet" else pl.scan_ipc
    return scan(list(paths), glob=False, hive_partitioning=False, include_file_paths=path_column)


def open_columnar_file(
    file_format: FileFormat, schema_cache: dict[object, FileSchema], path: Path
) -> ColumnarFile:
    """Read the footer of a file. Files with equal schemas share an entry of `schema_cache`."""
    try:
        footer = _read_footer(path, file_format)
    except pa.ArrowNotImplementedError:  # The file has a type that only Polars supports.
        polars_schema = scan_files([path], file_format).collect_schema()
        schema = schema_cache.setdefault(str(polars_schema), FileSchema(polars_schema))
        text_metadata = pl.read_parquet_metadata(path) if file_format == "parquet" else {}
        metadata = {key.encode(): value.encode() for key, value in text_metadata.items()}
    else:
        serialized_schema = footer.arrow_schema.serialize().to_pybytes()
        cache_key = (serialized_schema, footer.leaf_columns, footer.is_written_by_polars)
        if cache_key not in schema_cache:
            schema_cache[cache_key] = _build_file_schema(path, file_format, footer)
        schema = schema_cache[cache_key]
        metadata = footer.metadata
    metadata = {key: value for key, value in metadata.items() if key != ARROW_SCHEMA_KEY}
    return ColumnarFile(path, file_format, schema, metadata)


def unify_readers(files: list[ColumnarFile]) -> list[ColumnarFile]:
    """Read all files with PyArrow if one requires it, so that their dtypes agree."""
    schemas = get_unique_schemas(files)
    if all(schema.is_polars_readable for schema in schemas):
        return files
    replacements = {
        schema: _build_pyarrow_only_schema(schema.arrow_schema)
        for schema in schemas
        if schema.is_polars_readable and schema.arrow_schema is not None
    }
    return [replace(file, schema=replacements.get(file.schema, file.schema)) for file in files]


def get_unique_schemas(files: Sequence[ColumnarFile]) -> list[FileSchema]:
    """Return the schemas of `files` in order of first occurrence."""
    return list(dict.fromkeys(file.schema for file in files))


def iter_nested_fields(fields: Any) -> Iterator[Any]:
    """Yield each Arrow field of `fields`, followed by all fields that are nested in it."""
    for field in fields:
        yield field
        yield from iter_nested_fields(map(field.type.field, range(field.type.num_fields)))


def is_path_in_column(path: str, column_name: str) -> bool:
    """Return whether a dotted Parquet path is the column `column_name` or is nested in it."""
    return f"{path}.".startswith(f"{column_name}.")


def _read_footer(path: Path, file_format: FileFormat) -> _Footer:
    if file_format == "ipc":
        with pa.memory_map(str(path)) as source:
            arrow_schema = pa.ipc.open_file(source).schema
        return _Footer(arrow_schema.remove_metadata(), arrow_schema.metadata or {})
    with pq.ParquetFile(path, coerce_int96_timestamp_unit="us") as file:
        return _Footer(
            arrow_schema=file.schema_arrow.remove_metadata(),
            metadata=file.metadata.metadata or {},
            leaf_columns=tuple(map(_describe_leaf_column, file.schema)),
            is_written_by_polars=(file.metadata.created_by or "").startswith("Polars"),
        )


def _describe_leaf_column(column: Any) -> _LeafColumn:
    if column.physical_type == "INT96":
        return _LeafColumn(column.path, "INT96")
    # The parameters in "Decimal(precision=9, scale=2)" are dropped.
    return _LeafColumn(column.path, str(column.logical_type).partition("(")[0])


def _build_file_schema(path: Path, file_format: FileFormat, footer: _Footer) -> FileSchema:
    arrow_schema = footer.arrow_schema
    names = arrow_schema.names
    if len(set(names)) < len(names):
        duplicate_name = next(name for name in names if names.count(name) > 1)
        raise pl.exceptions.DuplicateError(f"it names two columns {duplicate_name!r}")

    polars_schema = _try_read_polars_schema(path, file_format, footer)
    if polars_schema is not None:
        empty_frame = pl.DataFrame(schema=polars_schema)
        round_trip_schema = empty_frame.to_arrow(compat_level=pl.CompatLevel.newest()).schema
        if _get_temporal_types(round_trip_schema) == _get_temporal_types(arrow_schema):
            formats = _find_polars_writable_formats(file_format, footer, round_trip_schema)
            return FileSchema(polars_schema, arrow_schema, polars_writable_formats=formats)

    def get_paths(logical_type: str) -> tuple[str, ...]:
        return tuple(leaf.path for leaf in footer.leaf_columns if leaf.logical_type == logical_type)

    return replace(
        _build_pyarrow_only_schema(arrow_schema),
        int96_paths=get_paths("INT96"),
        interval_paths=get_paths("Interval"),
    )


def _build_pyarrow_only_schema(arrow_schema: Any) -> FileSchema:
    empty_frame = from_arrow(pa.Table.from_batches([], arrow_schema), ordered=False)
    return FileSchema(
        empty_frame.schema, arrow_schema, is_polars_readable=False, polars_writable_formats=()
    )


def _try_read_polars_schema(
    path: Path, file_format: FileFormat, footer: _Footer
) -> pl.Schema | None:
    """Return the schema that Polars reads, or None if the file has a type that it cannot read."""
    if not footer.is_written_by_polars:
        if any(leaf.logical_type not in _READABLE_LOGICAL_TYPES for leaf in footer.leaf_columns):
            return None
        fields = iter_nested_fields(footer.arrow_schema)
        if not all(_has_builtin_type(field, _READABLE_ARROW_TYPES) for field in fields):
            return None
    try:
        return scan_files([path], file_format).collect_schema()
    except pl.exceptions.ComputeError:  # For example VARIANT, which PyArrow does not report.
        return None


def _find_polars_writable_formats(
    file_format: FileFormat, footer: _Footer, round_trip_schema: Any
) -> tuple[FileFormat, ...]:
    """Return the lossless output formats. `round_trip_schema` is the one that Polars writes."""
    if file_format == "ipc" and round_trip_schema.equals(footer.arrow_schema, check_metadata=True):
        return ("parquet", "ipc")
    if not footer.is_written_by_polars and not _has_only_preserved_types(footer):
        return ()
    # IPC input must keep its exact Arrow types in IPC output, which the first test ruled out.
    return ("parquet",) if file_format == "ipc" else ("parquet", "ipc")


def _has_only_preserved_types(footer: _Footer) -> bool:
    if any(leaf.logical_type not in _PRESERVED_LOGICAL_TYPES for leaf in footer.leaf_columns):
        return False
    return all(
        _has_builtin_type(field, _PRESERVED_ARROW_TYPES) and field.nullable and not field.metadata
        for field in iter_nested_fields(footer.arrow_schema)
    )


def _has_builtin_type(field: Any, type_names: Sequence[str]) -> bool:
    """Return whether `field` has one of `type_names`, in a variant that Polars has too."""
    arrow_type = field.type
    if pa.types.is_dictionary(arrow_type) and "string" not in str(arrow_type.value_type):
        return False
    if b"ARROW:extension:name" in (field.metadata or {}) or has_offset_zone(arrow_type):
        return False
    return any(getattr(pa.types, f"is_{name}")(arrow_type) for name in type_names)


def _get_temporal_types(arrow_schema: Any) -> list[Any]:
    """Return the date, timestamp and duration types, whose units Polars may change."""
    return [
        field.type
        for field in iter_nested_fields(arrow_schema)
        if _has_builtin_type(field, ("date", "timestamp", "duration"))
    ]
