"""Argument validation, with one format for the error messages."""

import math
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any, get_args

import numpy as np

from polars_disc.errors import OptionError, Parameter


def check_argument(is_valid: bool, name: str, value: object, expected: str) -> None:
    """Raise `OptionError` unless `is_valid`. `expected` completes "`name` must be ..."."""
    if not is_valid:
        raise OptionError(t"{Parameter(name):name} must be {expected}, not {value!r}")


def check_integer(
    name: str, value: object, minimum: int, maximum: float = math.inf, *, optional: bool = False
) -> None:
    """Require an integer from `minimum` to `maximum` inclusive, or None if `optional`."""
    if optional and value is None:
        return
    is_valid = isinstance(value, Integral) and is_number(value) and minimum <= int(value) <= maximum
    bounds = f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum:,}"
    suffix = " or None" if optional else ""
    check_argument(is_valid, name, value, f"an integer {bounds}{suffix}")


def check_number(
    name: str, value: object, minimum: float, maximum: float = math.inf, *, optional: bool = False
) -> None:
    """Require a finite number from `minimum` to `maximum` inclusive, or None if `optional`."""
    if optional and value is None:
        return
    is_valid = isinstance(value, Real) and is_number(value) and minimum <= float(value) <= maximum
    bounds = f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
    suffix = " or None" if optional else ""
    check_argument(is_valid, name, value, f"a number {bounds}{suffix}")


def check_bool(name: str, value: object) -> None:
    """Require True or False."""
    check_argument(isinstance(value, bool | np.bool_), name, value, "True or False")


def get_choices(alias: Any) -> tuple[Any, ...]:
    """Return the values of a `Literal` that is declared with a `type` statement."""
    return get_args(alias.__value__)


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    """Require one of `choices`."""
    check_argument(value in choices, name, value, "one of " + ", ".join(map(repr, choices)))


def is_number(value: object) -> bool:
    """Return whether `value` is a finite real number and not a Boolean."""
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def to_python_scalar(value: Any) -> Any:
    """Convert a NumPy scalar, whose arithmetic can overflow, to the Python scalar it prints as.

    Any other value is returned unchanged.

    >>> to_python_scalar(np.float32(0.1))
    0.1
    """
    if isinstance(value, np.floating):
        return float(np.format_float_scientific(value))
    return value.item() if isinstance(value, np.integer | np.bool_) else value


def as_list(argument: object) -> list[Any]:
    """Convert an argument that accepts one item or several to a list. None gives an empty list."""
    if isinstance(argument, Iterable) and not isinstance(argument, str):
        return list(argument)
    return [] if argument is None else [argument]
