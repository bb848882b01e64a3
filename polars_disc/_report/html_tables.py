"""The tables of a model's HTML report."""

from itertools import chain, zip_longest

import numpy as np

from polars_disc._binning.state import FittedColumn, ModelState
from polars_disc._columns.target import Target
from polars_disc._report.importance import get_importance_metric
from polars_disc._report.number_format import format_number, format_percent, format_percents
from polars_disc._report.templates import TableColumn
from polars_disc._report.text import (
    format_class,
    format_cuts,
    format_group,
    format_outcome_name,
    get_count_unit,
    pluralize,
)
from polars_disc._report.view_model import ColumnViewModel, SplitStatistics, get_class_fractions
from polars_disc._utils.arrays import FloatArray
from polars_disc._utils.ragged import reduce_segments

_MAX_CLASS_COLUMNS = 6
_MAX_COMMON_CLASSES = 3
_MAX_GROUP_ROWS = 20


def build_statistics_table(view: ColumnViewModel) -> list[TableColumn]:
    """Build a row for each bin, followed by one for its holdout rows if there is a holdout."""
    split_tables = [
        _build_label_columns(view, split)
        + _build_count_columns(view, split)
        + _build_target_columns(split, view.state.target, outcome_texts)
        for split, outcome_texts in zip_longest(view.splits, view.format_outcomes())
    ]
    table = []
    for split_columns in zip(*split_tables, strict=True):
        texts_by_bin = zip(*(column.texts for column in split_columns), strict=True)
        table.append(split_columns[0]._replace(texts=list(chain.from_iterable(texts_by_bin))))
    return table


def get_row_styles(view: ColumnViewModel) -> list[str]:
    """Return the CSS classes of each row of `build_statistics_table`."""
    return [
        f"{split.name} shifted" if is_shifted else split.name
        for is_shifted in view.is_significant_shift
        for split in view.splits
    ]


def build_level_table(view: ColumnViewModel) -> list[TableColumn] | None:
    """Build a table of all levels in each bin, or return None if the labels already list them."""
    level_texts = [", ".join(levels) for levels in view.format_levels()]
    if not level_texts:
        return None
    labels = view.format_labels()[: len(level_texts)]
    labels_are_complete = all(map(str.startswith, labels, level_texts, strict=False))
    if labels_are_complete and not view.has_custom_labels:
        return None
    return [TableColumn("bin", labels, "row-label"), TableColumn("levels", level_texts, "text")]


def build_group_table(state: ModelState, fitted_column: FittedColumn) -> list[TableColumn]:
    """Build a row for each of the largest groups, with its rules, cuts or levels."""
    bins = fitted_column.bins
    metric = get_importance_metric(state)
    # The last segment is not a group: it was fitted on all rows.
    group_offsets = bins.binning.offsets[:-1]
    group_weights = reduce_segments(np.add, bins.statistics.counts.sum(axis=1), group_offsets)
    group_indices = np.argsort(-group_weights, kind="stable")[:_MAX_GROUP_ROWS].tolist()
    views = [ColumnViewModel(state, fitted_column, index) for index in group_indices]
    weight_texts = [format_number(weight) for weight in group_weights[group_indices]]
    importance_texts = [format_number(metric.compute(view.bins).item(), 3) for view in views]
    return [
        TableColumn("group", [format_group(state, index) for index in group_indices], "row-label"),
        TableColumn(get_count_unit(bins), weight_texts),
        TableColumn(metric.name, importance_texts),
        TableColumn("learned", [_format_fitted_bins(view) for view in views], "text"),
    ]


def format_common_classes(class_fractions: FloatArray, target: Target) -> str:
    """Format the most frequent classes with their fractions, and count the others."""
    ranked_codes = np.argsort(-class_fractions, kind="stable").tolist()
    class_codes = [code for code in ranked_codes if class_fractions[code] > 0]
    displayed_codes = class_codes
    if len(class_codes) > _MAX_COMMON_CLASSES + 1:
        displayed_codes = class_codes[:_MAX_COMMON_CLASSES]
    texts = [
        f"{format_class(target, code)} ({format_percent(class_fractions[code], 1)})"
        for code in displayed_codes
    ]
    if len(displayed_codes) < len(class_codes):
        texts.append(pluralize(len(class_codes) - len(displayed_codes), "other"))
    return ", ".join(texts)


def _build_label_columns(view: ColumnViewModel, split: SplitStatistics) -> list[TableColumn]:
    is_training = split is view.training
    bin_count = len(split.counts)
    labels = view.format_labels() if is_training else [split.name] * bin_count
    columns = [TableColumn("bin", labels, "row-label")]
    if view.has_custom_labels and view.has_intervals:
        intervals = view.format_default_labels() if is_training else [""] * bin_count
        columns.append(TableColumn("interval", intervals, "text"))
    return columns


def _build_count_columns(view: ColumnViewModel, split: SplitStatistics) -> list[TableColumn]:
    weights = split.metrics["count"]
    row_counts = split.metrics.get("rows", weights)
    columns = [TableColumn("rows", [format_number(row_count) for row_count in row_counts])]
    # All splits need the same columns, even if only one has weights.
    if any("rows" in other_split.metrics for other_split in view.splits):
        columns.append(TableColumn("weighted rows", [format_number(weight) for weight in weights]))
    percents = [format_percent(fraction, 1) for fraction in split.metrics["share"]]
    columns.append(TableColumn("share", percents))
    return columns


def _build_target_columns(
    split: SplitStatistics, target: Target | None, outcome_texts: list[str] | None
) -> list[TableColumn]:
    if target is None:
        return []
    outcome_name = format_outcome_name(target)
    if outcome_name is None:
        return _build_class_columns(split, target)
    assert outcome_texts is not None
    columns = [TableColumn(outcome_name, outcome_texts)]
    if target.is_binary:
        columns.append(TableColumn("WoE", [f"{woe:z.3f}" for woe in split.metrics["woe"]]))
        columns.append(TableColumn("IV", [f"{iv:z.3f}" for iv in split.metrics["iv"]]))
    return columns


def _build_class_columns(split: SplitStatistics, target: Target) -> list[TableColumn]:
    fractions_by_class = get_class_fractions(split.metrics)
    if len(fractions_by_class) > _MAX_CLASS_COLUMNS:
        fractions_by_bin = np.transpose(fractions_by_class)
        texts = [format_common_classes(fractions, target) for fractions in fractions_by_bin]
        return [TableColumn("most common classes", texts, "text")]
    return [
        TableColumn(format_class(target, class_code), format_percents(fractions))
        for class_code, fractions in enumerate(fractions_by_class)
    ]


def _format_fitted_bins(view: ColumnViewModel) -> str:
    lines = [rule.text.sentence for rule in view.rules] or [format_cuts(view.bins)]
    if view.regular_bin_count > 1:
        lines += [f"• {', '.join(levels) or 'any other level'}" for levels in view.format_levels()]
    return "\n".join(lines)
