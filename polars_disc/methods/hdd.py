"""HDD, as KEEL implements it: CAIM with a relaxed stopping rule."""

import math
from dataclasses import dataclass
from typing import override

from polars_disc._counting.value_counts import ValueCounts
from polars_disc._search.result import SearchResult
from polars_disc._utils.arrays import RELATIVE_TOLERANCE
from polars_disc._utils.validation import check_number
from polars_disc.methods.base import DEFAULT_MAX_BINS
from polars_disc.methods.caim import CAIM


@dataclass(frozen=True, kw_only=True)
class HDD(CAIM):
    """Run CAIM, but also accept cuts that lower its score only slightly.

    This is the version in KEEL [1]_, which bins each column separately. The published method is
    multivariate.

    Parameters
    ----------
    coefficient
        From 0 to 1. The smaller it is, the further the score may fall. 1 gives `CAIM`.
    max_bins
        Maximum number of bins. With None, most columns get a bin for each distinct value.

    Raises
    ------
    OptionError
        If `coefficient` is out of range, or `max_bins` is not a positive integer or None.

    Notes
    -----
    For N rows and C classes, a cut is accepted if the score falls by less than
    (⌊N / C⌋ - coefficient·N / C) / (C - 1).

    References
    ----------
    .. [1] The HDD discretizer of the KEEL data mining software.

    Examples
    --------
    >>> frame = pl.DataFrame({"x": range(8), "y": list("aaaabbbb")})
    >>> disc.fit(frame, "y", methods=disc.HDD(coefficient=1)).cuts("x")
    [3]
    >>> disc.fit(frame, "y", methods=disc.HDD(coefficient=0.5, max_bins=3)).cuts("x")
    [0, 3]
    """

    name = "hdd"
    uses_row_counts = True

    coefficient: float = 0.8
    max_bins: int | None = DEFAULT_MAX_BINS

    @override
    def check(self) -> None:
        super().check()
        check_number("coefficient", self.coefficient, 0, 1)

    @override
    def find_batch_cuts(self, counts: ValueCounts) -> SearchResult:
        # The stopping rule rounds a row count, so it depends on the scale of the weights.
        return super().find_batch_cuts(counts.to_unit_mean_weight())

    @override
    def _accepts_score(
        self, new_score: float, current_score: float, row_count: float, class_count: int
    ) -> bool:
        rows_per_class = row_count / class_count
        floor = math.floor(rows_per_class * (1 + RELATIVE_TOLERANCE))
        max_decrease = max(0.0, floor - self.coefficient * rows_per_class) / (class_count - 1)
        relaxed_score = new_score + max_decrease
        return super()._accepts_score(relaxed_score, current_score, row_count, class_count)
