"""Place cuts between values, for custom methods."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from polars_disc._counting.value_counts import ValueCounts
from polars_disc._search.midpoints import compute_midpoints
from polars_disc._utils.arrays import AnyArray


def cuts_above(counts: ValueCounts, values: Iterable[Any]) -> AnyArray:
    """Return the cut between each of `values` and the next larger value in the data.

    Call it in `Method.find_cuts` to place cuts as the built-in methods do. A cut is the midpoint of
    the two values. Integers round down, and floats have no rounding noise: the cut between 0.1 and
    0.2 is 0.15.

    Parameters
    ----------
    counts
        The argument of `find_cuts`.
    values
        The largest value below each cut, in any order. Take them from `counts.table()`, and leave
        out the maximum, which has no larger value.

    Returns
    -------
    numpy.ndarray
        The cuts in ascending order, in the dtype of the values in `counts`.

    See Also
    --------
    polars_disc.Method : The base class of custom methods.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> from polars_disc.methods.placing import cuts_above
    >>> @dataclass(frozen=True)
    ... class IsolateMinimum(disc.Method):
    ...     name = "isolate_minimum"
    ...     learns_from = "values"
    ...
    ...     def find_cuts(self, counts):
    ...         values, _ = counts.table()
    ...         return cuts_above(counts, values[:1])
    >>> frame = pl.DataFrame({"x": [0.4, 0.1, 0.2]})
    >>> disc.fit(frame, methods=IsolateMinimum()).cuts("x")
    [0.15]
    """
    sorted_values = np.sort(np.fromiter(values, counts.values.dtype))
    if not len(sorted_values):
        return sorted_values
    lower, upper = counts.find_adjacent_values(sorted_values)
    return compute_midpoints(lower, upper)
