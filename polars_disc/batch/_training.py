"""The steps that the jobs which fit a model share."""

import logging
from collections.abc import Iterable, Mapping

import polars as pl
from tqdm import tqdm

from polars_disc._binning.state import FittedBins, ModelState
from polars_disc._counting.partitioned_frame import PartitionedFrame
from polars_disc._fit.config import FitConfig
from polars_disc._fit.model import fit_model
from polars_disc._io.columns import ColumnRequirements
from polars_disc._io.csv_format import CsvFormat
from polars_disc._io.dataset import Dataset
from polars_disc._io.dataset_factory import open_dataset
from polars_disc._io.discovery import InputFiles
from polars_disc._utils.validation import as_list

_LOGGER = logging.getLogger(__name__)
_MAX_LOGGED_NAMES = 30
_MAX_INT64 = 2**63 - 1


def open_training_dataset(
    input_files: InputFiles,
    config: FitConfig,
    csv_format: CsvFormat,
    *,
    is_output_typed: bool = False,
) -> Dataset:
    """Open the files, and infer the dtypes of CSV columns from their roles in `config`."""
    selections = [key for key, _ in config.methods_by_key if key is not None] or [config.columns]
    selected_names = []
    may_bin_any_column = False
    for selection in selections:
        if selection is None or isinstance(selection, pl.Expr):
            may_bin_any_column = True
        else:
            selected_names.extend(as_list(selection))

    label_columns = [*config.group_names, *as_list(config.folds)]
    for key, methods in config.methods_by_key:
        if all(method.input_type == "levels" for method in methods):
            if key is None:
                label_columns.extend(selected_names)
            elif isinstance(key, str):
                label_columns.append(key)

    requirements = ColumnRequirements(
        binned_columns=None if may_bin_any_column else selected_names,
        target=config.target,
        weights=config.weights,
        label_columns=label_columns,
        is_training=True,
        is_output_typed=is_output_typed,
    )
    return open_dataset(input_files, csv_format, requirements, config.executor)


def find_implicit_partition_keys(dataset: Dataset, config: FitConfig) -> set[str]:
    """Return the hive keys to hide from a fit, because `config` does not name them.

    A key such as the year is not a measurement, and later input may lack it.
    """
    if config.columns is not None:
        return set()
    method_columns = {key for key, _ in config.methods_by_key if isinstance(key, str)}
    return set(dataset.hive_key_names) - set(config.auxiliary_roles) - method_columns


def fit_dataset(dataset: Dataset, config: FitConfig) -> ModelState:
    """Fit a model, with a progress bar if standard error is a terminal."""
    partitions: Iterable[Dataset] = [dataset]
    if config.executor:
        partitions = dataset.iter_files()
    elif config.max_candidates:
        # One scan of many files reads far ahead, which would defeat the bound on memory.
        partitions = dataset.iter_file_batches()
    excluded_names = find_implicit_partition_keys(dataset, config)
    frames = [partition.scan(excluded_names) for partition in partitions]
    with (
        tqdm(desc="fitting", unit="column", disable=None, leave=False) as progress_bar,
        dataset.attribute_read_errors(),
    ):

        def update_progress(completed_count: int, total_count: int) -> None:
            progress_bar.total = total_count
            progress_bar.update(completed_count - progress_bar.n)

        schema = frames[0].collect_schema()
        source = PartitionedFrame(frames, schema, config.executor, is_ordered=True)
        return fit_model(source, config, update_progress)


def log_skipped_columns(dataset: Dataset, config: FitConfig, state: ModelState) -> None:
    """Log the columns that the default selection left out, and those too wide to bin."""
    hive_names = [key.name for key in dataset.hive_keys if key.name not in config.auxiliary_roles]
    skipped_names = list(dict.fromkeys([*state.skipped_columns, *hive_names]))
    if skipped_names and config.columns is None and not isinstance(config.methods, Mapping):
        names_text = ", ".join(map(repr, skipped_names[:_MAX_LOGGED_NAMES]))
        if len(skipped_names) > _MAX_LOGGED_NAMES:
            names_text += f" and {len(skipped_names) - _MAX_LOGGED_NAMES:,} more"
        _LOGGER.warning("columns not binned: %s", names_text)

    notes_by_column = {
        fitted_column.column: fitted_column.overall_bins.notes[0]
        for fitted_column in state.columns
        if _is_unbinned_wide_column(fitted_column.overall_bins)
    }
    for name, note in notes_by_column.items():
        _LOGGER.warning("column %r not binned: %s", name, note)


def _is_unbinned_wide_column(bins: FittedBins) -> bool:
    """Return whether a column got no cut, and its integers or decimals span more than Int64."""
    min_max = bins.statistics.min_max
    if min_max is None or min_max.values.dtype.kind == "f" or not len(min_max.values):
        return False
    minimum, maximum = min_max.values.tolist()
    return bool(bins.binning.regular_bin_counts[0] == 1 and maximum - minimum > _MAX_INT64)
