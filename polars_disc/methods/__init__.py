"""The discretization methods, one class per module. See `Method` to write another."""

import re
from collections.abc import Mapping
from dataclasses import MISSING, fields

from polars_disc.errors import OptionError
from polars_disc.methods.ameva import Ameva
from polars_disc.methods.base import Method
from polars_disc.methods.cacc import CACC
from polars_disc.methods.caim import CAIM
from polars_disc.methods.chimerge import ChiMerge
from polars_disc.methods.dmiat import DMIAT
from polars_disc.methods.equal_frequency import EqualFrequency
from polars_disc.methods.equal_width import EqualWidth
from polars_disc.methods.fixed import Fixed
from polars_disc.methods.fixed_levels import FixedLevels
from polars_disc.methods.frequent_levels import FrequentLevels
from polars_disc.methods.hdd import HDD
from polars_disc.methods.idd import IDD
from polars_disc.methods.kmeans import KMeans
from polars_disc.methods.mdlp import MDLP
from polars_disc.methods.merge_levels import MergeLevels
from polars_disc.methods.modified_chi2 import ModifiedChi2
from polars_disc.methods.optimal import Optimal
from polars_disc.methods.quantiles import Quantiles
from polars_disc.methods.subgroups.method import Subgroups
from polars_disc.methods.ur_caim import URCAIM

__all__ = [
    "CACC",
    "CAIM",
    "DMIAT",
    "HDD",
    "IDD",
    "MDLP",
    "METHODS",
    "URCAIM",
    "Ameva",
    "ChiMerge",
    "EqualFrequency",
    "EqualWidth",
    "Fixed",
    "FixedLevels",
    "FrequentLevels",
    "KMeans",
    "MergeLevels",
    "Method",
    "ModifiedChi2",
    "Optimal",
    "Quantiles",
    "Subgroups",
    "as_method",
    "make_unknown_method_error",
]

_METHOD_CLASSES = (
    DMIAT,
    MDLP,
    Optimal,
    Subgroups,
    KMeans,
    EqualWidth,
    EqualFrequency,
    Quantiles,
    Fixed,
    MergeLevels,
    FrequentLevels,
    FixedLevels,
    CAIM,
    URCAIM,
    Ameva,
    CACC,
    HDD,
    IDD,
    ChiMerge,
    ModifiedChi2,
)

METHODS: Mapping[str, type[Method]] = frozendict(
    {method_class.name: method_class for method_class in _METHOD_CLASSES}
)
"""The built-in method classes by name."""

_METHOD_NAME_HINTS = frozendict(
    {
        "kmeans, which finds Jenks' natural breaks exactly": (
            "jenks",
            "fisherjenks",
            "natural",
            "ckmeans",
        ),
        "equal_frequency, or quantiles to choose the probabilities": ("qcut", "quantile"),
        "equal_width, or fixed to give the cuts": ("cut", "uniform"),
    }
)
"""Maps the method to suggest to the names that it has in other libraries."""


def as_method(method: str | Method) -> Method:
    """Convert the name of a method to an instance with the default options.

    Parameters
    ----------
    method
        A key of `METHODS`, or an instance, which is returned unchanged.

    Returns
    -------
    Method
        The instance.

    Raises
    ------
    OptionError
        If the name is unknown, or if the method has an option without a default.

    Examples
    --------
    >>> as_method("caim")
    CAIM(max_bins=None)
    """
    if isinstance(method, Method):
        return method
    if not isinstance(method, str) or method not in METHODS:
        hint = f"pass one such as KMeans(3), or a name: {', '.join(METHODS)}"
        raise make_unknown_method_error(method, hint)

    method_class = METHODS[method]
    for field in fields(method_class):
        if field.default is MISSING:
            raise OptionError(
                f"the method {method!r} has no defaults; "
                f"pass {method_class.__name__}([...]) with your {field.name}"
            )
    return method_class()


def make_unknown_method_error(method: object, hint: str) -> OptionError:
    """Build the error for a value that is not a method.

    Parameters
    ----------
    method
        The value received.
    hint
        The advice to give. If `method` is another library's name for a built-in method, the
        message suggests that method instead.

    Returns
    -------
    OptionError
        The error, for the caller to raise.
    """
    if isinstance(method, str):
        name_tokens = set(re.findall("[a-z]+", method.lower()))
        for suggestion, foreign_names in _METHOD_NAME_HINTS.items():
            if not name_tokens.isdisjoint(foreign_names):
                hint = f"use {suggestion}"
    elif isinstance(method, type) and issubclass(method, Method):
        hint = f"pass an instance, such as {method.__name__}()"
    return OptionError(f"{method!r} is not a method; {hint}")
