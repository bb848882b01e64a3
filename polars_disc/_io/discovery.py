"""Find the data files of an input, which is a file, a glob or a directory."""

import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Literal, NoReturn

from polars_disc._io.table_formats import check_input_outside_tables
from polars_disc._utils.filesystem import to_local_path
from polars_disc.errors import FileError

type PathLike = str | os.PathLike[str]
type FileFormat = Literal["parquet", "ipc", "csv"]

_FORMATS_BY_SUFFIX: frozendict[str, FileFormat] = frozendict(
    {
        **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
        **dict.fromkeys((".arrow", ".ipc", ".feather"), "ipc"),
        **dict.fromkeys((".csv", ".tsv"), "csv"),
    }
)
_COMPRESSIONS_BY_SUFFIX = frozendict({".gz": "gzip", ".zst": "zstd"})
_IGNORED_SUFFIXES = (".md", ".txt", ".json", ".yaml", ".yml", ".html", ".log", ".crc")
_WILDCARD_CHARACTERS = frozenset("*?[")


@dataclass(frozen=True)
class InputFiles:
    """The sorted absolute paths of data files of one format."""

    paths: list[Path]
    root: Path
    """The directory whose structure an output directory mirrors."""
    format: FileFormat
    pattern: str | None
    """The glob that was matched below `root`, or None if the input is a single file."""

    def would_include(self, path: Path) -> bool:
        """Return whether a later job would read a new entry at `path`, relative_path to `root`."""
        if self.pattern is None or is_hidden(path):
            return False
        depth = len(Path(self.pattern).parts)
        if "**" in self.pattern:
            return fnmatch(str(path), self.pattern.replace("**/", "*"))
        return len(path.parts) >= depth and Path(*path.parts[:depth]).match(self.pattern)


def get_file_format(path: Path) -> FileFormat | None:
    """Return the format that the suffixes of `path` indicate. Only CSV may be compressed."""
    name = Path(path.name.lower())
    if get_compression(name):
        return "csv" if _FORMATS_BY_SUFFIX.get(Path(name.stem).suffix) == "csv" else None
    return _FORMATS_BY_SUFFIX.get(name.suffix)


def get_compression(name: PathLike) -> str | None:
    """Return the PyArrow codec that the suffix of a CSV file's name indicates."""
    return _COMPRESSIONS_BY_SUFFIX.get(Path(name).suffix.lower())


def is_hidden(relative_path: Path) -> bool:
    """Return whether a path is or is inside an entry such as `_SUCCESS` or `.staging`."""
    return any(map(_is_hidden_name, relative_path.parts))


def _is_hidden_name(name: str) -> bool:
    # Microsoft Office names its lock files ~$<document>.
    if name.startswith((".", "~$")) or name == "lost+found":
        return True
    return name.startswith("_") and "=" not in name


def list_files(source: PathLike) -> InputFiles:
    """Find the data files of `source`. A path that exists is never treated as a glob."""
    path = Path(os.path.abspath(to_local_path(source)))  # noqa: PTH100 (resolve() would follow links)
    if path.is_file():
        check_input_outside_tables([path])
        # A .txt file is ignored in a directory, but is read as CSV if it is the input itself.
        file_format = "csv" if path.suffix.lower() == ".txt" else get_file_format(path)
        return InputFiles([path], path.parent, file_format or _reject_unknown_format(path), None)
    if path.is_dir():
        root = path
        pattern = "**"
    else:
        root = next(parent for parent in path.parents if parent.is_dir())
        pattern = str(path.relative_to(root))
    try:
        matches = set(_match_pattern(root, Path(pattern).parts))
        paths = {file for match in matches for file in _iter_visible_files(match)}
    except OSError as error:
        raise FileError(
            f"cannot read {error.filename!r}: {error.strerror}; make it readable, "
            "or exclude it with a glob"
        ) from error
    if not matches:
        raise FileError(f"no file matches {os.fspath(source)!r}; check the path")
    check_input_outside_tables([*sorted(paths), root])
    data_paths = [file for file in paths if file.suffix.lower() not in _IGNORED_SUFFIXES]
    files = _deduplicate_symlinks(root, data_paths)
    paths_by_format = {
        get_file_format(file) or _reject_unknown_format(file): file for file in files
    }
    if not paths_by_format:
        raise FileError(f"{os.fspath(source)!r} holds no Parquet, Arrow IPC or CSV file")
    if len(paths_by_format) > 1:
        first_path, second_path, *_ = map(str, paths_by_format.values())
        raise FileError(
            f"{first_path!r} and {second_path!r} differ in format; select one format with a glob"
        )
    return InputFiles(files, root, next(iter(paths_by_format)), pattern)


def _match_pattern(path: Path, pattern_parts: Sequence[str]) -> Iterator[Path]:
    """Yield the paths below `path` that match, except hidden ones.

    Unlike `glob.glob`, this raises `OSError` for a directory that it cannot search.
    """
    if not pattern_parts:
        yield path
        return
    if not _is_directory(path):
        return
    component, *remaining_parts = pattern_parts
    if component == "**":
        # A directory that matches stands for all files below it.
        directories = (
            (directory for directory, _ in _walk_directory(path)) if remaining_parts else [path]
        )
        for directory in directories:
            yield from _match_pattern(directory, remaining_parts)
        return
    if _WILDCARD_CHARACTERS.isdisjoint(component):
        children = [path / component] if _has_entry(path, component) else []
    else:
        children = [child for child in path.iterdir() if fnmatch(child.name, component)]
    for child in children:
        if not _is_hidden_name(child.name):
            yield from _match_pattern(child, remaining_parts)


def _iter_visible_files(path: Path) -> Iterator[Path]:
    """Yield `path` if it is a file, or else the files below it that are not hidden."""
    if not _is_directory(path):
        yield path
        return
    for _, files in _walk_directory(path):
        yield from files


def _walk_directory(
    directory: Path, ancestors: Sequence[Path] = ()
) -> Iterator[tuple[Path, list[Path]]]:
    """Yield each visible directory with its visible files, following symbolic links."""
    real_directory = directory.resolve()
    if any(ancestor.is_relative_to(real_directory) for ancestor in ancestors):
        return  # A link to an enclosing directory would recurse without end.
    files = []
    for child in directory.iterdir():
        if _is_hidden_name(child.name):
            continue
        if _is_directory(child):
            yield from _walk_directory(child, [*ancestors, real_directory])
        else:
            files.append(child)
    yield directory, files


def _is_directory(path: Path) -> bool:
    """Like `Path.is_dir`, but raise if that is unknown, as for a link to an unmounted volume."""
    try:
        return stat.S_ISDIR(path.stat().st_mode)
    except OSError:
        if path.suffix.lower() in _IGNORED_SUFFIXES:
            return False
        raise


def _has_entry(directory: Path, name: str) -> bool:
    try:
        (directory / name).lstat()
    except FileNotFoundError:
        return False
    return True


def _deduplicate_symlinks(root: Path, files: list[Path]) -> list[Path]:
    """Return one sorted path per file. A direct path is preferred to a symbolic link."""
    paths_by_target: dict[Path, Path] = {}
    real_root = root.resolve()
    for file in sorted(files):
        real_path = file.resolve()
        if real_path not in paths_by_target or real_path == real_root / file.relative_to(root):
            paths_by_target[real_path] = file
    return sorted(paths_by_target.values())


def _reject_unknown_format(path: Path) -> NoReturn:
    raise FileError(
        f"cannot infer the format of {str(path)!r}; export it as CSV or Parquet, name it .parquet, "
        ".arrow or .csv if it already has that format, or exclude it with a glob"
    )
