"""Look-ahead acquisitions against slow sampled references, and the interface that they are written on."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.ensemble import ExtraTreesRegressor

from nextbest import Categorical, Integer, InvalidInput, Maximize, Minimize, NotReady, Real, Space, Study
from nextbest.acquisition import (
    EI,
    Acquisition,
    BatchAcquisition,
    JointEntropy,
    KnowledgeGradient,
    PredictiveEntropy,
    Score,
    if_feasible,
    maximize,
)
from nextbest.acquisition.belief import Quantity
from nextbest.acquisition.lookahead import exact_gain, information, sampled_gain
from nextbest.gp import GP, Averaged, Poisson
from tests.acquisition.beliefs import (
    NEW,
    NOTHING,
    PENDING,
    TRIED,
    assert_gradient,
    belief,
    joint_draws,
    posterior,
)

ALL = [KnowledgeGradient(), JointEntropy(), PredictiveEntropy()]
CHOICES, POINTS, NOISE = NEW[:6], NEW[6:], 0.3


def rng():
    return np.random.default_rng(0)


def updated(index, point, pending, results):
    """Means (s, a + 1) and variances at the choices and the point, after refitting with each result."""
    model = posterior(index, NOISE)
    model = model.condition(pending, model.predict(pending).mean) if len(pending) else model
    forecast, options = model.predict(point[None], noise=True), np.vstack([CHOICES, point])
    centre, high = (
        model.condition(point[None], forecast.mean + z * forecast.std).predict(options) for z in (0, 1)
    )
    return centre.mean + results[:, None] * (high.mean - centre.mean), centre.variance


def gain(values):
    return values.max(axis=1).mean() - values.mean(axis=0).max()


@pytest.mark.parametrize("pending", [NOTHING, PENDING])
def test_the_knowledge_gradient_is_the_rise_in_the_best_mean_after_a_refit(pending):
    results = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    expected = [gain(updated(0, point, pending, results)[0]) for point in POINTS]
    exact = exact_gain(belief(noise=NOISE).predictive().given(pending), CHOICES)
    np.testing.assert_allclose(np.exp(exact(POINTS)), expected, rtol=0.02)


@pytest.mark.parametrize("pending", [NOTHING, PENDING])
def test_the_knowledge_gradient_of_a_computed_objective(pending):
    computed = Quantity(("0", "1"), lambda values: values["1"] - (values["0"] - 0.3) ** 2)
    both = replace(belief(2, noise=NOISE), objectives=(computed,))
    results, expected = rng().standard_normal((2, 50_000)), []
    for point in POINTS:
        (first, variance), (second, _) = (updated(index, point, pending, results[index]) for index in (0, 1))
        expected.append(gain(second - (first - 0.3) ** 2 - variance))
    estimates = [
        sampled_gain(both, CHOICES, pending, np.random.default_rng(seed), 128, 128)(POINTS)
        for seed in range(16)
    ]
    np.testing.assert_allclose(np.exp(estimates).mean(axis=0), expected, rtol=0.05, atol=0.003)


def test_predictive_entropy_against_draws_sorted_by_their_optimum():
    given, optima = belief(noise=NOISE), np.array([[0, 2, 3]])
    known = PredictiveEntropy().knowledge(given.predictive(), CHOICES, optima, None)
    draws, expected = joint_draws(given, NEW, 200_000)[..., 0], []
    for own in draws[:, 6:].T:
        winners = np.column_stack([draws[:, :6], own]).argmax(axis=1)
        left = np.array([own[winners == optimum].var() for optimum in optima[0]])
        expected.append(0.5 * np.log((own.var() + NOISE**2) / (left + NOISE**2)).mean())
    np.testing.assert_allclose(
        np.exp(information(given.predictive(), CHOICES, known)(POINTS)), expected, rtol=0.15
    )


def test_joint_entropy_against_truncated_draws_after_a_refit():
    given, optima, heights = belief(noise=NOISE), np.array([[0, 2]]), np.array([[1.1, 1.5]])
    known = JointEntropy().knowledge(given.predictive(), CHOICES, optima, heights)
    model, left = posterior(0, NOISE), []
    for optimum, height in zip(optima[0], heights[0], strict=True):
        draws = model.condition(CHOICES[[optimum]], [height], noise=0.0).sample(POINTS, 100_000, seed=0)
        left.append(np.var(draws, axis=0, where=draws < height))
    expected = 0.5 * np.log(model.predict(POINTS, noise=True).variance / (np.array(left) + NOISE**2)).mean(
        axis=0
    )
    np.testing.assert_allclose(
        np.exp(information(given.predictive(), CHOICES, known)(POINTS)), expected, atol=0.004
    )


class Spy(Acquisition):
    """Keeps the belief that a study hands to it."""

    def score(self, belief, pending, rng):
        vars(self)["belief"] = belief
        return Score(lambda points: points[:, 0])


@cache
def default_belief(results=19, noise=0.1):
    """That of the default model, a mixture with warps, for a minimum under a constraint."""
    space, spy = {"a": Real(1, 100, log=True), "b": Real(-5, 5)}, Spy()
    study = Study(space, Minimize("y"), constraints=["c <= 0.2"], acquisition=spy, seed=0)
    for (a, b), error in zip(np.vstack([TRIED, NEW]), rng().normal(0, noise, results), strict=False):
        study.tell(
            {"a": 100**a, "b": 10 * b - 5},
            {"y": np.exp(a + b + error), "c": np.sin(5 * a) + error, "unread": 50 * b},
        )
    study.ask()
    return spy.belief


@pytest.mark.parametrize("acquisition", ALL)
def test_gradients(acquisition):
    assert default_belief(7, 0.5).members > 1
    for each in belief(noise=0.1), belief(1, 1, noise=0.1), default_belief(7, 0.5):
        assert_gradient(acquisition.score(each, PENDING, rng()), 0.05 + 0.5 * POINTS)


def test_the_weight_of_a_constraint_is_its_chance():
    margin = posterior(1).predict(NEW)
    score = if_feasible(Score(lambda points: points[:, 0]), belief(1, 1), rng())
    np.testing.assert_allclose(score(NEW), NEW[:, 0] + stats.norm.logcdf(margin.mean / margin.std))


def test_a_predictive_takes_points_and_gives_any_outcome_in_its_units():
    objective, unread = default_belief().predictive(), default_belief().predictive("unread")
    mean = objective.moments(POINTS)[0]
    assert np.corrcoef(mean.mean(axis=0), POINTS.sum(axis=1))[0, 1] < -0.9
    np.testing.assert_allclose(objective.measured(mean).mean(axis=0), np.exp(POINTS.sum(axis=1)), rtol=0.2)
    np.testing.assert_allclose(
        unread.measured(unread.moments(POINTS)[0]).mean(axis=0), 50 * POINTS[:, 1], atol=1
    )
    with pytest.raises(NotReady, match="unknown"):
        default_belief().predictive("unknown")


def test_fantasies_and_joint_predictions_agree_with_the_covariance():
    for model in default_belief().predictive(), belief(noise=NOISE).predictive():
        (mean, variance), whole = model.moments(NEW), model.covariance(NEW, NEW)
        means, blocks = model.joint(NEW.reshape(4, 3, 2))
        np.testing.assert_allclose(means[:, 2], mean[:, 6:9])
        np.testing.assert_allclose(blocks[:, 2], whole[:, 6:9, 6:9], atol=1e-10)
        results, after = model.fantasise(NEW[:1], 3, rng())
        gains = (whole[:, 0] / (variance[:, :1] + model.noise)).repeat(3, axis=0)
        mean, variance = mean.repeat(3, axis=0), variance.repeat(3, axis=0)
        expected = mean + gains * (results - mean[:, :1]), variance - gains * whole[:, 0].repeat(3, axis=0)
        np.testing.assert_allclose(after.moments(NEW), expected, atol=1e-7)
        assert after.fantasise(NEW[1:3], 2, rng())[1].covariance(NEW, NEW).shape == (2 * len(mean), 12, 12)


@pytest.mark.parametrize("acquisition", ALL)
def test_a_study_finds_a_constrained_optimum_in_batches(acquisition):
    space = {"x": Real(-2, 2), "kind": Categorical(["a", "b"])}
    study = Study(space, Minimize("y"), constraints=["c >= 0.5"], acquisition=acquisition, seed=0)
    study.run(lambda p: {"y": p["x"] ** 2 + (p["kind"] == "a"), "c": p["x"]}, 15, batch=2, progress=False)
    assert study.recommend().params == {"x": pytest.approx(0.6, abs=0.15), "kind": "b"}


@pytest.mark.parametrize("acquisition", ALL)
@pytest.mark.parametrize("model", [Averaged(samples=2), ExtraTreesRegressor(4), GP(likelihood=Poisson())])
def test_other_models(acquisition, model):
    study = Study({"x": Integer(0, 30)}, Maximize("y"), model=model, acquisition=acquisition, seed=0)
    assert len({trial.params["x"] for trial in study.run(lambda p: p["x"], 6, progress=False).trials}) == 6


@pytest.mark.parametrize("acquisition", ALL)
def test_a_cost_divides_the_gain_and_a_fidelity_is_lowered(acquisition):
    def scores(**keywords):
        events = []
        study = Study(
            {"x": Real(1, 9)},
            Maximize("y"),
            acquisition=acquisition,
            seed=0,
            callbacks=lambda _, event: events.append(event),
            **keywords,
        )
        for x in 1, 3, 5, 7, 9:
            study.tell({"x": x}, np.sin(x))
        study.ask()
        return events[-1].acquisition([{"x": 2}, {"x": 8}])

    np.testing.assert_allclose(np.diff(scores(cost="x") - scores()), -np.log(4))
    space = {"x": Real(0, 3), "rows": Integer(1, 100, fidelity=True)}
    study = Study(space, Maximize("y"), acquisition=acquisition, seed=0)
    study.run(lambda p: np.sin(p["x"]) - 1 / p["rows"], 7, progress=False)
    assert min(trial.params["rows"] for trial in study.trials) < study.recommend().params["rows"] == 100


@pytest.mark.parametrize("acquisition", ALL)
def test_noise_free_results_on_a_large_level(acquisition):
    study = Study(
        {"x": Real(0, 1), "z": Real(0, 1)}, Minimize("y"), acquisition=acquisition, model=GP(), seed=0
    )
    study.run(lambda p: 1e9 + 1e-2 * ((p["x"] - 0.3) ** 2 + (p["z"] - 0.6) ** 2), 22, progress=False)
    assert study.recommend().params == pytest.approx({"x": 0.3, "z": 0.6}, abs=0.06)


def test_only_the_knowledge_gradient_serves_a_computed_objective():
    def run(acquisition):
        study = Study(
            {"x": Real(0, 3)}, Minimize("miss", of="sum((curve - 1.5) ** 2)"), acquisition=acquisition, seed=0
        )
        return study.run(
            lambda p: {"curve": p["x"] + np.sin(p["x"]) * np.array([-0.2, 0, 0.2])}, 7, progress=False
        )

    assert run(KnowledgeGradient()).recommend().params["x"] == pytest.approx(1.5, abs=0.05)
    with pytest.raises(InvalidInput, match="computed"):
        run(JointEntropy())


@dataclass(frozen=True)
class Apart(BatchAcquisition):
    """Best where a pair lies 0.4 apart about 0.6. The best single point, 0.6, is no part of that pair."""

    def batch_score(self, belief, rng):
        return lambda batches: (
            -((np.ptp(batches[..., 0], axis=1) - 0.4) ** 2) - (batches[..., 0].mean(axis=1) - 0.6) ** 2
        )


def test_a_batch_is_searched_jointly():
    points, values = Apart().suggest(posterior(0), [(0, 2), (0, 1)], 2, seed=0, return_values=True)
    np.testing.assert_allclose(np.sort(points[:, 0]), [0.4, 0.8], atol=0.01)
    assert values[-1] == pytest.approx(0, abs=1e-4)
    study = Study(
        {"x": Real(0, 10), "c": Categorical(["u", "v"])}, Maximize("y"), acquisition=Apart(), seed=0
    )
    study.run(lambda p: p["x"], 5, progress=False)
    assert sorted(trial.params["x"] for trial in study.ask(2)) == pytest.approx([4, 8], abs=0.1)


def test_a_joint_batch_takes_what_is_left_of_a_finite_space():
    study = Study({"x": Integer(0, 6)}, Maximize("y"), acquisition=Apart(), seed=0)
    study.run(lambda p: p["x"], 5, progress=False).ask(4)
    assert sorted(trial.params["x"] for trial in study.trials) == list(range(7))


def test_suggest_gives_the_value_that_it_reached():
    points, values = EI().suggest(posterior(0), [(0, 1)] * 2, seed=0, return_values=True)
    np.testing.assert_allclose(values, EI()(posterior(0))(points))


def test_a_maximiser_of_ones_own():
    def simplex(score, bounds, rng):
        return optimize.minimize(
            lambda x: -score(x[None])[0], bounds.mean(axis=1), bounds=bounds, method="Nelder-Mead"
        ).x

    found = maximize(lambda x: -((x - 3) ** 2).sum(axis=1), [(0, 10), (2, 5)], search=simplex)
    np.testing.assert_allclose(found, [3, 3], atol=1e-2)
    space = Space({"x": Real(0, 10), "n": Integer(0, 4)}, "x <= 6")
    study = Study(
        space, Maximize("y"), acquisition=EI(), search=lambda score, bounds, rng: [0.3, 0.55], seed=0
    )
    study.run(lambda p: p["x"], 7, progress=False)
    assert study.trials[5].params == {"x": 3, "n": 2} != study.trials[6].params
    with pytest.raises(InvalidInput, match="maximiser must return"):
        maximize(lambda x: x[:, 0], [(0, 1)], search=lambda *_: [1, 2])
