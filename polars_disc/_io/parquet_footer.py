"""Copy the logical types of Parquet columns from an input file to an output file.

PyArrow reads INTERVAL, VARIANT, GEOMETRY and TIME WITH TIME ZONE as their physical bytes or
numbers, and cannot write these annotations. They occur only in the schema at the start of the
footer, which is a list of structs in Thrift's compact protocol. No offset in the file points into
the footer, so a schema element can be replaced by one of another length.
"""

import os
from collections.abc import Collection, Iterator
from enum import IntEnum
from pathlib import Path
from typing import BinaryIO, NamedTuple

_MAGIC = b"PAR1"
_TRAILER_SIZE = 8
"""A file ends with the 4-byte length of its footer, and `_MAGIC`."""
_SCHEMA_FIELD_ID = 2
"""The id of `FileMetaData.schema` in parquet.thrift."""
_FIXED_LEN_BYTE_ARRAY = 7


class _ThriftType(IntEnum):
    """Type codes of the compact protocol. Codes 1 and 2 are the Booleans."""

    BYTE = 3
    I16 = 4
    I32 = 5
    I64 = 6
    DOUBLE = 7
    BINARY = 8
    LIST = 9
    STRUCT = 12


class _ElementField(IntEnum):
    """Field ids of `SchemaElement` in parquet.thrift."""

    TYPE = 1
    TYPE_LENGTH = 2
    REPETITION_TYPE = 3
    NAME = 4
    NUM_CHILDREN = 5


class _SchemaElement(NamedTuple):
    path: tuple[bytes, ...]
    storage: tuple[object, ...]
    """Physical type, byte length, repetition and child count."""
    byte_range: slice
    """Position in the footer."""


def copy_logical_types(source: Path, output: Path, column_names: Collection[str]) -> None:
    """Copy each schema element of `column_names` that has the same storage in both files."""
    with source.open("rb") as file:
        source_footer = _read_footer(file)
    source_elements = {
        (element.path, element.storage): source_footer[element.byte_range]
        for element in _iter_schema_elements(source_footer)
    }
    encoded_names = {name.encode() for name in column_names}
    with output.open("rb+") as file:
        footer = _read_footer(file)
        patched_footer = bytearray(footer)
        # In reverse order, a replacement does not move the elements that remain to be replaced.
        for element in reversed(list(_iter_schema_elements(footer))):
            replacement = source_elements.get((element.path, element.storage))
            if replacement and element.path and element.path[0] in encoded_names:
                patched_footer[element.byte_range] = replacement
        file.seek(-_TRAILER_SIZE - len(footer), os.SEEK_END)
        file.write(patched_footer + len(patched_footer).to_bytes(4, "little") + _MAGIC)
        file.truncate()


def _read_footer(file: BinaryIO) -> bytes:
    file.seek(-_TRAILER_SIZE, os.SEEK_END)
    footer_size = int.from_bytes(file.read(4), "little")
    file.seek(-_TRAILER_SIZE - footer_size, os.SEEK_END)
    return file.read(footer_size)


def _iter_schema_elements(footer: bytes) -> Iterator[_SchemaElement]:
    """Yield the nodes of the schema tree, which the footer lists depth first."""
    reader = _ThriftReader(footer)
    for field_id, type_code in reader.iter_field_headers():
        if field_id == _SCHEMA_FIELD_ID:
            break
        reader.read_value(type_code)
    element_count, _ = reader.read_list_header()
    # The stack has one entry for each element that is still expected. The root has no parent.
    parent_paths: list[tuple[bytes, ...] | None] = [None]
    for _ in range(element_count):
        start = reader.position
        fields = reader.read_struct()
        name = fields[_ElementField.NAME]
        child_count = fields.get(_ElementField.NUM_CHILDREN, 0)
        assert isinstance(name, bytes)
        assert isinstance(child_count, int)

        parent_path = parent_paths.pop()
        path = () if parent_path is None else (*parent_path, name)
        parent_paths.extend([path] * child_count)

        physical_type = fields.get(_ElementField.TYPE)
        is_fixed_length = physical_type == _FIXED_LEN_BYTE_ARRAY
        byte_length = fields.get(_ElementField.TYPE_LENGTH) if is_fixed_length else None
        repetition = fields.get(_ElementField.REPETITION_TYPE)
        storage = (physical_type, byte_length, repetition, child_count)
        yield _SchemaElement(path, storage, slice(start, reader.position))


class _ThriftReader:
    """A reader of the subset of Thrift's compact protocol that a Parquet schema uses."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.position = 0

    def iter_field_headers(self) -> Iterator[tuple[int, int]]:
        """Yield the id and type code of each field of a struct. The caller reads each value."""
        field_id = 0
        while header := self._read_byte():
            id_delta, type_code = divmod(header, 16)
            field_id = field_id + id_delta if id_delta else self._read_nonnegative_integer()
            yield field_id, type_code

    def read_struct(self) -> dict[int, int | bytes | None]:
        """Return the values of a struct by field id."""
        return {
            field_id: self.read_value(type_code)
            for field_id, type_code in self.iter_field_headers()
        }

    def read_value(self, type_code: int) -> int | bytes | None:
        """Consume a value. Return None for a Boolean, a struct or a list."""
        match type_code:
            case _ThriftType.I16 | _ThriftType.I32 | _ThriftType.I64:
                return self._read_nonnegative_integer()
            case _ThriftType.BYTE:
                return self._read_bytes(1)
            case _ThriftType.DOUBLE:
                return self._read_bytes(8)
            case _ThriftType.BINARY:
                return self._read_bytes(self._read_varint())
            case _ThriftType.STRUCT:
                self.read_struct()
            case _ThriftType.LIST:
                length, item_type = self.read_list_header()
                for _ in range(length):
                    # A Boolean takes a byte in a list. In a struct it is part of the field header.
                    self.read_value(max(item_type, _ThriftType.BYTE))
        return None

    def read_list_header(self) -> tuple[int, int]:
        """Return the length of a list and the type code of its items."""
        length, item_type = divmod(self._read_byte(), 16)
        if length == 15:  # A length of 15 or more follows the header.
            length = self._read_varint()
        return length, item_type

    def _read_nonnegative_integer(self) -> int:
        return self._read_varint() >> 1  # Zigzag encoding has the sign in the lowest bit.

    def _read_varint(self) -> int:
        byte = self._read_byte()
        if byte < 128:
            return byte
        return byte - 128 + (self._read_varint() << 7)

    def _read_byte(self) -> int:
        return self._read_bytes(1)[0]

    def _read_bytes(self, count: int) -> bytes:
        start = self.position
        self.position += count
        return self._data[start : self.position]
