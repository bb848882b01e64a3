"""Row indices grouped by stratum, which are computed once and reused for every column."""

from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from polars_disc._columns.metadata import RowMetadata
from polars_disc._columns.target_scaler import TargetScaler
from polars_disc._columns.weights import WeightUnits
from polars_disc._counting.sorting import sort_segments
from polars_disc._counting.value_counts import ROW_COUNT, TARGET_SQUARES, TARGET_SUM, WEIGHT
from polars_disc._utils.arrays import CACHE_BLOCK_SIZE, AnyArray, BoolArray, FloatArray, IndexArray
from polars_disc._utils.parallel import map_in_threads
from polars_disc._utils.ragged import (
    argsort_codes,
    argsort_segments,
    lengths_to_offsets,
    reduce_segments,
)

_MAX_STRATA_FOR_MASK_SCAN = 6
"""Up to this many strata, one comparison pass per stratum is faster than a radix sort."""


@dataclass(frozen=True, eq=False)
class RowPartition:
    """The rows of each stratum of some segments. See `ValueCounts` for these terms.

    The rows of stratum `i` are `row_indices[offsets[i] : offsets[i + 1]]`, where
    `i = segment_id * strata_per_segment + class_code`. The per-row arrays are not reordered or
    filtered, so `row_indices` indexes them.
    """

    row_indices: IndexArray | None
    """None stands for all rows in their original order."""
    offsets: IndexArray
    """Of shape (segment_count * strata_per_segment + 1,)."""
    strata_per_segment: int
    row_sums: dict[str, FloatArray] = field(default_factory=dict)
    """Each row's term of each statistic, such as `WEIGHT`. Empty if every row just counts as 1."""
    target_scaler: TargetScaler | None = None
    """The scaler of a continuous target, with one group for each segment."""
    cumulative_counts: FloatArray | None = None
    """Per row, if the rows are value counts that the query plan has sorted and accumulated."""
    squared_weights: FloatArray | None = None
    """Per row. This and `weight_units` are None unless there are sampling weights."""
    weight_units: WeightUnits | None = None

    @staticmethod
    def from_codes(
        stratum_codes: AnyArray | None,
        segment_count: int,
        strata_per_segment: int,
        row_count: int,
        row_sums: dict[str, FloatArray],
    ) -> RowPartition:
        """Group the rows by stratum index. If `stratum_codes` is None, there is one stratum."""
        stratum_count = segment_count * strata_per_segment
        if stratum_codes is None or not stratum_count:
            row_indices = None
            lengths = np.full(stratum_count, row_count)
        elif stratum_count <= _MAX_STRATA_FOR_MASK_SCAN:
            rows_by_stratum = map_in_threads(
                lambda code: (stratum_codes == code).nonzero()[0],
                range(stratum_count),
                row_count=row_count // 8,  # A comparison is cheap, so threads need more rows.
            )
            row_indices = np.concatenate(rows_by_stratum)
            lengths = np.array([len(rows) for rows in rows_by_stratum])
        else:
            row_indices = argsort_codes(stratum_codes, stratum_count)
            lengths = np.bincount(stratum_codes, minlength=stratum_count)
        return RowPartition(row_indices, lengths_to_offsets(lengths), strata_per_segment, row_sums)

    @staticmethod
    def from_all_rows(metadata: RowMetadata) -> RowPartition:
        """Build a partition with one segment for all rows."""
        return _build_partition(metadata, metadata.class_codes, by_group=False)

    @staticmethod
    def from_groups(metadata: RowMetadata) -> RowPartition:
        """Build a partition with one segment for each group."""
        if metadata.group_codes is None:
            return _build_partition(metadata, metadata.class_codes, by_group=True)
        codes = np.multiply(metadata.group_codes, metadata.strata_per_segment, dtype=np.intp)
        if metadata.class_codes is not None:
            codes += metadata.class_codes
        return _build_partition(metadata, codes, by_group=True)

    @property
    def segment_count(self) -> int:
        """The number of segments."""
        return (len(self.offsets) - 1) // self.strata_per_segment

    @property
    def segment_offsets(self) -> IndexArray:
        """The offsets of the segments in `row_indices`."""
        return self.offsets[:: self.strata_per_segment]

    def gather_rows(self, values: AnyArray) -> AnyArray:
        """Reorder a per-row array by stratum, leaving out the rows that are in none."""
        return values if self.row_indices is None else values.take(self.row_indices)

    def filter_rows(self, keep_mask: BoolArray) -> RowPartition:
        """Keep the rows where `keep_mask`, which has an item for every original row, is true."""
        positions = self.gather_rows(keep_mask).nonzero()[0]
        row_indices = positions if self.row_indices is None else self.row_indices[positions]
        return replace(self, row_indices=row_indices, offsets=positions.searchsorted(self.offsets))

    def select_training_rows(self, keep_mask: BoolArray) -> RowPartition:
        """Filter the rows, and recompute the weight units as a fit on only these rows would."""
        row_partition = self.filter_rows(keep_mask)
        if self.weight_units is None:
            return row_partition
        return row_partition.with_weight_units(self.weight_units.scale)

    def with_weight_units(self, scale: FloatArray) -> RowPartition:
        """Compute each stratum's weight units. The weights have been divided by `scale`."""
        assert self.squared_weights is not None

        def sum_strata(terms: FloatArray) -> FloatArray:
            sums = reduce_segments(np.add, self.gather_rows(terms), self.offsets)
            return sums.reshape(-1, self.strata_per_segment).T

        weight_units = WeightUnits.from_sums(
            scale,
            weights=sum_strata(self.row_sums[WEIGHT]),
            squared_weights=sum_strata(self.squared_weights),
            row_counts=sum_strata(self.row_sums[ROW_COUNT]),
        )
        return replace(self, weight_units=weight_units)

    def sort_strata(self, sort_keys: AnyArray) -> tuple[AnyArray, dict[str, FloatArray]]:
        """Return `sort_keys` ordered by stratum and value, and `row_sums` in the same order."""
        if not self.row_sums:
            # Sorting the values directly is much faster than an argsort.
            return sort_segments(sort_keys, self.offsets, self.row_indices), {}
        order = argsort_segments(self.gather_rows(sort_keys), self.offsets)
        if self.row_indices is not None:
            order = self.row_indices.take(order)
        sorted_sums = {name: terms.take(order) for name, terms in self.row_sums.items()}
        return sort_keys.take(order), sorted_sums

    def build_out_of_fold_partitions(
        self, metadata: RowMetadata, *, use_global_fallback: bool
    ) -> tuple[list[RowPartition], IndexArray | None]:
        """Build the training segments for cross-fitting: each segment without each fold's rows.

        If `use_global_fallback` is true, a group that occurs in only one fold is encoded by an
        additional segment, which has all rows of the other folds.

        Returns
        -------
        batches : list of RowPartition
            The training segments, split into batches. Empty without folds.
        segment_ids : ndarray of shape (fold_count * segment_count,), or None
            The training segment that encodes each fold and group, numbered across all batches.
        """
        fold_codes = metadata.fold_codes
        if fold_codes is None or not self.segment_count or not metadata.fold_count:
            return [], None
        training_partitions = map_in_threads(
            lambda fold: self.select_training_rows(fold_codes != fold),
            range(metadata.fold_count),
            row_count=metadata.row_count,
        )
        is_empty = np.array(
            [np.diff(partition.segment_offsets) == 0 for partition in training_partitions]
        )
        segment_ids = np.arange(is_empty.size).reshape(is_empty.shape)
        if use_global_fallback and is_empty.any():
            all_rows = RowPartition.from_all_rows(metadata)
            fallback_folds = np.flatnonzero(is_empty.any(axis=1))
            for segment_id, fold in enumerate(fallback_folds, start=segment_ids.size):
                segment_ids[fold, is_empty[fold]] = segment_id
                training_partitions.append(all_rows.select_training_rows(fold_codes != fold))

        batches = [
            batch for partition in training_partitions for batch in partition.split_into_batches()
        ]
        return batches, segment_ids.ravel()

    def repeat_for_columns(self, column_count: int, row_count: int) -> RowPartition:
        """Return the partition of `column_count` concatenated columns of `row_count` rows each."""
        if column_count == 1:
            return self
        row_indices = self.row_indices
        if row_indices is not None:
            column_starts = np.arange(column_count) * row_count
            row_indices = np.add.outer(column_starts, row_indices).ravel()
        offsets = lengths_to_offsets(np.tile(np.diff(self.offsets), column_count))
        row_sums = {name: np.tile(terms, column_count) for name, terms in self.row_sums.items()}
        segment_ids = np.tile(np.arange(self.segment_count), column_count)
        return replace(
            self._select_segment_scales(segment_ids),
            row_indices=row_indices,
            offsets=offsets,
            row_sums=row_sums,
        )

    def split_into_batches(self) -> list[RowPartition]:
        """Split into batches of consecutive segments that fit the CPU cache, or of one long one."""
        if self.segment_count == 0:
            return []
        if self.segment_count == 1:
            return [self]
        assert self.row_indices is not None
        # Each stratum counts as one more row, because even an empty one takes memory.
        sizes = np.diff(self.segment_offsets) + self.strata_per_segment
        is_long = sizes > CACHE_BLOCK_SIZE // 2
        block_indices = sizes.cumsum() // CACHE_BLOCK_SIZE
        starts_batch = is_long[1:] | is_long[:-1] | (block_indices[1:] > block_indices[:-1])
        batch_starts = starts_batch.nonzero()[0] + 1

        batches = []
        for start, stop in pairwise([0, *batch_starts.tolist(), self.segment_count]):
            first_stratum = start * self.strata_per_segment
            offsets = self.offsets[first_stratum : stop * self.strata_per_segment + 1]
            row_indices = self.row_indices[offsets[0] : offsets[-1]]
            batch = self._select_segment_scales(slice(start, stop))
            batches.append(replace(batch, row_indices=row_indices, offsets=offsets - offsets[0]))
        return batches

    def _select_segment_scales(self, segment_ids: IndexArray | slice) -> RowPartition:
        """Subset only the per-segment fields. The caller must replace the rows to match."""
        target_scaler = self.target_scaler
        if target_scaler is not None:
            target_scaler = target_scaler.gather_groups(segment_ids)
        weight_units = self.weight_units
        if weight_units is not None:
            weight_units = weight_units.select_segments(segment_ids)
        return replace(self, target_scaler=target_scaler, weight_units=weight_units)


def _build_partition(
    metadata: RowMetadata, stratum_codes: AnyArray | None, *, by_group: bool
) -> RowPartition:
    """Build a partition of the rows of positive weight, with a segment per group if `by_group`."""
    statistics = metadata.compute_sufficient_statistics(by_group=by_group)
    optional_sums = {
        WEIGHT: statistics.weights,
        ROW_COUNT: statistics.row_counts,
        TARGET_SUM: statistics.target_sums,
        TARGET_SQUARES: statistics.target_squares,
    }
    row_sums = {name: terms for name, terms in optional_sums.items() if terms is not None}
    segment_count = metadata.group_count if by_group else 1
    target_scaler = metadata.target_scaler
    if target_scaler is not None and not by_group:
        target_scaler = target_scaler.merge_groups()

    row_partition = RowPartition.from_codes(
        stratum_codes, segment_count, metadata.strata_per_segment, metadata.row_count, row_sums
    )
    row_partition = replace(
        row_partition,
        target_scaler=target_scaler,
        cumulative_counts=metadata.cumulative_counts,
        squared_weights=statistics.squared_weights,
    )
    if metadata.has_weight is not None:
        row_partition = row_partition.filter_rows(metadata.has_weight)
    if statistics.squared_weights is None:
        return row_partition
    weight_scales = metadata.weight_scales[:-1] if by_group else metadata.weight_scales[-1:]
    return row_partition.with_weight_units(weight_scales)
