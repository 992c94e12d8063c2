import numpy as np
import pytest
from scipy.stats import multivariate_normal

from nextbest.gp import GP, RBF, ConstantMean, Fixed, Gaussian, Linear, Matern, SparseGP
from nextbest.support.errors import InvalidInput
from nextbest.testing import check_draws


def hill(x):
    return 0.1 * np.cos(5 * (x[:, 0] - 0.3)) - np.sum((x - 0.3) ** 2, axis=1)


def data(size, noise, dimension=3):
    rng = np.random.default_rng(0)
    x = rng.random((size, dimension))
    return x, hill(x) + noise * rng.standard_normal(size)


def settled(inducing, noise=0.05, **settings):
    kernel = Matern(lengthscales=Fixed(0.6), scale=Fixed(0.5))
    return SparseGP(ConstantMean(Fixed(-0.3)), kernel, Gaussian(Fixed(noise)), inducing, **settings)


NEW = np.random.default_rng(1).random((200, 3))


@pytest.mark.parametrize("kernel", [Matern(), RBF(), Linear()], ids=lambda kernel: type(kernel).__name__)
@pytest.mark.parametrize("noise", [None, np.linspace(0.01, 0.1, 40)], ids=["learnt", "known"])
def test_it_is_the_exact_gp_when_every_point_may_be_inducing(kernel, noise):
    x, y = data(40, 0.05)
    exact, sparse = (kind(kernel=kernel).fit(x, y, noise) for kind in (GP, SparseGP))
    assert sparse.log_marginal_likelihood == pytest.approx(exact.log_marginal_likelihood, abs=1e-6)
    assert sparse.noise_variance == exact.noise_variance
    for ask in lambda fit: fit.predict(NEW), lambda fit: fit.leave_one_out():
        np.testing.assert_allclose(ask(sparse).mean, ask(exact).mean, atol=1e-6)
        np.testing.assert_allclose(ask(sparse).variance, ask(exact).variance, atol=1e-8)


def test_it_follows_the_dense_formula_of_its_approximation():
    x, y = data(300, 0.05)
    posterior = settled(20).fit(x, y)
    kernel, support = posterior.model.kernel, posterior.latent.support

    def through_support(a, b):
        return kernel(a, support) @ np.linalg.solve(kernel(support, support), kernel(support, b))

    covariance = through_support(x, x)
    np.fill_diagonal(covariance, 0.5**2 + 0.05**2 + posterior.basis.padding)
    precision, cross = np.linalg.inv(covariance), through_support(NEW, x)
    prediction, left_out = posterior.predict(NEW), posterior.leave_one_out()
    np.testing.assert_allclose(prediction.mean, cross @ precision @ (y + 0.3) - 0.3, atol=1e-8)
    np.testing.assert_allclose(prediction.variance, 0.5**2 - np.vecdot(cross @ precision, cross), atol=1e-8)
    np.testing.assert_allclose(left_out.mean, y - precision @ (y + 0.3) / precision.diagonal(), atol=1e-8)
    np.testing.assert_allclose(left_out.variance, 1 / precision.diagonal(), atol=1e-8)
    assert posterior.log_marginal_likelihood == pytest.approx(
        multivariate_normal(cov=covariance).logpdf(y + 0.3)
    )


def test_paths_have_the_predicted_moments():
    check_draws(settled(20).fit(*data(300, 0.05)), NEW[:5])


def test_the_points_that_are_not_inducing_improve_the_prediction():
    x, y = data(3000, 0.1)
    errors = [
        SparseGP(inducing=60).fit(x[:size], y[:size]).predict(NEW).mean - hill(NEW) for size in (60, 3000)
    ]
    assert np.std(errors[1]) < 0.4 * np.std(errors[0])


@pytest.mark.parametrize("kernel", [Matern(), RBF()], ids=["Matern", "RBF"])
def test_a_noise_free_cluster_is_resolved_and_the_rest_still_covered(kernel):
    rng = np.random.default_rng(0)
    cluster = 0.3 + rng.standard_normal((2000, 3)) * 10 ** rng.uniform(-10, -1.5, (2000, 1))
    x = np.vstack([rng.random((100, 3)), cluster])
    posterior = SparseGP(kernel=kernel, inducing=120).fit(x, hill(x))
    near = 0.3 + 0.01 * (NEW - 0.5)
    assert np.abs(posterior.predict(near).mean - hill(near)).max() < 1e-5
    assert np.std(posterior.predict(NEW).mean - hill(NEW)) < 0.01
    assert np.isfinite(posterior.leave_one_out().std).all()


def test_the_best_point_is_interpolated():
    x, y = data(2000, 0.0)
    best = y.argmax(keepdims=True)
    np.testing.assert_allclose(settled(8, noise=0.0).fit(x, y).predict(x[best]).mean, y[best], atol=1e-7)


@pytest.mark.parametrize(("size", "inducing"), [(1, 400), (30, 1), (30, 400)])
def test_equal_points_with_equal_results(size, inducing):
    posterior = SparseGP(inducing=inducing).fit(np.ones((size, 3)), np.full(size, 7.5))
    np.testing.assert_allclose(posterior.predict(NEW).mean, 7.5)


def test_pytorch_agrees_with_numpy():
    pytest.importorskip("torch")
    plain, placed = (settled(20, device=device).fit(*data(300, 0.05)) for device in (None, "cpu"))
    for ask in lambda fit: fit.predict(NEW), lambda fit: fit.leave_one_out():
        np.testing.assert_allclose(np.from_dlpack(ask(placed).mean), ask(plain).mean, atol=1e-8)
        np.testing.assert_allclose(np.from_dlpack(ask(placed).variance), ask(plain).variance, atol=1e-8)
    assert SparseGP(device="cpu").fit(*data(20, 0.05)).paths(2, seed=0)(NEW).shape == (2, len(NEW))


@pytest.mark.parametrize("inducing", [0, 2.5, 10**6])
def test_a_wrong_number_of_inducing_points_is_refused(inducing):
    with pytest.raises(InvalidInput, match="inducing"):
        SparseGP(inducing=inducing)
