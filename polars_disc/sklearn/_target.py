"""Convert a target and weights to floats, by the same rules as `fit`."""

from typing import NamedTuple

import numpy as np
import polars as pl

from polars_disc._columns.auxiliary import LABEL, WEIGHT, AuxiliaryColumns, resolve_column
from polars_disc._counting.partitioned_frame import PartitionedFrame
from polars_disc._counting.reader import ColumnReader
from polars_disc._utils.arrays import AnyArray, IndexArray
from polars_disc.typing import Task, WeightType


class EncodedTarget(NamedTuple):
    """Elementwise Float64 expressions for the target and the weights."""

    y: pl.Expr
    """The target's value or class index. It is null where the target is missing."""
    weight: pl.Expr
    """Frequency weights unchanged, or sampling weights scaled to a mean of 1."""
    is_continuous: bool
    weight_type: WeightType | None
    """Integer weights are frequencies, as in scikit-learn. None if there are no weights."""


def encode_target(
    frame: pl.DataFrame | pl.LazyFrame, target: str | None, task: Task, weights: str | None = None
) -> EncodedTarget:
    """Validate the target and the weights, and infer the task from all rows of `frame`."""
    schema = frame.collect_schema()
    target_column = None if target is None else resolve_column(target, schema, "target")
    weight_column = None if weights is None else resolve_column(weights, schema, "weights column")
    auxiliary_columns = AuxiliaryColumns.from_columns(target_column, weight_column, task=task)
    metadata = ColumnReader(PartitionedFrame.from_frame(frame), auxiliary_columns).read_metadata()

    y = auxiliary_columns.columns.get(LABEL, pl.lit(None))
    if metadata.target is not None and metadata.target.labels is not None:
        label_dtype = frame.lazy().select(y).collect_schema().dtypes()[0]
        labels = pl.Series(metadata.target.labels, dtype=label_dtype)
        y = y.replace_strict(labels, pl.Series(range(len(labels))), default=None)

    weight = auxiliary_columns.columns.get(WEIGHT, pl.lit(1.0))
    if metadata.weight_type == "sampling":
        is_used = weight > 0 if target is None else y.is_not_null()
        mean_weight = frame.lazy().select(weight.filter(is_used).mean()).collect().item()
        weight /= mean_weight or 1.0

    return EncodedTarget(
        y=y.cast(pl.Float64),
        weight=weight,
        is_continuous=metadata.target_scaler is not None,
        weight_type=None if weights is None else metadata.weight_type or "frequency",
    )


def assign_stratified_folds(
    y: AnyArray, fold_count: int, rng: np.random.Generator, *, is_continuous: bool
) -> IndexArray:
    """Assign a random fold to each row, stratified by class unless `y` is continuous."""
    row_order = rng.permutation(len(y))
    if not is_continuous:
        # Unlike `StratifiedKFold`, round-robin assignment accepts classes smaller than fold_count.
        row_order = row_order[np.argsort(y[row_order], kind="stable")]
    fold_ids = np.empty(len(y), dtype=np.intp)
    fold_ids[row_order] = np.arange(len(y)) % fold_count
    return fold_ids
