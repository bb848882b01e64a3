"""Constrained optimal binning, as used for scorecards."""

from dataclasses import dataclass

import numpy as np

from polars_disc._columns.target import Target
from polars_disc._counting.value_counts import ValueCounts
from polars_disc._search.association import AssociationTest
from polars_disc._search.candidates import (
    CandidateCuts,
    find_candidate_values,
    find_equal_frequency_values,
)
from polars_disc._search.midpoints import compute_cuts_above
from polars_disc._search.optimal_partitions import iter_best_partitions
from polars_disc._search.reasons import NoCutReason
from polars_disc._search.result import SearchResult
from polars_disc._stats.hypothesis_tests import (
    compute_2x2_g_statistic,
    compute_maximally_selected_p_value,
)
from polars_disc._utils.arrays import RELATIVE_TOLERANCE, BoolArray, FloatArray, IndexArray
from polars_disc._utils.validation import check_choice, check_integer, check_number, get_choices
from polars_disc.errors import OptionError, Parameter
from polars_disc.methods.base import Method
from polars_disc.typing import Trend

_HOMOGENEITY_TEST_BIN_COUNT = 5


@dataclass(frozen=True, kw_only=True)
class Optimal(Method):
    """Find the bins that best predict the target, under constraints on their size and trend.

    The objective is the information value for two classes, the mutual information for more, and
    the explained sum of squares for a continuous target. Dynamic programming finds its exact
    maximum among a set of candidate cuts.

    Parameters
    ----------
    max_bins
        Maximum number of bins. A cut that does not increase the objective is not made.
    min_share
        Minimum fraction of the rows in each bin.
    trend
        Constraint on the event rate or mean from bin to bin: "ascending", "descending", "peak",
        "valley", "auto", or None for no constraint. "auto" is monotonic unless a peak or a valley
        increases the objective by more than 5%. A target with more than two classes has no trend,
        and accepts only "auto" and None.
    candidates
        Maximum number of candidate cuts, from 1 to 1,000. They are the splits of a decision tree
        and equal-frequency cuts.
    alpha
        Significance level of two tests against overfitting: the column must be associated with the
        target, and each cut must add a significant amount to the likelihood-ratio statistic.
        None disables both tests.

    Raises
    ------
    OptionError
        If a parameter has the wrong type or is out of range.

    See Also
    --------
    MergeLevels : The counterpart for categorical columns.

    References
    ----------
    Miller, R. and Siegmund, D. (1982). "Maximally Selected Chi Square Statistics". Biometrics
    38(4). The association test uses its p-value for the best single cut.

    Examples
    --------
    >>> frame = pl.DataFrame({"age": range(20, 80)}).with_columns(bad=pl.col("age") < 35)
    >>> disc.fit(frame, "bad", methods=disc.Optimal(trend="descending")).cuts("age")
    [34]
    """

    name = "optimal"
    learns_from = "target"
    no_cut_reason = "no cut that satisfies min_share and trend improves the score"

    max_bins: int = 10
    min_share: float = 0.05
    trend: Trend | None = "auto"
    candidates: int = 100
    alpha: float | None = 0.05

    def check(self) -> None:
        """Raise `OptionError` if a parameter is invalid."""
        check_integer("max_bins", self.max_bins, 1)
        check_number("min_share", self.min_share, 0, 1)
        check_choice("trend", self.trend, (*get_choices(Trend), None))
        check_integer("candidates", self.candidates, 1, 1000)
        check_number("alpha", self.alpha, 0, 1, optional=True)

    def check_target(self, target: Target) -> None:
        """Raise `OptionError` if `trend` is set and `target` has more than two classes."""
        if self.trend in ("auto", None) or target.class_count <= 2:
            return
        hint = t"leave trend out"
        if target.is_numeric:
            hint = t"pass {Parameter('task', 'regression')} for a trend of its mean, or {hint}"
        raise OptionError(
            t"trend={self.trend!r} needs a target with two classes or a continuous one, "
            t"and {target.name!r} has {target.class_count} classes; {hint}"
        )

    def find_batch_cuts(self, counts: ValueCounts) -> SearchResult:
        """Find the optimal cuts of each segment of `counts`."""
        counts = counts.to_effective_counts()
        candidate_values = find_candidate_values(counts, self.candidates, self.min_share)
        candidates = CandidateCuts(counts, candidate_values)

        test = None
        is_associated = np.ones(counts.segment_count, dtype=bool)
        if self.alpha is not None:
            test = AssociationTest(counts)
            is_associated = _test_association(counts, candidates, test, self.min_share, self.alpha)

        edge_arrays = [candidates.offsets[:0]]
        for edge_paths in iter_best_partitions(
            candidates,
            is_associated,
            trend=self.trend,
            max_bins=self.max_bins,
            min_share=self.min_share,
            for_every_limit=self.alpha is not None,
        ):
            if test is not None and self.alpha is not None:
                edge_paths = _select_by_penalized_score(candidates, edge_paths, test, self.alpha)
            inner_edges = edge_paths[:, 1:-1]
            is_cut = inner_edges > edge_paths[:, :1]  # Padding repeats the first edge.
            edge_arrays.append(inner_edges[is_cut])

        cut_edges = np.concatenate(edge_arrays)
        cuts = compute_cuts_above(
            counts, candidates.left_max_values[cut_edges], candidates.segment_ids[cut_edges]
        )
        if is_associated.all():
            return SearchResult(cuts)
        diagnostics = np.full(counts.segment_count, None, dtype=object)
        diagnostics[~is_associated] = NoCutReason.NO_SIGNIFICANT_ASSOCIATION.value
        return SearchResult(cuts, diagnostics=diagnostics)


def _test_association(
    counts: ValueCounts,
    candidates: CandidateCuts,
    test: AssociationTest,
    min_share: float,
    alpha: float,
) -> BoolArray:
    """Mark the segments that pass either of two tests of association, each at `alpha / 2`."""
    is_associated = _compute_best_cut_p_values(candidates, test, min_share) < alpha / 2
    if not is_associated.all():
        # A U shape can hide from every single cut, but not from a few equal-frequency bins.
        quantile_values = find_equal_frequency_values(counts, _HOMOGENEITY_TEST_BIN_COUNT)
        bin_sums = CandidateCuts(counts, quantile_values).sum_between_adjacent_edges()
        is_associated |= test.compute_homogeneity_p_value(*bin_sums) < alpha / 2
    return is_associated


def _compute_best_cut_p_values(
    candidates: CandidateCuts, test: AssociationTest, min_share: float
) -> FloatArray:
    """Compute the p-value of each segment's best single cut, corrected for its selection."""
    segment_ids = candidates.segment_ids
    totals = test.row_counts[segment_ids]
    left_counts = candidates.total_counts
    right_counts = totals - left_counts
    if candidates.target_sums is None:
        class_totals = test.class_totals.take(segment_ids, axis=1)
        statistics = compute_2x2_g_statistic(
            candidates.class_counts, left_counts, class_totals, totals
        ).max(axis=0)
    else:
        assert test.total_sum_of_squares is not None
        # The left side's term, scaled up to the explained sum of squares of both sides.
        explained = test.compute_chi2_terms(
            candidates.class_counts, candidates.target_sums, segment_ids
        )
        explained *= totals / np.maximum(right_counts, RELATIVE_TOLERANCE * totals)
        unexplained_fractions = 1 - explained / test.total_sum_of_squares[segment_ids]
        # The likelihood-ratio statistic, with Bartlett's correction for small samples.
        statistics = (2.5 - totals) * np.log(np.maximum(unexplained_fractions, RELATIVE_TOLERANCE))

    min_counts = max(min_share * (1 - RELATIVE_TOLERANCE), RELATIVE_TOLERANCE) * totals
    statistics[np.minimum(left_counts, right_counts) < min_counts] = 0
    max_statistics = np.maximum.reduceat(statistics, candidates.offsets[:-1])
    return compute_maximally_selected_p_value(
        max_statistics, test.class_counts, test.row_counts, min_share
    )


def _select_by_penalized_score(
    candidates: CandidateCuts, edge_paths: IndexArray, test: AssociationTest, alpha: float
) -> IndexArray:
    """Keep each segment's path with the highest statistic minus a χ² quantile for each cut."""
    segment_ids = candidates.segment_ids[edge_paths[:, 0]]
    bin_counts = (edge_paths[:, 1:] > edge_paths[:, :-1]).sum(axis=1)
    bin_sums = candidates.sum_along_paths(edge_paths)
    if bin_sums.target_sums is None:
        terms = test.compute_g_terms(bin_sums.class_counts, bin_sums.segment_ids)
        statistics = terms.reshape(len(edge_paths), -1).sum(axis=1)
    else:
        explained = test.compute_chi2_terms(*bin_sums).reshape(len(edge_paths), -1).sum(axis=1)
        # All paths of a segment use the residual variance of its last path, which has most bins.
        last_paths = segment_ids.searchsorted(segment_ids, side="right") - 1
        variances = test.compute_residual_variance(explained, bin_counts, segment_ids)
        statistics = explained / variances[last_paths]

    penalties = test.compute_cut_penalty(alpha)[segment_ids] * (bin_counts - 1)
    order = np.lexsort((penalties - statistics, segment_ids))
    _, first_paths = np.unique(segment_ids, return_index=True)
    return edge_paths[order[first_paths]]
