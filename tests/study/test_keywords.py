"""The keywords that swap parts of the default."""

import math

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

from nextbest import (
    Integer,
    InvalidInput,
    Maximize,
    Minimize,
    NextbestError,
    NotReady,
    Preference,
    RandomSearch,
    Real,
    Search,
    SpaceExhausted,
    StopWhenUnlikely,
    Study,
)
from nextbest.acquisition import EI, UCB, Thompson
from nextbest.gp import GP, Independent, MultiTaskGP, PreferenceGP, SparseGP

LINE = {"x": Real(10, 30)}
GRID = np.linspace(10, 30, 401)[:, None]


def dip(p):
    return 100 + (p["x"] - 17) ** 2


@pytest.mark.parametrize(
    "keywords",
    [
        {"space": {}},
        {"space": {"x": (0, 1)}},
        {"objective": "y"},
        {"objective": Minimize},
        {"objective": []},
        {"objective": Minimize("x")},
        {"objective": [Minimize("y"), Maximize("y")]},
        {"objective": [Minimize("a", of="2 * y"), Maximize("b", of="a**2")]},
        {"constraints": ["c == 2"]},
        {"constraints": ["x == 12"]},
        {"constraints": [5]},
        {"constraints": 5},
        {"constraints": ["__import__('os').getcwd() <= 1"]},
        {"objective": Preference(), "constraints": ["c <= 1"]},
        {"objective": Preference(), "model": GP()},
        {"objective": Minimize("z", of="2 * y"), "model": {"z": GP()}},
        {"model": PreferenceGP()},
        {"model": GP},
        {"model": "gp"},
        {"acquisition": EI},
        {"acquisition": "ei"},
        {"initial": -1},
        {"initial": "sobel"},
        {"initial": (5, 5)},
        {"search": 10},
        {"strategy": RandomSearch},
        {"callbacks": [1]},
        {"callbacks": 1},
        {"callbacks": lambda event: None},
        {"strategy": lambda history, count: []},
        {"seed": -1},
        {"seed": "0"},
    ],
    ids=lambda keywords: " ".join(keywords),
)
def test_wrong_keywords(keywords):
    with pytest.raises(InvalidInput):
        Study(**{"space": LINE, "objective": Minimize("y"), **keywords})


@pytest.mark.parametrize(
    "keywords",
    [
        {"model": GP()},
        {"model": SparseGP(inducing=8)},
        {"model": MultiTaskGP()},
        {"model": Independent()},
        {"model": {"y": RandomForestRegressor(8, random_state=0)}, "initial": 8},
        {"acquisition": lambda mean, std, best: mean + std},
        {"search": Search(restarts=1, samples=16)},
        {"initial": 0},
    ],
    ids=lambda keywords: repr(keywords)[:30],
)
def test_a_swapped_part_still_finds_the_optimum(keywords):
    study = Study(LINE, Minimize("y"), seed=0, **keywords).run(dip, 12)
    assert study.best.params["x"] == pytest.approx(17, abs=1)
    assert study.recommend().mean["y"] == pytest.approx(100, abs=3)


@pytest.mark.parametrize("initial", [8, ("sobol", 8), (8, "halton"), ("lhs", 8)], ids=repr)
def test_the_first_design_has_its_size_and_covers_the_range(initial):
    trials = Study(LINE, Minimize("y"), seed=0, initial=initial).run(dip, 9).trials
    assert [trial.reason == "first design" for trial in trials] == [True] * 8 + [False]
    assert sorted((trial.params["x"] - 10) // 2.5 for trial in trials[:8]) == list(range(8))


def test_a_misspelt_outcome_among_the_models():
    with pytest.raises(InvalidInput, match="Did you mean 'y'"):
        Study(LINE, Minimize("y"), model={"Y": GP()}).run(dip, 8)


@pytest.mark.parametrize("model", [GP(), MultiTaskGP(), RandomForestRegressor(3)], ids=type)
@pytest.mark.parametrize("extreme", [math.inf, 1e30, 1e200, -1.7e308])
def test_extreme_results_under_a_model_of_your_own(model, extreme):
    study = Study(LINE, Minimize("y"), seed=0, model=model).run(dip, 5)
    study.tell({"x": 29}, extreme)
    if abs(extreme) in (math.inf, 1e30):
        assert 10 <= study.ask().params["x"] <= 30
    else:
        with pytest.raises(NextbestError, match="Rescale"):
            study.ask()


def test_a_strategy_of_your_own_with_a_memory():
    def sweep(request):
        start = request.memory.get("next", 10)
        request.memory["next"] = start + request.count
        return [{"x": np.float32(start + step)} for step in range(request.count)]

    study = Study(LINE, Minimize("y"), strategy=sweep)
    assert [trial.params["x"] for trial in (study.ask(), *study.ask(2))] == [10, 11, 12]


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        (lambda request: {"x": 12}, "list"),
        (lambda request: [{"x": 12}] * 2, "at most"),
        (lambda request: [{"X": 12}], "Did you mean 'x'"),
        (lambda request: request.memory.update(seen={1}) or [{"x": 12}], "JSON"),
    ],
)
def test_a_faulty_strategy_adds_no_trial(strategy, message):
    study = Study(LINE, Minimize("y"), strategy=strategy)
    with pytest.raises(InvalidInput, match=message):
        study.ask()
    assert study.trials == ()


def test_repeats_only_on_request():
    space, rng = {"x": Integer(15, 19)}, np.random.default_rng(0)
    once = Study(space, Minimize("y"), seed=0).run(dip, 20)
    with pytest.raises(SpaceExhausted, match="repeats=True"):
        once.ask()
    again = Study(space, Minimize("y"), seed=0, repeats=True).run(lambda p: dip(p) + rng.normal(0, 0.3), 20)
    assert (len(once.trials), len(again.trials), again.recommend().params) == (5, 20, {"x": 17})
    assert len(again.ask(8)) == 8


@pytest.mark.parametrize("model", [None, GP()], ids=["default", "own"])
@pytest.mark.parametrize("acquisition", [EI(), UCB(), Thompson()], ids=type)
def test_a_callback_sees_the_posterior_and_the_acquisition_in_your_units(model, acquisition):
    events = []
    options = {"model": model, "acquisition": acquisition, "callbacks": lambda _, event: events.append(event)}
    study = Study(LINE, Minimize("y"), seed=0, initial=5, **options).run(dip, 6)
    assert [event.kind for event in events] == ["ask", "tell"] * 6
    assert events[0].posterior is None
    with pytest.raises(NotReady):
        events[0].acquisition(GRID)
    event, seen = events[-2], np.array([[trial.params["x"]] for trial in study.trials[:5]])
    assert event.posterior.predict(seen).mean == pytest.approx(dip({"x": seen[:, 0]}), abs=8)
    scores = event.acquisition(GRID)
    assert event.acquisition(event.trial)[0] >= scores.max() - 0.02
    told = np.array([[study.trials[5].params["x"]]])
    assert events[-1].posterior.predict(told).std < event.posterior.predict(told).std
    if model:
        assert [len(events[index].posterior.x) for index in (1, 9, 11)] == [1, 5, 6]


def test_a_callback_stops_a_run():
    def enough(study, event):
        return event.kind == "tell" and event.trial.id == 2

    assert len(Study(LINE, Minimize("y"), callbacks=enough).run(dip, 20).trials) == 3


def test_a_run_stops_when_a_gain_is_unlikely():
    study = Study(LINE, Minimize("y"), seed=0, callbacks=StopWhenUnlikely(0.1, patience=3)).run(dip, 40)
    assert len(study.trials) < 20
    assert study.best.outcomes["y"] < 100.1


def test_a_run_in_a_context_stops_by_the_gain_within_it():
    stop = StopWhenUnlikely(0.1, patience=6)
    study = Study(LINE | {"day": Real(0, 1)}, Minimize("y"), seed=0, callbacks=stop)
    for x in np.linspace(10, 30, 11):
        study.tell({"x": x, "day": 0}, dip({"x": x}) - 50)
    study.run(dip, 40, fixed={"day": 1})
    values = np.array([trial.outcomes["y"] for trial in study.trials[11:]])
    assert 6 < len(values) < 20
    assert values[:-6].min() < 100.2


@pytest.mark.parametrize("options", [{"gain": 0}, {"chance": 1}, {"patience": -1}, {"patience": "3"}])
def test_a_wrong_stopping_rule(options):
    with pytest.raises(InvalidInput):
        StopWhenUnlikely(**{"gain": 1} | options)


@pytest.mark.parametrize("vector", [False, True])
def test_the_cpu_as_a_device_agrees_with_numpy(vector):
    pytest.importorskip("torch")
    answers = []
    for device in (None, "cpu"):
        study = Study(LINE, Minimize("z", of="sum(y)") if vector else Minimize("y"), seed=0, device=device)
        for x in np.linspace(10, 30, 8):
            y = np.sin(x / np.arange(2, 5)) + 0.1 * np.sin(50 * x * np.arange(1, 4))
            study.tell({"x": x}, {"y": y if vector else y[0]})
        estimate = study.predict(GRID[::80])["y"]
        chosen = [each.params["x"] for each in (*study.ask(2), study.recommend())]
        answers.append(np.concatenate([estimate.mean.ravel(), estimate.std.ravel(), chosen]))
    np.testing.assert_allclose(*answers, rtol=1e-3, atol=1e-4)


def test_a_whole_float_is_a_count():
    study = Study(LINE, Minimize("y"), callbacks=StopWhenUnlikely(0.1, patience=2.0))
    assert len(study.ask(2.0)) == 2
