"""The evidence of several sets of hyperparameters, against finite differences and the dense formula."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import stats

from nextbest.gp import (
    Gaussian,
    Likelihood,
    LinearMean,
    Matern,
    MultiSource,
    ResponseSurface,
    Robust,
    default_model,
)
from nextbest.gp.evidence import Sweeps
from nextbest.gp.observations import Observations
from nextbest.gp.parts import Scales
from nextbest.gp.sampling import Sampler
from nextbest.testing import check_kernel, nudged


@dataclass(frozen=True)
class Logistic(Likelihood):
    width: float = 0.3

    def log_prob(self, y, f):
        return stats.logistic.logpdf(y, f, self.width)


RNG = np.random.default_rng(1)
X = RNG.random((9, 3))
Y = np.exp(np.sin(4 * X[:, 0]) + X[:, 1] + 0.3 * X[:, 2])
SOURCED = np.column_stack([X, np.arange(9) % 3 / 2, np.arange(9) % 2, np.arange(9) // 3])
TOLD = {"noise": np.append(RNG.uniform(0.05, 0.5, 6), [np.nan] * 3)}
LIMITS = {"censoring": [1, -1, -1] + [0] * 6}
SLOPES = {"gradients": np.where(X > 0.7, 2 * X - 1, np.nan)}
CASES = {
    "plain": ({}, X, {}),
    "told": ({}, X, TOLD),
    "told, Gaussian": ({"likelihood": Gaussian(extra=True)}, X, TOLD),
    "limits": ({}, X, LIMITS),
    "derivatives and limits": ({"kernel": Matern()}, X, SLOPES | LIMITS),
    "categories": ({"kernel": ResponseSurface(groups=(0, 1, 1), numeric=(True, False, False))}, X, {}),
    "own parts": ({"mean": LinearMean(), "kernel": Matern(), "likelihood": Logistic()}, X, {}),
    "sources": (
        {"kernel": MultiSource(ResponseSurface(), 2, 1), "likelihood": Robust(sources=2, labels=1)},
        SOURCED,
        TOLD,
    ),
    "sources of another kernel": ({"kernel": MultiSource(Matern(), 2, 1)}, SOURCED, {}),
}


def sampler_of(case):
    parts, x, keywords = CASES[case]
    evidence, layout = default_model(**parts)._evidence(Observations.of(x, Y, **keywords), None)
    z = 0.5 * np.random.default_rng(2).standard_normal((2, len(layout.free)))
    z[:, -1] = 0.7, -1.2  # Both warps are then beyond the dead zone.
    return Sampler(replace(evidence, sweeps=Sweeps(300, 300, 1e-9)), layout, z, 1.0), z


@pytest.mark.parametrize("case", CASES)
def test_the_gradient_against_finite_differences(case):
    sampler, z = sampler_of(case)
    steps = 1e-3 * np.eye(z.shape[1])
    slopes = [
        (sampler.at(z + step).log_posterior - sampler.at(z - step).log_posterior) / 2e-3 for step in steps
    ]
    np.testing.assert_allclose(sampler.at(z).gradient, np.transpose(slopes), atol=3e-3, rtol=3e-3)


@pytest.mark.parametrize("case", ["plain", "sources", "sources of another kernel"])
def test_the_rows_of_the_kernels_derivatives_against_finite_differences(case):
    sampler, z = sampler_of(case)
    kernel, x = sampler.evidence.model.kernel, sampler.evidence.data.x
    values, weights = sampler.evidence.split(sampler.at(z).values)[1], RNG.normal(size=(2, 1, 9))
    gram, steps = kernel.grams(x), 1e-6 * np.eye(values.shape[1])
    slopes = [
        np.vecdot(weights, gram(values + step).value - gram(values - step).value) / 2e-6 for step in steps
    ]
    np.testing.assert_allclose(gram(values).by_rows(weights), np.stack(slopes, axis=2), atol=1e-4, rtol=1e-4)


def test_the_evidence_is_the_normal_density_with_the_jacobian():
    sampler, z = sampler_of("plain")
    found, evidence = sampler.at(z), sampler.evidence
    model, warp = (
        sampler.layout.with_values(found.values[0]).model,
        evidence.warping.warp(found.values[:1, -1:]),
    )
    inside = np.clip(Y, Y.min() + 1e-6, Y.max() - 1e-6)[None]
    slopes = (warp.forward(inside + 1e-7) - warp.forward(inside - 1e-7))[0]
    stretch = slopes / stats.gmean(slopes)
    assert np.ptp(stretch) > 0.1
    covariance = model.kernel(X, X) + np.diag(model.likelihood.noise**2 * stretch)
    ordered = np.pad(np.sort(Y), 1, "edge")
    rises = warp.forward(ordered[None, 2:]) - warp.forward(ordered[None, :-2])
    jacobian = np.log(rises / (ordered[2:] - ordered[:-2])).sum()
    expected = stats.multivariate_normal(cov=covariance).logpdf(warp.forward(Y[None])[0]) + jacobian
    assert found.evidence[0] == pytest.approx(expected)
    assert found.log_posterior[0] == pytest.approx(expected + 9 * np.log(np.ptp(Y)) - z[0] @ z[0] / 2)


def test_the_kernel_of_sources_against_its_formula():
    kernel = nudged(MultiSource(Matern(), 2, 1), SOURCED)
    expected = np.empty((9, 9))
    for i, j in np.ndindex(9, 9):
        (*_, s1, s2, g), (*_, t1, t2, h) = SOURCED[i], SOURCED[j]
        overlap = np.array([min(s1, t1), min(s2, t2)])
        coupling = (1 + kernel.loadings @ [s1, s2]) * (1 + kernel.loadings @ [t1, t2])
        coupling += kernel.discrepancies**2 @ overlap
        added = kernel.shifts**2 @ overlap + kernel.offsets[0] ** 2 * (g == h != 0)
        expected[i, j] = coupling * kernel.kernel(X[[i]], X[[j]]).item() + added
    np.testing.assert_allclose(kernel(SOURCED, SOURCED), expected)
    np.testing.assert_allclose(kernel.diagonal(SOURCED), expected.diagonal())
    features = kernel.random_features(6, 100_000, np.random.default_rng(0))(SOURCED)
    np.testing.assert_allclose(features @ features.T / 100_000, expected, atol=0.04 * expected.max())


def test_the_response_surface_is_a_kernel():
    check_kernel(ResponseSurface(), 5 + 100 * RNG.random((40, 3)))


@pytest.mark.parametrize(
    ("others", "is_suspect"), [((0.52, 0.55), True), ((0.52, 0.52), False), ((0.5, 0.5), True)]
)
def test_a_neighbours_replicates_count_as_one_neighbour(others, is_suspect):
    x = np.array([0.5, *others, *np.linspace(0, 0.2, 9)])[:, None]
    likelihood = Robust().for_data(Scales.of(np.array([[0.0], [1.0]])))
    assert (likelihood.outlier_densities(Observations.of(x, np.append(5.0, x[1:, 0])))[0] > 0) == is_suspect
