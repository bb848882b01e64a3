"""Write a dataset and the columns of a model to one file.

Polars writes the output if it can preserve every column type. Otherwise PyArrow does.
"""

import base64
import csv
import io
from collections.abc import Sequence
from pathlib import Path

import polars as pl
lazy import pyarrow as pa

from polars_disc._columns.selectors import select_exact_column
from polars_disc._io.arrow_writer import build_arrow_schema, write_with_pyarrow
from polars_disc._io.columnar import ARROW_SCHEMA_KEY, ColumnarFile
from polars_disc._io.columns import FileColumn, make_unused_prefix
from polars_disc._io.csv_file import CsvFile
from polars_disc._io.dataset import Dataset
from polars_disc._io.discovery import FileFormat, get_compression
from polars_disc._io.int96 import check_int96_fits_microseconds
from polars_disc._io.output_metadata import build_output_metadata
from polars_disc._io.output_plan import OutputPlan
from polars_disc._utils.polars_compat import collect_batches
from polars_disc.errors import FileError, OptionError


def write_file(
    dataset: Dataset, plan: OutputPlan, output_format: FileFormat, path: Path, final_name: str
) -> None:
    """Write to the temporary file `path`. The suffixes of `final_name` select the CSV variant."""
    files = dataset.columnar_files
    kept_columns = _select_kept_columns(dataset, plan)
    kept_names = [column.stored_name for column in kept_columns]
    metadata = build_output_metadata(dataset, plan, kept_names, output_format)
    if output_format != "csv" and not _is_polars_writable(files, output_format, metadata):
        write_with_pyarrow(dataset, plan, kept_names, metadata, output_format, path)
        return

    check_int96_fits_microseconds(files)
    frame, header = _build_output_frame(dataset, plan, kept_columns, output_format)
    if output_format == "csv":
        _write_csv(dataset, frame, header, path, final_name)
        return
    if len(set(header)) < len(header):
        raise FileError(
            f"{str(dataset.files[0].path)!r} has several columns without a name, which only CSV "
            "can hold; name or remove them, or write CSV"
        )
    frame = frame.select(pl.nth(index).alias(name) for index, name in enumerate(header))
    if output_format == "ipc":
        frame.sink_ipc(path)
        return
    text_metadata = {key.decode(): value.decode() for key, value in metadata.items()}
    if files and all(file.schema.arrow_schema is not None for file in files):
        # Polars would describe the same bytes by its own types, such as large_string for string.
        arrow_schema = build_arrow_schema(dataset, plan, kept_names, metadata)
        encoded_schema = base64.b64encode(arrow_schema.serialize())
        text_metadata[ARROW_SCHEMA_KEY.decode()] = encoded_schema.decode()
    frame.sink_parquet(path, metadata=text_metadata or None)


def _select_kept_columns(dataset: Dataset, plan: OutputPlan) -> list[FileColumn]:
    """Return the columns that `plan` does not drop, in the order of the first file."""
    columns_by_name = {column.stored_name: column for column in dataset.columns}
    columns = (columns_by_name[name] for name in dataset.files[0].column_names)
    return [column for column in columns if column.name not in plan.dropped_names]


def _is_polars_writable(
    files: Sequence[ColumnarFile], output_format: FileFormat, metadata: dict[bytes, bytes]
) -> bool:
    if any(file.schema.arrow_schema is None for file in files):
        return True  # PyArrow cannot read the input.
    if any(output_format not in file.schema.polars_writable_formats for file in files):
        return False
    # Polars writes no metadata to IPC, and only UTF-8 metadata to Parquet.
    if output_format == "ipc":
        return not metadata
    return all(_is_utf8(key) and _is_utf8(value) for key, value in metadata.items())


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


def _build_output_frame(
    dataset: Dataset,
    plan: OutputPlan,
    kept_columns: Sequence[FileColumn],
    output_format: FileFormat,
) -> tuple[pl.LazyFrame, list[str]]:
    """Return the output columns under temporary names, and their final names.

    A CSV column is parsed for the model, but may be written as its original text. The columns to
    write therefore pass through the transformation beside the model's inputs, under other names.
    """
    passthrough_exprs = []
    header = []
    for column in kept_columns:
        if column.write_expr is None or output_format == "csv":
            passthrough_exprs.append(select_exact_column(column.stored_name))
        else:
            passthrough_exprs.append(column.write_expr)
        header.append(column.header_name)
    for key in plan.get_output_hive_keys(dataset):
        passthrough_exprs.append(dataset.build_hive_key_expr(key))
        header.append(key.name)

    prefix = make_unused_prefix("__passthrough_", [*plan.input_schema, *plan.added_schema])
    passthrough = {f"{prefix}{index}": expr for index, expr in enumerate(passthrough_exprs)}
    model_inputs = [
        column.read_expr.alias(column.name)
        for column in dataset.columns
        if column.name in plan.input_schema
    ]
    model_inputs.extend(
        dataset.build_hive_key_expr(key)
        for key in dataset.hive_keys
        if key.name in plan.input_schema
    )
    transformed = plan.transform(dataset.scan_stored().select(*model_inputs, **passthrough))
    frame = transformed.select(map(select_exact_column, [*passthrough, *plan.added_schema]))
    return frame, [*header, *plan.added_schema]


def _write_csv(
    dataset: Dataset, frame: pl.LazyFrame, header: list[str], path: Path, final_name: str
) -> None:
    for name, dtype in zip(header, frame.collect_schema().dtypes(), strict=True):
        if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
            raise OptionError(f"a CSV file cannot hold {name!r}, which is {dtype}; write Parquet")
    separator = _choose_separator(dataset, final_name)
    # Polars cannot write the header, because it may have several empty names.
    header_line = io.StringIO()
    csv.writer(header_line, delimiter=separator).writerow(header)
    with pa.output_stream(path, get_compression(final_name)) as stream:
        stream.write(header_line.getvalue().removesuffix("\r\n").encode() + b"\n")
        for batch in collect_batches(frame, maintain_order=True):
            buffer = io.BytesIO()
            batch.write_csv(
                buffer,
                include_header=False,
                separator=separator,
                decimal_comma=dataset.csv_format.has_decimal_comma,
            )
            stream.write(buffer.getbuffer())


def _choose_separator(dataset: Dataset, final_name: str) -> str:
    if ".tsv" in final_name.lower():
        return "\t"
    first_file = dataset.files[0]
    return first_file.separator if isinstance(first_file, CsvFile) else ","
