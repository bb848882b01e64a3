"""Modified Chi2: χ² merging of all columns, for as long as the data stays consistent."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple, override

import numpy as np
lazy from numpy.typing import NDArray

from polars_disc._counting.value_counts import ValueCounts
from polars_disc._search.chi_square_merge import ChiSquareMerger
from polars_disc._search.midpoints import compute_midpoints
from polars_disc._stats.hypothesis_tests import compute_chi2_critical_value
from polars_disc._utils.arrays import AnyArray, IndexArray
from polars_disc._utils.parallel import check_cancelled
from polars_disc._utils.validation import check_integer
from polars_disc.methods.base import DEFAULT_MAX_BINS, Method

_INITIAL_ALPHA = 0.5
_ALPHA_DECAY = 0.9
_MIN_ALPHA = 1e-12


class JointColumn(NamedTuple):
    """One of several columns over the same labeled rows."""

    counts: ValueCounts | None
    """None if the column cannot be cut."""
    inverse_indices: IndexArray
    """Each row's index among the distinct values, or a negative code if missing or special."""


@dataclass(frozen=True, kw_only=True)
class ModifiedChi2(Method):
    """Merge intervals in all columns, for as long as together they still separate the classes.

    `fit` treats the selected columns jointly. Their order therefore matters, and a column that the
    others make redundant loses its cuts. An expression sees one column at a time.

    Parameters
    ----------
    max_bins
        Afterward, merge each column down to this many bins, even if that mixes classes. With None,
        a single column keeps a bin for every change of class.

    Raises
    ------
    OptionError
        If `max_bins` is not a positive integer or None.

    Notes
    -----
    A *cell* is a set of rows that share a bin in every column, and the *consistency* is the
    fraction of the rows in cells of a single class. The method [1]_ merges each column as
    `ChiMerge` does, except that a pair's degrees of freedom follow from the classes that it holds.
    The significance level starts at 0.5 and is multiplied by 0.9 after each round. A column is
    frozen before the first round in which its merges would lower the consistency.

    References
    ----------
    .. [1] Tay and Shen (2002), "A modified Chi2 algorithm for discretization".

    Examples
    --------
    >>> frame = pl.DataFrame(
    ...     {"noise": [0, 2, 4, 1, 3, 5], "x": [1, 2, 3, 4, 5, 6], "y": list("aaabbb")}
    ... )
    >>> model = disc.fit(frame, "y", methods=disc.ModifiedChi2())
    >>> model.cuts("x"), model.cuts("noise")
    ([3], [])
    """

    name = "modified_chi2"
    learns_from = "classes"
    has_joint_search = True
    no_cut_reason = "the classes are separated equally well without this column"

    max_bins: int | None = DEFAULT_MAX_BINS

    @override
    def check(self) -> None:
        check_integer("max_bins", self.max_bins, 1, optional=True)

    @override
    def find_cuts(self, counts: ValueCounts) -> AnyArray:
        # Consistency depends only on which pairs of value and class occur: each is one row here.
        _, inverse_indices, class_codes, _ = counts.interleave_classes()
        return self.find_joint_cuts([JointColumn(counts, inverse_indices)], class_codes)[0]

    def find_joint_cuts(
        self, columns: Sequence[JointColumn], class_codes: AnyArray
    ) -> list[AnyArray]:
        """Find the cuts of several columns together.

        Parameters
        ----------
        columns
            The columns, in the order in which they are merged.
        class_codes
            The class of each row.

        Returns
        -------
        list of ndarray
            The cuts of each column, in ascending order.
        """
        mergers = {}
        for column_index, column in enumerate(columns):
            if column.counts is not None:
                mergers[column_index] = ChiSquareMerger(
                    column.counts.to_effective_counts(), per_pair_degrees_of_freedom=True
                )
        edges_by_column = _merge_while_consistent(mergers, columns, class_codes)

        cuts: list[AnyArray] = []
        for column_index, column in enumerate(columns):
            if column.counts is None:
                cuts.append(np.empty(0))
                continue
            edges = self._enforce_max_bins(column.counts, edges_by_column[column_index])
            values = mergers[column_index].values
            cuts.append(compute_midpoints(values[edges - 1], values[edges]))
        return cuts

    def _enforce_max_bins(self, counts: ValueCounts, edges: IndexArray) -> IndexArray:
        """Merge the pairs with the smallest χ² until at most `max_bins` intervals remain."""
        if self.max_bins is None or len(edges) < self.max_bins:
            return edges
        merger = ChiSquareMerger(
            counts.to_effective_counts(), per_pair_degrees_of_freedom=False, edges=edges
        )
        merger.merge_intervals(lambda _: 0.0, self.max_bins)
        return merger.get_edges()


def _merge_while_consistent(
    mergers: dict[int, ChiSquareMerger], columns: Sequence[JointColumn], class_codes: AnyArray
) -> dict[int, IndexArray]:
    """Lower the significance level in rounds, and return each column's last consistent edges."""
    # A new merger has only joined values of a single class, which cannot lower the consistency.
    initial_edges = {index: merger.get_edges() for index, merger in mergers.items()}
    tracker = _ConsistencyTracker(columns, class_codes, initial_edges)
    active_indices = list(mergers)
    alpha = _INITIAL_ALPHA
    while active_indices and alpha >= _MIN_ALPHA:
        get_critical_value = cache(partial(compute_chi2_critical_value, alpha))
        new_edges = {}
        for index in active_indices:
            check_cancelled()
            if mergers[index].merge_intervals(get_critical_value):
                new_edges[index] = mergers[index].get_edges()

        # Merging never separates rows, so if the whole round keeps the consistency, so does each
        # of its columns. They are tested one at a time only if it does not.
        if new_edges and not tracker.update_if_consistent(new_edges):
            for index, edges in new_edges.items():
                if len(new_edges) == 1 or not tracker.update_if_consistent({index: edges}):
                    active_indices.remove(index)
        active_indices = [index for index in active_indices if mergers[index].interval_count > 1]
        alpha *= _ALPHA_DECAY
    return tracker.edges_by_column


class _ConsistencyTracker:
    """Tests whether new edges keep the number of rows in cells of a single class.

    Cells are identified by Zobrist hashing: each bin gets a random 64-bit number, and a row's hash
    is the sum over its bins. Changing one column thus updates the hashes in one pass over the rows.
    """

    def __init__(
        self,
        columns: Sequence[JointColumn],
        class_codes: AnyArray,
        edges_by_column: dict[int, IndexArray],
    ) -> None:
        self.edges_by_column = edges_by_column
        """The accepted edges of each column that can be cut."""
        self._columns = columns
        self._class_codes = class_codes
        self._rng = np.random.default_rng(0)
        self._column_hashes = [
            self._hash_column(index, edges_by_column.get(index)) for index in range(len(columns))
        ]
        self._row_hashes = np.add.reduce(self._column_hashes)
        self._consistent_row_count = self._count_consistent_rows(self._row_hashes)

    def update_if_consistent(self, edges_by_column: dict[int, IndexArray]) -> bool:
        """Accept the edges and return True, unless they lower the consistency."""
        check_cancelled()
        new_hashes = {}
        row_hashes = self._row_hashes.copy()
        for index, edges in edges_by_column.items():
            new_hashes[index] = self._hash_column(index, edges)
            row_hashes += new_hashes[index] - self._column_hashes[index]
        if self._count_consistent_rows(row_hashes) < self._consistent_row_count:
            return False

        self._row_hashes = row_hashes
        self.edges_by_column.update(edges_by_column)
        for index, hashes in new_hashes.items():
            self._column_hashes[index] = hashes
        return True

    def _hash_column(self, column_index: int, edges: IndexArray | None) -> NDArray[np.uint64]:
        """Draw a random number for each bin of a column, and return that of each row."""
        codes = self._columns[column_index].inverse_indices
        min_code = int(codes.min(initial=0))
        is_bin_start = np.zeros(codes.max(initial=0) + 1 - min_code, dtype=bool)
        # Each negative code has a separate bin, and code 0 starts the first regular bin.
        is_bin_start[: 1 - min_code] = True
        if edges is not None:
            is_bin_start[edges - min_code] = True
        bin_indices = is_bin_start.cumsum()
        bin_hashes = self._rng.integers(2**64, size=int(bin_indices[-1]) + 1, dtype=np.uint64)
        return bin_hashes.take(bin_indices).take(codes - min_code)

    def _count_consistent_rows(self, row_hashes: NDArray[np.uint64]) -> int:
        order = row_hashes.argsort()
        sorted_hashes = row_hashes[order]
        class_codes = self._class_codes[order]
        is_same_cell = sorted_hashes[1:] == sorted_hashes[:-1]
        cell_ids = np.append(0, (~is_same_cell).cumsum())
        is_mixed = np.zeros(cell_ids[-1] + 1, dtype=bool)
        is_mixed[cell_ids[1:][is_same_cell & (class_codes[1:] != class_codes[:-1])]] = True
        return int(np.count_nonzero(~is_mixed[cell_ids]))
