"""CACC: greedy maximization of the class-attribute contingency coefficient."""

import math
from dataclasses import dataclass
from typing import override

from polars_disc._search.criteria import ChiSquareCriterion, SplitCriterion, compute_phi_squared
from polars_disc._utils.arrays import FloatArray
from polars_disc.methods._greedy import GreedyMethod
from polars_disc.methods.base import DEFAULT_MAX_BINS


@dataclass(frozen=True, kw_only=True)
class CACC(GreedyMethod):
    """Add cuts greedily to maximize a contingency coefficient that penalizes the bin count.

    Parameters
    ----------
    max_bins
        Maximum number of bins. With None, a column that is weakly related to the classes can get
        a bin for every few rows.

    Raises
    ------
    OptionError
        If `max_bins` is not a positive integer or None.

    Notes
    -----
    For k bins and N rows, the score [1]_ is √(y / (y + 1)), where y = χ² / (N·ln(k + 1)). The
    divisor ln(k + 1) is that of the implementations in KEEL and R. Each round adds the cut that
    gives the highest score. The search continues while there are fewer bins than classes, and
    after that while the score rises.

    References
    ----------
    .. [1] Tsai, Lee and Yang (2008), "A discretization algorithm based on class-attribute
       contingency coefficient".

    Examples
    --------
    >>> frame = pl.DataFrame({"x": range(10), "y": list("aabbccbbaa")})
    >>> disc.fit(frame, "y", methods=disc.CACC()).cuts("x")
    [1, 3, 5, 7]
    """

    name = "cacc"

    max_bins: int | None = DEFAULT_MAX_BINS

    @override
    def _make_criterion(self, class_totals: FloatArray) -> SplitCriterion:
        return ChiSquareCriterion(class_totals)

    @override
    def _compute_score(self, criterion_total: float, bin_count: int) -> float:
        # This is y. The coefficient is monotonic in y, so both rank binnings identically.
        return compute_phi_squared(criterion_total) / math.log(bin_count + 1)
