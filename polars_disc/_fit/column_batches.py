"""Fit the columns of one in-memory chunk, counting each column once for all of its methods.

The overhead of a NumPy call dominates on short columns. So columns with the same dtype, special
codes and methods are concatenated into a column batch that fits the CPU cache, and each becomes one
or more segments of a single search. A long column is a batch of one.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial
from itertools import batched, pairwise

import numpy as np
import polars as pl

from polars_disc._binning.features import keep_matching_indicators
from polars_disc._binning.state import FittedBins, FittedColumn, MethodConfig
from polars_disc._columns.spec import ColumnSpec
from polars_disc._counting.reader import ColumnChunk
from polars_disc._counting.row_partition import RowPartition
from polars_disc._counting.segment_batch import SegmentBatch
from polars_disc._counting.sort_keys import SortKeyColumn
from polars_disc._fit.config import FitConfig
from polars_disc._fit.limits import check_bin_count
from polars_disc._fit.method_assignment import MethodSet
from polars_disc._fit.multivariate import find_joint_cuts
from polars_disc._fit.segments import fit_segments
from polars_disc._utils.arrays import CACHE_BLOCK_SIZE, IndexArray
from polars_disc._utils.parallel import check_cancelled, map_in_threads
from polars_disc._utils.ragged import RaggedArray, lengths_to_offsets
from polars_disc.methods import Method

type FittedColumns = dict[ColumnSpec, list[FittedColumn]]
"""For each column, one result per method."""


class ChunkFitter:
    """Fits the columns of a chunk. It removes their values from the chunk to free the memory."""

    def __init__(
        self, chunk: ColumnChunk, method_sets: Mapping[ColumnSpec, MethodSet], config: FitConfig
    ) -> None:
        self._chunk = chunk
        self._method_sets = method_sets
        self._config = config
        self._row_count = chunk.metadata.row_count
        self._row_partitions_by_column_count: dict[int, list[RowPartition]] = {}
        self._joint_cuts: dict[tuple[ColumnSpec, Method], Sequence[RaggedArray]] = {}
        """The cuts of multivariate methods, with one item per row partition."""

    def fit_columns(self) -> FittedColumns:
        """Fit every column of the chunk with each of its methods."""
        self._run_multivariate_searches()

        stratum_count = sum(
            row_partition.segment_count * row_partition.strata_per_segment
            for row_partition in self._chunk.row_partitions
        )
        batch_size = max(CACHE_BLOCK_SIZE // (self._row_count + stratum_count), 1)
        column_batches = list(self._iter_column_batches(batch_size))

        fitted_columns: FittedColumns = {}
        row_count = batch_size * self._row_count
        for result in map_in_threads(self._fit_column_batch, column_batches, row_count=row_count):
            fitted_columns.update(result)
        return fitted_columns

    def _run_multivariate_searches(self) -> None:
        """Find the cuts of the methods that need all of their columns at once."""
        values = self._chunk.values
        for method in self._config.explicit_methods:
            if not method.has_joint_search:
                continue
            columns = [column for column in values if method in self._method_sets[column].methods]
            if not columns:
                continue
            column_keys = [_build_sort_keys(column, values[column]) for column in columns]
            cuts_by_partition = [
                find_joint_cuts(method, column_keys, row_partition)
                for row_partition in self._chunk.row_partitions
            ]
            cuts_by_column = zip(*cuts_by_partition, strict=True)
            for column, cuts in zip(columns, cuts_by_column, strict=True):
                self._joint_cuts[column, method] = cuts

    def _iter_column_batches(self, batch_size: int) -> Iterator[Sequence[ColumnSpec]]:
        compatible_columns: dict[Hashable, list[ColumnSpec]] = defaultdict(list)
        for column in self._chunk.values:
            # The sort keys of levels and of 128-bit values are specific to one column, and so
            # are joint cuts.
            if column.converter is None or column.converter.is_128_bit or self._joint_cuts:
                key: Hashable = column
            else:
                key = (column.dtype, column.special_codes, self._method_sets[column])
            compatible_columns[key].append(column)
        for columns in compatible_columns.values():
            yield from batched(columns, batch_size, strict=False)

    def _fit_column_batch(self, columns: Sequence[ColumnSpec]) -> FittedColumns:
        check_cancelled()
        first_column = columns[0]
        method_set = self._method_sets[first_column]
        for method in method_set.methods:
            check_bin_count(method, first_column, self._chunk.metadata)

        # The last row partition holds all rows and takes longest, so both steps start with it.
        row_count = len(columns) * self._row_count
        row_partitions = self._get_row_partitions(len(columns))
        partition_indices = range(len(row_partitions))[::-1]
        segment_batches = self._count_values(columns, row_partitions[::-1])
        tasks = list(zip(partition_indices, segment_batches, strict=True))
        results = map_in_threads(
            lambda task: self._fit_methods(first_column, *task), tasks, row_count=row_count
        )
        results.reverse()

        bins_by_method = {
            name: FittedBins.concat([result[name] for result in results])
            for name in method_set.by_name
        }
        return self._split_by_column(columns, method_set, bins_by_method)

    def _get_row_partitions(self, column_count: int) -> list[RowPartition]:
        """Return the chunk's row partitions, repeated for `column_count` concatenated columns."""
        if column_count not in self._row_partitions_by_column_count:
            self._row_partitions_by_column_count[column_count] = [
                row_partition.repeat_for_columns(column_count, self._row_count)
                for row_partition in self._chunk.row_partitions
            ]
        return self._row_partitions_by_column_count[column_count]

    def _count_values(
        self, columns: Sequence[ColumnSpec], row_partitions: Sequence[RowPartition]
    ) -> list[SegmentBatch]:
        """Count the values in each row partition. The rows are freed before any search starts."""
        column_keys = _build_sort_keys(
            columns[0],
            pl.concat([self._chunk.values.pop(column) for column in columns], rechunk=False),
        )
        count_segments = partial(SegmentBatch, column_keys, prebinning=self._chunk.prebinning)
        row_count = len(columns) * self._row_count
        return map_in_threads(count_segments, row_partitions, row_count=row_count)

    def _fit_methods(
        self, column: ColumnSpec, partition_index: int, batch: SegmentBatch
    ) -> dict[str, FittedBins]:
        """Fit each method of `column` to the segments of one row partition."""
        bins_by_method = {}
        for name, method in self._method_sets[column].by_name.items():
            check_cancelled()
            joint_cuts = None
            if method.has_joint_search:
                joint_cuts = self._joint_cuts[column, method][partition_index]
            bins_by_method[name] = fit_segments(
                method, batch, round_cuts=self._config.round_cuts, joint_cuts=joint_cuts
            )
        return bins_by_method

    def _split_by_column(
        self,
        columns: Sequence[ColumnSpec],
        method_set: MethodSet,
        bins_by_method: Mapping[str, FittedBins],
    ) -> FittedColumns:
        """Distribute the segments of a column batch to its columns."""
        out_of_fold_ids, full_data_ids = self._compute_segment_ids(len(columns))
        fitted_columns: FittedColumns = {column: [] for column in columns}
        for name, bins in bins_by_method.items():
            method_config = MethodConfig.from_method(method_set.by_name[name])
            if method_config.criteria:
                # The outputs are rule indicators, and every rule has a cut.
                segment_has_output = bins.binning.regular_bin_counts > 1
            else:
                segment_has_output = bins.has_multiple_bins(self._config.missing)
            has_output = segment_has_output[full_data_ids].any(axis=1).tolist()

            for index, column in enumerate(columns):
                column_bins = bins
                segment_ids = None
                if out_of_fold_ids is not None:
                    column_bins = _gather_with_folds(
                        bins, out_of_fold_ids[index], full_data_ids[index]
                    )
                elif len(columns) > 1:
                    # `FittedColumn` gathers these segments on first use.
                    segment_ids = full_data_ids[index]
                fitted_column = FittedColumn(
                    column.name, name, method_config, column_bins, has_output[index], segment_ids
                )
                fitted_columns[column].append(fitted_column)
        return fitted_columns

    def _compute_segment_ids(self, column_count: int) -> tuple[IndexArray | None, IndexArray]:
        """Locate each column's segments in the concatenated results of a column batch.

        Returns
        -------
        out_of_fold_ids : ndarray of shape (column_count, fold_count * group_count) or None
            The segment that encodes each fold and group. None without folds.
        full_data_ids : ndarray of shape (column_count, full_data_segment_count)
            The segments that exclude no fold: one per `by` group, and then one for all rows.
        """
        chunk = self._chunk
        segment_counts = [row_partition.segment_count for row_partition in chunk.row_partitions]
        partition_offsets = lengths_to_offsets(np.array(segment_counts))
        # The results are ordered by row partition, then by column, then by segment.
        segment_ids = np.hstack(
            [
                np.arange(start, stop).reshape(column_count, -1)
                for start, stop in pairwise(partition_offsets * column_count)
            ]
        )
        full_data_ids = segment_ids[:, partition_offsets[chunk.fold_partition_count] :]
        if chunk.out_of_fold_segment_ids is None:
            return None, full_data_ids
        return segment_ids[:, chunk.out_of_fold_segment_ids], full_data_ids


def _build_sort_keys(column: ColumnSpec, values: pl.Series) -> SortKeyColumn:
    if column.converter is not None:
        values = column.converter.to_physical_values(values)
    return SortKeyColumn.from_series(column, values)


def _gather_with_folds(
    bins: FittedBins, out_of_fold_ids: IndexArray, full_data_ids: IndexArray
) -> FittedBins:
    """Return one column's out-of-fold segments, followed by its full-data segments."""
    full_data_bins = bins.gather_segments(full_data_ids)
    # The full-data fit determines the output columns, so a fold cannot add an indicator.
    out_of_fold_bins = keep_matching_indicators(
        bins.gather_segments(out_of_fold_ids), full_data_bins
    )
    return FittedBins.concat([out_of_fold_bins, full_data_bins])
