"""Steps, reported by hand and from generators."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nextbest import Above, Below, Bounded, InvalidInput, Maximize, Minimize, Real, RunError, Study
from nextbest.strategy import SuccessiveHalving

LINE = {"x": Real(0, 1)}


def never(trial, history):
    return False


def study_of(steps=10, **options):
    return Study(LINE, Minimize("loss"), steps=steps, seed=0, **options)


def train(p):
    for step in range(1, 21):
        yield (p["x"] - 0.3) ** 2 + 1 / step


def test_steps_come_in_any_order_and_the_last_finishes_the_trial():
    study = study_of()
    trial = study.ask()
    assert [study.report(trial, step, 1 / step) for step in (2, 1, 2, 5)] == [True] * 4
    assert list(study.trials[0].curve.items()) == [(1, 1.0), (2, 0.5), (5, 0.2)]
    assert (study.spent, study.best) == (0.5, None)
    assert not study.report(trial, 10, {"loss": 0.1, "model": "a.pt"})
    best = study.tell(trial, 0.1)
    assert (best, best.outcomes, best.notes, study.spent) == (study.best, {"loss": 0.1}, {"model": "a.pt"}, 1)


@pytest.mark.parametrize(
    ("step", "value", "words"),
    [(0, 1, "counts from 1"), (11, 1, "to 10"), (1, 2, "correct=True"), (2, {"los": 1}, "lacks")],
)
def test_a_wrong_report_changes_nothing(step, value, words):
    study = study_of()
    study.report(trial := study.ask(), 1, 1.0)
    with pytest.raises(InvalidInput, match=words):
        study.report(trial, step, value)
    assert (study.trials[0].curve, study.trials[0].state) == ({1: 1.0}, "pending")


def test_a_finished_trial_takes_no_report_and_a_diverged_one_fails():
    study = study_of()
    first, second = study.ask(2)
    study.tell(first, 0.5)
    with pytest.raises(InvalidInput, match="is done"):
        study.report(first, 3, 0.1)
    assert not study.report(second, 1, math.inf)
    assert study.trials[1].state == "failed"


def test_a_stopped_trial_is_never_best_unless_it_runs_to_its_end_after_all():
    study = study_of(stopping=lambda trial, history: True)
    trial = study.ask()
    assert not study.report(trial, 1, 0.01)
    assert (study.tell(trial, 0.01).state, study.best) == ("stopped", None)
    with pytest.raises(InvalidInput, match="stopped at step 1"):
        study.tell(trial, 0.5)
    assert study.to_frame().loc[0, ["loss", "steps", "state"]].tolist() == [0.01, 1, "stopped"]
    assert "step=1, outcomes={'loss': 0.01}" in repr(study.trials[0])
    study.report(trial, 10, 0.005)
    assert study.best.outcomes == {"loss": 0.005}


def test_a_step_is_corrected_in_an_outcome_other_than_the_objective():
    study = study_of(2, constraints="mem <= 1")
    study.report(trial := study.ask(), 2, {"loss": 1, "mem": 0.5})
    with pytest.raises(InvalidInput, match="correct=True"):
        study.report(trial, 2, {"loss": 1, "mem": 5})
    assert study.best.id == trial.id
    study.report(trial, 2, {"loss": 1, "mem": 5}, correct=True)
    assert (study.trials[0].outcomes["mem"], study.best) == (5, None)


@pytest.mark.parametrize("way", ["report", "run"])
def test_a_stopped_trial_keeps_its_limits(way):
    study, last = study_of(stopping=lambda trial, history: True), {"loss": Above(3), "drift": Below(0.05)}
    study.report(study.ask(), 1, last) if way == "report" else study.run(lambda p: (yield last), 1)
    (trial,) = study.trials
    assert (trial.state, trial.readings, trial.curve) == ("stopped", {"drift": Below(0.05)}, {1: Above(3)})


def test_a_step_is_held_to_its_bounds():
    study = study_of(outcomes={"loss": Bounded(0, 1)})
    with pytest.raises(InvalidInput, match="outside its bounds"):
        study.report(study.ask(), 1, 95)
    assert not study.trials[0].curve


def test_a_stopped_trial_holds_its_last_step_whatever_comes_later():
    study = study_of(stopping=lambda trial, history: True)
    study.report(trial := study.ask(), 3, {"loss": 1, "rate": 3}, duration=30)
    study.report(trial, 2, {"loss": 2, "rate": 2}, duration=20)
    trial = study.tell(trial, {"loss": 1, "model": "a.pt"})
    assert (trial.state, trial.outcomes, trial.duration) == ("stopped", {"rate": 3}, 30)
    assert trial.notes == {"model": "a.pt"}


@pytest.mark.parametrize(("step", "state"), [(4, "stopped"), (10, "done")])
def test_a_divergence_can_be_corrected(step, state):
    study = study_of()
    study.report(trial := study.ask(), step, math.nan)
    study.report(trial, step, 0.5, correct=True)
    assert (study.trials[0].state, study.trials[0].curve) == (state, {step: 0.5})


@pytest.mark.parametrize("seed", range(8))
def test_reports_of_a_step_are_checked_and_kept_as_results_are(seed, tmp_path):
    rng, step = np.random.default_rng(seed), [10, 4][seed % 2]
    goal = {"constraints": "mem <= 1", "outcomes": {"loss": Bounded(0, 1), "mem": Bounded(0, None)}}
    reported = study_of(stopping=lambda trial, history: seed % 4 == 1, storage=tmp_path / "a.db", **goal)
    told = study_of(**goal)
    choices = {
        "loss": [0.2, 0.2, 0.7, Below(0.2), 95],
        "mem": [0.5, 0.5, 5, Above(5), math.nan, -1],
        "model": ["a.pt", "b.pt"],
    }

    def is_taken(change, *arguments, **keywords):
        try:
            change(*arguments, **keywords)
        except InvalidInput:
            return False
        return True

    def tell_both(number):
        for study in (reported, told):
            study.add({"x": number / 12}, by_hand=True)
        for _ in range(6):
            result = {name: each[rng.integers(len(each))] for name, each in choices.items()}
            how = {"correct": rng.random() < 0.4, "duration": [None, 3, 8][rng.integers(3)]}
            taken = is_taken(told.tell, number, result, **how)
            assert is_taken(reported.report, number, step, result, **how) == taken

    with reported.transaction():  # so as to wait for the disk once
        for number in range(12):
            tell_both(number)
    for trial, twin in zip(Study.load(tmp_path / "a.db").trials, told.trials, strict=True):
        if twin.state == "done":
            report = trial.curve.report(step)
            np.testing.assert_equal((report.readings, report.notes), (twin.readings, twin.notes))
            assert trial.duration == twin.duration
            assert step < 10 or (trial, trial.feasible) == (twin, twin.feasible)


def test_a_run_keeps_its_cost_budget_and_closes_the_generators_that_it_stops():
    yielded, closed = [], []

    def counted(p):
        try:
            for loss in train(p):
                yielded.append(loss)
                yield loss
        finally:
            closed.append(p)

    study = study_of(20).run(counted, cost_budget=4)
    assert 4 <= study.spent == pytest.approx(len(yielded) / 20)
    assert study.spent < 5
    assert len(closed) == len(study.trials) > 8
    assert len(study.best.curve) == 20
    assert study.best.params["x"] == pytest.approx(0.3, abs=0.05)
    assert study.predict({"x": 0.9})["loss"].mean == pytest.approx(0.36 + 0.05, abs=0.15)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("limit", ["trials", "time", "none", "cost and time"])
def test_wherever_a_search_is_cut_off_its_best_setting_has_finished(limit, seed):
    rng = np.random.default_rng(seed)
    target = dict(zip("abcdefgh"[: 4 + 2 * seed], rng.random(8), strict=False))

    def final(p):
        return sum((p[name] - value) ** 2 for name, value in target.items())

    def bowl(p):
        yield from (final(p) + 1 / step for step in range(1, 21))

    def check(study, event):
        if event.kind == "tell":
            assert final(study.best.params) == min(final(each.params) for each in study.trials)
        return len(study.trials) == 10

    space = dict.fromkeys(target, Real(0, 1))
    study = Study(space, Minimize("loss"), steps=20, seed=seed, callbacks=check)
    budgets = {"trials": {"budget": 10}, "time": {}, "cost and time": {"cost_budget": 50}}
    if limit in budgets:
        study.run(bowl, **budgets[limit], time_budget=None if limit == "trials" else 1e6)
    while len(study.trials) < 10:
        trial = study.ask()
        all(study.report(trial, step, loss) for step, loss in enumerate(bowl(trial.params), 1))
    assert len(study.trials) == 10


def test_a_guess_is_run_in_full_after_trials_of_ones_own():
    study = Study({"x": Real(0, 1, guess=0.95)}, Minimize("loss"), steps=20)
    for x in (0.3, 0.31):
        study.add({"x": x})
    guessed = study.run(train, cost_budget=5).trials[2]
    assert (guessed.params, len(guessed.curve)) == ({"x": 0.95}, 20)


@pytest.mark.parametrize(
    ("count", "returned", "loss", "cost"), [(3, None, 3, 0.3), (3, 0.5, 0.5, 0.3), (99, None, 10, 1)]
)
def test_a_generator_that_ends_early_or_late_has_finished(count, returned, loss, cost):
    def uneven(p):
        yield from range(1, count + 1)
        return returned

    best = study_of().run(uneven, 1).best
    assert (best.outcomes["loss"], best.cost) == (loss, cost)


def test_a_generator_without_steps_is_told_what_to_do():
    with pytest.raises(RunError, match="steps=50"):
        Study(LINE, Minimize("loss")).run(train, 1)


def test_a_fault_in_the_rule_ends_the_run_and_costs_no_result():
    study = study_of(20, stopping=lambda trial, history: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        study.run(train, 5)
    assert [trial.state for trial in study.trials] == ["done"]


def test_an_interrupted_trial_is_resumed_with_its_curve(tmp_path):
    def interrupted(p):
        yield from (5, 4, 3)
        raise KeyboardInterrupt

    def resumed(trial):
        yield from trial.curve.values()
        yield from [1] * (10 - len(trial.curve))

    with pytest.raises(KeyboardInterrupt), study_of(storage=tmp_path / "a.db") as study:
        study.run(interrupted, 1)
    with Study.load(tmp_path / "a.db") as study:
        assert list(study.run(resumed, 1, pass_trial=True).best.curve.values()) == [5, 4, 3] + [1] * 7
    with pytest.raises(InvalidInput, match="steps = 10"):
        study_of(5, storage=tmp_path / "a.db")


@pytest.mark.parametrize("where", ["threads", "processes", "dask"])
def test_reports_come_back_from_workers_and_a_stop_reaches_them(where, tmp_path):
    def logged(trial):
        for step in range(1, 11):
            (tmp_path / str(trial.id)).write_text(str(step))
            yield float(step)

    study = study_of(stopping=lambda trial, history: trial.id % 2 and 3 in trial.curve)
    if where == "dask":
        distributed = pytest.importorskip("distributed")
        with distributed.Client(processes=False, threads_per_worker=2, dashboard_address=None) as client:
            study.run(logged, 4, workers=2, executor=client.get_executor(), pass_trial=True)
    else:
        with ThreadPoolExecutor(2) as threads:
            study.run(logged, 4, workers=2, executor=threads if where == "threads" else None, pass_trial=True)
    assert [(each.state, len(each.curve)) for each in study.trials] == [("done", 10), ("stopped", 3)] * 2
    assert [(tmp_path / str(number)).read_text() for number in range(4)] == ["10", "3"] * 2
    assert all(each.duration > 0 for each in study.trials)


def last_step(study, x, curve):
    trial = study.add({"x": x}, by_hand=True)
    return next(step for step in range(1, 31) if not study.report(trial, step, curve(step)))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("crossing", [False, True])
def test_the_default_rule_learns_whether_a_poor_start_means_a_poor_end(sign, crossing):
    def curve(final):
        start = 3 - final if crossing else 1 + final
        return lambda step: sign * (final + (start - final) * (1 - step / 30))

    study = Study(LINE, (Minimize if sign > 0 else Maximize)("loss"), steps=30)
    for index in range(8):
        trial = study.add({"x": index / 10}, by_hand=True)
        for step in range(1, 31):
            study.report(trial, step, curve(0.3 + index / 20)(step))
    # Either way this starts worse than all the others, and only what they did later tells the cases apart.
    assert (last_step(study, 0.9, curve(0.1 if crossing else 1.0)) == 30) == crossing


def test_settings_that_start_slowest_are_found_if_they_end_best():
    def slow(p):
        final = (p["x"] - 0.7) ** 2 + (p["y"] - 0.2) ** 2
        for step in range(1, 21):
            yield final + (2 - 3 * final) * (1 - step / 20)

    study = Study(LINE | {"y": Real(0, 1)}, Minimize("loss"), steps=20, seed=0).run(slow, cost_budget=12)
    assert study.best.outcomes["loss"] < 0.01


def test_successive_halving_keeps_the_best_third_at_each_rung():
    study = study_of(30, stopping=SuccessiveHalving(first=3, factor=3))
    levels = [5, 6, 4, 7, 8, 4.5, 9]
    ends = [last_step(study, level / 10, lambda step, level=level: level) for level in levels]
    assert ends == [30, 3, 30, 3, 3, 9, 3]
