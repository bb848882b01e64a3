"""Write files with PyArrow, for column types that Polars would change.

The input columns pass from PyArrow's reader to its writer. Polars computes only the new columns.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl
lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy import pyarrow.parquet as pq

from polars_disc._io.columnar import (
    ROWS_PER_TABLE,
    ColumnarFile,
    get_unique_schemas,
    is_path_in_column,
    iter_nested_fields,
)
from polars_disc._io.dataset import Dataset
from polars_disc._io.discovery import FileFormat
from polars_disc._io.int96 import (
    Int96Unit,
    check_int96_fits_microseconds,
    choose_int96_unit,
    get_int96_columns,
)
from polars_disc._io.output_plan import OutputPlan
from polars_disc._io.parquet_footer import copy_logical_types
from polars_disc._utils.arrow import from_arrow
from polars_disc.errors import FileError

_MAX_BUFFERED_TABLES = 256


def build_arrow_schema(
    dataset: Dataset, plan: OutputPlan, kept_names: Sequence[str], metadata: dict[bytes, bytes]
) -> Any:
    """Return the output schema: the input fields `kept_names`, the hive keys, the new columns."""
    file_schemas = get_unique_schemas(dataset.columnar_files)
    fields = []
    for name in kept_names:
        input_fields = [schema.arrow_schema.field(name) for schema in file_schemas]
        # A file in which the column has only nulls may store it with the null type.
        typed_fields = (field for field in input_fields if field.type != pa.null())
        field = next(typed_fields, input_fields[0])
        dtype = dataset.stored_schema[name]
        if field.type == pa.null() and dtype != pl.Null:
            field = pl.DataFrame(schema={name: dtype}).to_arrow().schema[0]
        is_nullable = any(input_field.nullable for input_field in input_fields)
        fields.append(field.with_nullable(is_nullable))
    fields.extend(pl.DataFrame(schema=plan.get_appended_dtypes(dataset)).to_arrow().schema)
    return pa.schema(fields, metadata or None)


def write_with_pyarrow(
    dataset: Dataset,
    plan: OutputPlan,
    kept_names: Sequence[str],
    metadata: dict[bytes, bytes],
    output_format: FileFormat,
    path: Path,
) -> None:
    """Write the input columns `kept_names` and the new columns to a Parquet or IPC file."""
    files = dataset.columnar_files
    schema = build_arrow_schema(dataset, plan, kept_names, metadata)
    _check_output_types(files, map(schema.field, kept_names), output_format)

    writes_int96 = output_format == "parquet" and any(file.schema.int96_paths for file in files)
    int96_unit: Int96Unit = "us"
    if writes_int96:
        int96_unit = choose_int96_unit(files)
    else:
        check_int96_fits_microseconds(files)
    if int96_unit == "ns":
        schema = _set_int96_fields_to_nanoseconds(schema, files[0])

    if output_format == "ipc":
        writer = pa.ipc.new_file(path, schema)
    else:
        writer = pq.ParquetWriter(
            path, schema, compression="zstd", use_deprecated_int96_timestamps=writes_int96
        )
    with writer:
        _write_buffered(writer, _iter_output_tables(dataset, plan, kept_names, schema, int96_unit))

    if output_format == files[0].format == "parquet":
        source = next((file for file in files if file.schema.interval_paths), files[0])
        source_schema = source.schema.arrow_schema
        typed_names = [name for name in kept_names if source_schema.field(name).type != pa.null()]
        copy_logical_types(source.path, path, typed_names)


def _set_int96_fields_to_nanoseconds(schema: Any, file: ColumnarFile) -> Any:
    """Return `schema` with the INT96 columns of `file` in nanoseconds, PyArrow's default."""
    nanosecond_schema = pq.read_schema(file.path)
    int96_names = get_int96_columns(file)
    fields = [
        nanosecond_schema.field(field.name) if field.name in int96_names else field
        for field in schema
    ]
    return pa.schema(fields, schema.metadata)


def _write_buffered(writer: Any, tables: Iterable[Any]) -> None:
    """Write small tables together, because each write creates a row group."""
    buffered_tables = []
    row_count = 0
    for table in tables:
        buffered_tables.append(table)
        row_count += len(table)
        if row_count >= ROWS_PER_TABLE:
            writer.write_table(pa.concat_tables(buffered_tables))
            buffered_tables = []
            row_count = 0
        elif len(buffered_tables) == _MAX_BUFFERED_TABLES:
            buffered_tables = [pa.concat_tables(buffered_tables).combine_chunks()]
    if buffered_tables:
        writer.write_table(pa.concat_tables(buffered_tables))


def _iter_output_tables(
    dataset: Dataset,
    plan: OutputPlan,
    kept_names: Sequence[str],
    schema: Any,
    int96_unit: Int96Unit,
) -> Iterator[Any]:
    files = dataset.columnar_files
    appended_names = schema.names[len(kept_names) :]
    model_input_names = [name for name in plan.input_schema if name in dataset.stored_schema]
    # An IPC file has one dictionary per column, and a Parquet reader may keep only the first.
    dictionaries = {
        name: _unify_dictionaries(files, name)
        for name in kept_names
        if pa.types.is_dictionary(schema.field(name).type)
    }
    for file_index, file in enumerate(files):
        for table in file.iter_tables(list(dataset.stored_schema), int96_unit):
            kept_columns = [
                _cast_column(table[name], schema.field(name).type, dictionaries.get(name))
                for name in kept_names
            ]
            model_inputs = from_arrow(table.select(model_input_names), ordered=False)
            hive_keys = [key.new_from_index(file_index, len(table)) for key in dataset.hive_keys]
            transformed = plan.transform(pl.DataFrame([*model_inputs, *hive_keys]))
            appended = pl.DataFrame([transformed.get_column(name) for name in appended_names])
            yield pa.table(kept_columns + appended.to_arrow().columns, schema=schema)


def _unify_dictionaries(files: Sequence[ColumnarFile], name: str) -> Any:
    """Return the dictionary values of a column in all files, in order of first occurrence."""
    unified = None
    for file in files:
        if file.schema.arrow_schema.field(name).type == pa.null():
            continue
        for dictionary in file.iter_dictionaries(name):
            if unified is None:
                unified = dictionary
            elif not dictionary.equals(unified):
                unified = pa.concat_arrays([unified, dictionary.cast(unified.type)]).unique()
    return unified


def _cast_column(column: Any, arrow_type: Any, dictionary: Any) -> Any:
    """Cast a chunked array to `arrow_type`, and encode it with `dictionary` unless that is None."""
    if column.type == pa.null():
        column = pa.chunked_array([pa.nulls(len(column), arrow_type)])
    if dictionary is None or all(chunk.dictionary.equals(dictionary) for chunk in column.chunks):
        return column if column.type == arrow_type else column.cast(arrow_type)
    index_chunks = []
    for chunk in column.chunks:
        index_mapping = pc.index_in(chunk.dictionary.cast(dictionary.type), dictionary)
        index_chunks.append(index_mapping.take(chunk.indices))
    indices = pa.concat_arrays(index_chunks).cast(arrow_type.index_type)
    return pa.DictionaryArray.from_arrays(indices, dictionary, ordered=arrow_type.ordered)


def _check_output_types(
    files: Sequence[ColumnarFile], fields: Iterable[Any], output_format: FileFormat
) -> None:
    """Raise `FileError` for the first of `fields` that `output_format` cannot store."""
    schemas = get_unique_schemas(files)
    int96_paths = [path for schema in schemas for path in schema.int96_paths]
    interval_paths = [path for schema in schemas for path in schema.interval_paths]
    for field in fields:
        problem = None
        if output_format == "ipc":
            if any(is_path_in_column(path, field.name) for path in interval_paths):
                problem = "IPC cannot hold Parquet's INTERVAL; write Parquet"
        elif files[0].format == "ipc":
            if not _is_parquet_writable(field):
                problem = f"Parquet cannot hold {field.type}; write Arrow IPC"
        elif int96_paths and _is_non_int96_timestamp(field, int96_paths):
            # PyArrow writes either all timestamps as INT96, or none.
            problem = (
                f"it would become INT96, like {int96_paths[0]!r}; rewrite the timestamps with "
                "one type, or write Arrow IPC"
            )
        if problem:
            raise FileError(f"cannot preserve the column {field.name!r}: {problem}")


def _is_parquet_writable(field: Any) -> bool:
    try:
        pq.ParquetWriter(pa.BufferOutputStream(), pa.schema([field])).close()
    except pa.ArrowException:
        return False
    return True


def _is_non_int96_timestamp(field: Any, int96_paths: Sequence[str]) -> bool:
    if any(is_path_in_column(path, field.name) for path in int96_paths):
        return False
    return any(pa.types.is_timestamp(nested.type) for nested in iter_nested_fields([field]))
