"""MDLP: entropy splits with a minimum description length stopping rule."""

from dataclasses import dataclass
from typing import override

import numpy as np

from polars_disc._counting.value_counts import ValueCounts
from polars_disc._search.criteria import InformationGain
from polars_disc._search.midpoints import compute_cuts_above
from polars_disc._search.recursive import split_recursively
from polars_disc._search.result import SearchResult
from polars_disc._stats.entropy import compute_relative_entropy_terms, sum_over_classes
from polars_disc._utils.arrays import MIN_DENOMINATOR, RELATIVE_TOLERANCE, FloatArray, IndexArray
from polars_disc.methods.base import Method


@dataclass(frozen=True)
class MDLP(Method):
    """Split recursively by information gain, until the minimum description length test fails.

    The method [1]_ has no options. A column that is unrelated to the classes usually gets no cut.

    Notes
    -----
    Let an interval have n rows, c classes and the class entropy H in bits, and let L and R mark its
    two sides. Its split with the largest information gain is accepted if::

        n·gain > log2(n - 1) + log2(3**c - 2) - c·H + c_L·H_L + c_R·H_R

    References
    ----------
    .. [1] Fayyad and Irani (1993), "Multi-interval discretization of continuous-valued attributes
       for classification learning".

    Examples
    --------
    >>> frame = pl.DataFrame({"x": range(30), "y": ["a"] * 10 + ["b"] * 10 + ["c"] * 10})
    >>> disc.fit(frame, "y", methods=disc.MDLP()).cuts("x")
    [9, 19]
    """

    name = "mdlp"
    learns_from = "classes"
    no_cut_reason = "no split gains enough information to pass the MDL test"

    @override
    def find_batch_cuts(self, counts: ValueCounts) -> SearchResult:
        splits = split_recursively(
            counts.to_effective_counts(), InformationGain(), _compute_mdl_threshold
        )
        return SearchResult(compute_cuts_above(counts, splits.left_max_values, splits.segment_ids))


def _compute_mdl_threshold(class_counts: FloatArray, _: IndexArray) -> FloatArray:
    """Compute the gain that each split must exceed to pass the MDL test.

    This is the right side of the inequality in `MDLP`, in nats to match `InformationGain`.

    Parameters
    ----------
    class_counts : ndarray of shape (3, class_count, split_count)
        Weighted class counts of the parent interval, its left child and its right child.

    Returns
    -------
    ndarray of shape (split_count,)
    """
    row_counts = sum_over_classes(class_counts)
    present_class_counts = sum_over_classes(np.sign(class_counts))
    entropy_terms = compute_relative_entropy_terms(class_counts, row_counts[:, np.newaxis])
    entropies = -sum_over_classes(entropy_terms) / np.maximum(row_counts, MIN_DENOMINATOR)

    parent_row_count = row_counts[0]
    parent_class_count = present_class_counts[0]
    parent_term, left_term, right_term = present_class_counts * entropies

    cut_cost = np.log(np.maximum(parent_row_count - 1, 1))
    # log(3**c - 2), rearranged because 3**c overflows float64 for c > 646.
    class_subset_cost = parent_class_count * np.log(3) + np.log1p(-2 * 3.0**-parent_class_count)
    costs = cut_cost + class_subset_cost - parent_term + left_term + right_term

    # The lower bound rejects a split whose gain is only rounding error.
    thresholds: FloatArray = np.maximum(costs, RELATIVE_TOLERANCE * parent_row_count)
    return thresholds
