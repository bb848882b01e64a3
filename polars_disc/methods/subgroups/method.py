"""Subgroup discovery, a method of several columns."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from polars_disc._counting.value_counts import TARGET_SUM, ValueCounts
from polars_disc._search.midpoints import compute_midpoints
from polars_disc._search.subgroups.binned_matrix import find_candidate_cuts
from polars_disc._utils.arrays import AnyArray
from polars_disc._utils.validation import check_integer, check_number
from polars_disc.methods.base import Method
from polars_disc.methods.frequent_levels import FrequentLevels

_MAX_LEVEL_COUNT = 64


@dataclass(frozen=True, kw_only=True)
class Subgroups(Method):
    """Find rules of a few conditions under which the target is unusually high.

    A condition is a tail or a range of a numeric column, a set of levels, or that a value is
    missing. The search looks for a high rate of the event for two classes, a high rate of each
    class for more, and a high mean for a continuous target. Each rule adds a Boolean column that is
    never null.

    Parameters
    ----------
    depth
        Maximum number of conditions in a rule, from 1 to 6, each on a different column. One and
        two conditions are searched exhaustively among about 30 cuts per column, and more by beam
        search.
    top
        Maximum number of rules, from 1 to 1,000. A rule that covers mostly the same rows as a
        better one is left out.
    min_support
        Minimum fraction of the rows that a rule must cover.
    size_weight
        A rule's quality is `support ** size_weight` times the excess of its rate or mean over the
        overall one. 0 prefers extreme rules, and 1 prefers large ones.
    alpha
        Significance level, corrected for the number of possible rules: the probability that a table
        of pure noise gets any rule. None disables the tests.

    Raises
    ------
    OptionError
        If a parameter has the wrong type or is out of range.

    See Also
    --------
    DMIAT : Rules on the tails of a single column.

    References
    ----------
    Klösgen, W. (1996). "Explora: A Multipattern and Multistrategy Discovery Assistant". In Advances
    in Knowledge Discovery and Data Mining. It defines this family of quality functions.

    Examples
    --------
    >>> hours = pl.DataFrame({"hour": range(24)})
    >>> frame = hours.join(pl.DataFrame({"day": range(30)}), how="cross")
    >>> frame = frame.with_columns(late=(pl.col("hour") > 17) & (pl.col("day") <= 9))
    >>> disc.fit(frame, "late", methods=disc.Subgroups(top=1)).rules()["rule"].item()
    'hour > 17 and day <= 9'
    """

    name = "subgroups"
    learns_from = "target"
    input_type = "multivariate"
    no_cut_reason = "no rule that satisfies min_support is significant"

    depth: int = 3
    top: int = 10
    min_support: float = 0.02
    size_weight: float = 0.5
    alpha: float | None = 0.05

    def check(self) -> None:
        """Raise `OptionError` if a parameter is invalid."""
        check_integer("depth", self.depth, 1, 6)
        check_integer("top", self.top, 1, 1000)
        check_number("min_support", self.min_support, 0, 1)
        check_number("size_weight", self.size_weight, 0, 1)
        check_number("alpha", self.alpha, 0, 1, optional=True)

    def get_prebinning_method(self, *, is_categorical: bool) -> Method:
        """Return the method that finds the bins from which a column's conditions are built."""
        if is_categorical:
            # Levels beyond the most frequent, or far below `min_support`, are pooled as one.
            return FrequentLevels(max_bins=_MAX_LEVEL_COUNT, min_share=self.min_support / 10)
        return _NumericPrebinning()


@dataclass(frozen=True)
class _NumericPrebinning(Method):
    """Cut a numeric column at its quantiles and at its best single split."""

    name = "candidates"
    learns_from = "target"

    def find_cuts(self, counts: ValueCounts) -> AnyArray:
        unique_values, inverse_indices, class_codes, weights = counts.interleave_classes()
        target_sums: Iterable[AnyArray]
        if counts.cumulative_target_sums is None:
            target_sums = (
                np.bincount(inverse_indices, weights * (class_codes == class_code))
                for class_code in range(counts.class_count)
            )
        else:
            target_sums = [counts.get_value_sums(TARGET_SUM)]
        value_weights = np.bincount(inverse_indices, weights).astype(np.float64)
        lower_indices = find_candidate_cuts(value_weights, target_sums)
        values = unique_values.values
        return compute_midpoints(values[lower_indices], values[lower_indices + 1])
