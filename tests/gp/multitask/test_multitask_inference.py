"""Multi-task inference against the dense formula, which builds the covariance of every pair of cells."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from nextbest.gp import RBF, Gaussian, LinearMean, Matern, MultiTaskGP
from nextbest.gp.layout import Layout
from nextbest.gp.multitask.copies import members
from nextbest.testing import check_gradient

TASKS = 4
CASES = [
    pytest.param((shared, rank, cells), id=f"{'shared' if shared else 'separate'}-{rank}-{cells}")
    for shared in (True, False)
    for rank in (2, TASKS)
    for cells in ("complete", "missing", "uneven")
]


def data(cells):
    rng = np.random.default_rng(0)
    x = rng.random((14, 2))
    y = np.sin(x @ rng.normal(0, 3, (2, 3))) @ rng.standard_normal((3, TASKS)) + np.arange(TASKS)
    y += 0.2 * rng.standard_normal(y.shape)
    noise = None
    if cells != "complete":
        y[rng.random(y.shape) < 0.2] = np.nan
        y[3] = np.nan
    if cells == "uneven":
        noise = np.where(rng.random(y.shape) < 0.3, rng.uniform(0.01, 0.5, y.shape), np.nan)
    return x, y, noise


class Dense:
    """The model that a posterior's hyperparameters describe. Cells are ordered row by row."""

    def __init__(self, posterior, noise):
        self.model, self.x, self.y = posterior.model, posterior.x, posterior.y.ravel()
        loadings, kernels = self.model.loadings, members(self.model.kernel)
        self.terms = list(zip(kernels * (len(loadings) // len(kernels)), loadings, strict=True))
        self.widening = posterior.widening
        self.seen = ~np.isnan(self.y)
        std = np.broadcast_to(self.model.likelihood.noise, posterior.y.shape)
        variances = (std if noise is None else np.where(np.isnan(noise), std, noise)) ** 2
        self.measured = self.prior(self.x, self.x) + np.diag(variances.ravel())
        if len(kernels) > 1:
            base = np.where(np.isnan(posterior.y), np.inf, variances).min(axis=0)
            errors = np.linalg.inv(loadings / base @ loadings.T)
            leak = loadings.T @ (errors - np.diag(errors.diagonal())) @ loadings
            self.measured -= np.kron(np.eye(len(self.x)), leak)

    def prior(self, a, b):
        return sum(np.kron(kernel(a, b), np.outer(row, row)) for kernel, row in self.terms)

    def mean(self, x):
        return np.tile(self.model.mean.value, len(x))

    def given(self, seen, mean, cross, prior):
        gain = np.linalg.solve(self.measured[np.ix_(seen, seen)], cross[:, seen].T).T
        return mean + gain @ (self.y - self.mean(self.x))[seen], prior - gain @ cross[:, seen].T

    def at(self, x):
        mean, covariance = self.given(self.seen, self.mean(x), self.prior(x, self.x), self.prior(x, x))
        return mean, self.widening * covariance


@pytest.fixture(scope="module", params=CASES)
def fitted(request):
    shared, rank, cells = request.param
    x, y, noise = data(cells)
    posterior = MultiTaskGP(rank=rank, shared=shared).fit(x, y, noise)
    return posterior, Dense(posterior, noise)


NEW = np.random.default_rng(1).random((5, 2))


def test_evidence_and_predictions(fitted):
    posterior, dense = fitted
    seen = dense.seen
    normal = multivariate_normal(dense.mean(dense.x)[seen], dense.measured[np.ix_(seen, seen)])
    assert posterior.log_marginal_likelihood == pytest.approx(normal.logpdf(dense.y[seen]), abs=1e-8)
    assert posterior.model.loss(posterior.table)[0] == pytest.approx(-normal.logpdf(dense.y[seen]), abs=1e-8)
    mean, covariance = dense.at(NEW)
    prediction = posterior.predict(NEW)
    np.testing.assert_allclose(prediction.mean.ravel(), mean, atol=1e-8, rtol=0)
    np.testing.assert_allclose(prediction.variance.ravel(), covariance.diagonal(), atol=1e-8, rtol=0)
    np.testing.assert_allclose(posterior.task_covariance, dense.prior(NEW[:1], NEW[:1]), atol=1e-8)


def test_the_joint_covariance_and_conditioning_on_more_rows(fitted):
    posterior, dense = fitted
    joint = posterior.predict(NEW, covariance=True).covariance
    np.testing.assert_allclose(joint.reshape(20, 20), dense.at(NEW)[1], atol=1e-7)
    more = posterior.condition(NEW[:1], [[0.5, np.nan, 1.0, np.nan]])
    known = np.vstack([posterior.table.known, np.full(TASKS, np.nan)])
    assert more.y.shape == (15, TASKS)
    np.testing.assert_array_equal(more.model.loadings, posterior.model.loadings)
    np.testing.assert_allclose(more.predict(NEW).mean.ravel(), Dense(more, known).at(NEW)[0], atol=1e-6)


def test_leaving_a_row_out(fitted):
    posterior, dense = fitted
    left_out = posterior.leave_one_out()
    for row, measured in enumerate(~np.isnan(posterior.y)):
        own = np.arange(len(dense.y)) // TASKS == row
        cross = dense.measured[own]
        mean, covariance = dense.given(dense.seen & ~own, dense.mean([row]), cross, cross[:, own])
        np.testing.assert_allclose(left_out.mean[row], np.where(measured, mean, np.nan), atol=1e-8)
        expected = np.where(measured, covariance.diagonal(), np.nan)
        np.testing.assert_allclose(left_out.variance[row], expected, atol=1e-8)


@pytest.mark.parametrize("size", [0, 3])
def test_worlds_are_linear_in_the_normals_with_the_joint_covariance(fitted, size):
    posterior, dense = fitted
    width = (size + 1) * posterior.channels
    normals = np.eye(width + 1, width).reshape(width + 1, size + 1, -1)  # the last world is the mean
    values, draw = posterior.worlds(NEW[:size], normals)
    draws = draw(NEW[size:])
    for index, point in enumerate(NEW[size:]):
        joint = np.concatenate([values, draws[:, index, None]], axis=1).reshape(width + 1, -1)
        mean, covariance = dense.at(np.vstack([NEW[:size], point]))
        np.testing.assert_allclose(joint[-1], mean, atol=1e-8)
        np.testing.assert_allclose((joint - mean).T @ (joint - mean), covariance, atol=1e-8)


@pytest.mark.parametrize("kind", ["sample", "paths"])
def test_draws_have_the_dense_moments(fitted, kind):
    posterior, dense = fitted
    count = 4000
    if kind == "sample":
        draws = posterior.sample(NEW, count, seed=0)
    else:
        draws = posterior.paths(count, seed=0, features=256)(NEW)
    assert draws.shape == (count, len(NEW), TASKS)
    mean, covariance = dense.at(NEW)
    std = np.sqrt(covariance.diagonal())
    draws = (draws.reshape(count, -1) - mean) / std
    np.testing.assert_allclose(draws.mean(axis=0), 0, atol=0.08)
    np.testing.assert_allclose(np.cov(draws.T), covariance / std / std[:, None], atol=0.2)


def assert_gradient_matches_differences(posterior):
    table = posterior.table
    layout = Layout(posterior.model, table.scales)
    objective = layout.objective(lambda model: model.loss(table))
    raw = layout.start + 0.2 * np.random.default_rng(0).standard_normal(len(layout.start))
    check_gradient(lambda moved: objective(moved)[0], raw, objective(raw)[1])


def test_gradient(fitted):
    assert_gradient_matches_differences(fitted[0])


def test_gradient_with_other_parts():
    model = MultiTaskGP(LinearMean(), RBF() + Matern(1.5).on(0), 3, likelihood=Gaussian(0.1, extra=True))
    assert_gradient_matches_differences(model.fit(*data("uneven")))


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("cells", ["complete", "uneven"])
def test_pytorch_agrees_with_numpy(shared, cells):
    torch = pytest.importorskip("torch")
    x, y, noise = data(cells)
    normals = np.random.default_rng(0).standard_normal((6, 3, 2))
    results = []
    for device in None, "cpu":
        steps = lambda loss, start, low, high: start - 1e-3 * loss(start)[1]  # noqa: E731
        posterior = MultiTaskGP(rank=2, shared=shared, device=device, optimizer=steps).fit(x, y, noise)
        values, draw = posterior.worlds(NEW[:2], normals)
        prediction = posterior.predict(NEW)
        results.append(
            [
                *(prediction.mean, prediction.variance, values, draw(NEW), posterior.leave_one_out().mean),
                *(
                    posterior.sample(NEW, 2, seed=0),
                    posterior.paths(2, seed=0)(NEW),
                    posterior.task_correlations,
                ),
            ]
        )
    for expected, found in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-7)
    assert isinstance(posterior.predict(torch.asarray(NEW)).mean, torch.Tensor)
