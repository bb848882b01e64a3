"""A model's HTML report: the context of the template `assets/bins.html`."""

from typing import Any

import numpy as np

from polars_disc._binning.state import FittedColumn, ModelState
from polars_disc._columns.weights import WeightColumn
from polars_disc._report import html_tables, text
from polars_disc._report.charts import build_chart
from polars_disc._report.holdout import Holdout
from polars_disc._report.importance import RankedColumn, get_importance_metric, rank_columns
from polars_disc._report.number_format import format_number, format_percent
from polars_disc._report.printed_model import format_headline, format_skipped_columns
from polars_disc._report.templates import render_page
from polars_disc._report.view_model import ColumnViewModel, select_plottable_views
from polars_disc._utils.arrow import Frame

# Index of the segment that was fitted on all rows.
_OVERALL_SEGMENT = -1


def render_model_report(
    state: ModelState, holdout_frame: Frame | None, weights: WeightColumn | None
) -> str:
    """Render the page of `Model.report`. `weights` belong to `holdout_frame`."""
    holdout = Holdout.from_frame(state, holdout_frame, weights)
    ranked_columns = rank_columns(state)
    target = state.target

    title = "Subgroups" if state.subgroups and not ranked_columns else "Bins"
    if target is not None:
        title += f" for {target.name}"
    split_summaries = []
    if state.columns_and_indicators:
        split_summaries.append(f"Learned from {_format_split_summary(state)}.")
        if holdout is not None:
            split_summaries.append(f"Checked on {_format_split_summary(holdout.state)}.")
    has_tested_bins = holdout is not None and bool(ranked_columns)

    return render_page(
        "bins.html",
        title=title,
        headline=format_headline(state),
        split_summaries=split_summaries,
        skipped_columns=format_skipped_columns(state),
        event=text.format_class(target) if target and target.is_binary else None,
        encodes_missing_as_null=state.missing == "null",
        tested_statistic=text.format_tested_statistic(target) if has_tested_bins else None,
        subgroups=_format_subgroups(state, holdout),
        empty_searches=text.format_empty_searches(state),
        metric=get_importance_metric(state),
        max_importance=ranked_columns[0].importance if ranked_columns else 0,
        columns=[
            _build_column_context(state, ranked_column, rank, holdout)
            for rank, ranked_column in enumerate(ranked_columns, start=1)
        ],
    )


def _format_split_summary(state: ModelState) -> str:
    """Format the row count and the target's distribution, from the first column's statistics."""
    statistics = state.columns_and_indicators[0].overall_bins.statistics
    class_weights = statistics.counts.sum(axis=0)
    if statistics.row_counts is None:
        summary = text.pluralize(round(class_weights.sum()), "row")
    else:
        summary = text.pluralize(round(statistics.row_counts.sum()), "row")
        summary += f", weighted to a total of {format_number(class_weights.sum())}"

    target = state.target
    labeled_weights = class_weights[:-1]
    if target is None or not labeled_weights.any():
        return summary
    if statistics.means is None:
        class_fractions = labeled_weights / labeled_weights.sum()
        return f"{summary}: {html_tables.format_common_classes(class_fractions, target)}"
    mean = np.nansum(statistics.means * (statistics.counts[:, 0] / labeled_weights[0]))
    return f"{summary}: the {text.format_outcome_name(target)} is {format_number(mean, 6)}"


def _format_subgroups(state: ModelState, holdout: Holdout | None) -> dict[str, str]:
    sentences = text.format_subgroups(state.subgroups, state.target)
    if holdout is not None and state.target is not None:
        for subgroup in holdout.state.subgroups:
            metrics_text = text.format_subgroup_metrics(subgroup, state.target)
            sentences[subgroup.indicator.column] += f" Holdout: {metrics_text}."
    return sentences


def _build_column_context(
    state: ModelState, ranked_column: RankedColumn, rank: int, holdout: Holdout | None
) -> dict[str, Any]:
    fitted_columns = ranked_column.fitted_columns
    views = [
        ColumnViewModel(state, fitted_column, _OVERALL_SEGMENT, holdout)
        for fitted_column in fitted_columns
    ]
    plotted_views = [view for view in select_plottable_views(views) if view.has_multiple_bins]
    shifted_count = sum(int(view.is_significant_shift.sum()) for view in plotted_views)

    summaries = [f"{view.method}: {_format_result_size(view)}" for view in views]
    bin_weights = views[0].bins.statistics.counts.sum(axis=1)
    missing_weight = bin_weights[-1]
    if missing_weight > 0:
        summaries.append(f"{format_percent(missing_weight / bin_weights.sum())} missing")
    return {
        "name": ranked_column.column,
        "rank": rank,
        "importance": ranked_column.importance,
        "summary": " · ".join(summaries),
        "warning": f"{text.pluralize(shifted_count, 'bin')} shifted" if shifted_count else None,
        "methods": [
            _build_method_context(fitted_column, view, is_plotted=view in plotted_views)
            for fitted_column, view in zip(fitted_columns, views, strict=True)
        ],
    }


def _format_result_size(view: ColumnViewModel) -> str:
    if view.rules:
        return text.pluralize(len(view.rules), "rule")
    if view.regular_bin_count > 1:
        return text.pluralize(view.regular_bin_count, "bin")
    return "no bins"


def _build_method_context(
    fitted_column: FittedColumn, view: ColumnViewModel, *, is_plotted: bool
) -> dict[str, Any]:
    state = view.state
    sentences = {rule: rule.text.sentence for rule in view.rules}
    for split in view.splits[1:]:
        holdout_rules = text.format_tail_rules(view.column, split.bins, state)
        for rule, holdout_rule in zip(view.rules, holdout_rules, strict=True):
            sentences[rule] += f" Holdout: {holdout_rule.text.metrics}."
    top_sentences = [sentences.pop(rule) for rule in text.select_top_rules(view.rules)]

    metric = get_importance_metric(state)
    has_groups = state.groups is not None
    return {
        "name": view.method,
        "config": text.format_method_config(fitted_column.method_config),
        "importances": [metric.compute(split.bins).item() for split in view.splits],
        "note": view.bins.notes[0] if view.regular_bin_count > 1 else text.format_cuts(view.bins),
        "top_rules": top_sentences,
        "other_rules": list(sentences.values()),
        "chart": build_chart(view) if is_plotted else None,
        "statistics_table": html_tables.build_statistics_table(view) if is_plotted else None,
        "row_styles": html_tables.get_row_styles(view),
        "level_table": html_tables.build_level_table(view) if is_plotted else None,
        "group_table": html_tables.build_group_table(state, fitted_column) if has_groups else None,
        "group_count": len(fitted_column.bins) - 1,
    }
