"""D-MIAT: its options, its rules and its notes. The search itself is in `_search/tails.py`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, override

import numpy as np

from polars_disc._counting.value_counts import ValueCounts
from polars_disc._search.branch_and_bound import iter_chunks
from polars_disc._search.midpoints import compute_cuts_above
from polars_disc._search.result import SearchResult, TailRules
from polars_disc._search.tails import (
    SelectedTails,
    TailConstraints,
    TailSearch,
    compute_tail_metrics,
    compute_tail_p_values,
    floor_to_hundredths,
    sum_extreme_values,
)
from polars_disc._utils.arrays import RELATIVE_TOLERANCE, AnyArray, FloatArray, IndexArray
from polars_disc._utils.ragged import RaggedArray, mark_run_starts
from polars_disc._utils.validation import (
    as_list,
    check_argument,
    check_bool,
    check_choice,
    check_number,
    is_number,
    to_python_scalar,
)
from polars_disc.methods.base import Method

_NOTE_ALPHA = 0.05
"""The significance level for a tail that a note mentions, if `alpha` is None."""


@dataclass(frozen=True, kw_only=True)
class DMIAT(Method):
    """Flag the tails of a column in which one class is much more common than overall.

    A *tail* is the rows at or below a cut (the low side), or above it (the high side). Each
    selected tail is a rule, and becomes a Boolean column. Rules with the same side, cut and class
    share one column. A column without a rule adds nothing.

    Parameters
    ----------
    min_support
        Minimum fraction of the rows in a tail.
    min_lift
        Minimum lift, above 1. Each of several values is a separate criterion. None disables them.
    max_entropy
        Maximum class entropy of a tail in bits, which is one more criterion. None disables it.
    alpha
        Significance level that a tail must pass, corrected for the search over all cuts. None
        disables the test, and nearly every column of pure noise then gets a rule.
    per_class
        Keep the rule of every class, instead of the most significant one for each side and
        criterion.
    strongest
        Add the criterion "strongest", which selects the most significant qualifying tail.
    support_of
        Whether the support counts all rows of the tail, or only its rows of the class.

    Raises
    ------
    OptionError
        If an option is out of range, or if both `min_lift` and `max_entropy` are None.

    Notes
    -----
    Let a tail have n rows, h of them of one class, in a column of N rows with M of that class.
    Its support is n / N, and its lift is (h / n) / (M / N). It *qualifies* for that class if:

    1. Its support is at least `min_support`.
    2. It meets a criterion. Either its lift is at least a value of `min_lift`, or its entropy is at
       most `max_entropy` while the class is its majority and has a lift above 1.
    3. It is significant. G is the likelihood-ratio statistic of the 2 × 2 table of the tail against
       the class. G must exceed 4, and its p-value as a maximally selected statistic (Miller and
       Siegmund), multiplied by the number of classes, must be below `alpha`.

    For each side, criterion and class, the widest qualifying tail is selected. The criterion
    "strongest" selects the one with the largest G among those that meet any other criterion. For
    each side and criterion, the class with the largest G is then kept.

    The search is exact. The paper [1]_ uses bisection, which can miss a tail because lift is not
    monotonic in the cut. It has neither test 3 nor the strongest tail: its rules are those of
    ``DMIAT(alpha=None, per_class=True, strongest=False)``.

    References
    ----------
    .. [1] Rosenfeld, Illuz, Gottesman and Last (2018), "Using discretization for extending the set
       of predictive features", EURASIP Journal on Advances in Signal Processing 2018:7.

    Examples
    --------
    >>> frame = pl.DataFrame({"age": range(100), "ill": [age >= 80 for age in range(100)]})
    >>> rules = disc.fit(frame, "ill", methods=disc.DMIAT(min_lift=2)).rules()
    >>> rules.filter("label").select("side", "criterion", "threshold", "lift").rows()
    [('high', 'strongest', 79, 5.0), ('high', 'entropy', 79, 5.0), ('high', 'lift2', 49, 2.0)]
    """

    name = "dmiat"
    learns_from = "classes"
    no_cut_reason = "no tail qualifies"

    min_support: float = 0.1
    min_lift: float | Sequence[float] | None = (1.5, 2.0)
    max_entropy: float | None = 0.0
    alpha: float | None = 0.05
    per_class: bool = False
    strongest: bool = True
    support_of: Literal["tail", "class"] = "tail"

    @override
    def check(self) -> None:
        check_number("min_support", self.min_support, 0, 1)
        check_number("max_entropy", self.max_entropy, 0, optional=True)
        check_number("alpha", self.alpha, 0, 1, optional=True)
        check_bool("per_class", self.per_class)
        check_bool("strongest", self.strongest)
        check_choice("support_of", self.support_of, ("tail", "class"))

        lifts = [to_python_scalar(lift) for lift in as_list(self.min_lift)]
        are_valid = all(is_number(lift) and lift > 1 for lift in lifts)
        expected = "one or several numbers above 1, or None"
        check_argument(are_valid, "min_lift", self.min_lift, expected)
        has_criterion = bool(lifts) or self.max_entropy is not None
        check_argument(has_criterion, "min_lift", self.min_lift, "given when max_entropy is None")
        # Normalize to an ascending tuple, so that equivalent options compare and hash equal.
        object.__setattr__(self, "min_lift", tuple(sorted({float(lift) for lift in lifts})))

    @property
    @override
    def criteria(self) -> list[str]:
        """The names of the criteria. A tail that meets several is named after the first."""
        names = []
        if self.strongest:
            names.append("strongest")
        if self.max_entropy is not None:
            names.append("entropy")
        names.extend(f"lift{lift}".removesuffix(".0") for lift in self._descending_lifts)
        return names

    @property
    def _descending_lifts(self) -> tuple[float, ...]:
        assert isinstance(self.min_lift, tuple)
        return self.min_lift[::-1]

    @override
    def find_batch_cuts(self, counts: ValueCounts) -> SearchResult:
        """Find the rules, ordered by segment, side, criterion and descending significance."""
        tails, max_lifts = self._search_tails(counts)
        cuts, cut_indices = _compute_unique_cuts(counts, tails)
        rules = TailRules(
            tails.segment_ids,
            cut_indices,
            tails.sides,
            tails.class_codes,
            tails.criterion_indices,
            self._compute_metrics(counts, tails),
        )
        notes = self._build_notes(max_lifts, tails.segment_ids)
        self._replace_notes_of_narrow_tails(counts, notes)
        return SearchResult(cuts, rules, diagnostics=notes)

    def _search_tails(self, counts: ValueCounts) -> tuple[SelectedTails, FloatArray]:
        """Return the selected tails of all segments, and each segment's `TailSearch.max_lifts`."""
        constraints = TailConstraints(
            min_support=self.min_support,
            is_class_support=self.support_of == "class",
            min_lifts=self._descending_lifts,
            max_entropy=self.max_entropy,
            alpha=self.alpha,
            strongest=self.strongest,
            per_class=self.per_class,
        )
        tails_by_chunk = []
        max_lifts = []
        for first_segment_id, chunk in iter_chunks(counts):
            search = TailSearch(chunk, constraints)
            tails = search.run()
            tails_by_chunk.append(tails._replace(segment_ids=tails.segment_ids + first_segment_id))
            max_lifts.append(search.max_lifts)
        tails = SelectedTails._make(map(np.concatenate, zip(*tails_by_chunk, strict=True)))
        return tails, np.concatenate(max_lifts)

    def _compute_metrics(self, counts: ValueCounts, tails: SelectedTails) -> FloatArray:
        low_counts = counts.count_at_or_below(tails.left_max_values, tails.segment_ids)
        totals = counts.class_totals.take(tails.segment_ids, axis=1)
        tail_counts = np.where(tails.sides, totals - low_counts, low_counts)
        if counts.weight_units is not None:
            # Report the weights in the caller's units.
            scales = counts.weight_units.scale.take(tails.segment_ids, axis=1)
            tail_counts *= scales
            totals *= scales
        return compute_tail_metrics(
            tail_counts,
            totals,
            tails.class_codes,
            tails.p_values,
            is_class_support=self.support_of == "class",
        )

    def _build_notes(self, max_lifts: FloatArray, rule_segment_ids: IndexArray) -> AnyArray:
        """Return, for each segment without a rule, the condition that its best tail failed."""
        needs_note = np.ones(len(max_lifts), dtype=bool)
        needs_note[rule_segment_ids] = False
        lifts = max_lifts[needs_note]
        min_lift = min(self._descending_lifts, default=math.inf)
        reaches_min_lift = lifts >= min_lift * (1 - RELATIVE_TOLERANCE)
        hundredths = np.where(lifts > 0, floor_to_hundredths(lifts), -1)

        notes = np.full(len(max_lifts), None)
        format_note = cache(self._format_note)  # Many segments share a note.
        notes[needs_note] = list(
            map(format_note, hundredths.tolist(), reaches_min_lift.tolist(), strict=True)
        )
        return notes

    def _format_note(self, lift_hundredths: float, reaches_min_lift: bool) -> str:
        """Format a note. `lift_hundredths` is negative if no tail has enough support."""
        support_text = f"min_support={self.min_support:g}"
        lift_text = f"the best lift with {support_text} is {lift_hundredths / 100:.2f}"
        if not self._descending_lifts:
            reason = f"none with {support_text} meets max_entropy={self.max_entropy:g}"
            if self.alpha is not None:
                reason += f" and is significant at alpha={self.alpha:g}"
        elif reaches_min_lift:
            reason = f"{lift_text}, but it is not significant at alpha={self.alpha:g}"
        elif lift_hundredths >= 0:
            reason = f"{lift_text}, below min_lift={min(self._descending_lifts):.12g}"
        else:
            reason = f"none has {support_text}"
        return f"{self.no_cut_reason}: {reason}"

    def _replace_notes_of_narrow_tails(self, counts: ValueCounts, notes: AnyArray) -> None:
        """Name `min_support` in the note where it alone excludes the minimum or maximum value.

        That is the usual cause in a column that is nearly always 0.
        """
        segment_ids = notes.nonzero()[0]
        if not len(segment_ids) or not self._descending_lifts:
            return
        tail_counts = sum_extreme_values(counts, segment_ids)
        segment_ids = np.tile(segment_ids, 2)
        totals = counts.class_totals.take(segment_ids, axis=1)
        # Take the class with the highest lift.
        class_codes = (tail_counts / np.where(totals > 0, totals, np.inf)).argmax(axis=0)

        units: FloatArray | float = 1.0
        if counts.weight_units is not None:
            units = counts.weight_units.per_effective_row.take(segment_ids, axis=1)
        p_values = compute_tail_p_values(
            tail_counts / units, totals / units, class_codes, min_support=0.0
        )
        metrics = compute_tail_metrics(
            tail_counts, totals, class_codes, p_values, is_class_support=self.support_of == "class"
        )
        _, _, supports, lifts, _, _ = metrics.T

        lacks_only_support = supports < self.min_support * (1 - RELATIVE_TOLERANCE)
        lacks_only_support &= lifts >= min(self._descending_lifts) * (1 - RELATIVE_TOLERANCE)
        lacks_only_support &= p_values < (self.alpha or _NOTE_ALPHA)
        for index in lacks_only_support.nonzero()[0].tolist():
            notes[segment_ids[index]] = (
                f"{self.no_cut_reason}: one with a lift of {lifts[index]:.2f} has a support of "
                f"{supports[index]:.3g}, below min_support={self.min_support:g}"
            )


def _compute_unique_cuts(
    counts: ValueCounts, tails: SelectedTails
) -> tuple[RaggedArray, IndexArray]:
    """Return each segment's distinct cuts, and the flat index of each tail's cut."""
    segment_ids = tails.segment_ids  # Ascending, so `order` leaves them as they are.
    order = np.lexsort((tails.left_max_values, segment_ids))
    sorted_values = tails.left_max_values[order]
    offsets = segment_ids.searchsorted(np.arange(counts.segment_count + 1))
    is_first = mark_run_starts(sorted_values, offsets)[:-1]
    cut_indices = np.empty_like(segment_ids)
    cut_indices[order] = is_first.cumsum() - 1
    return compute_cuts_above(counts, sorted_values[is_first], segment_ids[is_first]), cut_indices
