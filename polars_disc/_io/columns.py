"""The columns that a job requires, and the columns that its files provide."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import polars as pl

from polars_disc._utils.validation import as_list


@dataclass(frozen=True)
class ColumnRequirements:
    """The columns that a job reads, by the names that the user or the model gives them.

    CSV cells and hive keys are text, so their dtypes are inferred from their role in the job.

    Attributes
    ----------
    trained_dtypes
        Input dtypes of the model that the job applies.
    binned_columns
        Columns that the job fits bins to, or None if it may bin any column.
    target, weights
        Names of the target column and the weight column.
    label_columns
        Group, fold and categorical columns, in which 007 and 7 are different values.
    is_training
        Whether the job fits a model.
    is_output_typed
        Whether the output is Parquet or IPC.
    """

    trained_dtypes: Mapping[str, pl.DataType] = frozendict()
    binned_columns: Collection[str] | None = ()
    target: str | None = None
    weights: str | None = None
    label_columns: Collection[str] = ()
    is_training: bool = False
    is_output_typed: bool = False

    @cached_property
    def named_columns(self) -> set[str]:
        """All columns that the job refers to by name."""
        return {
            *self.trained_dtypes,
            *as_list(self.binned_columns),
            *as_list(self.target),
            *as_list(self.weights),
            *self.label_columns,
        }


class FileColumn(NamedTuple):
    """One column of the input files.

    Attributes
    ----------
    stored_name
        Unique name in `Dataset.scan_stored`. Both expressions read that column.
    header_name
        Name in the input and output files. A CSV header may have several empty names.
    name
        Name that the job uses. For CSV, its letter case and whitespace may differ.
    read_expr
        Values that a model receives.
    write_expr
        Values to write to Parquet or IPC, or None to write the stored values.
    is_model_input
        Whether a model may read the column.
    """

    stored_name: str
    header_name: str
    name: str
    read_expr: pl.Expr
    write_expr: pl.Expr | None = None
    is_model_input: bool = True


def make_unused_prefix(prefix: str, names: Collection[str]) -> str:
    """Prepend underscores to `prefix` until none of `names` starts with it."""
    while any(name.startswith(prefix) for name in names):
        prefix = f"_{prefix}"
    return prefix
