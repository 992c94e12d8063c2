"""Trials that are paused, pre-empted or given more steps; and the curves of several outcomes."""

import math
import os
import signal
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nextbest import InvalidInput, Maximize, Minimize, Real, Study
from nextbest.gp import GP
from nextbest.strategy import SuccessiveHalving, Suggestion

LINE = {"x": Real(0, 1)}
STEPS = 20


def report_at(x, step):
    return {"loss": (x - 0.3) ** 2 + 1 / step, "memory": x * step}


def resuming(made, steps=STEPS):
    def train(trial):
        yield from trial.curve.values()
        for step in range(len(trial.curve) + 1, steps + 1):
            made[trial.id, step] += 1
            yield report_at(trial.params["x"], step)

    return train


def study_of(steps=STEPS, **options):
    return Study(LINE, Minimize("loss"), steps=steps, **{"seed": 0, "resumable": True} | options)


@pytest.mark.parametrize("seed", range(3))
def test_a_resumed_trial_keeps_its_id_and_its_curves_and_pays_for_each_step_once(seed, tmp_path):
    made, events = Counter(), []
    with study_of(
        seed=seed, storage=tmp_path / "a.db", callbacks=lambda _, each: events.append(each)
    ) as study:
        study.run(resuming(made), cost_budget=4, pass_trial=True)
    assert max(Counter(each.trial.id for each in events if each.kind == "ask").values()) > 1
    assert Counter((each.trial.id, each.step) for each in events if each.kind == "step") == made
    with Study.load(tmp_path / "a.db") as study:
        assert set(made.values()) == {1} and study.spent == pytest.approx(len(made) / STEPS)
        assert len({trial.params["x"] for trial in study.trials}) == len(study.trials)
        for trial in study.trials:
            assert trial.curves["memory"] == {step: trial.params["x"] * step for step in trial.curve}
            assert len(study.versions(trial)) == 1


def test_a_loop_of_ones_own_is_handed_stopped_trials_and_never_one_twice_at_once():
    study, made = study_of(), Counter()
    while not (trial := study.ask()).curve:
        assert trial.id < 30
        all(study.report(trial, step, each) for step, each in enumerate(resuming(made)(trial), 1))
    assert (trial.state, trial.outcomes) == ("pending", {})
    assert trial.id not in [each.id for each in study.ask(3)]
    assert not study.report(trial, STEPS, -1.0) and study.best.id == trial.id


def test_a_budget_of_trials_counts_a_resumed_one_once():
    kinds = []
    study = study_of(
        stopping=lambda trial, _: trial.id > 0, callbacks=lambda _, each: kinds.append(each.kind)
    )
    study.run(resuming(Counter()), 10, pass_trial=True)
    assert kinds.count("ask") > len(study.trials) == 10


def test_the_seconds_of_a_resumed_trial_add_up():
    study = study_of(
        stopping=lambda *_: True, strategy=lambda _: [Suggestion({"x": 0.3}, steps=STEPS, resumes=0)]
    )
    study.report({"x": 0.3}, 1, 1.0, duration=100)
    assert study.run(resuming(Counter()), cost_budget=1, pass_trial=True).best.duration > 100


def test_what_cannot_be_resumed_is_refused():
    with pytest.raises(InvalidInput, match="only a study with steps"):
        study_of(None)
    with pytest.raises(InvalidInput, match="pass_trial=True"):
        study_of().run(lambda params: 1.0, 3)
    with pytest.raises(InvalidInput, match="stopped trials can be resumed"):
        study_of(strategy=lambda _: [Suggestion({"x": 0.3}, resumes=0)]).ask()


def test_steps_can_be_raised_and_the_best_run_goes_on_from_where_it_ended(tmp_path):
    made, path = Counter(), tmp_path / "a.db"
    with study_of(5, storage=path) as study:
        best = study.run(resuming(made, 5), cost_budget=4, pass_trial=True).best
        told = study.tell({"x": 0.9}, 7.0)
    study_of(10, storage=path).close()
    with Study.load(path) as study:
        assert (study.goal.steps, study.best, study.trials[told.id].curve) == (10, None, {5: 7.0})
        assert study.versions(best)[0] == best and study.trials[best.id].latest == best.outcomes
        study.run(resuming(made, 10), cost_budget=study.spent + 0.1, pass_trial=True)
        assert (study.best.id, len(study.best.curve), set(made.values())) == (best.id, 10, {1})
    with pytest.raises(InvalidInput, match="steps = 10"):
        study_of(5, storage=path)


@pytest.mark.parametrize("seed", range(3))
def test_a_preempted_trial_goes_on_for_as_long_as_it_makes_progress(seed):
    rng, made = np.random.default_rng(seed), Counter()

    def train(trial):
        for step, value in enumerate(resuming(made)(trial), 1):
            yield value
            if step > len(trial.curve) and rng.random() < 0.7:
                sys.exit(75)

    with ThreadPoolExecutor(1) as thread:
        study = study_of(resumable=False).run(train, 1, executor=thread, pass_trial=True)
    assert study.best.outcomes == report_at(study.best.params["x"], STEPS) and set(made.values()) == {1}


@pytest.mark.skipif(sys.platform == "win32", reason="It sends POSIX signals.")
@pytest.mark.parametrize(("stuck", "state"), [(None, "done"), (3, "failed")])
def test_a_worker_may_be_killed_again_and_again_but_not_at_one_place(stuck, state):
    def train(trial):
        yield from trial.curve.values()
        if len(trial.curve) + 1 != stuck:
            yield 1.0
        if len(trial.curve) < 2 or stuck:
            os.kill(os.getpid(), signal.SIGKILL)

    (trial,) = study_of(4).run(train, 1, timeout=60, pass_trial=True).trials
    assert (trial.state, len(trial.curve)) == (state, 2 if stuck else 3)


def test_a_trial_that_is_always_preempted_at_one_place_fails():
    def train(trial):
        yield from (3.0, 2.0)
        sys.exit(75)

    with ThreadPoolExecutor(1) as thread:
        (trial,) = study_of().run(train, 1, executor=thread, pass_trial=True).trials
    assert (trial.state, trial.error) == ("failed", "it was pre-empted 8 times without progress")


def test_steps_reach_callbacks_in_order_and_in_the_thread_of_the_run():
    heard = []

    def callback(study, event):
        heard.append((threading.current_thread(), event.kind, event.step, event.readings.get("memory")))

    with ThreadPoolExecutor(1) as thread:
        study = study_of(3, callbacks=callback)
        study.run(resuming(Counter(), 3), 1, executor=thread, pass_trial=True)
    x, here = study.best.params["x"], threading.current_thread()
    steps = [(here, "step", step, x * step) for step in (1, 2, 3)]
    assert heard == [(here, "ask", None, None), *steps, (here, "tell", None, 3 * x)]


def reported(study, x, report):
    trial = study.add({"x": x}, by_hand=True)
    all(study.report(trial, step, report(x, step)) for step in range(1, STEPS + 1))
    return study.trials[trial.id]


def trade_off(x, step):
    return {"accuracy": x - 1 / step - 2 * max(x - 0.7, 0), "latency": x}


@pytest.mark.parametrize("stopping", [None, SuccessiveHalving()])
def test_with_two_objectives_only_a_trial_that_is_beaten_in_both_is_stopped(stopping):
    study = Study(LINE, [Maximize("accuracy"), Minimize("latency")], steps=STEPS, stopping=stopping, seed=0)
    for x in (0.7, 0.5, 0.9, 0.3, 0.6, 0.8):
        reported(study, x, trade_off)
    quick, beaten = (reported(study, x, trade_off) for x in (0.1, 1.0))
    assert (quick.state, beaten.state, quick in study.pareto) == ("done", "stopped", True)
    assert study.to_frame().loc[beaten.id, "latency"] == 1


def test_a_trial_that_leads_is_stopped_if_it_will_break_a_limit():
    study = Study(LINE, Maximize("accuracy"), constraints="latency <= 0.4", steps=STEPS, seed=0)
    for x in (0.3, 0.5, 0.1, 0.6, 0.2):
        reported(study, x, trade_off)
    assert [reported(study, x, trade_off).state for x in (0.7, 0.38)] == ["stopped", "done"]


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize("at", [2, STEPS])
def test_a_trial_that_diverges_in_any_objective_fails(by_hand, at):
    def report(x, step):
        return {"latency": x, "loss": math.nan if step == at else 1.0}

    study = Study(LINE, [Minimize("latency"), Minimize("loss")], steps=STEPS)
    if by_hand:
        reported(study, 0.5, report)
    else:
        study.run(lambda p: (report(p["x"], step) for step in range(1, STEPS + 1)), 1)
    assert (study.trials[0].state, study.trials[0].curve.last_step) == ("failed", at)


GOALS = {
    "a limit that is measured only at the end": {"constraints": "late <= 0.6"},
    "a limit on a pass": {"constraints": "stable"},
    "a limit that is a function": {"constraints": lambda each: each["memory"] < 9},
    "a computed objective": {"objective": Minimize("sum", of="loss + memory / 50")},
    "one of a vector": {"objective": Minimize("worst", of=lambda each: each["errors"].max(axis=-1))},
    "a front with a limit": {"objective": [Minimize("loss"), Minimize("memory")], "constraints": "late < 1"},
    "a measured cost": {"cost": "memory / 10 + 0.01"},
    "a stand-in": {"stand_ins": {"loss": "memory"}},
    "a tolerance": {"tolerances": {"x": 0.1}},
    "a model of one's own": {"model": GP()},
    "a context": {"fixed": {"z": 0.2}},
    "a fidelity": {"z": Real(0.1, 1, fidelity=True)},
}


@pytest.mark.parametrize("goal", GOALS)
def test_every_kind_of_goal_can_be_stopped_and_resumed(goal):
    def train(trial):
        yield from trial.curve.values()
        for step in range(len(trial.curve) + 1, STEPS + 1):
            report = report_at(x := trial.params["x"], step)
            yield report | {"stable": x < 0.7, "errors": [report["loss"], x / 2]}
        return {"late": trial.params["x"]}

    options = {"objective": Minimize("loss"), "z": Real(0, 1), "fixed": None} | GOALS[goal]
    space, fixed = LINE | {"z": options.pop("z")}, options.pop("fixed")
    study = Study(space, steps=STEPS, resumable=True, seed=0, **options)
    study.run(train, 9, pass_trial=True, fixed=fixed)
    assert {trial.state for trial in study.trials} == {"done", "stopped"}
    assert study.recommend(fixed).params["x"] < 0.65


def test_nothing_is_stopped_while_a_limit_has_never_been_measured():
    study = study_of(constraints="late <= 1")
    study.tell({"x": 0.1}, {"loss": 1, "late": math.nan})
    assert all(study.report({"x": 0.5}, step, {"loss": 5}) for step in range(1, STEPS))
