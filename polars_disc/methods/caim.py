"""CAIM: class-attribute interdependence maximization."""

from dataclasses import dataclass
from typing import override

from polars_disc._search.criteria import CaimCriterion, SplitCriterion
from polars_disc._utils.arrays import FloatArray
from polars_disc.methods._greedy import GreedyMethod


@dataclass(frozen=True, kw_only=True)
class CAIM(GreedyMethod):
    """Find bins that are each dominated by one class: one per class, and seldom more.

    Parameters
    ----------
    max_bins
        Maximum number of bins, or None for no limit.

    Raises
    ------
    OptionError
        If `max_bins` is not a positive integer or None.

    Notes
    -----
    The score [1]_ is the mean over the bins of the squared count of the majority class, divided by
    the bin's row count. Each round adds the cut that gives the highest score. The search continues
    while there are fewer bins than classes, and after that while the score rises.

    References
    ----------
    .. [1] Kurgan and Cios (2004), "CAIM discretization algorithm".

    Examples
    --------
    >>> frame = pl.DataFrame({"x": [1.0, 2.0, 3.0, 4.0, 5.0, 6.0], "y": list("aabbcc")})
    >>> disc.fit(frame, "y", methods=disc.CAIM()).cuts("x")
    [2.5, 4.5]
    """

    name = "caim"

    @override
    def _make_criterion(self, class_totals: FloatArray) -> SplitCriterion:
        return CaimCriterion()

    @override
    def _compute_score(self, criterion_total: float, bin_count: int) -> float:
        return criterion_total / bin_count
