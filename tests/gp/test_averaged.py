import numpy as np
import pytest

from nextbest import Minimize, Real, Study
from nextbest.acquisition import Thompson
from nextbest.gp import GP, RBF, Averaged, Fixed, Gaussian, InputWarped, Learnt, LogNormal, Matern, ZeroMean

X = np.linspace(0, 1, 6)[:, None]
Y = np.sin(5 * X[:, 0])


def with_lengthscale(lengthscale):
    return GP(ZeroMean(), RBF(lengthscales=lengthscale, scale=Fixed(1.0)), Gaussian(Fixed(0.2)))


def test_draws_follow_the_posterior_found_by_quadrature():
    logs = np.linspace(-5, 2, 200)
    evidence = [with_lengthscale(Fixed(size)).fit(X, Y).log_marginal_likelihood for size in np.exp(logs)]
    weights = np.exp(evidence - 0.5 * (logs - np.log(0.3)) ** 2)
    mean = np.average(logs, weights=weights)
    sd = np.average((logs - mean) ** 2, weights=weights) ** 0.5

    posterior = Averaged(with_lengthscale(Learnt(0.3, prior=LogNormal(0.3, 1.0))), samples=800).fit(X, Y)
    drawn = np.log([member.hyperparameters["kernel.lengthscales"] for member in posterior.members])
    assert drawn.mean() == pytest.approx(mean, abs=0.12)
    assert drawn.std() == pytest.approx(sd, rel=0.25)


def test_paths_have_the_mixture_s_moments():
    posterior, x = Averaged(samples=4).fit(X, Y), np.array([[0.1], [0.55], [1.3]])
    draws, expected = posterior.paths(2000, seed=0, features=128)(x), posterior.predict(x)
    assert (np.abs(draws.mean(axis=0) - expected.mean) < 0.15 * expected.std).all()
    assert draws.std(axis=0) == pytest.approx(expected.std, rel=0.15)


@pytest.mark.parametrize("acquisition", [None, Thompson()], ids=repr)
@pytest.mark.parametrize(
    "model", [Averaged(samples=4), GP(kernel=InputWarped(Matern()))], ids=["averaged", "warped"]
)
def test_a_study_finds_a_bowl_with_it(model, acquisition):
    study = Study({"x": Real(0, 10)}, Minimize("y"), model=model, acquisition=acquisition, seed=0)
    study.run(lambda p: (p["x"] - 3) ** 2, 12)
    assert study.recommend().params["x"] == pytest.approx(3, abs=0.15)
