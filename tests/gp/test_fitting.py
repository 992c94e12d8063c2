"""Marks, priors and optimisers, and parts that users write."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize, minimize_scalar

from nextbest.gp import (
    BFGS,
    GP,
    LBFGS,
    RBF,
    Adam,
    Constant,
    ConstantMean,
    Fixed,
    Gamma,
    Gaussian,
    Kernel,
    Learnt,
    LinearMean,
    LogNormal,
    Mean,
    Normal,
    Periodic,
    Stationary,
    ZeroMean,
    leave_one_out,
)
from nextbest.gp.layout import Layout
from nextbest.support.errors import InvalidInput, ModelError
from nextbest.testing import check_gradient
from tests.gp.oracles import Ramp, data

X, Y = data(25)
NEW = data(6, seed=1)[0]


def with_noise(noise, **settings):
    """A model in which nothing but the noise can be learnt."""
    return GP(ZeroMean(), RBF(lengthscales=Fixed(0.7), scale=Fixed(1.0)), Gaussian(noise), **settings)


@pytest.mark.parametrize(
    ("prior", "density"),
    [
        (LogNormal(0.5, 0.2), stats.lognorm(0.2, scale=0.5)),
        (Gamma(20, 50), stats.gamma(20, scale=1 / 50)),
        (Normal(0.4, 0.05), stats.norm(0.4, 0.05)),
        (stats.expon(scale=0.01).logpdf, stats.expon(scale=0.01)),
    ],
)
def test_the_fit_is_the_mode_of_the_posterior_on_the_log_scale(prior, density):
    def loss(noise):
        evidence = with_noise(Fixed(noise)).fit(X, Y).log_marginal_likelihood
        return -evidence - density.logpdf(noise) - np.log(noise)

    fitted = with_noise(Learnt(prior=prior)).fit(X, Y).hyperparameters["likelihood.noise"]
    assert fitted == pytest.approx(minimize_scalar(loss, bounds=(0.02, 1)).x, rel=1e-3)


def test_default_priors_can_be_switched_off_and_a_given_one_stays():
    def noise(given):
        return with_noise(given, priors=False).fit(X, Y).hyperparameters["likelihood.noise"]

    likeliest = minimize_scalar(
        lambda sd: -with_noise(Fixed(sd)).fit(X, Y).log_marginal_likelihood, bounds=(0.02, 1)
    )
    assert noise(None) == pytest.approx(likeliest.x, rel=1e-3)
    assert noise(Learnt(prior=LogNormal(1.0, 0.01))) == pytest.approx(1, rel=0.02)


def test_a_prior_may_be_one_joint_density():
    each = stats.lognorm(0.3, scale=[0.5, 1, 2]).logpdf
    fits = [
        GP(kernel=RBF(lengthscales=Learnt(prior=prior))).fit(X, Y)
        for prior in (each, lambda values: each(values).sum())
    ]
    assert fits[1].log_marginal_likelihood == pytest.approx(fits[0].log_marginal_likelihood, abs=1e-3)


def test_a_skewed_prior_is_the_density_of_its_formula():
    z = np.linspace(-3, 3, 601)
    values = 2 * np.exp(0.5 * (1 - np.exp(-0.4 * z)) / 0.4)
    expected = stats.norm.logpdf(z) - np.log(np.gradient(values, z))
    np.testing.assert_allclose(LogNormal(2, 0.5, 0.4)(values)[1:-1], expected[1:-1], atol=1e-3)
    prior = LogNormal(0.5, 0.5, 0.4)
    built_in, plain = (with_noise(Learnt(0.3, (0.01, 1), each)).fit(X, Y) for each in (prior, prior.__call__))
    assert built_in.model.likelihood.noise == pytest.approx(plain.model.likelihood.noise, rel=1e-3)


def test_fixed_values_stay_and_bounds_hold():
    kernel = RBF(lengthscales=Learnt(bounds=(2.0, [3.0, 4.0, 5.0])), scale=Fixed(0.7))
    mean = ConstantMean(Learnt(bounds=(-9, -8)))
    values = GP(mean, kernel, Gaussian(Learnt(bounds=(1e-3, 1e-2)))).fit(X, Y).hyperparameters
    assert values["kernel.scale"] == 0.7
    assert values["likelihood.noise"] == pytest.approx(1e-2)
    assert values["kernel.lengthscales"][0] == pytest.approx(2.0)
    assert -9.000001 <= values["mean.value"] <= -7.999999


def test_one_starting_lengthscale_is_shared_by_all_inputs():
    assert isinstance(GP(kernel=RBF(lengthscales=1)).fit(X, Y).hyperparameters["kernel.lengthscales"], float)


def test_gradient_in_the_optimisers_coordinates():
    model = GP(LinearMean(), RBF(scale=Learnt(prior=Gamma(2, 3))), Gaussian(Fixed(0.2)))
    layout = Layout(model, model.scales(X, Y))
    objective = layout.objective(lambda bound: bound.loss(X, Y, np.zeros(25), np.ones(25)))
    raw = layout.start + 0.3
    check_gradient(lambda moved: objective(moved)[0], raw, objective(raw)[1])


def truncated_newton(loss, start, low, high):
    return minimize(loss, start, jac=True, method="TNC", bounds=np.stack([low, high], axis=1)).x


@pytest.mark.parametrize("optimizer", [Adam(), BFGS(), truncated_newton])
def test_optimisers_agree(optimizer):
    expected = GP().fit(X, Y).predict(NEW).mean
    np.testing.assert_allclose(GP(optimizer=optimizer).fit(X, Y).predict(NEW).mean, expected, atol=0.01)


def test_each_objective_wins_on_its_own_score():
    def score(posterior):
        left_out = posterior.leave_one_out()
        return stats.norm.logpdf(Y, left_out.mean, left_out.std).sum()

    usual, other = GP(priors=False).fit(X, Y), GP(priors=False, objective=leave_one_out).fit(X, Y)
    assert score(other) > score(usual)
    assert other.log_marginal_likelihood < usual.log_marginal_likelihood


def test_restarts_escape_a_poor_start():
    x = np.linspace(0, 1, 30)[:, None]
    y = np.sin(40 * x[:, 0])
    stuck, freed = (GP(kernel=RBF(), priors=False, restarts=count).fit(x, y) for count in (0, None))
    assert freed.log_marginal_likelihood > stuck.log_marginal_likelihood + 10


def test_a_fit_resumes_from_a_start_and_from_a_fitted_model():
    first = GP(mean=ZeroMean()).fit(X, Y)
    hasty = GP(mean=ZeroMean(), optimizer=LBFGS(evaluations=1))
    assert hasty.fit(X, Y).log_marginal_likelihood < first.log_marginal_likelihood - 1
    for again in (hasty.fit(X, Y, start=first.hyperparameters), first.model.fit(X, Y)):
        assert again.log_marginal_likelihood == pytest.approx(first.log_marginal_likelihood, abs=0.01)


def test_a_period_is_found_from_a_rough_start():
    x = np.random.default_rng(0).uniform(0, 10, (40, 1))
    posterior = GP(kernel=Periodic(period=2.1)).fit(x, np.exp(np.sin(np.pi * x[:, 0])))
    assert posterior.hyperparameters["kernel.period"] == pytest.approx(2, rel=1e-3)


@dataclass(frozen=True)
class Bell(Stationary):
    def profile(self, squared_distance):
        return np.exp(-squared_distance / 2)


@dataclass(frozen=True)
class Bump(Kernel):
    width: float = 1.0

    def __call__(self, a, b):
        return np.exp(-((a[:, None] - b) ** 2).sum(axis=-1) / (2 * self.width**2))


@pytest.mark.parametrize(("own", "built_in"), [(Bell(), RBF()), (Constant() * Bump(), RBF(lengthscales=1.0))])
def test_a_users_kernel_fits_like_the_one_it_copies(own, built_in):
    ours, theirs = (GP(kernel=kernel, priors=False).fit(X, Y) for kernel in (own, built_in))
    np.testing.assert_allclose(ours.predict(NEW).mean, theirs.predict(NEW).mean, atol=1e-3)


@pytest.mark.parametrize("start", [1.0, 0.0])
def test_a_users_mean_may_change_sign(start):
    posterior = GP(mean=Ramp(start)).fit(X, -3 * X[:, 0])
    assert posterior.hyperparameters["mean.slope"] == pytest.approx(-3, abs=0.01)


class Undecorated(Kernel):
    width: float = 1.0


class Pointwise(Kernel):
    def __call__(self, a, b):
        return np.ones(len(a))


class Column(Mean):
    def __call__(self, x):
        return x[:, :1]


class Distance(Kernel):
    def __call__(self, a, b):
        return 1 + 100 * np.abs(a[:, :1] - b[:, 0])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: GP(kernel=Undecorated()), r"needs @dataclass\(frozen=True\)"),
        (lambda: GP(kernel=Pointwise()), "one covariance for each pair"),
        (lambda: GP(mean=Column()), "one value for each row"),
        (lambda: GP(kernel=Bump(-1.0)), "positive=False"),
        (lambda: GP(kernel=RBF(scale="big")), "finite number"),
        (lambda: GP(kernel=RBF(scale=[1.0, 2.0])), "one number"),
        (lambda: GP(kernel=RBF(lengthscales=Fixed(0))), "lengthscales"),
        (lambda: with_noise(Fixed(-1)), "cannot be negative"),
        (lambda: with_noise(Fixed(np.full(25, 0.1))), "one number"),
        (lambda: with_noise(Learnt(bounds=(2, 1))), "no value within its bounds"),
        (lambda: with_noise(Learnt(bounds=1)), r"\(low, high\)"),
        (lambda: with_noise(Learnt(prior=stats.expon())), "log density"),
        (lambda: with_noise(Learnt(prior=LogNormal(1, 0))), "must be positive"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(InvalidInput, match=message):
        mistake().fit(X, Y)


def test_a_function_that_is_no_covariance_is_named():
    with pytest.raises(ModelError, match="valid covariance"):
        GP(kernel=Distance()).fit(X, Y)
