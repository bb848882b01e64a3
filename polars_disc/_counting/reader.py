"""Read columns into memory a few at a time, each by the cheapest of three strategies.

- **Rows:** the raw values, which `SegmentBatch` later sorts. This is for numeric columns that are
  already in memory or have few ties.
- **Aggregation:** the unique rows and their counts. This is for categorical columns, and for
  scanned numeric columns of low cardinality.
- **Prebinning:** an aggregation of at most `max_candidates` intervals.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import batched, chain
from typing import NamedTuple

import polars as pl

from polars_disc._columns.auxiliary import FOLD, LABEL, VALUE, WEIGHT, AuxiliaryColumns
from polars_disc._columns.dtypes import PhysicalValue
from polars_disc._columns.groups import Groups
from polars_disc._columns.metadata import RowMetadata
from polars_disc._columns.selectors import select_exact_column
from polars_disc._columns.spec import ColumnSpec
from polars_disc._columns.target import MAX_CLASSES, Target
from polars_disc._columns.target_scaler import TargetScaler
from polars_disc._columns.weights import WeightSummary, summarize_weights
from polars_disc._counting.aggregation import (
    MAX_COLUMNS_PER_QUERY,
    aggregate_each_column,
    build_aggregation_inputs,
)
from polars_disc._counting.histogram import build_histogram
from polars_disc._counting.memory import get_memory_limit
from polars_disc._counting.partitioned_frame import PartitionedFrame, iter_batches
from polars_disc._counting.prebinning import (
    Prebinning,
    get_isolating_thresholds,
    select_thresholds,
)
from polars_disc._counting.row_partition import RowPartition
from polars_disc._utils.arrays import IndexArray
from polars_disc.errors import DataError, Parameter

VALUES_PER_READ = 1 << 25
"""The maximum number of scanned values in one chunk, unless a single column has more."""

_CARDINALITY_SAMPLE_ROWS = 1 << 16
_MIN_ROWS_PER_VALUE_TO_AGGREGATE = 8
_BYTES_PER_ROW = 32
"""The estimated peak memory for counting one column by sorting."""


class ColumnChunk(NamedTuple):
    """Columns in memory, and the assignment of their rows to segments."""

    values: dict[ColumnSpec, pl.Series]
    """The consumer pops each column as it counts it, which frees the column's memory."""
    metadata: RowMetadata
    row_partitions: list[RowPartition]
    """The out-of-fold partitions, then those of the groups, and last the one of all rows."""
    prebinning: Prebinning | None = None
    fold_partition_count: int = 0
    """The number of out-of-fold partitions in `row_partitions`."""
    out_of_fold_segment_ids: IndexArray | None = None
    """The out-of-fold segment that encodes each fold and group, in fold-major order."""


class _TargetRanges(NamedTuple):
    """A continuous target's scaler and the groups that index it. None for any other target."""

    scaler: TargetScaler | None = None
    groups: Groups | None = None


class ColumnReader:
    """Read the columns of `source` as chunks, and cache what is common to all columns."""

    def __init__(self, source: PartitionedFrame, auxiliary_columns: AuxiliaryColumns) -> None:
        self._source = source
        self._auxiliary_columns = auxiliary_columns
        self._cached_chunk: ColumnChunk | None = None
        """The metadata and row partitions of the last `_read_rows`, without values."""
        self._cached_auxiliary_table = pl.DataFrame()
        """The table behind `_cached_chunk`, kept only if the row order may change between reads."""

    @cached_property
    def target(self) -> Target | None:
        """The target, inferred from all rows."""
        auxiliary_columns = self._auxiliary_columns
        if auxiliary_columns.target is None:
            return None
        if self._source.is_in_memory:
            return self.read_metadata().target
        label_expr = auxiliary_columns.columns[LABEL].alias(LABEL)
        labels = _merge_unique_labels(self._source.map(_find_unique_labels, [label_expr]))
        target = Target.infer(auxiliary_columns.target, labels.to_list(), auxiliary_columns.task)
        return target.with_event(auxiliary_columns.event)

    def read_metadata(self) -> RowMetadata:
        """Read only the auxiliary columns. The rows of a scan are aggregated."""
        if self._source.is_in_memory:
            return self._read_rows([]).metadata
        [table] = self._aggregate_values([pl.lit(None)])
        return self._build_aggregated_metadata(table)

    def read_exact(self, columns: Sequence[ColumnSpec]) -> Iterator[ColumnChunk]:
        """Yield chunks that preserve every unique value. Aggregated columns come first."""
        raw_columns = [column for column in columns if column.converter]
        columns_per_read = len(columns)
        if raw_columns and not self._source.is_in_memory:
            row_count = count_rows(self._source)
            names_to_aggregate = find_low_cardinality_columns(self._source, raw_columns, row_count)
            raw_columns = [
                column for column in raw_columns if column.name not in names_to_aggregate
            ]
            _check_fits_in_memory(raw_columns, row_count)
            columns_per_read = VALUES_PER_READ // max(row_count, 1)

        raw_column_set = set(raw_columns)
        aggregated_columns = [column for column in columns if column not in raw_column_set]
        for column_batch in batched(aggregated_columns, MAX_COLUMNS_PER_QUERY, strict=False):
            yield from self._read_aggregated(column_batch)
        column_batches = list(batched(raw_columns, max(columns_per_read, 1), strict=False))
        yield from self._read_rows_with_prefetch(column_batches)

    def read_prebinned(
        self,
        column: ColumnSpec,
        max_candidates: int,
        get_required_cuts: Callable[[pl.Series], Iterable[PhysicalValue]],
    ) -> ColumnChunk:
        """Read one column as counts between thresholds. A categorical column is read exactly.

        `get_required_cuts` receives the at most `max_candidates` sampled thresholds. It returns the
        cuts that are known before the search, which become thresholds too, so that their bins are
        counted exactly.
        """
        converter = column.converter
        if converter is None:
            return next(self._read_aggregated([column]))

        values = column.build_values_expr()
        regular_values = values
        weight = self._auxiliary_columns.columns.get(WEIGHT)
        if weight is not None:
            regular_values = pl.when(weight != 0).then(regular_values)
        special_codes = converter.filter_in_range(column.special_codes)
        if special_codes:
            is_special = values.is_in(converter.build_physical_series(special_codes).implode())
            regular_values = pl.when(~is_special).then(regular_values)
        thresholds = select_thresholds(self._source, regular_values, max_candidates)

        extra_thresholds = get_isolating_thresholds(converter, special_codes)
        for cut in get_required_cuts(thresholds):
            if len(thresholds) and thresholds[0] < cut < thresholds[-1]:
                extra_thresholds.append(cut)
        extra_series = converter.build_physical_series(converter.filter_in_range(extra_thresholds))
        thresholds = thresholds.append(extra_series).unique().sort()

        table, prebinning = build_histogram(
            self._source, values, self._aggregation_inputs, thresholds
        )
        chunk = _build_chunk({column: table[VALUE]}, self._build_aggregated_metadata(table))
        return chunk._replace(prebinning=prebinning)

    def _read_rows_with_prefetch(
        self, column_batches: Sequence[Sequence[ColumnSpec]]
    ) -> Iterator[ColumnChunk]:
        if len(column_batches) < 2:
            yield from map(self._read_rows, column_batches)
            return
        # A search keeps only one core busy, so the next columns are read during it.
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(self._read_rows, column_batches[0])
            for column_batch in column_batches[1:]:
                chunk = future.result()
                future = pool.submit(self._read_rows, column_batch)
                yield chunk
            yield future.result()

    def _read_rows(self, columns: Sequence[ColumnSpec]) -> ColumnChunk:
        """Read raw values, and reuse the last read's metadata if the rows are in the same order."""
        if self._cached_chunk is not None and self._source.is_ordered:
            values, _ = self._collect_rows(columns, [])
        else:
            auxiliary_exprs = self._auxiliary_columns.build_exprs()
            values, auxiliary_table = self._collect_rows(columns, auxiliary_exprs)
            if self._cached_chunk is None or (
                auxiliary_exprs and not auxiliary_table.equals(self._cached_auxiliary_table)
            ):
                self._update_cached_chunk(auxiliary_table)
        assert self._cached_chunk is not None
        return self._cached_chunk._replace(values=dict(zip(columns, values, strict=True)))

    def _collect_rows(
        self, columns: Sequence[ColumnSpec], auxiliary_exprs: Sequence[pl.Expr]
    ) -> tuple[list[pl.Series], pl.DataFrame]:
        """Return the values of `columns`, and the table of `auxiliary_exprs`."""
        frame = self._source.partitions[0]
        if self._source.is_in_memory and isinstance(frame, pl.DataFrame):
            values = [frame.get_column(column.name) for column in columns]
            if not auxiliary_exprs:
                return values, pl.DataFrame(height=frame.height)
            return values, frame.select(auxiliary_exprs)

        # One query reads both, so that they stay aligned in any row order.
        value_exprs = {
            str(index): select_exact_column(column.name).alias(str(index))
            for index, column in enumerate(columns)
        }
        table = self._source.collect([*value_exprs.values(), *auxiliary_exprs])
        return table.get_columns()[: len(columns)], table.drop(list(value_exprs))

    def _update_cached_chunk(self, auxiliary_table: pl.DataFrame) -> None:
        self._cached_chunk = None  # Frees the old row partitions before the new ones are built.
        metadata = RowMetadata(
            auxiliary_table.to_dict(), auxiliary_table.height, self._auxiliary_columns
        )
        self._cached_chunk = _build_chunk({}, metadata)
        if not self._source.is_ordered:
            self._cached_auxiliary_table = auxiliary_table

    def _read_aggregated(self, columns: Sequence[ColumnSpec]) -> Iterator[ColumnChunk]:
        """Yield one chunk of aggregated rows for each column."""
        tables = self._aggregate_values([column.build_values_expr() for column in columns])
        for column, table in zip(columns, tables, strict=True):
            yield _build_chunk({column: table[VALUE]}, self._build_aggregated_metadata(table))

    def _aggregate_values(self, value_exprs: Sequence[pl.Expr]) -> Iterator[pl.DataFrame]:
        """Yield the aggregated rows of all partitions for each expression, from a single pass."""
        value_names = [str(index) for index in range(len(value_exprs))]
        exprs = [expr.alias(name) for expr, name in zip(value_exprs, value_names, strict=True)]
        tables_by_partition = self._source.map(
            partial(aggregate_each_column, value_names), [*exprs, *self._aggregation_inputs]
        )
        for column_tables in zip(*tables_by_partition, strict=True):
            yield pl.concat(column_tables)

    def _build_aggregated_metadata(self, table: pl.DataFrame) -> RowMetadata:
        return RowMetadata(
            table.to_dict(),
            table.height,
            self._auxiliary_columns,
            self._target_ranges.scaler,
            self._weight_summary,
        )

    @cached_property
    def _aggregation_inputs(self) -> list[pl.Expr]:
        target_scaler, groups = self._target_ranges
        return build_aggregation_inputs(
            self._auxiliary_columns,
            target_scaler,
            groups,
            self._weight_summary,
            self._source.schema,
        )

    @cached_property
    def _weight_summary(self) -> WeightSummary | None:
        """The scale of the weights, which an aggregation needs before it can sum their squares."""
        weights_name = self._auxiliary_columns.weights
        if weights_name is None:
            return None
        weight = self._auxiliary_columns.columns[WEIGHT]
        summaries = self._source.collect([weight], summarize_weights)
        return WeightSummary.from_partitions(weights_name, summaries)

    @cached_property
    def _target_ranges(self) -> _TargetRanges:
        """The scale of a continuous target, which an aggregation needs before it can sum it."""
        if self.target is None or self.target.labels is not None:
            return _TargetRanges()
        exprs = {
            name: expr for name, expr in self._auxiliary_columns.columns.items() if name != FOLD
        }
        # The metadata of a table of each group's extremes has the same scaler as that of all rows.
        range_columns = self._auxiliary_columns._replace(
            columns=exprs, weights=None, task="regression"
        )
        build_query = partial(_build_target_extremes_query, range_columns.group_key_names)
        extremes = self._source.collect(range_columns.build_exprs(), build_query)
        metadata = RowMetadata(extremes.to_dict(), extremes.height, range_columns)
        return _TargetRanges(metadata.target_scaler, metadata.groups)


def count_rows(source: PartitionedFrame) -> int:
    """Count the rows of all partitions."""
    return int(source.collect([pl.len().cast(pl.Int64)]).to_series().sum())


def find_low_cardinality_columns(
    source: PartitionedFrame, columns: Sequence[ColumnSpec], row_count: int
) -> set[str]:
    """Return the names of the scanned columns whose first rows have enough ties to aggregate."""
    if row_count <= _CARDINALITY_SAMPLE_ROWS and not source.executor:
        return set()
    sample = source.partitions[0].lazy().head(_CARDINALITY_SAMPLE_ROWS)
    query = sample.select(select_exact_column(column.name).n_unique() for column in columns)
    unique_counts = query.collect().row(0)
    max_unique_count = min(row_count, _CARDINALITY_SAMPLE_ROWS) // _MIN_ROWS_PER_VALUE_TO_AGGREGATE
    return {
        column.name
        for column, unique_count in zip(columns, unique_counts, strict=True)
        if unique_count <= max_unique_count
    }


def _check_fits_in_memory(columns: Sequence[ColumnSpec], row_count: int) -> None:
    """Raise `DataError` if sorting one of `columns` would exceed the memory limit."""
    if not columns or row_count <= VALUES_PER_READ:
        return
    required_bytes = row_count * _BYTES_PER_ROW
    available_bytes = get_memory_limit()
    if required_bytes > available_bytes:
        raise DataError(
            t"cannot bin {columns[0].name!r} exactly: its {row_count:,} rows need about "
            t"{required_bytes / 1e9:,.0f} GB, and there are {available_bytes / 1e9:,.0f} GB; "
            t"set {Parameter('max_candidates'):name}, such as 65536"
        )


def _build_chunk(values: dict[ColumnSpec, pl.Series], metadata: RowMetadata) -> ColumnChunk:
    """Build a chunk with the row partitions of the folds, the groups and all rows."""
    all_rows = RowPartition.from_all_rows(metadata)
    has_groups = metadata.groups is not None
    rows_by_group = RowPartition.from_groups(metadata) if has_groups else all_rows
    fold_partitions, out_of_fold_segment_ids = rows_by_group.build_out_of_fold_partitions(
        metadata, use_global_fallback=has_groups
    )
    group_partitions = rows_by_group.split_into_batches() if has_groups else []
    return ColumnChunk(
        values,
        metadata,
        [*fold_partitions, *group_partitions, all_rows],
        fold_partition_count=len(fold_partitions),
        out_of_fold_segment_ids=out_of_fold_segment_ids,
    )


def _find_unique_labels(frame: pl.DataFrame | pl.LazyFrame) -> pl.Series:
    no_labels = pl.Series(LABEL, dtype=frame.collect_schema()[LABEL])
    label_batches = (batch.to_series() for batch in iter_batches(frame))
    return _merge_unique_labels(chain([no_labels], label_batches))


def _merge_unique_labels(label_batches: Iterable[pl.Series]) -> pl.Series:
    """Return the sorted unique labels. Stop at `MAX_CLASSES + 1`, which is already too many."""
    labels = None
    for batch in label_batches:
        labels = batch if labels is None else labels.append(batch)
        labels = labels.unique().drop_nulls().head(MAX_CLASSES + 1).sort()
        if len(labels) > MAX_CLASSES:
            break
    assert labels is not None
    return labels


def _build_target_extremes_query(key_names: list[str], rows: pl.LazyFrame) -> pl.LazyFrame:
    """Reduce each group to two rows, whose labels are the target's minimum and maximum."""
    if WEIGHT in rows.collect_schema():
        rows = rows.filter(pl.col(WEIGHT) != 0)
    extremes = [pl.col(LABEL).min().alias("minimum"), pl.col(LABEL).max().alias("maximum")]
    table = rows.group_by(key_names).agg(extremes) if key_names else rows.select(extremes)
    return table.unpivot(["minimum", "maximum"], index=key_names, value_name=LABEL)
