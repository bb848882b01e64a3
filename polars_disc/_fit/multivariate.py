"""Search several columns jointly, for Modified Chi2.

Value counts do not say which values of two columns share a row. This module restores that
information: it maps each row to the index of its value in every column.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from polars_disc._counting.row_partition import RowPartition
from polars_disc._counting.segment_batch import SegmentBatch
from polars_disc._counting.sort_keys import SortKeyColumn
from polars_disc._utils.arrays import AnyArray, IndexArray
from polars_disc._utils.ragged import RaggedArray
from polars_disc.methods.modified_chi2 import JointColumn


def find_joint_cuts(
    method: Any, columns: Sequence[SortKeyColumn], row_partition: RowPartition
) -> list[RaggedArray]:
    """Return the cuts of each column, with one sublist per segment of `row_partition`."""
    assert row_partition.row_indices is not None
    batches = [SegmentBatch(column_keys, row_partition) for column_keys in columns]
    # The last stratum of each segment holds the unlabeled rows, which are not searched.
    class_count = row_partition.strata_per_segment - 1

    cuts_by_column: list[list[AnyArray]] = [[] for _ in columns]
    for segment_id in range(row_partition.segment_count):
        first_stratum = segment_id * row_partition.strata_per_segment
        class_offsets = row_partition.offsets[first_stratum : first_stratum + class_count + 1]
        row_indices = row_partition.row_indices[class_offsets[0] : class_offsets[-1]]
        class_codes = np.arange(class_count).repeat(np.diff(class_offsets))
        joint_columns = [
            _align_rows(column_keys, batch, segment_id, row_indices)
            for column_keys, batch in zip(columns, batches, strict=True)
        ]
        for column_index, cuts in enumerate(method.find_joint_cuts(joint_columns, class_codes)):
            key_dtype = columns[column_index].sort_keys.dtype
            cuts_by_column[column_index].append(cuts.astype(key_dtype))
    return [RaggedArray.from_arrays(cuts) for cuts in cuts_by_column]


def _align_rows(
    column_keys: SortKeyColumn, batch: SegmentBatch, segment_id: int, row_indices: IndexArray
) -> JointColumn:
    """Return a segment's counts, and for each row the index of its value among the unique values.

    A row in a reserved bin gets the negative index `-1 - reserved_index`. If the segment cannot be
    split, the counts are None and all regular rows get index 0.
    """
    inverse_indices = np.zeros(len(row_indices), dtype=np.intp)
    counts = None
    is_splittable, _ = batch.get_splittable_counts(supervised=True)
    if is_splittable[segment_id]:
        counts = batch.get_counts(supervised=True).slice_segments(segment_id, segment_id + 1)
        is_class_present = counts.class_totals[:, 0] > 0
        counts = counts.filter_strata(np.ones(1, dtype=bool), is_class_present)
        unique_values = counts.merge_classes().values
        sort_keys = column_keys.sort_keys[row_indices]
        # `searchsorted` is several times faster on sorted input. Infinities map to the end values.
        order = sort_keys.argsort()
        value_indices = unique_values.searchsorted(sort_keys[order])
        inverse_indices[order] = value_indices.clip(max=len(unique_values) - 1)

    if column_keys.regular_mask is not None and column_keys.reserved_rows is not None:
        is_reserved = ~column_keys.regular_mask[row_indices]
        reserved_row_indices, reserved_indices = column_keys.reserved_rows
        positions = reserved_row_indices.searchsorted(row_indices[is_reserved])
        inverse_indices[is_reserved] = -1 - reserved_indices[positions]
    return JointColumn(counts, inverse_indices)
