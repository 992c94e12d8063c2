import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

from nextbest.gp import (
    GP,
    RBF,
    Constant,
    Fixed,
    Gaussian,
    Linear,
    LinearMean,
    Matern,
    Periodic,
    RationalQuadratic,
    ZeroMean,
    leave_one_out,
    marginal_likelihood,
    utility_kernel,
)
from nextbest.gp.exact import MAX_POINTS
from nextbest.gp.kernels.base import TILE_ROWS
from nextbest.problems import ackley, branin, hartmann3, hartmann6
from nextbest.support.errors import InvalidInput
from nextbest.testing import check_gradient, nudged
from tests.gp.oracles import KERNELS, data

X, Y = data(20)
NEW = data(6, seed=1)[0]
LENGTHS = [0.4, 0.9, 1.7]
EACH = {"lengthscales": Fixed(LENGTHS), "scale": Fixed(1.5)}
ONE = {"lengthscales": Fixed(0.8), "scale": Fixed(1.5)}


def held(kernel, noise=0.1):
    return GP(ZeroMean(), kernel, Gaussian(Fixed(noise)))


@pytest.mark.parametrize(
    ("ours", "theirs", "columns"),
    [
        (RBF(**EACH), 2.25 * sk.RBF(LENGTHS), 3),
        (RBF(**ONE), 2.25 * sk.RBF(0.8), 3),
        *((Matern(nu, **EACH), 2.25 * sk.Matern(LENGTHS, nu=nu), 3) for nu in (0.5, 1.5, 2.5)),
        (RationalQuadratic(Fixed(0.7), **ONE), 2.25 * sk.RationalQuadratic(0.8, 0.7), 3),
        (Periodic(Fixed(0.6), **ONE), 2.25 * sk.ExpSineSquared(0.8, 0.6), 1),
        (Linear(Fixed(1.5)) + Constant(Fixed(3.0)), 2.25 * sk.DotProduct(2.0), 3),
        (RBF(**EACH) * Linear(Fixed(1.0)) + 0.5, 2.25 * sk.RBF(LENGTHS) * sk.DotProduct(0) + 0.5, 3),
        (2 * RBF(**ONE).on([0, 2]), 4.5 * sk.RBF([0.8, 1e12, 0.8]), 3),
    ],
)
@pytest.mark.filterwarnings("ignore:divide by zero encountered in log")
def test_agrees_with_scikit_learn(ours, theirs, columns):
    x, new = X[:, :columns], NEW[:, :columns]
    posterior = held(ours, 0.3).fit(x, Y)
    reference = GaussianProcessRegressor(theirs, alpha=0.09, optimizer=None).fit(x, Y)
    mean, covariance = reference.predict(new, return_cov=True)
    prediction = posterior.predict(new, covariance=True)
    np.testing.assert_allclose(prediction.mean, mean, rtol=0, atol=1e-8)
    np.testing.assert_allclose(prediction.variance, np.diag(covariance), rtol=0, atol=1e-8)
    np.testing.assert_allclose(prediction.covariance, covariance, rtol=0, atol=1e-8)
    assert posterior.log_marginal_likelihood == pytest.approx(reference.log_marginal_likelihood(), abs=1e-8)


@pytest.mark.parametrize(
    ("problem", "count"), [(ackley(2), 30), (branin(), 25), (hartmann3(), 30), (hartmann6(), 30)]
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_maximum_likelihood_is_as_high_as_scikit_learns_with_restarts(problem, count):
    rng = np.random.default_rng(0)
    x = rng.uniform(*problem.bounds.T, (count, problem.dimension))
    y = problem(x)
    y = y / y.std() + 0.05 * rng.standard_normal(count)
    kernel = sk.ConstantKernel() * sk.RBF(np.ones(problem.dimension)) + sk.WhiteKernel(0.1)
    reference = GaussianProcessRegressor(kernel, n_restarts_optimizer=4, random_state=0).fit(x, y)
    posterior = GP(mean=ZeroMean(), kernel=RBF(), priors=False).fit(x, y)
    assert posterior.log_marginal_likelihood > reference.log_marginal_likelihood() - 0.01


def assert_loss_gradient(model, x, y):
    known = np.where(np.arange(len(x)) % 3, np.nan, 0.2)
    model = nudged(model, x, y)
    arguments = (x, y, *model.likelihood.shares(known))
    check_gradient(lambda moved: moved.loss(*arguments)[0], model, model.loss(*arguments)[1])


@pytest.mark.parametrize("objective", [marginal_likelihood, leave_one_out])
@pytest.mark.parametrize("name", KERNELS)
def test_gradient_of_the_loss(name, objective):
    assert_loss_gradient(GP(LinearMean(), KERNELS[name], Gaussian(0.3), objective=objective), X, Y)


@pytest.mark.parametrize("objective", [marginal_likelihood, leave_one_out])
def test_gradient_of_the_loss_over_several_tiles(objective):
    model = GP(kernel=utility_kernel(), likelihood=Gaussian(extra=True), objective=objective)
    assert_loss_gradient(model, *data(TILE_ROWS + 11))


def test_tiles_give_the_dense_answer():
    x, y = data(2 * TILE_ROWS + 5)
    posterior = held(Matern(**EACH)).fit(x, y)
    kernel = 2.25 * sk.Matern(LENGTHS, nu=2.5)
    expected = kernel(NEW, x) @ np.linalg.solve(kernel(x) + 0.01 * np.eye(len(x)), y)
    np.testing.assert_allclose(posterior.predict(NEW).mean, expected, atol=1e-8)


def test_leave_one_out_equals_refits_and_is_what_its_objective_scores():
    model = held(Matern(**EACH))
    posterior = model.fit(X, Y)
    refits = [
        model.fit(np.delete(X, row, 0), np.delete(Y, row)).predict(X[[row]], noise=True) for row in range(20)
    ]
    left_out = posterior.leave_one_out()
    np.testing.assert_allclose(left_out.mean, [refit.mean[0] for refit in refits], atol=1e-9)
    np.testing.assert_allclose(left_out.variance, [refit.variance[0] for refit in refits], atol=1e-9)
    loss = 0.5 * np.sum(np.log(2 * np.pi * left_out.variance) + (Y - left_out.mean) ** 2 / left_out.variance)
    scored = posterior.model.changed({"objective": leave_one_out})
    assert scored.loss(X, Y, np.zeros(20), np.ones(20))[0] == pytest.approx(loss)


def test_condition_equals_a_refit_and_changes_nothing():
    model, known = held(Matern(**EACH)), np.where(np.arange(20) < 17, np.nan, 0.4)
    first = model.fit(X[:12], Y[:12])
    before = first.predict(NEW).mean
    extended = first.condition(X[12:13], Y[12:13]).condition(X[13:], Y[13:], noise=known[13:])
    refit = model.fit(X, Y, noise=known)
    for ask in (lambda fit: fit.predict(NEW), lambda fit: fit.leave_one_out()):
        np.testing.assert_allclose(ask(extended).mean, ask(refit).mean, atol=1e-9)
        np.testing.assert_allclose(ask(extended).variance, ask(refit).variance, atol=1e-9)
    assert extended.log_marginal_likelihood == pytest.approx(refit.log_marginal_likelihood)
    np.testing.assert_array_equal(first.predict(NEW).mean, before)


@pytest.mark.parametrize(
    ("extra", "known", "variances"),
    [
        (False, None, [0.09, 0.09]),
        (False, 0.2, [0.04, 0.04]),
        (False, [0.2, np.nan], [0.04, 0.09]),
        (True, [0.2, np.nan], [0.13, 0.09]),
    ],
)
def test_known_noise_replaces_or_joins_the_models_own(extra, known, variances):
    known = np.tile(known, 10) if np.ndim(known) else known
    posterior = GP(ZeroMean(), RBF(**EACH), Gaussian(Fixed(0.3), extra=extra)).fit(X, Y, noise=known)
    reference = GaussianProcessRegressor(2.25 * sk.RBF(LENGTHS), alpha=np.tile(variances, 10), optimizer=None)
    np.testing.assert_allclose(posterior.predict(NEW).mean, reference.fit(X, Y).predict(NEW), atol=1e-8)


def test_noise_is_learnt_whole_or_beyond_what_is_known():
    x, y = data(150)
    assert GP().fit(x, y).hyperparameters["likelihood.noise"] == pytest.approx(0.1, rel=0.2)
    beyond = GP(likelihood=Gaussian(extra=True)).fit(x, y, noise=0.08)
    assert beyond.hyperparameters["likelihood.noise"] == pytest.approx(0.06, rel=0.4)
    gap = beyond.predict(NEW, noise=True).variance - beyond.predict(NEW).variance
    np.testing.assert_allclose(gap, 0.01, rtol=0.4)


def test_without_noise_it_interpolates_even_repeated_points():
    x, y = np.vstack([X, X]), np.hstack([Y, Y])
    np.testing.assert_allclose(GP(likelihood=Gaussian(Fixed(0))).fit(x, y).predict(X).mean, Y, atol=1e-4)


@pytest.mark.parametrize("kernel", [Matern(), RationalQuadratic(), KERNELS["warped"], KERNELS["categorical"]])
def test_units_do_not_matter(kernel):
    stretch, shift = np.array([1e-6, 1.0, 1e5]), np.array([0.0, -40.0, 3e6])
    plain = GP(kernel=kernel).fit(X, Y).predict(NEW)
    scaled = GP(kernel=kernel).fit(X * stretch + shift, 1e-9 * Y + 1e-6).predict(NEW * stretch + shift)
    np.testing.assert_allclose(1e9 * (scaled.mean - 1e-6), plain.mean, atol=5e-3)
    np.testing.assert_allclose(1e9 * scaled.std, plain.std, atol=5e-3)


@pytest.mark.parametrize(
    ("x", "y"),
    [([[0.5]], [3.0]), (X, np.full(20, 7.5)), (X, np.zeros(20)), (np.ones((3, 2)), [1.2, 1.9, 1.4])],
)
def test_degenerate_data_give_their_own_mean(x, y):
    prediction = GP().fit(x, y).predict(x)
    np.testing.assert_allclose(prediction.mean, np.mean(y), atol=0.01)
    assert np.isfinite(prediction.variance).all()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: GP().fit(X[:, 0], Y), r"x\[:, None\]"),
        (lambda: GP().fit(X[:0], Y[:0]), r"shape \(n, d\)"),
        (lambda: GP().fit(X, Y[:5]), r"shape \(20,\)"),
        (lambda: GP().fit(X, np.stack([Y, Y], axis=1)), "MultiTaskGP"),
        (lambda: GP().fit([["a"]], [1.0]), "array of numbers"),
        (lambda: GP().fit([[0.0], [np.inf]], [1, 2]), "x holds NaN or infinity in row 1"),
        (lambda: GP().fit([[0.0], [1.0]], [None, 2]), "y holds NaN or infinity in row 0"),
        (lambda: GP().fit(X, Y, noise=-1), "cannot be negative"),
        (lambda: GP().fit(X, Y, noise=[1, 2]), r"shape \(20,\)"),
        (lambda: GP().fit(np.zeros((MAX_POINTS + 1, 1)), np.zeros(MAX_POINTS + 1)), "at most 20,000"),
        (lambda: GP(kernel=RBF), r"Call it: RBF\(\)"),
        (lambda: GP(RBF()), "mean must be an instance of Mean"),
        (lambda: GP(likelihood=0.1), "such as Gaussian"),
        (lambda: GP(optimizer="adam"), "must be callable"),
        (lambda: GP(objective="loo"), "must be callable"),
        (lambda: GP(restarts=-1), "at least 0"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(InvalidInput, match=message):
        mistake()
