import numpy as np
import pytest

from nextbest.gp import GP, Gaussian, LinearMean
from nextbest.gp.latent import jittered_cholesky
from nextbest.support.errors import ModelError
from nextbest.testing import check_gradient, nudged
from tests.gp.oracles import KERNELS, data

X, Y = data()
NEW = data(4, seed=1)[0] + 0.01
PENDING = data(2, seed=2)[0]
NORMALS = np.random.default_rng(3).standard_normal((3, 2))


def conditioned(kernel):
    return nudged(GP(LinearMean(), kernel, Gaussian(0.2)), X, Y).conditioned(X, Y, np.full(12, np.nan))


@pytest.mark.parametrize("name", KERNELS)
def test_pullback_of_the_moments_in_several_worlds(name):
    _, latent = conditioned(KERNELS[name]).latent.fantasise(PENDING, NORMALS, 0.01)
    rng = np.random.default_rng(0)
    by_mean, by_variance = rng.standard_normal((3, 4)), rng.standard_normal(4)

    def score(x):
        mean, variance, _ = latent.moments(x)
        return np.sum(by_mean * mean) + by_variance @ variance

    check_gradient(score, NEW, latent.moments(NEW).pullback(by_mean, by_variance))


def test_each_imagined_world_is_the_posterior_given_its_values():
    posterior = conditioned(KERNELS["matern52"])
    values, latent = posterior.latent.fantasise(PENDING, NORMALS, 0.04)
    joint = posterior.predict(PENDING, noise=False, covariance=True)
    root = np.linalg.cholesky(joint.covariance + 0.04 * np.eye(2))
    np.testing.assert_allclose(values, joint.mean + NORMALS @ root.T)
    mean, variance, _ = latent.moments(NEW)
    known = np.r_[np.full(12, np.nan), 0.2, 0.2]
    for world, imagined in enumerate(values):
        refit = posterior.model.conditioned(np.vstack([X, PENDING]), np.r_[Y, imagined], known).predict(NEW)
        np.testing.assert_allclose(mean[world], refit.mean)
        np.testing.assert_allclose(variance, refit.variance)


def test_jitter_mends_a_singular_matrix_but_not_an_indefinite_one():
    factor = jittered_cholesky(lambda: np.ones((3, 3)), 0.0, 1.0)
    np.testing.assert_allclose(factor @ factor.T, 1.0, atol=1e-10)
    with pytest.raises(ModelError, match="valid covariance"):
        jittered_cholesky(lambda: 1 - np.eye(3), 0.0, 1.0)
