"""Box the windows of an expression, and group them into batches that can be fitted together.

A window is one group of `over`, `agg` or `list.eval`, or else the whole column. Polars decides how
many windows one callback receives, so the result for a window must not depend on the others.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise, repeat
from typing import Any

import polars as pl

from polars_disc._columns.auxiliary import FOLD, LABEL, MAX_FOLDS, WEIGHT, AuxiliaryColumns
from polars_disc._columns.target import MAX_NUMERIC_CLASSES, Target, is_continuous
from polars_disc._columns.weights import WeightSummary
from polars_disc._utils.arrays import IndexArray
from polars_disc.typing import Task, WeightType


@dataclass(eq=False, slots=True)
class Window:
    """The rows of one window, as structs."""

    fit_rows: pl.Series
    """Empty if the query plan has counted the rows instead."""
    value_counts: pl.Series
    """Meaningful only if `is_counted`."""
    transform_rows: pl.Series | None = None
    """The fields that assign a bin to each row, if the result has one value per row."""

    @property
    def is_counted(self) -> bool:
        """Whether the query plan has counted the rows."""
        return self.fit_rows.is_empty() and self.value_counts.null_count() < len(self.value_counts)


def box_window(inputs: Sequence[pl.Series], **_: object) -> pl.Series:
    """Return the inputs as one scalar, without copying them."""
    return pl.Series([Window(*inputs)], dtype=pl.Object)


@dataclass(eq=False)
class WindowBatch:
    """Windows that give the same results together as each would give alone."""

    auxiliary_columns: AuxiliaryColumns
    """With every option that depends on the data resolved."""
    window_indices: list[int] = field(default_factory=list)
    labels: frozenset[Any] = frozenset()
    fold_keys: frozenset[Any] = frozenset()

    def can_add_window(self, labels: frozenset[Any], fold_keys: frozenset[Any]) -> bool:
        """Return whether the union of classes and of folds stays small. Memory grows with both."""
        max_class_count = max(MAX_NUMERIC_CLASSES, len(self.labels), len(labels))
        return (
            len(self.labels | labels) <= max_class_count
            and len(self.fold_keys | fold_keys) <= MAX_FOLDS
        )

    def add_window(self, index: int, labels: frozenset[Any], fold_keys: frozenset[Any]) -> None:
        """Add the window with these classes and fold keys."""
        self.window_indices.append(index)
        self.labels |= labels
        self.fold_keys |= fold_keys


def batch_windows(
    table: Mapping[str, pl.Series],
    offsets: IndexArray,
    auxiliary_columns: AuxiliaryColumns,
    validate_target: Callable[[Target], None],
    *,
    needs_event: bool,
    max_window_count: int,
) -> list[WindowBatch]:
    """Validate the target of each window, and partition the windows into batches.

    Window `i` has the rows from `offsets[i]` to `offsets[i + 1]` of `table`. With `needs_event`,
    the result depends on which class is the event, so only equal sets of classes share a batch.
    """

    @cache
    def validate_labels(labels: frozenset[Any] | None) -> None:
        if auxiliary_columns.target is None:
            return
        if labels is None:
            target = Target(auxiliary_columns.target, None)
        else:
            target = Target.infer(auxiliary_columns.target, sorted(labels), auxiliary_columns.task)
        validate_target(target.with_event(auxiliary_columns.event))

    batches: dict[Hashable, list[WindowBatch]] = defaultdict(list)
    label_sets = _iter_unique_values(table.get(LABEL), offsets)
    fold_key_sets = _iter_unique_values(table.get(FOLD), offsets)
    weight_types = _iter_weight_types(table, offsets, auxiliary_columns)
    windows = zip(label_sets, fold_key_sets, weight_types, strict=True)
    for index, (labels, fold_keys, weight_type) in enumerate(windows):
        is_regression = is_continuous(labels, auxiliary_columns.task)
        validate_labels(None if is_regression else labels)
        if is_regression:
            labels = frozenset()

        compatibility_key = (is_regression, weight_type, labels if needs_event else None)
        compatible_batches = batches[compatibility_key]
        fits_last_batch = (
            len(compatible_batches) > 0
            and len(compatible_batches[-1].window_indices) < max_window_count
            and compatible_batches[-1].can_add_window(labels, fold_keys)
        )
        if not fits_last_batch:
            task: Task = "regression" if is_regression else "classification"
            resolved_columns = auxiliary_columns._replace(task=task, weight_type=weight_type)
            compatible_batches.append(WindowBatch(resolved_columns))
        compatible_batches[-1].add_window(index, labels, fold_keys)
    return [batch for compatible_batches in batches.values() for batch in compatible_batches]


def _iter_weight_types(
    table: Mapping[str, pl.Series], offsets: IndexArray, auxiliary_columns: AuxiliaryColumns
) -> Iterator[WeightType | None]:
    name = auxiliary_columns.weights
    if name is None:
        yield from repeat(None, len(offsets) - 1)
        return
    for summary in WeightSummary.from_segments(name, table[WEIGHT].to_numpy(), offsets):
        yield summary.resolve_type(
            name, auxiliary_columns.weight_type, is_required=auxiliary_columns.needs_weight_type
        )


def _iter_unique_values(column: pl.Series | None, offsets: IndexArray) -> Iterator[frozenset[Any]]:
    """Yield the set of non-null values in each window."""
    if column is None:
        return repeat(frozenset(), len(offsets) - 1)
    values = column.to_list()
    return (frozenset(values[start:stop]) - {None} for start, stop in pairwise(offsets.tolist()))
