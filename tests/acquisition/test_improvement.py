from dataclasses import replace

import moocore
import numpy as np
import pytest
from scipy import stats

from nextbest import InvalidInput
from nextbest.acquisition import EI, PI
from nextbest.acquisition.belief import Quantity
from nextbest.acquisition.outcome import for_fantasies
from tests.acquisition.beliefs import NEW, NOTHING, PENDING, TRIED, assert_gradient, belief, joint_draws


def scored(acquisition, belief, pending=NOTHING):
    return acquisition.score(belief, pending, np.random.default_rng(0))


@pytest.mark.parametrize("acquisition", [EI(), PI()], ids=["EI", "PI"])
@pytest.mark.parametrize("objectives", [1, 2, 3, 4])
@pytest.mark.parametrize("constraints", [0, 2])
@pytest.mark.parametrize(("noise", "pending"), [(1e-5, NOTHING), (1e-5, PENDING), (0.2, PENDING)])
def test_gradients(acquisition, objectives, constraints, noise, pending):
    assert_gradient(scored(acquisition, belief(objectives, constraints, noise=noise), pending), NEW)


def test_a_margin_raises_the_incumbent():
    limited = belief(constraints=1)
    gain, margin = (limited.outcomes[name].posterior.predict(NEW) for name in "01")
    best = limited.standing.objectives[limited.standing.feasible].max()
    z = (gain.mean - best - 0.5 * limited.standing.spreads[0]) / gain.std
    expected = gain.std * (z * stats.norm.cdf(z) + stats.norm.pdf(z))
    score = scored(EI(), limited.with_margin(0.5))
    np.testing.assert_allclose(score(NEW), np.log(expected) + stats.norm.logcdf(margin.mean / margin.std))
    assert_gradient(score, NEW)


def test_a_front_has_no_margin():
    other = belief(objectives=2)
    assert other.with_margin(0.5) is other


def test_the_textbook_formulas():
    one = belief()
    posterior = one.outcomes["0"].posterior
    new, best = posterior.predict(NEW), posterior.predict(TRIED).mean.max()
    z = (new.mean - best) / new.std
    expected = new.std * (z * stats.norm.cdf(z) + stats.norm.pdf(z))
    np.testing.assert_allclose(scored(EI(), one)(NEW), np.log(expected), rtol=1e-6)
    np.testing.assert_allclose(scored(PI(margin=0), one)(NEW), stats.norm.logcdf(z), rtol=1e-6)


@pytest.mark.parametrize("sampled", [False, True], ids=["closed", "sampled"])
@pytest.mark.parametrize("constraints", [0, 1])
@pytest.mark.parametrize(("noise", "pending"), [(1e-5, NOTHING), (1e-5, PENDING), (0.2, PENDING)])
def test_one_objective_against_brute_force(sampled, constraints, noise, pending):
    one = belief(1, constraints, noise=noise, sampled=sampled)
    draws = joint_draws(one, np.concatenate([NEW, TRIED, pending]), 40_000)
    worth = np.where((draws[..., 1:] >= 0).all(axis=-1), draws[..., 0], -np.inf)
    incumbent = worth[:, len(NEW) :].max(axis=1, keepdims=True, initial=one.standing.reference[0])
    gains = np.maximum(worth[:, : len(NEW)] - incumbent, 0)
    improvement = np.exp(scored(EI(samples=4096), one, pending)(NEW))
    chance = np.exp(scored(PI(samples=4096, margin=0), one, pending)(NEW))
    assert gains.mean(axis=0).max() > 0.03
    np.testing.assert_allclose(improvement, gains.mean(axis=0), rtol=0.1, atol=0.006)
    np.testing.assert_allclose(chance, (gains > 0).mean(axis=0), rtol=0.1, atol=0.015)


@pytest.mark.parametrize("sampled", [False, True], ids=["closed", "sampled"])
@pytest.mark.parametrize(("objectives", "pending"), [(2, NOTHING), (2, PENDING), (3, NOTHING), (4, NOTHING)])
def test_hypervolume_gain_against_brute_force(sampled, objectives, pending):
    several, new = belief(objectives, sampled=sampled), NEW[:3]
    reference = several.standing.reference

    def volume(values):
        return moocore.hypervolume(values, ref=reference, maximise=True)

    gains = []
    for world in joint_draws(several, np.concatenate([new, TRIED, pending]), 1500):
        before = volume(world[3:])
        gains.append([volume(np.vstack([row, world[3:]])) - before for row in world[:3]])
    error = np.std(gains, axis=0) * (1 / 1500 + 1 / 512) ** 0.5
    found = np.exp(scored(EI(samples=512), several, pending)(new))
    assert (np.abs(found - np.mean(gains, axis=0)) < 3 * error + 1e-4).all()


def test_independent_base_samples_estimate_the_same():
    exact = np.exp(scored(EI(), belief())(NEW))
    plain = np.exp(scored(EI(samples=8192, quasi=False), belief(sampled=True))(NEW))
    np.testing.assert_allclose(plain, exact, rtol=0.1, atol=0.003)


def test_a_threshold_is_the_reference_point():
    two = belief(2)
    wanted = replace(two, objectives=(replace(two.objectives[0], threshold=0.25), two.objectives[1]))
    assert wanted.standing.reference[0] == 0.25


@pytest.mark.parametrize("sampled", [False, True], ids=["closed", "sampled"])
def test_hopeless_points_still_have_an_order(sampled):
    worst = TRIED[belief().standing.order[-1]]
    scores = scored(EI(), belief(sampled=sampled))(worst + np.array([[1e-3], [1e-2], [5e-2]]))
    assert np.isfinite(scores).all()
    assert scores[0] < scores[1] < scores[2]


@pytest.mark.parametrize("make", [lambda: EI(samples=0), lambda: EI(samples=1.5), lambda: PI(margin=-1)])
def test_wrong_options(make):
    with pytest.raises(InvalidInput):
        make()


def test_hopeless_points_keep_their_order():
    high, safe = belief(constraints=1).with_margin(30), Quantity(("1",), lambda v: v["1"] + 1e3, (1.0, 1e3))
    plain, risky = (scored(EI(), replace(high, constraints=(), risks=risks))(NEW) for risks in ((), (safe,)))
    assert (np.argsort(plain) == np.argsort(risky)).all() and (plain < risky).all()


def test_with_one_objective_the_reference_is_below_every_result():
    standing = belief().standing
    assert standing.reference <= standing.objectives.min() - standing.spreads[0]


def test_a_predictive_is_of_the_outcome_named_or_else_of_the_objective():
    limited = belief(constraints=1)
    for name, outcome in ((None, "0"), ("1", "1")):
        expected = limited.outcomes[outcome].posterior.predict(NEW).mean
        np.testing.assert_allclose(limited.predictive(name).moments(NEW)[0][0], expected)


def test_each_member_of_a_mixture_has_its_share_of_the_worlds():
    assert for_fantasies(np.array([1, 2]), 4).tolist() == [1, 1, 2, 2]
    assert for_fantasies(np.array([1]), 4).tolist() == [1]
