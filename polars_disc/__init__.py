"""Exact, fast discretization for Polars.

Importing this package, by convention as `disc`, registers the `disc` namespace on expressions,
DataFrames and LazyFrames. The entry points are:

- `ExprNamespace`: bin a column inside a query, as in `pl.col("age").disc.mdlp("ill")`.
- `fit`: fit a `Model` that can be inspected, edited, saved and applied to other frames.
- `augment`: fit and add the binned columns in one step.
- `scorecard`: fit a points-based `Scorecard` for a binary target.
- `compare`: cross-validate the benefit of binned features.
- `load`: read a saved model or scorecard.
"""

from importlib import import_module as _import_module

from polars_disc._expr.namespace import ExprNamespace, col
from polars_disc.comparison import compare
from polars_disc.errors import (
    ColumnError,
    DataError,
    DiscError,
    FileError,
    MissingExtraError,
    OptionError,
)
from polars_disc.functions import augment, fit, load
from polars_disc.methods import (
    CACC,
    CAIM,
    DMIAT,
    HDD,
    IDD,
    MDLP,
    URCAIM,
    Ameva,
    ChiMerge,
    EqualFrequency,
    EqualWidth,
    Fixed,
    FixedLevels,
    FrequentLevels,
    KMeans,
    MergeLevels,
    Method,
    ModifiedChi2,
    Optimal,
    Quantiles,
    Subgroups,
)
from polars_disc.model import Model
from polars_disc.scorecards.card import Scorecard, scorecard

# These modules register the namespaces, and `-X lazy_imports=all` would defer an import statement.
_import_module("polars_disc._expr.namespace")
_import_module("polars_disc._expr.frame_namespace")

__version__ = "0.2.0"

__all__ = [
    "CACC",
    "CAIM",
    "DMIAT",
    "HDD",
    "IDD",
    "MDLP",
    "URCAIM",
    "Ameva",
    "ChiMerge",
    "ColumnError",
    "DataError",
    "DiscError",
    "EqualFrequency",
    "EqualWidth",
    "ExprNamespace",
    "FileError",
    "Fixed",
    "FixedLevels",
    "FrequentLevels",
    "KMeans",
    "MergeLevels",
    "Method",
    "MissingExtraError",
    "Model",
    "ModifiedChi2",
    "Optimal",
    "OptionError",
    "Quantiles",
    "Scorecard",
    "Subgroups",
    "augment",
    "col",
    "compare",
    "fit",
    "load",
    "scorecard",
]
