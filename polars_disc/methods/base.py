"""The base class of all discretization methods."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal

import numpy as np

from polars_disc._columns.spec import ColumnSpec
from polars_disc._columns.target import Target
from polars_disc._counting.value_counts import ValueCounts
from polars_disc._search.result import SearchResult
from polars_disc._utils.arrays import AnyArray
from polars_disc._utils.parallel import check_cancelled
from polars_disc._utils.ragged import RaggedArray
from polars_disc._utils.validation import (
    check_argument,
    check_choice,
    get_choices,
    to_python_scalar,
)
from polars_disc.errors import OptionError, Parameter

type _TrainingInput = Literal["range", "values", "classes", "target"]

MAX_BINS = 100_000
"""The largest number of bins that an option may request."""
DEFAULT_MAX_BINS = 32
"""The default `max_bins` of methods that, as published, can give a bin for every few rows."""


@dataclass(frozen=True)
class Method:
    """Base class of the discretization methods.

    An instance holds only options. Fitting never changes it, and may call it from several threads.

    To write a method, subclass this as a frozen dataclass whose fields are the options. Set `name`
    and `learns_from`, implement `find_cuts`, and validate the options in `check`. The library
    handles missing values, special codes, weights, groups, dtypes, encodings, saving and SQL.
    Pass an instance to `fit`, `augment` or the expression `disc.cuts`.

    Attributes
    ----------
    name : str
        Identifies the method in tables and in the names of output columns.
    learns_from : {"range", "values", "classes", "target"}
        The data that the method needs: only the minimum and maximum; all values; the values and a
        class target; or the values and a target that may also be continuous.
    no_cut_reason : str
        Optional. The note in `Model.summary` for a column that gets no cut.

    See Also
    --------
    polars_disc.methods.placing.cuts_above : Convert values to the cuts just above them.

    Examples
    --------
    Cut wherever the majority class changes from one distinct value to the next:

    >>> from dataclasses import dataclass
    >>> import numpy as np
    >>> from polars_disc.methods.placing import cuts_above
    >>> @dataclass(frozen=True)
    ... class MajorityChange(disc.Method):
    ...     name = "majority_change"
    ...     learns_from = "classes"
    ...
    ...     max_cuts: int = 10
    ...
    ...     def check(self):
    ...         if self.max_cuts < 1:
    ...             raise disc.OptionError(f"max_cuts must be at least 1, not {self.max_cuts}")
    ...
    ...     def find_cuts(self, counts):
    ...         values, cumulative_counts = counts.table()
    ...         majority = np.diff(cumulative_counts).argmax(axis=0)
    ...         left_values = values[:-1][majority[:-1] != majority[1:]]
    ...         return cuts_above(counts, left_values[: self.max_cuts])
    >>> frame = pl.DataFrame({"x": [1.0, 2.0, 3.0, 4.0, None], "y": ["a", "a", "b", "a", "b"]})
    >>> disc.fit(frame, "y", methods=MajorityChange()).cuts("x")
    [2.5, 3.5]
    """

    name: ClassVar[str]
    learns_from: ClassVar[_TrainingInput]
    input_type: ClassVar[Literal["numbers", "levels", "multivariate"]] = "numbers"
    """One numeric column at a time, one categorical column, or several columns of both types."""
    has_joint_search: ClassVar[bool] = False
    """Whether each column's cuts depend on the other columns. Only `ModifiedChi2` supports it."""
    is_equal_width: ClassVar[bool] = False
    """Whether the cuts are evenly spaced, which rounding and `closed="left"` must preserve."""
    uses_row_counts: ClassVar[bool] = True
    """Whether the result depends on the number of rows, and not only on their proportions."""
    no_cut_reason: ClassVar[str] = "no cut improves the score"
    fewer_bins_reason: ClassVar[str] = "there are too few distinct values"
    """The note for a column that gets fewer bins than `requested_bin_count`."""

    def __post_init__(self) -> None:
        class_name = type(self).__name__
        name = getattr(self, "name", None)
        check_argument(isinstance(name, str), f"{class_name}.name", name, "a string")
        learns_from = getattr(self, "learns_from", None)
        check_choice(f"{class_name}.learns_from", learns_from, get_choices(_TrainingInput))
        # Store options as Python scalars, so that equal options print and serialize identically.
        for field in fields(self):
            value = to_python_scalar(getattr(self, field.name))
            if type(value) is int and isinstance(field.default, float):
                value = float(value)
            object.__setattr__(self, field.name, value)
        self.check()

    def check(self) -> None:
        """Validate the options. The constructor calls this.

        Raises
        ------
        OptionError
            If an option is invalid.
        """

    def check_target(self, target: Target) -> None:
        """Validate the target before a fit.

        Parameters
        ----------
        target
            The name and the class labels of the target. A continuous target has no labels.

        Raises
        ------
        OptionError
            If the method or one of its options cannot use this target.
        """
        if self.learns_from == "classes" and target.labels is None:
            raise OptionError(
                t"{self.name} needs classes, but the target {target.name!r} is continuous; use "
                t"optimal, or pass {Parameter('task', 'classification')} if its values are classes"
            )

    def find_cuts(self, counts: ValueCounts) -> AnyArray:
        """Find the cuts of one column, or of one group of its rows.

        Parameters
        ----------
        counts
            The training data. Its values are finite, and at least two are distinct. With a class
            target, at least two classes are present, and absent classes are left out.

            ``counts.table()`` returns the m distinct values in ascending order, and cumulative
            weights of shape (class_count, m + 1). Column j of those is each class's weight below
            value j, and the last column is its total. A method that does not use classes must sum
            the weights over the first axis. For a continuous target,
            ``counts.get_value_sums("target")`` returns the sum of weight × target at each value,
            with the target scaled to [0, 2).

            Temporal values are physical integers. Decimal and 128-bit values are shifted, and
            possibly quantized, to uint64, so derive cuts from `counts` and not from constants.

        Returns
        -------
        ndarray
            The cuts in any order, in the dtype of the values. A value that equals a cut belongs to
            the lower bin. Use `cuts_above` to place a cut midway between two values.
        """
        raise NotImplementedError(f"{type(self).__name__} must implement find_cuts")

    def find_batch_cuts(self, counts: ValueCounts) -> SearchResult:
        """Find the bins of a batch of segments, each of which is one column in one group.

        By default, this calls `find_cuts` for each segment. Built-in methods override it to search
        all segments with the same NumPy calls.

        Parameters
        ----------
        counts
            The segments. In each, the values are finite and at least two are distinct. For a
            supervised method, each has at least two classes with rows, or the sums of a
            continuous target.

        Returns
        -------
        SearchResult
            The cuts of every segment.
        """
        counts = counts.to_unit_mean_weight()
        cuts_by_segment = []
        for segment_id in range(counts.segment_count):
            check_cancelled()
            segment = counts.slice_segments(segment_id, segment_id + 1)
            is_class_present = segment.class_totals[:, 0] > 0
            segment = segment.filter_strata(np.ones(1, dtype=bool), is_class_present)
            cuts = self.find_cuts(segment)
            cuts_by_segment.append(self._normalize_cuts(cuts, counts.values.dtype))
        return SearchResult(RaggedArray.from_arrays(cuts_by_segment))

    def _normalize_cuts(self, cuts: object, dtype: np.dtype[Any]) -> AnyArray:
        """Validate the result of `find_cuts`, and return it sorted, unique and in `dtype`."""
        array = np.asarray(cuts)
        is_float = array.dtype.kind == "f"
        if cuts is None or (is_float and not np.isfinite(array).all()):
            raise OptionError(
                f"{type(self).__name__}.find_cuts must return an array of finite cuts, not {cuts!r}"
            )
        if is_float and dtype.kind in "iu":
            # A cast truncates toward zero, which would move -2 to the lower side of -2.5.
            array = np.floor(array)
        return np.unique(array.astype(dtype))

    def get_fixed_bins(self, column: ColumnSpec) -> Sequence[Any] | None:
        """Return the bins of a method that takes them from its options instead of the data.

        Parameters
        ----------
        column
            The name and dtype of the column.

        Returns
        -------
        sequence or None
            The cuts as physical values, or the levels of each bin. None if the method searches.
        """
        return None

    @property
    def criteria(self) -> list[str]:
        """The names of the criteria that select rules. Empty if the method outputs bins."""
        return []

    @property
    def is_supervised(self) -> bool:
        """Whether the method needs a target."""
        return self.learns_from in ("classes", "target")

    @property
    def requested_bin_count(self) -> int | None:
        """The number of bins that the options request, or None if they request none."""
        return getattr(self, "bins", None)
