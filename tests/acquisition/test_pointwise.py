from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, stats

from nextbest import InvalidInput
from nextbest.acquisition import UCB, Custom, MaxValueEntropy, Uncertainty
from tests.acquisition.beliefs import NEW, NOTHING, PENDING, TRIED, assert_gradient, belief, posterior

OWN = Custom(lambda mean, std, best: np.tanh(mean - best) + std**2)


def scored(acquisition, belief, pending=NOTHING):
    return acquisition.score(belief, pending, np.random.default_rng(0))


@pytest.mark.parametrize("acquisition", [UCB(), Uncertainty(), MaxValueEntropy(), OWN], ids=type)
@pytest.mark.parametrize("constraints", [0, 2])
@pytest.mark.parametrize("pending", [NOTHING, PENDING], ids=["alone", "pending"])
def test_gradients(acquisition, constraints, pending):
    assert_gradient(scored(acquisition, belief(1, constraints), pending), NEW)


@pytest.mark.parametrize(("sampled", "tolerance"), [(False, 1e-9), (True, 0.02)])
def test_the_formulas(sampled, tolerance):
    one, new, best = (
        belief(sampled=sampled),
        posterior(0).predict(NEW),
        posterior(0).predict(TRIED).mean.max(),
    )
    np.testing.assert_allclose(scored(UCB(beta=4), one)(NEW), new.mean + 2 * new.std, atol=tolerance)
    np.testing.assert_allclose(scored(Uncertainty(), one)(NEW), new.std, atol=tolerance)
    np.testing.assert_allclose(scored(OWN, one)(NEW), np.tanh(new.mean - best) + new.variance, atol=tolerance)


def test_pending_points_are_believed_to_turn_out_as_predicted():
    before = posterior(0)
    after = before.condition(PENDING, before.predict(PENDING).mean).predict(NEW)
    np.testing.assert_allclose(scored(UCB(beta=1), belief(), PENDING)(NEW), after.mean + after.std, atol=1e-6)


def test_a_constraint_weights_the_score_by_its_chance():
    objective, margin = posterior(0).predict(NEW), posterior(1).predict(NEW)
    chance = stats.norm.cdf(margin.mean / margin.std)
    scores = scored(UCB(beta=0), belief(1, 1))(NEW)
    doubtful = chance < 0.99
    floors = (scores - chance * objective.mean)[doubtful] / (1 - chance[doubtful])
    assert np.ptp(floors) < 1e-6
    assert floors[0] < posterior(0).predict(TRIED).mean.min()


def entropy_lost(forecast, height):
    """By SciPy's own entropies: what each forecast loses when it is known to lie below `height`."""
    below = stats.truncnorm(-40, np.minimum((height - forecast.mean) / forecast.std, 40))
    return stats.norm.entropy() - below.entropy()


def test_one_height_of_the_optimum_explains_every_entropy_score():
    forecast, best = posterior(0).predict(NEW), posterior(0).predict(TRIED).mean.max()
    scores = scored(MaxValueEntropy(samples=1), belief())(NEW)
    top = scores.argmax()
    height = optimize.brentq(lambda at: entropy_lost(forecast, at)[top] - scores[top], best, best + 10)
    np.testing.assert_allclose(scores, entropy_lost(forecast, height), rtol=1e-6, atol=1e-12)


def test_entropy_is_averaged_over_the_largest_of_independent_forecasts():
    forecast, best = posterior(0).predict(NEW), posterior(0).predict(TRIED).mean.max()
    edges = np.linspace(best, best + 5, 101)
    below = stats.norm.cdf(edges[:, None], forecast.mean, forecast.std).prod(axis=1)
    heights = np.append(best, (edges[1:] + edges[:-1]) / 2)
    expected = np.diff(below, prepend=0) @ entropy_lost(forecast, heights[:, None])
    scores = scored(MaxValueEntropy(samples=20_000), replace(belief(), cover=lambda count, rng: NEW))(NEW)
    np.testing.assert_allclose(scores, expected, rtol=0.03, atol=1e-4)


def test_what_is_known_already_tells_nothing_of_the_optimum():
    score = scored(MaxValueEntropy(), belief())
    assert score(TRIED).max() < 1e-3 < score(NEW).max()


@pytest.mark.parametrize("function", [lambda mean, std, best: 1.0, lambda mean, std, best: mean * np.nan])
def test_a_formula_must_give_a_number_for_each_point(function):
    with pytest.raises(InvalidInput, match="one finite score for each"):
        scored(Custom(function), belief())


@pytest.mark.parametrize("beta", [-1, np.nan, "2"])
def test_a_wrong_beta(beta):
    with pytest.raises(InvalidInput, match="beta"):
        UCB(beta=beta)
