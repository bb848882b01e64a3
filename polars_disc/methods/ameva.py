"""Ameva: greedy maximization of χ² per bin."""

from dataclasses import dataclass
from typing import override

from polars_disc._search.criteria import ChiSquareCriterion, SplitCriterion, compute_phi_squared
from polars_disc._utils.arrays import FloatArray
from polars_disc._utils.validation import check_bool
from polars_disc.methods._greedy import GreedyMethod
from polars_disc.methods.base import DEFAULT_MAX_BINS


@dataclass(frozen=True, kw_only=True)
class Ameva(GreedyMethod):
    """Add cuts greedily to maximize Pearson's χ² per bin.

    Parameters
    ----------
    force_min_bins
        Add cuts until there are as many bins as classes, even if the score falls.
    max_bins
        Maximum number of bins. With None, alternating classes get a bin for every few rows.

    Raises
    ------
    OptionError
        If `force_min_bins` is not a Boolean, or `max_bins` is not a positive integer or None.

    Notes
    -----
    For k bins and C classes, the score [1]_ is χ² / (k·(C - 1)). Each round adds the cut that gives
    the highest score, while the score rises.

    References
    ----------
    .. [1] Gonzalez-Abril, Cuberos, Velasco and Ortega (2009), "Ameva: an autonomous discretization
       algorithm".

    Examples
    --------
    >>> frame = pl.DataFrame({"x": [1.0, 2.0, 3.0, 4.0, 5.0, 6.0], "y": list("aabbaa")})
    >>> disc.fit(frame, "y", methods=disc.Ameva()).cuts("x")
    [2.5, 4.5]
    """

    name = "ameva"

    force_min_bins: bool = True
    max_bins: int | None = DEFAULT_MAX_BINS

    @override
    def check(self) -> None:
        super().check()
        check_bool("force_min_bins", self.force_min_bins)

    @override
    def _make_criterion(self, class_totals: FloatArray) -> SplitCriterion:
        return ChiSquareCriterion(class_totals)

    @override
    def _compute_score(self, criterion_total: float, bin_count: int) -> float:
        # The factor row_count / (class_count - 1) is omitted, as it is the same for every binning.
        return compute_phi_squared(criterion_total) / bin_count

    @override
    def _get_min_bin_count(self, class_count: int) -> int:
        return class_count if self.force_min_bins else 1
