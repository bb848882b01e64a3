"""The phrases that describe a model, which its printed form, charts and HTML reports share.

A `FittedBins` argument has exactly one segment.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from polars_disc._binning.binning import IntervalBinning, format_level
from polars_disc._binning.rules import SIDES, Rule, iter_tail_rules
from polars_disc._binning.state import (
    FittedBins,
    MethodConfig,
    ModelState,
    Subgroup,
)
from polars_disc._columns.target import Target, format_label
from polars_disc._report.number_format import (
    format_means,
    format_number,
    format_percent,
    format_percents,
    format_ratio,
)
from polars_disc._report.rule_text import format_conditions
from polars_disc._stats.hypothesis_tests import compute_g_statistic
from polars_disc.methods import Subgroups
from polars_disc.typing import Side


class RuleText(NamedTuple):
    """The phrases of a rule's sentence."""

    conditions: str
    """For example, `age > 40`."""
    outcome: str
    """For example, `ill = true` or `the mean of cost`."""
    metrics: str
    """For example, `in 30 of 40 rows (75%), 3 times as often as overall`."""

    @property
    def claim(self) -> str:
        """The sentence up to its metrics."""
        return f"When {self.conditions}, {self.outcome}"

    @property
    def sentence(self) -> str:
        """The complete sentence."""
        return f"{self.claim} {self.metrics}."


@dataclass(frozen=True, eq=False)
class FormattedTailRule:
    """A D-MIAT rule whose text is formatted on first use, since most rules are never shown."""

    side: Side
    cut_index: int
    class_code: int
    lift: float
    g_statistic: float
    """Goodness of fit of the tail's class rate to the overall rate. Higher is more significant."""
    format_text: Callable[[], RuleText]

    @cached_property
    def text(self) -> RuleText:
        """The phrases of the rule's sentence."""
        return self.format_text()


# Names and lists


def pluralize(count: int, noun: str, plural_suffix: str = "s") -> str:
    """Format a count with its noun, such as `1 bin` or `1,200 rows`."""
    suffix = "" if count == 1 else plural_suffix
    return f"{count:,} {noun}{suffix}"


def join_truncated(texts: Sequence[str], max_items: int | None) -> str:
    """Join the first `max_items` texts and count the others. A single extra item is kept."""
    if max_items is None or len(texts) <= max_items + 1:
        return ", ".join(texts)
    return f"{', '.join(texts[:max_items])} and {len(texts) - max_items:,} more"


def format_name(name: str) -> str:
    """Return a user's string, quoted and escaped if it is blank or has control characters."""
    return name if name.isprintable() and name.strip() else repr(name)


def format_class(target: Target, class_code: int = -1) -> str:
    """Format a class, by default the event, as `target = label`."""
    assert target.labels is not None
    label = format_level(format_label(target.labels[class_code]))
    return f"{format_name(target.name)} = {label}"


def format_outcome_name(target: Target | None) -> str | None:
    """Name the statistic that summarizes a continuous or binary target in a bin."""
    if target is None:
        return None
    if target.labels is None:
        return f"mean of {format_name(target.name)}"
    return f"rate of {format_class(target)}" if target.is_binary else None


def format_outcomes(
    outcomes: Iterable[float], target: Target | None, decimals: int = 1
) -> list[str]:
    """Format the means of a continuous target, or otherwise fractions as percentages."""
    if target is not None and target.labels is None:
        return format_means(outcomes)
    return format_percents(outcomes, decimals)


def format_tested_statistic(target: Target | None) -> str:
    """Name the statistic in which a bin's holdout rows are compared with its training rows."""
    if target is None:
        return "share of the rows"
    return format_outcome_name(target) or "mix of classes"


def get_count_unit(bins: FittedBins) -> str:
    """Return the unit of `bins.statistics.counts`."""
    return "rows" if bins.statistics.row_counts is None else "weighted rows"


def format_method_config(config: MethodConfig) -> str:
    """Format a method as its constructor call."""
    arguments = ", ".join(f"{name}={value!r}" for name, value in config.values.items())
    return f"{config.method}({arguments})"


def format_group(state: ModelState, segment_index: int) -> str:
    """Describe the rows that a segment was fitted on."""
    if state.groups is None or not 0 <= segment_index < len(state.groups):
        return "all rows"
    key = state.groups.keys.row(segment_index, named=True)
    return ", ".join(
        f"{name} = {'null' if value is None else value}" for name, value in key.items()
    )


def format_cuts(bins: FittedBins, max_items: int | None = None) -> str:
    """Format the bin count and the cuts, or the reason that there is only one bin."""
    binning = bins.binning
    bin_count = int(binning.regular_bin_counts[0])
    if bin_count == 1:
        text = "no cuts" if isinstance(binning, IntervalBinning) else "no bins"
        return f"{text} ({bins.notes[0]})" if bins.notes[0] else text
    if not isinstance(binning, IntervalBinning):
        return f"{bin_count} bins"
    cut_texts = binning.converter.format_values(binning.cuts.values.tolist())
    closed_text = ", closed on the left" if binning.closed == "left" else ""
    return f"{bin_count} bins{closed_text}, cut at {join_truncated(cut_texts, max_items)}"


# Rules


def format_rule(rule: Rule, target: Target, unit: str, baseline: str = "overall") -> RuleText:
    """Format a tail or a subgroup. `baseline` names the rows that it is compared with."""
    conditions = format_conditions(rule.conditions, format_name)
    row_count = _get_metric(rule, "rows")
    rows_text = f"{format_number(row_count)} {unit}"
    if rule.class_code is None:
        means = format_means([_get_metric(rule, "mean"), _get_metric(rule, "overall_mean")])
        mean, overall_mean = (text or "unknown" for text in means)
        metrics = f"is {mean} in {rows_text}, against {overall_mean} {baseline}"
        return RuleText(conditions, f"the {format_outcome_name(target)}", metrics)

    hits = _get_metric(rule, "hits")
    metrics = f"in {format_number(hits)} of {rows_text}"
    if row_count != 0:
        rate = format_percent(hits / row_count)
        lift = format_ratio(_get_metric(rule, "lift"))
        metrics += f" ({rate}), {lift} times as often as {baseline}"
    return RuleText(conditions, format_class(target, rule.class_code), metrics)


def format_tail_rules(column: str, bins: FittedBins, state: ModelState) -> list[FormattedTailRule]:
    """Format one rule for each distinct side, cut and class, sorted in that order."""
    target = state.target
    tail_rules = bins.tail_rules
    if tail_rules is None or target is None or not target.labels:
        return []
    name = format_name(column)
    # Lift is relative to the regular values. Missing values and special codes may have other rates.
    has_reserved_rows = bins.statistics.counts[bins.binning.reserved_bin_indices, :-1].any()
    baseline = f"where {name} is known" if has_reserved_rows else "overall"

    # Several criteria can select the same tail and class.
    keys = zip(
        tail_rules.sides.tolist(),
        tail_rules.cut_indices.tolist(),
        tail_rules.class_codes.tolist(),
        strict=True,
    )
    rules = iter_tail_rules(column, tail_rules, bins.binning)
    rules_by_key = dict(zip(keys, rules, strict=True))

    count_unit = get_count_unit(bins)
    formatted_rules = []
    for key in sorted(rules_by_key):
        side_index, cut_index, class_code = key
        rule = rules_by_key[key]
        formatted_rules.append(
            FormattedTailRule(
                side=SIDES[side_index],
                cut_index=cut_index,
                class_code=class_code,
                lift=_get_metric(rule, "lift"),
                g_statistic=_compute_rule_g_statistic(rule),
                format_text=partial(format_rule, rule, target, count_unit, baseline),
            )
        )
    return formatted_rules


def select_top_rules(rules: Sequence[FormattedTailRule]) -> list[FormattedTailRule]:
    """Return the most significant rule of each side, the more significant side first."""
    top_rules: dict[Side, FormattedTailRule] = {}
    for rule in sorted(rules, key=lambda rule: -rule.g_statistic):
        top_rules.setdefault(rule.side, rule)
    return list(top_rules.values())


def format_subgroups(subgroups: Iterable[Subgroup], target: Target | None) -> dict[str, str]:
    """Format each subgroup as a sentence, keyed by the name of its indicator column."""
    if target is None:
        return {}
    return {
        subgroup.indicator.column: _format_subgroup(subgroup, target).sentence
        for subgroup in subgroups
    }


def format_subgroup_metrics(subgroup: Subgroup, target: Target) -> str:
    """Format the class rate or target mean of a subgroup, against that of all rows."""
    text = _format_subgroup(subgroup, target)
    return f"{text.outcome} {text.metrics}"


def format_empty_searches(state: ModelState) -> list[str]:
    """Return a sentence for each subgroup search that found no rule."""
    return [
        f"Nothing from {subgroup_list.method}: {Subgroups.no_cut_reason}."
        for subgroup_list in state.subgroup_lists
        if not subgroup_list.subgroups
    ]


def _format_subgroup(subgroup: Subgroup, target: Target) -> RuleText:
    return format_rule(subgroup.to_rule(), target, get_count_unit(subgroup.indicator.bins))


def _get_metric(rule: Rule, name: str) -> float:
    value = rule.metrics[name]
    return math.nan if value is None else value


def _compute_rule_g_statistic(rule: Rule) -> float:
    row_count = _get_metric(rule, "rows")
    hits = _get_metric(rule, "hits")
    lift = _get_metric(rule, "lift")
    if not 1 < lift < math.inf:
        return 0.0
    expected_hits = hits / lift
    observed = np.array([hits, max(row_count - hits, 0)])
    expected = np.array([expected_hits, max(row_count - expected_hits, 0)])
    return float(compute_g_statistic(observed, expected, axis=0))
