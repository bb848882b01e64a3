"""Ramps, which are cuts made gradual, and products of two columns' ramps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polars_disc._utils.arrays import AnyArray, FloatArray


@dataclass(frozen=True, eq=False)
class Ramps:
    """A column's ramps. Each rises from 0 at one bin's centre to 1 at the next one's."""

    source: int
    centers: FloatArray
    means: FloatArray
    """Of each ramp in training. A missing value gets them."""

    @staticmethod
    def of(source: int, centers: Sequence[float], values: AnyArray, weights: FloatArray) -> Ramps:
        """Build the ramps between these centers, with their means over these rows."""
        knots = np.unique(np.array(centers, dtype=np.float64))
        is_known = ~np.isnan(values)
        means = np.full(len(knots) - 1, 0.5)
        if is_known.any():
            heights = Ramps(source, knots, means).heights(values[is_known])
            means = weights[is_known] @ heights / weights[is_known].sum()
        return Ramps(source, knots, means)

    def __len__(self) -> int:
        return len(self.means)

    def heights(self, values: AnyArray) -> FloatArray:
        """Return a column for each ramp."""
        # Halved, because the distance between two floats may overflow.
        knots = self.centers[:, None] / 2
        heights: FloatArray = np.multiply(values, 0.5, dtype=np.float64).clip(knots[:-1], knots[1:])
        heights -= knots[:-1]
        heights /= np.maximum(np.diff(knots, axis=0), np.finfo(np.float64).smallest_subnormal)
        heights[:, np.isnan(values)] = self.means[:, None]
        return heights.T

    def position(self, values: AnyArray) -> FloatArray:
        """How high each value stands among the bins: from about -1 to 1, and 0 if missing."""
        position: FloatArray = (self.heights(values).sum(axis=1) - self.means.sum()) * (
            2 / len(self)
        )
        return position


@dataclass(frozen=True, eq=False)
class RampColumns:
    """The ramps of some columns, then for some pairs the product of their positions."""

    singles: tuple[Ramps, ...]
    pairs: tuple[tuple[Ramps, Ramps], ...] = ()

    def __len__(self) -> int:
        return sum(map(len, self.singles)) + len(self.pairs)

    @property
    def sources(self) -> list[tuple[int, ...]]:
        """The originals that each new column is made from."""
        singles = ((ramps.source,) for ramps in self.singles for _ in range(len(ramps)))
        return [*singles, *((one.source, other.source) for one, other in self.pairs)]

    def get_feature_names(self, originals: Sequence[str]) -> list[str]:
        """Return the new columns' names, given those of the originals."""
        return [
            *(
                f"{originals[r.source]}_ramp{place}"
                for r in self.singles
                for place in range(len(r))
            ),
            *(f"{originals[one.source]}_x_{originals[other.source]}" for one, other in self.pairs),
        ]

    def transform_into(self, originals: AnyArray, new: AnyArray) -> None:
        """Fill the matrix `new` from the same rows of the originals."""
        start = 0
        for ramps in self.singles:
            new[:, start : start + len(ramps)] = ramps.heights(originals[:, ramps.source])
            start += len(ramps)
        paired = {ramps for pair in self.pairs for ramps in pair}
        positions = {ramps: ramps.position(originals[:, ramps.source]) for ramps in paired}
        for place, (one, other) in enumerate(self.pairs, start):
            new[:, place] = positions[one] * positions[other]
