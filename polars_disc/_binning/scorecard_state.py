"""The fitted state of a scorecard, from which all of its outputs are derived."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_disc._binning.features import iter_column_features
from polars_disc._binning.lookup import Lookup
from polars_disc._binning.state import FittedColumn, ModelState
from polars_disc._columns.target import Target
from polars_disc._utils.arrays import AnyArray, FloatArray, IndexArray
from polars_disc._utils.validation import check_argument, is_number
from polars_disc.typing import Encoding

# The class codes of a scorecard's rows, which index the columns of `ScoreHistogram.counts`.
NON_EVENT = 0
EVENT = 1
UNLABELED = 2
CLASS_CODE_COUNT = 3

_LEAKAGE_IV_THRESHOLD = 2.0
"""A normally distributed column with this information value has an AUC of 0.84 by itself."""

_MAX_POINTS = 100_000
"""Limit on `points` and `pdo`, which keeps every score within Int32."""


@dataclass(frozen=True)
class PointsScale:
    """The linear map from log-odds to scores.

    A score of `points` means odds of `odds` to 1 against the event, and the odds double with
    every `pdo` additional points.
    """

    points: float
    odds: float
    pdo: float

    def __post_init__(self) -> None:
        limit = f"{_MAX_POINTS:,}"
        is_valid = is_number(self.points) and abs(self.points) <= _MAX_POINTS
        check_argument(is_valid, "points", self.points, f"a number from -{limit} to {limit}")
        is_valid = is_number(self.odds) and self.odds > 0
        check_argument(is_valid, "odds", self.odds, "a number above 0")
        is_valid = is_number(self.pdo) and 1 <= self.pdo <= _MAX_POINTS
        check_argument(is_valid, "pdo", self.pdo, f"a number from 1 to {limit}")

    @property
    def factor(self) -> float:
        """The points per unit of log-odds."""
        return self.pdo / math.log(2)

    @property
    def offset(self) -> float:
        """The score at odds of 1 to 1."""
        return self.points - self.factor * math.log(self.odds)

    def build_probability_expr(self, score: pl.Expr) -> pl.Expr:
        """Return the probability of the event at `score`."""
        return 1 / (1 + ((score - self.offset) / self.factor).exp())


class CandidateFeature(NamedTuple):
    """An input column that the fit considered, whether or not it was selected."""

    column: str
    iv: float | None
    """The information value, or None if the column was not binned."""
    coefficient: float | None = None
    """None if the column was excluded before the regression."""
    exclusion_reason: str | None = None
    """None if the column is on the scorecard."""

    @property
    def may_leak(self) -> bool:
        """Whether the information value is high enough to suggest target leakage."""
        return self.iv is not None and self.iv > _LEAKAGE_IV_THRESHOLD


class ScoreHistogram(NamedTuple):
    """Weighted row counts by score and class. Scores are integers, so every metric is exact."""

    scores: IndexArray
    """The unique scores in ascending order, of shape (score_count,)."""
    counts: FloatArray
    """Of shape (score_count, CLASS_CODE_COUNT)."""

    @staticmethod
    def from_scores(
        scores: IndexArray, class_codes: IndexArray, weights: FloatArray
    ) -> ScoreHistogram:
        """Sum `weights` by score and class code. `scores` may be unsorted and have duplicates."""
        unique_scores, inverse_indices = np.unique(scores, return_inverse=True)
        flat_indices = inverse_indices * CLASS_CODE_COUNT + class_codes
        flat_counts = np.bincount(flat_indices, weights, len(unique_scores) * CLASS_CODE_COUNT)
        counts = flat_counts.reshape(-1, CLASS_CODE_COUNT)
        has_rows = counts.any(axis=1)
        return ScoreHistogram(
            unique_scores[has_rows].astype(np.int64), counts[has_rows].astype(np.float64)
        )


@dataclass(frozen=True, eq=False)
class ScorecardState:
    """A fitted scorecard."""

    bins: ModelState
    """The bins of the selected columns, in descending order of information value."""
    points: tuple[IndexArray, ...]
    """For each of `bins.columns`, the points of each bin, by its output index."""
    intercept: float
    scale: PointsScale
    candidates: tuple[CandidateFeature, ...]
    training_histogram: ScoreHistogram

    @property
    def target(self) -> Target:
        """The binary target, whose last class is the event."""
        assert self.bins.target is not None
        return self.bins.target

    @property
    def selected_candidates(self) -> list[CandidateFeature]:
        """The candidates that are on the scorecard, in the order of `bins.columns`."""
        return [candidate for candidate in self.candidates if candidate.exclusion_reason is None]

    @cached_property
    def lookups(self) -> list[Lookup]:
        """For each column, the lookup from a value to its points."""
        lookups = []
        for fitted_column, points in zip(self.bins.columns, self.points, strict=True):
            output_indices = get_encoded_values(fitted_column, self.bins, "index")
            results = pl.Series(points[output_indices], dtype=pl.Int32)
            lookups.append(Lookup(fitted_column.column, fitted_column.bins.binning, results))
        return lookups


def get_encoded_values(
    fitted_column: FittedColumn, state: ModelState, encode: Encoding
) -> AnyArray:
    """Return the value of a single-column encoding at each bin index of `fitted_column`."""
    [feature] = iter_column_features(fitted_column, state, encode)
    [lookup] = feature.lookups
    assert isinstance(lookup, Lookup)
    return lookup.results.to_numpy()
