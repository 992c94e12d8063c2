"""`Study.run` in the calling thread."""

import io
import math
import os
import random
import signal
import sys

import pytest

from nextbest import (
    Bounded,
    Categorical,
    Integer,
    InvalidInput,
    Maximize,
    Minimize,
    NoFeasiblePoint,
    Preference,
    RandomSearch,
    Real,
    RunError,
    Space,
    Study,
)
from nextbest.history.events import Failed, Queued, Told
from nextbest.strategy import Suggestion

SPACE = {"x": Real(0, 1), "plate": Categorical(["A", "B", "C"])}


def quick(**options):
    return Study(SPACE, Minimize("loss"), seed=0, strategy=RandomSearch(), **options)


def loss(params):
    return (params["x"] - 0.3) ** 2


def states(study):
    return [trial.state for trial in study.trials]


def scripted(*answers):
    """A function that gives or raises these answers in turn, and then gives 1."""
    remaining = iter(answers)

    def function(params):
        answer = next(remaining, 1.0)
        if isinstance(answer, BaseException):
            raise answer
        return answer

    return function


def test_it_is_the_loop_of_ask_and_tell():
    by_hand = Study(SPACE, Minimize("loss"), seed=0)
    for _ in range(8):
        trial = by_hand.ask()
        by_hand.tell(trial, loss(trial.params))
    assert Study(SPACE, Minimize("loss"), seed=0).run(loss, 8).trials == by_hand.trials


def test_the_budget_counts_what_is_done_or_failed_whoever_told_it():
    study = quick()
    done, failed, cancelled, _ = study.ask(4)
    study.tell(done, 1.0)
    study.fail(failed)
    study.cancel(cancelled)
    assert states(study.run(loss, 4))[3:] == ["pending", "done", "done"]
    assert len(study.run(loss, 4).run(loss, 0).trials) == 6


def test_nan_infinity_and_exceptions_fail_their_trials_and_the_run_goes_on(caplog):
    study = quick().run(scripted(1, 2, 3, 4, MemoryError("too deep"), math.nan, math.inf, KeyError()), 9)
    assert states(study) == ["done"] * 4 + ["failed"] * 4 + ["done"]
    errors = [trial.error for trial in study.trials[4:8]]
    assert (errors[0], "NaN" in errors[1], errors[3]) == ("MemoryError: too deep", True, "KeyError")
    assert "Trial 4 failed: MemoryError: too deep" in caplog.text


def test_five_times_the_same_exception_is_a_bug():
    def broken(params):
        raise ValueError(f"cannot use {params['x']} in {object()}")

    study = quick()
    with pytest.raises(RunError, match=r"(?s)first 5 trials.*ValueError: cannot use") as raised:
        study.run(broken, 40)
    assert isinstance(raised.value.__cause__, ValueError)
    assert states(study) == ["cancelled"] * 5
    assert states(study.run(loss, 3))[5:] == ["done"] * 3


@pytest.mark.parametrize("other", [1.0, KeyError("x"), ValueError("another")])
def test_other_failures_at_the_start_are_not(other):
    same = ValueError("diverged")
    assert "cancelled" not in states(quick().run(scripted(same, same, other, *[same] * 7), 12))


def test_an_unusable_first_result_stops_the_run_and_is_kept_as_text():
    study = quick()
    with pytest.raises(RunError, match=r"returned '0\.31 mm'"):
        study.run(lambda params: "0.31 mm", 9)
    assert states(study) == ["cancelled"]
    assert "'0.31 mm'" in study.trials[0].error


def test_an_unusable_later_result_fails_its_trial():
    study = quick().run(scripted(1.0, {"loss": "n.d.", "cost": 12.5}), 3)
    assert states(study) == ["done", "failed", "done"]
    assert "'cost': 12.5" in study.trials[1].error


def test_a_misspelt_outcome_stops_the_run_and_is_kept():
    study = quick()
    with pytest.raises(RunError, match="'los'"):
        study.run(lambda params: {"los": 0.5}, 9)
    assert [(trial.state, trial.notes) for trial in study.trials] == [
        ("cancelled", {"returned": '{"los": 0.5}'})
    ]


def test_a_result_that_another_has_given_meanwhile_stands_and_ours_is_logged(caplog):
    study = quick()
    study.run(lambda trial: study.tell(trial, 1.0) and 0.625, 1, pass_trial=True)
    assert study.best.outcomes == {"loss": 1.0}
    assert "0.625" in caplog.text


@pytest.mark.parametrize(
    ("meanwhile", "expected"),
    [
        ([], [0.5]),
        ([Failed(0, "its process died twice")], [0.5]),
        ([Told(0, {"loss": 0.5})], [0.5]),
        ([Told(0, {"loss": 0.7})], [0.7, 0.5]),
    ],
    ids=["queued", "failed", "repeated alike", "repeated with noise"],
)
def test_a_result_outranks_a_presumed_death(meanwhile, expected):
    study = quick()
    study.run(lambda params: study._session.record(Queued(0, died=True), *meanwhile) or 0.5, 1)
    assert [trial.outcomes["loss"] for trial in study.trials] == expected
    assert {(trial.state, trial.params["x"]) for trial in study.trials} == {("done", study.best.params["x"])}


def test_added_trials_go_first_but_those_done_by_hand_are_left_alone():
    study, order = quick(), []
    study.ask()
    study.add({"x": 0.1, "plate": "A"}, by_hand=True)
    study.add({"x": 0.2, "plate": "A"})
    study.add({"x": 1.5, "plate": "A"})
    study.run(lambda trial: order.append(trial.id) or 1.0, 3, pass_trial=True)
    assert order == [2, 3, 4]


def test_batches_share_and_stop_at_the_budget():
    order = []
    study = quick(callbacks=lambda study, event: order.append(event.kind[0]))
    study.run(loss, 8, batch=3, shared=["plate"])
    assert "".join(order) == "aaatttaaatttaatt"
    assert all(len({trial.params["plate"] for trial in study.trials[at : at + 3]}) == 1 for at in (0, 3, 6))


def test_an_interrupted_trial_waits_for_a_run_in_its_own_context():
    study = quick()
    with pytest.raises(KeyboardInterrupt):
        study.run(scripted(KeyboardInterrupt()), 5, fixed={"plate": "A"})
    assert states(study.run(loss, 2, fixed={"plate": "B"})) == ["pending", "done", "done"]
    assert states(study.run(loss, 3, fixed={"plate": "A"})) == ["done"] * 3
    assert [trial.params["plate"] for trial in study.trials] == ["A", "B", "B"]


@pytest.mark.parametrize("batch", [1, 3])
def test_ctrl_c_changes_nothing_in_the_end(batch):
    study = Study(SPACE, Minimize("loss"), seed=0)
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            study.run(
                lambda trial: signal.raise_signal(signal.SIGINT) if trial.id == 7 else loss(trial.params),
                9,
                batch=batch,
                pass_trial=True,
            )
    undisturbed = Study(SPACE, Minimize("loss"), seed=0).run(loss, 9, batch=batch)
    assert study.run(loss, 9, batch=batch).trials == undisturbed.trials


def test_sigterm_is_handled_only_during_the_run_and_only_if_nobody_else_does():
    quick().run(loss, 1)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    caught = []
    signal.signal(signal.SIGTERM, lambda *_: caught.append(True))
    try:
        quick().run(lambda params: signal.raise_signal(signal.SIGTERM) or 1.0, 2)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    assert caught == [True, True]


@pytest.mark.parametrize("kind", ["ask", "tell"])
def test_a_callback_stops_this_run_but_not_the_next(kind):
    study = quick(callbacks=lambda study, event: (event.kind, event.trial.id) == (kind, 2))
    assert states(study.run(loss, 9)) == ["done"] * 3
    assert states(study.run(loss, 5)) == ["done"] * 5


def test_a_trial_that_a_callback_cancels_is_not_evaluated():
    evaluated = []
    study = quick(callbacks=lambda study, event: event.trial.id == 1 and study.cancel(1))
    study.run(lambda trial: evaluated.append(trial.id) or 1.0, 3, pass_trial=True)
    assert evaluated == [0, 2, 3]


def test_a_finite_space_ends_the_run():
    study = Study({"n": Integer(1, 4)}, Maximize("y")).run(lambda params: params["n"], 99, batch=3)
    assert sorted(trial.outcomes["y"] for trial in study.trials) == [1, 2, 3, 4]


@pytest.mark.parametrize("seed", range(4))
def test_a_whole_fixed_setting_is_repeated_in_full_and_makes_no_context(seed):
    space = SPACE | {"n": Integer(1, 9, when="plate == 'A'")}
    study = Study(space, Minimize("loss"), steps=3, stopping=lambda trial, history: True)
    (setting,) = study.space.sample(1, seed=seed)
    study.tell(setting, 0.5)
    study.run(lambda params: (loss for loss in (3.0, 2.0, 1.0)), 4, fixed=setting, batch=1 + seed)
    assert [(trial.params, trial.state) for trial in study.trials] == [(setting, "done")] * 4
    assert study.context == ()


def test_a_whole_fixed_setting_that_is_forbidden_is_not_run():
    study = Study(Space(SPACE, ["x <= 0.5"]), Minimize("loss"))
    with pytest.raises(NoFeasiblePoint):
        study.run(loss, 1, fixed={"x": 0.75, "plate": "A"})
    assert study.trials == ()


def yielding(*reports):
    return lambda params: (report for report in reports)


@pytest.mark.parametrize("seed", range(4))
def test_a_report_that_names_its_step_is_stored_there(seed):
    steps = [*sorted(random.Random(seed).sample(range(2, 20), 5)), 20]
    study = quick(steps=20).run(yielding(*({"step": step, "loss": 1 / step} for step in steps)), 1)
    assert (study.best.curve, study.best.outcomes) == ({step: 1 / step for step in steps}, {"loss": 0.05})


@pytest.mark.parametrize("named", [(0, 1, 2), (500, 1000, 1500)])
def test_a_step_that_counts_something_else_is_an_outcome(named):
    study = quick(steps=3).run(yielding(*({"step": step, "loss": step / 2} for step in named)), 1)
    assert (list(study.best.curve), study.best.outcomes["step"]) == ([1, 2, 3], named[-1])


@pytest.mark.parametrize(
    ("named", "words"), [((1, 1), "one result for each"), ((2, 1), "in order"), ((2, 4, 6), "6 is not one")]
)
def test_steps_that_contradict_each_other_are_refused(named, words):
    study = quick(steps=4)
    with pytest.raises(RunError, match=words):
        study.run(yielding(*({"step": step, "loss": row} for row, step in enumerate(named))), 1)
    assert states(study) == ["cancelled"]


@pytest.mark.parametrize("step", [1, 2, 3])
def test_a_step_that_tell_would_refuse_ends_its_trial_with_the_reason(step):
    def function(trial):
        yield from (95 if each == step and trial.id != 1 else 0.5 for each in (1, 2, 3))
        return 0.5

    study = quick(steps=3, outcomes={"loss": Bounded(0, 1)}, stopping=lambda trial, history: False)
    with pytest.raises(RunError, match=f"step {step}.*95"):
        study.run(function, 2, pass_trial=True)
    assert states(study.run(function, 2, pass_trial=True)) == ["cancelled", "done", "failed"]
    assert study.trials[2].notes == {"returned": "95"}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot fork")
def test_a_process_that_the_function_forks_does_not_inherit_our_handler():
    def function(params):
        if not (child := os.fork()):
            os._exit(signal.getsignal(signal.SIGTERM) != signal.SIG_DFL)
        return os.waitpid(child, 0)[1]

    assert quick().run(function, 1).best.outcomes == {"loss": 0}


def test_a_time_budget_is_enough():
    assert set(states(quick().run(loss, time_budget=0.05))) <= {"done"}


def test_a_preference_study_is_refused():
    with pytest.raises(InvalidInput, match=r"study\.prefer"):
        Study(SPACE, Preference()).run(loss, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"function": 3}, "needs a function"),
        ({"budget": None}, "when to end"),
        ({"budget": -1}, "budget must be"),
        ({"budget": 2.5}, "budget must be"),
        ({"budget": 10**9}, "100,000"),
        ({"workers": -1}, "workers must be"),
        ({"batch": True}, "batch must be"),
        ({"timeout": math.nan}, "timeout must be"),
        ({"time_budget": "1h"}, "time_budget must be"),
        ({"executor": "dask"}, "get_executor"),
        ({"shared": 5}, "must be a list"),
        ({"shared": "plate"}, "Give batch="),
        ({"shared": "plates", "batch": 2}, "Did you mean 'plate'"),
        ({"fixed": {"plates": "A"}}, "Did you mean 'plate'"),
    ],
)
def test_wrong_arguments_change_nothing(arguments, message):
    study = quick()
    with pytest.raises(InvalidInput, match=message):
        study.run(**{"function": loss, "budget": 3} | arguments)
    assert study.trials == ()


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(("stream", "progress"), [(Terminal, True), (Terminal, False), (io.StringIO, True)])
def test_the_bar_shows_on_a_terminal_only(stream, progress, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stderr", shown := stream())
    answers = scripted(0.5, ValueError(), 0.75, 0.25)
    study = Study(SPACE, Maximize("[b]y"))
    study.run(lambda params: print("working") or answers(params), 4, progress=progress)
    if stream is Terminal and progress:
        assert "4/4" in shown.getvalue()
        assert "best [b]y 0.75, 1 failed" in shown.getvalue()
    else:
        assert shown.getvalue() == ""
    assert capsys.readouterr().out == "working\n" * 4


@pytest.mark.parametrize(
    ("edited", "kept"),
    [
        (SPACE | {"x": Real(-5, 5)}, True),
        (SPACE | {"x": Real(2, 3)}, False),
        (SPACE | {"plate": Categorical(["D"])}, False),
        (Space(SPACE | {"x": Real(0, 3)}, ["x >= 2"]), False),
    ],
    ids=["wider", "other bounds", "other choices", "a constraint"],
)
def test_an_interrupted_trial_is_run_again_only_if_the_space_still_holds_it(edited, kept):
    study = quick()
    with pytest.raises(KeyboardInterrupt):
        study.run(scripted(KeyboardInterrupt()), 2, batch=2)
    study.change_space(edited)
    assert states(study.run(loss, 2)) == ([] if kept else ["cancelled"] * 2) + ["done"] * 2


def test_the_wording_of_a_reason_does_not_make_a_trial_your_own():
    def strategy(request):
        return [Suggestion({"x": 0.9 if not request.history.trials else 0.1}, "your own")]

    def interrupted(params):
        raise KeyboardInterrupt

    study = Study({"x": Real(0, 1)}, Minimize("y"), strategy=strategy)
    with pytest.raises(KeyboardInterrupt):
        study.run(interrupted, 1)
    study.add({"x": 0.8})
    study.change_space({"x": Real(0, 0.5)})
    study.run(lambda params: params["x"], 1)
    assert [trial.state for trial in study.trials] == ["cancelled", "done"]
