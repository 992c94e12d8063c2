import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from nextbest import InvalidInput
from nextbest.gp import GP, RBF, Fixed, Gaussian, ZeroMean
from nextbest.integrations.sklearn import GPRegressor

X, NEW = np.split(np.random.default_rng(0).random((25, 2)), [20])
Y = np.sin(5 * X[:, 0]) + X[:, 1]


@pytest.mark.parametrize("doubt", ["return_std", "return_cov"])
def test_it_agrees_with_scikit_learns_own(doubt):
    ours = GPRegressor(GP(ZeroMean(), RBF(lengthscales=Fixed(0.4), scale=Fixed(1.0)), Gaussian(Fixed(0.1))))
    theirs = GaussianProcessRegressor(kernels.RBF(0.4), alpha=0.01, optimizer=None)
    answers = (each.fit(X, Y).predict(NEW, **{doubt: True}) for each in (ours, theirs))
    for actual, expected in zip(*answers, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-8)


def test_mistakes_are_named():
    with pytest.raises(InvalidInput, match="an instance such as GP"):
        GPRegressor(GP).fit(X, Y)
    with pytest.raises(InvalidInput, match="not for both"):
        GPRegressor().fit(X, Y).predict(NEW, return_std=True, return_cov=True)
