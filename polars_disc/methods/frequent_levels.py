"""One bin for each of the most frequent levels."""

from dataclasses import dataclass

import numpy as np

from polars_disc._counting.value_counts import ValueCounts
from polars_disc._search.result import LevelSets, SearchResult
from polars_disc._utils.arrays import RELATIVE_TOLERANCE
from polars_disc._utils.ragged import RaggedArray, offsets_to_segment_ids
from polars_disc._utils.validation import check_integer, check_number
from polars_disc.methods.base import Method


@dataclass(frozen=True)
class FrequentLevels(Method):
    """Give each of the most frequent levels its own bin, and put all others in a last bin.

    The bins are in order of descending frequency, with ties in the order of the levels. The last
    bin also holds the levels that were not seen during `fit`. The method needs no target.

    Parameters
    ----------
    max_bins
        Maximum number of bins with rows, including the last one.
    min_share
        Minimum fraction of the rows that a level needs for its own bin.

    Raises
    ------
    OptionError
        If a parameter has the wrong type or is out of range.

    See Also
    --------
    MergeLevels : Merge the levels that have a similar target.

    Examples
    --------
    >>> frame = pl.DataFrame({"job": ["pilot", "cook", "pilot", "nurse", "pilot", "cook", "judge"]})
    >>> model = disc.fit(frame, methods=disc.FrequentLevels(max_bins=3))
    >>> model.transform(frame)["job_frequent_levels"].to_list()
    [0, 1, 0, 2, 0, 1, 2]
    """

    name = "frequent_levels"
    input_type = "levels"
    learns_from = "values"
    uses_row_counts = False
    no_cut_reason = "no level holds min_share of the rows"

    max_bins: int = 10
    min_share: float = 0.01

    def check(self) -> None:
        """Raise `OptionError` if a parameter is invalid."""
        check_integer("max_bins", self.max_bins, 1)
        check_number("min_share", self.min_share, 0, 1)

    def find_batch_cuts(self, counts: ValueCounts) -> SearchResult:
        """Assign the levels of each segment of `counts` to bins."""
        counts = counts.merge_classes()
        level_counts = np.diff(counts.segment_offsets)
        fractions = counts.get_value_sums() / counts.class_totals[0].repeat(level_counts)
        frequent_indices = (fractions >= self.min_share * (1 - RELATIVE_TOLERANCE)).nonzero()[0]
        segment_ids = offsets_to_segment_ids(counts.segment_offsets)[frequent_indices]

        # In units of the tolerance, so that rounding in fractional weights breaks no tie.
        rounded_fractions = (fractions[frequent_indices] / RELATIVE_TOLERANCE).round()
        order = np.lexsort((-rounded_fractions, segment_ids))
        ranks = np.empty_like(frequent_indices)
        ranks[order] = np.arange(len(order)) - segment_ids.searchsorted(segment_ids)

        # Capping `max_bins` keeps a huge Python integer within the range of NumPy's.
        max_bins = min(self.max_bins, len(counts.values) + 1)
        # A segment with more levels than bins needs one bin for the other levels.
        max_listed_counts = np.where(level_counts > max_bins, max_bins - 1, max_bins)
        has_bin = ranks < max_listed_counts[segment_ids]
        levels = RaggedArray.from_parent_indices(
            counts.values[frequent_indices[has_bin]], segment_ids[has_bin], counts.segment_count
        )
        level_sets = LevelSets(levels, ranks[has_bin], other_bin_indices=levels.lengths)
        no_cuts = RaggedArray(counts.values[:0], np.zeros_like(counts.segment_offsets))
        return SearchResult(no_cuts, level_sets=level_sets)
