"""Data checks that fail a scheduled job when its input has drifted."""

import logging
from concurrent.futures import Executor

import polars as pl

from polars_disc._counting.partitioned_frame import PartitionedFrame
from polars_disc._io.dataset import Dataset
from polars_disc._utils.validation import check_argument, is_number
from polars_disc.errors import DataError, Parameter
from polars_disc.model import Model

_LOGGER = logging.getLogger(__name__)


def check_fraction(name: str, value: float | None) -> None:
    """Raise `OptionError` unless `value` is None or from 0 to 1. This catches 5 meant as 5%."""
    is_valid = value is None or (is_number(value) and 0 <= value <= 1)
    check_argument(is_valid, name, value, "a fraction from 0 to 1")


def compute_unseen_fraction(model: Model, dataset: Dataset, executor: Executor | None) -> float:
    """Return the fraction of rows with a group key or a level that did not occur in training."""
    with dataset.attribute_read_errors():
        partitions = dataset.iter_files() if executor else [dataset]
        frames = [partition.scan() for partition in partitions]
        source = PartitionedFrame(frames, frames[0].collect_schema(), executor)
        is_unseen = model.is_unseen(source.schema)
        if is_unseen.meta.is_literal(allow_aliasing=True):  # The model has no groups or levels.
            return 0.0
        counts = source.collect([is_unseen.cast(pl.Int64).sum(), pl.len().cast(pl.Int64)])
    unseen_count, row_count = counts.sum().row(0)
    return float(unseen_count / row_count) if row_count else 0.0


def check_unseen_fraction(fraction: float, max_unseen: float | None) -> None:
    """Raise `DataError` if `fraction` exceeds `max_unseen`. Otherwise log it unless it is zero."""
    message = (
        f"{100 * fraction:.4g}% of the rows have a group key or a level that the model has not seen"
    )
    if max_unseen is not None and fraction > max_unseen:
        parameter = Parameter("max_unseen", max_unseen)
        raise DataError(t"{message}, which is more than {parameter} allows")
    if fraction:
        _LOGGER.warning(
            "%s; a new group gets the bins of all rows, and a new level is 'other'", message
        )


def check_psi(drift_table: pl.DataFrame, max_psi: float) -> None:
    """Raise `DataError` if a table from `Model.drift` has a PSI above `max_psi`, or has none."""
    measured_rows = drift_table.drop_nulls("psi").sort("psi", descending=True)
    if measured_rows.is_empty():
        raise DataError("there are no rows to compare, so the PSI is unknown; check the input")
    violations = measured_rows.filter(pl.col("psi") > max_psi)
    if violations.is_empty():
        return
    other_column_count = violations["column"].n_unique() - 1
    suffix = f"; so is that of {other_column_count} more column(s)" if other_column_count else ""
    raise DataError(
        t"the PSI of {violations['column'][0]!r} is {violations['psi'][0]:.4g}, which is more "
        t"than {Parameter('max_psi', max_psi)} allows{suffix}"
    )
