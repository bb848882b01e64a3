"""Logistic regression on weights of evidence, with non-negative coefficients.

The result is the maximum-likelihood estimate wherever the data determine it. Separable or collinear
columns leave some directions of the coefficient vector undetermined, and a second fit then applies
a normal prior to those directions only. The prior mean of each coefficient is 1 / column_count,
which is correct both for a single column and for identical copies of one.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from scipy.linalg import block_diag

from polars_disc._binning.scorecard_state import EVENT, UNLABELED
from polars_disc._stats.glm import (
    LossDerivatives,
    NewtonResult,
    compute_logistic_derivatives,
    minimize_newton,
    sum_derivatives,
)
from polars_disc._utils.arrays import FloatArray
from polars_disc._utils.blas import limit_blas_threads
from polars_disc._utils.parallel import map_in_threads
from polars_disc.scorecards._binned_rows import BinnedRowBatch, subsample_by_class

_WARM_START_ROWS_PER_CLASS = 1 << 14
_MIN_ROWS_FOR_WARM_START = 4 * _WARM_START_ROWS_PER_CLASS

# An L2 penalty is the precision of a normal prior, which is 1 / variance.
_WEAK_L2_PENALTY = 1e-4
"""Keeps the optimum finite, and has no noticeable effect otherwise."""
_MIN_L2_PENALTY_PER_WEIGHT = 1e-10
"""A smaller penalty per unit of row weight would be lost in the rounding error of the Hessian."""
_STRONG_L2_PENALTY = 4.0
"""A prior standard deviation of 0.5, because most coefficients are between 0 and 1."""
_MIN_EIGENVALUE = 0.1
"""A direction with a smaller Hessian eigenvalue has a standard error of more than 3."""


def fit_nonnegative_logistic(
    batches: Sequence[BinnedRowBatch], woe_by_column: Mapping[int, FloatArray]
) -> tuple[float, FloatArray]:
    """Return the intercept, and a coefficient for each entry of `woe_by_column`.

    `woe_by_column` maps a column index of `batches` to the weight of evidence at each bin index.
    """
    column_count = len(woe_by_column)
    total_weight = sum(batch.total_weight for batch in batches)
    weak_l2_penalty = max(_WEAK_L2_PENALTY, _MIN_L2_PENALTY_PER_WEIGHT * total_weight)
    weak_penalty = weak_l2_penalty * np.eye(column_count)
    parameters = np.zeros(1 + column_count)

    # Batches already run in threads, and on a busy machine BLAS threads take 30 times as long.
    with limit_blas_threads():
        if sum(batch.row_count for batch in batches) > _MIN_ROWS_FOR_WARM_START:
            # After a fit on a sample, all rows need only two or three Newton steps.
            sample = subsample_by_class(batches, _WARM_START_ROWS_PER_CLASS)
            parameters, _ = _fit_penalized([sample], woe_by_column, weak_penalty, parameters)
        parameters, hessian = _fit_penalized(batches, woe_by_column, weak_penalty, parameters)

        # A coefficient at 0 is determined by its constraint, whatever its curvature.
        is_free = np.append(True, parameters[1:] > 0)
        if _find_weak_directions(hessian[np.ix_(is_free, is_free)]).size:
            directions = _find_weak_directions(hessian)
            penalty = weak_penalty + _STRONG_L2_PENALTY * directions @ directions.T
            parameters, _ = _fit_penalized(batches, woe_by_column, penalty, parameters)
    return float(parameters[0]), parameters[1:]


def _find_weak_directions(hessian: FloatArray) -> FloatArray:
    """Return the orthonormal directions of the coefficients that the data barely determine.

    The result has shape (coefficient_count, direction_count).
    """
    # The Schur complement is the Hessian of the coefficients with the intercept profiled out.
    intercept_term = np.outer(hessian[0, 1:], hessian[0, 1:]) / hessian[0, 0]
    eigenvalues, eigenvectors = np.linalg.eigh(hessian[1:, 1:] - intercept_term)
    return eigenvectors[:, eigenvalues < _MIN_EIGENVALUE]


def _fit_penalized(
    batches: Sequence[BinnedRowBatch],
    woe_by_column: Mapping[int, FloatArray],
    penalty_matrix: FloatArray,
    initial_parameters: FloatArray,
) -> NewtonResult:
    """Minimize the logistic loss plus a quadratic penalty on the coefficients."""
    row_count = sum(batch.row_count for batch in batches)

    def compute_derivatives(parameters: FloatArray) -> LossDerivatives:
        evaluate_batch = partial(_compute_batch_derivatives, woe_by_column, parameters)
        batch_terms = map_in_threads(evaluate_batch, batches, row_count=row_count)
        penalty_term = _compute_penalty_derivatives(penalty_matrix, parameters)
        return sum_derivatives([penalty_term, *batch_terms])

    return minimize_newton(compute_derivatives, initial_parameters, nonnegative=True)


def _compute_penalty_derivatives(
    penalty_matrix: FloatArray, parameters: FloatArray
) -> LossDerivatives:
    coefficients = parameters[1:]
    deviations = coefficients - 1 / len(coefficients)
    gradient = penalty_matrix @ deviations
    # The intercept is not penalized. Its Hessian entry only damps the step, and keeps the Hessian
    # positive definite when every probability rounds to 0 or 1.
    hessian = block_diag([_WEAK_L2_PENALTY], penalty_matrix)
    return LossDerivatives(float(deviations @ gradient) / 2, np.append(0, gradient), hessian)


def _compute_batch_derivatives(
    woe_by_column: Mapping[int, FloatArray], parameters: FloatArray, batch: BinnedRowBatch
) -> LossDerivatives:
    def compute_chunk_derivatives(chunk: BinnedRowBatch) -> LossDerivatives:
        design_matrix = chunk.build_design_matrix(woe_by_column)
        is_event = chunk.class_codes == EVENT
        is_labeled = chunk.class_codes != UNLABELED
        weights = is_labeled * (1.0 if chunk.weights is None else chunk.weights)
        return compute_logistic_derivatives(design_matrix, is_event, weights, parameters)

    return sum_derivatives(compute_chunk_derivatives(chunk) for chunk in batch.iter_chunks())
