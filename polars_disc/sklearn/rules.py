"""Rules as columns: products of conditions, each of which is sharp or fades across its cut."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from polars_disc._search.midpoints import compute_midpoints
from polars_disc._utils.arrays import AnyArray, FloatArray, digitize_values

FADE = 1 / 8
"""The share of a column's rows over which a gradual condition goes from 0 to 1."""


class Clause(NamedTuple):
    """A condition on the original at `source`. `cut` is a place among that column's cuts."""

    source: int
    relation: Literal["<=", ">", "is missing"]
    cut: int = 0
    is_gradual: bool = False


Rule = tuple[Clause, ...]


@dataclass(frozen=True, eq=False)
class Grid:
    """A column's candidate cuts: the training values beside each, and the share of rows below."""

    below: FloatArray
    above: FloatArray
    shares: FloatArray

    @cached_property
    def cuts(self) -> FloatArray:
        """Midway between their neighbours."""
        return compute_midpoints(self.below, self.above)

    def text(self, cut: int) -> str:
        """Format a cut in as few digits as leave every training row on its side."""
        for digits in range(1, 18):
            rounded = float(f"{self.cuts[cut]:.{digits}g}") + 0.0
            if self.below[cut] <= rounded < self.above[cut]:
                break
        return repr(rounded).removesuffix(".0")

    @cached_property
    def can_fade(self) -> list[bool]:
        """For each cut, whether its gradual condition differs from its sharp one."""
        is_narrow = np.diff(self.shares, prepend=0, append=1) < FADE
        return list((is_narrow[:-1] | is_narrow[1:]).tolist())

    def codes(self, values: AnyArray) -> AnyArray:
        """Each value's interval, and one past the last for a missing value."""
        codes = digitize_values(values.astype(np.float64, copy=False), self.cuts).astype(np.uint8)
        codes[np.isnan(values)] = len(self.cuts) + 1
        return codes

    def heights(self, clause: Clause) -> AnyArray:
        """Return the clause's value for each code."""
        heights = np.zeros(len(self.cuts) + 2, np.float32)
        if clause.relation == "is missing":
            heights[-1] = 1
            return heights
        edges = np.concatenate(([0], self.shares, [1]))
        above = np.arange(len(edges) - 1) > clause.cut
        if clause.is_gradual:
            distances = (edges[:-1] + edges[1:]) / 2 - self.shares[clause.cut]
            above = np.clip(0.5 + distances / FADE, 0, 1)
        heights[:-1] = above if clause.relation == ">" else 1 - above
        return heights


class RuleValues:
    """Rules' values on some rows. Rules share many clauses, and each is looked up once."""

    def __init__(self, grids: Mapping[int, Grid], codes: Mapping[int, AnyArray]) -> None:
        self._grids, self._codes = grids, codes
        self._clauses: dict[Clause, AnyArray] = {}

    def write(self, rules: Iterable[Rule], rows: AnyArray) -> AnyArray:
        """Fill and return a matrix with a row for each rule."""
        for rule, row in zip(rules, rows, strict=True):
            first, *others = map(self._of, rule)
            row[:] = first
            for other in others:
                row *= other
        return rows

    def _of(self, clause: Clause) -> AnyArray:
        if clause not in self._clauses:
            heights = self._grids[clause.source].heights(clause)
            self._clauses[clause] = heights.take(self._codes[clause.source])
        return self._clauses[clause]


@dataclass(frozen=True, eq=False)
class RuleColumns:
    """A column for each rule."""

    rules: Mapping[Rule, float]
    """With their heights."""
    grids: Mapping[int, Grid]

    def __len__(self) -> int:
        return len(self.rules)

    def get_feature_names(self, originals: Sequence[str]) -> list[str]:
        """Such as `age > 40 & income is missing`. A gradual condition has `~` before its cut."""

        def words(clause: Clause) -> str:
            start = f"{originals[clause.source]} {clause.relation}"
            if clause.relation == "is missing":
                return start
            cut = self.grids[clause.source].text(clause.cut)
            return f"{start} {'~' * clause.is_gradual}{cut}"

        return [" & ".join(map(words, rule)) for rule in self.rules]

    def transform_into(self, originals: AnyArray, new: AnyArray) -> None:
        """Fill the matrix `new` from the same rows of the originals."""
        codes = {source: grid.codes(originals[:, source]) for source, grid in self.grids.items()}
        RuleValues(self.grids, codes).write(self.rules, new.T)
        new *= np.array(list(self.rules.values()), new.dtype)
