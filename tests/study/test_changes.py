import math
from fractions import Fraction

import numpy as np
import pytest

from nextbest import Categorical, Integer, InvalidInput, Maximize, Minimize, Real, Study

SPACE = {
    "x": Real(0, 1),
    "rate": Real(1e-3, 1, log=True),
    "n": Integer(1, 4),
    "kind": Categorical(["a", "b"]),
}
SETTING = {"x": 0.5, "rate": 0.1, "n": 2, "kind": "a"}


def started():
    """Trial 0 is done, 1 has failed, and 2 is pending."""
    study = Study(SPACE, Minimize("loss"), seed=0)
    first, second, _ = study.ask(3)
    study.tell(first, {"loss": 1.0, "curve": [1, 2, 3]}, noise={"loss": 0.1})
    study.fail(second, "out of memory")
    return study


REFUSALS = {
    "no result": (lambda s: s.tell(2), "needs a result"),
    "text": (lambda s: s.tell(2, "0.3"), "must be a number"),
    "None": (lambda s: s.tell(2, None), "must be a number"),
    "complex": (lambda s: s.tell(2, 1j), "must be a number"),
    "too large": (lambda s: s.tell(2, 10**400), "must be a number"),
    "ragged": (lambda s: s.tell(2, [[1], [1, 2]]), "must be a number"),
    "empty": (lambda s: s.tell(2, {}), "empty"),
    "two numbers": (lambda s: s.tell(2, [1, 2]), "one number"),
    "vector objective": (lambda s: s.tell(2, {"loss": [1, 2]}), "one number"),
    "parameter as outcome": (lambda s: s.tell(2, {"loss": 1, "x": 2}), "is a parameter"),
    "number as name": (lambda s: s.tell(2, {0: 1}), "must be text"),
    "negative noise": (lambda s: s.tell(2, 1, noise=-1), "standard deviation"),
    "NaN noise": (lambda s: s.tell(2, 1, noise=math.nan), "standard deviation"),
    "noise of a shape": (lambda s: s.tell(2, 1, noise=[1, 2]), "standard deviation"),
    "unnamed noise": (lambda s: s.tell(2, {"loss": 1, "time": 2}, noise=1), "by name"),
    "misspelt noise": (lambda s: s.tell(2, 1, noise={"los": 1}), "Did you mean 'loss'"),
    "unknown id": (lambda s: s.tell(3, 1), "no trial 3"),
    "negative id": (lambda s: s.fail(-1), "no trial -1"),
    "list of trials": (lambda s: s.tell(list(s.trials), [1, 2, 3]), "call it for each"),
    "foreign trial": (lambda s: s.tell(Study(SPACE, Minimize("loss"), seed=1).ask(), 1), "another"),
    "misspelt parameter": (lambda s: s.tell(SETTING | {"rte": 1}, 1), "Did you mean 'rate'"),
    "missing parameter": (lambda s: s.tell({"x": 0.5}, 1), "no value for 'rate'"),
    "NaN parameter": (lambda s: s.tell(SETTING | {"x": math.nan}, 1), "finite"),
    "overflowed parameter": (lambda s: s.tell(SETTING | {"x": 9.9e37}, 1), "too far"),
    "text parameter": (lambda s: s.add(SETTING | {"x": "0.5"}), "must be a number"),
    "fractional integer": (lambda s: s.tell(SETTING | {"n": 1.5}, 1), "whole"),
    "zero on a log scale": (lambda s: s.tell(SETTING | {"rate": 0}, 1), "'rate'"),
    "unknown choice": (lambda s: s.tell(SETTING | {"kind": "c"}, 1), "choices"),
    "new setting, bad result": (lambda s: s.tell(SETTING, {"Loss": 1}), "Did you mean 'loss'"),
    "another result": (lambda s: s.tell(0, 2.0), "correct=True"),
    "another noise": (lambda s: s.tell(0, 1.0, noise=0.2), "correct=True"),
    "NaN over a result": (lambda s: s.tell(0, math.nan), "correct=True"),
    "cancelling a result": (lambda s: s.cancel(0), "correct=True"),
    "cancelling a failure": (lambda s: s.cancel(1), "out of memory.*correct=True"),
    "result of a failure": (lambda s: s.tell(1, 1.0), "out of memory"),
    "no trials": (lambda s: s.ask(0), "from 1 to"),
    "half a trial": (lambda s: s.ask(1.5), "whole"),
    "too many trials": (lambda s: s.ask(10**6), "1,000"),
    "misspelt context": (lambda s: s.ask(fixed={"knd": "a"}), "Did you mean 'kind'"),
    "misspelt shared": (lambda s: s.ask(2, shared=["knd"]), "Did you mean 'kind'"),
    "shared number": (lambda s: s.ask(2, shared=3), "list"),
    "preference": (lambda s: s.prefer(0, over=2), "not preferences"),
    "other parameters": (lambda s: s.change_space({"x": Real(0, 1)}), "another study"),
    "prediction of nothing": (lambda s: s.predict(None), "list of mappings"),
    "prediction at NaN": (lambda s: s.predict([SETTING | {"x": math.nan}]), "finite"),
    "unknown outcome": (lambda s: s.predict([SETTING])["los"], "Did you mean 'loss'"),
}


@pytest.mark.parametrize(("call", "message"), REFUSALS.values(), ids=REFUSALS)
def test_a_refusal_leaves_the_study_unchanged(call, message):
    study, twin = started(), started()
    with pytest.raises(InvalidInput, match=message):
        call(study)
    assert study.trials == twin.trials
    assert study.ask() == twin.ask()


@pytest.mark.parametrize(
    "result",
    [
        0.5,
        np.float32(0.5),
        Fraction(1, 2),
        np.array(0.5),
        [0.5],
        np.array([[0.5]]),
        {"loss": np.array([0.5])},
    ],
    ids=repr,
)
def test_any_form_of_one_number(result):
    loss = started().tell(2, result).outcomes["loss"]
    assert (type(loss), loss) == (float, 0.5)


def test_several_objectives_in_order():
    study = Study(SPACE, [Minimize("a"), Maximize("b")])
    assert study.tell(SETTING, (1, 2)).outcomes == {"a": 1, "b": 2}
    assert study.tell(SETTING, math.nan).state == "failed"
    with pytest.raises(InvalidInput, match=r"'a': .*'b': "):
        study.tell(SETTING, 1.0)


@pytest.mark.parametrize(
    "result", [math.nan, math.inf, {"loss": -math.inf}, {"loss": math.nan, "curve": [math.nan]}]
)
def test_no_number_at_all_is_a_failure(result):
    assert started().tell(2, result).state == "failed"


def test_the_same_news_twice_is_ignored():
    heard = []
    study = Study(SPACE, Minimize("loss"), callbacks=lambda _, event: heard.append(event.kind))
    first, second = study.ask(2)
    for _ in range(2):
        study.tell(first, 1.0, noise=0.1)
        study.fail(second)
    assert heard == ["ask", "ask", "tell", "tell"]


def test_corrections():
    study = started()
    corrected = study.tell(0, 2.0, correct=True)
    assert (corrected.outcomes["loss"], corrected.outcomes["curve"].tolist()) == (2.0, [1, 2, 3])
    assert study.tell(1, 0.5, correct=True) == study.best
    assert study.trials[1].error is None
    study.cancel(1, "a dirty flask", correct=True)
    assert study.best.id == 0


def test_later_measurements_fill_the_gaps():
    study = started()
    study.tell(2, {"loss": 0.5, "curve": [1, math.nan, math.nan]})
    trial = study.tell(2, {"loss": math.nan, "curve": [math.nan, 2, 3], "time": 9})
    np.testing.assert_equal(dict(trial.outcomes), {"loss": 0.5, "curve": [1, 2, 3], "time": 9})


def test_the_only_result_can_be_corrected_to_another_length():
    study = started()
    study.tell(0, {"curve": [1, 2]}, correct=True)
    study.tell(2, {"loss": 0.5, "curve": [3, 4]})
    assert study.predict([SETTING])["curve"].mean.shape == (1, 2)


def test_a_lone_nan_stands_for_a_whole_vector():
    study = Study(SPACE, Minimize("loss"))
    for curve in (math.nan, [1, 2], math.nan):
        study.tell(study.ask(), {"loss": 1.0, "curve": curve})
    assert study.predict([SETTING])["curve"].mean[0] == pytest.approx([1, 2])


def test_a_mapping_completes_an_equal_pending_trial_or_adds_one():
    study = started()
    params = dict(study.trials[2].params)
    assert [study.tell(params, value).id for value in (0.5, 0.6)] == [2, 3]
    assert study.trials[3].reason == "your own"


def test_a_cancelled_trial_teaches_nothing_and_its_setting_may_return():
    study = Study({"n": Integer(1, 3)}, Minimize("loss"), seed=0)
    cancelled = study.cancel(study.ask(3)[1])
    assert study.ask().params == cancelled.params


def test_what_was_told_cannot_be_changed_from_outside():
    study, curve, params = started(), np.zeros(3), dict(SETTING)
    trial = study.tell(params, {"loss": 1, "curve": curve})
    curve[:], params["x"] = 9, 0.9
    assert (trial.params, trial.outcomes["curve"].tolist()) == (SETTING, [0, 0, 0])
    with pytest.raises(TypeError):
        trial.params["x"] = 0.1
    with pytest.raises(ValueError, match="read-only"):
        trial.outcomes["curve"][0] = 1


@pytest.mark.parametrize("call", [lambda s: s.ask(), lambda s: s.add(SETTING), lambda s: s.tell(SETTING, 1)])
def test_a_full_study_takes_no_new_trial_but_completes_its_own(call, monkeypatch):
    study = started()
    monkeypatch.setattr("nextbest.history.trials.MAX_TRIALS", 3)
    with pytest.raises(InvalidInput, match="at most 3"):
        call(study)
    assert study.tell(2, 1.0).state == "done"


def test_a_masked_number_is_missing():
    study = Study(SPACE, Minimize("loss"))
    assert study.tell(SETTING, np.ma.masked_invalid([math.nan]).mean()).state == "failed"
    curve = study.tell(SETTING, {"loss": 1, "curve": np.ma.masked_equal([1, -999, 3], -999)}).outcomes[
        "curve"
    ]
    np.testing.assert_array_equal(curve, [1, math.nan, 3])


def test_a_recommendation_stands_for_its_setting():
    study = started()
    recommendation = study.recommend()
    assert study.tell(recommendation, {"loss": 0.5}).params == recommendation.params


def test_lists_and_text_that_the_goal_does_not_read_are_kept(tmp_path):
    def train(trial):
        extras = {"model": tmp_path / "net.pt", "tags": ["a", "b"], "warnings": [], "best_epoch": None}
        return {"loss": trial.params["x"], "epochs": [1.0] * (1 + trial.id % 3), **extras}

    study = Study({"x": Real(0, 1)}, Minimize("loss"), initial=3, storage=tmp_path / "study.db")
    study.run(train, 4, pass_trial=True)
    trials = Study.load(tmp_path / "study.db").trials
    assert [(trial.state, len(trial.outcomes["epochs"])) for trial in trials] == [
        ("done", n) for n in (1, 2, 3, 1)
    ]
    assert trials[0].notes == {"model": str(tmp_path / "net.pt"), "tags": '["a", "b"]'}
    assert set(study.to_frame()["tags"]) == {'["a", "b"]'}
    assert list(study.recommend().mean) == list(study.cross_validate()) == ["loss"]


@pytest.mark.parametrize("of", ["sum(y)", lambda o: o["y"].sum(axis=-1)])
@pytest.mark.parametrize(("y", "message"), [([1, 2], r"\(2,\).*\(3,\)"), ("high", "must be a number")])
def test_what_the_goal_reads_must_be_numbers_of_one_shape(of, y, message):
    study = Study(SPACE, Minimize("total", of=of))
    study.tell(SETTING, {"y": [1, 2, 3]})
    with pytest.raises(InvalidInput, match=message):
        study.tell(SETTING, {"y": y})
    assert len(study.trials) == 1


def test_a_note_is_added_freely_and_replaced_only_by_a_correction():
    study = started()
    assert study.tell(0, {"by": "day shift"}).outcomes["loss"] == 1
    with pytest.raises(InvalidInput, match=r"day shift.*correct=True"):
        study.tell(0, {"by": "night shift"})
    assert study.tell(0, {"by": "night shift"}, correct=True).notes == {"by": "night shift"}


def test_a_nan_objective_fails_its_trial_and_the_rest_is_kept():
    study = started()
    for _ in range(2):
        trial = study.tell(2, {"loss": math.nan, "seconds": 1})
        assert (trial.state, trial.outcomes["seconds"]) == ("failed", 1)
    trial = study.tell(2, 0.5)
    assert (trial.state, trial.outcomes) == ("done", {"loss": 0.5, "seconds": 1})


def test_one_of_the_outcomes_that_the_goal_reads_is_a_partial_result():
    study = Study(SPACE, Maximize("yield"), constraints="impurity <= 2")
    assert study.tell(SETTING, {"yield": math.nan, "impurity": 1}).state == "done"
    assert study.tell(0, {"yield": 80}) == study.best


def test_a_correction_finds_its_trial_by_the_setting():
    study = started()
    study.tell(SETTING, 5.0)
    assert study.tell(SETTING, 0.5, correct=True) == study.best == study.trials[-1] == study.trials[3]
    assert study.cancel(study.trials[1].params, correct=True).id == 1
    study.tell(SETTING, 0.6)
    with pytest.raises(InvalidInput, match="Trials 3, 4 all have"):
        study.tell(SETTING, 0.7, correct=True)


def test_a_rounded_setting_completes_its_trial():
    study = Study({"x": Real(0, 1), "share": Categorical([1 / 3, 2 / 3])}, Minimize("loss"), seed=0)
    for trial in study.ask(4):
        rounded = {name: float(f"{value:.15g}") for name, value in trial.params.items()}
        assert study.tell(rounded, 1.0).id == trial.id


def test_settings_in_a_narrow_range_stay_apart():
    study = Study({"hertz": Real(1e9, 1e9 + 1)}, Minimize("loss"))
    study.add({"hertz": 1e9 + 0.25})
    assert study.tell({"hertz": 1e9 + 0.5}, 1.0).id == 1


def test_a_refusal_within_a_transaction_leaves_the_rest_of_it_whole():
    study = started()
    with study.transaction():
        study.tell(2, 0.5)
        with pytest.raises(InvalidInput):
            study.tell(SETTING, {"Loss": 1})
    assert [trial.state for trial in study.trials] == ["done", "failed", "done"]


def test_a_trial_keeps_its_earlier_versions():
    study = started()
    study.tell(0, 2.0, correct=True)
    study.cancel(0, "spilt", correct=True)
    versions = [(each.state, each.outcomes["loss"]) for each in study.versions(0)]
    assert versions == [("done", 1), ("done", 2), ("cancelled", 2)]
    assert study.versions(2) == (study.trials[2],)


@pytest.mark.parametrize("state", ["pending", "done", "failed", "cancelled"])
def test_a_corrected_setting_takes_over_all_that_its_trial_was_told(state):
    study = Study({"x": Real(0, 1)}, Minimize("y"))
    old = study.add({"x": 0.1}, by_hand=True)
    if state != "pending":
        old = study.tell(old, {"y": 1, "z": "<2", "log": "a"}, noise={"y": 0.1}, block="Mon", duration=7)
    if state in ("failed", "cancelled"):
        old = (study.fail if state == "failed" else study.cancel)(old, "spilt", correct=True)
    new = study.replace(old, {"x": 0.2})
    kept = ("state", "readings", "noise", "notes", "block", "duration", "error")
    assert [getattr(new, name) for name in kept] == [getattr(old, name) for name in kept]
    assert (new.params, study.trials[0].state, study.trials[0].replaced_by) == ({"x": 0.2}, "cancelled", 1)


def test_what_a_replaced_trial_is_told_goes_to_its_latest_replacement():
    study = Study({"x": Real(0, 1)}, Minimize("y"))
    old = study.tell({"x": 0.1}, 1)
    assert [study.replace(old, {"x": x}).id for x in (0.2, 0.3, 0.3)] == [1, 2, 2]
    study.tell(old, 5, correct=True)
    assert [(each.params, each.outcomes) for each in study.trials if each.state == "done"] == [
        ({"x": 0.3}, {"y": 5})
    ]


@pytest.fixture
def opened(tmp_path):
    return lambda: Study({"x": Real(0, 1)}, Minimize("y"), storage=tmp_path / "a.db")


def test_a_key_that_comes_again_gets_the_first_answer_in_any_process(opened):
    studies = opened(), opened(), opened()
    answers = [each.once("k", lambda each=each: [each.tell({"x": 0.5}, 1).id], "tell") for each in studies]
    answers[0].append("spoilt")
    assert (answers[1:], studies[0].once("k", pytest.fail, "tell")) == ([[0], [0]], [0])
    assert len(opened().trials) == 1


def test_a_key_is_not_used_for_two_requests(opened):
    opened().once("k", lambda: None, "ask")
    with pytest.raises(InvalidInput, match="another request"):
        opened().once("k", pytest.fail, "tell")


@pytest.mark.parametrize(
    "end", [lambda study: study.tell(9, 1), lambda study: study], ids=["raises", "not JSON"]
)
def test_a_change_that_fails_stores_nothing_and_leaves_its_key_free(opened, end):
    study = opened()
    with pytest.raises(InvalidInput):
        study.once("k", lambda: [study.tell({"x": 0.5}, 1).id, end(study)])
    assert (study.trials, opened().once("k", lambda: "again")) == ((), "again")
