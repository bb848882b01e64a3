"""Aggregation of new rows by bin, for `recount`, `drift` and holdouts.

One streaming query computes the bin indices of all columns, and NumPy adds up each batch of its
result. Only a few batches are in memory at a time. A `group_by` for each column would be slower
on wide frames, because the streaming engine takes quadratic time in the nodes of a query.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_disc._columns.dtypes import DtypeConverter
from polars_disc._columns.weights import WeightColumn, check_weights
from polars_disc._utils.arrays import AnyArray, BoolArray, FloatArray, IndexArray
from polars_disc._utils.parallel import map_in_threads
from polars_disc._utils.polars_compat import collect_batches

# Column names in a batch. Those of a query end with its index.
_WEIGHT = "weight"
_CLASS_CODE = "class_code"
_TARGET = "target"
_BIN_INDEX_PREFIX = "bin_index_"
_VALUES_PREFIX = "values_"


class NumericValues(NamedTuple):
    """The physical values of a column, with null for those that are not finite."""

    expr: pl.Expr
    converter: DtypeConverter


class BinQuery(NamedTuple):
    """One assignment of rows to bins."""

    bin_index: pl.Expr
    """Never null, and less than `bin_count`."""
    bin_count: int
    values: NumericValues | None = None
    """If given, their sum, weight and extremes are computed in each bin."""


class AggregationConfig(NamedTuple):
    """What to compute for every query. By default, only the row count of each bin."""

    weights: WeightColumn | None = None
    class_code: pl.Expr | None = None
    """If given, the counts are split by it. Never null, and less than `class_count`."""
    class_count: int = 1
    target: pl.Expr | None = None
    """If given, the sum and weight of its non-null Float64 values are computed."""
    with_target_std: bool = False
    with_row_counts: bool = False
    compensate_weights: bool = False
    """Whether to correct the rounding error in sums of weights. Other sums always are."""


@dataclass
class BinAggregates:
    """The result of a query. Each array has a row per bin, or is None if it was not requested."""

    counts: FloatArray
    """Weighted, of shape (bin_count, class_count)."""
    row_counts: FloatArray | None = None
    """Unweighted."""
    target_weights: FloatArray | None = None
    target_sums: FloatArray | None = None
    target_stds: FloatArray | None = None
    """Weighted population standard deviations; 0 in an empty bin."""
    value_weights: FloatArray | None = None
    value_sums: FloatArray | None = None
    minima: AnyArray | None = None
    """Exact physical values. Like `maxima`, they are undefined in a bin without values."""
    maxima: AnyArray | None = None

    def replace_last_bins(self, other: BinAggregates) -> None:
        """Overwrite the last bins with all bins of `other`."""
        start = len(self.counts) - len(other.counts)
        for field in fields(self):
            array = getattr(self, field.name)
            if array is not None:
                array[start:] = getattr(other, field.name)


def aggregate_by_bin(
    frame: pl.LazyFrame, queries: Sequence[BinQuery], config: AggregationConfig
) -> list[BinAggregates]:
    """Compute the aggregates of each query in one pass over `frame`.

    Rows of weight 0 count toward `row_counts` and the extremes, so callers that request those
    filter them out first. Raises `DataError` if a weight is invalid.
    """
    results = [_allocate_aggregates(query, config) for query in queries]
    if not queries:
        return results

    def add_batch(batch: _Batch, query_index: int) -> None:
        _add_batch(results[query_index], queries[query_index], query_index, batch, config)

    # Counting alone is too little work per batch to gain from threads.
    uses_threads = config.target is not None or any(query.values for query in queries)
    for table in collect_batches(frame.select(_build_exprs(frame, queries, config))):
        map_in_threads(
            partial(add_batch, _read_batch(table, config)),
            range(len(queries)),
            row_count=table.height if uses_threads else 0,
        )
    return results


class _Terms(NamedTuple):
    """A summand for each row, as `high + low`. If `high` is None, every summand is 1."""

    high: FloatArray | None = None
    low: FloatArray | None = None

    @staticmethod
    def from_values(values: FloatArray) -> _Terms:
        """Split values so that their sums are accurate to about the last bit.

        `np.bincount` adds sequentially, which loses up to four digits in a batch. Adding and
        subtracting a large offset rounds the values to a grid on which every partial sum is exact.
        Only the remainders, which are tiny, are then summed with rounding error.
        """
        offset = 4.0 * len(values) * float(np.abs(values).max(initial=0))
        if not offset < np.finfo(np.float64).max / 2:
            return _Terms(values)
        high = values + offset
        high -= offset
        low = values - high
        return _Terms(high, low if low.any() else None)

    def sum_by_bin(self, bin_indices: AnyArray, bin_count: int) -> AnyArray:
        """Sum the terms of each bin."""
        sums = np.bincount(bin_indices, self.high, bin_count)
        if self.low is not None:
            sums += np.bincount(bin_indices, self.low, bin_count)
        return sums


class _Sample(NamedTuple):
    """The non-null rows of one column in a batch."""

    valid_mask: BoolArray | None
    """Selects these rows from the batch. None if it has no other rows."""
    series: pl.Series
    values: FloatArray
    weights: FloatArray | None
    weight_terms: _Terms
    value_terms: _Terms
    """Each value times its weight."""

    def select_rows(self, batch_array: AnyArray) -> AnyArray:
        """Return the items of an array over the batch that belong to this sample."""
        return batch_array if self.valid_mask is None else batch_array[self.valid_mask]


class _Batch(NamedTuple):
    """A batch of the streaming query, with the arrays that all `BinQuery` objects share."""

    table: pl.DataFrame
    weights: FloatArray | None
    weight_terms: _Terms
    class_codes: AnyArray | None
    target: _Sample | None


def _build_exprs(
    frame: pl.LazyFrame, queries: Sequence[BinQuery], config: AggregationConfig
) -> list[pl.Expr]:
    exprs = []
    for query_index, query in enumerate(queries):
        exprs.append(query.bin_index.alias(f"{_BIN_INDEX_PREFIX}{query_index}"))
        if query.values is not None:
            exprs.append(query.values.expr.alias(f"{_VALUES_PREFIX}{query_index}"))
    if config.weights is not None:
        exprs.append(config.weights.build_expr(frame.collect_schema()).alias(_WEIGHT))
    if config.class_code is not None:
        exprs.append(config.class_code.alias(_CLASS_CODE))
    if config.target is not None:
        exprs.append(config.target.alias(_TARGET))
    return exprs


def _allocate_aggregates(query: BinQuery, config: AggregationConfig) -> BinAggregates:
    bin_count = query.bin_count
    result = BinAggregates(np.zeros((bin_count, config.class_count)))
    if config.with_row_counts:
        result.row_counts = np.zeros(bin_count)
    if config.target is not None:
        result.target_weights = np.zeros(bin_count)
        result.target_sums = np.zeros(bin_count)
        if config.with_target_std:
            result.target_stds = np.zeros(bin_count)
    if query.values is not None:
        converter = query.values.converter
        lower_limit, upper_limit = converter.limits
        result.value_weights = np.zeros(bin_count)
        result.value_sums = np.zeros(bin_count)
        result.minima = converter.build_physical_array([upper_limit]).repeat(bin_count)
        result.maxima = converter.build_physical_array([lower_limit]).repeat(bin_count)
    return result


def _read_batch(table: pl.DataFrame, config: AggregationConfig) -> _Batch:
    weights = None
    weight_terms = _Terms()
    if config.weights is not None:
        weights = table[_WEIGHT].to_numpy()
        check_weights(config.weights.name, weights)
        weight_terms = _Terms.from_values(weights) if config.compensate_weights else _Terms(weights)
    class_codes = None if config.class_code is None else table[_CLASS_CODE].to_numpy()
    target = None if config.target is None else _read_sample(table[_TARGET], weights, weight_terms)
    return _Batch(table, weights, weight_terms, class_codes, target)


def _read_sample(series: pl.Series, weights: FloatArray | None, weight_terms: _Terms) -> _Sample:
    valid_mask = None
    if series.has_nulls():
        valid_mask = series.is_not_null().to_numpy()
        series = series.drop_nulls()
        if weights is not None:
            weights = weights[valid_mask]
            weight_terms = _Terms.from_values(weights)
    values = series.cast(pl.Float64).to_numpy()
    with np.errstate(over="ignore", under="ignore"):
        weighted_values = values if weights is None else values * weights
    value_terms = _Terms.from_values(weighted_values)
    return _Sample(valid_mask, series, values, weights, weight_terms, value_terms)


def _add_batch(
    result: BinAggregates,
    query: BinQuery,
    query_index: int,
    batch: _Batch,
    config: AggregationConfig,
) -> None:
    bin_column = batch.table.get_column(f"{_BIN_INDEX_PREFIX}{query_index}")
    bin_indices = bin_column.to_numpy().astype(np.intp, copy=False)
    flat_indices = bin_indices
    if batch.class_codes is not None:
        flat_indices = bin_indices * config.class_count + batch.class_codes
    counts = batch.weight_terms.sum_by_bin(flat_indices, result.counts.size)
    result.counts += counts.reshape(result.counts.shape)

    if result.row_counts is not None:
        result.row_counts += np.bincount(bin_indices, minlength=query.bin_count)
    if batch.target is not None:
        _add_target(result, batch.target.select_rows(bin_indices), batch.target)
    if query.values is not None:
        series = batch.table.get_column(f"{_VALUES_PREFIX}{query_index}")
        sample = _read_sample(series, batch.weights, batch.weight_terms)
        _add_values(result, sample.select_rows(bin_indices), sample)


# An infinite target or an overflow gives sums that are not finite, which the caller handles.
@np.errstate(all="ignore")
def _add_target(result: BinAggregates, bin_indices: IndexArray, sample: _Sample) -> None:
    assert result.target_weights is not None
    assert result.target_sums is not None
    bin_count = len(result.counts)
    weights = sample.weight_terms.sum_by_bin(bin_indices, bin_count)
    sums = sample.value_terms.sum_by_bin(bin_indices, bin_count)

    if result.target_stds is not None:
        # The pairwise update of Chan, Golub and LeVeque (1979), on standard deviations instead of
        # sums of squares, which could overflow.
        means = _divide_or_zero(sums, weights)
        stds = _compute_stds(bin_indices, sample, means, weights)
        previous_means = _divide_or_zero(result.target_sums, result.target_weights)
        total_weights = result.target_weights + weights
        factors = np.sqrt(_divide_or_zero(weights, total_weights))
        previous_factors = np.sqrt(_divide_or_zero(result.target_weights, total_weights))
        within_stds = np.hypot(previous_factors * result.target_stds, factors * stds)
        between_stds = previous_factors * factors * (means - previous_means)
        result.target_stds = np.hypot(within_stds, between_stds)

    result.target_weights += weights
    result.target_sums += sums


def _compute_stds(
    bin_indices: IndexArray, sample: _Sample, bin_means: FloatArray, bin_weights: FloatArray
) -> FloatArray:
    deviations = sample.values - bin_means.take(bin_indices)
    scale = float(np.abs(deviations).max(initial=0)) or 1.0
    deviations /= scale
    squares = np.square(deviations, out=deviations)
    if sample.weights is not None:
        squares *= sample.weights
    sums_of_squares = np.bincount(bin_indices, squares, len(bin_means))
    return scale * np.sqrt(_divide_or_zero(sums_of_squares, bin_weights))


@np.errstate(all="ignore")
def _add_values(result: BinAggregates, bin_indices: IndexArray, sample: _Sample) -> None:
    assert result.value_weights is not None
    assert result.value_sums is not None
    assert result.minima is not None
    assert result.maxima is not None
    bin_count = len(result.counts)
    result.value_weights += sample.weight_terms.sum_by_bin(bin_indices, bin_count)
    result.value_sums += sample.value_terms.sum_by_bin(bin_indices, bin_count)

    if result.minima.dtype == object:
        # NumPy holds 128-bit integers as Python objects, so Polars reduces the rows first.
        table = pl.DataFrame({"bin_index": bin_indices, "value": sample.series})
        table = table.group_by("bin_index").agg(minimum=pl.min("value"), maximum=pl.max("value"))
        bin_indices = table["bin_index"].to_numpy()
        minima = np.array(table["minimum"].to_list(), object)
        maxima = np.array(table["maximum"].to_list(), object)
    else:
        # `ufunc.at` is fast only if the dtypes match.
        minima = maxima = sample.series.to_numpy().astype(result.minima.dtype, copy=False)
    np.minimum.at(result.minima, bin_indices, minima)
    np.maximum.at(result.maxima, bin_indices, maxima)


def _divide_or_zero(dividends: AnyArray, divisors: AnyArray) -> FloatArray:
    quotients: FloatArray = np.divide(
        dividends, divisors, out=np.zeros(len(dividends)), where=divisors > 0
    )
    return quotients
