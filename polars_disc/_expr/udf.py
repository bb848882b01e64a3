"""The callback that fits the windows of an expression. It must not run a query.

A window takes one of three paths, which all fit through `fit_segments`:

- Short windows, of fewer than `CACHE_BLOCK_SIZE` rows, are concatenated and fitted in batches, with
  the window index as a group key.
- A window that the query plan has counted is fitted on its value counts.
- Any other window is fitted on its rows.

For a result with one value per row, each row's bin index is then computed in NumPy, and selects
from the values that the `OutputEncoder` returns for the bins.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_disc._binning.binning import Binning
from polars_disc._binning.encodings import TARGET_ENCODINGS, check_encoding_target
from polars_disc._binning.state import FittedBins
from polars_disc._columns.auxiliary import (
    COUNT,
    CUMULATIVE_COUNT,
    FOLD,
    VALUE,
    AuxiliaryColumns,
)
from polars_disc._columns.factorize import factorize_rows
from polars_disc._columns.metadata import RowMetadata
from polars_disc._columns.spec import ColumnSpec
from polars_disc._columns.target import Target
from polars_disc._compile.numpy import compute_bin_indices
from polars_disc._counting.partitioned_frame import ROWS_PER_BATCH
from polars_disc._counting.row_partition import RowPartition
from polars_disc._counting.segment_batch import SegmentBatch
from polars_disc._counting.sort_keys import SortKeyColumn
from polars_disc._expr.outputs import OutputEncoder
from polars_disc._expr.windows import Window, batch_windows
from polars_disc._fit.config import FitConfig
from polars_disc._fit.limits import check_bin_count, count_fixed_bins
from polars_disc._fit.segments import fit_segments
from polars_disc._search.reasons import NoCutReason
from polars_disc._utils.arrays import CACHE_BLOCK_SIZE, AnyArray, IndexArray
from polars_disc._utils.parallel import map_in_threads
from polars_disc._utils.ragged import get_item_indices, lengths_to_offsets, offsets_to_segment_ids
from polars_disc.errors import DataError

type Table = Mapping[str, pl.Series]

_MAX_BINS_PER_BATCH = 1 << 20


class _FitResult(NamedTuple):
    bins: FittedBins
    metadata: RowMetadata
    out_of_fold_segment_ids: IndexArray | None
    """With folds, the segment that encodes each fold and group."""


@dataclass(frozen=True, eq=False)
class FitUdf:
    """A callback that returns one list per window: its rows' results, its cuts or its rules."""

    config: FitConfig
    column: ColumnSpec
    auxiliary_columns: AuxiliaryColumns
    output: OutputEncoder
    dtype: pl.List

    def __call__(self, boxed_windows: pl.Series, **_: object) -> pl.Series:
        windows: list[Window] = boxed_windows.to_list()
        # A group that occurs in one fold only is fitted on all rows of its window, which
        # a batch could not distinguish from the rows of other windows.
        can_batch = not (self.auxiliary_columns.by and FOLD in self.auxiliary_columns.columns)

        results: dict[int, pl.Series] = {}
        short_window_indices = []
        for index, window in enumerate(windows):
            if can_batch and 0 < len(window.fit_rows) < CACHE_BLOCK_SIZE:
                short_window_indices.append(index)
            elif window.is_counted:
                results[index] = self._fit_counted_window(window)
            else:
                results[index] = self._fit_window(_unnest_rows(window.fit_rows))
        short_windows = [windows[index] for index in short_window_indices]
        for position, result in self._fit_short_windows(short_windows):
            results[short_window_indices[position]] = result
        return self._concat_lists([results[index] for index in range(len(windows))])

    def _concat_lists(self, results: list[pl.Series]) -> pl.Series:
        if not results:
            return pl.Series(dtype=self.dtype)
        if len(results) == 1 and len(results[0]):
            return results[0].reshape((1, len(results[0]))).cast(self.dtype)  # Without a copy.
        # Given a dtype, the constructor would convert through Python objects.
        return pl.Series(results).cast(self.dtype)

    def _fit_short_windows(self, windows: list[Window]) -> Iterator[tuple[int, pl.Series]]:
        """Yield the index and result of each window, fitting many of them per NumPy call."""
        if len(windows) < 2:
            for index, window in enumerate(windows):
                yield index, self._fit_window(_unnest_rows(window.fit_rows))
            return
        table = _unnest_rows(pl.concat([window.fit_rows for window in windows]))
        row_counts = np.array([len(window.fit_rows) for window in windows])
        offsets = lengths_to_offsets(row_counts)
        bin_count = count_fixed_bins(self.output.method, self.column)
        has_explicit_event = self.auxiliary_columns.event is not None
        batches = batch_windows(
            table,
            offsets,
            self.auxiliary_columns,
            self._validate_target,
            needs_event=has_explicit_event or self.config.encode in TARGET_ENCODINGS,
            max_window_count=max(_MAX_BINS_PER_BATCH // bin_count, 1),
        )
        for batch in batches:
            window_indices = np.array(batch.window_indices)
            batch_table = table
            if len(batches) > 1:
                row_indices = get_item_indices(offsets, window_indices)
                batch_table = {name: column[row_indices] for name, column in table.items()}
            batch_offsets = lengths_to_offsets(row_counts[window_indices])
            results = self._fit_batch(batch_table, batch_offsets, batch.auxiliary_columns)
            yield from zip(batch.window_indices, results, strict=True)

    def _fit_batch(
        self, table: Table, offsets: IndexArray, auxiliary_columns: AuxiliaryColumns
    ) -> list[pl.Series]:
        """Fit compatible windows at once, with the window index as a first group key."""
        column_keys = SortKeyColumn.from_series(self.column, table[VALUE])
        if column_keys.is_quantized:
            # The quantization of 128-bit values depends on their range, so it must be per window.
            return [
                self._fit_window({name: column[start:stop] for name, column in table.items()})
                for start, stop in pairwise(offsets.tolist())
            ]
        group_keys = [pl.Series(offsets_to_segment_ids(offsets))]
        group_keys += [table[name] for name in auxiliary_columns.group_key_names]
        group_names = tuple(str(index) for index in range(len(group_keys)))
        auxiliary_columns = auxiliary_columns._replace(by=group_names)
        table = dict(table) | dict(zip(auxiliary_columns.group_key_names, group_keys, strict=True))
        metadata = RowMetadata(table, len(table[VALUE]), auxiliary_columns, all_groups=True)
        fit_result = self._fit_bins(column_keys, metadata)

        if self.output.is_length_preserving:
            assert metadata.groups is not None
            group_window_ids = metadata.groups.keys.to_series().to_numpy()
            window_ids = np.tile(group_window_ids, metadata.fold_count)
            results = self._encode_fit_rows(fit_result, column_keys, window_ids)
        else:
            results, offsets = self.output.build_lists(
                fit_result.bins, metadata.target, self.dtype.inner
            )
        return [results.slice(start, stop - start) for start, stop in pairwise(offsets.tolist())]

    def _fit_counted_window(self, window: Window) -> pl.Series:
        value_counts, cumulative_counts = window.value_counts.struct.unnest()
        rows, counts = value_counts.struct.unnest()
        table = {**_unnest_rows(rows), COUNT: counts, CUMULATIVE_COUNT: cumulative_counts}
        return self._fit_window(table, window.transform_rows)

    def _fit_window(self, table: Table, transform_rows: pl.Series | None = None) -> pl.Series:
        """Fit one window. If `table` holds value counts, `transform_rows` are the rows."""
        metadata = RowMetadata(table, len(table[VALUE]), self.auxiliary_columns, all_groups=True)
        if metadata.target is not None:
            self._validate_target(metadata.target)
        check_bin_count(self.output.method, self.column, metadata)
        column_keys = SortKeyColumn.from_series(self.column, table[VALUE])
        if column_keys.exceeds_64_bits:
            reason = NoCutReason.RANGE_EXCEEDS_64_BITS
            raise DataError(f"cannot bin {self.column.name!r}: {reason.value}")
        fit_result = self._fit_bins(column_keys, metadata)

        if not self.output.is_length_preserving:
            items, _ = self.output.build_lists(fit_result.bins, metadata.target, self.dtype.inner)
            return items
        if transform_rows is None:
            return self._encode_fit_rows(fit_result, column_keys, None)
        return self._encode_counted_rows(fit_result, _unnest_rows(transform_rows))

    def _validate_target(self, target: Target) -> None:
        self.output.method.check_target(target)
        check_encoding_target(self.config.encode, target)
        self.output.check_target(self.config, target)

    def _fit_bins(self, column_keys: SortKeyColumn, metadata: RowMetadata) -> _FitResult:
        method = self.output.method
        round_cuts = self.config.round_cuts
        needs_statistics = self.output.needs_statistics(self.config)
        min_max_only = method.learns_from == "range" and not (needs_statistics or round_cuts)

        def fit_partition(row_partition: RowPartition) -> FittedBins:
            batch = SegmentBatch(column_keys, row_partition, min_max_only=min_max_only)
            return fit_segments(
                method,
                batch,
                round_cuts=round_cuts,
                with_statistics=needs_statistics,
                with_notes=False,
            )

        group_partition = RowPartition.from_groups(metadata)
        row_partitions, segment_ids = group_partition.build_out_of_fold_partitions(
            metadata, use_global_fallback=bool(self.auxiliary_columns.by)
        )
        if not row_partitions:
            row_partitions = group_partition.split_into_batches()
        if not row_partitions:
            # An empty window has no groups, but the encoder needs at least one segment.
            row_partitions = [RowPartition.from_all_rows(metadata)]
        results = map_in_threads(fit_partition, row_partitions, row_count=metadata.row_count)
        return _FitResult(FittedBins.concat(results), metadata, segment_ids)

    def _encode_fit_rows(
        self, fit_result: _FitResult, column_keys: SortKeyColumn, window_ids: IndexArray | None
    ) -> pl.Series:
        segment_ids = _compute_segment_ids(
            fit_result, fit_result.metadata.group_codes, fit_result.metadata.fold_codes
        )
        bin_indices = compute_bin_indices(fit_result.bins.binning, column_keys, segment_ids)
        has_only_regular_bins = segment_ids is None and column_keys.regular_mask is None
        return self._encode_bin_indices(fit_result, bin_indices, window_ids, has_only_regular_bins)

    def _encode_counted_rows(self, fit_result: _FitResult, rows: Table) -> pl.Series:
        # The rows have the same unique group and fold keys as their counts, hence the same codes.
        group_keys = [rows[key] for key in self.auxiliary_columns.group_key_names]
        group_codes = factorize_rows(group_keys)[0] if group_keys else None
        fold_codes = factorize_rows([rows[FOLD]])[0] if FOLD in rows else None
        segment_ids = _compute_segment_ids(fit_result, group_codes, fold_codes)
        bin_indices, has_reserved_bins = self._compute_bin_indices_in_chunks(
            fit_result.bins.binning, rows[VALUE], segment_ids
        )
        has_only_regular_bins = segment_ids is None and not has_reserved_bins
        return self._encode_bin_indices(fit_result, bin_indices, None, has_only_regular_bins)

    def _compute_bin_indices_in_chunks(
        self, binning: Binning, values: pl.Series, segment_ids: IndexArray | None
    ) -> tuple[AnyArray, bool]:
        """Return each row's bin index, and whether any row is missing or special."""
        # The sort keys of levels and of 128-bit values depend on the other rows.
        can_split = self.column.converter is not None and not self.column.converter.is_128_bit
        chunk_size = ROWS_PER_BATCH if can_split else len(values)
        bin_indices = np.empty(len(values), np.min_scalar_type(binning.offsets[-1]))
        has_reserved_bins = False
        for start in range(0, len(values), chunk_size):
            chunk = slice(start, start + chunk_size)
            column_keys = SortKeyColumn.from_series(self.column, values.slice(start, chunk_size))
            chunk_segment_ids = None if segment_ids is None else segment_ids[chunk]
            bin_indices[chunk] = compute_bin_indices(binning, column_keys, chunk_segment_ids)
            has_reserved_bins |= column_keys.regular_mask is not None
        return bin_indices, has_reserved_bins

    def _encode_bin_indices(
        self,
        fit_result: _FitResult,
        bin_indices: AnyArray,
        window_ids: IndexArray | None,
        has_only_regular_bins: bool,
    ) -> pl.Series:
        indices = pl.Series(bin_indices.astype(np.uint32, copy=False))
        if has_only_regular_bins and self.output.returns_bin_index(self.config):
            return indices
        results = self.output.encode_bins(
            self.config, fit_result.bins, fit_result.metadata.target, window_ids
        )
        return results.cast(self.dtype.inner)[indices]


def _unnest_rows(rows: pl.Series) -> dict[str, pl.Series]:
    return {column.name: column for column in rows.struct.unnest().get_columns()}


def _compute_segment_ids(
    fit_result: _FitResult, group_codes: AnyArray | None, fold_codes: AnyArray | None
) -> IndexArray | None:
    """Return the segment that encodes each row, or None if there is only one segment."""
    if fold_codes is None:
        return None if group_codes is None else group_codes.astype(np.intp, copy=False)
    fold_group_ids: IndexArray = fold_codes.astype(np.intp) * fit_result.metadata.group_count
    if group_codes is not None:
        fold_group_ids += group_codes
    if fit_result.out_of_fold_segment_ids is None:
        return fold_group_ids
    return fit_result.out_of_fold_segment_ids[fold_group_ids]
