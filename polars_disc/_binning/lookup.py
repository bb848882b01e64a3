"""The intermediate representation of output columns, which each back end in `_compile` applies."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_disc._binning.binning import Binning, IntervalBinning
from polars_disc._binning.encodings import encode_tail
from polars_disc._columns.dtypes import PhysicalValue
from polars_disc.typing import Missing, Side


@dataclass(frozen=True, eq=False)
class Lookup:
    """Maps a value to its bin in the segment of its row, and returns that bin's result."""

    column: str
    binning: Binning
    results: pl.Series
    """One result for each bin of `binning`."""


@dataclass(frozen=True, eq=False)
class ThresholdIndicator:
    """A Boolean lookup that needs one comparison: True on one side of each segment's cut.

    `binning` has at most one cut per segment. A segment without a cut is False in every bin.
    """

    column: str
    binning: IntervalBinning
    side: Side
    missing: Missing

    @property
    def results(self) -> pl.Series:
        """Results of the equivalent `Lookup`."""
        cut_indices = np.arange(len(self.binning.cuts.values))
        return encode_tail(self.binning, cut_indices, self.side, self.missing)


@dataclass(frozen=True, eq=False)
class RampFunction:
    """0 up to the cut of a high-side `indicator`, then rising linearly to 1 at `upper_knot`."""

    indicator: ThresholdIndicator
    upper_knot: PhysicalValue

    @property
    def column(self) -> str:
        """Name of the input column."""
        return self.indicator.column

    @property
    def lower_knot(self) -> PhysicalValue:
        """Value at which the ramp starts. If it is not below `upper_knot`, the ramp is a step."""
        lower_knot: PhysicalValue = self.indicator.binning.cuts.values.item()
        return lower_knot


type AnyLookup = Lookup | ThresholdIndicator | RampFunction


class Feature(NamedTuple):
    """An output column. Several lookups are the conditions of a rule, combined with AND."""

    name: str
    lookups: tuple[AnyLookup, ...]

    @property
    def input_names(self) -> list[str]:
        """Names of the columns that the lookups read."""
        return [lookup.column for lookup in self.lookups]
