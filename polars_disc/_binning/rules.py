"""Rules: conjunctions of conditions under which the target differs from the other rows.

`Rule` is the form that reports use, for both D-MIAT's tails and subgroups. Tails are searched and
stored as `TailRules`, flat arrays for all segments, since a model may have thousands of groups.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_disc._binning.binning import Binning, IntervalBinning
from polars_disc._search.result import RULE_METRICS, TailRules
from polars_disc._utils.arrays import BoolArray, IndexArray, concatenate_ranges
from polars_disc._utils.ragged import RaggedArray, lengths_to_offsets
from polars_disc.typing import Side

SIDES: tuple[Side, Side] = ("low", "high")
"""Name of each value of `TailRules.sides`."""

NO_TAIL_RULES = TailRules(
    segment_ids=np.zeros(0, np.intp),
    cut_indices=np.zeros(0, np.intp),
    sides=np.zeros(0, np.intp),
    class_codes=np.zeros(0, np.intp),
    criterion_indices=np.zeros(0, np.intp),
    metrics=np.zeros((0, len(RULE_METRICS))),
)


class Condition(NamedTuple):
    """The condition that the value of a column is in one bin of a single-segment binning."""

    column: str
    binning: Binning
    bin_index: int


class Rule(NamedTuple):
    """A conjunction of conditions, with the metrics of the rows that satisfy it."""

    conditions: tuple[Condition, ...]
    class_code: int | None
    """The overrepresented class; None for a continuous target."""
    metrics: Mapping[str, float | None]
    """Keyed by the column names of `Model.rules`."""


def build_tail_binning(tail_rules: TailRules, binning: IntervalBinning) -> IntervalBinning:
    """Return a binning with a segment for each rule, which has only that rule's cut.

    Within its segment, a rule selects the bin whose index is its value in `tail_rules.sides`.
    """
    thresholds = binning.cuts.values[tail_rules.cut_indices]
    cuts = RaggedArray(thresholds, np.arange(len(thresholds) + 1))
    return replace(binning, cuts=cuts, local_merge_targets=None, custom_labels=None)


def iter_tail_rules(column: str, tail_rules: TailRules, binning: Binning) -> Iterator[Rule]:
    """Yield each of `tail_rules` as a `Rule` with one condition."""
    assert isinstance(binning, IntervalBinning)
    tail_binning = build_tail_binning(tail_rules, binning)
    for rule_index, metric_values in enumerate(tail_rules.metrics.tolist()):
        rule_binning = tail_binning.gather_segments(np.array([rule_index]))
        condition = Condition(column, rule_binning, int(tail_rules.sides[rule_index]))
        metrics = dict(zip(RULE_METRICS, metric_values, strict=True))
        yield Rule((condition,), int(tail_rules.class_codes[rule_index]), metrics)


def select_tail_rules(tail_rules: TailRules, selection: IndexArray | BoolArray) -> TailRules:
    """Return the rules at the given indices, or where a mask is True."""
    return TailRules._make(array[selection] for array in tail_rules)


def gather_tail_rules(
    tail_rules: TailRules, binning: Binning, segment_ids: IndexArray
) -> TailRules:
    """Return the rules of some segments, renumbered for `binning.gather_segments(segment_ids)`."""
    assert isinstance(binning, IntervalBinning)
    starts = tail_rules.segment_ids.searchsorted(segment_ids, "left")
    rule_counts = tail_rules.segment_ids.searchsorted(segment_ids, "right") - starts
    selected_rules = select_tail_rules(tail_rules, concatenate_ranges(starts, rule_counts))
    new_segment_ids = np.arange(len(segment_ids)).repeat(rule_counts)

    old_cut_starts = binning.cuts.offsets[segment_ids]
    cut_counts = binning.cuts.offsets[segment_ids + 1] - old_cut_starts
    cut_shifts = lengths_to_offsets(cut_counts)[:-1] - old_cut_starts
    return selected_rules._replace(
        segment_ids=new_segment_ids,
        cut_indices=selected_rules.cut_indices + cut_shifts[new_segment_ids],
    )


def concat_tail_rules(
    rules_by_binning: Sequence[TailRules | None], binnings: Sequence[Binning]
) -> TailRules | None:
    """Concatenate the rules of several binnings, renumbered for the concatenated binning."""
    shifted_rules = []
    segment_offset = 0
    cut_offset = 0
    for tail_rules, binning in zip(rules_by_binning, binnings, strict=True):
        if tail_rules is not None:
            shifted_rules.append(
                tail_rules._replace(
                    segment_ids=tail_rules.segment_ids + segment_offset,
                    cut_indices=tail_rules.cut_indices + cut_offset,
                )
            )
        cut_counts = binning.regular_bin_counts - 1
        segment_offset += len(cut_counts)
        cut_offset += int(cut_counts.sum())
    if not shifted_rules:
        return None
    return TailRules._make(map(np.concatenate, zip(*shifted_rules, strict=True)))


def build_tail_rule_columns(
    tail_rules: TailRules, binning: IntervalBinning, classes: pl.Series, criteria: Sequence[str]
) -> list[pl.Series]:
    """Return the rules as table columns. This runs no query, so a callback may call it."""
    thresholds = binning.cuts.values[tail_rules.cut_indices]
    return [
        pl.Series("side", SIDES)[tail_rules.sides],
        binning.converter.to_logical_series(thresholds, "threshold"),
        classes[tail_rules.class_codes].alias("label"),
        pl.Series("criterion", criteria, pl.String)[tail_rules.criterion_indices],
        *map(pl.Series, RULE_METRICS, tail_rules.metrics.T, strict=True),
    ]
