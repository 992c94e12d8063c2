"""What speaks against stopping must reach the user: bad runs, bounds, gaps in a front, and rounding."""

import math

import numpy as np
import pytest

from nextbest import Integer, Maximize, Minimize, Real, Space, Study
from nextbest.advice.gains import Outlook
from nextbest.front.briefing import Briefing

SQUARE = {"x": Real(0, 1), "z": Real(0, 1)}
SEEDS = range(3)


def mapped(goal, measure, rng, count=40, space=SQUARE, **options):
    study = Study(space, goal, seed=0, **options)
    for point in study.space.region().sample(count, rng):
        study.tell(setting := study.space.decode(point), measure(**setting))
    return study


def hill(rng):
    """A yield of 90 at a random setting, and that setting."""
    top = dict(zip(SQUARE, rng.uniform(0.3, 0.7, 2).round(2).tolist(), strict=True))
    return (lambda x, z: 90 - 100 * math.dist((x, z), top.values()) ** 2 + 0.3 * rng.normal()), top


@pytest.mark.parametrize("seed", SEEDS)
def test_a_run_far_beyond_a_limit_is_not_explained_away(seed):
    rng = np.random.default_rng(seed)
    measure, top = hill(rng)

    def run(x, z):
        return {"y": measure(x, z), "impurity": 0.2 + 0.1 * x + 0.01 * rng.normal()}

    study = mapped(Maximize("y"), run, rng, constraints="impurity <= 0.5")
    study.tell(top, run(**top))
    study.tell(top, run(**top))
    assert study.decide(5).action == "stop" and study.chance_feasible(top) > 0.99
    study.tell(top, run(**top) | {"impurity": rng.uniform(1, 3)})
    assert study.chance_feasible(top) <= 0.8
    assert study.decide(5).action != "stop"


@pytest.mark.parametrize("seed", SEEDS)
def test_a_poor_run_at_the_pick_must_be_outweighed_by_good_ones(seed):
    rng = np.random.default_rng(seed)
    measure, top = hill(rng)
    study = mapped(Maximize("y"), measure, rng)
    for drop in (0, 0, rng.uniform(20, 40)):
        study.tell(top, measure(**top) - drop)
    decision = study.decide(5)
    assert decision.action == "confirm" and "badly in trial 42" in decision.reason
    for _ in range(decision.confirming_runs):
        study.tell(top, measure(**top))
    assert study.decide(5).action == "stop"


@pytest.mark.parametrize("seed", SEEDS)
def test_a_run_at_the_pick_that_fell_off_a_cliff_is_a_bad_run(seed):
    rng = np.random.default_rng(seed)
    measure, top = hill(rng)
    study = mapped(Maximize("y"), lambda x, z: -1000 if x > 0.85 else measure(x, z), rng, 60)
    for _ in range(3):
        study.tell(top, measure(**top) + 1)
    assert "count as failures" in " ".join(Briefing.of(study, None).remarks)
    assert study.decide(5).action == "stop"
    study.tell(top, -1000)
    decision = study.decide(5)
    assert decision.action != "stop" and decision.confirming_runs >= 5


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("rising", [True, False])
def test_a_bound_that_holds_the_best_back_is_named(seed, rising):
    rng = np.random.default_rng(seed)
    slope, middle = rng.uniform(0.2, 0.5) * (1 if rising else -1), rng.uniform(0.3, 0.7)
    study = Study({"heat": Integer(60, 100), "z": Real(0, 1)}, Maximize("y"), seed=seed)
    decision = study.run(lambda p: slope * p["heat"] - 20 * (p["z"] - middle) ** 2, 16).decide(1)
    (bound,) = decision.bounds
    assert (bound.name, bound.value, bound.beyond) == (("heat", 100, 110) if rising else ("heat", 60, 50))
    assert bound.gain == pytest.approx(10 * abs(slope), rel=0.35)
    assert f"{'upper' if rising else 'lower'} bound of heat" in str(decision)


@pytest.mark.parametrize("measure", [lambda p: -((p["x"] - 1) ** 2), lambda p: -p["x"]], ids=["peak", "zero"])
def test_a_bound_at_a_peak_or_at_zero_is_not_named(measure):
    assert not Study({"x": Real(0, 1)}, Maximize("y"), seed=0).run(measure, 12).decide(0.02).bounds


@pytest.mark.parametrize("seed", SEEDS)
def test_the_chance_of_a_gain_is_measured_from_the_recommendation(seed):
    rng = np.random.default_rng(seed)
    study = mapped(Maximize("y"), lambda x, z: np.sin(3 * x) + z + 0.4 * rng.normal(), rng, 25)
    assert study.chance_of_gain(0.2) == study.decide(0.2).chance_of_gain


@pytest.mark.parametrize("seed", SEEDS)
def test_the_usual_gain_of_a_loss_with_diverged_runs_is_a_small_part_of_it(seed):
    rng = np.random.default_rng(seed)
    edge = rng.uniform(0.3, 0.45)

    def loss(p):
        return rng.uniform(2, 5) if p["x"] > edge else 0.09 + (p["x"] - 0.2) ** 2 + (p["z"] - 0.5) ** 2

    study = Study(SQUARE, Minimize("y"), seed=seed).run(loss, 25)
    assert study.decide().worthwhile["y"] < study.best.outcomes["y"] / 2


@pytest.mark.parametrize("seed", SEEDS)
def test_a_gap_in_the_front_is_a_gain(seed):
    def decided(places):
        study = Study({"x": Real(0, 1)}, [Maximize("a"), Maximize("b")], seed=0)
        for x in places:
            study.tell({"x": x}, {"a": math.sin(1.5 * x), "b": math.cos(1.5 * x)})
        return study.decide({"a": 0.06, "b": 0.06})

    even, start = np.linspace(0, 1, 41), np.random.default_rng(seed).uniform(0.2, 0.5)
    assert decided(even[(even < start) | (even > start + 0.3)]).chance_of_gain > 0.5
    assert decided(even).action != "go on"


@pytest.mark.parametrize("seed", SEEDS)
def test_a_compromise_is_a_listed_trade_off_though_it_is_off_the_steps(seed):
    rng = np.random.default_rng(seed)
    study = Study({name: Real(0, 1, step=0.01) for name in "xz"}, [Maximize("a"), Maximize("b")])
    for x, z in rng.random((30, 2)):
        study.tell({"x": x, "z": z}, {"a": x + 0.3 * rng.normal(), "b": z - x + 0.3 * rng.normal()})
    (trial,) = study.recommend().trials
    assert trial in study.pareto


def test_the_range_at_the_pick_allows_for_rounding():
    held = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        top, level = rng.uniform(0.2, 0.8, 2), rng.uniform(80, 85)

        def truth(x, z, top=top, level=level):
            return level - 60 * math.dist((x, z), top) ** 2

        study = mapped(Maximize("y"), lambda x, z: 5 * round(truth(x, z) / 5), rng, 25)
        study.tell(pick := study.best.params, study.best.outcomes["y"])
        low, high = study.predict(pick)["y"].interval(noise=False)
        held.append(low <= truth(**pick) <= high)
        assert high - low < 8
    assert sum(held) >= 8


@pytest.mark.parametrize("seed", SEEDS)
def test_a_repeat_is_the_same_setting_on_stepped_parameters(seed):
    rng = np.random.default_rng(seed)
    study = Study({"a": Integer(1, 30), "b": Integer(1, 30)}, Minimize("y"), seed=seed)
    study.run(lambda p: 1 + ((p["a"] - 9) ** 2 + (p["b"] - 20) ** 2) / 500 + 0.2 * rng.normal(), 22)
    repeats = [each for each in study.trials if "repeat" in each.reason]
    assert repeats and all(each.params in [t.params for t in study.trials[: each.id]] for each in repeats)


def test_a_search_goes_up_to_the_edge_of_a_cliff():
    gaps = []
    for seed in range(4):
        edge = np.random.default_rng(seed).uniform(0.55, 0.8)

        def loss(p, edge=edge):
            return 1000.0 if p["x"] > edge else edge - p["x"] + (p["z"] - 0.4) ** 2

        gaps.append(Study(SQUARE, Minimize("y"), seed=seed).run(loss, 25).best.outcomes["y"])
    assert np.mean(gaps) < 0.02


def test_the_advice_says_that_a_function_may_hide_an_island():
    def remarks(constraint):
        study = mapped(
            Maximize("y"), lambda x, z: x + z, np.random.default_rng(0), 8, Space(SQUARE, [constraint])
        )
        return " ".join(Briefing.of(study, None).remarks)

    assert "separate region" in remarks(lambda p: p["x"] < 0.5)
    assert "separate region" not in remarks("x < 0.5")


def test_the_calibrated_chance_moves_the_right_way_with_each_sign():
    usual = Outlook(1, foreseen=0.1, uncertainty=1, size=0.3, room=0.03, among_choices=False)
    for name, value in {"foreseen": 0.5, "uncertainty": 5, "size": 0.03, "room": 0.2}.items():
        assert usual._replace(**{name: value}).chance() > usual.chance()
    assert usual._replace(ceiling=0).chance() == 0
    assert usual._replace(foreseen=0, uncertainty=0, room=0).chance() < 0.02
