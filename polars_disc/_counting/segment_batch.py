"""Count a batch of segments by sorting, and derive the `ValueCounts` that each method receives."""

import math

import numpy as np

from polars_disc._counting.prebinning import Prebinning
from polars_disc._counting.row_partition import RowPartition
from polars_disc._counting.sort_keys import SortKeyColumn
from polars_disc._counting.value_counts import WEIGHT, ValueCounts
from polars_disc._utils.arrays import AnyArray, BoolArray, FloatArray
from polars_disc._utils.ragged import get_cumsum_indices, lengths_to_offsets, offsets_to_segment_ids


class SegmentBatch:
    """The counts of segments that are searched together, which all methods share.

    Parameters
    ----------
    column_keys
        One column, or several compatible columns concatenated.
    row_partition
        The rows of each stratum. With a target, the last class holds the unlabeled rows.
    prebinning
        The bounds of the prebins, if the values are their midpoints.
    min_max_only
        If true, only the minimum and maximum of each stratum are needed, which saves the sort.
    """

    def __init__(
        self,
        column_keys: SortKeyColumn,
        row_partition: RowPartition,
        prebinning: Prebinning | None = None,
        *,
        min_max_only: bool = False,
    ) -> None:
        sort_keys = column_keys.sort_keys
        self.column_keys = column_keys._replace(
            sort_keys=sort_keys[:0].copy(), reserved_rows=None, regular_mask=None
        )
        """The column without its per-row arrays, so that they can be freed."""
        self.prebinning = prebinning
        self.target_scaler = row_partition.target_scaler
        self.segment_count = row_partition.segment_count
        self.reserved_sums = _sum_reserved_bins(column_keys, row_partition)
        """Each statistic's sums, of shape (segment_count, reserved_bin_count, class_count)."""

        if column_keys.regular_mask is not None:
            row_partition = row_partition.filter_rows(column_keys.regular_mask)
        counts = _count_min_max(sort_keys, row_partition) if min_max_only else None
        if counts is None:
            counts = _count_sorted_values(sort_keys, row_partition)
        self.regular_counts = counts
        """All values that belong in a regular bin, including infinities."""
        self.finite_counts = counts
        """The same object as `regular_counts` if there are no infinities."""
        if sort_keys.dtype.kind == "f" and np.isinf(counts.get_min_max()).any():
            self.finite_counts = counts.filter_values(np.isfinite(counts.values))

        self._labeled_counts: ValueCounts | None = None
        self._splittable_counts: dict[bool, tuple[BoolArray, ValueCounts | None]] = {}

    def get_counts(self, *, supervised: bool) -> ValueCounts:
        """Return the counts that a method is fitted on.

        An unsupervised method gets the finite values. A supervised method gets the labeled rows,
        with each infinity clipped to the nearest finite value.
        """
        if not supervised:
            return self.finite_counts
        if self._labeled_counts is None:
            counts = _drop_unlabeled_rows(self.regular_counts)
            has_infinities = self.finite_counts is not self.regular_counts
            self._labeled_counts = _clip_infinities(counts) if has_infinities else counts
        return self._labeled_counts

    def get_splittable_counts(self, *, supervised: bool) -> tuple[BoolArray, ValueCounts | None]:
        """Return a mask of the segments that can be split, and their counts, or None if none can.

        A segment needs two unique values and, for a supervised method of classes, two classes.
        """
        if supervised not in self._splittable_counts:
            counts = self.get_counts(supervised=supervised)
            minimum, maximum = counts.get_min_max()
            is_splittable = minimum != maximum
            if supervised and self.target_scaler is None:
                is_splittable &= (counts.class_totals > 0).sum(axis=0) > 1
            splittable_counts = None
            if is_splittable.any():
                all_classes = np.ones(counts.class_count, dtype=bool)
                splittable_counts = counts.filter_strata(is_splittable, all_classes)
            self._splittable_counts[supervised] = (is_splittable, splittable_counts)
        return self._splittable_counts[supervised]


def _sum_reserved_bins(
    column_keys: SortKeyColumn, row_partition: RowPartition
) -> dict[str, FloatArray]:
    """Return each statistic's sums, of shape (segment_count, reserved_bin_count, class_count)."""
    class_count = row_partition.strata_per_segment
    reserved_bin_count = len(column_keys.column.special_codes) + 1
    shape = (row_partition.segment_count, reserved_bin_count, class_count)
    reserved_rows = column_keys.reserved_rows
    if column_keys.regular_mask is None or reserved_rows is None:
        return {name: np.zeros(shape) for name in (WEIGHT, *row_partition.row_sums)}

    reserved_partition = row_partition.filter_rows(~column_keys.regular_mask)
    bin_index_by_row = np.empty(len(column_keys.sort_keys), np.min_scalar_type(reserved_bin_count))
    bin_index_by_row[reserved_rows.row_indices] = reserved_rows.reserved_indices

    # Each reserved row's flat index in `shape`: its stratum's first bin, plus its bin's offset.
    segment_ids, class_codes = np.divmod(np.arange(shape[0] * class_count), class_count)
    stratum_starts = segment_ids * reserved_bin_count * class_count + class_codes
    flat_indices = stratum_starts.repeat(np.diff(reserved_partition.offsets))
    flat_indices += np.multiply(
        reserved_partition.gather_rows(bin_index_by_row), class_count, dtype=np.intp
    )

    # Without weights, `bincount` counts the rows.
    reserved_terms: dict[str, FloatArray | None] = {WEIGHT: None}
    for name, row_terms in row_partition.row_sums.items():
        reserved_terms[name] = reserved_partition.gather_rows(row_terms)
    return {
        name: np.bincount(flat_indices, terms, math.prod(shape)).astype(np.float64).reshape(shape)
        for name, terms in reserved_terms.items()
    }


def _count_sorted_values(sort_keys: AnyArray, row_partition: RowPartition) -> ValueCounts:
    counts = _read_cumulative_counts(sort_keys, row_partition)
    if counts is not None:
        return counts
    values, row_sums = row_partition.sort_strata(sort_keys)
    return ValueCounts.from_sorted(
        values,
        row_partition.offsets,
        row_partition.strata_per_segment,
        row_sums,
        row_partition.weight_units,
    )


def _read_cumulative_counts(sort_keys: AnyArray, row_partition: RowPartition) -> ValueCounts | None:
    """Reuse the query plan's sort and cumulative sum, or return None if they do not apply.

    They apply if each stratum is a contiguous, strictly ascending range of the plan's rows. They
    do not with weights, folds, a continuous target, or a special code between regular values.
    """
    plan_counts = row_partition.cumulative_counts
    if plan_counts is None or row_partition.row_sums.keys() != {WEIGHT}:
        return None
    offsets = row_partition.offsets
    row_indices = row_partition.row_indices
    if row_indices is None:
        row_indices = np.arange(len(sort_keys))
    values = sort_keys[row_indices]
    is_in_sequence = np.ones(len(values) + 1, dtype=bool)
    is_in_sequence[1:-1] = (row_indices[1:] == row_indices[:-1] + 1) & (values[1:] > values[:-1])
    is_in_sequence[offsets] = True
    if not is_in_sequence.all():
        return None

    # The plan orders the strata differently and includes missing values. So each stratum's counts
    # are shifted to continue from the previous stratum's.
    lengths = np.diff(offsets)
    is_nonempty = lengths > 0
    first_rows = row_indices[offsets[:-1][is_nonempty]]
    last_rows = row_indices[offsets[1:][is_nonempty] - 1]
    counts_at_start = np.append(0.0, plan_counts)[first_rows]
    counts_at_stop = plan_counts[last_rows]
    shifts = (counts_at_stop - counts_at_start).cumsum() - counts_at_stop
    sums = np.append(0.0, plan_counts[row_indices] + shifts.repeat(lengths[is_nonempty]))
    sums = sums[get_cumsum_indices(row_partition.segment_offsets)]
    return ValueCounts(values, offsets, row_partition.strata_per_segment, {WEIGHT: sums})


def _count_min_max(sort_keys: AnyArray, row_partition: RowPartition) -> ValueCounts | None:
    """Count only each stratum's extremes. Return None if an infinity hides a finite extreme."""
    values = row_partition.gather_rows(sort_keys)
    is_nonempty = row_partition.offsets[1:] > row_partition.offsets[:-1]
    starts = row_partition.offsets[:-1][is_nonempty]
    min_max = np.array((np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)))
    if np.isinf(min_max).any():
        return None
    offsets = lengths_to_offsets(2 * is_nonempty)
    return ValueCounts.from_sorted(min_max.T.ravel(), offsets, row_partition.strata_per_segment)


def _drop_unlabeled_rows(counts: ValueCounts) -> ValueCounts:
    if counts.class_count == 1:
        # No row is labeled. `ValueCounts` needs at least one class, so that class is emptied.
        return counts.filter_values(np.zeros(len(counts.values), dtype=bool))
    all_segments = np.ones(counts.segment_count, dtype=bool)
    is_labeled = np.arange(counts.class_count) < counts.class_count - 1
    return counts.filter_strata(all_segments, is_labeled)


def _clip_infinities(counts: ValueCounts) -> ValueCounts:
    """Replace each infinity with the nearest finite value of its segment."""
    finite_min_max = counts.filter_values(np.isfinite(counts.values)).get_min_max()
    minimum, maximum = finite_min_max[:, offsets_to_segment_ids(counts.segment_offsets)]
    value_sums = {name: counts.get_value_sums(name) for name in counts.cumulative_sums}
    return ValueCounts.from_sorted(
        counts.values.clip(minimum, maximum),
        counts.offsets,
        counts.class_count,
        value_sums,
        counts.weight_units,
    )
