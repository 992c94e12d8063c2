"""A run that breaks a constraint on parameters is marked wherever it is shown."""

import json
from pathlib import Path

import pytest

from nextbest import Categorical, Maximize, Mixture, Real, Space, Study
from nextbest.report import report_html
from nextbest.study.summary import are_breaches, breach
from nextbest.studyfile import load_study

MARK = "Breaks the constraint temp * time <= 6000."
STUDY = """sheet = "runs.csv"
maximize = "yield"
constraints = ["temp * time <= 6000"]
parameters.temp = {low = 20, high = 100}
parameters.time = {low = 10, high = 100}
"""


@pytest.mark.parametrize("time", [60, 90])
def test_best_the_report_and_a_notebook_mark_a_run_that_breaks_a_constraint(time, nextbest):
    Path("runs.toml").write_text(STUDY)
    Path("runs.csv").write_text(f"temp,time,yield\n50,50,1\n100,{time},2\n")
    study, breaks = load_study("runs.toml"), time > 60
    assert (f"Row 3: {MARK}" in nextbest("best", "runs.toml").out) == breaks
    (best,) = json.loads(nextbest("best", "runs.toml", "--format", "json").out)["best"]
    assert best.get("breach") == (MARK if breaks else None)
    # Each shows it among the best, and among all.
    for html in (report_html(study), study._repr_html_()):
        assert html.replace("&lt;", "<").count(MARK) == 2 * breaks


def test_a_function_and_a_dropped_choice_are_judged_by_their_own_values():
    def is_dilute(params):
        return params["x"] < 0.5

    study = Study({"x": Real(0, 1), "kind": Categorical(["p", "q", "r"])}, Maximize("yield"))
    study.tell({"x": 0.9, "kind": "r"}, 1)
    study.tell({"x": 0.1, "kind": "r"}, 2)
    study.change_space(Space({"x": Real(0, 1), "kind": Categorical(["p", "q"])}, ["kind != 'p'", is_dilute]))
    html = study._repr_html_()
    assert (html.count("Breaks"), html.count("Breaks the constraint is_dilute.")) == (1, 1)


def test_a_blend_that_misses_its_total_by_a_weighing_error_breaks_nothing():
    space = Space(dict.fromkeys("abc", Real(0, 100)), [Mixture([*"abc"], 100, at_most=2)])
    blends = [dict(zip("abc", each, strict=True)) for each in [(60.2, 39.9, 0), (60, 38, 0), (60, 39.9, 0.2)]]
    assert (
        are_breaches(space, blends) == [bool(breach(space, each)) for each in blends] == [False, True, True]
    )
