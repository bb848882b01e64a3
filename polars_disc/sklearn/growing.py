"""A linear model of one outcome that takes on columns, and tests candidates for its next ones."""

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.special import expit

from polars_disc._utils.arrays import AnyArray, FloatArray

_SETTLED = 2.0
"""A fit is near enough once the statistic for a further step is under this."""
_MOST_STEPS = 12
_SURE = 20.0
"""Log-odds beyond this would make numbers too small for fast arithmetic."""
_ROUNDING = 1e-5
_LEAST_VARIANCE = 1e-6


class GrowingModel:
    """Logistic or ridge regression with a penalty of 1, fitted by Newton's method.

    Its matrices have a row for each of the model's columns, in single precision for speed.
    """

    def __init__(
        self, columns: AnyArray, outcome: FloatArray, weights: FloatArray, *, is_class: bool
    ) -> None:
        self._outcome, self._weights, self._is_class = outcome, weights, is_class
        # So large a constant is hardly penalized.
        self._design = np.vstack((np.full(len(outcome), 10, np.float32), columns))
        self._coefficients = np.zeros(len(self._design))
        self._predictor = np.zeros(len(outcome))
        self._factor: FloatArray
        self._loss = self._loss_at(self._predictor, self._coefficients)
        self._differentiate()
        for _ in range(_MOST_STEPS // 2):
            self._factorize()
            if self._descend(2) == 0:
                break

    @property
    def dispersion(self) -> float:
        """The variance of a continuous outcome about the fit, or 1 for a class."""
        if self._is_class:
            return 1.0
        variance = float(self.residuals @ (self.residuals / self._weights) / self._weights.sum())
        # The penalty alone leaves residuals of about this size, even where the fit could be exact.
        return max(variance, 1 / float(self._weights.sum()), _LEAST_VARIANCE)

    def importances(self) -> FloatArray:
        """Wald's statistic for each column."""
        inverse = self._whiten(np.eye(len(self._design)))
        variances = np.square(inverse).sum(axis=0) * self.dispersion
        return np.asarray(self._coefficients**2 / variances)[1:]

    def scores(self, candidates: AnyArray) -> Scores:
        """Compute what the candidates would add to the model."""
        scaled = candidates * self._roots
        explained = self._whiten(self._scaled @ scaled.T)
        information, penalties = _information(scaled)
        covariance = information - explained.T @ explained
        scores = candidates @ self.residuals.astype(np.float32)
        scores = scores - explained.T @ self._whiten(self._gradient)
        dispersions = np.ones(len(scores))
        if not self._is_class:
            # Rows that scatter more than the others need more evidence.
            slopes = solve_triangular(self._factor, explained, lower=True, trans="T")
            parts = np.square(scaled - slopes.T.astype(np.float32) @ self._scaled)
            own = parts @ np.square(self.residuals / self._weights, dtype=np.float32)
            dispersions = np.maximum(own / np.maximum(parts.sum(axis=1), 1), self.dispersion)
        return Scores(scores, covariance, penalties, dispersions, explained)

    def add(self, candidates: AnyArray, scores: Scores) -> None:
        """Take on the candidates that were chosen, and fit again."""
        chosen = scores.chosen
        self._design = np.vstack((self._design, candidates[chosen]))
        self._coefficients = np.append(self._coefficients, np.zeros(len(chosen)))
        # The scores hold the new rows of Cholesky's factor, which serves until the fit has moved.
        self._factor = np.pad(self._factor, (0, len(chosen)))
        self._factor[-len(chosen) :] = scores.factor_rows()
        self._differentiate()
        self._descend(4)
        self._factorize()
        self._descend(1)

    def _descend(self, most: int) -> int:
        """Take steps with the last curvature until the fit settles, and return their number."""
        for steps in range(most):
            step = cho_solve((self._factor, True), self._gradient, check_finite=False)
            if step @ self._gradient < _SETTLED and self._is_class:
                return steps
            change = step.astype(np.float32) @ self._design
            for length in 0.5 ** np.arange(_MOST_STEPS):
                moved = self._predictor + length * change, self._coefficients + length * step
                if (loss := self._loss_at(*moved)) <= self._loss:
                    break
            (self._predictor, self._coefficients), self._loss = moved, loss
            self._differentiate()
            if not self._is_class:
                return 0
        return most

    def _loss_at(self, predictor: FloatArray, coefficients: FloatArray) -> float:
        if self._is_class:
            losses = np.log1p(np.exp(-np.abs(predictor))) + np.maximum(predictor, 0)
            losses -= self._outcome * predictor
        else:
            losses = np.square(self._outcome - predictor) / 2
        return float(self._weights @ losses + coefficients @ coefficients / 2)

    def _differentiate(self) -> None:
        fitted = expit(self._predictor.clip(-_SURE, _SURE)) if self._is_class else self._predictor
        self.residuals: FloatArray = self._weights * (self._outcome - fitted)
        self.curvatures = self._weights * fitted * (1 - fitted) if self._is_class else self._weights
        self._gradient = self._design @ self.residuals.astype(np.float32) - self._coefficients

    def _factorize(self) -> None:
        self._roots = np.sqrt(self.curvatures, dtype=np.float32)
        self._scaled = self._design * self._roots
        information, _ = _information(self._scaled)
        self._factor = np.asarray(cholesky(information, lower=True, check_finite=False))

    def _whiten(self, amounts: AnyArray) -> FloatArray:
        return np.asarray(solve_triangular(self._factor, amounts, lower=True, check_finite=False))


def _information(scaled: AnyArray) -> tuple[FloatArray, FloatArray]:
    """Return the columns' products with their penalties added, and those penalties."""
    information = (scaled @ scaled.T).astype(np.float64)
    # The part that grows with the rows' weight outweighs rounding, however large that is.
    penalties = 1 + _ROUNDING * information.diagonal()
    return information + np.diag(penalties), penalties


class Scores:
    """Score statistics of candidates, given a model and the candidates chosen so far."""

    def __init__(
        self,
        scores: FloatArray,
        covariance: FloatArray,
        penalties: FloatArray,
        dispersions: FloatArray,
        explained: FloatArray,
    ) -> None:
        self._scores, self._covariance, self._penalties = scores, covariance, penalties
        self._dispersions, self._explained = dispersions, explained
        self._variances = np.maximum(covariance.diagonal(), penalties)
        self._steps = np.zeros_like(covariance)
        self.chosen: list[int] = []

    def statistics(self) -> FloatArray:
        """For each candidate, χ² with one degree of freedom; 0 once it is chosen."""
        statistics: FloatArray = self._scores**2 / (self._variances * self._dispersions)
        statistics[self.chosen] = 0
        return statistics

    def information(self, place: int) -> float:
        """Return the information on a candidate's coefficient, in units of the penalty."""
        return float(self._variances[place] - self._penalties[place])

    def choose(self, place: int) -> None:
        """Take out of the other candidates what this one explains."""
        root = self._variances[place] ** 0.5
        step = (self._covariance[place] - self._steps[:, place] @ self._steps) / root
        step[place], step[self.chosen] = root, 0
        self._scores = self._scores - step * (self._scores[place] / root)
        self._variances = np.maximum(self._variances - step**2, self._penalties)
        self._steps[len(self.chosen)] = step
        self.chosen.append(place)

    def factor_rows(self) -> FloatArray:
        """Return the chosen candidates' rows of Cholesky's factor of the information."""
        own = np.tril(self._steps[: len(self.chosen), self.chosen].T)
        return np.hstack((self._explained[:, self.chosen].T, own))
