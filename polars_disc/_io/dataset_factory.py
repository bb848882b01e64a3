"""Inspect input files, and combine them into a `Dataset` with one schema."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from polars_disc._columns.selectors import select_exact_column
from polars_disc._counting.partitioned_frame import run_tasks
from polars_disc._io.columnar import ColumnarFile, FileSchema, open_columnar_file, unify_readers
from polars_disc._io.columns import ColumnRequirements, FileColumn
from polars_disc._io.csv_dialect import open_csv_file
from polars_disc._io.csv_file import CsvFile
from polars_disc._io.csv_format import CsvFormat
from polars_disc._io.csv_types import infer_csv_columns
from polars_disc._io.dataset import DataFile, Dataset
from polars_disc._io.discovery import InputFiles
from polars_disc._io.hive import cast_hive_key, read_hive_keys
from polars_disc._io.read_errors import wrap_read_errors
from polars_disc._utils.arrow import build_enum_from_dictionaries
from polars_disc._utils.names import make_unique_name
from polars_disc.errors import FileError


class _OpenedFiles(NamedTuple):
    files: Sequence[DataFile]
    stored_schema: dict[str, pl.DataType]
    columns: list[FileColumn]
    csv_format: CsvFormat
    has_empty_rows: bool = False


def open_dataset(
    input_files: InputFiles,
    csv_format: CsvFormat,
    requirements: ColumnRequirements,
    executor: Executor | None = None,
) -> Dataset:
    """Determine the columns of the files, from their footers or from every row of a CSV file."""
    if input_files.format == "csv":
        opened = _open_csv_files(input_files.paths, csv_format, requirements, executor)
    else:
        opened = _open_columnar_files(input_files, csv_format, requirements)
    hive_keys = read_hive_keys(input_files, requirements)
    column_names = {column.name for column in opened.columns}
    return Dataset(
        files=opened.files,
        stored_schema=opened.stored_schema,
        columns=opened.columns,
        hive_keys=[
            cast_hive_key(key, requirements) for key in hive_keys if key.name not in column_names
        ],
        hive_key_names=[key.name for key in hive_keys],
        path_column=make_unique_name("__path", opened.stored_schema),
        csv_format=opened.csv_format,
        has_empty_rows=opened.has_empty_rows,
    )


def _open_csv_files(
    paths: Sequence[Path],
    csv_format: CsvFormat,
    requirements: ColumnRequirements,
    executor: Executor | None,
) -> _OpenedFiles:
    open_task = partial(_run_file_task, partial(open_csv_file, csv_format))
    files = list(run_tasks(executor, open_task, paths))
    stored_schema = _unify_schemas(
        {file.path: dict.fromkeys(file.column_names, pl.String()) for file in files}
    )

    def map_files(task: Callable[[CsvFile], pl.DataFrame]) -> Iterator[pl.DataFrame]:
        return run_tasks(executor, partial(_run_file_task, task), files)

    inferred = infer_csv_columns(files, csv_format, requirements, map_files)
    return _OpenedFiles(
        files, stored_schema, inferred.columns, inferred.csv_format, inferred.has_empty_rows
    )


def _open_columnar_files(
    input_files: InputFiles, csv_format: CsvFormat, requirements: ColumnRequirements
) -> _OpenedFiles:
    schema_cache: dict[object, FileSchema] = {}
    open_file = partial(open_columnar_file, input_files.format, schema_cache)
    files = unify_readers([_run_file_task(open_file, path) for path in input_files.paths])

    first_paths: dict[FileSchema, Path] = {}
    for file in files:
        first_paths.setdefault(file.schema, file.path)
    stored_schema = _unify_schemas(
        {path: schema.polars_schema for schema, path in first_paths.items()}
    )
    for name, trained_dtype in requirements.trained_dtypes.items():
        if stored_schema.get(name) == pl.Null:
            stored_schema[name] = trained_dtype

    columns = []
    for name in stored_schema:
        read_expr = select_exact_column(name)
        if name == requirements.target and _is_ordered_string_dictionary(files[0].schema, name):
            # The dictionary defines the order of the classes, which Polars would discard.
            read_expr = read_expr.cast(pl.String).cast(_build_class_enum(files, name))
        columns.append(
            FileColumn(stored_name=name, header_name=name, name=name, read_expr=read_expr)
        )
    return _OpenedFiles(files, stored_schema, columns, csv_format)


def _is_ordered_string_dictionary(schema: FileSchema, name: str) -> bool:
    if schema.arrow_schema is None:
        return False
    is_ordered = getattr(schema.arrow_schema.field(name).type, "ordered", False)
    return is_ordered and schema.polars_schema[name] in (pl.String, pl.Categorical)


def _build_class_enum(files: Sequence[ColumnarFile], name: str) -> pl.DataType:
    dictionaries: list[Any] = []
    for file in files:
        if file.schema.polars_schema[name] != pl.Null:
            dictionaries.extend(file.iter_dictionaries(name))
    return build_enum_from_dictionaries(dictionaries)


def _run_file_task[File: (Path, CsvFile), Result](
    task: Callable[[File], Result], file: File
) -> Result:
    with wrap_read_errors(file.path if isinstance(file, CsvFile) else file):
        return task(file)


def _unify_schemas(schemas: Mapping[Path, Mapping[str, pl.DataType]]) -> dict[str, pl.DataType]:
    """Return the common schema of all files. The Null dtype is compatible with any dtype."""
    first_path = next(iter(schemas))
    unified = dict(schemas[first_path])
    defining_paths = dict.fromkeys(unified, first_path)
    for path, schema in schemas.items():
        for name in {**unified, **schema}:
            dtype = schema.get(name)
            expected_dtype = unified.get(name)
            if dtype is not None and expected_dtype == pl.Null:
                unified[name] = dtype
                defining_paths[name] = path
            elif expected_dtype is None or dtype not in (expected_dtype, pl.Null):
                defining_path = defining_paths.get(name, first_path)
                raise FileError(
                    f"the schema of {str(path)!r} differs: {name!r} is {dtype or 'absent'} there, "
                    f"but {expected_dtype or 'absent'} in {str(defining_path)!r}; rewrite it, "
                    "or exclude it from the input"
                )
    return unified
