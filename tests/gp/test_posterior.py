import pickle

import numpy as np
import pytest
from scipy.stats import norm

from nextbest.gp import GP, Fixed, Gaussian, Linear, LinearMean, Matern, NoSpectrum, Periodic
from nextbest.support.errors import InvalidInput
from nextbest.testing import DRAWS, check_draws, check_gradient, require_drawn_from
from tests.gp.oracles import WITH_SPECTRUM, WITHOUT_SPECTRUM, data

X, Y = data(8)
NEW = np.vstack([data(4, seed=1)[0], X[:1]])


@pytest.fixture(scope="module")
def posterior():
    return GP(likelihood=Gaussian(Fixed(0.3))).fit(X, Y)


@pytest.mark.parametrize("name", WITH_SPECTRUM)
def test_samples_and_paths_follow_the_posterior(name):
    posterior = GP(kernel=WITH_SPECTRUM[name], likelihood=Gaussian(Fixed(0.3))).fit(X, Y)
    assert posterior.paths(2)(NEW).shape == (2, 5)
    check_draws(posterior, NEW)


@pytest.mark.parametrize("name", WITHOUT_SPECTRUM)
def test_without_a_spectrum_paths_are_refused_and_samples_are_not(name):
    posterior = GP(kernel=WITHOUT_SPECTRUM[name]).fit(X, Y)
    with pytest.raises(NoSpectrum, match=r"posterior\.sample"):
        posterior.paths(2)
    check_draws(posterior, NEW)


def test_noisy_samples_add_the_noise(posterior):
    noisy, clean = (posterior.predict(NEW, noise=noise, covariance=True) for noise in (True, False))
    np.testing.assert_allclose(noisy.covariance - clean.covariance, 0.09 * np.eye(5), atol=1e-12)
    require_drawn_from(posterior.sample(NEW, DRAWS, seed=0, noise=True), noisy, "Noisy samples")


def test_a_path_is_one_function_however_it_is_asked(posterior):
    many = np.random.default_rng(0).random((200, 3))
    np.testing.assert_allclose(
        posterior.paths(3, seed=4)(many)[:, -2:], posterior.paths(3, seed=4)(many[-2:])
    )


def test_a_repeated_point_has_one_value_in_a_sample(posterior):
    draws = posterior.sample(NEW[[0, 0, 0]], 5, seed=0)
    # Rounding errors in the covariance reach the draws through a square root.
    np.testing.assert_allclose(draws[:, 0], draws[:, 2], atol=1e-4)


def test_predictions_do_not_depend_on_how_many_are_asked_for(posterior):
    many = np.random.default_rng(0).random((20_000, 3))
    np.testing.assert_allclose(posterior.predict(many).variance[-3:], posterior.predict(many[-3:]).variance)
    assert posterior.predict(many[:0]).mean.shape == (0,)


def test_interval(posterior):
    prediction = posterior.predict(NEW)
    np.testing.assert_allclose(prediction.interval(0.8), norm.interval(0.8, prediction.mean, prediction.std))


def test_it_shares_no_array_with_its_user():
    x, y = X.copy(), Y.copy()
    posterior = GP().fit(x, y)
    before = posterior.predict(NEW).mean
    x[:], y[:], posterior.hyperparameters["kernel.lengthscales"][:] = 0, 0, 9
    np.testing.assert_array_equal(posterior.predict(NEW).mean, before)


def test_it_survives_pickling(posterior):
    copy = pickle.loads(pickle.dumps(posterior))
    np.testing.assert_array_equal(copy.predict(NEW).mean, posterior.predict(NEW).mean)


def test_it_prints_as_a_table(posterior):
    title, *rows = repr(posterior).splitlines()
    assert title == "GP(ConstantMean, Matern, Gaussian) fitted to 8 points in 3 dimensions"
    assert ["likelihood.noise", "0.3"] in [row.split() for row in rows]
    assert repr(GP().fit(X, Y, noise=np.linspace(0.1, 0.2, 8))).endswith("noise is 0.1 to 0.2.")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda posterior: posterior.predict(NEW[:, :2]), r"shape \(n, 3\)"),
        (lambda posterior: posterior.predict(NEW[0]), r"x\[None\]"),
        (lambda posterior: posterior.predict(NEW).interval(90), "between 0 and 1"),
        (lambda posterior: posterior.sample(NEW, 0), "count must be"),
        (lambda posterior: posterior.paths(2, features=1.5), "features must be"),
        (lambda posterior: posterior.paths(2)(NEW * np.nan), "NaN"),
    ],
)
def test_mistakes_are_named(posterior, mistake, message):
    with pytest.raises(InvalidInput, match=message):
        mistake(posterior)


def test_a_sample_at_no_points_is_empty(posterior):
    assert posterior.sample(NEW[:0], 2, seed=0).shape == (2, 0)


def test_a_posterior_is_no_start(posterior):
    with pytest.raises(InvalidInput, match="start must be an array of numbers"):
        GP().fit(posterior.x, posterior.y, start=posterior)


def test_the_gradient_of_many_paths():
    rng = np.random.default_rng(0)
    x, new, weights = rng.random((12, 2)), rng.random((3, 2)), rng.standard_normal((40, 3))
    paths = (
        GP(LinearMean(), Matern().on(0) * Periodic() + Linear())
        .fit(x, x.sum(axis=1) ** 2)
        .paths(40, seed=0, features=16)
    )
    check_gradient(lambda moved: np.sum(weights * paths(moved)), new, paths.linearise(new)[1](weights))
