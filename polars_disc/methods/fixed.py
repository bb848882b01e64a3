"""Cuts that the user specifies."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from polars_disc._columns.dtypes import PhysicalValue
from polars_disc._columns.spec import ColumnSpec
from polars_disc._utils.validation import as_list, check_argument
from polars_disc.errors import ColumnError
from polars_disc.methods.base import Method
from polars_disc.typing import Value


@dataclass(frozen=True)
class Fixed(Method):
    """Use the given cuts, whatever the data.

    A value equal to a cut belongs to the bin below it, unless `fit` is called with
    `closed="left"`. The method needs no target.

    Parameters
    ----------
    cuts
        Distinct numbers in any order, or dates, times or durations for a temporal column.
        Infinite cuts are dropped, because the first and last bins are always unbounded.

    Raises
    ------
    OptionError
        If `cuts` has duplicates.
    ColumnError
        During `fit`, if a cut does not suit the column's dtype, or if two cuts are equal in it.

    See Also
    --------
    FixedLevels : The counterpart for categorical columns.

    Examples
    --------
    >>> frame = pl.DataFrame({"age": [12, 18, 40, 70]})
    >>> disc.fit(frame, methods=disc.Fixed([64, 17])).cuts("age")
    [17, 64]
    """

    name = "fixed"
    learns_from = "range"
    uses_row_counts = False
    no_cut_reason = "no cuts were given"

    cuts: Sequence[Value]

    def check(self) -> None:
        """Validate `cuts`, and store the finite ones as a tuple."""
        cuts = tuple(cut for cut in as_list(self.cuts) if cut not in (-math.inf, math.inf))
        object.__setattr__(self, "cuts", cuts)
        are_distinct = len({repr(cut) for cut in cuts}) == len(cuts)
        check_argument(are_distinct, "cuts", cuts, "distinct")

    def get_fixed_bins(self, column: ColumnSpec) -> list[PhysicalValue]:
        """Return the cuts as ascending physical values of `column`, or raise `ColumnError`."""
        cuts_by_physical_value: dict[PhysicalValue, Value] = {}
        for cut in self.cuts:
            physical_cut = _to_physical_cut(cut, column)
            if physical_cut in cuts_by_physical_value:
                equal_cut = cuts_by_physical_value[physical_cut]
                problem = (
                    f"rounds to the same value as the cut {equal_cut!r}; "
                    "drop one, or cast the column to Float64"
                )
                raise _make_cut_error(cut, column, problem)
            cuts_by_physical_value[physical_cut] = cut
        return sorted(cuts_by_physical_value)


def _to_physical_cut(cut: Value, column: ColumnSpec) -> PhysicalValue:
    """Convert `cut` to the physical value that divides `column` in the same way."""
    converter = column.converter
    assert converter is not None
    exact_value = converter.to_physical_value(cut)
    if exact_value is None:
        problem = f"is not a finite {converter.kind}; give cuts of the column's own kind"
        raise _make_cut_error(cut, column, problem)

    is_left_closed = column.closed == "left"
    physical_cut: PhysicalValue
    if converter.float_type:
        physical_cut = float(exact_value)
    elif is_left_closed:
        physical_cut = math.ceil(exact_value)
    else:
        physical_cut = math.floor(exact_value)

    if not converter.filter_in_range([physical_cut]):
        problem = "is out of that range; drop it, or cast the column to a wider dtype"
        raise _make_cut_error(cut, column, problem)
    if is_left_closed and physical_cut == converter.limits[0]:
        problem = "has no value below it; drop it, as the first bin is open anyway"
        raise _make_cut_error(cut, column, problem)
    return physical_cut


def _make_cut_error(cut: Value, column: ColumnSpec, problem: str) -> ColumnError:
    assert column.converter is not None
    dtype = column.converter.dtype
    return ColumnError(f"cannot bin {column.name!r}: it is {dtype}, and the cut {cut!r} {problem}")
