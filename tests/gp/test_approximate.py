from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

from nextbest import Above, Categorical, InvalidInput, Maximize, Real, Study
from nextbest.gp import (
    GP,
    Bernoulli,
    Fixed,
    Gaussian,
    Likelihood,
    Matern,
    Poisson,
    StudentT,
    Tanimoto,
    ZeroMean,
)
from nextbest.gp.approximate import ApproximateFit
from nextbest.gp.evidence import Sweeps
from nextbest.gp.observations import Observations
from nextbest.testing import CheckFailed, check_gradient, check_kernel, check_likelihood, nudged

X = np.array([[0.1], [0.3], [0.45], [0.7], [0.9]])
KERNEL = Matern(lengthscales=Fixed(0.4), scale=Fixed(1.2))


@dataclass(frozen=True)
class Laplace(Likelihood):
    width: float = 0.4

    def log_prob(self, y, f):
        return -np.abs(y - f) / self.width - np.log(2 * self.width)


class Waiting:
    """Times to an event whose rate is exp(f), so that they fall as f rises."""

    def log_prob(self, y, f):
        return stats.expon.logpdf(y, scale=np.exp(-f))


# The likelihood, the readings, their censoring, SciPy's log probability, and the tolerance.
CASES = {
    "bernoulli": (
        Bernoulli(),
        [1, 1, 0, 0, 1],
        None,
        lambda y, f: stats.bernoulli.logpmf(y, stats.norm.cdf(f)),
        0.02,
    ),
    "poisson": (Poisson(), [0, 2, 3, 9, 4], None, lambda y, f: stats.poisson.logpmf(y, np.exp(f)), 0.03),
    "student": (
        StudentT(Fixed(0.3)),
        [0.1, 0.3, 3.5, 0.6, 0.4],
        None,
        lambda y, f: stats.t.logpdf(y, 4, f, 0.3),
        0.15,
    ),
    "own": (
        Laplace(Fixed(0.4)),
        [0.1, 0.3, 0.9, 0.6, -0.4],
        None,
        lambda y, f: stats.laplace.logpdf(y, f, 0.4),
        0.03,
    ),
    "censored": (
        Gaussian(Fixed(0.4)),
        [0.1, 0.5, 0.5, 0.2, -0.4],
        [0, 1, 1, 0, 0],
        lambda y, f: np.where(y == 0.5, stats.norm.logsf(y, f, 0.4), stats.norm.logpdf(y, f, 0.4)),
        0.02,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_posterior_and_the_evidence_agree_with_weighted_draws_from_the_prior(case):
    likelihood, y, censoring, log_prob, tolerance = CASES[case]
    posterior = GP(ZeroMean(), KERNEL, likelihood).fit(X, y, censoring=censoring)
    draws = stats.qmc.MultivariateNormalQMC(np.zeros(5), posterior.model.kernel(X, X), seed=0).random(2**17)
    weights = np.exp(log_prob(np.array(y), draws).sum(axis=1))
    mean = np.average(draws, axis=0, weights=weights)
    std = np.average((draws - mean) ** 2, axis=0, weights=weights) ** 0.5
    found = posterior.predict(X)
    np.testing.assert_allclose((found.mean - mean) / std, 0, atol=tolerance)
    np.testing.assert_allclose(found.std / std, 1, atol=tolerance)
    assert posterior.log_marginal_likelihood == pytest.approx(np.log(weights.mean()), abs=tolerance)


@pytest.mark.parametrize(
    ("likelihood", "y", "sides"),
    [
        (Bernoulli(), [1, 1, 0, 0, 1], [0] * 5),
        (Poisson(), [0, 2, 300, 9, 4], [0, 0, 0, 1, 0]),
        (Laplace(), [0.1, 0.3, 0.9, 0.6, -0.4], [0] * 5),
        (StudentT(), [0.1, 0.3, 0.5, 0.6, 0.4], [0] * 5),
        (Gaussian(), [0.1, 0.5, 0.5, 0.2, -0.4], [0, 1, 1, 0, -1]),
    ],
)
def test_the_gradient_of_the_evidence(likelihood, y, sides, monkeypatch):
    monkeypatch.setattr("nextbest.gp.approximate.SWEEPS", Sweeps(60, 60, 1e-8))
    data = ApproximateFit(GP(likelihood=likelihood), Observations.of(X, y, censoring=sides))
    model = nudged(GP(likelihood=likelihood), X, data.scales.centre + data.scales.spread * np.array([-1, 1]))
    check_gradient(lambda moved: data.loss(moved)[0], model, data.loss(model)[1], tolerance=3e-3, step=1e-4)


def test_heavy_tails_see_through_outliers():
    rng = np.random.default_rng(0)
    x, new = rng.random((50, 1)), np.linspace(0.05, 0.95, 50)[:, None]
    y = 1e3 + np.sin(6 * x[:, 0]) + 0.05 * rng.standard_normal(50)
    y[:4] += [4, -5, 6, 3]
    robust, plain = (
        np.std(GP(likelihood=each).fit(x, y).predict(new).mean - np.sin(6 * new[:, 0]))
        for each in (StudentT(), Gaussian())
    )
    assert robust < 0.05 < plain / 2


@pytest.mark.parametrize(
    ("likelihood", "draw", "mean"),
    [
        (Bernoulli(), lambda rng, mean: rng.random() < mean, lambda x: 0.1 + 0.8 * x),
        (Poisson(), lambda rng, mean: rng.poisson(mean), lambda x: 2 + 40 * x),
        (Waiting(), lambda rng, mean: rng.exponential(mean), lambda x: 5 + 40 * x),
    ],
)
def test_a_study_answers_in_the_units_of_the_readings(likelihood, draw, mean):
    rng = np.random.default_rng(0)
    study = Study({"x": Real(0, 1)}, Maximize("y"), model=GP(likelihood=likelihood), seed=0)
    for x in np.linspace(0, 1, 80):
        study.tell({"x": x}, draw(rng, mean(x)))
    estimate = study.predict([{"x": 0.3}, {"x": 0.8}])["y"]
    assert (np.abs(estimate.mean - mean(np.array([0.3, 0.8]))) < 3 * estimate.std).all()
    assert (estimate.std < 0.4 * estimate.mean).all()
    assert study.ask().params["x"] > 0.5
    if isinstance(likelihood, Poisson):
        np.testing.assert_allclose(estimate.interval(), stats.poisson.interval(0.9, estimate.mean), atol=2.5)


def test_the_expected_reading_is_the_mean_over_the_posterior():
    rates = GP(likelihood=Poisson()).fit(X, [0, 2, 3, 9, 4])
    f = rates.predict(X + 0.1)
    np.testing.assert_allclose(rates.expected(X + 0.1), np.exp(f.mean + f.variance / 2), rtol=1e-3)
    for y in [1, 1, 0, 0, 1], [0] * 5:
        chances = GP(ZeroMean(), KERNEL, Bernoulli()).fit(X, y)
        f = chances.predict(X)
        np.testing.assert_allclose(
            chances.expected(X), stats.norm.cdf(f.mean / np.hypot(1, f.std)), atol=1e-3
        )


@pytest.mark.parametrize("likelihood", [Gaussian(), StudentT()])
def test_limits_reach_a_model_of_ones_own(likelihood):
    study = Study({"x": Real(0, 1)}, Maximize("y"), model=GP(likelihood=likelihood))
    for x in np.linspace(0, 1, 21):
        y = np.sin(np.pi * x)
        study.tell({"x": x}, Above(0.8) if y > 0.8 else y)
    assert study.predict({"x": 0.5})["y"].mean == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize(("likelihood", "bad"), [(Bernoulli(), 2), (Poisson(), -1), (Poisson(), 0.5)])
def test_an_impossible_reading_is_named(likelihood, bad):
    with pytest.raises(InvalidInput, match=f"holds {bad} in row 3"):
        GP(likelihood=likelihood).fit(X, [0, 1, 1, bad, 0])


def test_the_checker_passes_sound_likelihoods_and_finds_a_missing_term():
    @dataclass(frozen=True)
    class Careless(Laplace):
        def log_prob(self, y, f):
            return -np.abs(y - f) / self.width

    for likelihood in Bernoulli(), Poisson(), StudentT(), Laplace():
        check_likelihood(likelihood)
    check_likelihood(Waiting(), [0.5, 2, 7])
    with pytest.raises(CheckFailed, match="normalising"):
        check_likelihood(Careless())


def test_tanimoto_is_the_share_of_common_bits():
    check_kernel(Tanimoto())
    bits = np.array([[1.0, 1, 0, 1], [0, 1, 1, 1], [0, 0, 0, 0]])
    np.testing.assert_allclose(Tanimoto(1.0)(bits, bits), [[1, 0.5, 0], [0.5, 1, 0], [0, 0, 1]], atol=1e-12)


@pytest.mark.parametrize("kernel", [Tanimoto(), Tanimoto().on("m") * Matern().on("t")])
def test_kernels_reach_descriptors_as_they_were_given(kernel):
    bits = np.array([[1.0, 0, 0, 1], [0, 1, 1, 1], [1, 1, 0, 0], [0, 0, 1, 0]])
    space = {"m": Categorical(list("abcd"), descriptors=bits), "t": Real(0, 2)}
    events = []
    study = Study(
        space,
        Maximize("y"),
        model=GP(kernel=kernel),
        initial=3,
        callbacks=lambda _, event: events.append(event),
    )
    for choice, t, y in [("a", 0.5, 1.0), ("b", 1.0, 2.0), ("d", 2.0, 0.0)]:
        study.tell({"m": choice, "t": t}, y)
    study.ask()
    np.testing.assert_allclose(events[-1].posterior.x, np.column_stack([bits[[0, 1, 3]], [0.5, 1, 2]]))
    if not isinstance(kernel, Tanimoto):
        fitted = events[-1].posterior.model.kernel
        assert (fitted.left.columns, fitted.right.columns) == ((0, 1, 2, 3), (4,))
