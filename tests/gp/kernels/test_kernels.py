import numpy as np
import pytest

from nextbest.errors import InvalidInput
from nextbest.gp import GP, RBF, Categorical, InputWarped, Linear, Matern, Periodic
from tests.gp.oracles import (
    KERNELS,
    assert_gradient,
    bound,
    data,
    differenced,
    differenced_by_hyperparameters,
)

X, Y = data()
OTHER = data(5, seed=1)[0]
WEIGHTS = np.random.default_rng(2).standard_normal((5, 12))


@pytest.fixture(params=KERNELS)
def kernel(request):
    return bound(KERNELS[request.param], X, Y)


def test_is_a_covariance_with_the_stated_diagonal(kernel):
    matrix = kernel(X, X)
    np.testing.assert_allclose(matrix, matrix.T, atol=1e-12)
    assert np.linalg.eigvalsh(matrix).min() > -1e-10
    np.testing.assert_allclose(kernel.diagonal(X), np.diag(matrix))
    assert not kernel.constant_variance or np.ptp(np.diag(matrix)) < 1e-12


def test_gradient_by_hyperparameters(kernel):
    expected = differenced_by_hyperparameters(lambda moved: np.sum(WEIGHTS * moved(OTHER, X)), kernel)
    assert_gradient(kernel.linearise(OTHER, X).by_hyperparameters(WEIGHTS), expected)


def test_gradient_by_inputs(kernel):
    between = OTHER + 0.01  # off the labels, where a categorical kernel jumps
    expected = differenced(lambda moved: np.sum(WEIGHTS * kernel(moved, X)), between)
    assert_gradient(kernel.linearise(between, X).by_inputs(WEIGHTS), expected)


def test_categorical_counts_the_labels_that_differ():
    kernel = Categorical(lengthscales=np.array([1.0, 2.0]), scale=3.0)
    covariance = kernel(np.array([[0.0, 0.0]]), np.array([[0.0, 0.0], [7.0, 0.0], [1.0, 5.0]]))
    np.testing.assert_allclose(covariance[0], 9 * np.exp([0, -1, -1.5]))


def test_groups_share_a_lengthscale():
    grouped = RBF(lengthscales=np.array([0.3, 2.0]), scale=1.0, groups=(0, 1, 1))
    np.testing.assert_allclose(grouped(X, X), RBF(lengthscales=np.array([0.3, 2.0, 2.0]), scale=1.0)(X, X))


def test_no_bend_leaves_the_kernel_alone():
    inner = Matern(lengthscales=0.5, scale=1.0)
    np.testing.assert_allclose(InputWarped(inner, 0.0, 0.5, 1.0)(X, X), inner(X, X))


def test_distances_keep_their_precision_far_from_the_origin():
    kernel = Matern(lengthscales=0.5, scale=1.0)
    np.testing.assert_allclose(kernel(X + 1e6, X + 1e6), kernel(X, X), atol=1e-8)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Matern(2.0), "0.5, 1.5 or 2.5"),
        (lambda: -1 * RBF(), "positive number"),
        (lambda: RBF() + "linear", "combines with a kernel"),
        (lambda: RBF(scale=1.0)(X, X), "no plain value for lengthscales"),
        (lambda: GP(kernel=RBF(lengthscales=[1, 2])).fit(X, Y), "one number or 3"),
        (lambda: GP(kernel=Periodic(period=[1, 2])).fit(X, Y), "one number or 3"),
        (lambda: GP(kernel=Linear().on(3)).fit(X, Y), "columns 0 to 2"),
        (lambda: GP(kernel=RBF(groups=(0, 1))).fit(X, Y), "groups has 2 entries"),
        (lambda: GP(kernel=RBF(groups=(0, 2, 2))).fit(X, Y), "without a gap"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(InvalidInput, match=message):
        mistake()
