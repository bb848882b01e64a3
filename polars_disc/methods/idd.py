"""IDD: interval distance discretization, as KEEL implements it."""

from dataclasses import dataclass
from typing import Literal, override

import numpy as np

from polars_disc._counting.value_counts import InterleavedCounts, ValueCounts
from polars_disc._search.midpoints import compute_midpoints
from polars_disc._utils.arrays import (
    CACHE_BLOCK_SIZE,
    RELATIVE_TOLERANCE,
    AnyArray,
    FloatArray,
    IndexArray,
)
from polars_disc._utils.parallel import check_cancelled
from polars_disc._utils.validation import check_choice, check_integer
from polars_disc.methods.base import Method

_EXCLUDED_SCORE = -1


@dataclass(frozen=True, kw_only=True)
class IDD(Method):
    """Cut where the classes of the nearest values below and above differ most.

    This is the version in KEEL [1]_, which supports only class targets.

    Parameters
    ----------
    bins
        Maximum number of bins. None selects every value that wins all of its windows.
    neighborhood
        Number of distinct values that are compared on each side, from 1 to 1,000.
    window
        Number of consecutive distinct values that compete for one vote, from 1 to 1,000.
    distance
        How the class counts of the two sides are compared. "majority" counts each side's rows
        outside the other side's majority class, and takes the smaller count. "euclidean" is the
        distance between the two vectors of counts.
    max_bins
        A limit on the number of bins that also applies if `bins` is None.

    Raises
    ------
    OptionError
        If an option is out of range.

    Notes
    -----
    Each distinct value gets the distance between its two neighborhoods, which exclude the value
    itself. Every window votes for its value with the largest distance. The values with the largest
    product of votes and distance are selected, and each becomes the first value of a bin. Ties go
    to the lowest value.

    References
    ----------
    .. [1] The IDD discretizer of the KEEL data mining software.

    Examples
    --------
    >>> frame = pl.DataFrame({"x": [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0], "y": list("aaabbbb")})
    >>> disc.fit(frame, "y", methods=disc.IDD(bins=2)).cuts("x")
    [3.5]
    """

    name = "idd"
    learns_from = "classes"
    uses_row_counts = False
    no_cut_reason = "no value has neighbors that differ in class, or there are too few values"
    fewer_bins_reason = "too few values have neighbors that differ in class"

    bins: int | None = 10
    neighborhood: int = 3
    window: int = 3
    distance: Literal["majority", "euclidean"] = "majority"
    max_bins: int | None = None

    @override
    def check(self) -> None:
        check_integer("bins", self.bins, 1, optional=True)
        check_integer("neighborhood", self.neighborhood, 1, 1000)
        check_integer("window", self.window, 1, 1000)
        check_choice("distance", self.distance, ("majority", "euclidean"))
        check_integer("max_bins", self.max_bins, 1, optional=True)

    @property
    @override
    def requested_bin_count(self) -> int | None:
        if self.bins is None or self.max_bins is None:
            return self.bins
        return min(self.bins, self.max_bins)

    @override
    def find_cuts(self, counts: ValueCounts) -> AnyArray:
        values, scores = self._score_values(counts)
        max_cut_counts = [limit - 1 for limit in (self.bins, self.max_bins) if limit is not None]
        selected_indices = _select_top_scores(scores, min(max_cut_counts, default=len(scores)))
        # A selected value belongs to the upper bin.
        return compute_midpoints(values[selected_indices - 1], values[selected_indices])

    def _score_values(self, counts: ValueCounts) -> tuple[AnyArray, FloatArray]:
        """Return the distinct values, and each one's votes times distance or `_EXCLUDED_SCORE`."""
        interleaved = counts.interleave_classes()
        values = interleaved.unique_values.values
        value_count = len(values)

        # Only values with two complete neighborhoods get a distance. The padding at the end lets
        # the last windows extend past the values.
        distances = np.zeros(value_count + self.window)
        candidate_stop = value_count - self.neighborhood
        block_size = max(CACHE_BLOCK_SIZE // counts.class_count, 4 * self.neighborhood)
        for start in range(self.neighborhood, candidate_stop, block_size):
            check_cancelled()
            stop = min(start + block_size, candidate_stop)
            neighborhoods = self._sum_neighborhoods(interleaved, counts.class_count, start, stop)
            distances[start:stop] = self._compute_distances(*neighborhoods)

        votes = self._count_votes(distances, candidate_stop)[:value_count]
        scores = votes * distances[:value_count]
        if self.bins is None:
            scores[votes < self.window] = _EXCLUDED_SCORE
        else:
            scores[scores == 0] = _EXCLUDED_SCORE
        return values, scores

    def _sum_neighborhoods(
        self, interleaved: InterleavedCounts, class_count: int, start: int, stop: int
    ) -> tuple[FloatArray, FloatArray]:
        """Return the class counts just below and just above the distinct values `start:stop`.

        Both have the shape (class_count, stop - start).
        """
        size = self.neighborhood
        value_indices = interleaved.inverse_indices
        block = slice(*value_indices.searchsorted([start - size, stop + size]))
        table = np.zeros((class_count, stop - start + 2 * size))
        column_indices = value_indices[block] - (start - size)
        table[interleaved.class_codes[block], column_indices] = interleaved.weights[block]

        # Column j of the moving sums covers the columns from j to j + size - 1 of the table.
        sum_count = table.shape[1] - size + 1
        moving_sums = table[:, :sum_count]
        for shift in range(1, size):
            moving_sums = moving_sums + table[:, shift : shift + sum_count]
        return moving_sums[:, : -size - 1], moving_sums[:, size + 1 :]

    def _compute_distances(self, lower_counts: FloatArray, upper_counts: FloatArray) -> FloatArray:
        distances: FloatArray
        if self.distance == "euclidean":
            distances = np.sqrt(((lower_counts - upper_counts) ** 2).sum(axis=0))
        else:
            distances = np.minimum(
                _count_outside_majority(lower_counts, upper_counts),
                _count_outside_majority(upper_counts, lower_counts),
            )
        return distances

    def _count_votes(self, distances: FloatArray, stop: int) -> IndexArray:
        """Let each window that starts in `range(1, stop)` vote for its first largest distance."""
        stop = max(stop, 1)
        max_distances = distances[1:stop].copy()
        winning_shifts = np.zeros(stop - 1, dtype=np.int16)
        for shift in range(1, self.window):
            check_cancelled()
            shifted_distances = distances[1 + shift : stop + shift]
            is_larger = shifted_distances > max_distances * (1 + RELATIVE_TOLERANCE)
            # The shifts ascend, so this maximum is an assignment where `is_larger`, with no branch.
            np.maximum(winning_shifts, is_larger * np.int16(shift), out=winning_shifts)
            np.maximum(max_distances, shifted_distances, out=max_distances)
        return np.bincount(np.arange(1, stop) + winning_shifts, minlength=len(distances))


def _count_outside_majority(reference_counts: FloatArray, counts: FloatArray) -> FloatArray:
    """Sum `counts` over all classes but the majority class of `reference_counts`."""
    is_majority = reference_counts >= reference_counts.max(axis=0) * (1 - RELATIVE_TOLERANCE)
    # Of tied classes, keep only the first.
    has_majority = is_majority[0].copy()
    for class_mask in is_majority[1:]:
        class_mask &= ~has_majority
        has_majority |= class_mask
    row_counts: FloatArray = (counts * ~is_majority).sum(axis=0)
    return row_counts


def _select_top_scores(scores: FloatArray, max_count: int) -> IndexArray:
    """Return the sorted indices of the highest scores that are not excluded, the first on ties."""
    indices = (scores > _EXCLUDED_SCORE).nonzero()[0]
    if max_count == 0 or len(indices) <= max_count:
        return indices[:max_count]
    scores = scores[indices]
    # A full sort, because `np.partition` is slow if nearly all scores are tied.
    cutoff = np.sort(scores)[-max_count]
    higher_indices = indices[scores > cutoff * (1 + RELATIVE_TOLERANCE)]
    tied_indices = indices[abs(scores - cutoff) <= cutoff * RELATIVE_TOLERANCE]
    tied_indices = tied_indices[: max_count - len(higher_indices)]
    return np.sort(np.concatenate((higher_indices, tied_indices)))
