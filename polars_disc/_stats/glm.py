"""A damped Newton solver for penalized generalized linear models, and the logistic loss.

A parameter vector has the intercept first, followed by the coefficients. This module imports SciPy,
so import it lazily from modules that `import polars_disc` loads.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from polars_disc._utils.arrays import BoolArray, FloatArray

_MAX_ITERATIONS = 100
_STEP_TOLERANCE = 1e-4
"""Convergence is quadratic, so the error after a step of this size is about its square."""
_NNLS_ITERATIONS_PER_PARAMETER = 30


class LossDerivatives(NamedTuple):
    """The value, gradient and Hessian of a loss at one parameter vector."""

    loss: float
    gradient: FloatArray
    """Of shape (parameter_count,)."""
    hessian: FloatArray
    """Of shape (parameter_count, parameter_count)."""


class NewtonResult(NamedTuple):
    """The result of `minimize_newton`."""

    parameters: FloatArray
    hessian: FloatArray
    """At the last iterate that was evaluated, which is within one step of `parameters`."""


def sum_derivatives(terms: Iterable[LossDerivatives]) -> LossDerivatives:
    """Return the derivatives of the sum of one or more losses, holding one term at a time."""
    iterator = iter(terms)
    total = next(iterator)
    for term in iterator:
        total = LossDerivatives(
            total.loss + term.loss, total.gradient + term.gradient, total.hessian + term.hessian
        )
    return total


def compute_logistic_derivatives(
    design_matrix: FloatArray, is_event: BoolArray, weights: FloatArray, parameters: FloatArray
) -> LossDerivatives:
    """Compute the weighted negative log-likelihood of a logistic regression, with derivatives.

    Parameters
    ----------
    design_matrix : ndarray of shape (parameter_count, row_count)
        The transposed design matrix, whose first row is all ones. It is overwritten.
    is_event : ndarray of shape (row_count,)
        The binary target.
    weights : ndarray of shape (row_count,)
        Non-negative row weights.
    parameters : ndarray of shape (parameter_count,)
        The point at which to evaluate the loss.
    """
    log_odds = parameters @ design_matrix
    # The odds of the less likely class are at most 1, so the exponential cannot overflow.
    min_odds = np.exp(-abs(log_odds))
    max_probabilities = 1 / (1 + min_odds)
    event_probabilities = 0.5 + np.copysign(max_probabilities - 0.5, log_odds)

    row_losses = np.maximum(log_odds, 0) - is_event * log_odds - np.log(max_probabilities)
    gradient = design_matrix @ (weights * (event_probabilities - is_event))
    # Scaling by sqrt(w * p * (1 - p)) makes the Hessian a symmetric product, which halves its cost.
    design_matrix *= np.sqrt(weights * min_odds) * max_probabilities
    return LossDerivatives(weights @ row_losses, gradient, design_matrix @ design_matrix.T)


def minimize_newton(
    compute_derivatives: Callable[[FloatArray], LossDerivatives],
    initial_parameters: FloatArray,
    *,
    nonnegative: bool = False,
) -> NewtonResult:
    """Minimize a convex loss by Newton's method, halving any step that would increase the loss.

    The search stops once no parameter changes by more than `_STEP_TOLERANCE`, or after
    `_MAX_ITERATIONS` steps.

    Parameters
    ----------
    compute_derivatives
        Evaluates the loss at a parameter vector. The Hessian must be positive definite.
    initial_parameters : ndarray of shape (parameter_count,)
        The starting point, which must satisfy the constraint if there is one.
    nonnegative
        Constrain every parameter except the intercept to be at least 0. Each step is then a
        non-negative least-squares problem, so a coefficient on the bound is exactly 0.
    """
    parameters = initial_parameters
    derivatives = compute_derivatives(parameters)
    for _ in range(_MAX_ITERATIONS):
        step = _minimize_quadratic_model(derivatives, parameters, nonnegative) - parameters
        while abs(step).max() > _STEP_TOLERANCE:
            trial_derivatives = compute_derivatives(parameters + step)
            if trial_derivatives.loss <= derivatives.loss:
                break
            step /= 2
        else:
            # The step is within the tolerance, so it is taken without another pass over the data.
            return NewtonResult(parameters + step, derivatives.hessian)
        parameters = parameters + step
        derivatives = trial_derivatives
    return NewtonResult(parameters, derivatives.hessian)


def _minimize_quadratic_model(
    derivatives: LossDerivatives, parameters: FloatArray, nonnegative: bool
) -> FloatArray:
    """Return the minimizer of the second-order Taylor expansion of the loss around `parameters`.

    With the Cholesky factorization `hessian = U.T @ U`, this is the `x` that minimizes
    `norm(U @ x - b)` for `b = U @ parameters - inv(U.T) @ gradient`.
    """
    upper = cholesky(derivatives.hessian)
    b = upper @ parameters - solve_triangular(upper, derivatives.gradient, trans="T")
    unconstrained: FloatArray = solve_triangular(upper, b)
    if not nonnegative or (unconstrained[1:] > 0).all():
        return unconstrained
    # Only the first equation has the intercept, which is free and can always satisfy it exactly.
    max_iterations = _NNLS_ITERATIONS_PER_PARAMETER * len(parameters)
    coefficients, _ = nnls(upper[1:, 1:], b[1:], maxiter=max_iterations)
    intercept = (b[0] - upper[0, 1:] @ coefficients) / upper[0, 0]
    return np.append(intercept, coefficients)
