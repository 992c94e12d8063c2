import numpy as np
import pytest

from nextbest import Maximize, Minimize, Real, Study
from nextbest.acquisition import Thompson
from nextbest.gp import (
    GP,
    RBF,
    Averaged,
    ConstantMean,
    Fixed,
    Gaussian,
    InputWarped,
    Learnt,
    LinearMean,
    LogNormal,
    Matern,
    Normal,
    Poisson,
    ResponseSurface,
    StudentT,
    ZeroMean,
    default_model,
)
from nextbest.testing import check_draws

X = np.linspace(0, 1, 6)[:, None]
Y = np.sin(5 * X[:, 0])


def with_lengthscale(lengthscale):
    return GP(ZeroMean(), RBF(lengthscales=lengthscale, scale=Fixed(1.0)), Gaussian(Fixed(0.2)))


def test_samples_of_a_normal_posterior_have_its_mean_and_spread():
    kernel = RBF(lengthscales=Fixed(0.3), scale=Fixed(1.0))
    model = GP(ConstantMean(Learnt(prior=Normal(2.0, 0.7))), kernel, Gaussian(Fixed(0.2)))
    weights = np.linalg.solve(RBF(lengthscales=0.3, scale=1.0)(X, X) + 0.04 * np.eye(6), np.ones(6))
    precision = weights.sum() + 1 / 0.49
    drawn = [each.hyperparameters["mean.value"] for each in Averaged(model, samples=16).fit(X, Y).members]
    assert np.mean(drawn) == pytest.approx((weights @ Y + 2 / 0.49) / precision, abs=0.1)
    assert np.std(drawn) == pytest.approx(precision**-0.5, rel=0.25)


def test_samples_of_a_lengthscale_lie_about_its_mode():
    posterior = Averaged(with_lengthscale(Learnt(0.3, prior=LogNormal(0.3, 1.0))), samples=16).fit(X, Y)
    logs = np.log(
        [each.hyperparameters["kernel.lengthscales"] for each in (posterior.mode, *posterior.members)]
    )
    assert np.median(logs[1:]) == pytest.approx(logs[0], abs=0.1)
    assert logs[1:].std() > 0.15


@pytest.mark.parametrize(
    "parts", [{}, {"kernel": Matern()}, {"likelihood": StudentT()}, {"mean": LinearMean()}], ids=repr
)
def test_the_default_model_fits_arrays_in_their_own_units(parts):
    rng = np.random.default_rng(0)
    x, new = (rng.random((size, 2)) * [1, 500] + [0, 1e4] for size in (40, 8))

    def truth(x):
        return 1e3 * np.exp(np.sin(4 * x[:, 0]) + (x[:, 1] - 1e4) / 300)

    posterior = default_model(**parts, samples=4).fit(x, truth(x) * rng.lognormal(0, 0.05, 40))
    np.testing.assert_allclose(posterior.predict(new).mean, truth(new), rtol=0.15)
    assert posterior.sample(new, 4000, seed=0).std(axis=0) == pytest.approx(
        posterior.predict(new).std, rel=0.1
    )


def test_paths_follow_the_default_model_but_for_its_short_range_part():
    rng = np.random.default_rng(0)
    x = rng.random((15, 2))
    model = default_model(kernel=ResponseSurface(rough=Fixed(0.0)), samples=4)
    check_draws(model.fit(x, np.sin(4 * x[:, 0]) + 0.2 * rng.normal(size=15)), rng.random((3, 2)))


def test_the_default_model_on_arrays_is_a_studys():
    rng = np.random.default_rng(0)
    x, new = np.split(rng.random((25, 2)), [20])
    y = np.exp(3 * x[:, 0]) + x[:, 1]
    study = Study({"a": Real(0, 1), "b": Real(0, 1)}, Maximize("y"))
    for (a, b), value in zip(x, y, strict=True):
        study.tell({"a": a, "b": b}, value)
    expected = study.predict(new)["y"]
    found = default_model().fit(x, y, bounds=(0, 1)).predict(new)
    np.testing.assert_allclose([found.mean, found.std], [expected.mean, expected.std], rtol=1e-3)


def test_counts_are_averaged_through_their_link():
    x = np.linspace(0, 1, 30)[:, None]
    counts = np.random.default_rng(0).poisson(np.exp(1 + 3 * x[:, 0]))
    posterior = default_model(likelihood=Poisson(), samples=2).fit(x, counts)
    np.testing.assert_allclose(posterior.predict([[0.5], [0.9]]).mean, [2.5, 3.7], atol=0.25)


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
