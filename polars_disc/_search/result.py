"""The result of a search on a batch of segments."""

from typing import NamedTuple

from polars_disc._utils.arrays import AnyArray, FloatArray, IndexArray
from polars_disc._utils.ragged import RaggedArray

RULE_METRICS = ("rows", "hits", "support", "lift", "entropy", "p_value")
"""The columns of `TailRules.metrics`."""


class TailRules(NamedTuple):
    """D-MIAT's rules: tails in which one class is overrepresented, one array item per rule."""

    segment_ids: IndexArray
    """The rule's segment, in ascending order."""
    cut_indices: IndexArray
    """Index of the rule's cut in the flat array of the cuts of all segments."""
    sides: IndexArray
    """0 for the rows at or below the cut, and 1 for the rows above it."""
    class_codes: IndexArray
    """The overrepresented class."""
    criterion_indices: IndexArray
    """Index into the method's `criteria`."""
    metrics: FloatArray
    """Of shape (rule_count, len(RULE_METRICS))."""


class LevelSets(NamedTuple):
    """The bin of each level. A segment's bin count is its highest bin index plus 1."""

    levels: RaggedArray
    """Each segment's level codes, in ascending order."""
    bin_indices: IndexArray
    """The bin of each item of `levels.values`."""
    other_bin_indices: IndexArray
    """Each segment's bin for the levels that are not in `levels`. It may hold listed ones too."""


class SearchResult(NamedTuple):
    """The division of each segment into bins."""

    cuts: RaggedArray
    """Each segment's cuts, strictly ascending, in the dtype of the sort keys."""
    tail_rules: TailRules | None = None
    """Set by a method whose outputs are indicators of rules."""
    level_sets: LevelSets | None = None
    """Set by a categorical method, whose `cuts` are empty."""
    diagnostics: AnyArray | None = None
    """For each segment, a note that replaces the method's `no_cut_reason`, or None."""
