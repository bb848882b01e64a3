"""The labeled rows that `compare` cross-validates, and their division into folds."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from polars_disc._utils.arrays import AnyArray, IndexArray
from polars_disc._utils.arrow import Frame, as_polars
from polars_disc._utils.names import make_unique_name
from polars_disc.comparison._preprocessing import is_categorical, is_numeric_like
from polars_disc.errors import ColumnError, DataError
from polars_disc.sklearn._target import assign_stratified_folds, encode_target
from polars_disc.typing import Task

_MIN_ROWS_PER_FOLD = 3


class Split(NamedTuple):
    """The row indices of one cross-validation split."""

    train_indices: IndexArray
    test_indices: IndexArray


@dataclass(frozen=True, eq=False)
class CrossValidationData:
    """The rows that have a target, and that target as class indices or floats."""

    frame: pl.DataFrame
    target: str
    task: Task
    y: AnyArray

    @classmethod
    def from_frame(
        cls,
        frame: Frame,
        target: str,
        task: Task = "auto",
        max_rows: int | None = None,
        seed: int = 0,
    ) -> Self:
        """Collect the labeled rows of `frame`, or a random sample of `max_rows` of them."""
        lazy_frame = as_polars(frame).lazy()
        # The task is inferred from all rows, so that every fold agrees with `fit`.
        encoded_target = encode_target(lazy_frame, target, task)
        _check_predictors(lazy_frame.collect_schema(), target)

        labeled_rows = lazy_frame.filter(encoded_target.y.is_not_null())
        sample = _collect_sample(labeled_rows, max_rows, seed)
        y = sample.select(encoded_target.y).to_series().to_numpy()
        distinct_values, class_indices = np.unique(y, return_inverse=True)
        if len(distinct_values) < 2:
            raise DataError(
                f"the target {target!r} has fewer than two values in the compared rows; "
                "choose another target, or use more rows"
            )
        if encoded_target.is_continuous:
            return cls(sample, target, "regression", y)
        return cls(sample, target, "classification", class_indices)

    def iter_splits(self, fold_count: int, repeat_count: int = 1, seed: int = 0) -> Iterator[Split]:
        """Yield the splits of a repeated cross-validation, stratified by class."""
        row_count = len(self.y)
        min_row_count = _MIN_ROWS_PER_FOLD * fold_count
        if row_count < min_row_count:
            raise DataError(
                f"only {row_count} rows have a target {self.target!r}, and {fold_count} folds need "
                f"{min_row_count}; use more rows or fewer folds"
            )
        rng = np.random.default_rng(seed)
        is_continuous = self.task == "regression"
        for _ in range(repeat_count):
            fold_ids = assign_stratified_folds(self.y, fold_count, rng, is_continuous=is_continuous)
            for fold_id in range(fold_count):
                is_test = fold_ids == fold_id
                yield Split(np.flatnonzero(~is_test), np.flatnonzero(is_test))


def _check_predictors(schema: pl.Schema, target: str) -> None:
    if len(schema) < 2:
        raise ColumnError(f"there is no column to predict {target!r} from; add at least one")
    for name, dtype in schema.items():
        if not (is_numeric_like(dtype) or is_categorical(dtype)):
            raise ColumnError(
                f"cannot predict from {name!r}: its dtype is {dtype}; drop it, or cast it to a "
                "numeric dtype or String"
            )


def _collect_sample(frame: pl.LazyFrame, max_rows: int | None, seed: int) -> pl.DataFrame:
    row_count = frame.select(pl.len()).collect().item()
    if max_rows is None or row_count <= max_rows:
        return frame.collect()

    rng = np.random.default_rng(seed)
    sample_indices = np.sort(rng.choice(row_count, max_rows, replace=False))
    index_series = pl.Series(sample_indices, dtype=pl.get_index_type())
    # A filter on the row index can stream, so only the sample is held in memory.
    index_name = make_unique_name("row_index", frame.collect_schema())
    is_sampled = pl.col(index_name).is_in(index_series.implode())
    return frame.with_row_index(index_name).filter(is_sampled).drop(index_name).collect()
