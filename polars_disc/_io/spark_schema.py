"""The schema that Spark stores in a Parquet file's metadata.

Spark reads it in place of the Parquet schema. Only it records interval types, collations and
column comments, and a column that it omits is invisible to Spark.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

SPARK_SCHEMA_KEY = b"org.apache.spark.sql.parquet.row.metadata"

type _Field = dict[str, Any]

_SPARK_TYPE_NAMES: frozendict[type[pl.DataType], str] = frozendict(
    {
        pl.Boolean: "boolean",
        pl.Int8: "byte",
        pl.Int16: "short",
        pl.Int32: "integer",
        pl.Int64: "long",
        pl.UInt8: "short",
        pl.UInt16: "integer",
        pl.UInt32: "long",
        pl.UInt64: "decimal(20,0)",
        pl.Float32: "float",
        pl.Float64: "double",
        pl.String: "string",
        pl.Categorical: "string",
        pl.Enum: "string",
        pl.Date: "date",
        pl.Duration: "long",
    }
)
"""The types that Spark infers from the Parquet columns of these dtypes."""


class _UnsupportedTypeError(Exception):
    """Spark has no type for a dtype."""


def are_spark_schemas_equivalent(schemas: Iterable[bytes | None]) -> bool:
    """Return whether the schemas differ at most in column order and top-level nullability."""
    first_fields, *other_fields = map(_parse_fields, schemas)
    return all(fields == first_fields for fields in other_fields)


def extend_spark_schema(
    schema: bytes,
    kept_names: Sequence[str],
    added_dtypes: Mapping[str, pl.DataType],
    *,
    is_int96: bool,
) -> bytes | None:
    """Return `schema` with only the columns `kept_names`, followed by `added_dtypes`.

    `is_int96` says whether the output stores timestamps as INT96. Return None if the result
    could not list every column, so that Spark infers them all from the Parquet schema.
    """
    input_fields = _parse_fields(schema)
    if not input_fields or not input_fields.keys() >= set(kept_names):
        return None
    try:
        added_fields = _build_fields(added_dtypes, is_int96)
    except _UnsupportedTypeError:
        return None
    fields = [*(input_fields[name] for name in kept_names), *added_fields]
    return json.dumps({"type": "struct", "fields": fields}, separators=(",", ":")).encode()


def _parse_fields(schema: bytes | None) -> dict[str, _Field]:
    """Return the fields by name, or none if `schema` is absent or malformed."""
    try:
        fields = json.loads(schema or b"")["fields"]
        # Spark reads every column of a file as nullable.
        return {field["name"]: field | {"nullable": True} for field in fields}
    except ValueError, KeyError, TypeError:
        return {}


def _build_fields(dtypes: Mapping[str, Any], is_int96: bool) -> list[_Field]:
    return [
        {"name": name, "type": _convert_dtype(dtype, is_int96), "nullable": True, "metadata": {}}
        for name, dtype in dtypes.items()
    ]


def _convert_dtype(dtype: pl.DataType, is_int96: bool) -> str | dict[str, Any]:
    if isinstance(dtype, pl.Struct):
        return {"type": "struct", "fields": _build_fields(dtype.to_schema(), is_int96)}
    if isinstance(dtype, pl.Decimal):
        return f"decimal({dtype.precision},{dtype.scale})"
    if isinstance(dtype, pl.Datetime) and (is_int96 or dtype.time_unit != "ns"):
        return "timestamp" if is_int96 or dtype.time_zone else "timestamp_ntz"
    if type(dtype) not in _SPARK_TYPE_NAMES:
        raise _UnsupportedTypeError
    return _SPARK_TYPE_NAMES[type(dtype)]
