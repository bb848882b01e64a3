"""The default binning of a scorecard: a first fit, then a refit of the columns it serves badly.

A column is refitted in two cases:

- Its event rate has a peak or a valley. Monotonic bins replace these unless the change of trend is
  statistically significant.
- It got one regular bin. Smaller bins are tried, because a strong predictor may differ from its
  most frequent value in only a few rows.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from polars_disc._binning.binning import IntervalBinning
from polars_disc._binning.state import FittedColumn, ModelState, compute_bin_means
from polars_disc._columns.spec import ColumnSpec
from polars_disc._counting.partitioned_frame import PartitionedFrame
from polars_disc._fit.config import FitConfig
from polars_disc._fit.model import fit_model
from polars_disc._stats.hypothesis_tests import (
    compute_g_statistic,
    compute_maximally_selected_p_value,
)
from polars_disc._utils.arrays import FloatArray
from polars_disc.methods import MergeLevels, Method, Optimal
from polars_disc.typing import Level, Value

_MONOTONIC_METHODS = (Optimal(trend="ascending"), Optimal(trend="descending"))
_TREND_CHANGE_ALPHA = 0.005
"""Strict, because the test corrects for one selected cut, and a peak or valley may add three."""
_SMALL_BIN_ALPHA = 0.01
"""Strict, because every noise column is refitted with small bins too."""
_SMALL_BIN_MIN_ROWS = 20


def fit_scorecard_bins(source: PartitionedFrame, config: FitConfig) -> ModelState:
    """Fit one binning for each column. Only the columns that need a refit are read twice."""
    state = fit_model(source, config)

    # Columns that share one entry of `methods` are searched in one batch.
    columns_by_methods: dict[tuple[Method, ...], list[str]] = defaultdict(list)
    special_codes = {}
    for fitted_column in state.columns:
        refit_methods = _get_refit_methods(fitted_column)
        if refit_methods:
            columns_by_methods[refit_methods].append(fitted_column.column)
            special_codes[fitted_column.column] = _get_special_codes(fitted_column, source, config)
    if not columns_by_methods:
        return state

    methods_by_columns = {tuple(names): methods for methods, names in columns_by_methods.items()}
    refit_config = replace(config, methods=methods_by_columns, columns=None, special=special_codes)
    refits_by_column = defaultdict(list)
    for refit in fit_model(source, refit_config).columns:
        refits_by_column[refit.column].append(refit)
    fitted_columns = tuple(
        _select_best_fit(first_fit, refits_by_column[first_fit.column])
        for first_fit in state.columns
    )
    return replace(state, columns=fitted_columns)


def _get_refit_methods(fitted_column: FittedColumn) -> tuple[Method, ...]:
    """Return the methods to refit the column with, or none if it needs no refit."""
    class_counts = _compute_class_counts(fitted_column)
    bin_count = len(class_counts)
    if bin_count > 1:
        event_rates = compute_bin_means(fitted_column.bins.statistics)[:bin_count]
        rate_changes = np.diff(event_rates)
        has_trend_change = rate_changes.min() < 0 < rate_changes.max()
        return _MONOTONIC_METHODS if _is_numeric(fitted_column) and has_trend_change else ()

    method_class = Optimal if _is_numeric(fitted_column) else MergeLevels
    min_share = float(_SMALL_BIN_MIN_ROWS / max(class_counts.sum(), 1))
    if min_share >= method_class.min_share:
        return ()
    return (method_class(max_bins=3, min_share=min_share, alpha=_SMALL_BIN_ALPHA),)


def _get_special_codes(
    fitted_column: FittedColumn, source: PartitionedFrame, config: FitConfig
) -> list[Value | Level]:
    """Return the special codes of `config` that apply to the column and that its dtype can hold."""
    name = fitted_column.column
    codes = config.special_codes
    column_codes = codes.get(name, []) if isinstance(codes, dict) else codes
    column_spec = ColumnSpec.from_dtype(
        name, source.schema[name], "numbers" if _is_numeric(fitted_column) else "levels"
    )
    return [code for code in column_codes if column_spec.can_hold(code)]


def _select_best_fit(first_fit: FittedColumn, refits: list[FittedColumn]) -> FittedColumn:
    """Return the refit with the highest G, unless `first_fit` is significantly better."""
    usable_refits = [refit for refit in refits if len(_compute_class_counts(refit)) > 1]
    if not usable_refits:
        return first_fit
    best_refit = max(usable_refits, key=_compute_column_g_statistic)

    # The change of trend was selected among all cuts, so its statistic is maximally selected.
    g_difference = _compute_column_g_statistic(first_fit) - _compute_column_g_statistic(best_refit)
    row_count = _compute_class_counts(first_fit).sum(keepdims=True)
    p_value = compute_maximally_selected_p_value(
        np.array([g_difference]), np.ones(1), row_count, Optimal.min_share
    )
    if p_value.item() < _TREND_CHANGE_ALPHA:
        return first_fit
    # The first fit's method name has no numeric suffix, unlike those of the two monotonic refits.
    return FittedColumn(
        first_fit.column,
        first_fit.method,
        best_refit.method_config,
        best_refit.bins,
        best_refit.has_output,
    )


def _is_numeric(fitted_column: FittedColumn) -> bool:
    return isinstance(fitted_column.bins.binning, IntervalBinning)


def _compute_class_counts(fitted_column: FittedColumn) -> FloatArray:
    """Return the effective counts of the labeled rows, of shape (regular_bin_count, 2)."""
    binning = fitted_column.bins.binning
    effective_counts = fitted_column.bins.statistics.compute_effective_counts(binning)
    return effective_counts[: binning.regular_bin_counts[0], :-1]


def _compute_column_g_statistic(fitted_column: FittedColumn) -> float:
    """Return G for the independence of the regular bins and the target."""
    observed = _compute_class_counts(fitted_column)
    class_proportions = observed.sum(axis=0) / (observed.sum() or 1)
    expected = np.outer(observed.sum(axis=1), class_proportions)
    return float(compute_g_statistic(observed, expected).sum())
