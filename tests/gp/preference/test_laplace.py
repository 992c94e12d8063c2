"""Inference against a slow, dense reference that shares no formula for a derivative."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize

from nextbest.gp import RBF, DomeMean, Fixed, LinearMean, Logit, PreferenceGP, Probit
from nextbest.gp.preference.comparisons import Comparisons
from nextbest.gp.preference.model import LaplaceEvidence
from nextbest.testing import check_gradient, differenced, nudged
from tests.gp.oracles import KERNELS, data

X, Y = data(8)
NEW = data(4, seed=1)[0]
NOISES = {Probit: stats.norm, Logit: stats.logistic}


def answers(count):
    """Noisy `pairs` and two `ties` that between them involve every item."""
    rng = np.random.default_rng(count)
    both = np.vstack(
        [np.arange(8).reshape(4, 2), [rng.choice(8, 2, replace=False) for _ in range(count - 4)]]
    )
    both = np.where((np.diff(Y[both]) < 0.5 * rng.standard_normal((count, 1))), both, both[:, ::-1])
    return both[:-2], both[-2:]


def dense(model, pairs, ties):
    """Laplace's method by the book, with K⁻¹ and a general optimiser: mean, covariance and evidence."""
    cdf, threshold, mistakes = (
        NOISES[type(model.likelihood)].cdf,
        *model.likelihood.hyperparameters().values(),
    )
    both = np.vstack([pairs, ties])
    incidence = np.eye(8)[both[:, 0]] - np.eye(8)[both[:, 1]]
    trend, prior = model.mean(X), model.kernel(X, X)
    inverse = np.linalg.inv(prior)

    def careful(z):
        won = np.arange(len(z)) < len(pairs)
        return np.where(won, cdf(z - threshold), cdf(z + threshold) - cdf(z - threshold))

    def loss(f):
        chances = mistakes + (1 - 3 * mistakes) * careful(incidence @ f)
        return 0.5 * (f - trend) @ inverse @ (f - trend) - np.log(chances).sum()

    mode = minimize(loss, trend, jac=lambda f: differenced(loss, f), tol=1e-8).x
    z, step = incidence @ mode, 1e-3
    bends = -np.log(careful(z + step) * careful(z - step) / careful(z) ** 2) / step**2
    trust = 1 - mistakes / (mistakes + (1 - 3 * mistakes) * careful(z))
    precision = inverse + incidence.T * (trust * bends) @ incidence
    evidence = -loss(mode) - 0.5 * np.linalg.slogdet(prior @ precision)[1]
    smoother = model.kernel(NEW, X) @ inverse
    covariance = model.kernel(NEW, NEW) - smoother @ (prior - np.linalg.inv(precision)) @ smoother.T
    return model.mean(NEW) + smoother @ (mode - trend), covariance, evidence


@pytest.mark.parametrize("count", [7, 25])
@pytest.mark.parametrize("mistakes", [0.0, 0.05])
@pytest.mark.parametrize("kind", NOISES)
def test_agrees_with_the_dense_reference(kind, mistakes, count):
    kernel = RBF(lengthscales=Fixed(0.4), scale=Fixed(1.5))
    model = PreferenceGP(DomeMean(Fixed(1.0)), kernel, kind(Fixed(0.4), Fixed(mistakes)))
    posterior = model.fit(X, *answers(count))
    mean, covariance, evidence = dense(posterior.model, *answers(count))
    prediction = posterior.predict(NEW, covariance=True)
    np.testing.assert_allclose(prediction.mean, mean, atol=1e-4)
    np.testing.assert_allclose(prediction.covariance, covariance, atol=1e-4)
    assert posterior.log_marginal_likelihood == pytest.approx(evidence, abs=1e-4)


def test_a_sharper_person_is_one_with_larger_utilities():
    def fitted(size):
        kernel = RBF(lengthscales=Fixed(0.4), scale=Fixed(1.5 * size))
        model = PreferenceGP(DomeMean(Fixed(size)), kernel, Logit(Fixed(0.4 * size), Fixed(0.0)))
        return model.fit(X, *answers(25))

    evidence = LaplaceEvidence(X, Comparisons.of(*answers(25), 8))
    np.testing.assert_allclose(evidence.agreement(fitted(1.0).model, 3.0), fitted(3.0).agreement(), atol=1e-4)


def assert_evidence_gradient(model, pairs, ties):
    evidence = LaplaceEvidence(X, Comparisons.of(pairs, ties, 8))
    model = nudged(model, X, 4 * Y)
    evidence.loss(model)  # later searches start at the mode, so their error is far below a difference
    gradient = evidence.loss(model)[1]
    check_gradient(lambda moved: evidence.loss(moved)[0], model, gradient)


@pytest.mark.parametrize("count", [7, 25])
@pytest.mark.parametrize("kind", NOISES)
@pytest.mark.parametrize("tied", [True, False])
def test_gradient_of_the_evidence(kind, count, tied):
    pairs, ties = answers(count)
    assert_evidence_gradient(PreferenceGP(LinearMean(), likelihood=kind()), pairs, ties if tied else None)


@pytest.mark.parametrize("name", KERNELS)
def test_gradient_of_the_evidence_for_any_kernel(name):
    assert_evidence_gradient(PreferenceGP(kernel=KERNELS[name]), *answers(7))


def test_the_smaller_coordinates_are_chosen():
    few, many = (PreferenceGP().fit(X, *answers(count)).latent.root for count in (7, 25))
    assert few.shape == (8, 7)
    assert many.shape == (8, 8)


@pytest.mark.parametrize("kind", NOISES)
def test_the_chances_of_the_three_answers_sum_to_one(kind):
    likelihood = kind(0.7, 0.04)
    for z in (-300.0, -2.0, 0.0, 0.5, 40.0):
        terms = [likelihood.expansion(np.array([gap]), wins) for gap, wins in [(z, 1), (-z, 1), (z, 0)]]
        assert sum(np.exp(term.value) for term in terms) == pytest.approx(1)
        assert all(np.isfinite(term.slope) and term.precision >= 0 for term in terms)
