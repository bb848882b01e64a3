"""Convert between a model and its versioned JSON text, which holds data and never code.

ModelState --model_writer--> SavedModel --> text
text --> document --migrations--> SavedModel --model_reader--> ModelState
"""

from typing import Any

import msgspec

from polars_disc._binning.state import ModelState
from polars_disc._serialization.document import (
    encode_members,
    format_line,
    format_object,
    has_format,
    parse_json,
    read_version,
    wrap_decode_errors,
)
from polars_disc._serialization.migrations import MIGRATIONS
from polars_disc._serialization.model_reader import read_model
from polars_disc._serialization.model_writer import write_model
from polars_disc._serialization.schema import MODEL_FORMAT, MODEL_VERSION, SavedModel
from polars_disc.errors import FileError


def serialize_model(state: ModelState) -> str:
    """Return the JSON text of a model."""
    return format_model_object(state) + "\n"


def deserialize_model(content: bytes, source: str) -> ModelState:
    """Parse a saved model. If it is invalid, raise a `FileError` that names `source`."""
    with wrap_decode_errors(source):
        return read_model_document(parse_json(content), source)


def format_model_object(state: ModelState) -> str:
    """Return JSON with a line for each key and each binning, so that a diff shows what changed."""
    members = encode_members(write_model(state))
    binnings = msgspec.json.decode(members.pop("binnings"), type=list[msgspec.Raw])
    binning_lines = ",\n".join(f"  {format_line(binning)}" for binning in binnings)
    formatted_values = {key: format_line(value) for key, value in members.items()}
    formatted_values["binnings"] = f"[\n{binning_lines}\n]"
    return format_object(formatted_values)


def read_model_document(document: Any, source: str) -> ModelState:
    """Migrate a document of any version in place, and read it. Use within `wrap_decode_errors`."""
    if not has_format(document, MODEL_FORMAT):
        raise FileError(f"{source!r} is not a polars_disc model; pass a file from Model.save")
    for version in range(read_version(document, MODEL_VERSION, source), MODEL_VERSION):
        MIGRATIONS[version](document)
    return read_model(msgspec.convert(document, SavedModel))
