"""Count the rows of each stratum in each prebin exactly, one batch of rows at a time.

Here a *stratum* is a unique combination of the auxiliary key columns: class, group and fold.
Prebin `i` holds the values in `(thresholds[i - 1], thresholds[i]]`, and one more prebin after the
last holds the nulls. Each batch gives a sparse histogram, and these are merged.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_disc._columns.auxiliary import COUNT, VALUE, WEIGHT
from polars_disc._columns.factorize import factorize_rows
from polars_disc._counting.aggregation import SUMMED_COLUMNS
from polars_disc._counting.partitioned_frame import PartitionedFrame, iter_batches
from polars_disc._counting.prebinning import Prebinning
from polars_disc._counting.row_partition import RowPartition
from polars_disc._counting.sort_keys import compute_sort_keys
from polars_disc._utils.arrays import AnyArray, FloatArray, IndexArray, compute_integer_means
from polars_disc._utils.ragged import mark_run_starts, offsets_to_segment_ids


class _PartialHistogram(NamedTuple):
    """The sums of some rows, for each non-empty *cell*: a pair of a stratum and a prebin."""

    stratum_keys: list[pl.Series]
    """The values of the auxiliary key columns in each stratum."""
    cell_codes: IndexArray
    """`stratum_index * (threshold_count + 1) + prebin_index`, of shape (cell_count,)."""
    sums: dict[str, AnyArray]
    """`COUNT` and the `SUMMED_COLUMNS` that are present, each of shape (cell_count,)."""
    min_keys: AnyArray
    """Each prebin's minimum sort key, of shape (threshold_count,). The last threshold if empty."""
    max_keys: AnyArray
    """Each prebin's maximum sort key, of shape (threshold_count,). The first threshold if empty."""


def build_histogram(
    source: PartitionedFrame,
    values: pl.Expr,
    auxiliary_exprs: Sequence[pl.Expr],
    thresholds: pl.Series,
) -> tuple[pl.DataFrame, Prebinning]:
    """Aggregate the rows, replacing each value with the midpoint of the values in its prebin.

    `thresholds` must be sorted, and must include the minimum and maximum of `values`.
    """
    count_partition = partial(_count_partition, thresholds)
    histograms = source.map(count_partition, [values.alias(VALUE), *auxiliary_exprs])
    return _to_aggregated_rows(_merge_incrementally(histograms), thresholds)


def _count_partition(
    thresholds: pl.Series, frame: pl.DataFrame | pl.LazyFrame
) -> _PartialHistogram:
    schema = frame.collect_schema()
    if WEIGHT in schema:
        frame = frame.filter(pl.col(WEIGHT) != 0)
    # The empty batch ensures that a partition without rows gives a histogram too.
    batches = chain([pl.DataFrame(schema=schema)], iter_batches(frame))
    return _merge_incrementally(_count_batch(thresholds, batch) for batch in batches)


def _partition_by_stratum(batch: pl.DataFrame) -> tuple[RowPartition, list[pl.Series]]:
    """Return the rows of each stratum, and the strata's key values."""
    row_sums = {name: batch[name].to_numpy() for name in SUMMED_COLUMNS if name in batch}
    key_columns = batch.drop(VALUE, *row_sums).get_columns()
    if not key_columns:
        return RowPartition.from_codes(None, 1, 1, batch.height, row_sums), []
    codes, unique_keys = factorize_rows(key_columns)
    row_partition = RowPartition.from_codes(codes, len(unique_keys[0]), 1, batch.height, row_sums)
    return row_partition, _copy_names(key_columns, unique_keys)


def _count_batch(thresholds: pl.Series, batch: pl.DataFrame) -> _PartialHistogram:
    row_partition, stratum_keys = _partition_by_stratum(batch)
    threshold_count = len(thresholds)
    # Converted together, so that 128-bit values are quantized identically in every batch.
    all_keys, missing_mask, _ = compute_sort_keys(pl.concat([thresholds, batch[VALUE]]))
    threshold_keys = all_keys[:threshold_count]
    value_keys = all_keys[threshold_count:]
    if missing_mask is None:
        return _count_values(row_partition, stratum_keys, value_keys, threshold_keys)

    is_missing = missing_mask[threshold_count:]
    histogram = _count_values(
        row_partition.filter_rows(~is_missing), stratum_keys, value_keys, threshold_keys
    )
    null_codes, null_sums = _count_nulls(row_partition.filter_rows(is_missing), threshold_count)
    return histogram._replace(
        cell_codes=np.concatenate((null_codes, histogram.cell_codes)),
        sums={name: np.concatenate((null_sums[name], histogram.sums[name])) for name in null_sums},
    )


def _count_values(
    row_partition: RowPartition,
    stratum_keys: list[pl.Series],
    value_keys: AnyArray,
    threshold_keys: AnyArray,
) -> _PartialHistogram:
    """Build the histogram of rows that are not null."""
    # Sorting makes the binary search cheap, and makes the rows of each cell contiguous.
    sorted_keys, sorted_sums = row_partition.sort_strata(value_keys)
    prebin_indices = threshold_keys.searchsorted(sorted_keys)
    cell_offsets = mark_run_starts(prebin_indices, row_partition.offsets).nonzero()[0]
    cell_starts = cell_offsets[:-1]
    cell_prebins = prebin_indices[cell_starts]

    min_keys = threshold_keys[-1:].repeat(len(threshold_keys))
    max_keys = threshold_keys[:1].repeat(len(threshold_keys))
    np.minimum.at(min_keys, cell_prebins, sorted_keys[cell_starts])
    np.maximum.at(max_keys, cell_prebins, sorted_keys[cell_offsets[1:] - 1])

    cell_strata = offsets_to_segment_ids(cell_offsets.searchsorted(row_partition.offsets))
    cell_codes = cell_strata * (len(threshold_keys) + 1) + cell_prebins
    sums = _sum_cells(sorted_sums, cell_offsets)
    return _PartialHistogram(stratum_keys, cell_codes, sums, min_keys, max_keys)


def _count_nulls(
    null_rows: RowPartition, threshold_count: int
) -> tuple[IndexArray, dict[str, FloatArray]]:
    """Return the cell codes and sums of the null prebin, in each stratum that has nulls."""
    stratum_indices = np.diff(null_rows.offsets).nonzero()[0]
    cell_offsets = np.append(null_rows.offsets[stratum_indices], null_rows.offsets[-1])
    row_sums = {name: terms[null_rows.row_indices] for name, terms in null_rows.row_sums.items()}
    cell_codes = stratum_indices * (threshold_count + 1) + threshold_count
    return cell_codes, _sum_cells(row_sums, cell_offsets)


def _sum_cells(
    row_sums: Mapping[str, FloatArray], cell_offsets: IndexArray
) -> dict[str, FloatArray]:
    """Sum and count the rows of each cell. The rows must be ordered by cell."""
    sums = {name: np.add.reduceat(terms, cell_offsets[:-1]) for name, terms in row_sums.items()}
    sums[COUNT] = np.diff(cell_offsets).astype(np.float64)
    return sums


def _merge_incrementally(histograms: Iterable[_PartialHistogram]) -> _PartialHistogram:
    """Merge whenever the pending cells have doubled, which bounds both memory and total work."""
    pending: list[_PartialHistogram] = []
    for histogram in histograms:
        pending.append(histogram)
        pending_cell_count = sum(len(item.cell_codes) for item in pending)
        if len(pending) > 2 and pending_cell_count > 2 * len(pending[0].cell_codes):
            pending = [_merge_histograms(pending)]
    return _merge_histograms(pending)


def _merge_histograms(histograms: Sequence[_PartialHistogram]) -> _PartialHistogram:
    nonempty = [histogram for histogram in histograms if len(histogram.cell_codes)]
    if not nonempty:
        return histograms[0]
    if len(nonempty) == 1:
        return nonempty[0]

    stratum_keys, cell_codes = _unify_strata(nonempty)
    inverse_indices, [unique_codes] = factorize_rows([pl.Series(np.concatenate(cell_codes))])
    sums = {}
    for name in nonempty[0].sums:
        cell_sums = np.concatenate([histogram.sums[name] for histogram in nonempty])
        sums[name] = np.bincount(inverse_indices, cell_sums)
    min_keys = np.min([histogram.min_keys for histogram in nonempty], axis=0)
    max_keys = np.max([histogram.max_keys for histogram in nonempty], axis=0)
    return _PartialHistogram(stratum_keys, unique_codes.to_numpy(), sums, min_keys, max_keys)


def _unify_strata(
    histograms: Sequence[_PartialHistogram],
) -> tuple[list[pl.Series], list[IndexArray]]:
    """Return the union of the strata, and each histogram's cell codes relative to that union."""
    if not histograms[0].stratum_keys:
        return [], [histogram.cell_codes for histogram in histograms]
    chunks_by_column = zip(*(histogram.stratum_keys for histogram in histograms), strict=True)
    key_columns = [pl.concat(chunks) for chunks in chunks_by_column]
    union_indices, unique_keys = factorize_rows(key_columns)

    cells_per_stratum = len(histograms[0].min_keys) + 1
    cell_codes = []
    start = 0
    for histogram in histograms:
        stratum_count = len(histogram.stratum_keys[0])
        new_indices = union_indices[start : start + stratum_count].astype(np.intp)
        start += stratum_count
        code_shifts = (new_indices - np.arange(stratum_count)) * cells_per_stratum
        codes = histogram.cell_codes
        if code_shifts.any():
            codes = codes + code_shifts[codes // cells_per_stratum]
        cell_codes.append(codes)
    return _copy_names(key_columns, unique_keys), cell_codes


def _copy_names(sources: Sequence[pl.Series], columns: Sequence[pl.Series]) -> list[pl.Series]:
    return [column.alias(source.name) for source, column in zip(sources, columns, strict=True)]


def _to_aggregated_rows(
    histogram: _PartialHistogram, thresholds: pl.Series
) -> tuple[pl.DataFrame, Prebinning]:
    """Return a table with a row for each cell, and the bounds of the non-empty prebins."""
    stratum_indices, prebin_indices = np.divmod(histogram.cell_codes, len(thresholds) + 1)
    is_nonempty = np.bincount(prebin_indices, minlength=len(thresholds) + 1)[:-1] > 0
    min_keys = histogram.min_keys[is_nonempty]
    max_keys = histogram.max_keys[is_nonempty]
    prebin_count = len(min_keys)

    # One Series of physical values: the minima, then the maxima, then the midpoints.
    keys = np.concatenate((min_keys, max_keys, _compute_midpoints(min_keys, max_keys)))
    quantizer = compute_sort_keys(thresholds).quantizer
    physical_values = pl.Series(
        VALUE, quantizer.dequantize(keys).tolist() if quantizer else keys, thresholds.dtype
    )

    midpoints_and_null = physical_values[2 * prebin_count :].extend_constant(None, 1)
    midpoint_indices = np.append(is_nonempty.cumsum() - 1, prebin_count)
    columns = [midpoints_and_null[midpoint_indices[prebin_indices]]]
    columns += [key_column[stratum_indices] for key_column in histogram.stratum_keys]
    columns += [pl.Series(name, sums) for name, sums in histogram.sums.items()]

    # The outermost prebins hold one value each, so the bounds span the same range as the midpoints
    # and are quantized as the `VALUE` column will be.
    min_keys, max_keys, _ = compute_sort_keys(physical_values).sort_keys.reshape(3, -1)
    return pl.DataFrame(columns), Prebinning(min_keys, max_keys)


def _compute_midpoints(lower: AnyArray, upper: AnyArray) -> AnyArray:
    """Compute `(lower + upper) / 2` without overflow, rounding integers down."""
    midpoints: AnyArray
    if lower.dtype.kind == "f":
        # Halving rounds subnormal numbers, which could move the result out of the interval.
        midpoints = np.minimum(np.maximum(lower / 2 + upper / 2, lower), upper)
    else:
        midpoints = compute_integer_means(lower, upper)
    return midpoints
