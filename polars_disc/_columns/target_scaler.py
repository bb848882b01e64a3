"""Scale a continuous target to [0, 2), so that its sums keep their precision at any magnitude."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_disc._columns.dtypes import MAX_EXACT_FLOAT_INTEGER
from polars_disc._columns.target import make_infinite_target_error
from polars_disc._columns.weights import round_down_to_power_of_two
from polars_disc._utils.arrays import AnyArray, FloatArray, IndexArray


class TargetScaler(NamedTuple):
    """The transform `(y - offset - minimum) / scales` of a continuous target, for each group."""

    offset: int
    """Subtracted in integer arithmetic first, if the target is too large for Float64."""
    minimum: FloatArray
    """The minimum of `y - offset`, of shape (group_count,)."""
    maximum: FloatArray
    """The maximum of `y - offset`, of shape (group_count,)."""

    @staticmethod
    def from_series(
        name: str, target: pl.Series, group_codes: AnyArray | None, group_count: int
    ) -> TargetScaler:
        """Compute the range of `target` in each group, ignoring nulls. Raise if it is infinite."""
        global_minimum: Any = target.min() or 0
        needs_offset = target.dtype.is_integer() and abs(global_minimum) > MAX_EXACT_FLOAT_INTEGER
        offset = global_minimum if needs_offset else 0
        global_minimum -= offset
        values = subtract_offset(target, offset).to_numpy()

        def reduce_groups(operation: np.ufunc) -> FloatArray:
            extremes = np.full(group_count, np.nan)
            if group_codes is None:
                extremes[:] = operation.reduce(values, initial=np.nan)
            else:
                operation.at(extremes, group_codes, values)
            extremes[np.isnan(extremes)] = global_minimum  # Groups without a labeled row.
            return extremes

        minimum = reduce_groups(np.fmin)
        maximum = reduce_groups(np.fmax)
        with np.errstate(all="ignore"):
            global_range = maximum.max(initial=global_minimum) - global_minimum
        if not np.isfinite(global_range):
            raise make_infinite_target_error(name)
        return TargetScaler(offset, minimum, maximum)

    @property
    def scales(self) -> FloatArray:
        """Each group's range, rounded down to a power of two so that dividing by it is exact."""
        return round_down_to_power_of_two(self.maximum - self.minimum)

    def gather_groups(self, group_indices: IndexArray | slice) -> TargetScaler:
        """Return the scaler of the groups at `group_indices`."""
        return TargetScaler(self.offset, self.minimum[group_indices], self.maximum[group_indices])

    def merge_groups(self) -> TargetScaler:
        """Return a scaler with one group that covers the ranges of all groups."""
        if not len(self.minimum):
            return TargetScaler(self.offset, np.zeros(1), np.zeros(1))
        minimum = self.minimum.min(keepdims=True)
        maximum = self.maximum.max(keepdims=True)
        return TargetScaler(self.offset, minimum, maximum)

    def inverse_transform(self, means: FloatArray, group_indices: IndexArray) -> FloatArray:
        """Convert means of the scaled target back to the target's units."""
        return means * self.scales[group_indices] + self.minimum[group_indices] + float(self.offset)


def subtract_offset[ColumnT: (pl.Expr, pl.Series)](target: ColumnT, offset: int) -> ColumnT:
    """Subtract `offset` from `target` exactly, then cast the result to Float64."""
    if offset:
        target = target.cast(pl.Int128) - pl.Series([offset], dtype=pl.Int128)
    return target.cast(pl.Float64)


def compute_weighted_moments(
    values: Any, minimum: Any, scale: Any, weights: Any
) -> tuple[Any, Any]:
    """Compute `w * y` and `w * y**2` of the scaled target y, from arrays or from expressions."""
    scaled_values = (values - minimum) / scale
    weighted_values = scaled_values * weights
    return weighted_values, weighted_values * scaled_values
