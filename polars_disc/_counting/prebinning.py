"""Select at most `max_candidates` thresholds, which divide a column into *prebins*.

The thresholds are the column's most extreme values, so that outliers keep separate prebins, and
the values with the smallest hashes (a bottom-k sketch). This sample follows the ranks of the
unique values rather than their magnitudes, and is independent of row order and partitioning.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import polars as pl

from polars_disc._columns.dtypes import DtypeConverter, PhysicalValue
from polars_disc._counting.partitioned_frame import PartitionedFrame, iter_batches
from polars_disc._utils.arrays import FIBONACCI_HASH_MULTIPLIER, AnyArray
from polars_disc._utils.ragged import mark_run_starts

_THRESHOLDS_PER_EXTREME_VALUE = 16
"""Each tail of the column gets one in this many thresholds."""


@dataclass(frozen=True, eq=False)
class Prebinning:
    """The minimum and maximum sort key of each non-empty prebin, in ascending order.

    Methods see each prebin as a single value, the midpoint of these two.
    """

    min_keys: AnyArray
    max_keys: AnyArray

    def get_gap_bounds(
        self, lower_midpoints: AnyArray, upper_midpoints: AnyArray
    ) -> tuple[AnyArray, AnyArray]:
        """Return the maximum of each lower prebin and the minimum of each upper prebin."""
        lower_prebins = self.max_keys.searchsorted(lower_midpoints)
        upper_prebins = self.max_keys.searchsorted(upper_midpoints)
        return self.max_keys[lower_prebins], self.min_keys[upper_prebins]

    def is_inside_prebin(self, cuts: AnyArray) -> AnyArray:
        """Return which cuts split a prebin, so that the counts on either side are unknown."""
        prebins = self.max_keys.searchsorted(cuts, side="right").clip(max=len(self.max_keys) - 1)
        is_inside: AnyArray = (self.min_keys[prebins] <= cuts) & (cuts < self.max_keys[prebins])
        return is_inside


def select_thresholds(source: PartitionedFrame, values: pl.Expr, max_count: int) -> pl.Series:
    """Select `max_count` of the unique values, or all if there are fewer, in ascending order."""
    partition_sketches = source.map(partial(_sketch_partition, max_count), [values])
    sketch = reduce(partial(_update_bottom_k_sketch, max_count), partition_sketches)
    if len(sketch) <= max_count:
        return sketch
    tail_size = _get_tail_size(max_count)
    hash_order = _hash_values(sketch[tail_size:-tail_size]).argsort(kind="stable")
    interior_indices = tail_size + np.sort(hash_order[: max_count - 2 * tail_size])
    return pl.concat([sketch.head(tail_size), sketch[interior_indices], sketch.tail(tail_size)])


def get_isolating_thresholds(
    converter: DtypeConverter, values: Sequence[PhysicalValue]
) -> list[PhysicalValue]:
    """Return `values` and their predecessors, which puts each value in a separate prebin."""
    float_type = converter.float_type
    predecessors: list[PhysicalValue]
    if float_type is None:
        predecessors = [value - 1 for value in values]
    else:
        predecessors = [
            float(np.nextafter(float_type(value), float_type(-np.inf))) for value in values
        ]
    return [*values, *predecessors]


def _sketch_partition(max_count: int, frame: pl.DataFrame | pl.LazyFrame) -> pl.Series:
    sketch = pl.Series(dtype=frame.collect_schema().dtypes()[0])
    for batch in iter_batches(frame):
        sketch = _update_bottom_k_sketch(max_count, sketch, batch.to_series())
    return sketch


def _update_bottom_k_sketch(max_count: int, sketch: pl.Series, new_values: pl.Series) -> pl.Series:
    """Return the sorted unique values that can still become thresholds.

    These are both tails and the `max_count + 1` smallest hashes. The extra one shows that the
    column has more than `max_count` unique values.
    """
    values = pl.concat([sketch, new_values]).drop_nulls()
    if values.dtype in (pl.Int128, pl.UInt128):
        values = values.unique().sort()
    else:
        sorted_values = np.sort(values.to_numpy())
        is_first = mark_run_starts(sorted_values, np.array([0, len(sorted_values)]))[:-1]
        # Adding 0 turns -0.0 into 0.0, so that both have the same hash.
        values = pl.Series(sorted_values[is_first] + 0)
    if len(values) <= max_count + 1:
        return values

    hashes = _hash_values(values)
    keep_mask = hashes <= np.partition(hashes, max_count)[max_count]
    tail_size = _get_tail_size(max_count)
    keep_mask[:tail_size] = True
    keep_mask[-tail_size:] = True
    return values.filter(pl.Series(keep_mask))


def _get_tail_size(max_count: int) -> int:
    # At least two, because the outermost value may be infinite.
    return max(2, max_count // _THRESHOLDS_PER_EXTREME_VALUE)


def _hash_values(values: pl.Series) -> AnyArray:
    """Hash by xorshift and multiplication. `Series.hash` may change between Polars versions."""
    dtype_64_bit = pl.Float64 if values.dtype.is_float() else pl.UInt64
    bits: AnyArray = values.cast(dtype_64_bit, wrap_numerical=True).to_numpy().view(np.uint64)
    for _ in range(2):
        bits = bits ^ (bits >> np.uint64(32))
        bits *= FIBONACCI_HASH_MULTIPLIER
    return bits
