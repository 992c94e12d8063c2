import numpy as np
import pytest

from nextbest.gp import GP, RBF, Categorical, InputWarped, Linear, Matern, Periodic
from nextbest.support.errors import InvalidInput
from nextbest.testing import check_kernel
from tests.gp.oracles import KERNELS, data

X, Y = data()


@pytest.mark.parametrize("name", KERNELS)
def test_it_passes_the_checks(name):
    check_kernel(KERNELS[name], X)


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
