"""Mappings from the values of a column to bins, by intervals or by sets of levels.

A binning holds one or more segments (one per group or fold) in flat arrays. Each segment has its
regular bins, then its reserved bins: one per special code, and last one for missing values.
With 2 cuts in the first segment, 1 cut in the second, and one special code::

                   regular  special  missing    regular  special  missing
    segment        0  0  0  0        0          1  1     1        1
    bin index      0  1  2  3        4          5  6     7        8
    output index   0  1  2  3        4          0  1     3        4

The *bin index* addresses the arrays of statistics and results. The *output index* is what
`encode="index"` returns. A reserved bin that was merged into another bin, its *merge target*,
keeps its bin index but takes the target's output index and label.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
import polars as pl

from polars_disc._columns.dtypes import DtypeConverter, step_to_adjacent_value
from polars_disc._columns.target import format_label
from polars_disc._utils.arrays import AnyArray, IndexArray, concatenate_ranges
from polars_disc._utils.ragged import (
    RaggedArray,
    get_item_indices,
    lengths_to_offsets,
    offsets_to_segment_ids,
    reduce_segments,
)
from polars_disc._utils.validation import as_list, check_argument
from polars_disc.errors import OptionError
from polars_disc.typing import Closed, Level

_MAX_LEVELS_PER_LABEL = 6
_RESERVED_LABELS = ("other", "all levels", "missing", "")


@dataclass(frozen=True, eq=False)
class _BaseBinning:
    """The bin numbering, merges and custom labels that both types of binning share."""

    special_codes: tuple[Any, ...]
    local_merge_targets: IndexArray | None = field(default=None, kw_only=True)
    """Merge target of each of `reserved_bin_indices`, relative to the start of its segment.

    None if no reserved bin was merged.
    """
    custom_labels: RaggedArray | None = field(default=None, kw_only=True)
    """User-defined labels of each segment's regular bins."""

    @property
    def regular_bin_counts(self) -> IndexArray:
        """Number of regular bins in each segment."""
        raise NotImplementedError

    @cached_property
    def offsets(self) -> IndexArray:
        """First bin index of each segment, followed by the total number of bins."""
        return lengths_to_offsets(self.regular_bin_counts + len(self.special_codes) + 1)

    @property
    def segment_ids(self) -> IndexArray:
        """Segment of each bin."""
        return offsets_to_segment_ids(self.offsets)

    @property
    def regular_bin_indices(self) -> IndexArray:
        """Indices of the regular bins of all segments."""
        return concatenate_ranges(self.offsets[:-1], self.regular_bin_counts)

    @property
    def reserved_bin_indices(self) -> IndexArray:
        """Indices of the reserved bins, of shape (segment_count, special_code_count + 1)."""
        reserved_bin_count = len(self.special_codes) + 1
        return np.add.outer(self.offsets[1:], np.arange(-reserved_bin_count, 0))

    @property
    def missing_bin_indices(self) -> IndexArray:
        """Index of each segment's bin for missing values."""
        return self.offsets[1:] - 1

    @property
    def merge_targets(self) -> IndexArray:
        """For each bin, the index of the bin that it was merged into, or else its own index."""
        merge_targets = np.arange(self.offsets[-1])
        if self.local_merge_targets is not None:
            segment_starts = self.offsets[:-1, np.newaxis]
            merge_targets[self.reserved_bin_indices] = segment_starts + self.local_merge_targets
        return merge_targets

    def get_null_bin_indices(self, missing: str) -> IndexArray:
        """Return the bins that encode as null: unmerged missing bins, if `missing="null"`."""
        if missing != "null":
            return np.arange(0)
        bin_indices = self.missing_bin_indices
        if self.local_merge_targets is not None:
            bin_indices = bin_indices[self.merge_targets[bin_indices] == bin_indices]
        return bin_indices

    def get_output_indices(self, window_ids: IndexArray | None = None) -> IndexArray:
        """Return the output index of each bin.

        Reserved bins are numbered after the largest regular bin count of any segment, so that they
        have the same output index in every segment. If `window_ids` assigns the segments to
        windows, each window is numbered separately.
        """
        bin_counts = self.regular_bin_counts
        segment_count = len(bin_counts)
        output_indices = np.arange(self.offsets[-1])
        if segment_count > 1:
            if window_ids is None:
                window_ids = np.zeros(segment_count, np.intp)
            max_bin_counts = np.zeros(segment_count, np.intp)
            np.maximum.at(max_bin_counts, window_ids, bin_counts)
            padding = max_bin_counts[window_ids] - bin_counts
            output_indices -= self.offsets[self.segment_ids]
            output_indices[self.reserved_bin_indices] += padding[:, np.newaxis]
        if self.local_merge_targets is None:
            return output_indices

        # A reserved bin that is merged in every segment frees its index for those after it.
        merge_targets = self.merge_targets
        reserved_indices = self.reserved_bin_indices
        is_always_merged = (merge_targets[reserved_indices] != reserved_indices).all(axis=0)
        output_indices[reserved_indices] -= is_always_merged.cumsum()
        return output_indices[merge_targets]

    def with_custom_labels(self, labels: Sequence[str] | None) -> Self:
        """Return a copy with these labels for the regular bins, from lowest to highest.

        In a segment with fewer bins, the lowest bin gets the first label, the highest bin the last,
        and the others evenly spaced ones.
        """
        if labels is None:
            return replace(self, custom_labels=None)
        bin_counts = self.regular_bin_counts
        bin_indices = concatenate_ranges(np.zeros_like(bin_counts), bin_counts)
        last_bin_indices = np.maximum(bin_counts - 1, 1).repeat(bin_counts)
        label_indices = np.rint(bin_indices * (len(labels) - 1) / last_bin_indices).astype(np.intp)
        bin_labels = np.array(labels, object)[label_indices]
        return replace(self, custom_labels=RaggedArray(bin_labels, lengths_to_offsets(bin_counts)))

    def format_labels(self) -> list[str]:
        """Return the label of each bin."""
        raise NotImplementedError

    def check_labels(self, column: str) -> None:
        """Raise `OptionError` if two bins of one segment have the same label."""
        labels = self.format_labels()
        segment_ids = self.segment_ids.tolist()
        seen = set()
        for bin_index in np.unique(self.merge_targets).tolist():
            label = labels[bin_index]
            key = (segment_ids[bin_index], label)
            if key in seen:
                raise OptionError(
                    f"two bins of {column!r} would be called {label!r}; use other labels"
                )
            seen.add(key)

    def _apply_label_edits(self, labels: list[str], separator: str) -> list[str]:
        """Join the labels of merged bins with `separator`, and substitute custom labels."""
        if self.local_merge_targets is None and self.custom_labels is None:
            return labels
        edited_labels = np.array(labels, object)
        merge_targets = self.merge_targets
        merged_indices = np.flatnonzero(merge_targets != np.arange(len(merge_targets)))
        for bin_index in merged_indices.tolist():
            edited_labels[merge_targets[bin_index]] += separator + labels[bin_index]
        if self.custom_labels is not None:
            edited_labels[self.regular_bin_indices] = self.custom_labels.values
        return list(edited_labels[merge_targets])

    def _gather_edits(self, segment_ids: IndexArray) -> dict[str, Any]:
        """Return the merges and custom labels of some segments, as keywords for `replace`."""
        edits: dict[str, Any] = {}
        if self.local_merge_targets is not None:
            edits["local_merge_targets"] = self.local_merge_targets[segment_ids]
        if self.custom_labels is not None:
            edits["custom_labels"] = self.custom_labels.gather_sublists(segment_ids)
        return edits


@dataclass(frozen=True, eq=False)
class IntervalBinning(_BaseBinning):
    """Intervals between cuts, unbounded at both ends. Cuts and codes are physical values."""

    converter: DtypeConverter
    cuts: RaggedArray
    closed: Closed = "right"

    @property
    def dtype(self) -> pl.DataType:
        """Dtype of the column in training."""
        return self.converter.dtype

    @property
    def regular_bin_counts(self) -> IndexArray:
        return self.cuts.lengths + 1

    @property
    def left_bin_indices(self) -> IndexArray:
        """Index of the bin on the left of each cut."""
        shifts = self.offsets - self.cuts.offsets
        return np.arange(len(self.cuts.values)) + shifts[self.cuts.parent_indices]

    @property
    def comparison_operators(self) -> tuple[str, str]:
        """Operators that compare a value with a cut, for the bins on its left and on its right."""
        return ("<=", ">") if self.closed == "right" else ("<", ">=")

    @property
    def right_closed_cuts(self) -> AnyArray:
        """Right-closed cuts that split the values of the trained dtype as `cuts` do."""
        if self.closed == "right":
            return self.cuts.values
        return step_to_adjacent_value(self.cuts.values, -1)

    def gather_segments(self, segment_ids: IndexArray) -> Self:
        """Return the binning of the given segments."""
        cuts = self.cuts.gather_sublists(segment_ids)
        return replace(self, cuts=cuts, **self._gather_edits(segment_ids))

    def append_segments(self, others: Sequence[Self]) -> Self:
        """Return a binning with the segments of `others` after those of this one."""
        cuts = RaggedArray.concat([binning.cuts for binning in (self, *others)])
        return replace(self, cuts=cuts)

    def format_labels(self, cut_texts: Sequence[str] | None = None) -> list[str]:
        """Return each bin's label, such as `(1.5, 3]`. It is exact unless `cut_texts` are given."""
        cut_texts = cut_texts or self.converter.format_values(self.cuts.values.tolist())
        left_bracket, right_bracket = "(]" if self.closed == "right" else "[)"
        lower_texts = [left_bracket + text for text in cut_texts]
        upper_texts = [text + right_bracket for text in cut_texts]
        return self._build_labels(lower_texts, upper_texts, _format_interval)

    def format_ranges(self) -> list[str]:
        """Return each bin's label for reports, such as `18–25` or `> 1.5`.

        Ranges of integers and dates name their first and last value.
        """
        converter = self.converter
        if converter.dtype.is_integer() or converter.kind == "date":
            last_values = self.right_closed_cuts.tolist()
            lower_texts = converter.format_values([value + 1 for value in last_values])
            upper_texts = converter.format_values(last_values)
            operators = ("≤", "≥")
        else:
            lower_texts = converter.format_values(self.cuts.values.tolist())
            upper_texts = lower_texts
            operators = ("≤", ">") if self.closed == "right" else ("<", "≥")
        return self._build_labels(lower_texts, upper_texts, partial(_format_range, *operators))

    def _build_labels(
        self,
        lower_texts: list[str],
        upper_texts: list[str],
        format_bounds: Callable[[str, str], str],
    ) -> list[str]:
        """Build labels from each cut's text as a lower and as an upper bound; "" is unbounded."""
        reserved_labels = format_reserved_labels(self.special_codes, self.converter)
        labels: list[str] = []
        for start, stop in pairwise(self.cuts.offsets.tolist()):
            lower_bounds = ["", *lower_texts[start:stop]]
            upper_bounds = [*upper_texts[start:stop], ""]
            labels += map(format_bounds, lower_bounds, upper_bounds, strict=True)
            labels += reserved_labels
        return self._apply_label_edits(labels, " or ")


def _format_interval(lower: str, upper: str) -> str:
    return f"{lower or '(-inf'}, {upper or 'inf)'}"


def _format_range(below_operator: str, above_operator: str, lower: str, upper: str) -> str:
    if not lower:
        return f"{below_operator} {upper}" if upper else "all"
    if not upper:
        return f"{above_operator} {lower}"
    if lower == upper:
        return lower
    # Spaces distinguish the dash from minus signs and from the hyphens in a date.
    has_only_digits = (lower + upper).replace(".", "").isdigit()
    return f"{lower}–{upper}" if has_only_digits else f"{lower} – {upper}"


@dataclass(frozen=True, eq=False)
class CategoricalBinning(_BaseBinning):
    """Sets of levels. One regular bin of each segment also takes every level that is not listed."""

    levels: pl.Series
    """Listed levels of all segments, concatenated."""
    level_bin_indices: RaggedArray
    """Bin of each of `levels`, relative to the start of its segment."""
    other_bin_indices: IndexArray
    """Each segment's bin for unlisted levels, relative to the start of the segment."""
    infrequent_levels: pl.Series | None = None
    """Unlisted training levels of the last segment; None if there were too many to store."""

    @property
    def dtype(self) -> pl.DataType:
        """Dtype of the column in training, or String for any text dtype."""
        return self.levels.dtype

    @property
    def regular_bin_counts(self) -> IndexArray:
        bin_indices = self.level_bin_indices
        max_listed_indices = reduce_segments(np.maximum, bin_indices.values, bin_indices.offsets)
        bin_counts: IndexArray = np.maximum(max_listed_indices, self.other_bin_indices) + 1
        return bin_counts

    def gather_segments(self, segment_ids: IndexArray) -> Self:
        """Return the binning of the given segments."""
        keeps_last_segment = segment_ids[-1] == len(self.level_bin_indices) - 1
        return replace(
            self,
            levels=self.levels[get_item_indices(self.level_bin_indices.offsets, segment_ids)],
            level_bin_indices=self.level_bin_indices.gather_sublists(segment_ids),
            other_bin_indices=self.other_bin_indices[segment_ids],
            infrequent_levels=self.infrequent_levels if keeps_last_segment else None,
            **self._gather_edits(segment_ids),
        )

    def append_segments(self, others: Sequence[Self]) -> Self:
        """Return a binning with the segments of `others` after those of this one."""
        binnings = [self, *others]
        return replace(
            binnings[-1],
            levels=pl.concat([binning.levels for binning in binnings]),
            level_bin_indices=RaggedArray.concat(
                [binning.level_bin_indices for binning in binnings]
            ),
            other_bin_indices=np.concatenate([binning.other_bin_indices for binning in binnings]),
        )

    def get_listed_levels(self) -> list[list[Level]]:
        """Return the listed levels of each bin."""
        levels_by_bin: list[list[Level]] = [[] for _ in range(self.offsets[-1])]
        segment_starts = self.offsets[self.level_bin_indices.parent_indices]
        bin_indices = segment_starts + self.level_bin_indices.values
        for bin_index, level in zip(bin_indices.tolist(), self.levels.to_list(), strict=True):
            levels_by_bin[bin_index].append(level)
        return levels_by_bin

    def get_training_levels(self) -> list[list[Level]]:
        """Return the listed and infrequent levels of each regular bin of a single segment."""
        levels_by_bin = self.get_listed_levels()[: self.regular_bin_counts[0]]
        # A column that was not split lists no levels, not even the infrequent ones.
        if self.infrequent_levels is not None and len(self.levels):
            levels_by_bin[self.other_bin_indices[0]] += self.infrequent_levels.to_list()
        return levels_by_bin

    def format_labels(self, max_levels: int | None = _MAX_LEVELS_PER_LABEL) -> list[str]:
        """Return each bin's label, which names at most `max_levels` of its levels."""
        segment_starts = self.offsets[:-1]
        other_indices = set((segment_starts + self.other_bin_indices).tolist())
        labels = []
        for bin_index, levels in enumerate(self.get_listed_levels()):
            if max_levels is None or len(levels) <= max_levels:
                items = list(map(format_level, levels))
            else:
                items = list(map(format_level, levels[: max_levels - 1]))
                items.append(f"{len(levels) - len(items):,} more")
            if bin_index in other_indices:
                items.append("other")
            labels.append(", ".join(items))

        for bin_index in segment_starts[self.level_bin_indices.lengths == 0].tolist():
            labels[bin_index] = "all levels"
        reserved_labels = format_reserved_labels(self.special_codes)
        for start in self.reserved_bin_indices[:, 0].tolist():
            labels[start : start + len(reserved_labels)] = reserved_labels
        return self._apply_label_edits(labels, ", ")

    def format_ranges(self) -> list[str]:
        """Return the labels, since levels have no range."""
        return self.format_labels()


type Binning = IntervalBinning | CategoricalBinning


def format_reserved_labels(
    special_codes: Sequence[Any], converter: DtypeConverter | None = None
) -> list[str]:
    """Return the labels of the reserved bins. Without `converter`, the codes are levels."""
    if converter is None:
        code_texts = [format_level(code) for code in special_codes]
    else:
        code_texts = converter.format_values(special_codes)
    return [f"special {text}" for text in code_texts] + ["missing"]


def validate_labels(labels: Sequence[str]) -> list[str]:
    """Return custom bin labels as a list, after checking that they are ordered and unique."""
    label_list = as_list(labels)
    is_valid = (
        not isinstance(labels, set | dict)
        and all(isinstance(label, str) and label for label in label_list)
        and len(set(label_list)) == len(label_list)
    )
    check_argument(is_valid, "labels", labels, "a list of distinct strings, none of them empty")
    return [str(label) for label in label_list]


def format_level(level: Level) -> str:
    """Format a level for use in a label, with quotes if it would be ambiguous without them."""
    text = format_label(level)
    needs_quotes = (
        text in _RESERVED_LABELS
        or text != text.strip()
        or not text.isprintable()
        or ", " in text
        or text.startswith(("special ", "'", '"'))
    )
    return repr(text) if needs_quotes else text
