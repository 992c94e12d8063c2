"""Costs, durations, fidelities and stand-ins."""

import math

import numpy as np
import pytest

from nextbest import Integer, InvalidInput, Maximize, Minimize, Ordinal, Real, Study

SQUARE = {"x": Real(0, 1), "size": Real(1, 100, log=True)}


@pytest.mark.parametrize("cost", ["size", "seconds"])
def test_a_known_or_a_learnt_cost_steers_to_what_is_cheap_and_as_good(cost):
    def measure(p):
        return {"loss": math.sin(9 * p["x"]) * p["x"], "seconds": p["size"]}

    studies = [Study(SQUARE, Minimize("loss"), cost=cost, seed=seed).run(measure, 16) for seed in range(3)]
    sizes = np.array([[trial.params["size"] for trial in study.trials] for study in studies])
    assert [study.spent for study in studies] == pytest.approx(sizes.sum(axis=1))
    assert np.median(sizes[:, 6:]) < 2


def test_durations_are_kept_and_shown_and_change_no_suggestion():
    def tried(seconds):
        study = Study(SQUARE, Minimize("loss"), seed=0)
        for _ in range(7):
            trial = study.ask()
            study.tell(trial, trial.params["x"], duration=seconds(trial.params["x"]))
        return study.to_frame()

    slow, quick = tried(lambda x: 1 / (x + 0.01)), tried(lambda x: 1)
    assert slow["x"].equals(quick["x"])
    copy = Study(SQUARE, Minimize("loss"))
    assert [(each.duration, list(each.outcomes)) for each in copy.tell(quick)] == [(1, ["loss"])] * 7


def test_duration_is_the_clock_unless_an_outcome_has_that_name(monkeypatch):
    study = Study(SQUARE, Minimize("loss"), cost="duration")
    monkeypatch.setattr("time.time", lambda: 100.0)
    first, second = study.ask(2)
    monkeypatch.setattr("time.time", lambda: 130.0)
    assert study.tell(first, 1.0).cost == 30
    assert study.tell(second, {"loss": 1.0, "duration": 7}).cost == 7


def test_a_failure_without_a_cost_is_charged_the_usual_one():
    study = Study(SQUARE, Minimize("loss"), cost="price", seed=0)
    study.tell(study.ask(), {"loss": 1, "price": 2})
    study.run(lambda p: 1 / 0, cost_budget=7)
    assert (len(study.trials), study.spent) == (4, 8)


def test_a_cost_must_be_positive_and_be_given():
    with pytest.raises(InvalidInput, match="must be positive"):
        Study(SQUARE, Minimize("loss"), cost="x - 0.5")
    study = Study(SQUARE, Minimize("loss"), cost="price")
    trial = study.ask()
    for result, words in (({"price": 0}, "must be positive"), ({"prise": 1}, "'prise'")):
        with pytest.raises(InvalidInput, match=words):
            study.tell(trial, {"loss": 1} | result)
    assert study.trials[0].state == "pending"


@pytest.mark.parametrize(
    ("fidelity", "full", "share"),
    [
        (Integer(1, 81, log=True, fidelity=True), 81, lambda value: value / 81),
        (Real(0, 1, fidelity=True), 1, lambda value: value),
        (Ordinal(["coarse", "fine"], fidelity=True), "fine", lambda value: 1 if value == "fine" else 0.1),
    ],
)
def test_cheap_trials_inform_but_advice_is_about_the_real_thing(fidelity, full, share):
    def flattering(p):
        return (p["x"] - 0.3) ** 2 + 0.2 * share(p["effort"])

    study = Study({"x": Real(0, 1), "effort": fidelity}, Minimize("loss"), seed=0)
    study.run(flattering, cost_budget=4)
    assert study.spent == pytest.approx(sum(share(each.params["effort"]) for each in study.trials))
    assert sum(each.cheap for each in study.trials) >= 8
    assert study.best.params["effort"] == study.recommend().params["effort"] == full
    assert study.best.params["x"] == pytest.approx(0.3, abs=0.05)
    assert study.predict({"x": 0.3})["loss"].mean == pytest.approx(0.2, abs=0.05)
    assert study.ask(fixed={"effort": full}).params["effort"] == full


def test_a_row_with_only_its_stand_in_informs_the_model_and_has_not_failed():
    study = Study({"x": Real(0, 1)}, Maximize("late"), stand_ins={"late": "early"}, seed=0)

    def early(x):
        return 10 - 30 * (x - 0.8) ** 2

    for x in (0, 0.1, 0.2, 0.3, 0.4):
        study.tell({"x": x}, {"early": early(x), "late": 2 * early(x) + 30})
    poor, good, _ = (study.tell({"x": x}, {"early": early(x), "late": math.nan}) for x in (0.05, 0.8, 1))
    assert (good.state, study.best.params) == ("done", {"x": 0.4})
    assert study.predict(poor)["late"].mean == pytest.approx(2 * early(0.05) + 30, abs=0.1)
    assert study.recommend().chance_feasible == 1
    assert study.worth_testing()[0] == good
    assert poor not in study.worth_testing()
    assert study.tell(good, {"late": 50}) == study.best


def test_a_stand_in_promises_nothing_beyond_its_pairs():
    study = Study({"c": Real(0, 10)}, Maximize("late"), stand_ins={"late": "early"}, seed=0)
    for c in (0.5, 1, 1, 1.5, 2, 2, 2.5, 3, 3.5):
        study.tell({"c": c}, {"early": c, "late": c * (10 - c)})
    beyond = [study.tell({"c": c}, {"early": c}) for c in (5, 6, 7, 8, 9, 10)]
    assert study.predict({"c": 10})["late"].interval()[0] < 30  # the line says 63, and the truth is 0
    assert study.worth_testing()[0] in beyond


def test_a_trial_with_only_the_stand_in_does_not_confirm_its_setting():
    study = Study({"c": Integer(0, 7)}, Maximize("late"), stand_ins={"late": "early"}, seed=0)
    for c in (0, 1, 1, 2, 2, 3, 4, 5):
        study.tell({"c": c}, {"early": c, "late": 2 * c})
    for c in (6, 7):
        study.tell({"c": c}, {"early": c})
    assert (study.recommend().params, study.recommend().trials) == ({"c": 7}, ())
    assert study.decide(1).action != "stop"
