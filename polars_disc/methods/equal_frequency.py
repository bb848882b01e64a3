"""Bins of equal frequency."""

from dataclasses import dataclass

from polars_disc._counting.value_counts import ValueCounts
from polars_disc._search.equal_frequency import find_equal_frequency_edges
from polars_disc._search.midpoints import compute_midpoints
from polars_disc._search.result import SearchResult
from polars_disc._utils.ragged import RaggedArray
from polars_disc._utils.validation import check_integer
from polars_disc.methods.base import MAX_BINS, Method


@dataclass(frozen=True)
class EqualFrequency(Method):
    """Put about the same number of rows in each bin, without splitting equal values.

    From left to right, each bin ends nearest to an equal share of the remaining rows. A value that
    holds more than one bin's share gets its own bin if `bins` allows, and the other bins are spread
    over the other rows. The method needs no target.

    Parameters
    ----------
    bins
        Number of bins. No bin is empty, so there are fewer if there are fewer unique values.

    Raises
    ------
    OptionError
        If `bins` is not an integer from 1 to 100,000.

    See Also
    --------
    Quantiles : Cuts at given probabilities.

    References
    ----------
    Weka's unsupervised `Discretize` filter with equal-frequency binning. The cuts are the same if
    no value holds more than one bin's share and Weka fills every bin.

    Examples
    --------
    >>> frame = pl.DataFrame({"x": [1.0, 2.0, 3.0, 4.0, 10.0, 50.0]})
    >>> disc.fit(frame, methods=disc.EqualFrequency(3)).cuts("x")
    [2.5, 7.0]
    """

    name = "equal_frequency"
    learns_from = "values"
    uses_row_counts = False

    bins: int = 10

    def check(self) -> None:
        """Raise `OptionError` if a parameter is invalid."""
        check_integer("bins", self.bins, 1, MAX_BINS)

    def find_batch_cuts(self, counts: ValueCounts) -> SearchResult:
        """Find the equal-frequency cuts of each segment of `counts`."""
        counts = counts.merge_classes()
        edges = find_equal_frequency_edges(counts, self.bins)
        cuts = compute_midpoints(counts.values[edges - 1], counts.values[edges])
        return SearchResult(RaggedArray(cuts, edges.searchsorted(counts.segment_offsets)))
