"""The Newton solver and the logistic loss, against scikit-learn and the optimality conditions."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from polars_disc._stats.glm import LossDerivatives, compute_logistic_derivatives, minimize_newton

ROW_COUNT = 2000


@pytest.fixture
def problem():
    """The transposed design matrix, target and weights. The last true coefficient is negative."""
    rng = np.random.default_rng(0)
    design_matrix = np.vstack([np.ones(ROW_COUNT), rng.normal(size=(3, ROW_COUNT))])
    is_event = rng.logistic(size=ROW_COUNT) < np.array([-1, 1, 0.5, -0.8]) @ design_matrix
    return design_matrix, is_event, rng.random(ROW_COUNT)


def fit_logistic(design_matrix, is_event, weights, *, nonnegative):
    def compute_derivatives(parameters):
        return compute_logistic_derivatives(design_matrix.copy(), is_event, weights, parameters)

    return minimize_newton(compute_derivatives, np.zeros(4), nonnegative=nonnegative).parameters


def test_unconstrained_fit_matches_scikit_learn(problem):
    design_matrix, is_event, weights = problem
    reference_model = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-10)
    reference_model.fit(design_matrix[1:].T, is_event, weights)
    expected = np.append(reference_model.intercept_, reference_model.coef_)
    np.testing.assert_allclose(fit_logistic(*problem, nonnegative=False), expected, atol=1e-6)


def test_nonnegative_fit_satisfies_the_karush_kuhn_tucker_conditions(problem):
    design_matrix, is_event, weights = problem
    parameters = fit_logistic(*problem, nonnegative=True)
    gradient = design_matrix @ (weights * (expit(parameters @ design_matrix) - is_event))
    assert np.sign(parameters).tolist() == [-1, 1, 1, 0]
    np.testing.assert_allclose(gradient[:-1], 0, atol=1e-4)
    assert gradient[-1] > 0


def test_minimize_newton_converges_where_undamped_steps_diverge():
    # For sqrt(1 + x**2), a full Newton step moves from x to -x**3.
    def compute_derivatives(x):
        root = np.sqrt(1 + x**2)
        return LossDerivatives(root.sum(), x / root, np.diag(root**-3))

    result = minimize_newton(compute_derivatives, np.array([3.0, -2.0]))
    np.testing.assert_allclose(result.parameters, 0, atol=1e-6)
