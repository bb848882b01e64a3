"""The greedy search of CAIM, Ameva, CACC, ur-CAIM and HDD.

Start with one interval. In each round, find the cut anywhere in the segment that gives the whole
binning the highest score, and add it if the score improves or a minimum bin count forces it.

A segment may need thousands of rounds, so it keeps the best split of each of its intervals in a
heap, and only the two new intervals are searched after a cut. Each segment's loop is a generator
that yields the intervals it needs, so that those of all segments are searched in one call.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import chain, pairwise
from typing import ClassVar, override

import numpy as np

from polars_disc._counting.value_counts import ValueCounts
from polars_disc._search.branch_and_bound import fits_exhaustive_table, iter_chunks
from polars_disc._search.criteria import SplitCriterion
from polars_disc._search.midpoints import compute_cuts_above
from polars_disc._search.result import SearchResult
from polars_disc._search.splitters import BranchAndBoundSplitter, ExhaustiveSplitter, Splitter
from polars_disc._stats.entropy import sum_over_classes
from polars_disc._utils.arrays import RELATIVE_TOLERANCE, FloatArray
from polars_disc._utils.parallel import check_cancelled
from polars_disc._utils.ragged import RaggedArray
from polars_disc._utils.validation import check_integer
from polars_disc.methods.base import Method

# These are plain tuples, because one is created for every interval of every segment.
type _Interval = tuple[int, int]
"""The start and stop positions of a `Splitter`."""
type _Split = tuple[float, int, float, int, int]
"""An interval's best split, as a heap entry: priority, position, gain, start and stop.

The priority is minus the gain, rounded to multiples of the tolerance, so that the lowest position
wins a tie. It is infinite if the interval cannot be split.
"""


@dataclass(frozen=True, kw_only=True)
class GreedyMethod(Method, ABC):
    """Base class of the methods that add one cut at a time, and differ only in their score."""

    learns_from = "classes"
    uses_row_counts = False
    _is_additive: ClassVar[bool] = True
    """Whether an interval's best split is independent of the other intervals."""

    max_bins: int | None = None

    @override
    def check(self) -> None:
        check_integer("max_bins", self.max_bins, 1, optional=True)

    @override
    def find_batch_cuts(self, counts: ValueCounts) -> SearchResult:
        cuts_by_chunk = [self._find_chunk_cuts(chunk) for _, chunk in iter_chunks(counts)]
        return SearchResult(RaggedArray.concat(cuts_by_chunk))

    @abstractmethod
    def _make_criterion(self, class_totals: FloatArray) -> SplitCriterion:
        """Return the criterion that ranks splits, given each segment's class weights."""

    @abstractmethod
    def _compute_score(self, criterion_total: float, bin_count: int) -> float:
        """Compute the score of a binning, from the criterion's total over its bins."""

    def _get_min_bin_count(self, class_count: int) -> int:
        """Return the number of bins up to which a cut is added even if the score falls."""
        return class_count

    def _accepts_score(
        self, new_score: float, current_score: float, row_count: float, class_count: int
    ) -> bool:
        """Return whether to add a cut that changes `current_score` to `new_score`."""
        return new_score > current_score * (1 + RELATIVE_TOLERANCE)

    def _find_chunk_cuts(self, counts: ValueCounts) -> RaggedArray:
        splitter: Splitter
        if fits_exhaustive_table(counts):
            splitter = ExhaustiveSplitter(counts, counts.get_cumulative_class_counts())
        else:
            splitter = BranchAndBoundSplitter(counts)
        totals = counts.class_totals
        criterion = self._make_criterion(totals)
        tolerances = criterion.compute_tolerance(totals)

        best_splits: dict[_Interval, _Split] = {}
        cut_positions: list[int] = []
        segments = zip(
            splitter.segment_starts.tolist(),
            splitter.segment_stops.tolist(),
            criterion.score_interval(totals).tolist(),
            sum_over_classes(totals).tolist(),
            sum_over_classes(totals > 0).tolist(),
            strict=True,
        )
        searches = [self._add_cuts(best_splits, cut_positions, *segment) for segment in segments]
        while True:
            check_cancelled()
            searches, intervals = _advance_searches(searches)
            if not searches:
                break
            splits = self._find_best_splits(splitter, criterion, tolerances, intervals)
            best_splits.update(zip(intervals, splits, strict=True))

        positions = np.array(cut_positions, dtype=np.intp)
        segment_ids = splitter.segment_stops.searchsorted(positions)
        left_max_values = splitter.get_left_max_values(positions, segment_ids)
        return compute_cuts_above(counts, left_max_values, segment_ids)

    def _find_best_splits(
        self,
        splitter: Splitter,
        criterion: SplitCriterion,
        tolerances: FloatArray,
        intervals: list[_Interval],
    ) -> Iterator[_Split]:
        starts, stops = np.fromiter(chain.from_iterable(intervals), np.intp).reshape(-1, 2).T
        segment_ids = splitter.segment_stops.searchsorted(stops)
        if not self._is_additive:
            # Such a method requests all intervals of a segment in every round.
            interval_counts = splitter.get_cumulative_counts(stops)
            interval_counts -= splitter.get_cumulative_counts(starts)
            criterion = criterion.with_intervals(interval_counts, segment_ids)
        gains, positions = splitter.find_best_splits(criterion, starts, stops, segment_ids)
        priorities = np.rint(-gains / tolerances[segment_ids])
        return zip(
            priorities.tolist(),
            positions.tolist(),
            gains.tolist(),
            starts.tolist(),
            stops.tolist(),
            strict=True,
        )

    def _add_cuts(
        self,
        best_splits: dict[_Interval, _Split],
        cut_positions: list[int],
        segment_start: int,
        segment_stop: int,
        criterion_total: float,
        row_count: float,
        class_count: int,
    ) -> Iterator[list[_Interval]]:
        """Run the greedy loop of one segment, and append its cuts to `cut_positions`.

        Yields intervals whose splits the caller must add to `best_splits` before it resumes.
        """
        heap: list[_Split] = []
        edges = [segment_start, segment_stop]
        new_intervals = [(segment_start, segment_stop)]
        current_score = 0.0
        # The bin count after the next cut equals the number of edges before it.
        while (bin_count := len(edges)) <= (self.max_bins or math.inf):
            if new_intervals[0] not in best_splits:
                yield new_intervals + _predict_next_intervals(heap, best_splits)
            for interval in new_intervals:
                split = best_splits.pop(interval)
                priority, _, _, _, _ = split
                if priority < math.inf:
                    heappush(heap, split)
            if not heap:
                return

            _, position, gain, start, stop = heappop(heap)
            criterion_total += gain
            score = self._compute_score(criterion_total, bin_count)
            is_forced = bin_count <= self._get_min_bin_count(class_count)
            if not (is_forced or self._accepts_score(score, current_score, row_count, class_count)):
                return
            current_score = score
            edges.append(position)
            cut_positions.append(position)
            if self._is_additive:
                new_intervals = [(start, position), (position, stop)]
            else:
                heap.clear()
                new_intervals = list(pairwise(sorted(edges)))


def _advance_searches(
    searches: list[Iterator[list[_Interval]]],
) -> tuple[list[Iterator[list[_Interval]]], list[_Interval]]:
    """Resume each search. Return the unfinished ones, and the intervals they request, sorted."""
    unfinished_searches = []
    intervals = []
    for search in searches:
        requested_intervals = next(search, None)
        if requested_intervals is not None:
            unfinished_searches.append(search)
            intervals.extend(requested_intervals)
    intervals.sort()
    return unfinished_searches, intervals


def _predict_next_intervals(
    heap: list[_Split], best_splits: dict[_Interval, _Split]
) -> list[_Interval]:
    """Return the children of the splits near the top of the heap that are not yet searched.

    Each call of a splitter has a fixed overhead, so it pays to search these speculatively.
    """
    split_count = min(len(heap) // 4, math.isqrt(8 * len(heap)))
    intervals = []
    for _, position, _, start, stop in heap[:split_count]:
        if (start, position) not in best_splits:
            intervals.append((start, position))
            intervals.append((position, stop))
    return intervals
