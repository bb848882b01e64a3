"""Which columns to add: those that explain what a linear model of the originals misses."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import false_discovery_control

from polars_disc._utils.arrays import AnyArray, FloatArray, IndexArray
from polars_disc.sklearn._output import to_fortran_order
from polars_disc.sklearn.baseline import Baseline, relation, standardize
from polars_disc.sklearn.ramps import RampColumns, Ramps
from polars_disc.sklearn.rule_selection import Design, choose_rules
lazy from polars_disc.sklearn._input import TrainingData
lazy from polars_disc.sklearn._output import FeatureBlock

MOST_COLUMNS = 512
"""Testing costs the square of the columns, so a wider frame is screened first."""
MOST_CLASSES = 32
"""Beyond these, the rarest classes are tested as one."""
ROWS_PER_COEFFICIENT = 10
"""With fewer rows outside the commonest class, a model of every column would fit the noise.
Its residuals would then be too small, and noise would pass the tests."""
SURE = 1 / 20
"""With so few rows a false product costs much, so the best must pass at this share of `alpha`."""
MOST_BEFORE_RULES = 128
"""The originals in the model that rules are added to, which is fitted many times."""
RULE_ROWS = 30_000
SAMPLE_VALUES = 2_000_000
FEWEST_SAMPLE_ROWS = 5_000


@dataclass(frozen=True)
class Choice:
    """The options of `Augmenter` that bear on the choice."""

    alpha: float | None
    pairs: bool
    rules: bool
    replace: bool


def choose(
    training: TrainingData, centers: Mapping[int, Sequence[float]], choice: Choice
) -> list[FeatureBlock]:
    """Select the new columns, given the bin centers for each binned column, by its position."""
    rows = _sample(training, len(centers))
    values, weights = np.asfortranarray(training.values[rows]), training.weights[rows]
    every = [Ramps.of(at, knots, values[:, at], weights) for at, knots in centers.items()]
    # A column of one value has no ramp, but its gaps can make a rule.
    every = [r for r in every if len(r) or np.isnan(values[:, r.source]).any()]
    # The one ramp of a column with two values would only repeat it.
    singles = [ramps for ramps in every if len(ramps) > (0 if choice.replace else 1)]
    if training.y is None or choice.alpha is None:
        return [RampColumns(tuple(singles))]

    y = training.y[rows]
    is_labelled = ~np.isnan(y)
    values, weights = np.asfortranarray(values[is_labelled]), weights[is_labelled]
    if not every or len(np.unique(y[is_labelled])) < 2:
        return [RampColumns(tuple(singles) if choice.replace else ())]
    outcomes = _outcomes(y[is_labelled], weights, training.is_continuous)
    commonest = 0 if training.is_continuous else (weights @ outcomes).max()
    coefficients = len(every) * max(outcomes.shape[1] - 1, 1)
    is_scarce = weights.sum() - commonest < ROWS_PER_COEFFICIENT * coefficients
    tested, related = _screen(every, values, outcomes, weights, choice.alpha if is_scarce else None)
    modelled = _in_order(related)
    baseline = Baseline(_standardized(modelled, values, weights), outcomes, weights)

    if not choice.replace:
        bent = [ramps for ramps in modelled if len(ramps) > 1]
        singles = _curved(bent, len(singles), values, baseline, choice.alpha)
    levels = choice.alpha * (SURE if is_scarce else 1), choice.alpha
    pairs = _interacting(tested, len(every), values, baseline, levels) if choice.pairs else []
    ramp_columns = RampColumns(tuple(singles), tuple(pairs))
    if not choice.rules:
        return [ramp_columns]

    rows = _at_most(RULE_ROWS, np.arange(len(weights)))
    if len(rows) < len(weights):
        values, outcomes, weights = to_fortran_order(values[rows]), outcomes[rows], weights[rows]
    shares = baseline.shares[rows] if outcomes.shape[1] > 2 else None
    leading = _in_order(related[:MOST_BEFORE_RULES])
    so_far = RampColumns(tuple(ramps for ramps in leading if ramps in singles), tuple(pairs))
    design = _design(leading, so_far, values, weights, shares)
    sources = [ramps.source for ramps in tested]
    return [ramp_columns, choose_rules(values, sources, design, outcomes, weights, choice.alpha)]


def _screen(
    every: list[Ramps],
    values: AnyArray,
    outcomes: FloatArray,
    weights: FloatArray,
    alpha: float | None,
) -> tuple[list[Ramps], list[Ramps]]:
    """Return the columns to test, and those of the linear model from the strongest down."""
    relations = [relation(_with_gaps(ramps, values), outcomes, weights) for ramps in every]
    statistics, p_values = np.array(relations).T
    strongest = related = np.argsort(-statistics, kind="stable")[:MOST_COLUMNS]
    if alpha is not None:
        related = strongest[np.isin(strongest, _discoveries(p_values, len(every), alpha))]
    return _in_order([every[at] for at in strongest]), [every[at] for at in related]


def _in_order(columns: list[Ramps]) -> list[Ramps]:
    return sorted(columns, key=lambda ramps: ramps.source)


def _with_gaps(ramps: Ramps, values: AnyArray) -> FloatArray:
    """Return a column's ramps, and a flag of its missing values if it has any."""
    column = values[:, ramps.source]
    heights, is_missing = ramps.heights(column), np.isnan(column)
    return np.column_stack((heights, is_missing)) if is_missing.any() else heights


def _standardized(columns: list[Ramps], values: AnyArray, weights: FloatArray) -> FloatArray:
    return standardize(values[:, [ramps.source for ramps in columns]].astype(np.float64), weights)


def _design(
    originals: list[Ramps],
    new: RampColumns,
    values: AnyArray,
    weights: FloatArray,
    shares: FloatArray | None,
) -> Design:
    columns = np.empty((len(originals) + len(new), len(weights)), np.float32)
    columns[: len(originals)] = _standardized(originals, values, weights).T
    new.transform_into(values, columns[len(originals) :].T)
    return Design(
        columns,
        [*((ramps.source,) for ramps in originals), *new.sources],
        set().union(*new.sources),
        shares,
    )


def _curved(
    candidates: list[Ramps], family: int, values: AnyArray, baseline: Baseline, alpha: float
) -> list[Ramps]:
    if not candidates:
        return []
    heights = np.hstack([r.heights(values[:, r.source]) - r.means for r in candidates])
    _, p_values = baseline.test(heights, [len(ramps) for ramps in candidates])
    return [candidates[place] for place in _discoveries(p_values, family, alpha)]


def _interacting(
    candidates: list[Ramps],
    columns: int,
    values: AnyArray,
    baseline: Baseline,
    levels: tuple[float, float],
) -> list[tuple[Ramps, Ramps]]:
    """Return the most significant pairs: at most one for every two columns.

    Some pair must pass at the first of the `levels`, and then all that pass at the second count.
    """
    candidates = [ramps for ramps in candidates if len(ramps)]
    if len(candidates) < 2:
        return []
    positions = np.array([ramps.position(values[:, ramps.source]) for ramps in candidates]).T
    ones, others = np.triu_indices(len(candidates), 1)
    promise = baseline.promise_of_products(positions)[ones, others]
    shortlist = np.argsort(-promise, kind="stable")[: len(candidates)]
    products = positions[:, ones[shortlist]] * positions[:, others[shortlist]]
    statistics, p_values = baseline.test(products, [1] * len(shortlist))
    sure, found = (_discoveries(p_values, math.comb(columns, 2), level) for level in levels)
    if not len(sure):
        return []
    best = found[np.argsort(-statistics[found], kind="stable")[: columns // 2]]
    return [(candidates[ones[at]], candidates[others[at]]) for at in np.sort(shortlist[best])]


def _discoveries(p_values: FloatArray, family: int, alpha: float) -> IndexArray:
    """Benjamini and Hochberg's choice. Members of the family that were not tested count too."""
    adjusted = np.atleast_1d(false_discovery_control(p_values)) * family / len(p_values)
    return np.flatnonzero(adjusted <= alpha)


def _outcomes(y: FloatArray, weights: FloatArray, is_continuous: bool) -> FloatArray:
    if is_continuous:
        return standardize(y[:, None], weights)
    codes = np.unique(y, return_inverse=True)[1]
    ranks = np.argsort(np.argsort(-np.bincount(codes, weights), kind="stable"))
    pooled = np.minimum(ranks, MOST_CLASSES - 1)[codes]
    outcomes: FloatArray = np.eye(pooled.max() + 1)[pooled]
    return outcomes


def _sample(training: TrainingData, columns: int) -> IndexArray:
    """Rows with a weight. The bins come from all of them, but the tests need only so many."""
    rows = np.flatnonzero(training.weights)
    most = max(SAMPLE_VALUES // max(columns, 1), FEWEST_SAMPLE_ROWS)
    if len(rows) > most and training.y is not None:
        labelled = rows[~np.isnan(training.y[rows])]
        rows = labelled if len(labelled) else rows
    return _at_most(most, rows)


def _at_most(most: int, rows: IndexArray) -> IndexArray:
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
