"""Small beliefs with fixed hyperparameters, and slow references to compare their scores with."""

import numpy as np

from nextbest.acquisition.belief import Belief, Quantity
from nextbest.acquisition.outcome import Outcome
from nextbest.gp import GP, Fixed, Gaussian, Matern, ZeroMean

TRIED = np.random.default_rng(3).random((7, 2))
NEW = np.random.default_rng(4).random((12, 2))
PENDING = np.array([[0.5, 0.9], [0.15, 0.4]])
NOTHING = np.empty((0, 2))


def posterior(index, noise=1e-5, x=TRIED):
    """The `index`-th of a family of unrelated functions."""
    y = np.sin(3 * x[:, 0] + 2.1 * index) * np.cos(2 * x[:, 1] - 1.3 * index)
    kernel = Matern(lengthscales=Fixed([0.3, 0.45]), scale=Fixed(0.9))
    return GP(ZeroMean(), kernel, Gaussian(Fixed(noise))).fit(x, y)


def belief(objectives=1, constraints=0, *, noise=1e-5, sampled=False):
    """Outcomes "0", "1", ...: objectives first, then constraints that hold above 0."""
    names = [str(index) for index in range(objectives + constraints)]
    outcomes = {name: Outcome(posterior(int(name), noise), noisy=noise > 1e-3) for name in names}
    quantities = tuple(
        Quantity((name,), lambda values, name=name: values[name]) if sampled else Quantity.straight(name)
        for name in names
    )
    return Belief(
        outcomes,
        quantities[:objectives],
        TRIED,
        lambda count, rng: rng.random((count, 2)),
        quantities[objectives:],
    )


def joint_draws(belief, points, count):
    """(count, m, outcomes) by NumPy's own multivariate normal."""
    rng, draws = np.random.default_rng(0), []
    for outcome in belief.outcomes.values():
        joint = outcome.posterior.predict(points, covariance=True)
        draws.append(rng.multivariate_normal(joint.mean, joint.covariance, count, check_valid="ignore"))
    return np.stack(draws, axis=-1)


def assert_gradient(score, points, columns=None):
    """The score has a gradient of its own, which central differences confirm."""
    values, gradient = score.linearise(points)
    np.testing.assert_allclose(values, score(points), rtol=1e-9, atol=1e-12)
    columns = range(points.shape[1]) if columns is None else columns
    steps = 1e-5 * np.eye(points.shape[1])[columns]
    slopes = np.transpose([(score(points + step) - score(points - step)) / 2e-5 for step in steps])
    assert np.abs(slopes).max() > 0
    np.testing.assert_allclose(gradient()[:, columns], slopes, rtol=2e-3, atol=1e-5 * np.abs(slopes).max())
