"""The beliefs that a study builds, with its warps and views."""

import math

import numpy as np
import pytest

from nextbest import Categorical, Maximize, Minimize, Preference, RandomSearch, Real, Space, Study
from nextbest.acquisition import EI, EUBO, UCB, Thompson
from nextbest.advice.gains import Prospects
from nextbest.advice.recommendation import cautious_score
from nextbest.gp import GP, MultiTaskGP
from nextbest.support.errors import InvalidInput
from tests.acquisition.beliefs import NEW, TRIED, assert_gradient, belief, joint_draws

SPACE = {
    "x": Real(-5, 20),
    "rate": Real(1e-3, 1, log=True),
    "site": Categorical(["A", "B", "C"]),
    "extra": Real(0, 3, when="site == 'A'"),
}
LINE = {"x": Real(0, 1)}


class Watching:
    """Random search that keeps its requests."""

    def __init__(self):
        self.requests = []

    def __call__(self, request):
        self.requests.append(request)
        return RandomSearch()(request)

    def last(self):
        request = self.requests[-1]
        return request.models.belief(request.region), request.region


def measure(p):
    rough = 0.05 * math.sin(1e3 * p["x"])
    level = math.sin(p["x"] / 4) + 0.2 * math.log(p["rate"]) + 0.3 * p.get("extra", 1) + rough
    return math.nan if p["x"] > 13 else {"y": math.exp(level), "c": 40 * math.cos(p["x"] / 3) + 20 * rough}


@pytest.mark.parametrize("model", [None, GP()], ids=["default", "own"])
@pytest.mark.parametrize("fixed", [None, {"site": "A"}])
@pytest.mark.parametrize("goal", [Minimize("y"), Maximize("z", of="3 - 2 * y")], ids=["plain", "line"])
def test_gradients_through_views_and_warps_with_a_constraint_and_failures(model, fixed, goal):
    watching, rng = Watching(), np.random.default_rng(99)
    study = Study(SPACE, goal, constraints=["c <= 10"], seed=0, strategy=watching, model=model)
    study.run(measure, 20).ask(fixed=fixed)
    believed, region = watching.last()
    assert believed.risks
    points, pending = np.split(region.sample(14, rng), [12])
    for score in (
        EI().score(believed, pending, rng),
        UCB().score(believed, pending, rng),
        Thompson().score(believed, pending, rng),
        cautious_score(believed, rng),
    ):
        assert_gradient(score, points, [0, 1, 3])


def test_the_gradient_of_a_pair_under_a_learnt_utility():
    watching, rng = Watching(), np.random.default_rng(99)
    study = Study(SPACE, Preference(), seed=0, strategy=watching)
    for _ in range(6):
        study.prefer(*sorted(study.ask(2), key=lambda each: abs(each.params["x"] - 5)))
    study.ask()
    believed, region = watching.last()
    points = region.sample(12, rng)
    assert_gradient(EUBO().score(believed, points[:1], rng), points[1:], [0, 1, 3])


def test_the_incumbent_is_taken_within_the_context_where_inactive_values_do_not_count():
    watching = Watching()
    study = Study(SPACE, Minimize("y"), strategy=watching)
    for number, rest in enumerate([{"site": "A", "extra": 1}, {"site": "A", "extra": 2}, {"site": "B"}]):
        study.tell({"x": number, "rate": 0.1, **rest}, number)
    study.ask(fixed={"extra": 2})
    assert [study.space.decode(point)["x"] for point in watching.last()[0].tried] == pytest.approx([1, 2])


def test_a_multi_task_model_lets_named_outcomes_inform_each_other():
    def error(model):
        study = Study(LINE, Maximize("dear"), model=model)
        for index, x in enumerate(np.linspace(0, 1, 31)):
            wave = math.sin(14 * x)
            study.tell({"x": x}, {"dear": 5 + 3 * wave if index < 12 else math.nan, "cheap": -wave})
        xs = np.linspace(0.5, 1, 20)
        assert len(study.cross_validate()["dear"].trials) == 12
        return np.abs(study.predict(xs[:, None])["dear"].mean - (5 + 3 * np.sin(14 * xs))).max()

    assert error(MultiTaskGP()) < 0.3
    assert error(GP()) > 1.5


def test_draws_of_jointly_modelled_outcomes_keep_their_correlation():
    study = Study(LINE, Minimize("gap", of="a - b"), model=MultiTaskGP())
    for x in np.linspace(0, 0.5, 10):
        study.tell({"x": x}, {"a": math.sin(9 * x) + 1, "b": math.sin(9 * x)})
    far = study.predict({"x": 1})
    assert far["gap"].std < 0.1 * far["a"].std


@pytest.mark.parametrize("amount", [0.3, 1.0])
def test_the_chance_of_a_gain_against_brute_force(amount):
    region = Space({"a": Real(0, 1), "b": Real(0, 1)}, candidates={"a": NEW[:, 0], "b": NEW[:, 1]}).region()
    one = belief()
    draws = joint_draws(one, np.concatenate([TRIED, NEW]), 20_000)[..., 0]
    expected = np.mean(draws.max(axis=1) > draws[:, 0] + amount)
    outlook = Prospects.of(one, region, TRIED[0], np.random.default_rng(0)).outlook(np.array([amount]))
    assert outlook.foreseen == pytest.approx(expected, abs=0.06)


def test_reasons():
    def reason(acquisition):
        study = Study(LINE, Maximize("y"), acquisition=acquisition, seed=0)
        for x in (0.3, 0.35, 0.4, 0.45, 0.5, 0.55):
            study.tell({"x": x}, -((x - 0.42) ** 2))
        return study.ask().reason

    assert reason(UCB(beta=0)) == "promising"
    assert reason(lambda mean, std, best: std) == "exploring, outside all that was tried"


def test_a_model_is_not_held_by_what_its_first_results_suggested():
    predictions = []
    for asks_early in (True, False):
        study = Study({"x": Real(0, 1), "t": Real(0, 1)}, Maximize("s", of="sum(y) - x"), seed=0, initial=3)
        for number, (x, t) in enumerate(np.random.default_rng(0).random((9, 2))):
            t = t if number > 2 else 0.05
            study.tell({"x": x, "t": t}, {"y": [x, t, 3]})
            if asks_early and number == 2:
                study.cancel(study.ask())
        predictions.append(study.predict({"x": 0.5, "t": 0.4})["y"].mean)
    assert predictions[0] == pytest.approx(predictions[1])
    assert predictions[0] == pytest.approx([0.5, 0.4, 3], abs=0.02)


def test_an_entry_that_was_never_measured_is_named():
    study = Study({"x": Real(0, 1)}, Minimize("first", of="v[0]"), initial=2, seed=0)
    for x in (0.2, 0.5, 0.8):
        study.tell({"x": x}, {"v": [x, math.nan, 1.0]})
    with pytest.raises(InvalidInput, match=r"v\[1\] is NaN in every result"):
        study.ask()
