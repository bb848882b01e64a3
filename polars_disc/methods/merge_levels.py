"""Merge the levels of a categorical column into the fewest bins that explain the target."""

from dataclasses import dataclass

import numpy as np

from polars_disc._counting.value_counts import ValueCounts
from polars_disc._search.association import AssociationTest
from polars_disc._search.candidates import CandidateCuts, find_candidate_values
from polars_disc._search.level_homogeneity import WithinBinTest, compute_level_p_values
from polars_disc._search.level_statistics import OTHER_LEVEL_CODE, LevelStatistics, argsort_levels
from polars_disc._search.optimal_partitions import iter_best_partitions
from polars_disc._search.reasons import NoCutReason
from polars_disc._search.result import LevelSets, SearchResult
from polars_disc._utils.arrays import BoolArray, IndexArray
from polars_disc._utils.ragged import RaggedArray
from polars_disc._utils.validation import check_bool, check_integer, check_number
from polars_disc.methods.base import Method

_MAX_CANDIDATE_CUTS = 200
"""If the sorted levels allow more cuts than this, candidates are selected as in `Optimal`."""
_NO_FREQUENT_LEVEL_NOTE = "no level has min_rows rows, as in a column of IDs"


@dataclass(frozen=True, kw_only=True)
class MergeLevels(Method):
    """Sort the levels by their target, and merge adjacent ones into the fewest bins that suffice.

    Infrequent levels are first pooled as one level, *other*. Its bin also holds the levels that
    were not seen during `fit`. The levels are sorted by their event rate or mean, or for more than
    two classes along the first principal component of their class proportions. The result is the
    best partition of that order, by the objective of `Optimal`, with the fewest bins within which
    the levels do not differ significantly.

    Parameters
    ----------
    max_bins
        Maximum number of bins with rows.
    min_share
        Minimum fraction of the rows in each bin.
    min_rows
        Levels with fewer labeled rows than this are pooled as other.
    alpha
        Significance level of Pearson's χ² test, or of the F test for a continuous target. The
        column gets bins only if its levels differ, and one more bin while they differ within the
        bins. If None, make every cut that increases the objective.
    ordered
        If True, keep the column's own order of levels, with other last, so that only adjacent
        levels are merged.

    Raises
    ------
    OptionError
        If a parameter has the wrong type or is out of range.

    See Also
    --------
    FrequentLevels : Keep the most frequent levels, without a target.
    Optimal : The counterpart for numeric and temporal columns.

    References
    ----------
    Coppersmith, D., Hong, S. J. and Hosking, J. R. M. (1999). "Partitioning Nominal Attributes in
    Decision Trees". Data Mining and Knowledge Discovery 3(2). It describes the order along the
    principal component.

    Examples
    --------
    >>> frame = pl.DataFrame({"job": ["cook", "judge", "nurse", "pilot"] * 25})
    >>> frame = frame.with_columns(late=pl.col("job").is_in(["cook", "pilot"]))
    >>> model = disc.fit(frame, "late", methods=disc.MergeLevels())
    >>> model.transform(frame.head(4))["job_merge_levels"].to_list()
    [1, 0, 0, 1]
    """

    name = "merge_levels"
    input_type = "levels"
    learns_from = "target"
    no_cut_reason = "no split of the levels that satisfies the constraints improves the score"

    max_bins: int = 10
    min_share: float = 0.01
    min_rows: int = 20
    alpha: float | None = 0.05
    ordered: bool = False

    def check(self) -> None:
        """Raise `OptionError` if a parameter is invalid."""
        check_integer("max_bins", self.max_bins, 1)
        check_number("min_share", self.min_share, 0, 1)
        check_integer("min_rows", self.min_rows, 0)
        check_number("alpha", self.alpha, 0, 1, optional=True)
        check_bool("ordered", self.ordered)

    def find_batch_cuts(self, counts: ValueCounts) -> SearchResult:
        """Assign the levels of each segment of `counts` to bins."""
        counts = counts.to_effective_counts()
        levels = LevelStatistics.from_counts(counts, self.min_rows)
        test = AssociationTest(counts)

        diagnostics = np.full(counts.segment_count, None, dtype=object)
        segment_mask = np.bincount(levels.segment_ids) >= 2
        diagnostics[~segment_mask] = _NO_FREQUENT_LEVEL_NOTE
        if self.alpha is not None:
            is_homogeneous = compute_level_p_values(levels, test) >= self.alpha
            reason = NoCutReason.NO_SIGNIFICANT_LEVEL_DIFFERENCE
            diagnostics[segment_mask & is_homogeneous] = reason.value
            segment_mask &= ~is_homogeneous

        if not self.ordered:
            levels = levels.gather(argsort_levels(levels, test, segment_mask))
        level_offsets = levels.segment_ids.searchsorted(np.arange(counts.segment_count + 1))
        is_cut = np.zeros(len(levels.codes) + 1, dtype=bool)
        if segment_mask.any():
            is_cut[self._find_bin_starts(counts, levels, level_offsets, test, segment_mask)] = True
        is_cut[level_offsets] = False

        return SearchResult(
            RaggedArray(counts.values[:0], np.zeros_like(level_offsets)),
            level_sets=_build_level_sets(counts, levels, level_offsets, is_cut),
            diagnostics=diagnostics,
        )

    def _find_bin_starts(
        self,
        counts: ValueCounts,
        levels: LevelStatistics,
        level_offsets: IndexArray,
        test: AssociationTest,
        segment_mask: BoolArray,
    ) -> IndexArray:
        """Return the index in `levels` above every edge of each segment's selected partition."""
        index_counts = levels.to_value_counts(counts)
        candidate_values = find_candidate_values(index_counts, _MAX_CANDIDATE_CUTS, self.min_share)
        candidates = CandidateCuts(index_counts, candidate_values)
        edge_level_indices = candidates.left_max_values + 1
        edge_level_indices[candidates.offsets[:-1]] = level_offsets[:-1]
        edge_level_indices[candidates.offsets[1:] - 1] = level_offsets[1:]
        within_bin_test = WithinBinTest(levels, candidates, edge_level_indices, test)

        bin_starts = []
        for edge_paths in iter_best_partitions(
            candidates,
            segment_mask,
            trend=None,
            max_bins=self.max_bins,
            min_share=self.min_share,
            for_every_limit=self.alpha is not None,
        ):
            # Select each segment's first path with homogeneous bins, or else its last path.
            segment_ids = candidates.segment_ids[edge_paths[:, 0]]
            is_acceptable = np.append(segment_ids[1:] != segment_ids[:-1], True)
            if self.alpha is not None:
                is_acceptable |= within_bin_test.compute_p_values(edge_paths) >= self.alpha
            _, first_indices = np.unique(segment_ids[is_acceptable], return_index=True)
            selected_paths = edge_paths[is_acceptable][first_indices]
            bin_starts.append(edge_level_indices[selected_paths].ravel())
        return np.concatenate(bin_starts)


def _build_level_sets(
    counts: ValueCounts, levels: LevelStatistics, level_offsets: IndexArray, is_cut: BoolArray
) -> LevelSets:
    """Assign the sorted `levels` to bins, where `is_cut` marks those with a cut before them."""
    segment_ids = levels.segment_ids
    cumulative_cuts = is_cut.cumsum()
    bin_indices = cumulative_cuts[:-1] - cumulative_cuts[level_offsets[segment_ids]]
    cut_counts = np.diff(cumulative_cuts[level_offsets])
    has_cuts = cut_counts > 0

    # Without infrequent levels, other is an extra empty bin. Without cuts, it is the only bin.
    is_other = levels.codes == OTHER_LEVEL_CODE
    other_bin_indices = np.where(has_cuts, cut_counts + 1, 0)
    other_bin_indices[segment_ids[is_other]] = bin_indices[is_other]

    listed_indices = (~is_other & has_cuts[segment_ids]).nonzero()[0]
    order = np.lexsort((levels.codes[listed_indices], segment_ids[listed_indices]))
    listed_indices = listed_indices[order]
    listed_codes = levels.codes[listed_indices].astype(counts.values.dtype)
    listed_levels = RaggedArray.from_parent_indices(
        listed_codes, segment_ids[listed_indices], counts.segment_count
    )
    return LevelSets(listed_levels, bin_indices[listed_indices], other_bin_indices)
