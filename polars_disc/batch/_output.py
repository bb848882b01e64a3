"""Write the output of a job, as one file or as a directory with a file for each input file."""

import logging
import uuid
from concurrent.futures import Executor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from polars_disc._counting.partitioned_frame import run_tasks
from polars_disc._io.dataset import Dataset
from polars_disc._io.discovery import FileFormat, InputFiles, get_file_format
from polars_disc._io.output_metadata import merge_metadata
from polars_disc._io.output_plan import OutputPlan
from polars_disc._io.read_errors import get_io_error_types, summarize_error
from polars_disc._io.staging import stage_output
from polars_disc._io.writer import write_file
from polars_disc.errors import FileError

_LOGGER = logging.getLogger(__name__)


class _OutputFile(NamedTuple):
    dataset: Dataset
    staging_path: Path
    final_name: str


def get_output_format(output_path: Path, input_files: InputFiles) -> FileFormat:
    """Return the format of the output. A directory has the format of the input."""
    return _get_single_file_format(output_path) or input_files.format


def write_output(
    input_files: InputFiles,
    dataset: Dataset,
    plan: OutputPlan,
    output_path: Path,
    *,
    overwrite: bool,
    executor: Executor | None,
) -> None:
    """Write `dataset` with the columns of `plan` to `output_path`, atomically."""
    single_file_format = _get_single_file_format(output_path)
    output_format = single_file_format or input_files.format
    try:
        with (
            dataset.attribute_read_errors(),
            stage_output(output_path, overwrite=overwrite) as staging,
        ):
            if single_file_format:
                output_files = [_OutputFile(dataset, staging.result_path, output_path.name)]
            else:
                output_files = _mirror_input_files(input_files, dataset, staging.result_path)
            task = partial(_write_output_file, plan, output_format, staging.temporary_directory)
            # After an interrupt, closing waits for running tasks before their directory is removed.
            with closing(run_tasks(executor, task, output_files)) as results:  # type: ignore[type-var]
                file_count = len(output_files)
                for _ in tqdm(
                    results, "writing", file_count, unit="file", disable=None, leave=False
                ):
                    pass
    except get_io_error_types() as error:
        raise FileError(f"cannot write {str(output_path)!r}: {summarize_error(error)}") from error

    if dataset.has_empty_rows:
        _LOGGER.warning("rows that have only separators were written, but not counted")
    if single_file_format in ("parquet", "ipc"):
        conflicting_keys = merge_metadata(dataset.columnar_files).conflicting_keys
        if conflicting_keys:
            keys_text = ", ".join(conflicting_keys)
            _LOGGER.warning("omitted metadata that differs between the files: %s", keys_text)


def _get_single_file_format(output_path: Path) -> FileFormat | None:
    """Return the format of an output that is one file, or None for a directory."""
    return None if output_path.is_dir() else get_file_format(output_path)


def _mirror_input_files(
    input_files: InputFiles, dataset: Dataset, directory: Path
) -> list[_OutputFile]:
    return [
        _OutputFile(file_dataset, directory / path.relative_to(input_files.root), path.name)
        for file_dataset, path in zip(dataset.iter_files(), input_files.paths, strict=True)
    ]


def _write_output_file(
    plan: OutputPlan, output_format: FileFormat, temporary_directory: Path, file: _OutputFile
) -> None:
    # A task runs again if its worker dies, so each attempt has its own temporary file.
    temporary_path = temporary_directory / uuid.uuid4().hex
    write_file(file.dataset, plan, output_format, temporary_path, file.final_name)
    file.staging_path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path.replace(file.staging_path)
