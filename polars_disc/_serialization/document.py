"""What the model and scorecard formats share: JSON text, the header, and decoding errors.

A document is the content of a saved file as plain dicts and lists.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import numpy as np
import polars as pl

from polars_disc._serialization.schema import SavedHeader
from polars_disc.errors import DataError, FileError

type Document = dict[str, Any]

_DECODE_ERRORS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
    msgspec.DecodeError,
    pl.exceptions.PolarsError,
)


def encode_members(saved: SavedHeader) -> dict[str, msgspec.Raw]:
    """Return the compact JSON of each top-level value of `saved`, by its key."""
    # The options of a custom method may be NumPy subclasses of float and str.
    content = msgspec.json.encode(saved, enc_hook=np.generic.item)
    try:
        # msgspec does not validate when it encodes, and it writes NaN and infinity as null.
        msgspec.json.decode(content, type=type(saved))
    except msgspec.ValidationError as error:
        raise DataError(
            f"cannot save the model: a fitted value is not finite or is out of range ({error}); "
            "rescale the weights or the column, and fit again"
        ) from error
    return msgspec.json.decode(content, type=dict[str, msgspec.Raw])


def format_line(content: msgspec.Raw) -> str:
    """Return JSON on one line, with a space after each comma and colon."""
    return msgspec.json.format(bytes(content), indent=0).decode()


def format_object(formatted_values: dict[str, str]) -> str:
    """Return an indented JSON object, given the JSON text of each value."""
    members = ",\n".join(f'"{key}": {text}' for key, text in formatted_values.items())
    return "{\n  " + members.replace("\n", "\n  ") + "\n}"


def parse_json(content: bytes) -> Any:
    """Parse JSON in any encoding that `json.loads` accepts.

    Unlike `json.loads`, msgspec rejects NaN, numbers that overflow a float, and lone surrogates,
    which Polars cannot store.
    """
    return msgspec.json.decode(content.decode(json.detect_encoding(content)))


def has_format(document: object, format_name: str) -> bool:
    """Return whether `document` is a JSON object whose "format" is `format_name`."""
    return isinstance(document, dict) and document.get("format") == format_name


def read_version(document: Document, max_version: int, source: str) -> int:
    """Return the format version of `document`. Raise `FileError` if it is above `max_version`."""
    header = msgspec.convert(document, SavedHeader)
    if header.version > max_version:
        raise FileError(
            f"{source!r} has {header.format} format version {header.version}, and this release "
            f"reads up to version {max_version}; upgrade polars_disc"
        )
    return header.version


def check_invariant(condition: object, problem: str) -> None:
    """Raise `ValueError(problem)` unless `condition` is true. Use within `wrap_decode_errors`."""
    if not condition:
        raise ValueError(problem)


@contextmanager
def wrap_decode_errors(source: str) -> Iterator[None]:
    """Re-raise any error that invalid content can cause as a `FileError` that names `source`."""
    try:
        yield
    except FileError:
        raise
    except _DECODE_ERRORS as error:
        reason = f"the key {error} is missing" if isinstance(error, KeyError) else error
        raise FileError(
            f"{source!r} is damaged or is not a model ({reason}); restore it, or fit and save again"
        ) from error
