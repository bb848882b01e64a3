"""Drift of new rows from the training rows: the population stability index (PSI)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl

from polars_disc._binning.binning import CategoricalBinning, IntervalBinning
from polars_disc._binning.encodings import broadcast_segment_totals
from polars_disc._binning.lookup import ThresholdIndicator
from polars_disc._binning.state import FittedBins, FittedColumn, ModelState
from polars_disc._columns.selectors import select_exact_column
from polars_disc._columns.weights import WeightColumn
from polars_disc._compile.polars_expr import ExprCompiler
from polars_disc._compile.subgroups import add_subgroup_indicators
from polars_disc._edit.aggregate import AggregationConfig, BinQuery, aggregate_by_bin
from polars_disc._report.tables import build_id_columns, cast_counts_to_integer, concat_chunks
from polars_disc._utils.arrays import FloatArray
from polars_disc._utils.ragged import RaggedArray, lengths_to_offsets, reduce_segments

type Schema = Mapping[str, pl.DataType]

type QueryName = Literal["overall", "groups", "overall_changed", "groups_changed", "unseen"]
"""What the rows of a column are counted by.

- `overall`: the bins that were fitted on all rows.
- `groups`: the bins of each row's group. The last segment gets only the rows of unseen groups.
- `overall_changed`, `groups_changed`: see `_build_changed_query`. Only if a segment was constant.
- `unseen`: whether the row has an unseen group key or level. Only if that can be known.
"""

type BinCounts = dict[tuple[FittedColumn, QueryName], FloatArray]

# Smaller fractions are raised to this, which keeps the PSI finite where a bin is empty.
_MIN_FRACTION = 1e-4

_DRIFT_SCHEMA = frozendict(
    bins=pl.UInt32,
    rows=pl.Float64,
    psi=pl.Float64,
    missing_trained=pl.Float64,
    missing_now=pl.Float64,
)


def compute_drift(
    state: ModelState, frame: pl.LazyFrame, weights: WeightColumn | None
) -> pl.DataFrame:
    """Compute the table of `Model.drift`, with a row for each column, method and group."""
    return build_drift_table(state, count_rows_by_bin(state, frame, weights))


def count_rows_by_bin(
    state: ModelState, frame: pl.LazyFrame, weights: WeightColumn | None
) -> BinCounts:
    """Count the rows of `frame` for each fitted column and query, in one streaming pass."""
    frame = add_subgroup_indicators(frame, state.subgroups)
    schema = frame.collect_schema()
    queries = {}
    for fitted_column in state.columns_and_indicators:
        # As in `transform`, a column without outputs may be absent.
        if fitted_column.has_output or fitted_column.column in schema:
            for name, query in _iter_queries(fitted_column, state, schema):
                queries[fitted_column, name] = query
    results = aggregate_by_bin(frame, list(queries.values()), AggregationConfig(weights))
    return {key: result.counts[:, 0] for key, result in zip(queries, results, strict=True)}


def build_drift_table(state: ModelState, bin_counts: BinCounts) -> pl.DataFrame:
    """Build the table of `Model.drift` from the result of `count_rows_by_bin`."""
    has_unseen_column = any(name == "unseen" for _, name in bin_counts)
    chunks = []
    for fitted_column in state.columns_and_indicators:
        bins = fitted_column.bins
        metrics = _compute_drift_metrics(bins, *_collect_segment_counts(fitted_column, bin_counts))
        if has_unseen_column:
            seen_count, unseen_count = bin_counts.get((fitted_column, "unseen"), (0, 0))
            metrics["unseen"] = np.full(len(bins), np.nan)
            metrics["unseen"][-1] = unseen_count / (seen_count + unseen_count or np.nan)

        chunk = build_id_columns(fitted_column, np.arange(len(bins)))
        chunk["bins"] = bins.binning.regular_bin_counts.astype(np.uint32)
        for name, values in metrics.items():
            chunk[name] = pl.Series(values, nan_to_null=True)
        chunks.append(chunk)
    return cast_counts_to_integer(concat_chunks(chunks, _DRIFT_SCHEMA, state), "rows")


def compute_psi_terms(training_fractions: FloatArray, new_fractions: FloatArray) -> FloatArray:
    """Compute each bin's term of the PSI from its fraction of the training and the new rows."""
    expected = np.maximum(training_fractions, _MIN_FRACTION)
    actual = np.maximum(new_fractions, _MIN_FRACTION)
    terms: FloatArray = (actual - expected) * np.log(actual / expected)
    return terms


def build_is_unseen_expr(
    state: ModelState, fitted_columns: Sequence[FittedColumn], schema: Schema
) -> pl.Expr | None:
    """Build whether a row has a group key, or a level of `fitted_columns`, unseen in training.

    Returns None if the model has neither groups nor a complete list of levels.
    """
    conditions = [] if state.groups is None else [state.groups.build_is_unseen_expr(schema)]
    for column, binning in _iter_complete_binnings(state, fitted_columns):
        conditions.append(_build_is_unseen_level_expr(column, binning, schema))
    return pl.any_horizontal(conditions) if conditions else None


def find_watched_columns(state: ModelState, fitted_columns: Sequence[FittedColumn]) -> list[str]:
    """Return the names of the input columns that `build_is_unseen_expr` reads."""
    group_names = [] if state.groups is None else state.groups.keys.columns
    level_names = [name for name, _ in _iter_complete_binnings(state, fitted_columns)]
    return group_names + level_names


def _iter_complete_binnings(
    state: ModelState, fitted_columns: Sequence[FittedColumn]
) -> Iterator[tuple[str, CategoricalBinning]]:
    """Yield the name and binning of each input whose training levels are all stored."""
    conditions = {subgroup.indicator: subgroup.conditions for subgroup in state.subgroups}
    for fitted_column in fitted_columns:
        if fitted_column in conditions:
            inputs = [(column, binning) for column, binning, _ in conditions[fitted_column]]
        else:
            inputs = [(fitted_column.column, fitted_column.overall_bins.binning)]
        for name, binning in inputs:
            if isinstance(binning, CategoricalBinning) and binning.infrequent_levels is not None:
                yield name, binning


def _build_is_unseen_level_expr(
    column: str, binning: CategoricalBinning, schema: Schema
) -> pl.Expr:
    assert binning.infrequent_levels is not None
    levels, listed_levels = ExprCompiler(schema).compile_levels(column, binning)
    special_codes = pl.Series(binning.special_codes, dtype=binning.dtype)
    unlisted_levels = pl.concat([binning.infrequent_levels, special_codes])
    training_levels = pl.concat([listed_levels, unlisted_levels.cast(listed_levels.dtype)])
    return ~levels.is_in(training_levels.implode()).fill_null(True)


def _iter_queries(
    fitted_column: FittedColumn, state: ModelState, schema: Schema
) -> Iterator[tuple[QueryName, BinQuery]]:
    overall_bins = fitted_column.overall_bins
    yield "overall", _build_bin_query(fitted_column.column, overall_bins, schema, None)
    if query := _build_changed_query(fitted_column, overall_bins, schema, None):
        yield "overall_changed", query

    if state.groups is not None:
        group_index = state.groups.build_group_index_expr(schema)
        bins = fitted_column.bins
        yield "groups", _build_bin_query(fitted_column.column, bins, schema, group_index)
        if query := _build_changed_query(fitted_column, bins, schema, group_index):
            yield "groups_changed", query

    is_unseen = build_is_unseen_expr(state, [fitted_column], schema)
    if is_unseen is not None:
        yield "unseen", BinQuery(is_unseen.cast(pl.UInt8), bin_count=2)


def _build_bin_query(
    column: str, bins: FittedBins, schema: Schema, group_index: pl.Expr | None
) -> BinQuery:
    bin_index = ExprCompiler(schema, group_index).compile_bin_index(column, bins.binning)
    return BinQuery(bin_index, len(bins.statistics.counts))


def _build_changed_query(
    fitted_column: FittedColumn, bins: FittedBins, schema: Schema, group_index: pl.Expr | None
) -> BinQuery | None:
    """Build a query for the rows that differ from a value that was constant in training.

    Its bin `i + 1` counts those rows in segment `i`, and bin 0 all other rows. Missing values and
    special codes are not changes. Returns None if no segment was constant.
    """
    overall_binning = fitted_column.overall_bins.binning
    is_changed = None
    if isinstance(overall_binning, IntervalBinning):
        is_changed = _build_is_changed_value_expr(fitted_column.column, bins, schema, group_index)
    elif _has_one_level(overall_binning):
        is_changed = _build_is_unseen_level_expr(fitted_column.column, overall_binning, schema)
    if is_changed is None:
        return None
    segment_index = pl.lit(0) if group_index is None else group_index
    return BinQuery(pl.when(is_changed).then(segment_index + 1).otherwise(0), len(bins) + 1)


def _has_one_level(binning: CategoricalBinning) -> bool:
    return (
        binning.levels.is_empty()
        and binning.infrequent_levels is not None
        and len(binning.infrequent_levels) == 1
    )


def _build_is_changed_value_expr(
    column: str, bins: FittedBins, schema: Schema, group_index: pl.Expr | None
) -> pl.Expr | None:
    binning = bins.binning
    min_max = bins.statistics.min_max
    assert isinstance(binning, IntervalBinning)
    assert min_max is not None
    minima, maxima = min_max.values.reshape(-1, 2).T
    has_values = min_max.lengths > 0
    is_constant = has_values & (binning.regular_bin_counts == 1)
    is_constant[has_values] &= minima == maxima
    if not is_constant.any():
        return None

    # With the constant as a cut, the compiler converts it to the dtype of the new column.
    constants = minima[is_constant[has_values]]
    cuts = RaggedArray(constants, lengths_to_offsets(is_constant.astype(np.intp)))
    left_closed = IntervalBinning(binning.special_codes, binning.converter, cuts, "left")
    right_closed = replace(left_closed, closed="right")
    compiler = ExprCompiler(schema, group_index)
    is_below = compiler.compile_lookup(ThresholdIndicator(column, left_closed, "low", "bin"))
    is_above = compiler.compile_lookup(ThresholdIndicator(column, right_closed, "high", "bin"))
    if schema[column].is_float():
        # The extremes exclude infinities, so the training rows may have had some.
        return (is_below | is_above) & select_exact_column(column).is_finite()
    return is_below | is_above


def _collect_segment_counts(
    fitted_column: FittedColumn, bin_counts: BinCounts
) -> tuple[FloatArray, FloatArray]:
    """Return the new rows in each bin of all segments, and the changed rows of each segment."""
    bins = fitted_column.bins
    new_counts = np.zeros(len(bins.statistics.counts))
    new_counts[:] = bin_counts.get((fitted_column, "groups"), 0)
    overall_start = bins.binning.offsets[-2]
    new_counts[overall_start:] = bin_counts.get((fitted_column, "overall"), 0)

    changed_counts = np.zeros(len(bins))
    if (fitted_column, "groups_changed") in bin_counts:
        changed_counts[:-1] = bin_counts[fitted_column, "groups_changed"][1:-1]
    if (fitted_column, "overall_changed") in bin_counts:
        changed_counts[-1] = bin_counts[fitted_column, "overall_changed"][1]
    return new_counts, changed_counts


def _compute_drift_metrics(
    bins: FittedBins, new_counts: FloatArray, changed_counts: FloatArray
) -> dict[str, FloatArray]:
    """Compute each segment's row count, PSI, and fractions of missing values.

    `changed_counts` has each segment's rows that differ from its training constant. They move from
    the segment's only regular bin to an extra bin, which was empty in training.
    """
    binning = bins.binning
    offsets = binning.offsets
    training_counts = bins.statistics.counts.sum(axis=1)
    row_counts = reduce_segments(np.add, new_counts, offsets)
    with np.errstate(invalid="ignore"):
        training_fractions = training_counts / broadcast_segment_totals(binning, training_counts)
        new_fractions = new_counts / row_counts[binning.segment_ids]
        changed_fractions = changed_counts / row_counts
    new_fractions[offsets[:-1]] -= changed_fractions
    psi = reduce_segments(np.add, compute_psi_terms(training_fractions, new_fractions), offsets)
    psi += compute_psi_terms(np.zeros(len(bins)), changed_fractions)
    missing_indices = offsets[1:] - 1
    return {
        "rows": row_counts,
        "psi": psi,
        "missing_trained": training_fractions[missing_indices],
        "missing_now": new_fractions[missing_indices],
    }
