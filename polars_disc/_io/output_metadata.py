"""The key-value metadata of a Parquet or IPC output."""

from collections.abc import Sequence
from typing import NamedTuple

from polars_disc._io.columnar import ColumnarFile
from polars_disc._io.dataset import Dataset
from polars_disc._io.discovery import FileFormat
from polars_disc._io.output_plan import OutputPlan
from polars_disc._io.spark_schema import (
    SPARK_SCHEMA_KEY,
    are_spark_schemas_equivalent,
    extend_spark_schema,
)
from polars_disc._utils.arrow import normalize_pandas_metadata
from polars_disc.errors import FileError

_AVRO_SCHEMA_KEYS = (b"parquet.avro.schema", b"avro.schema")
"""Avro readers use these in place of the file's schema, so they would hide the new columns."""


class MergedMetadata(NamedTuple):
    """The entries on which several files agree, and the keys of the other entries."""

    entries: dict[bytes, bytes]
    conflicting_keys: list[str]


def merge_metadata(files: Sequence[ColumnarFile]) -> MergedMetadata:
    """Merge the metadata of files that are written to one output."""
    entries = {}
    conflicting_keys = []
    for key in dict.fromkeys(key for file in files for key in file.metadata):
        if key in _AVRO_SCHEMA_KEYS:
            continue
        unique_values = dict.fromkeys(file.metadata.get(key) for file in files)
        first_value = next(filter(None, unique_values), b"")
        if key == b"pandas":
            # The values differ in the length of the index, which pandas validates on reading.
            entries[key] = normalize_pandas_metadata(first_value)
        elif len(unique_values) == 1 or (
            key == SPARK_SCHEMA_KEY and are_spark_schemas_equivalent(unique_values)
        ):
            entries[key] = first_value
        elif key == b"geo":
            raise FileError(
                "the files differ in their 'geo' metadata, which readers need to decode geometry "
                "columns; write a directory, not one file"
            )
        else:
            conflicting_keys.append(key.decode(errors="replace"))
    return MergedMetadata(entries, conflicting_keys)


def build_output_metadata(
    dataset: Dataset, plan: OutputPlan, kept_names: Sequence[str], output_format: FileFormat
) -> dict[bytes, bytes]:
    """Return the input's metadata, with Spark's schema updated to the output's columns."""
    files = dataset.columnar_files
    metadata = merge_metadata(files).entries
    input_schema = metadata.pop(SPARK_SCHEMA_KEY, None)
    if input_schema is None or output_format != "parquet":
        return metadata
    output_schema = extend_spark_schema(
        input_schema,
        kept_names,
        plan.get_appended_dtypes(dataset),
        is_int96=any(file.schema.int96_paths for file in files),
    )
    if output_schema is not None:
        metadata[SPARK_SCHEMA_KEY] = output_schema
    return metadata
