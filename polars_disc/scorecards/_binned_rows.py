"""The training rows of a scorecard, stored compactly as the bin index of each value."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_disc._binning.lookup import Lookup
from polars_disc._binning.scorecard_state import EVENT, NON_EVENT, UNLABELED
from polars_disc._binning.state import FittedColumn, ModelState
from polars_disc._columns.auxiliary import LABEL, WEIGHT, AuxiliaryColumns
from polars_disc._compile.polars_expr import ExprCompiler
from polars_disc._utils.arrays import AnyArray, FloatArray, IndexArray
from polars_disc._utils.polars_compat import collect_batches

_ROWS_PER_BATCH = 1 << 16
_ROWS_PER_CHUNK = 1 << 13
_MAX_UINT8_BIN_COUNT = 1 << 8


class BinnedRowBatch(NamedTuple):
    """A batch of training rows."""

    bin_indices: AnyArray
    """Of shape (column_count, row_count). uint8, unless a column has more than 256 bins."""
    class_codes: AnyArray
    """`NON_EVENT`, `EVENT` or `UNLABELED` for each row."""
    weights: FloatArray | None

    @property
    def row_count(self) -> int:
        """The unweighted number of rows."""
        return len(self.class_codes)

    @property
    def total_weight(self) -> float:
        """The weighted number of rows."""
        return self.row_count if self.weights is None else float(self.weights.sum())

    def iter_chunks(self) -> Iterator[BinnedRowBatch]:
        """Yield slices that are small enough for their design matrix to stay in the CPU cache."""
        for start in range(0, self.row_count, _ROWS_PER_CHUNK):
            yield self.gather_rows(slice(start, start + _ROWS_PER_CHUNK))

    def gather_rows(self, row_indices: slice | IndexArray) -> BinnedRowBatch:
        """Return the rows at `row_indices`."""
        weights = None if self.weights is None else self.weights[row_indices]
        return BinnedRowBatch(
            self.bin_indices[:, row_indices], self.class_codes[row_indices], weights
        )

    def build_design_matrix(self, values_by_column: Mapping[int, FloatArray]) -> FloatArray:
        """Return the transposed design matrix, of shape (1 + len(values_by_column), row_count).

        `values_by_column` maps a column index to the value of each of its bins. The first row of
        the result is all ones, for the intercept.
        """
        design_matrix = np.empty((1 + len(values_by_column), self.row_count))
        design_matrix[0] = 1
        for (column_index, bin_values), output in zip(
            values_by_column.items(), design_matrix[1:], strict=True
        ):
            # The indices are in range, and the default mode="raise" takes twice as long.
            bin_values.take(self.bin_indices[column_index], out=output, mode="wrap")
        return design_matrix


def read_binned_rows(
    frame: pl.DataFrame | pl.LazyFrame,
    fitted_columns: Sequence[FittedColumn],
    state: ModelState,
    auxiliary_columns: AuxiliaryColumns,
) -> list[BinnedRowBatch]:
    """Read the bin indices, class codes and weights of `frame` in one streaming pass."""
    assert state.target is not None
    assert state.target.labels is not None
    exprs = _build_bin_index_exprs(frame, fitted_columns)
    is_event = auxiliary_columns.columns[LABEL] == state.target.labels[EVENT]
    exprs[LABEL] = is_event.cast(pl.UInt8).fill_null(UNLABELED)
    is_weighted = auxiliary_columns.weights is not None
    if is_weighted:
        exprs[WEIGHT] = auxiliary_columns.columns[WEIGHT]

    query = frame.lazy().select(**exprs)
    batches = []
    for batch in collect_batches(query, _ROWS_PER_BATCH, maintain_order=True):
        index_columns = batch.get_columns()[: len(fitted_columns)]
        bin_indices = np.stack([column.to_numpy() for column in index_columns])
        class_codes = batch[LABEL].to_numpy(writable=True)
        weights = batch[WEIGHT].to_numpy(writable=True) if is_weighted else None
        batches.append(BinnedRowBatch(bin_indices, class_codes, weights))
    return batches


def _build_bin_index_exprs(
    frame: pl.DataFrame | pl.LazyFrame, fitted_columns: Sequence[FittedColumn]
) -> dict[str, pl.Expr]:
    """Return each column's bin index expression, keyed by the column's position as a string."""
    compiler = ExprCompiler(frame.collect_schema())
    row_count = len(frame) if isinstance(frame, pl.DataFrame) else None
    bin_counts = [len(fitted_column.bins.statistics.counts) for fitted_column in fitted_columns]
    index_dtype = pl.UInt8 if max(bin_counts) <= _MAX_UINT8_BIN_COUNT else pl.UInt32

    exprs = {}
    for column_index, fitted_column in enumerate(fitted_columns):
        bin_indices = pl.Series(np.arange(bin_counts[column_index]), dtype=index_dtype)
        lookup = Lookup(fitted_column.column, fitted_column.bins.binning, bin_indices)
        exprs[str(column_index)] = compiler.compile_numeric_lookup(lookup, row_count)
    return exprs


def rescale_to_unit_mean(batches: Sequence[BinnedRowBatch]) -> list[BinnedRowBatch]:
    """Return weighted `batches` with a mean weight of 1 over the labeled rows of nonzero weight."""
    weights_by_batch = [batch.weights for batch in batches if batch.weights is not None]
    total_weight = 0.0
    row_count = 0
    for batch, weights in zip(batches, weights_by_batch, strict=True):
        labeled_weights = weights[batch.class_codes != UNLABELED]
        total_weight += labeled_weights.sum()
        row_count += int(np.count_nonzero(labeled_weights))
    mean_weight = total_weight / row_count
    return [
        batch._replace(weights=weights / mean_weight)
        for batch, weights in zip(batches, weights_by_batch, strict=True)
    ]


def subsample_by_class(
    batches: Sequence[BinnedRowBatch], max_rows_per_class: int
) -> BinnedRowBatch:
    """Return a systematic sample of each class, with weights that preserve the class totals.

    The stride restarts in each batch, so a class may exceed the limit by one row per batch.
    """
    samples = []
    for class_code in (NON_EVENT, EVENT):
        row_count = sum(np.count_nonzero(batch.class_codes == class_code) for batch in batches)
        stride = math.ceil(row_count / max_rows_per_class)
        for batch in batches:
            row_indices = np.flatnonzero(batch.class_codes == class_code)[::stride].copy()
            sample = batch.gather_rows(row_indices)
            weights = np.ones(sample.row_count) if sample.weights is None else sample.weights
            samples.append(sample._replace(weights=weights * stride))
    return BinnedRowBatch._make(
        np.concatenate(arrays, axis=-1) for arrays in zip(*samples, strict=True)
    )
