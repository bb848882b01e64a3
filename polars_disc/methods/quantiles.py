"""Cuts at given quantiles."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polars_disc._counting.value_counts import ValueCounts
from polars_disc._search.midpoints import compute_midpoints
from polars_disc._search.result import SearchResult
from polars_disc._utils.arrays import RELATIVE_TOLERANCE
from polars_disc._utils.ragged import RaggedArray, searchsorted_segments
from polars_disc._utils.validation import as_list, check_number, to_python_scalar
from polars_disc.methods.base import Method


@dataclass(frozen=True)
class Quantiles(Method):
    """Cut above the quantile of each given probability.

    The quantile of a probability p is the lowest value that has at least the fraction p of the
    rows at or below it. The cut is halfway to the next larger value, so equal values stay together.
    The method needs no target.

    Parameters
    ----------
    probabilities
        Numbers from 0 to 1, in any order. 0 and 1 make no cut, and cuts that coincide are merged.

    Raises
    ------
    OptionError
        If a probability is not a number from 0 to 1.

    See Also
    --------
    EqualFrequency : Bins of equal frequency that adapt to repeated values.

    References
    ----------
    Hyndman, R. J. and Fan, Y. (1996). "Sample Quantiles in Statistical Packages". The American
    Statistician 50(4). This is their definition 1, the inverse of the empirical distribution.

    Examples
    --------
    >>> frame = pl.DataFrame({"x": range(1, 101)})
    >>> disc.fit(frame, methods=disc.Quantiles([0.3, 0.7])).cuts("x")
    [30, 70]
    """

    name = "quantiles"
    learns_from = "values"
    uses_row_counts = False
    no_cut_reason = "no value lies above the quantiles"
    fewer_bins_reason = "repeated values make quantiles coincide"

    probabilities: Sequence[float]

    def check(self) -> None:
        """Validate `probabilities`, and store them sorted, without repeats, 0 or 1."""
        probabilities = [to_python_scalar(item) for item in as_list(self.probabilities)]
        for probability in probabilities:
            check_number("each of probabilities", probability, 0, 1)
        inner_probabilities = {float(probability) for probability in probabilities} - {0, 1}
        object.__setattr__(self, "probabilities", tuple(sorted(inner_probabilities)))

    @property
    def requested_bin_count(self) -> int:
        """The number of bins if no quantiles coincide."""
        return len(self.probabilities) + 1

    def find_batch_cuts(self, counts: ValueCounts) -> SearchResult:
        """Find the quantile cuts of each segment of `counts`."""
        counts = counts.merge_classes()
        segment_ids = np.arange(counts.segment_count).repeat(len(self.probabilities))
        starts = counts.segment_offsets[segment_ids]
        stops = counts.segment_offsets[segment_ids + 1]

        # Each edge is the first whose cumulative weight exceeds its threshold. The tolerance turns
        # that into "at least the probability", even if the product is rounded up.
        reduced_totals = counts.class_totals[0] * (1 - RELATIVE_TOLERANCE)
        thresholds = np.outer(reduced_totals, self.probabilities).ravel()
        if counts.cumulative_weights is None:
            edges = starts + thresholds.astype(np.intp) + 1
        else:
            # The cumulative weight at an edge has the index `edge + segment_id`.
            thresholds += counts.get_cumulative_weight(starts, segment_ids)
            cumsum_indices = searchsorted_segments(
                counts.cumulative_weights, thresholds, starts + segment_ids, stops + segment_ids
            )
            edges = cumsum_indices - segment_ids

        edges = np.unique(edges[edges < stops])
        cuts = compute_midpoints(counts.values[edges - 1], counts.values[edges])
        return SearchResult(RaggedArray(cuts, edges.searchsorted(counts.segment_offsets)))
