from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from nextbest import Categorical, InvalidInput, Minimize, Real, Space, Study
from nextbest.advice.estimates import estimate_outcome
from nextbest.gp import RBF, Matern, StudentT
from nextbest.gp.kernels.response import ROUGH_LENGTHSCALE
from nextbest.surrogates import Automatic, Dataset
from nextbest.testing import check_gradient

SPACE = Space({"a": Real(0, 1), "b": Real(0, 1), "c": Categorical(["x", "y", "z"])})
RNG = np.random.default_rng(0)
POINTS, NEW = np.split(SPACE.region().sample(30, RNG), [24])


def dataset(points=POINTS, noise=0.1):
    values = (
        np.sin(4 * points[:, 0])
        + points[:, 1] * points[:, 2]
        + noise * np.random.default_rng(1).normal(size=len(points))
    )
    ids = np.arange(len(points))
    return Dataset("y", SPACE, ids, points, values, np.full(len(ids), np.nan), 0 * ids, warpable=True)


@pytest.fixture(scope="module")
def outcome():
    return Automatic(4).fit(dataset(), None)[0]


def members(outcome):
    class Fixed:
        def __init__(self, index):
            self.integers = lambda count: index

    return [outcome.member(Fixed(index)) for index in range(outcome.members)]


def test_the_kernel_against_its_formula(outcome):
    kernel, x = members(outcome)[1].posterior.latent.kernel, outcome.transform(NEW)
    near = x + 0.002
    expected = Matern(lengthscales=np.sqrt(5 / kernel.precisions), scale=kernel.smooth[0] ** 0.5)(x, near)
    expected += RBF(lengthscales=ROUGH_LENGTHSCALE, scale=kernel.rough[0] ** 0.5)(x, near)
    expected += kernel.basis(x)[0] * kernel.terms @ kernel.basis(near)[0].T
    np.testing.assert_allclose(kernel(x, near), expected, atol=1e-9)
    np.testing.assert_allclose(kernel.diagonal(x), kernel(x, x).diagonal())


def test_a_mixture_is_its_members_side_by_side(outcome):
    x, normals = outcome.transform(NEW), np.random.default_rng(2).normal(size=(8, 2))
    values, latent = outcome.posterior.latent.fantasise(x[:2], normals)
    mean, variance, _ = latent.moments(x[2:])
    for index, member in enumerate(members(outcome)):
        worlds = slice(2 * index, 2 * index + 2)
        own_values, own = member.posterior.latent.fantasise(x[:2], normals[worlds])
        np.testing.assert_allclose(values[worlds], own_values, atol=1e-9)
        np.testing.assert_allclose(mean[worlds], own.moments(x[2:]).mean, atol=1e-9)
        np.testing.assert_allclose(variance[worlds], np.tile(own.moments(x[2:]).variance, (2, 1)), atol=1e-9)


def test_the_gradient_of_a_mixture_also_close_to_a_result(outcome):
    latent, weights = outcome.posterior.latent, np.random.default_rng(3).normal(size=(2, 4, 6))
    x = np.vstack([outcome.transform(NEW[:4]), latent.support[:2] + 0.003])
    gradient = latent.moments(x).pullback(*weights)
    check_gradient(
        lambda moved: (weights * latent.moments(moved.copy())[:2]).sum(), x, gradient, tolerance=1e-4
    )


def test_estimates_against_sampling_the_members(outcome):
    rng, draws = np.random.default_rng(4), []
    for member, noise in zip(members(outcome), outcome.noise_variance(NEW), strict=True):
        (mean,), (variance,) = member.moments(NEW)
        normals = rng.normal(size=(20_000, len(NEW)))
        draws.append(
            [member.warp.inverse(mean + np.sqrt(each) * normals) for each in (variance, variance + noise)]
        )
    truth, readings = np.concatenate(draws, axis=1)
    estimate = estimate_outcome(outcome, NEW)
    np.testing.assert_allclose(
        [estimate.mean, estimate.std], [truth.mean(axis=0), truth.std(axis=0)], atol=0.01
    )
    np.testing.assert_allclose(
        estimate.interval(0.8, noise=False), np.quantile(truth, [0.1, 0.9], axis=0), atol=0.015
    )
    np.testing.assert_allclose(
        estimate.interval(0.9), np.quantile(readings, [0.05, 0.95], axis=0), atol=0.015
    )


def test_paths_spread_as_the_posterior_does(outcome):
    member = members(outcome)[0]
    paths = member.posterior.paths(400, seed=0, features=512)(member.transform(NEW))
    (mean,), (variance,) = member.moments(NEW)
    assert stats.kstest(((paths - mean) / np.sqrt(variance)).ravel(), "norm").statistic < 0.1


def test_the_members_disagree_on_few_results_and_are_fewer_on_many():
    few, many = (Automatic(8).fit(dataset(SPACE.region().sample(count, RNG)), None)[0] for count in (6, 300))
    noise = few.noise_variance(NEW).mean(axis=1) ** 0.5
    assert noise.max() > 5 * noise.min()
    assert (few.members, many.members) == (8, 1)
    low, high = estimate_outcome(many, NEW).interval(0.9)
    assert np.median(high - low) / 3.29 == pytest.approx(0.1, rel=0.25)


def test_a_reading_told_to_be_exact_is_believed_among_noisy_ones():
    study, rng = Study({"x": Real(0, 1)}, Minimize("y")), np.random.default_rng(0)
    for x in np.linspace(0, 1, 15):
        study.tell({"x": x}, x + 0.2 * rng.normal(), noise=0.2)
    study.tell({"x": 0.52}, 0.6, noise=1e-9)
    assert study.predict({"x": 0.52})["y"].mean == pytest.approx(0.6, abs=0.01)


@pytest.mark.parametrize("count", [48, 1104])
def test_the_offsets_of_blocks_are_taken_out(count):
    clean = dataset(SPACE.region().sample(count, np.random.default_rng(5)), noise=0.02)
    blocks = np.arange(count) % 4
    shifted = replace(clean, values=clean.values + np.array([2, -1, 0.5, -1.5])[blocks], blocks=blocks)
    means = [estimate_outcome(Automatic().fit(each, None)[0], NEW).mean for each in (clean, shifted)]
    assert np.std(means[0] - means[1]) < 0.05


@pytest.mark.parametrize("count", [24, 200])
def test_the_means_at_tried_points_are_the_posteriors(count):
    data = dataset(SPACE.region().sample(count, np.random.default_rng(6)))
    data = replace(data, censoring=1 * (data.ids % 7 == 0))
    outcome = Automatic(narrow_from=150).fit(data, None)[0]
    for points in (data.points[::-2], np.vstack([data.points[:3], NEW])):
        np.testing.assert_allclose(outcome.means(points), outcome.moments(points)[0], atol=1e-8)


@pytest.mark.parametrize("count", [24, 200])
def test_the_posterior_against_the_dense_formula(count):
    data = dataset(SPACE.region().sample(count, np.random.default_rng(7)))
    outcome = Automatic(1).fit(data, None)[0]
    latent, x, new = outcome.posterior.latent, outcome.transform(data.points), outcome.transform(NEW)
    gains = np.linalg.solve(
        latent.kernel(x, x) + outcome.usual_noise * np.eye(count), latent.kernel(x, new)
    ).T
    covariance = latent.kernel(new, new) - gains @ latent.kernel(x, new)
    (mean,), joint = latent.means(new), latent.covariance(new, new)
    np.testing.assert_allclose(mean, gains @ outcome.warp.forward(data.values[None])[0], atol=1e-6)
    np.testing.assert_allclose(joint, covariance, atol=1e-7)
    np.testing.assert_allclose(latent.moments(new).variance, covariance.diagonal(), atol=1e-7)
    gradient = latent.moments(new).pullback(np.zeros((1, 6)), np.ones(6))
    check_gradient(lambda moved: latent.moments(moved.copy()).variance.sum(), new, gradient, tolerance=1e-4)


def test_a_restart_leaves_a_lesser_mode_once_the_results_have_grown():
    data = dataset(SPACE.region().sample(60, np.random.default_rng(8)), noise=0.0)
    _, good = Automatic().fit(data, None)
    stuck = replace(good, values=np.full_like(good.values, 2.0), checks=(-np.inf,))
    assert Automatic().fit(data, stuck)[1].checks[0] < good.checks[0] - 20
    assert Automatic().fit(data, replace(stuck, restarted=30))[1].checks[0] > good.checks[0] - 10


@pytest.mark.parametrize("sign", [1, -1])
def test_a_lone_member_finds_the_warp_that_results_need(sign):
    data = dataset(SPACE.region().sample(60, np.random.default_rng(9)))
    outcome = Automatic(1).fit(replace(data, values=np.exp(2 * data.values), sign=sign), None)[0]
    assert -sign * np.log1p(outcome.warp.curvature.item()) > 3


def test_members_differ_less_with_less_spread():
    wide, close = (
        Automatic(8, spread=each).fit(dataset(), None)[1].values.std(axis=0).mean() for each in (1, 0.3)
    )
    assert close < 0.6 * wide


@pytest.mark.parametrize(("given", "cause"), [({"members": 6}, "power of 2"), ({"spread": 2}, "from 0 to 1")])
def test_wrong_options_are_refused(given, cause):
    with pytest.raises(InvalidInput, match=cause):
        Automatic(**given)


@pytest.mark.parametrize(
    "parts", [{"kernel": Matern()}, {"likelihood": StudentT()}], ids=["kernel", "likelihood"]
)
def test_another_part_keeps_the_warp_and_the_blocks(parts):
    clean = dataset(SPACE.region().sample(48, np.random.default_rng(5)), noise=0.02)
    blocks = np.arange(48) % 3
    values = np.exp(2 * (clean.values + np.array([0.5, -0.5, 0])[blocks]))
    outcome = Automatic(**parts).fit(replace(clean, values=values, blocks=blocks, sign=-1), None)[0]
    assert np.std(np.log(estimate_outcome(outcome, NEW).mean) / 2 - dataset(NEW, noise=0).values) < 0.1
    ((name, given),), model = parts.items(), outcome.posterior.model
    assert isinstance({"kernel": model.kernel.kernel, "likelihood": model.likelihood}[name], type(given))


@pytest.mark.parametrize("seed", range(3))
def test_an_exact_repeat_shows_that_there_is_no_noise_though_close_settings_differ(seed):
    x = np.random.default_rng(seed).random(20)
    study = Study({"x": Real(0, 1)}, Minimize("y"), seed=0)
    for each in [*x, x[0], x[1] + 2e-4]:
        study.tell({"x": each}, each + 0.3 * np.sin(3000 * each))
    forecast = study.predict(x[:, None])["y"]
    assert np.median(np.abs(forecast.mean - x - 0.3 * np.sin(3000 * x))) < 0.001
