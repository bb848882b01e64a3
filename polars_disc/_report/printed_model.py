"""The text that `print(model)` shows. A `FittedBins` argument has exactly one segment."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from polars_disc._binning.binning import IntervalBinning, format_level
from polars_disc._binning.encodings import aggregate_merged_bins
from polars_disc._binning.state import (
    FittedBins,
    ModelState,
    compute_bin_means,
)
from polars_disc._columns.target import Target, format_label
from polars_disc._report.importance import RankedColumn, get_importance_metric, rank_columns
from polars_disc._report.number_format import (
    format_number,
    format_percent,
)
from polars_disc._report.text import (
    format_cuts,
    format_empty_searches,
    format_name,
    format_outcome_name,
    format_outcomes,
    format_subgroups,
    format_tail_rules,
    get_count_unit,
    join_truncated,
    pluralize,
    select_top_rules,
)

# Length at which an abbreviated summary truncates a list of cuts, bins or names.
_MAX_ABBREVIATED_ITEMS = 8


class TextSummary(NamedTuple):
    """The lines of a printed model or scorecard."""

    header: list[str]
    entries: list[tuple[str, str, list[str]]]
    """The name, formatted importance and detail lines of each column."""
    footer: list[str]


class _Section(NamedTuple):
    """What the columns, or the subgroups, contribute to a `TextSummary`."""

    entries: list[tuple[str, str, list[str]]]
    footer: list[str]
    omitted_rule_count: int


def format_model(state: ModelState, max_columns: int | None = None) -> str:
    """Format the whole model or, given `max_columns`, its most important columns in brief."""
    summary = build_text_summary(state, max_columns)
    paragraphs = [summary.header]
    for name, importance, lines in summary.entries:
        indented_lines = [f"  {line}" for line in lines]
        paragraphs.append([f"{name} ({importance})", *indented_lines])
    paragraphs.append(summary.footer)
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def build_text_summary(state: ModelState, max_columns: int | None) -> TextSummary:
    """Summarize the columns by descending importance, and then the subgroups."""
    max_items = None if max_columns is None else _MAX_ABBREVIATED_ITEMS
    ranked_columns = rank_columns(state)
    columns = _summarize_columns(ranked_columns[:max_columns], state, max_items)
    subgroups = _summarize_subgroups(state, max_items)

    footer = columns.footer + subgroups.footer
    if max_columns is not None and len(ranked_columns) > max_columns:
        omitted_columns = pluralize(len(ranked_columns) - max_columns, "more column")
        footer.append(f"print(model) shows {omitted_columns}.")
    if omitted_rule_count := columns.omitted_rule_count + subgroups.omitted_rule_count:
        omitted_rules = pluralize(omitted_rule_count, "more rule")
        footer.append(f"rules() has {omitted_rules} for these columns.")
    if skipped_text := format_skipped_columns(state, max_items):
        footer.append(skipped_text)
    header = _format_header(state, has_ranked_columns=bool(columns.entries))
    return TextSummary(header, columns.entries + subgroups.entries, footer)


def format_headline(state: ModelState) -> str:
    """Describe the model's columns, methods, target and groups in one line."""
    methods = [fitted_column.method for fitted_column in state.columns]
    methods += [subgroup_list.method for subgroup_list in state.subgroup_lists]
    text = pluralize(len(state.input_columns), "column")
    if methods:
        verb = "binned" if state.columns else "searched"
        text += f" {verb} by {', '.join(dict.fromkeys(methods))}"
    if state.target is not None:
        text += f", for the target {state.target.name!r} ({_format_target_type(state.target)})"
    if state.groups is not None:
        key_names = ", ".join(map(repr, state.groups.keys.columns))
        text += f", in {pluralize(len(state.groups), 'group')} of {key_names}"
    return text


def format_skipped_columns(state: ModelState, max_items: int | None = None) -> str | None:
    """List the columns that no method applied to, and say how to include them."""
    if not state.skipped_columns:
        return None
    names = join_truncated([format_name(name) for name in state.skipped_columns], max_items)
    method = "frequent_levels" if state.target is None else "merge_levels"
    return (
        f"Passed over: {names}. To bin them, name them in columns, "
        f"or add a method of their kind to methods, such as {method} for text."
    )


def _summarize_columns(
    ranked_columns: Sequence[RankedColumn], state: ModelState, max_items: int | None
) -> _Section:
    entries = []
    unbinned_by_reason: dict[str, list[str]] = {}
    omitted_rule_count = 0
    for column, importance, fitted_columns in ranked_columns:
        bins_by_method = {fitted.method: fitted.overall_bins for fitted in fitted_columns}
        if any(bins.has_multiple_bins("bin").item() for bins in bins_by_method.values()):
            lines, omitted_count = _format_column(column, bins_by_method, state, max_items)
            entries.append((format_name(column), format_number(importance, 3), lines))
            omitted_rule_count += omitted_count
        else:
            reason = _format_no_bins_reason(bins_by_method)
            unbinned_by_reason.setdefault(reason, []).append(format_name(column))
    footer = [
        f"No bins for {', '.join(names)} ({reason})."
        for reason, names in unbinned_by_reason.items()
    ]
    return _Section(entries, footer, omitted_rule_count)


def _summarize_subgroups(state: ModelState, max_items: int | None) -> _Section:
    entries = []
    omitted_rule_count = 0
    for subgroup_list in state.subgroup_lists:
        sentences = format_subgroups(subgroup_list.subgroups, state.target)
        if sentences:
            lines = [f"{name}: {sentence}" for name, sentence in sentences.items()][:max_items]
            entries.append((subgroup_list.method, pluralize(len(sentences), "rule"), lines))
            omitted_rule_count += len(sentences) - len(lines)
    return _Section(entries, format_empty_searches(state), omitted_rule_count)


def _format_header(state: ModelState, *, has_ranked_columns: bool) -> list[str]:
    lines = [f"Model: {format_headline(state)}"]
    if has_ranked_columns:
        lines.append(f"Strongest first, by {get_importance_metric(state).name}.")
    if state.groups is not None:
        lines.append("These were learned on all rows, for unseen groups; table() has each group.")
    return lines


def _format_target_type(target: Target) -> str:
    if target.labels is None:
        return "continuous"
    text = pluralize(len(target.labels), "class", "es")
    if target.is_binary:
        text += f"; the event is {format_level(format_label(target.labels[-1]))}"
    return text


def _format_column(
    column: str, bins_by_method: Mapping[str, FittedBins], state: ModelState, max_items: int | None
) -> tuple[list[str], int]:
    """Return the detail lines of a column, and the number of rules that they omit."""
    lines = []
    omitted_rule_count = 0
    for method, bins in bins_by_method.items():
        rules = format_tail_rules(column, bins, state)
        if rules:
            top_rules = select_top_rules(rules)
            lines += [f"{method}: {rule.text.sentence}" for rule in top_rules]
            omitted_rule_count += len(rules) - len(top_rules)
        elif isinstance(bins.binning, IntervalBinning):
            lines += _format_interval_bins(method, bins, state.target, max_items)
        else:
            lines += _format_categorical_bins(method, bins, state.target, max_items)
    first_bins = next(iter(bins_by_method.values()))
    if missing_text := _format_missing_values(first_bins, state.target):
        lines.append(missing_text)
    return lines, omitted_rule_count


def _format_no_bins_reason(bins_by_method: Mapping[str, FittedBins]) -> str:
    reasons = {
        method: str(bins.notes[0] or "one bin holds every row")
        for method, bins in bins_by_method.items()
    }
    unique_reasons = set(reasons.values())
    if len(unique_reasons) == 1:
        return unique_reasons.pop()
    return "; ".join(f"{method}: {reason}" for method, reason in reasons.items())


def _format_interval_bins(
    method: str, bins: FittedBins, target: Target | None, max_items: int | None
) -> list[str]:
    """Return a line with the cuts and any edits, and one with the outcome in each bin."""
    binning = bins.binning
    heading = f"{method}: {format_cuts(bins, max_items)}"
    if binning.custom_labels is not None:
        custom_labels = [format_name(label) for label in binning.custom_labels.values]
        heading += f"; named {join_truncated(custom_labels, max_items)}"
    if binning.local_merge_targets is not None:
        labels = binning.with_custom_labels(None).format_labels()
        for bin_index in np.flatnonzero(np.bincount(binning.merge_targets) > 1):
            heading += f"; one bin is {labels[bin_index]}"

    bin_count = int(binning.regular_bin_counts[0])
    outcome_name = format_outcome_name(target)
    if bin_count == 1 or outcome_name is None:
        return [heading]
    outcomes = compute_bin_means(aggregate_merged_bins(binning, bins.statistics))[:bin_count]
    outcome_texts = [text or "-" for text in format_outcomes(outcomes, target, decimals=0)]
    return [heading, f"  {outcome_name} by bin: {join_truncated(outcome_texts, max_items)}"]


def _format_categorical_bins(
    method: str, bins: FittedBins, target: Target | None, max_items: int | None
) -> list[str]:
    """Return a heading, and a line with the outcome and the levels of each bin."""
    heading = f"{method}: {format_cuts(bins, max_items)}"
    bin_count = int(bins.binning.regular_bin_counts[0])
    if bin_count == 1:
        return [heading]

    statistics = aggregate_merged_bins(bins.binning, bins.statistics)
    row_counts = statistics.counts.sum(axis=1)
    outcome_name = format_outcome_name(target)
    if outcome_name is None:
        outcome_name = "share of the rows"
        outcomes = row_counts / (row_counts.sum() or 1)
    else:
        outcomes = compute_bin_means(statistics)
    outcome_texts = [text or "-" for text in format_outcomes(outcomes[:bin_count], target)]
    width = max(map(len, outcome_texts))

    labels = bins.binning.format_labels()
    lines = [f"{heading}, each with its {outcome_name}"]
    for bin_index, outcome_text in enumerate(outcome_texts[:max_items]):
        suffix = "" if row_counts[bin_index] else " (no rows)"
        lines.append(f"  {outcome_text:>{width}}  {format_name(labels[bin_index])}{suffix}")
    if max_items is not None and bin_count > max_items:
        lines.append(f"  and {pluralize(bin_count - max_items, 'more bin')}")
    return lines


def _format_missing_values(bins: FittedBins, target: Target | None) -> str | None:
    row_counts = bins.statistics.counts.sum(axis=1)
    missing_count = row_counts[-1]
    if missing_count == 0:
        return None
    missing_percent = format_percent(missing_count / row_counts.sum())
    text = f"missing in {missing_percent} of the {get_count_unit(bins)}"
    if outcome_name := format_outcome_name(target):
        missing_outcome = compute_bin_means(bins.statistics)[-1]
        [outcome_text] = format_outcomes([missing_outcome], target, decimals=0)
        if outcome_text:
            text += f", where the {outcome_name} is {outcome_text}"
    return text
