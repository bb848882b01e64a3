"""Importance of a column's bins for the target, which users see as `strength`.

Missing values always count as a bin, so that a mostly null column is not ranked by a few rows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from polars_disc._binning.encodings import (
    aggregate_merged_bins,
    broadcast_segment_totals,
    compute_bin_woe_iv,
)
from polars_disc._binning.state import FittedBins, FittedColumn, ModelState
from polars_disc._columns.weights import round_down_to_power_of_two
from polars_disc._stats.entropy import compute_relative_entropy_terms, sum_over_classes
from polars_disc._utils.arrays import FloatArray
from polars_disc._utils.ragged import reduce_segments


class ImportanceMetric(NamedTuple):
    """A definition of importance."""

    name: str
    description: str
    compute: Callable[[FittedBins], FloatArray]
    """Returns the importance of each segment."""


class RankedColumn(NamedTuple):
    """An input column with the importance of its best method."""

    column: str
    importance: float
    fitted_columns: list[FittedColumn]


def get_importance_metric(state: ModelState) -> ImportanceMetric:
    """Return the metric for the model's type of target."""
    if state.target is None:
        return ImportanceMetric(
            "effective bins",
            "how many equally full bins would spread the rows as widely",
            _compute_effective_bin_count,
        )
    if state.target.labels is None:
        return ImportanceMetric(
            "spread of means",
            "the standard deviation of the bins' target means, in the target's units",
            _compute_std_of_means,
        )
    if state.target.is_binary:
        return ImportanceMetric(
            "information value",
            "how differently the two classes fill the bins; 0.1 is useful and 0.3 strong",
            _compute_information_value,
        )
    return ImportanceMetric(
        "entropy explained",
        "the share of the classes' entropy that knowing the bin removes, from 0 to 1",
        _compute_explained_entropy,
    )


def rank_columns(state: ModelState) -> list[RankedColumn]:
    """Return the input columns by descending importance of the bins fitted on all rows."""
    metric = get_importance_metric(state)
    fitted_by_name: dict[str, list[FittedColumn]] = {}
    for fitted_column in state.columns:
        fitted_by_name.setdefault(fitted_column.column, []).append(fitted_column)

    ranked_columns = []
    for name, fitted_columns in fitted_by_name.items():
        importance = max(metric.compute(fitted.overall_bins).item() for fitted in fitted_columns)
        ranked_columns.append(RankedColumn(name, importance, fitted_columns))
    return sorted(ranked_columns, key=lambda ranked_column: -ranked_column.importance)


def compute_information_by_class(counts: FloatArray) -> FloatArray:
    """Compute each class's term of the mutual information in nats, times the row count.

    `counts` has shape (bin_count, class_count), and the result has shape (class_count,).
    """
    class_fractions = counts.sum(axis=0) / (counts.sum() or 1)
    expected_counts = np.outer(counts.sum(axis=1), class_fractions)
    # `sum_over_classes` reduces axis -2, which here is the axis of the bins.
    return sum_over_classes(compute_relative_entropy_terms(counts, expected_counts))


def _compute_information_value(bins: FittedBins) -> FloatArray:
    _, iv_terms = compute_bin_woe_iv(bins.binning, bins.statistics, "bin")
    return _sum_by_segment(bins, iv_terms)


def _compute_explained_entropy(bins: FittedBins) -> FloatArray:
    """Compute the uncertainty coefficient, 1 - H(class | bin) / H(class)."""
    class_counts = aggregate_merged_bins(bins.binning, bins.statistics).counts[:, :-1]
    # Weights may have any magnitude. Dividing by a power of two rescales them exactly.
    segment_weights = broadcast_segment_totals(bins.binning, class_counts.sum(axis=1))
    class_counts = class_counts / round_down_to_power_of_two(segment_weights)[:, np.newaxis]

    class_entropy = _compute_weighted_entropy(_sum_by_segment(bins, class_counts))
    conditional_entropy = _sum_by_segment(bins, _compute_weighted_entropy(class_counts))
    mutual_information = (class_entropy - conditional_entropy).clip(min=0)
    return _compute_fractions(mutual_information, class_entropy)


def _compute_std_of_means(bins: FittedBins) -> FloatArray:
    """Compute the weighted standard deviation of the bins' target means."""
    binning = bins.binning
    statistics = aggregate_merged_bins(binning, bins.statistics)
    assert statistics.means is not None
    labeled_counts = statistics.counts[:, 0]
    means = np.nan_to_num(statistics.means)
    fractions = _compute_fractions(
        labeled_counts, broadcast_segment_totals(binning, labeled_counts)
    )
    overall_means = broadcast_segment_totals(binning, means * fractions)
    deviations = (means - overall_means) * np.sqrt(fractions)
    # Unlike a sum of squares, `hypot` does not overflow.
    return reduce_segments(np.hypot, abs(deviations), binning.offsets)


def _compute_effective_bin_count(bins: FittedBins) -> FloatArray:
    """Compute the perplexity of the distribution of rows over bins."""
    row_counts = aggregate_merged_bins(bins.binning, bins.statistics).counts.sum(axis=1)
    fractions = _compute_fractions(row_counts, broadcast_segment_totals(bins.binning, row_counts))
    entropy = -_sum_by_segment(bins, compute_relative_entropy_terms(fractions, 1.0))
    has_rows = _sum_by_segment(bins, row_counts) > 0
    return np.where(has_rows, np.exp(entropy), 0.0)


def _compute_weighted_entropy(class_counts: FloatArray) -> FloatArray:
    """Compute the entropy in nats of each row of `class_counts`, times the row's total."""
    totals = class_counts.sum(axis=1, keepdims=True)
    entropies: FloatArray = -compute_relative_entropy_terms(class_counts, totals).sum(axis=1)
    return entropies


def _sum_by_segment(bins: FittedBins, bin_values: FloatArray) -> FloatArray:
    return reduce_segments(np.add, bin_values, bins.binning.offsets)


def _compute_fractions(values: FloatArray, totals: FloatArray) -> FloatArray:
    return values / np.where(totals > 0, totals, 1)
