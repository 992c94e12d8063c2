"""Kinds of outcome and limits, through a study."""

import io
import math
import pickle

import pandas as pd
import pytest

from nextbest import Above, Below, Binary, Bounded, InvalidInput, Maximize, Real, Study
from nextbest.report import report_html

KINDS = {"y": Bounded(0, 100), "ok": Binary()}


def opened(**keywords):
    return Study({"x": Real(0, 1)}, Maximize("y"), **{"outcomes": KINDS} | keywords)


@pytest.fixture
def study():
    study = opened()
    study.tell({"x": 0.1}, {"y": Above(90), "ok": True, "other": 1 / 3})
    study.tell({"x": 0.2}, {"y": 50, "ok": "fail", "other": "<0.05"})
    study.tell({"x": 0.3}, Below(1 / 3))
    return study


def test_the_models_get_the_limits_and_their_sides(study):
    measured = study._session.history.measured("y")
    assert (measured.values.tolist(), measured.censoring.tolist()) == ([90, 50, 1 / 3], [1, 0, -1])
    assert study.trials[1].readings == {"y": 50, "ok": 0, "other": Below(0.05)}
    assert pickle.loads(pickle.dumps(study)).trials == study.trials


@pytest.mark.parametrize(
    ("result", "message"),
    [
        *(({"y": y}, "outside its bounds, 0 to 100") for y in (100.1, -1, Above(100), Below(0), Above(-5))),
        *(({"y": 1, "ok": ok}, "not one pass") for ok in (0.5, 2, Below(1), [0, 1])),
        ({"y": 1, "ok": "maybe"}, "must be a number"),
        ({"y": "fail"}, "declare it as binary"),
        ({"y": [1, Above(2)]}, "a name of its own"),
    ],
)
def test_a_result_that_does_not_fit_changes_nothing(study, result, message):
    trial = study.add({"x": 0.5})
    with pytest.raises(InvalidInput, match=message):
        study.tell(trial, result)
    assert study.trials[-1] == trial


def test_bounds_apply_to_every_entry_of_a_vector():
    study = opened(outcomes={"v": Bounded(0, 1)})
    study.tell({"x": 0}, {"y": 1, "v": [0, math.nan, 1]})
    with pytest.raises(InvalidInput, match="outside its bounds"):
        study.tell({"x": 0}, {"y": 1, "v": [0, 2, 1]})


def test_a_run_keeps_a_result_that_does_not_fit(study):
    last = study.run(lambda params: {"y": 101}, 4).trials[-1]
    assert (last.state, last.notes) == ("failed", {"returned": '{"y": 101}'})
    assert "outside its bounds" in last.error


def test_a_limit_and_its_number_are_different_results(study):
    first = study.trials[0]
    assert study.tell(0, {"y": ">90", "late": 2}).censored == {"y": "above"}
    for number, other in ((0, 90), (0, Below(90)), (1, Above(50))):
        with pytest.raises(InvalidInput, match="correct=True"):
            study.tell(number, other)
    assert study.tell(0, {"late": 3}, correct=True).censored == {"y": "above"}
    assert study.tell(0, 90, correct=True).censored == {}
    assert study.tell(0, Above(90), correct=True).censored == first.censored


@pytest.mark.parametrize("through_file", [False, True])
def test_limits_survive_a_table(study, through_file):
    frame, before, other = study.to_frame(), study.trials, opened()
    if through_file:
        frame = pd.read_csv(io.StringIO(frame.to_csv()))
    for target in (study, other):
        target.tell(frame)
        assert [trial.censored for trial in target.trials] == [trial.censored for trial in before]
        assert target.trials[0].readings == before[0].readings
    frame.loc[0, "y"] = "90" if through_file else 90
    assert study.tell(frame, correct=True)[0].censored == {}


def test_a_limit_is_shown_with_its_sign(study):
    assert "<0.05" in repr(study.to_frame()) and "Above(90.0)" in repr(study.best)
    for page in (study._repr_html_(), report_html(study)):
        assert "&gt;90" in page and "&lt;0.05" in page
