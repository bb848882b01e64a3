"""Sets of levels that the user specifies."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from polars_disc._columns.spec import ColumnSpec
from polars_disc._utils.validation import as_list, check_argument, to_python_scalar
from polars_disc.errors import ColumnError
from polars_disc.methods.base import Method
from polars_disc.typing import Level


@dataclass(frozen=True)
class FixedLevels(Method):
    """Use the given sets of levels as bins, whatever the data.

    One more bin, the last, holds all other levels. The method needs no target.

    Parameters
    ----------
    groups
        A list of levels, or a single level, for each bin. No level may occur twice.

    Raises
    ------
    OptionError
        If `groups` is a dict, has an empty group, or repeats a level.
    ColumnError
        During `fit`, if a level does not suit the column's dtype or is a special code.

    See Also
    --------
    Fixed : The counterpart for numeric and temporal columns.

    Examples
    --------
    >>> frame = pl.DataFrame({"job": ["cook", "pilot", "nurse", "judge"]})
    >>> model = disc.fit(frame, methods=disc.FixedLevels([["cook", "nurse"], "pilot"]))
    >>> model.transform(frame)["job_fixed_levels"].to_list()
    [0, 1, 0, 2]
    """

    name = "fixed_levels"
    learns_from = "values"
    uses_row_counts = False
    input_type = "levels"
    no_cut_reason = "no levels were given"

    groups: Sequence[Level | Sequence[Level]]

    def check(self) -> None:
        """Validate `groups`, and store them as a tuple of tuples."""
        expected = "a list; name the bins with labels afterwards"
        check_argument(not isinstance(self.groups, dict), "groups", self.groups, expected)

        groups = []
        for group in as_list(self.groups):
            groups.append(tuple(to_python_scalar(level) for level in as_list(group)))
        # Compared by `repr`, because 1 and True are equal but are different levels.
        levels = [repr(level) for level in chain.from_iterable(groups)]
        is_valid = all(groups) and len(set(levels)) == len(levels)
        check_argument(is_valid, "groups", self.groups, "lists of levels, with no level in two")
        object.__setattr__(self, "groups", tuple(groups))

    def get_fixed_bins(self, column: ColumnSpec) -> list[list[Level]]:
        """Return the levels of each bin, or raise `ColumnError` if `column` cannot use one."""
        groups = [as_list(group) for group in self.groups]
        for level in chain.from_iterable(groups):
            if not column.can_hold(level):
                problem = "cannot occur in it"
            elif level in column.special_codes:
                problem = "is a special code"
            else:
                continue
            raise ColumnError(
                f"cannot bin {column.name!r}: it is {column.dtype}, and the level {level!r} "
                f"{problem}; leave it out of the groups"
            )
        return groups
