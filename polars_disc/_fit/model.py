"""Fit a model to a frame.

`fit_model` takes these steps:

1. `MethodAssignment` selects the columns and their methods from the schema, so most errors are
   raised before any data is read.
2. `ColumnReader` reads the target. Its type determines the default methods.
3. The reader yields the columns in chunks that fit in memory. A chunk holds rows, or rows that a
   group-by has aggregated, or with `max_candidates` a histogram of prebins. It also holds row
   partitions, which list the rows of each class in each segment. A segment is one column in one
   group or fold, or in all rows.
4. `ChunkFitter` sorts and counts each column once, and calls `fit_segments` for each method. That
   function runs the search, and computes the statistics of the resulting bins.
5. If a method is `Subgroups`, step 4 has only prebinned its columns. `fit_subgroups` then reads the
   rows again, and searches the prebins for rules.
6. The results are collected in a `ModelState`, which holds no rows. `Model` derives everything
   from that state.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from polars_disc._binning.binning import IntervalBinning
from polars_disc._binning.state import ModelState
from polars_disc._columns.dtypes import PhysicalValue
from polars_disc._columns.groups import Groups
from polars_disc._columns.metadata import RowMetadata
from polars_disc._columns.selectors import select_exact_column
from polars_disc._columns.spec import ColumnSpec
from polars_disc._counting.partitioned_frame import ROWS_PER_BATCH, PartitionedFrame
from polars_disc._counting.reader import ColumnChunk, ColumnReader
from polars_disc._counting.row_partition import RowPartition
from polars_disc._counting.segment_batch import SegmentBatch
from polars_disc._counting.sort_keys import SortKeyColumn
from polars_disc._fit.column_batches import ChunkFitter, FittedColumns
from polars_disc._fit.config import FitConfig
from polars_disc._fit.method_assignment import MethodAssignment, MethodSet
from polars_disc._fit.segments import fit_segments
from polars_disc._fit.subgroups import fit_subgroups, substitute_prebinning_methods
from polars_disc._utils.parallel import check_cancelled, map_in_threads
from polars_disc.errors import DataError, Parameter

type ProgressCallback = Callable[[int, int], None]

_MAX_PREBINNING_THREADS = 2
"""Each thread holds a batch of rows, so this bounds the memory."""


def fit_model(
    source: PartitionedFrame, config: FitConfig, on_progress: ProgressCallback | None = None
) -> ModelState:
    """Fit the configured methods to `source`.

    `on_progress` is called after each chunk with the number of fitted columns and their total.
    """
    assignment = MethodAssignment(config, source.schema)
    auxiliary_columns = config.resolve_auxiliary_columns(source.schema)
    if any(method.has_joint_search for method in config.explicit_methods):
        # A multivariate method needs all of its columns in one chunk, with aligned rows.
        source = _collect_columns(source, [*assignment.column_names, *config.auxiliary_roles])

    reader = ColumnReader(source, auxiliary_columns)
    method_sets = assignment.resolve_methods(reader.target)
    method_sets, subgroup_methods = substitute_prebinning_methods(method_sets)

    fitter = _SourceFitter(reader, method_sets, config, on_progress)
    if not method_sets and auxiliary_columns.by:
        # A model without columns has no chunk to take its groups from.
        fitter.groups = reader.read_metadata().groups
    if config.max_candidates is None:
        fitter.fit_exact()
    else:
        # Prebinning a column uses one core. An executor provides its own parallelism.
        max_thread_count = 1 if source.executor else _MAX_PREBINNING_THREADS
        fitter.fit_prebinned(config.max_candidates, max_thread_count)

    fitted_columns = [fitted for column in method_sets for fitted in fitter.fitted_columns[column]]
    subgroup_lists = []
    for name, method in subgroup_methods.items():
        prebinned_columns = [fitted for fitted in fitted_columns if fitted.method == name]
        subgroup_lists.append(fit_subgroups(name, method, prebinned_columns, source, config))

    return ModelState(
        columns=tuple(fitted for fitted in fitted_columns if fitted.method not in subgroup_methods),
        target=reader.target,
        groups=fitter.groups,
        encode=config.encode,
        missing=config.missing,
        replace=bool(config.replace),
        skipped_columns=assignment.skipped_columns,
        subgroup_lists=tuple(subgroup_lists),
        weight_type=fitter.weight_type,
    )


class _SourceFitter:
    """Reads a source chunk by chunk, and accumulates the results."""

    def __init__(
        self,
        reader: ColumnReader,
        method_sets: Mapping[ColumnSpec, MethodSet],
        config: FitConfig,
        on_progress: ProgressCallback | None,
    ) -> None:
        self._reader = reader
        self._method_sets = method_sets
        self._config = config
        self._on_progress = on_progress
        self.fitted_columns: FittedColumns = {}
        # Every chunk has the same groups and weight type.
        self.groups: Groups | None = None
        self.weight_type = config.weight_type

    def fit_exact(self) -> None:
        """Fit each column to all of its distinct values."""
        for chunk in self._reader.read_exact(list(self._method_sets)):
            self._fit_chunk(chunk)

    def fit_prebinned(self, max_candidates: int, max_thread_count: int) -> None:
        """Fit each column to a histogram with at most `max_candidates` thresholds."""

        def fit_columns(columns: Sequence[ColumnSpec]) -> None:
            for column in columns:
                check_cancelled()
                get_cuts = partial(_iter_range_cuts, column, self._method_sets[column])
                self._fit_chunk(self._reader.read_prebinned(column, max_candidates, get_cuts))

        all_columns = list(self._method_sets)
        thread_count = min(max_thread_count, len(all_columns))
        columns_by_thread = [all_columns[start::thread_count] for start in range(thread_count)]
        map_in_threads(fit_columns, columns_by_thread, row_count=ROWS_PER_BATCH)

    def _fit_chunk(self, chunk: ColumnChunk) -> None:
        self.weight_type = chunk.metadata.weight_type
        self.groups = _build_segment_keys(chunk.metadata, self._config)
        chunk_fitter = ChunkFitter(chunk, self._method_sets, self._config)
        self.fitted_columns.update(chunk_fitter.fit_columns())
        if self._on_progress is not None:
            self._on_progress(len(self.fitted_columns), len(self._method_sets))


def _collect_columns(source: PartitionedFrame, names: Sequence[str]) -> PartitionedFrame:
    """Return `source` with the columns `names` in a single in-memory partition."""
    frame = source.collect([select_exact_column(name) for name in dict.fromkeys(names)])
    return replace(source, partitions=[frame], is_ordered=True)


def _iter_range_cuts(
    column: ColumnSpec, method_set: MethodSet, thresholds: pl.Series
) -> Iterator[PhysicalValue]:
    """Yield the cuts of the methods that depend only on the column's minimum and maximum.

    `thresholds` includes both extremes. The reader adds these cuts to the thresholds before it
    builds the histogram, so the counts of their bins are exact.
    """
    all_rows = RowPartition(None, np.array([0, len(thresholds)]), 1)
    batch = SegmentBatch(SortKeyColumn.from_series(column, thresholds), all_rows)
    for method in method_set.methods:
        if method.learns_from == "range":
            binning = fit_segments(method, batch, with_statistics=False, with_notes=False).binning
            assert isinstance(binning, IntervalBinning)
            yield from binning.right_closed_cuts.tolist()


def _build_segment_keys(metadata: RowMetadata, config: FitConfig) -> Groups | None:
    """Return the key of each segment, except for the last one, which holds all rows.

    With folds, the fold is the first component of the key. A null fold identifies the segments that
    were fitted on all folds of a group.
    """
    fold_keys = metadata.fold_keys
    if fold_keys is None:
        return metadata.groups
    if isinstance(config.folds, str) and len(fold_keys) == 1:
        raise DataError(
            t"{Parameter('folds', config.folds)} has one key, but out-of-fold encoding needs at "
            t"least two; use a column with more unique values"
        )
    if metadata.groups is None:
        return Groups(fold_keys.alias(config.fold_name).to_frame())
    folds = fold_keys.extend_constant(None, 1).alias(config.fold_name).to_frame()
    return Groups(folds.join(metadata.groups.keys, how="cross", maintain_order="left_right"))
