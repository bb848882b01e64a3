"""A linear model of the originals, and score tests of what other columns would add to it."""

import warnings

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import chdtrc
from scipy.stats import chi2
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from polars_disc._utils.arrays import MIN_DENOMINATOR, FloatArray

_VARIANCE_FLOOR = 1e-6
"""For columns that repeat the originals. Columns and outcomes have a scale of about 1."""


class Baseline:
    """Logistic or ridge regression with a penalty of 1, and its residuals.

    `outcomes` is one standardized column, or an indicator for each of several classes.
    """

    def __init__(self, standardized: FloatArray, outcomes: FloatArray, weights: FloatArray) -> None:
        self._design = np.column_stack((standardized, np.ones(len(weights))))
        is_continuous = outcomes.shape[1] == 1
        curvature = weights
        self.shares = outcomes
        """For classes, each row's fitted chance of each."""
        if not is_continuous:
            shares = self.shares = _class_shares(standardized, outcomes, weights)
            curvature = weights * (shares * (1 - shares)).sum(axis=1)
        self._weighted = self._design * curvature[:, None]
        information = self._weighted.T @ self._design
        self._factor = cho_factor(information + np.eye(len(information)))
        residuals = self._unexplained(outcomes) if is_continuous else outcomes - shares
        if outcomes.shape[1] == 2:
            residuals = residuals[:, 1:]
        self._freedom = max(outcomes.shape[1] - 1, 1)
        self._pulls = residuals * weights[:, None]
        # Squared residuals stand in for the model's variance, so the test survives a wrong model.
        self._spreads = self._pulls * residuals
        if is_continuous:
            # Least squares shrinks them by the share of the rows that its parameters use up.
            used = np.trace(cho_solve(self._factor, information)) / weights.sum()
            self._spreads /= max(1 - used, _VARIANCE_FLOOR)

    def test(self, columns: FloatArray, sizes: list[int]) -> tuple[FloatArray, FloatArray]:
        """The statistic and p-value for adding each consecutive group of columns."""
        groups = np.split(self._unexplained(columns), np.cumsum(sizes)[:-1], axis=1)
        statistics = np.array([self._statistic(group) for group in groups])
        return statistics, np.asarray(chi2.sf(statistics, np.multiply(sizes, self._freedom)))

    def promise_of_products(self, columns: FloatArray) -> FloatArray:
        """Approximate a statistic for the product of every two columns, without forming any."""
        values = columns.astype(np.float32)
        squares = values * values
        promise = np.zeros((values.shape[1],) * 2)
        for pull, spread in zip(self._pulls.T, self._spreads.T, strict=True):
            score = (values.T * pull.astype(np.float32)) @ values
            variance = (squares.T * spread.astype(np.float32)) @ squares
            promise += np.square(score, dtype=np.float64) / (variance + _VARIANCE_FLOOR)
        return promise

    def _unexplained(self, columns: FloatArray) -> FloatArray:
        coefficients = cho_solve(self._factor, self._weighted.T @ columns)
        rest: FloatArray = (columns.T - coefficients.T @ self._design.T).T
        return rest

    def _statistic(self, group: FloatArray) -> float:
        """Each class's statistic against the rest, summed and scaled to the degrees of freedom."""
        size = group.shape[1]
        scores = self._pulls.T @ group
        products = (group.T[:, None] * group.T).reshape(size * size, -1)
        variances = (products @ self._spreads).T.reshape(-1, size, size)
        steps = np.linalg.solve(variances + _VARIANCE_FLOOR * np.eye(size), scores[:, :, None])
        return float((scores * steps[:, :, 0]).sum() * self._freedom / len(scores))


def relation(columns: FloatArray, outcomes: FloatArray, weights: FloatArray) -> tuple[float, float]:
    """Pillai's statistic and p-value for any linear relation of some columns to the outcomes."""
    total = weights.sum()
    centered = columns - weights @ columns / total
    weighted = centered.T * weights
    scores = weighted @ outcomes
    steps = np.linalg.solve(weighted @ centered + _VARIANCE_FLOOR * np.eye(len(scores)), scores)
    statistic = float((scores * steps).sum(axis=0) @ (total / (weights @ outcomes**2)))
    return statistic, float(chdtrc(len(scores) * max(outcomes.shape[1] - 1, 1), statistic))


def standardize(values: FloatArray, weights: FloatArray) -> FloatArray:
    """Columns with mean 0 and variance 1, and 0 where a value is missing or infinite."""
    is_known = np.isfinite(values)
    known = np.where(is_known, values, 0.0)
    # Scaled first, because the squares of very large or small values are not floats.
    known /= np.maximum(np.abs(known).max(axis=0), MIN_DENOMINATOR)
    known -= weights @ known / np.maximum(weights @ is_known, MIN_DENOMINATOR)
    known *= is_known
    known /= np.maximum(np.sqrt(weights @ known**2 / weights.sum()), np.finfo(np.float64).eps)
    return known


def _class_shares(
    standardized: FloatArray, outcomes: FloatArray, weights: FloatArray
) -> FloatArray:
    if not standardized.size:
        return np.tile(weights @ outcomes / weights.sum(), (len(weights), 1))
    model = LogisticRegression(max_iter=300)
    with warnings.catch_warnings():
        # The test allows for a fit that is only near its optimum, and these are surely classes.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        model.fit(standardized, outcomes.argmax(axis=1), sample_weight=weights)
    shares: FloatArray = model.predict_proba(standardized)
    return shares
