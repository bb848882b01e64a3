"""The target column: infer whether it is continuous, and order its classes."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from polars_disc.errors import ColumnError, DataError, OptionError, Parameter
from polars_disc.typing import Label, Task

type TaskRule = Task | Literal["regression_unless_binary"]
"""`"regression_unless_binary"` treats a target as continuous unless all its values are 0 or 1."""

MAX_CLASSES = 1000
MAX_NUMERIC_CLASSES = 50
"""A numeric target with more unique values than this is treated as continuous."""


@dataclass(frozen=True)
class Target:
    """The name and the classes of a target column."""

    name: str
    labels: tuple[Label, ...] | None
    """The classes in ascending order, except that an event is last. None if continuous."""
    is_event_explicit: bool = field(default=False, compare=False)
    """Whether an option or the dtype names the event, rather than the order of the classes."""

    @staticmethod
    def infer(name: str, unique_values: Sequence[Label], task: TaskRule) -> Target:
        """Infer whether the target has classes or is continuous, from its sorted unique values.

        If there are more than `MAX_CLASSES` values, any `MAX_CLASSES + 1` of them suffice.
        """
        if is_continuous(unique_values, task):
            return Target(name, None)
        if any(isinstance(value, float) and math.isinf(value) for value in unique_values):
            raise make_infinite_target_error(name)
        if len(unique_values) > MAX_CLASSES:
            raise DataError(
                f"the target {name!r} has more than {MAX_CLASSES:,} classes, so it is "
                "probably an ID; choose another target, or merge its rare classes"
            )
        # Adding 0.0 turns -0.0 into 0.0.
        labels = tuple(
            value + 0.0 if isinstance(value, float) else value for value in unique_values
        )
        return Target(name, labels)

    def with_event(self, event: Label | None) -> Target:
        """Return the target with `event`, a label or its `format_label` text, as the last class."""
        if event is None:
            return self
        if self.labels is None or len(self.labels) > 2:
            raise OptionError(
                f"event needs a target with two classes, and {self.name!r} "
                f"{self.type_description}; leave event out, or make the target Boolean"
            )
        event_labels = [label for label in self.labels if event in (label, format_label(label))]
        if self.is_binary and not event_labels:
            first_label, last_label = self.labels
            raise OptionError(
                t"{Parameter('event', event)} is not a class of {self.name!r}; "
                t"choose {first_label!r} or {last_label!r}"
            )
        other_labels = [label for label in self.labels if label not in event_labels]
        if not event_labels and all(type(label) is type(event) for label in other_labels):
            # An event that no row has still becomes a class, so that the event rate is 0.
            event_labels = [event]
        return Target(self.name, (*other_labels, *event_labels), is_event_explicit=True)

    @property
    def type_description(self) -> str:
        """The text that follows the target's name in an error: `is continuous` or `has 3`."""
        return "is continuous" if self.labels is None else f"has {len(self.labels)}"

    @property
    def class_count(self) -> int:
        """The number of classes. A continuous target counts as one class."""
        return 1 if self.labels is None else len(self.labels)

    @property
    def is_numeric(self) -> bool:
        """Whether the values are numbers, so that `task="regression"` applies."""
        return not any(isinstance(label, str | bool) for label in self.labels or ())

    @property
    def is_binary(self) -> bool:
        """Whether there are exactly two classes. The last one is the event."""
        return self.labels is not None and len(self.labels) == 2


def is_continuous(unique_values: Collection[Label], task: TaskRule) -> bool:
    """Return whether a target that has these unique values is continuous under `task`."""
    if task == "regression_unless_binary":
        return any(value not in (0, 1) for value in unique_values)
    if task != "auto" or any(isinstance(value, str) for value in unique_values):
        return task == "regression"
    if len(unique_values) > MAX_NUMERIC_CLASSES:
        return True
    return any(isinstance(value, float) and not value.is_integer() for value in unique_values)


def get_default_event(dtype: pl.DataType) -> Label | None:
    """Return the last category of a two-class Enum, which is the event even if no row has it."""
    if isinstance(dtype, pl.Enum) and len(dtype.categories) == 2:
        return str(dtype.categories[-1])
    return None


def make_infinite_target_error(name: str) -> DataError:
    """Return the error for a target that has an infinite value."""
    return DataError(f"the target {name!r} has infinite values; drop them, or make them null")


def format_label(label: Label) -> str:
    """Format a class label for column names and messages."""
    if isinstance(label, bool):
        return str(label).lower()
    return str(label).removesuffix(".0") if isinstance(label, float) else str(label)


def get_label_dtype(name: str, dtype: pl.DataType, task: Task) -> pl.DataType:
    """Return the dtype in which the target is read, or raise `ColumnError`."""
    if dtype.is_decimal() or dtype == pl.Null:
        return pl.Float64()
    if dtype.is_numeric() or dtype == pl.Boolean:
        return dtype
    if dtype not in (pl.String, pl.Categorical, pl.Enum):
        raise ColumnError(
            f"cannot use {name!r} as the target: it is {dtype}; "
            "cast it to Boolean, String, Categorical, Enum or a number"
        )
    if task == "regression":
        raise ColumnError(
            t"the target {name!r} is {dtype}, so {Parameter('task', 'regression')} cannot apply; "
            t"cast it to a number, or leave {Parameter('task'):name} out"
        )
    return dtype if dtype == pl.Enum else pl.String()


def build_label_expr(target: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Cast `target` to `dtype`, which comes from `get_label_dtype`, and replace NaN with null."""
    return target.cast(dtype).fill_nan(None) if dtype.is_float() else target.cast(dtype)
