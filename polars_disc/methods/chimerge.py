"""ChiMerge: bottom-up merging by the χ² test."""

from dataclasses import dataclass
from typing import override

from polars_disc._counting.value_counts import ValueCounts
from polars_disc._search.chi_square_merge import ChiSquareMerger
from polars_disc._search.midpoints import compute_midpoints
from polars_disc._stats.hypothesis_tests import compute_chi2_critical_value
from polars_disc._utils.arrays import AnyArray
from polars_disc._utils.validation import check_argument, check_integer, is_number
from polars_disc.methods.base import DEFAULT_MAX_BINS, Method


@dataclass(frozen=True, kw_only=True)
class ChiMerge(Method):
    """Merge adjacent intervals until all neighbors differ significantly in their classes.

    Parameters
    ----------
    alpha
        Significance level of the χ² test, strictly between 0 and 1. A smaller value gives fewer
        bins.
    max_bins
        Continue merging until there are at most this many bins. With None, even noise keeps a bin
        for about every dozen rows.

    Raises
    ------
    OptionError
        If `alpha` is out of range, or `max_bins` is not a positive integer or None.

    Notes
    -----
    The method [1]_ starts with one interval per distinct value. It repeatedly merges the adjacent
    pair with the smallest χ², while that is below the critical value for C - 1 degrees of freedom,
    where C is the number of classes.

    References
    ----------
    .. [1] Kerber (1992), "ChiMerge: discretization of numeric attributes".

    Examples
    --------
    >>> frame = pl.DataFrame({"x": range(12), "y": list("aaaaaabbbbab")})
    >>> disc.fit(frame, "y", methods=disc.ChiMerge()).cuts("x")
    [5]
    """

    name = "chimerge"
    learns_from = "classes"
    no_cut_reason = "no adjacent intervals differ significantly"

    alpha: float = 0.05
    max_bins: int | None = DEFAULT_MAX_BINS

    @override
    def check(self) -> None:
        is_valid = is_number(self.alpha) and 0 < self.alpha < 1
        check_argument(is_valid, "alpha", self.alpha, "a number between 0 and 1")
        check_integer("max_bins", self.max_bins, 1, optional=True)

    @override
    def find_cuts(self, counts: ValueCounts) -> AnyArray:
        critical_value = compute_chi2_critical_value(self.alpha, counts.class_count - 1)
        merger = ChiSquareMerger(counts.to_effective_counts(), per_pair_degrees_of_freedom=False)
        merger.merge_intervals(lambda _: critical_value, self.max_bins)
        edges = merger.get_edges()
        return compute_midpoints(merger.values[edges - 1], merger.values[edges])
