"""Write output atomically, and never over an input.

A job writes into a hidden staging directory beside its output, and then renames the result.
"""

import glob
import hashlib
import os
import shutil
import socket
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, NoReturn

import psutil

from polars_disc._io.discovery import InputFiles, PathLike, get_file_format, is_hidden
from polars_disc._io.table_formats import check_output_outside_tables
from polars_disc._utils.filesystem import copy_permissions, to_local_path
from polars_disc.errors import FileError, Parameter

_UNSUPPORTED_SUFFIXES = (
    ".gz",
    ".zst",
    ".bz2",
    ".xz",
    ".zip",
    ".json",
    ".jsonl",
    ".xlsx",
    ".txt",
    ".orc",
)
"""These indicate a file, so an output with one of them must not become a directory."""
_MAX_OUTPUT_NAME_BYTES = 100
"""A longer output name is hashed, so that the staging directory's name fits in 255 bytes."""
_MAX_PATHS_SHOWN = 3
_BACKUP_NAME = "replaced"

type _FileId = tuple[int, int]


class StagingPaths(NamedTuple):
    """The path of the output that is being built, and a directory for temporary files."""

    result_path: Path
    temporary_directory: Path


def check_data_output(output: PathLike, input_files: InputFiles, *, overwrite: bool) -> Path:
    """Return the real path of a data file or directory that may be written from `input_files`."""
    path = to_local_path(output).resolve()
    quoted_output = repr(os.fspath(output))
    check_no_input_overlap(output, input_files.paths)
    if path.name == "-" or (
        path.suffix.lower() in _UNSUPPORTED_SUFFIXES and not get_file_format(path)
    ):
        raise FileError(
            f"cannot write {quoted_output}; name a directory, or a .parquet, .arrow or .csv file"
        )
    root_id = _get_file_id(input_files.root.resolve())
    first_file = "" if get_file_format(path) else input_files.paths[0].relative_to(input_files.root)
    for directory in (path, *path.parents):
        is_root = _get_file_id(directory) == root_id
        if is_root and input_files.would_include(path.relative_to(directory) / first_file):
            raise FileError(
                f"{quoted_output} is inside the input, so a later job would read it; "
                "write elsewhere"
            )
    return check_output(output, overwrite=overwrite, input_files=input_files)


def check_output(
    output: PathLike, *, overwrite: bool, input_files: InputFiles | None = None
) -> Path:
    """Clean up after killed jobs, and return the real path of an output that may be written."""
    path = to_local_path(output).resolve()
    quoted_output = repr(os.fspath(output))
    for staging_directory in _find_stale_staging_directories(path):
        _remove_staging_directory(staging_directory, path)
    existing_files = _list_entries(path)
    check_output_outside_tables([path, *dict.fromkeys(file.parent for file in existing_files)])
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return path
    data_files = []
    for file in existing_files if path.is_dir() else ():
        relative_path = file.relative_to(path)
        is_marker = file.name in ("_SUCCESS", ".DS_Store") and not is_hidden(relative_path.parent)
        if get_file_format(file):
            data_files.append(relative_path)
        elif not is_marker:
            raise FileError(
                f"{quoted_output} contains {str(relative_path)!r}, which is not a data file, so "
                "it is not replaced; move that file, or write elsewhere"
            )
    if not overwrite:
        _reject_existing_output(output, data_files, input_files)
    return path


def check_no_input_overlap(output: PathLike, inputs: Iterable[Path]) -> None:
    """Raise `FileError` if `output` is or contains an input, or a link that an input path uses.

    Files are compared by device and inode, because a bind mount or a case-insensitive file system
    gives one file several real paths.
    """
    path = to_local_path(output).resolve()
    if not path.exists():
        return
    input_paths: set[Path] = set()
    for file in inputs:
        input_paths.update([file, *file.parents])
        real_file = file.resolve()
        input_paths.update([real_file, *real_file.parents])
    input_ids = set(map(_get_file_id, input_paths)) - {None}
    is_input = _get_file_id(path) in input_ids
    if is_input or any(_get_file_id(entry) in input_ids for entry in _list_entries(path)):
        raise FileError(
            f"{os.fspath(output)!r} is or holds the input, which is never replaced; write elsewhere"
        )


def _get_file_id(path: Path) -> _FileId | None:
    """Return the device and inode of `path`, without following a final symbolic link."""
    try:
        status = path.lstat()
    except FileNotFoundError, NotADirectoryError:
        return None
    return status.st_dev, status.st_ino


def _list_entries(path: Path) -> list[Path]:
    """Return `path`, or if it is a directory, all files and symbolic links below it."""

    def raise_file_error(error: OSError) -> NoReturn:
        raise FileError(f"cannot read {error.filename!r}: {error.strerror}") from error

    if not path.is_dir():
        return [path]
    return sorted(
        directory / name
        for directory, _, names in path.walk(on_error=raise_file_error)
        for name in names
    )


def _reject_existing_output(
    output: PathLike, data_files: Iterable[Path], input_files: InputFiles | None
) -> NoReturn:
    """Raise an error that recommends `overwrite` only if the job rewrites all of `data_files`."""
    quoted_output = repr(os.fspath(output))
    overwrite = Parameter("overwrite", True)
    rewritten_files = (
        {file.relative_to(input_files.root) for file in input_files.paths} if input_files else set()
    )
    deleted = [file for file in data_files if file not in rewritten_files]
    if not deleted:
        raise FileError(t"{quoted_output} exists; pass {overwrite} to replace it")
    examples = ", ".join(repr(str(file)) for file in deleted[:_MAX_PATHS_SHOWN])
    if len(deleted) > _MAX_PATHS_SHOWN:
        examples += ", ..."
    default_hint = "to keep them, write to another directory"
    hint = _format_partition_hint(Path(output), input_files) if input_files else None
    raise FileError(
        t"{quoted_output} exists, and {overwrite} would delete {len(deleted):,} file(s) that "
        t"this job does not write ({examples}); {hint or default_hint}"
    )


def _format_partition_hint(output: Path, input_files: InputFiles) -> str | None:
    """Return how to add the input's hive partitions to `output`, if it has any."""
    if root_partition := _get_partition_parts(input_files.root, output):
        return f"to add a partition, write to {str(output.joinpath(*root_partition))!r}"
    directory = input_files.paths[0].parent
    if partition := _get_partition_parts(directory, output):
        return (
            "to add partitions, run the job once for each, such as from "
            f"{str(directory)!r} to {str(output.joinpath(*partition))!r}"
        )
    return None


def _get_partition_parts(directory: Path, output: Path) -> list[str]:
    """Return the trailing `key=value` parts of `directory` that `output` does not have."""
    trailing_parts = takewhile(lambda name: "=" in name, reversed(directory.parts))
    output_parts = to_local_path(output).absolute().parts
    return [name for name in trailing_parts if name not in output_parts][::-1]


@contextmanager
def stage_output(path: Path, *, overwrite: bool) -> Iterator[StagingPaths]:
    """Yield where to build the output, and move it to `path` if the block succeeds."""
    suffix = f"{os.getpid()}.{uuid.uuid4().hex[:8]}"
    staging_directory = path.with_name(_get_staging_prefix(path) + suffix)
    result_path = staging_directory / "result"
    try:
        # New output is private until it has the permissions of the output that it replaces.
        staging_directory.mkdir(0o700 if path.exists() else 0o777, parents=True)
        yield StagingPaths(result_path, staging_directory)
        if path.exists():
            # Another job may have finished first.
            check_output(path, overwrite=overwrite)
            _sync_files(result_path)
            _copy_tree_permissions(path, result_path)
            # A rename can replace a file atomically, but not a directory.
            if path.is_dir() or result_path.is_dir():
                path.rename(staging_directory / _BACKUP_NAME)
        result_path.replace(path)
    finally:
        _remove_staging_directory(staging_directory, path)


def _copy_tree_permissions(source: Path, destination: Path) -> None:
    """Copy permissions to each entry of `destination` from the same entry of `source`."""
    descendants = list(destination.rglob("*")) if destination.is_dir() else []
    for destination_entry in [*descendants, destination]:
        source_entry = source / destination_entry.relative_to(destination)
        if source_entry.is_dir() == destination_entry.is_dir():
            copy_permissions(source_entry, destination_entry)


def _get_staging_prefix(path: Path) -> str:
    name = path.name
    encoded_name = os.fsencode(name)
    if len(encoded_name) > _MAX_OUTPUT_NAME_BYTES:
        # Truncated names could collide, and one output would then be restored as another.
        name = hashlib.sha256(encoded_name).hexdigest()
    return f".{name}.partial.{socket.gethostname()}."


def _find_stale_staging_directories(path: Path) -> list[Path]:
    """Return the staging directories of killed jobs. Only this host's processes can be checked."""
    stale_directories = []
    for directory in path.parent.glob(f"{glob.escape(_get_staging_prefix(path))}*.*"):
        process_id = directory.name.split(".")[-2]
        if process_id.isdigit() and not psutil.pid_exists(int(process_id)):
            stale_directories.append(directory)
    return stale_directories


def _remove_staging_directory(staging_directory: Path, output_path: Path) -> None:
    # Between the two renames that swap directories, the backup is the only copy of the output.
    backup_path = staging_directory / _BACKUP_NAME
    if backup_path.exists() and not output_path.exists():
        backup_path.rename(output_path)
    shutil.rmtree(staging_directory, ignore_errors=True)


def _sync_files(path: Path) -> None:
    """Flush the new output to disk before the old one is deleted, in case the power fails."""
    for file_path in _list_entries(path):
        with file_path.open("rb+") as file:
            os.fsync(file.fileno())
