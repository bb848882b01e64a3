"""The targets of a subgroup search: the rate of a class, or the mean of a continuous column."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from polars_disc._utils.arrays import MIN_DENOMINATOR, FloatArray, IndexArray


@dataclass(frozen=True, eq=False)
class SubgroupTarget:
    """A sparse column whose weighted mean a subgroup should maximize.

    A class is the column that is 1 in the rows of that class and 0 elsewhere.
    """

    row_indices: IndexArray | slice
    """The rows in which the target may be nonzero. Counting a class reads only its own rows."""
    weighted_values: FloatArray | None
    """The target times the weight in those rows, or None if all are 1."""
    class_code: int | None = None
    """None for a continuous target."""
    offset: float = 0.0
    scale: float = 1.0
    """A mean `m` is `offset + m * scale` in the original units of the target."""


def build_class_targets(
    class_codes: IndexArray, weights: FloatArray | None, target_classes: Iterable[int]
) -> list[SubgroupTarget]:
    """Build a target for each of `target_classes`. Unlabeled rows must have a weight of 0."""
    targets = []
    for class_code in target_classes:
        row_indices = np.flatnonzero(class_codes == class_code)
        class_weights = None if weights is None else weights[row_indices]
        targets.append(SubgroupTarget(row_indices, class_weights, class_code))
    return targets


def build_mean_target(values: FloatArray, weights: FloatArray | None) -> SubgroupTarget:
    """Build the target of a high mean. Rows without a finite value must have a weight of 0."""
    if weights is not None:
        values = np.where(weights > 0, values, 0.0)
    # Scaled and centered, so that sums of squares neither overflow nor cancel.
    max_magnitude = float(np.abs(values).max(initial=MIN_DENOMINATOR))
    values = values / max_magnitude
    mean = float(np.average(values, weights=weights))
    values -= mean
    max_deviation = float(np.abs(values).max(initial=MIN_DENOMINATOR))
    values /= max_deviation
    return SubgroupTarget(
        row_indices=slice(None),
        weighted_values=values if weights is None else values * weights,
        offset=mean * max_magnitude,
        scale=max_deviation * max_magnitude,
    )
