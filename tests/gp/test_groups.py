import numpy as np
import pytest

from nextbest.gp import GP, LinearMean, default_model
from nextbest.gp.groups import GroupMeans, blocks
from nextbest.gp.warps import IDENTITY, ProbitLink

SIZE, GROUPS = 7, 25


@pytest.fixture(params=[GP(LinearMean()), default_model(samples=1), default_model(samples=4)], ids=[*"abc"])
def latent(request):
    x = np.random.default_rng(0).random((20, 2))
    return request.param.fit(x, np.sin(4 * x[:, 0]) + x[:, 1], noise=0.1).latent


def inputs():
    return np.random.default_rng(1).random((GROUPS * SIZE, 2))


def dense(latent, x):
    covariance = latent.covariance(x, x).reshape(-1, GROUPS, SIZE, GROUPS, SIZE)
    return latent.means(x), np.einsum("kmimj->kmij", covariance)


def test_blocks_are_those_of_the_whole_covariance(latent):
    for found, expected in zip(blocks(latent, inputs(), SIZE)[:2], dense(latent, inputs()), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-7)


def test_a_groups_mean_has_the_moments_of_an_average(latent):
    (means, covariances), x = dense(latent, inputs()), inputs().reshape(GROUPS, -1)
    grouped, means = GroupMeans.of(latent, SIZE, IDENTITY), means.reshape(-1, GROUPS, SIZE).mean(axis=2)
    np.testing.assert_allclose(grouped.means(x), means, atol=1e-8)
    np.testing.assert_allclose(grouped.marginals(x), [means, covariances.mean(axis=(2, 3))], atol=1e-7)


def test_under_a_warp_it_is_near_the_mean_of_draws():
    x = np.random.default_rng(0).random((40, 2))
    posterior = GP().fit(x, 2 * np.sin(4 * x[:, 0]), noise=0.1)
    chances = ProbitLink().inverse(posterior.sample(inputs()[:SIZE], 20_000, seed=0))
    draws = ProbitLink().forward(chances.mean(axis=1))
    mean, variance, _ = GroupMeans.of(posterior.latent, SIZE, ProbitLink()).moments(
        inputs()[:SIZE].reshape(1, -1)
    )
    assert mean.item() == pytest.approx(draws.mean(), abs=0.002)
    assert variance.item() == pytest.approx(draws.var(), rel=0.05)


def test_its_gradient_is_that_of_finite_differences(latent):
    grouped, x = GroupMeans.of(latent, SIZE, ProbitLink()), inputs().reshape(GROUPS, -1)
    mean, variance, pullback = grouped.moments(x)

    def total(moved):
        mean, variance, _ = grouped.moments(moved)
        return mean.sum(axis=0) + 30 * np.atleast_2d(variance).sum(axis=0)

    slopes = [(total(x + step) - total(x - step)) / 2e-5 for step in 1e-5 * np.eye(2 * SIZE)]
    np.testing.assert_allclose(
        pullback(np.ones(mean.shape), np.full(variance.shape, 30.0)), np.transpose(slopes), atol=2e-4
    )
